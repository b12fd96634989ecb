"""Rewards as the conditions of action costs.

A step costs minus its reward. The step into the goal costs `bonus` more, so no cost is negative.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import REWARD_UNIT, Action, RewardRule, build_reward_effect
from doo.dsl.ir.expressions import TRUE, Feature
from doo.dsl.pddl.task import FALSE_FORMULA, TRUE_FORMULA, AtomEffect, Formula, join_formulas
from doo.interpreter.formats.pddl.lifted.logic import is_possibly_satisfiable, negate_formula
from doo.interpreter.formats.pddl.lifted.resolver import QUANTIFIER_DEPTH, Assignment
from doo.interpreter.formats.pddl.lifted.terms import (
    Read,
    Term,
    build_operation,
    negate_term,
    substitute_terms,
    walk_term,
)
from doo.interpreter.formats.pddl.lifted.translator import FormulaTranslator
from doo.interpreter.formats.pddl.predicate_grounding import InexpressibleError

MAX_REGRESSED_ASSIGNMENTS = 8  # regression doubles a term for each


class VaryingBonusError(InexpressibleError):
    """Reaching the goal does not add the same amount to the reward of every step."""


class Reward(NamedTuple):
    amount: int  # in REWARD_UNITs
    factor: Term = 1


RewardConditions = dict[Reward | None, Formula]  # None if the reward is unknown


class RewardTranslator:
    def __init__(self, translator: FormulaTranslator, goal: Term, bonus: int | None) -> None:
        """With `bonus`, each schema tests `goal`. Without it, the rewards must determine one."""
        self.translator, self.resolver = translator, translator.resolver
        self.goal, self.bonus, self.tests_goal = goal, bonus, bonus is not None
        self.goal_attributes = {t.attribute for t in walk_term(goal) if isinstance(t, Read)}

    def iter_rewards(
        self,
        action: Action,
        assignments: Sequence[Assignment],
        precondition: Formula,
        effects: Sequence[AtomEffect],
    ) -> Iterator[tuple[Reward, Formula]]:
        """Each reward of a step that may change something, with that step's precondition."""
        step_rewards = self._translate_rewards(action, assignments, reaches_goal=False)
        goal_rewards: RewardConditions = {}
        if any(assignment.target.attribute in self.goal_attributes for assignment in assignments):
            goal_rewards = self._translate_rewards(action, assignments, reaches_goal=True)
        if self.tests_goal:
            before = self.translator.translate_condition(self.goal)
            precondition = join_formulas("and", precondition, negate_formula(before))
            after = self.translator.translate_condition(self._regress(self.goal, assignments))
            step_rewards = self._merge_rewards(step_rewards, goal_rewards, after)
        else:
            for final, final_condition in goal_rewards.items():
                for reward, condition in step_rewards.items():
                    guard = join_formulas("and", precondition, condition, final_condition)
                    if _may_change_state(guard, effects):
                        self._record_bonus(action, final, reward)
        for reward, condition in step_rewards.items():
            guard = join_formulas("and", precondition, condition)
            if reward and _may_change_state(guard, effects):
                if reward.amount > 0 and reward.factor == 1:
                    raise InexpressibleError(
                        "PDDL cannot express a positive reward before the goal, since costs cannot "
                        f"be negative: {action.name} may earn "
                        f"{build_reward_effect(reward.amount).name}"
                    )
                yield reward, guard

    def _merge_rewards(
        self, step_rewards: RewardConditions, goal_rewards: RewardConditions, goal_after: Formula
    ) -> RewardConditions:
        merged = {
            reward: join_formulas("and", condition, negate_formula(goal_after))
            for reward, condition in step_rewards.items()
        }
        for reward, condition in goal_rewards.items():
            key = reward and Reward(reward.amount - (self.bonus or 0))
            option = join_formulas("and", condition, goal_after)
            merged[key] = join_formulas("or", merged.get(key, FALSE_FORMULA), option)
        return merged

    def _record_bonus(self, action: Action, final: Reward | None, reward: Reward | None) -> None:
        if final is None and reward is None:
            return
        if final and reward and (final == reward or final.factor == reward.factor == 1):
            self.bonus = final.amount - reward.amount if self.bonus is None else self.bonus
            if self.bonus == final.amount - reward.amount:
                return
        raise VaryingBonusError(
            f"a lifted cost cannot depend on `goal` as the reward of {action.name} does: reaching "
            "the goal must add the same amount to the reward of every step"
        )

    def _translate_rewards(
        self, action: Action, assignments: Sequence[Assignment], reaches_goal: bool
    ) -> RewardConditions:
        resolver, domain = self.resolver, self.resolver.domain

        def resolve_after(feature: Feature) -> Term:
            if feature.predicate is domain.goal:
                return int(reaches_goal)
            if feature.predicate is domain.terminal and not reaches_goal:
                return 0  # a step into a terminal state is in no plan
            term = resolver.resolve_predicate(feature.predicate, {}, QUANTIFIER_DEPTH)
            return self._regress(term, assignments)

        lines = [(None, condition) for condition in action.get_unknown_conditions(None)]
        rules = action.rewards or [RewardRule(-REWARD_UNIT, TRUE, action.span)]  # as in a search
        conditions: RewardConditions = {}
        unmatched: Formula = TRUE_FORMULA
        for rule, condition in [*lines, *((rule, rule.condition) for rule in rules)]:
            if unmatched == FALSE_FORMULA:
                break
            term = resolver.resolve_condition(condition, {}, resolve_after=resolve_after)
            matches = self.translator.translate_condition(term)
            reward = self._resolve_reward(action, rule) if rule else None
            option = join_formulas("and", unmatched, matches)
            conditions[reward] = join_formulas("or", conditions.get(reward, FALSE_FORMULA), option)
            unmatched = join_formulas("and", unmatched, negate_formula(matches))
        return conditions

    def _resolve_reward(self, action: Action, rule: RewardRule) -> Reward:
        if rule.term is None:
            return Reward(rule.amount)
        factor = self.resolver.resolve_expression(rule.term, {}, QUANTIFIER_DEPTH)
        if list(self.translator.split_booleans(factor)) != [(1, factor)]:
            raise InexpressibleError(
                f"a PDDL cost cannot contain a condition, as the reward of {action.name} does: "
                "write a reward line for each case"
            )
        return Reward(rule.amount, factor)

    def _regress(self, term: Term, assignments: Sequence[Assignment]) -> Term:
        """The condition, before the step, that `term` holds after it."""
        attributes = {read.attribute for read in walk_term(term) if isinstance(read, Read)}
        relevant = [a for a in assignments if a.target.attribute in attributes]
        singletons = [(symbol,) for symbol in self.resolver.singletons.values()]
        if len(relevant) > MAX_REGRESSED_ASSIGNMENTS or any(
            assignment.target.arguments not in singletons for assignment in relevant
        ):
            raise InexpressibleError(
                "a lifted cost cannot depend on the state of several objects after the step"
            )
        return _expand_assignments(term, relevant, {})


def _expand_assignments(
    term: Term, assignments: Sequence[Assignment], new_values: dict[Term, Term]
) -> Term:
    remaining = [a for a in assignments if a.target not in new_values]
    if not remaining:
        return substitute_terms(term, new_values)
    (target, value, condition, _), *others = remaining
    assert value is not None
    if_matched = _expand_assignments(term, others, new_values | {target: value})
    otherwise = _expand_assignments(term, others, new_values)
    return build_operation(
        "or",
        build_operation("and", condition, if_matched),
        build_operation("and", negate_term(condition), otherwise),
    )


def _may_change_state(precondition: Formula, effects: Sequence[AtomEffect]) -> bool:
    return any(
        is_possibly_satisfiable(join_formulas("and", precondition, condition), variables)
        for condition, variables in dict.fromkeys((e.condition, e.variables) for e in effects)
    )
