"""Problems: the objects of an initial state, either fixed or sampled.

A problem is a sequence of parts, each of which adds objects. Randomness has one source,
`choose(n)`, which returns an index below n, so choices can be sampled, replayed or enumerated.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, assert_never

from doo.dsl.ir.domain import ObjectClass, Objects
from doo.dsl.ir.maps import Legend, replace_position
from doo.dsl.ir.relational import Goal, ObjectSymbols, RelationalObjects, resolve_symbols
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan

if TYPE_CHECKING:
    from random import Random

ProblemRole = Literal["train", "test", "rewards", "spare", "layout"]
ChoiceFunction = Callable[[int], int]
Square = tuple[int, int]


class FixedObjects(NamedTuple):
    objects: Objects
    width: int = 0  # of the map that they come from, if any
    height: int = 0


class RandomObject(NamedTuple):
    """An object whose attributes are each sampled uniformly from `values`."""

    owner: ObjectClass
    values: tuple[Sequence[int], ...]


class RandomChoice(NamedTuple):
    options: tuple[tuple[ProblemPart, ...], ...]


class Placement(NamedTuple):
    """Objects on distinct squares, chosen among all those that the other fields allow."""

    batches: tuple[tuple[int, RandomObject], ...]  # (count, template)
    anywhere: bool
    squares: tuple[Square, ...]
    on_classes: tuple[ObjectClass, ...]
    on_empty: Legend | None  # for `on empty`: the legend, which identifies the edge objects
    classes: tuple[ObjectClass, ...]  # all that have a position
    span: SourceSpan


class NamedObject(NamedTuple):
    symbol: int  # an index into `ObjectSymbols.names`
    template: RandomObject


ProblemPart = FixedObjects | RandomObject | RandomChoice | Placement | NamedObject | Goal


class Problem:
    def __init__(
        self,
        name: str,
        role: ProblemRole,
        span: SourceSpan,
        classes: Iterable[str],
        parts: Iterable[ProblemPart],
        symbols: ObjectSymbols | None = None,
    ) -> None:
        """With `symbols`, each reference in `parts` is a symbol, which becomes an id."""
        self.symbols = symbols
        self.name = name
        self.role = role
        self.span = span
        self.classes = tuple(classes)
        self.parts = tuple(parts)
        self.is_random = any(map(_is_random, self.parts))

    def __repr__(self) -> str:
        return f"<{self.role} problem {self.name}>"

    def sample_objects(self, rng: Random) -> Objects:
        return self.build_objects(rng.randrange)

    def build_objects(self, choose: ChoiceFunction) -> Objects:
        """The objects for one sequence of choices."""
        match self.parts:
            case [FixedObjects(RelationalObjects() as objects)]:
                return objects.copy()
        builder = InitialStateBuilder(self.classes)
        builder.add_parts(self.parts, choose)
        if self.symbols:
            return resolve_symbols(
                self.symbols, builder.objects, builder.locations, builder.goals, self.span
            )
        return builder.objects


def build_fixed_problem(
    name: str, objects: Objects, span: SourceSpan, role: ProblemRole = "test"
) -> Problem:
    return Problem(name, role, span, objects, [FixedObjects(objects)])


def _is_random(part: ProblemPart) -> bool:
    if isinstance(part, NamedObject):
        return any(len(values) > 1 for values in part.template.values)
    return not isinstance(part, FixedObjects | Goal)


class InitialStateBuilder:
    """Accumulates objects, and the maximum size of their maps."""

    def __init__(self, classes: Iterable[str]) -> None:
        self.objects: Objects = {name: [] for name in classes}
        self.width = self.height = 0
        self.locations: dict[int, tuple[str, int]] = {}  # each symbol's class and row index
        self.goals: list[Goal] = []

    def add_parts(self, parts: Iterable[ProblemPart], choose: ChoiceFunction) -> None:
        for part in parts:
            if isinstance(part, FixedObjects):
                self.add_fixed_objects(part)
            elif isinstance(part, RandomChoice):
                self.add_parts(part.options[choose(len(part.options))], choose)
            elif isinstance(part, RandomObject):
                self.objects[part.owner.name].append(tuple(_sample_values(part, choose)))
            elif isinstance(part, Placement):
                self.place_objects(part, choose)
            elif isinstance(part, NamedObject):
                name = part.template.owner.name
                self.locations[part.symbol] = name, len(self.objects[name])
                self.add_parts([part.template], choose)
            elif isinstance(part, Goal):
                self.goals.append(part)
            else:
                assert_never(part)

    def add_fixed_objects(self, part: FixedObjects) -> None:
        for name, rows in part.objects.items():
            self.objects.setdefault(name, []).extend(rows)  # `name` may be a relation
        self.width, self.height = max(self.width, part.width), max(self.height, part.height)

    def place_objects(self, placement: Placement, choose: ChoiceFunction) -> None:
        """A partial Fisher-Yates shuffle that stores only its swaps, so `anywhere` is O(count)."""
        if placement.anywhere:
            columns, rows = self.compute_extent(placement)
            remaining_count = len(columns) * len(rows)
        else:
            squares = self.find_candidate_squares(placement)
            remaining_count = len(squares)
        swapped: dict[int, int] = {}
        for count, template in placement.batches:
            if count > remaining_count:
                message = "this draw leaves too few squares for the objects"
                raise InvalidFileError(
                    [Diagnostic(placement.span, "error", "cannot-place", message)]
                )
            for _ in range(count):
                slot = choose(remaining_count)
                remaining_count -= 1
                index = swapped.get(slot, slot)
                swapped[slot] = swapped.get(remaining_count, remaining_count)
                if placement.anywhere:
                    x, y = columns[index % len(columns)], rows[index // len(columns)]
                else:
                    x, y = squares[index]
                values = _sample_values(template, choose)
                self.objects[template.owner.name].append(
                    replace_position(template.owner, values, x, y)
                )

    def compute_extent(self, placement: Placement) -> tuple[range, range]:
        """The columns and rows of the map or, with no map, those that the objects span."""
        if self.width:
            return range(1, self.width + 1), range(1, self.height + 1)
        occupied = self.find_occupied_squares(placement.classes)
        if not occupied:
            return range(0), range(0)
        xs, ys = zip(*occupied, strict=True)
        return range(min(xs), max(xs) + 1), range(min(ys), max(ys) + 1)

    def find_candidate_squares(self, placement: Placement) -> Sequence[Square]:
        """The distinct squares of the `on` clause."""
        if not placement.on_classes and not placement.on_empty:
            return placement.squares
        squares = [*placement.squares, *self.find_occupied_squares(placement.on_classes)]
        if placement.on_empty:
            occupied = set(self.find_occupied_squares(placement.classes, placement.on_empty))
            columns, rows = self.compute_extent(placement)
            squares += [(x, y) for y in rows for x in columns if (x, y) not in occupied]
        return list(dict.fromkeys(squares))

    def find_occupied_squares(
        self, classes: Iterable[ObjectClass], legend: Legend | None = None
    ) -> list[Square]:
        """The positions of the objects of `classes`, excluding the edge objects of `legend`."""
        return [
            (row[owner.position[0].column], row[owner.position[1].column])
            for owner in classes
            if owner.position
            for row in self.objects[owner.name]
            if not (legend and legend.edges and legend.get_edge_side(owner.name, row))
        ]


def _sample_values(template: RandomObject, choose: ChoiceFunction) -> list[int]:
    return [values[choose(len(values)) if len(values) > 1 else 0] for values in template.values]
