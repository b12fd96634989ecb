"""The part of the grid that is drawn, and the objects in it."""

from __future__ import annotations

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from doo.dsl.ir.maps import SquareRectangle, merge_boxes
from doo.dsl.ir.problems import InitialStateBuilder, Problem
from doo.dsl.support import limits
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.rendering.styles import Appearance, ClassStyle, build_class_styles
from doo.interpreter.simulation.state import State

MAX_UNCROPPED_SIDE = 64  # squares a side
CROPPED_SIDE = 24


class Viewport(SquareRectangle):
    def merge_with(self, other: Viewport) -> Viewport:
        return Viewport(*merge_boxes([self, other]))

    def format_caption(self, hidden_count: int) -> str:
        squares = f"x {self.left}..{self.right}, y {self.bottom}..{self.top}"
        return f"{squares}; {hidden_count:,} out of view" if hidden_count else squares


class VisibleObject(NamedTuple):
    column: int  # from the viewport's top left corner
    row: int
    appearance: Appearance
    object_index: int  # of the object in its class


def build_initial_view(
    compiled_domain: CompiledDomain, problem: Problem, seed: int
) -> tuple[State, Viewport]:
    """The initial state, and the area that covers its objects and its whole map."""
    builder = InitialStateBuilder(problem.classes)
    builder.add_parts(problem.parts, Random(seed).randrange)
    is_relational = compiled_domain.domain.is_relational  # then the same draw, with names and ids
    objects = problem.sample_objects(Random(seed)) if is_relational else builder.objects
    state = State(compiled_domain, objects)
    area = Viewport(*state.bounds)
    map_area = Viewport(1, builder.width, 1, builder.height) if builder.width else area
    return state, area.merge_with(map_area)


def expand_area(area: Viewport, state: State) -> Viewport:
    """Expand `area` to cover the movable objects of `state`."""
    for class_style in list_grid_styles(state):
        if class_style.is_movable and class_style.cls.position:
            xs, ys = map(state.get_column, class_style.cls.position)
            area = area.merge_with(Viewport(min(xs), max(xs), min(ys), max(ys)))
    return area


def list_grid_styles(state: State) -> list[ClassStyle]:
    """The classes that have a position and some objects."""
    return [
        class_style
        for class_style in build_class_styles(state.compiled_domain.domain)
        if class_style.cls.position and state.rows[class_style.cls.name]
    ]


def select_viewport(
    state: State, area: Viewport, max_size: tuple[int, int] | None = None
) -> Viewport:
    """All of `area` if it is dense enough and fits `max_size` (columns, rows), or a part.

    The size is the same in every state. The position follows the agent.
    """
    grid_styles = list_grid_styles(state)
    object_count = sum(len(state.rows[class_style.cls.name]) for class_style in grid_styles)
    is_uncropped = max(area.width, area.height) <= min(
        max(MAX_UNCROPPED_SIDE, object_count), limits.MAP_SIDE
    )
    side = limits.MAP_SIDE if is_uncropped else CROPPED_SIDE
    max_columns, max_rows = max_size or (side, side)
    x, y = (state.get_column(attribute)[0] for attribute in grid_styles[-1].cls.position or ())
    return Viewport(
        *_centre_range(area.left, area.right, x, min(side, max_columns)),
        *_centre_range(area.bottom, area.top, y, min(side, max_rows)),
    )


def _centre_range(low: int, high: int, focus: int, max_size: int) -> tuple[int, int]:
    size = max(1, min(high - low + 1, max_size))
    start = max(low, min(focus - size // 2, high - size + 1))
    start = max(min(start, focus), focus - size + 1)
    return start, start + size - 1


def list_visible_objects(
    state: State, class_style: ClassStyle, viewport: Viewport
) -> Iterator[VisibleObject]:
    """The objects of one class that are inside `viewport`."""
    left, right, bottom, top = viewport
    xs, ys = (state.get_column(attribute).tolist() for attribute in class_style.cls.position or ())
    for index, (x, y, appearance) in enumerate(
        zip(xs, ys, class_style.list_appearances(state), strict=True)
    ):
        if left <= x <= right and bottom <= y <= top:
            yield VisibleObject(x - left, top - y, appearance, index)
