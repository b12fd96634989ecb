"""Compares a model's predictions with the rules in every explored situation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.learning.effect_learner import EffectLearner, format_change
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.validation.expressiveness import diagnose_refutation
from doo.interpreter.validation.findings import build_example, build_observation
from doo.interpreter.validation.reachability import ProblemExploration, Situation, merge_situations
from doo.interpreter.validation.realizability import RuleSpecification


def find_misprediction(
    model: Model,
    unproved_learners: Mapping[EffectLearner, RuleSpecification],
    explorations: Sequence[ProblemExploration],
) -> Diagnostic | None:
    predictor = PREDICTORS[model.predictor]
    by_specification = merge_situations(explorations, unproved_learners.values())
    for learner, specification in unproved_learners.items():
        situations = by_specification[specification]
        for situation in situations:
            signature, old, new, _ = build_observation(specification, situation)
            if learner.predict_value(predictor, signature, old) not in (None, new):
                return _report_misprediction(model, learner, specification, situation, situations)
    return None


def _report_misprediction(
    model: Model,
    learner: EffectLearner,
    specification: RuleSpecification,
    mispredicted: Situation,
    situations: Sequence[Situation],
) -> Diagnostic:
    hypothesis, example = specification.hypothesis, build_example(specification, mispredicted)
    predicted = learner.predict_value(
        PREDICTORS[model.predictor],
        mispredicted.signature & specification.hypothesis_mask,
        example.old,
    )
    assert predicted is not None
    prediction = format_change(hypothesis, example.old, predicted)
    lines = [
        f"in {example}",
        f"the model predicts {prediction}, and the rules give {example.change}",
    ]
    if model.discovery:
        lines.append("discovery did not observe this case: add a fixed `train` problem with it")
    elif cause := diagnose_refutation(specification, situations):
        lines += [cause.message, "`doo validate` shows more"]
    elif hypothesis.lifting and not hypothesis.lifting.is_proved:
        claim = f"`lifted {hypothesis.lifting.enum_name}`"
        lines.append(f"{claim} may be the cause: `doo validate` checks that claim")
    elif specification.proof_obstacle and not specification.find_stale_observation(
        learner.observations
    ):
        lines.append(
            f"{specification.proof_obstacle}: correct the hypothesis, and learn the model again"
        )
    else:
        lines.append("it was learned from steps that these rules do not give: learn it again")
    message = f"the learned model is wrong about {hypothesis}"
    return Diagnostic(hypothesis.span, "error", "wrong-model", message, "\n".join(lines))
