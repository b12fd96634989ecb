"""`doo.inspect_model`: a model's version spaces as JSON-compatible data."""

from __future__ import annotations

from typing import TypedDict

from doo.dsl.ir.domain import require_grid_features
from doo.dsl.support import limits
from doo.dsl.support.arguments import check_path, check_type
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath
from doo.interpreter.formats.model_files import load_model
from doo.interpreter.formats.plain_data import format_unknown_name, parse_action
from doo.interpreter.learning.effect_learner import EffectLearner
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.predictors import PREDICTORS, Predictor


class EffectCase(TypedDict):
    condition: dict[str, bool]  # a conjunction, by predicate name
    effects: list[str]  # those that may apply; empty if the evidence does not determine them


class PairSummary(TypedDict):
    action: str
    attribute: str  # "Taxi.x", or "reward"
    predicates: list[str]
    effect_types: list[str]  # those that no observation has eliminated
    known: list[EffectCase]
    unknown: list[EffectCase]


def inspect_model(
    model: Model | FilePath, action: str | None = None, attribute: str | None = None
) -> list[PairSummary]:
    """A summary of each action's effect on each attribute, and of each learned reward.

    `action` and `attribute` select by name. The cases of a pair partition its signatures.
    """
    if not isinstance(model, Model):
        check_path("model", model, expected="a Model or a file path")
        model = load_model(model)
    require_grid_features(model.domain, "`inspect_model`")
    learners = model.effect_learners + model.reward_learners
    if action is not None:
        selected_action = parse_action(model.domain, action)
        learners = [each for each in learners if each.hypothesis.action is selected_action]
    if attribute is not None:
        check_type("attribute", attribute, str, 'a name, such as "Class.attribute"')
        if attribute not in (names := dict.fromkeys(map(_get_attribute_name, learners))):
            raise UsageError(format_unknown_name("attribute", attribute, names))
        learners = [each for each in learners if _get_attribute_name(each) == attribute]
    return [_summarize_learner(learner, PREDICTORS[model.predictor]) for learner in learners]


def _get_attribute_name(learner: EffectLearner) -> str:
    return str(learner.hypothesis.attribute or "reward")


def _summarize_learner(learner: EffectLearner, predictor: Predictor) -> PairSummary:
    names = [feature.name for feature in learner.hypothesis.features]
    cases: list[EffectCase] = []
    cubes = [(0, 0)]
    while cubes:
        mask, bits = cubes.pop()
        result = learner.query_cube(predictor, mask, bits)
        if isinstance(result, int):
            cubes += [(mask | result, bits | result), (mask | result, bits)]
            continue
        if len(cases) == limits.WRITTEN_LEAVES:
            raise DooError(
                f"{learner.hypothesis} has more than {limits.WRITTEN_LEAVES:,} cases;"
                " select other pairs with action= and attribute="
            )
        condition = {name: bool(bits >> i & 1) for i, name in enumerate(names) if mask >> i & 1}
        cases.append({"condition": condition, "effects": [effect.name for effect in result]})
    return {
        "action": learner.hypothesis.action.name,
        "attribute": _get_attribute_name(learner),
        "predicates": names,
        "effect_types": [space.type.name for space in learner.consistent_spaces],
        "known": [case for case in cases if len(case["effects"]) == 1],
        "unknown": [case for case in cases if len(case["effects"]) != 1],
    }
