"""Invariants of all initial states of some problems: counts, bounds and constant classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from doo.dsl.ir.domain import Attribute, Domain, ObjectClass, Objects
from doo.dsl.ir.expressions import Const
from doo.dsl.ir.maps import SquareRectangle, merge_boxes, replace_position
from doo.dsl.ir.problems import (
    FixedObjects,
    InitialStateBuilder,
    Placement,
    Problem,
    ProblemPart,
    RandomChoice,
    RandomObject,
)

Rows = list[tuple[int, ...]]


class ClassPopulation(NamedTuple):
    """One class's objects, over all initial states."""

    largest_rows: Rows  # the maximum number of objects, with example values
    min_count: int
    source_count: int  # the most parts that add to it in one state; a random part counts as 2


class ProblemSummary:
    def __init__(
        self, domain: Domain, problems: Sequence[Problem], changing: frozenset[Attribute]
    ) -> None:
        self.domain, self.problems, self.changing = domain, problems, changing
        options = tuple(problem.parts for problem in problems)
        self.parts = _merge_fixed_parts(
            options[0] if len(options) == 1 else [RandomChoice(options)]
        )
        self.populations = {name: _compute_population(self.parts, name) for name in domain.classes}
        self.largest_objects = {
            name: population.largest_rows for name, population in self.populations.items()
        }

        # A static class that comes from a single part is stored once for all environments and never
        # copied, so its object count does not affect the cost of a step or a reset.
        static_classes = set(domain.classes) - {attribute.class_name for attribute in changing}
        self.shared_classes = {
            name for name in static_classes if self.populations[name].source_count <= 1
        }
        self.constant_classes = {
            name for name in self.shared_classes if self._is_constant_class(name)
        }
        self.box = self._compute_box()

    def get_max_count(self, name: str) -> int:
        return len(self.largest_objects[name])

    def get_bounds(self, attribute: Attribute) -> tuple[int, int]:
        """Bounds that need no analysis of the rules. `derive_bounds` narrows them."""
        if attribute not in self.changing:
            if (
                attribute in (self.domain.classes[attribute.class_name].position or ())
                and self.box.width
            ):
                return self.box.get_extent(attribute.name)
            if not attribute.type.is_bounded and (
                values := [*self._list_initial_values(attribute)]
            ):
                return min(values), max(values)
        return attribute.type.low, attribute.type.high

    def _list_initial_values(self, attribute: Attribute) -> Iterator[int]:
        """Of a random value, only the extremes."""
        for part in _iter_leaves(self.parts):
            if isinstance(part, FixedObjects):
                yield from (
                    row[attribute.column] for row in part.objects.get(attribute.class_name, ())
                )
                continue
            for random_object in (
                [part] if isinstance(part, RandomObject) else [d for _, d in part.batches]
            ):
                if random_object.owner.name == attribute.class_name:
                    yield from _get_extremes(random_object.values[attribute.column])

    def count_max_per_square(self, cls: ObjectClass) -> int:
        """An upper bound on the objects of `cls` that can share one square."""
        if cls.name not in self.shared_classes or not cls.position:
            return self.get_max_count(cls.name)
        x, y = (axis.column for axis in cls.position)
        maps = (
            p.objects.get(cls.name) for p in _iter_leaves(self.parts) if isinstance(p, FixedObjects)
        )
        counts = (Counter((row[x], row[y]) for row in rows).values() for rows in maps if rows)
        return max(map(max, counts), default=0)

    def _is_constant_class(self, name: str) -> bool:
        largest_rows, min_count, _ = self.populations[name]
        fixed_rows = (
            p.objects.get(name) for p in _iter_leaves(self.parts) if isinstance(p, FixedObjects)
        )
        return min_count == len(largest_rows) and all(
            rows == largest_rows for rows in fixed_rows if rows
        )

    def _compute_box(self) -> SquareRectangle:
        """Covers maps, initial states and assigned coordinates. With no map, ranges as well."""
        leaves = list(_iter_leaves(self.parts))
        maps = [
            SquareRectangle(1, p.width, 1, p.height)
            for p in leaves
            if isinstance(p, FixedObjects) and p.width
        ]
        box = merge_boxes([*maps, *map(self._compute_part_box, leaves)])
        for rule in (rule for action in self.domain.actions for rule in action.rules):
            owner, body = self.domain.classes[rule.attribute.class_name], rule.effect.body
            is_axis = rule.attribute in (owner.position or ())
            if is_axis and isinstance(body, Const) and self.get_max_count(owner.name):
                x_box, y_box = (
                    SquareRectangle(body.value, body.value),
                    SquareRectangle(bottom=body.value, top=body.value),
                )
                box = merge_boxes([box, x_box if rule.attribute.name == "x" else y_box])
        if maps or not box.width:
            return box
        for x, y in filter(None, (cls.position for cls in self.domain.classes.values())):
            if x in self.changing and x.type.is_bounded:
                box = merge_boxes([box, SquareRectangle(left=x.type.low, right=x.type.high)])
            if y in self.changing and y.type.is_bounded:
                box = merge_boxes([box, SquareRectangle(bottom=y.type.low, top=y.type.high)])
        return box

    def _compute_part_box(self, part: FixedObjects | RandomObject | Placement) -> SquareRectangle:
        if isinstance(part, FixedObjects):
            return compute_bounding_box(self.domain, part.objects)
        if isinstance(part, Placement):
            return _compute_rows_box(part.squares, 0, 1)
        if not part.owner.position:
            return SquareRectangle()
        xs, ys = (_get_extremes(part.values[axis.column]) for axis in part.owner.position)
        return SquareRectangle(*xs, *ys)


def is_valid_for_domain(problem: Problem, domain: Domain) -> bool:
    """Whether `problem` is fixed, and its objects have the classes and ranges of `domain`."""
    if problem.is_random or set(problem.classes) - set(domain.relations) != set(domain.classes):
        return False
    return all(
        len(row) == len(cls.attributes)
        and all(a.type.low <= row[a.column] <= a.type.high for a in cls.attributes)
        for name, rows in problem.build_objects(int).items()
        if (cls := domain.classes.get(name))
        for row in rows
    )


def compute_bounding_box(domain: Domain, objects: Objects) -> SquareRectangle:
    return merge_boxes(
        _compute_rows_box(rows, position[0].column, position[1].column)
        for name, rows in objects.items()
        if (position := domain.classes[name].position)
    )


def _compute_rows_box(rows: Sequence[Sequence[int]], x: int, y: int) -> SquareRectangle:
    if not rows:
        return SquareRectangle()
    return SquareRectangle(
        *_get_extremes([*{row[x] for row in rows}]), *_get_extremes([*{row[y] for row in rows}])
    )


def _get_extremes(values: Sequence[int]) -> tuple[int, int]:
    values = (values[0], values[-1]) if isinstance(values, range) else values
    return min(values), max(values)


def _merge_fixed_parts(parts: Iterable[ProblemPart]) -> tuple[ProblemPart, ...]:
    """Equivalent parts, with consecutive fixed parts merged."""
    merged: list[ProblemPart] = []
    for is_fixed, group in groupby(parts, key=lambda part: isinstance(part, FixedObjects)):
        run = list(group)
        if is_fixed and len(run) > 1:
            builder = InitialStateBuilder(
                name for part in run if isinstance(part, FixedObjects) for name in part.objects
            )
            builder.add_parts(run, choose=int)
            run = [FixedObjects(builder.objects, builder.width, builder.height)]
        merged += (
            RandomChoice(tuple(map(_merge_fixed_parts, p.options)))
            if isinstance(p, RandomChoice)
            else p
            for p in run
        )
    return tuple(merged)


def _iter_leaves(parts: Iterable[ProblemPart]) -> Iterator[FixedObjects | RandomObject | Placement]:
    for part in parts:
        if isinstance(part, RandomChoice):
            for option in part.options:
                yield from _iter_leaves(option)
        elif isinstance(part, FixedObjects | RandomObject | Placement):
            yield part


def _compute_population(parts: Iterable[ProblemPart], name: str) -> ClassPopulation:
    largest_rows: Rows = []
    min_count = source_count = 0
    for part in parts:
        if isinstance(part, RandomChoice):
            options = [_compute_population(option, name) for option in part.options]
            rows = max((option.largest_rows for option in options), key=len)
            min_count += min(option.min_count for option in options)
            source_count += max(option.source_count for option in options)
        else:
            if isinstance(part, FixedObjects):
                rows = part.objects.get(name, [])
            else:
                assert isinstance(part, RandomObject | Placement)
                rows = _build_example_rows(part, name, len(largest_rows))
            min_count += len(rows)
            source_count += bool(rows) * (1 if isinstance(part, FixedObjects) else 2)
        largest_rows += rows
    return ClassPopulation(largest_rows, min_count, source_count)


def _build_example_rows(part: RandomObject | Placement, name: str, object_index: int) -> Rows:
    """Example rows for random objects, at distinct positions like the sampled ones."""
    if isinstance(part, RandomObject):
        is_same_class = part.owner.name == name
        return (
            [tuple(values[object_index % len(values)] for values in part.values)]
            if is_same_class
            else []
        )
    rows: Rows = []
    for count, (owner, values) in part.batches:
        if owner.name == name:
            row, first = [options[0] for options in values], len(rows)
            rows += [replace_position(owner, row, x, 0) for x in range(first, first + count)]
    return rows
