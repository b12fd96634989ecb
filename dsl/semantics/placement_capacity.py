"""A check that a generator has enough squares for its objects under every random choice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from doo.dsl.ir.domain import ObjectClass
from doo.dsl.ir.problems import (
    FixedObjects,
    InitialStateBuilder,
    NamedObject,
    Placement,
    Problem,
    ProblemPart,
    RandomChoice,
    RandomObject,
    Square,
)
from doo.dsl.ir.relational import Goal
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError

MAX_VARIANT_COUNT = 64  # layout variants checked statically; sampling checks the others
ResolvedPart = FixedObjects | RandomObject | Placement | NamedObject | Goal


def check_placement_capacity(problem: Problem) -> None:
    for variant in islice(_enumerate_variants(problem.parts), MAX_VARIANT_COUNT):
        analysis = _CapacityAnalysis(problem)
        for part in variant:
            analysis.add_part(part)


def _enumerate_variants(
    parts: Sequence[ProblemPart],
) -> Iterator[list[ResolvedPart]]:
    """The parts for each combination of options of `use one of`."""
    pending: list[tuple[list[ResolvedPart], list[ProblemPart]]] = [([], [*reversed(parts)])]
    while pending:
        resolved, remaining = pending.pop()
        while remaining and not isinstance(part := remaining[-1], RandomChoice):
            resolved.append(part)
            remaining.pop()
        if not remaining:
            yield resolved
        elif isinstance(choice := remaining.pop(), RandomChoice):
            options = reversed(choice.options[:MAX_VARIANT_COUNT])
            pending += [([*resolved], [*remaining, *reversed(option)]) for option in options]


class _CapacityAnalysis:
    """Tracks the objects with fixed squares, and bounds on the squares of the other objects."""

    def __init__(self, problem: Problem) -> None:
        self.name = problem.name
        self.builder = InitialStateBuilder(problem.classes)
        # The object count of each class, and the candidate squares if they are known.
        self.random_placements: list[tuple[dict[ObjectClass, int], set[Square] | None]] = []

    def add_part(self, part: ResolvedPart) -> None:
        if isinstance(part, FixedObjects):
            self.builder.add_fixed_objects(part)
        elif isinstance(part, Placement):
            self.check_placement(part)
        elif isinstance(part, NamedObject):
            self.add_part(part.template)
        elif isinstance(part, RandomObject) and (position := part.owner.position):
            if all(len(part.values[axis.column]) == 1 for axis in position):
                self.builder.objects[part.owner.name].append(tuple(v[0] for v in part.values))
            else:
                self.random_placements.append(({part.owner: 1}, None))

    def check_placement(self, placement: Placement) -> None:
        counts: dict[ObjectClass, int] = {}
        for count, random_object in placement.batches:
            counts[random_object.owner] = counts.get(random_object.owner, 0) + count
        columns, rows = self.builder.compute_extent(placement)
        corners = [(x, y) for x in (*columns[:1], *columns[-1:]) for y in (*rows[:1], *rows[-1:])]
        squares: set[Square] | None = None
        if placement.anywhere:
            capacity = len(columns) * len(rows)
        else:
            squares = set(self.builder.find_candidate_squares(placement._replace(on_empty=None)))
            capacity = self.count_available_squares(placement, squares, columns, rows)
            corners = [*squares, *corners] if placement.on_empty else [*squares]
            if placement.on_empty or self.count_random_squares(placement):
                squares = None
        if capacity < sum(counts.values()):
            needed = format_count(sum(counts.values()), "square")
            message = f"{self.name} needs {needed} here, but is guaranteed {capacity or 'none'}"
            no_area = not columns and (placement.anywhere or placement.on_empty)
            hint = "a map or some objects must come first, to set the area" if no_area else ""
            raise InvalidFileError(
                [Diagnostic(placement.span, "error", "cannot-place", message, hint)]
            )
        for owner in counts:
            _check_ranges(placement, owner, corners)
        self.random_placements.append((counts, squares))

    def count_random_squares(self, placement: Placement) -> int:
        """A lower bound on the distinct squares of randomly placed objects of `on_classes`."""
        totals = (
            sum(counts.get(c, 0) for c in placement.on_classes)
            for counts, _ in self.random_placements
        )
        return max(totals, default=0)

    def count_available_squares(
        self, placement: Placement, squares: set[Square], columns: range, rows: range
    ) -> int:
        capacity = max(len(squares), self.count_random_squares(placement))
        if not placement.on_empty:
            return capacity
        occupied = set(self.builder.find_occupied_squares(placement.classes, placement.on_empty))
        free_count = len(columns) * len(rows) - sum(x in columns and y in rows for x, y in occupied)
        for counts, candidates in self.random_placements:
            count = sum(counts.values())
            free_count -= count if candidates is None else min(count, len(candidates - occupied))
        return max(capacity, free_count + len(squares & occupied))


def _check_ranges(placement: Placement, owner: ObjectClass, squares: list[Square]) -> None:
    for axis, attribute in enumerate(owner.position or ()):
        for square in sorted(squares) if attribute.type.is_bounded else ():
            if not attribute.type.low <= square[axis] <= attribute.type.high:
                message = f"{attribute} is {attribute.type.name}, which excludes {square}"
                raise InvalidFileError(
                    [Diagnostic(placement.span, "error", "out-of-range", message)]
                )
