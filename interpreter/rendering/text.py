"""A state as text: its map in the characters of the legend, and tables for the rest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from doo.dsl.ir.domain import BOOL
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.rendering.facts import list_fact_blocks
from doo.interpreter.rendering.styles import Appearance, ClassStyle, Colour
from doo.interpreter.rendering.tables import (
    ObjectTable,
    build_object_table,
    has_references,
    list_off_grid_styles,
)
from doo.interpreter.rendering.viewport import (
    Viewport,
    list_grid_styles,
    list_visible_objects,
    select_viewport,
)
from doo.interpreter.simulation.state import State

WIDTH = 100
TABLE_ROWS, GRID_TABLE_ROWS, ROWS_PER_BLOCK = 48, 6, 12
FAINT: Colour = (135, 135, 135)
JUNCTIONS = "·╵╶└╷│┌├╴┘─┴┐┤┬┼"  # by the bits up, right, down and left
ESCAPE = re.compile(r"\x1b\[[0-9;]*m")
TextPosition = tuple[int, int]  # column and row, counting edges and corners as well as squares


def draw_text(
    state: State,
    colour: bool = False,
    *,
    area: Viewport | None = None,
    max_size: tuple[int, int] | None = None,
) -> str:
    """Without `colour`, the map is in the file's syntax. `max_size` is (columns, lines)."""
    width = max_size[0] if max_size else WIDTH
    size = max(1, max_size[1] - 1) if max_size else ROWS_PER_BLOCK
    tables = [
        build_object_table(state, class_style, GRID_TABLE_ROWS)
        for class_style in list_grid_styles(state)[::-1]
        if class_style.mutable_attributes or has_references(class_style)
    ]
    tables += [
        build_object_table(state, class_style, TABLE_ROWS)
        for class_style in list_off_grid_styles(state)
    ]
    blocks = [block for table in tables for block in _format_table_blocks(table, size, colour)]
    if list_grid_styles(state):
        blocks.insert(
            0, _TextMap(state, area or Viewport(*state.bounds), colour, max_size).format_lines()
        )
    lines = arrange_blocks(blocks, width) or ["no objects"]
    if fact_lines := [line for block in list_fact_blocks(state, width) for line in block.lines]:
        lines += ["", *fact_lines]
    return "\n".join([clip_line(line, width) for line in lines] if max_size else lines)


def clip_line(line: str, width: int) -> str:
    """Clip `line` to `width` columns. Escape codes are kept, so that each colour is reset."""
    if get_text_width(line) <= width:
        return line
    kept_tokens = []
    for item in re.findall(f"{ESCAPE.pattern}|.", line):
        width -= (size := get_text_width(item))
        if width >= 0 or (not size and len(item) > 1):
            kept_tokens.append(item)
    return "".join(kept_tokens)


def arrange_blocks(blocks: Sequence[list[str]], width: int, gap: int = 4) -> list[str]:
    """Blocks of lines side by side, and below one another where the width runs out."""
    bands: list[list[tuple[list[str], int]]] = []
    for block in blocks:
        block_width = max(map(get_text_width, block)) + gap
        if not bands or sum(used for _, used in bands[-1]) + block_width - gap > width:
            bands.append([])
        bands[-1].append((block, block_width))
    lines = []
    for band in bands:
        block_widths = [block_width for _, block_width in band]
        rows = zip_longest(*(block for block, _ in band), fillvalue="")
        lines += ["".join(map(_pad_text, row, block_widths)).rstrip() for row in rows] + [""]
    return lines[:-1]


def get_text_width(text: str) -> int:
    """The width of `text` in terminal columns."""
    text = ESCAPE.sub("", text)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def colour_text(text: str, colour: Colour, background: Colour | None = None) -> str:
    return _build_colour_template(colour, background).format(text)


@cache
def _build_colour_template(foreground: Colour, background: Colour | None) -> str:
    """A format string with the escape codes of the nearest colours in the 256-colour palette."""
    from rich.color import Color, ColorSystem
    from rich.style import Style

    bgcolor = Color.from_rgb(*background) if background else None
    style = Style(bold=True, color=Color.from_rgb(*foreground), bgcolor=bgcolor)
    return style.render("{}", color_system=ColorSystem.EIGHT_BIT)


def _pad_text(text: str, width: int) -> str:
    return text + " " * (width - get_text_width(text))


def _format_table_blocks(table: ObjectTable, size: int, colour: bool) -> list[list[str]]:
    header = [table.title, *(attribute.name for attribute in table.attributes)]
    labels = table.labels or map(str, range(1, len(table.rows) + 1))
    rows = [
        [colour_text(label, appearance.colour) if colour else label, *values]
        for label, (appearance, values) in zip(labels, table.rows, strict=True)
    ]
    # Sizing for the longest member keeps the column widths constant between steps.
    min_widths = [
        max(map(len, [*a.type.members, "false" * (a.type == BOOL), table.longest_names.get(a, "")]))
        for a in table.attributes
    ]
    widths = [
        max(min_width, *map(get_text_width, column))
        for min_width, column in zip([0, *min_widths], zip(header, *rows, strict=True), strict=True)
    ]
    first, *lines = ("  ".join(map(_pad_text, row, widths)) for row in [header, *rows])
    first = colour_text(first.rstrip(), FAINT) if colour else first
    blocks = [[first, *lines[at : at + size]] for at in range(0, len(lines), size)]
    blocks[-1] += [table.omitted_note] * bool(table.omitted_note)
    return blocks


class _TextMap:
    def __init__(
        self, state: State, area: Viewport, colour: bool, max_size: tuple[int, int] | None
    ) -> None:
        self.state, self.area, self.colour = state, area, colour
        self.legend = state.compiled_domain.domain.legend
        grid_styles = list_grid_styles(state)
        self.has_edges = any(
            item.edge for class_style in grid_styles for _, item in class_style.legend_entries
        )
        symbols = [
            style.settings.get("symbol", "")
            for class_style in grid_styles
            for style in class_style.styles
        ]
        symbols += [
            *self.legend.squares,
            *(class_style.defaults["symbol"] for class_style in grid_styles),
        ]
        self.cell_width = 2 + self.has_edges if colour else max(1, *map(get_text_width, symbols))
        max_squares = None
        if max_size:
            edge = self.has_edges
            max_squares = (
                (max_size[0] - edge) // (self.cell_width + edge),
                (max_size[1] - 1 - edge) // (1 + edge),
            )
        self.viewport = select_viewport(state, area, max_squares)

        self.squares: dict[TextPosition, list[tuple[ClassStyle, int, Appearance]]] = {}
        self.edges: dict[TextPosition, Appearance] = {}
        self.hidden_count = sum(
            len(state.rows[class_style.cls.name]) for class_style in grid_styles
        )
        for class_style in grid_styles:
            for column, row, appearance, number in list_visible_objects(
                state, class_style, self.viewport
            ):
                self.hidden_count -= 1
                x, y = 2 * column + 1, 2 * row + 1
                if appearance.side and appearance.shape != "none":
                    self.edges[x + appearance.side[0], y - appearance.side[1]] = appearance
                elif appearance.shape != "none" or appearance.styled_symbol:
                    self.squares.setdefault((x, y), []).append((class_style, number, appearance))
        self.symbol_by_stack = {
            tuple(sorted((item.owner.name, item.values) for item in items)): symbol
            for symbol, items in reversed([*self.legend.squares.items()])
            if len(items) > 1
        }
        empty = self.has_edges or not any(
            class_style.role == "obstacle" for class_style in grid_styles
        )
        blanks = [s for s in ".-_" if not self.legend.squares.get(s) and s not in self.legend.edges]
        self.blank = " " if not empty else colour_text("·", FAINT) if colour else [*blanks, " "][0]

    def format_lines(self) -> list[str]:
        first, step = (0, 1) if self.has_edges else (1, 2)
        columns = range(first, 2 * self.viewport.width + 1, step)
        rows = range(first, 2 * self.viewport.height + 1, step)
        empty = self._pad_cell(self.blank)
        lines = [
            "".join(
                (self._format_square(x, y) if (x, y) in self.squares else empty)
                if x & y & 1
                else self._format_edge(x, y)
                for x in columns
            )
            for y in rows
        ]
        if self.hidden_count or self.viewport != self.area:
            lines.append(self.viewport.format_caption(self.hidden_count))
        return lines

    def _pad_cell(self, symbol: str) -> str:
        return _pad_text(" " * (self.cell_width > 2) + symbol, self.cell_width)

    def _format_square(self, x: int, y: int) -> str:
        *below, (_, _, appearance) = stack = self.squares[x, y]
        symbol = appearance.symbol
        if below and not appearance.styled_symbol:
            rows = (
                class_style.strip_position(self.state.get_object(class_style.cls, n))
                for class_style, n, _ in stack
            )
            symbol = self.symbol_by_stack.get(tuple(sorted(rows)), symbol)
        symbol = replace_control_characters(symbol)
        if not self.colour:
            return self._pad_cell(symbol)
        if appearance.shape == "block" and not appearance.styled_symbol:
            return colour_text("█" * self.cell_width, appearance.colour)
        if not below:
            return colour_text(self._pad_cell(symbol), appearance.colour)
        red, green, blue = (part * 2 // 5 for part in below[-1][2].colour)
        return colour_text(self._pad_cell(symbol), appearance.colour, (red, green, blue))

    def _format_edge(self, x: int, y: int) -> str:
        if not (x | y) & 1:
            return self._format_corner(x, y)
        size = self.cell_width if x & 1 else 1
        if not (appearance := self.edges.get((x, y))):
            return " " * size
        symbol = replace_control_characters(appearance.symbol)
        if self.colour and not appearance.styled_symbol:
            symbol = {"|": "│", "-": "─"}.get(symbol, symbol)
        text = symbol * max(1, size // max(1, get_text_width(symbol)))
        return colour_text(text, appearance.colour) if self.colour else text

    def _format_corner(self, x: int, y: int) -> str:
        if not self.colour:
            return "+"
        adjacent_edges = [
            self.edges.get(at) for at in ((x, y - 1), (x + 1, y), (x, y + 1), (x - 1, y))
        ]
        bits = sum(1 << index for index, appearance in enumerate(adjacent_edges) if appearance)
        return (
            colour_text(JUNCTIONS[bits], next(filter(None, adjacent_edges)).colour) if bits else " "
        )
