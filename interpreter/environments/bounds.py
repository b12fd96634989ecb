"""Proves bounds for the `int` attributes that rules change, for the observation space.

A per-object reachability analysis confines positions to `ProblemSummary.box`. The remaining
attributes get exact bounds if the state space is small, and otherwise keep their type's range.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, product
from typing import assert_never

from doo.dsl.ir.domain import Attribute, ObjectClass, Rule
from doo.dsl.ir.expressions import (
    OPERATORS,
    AttributeRead,
    Condition,
    Connective,
    Const,
    Expr,
    Feature,
    Old,
    Operation,
    PredicateCall,
    Quantifier,
    RelationalNode,
    SameObject,
)
from doo.dsl.ir.problems import (
    FixedObjects,
    InitialStateBuilder,
    Placement,
    ProblemPart,
    RandomChoice,
    RandomObject,
    Square,
)
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.environments.problem_analysis import ProblemSummary
from doo.interpreter.grounding.problem_sampling import enumerate_draws
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import build_true_model

MAX_SQUARE_VISITS = 50_000  # in one reachability analysis, summed over maps and classes
MAX_OBJECT_VISITS = 500_000  # transitions times objects, in the exhaustive search
DRAW_WORK = 100  # object visits that one initial state is charged, beside the area of its map

Bindings = Mapping[int, Sequence[int | None]]  # the row of each variable; None is an unknown value


class AnalysisLimitError(Exception):
    """An analysis has exceeded its work limit, and proves nothing."""


class WorkCounter:
    def __init__(self, limit: int) -> None:
        self.remaining = limit

    def add_work(self, amount: int) -> None:
        self.remaining -= amount
        if self.remaining < 0:
            raise AnalysisLimitError


def derive_bounds(summary: ProblemSummary) -> dict[Attribute, tuple[int, int]]:
    """Bounds that hold in every state that the file's rules reach from any initial state."""
    bounds = {attribute: summary.get_bounds(attribute) for attribute in summary.domain.attributes}
    unbounded = {
        a for a in summary.changing if not a.type.is_bounded and summary.get_max_count(a.class_name)
    }
    if not unbounded or not summary.domain.has_rules:
        return bounds
    with suppress(AnalysisLimitError):
        for cls in _find_confined_classes(summary):
            for axis in unbounded.intersection(cls.position or ()):
                bounds[axis] = summary.box.get_extent(axis.name)
                unbounded.remove(axis)
    if unbounded:
        with suppress(AnalysisLimitError, InvalidFileError):  # the latter from a failed placement
            bounds |= _search_bounds(summary, unbounded)
    return bounds


def _find_confined_classes(summary: ProblemSummary) -> set[ObjectClass]:
    """The greatest set of classes for which "stays in the box" is an inductive invariant."""
    confined = {
        cls for cls in summary.domain.classes.values() if cls.position and summary.box.width
    }
    moving = {cls for cls in confined if summary.changing.intersection(cls.position or ())}
    counter = WorkCounter(MAX_SQUARE_VISITS)
    while True:
        previous_count = len(confined)
        for parts in expand_alternatives(summary.parts, counter):
            analysis = PositionAnalysis(summary, parts, confined, counter)
            for cls in summary.domain.classes.values():
                if cls in confined and cls in moving and analysis.can_leave_box(cls):
                    confined.remove(cls)
        if len(confined) == previous_count:
            return confined


def expand_alternatives(
    parts: Sequence[ProblemPart], counter: WorkCounter
) -> Iterator[list[ProblemPart]]:
    """The parts for each combination of the options of `use one of`."""
    options: list[list[list[ProblemPart]]] = [
        [leaves for option in part.options for leaves in expand_alternatives(option, counter)]
        if isinstance(part, RandomChoice)
        else [[part]]
        for part in parts
    ]
    for combination in product(*options):
        counter.add_work(1)
        yield [part for leaves in combination for part in leaves]


class PositionAnalysis:
    """Evaluates rules in three-valued logic, from one object's square and the static objects."""

    def __init__(
        self,
        summary: ProblemSummary,
        parts: Sequence[ProblemPart],
        confined: set[ObjectClass],
        counter: WorkCounter,
    ) -> None:
        self.summary, self.confined, self.counter = summary, confined, counter
        self.static_rows: dict[tuple[ObjectClass, Square], list[tuple[int, ...]]] = {}
        classes = summary.domain.classes
        self.initial_squares: dict[ObjectClass, set[Square]] = {c: set() for c in classes.values()}
        builder = InitialStateBuilder(classes)
        for part in parts:
            if isinstance(part, FixedObjects):
                builder.add_fixed_objects(part)
                for name, rows in part.objects.items():
                    self._add_fixed_rows(classes[name], rows)
            elif isinstance(part, RandomObject) and part.owner.position:
                xs, ys = (part.values[axis.column] for axis in part.owner.position)
                counter.add_work(len(xs) * len(ys))
                self.initial_squares[part.owner].update(product(xs, ys))
            elif isinstance(part, Placement):
                squares = self._list_placement_squares(part, builder)
                for _, random_object in part.batches:
                    self.initial_squares[random_object.owner] |= squares

    def _add_fixed_rows(self, cls: ObjectClass, rows: Sequence[tuple[int, ...]]) -> None:
        if cls.position:
            for row in rows:
                square = row[cls.position[0].column], row[cls.position[1].column]
                self.initial_squares[cls].add(square)
                self.static_rows.setdefault((cls, square), []).append(row)

    def _list_placement_squares(
        self, placement: Placement, builder: InitialStateBuilder
    ) -> set[Square]:
        """A superset of the candidates, since `builder` lacks the random objects."""
        squares = set(placement.squares).union(
            *(self.initial_squares[c] for c in placement.on_classes)
        )
        if not placement.anywhere and not placement.on_empty:
            return squares
        box = self.summary.box
        self.counter.add_work(builder.width * builder.height or box.width * box.height)
        if not builder.width:
            return set(product(range(box.left, box.right + 1), range(box.bottom, box.top + 1)))
        if placement.anywhere:
            return set(product(*builder.compute_extent(placement)))
        return squares.union(builder.find_candidate_squares(placement))

    def can_leave_box(self, cls: ObjectClass) -> bool:
        assert cls.position
        rules_by_action = [
            [[rule for rule in action.rules if rule.attribute is axis] for axis in cls.position]
            for action in self.summary.domain.actions
        ]
        x_column, y_column = (axis.column for axis in cls.position)
        visited = set(self.initial_squares[cls])
        frontier = list(visited)
        row: list[int | None] = [None] * len(cls.attributes)
        while frontier:
            self.counter.add_work(1)
            row[x_column], row[y_column] = x, y = frontier.pop()
            if not self.summary.box.has_square(x, y):
                return True
            for x_rules, y_rules in rules_by_action:
                xs, ys = self._list_values(x_rules, row, x), self._list_values(y_rules, row, y)
                successors = set(product(xs, ys)) - visited
                visited |= successors
                frontier += successors
        return False

    def _list_values(self, rules: Sequence[Rule], row: Sequence[int | None], old: int) -> list[int]:
        """The values that an attribute may have after the first matching rule."""
        values = []
        for rule in rules:
            if (matches := self._evaluate_expression(rule.condition, {0: row})) != 0:
                values.append(rule.effect.apply(old))
            if matches:
                return values
        return [*values, old]

    def _evaluate_expression(self, node: Expr | Condition, bindings: Bindings) -> int | None:
        """The value that `node` has in every state, or None if it may vary."""
        match node:
            case Const(value):
                return value
            case AttributeRead(variable, attribute):
                return bindings[variable][attribute.column]
            case Feature(predicate):
                return self._evaluate_expression(predicate.body, bindings)
            case PredicateCall(predicate, variables):
                arguments = {index: bindings[variable] for index, variable in enumerate(variables)}
                return self._evaluate_expression(predicate.body, arguments)
            case Operation(name, operands) | Connective(name, operands):
                return _apply_operator(
                    name, [self._evaluate_expression(o, bindings) for o in operands]
                )
            case Quantifier(kind, variable, cls, at, body) if at:
                x, y = (self._evaluate_expression(coordinate, bindings) for coordinate in at)
                if x is None or y is None:
                    return None
                is_static = self.summary.changing.isdisjoint(cls.attributes)
                rows = self.static_rows.get((cls, (x, y)), ()) if is_static else ()
                values = [
                    self._evaluate_expression(body, {**bindings, variable: row}) for row in rows
                ]
                if cls.name not in self.summary.shared_classes:
                    if kind == "exists" and any(values):  # whatever random objects there are too
                        return 1
                    is_absent = cls in self.confined and not self.summary.box.has_square(x, y)
                    return 0 if is_absent else None
                if kind == "exists":
                    return _apply_operator("or", values)
                return None if None in values else sum(map(bool, values))
            case Quantifier() | Old() | SameObject() | RelationalNode():
                return None
        assert_never(node)


def _apply_operator(name: str, values: Sequence[int | None]) -> int | None:
    if name == "and" and 0 in values:
        return 0
    if name == "or" and any(values):
        return 1
    return None if None in values else int(OPERATORS[name](*values))


def _search_bounds(
    summary: ProblemSummary, attributes: set[Attribute]
) -> dict[Attribute, tuple[int, int]]:
    """Exact bounds, by a search of all states that are reachable from all initial states."""
    domain, counter = summary.domain, WorkCounter(MAX_OBJECT_VISITS)
    object_count = sum(map(len, summary.largest_objects.values()))
    values: dict[Attribute, set[int]] = {attribute: set() for attribute in attributes}
    expanded: set[tuple[object, ...]] = set()
    for objects in chain.from_iterable(map(enumerate_draws, summary.problems)):
        counter.add_work(summary.box.width * summary.box.height + DRAW_WORK)
        simulator = Simulator(build_true_model(domain), objects)
        current_state = simulator.state
        layout = tuple(map(len, objects.values()))
        frontier = [(current_state.copy(), False)]
        while frontier:
            state, is_final = frontier.pop()
            for attribute in attributes:
                values[attribute].update(state.get_column(attribute))
            key = (
                layout,
                *(state.get_column(attribute).tobytes() for attribute in domain.attributes),
            )
            if is_final or key in expanded:
                continue
            expanded.add(key)
            counter.add_work(len(domain.actions) * (object_count + len(domain.attributes)))
            for action in domain.actions:
                current_state.restore(state)
                with suppress(InvalidFileError):  # a step that leaves a range has no successor
                    outcome = simulator.step(action)
                    if outcome and simulator.context.change_length:
                        frontier.append((current_state.copy(), outcome.ending is not None))
    return {attribute: (min(seen), max(seen)) for attribute, seen in values.items() if seen}
