"""Text maps, and the legends that map their symbols to objects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from os.path import commonprefix
from typing import NamedTuple

from doo.dsl.ir.domain import ObjectClass, Objects
from doo.dsl.support import limits
from doo.dsl.support.messages import format_list
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan

# The (column, row) offset in the text from an edge symbol to the square that holds its object.
EDGE_OFFSETS = {"left": (-1, 0), "right": (1, 0), "above": (0, -1), "below": (0, 1)}
SIDE_DIRECTIONS = {"left": (1, 0), "right": (-1, 0), "above": (0, -1), "below": (0, 1)}
COORDINATE_INFINITY = 1 << 40
MAX_LISTED_SYMBOLS = 40
EDGE_LAYOUT_HINT = "in a map with edges, edges and squares alternate, starting with the border"


class SquareRectangle(NamedTuple):
    """A rectangle of squares. With no arguments, an empty one."""

    left: int = COORDINATE_INFINITY
    right: int = -COORDINATE_INFINITY
    bottom: int = COORDINATE_INFINITY
    top: int = -COORDINATE_INFINITY

    @property
    def width(self) -> int:
        return max(0, self.right - self.left + 1)

    @property
    def height(self) -> int:
        return max(0, self.top - self.bottom + 1)

    def has_square(self, x: int, y: int) -> bool:
        return self.left <= x <= self.right and self.bottom <= y <= self.top

    def get_extent(self, axis_name: str) -> tuple[int, int]:
        return self[:2] if axis_name == "x" else self[2:]


def merge_boxes(boxes: Iterable[SquareRectangle]) -> SquareRectangle:
    lefts, rights, bottoms, tops = zip(SquareRectangle(), *boxes, strict=True)
    return SquareRectangle(min(lefts), max(rights), min(bottoms), max(tops))


class LegendObject(NamedTuple):
    """An object template in a legend entry, without a position."""

    owner: ObjectClass
    values: tuple[int, ...]  # with 0 for x and y
    edge: str = ""  # left, right, above or below: the direction from the symbol to its square

    @property
    def side(self) -> tuple[int, int] | None:
        """The unit vector from the object's square across its edge. North is (0, 1)."""
        return SIDE_DIRECTIONS.get(self.edge)

    def build_row_at(self, x: int, y: int) -> tuple[int, ...]:
        return replace_position(self.owner, self.values, x, y)


class ParsedMap(NamedTuple):
    objects: Objects
    width: int  # in squares
    height: int


class Legend(NamedTuple):
    classes: Mapping[str, ObjectClass]
    squares: Mapping[str, tuple[LegendObject, ...]]  # by character; empty for `nothing`
    edges: Mapping[str, tuple[LegendObject, ...]]  # likewise, for characters between squares

    def get_edge_side(self, owner: str, row: Sequence[int]) -> tuple[int, int] | None:
        """The `side` of the edge template that matches `row`, or None if there is none."""
        for template in chain.from_iterable(self.edges.values()):
            if (
                template.owner.name == owner
                and replace_position(template.owner, row, 0, 0) == template.values
            ):
                return template.side
        return None

    def read_map(self, rows: Sequence[str], get_row_span: Callable[[int], SourceSpan]) -> ParsedMap:
        """`get_row_span(i)` is the source span of the start of `rows[i]`."""
        return _MapReader(self, rows, get_row_span).read_map()


def replace_position(owner: ObjectClass, row: Sequence[int], x: int, y: int) -> tuple[int, ...]:
    """A copy of `row` with its position set to (x, y)."""
    assert owner.position
    values = list(row)
    values[owner.position[0].column] = x
    values[owner.position[1].column] = y
    return tuple(values)


class _MapReader:
    def __init__(
        self, legend: Legend, rows: Sequence[str], get_row_span: Callable[[int], SourceSpan]
    ) -> None:
        self.legend = legend
        self.get_row_span = get_row_span
        rows = [row.rstrip() for row in rows]
        nonblank_indices = [index for index, row in enumerate(rows) if row]
        self.first_row_index = nonblank_indices[0] if nonblank_indices else 0
        indents = [row.removesuffix(row.lstrip()) for row in rows if row]
        self.indent = len(commonprefix(indents))  # noqa: RUF071 (not paths)
        rows = rows[self.first_row_index : max(nonblank_indices, default=-1) + 1]
        self.rows = [row[self.indent :] for row in rows]
        self.has_edges = any(symbol in row for symbol in legend.edges for row in self.rows)
        self.scale = 2 if self.has_edges else 1  # characters per square
        self.width = max(map(len, self.rows), default=0) // self.scale
        self.height = len(self.rows) // self.scale
        self.objects: Objects = {name: [] for name in legend.classes}
        self.errors: dict[str, Diagnostic] = {}  # deduplicated by message

    def read_map(self) -> ParsedMap:
        self.check_size()
        for row, text in enumerate(self.rows if not self.errors else ()):
            for column, symbol in enumerate(text):
                if not self.has_edges or (row % 2 and column % 2):
                    self.read_square(symbol, column, row)
                else:
                    self.read_edge(symbol, column, row)
        if self.errors:
            raise InvalidFileError(self.errors.values())
        return ParsedMap(self.objects, self.width, self.height)

    def check_size(self) -> None:
        entries = {**self.legend.squares, **self.legend.edges}
        text = "".join(self.rows)
        object_count = sum(
            text.count(symbol) * len(templates) for symbol, templates in entries.items()
        )
        if not self.rows:
            self.report_error(0, 0, "bad-map", "this map is empty")
        elif max(self.width, self.height) > limits.MAP_SIDE:
            self.report_error(
                0, 0, "limit", f"a map has at most {limits.MAP_SIDE:,} squares a side"
            )
        elif object_count > limits.OBJECTS:
            self.report_error(0, 0, "limit", f"a problem has at most {limits.OBJECTS:,} objects")
        for row, text in enumerate(self.rows):
            if "\t" in text:
                message = "a tab in a map has no fixed width"
                hint = "use spaces, or indent every row with the same tabs"
                self.report_error(text.index("\t"), row, "bad-map", message, hint)

    def read_square(self, symbol: str, column: int, row: int) -> None:
        if symbol in self.legend.squares:
            for template in self.legend.squares[symbol]:
                self.add_object(template, column, row)
        elif symbol in self.legend.edges or (self.has_edges and symbol == "+"):
            self.report_misplaced_symbol(symbol, column, row, "where a square should be")
        elif symbol != " ":
            self.report_unknown_symbol(symbol, column, row)

    def read_edge(self, symbol: str, column: int, row: int) -> None:
        is_corner = not row % 2 and not column % 2
        if symbol == " " or (is_corner and (symbol == "+" or symbol in self.legend.edges)):
            return
        if symbol in self.legend.edges:
            templates = [
                p for p in self.legend.edges[symbol] if abs(EDGE_OFFSETS[p.edge][0]) == row % 2
            ]
            for template in templates:
                column_offset, row_offset = EDGE_OFFSETS[template.edge]
                if (
                    0 < column + column_offset < 2 * self.width
                    and 0 < row + row_offset < 2 * self.height
                ):
                    self.add_object(template, column + column_offset, row + row_offset)
            if not templates and self.legend.edges[symbol]:  # an invalid entry has no templates
                self.report_misplaced_symbol(
                    symbol, column, row, "on an edge of the other orientation"
                )
        elif self.legend.squares.get(symbol) or symbol == "+":
            self.report_misplaced_symbol(symbol, column, row, "where an edge should be")
        elif symbol not in self.legend.squares:
            self.report_unknown_symbol(symbol, column, row)

    def add_object(self, template: LegendObject, column: int, row: int) -> None:
        square = (column // self.scale + 1, self.height - row // self.scale)
        for attribute, value in zip(template.owner.position or (), square, strict=True):
            if not attribute.type.low <= value <= attribute.type.high:
                message = f"the map exceeds {attribute.type.name}, the range of {attribute}"
                self.report_error(
                    column, row, "out-of-range", message, "map coordinates start at 1"
                )
        self.objects[template.owner.name].append(template.build_row_at(*square))

    def report_misplaced_symbol(self, symbol: str, column: int, row: int, location: str) -> None:
        if EDGE_LAYOUT_HINT not in self.errors:  # one misplaced symbol shifts the rest of its row
            span = self.get_span(column, row)
            message = f"`{symbol}` is {location}"
            self.errors[EDGE_LAYOUT_HINT] = Diagnostic(
                span, "error", "bad-map", message, EDGE_LAYOUT_HINT
            )

    def report_unknown_symbol(self, symbol: str, column: int, row: int) -> None:
        label = f"`{symbol}`" if symbol.isprintable() else f"U+{ord(symbol):04X}"
        known = format_list([*self.legend.squares, *self.legend.edges], MAX_LISTED_SYMBOLS, " ")
        hint = f"the legend has {known}" if known else 'add one: legend { "#" = Wall }'
        if symbol == ".":
            hint += '\nan empty square is a space, or a symbol with an entry such as "." = nothing'
        self.report_error(column, row, "unknown-symbol", f"{label} is not in the legend", hint)

    def report_error(self, column: int, row: int, code: str, message: str, hint: str = "") -> None:
        if message not in self.errors:
            self.errors[message] = Diagnostic(
                self.get_span(column, row), "error", code, message, hint
            )

    def get_span(self, column: int, row: int) -> SourceSpan:
        start = self.get_row_span(self.first_row_index + row)
        return start._replace(column=start.column + self.indent + column, length=1)
