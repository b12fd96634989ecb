"""A learned model as IR rules, for the PDDL export."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from doo.dsl.ir.domain import (
    REWARD_UNIT,
    Action,
    Effect,
    Predicate,
    RewardRule,
    Rule,
    UnknownCase,
)
from doo.dsl.ir.expressions import FALSE, TRUE, AttributeRead, Condition, Const, Feature, Operation
from doo.dsl.ir.signatures import join_conditions, negate_condition
from doo.interpreter.learning.effect_learner import EffectLearner
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.rule_extraction.covers import Cubes
from doo.interpreter.rule_extraction.known_conditions import (
    compute_region_cover,
    require_agreeing_values,
    require_all_leaves,
)
from doo.interpreter.rule_extraction.value_tests import build_intervals


def extract_actions(model: Model) -> list[Action]:
    """Copies of the domain's actions, with the rules, rewards and unknown cases of `model`."""
    learners = model.effect_learners + model.reward_learners
    actions = []
    for action in model.domain.actions:
        rules, rewards, unknown_cases = list[Rule](), list[RewardRule](), list[UnknownCase]()
        if not model.learns_rewards:
            rewards += action.rewards or [RewardRule(-REWARD_UNIT, TRUE, action.span)]
            unknown_cases += (case for case in action.unknown_cases if case.attribute is None)
        for learner in (each for each in learners if each.hypothesis.action is action):
            attribute = learner.hypothesis.attribute
            for effect, condition in _iter_effect_cases(model, learner):
                if effect is None:
                    unknown_cases.append(UnknownCase(attribute, condition, action.span))
                elif attribute is None:
                    rewards.append(RewardRule(effect.apply(0), condition, action.span))
                elif not effect.is_identity and condition != FALSE:
                    rules.append(Rule(attribute, effect, condition, action.span))
        actions.append(
            replace(action, rules=(*rules,), rewards=(*rewards,), unknown_cases=(*unknown_cases,))
        )
    return actions


def _iter_effect_cases(
    model: Model, learner: EffectLearner
) -> Iterator[tuple[Effect | None, Condition]]:
    """Disjoint conditions, each with its effect or with None for "unknown"."""
    leaves = require_all_leaves(learner, PREDICTORS[model.predictor])
    for effects in leaves:
        condition = _build_condition(
            learner.hypothesis.features, compute_region_cover(leaves, effects)
        )
        if len(effects) > 1:
            agreement = _build_membership_condition(
                model, learner, require_agreeing_values(learner, effects)
            )
            yield effects[0], join_conditions("and", [condition, agreement])
            yield None, join_conditions("and", [condition, negate_condition(agreement)])
        else:
            yield effects[0] if effects else None, condition


def _build_condition(features: Sequence[Feature], cubes: Cubes) -> Condition:
    def iter_literals(mask: int, bits: int) -> Iterator[Condition]:
        for index, feature in enumerate(features):
            if mask >> index & 1:
                yield feature if bits >> index & 1 else negate_condition(feature)

    return join_conditions("or", (join_conditions("and", iter_literals(*cube)) for cube in cubes))


def _build_membership_condition(
    model: Model, learner: EffectLearner, values: Sequence[int]
) -> Condition:
    """The condition that the attribute of `learner` has one of `values`."""
    attribute = learner.hypothesis.attribute
    if attribute is None:
        return FALSE
    object_class, value = model.domain.classes[attribute.class_name], AttributeRead(0, attribute)

    def build_interval_feature(first: int, last: int) -> Feature:
        body = Operation(
            "and", (Operation(">=", (value, Const(first))), Operation("<=", (value, Const(last))))
        )
        return Feature(
            Predicate(f"{first} <= {attribute} <= {last}", (object_class,), body, attribute.span)
        )

    return join_conditions(
        "or", (build_interval_feature(*interval) for interval in build_intervals(values))
    )
