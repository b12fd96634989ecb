"""Checks a block's `lifted` claim against the explored situations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from doo.dsl.ir.domain import Hypothesis
from doo.dsl.ir.lifting import translate_change
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.learning.effect_learner import (
    EffectLearner,
    Observation,
    format_change,
    list_lifted_observations,
    replay_observations,
)
from doo.interpreter.validation.findings import Finding, build_example, build_observation
from doo.interpreter.validation.reachability import Situation
from doo.interpreter.validation.realizability import RuleSpecification


def find_false_claims(
    situations: Mapping[RuleSpecification, Sequence[Situation]],
) -> Iterator[tuple[Hypothesis, Finding]]:
    """Yield each hypothesis that would receive a wrong observation from another in its group."""
    claimed = {s.hypothesis: s for s in situations if s.hypothesis.lifting}
    learners = {
        hypothesis: replay_observations(
            hypothesis, (build_observation(spec, each) for each in situations[spec])
        )
        for hypothesis, spec in claimed.items()
    }
    for source in claimed.values():
        for situation in situations[source]:
            observation = build_observation(source, situation)
            for target, lifted in list_lifted_observations(source.hypothesis, observation):
                if target in learners and not (
                    claimed[target].can_produce_value(*lifted[:3])
                    and _try_observation(learners[target], lifted)
                ):
                    del learners[target]
                    yield target, _report_false_claim(source, situation, target, lifted)


def _try_observation(learner: EffectLearner, observation: Observation) -> bool:
    learner.update_version_spaces(observation)
    return bool(learner.consistent_spaces)


def _report_false_claim(
    source: RuleSpecification, situation: Situation, target: Hypothesis, lifted: Observation
) -> Finding:
    assert target.lifting
    example = build_example(source, situation)
    literals = [
        feature.name if lifted.signature >> index & 1 else f"not {feature.name}"
        for index, feature in enumerate(target.features)
    ]
    change = (example.old, source.get_case(situation.signature).effect.apply(example.old))
    translated = translate_change(source.hypothesis, target, (0, *change)) or lifted
    claim = f"`lifted {target.lifting.enum_name}`"
    message = f"{claim} does not hold from {source.hypothesis} to {target}"
    lines = [
        f"in {example}",
        f"{source.hypothesis} gives {example.change}",
        f"so {target} would give {format_change(target, translated[1], translated[2])}"
        + f" if {' and '.join(literals)}" * bool(literals),
        "that contradicts its rules or its hypothesis:"
        f" remove {claim}, or give the exception its own block",
    ]
    diagnostic = Diagnostic(target.span, "error", "not-lifted", message, "\n".join(lines))
    return Finding(diagnostic, (example.counterexample,))
