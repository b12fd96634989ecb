"""Ground actions as operators: STRIPS if few cases suffice, else with conditional effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from doo.dsl.ir.domain import Action
from doo.interpreter.formats.pddl.formulas import (
    ALWAYS,
    NEVER,
    PRESENT,
    Formula,
    PartialAssignment,
    StateVariable,
    ValueTest,
    build_disjunction,
    build_literal,
    collect_literals,
    conjoin_formulas,
    get_conjuncts,
    group_formulas,
    negate_formula,
    propagate_literals,
    restrict_formula,
    substitute_literals,
)
from doo.interpreter.formats.pddl.grounding import ActionTransitions, RowTransition
from doo.interpreter.formats.pddl.predicate_grounding import CandidateRow

# The case limit of an action is BASE_CASE_LIMIT + CASES_PER_TRANSITION * len(transitions).
BASE_CASE_LIMIT, CASES_PER_TRANSITION = 128, 8


@dataclass(eq=False)
class OperatorCase:
    """An action restricted to states that satisfy `assignment` and `residual_condition`."""

    definition: Action
    assignment: PartialAssignment
    residual_condition: Formula
    transitions: Sequence[RowTransition]

    @property
    def precondition(self) -> Formula:
        return conjoin_formulas(
            *(build_literal(v, values) for v, values in self.assignment.items()),
            self.residual_condition,
        )

    @cached_property
    def add_effects(self) -> dict[CandidateRow, Formula]:
        return group_formulas(
            (transition.target, transition.condition) for transition in self.transitions
        )

    @cached_property
    def delete_effects(self) -> dict[CandidateRow, Formula]:
        return group_formulas(
            (transition.source, transition.condition) for transition in self.transitions
        )

    @cached_property
    def changed(self) -> frozenset[StateVariable]:
        return frozenset(
            candidate.variable for candidate in (*self.add_effects, *self.delete_effects)
        )

    def restrict_to_case(self, formula: Formula) -> Formula:
        return restrict_formula(formula, self.assignment)

    def regress_formula(self, formula: Formula) -> Formula:
        """The weakest precondition under which `formula` holds after the action."""
        return self.restrict_to_case(
            substitute_literals(formula, self.changed, self._regress_literal)
        )

    def _regress_literal(self, test: ValueTest) -> Formula:
        """As in PDDL: it is added, or it holds and is not deleted."""
        if test.variable.index is None and test.values != PRESENT:
            return negate_formula(self.regress_formula(build_literal(test.variable, PRESENT)))
        added, deleted = (
            build_disjunction(
                condition
                for candidate, condition in effects.items()
                if candidate.variable is test.variable and candidate.value & test.values
            )
            for effects in (self.add_effects, self.delete_effects)
        )
        return build_disjunction([added, conjoin_formulas(test, negate_formula(deleted))])


def split_action(action: ActionTransitions) -> list[OperatorCase]:
    """Branch until all transitions are unconditional. Past the case limit, return one case."""
    unsplit_case = _restrict_case(
        OperatorCase(action.definition, {}, action.precondition, action.transitions), {}
    )
    pending, cases = [unsplit_case], []
    for _ in range(2 * (BASE_CASE_LIMIT + CASES_PER_TRANSITION * len(action.transitions))):
        case = pending.pop()
        undecided = [
            transition.condition
            for transition in case.transitions
            if transition.condition is not ALWAYS
        ]
        if undecided:
            pending += reversed(_branch_case(case, undecided))
        elif case.residual_condition is not NEVER:
            cases.append(case)
        if not pending:
            return cases
    return [unsplit_case]


def _branch_case(case: OperatorCase, undecided: Sequence[Formula]) -> list[OperatorCase]:
    """Split on the most frequently tested variable, by equivalence classes of its values."""
    tests = [list(collect_literals(condition)) for condition in undecided]
    use_counts = Counter(
        v for literals in tests for v in dict.fromkeys(test.variable for test in literals)
    )
    variable = max(use_counts, key=lambda v: (use_counts[v], len(v.rows)))
    parts = [case.assignment.get(variable, variable.full_mask)]
    for values in dict.fromkeys(
        t.values for literals in tests for t in literals if t.variable is variable
    ):
        parts = [subset for part in parts for subset in (part & values, part & ~values) if subset]
    required_masks = [
        (transition, _find_required_values(transition.condition, variable))
        for transition in case.transitions
    ]
    return [
        _restrict_case(
            OperatorCase(
                case.definition,
                case.assignment,
                case.residual_condition,
                [m for m, mask in required_masks if mask & part],
            ),
            {variable: part},
        )
        for part in sorted(parts)
    ]


def _find_required_values(condition: Formula, variable: StateVariable) -> int:
    """The mask of values that a top-level conjunct of `condition` allows for `variable`."""
    for part in get_conjuncts(condition):
        if isinstance(part, ValueTest) and part.variable is variable:
            return part.values
    return variable.full_mask


def _restrict_case(case: OperatorCase, assignment: PartialAssignment) -> OperatorCase:
    residual, propagated = propagate_literals(
        case.residual_condition, {**case.assignment, **assignment}
    )
    transitions = (
        transition._replace(condition=restrict_formula(transition.condition, propagated))
        for transition in case.transitions
    )
    feasible = (
        []
        if residual is NEVER
        else [transition for transition in transitions if transition.condition is not NEVER]
    )
    return OperatorCase(case.definition, propagated, residual, feasible)
