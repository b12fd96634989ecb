"""Grounding: the reachable rows of each object, and each action's transitions between rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Domain, Objects
from doo.dsl.ir.expressions import Condition
from doo.dsl.support import limits
from doo.interpreter.formats.pddl.formulas import (
    ALWAYS,
    NEVER,
    Formula,
    Row,
    build_conjunction,
    build_disjunction,
    conjoin_formulas,
    group_formulas,
    is_possibly_satisfiable,
    negate_formula,
    restrict_formula,
)
from doo.interpreter.formats.pddl.predicate_grounding import (
    CandidateRow,
    GroundClass,
    GroundingWorkLimit,
    InexpressibleError,
    SymbolicState,
    build_condition_formula,
)

AttributeValues = Mapping[Attribute, Collection[int]]
# By class name and object index, an ordered set of rows. The initial row is first.
ReachableRows = dict[str, list[dict[Row, None]]]


class UnboundedAttributeError(InexpressibleError):
    """An attribute exceeds the value limit. The caller may retry with its reachable values."""


class RowTransition(NamedTuple):
    source: CandidateRow
    target: CandidateRow
    condition: Formula  # includes the source's guard


class ActionTransitions(NamedTuple):
    definition: Action
    precondition: Formula
    transitions: Sequence[RowTransition]


def ground_problem(
    domain: Domain,
    objects: Objects,
    definitions: Sequence[Action],
    values: AttributeValues,
) -> tuple[SymbolicState, list[ActionTransitions]]:
    """Merges the objects of every class where it can prove that no two come to share a row."""
    work_limit = GroundingWorkLimit()
    analysis = _ReachabilityAnalysis(domain, objects, definitions, values, work_limit)
    rows = analysis.compute_fixed_point()
    merged = {name for name in domain.classes if _should_merge_objects(rows[name])}
    while True:
        ground_classes = {
            n: GroundClass(c, rows[n], n in merged) for n, c in domain.classes.items()
        }
        symbolic_state = SymbolicState(ground_classes, work_limit)
        actions = [_ground_action(domain, symbolic_state, definition) for definition in definitions]
        colliding = {name for action in actions for name in _find_colliding_classes(action)}
        if not colliding:
            return symbolic_state, actions
        merged -= colliding


def _should_merge_objects(rows: Sequence[Collection[Row]]) -> bool:
    has_distinct_initial_rows = len({next(iter(object_rows)) for object_rows in rows}) == len(rows)
    return has_distinct_initial_rows and len(
        {row for object_rows in rows for row in object_rows}
    ) < sum(map(len, rows))


def _find_colliding_classes(action: ActionTransitions) -> Iterator[str]:
    """The merged classes of which two objects may end this action with one row."""
    delete_conditions = group_formulas(
        (transition.source, transition.condition) for transition in action.transitions
    )
    add_conditions = defaultdict(list)
    for transition in action.transitions:
        if transition.target.variable.index is None:
            add_conditions[transition.target].append(transition.condition)
    for target, conditions in add_conditions.items():
        persists = conjoin_formulas(
            target.guard, negate_formula(delete_conditions.get(target, NEVER))
        )
        if any(
            is_possibly_satisfiable(conjoin_formulas(a, b))
            for a, b in combinations([persists, *conditions], 2)
        ):
            yield target.variable.owner


def _ground_action(
    domain: Domain, symbolic_state: SymbolicState, definition: Action
) -> ActionTransitions:
    transitions, forbidden = [], [symbolic_state.ground_predicate(domain.terminal)]
    for name in _find_affected_classes(definition):
        ground_class = symbolic_state.ground_classes[name]
        for source in ground_class.candidates:
            forbidden.append(
                conjoin_formulas(
                    source.guard, _ground_unknown_cases(symbolic_state, definition, source)
                )
            )
            for row, change_condition in _ground_row_changes(
                symbolic_state, definition, source
            ).items():
                condition = conjoin_formulas(source.guard, change_condition)
                if target := ground_class.candidates_by_row.get((source.variable.index, row)):
                    transitions.append(RowTransition(source, target, condition))
                else:  # out of range, or only after the episode has ended
                    forbidden.append(condition)
    return ActionTransitions(definition, negate_formula(build_disjunction(forbidden)), transitions)


def _find_affected_classes(definition: Action) -> Collection[str]:
    attributes = [rule.attribute for rule in definition.rules] + [
        a for a, _, _ in definition.unknown_cases
    ]
    return dict.fromkeys(attribute.class_name for attribute in attributes if attribute)


def _ground_condition(
    symbolic_state: SymbolicState, condition: Condition, candidate: CandidateRow
) -> Formula:
    formula = build_condition_formula(
        condition, lambda feature: symbolic_state.ground_predicate(feature.predicate, candidate)
    )
    return restrict_formula(formula, {candidate.variable: candidate.value})


def _ground_unknown_cases(
    symbolic_state: SymbolicState, definition: Action, candidate: CandidateRow
) -> Formula:
    return build_disjunction(
        _ground_condition(symbolic_state, condition, candidate)
        for attribute, condition, _ in definition.unknown_cases
        if attribute and attribute.class_name == candidate.variable.owner
    )


def _ground_row_changes(
    symbolic_state: SymbolicState, definition: Action, candidate: CandidateRow
) -> Mapping[Row, Formula]:
    """The successor rows of `candidate` under an action, each with its condition.

    A branch decides each formula once, so attributes that change under one condition change
    together.
    """
    branches: list[tuple[dict[int, int], dict[Formula, bool]]] = [({}, {})]
    for attribute, effect, condition, *_ in definition.rules:
        if attribute.class_name != candidate.variable.owner:
            continue
        test, column = _ground_condition(symbolic_state, condition, candidate), attribute.column
        if test is NEVER:
            continue
        symbolic_state.work_limit.charge_work(len(branches))
        for new, decided in list(branches):
            if column in new or decided.get(test) is False:
                continue
            if test is not ALWAYS and test not in decided:
                branches.append((dict(new), decided | {test: False}))
                decided[test] = True
            new[column] = effect.apply(candidate.row[column])
    outcomes = (
        (tuple(new.get(column, old) for column, old in enumerate(candidate.row)), decided)
        for new, decided in branches
    )
    return group_formulas(
        (
            row,
            build_conjunction(
                test if truth else negate_formula(test) for test, truth in decided.items()
            ),
        )
        for row, decided in outcomes
        if row != candidate.row
    )


class _ReachabilityAnalysis:
    """Over-approximates the reachable rows by treating objects as independent."""

    def __init__(
        self,
        domain: Domain,
        objects: Objects,
        definitions: Sequence[Action],
        values: AttributeValues,
        work_limit: GroundingWorkLimit,
    ) -> None:
        self.domain, self.definitions = domain, definitions
        self.values, self.work_limit = values, work_limit
        self.rows: ReachableRows = {
            name: [{row: None} for row in objects[name]] for name in domain.classes
        }
        self.seen_values: dict[Attribute, set[int]] = defaultdict(set)
        self.added_row_count = 0

    def compute_fixed_point(self) -> ReachableRows:
        """Expand new rows until there are none, then repeat with a full pass over all rows."""
        ground_classes = {name: self._build_ground_class(name) for name in self.rows}
        is_full_pass = True
        worklist = _collect_candidates(ground_classes)
        while True:
            new = self._expand_rows(SymbolicState(ground_classes, self.work_limit), worklist)
            if is_full_pass and not new:
                return self.rows
            ground_classes = ground_classes | {name: self._build_ground_class(name) for name in new}
            is_full_pass = not new
            worklist = {
                name: [ground_classes[name].candidates_by_row[key] for key in keys]
                for name, keys in new.items()
            } or _collect_candidates(ground_classes)

    def _build_ground_class(self, name: str) -> GroundClass:
        return GroundClass(self.domain.classes[name], self.rows[name], is_merged=False)

    def _expand_rows(
        self, symbolic_state: SymbolicState, worklist: Mapping[str, Sequence[CandidateRow]]
    ) -> Mapping[str, Sequence[tuple[int, Row]]]:
        new = defaultdict(list)
        for definition in self.definitions:
            for name in _find_affected_classes(definition):
                for candidate in worklist.get(name, ()):
                    index = candidate.variable.index or 0
                    for row in self._find_successor_rows(symbolic_state, definition, candidate):
                        self.rows[name][index][row] = None
                        new[name].append((index, row))
                        self.added_row_count += 1
                        if self._record_values(name, row):
                            self._repeat_action(symbolic_state, definition, candidate, row)
        return new

    def _repeat_action(
        self,
        symbolic_state: SymbolicState,
        definition: Action,
        candidate: CandidateRow,
        row: Row,
    ) -> None:
        """Iterate one action on one object, to detect an unbounded attribute depth first."""
        owner, index = candidate.variable.owner, candidate.variable.index or 0
        rows: list[Collection[Row]] = [
            [next(iter(object_rows))] for object_rows in self.rows[owner]
        ]
        while True:
            rows[index] = [row]
            single_row_class = GroundClass(self.domain.classes[owner], rows, is_merged=False)
            restricted_state = SymbolicState(
                {**symbolic_state.ground_classes, owner: single_row_class}, self.work_limit
            )
            for new_row in self._find_successor_rows(
                restricted_state, definition, single_row_class.candidates[index]
            ):
                if self._record_values(owner, new_row):
                    row = new_row
                    break
            else:
                return

    def _find_successor_rows(
        self, symbolic_state: SymbolicState, definition: Action, candidate: CandidateRow
    ) -> Iterator[Row]:
        """The successor rows of `candidate` that are not yet in `self.rows`."""
        known_rows = self.rows[candidate.variable.owner][candidate.variable.index or 0]
        for row, change_condition in _ground_row_changes(
            symbolic_state, definition, candidate
        ).items():
            if row not in known_rows and self._is_permitted_row(candidate.variable.owner, row):
                final_conditions = map(
                    symbolic_state.ground_predicate, (self.domain.goal, self.domain.terminal)
                )
                blocked = build_disjunction(
                    [
                        *final_conditions,
                        _ground_unknown_cases(symbolic_state, definition, candidate),
                    ]
                )
                if is_possibly_satisfiable(
                    conjoin_formulas(candidate.guard, change_condition, negate_formula(blocked))
                ):
                    yield row

    def _is_permitted_row(self, name: str, row: Row) -> bool:
        return all(
            a.type.low <= value <= a.type.high and (a not in self.values or value in self.values[a])
            for a, value in zip(self.domain.classes[name].attributes, row, strict=True)
        )

    def _record_values(self, name: str, row: Row) -> bool:
        """Return whether `row` has a new attribute value. Raise if a limit is exceeded."""
        attributes = self.domain.classes[name].attributes
        extended_attributes = [a for a in attributes if row[a.column] not in self.seen_values[a]]
        for attribute in extended_attributes:
            self.seen_values[attribute].add(row[attribute.column])
        largest = max(attributes, key=lambda attribute: len(self.seen_values[attribute]))
        count = len(self.seen_values[largest])
        if count > limits.PDDL_VALUES or self.added_row_count > limits.PDDL_ROWS:
            raise UnboundedAttributeError(
                f"PDDL cannot express unbounded values: as far as the rules show, {largest} may "
                f"take {count:,} or more. The limits are {limits.PDDL_VALUES:,} values of an "
                f"attribute and {limits.PDDL_ROWS:,} states of all objects; a narrow range, such "
                "as 0..20, keeps within them"
            )
        return bool(extended_attributes)


def _collect_candidates(
    ground_classes: Mapping[str, GroundClass],
) -> Mapping[str, Sequence[CandidateRow]]:
    return {name: ground_class.candidates for name, ground_class in ground_classes.items()}
