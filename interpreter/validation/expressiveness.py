"""Checks that a hypothesis space fits the explored situations, and diagnoses a refutation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from doo.dsl.ir.domain import Effect, Hypothesis
from doo.dsl.ir.problems import Problem
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.learning.advice import format_omission_advice
from doo.interpreter.learning.effect_learner import EffectLearner, Observation, RefutedError
from doo.interpreter.learning.explanation import format_columns
from doo.interpreter.validation.findings import (
    PROVED_IN_GENERAL,
    Finding,
    SemanticCheckResult,
    build_example,
    build_failed_result,
    build_observation,
    format_name_list,
    merge_findings_by_span,
    summarize_coverage,
)
from doo.interpreter.validation.lifting_check import find_false_claims
from doo.interpreter.validation.reachability import ProblemExploration, Situation, merge_situations
from doo.interpreter.validation.realizability import RuleSpecification

SituationsByObservation = dict[Observation, Situation]


class RefutationCause(NamedTuple):
    code: str
    message: str
    advice: str
    conflict: Sequence[Situation]


def check_hypotheses(
    specifications: Sequence[RuleSpecification],
    explorations: Sequence[ProblemExploration],
    skipped: Sequence[Problem],
) -> SemanticCheckResult:
    if not (unproved := [spec for spec in specifications if spec.proof_obstacle]):
        return PROVED_IN_GENERAL
    if not any(exploration.state_count for exploration in explorations):
        warnings = merge_findings_by_span(
            (spec.hypothesis, _report_unproved_hypothesis(spec)) for spec in unproved
        )
        return SemanticCheckResult(
            "undecided", "undecided: there is no problem to explore", warnings
        )
    situations_by_specification = merge_situations(explorations, unproved)
    causes = (
        (specification, diagnose_refutation(specification, situations))
        for specification, situations in situations_by_specification.items()
    )
    if refuted := {spec: cause for spec, cause in causes if cause}:
        findings = merge_findings_by_span(
            (spec.hypothesis, _report_refutation(spec, cause)) for spec, cause in refuted.items()
        )
        return build_failed_result([_append_blocks(finding, refuted) for finding in findings])
    if findings := merge_findings_by_span(find_false_claims(situations_by_specification)):
        return build_failed_result(findings)
    result = summarize_coverage(explorations, skipped)
    return result._replace(text=f"{result.text}\nnot for any problem: {unproved[0].proof_obstacle}")


def _append_blocks(
    finding: Finding, refuted: Mapping[RuleSpecification, RefutationCause]
) -> Finding:
    """Add a block to paste for each hypothesis that a `missing-predicate` finding covers."""
    diagnostic = finding.diagnostic
    blocks = [
        format_omission_advice(spec.hypothesis, spec.missing_features)[-1]
        for spec, cause in refuted.items()
        if cause.code == diagnostic.code == "missing-predicate"
        and spec.hypothesis.span == diagnostic.span
    ]
    if not blocks:
        return finding
    lines = [diagnostic.help, "add this, replacing any block for the same pair alone:", *blocks]
    return finding._replace(diagnostic=diagnostic._replace(help="\n".join(lines)))


def _report_unproved_hypothesis(specification: RuleSpecification) -> Finding:
    hint = (
        "the hypothesis fits only if some situations are unreachable; add a problem to check that"
    )
    span = specification.hypothesis.span
    return Finding(Diagnostic(span, "warning", "may-not-fit", specification.proof_obstacle, hint))


def collect_observations(
    specification: RuleSpecification, situations: Iterable[Situation]
) -> SituationsByObservation:
    observations: SituationsByObservation = {}
    for situation in situations:
        observations.setdefault(build_observation(specification, situation), situation)
    return observations


def find_conflict(hypothesis: Hypothesis, observations: SituationsByObservation) -> list[Situation]:
    """Return situations that no effect type explains together, or [] if one explains all."""
    learner = EffectLearner(hypothesis)
    try:
        for observation in observations:
            learner.add_observation(observation)
    except RefutedError as error:
        return [observations[observation] for observation in error.conflict]
    return []


def diagnose_refutation(
    specification: RuleSpecification, situations: Sequence[Situation]
) -> RefutationCause | None:
    """Relax the hypothesis's constraints one kind at a time, to identify the refuted one."""
    hypothesis = specification.hypothesis
    observations = collect_observations(specification, situations)
    if not (conflict := find_conflict(hypothesis, observations)):
        return None
    unlimited = replace(hypothesis, max_entries=None)
    if unmarked_conflict := find_conflict(
        _restrict_conjunctive_effects(unlimited, ()), observations
    ):
        return _diagnose_missing_predicate(specification, situations) or _diagnose_missing_effect(
            specification, unmarked_conflict
        )
    if marked := find_conflict(unlimited, observations):
        return _diagnose_conjunctive_effect(unlimited, observations, marked)
    message = f"the hypothesis for {hypothesis} allows too few entries"
    advice = f"an effect has more than {hypothesis.max_entries} signatures: raise `entries`"
    return RefutationCause("too-few-entries", message, f"{advice}, or leave it out", conflict[-1:])


def _restrict_conjunctive_effects(hypothesis: Hypothesis, kept: Iterable[Effect]) -> Hypothesis:
    """Return `hypothesis` with only the effects in `kept` marked conjunctive."""
    marks = frozenset(kept)
    types = (t._replace(conjunctive=t.conjunctive & marks) for t in hypothesis.effect_types)
    return replace(hypothesis, effect_types=tuple(types))


def _diagnose_conjunctive_effect(
    hypothesis: Hypothesis, observations: SituationsByObservation, conflict: list[Situation]
) -> RefutationCause:
    marked = (e for t in hypothesis.effect_types for e in t.effects if e in t.conjunctive)
    # Of two conflicting marks, keep the one on a non-identity effect.
    kept: list[Effect] = []
    refuted: list[Effect] = []
    for effect in sorted(dict.fromkeys(marked), key=lambda effect: effect.is_identity):
        restricted = _restrict_conjunctive_effects(hypothesis, [*kept, effect])
        (refuted if find_conflict(restricted, observations) else kept).append(effect)
    names = format_name_list([effect.name for effect in refuted])
    message = f"the hypothesis for {hypothesis} wrongly marks {names} as conjunctive"
    advice = f"no single leaf of a decision tree gives {refuted[0].name} here: remove the mark"
    conflict = (
        find_conflict(_restrict_conjunctive_effects(hypothesis, [*kept, refuted[0]]), observations)
        or conflict
    )
    return RefutationCause("not-conjunctive", message, advice, conflict)


def _diagnose_missing_predicate(
    specification: RuleSpecification, situations: Sequence[Situation]
) -> RefutationCause | None:
    aliased_situations = _find_aliased_situations(
        specification, situations, specification.hypothesis_mask
    )
    if aliased_situations is None:
        return None
    difference = aliased_situations[0].signature ^ aliased_situations[1].signature
    bits = {
        f.name: bit
        for f in specification.missing_features
        if (bit := 1 << specification.feature_indices[f]) & difference
    }
    sufficient_names = [
        name
        for name, bit in bits.items()
        if not _find_aliased_situations(
            specification, situations, specification.hypothesis_mask | bit
        )
    ]
    names = format_name_list(sufficient_names or list(bits), "or")
    message = f"the hypothesis for {specification.hypothesis} lacks the predicate {names}"
    advice = f"these have one signature and different effects: {names} tells them apart"
    return RefutationCause("missing-predicate", message, advice, aliased_situations)


def _find_aliased_situations(
    specification: RuleSpecification, situations: Sequence[Situation], visible_mask: int
) -> list[Situation] | None:
    """Find two situations that agree on `visible_mask`, where neither effect explains both."""
    groups: dict[int, dict[tuple[Effect, int], Situation]] = {}
    for situation in situations:
        effect = specification.get_case(situation.signature).effect
        _, old, new, _ = build_observation(specification, situation)
        group = groups.setdefault(situation.signature & visible_mask, {})
        for (other_effect, _), other in group.items():
            _, other_old, other_new, _ = build_observation(specification, other)
            if other_effect.apply(old) != new and effect.apply(other_old) != other_new:
                return [other, situation]
        if sum(key[0] == effect for key in group) < 3:  # distinct linear effects agree at most once
            group.setdefault((effect, old), situation)
    return None


def _diagnose_missing_effect(
    specification: RuleSpecification, conflict: Sequence[Situation]
) -> RefutationCause:
    hypothesis = specification.hypothesis
    effect_names = list(
        dict.fromkeys(specification.get_case(s.signature).effect.name for s in conflict)
    )
    if hypothesis.attribute is None:
        message = (
            f"the hypothesis for {hypothesis} lacks the reward {format_name_list(effect_names)}"
        )
        return RefutationCause("missing-effect", message, "add it after `rewards`", conflict)
    message = (
        f"the hypothesis for {hypothesis} has no effect type with {format_name_list(effect_names)}"
    )
    offered = format_name_list([effect_type.name for effect_type in hypothesis.effect_types])
    return RefutationCause("missing-effect", message, f"it offers {offered}", conflict)


def _report_refutation(specification: RuleSpecification, cause: RefutationCause) -> Finding:
    """Report each conflicting situation's action sequence, and a table of the signatures."""
    hypothesis = specification.hypothesis
    examples = [build_example(specification, situation) for situation in cause.conflict]
    numbers = [f"({number})" for number in range(1, len(examples) + 1)]
    rows = [["", *numbers]]
    for bit, feature in enumerate(specification.features):
        name = feature.name + " (not offered)" * (feature in specification.missing_features)
        rows.append([name, *(str(bool(s.signature >> bit & 1)).lower() for s in cause.conflict)])
    rows.append([str(hypothesis.attribute or "reward"), *(e.change for e in examples)])
    path_lines = [f"{number} {example}" for number, example in zip(numbers, examples, strict=True)]
    help_text = "\n".join([*path_lines, *format_columns(rows), cause.advice])
    diagnostic = Diagnostic(hypothesis.span, "error", cause.code, cause.message, help_text)
    return Finding(diagnostic, tuple(example.counterexample for example in examples))
