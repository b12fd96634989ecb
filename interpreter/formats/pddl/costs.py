"""Rewards as action costs.

A step costs minus its reward. The step into the goal costs `bonus` more, and since a plan has
exactly one such step, the cheapest plan is the one with the best total reward.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import gcd
from typing import NamedTuple

from doo.dsl.ir.domain import REWARD_UNIT, Domain, build_reward_effect
from doo.dsl.ir.expressions import Feature
from doo.dsl.support import limits
from doo.interpreter.formats.pddl.formulas import (
    ALWAYS,
    NEVER,
    Formula,
    build_disjunction,
    conjoin_formulas,
    group_formulas,
    is_possibly_satisfiable,
    negate_formula,
)
from doo.interpreter.formats.pddl.operators import OperatorCase
from doo.interpreter.formats.pddl.predicate_grounding import (
    InexpressibleError,
    SymbolicState,
    build_condition_formula,
)


class CostedOperator(NamedTuple):
    case: OperatorCase
    precondition: Formula
    cost: int


class PddlCostModel(NamedTuple):
    """A plan's total reward is `bonus - unit * cost`, in REWARD_UNITs."""

    operators: Sequence[CostedOperator]
    bonus: int
    unit: int


class _CaseRewards(NamedTuple):
    """A case's goal condition, and the condition for each reward on non-goal and goal steps."""

    case: OperatorCase
    goal_condition: Formula
    step_rewards: Mapping[int, Formula]
    goal_rewards: Mapping[int, Formula]


def build_cost_model(
    domain: Domain, symbolic_state: SymbolicState, cases: Sequence[OperatorCase]
) -> PddlCostModel:
    rewards = [_compute_case_rewards(domain, symbolic_state, case) for case in cases]
    bonus = _choose_bonus(rewards)
    operators = [
        operator for case_rewards in rewards for operator in _build_operators(case_rewards, bonus)
    ]
    unit = gcd(REWARD_UNIT, *(operator.cost for operator in operators))
    operators = [operator._replace(cost=operator.cost // unit) for operator in operators]
    for case, _, cost in operators:
        if cost > limits.PDDL_COST:
            raise InexpressibleError(
                f"PDDL costs are whole numbers, and in steps of {build_reward_effect(unit).name}, "
                f"{case.definition.name} would cost {cost:,}: more than the limit of "
                f"{limits.PDDL_COST:,}. Round the rewards, or scale them down"
            )
    return PddlCostModel(operators, bonus, unit)


def _compute_case_rewards(
    domain: Domain, symbolic_state: SymbolicState, case: OperatorCase
) -> _CaseRewards:
    goal = symbolic_state.ground_predicate(domain.goal)
    # No step starts in a goal state, so reaching one requires changing a goal variable.
    goal_condition = (
        NEVER if goal.variables.isdisjoint(case.changed) else case.regress_formula(goal)
    )
    nonterminal = negate_formula(
        case.regress_formula(symbolic_state.ground_predicate(domain.terminal))
    )
    step_conditions, goal_conditions = {}, {}
    if goal_condition is not ALWAYS and nonterminal is not NEVER:
        step_conditions = _compute_reward_conditions(domain, symbolic_state, case, NEVER)
    if goal_condition is not NEVER:
        goal_conditions = _compute_reward_conditions(domain, symbolic_state, case, ALWAYS)
    for amount in [amount for amount in step_conditions if amount > 0]:
        step_condition = conjoin_formulas(
            negate_formula(goal), negate_formula(goal_condition), nonterminal
        )
        if is_possibly_satisfiable(
            conjoin_formulas(case.precondition, step_conditions.pop(amount), step_condition)
        ):
            raise InexpressibleError(
                "PDDL cannot express a positive reward before the goal, since costs cannot be "
                f"negative: {case.definition.name} may earn "
                f"{build_reward_effect(amount).name}"
            )
    return _CaseRewards(case, goal_condition, step_conditions, goal_conditions)


def _compute_reward_conditions(
    domain: Domain, symbolic_state: SymbolicState, case: OperatorCase, goal_value: Formula
) -> dict[int, Formula]:
    """The condition for each reward amount, given `goal_value`. Unknown rewards are omitted."""

    def ground_feature(feature: Feature) -> Formula:
        if feature.predicate is domain.goal and feature.after:
            return goal_value
        return (case.regress_formula if feature.after else case.restrict_to_case)(
            symbolic_state.ground_predicate(feature.predicate)
        )

    unknown = case.definition.get_unknown_conditions(None)
    unmatched = negate_formula(
        build_disjunction(
            build_condition_formula(condition, ground_feature) for condition in unknown
        )
    )
    amounts = []
    for amount, condition, *_ in case.definition.rewards:
        matches = build_condition_formula(condition, ground_feature)
        amounts.append((amount, conjoin_formulas(unmatched, matches)))
        unmatched = conjoin_formulas(unmatched, negate_formula(matches))
    return group_formulas(amounts)


def _choose_bonus(rewards: Sequence[_CaseRewards]) -> int:
    """Prefer a bonus that gives goal and non-goal steps equal costs, to merge their operators."""
    min_bonus = max(
        (amount for case_rewards in rewards for amount in case_rewards.goal_rewards), default=0
    )
    difference_counts = Counter(
        f - o
        for case_rewards in rewards
        for f in case_rewards.goal_rewards
        for o in case_rewards.step_rewards
    )
    return next(
        (
            difference
            for difference, _ in difference_counts.most_common()
            if difference >= min_bonus
        ),
        max(min_bonus, 0),
    )


def _build_operators(rewards: _CaseRewards, bonus: int) -> Iterator[CostedOperator]:
    """One operator per cost. No-op steps and steps into a non-goal terminal state are omitted."""
    case, goal_condition = rewards.case, rewards.goal_condition
    if not case.transitions:
        return
    step_conditions = {
        -amount: reward_condition for amount, reward_condition in rewards.step_rewards.items()
    }
    goal_conditions = {
        bonus - amount: reward_condition
        for amount, reward_condition in rewards.goal_rewards.items()
    }
    for cost in sorted(step_conditions | goal_conditions):
        step_condition, final_condition = (
            step_conditions.get(cost, NEVER),
            goal_conditions.get(cost, NEVER),
        )
        reward_condition = final_condition
        if step_condition is not final_condition:
            reward_condition = build_disjunction(
                [
                    conjoin_formulas(step_condition, negate_formula(goal_condition)),
                    conjoin_formulas(final_condition, goal_condition),
                ]
            )
        if (precondition := conjoin_formulas(case.precondition, reward_condition)) is not NEVER:
            yield CostedOperator(case, precondition, cost)
