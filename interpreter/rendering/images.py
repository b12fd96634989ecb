"""A state as an image: its grid, and below it a table for each class without a position."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from math import dist
from typing import cast

from PIL import Image, ImageDraw

from doo.dsl.ir.domain import Attribute
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.rendering.facts import list_fact_blocks
from doo.interpreter.rendering.sprites import INK, WHITE, blend_colours, draw_sprite, load_font
from doo.interpreter.rendering.styles import ClassStyle, Colour
from doo.interpreter.rendering.tables import (
    ObjectTable,
    build_object_table,
    has_references,
    list_off_grid_styles,
)
from doo.interpreter.rendering.viewport import (
    Viewport,
    VisibleObject,
    list_grid_styles,
    list_visible_objects,
    select_viewport,
)
from doo.interpreter.simulation.state import State

FLOOR: Colour = (246, 244, 239)
LINES: Colour = (226, 223, 214)
MARGIN, MIN_WIDTH = 18, 240
DEFAULT_SIDE, MAX_SQUARE, MIN_SQUARE, MAX_SIDE = 480, 64, 16, 2048  # pixels
GIF_COLOURS = 127  # with one more for transparency
CORNERS = ((1, 1), (0, 1), (0, 0), (1, 0))

MUTED_COLOUR: Colour = (112, 120, 134)

LINE_HEIGHT, PADDING, TEXT_SIZE = 24, 10, 14  # pixels
FACT_COLUMNS, FACT_WIDTH = 72, 620  # characters, and pixels
MAX_ROWS, ROWS_PER_BLOCK, MAX_WIDTH = 120, 12, 900


def draw_picture(state: State) -> Image.Image:
    """An RGB picture, of one size for every state of a problem."""
    return _get_renderer(state.compiled_domain, Viewport(*state.bounds)).draw(state)


@lru_cache(maxsize=8)
def _get_renderer(compiled_domain: CompiledDomain, area: Viewport) -> ImageRenderer:
    return ImageRenderer(area)


class ImageRenderer:
    """Draws states of one problem, and caches the background of static objects."""

    def __init__(self, area: Viewport, square: int | None = None) -> None:
        self.area, self.square = area, square
        self._background: tuple[object, Image.Image, int] | None = None

    def get_square_size(self, viewport: Viewport) -> int:
        """A square's side in pixels."""
        side = max(viewport.width, viewport.height)
        default_size = min(MAX_SQUARE, max(MIN_SQUARE, DEFAULT_SIDE // side), MAX_SIDE // side)
        return self.square or default_size

    def draw(self, state: State, caption: str | None = None) -> Image.Image:
        """With a caption, even an empty one, the picture has a line for it at the bottom."""
        parts, note = _draw_tables(state), ""
        if list_grid_styles(state):
            grid, note = self._draw_grid(state)
            parts.insert(0, grid)
        parts += _draw_facts(state)
        width = max([MIN_WIDTH, *(part.width for part in parts)])
        height = sum(part.height for part in parts) + (0 if caption is None else MARGIN)
        image = Image.new("RGB", (width, max(height, MARGIN)), WHITE)
        top = 0
        for part in parts:
            image.paste(part, ((width - part.width) // 2, top))
            top += part.height
        draw = ImageDraw.Draw(image)
        if note:
            draw.text((MARGIN, 2), note, MUTED_COLOUR, load_font(11))
        if caption:
            draw.text((MARGIN, height - MARGIN - 8), caption, MUTED_COLOUR, load_font(14))
        return image

    def _draw_grid(self, state: State) -> tuple[Image.Image, str]:
        viewport, grid_styles = select_viewport(state, self.area), list_grid_styles(state)
        static_styles = [class_style for class_style in grid_styles if not class_style.is_movable]
        key = viewport, [_get_cache_key(state, class_style) for class_style in static_styles]
        square, background = self.get_square_size(viewport), self._background
        if not background or background[0] != key:
            objects = [
                visible_object
                for class_style in static_styles
                for visible_object in list_visible_objects(state, class_style, viewport)
            ]
            background = self._background = (
                key,
                _draw_background(viewport, objects, square),
                len(objects),
            )
        image = background[1].copy()
        movable_objects = [
            visible_object
            for class_style in grid_styles[::-1]
            if class_style.is_movable
            for visible_object in list_visible_objects(state, class_style, viewport)
        ]
        _draw_shapes(image, movable_objects, square, FLOOR)
        _draw_edges(image, movable_objects, square)
        hidden_count = (
            sum(len(state.rows[class_style.cls.name]) for class_style in grid_styles)
            - background[2]
            - len(movable_objects)
        )
        return image, viewport.format_caption(
            hidden_count
        ) if hidden_count or viewport != self.area else ""


def _get_cache_key(state: State, class_style: ClassStyle) -> object:
    rows = state.rows[class_style.cls.name]
    return state.cells[rows.start : rows.stop].tobytes(), class_style.evaluate_conditions(state)


def _draw_background(
    viewport: Viewport, objects: Sequence[VisibleObject], square: int
) -> Image.Image:
    right, bottom = MARGIN + viewport.width * square, MARGIN + viewport.height * square
    image = Image.new("RGB", (right + MARGIN, bottom + MARGIN), WHITE)
    image.paste(FLOOR, (MARGIN, MARGIN, right, bottom))
    on_squares = [o for o in objects if not o.appearance.side and o.appearance.shape != "none"]
    shapes = [o for o in on_squares if o.appearance.shape != "block"]
    for visible_object in shapes:  # the tint stays visible under another object
        x, y = _get_corner(visible_object, square)
        image.paste(
            blend_colours(FLOOR, visible_object.appearance.colour, 0.2),
            (x, y, x + square, y + square),
        )
    if square >= 8:
        for x in range(MARGIN, right + 1, square):
            image.paste(LINES, (x, MARGIN, x + 1, bottom + 1))
        for y in range(MARGIN, bottom + 1, square):
            image.paste(LINES, (MARGIN, y, right + 1, y + 1))
    for visible_object in (o for o in on_squares if o.appearance.shape == "block"):
        image.paste(
            draw_sprite(visible_object.appearance, square), _get_corner(visible_object, square)
        )
    _draw_shapes(image, shapes[::-1], square)
    _draw_edges(image, objects, square)
    return image


def _get_corner(visible_object: VisibleObject, square: int) -> tuple[int, int]:
    return MARGIN + visible_object.column * square, MARGIN + visible_object.row * square


def _draw_shapes(
    image: Image.Image, objects: Sequence[VisibleObject], square: int, halo: Colour | None = None
) -> None:
    """The first object on a square has full size. Up to four more are drawn in the corners."""
    counts_by_corner = Counter[tuple[int, int]]()
    for visible_object in objects:
        if visible_object.appearance.side or visible_object.appearance.shape == "none":
            continue
        x, y = corner = _get_corner(visible_object, square)
        size, stack_index = square, counts_by_corner[corner]
        counts_by_corner[corner] += 1
        if stack_index > len(CORNERS):
            continue
        if stack_index:
            size, (right, down) = max(1, square * 11 // 20), CORNERS[stack_index - 1]
            corner = x + right * (square - size), y + down * (square - size)
        shape = draw_sprite(visible_object.appearance, size, FLOOR if stack_index else halo)
        image.paste(shape, corner, shape)


def _draw_edges(image: Image.Image, objects: Sequence[VisibleObject], square: int) -> None:
    draw, half_width = ImageDraw.Draw(image), min(square // 16, MARGIN - 1)
    for visible_object in objects:
        if visible_object.appearance.side and visible_object.appearance.shape != "none":
            (x, y), (dx, dy) = _get_corner(visible_object, square), visible_object.appearance.side
            left, top = x + square * (dx > 0), y + square * (dy < 0)
            right, bottom = left + square * (not dx), top + square * (not dy)
            draw.rectangle(
                (left - half_width, top - half_width, right + half_width, bottom + half_width),
                visible_object.appearance.colour,
            )


def build_palette(images: Sequence[Image.Image]) -> Image.Image:
    """A palette of the most frequent colours, exact, at a minimum distance from each other."""
    counts = Counter[Colour]()
    for image in images:
        histogram = cast(list[tuple[int, Colour]], image.getcolors(image.width * image.height))
        counts.update({colour: count for count, colour in histogram})
    candidates = [colour for colour, _ in counts.most_common(40 * GIF_COLOURS)]
    selected: list[Colour] = []
    while candidates and len(selected) < GIF_COLOURS:
        selected.append(candidates[0])
        min_distance = 8 + len(selected) / 4  # the rarer colours come from antialiasing
        candidates = [colour for colour in candidates if dist(colour, selected[-1]) > min_distance]
    palette = Image.new("P", (1, 1))
    palette.putpalette(bytes(chain.from_iterable(selected)))
    return palette


def _draw_tables(state: State) -> list[Image.Image]:
    """One image for each row of tables. Widths depend only on types, so all states match."""
    bands: list[list[Image.Image]] = []
    for class_style in [
        *filter(has_references, list_grid_styles(state)),
        *list_off_grid_styles(state),
    ]:
        table = build_object_table(state, class_style, MAX_ROWS)
        parts = table.split_rows(ROWS_PER_BLOCK)
        for part in parts:
            image = _draw_table(part, table.omitted_note if part is parts[-1] else "")
            if not bands or sum(p.width + MARGIN for p in bands[-1]) + image.width > MAX_WIDTH:
                bands.append([])
            bands[-1].append(image)
    return [_join_horizontally(band) for band in bands]


def _draw_facts(state: State) -> list[Image.Image]:
    """At most one image, whose size is the same in every state."""
    lines = [
        line
        for block_lines, count in list_fact_blocks(state, FACT_COLUMNS, reserves_lines=True)
        for line in block_lines + [""] * (count - len(block_lines))
    ]
    if not lines:
        return []
    image = Image.new("RGB", (FACT_WIDTH, LINE_HEIGHT * len(lines) + MARGIN), WHITE)
    for number, line in enumerate(lines):
        image.paste(INK, (MARGIN + PADDING, LINE_HEIGHT * number), _draw_text_mask(line))
    return [image]


def _join_horizontally(images: list[Image.Image]) -> Image.Image:
    width = MARGIN + sum(image.width + MARGIN for image in images)
    band = Image.new("RGB", (width, max(p.height for p in images) + 2 * MARGIN), WHITE)
    left = MARGIN
    for image in images:
        band.paste(image, (left, MARGIN))
        left += image.width + MARGIN
    return band


def _draw_table(table: ObjectTable, note: str) -> Image.Image:
    label_left = PADDING + LINE_HEIGHT + PADDING // 2
    label_ends = [label_left + _draw_text_mask(label).width + PADDING for label in table.labels]
    title_end = max(LINE_HEIGHT, _draw_text_mask(table.title).width) + 2 * PADDING
    column_offsets = [max([title_end, *label_ends])]
    for attribute in table.attributes:
        longest_name = table.longest_names.get(attribute)
        column_offsets.append(column_offsets[-1] + _get_column_width(attribute, longest_name))
    width, line_count = (
        max(column_offsets[-1], _draw_text_mask(note).width + PADDING),
        len(table.rows) + 1,
    )
    image = Image.new("RGB", (width, LINE_HEIGHT * (line_count + bool(note))), WHITE)

    def write_text(text: str, left: int, line: int, colour: Colour) -> None:
        image.paste(colour, (left, LINE_HEIGHT * line), _draw_text_mask(text))

    write_text(table.title, PADDING, 0, INK)
    for left, attribute in zip(column_offsets, table.attributes, strict=False):
        write_text(attribute.name, left, 0, MUTED_COLOUR)
    for line, (appearance, values) in enumerate(table.rows, 1):
        if line % 2:
            image.paste(FLOOR, (0, LINE_HEIGHT * line, width, LINE_HEIGHT * (line + 1)))
        icon = draw_sprite(appearance._replace(flags=()), LINE_HEIGHT)
        image.paste(icon, (PADDING, LINE_HEIGHT * line), icon)
        if table.labels:
            write_text(table.labels[line - 1], label_left, line, INK)
        for left, value in zip(column_offsets, values, strict=False):
            write_text(value, left, line, MUTED_COLOUR if value in ("false", "none") else INK)
    image.paste(MUTED_COLOUR, (0, LINE_HEIGHT - 1, width, LINE_HEIGHT))
    write_text(note, PADDING, line_count, MUTED_COLOUR)
    return image


@lru_cache(maxsize=1024)
def _get_column_width(attribute: Attribute, longest_name: str | None) -> int:
    value_type = attribute.type
    if longest_name:  # a name of equal length may have wider letters
        return (
            max(_draw_text_mask(text).width for text in (attribute.name, longest_name))
            + 2 * PADDING
        )
    texts = [
        attribute.name,
        *value_type.members,
        value_type.format_value(value_type.low),
        value_type.format_value(value_type.high),
    ]
    return max(_draw_text_mask(text).width for text in texts) + PADDING


@lru_cache(maxsize=4096)
def _draw_text_mask(text: str) -> Image.Image:
    """A mask of one line of text."""
    mask = Image.new("L", (round(load_font(TEXT_SIZE).getlength(text)) + 2, LINE_HEIGHT))
    ImageDraw.Draw(mask).text((0, LINE_HEIGHT // 2), text, 255, load_font(TEXT_SIZE), "lm")
    return mask
