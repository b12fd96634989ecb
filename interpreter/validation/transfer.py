"""Checks that the training problems determine every transition of the test problems."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import Domain
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.learning.effect_learner import (
    EffectLearner,
    list_lifted_observations,
    replay_observations,
)
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.planning.planner import find_plan
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.rule_extraction.covers import Cubes
from doo.interpreter.rule_extraction.known_conditions import compute_region_cover, enumerate_leaves
from doo.interpreter.validation.expressiveness import collect_observations
from doo.interpreter.validation.findings import (
    PROVED_IN_GENERAL,
    Finding,
    SemanticCheckResult,
    build_example,
    build_failed_result,
    build_observation,
    summarize_coverage,
)
from doo.interpreter.validation.reachability import (
    ProblemExploration,
    Situation,
    SituationKey,
    merge_situations,
)
from doo.interpreter.validation.realizability import RuleSpecification

MAX_LISTED_GAPS = 8


class TrainingGap(NamedTuple):
    """A condition that stays unknown after exhaustive training, with its shallowest situation."""

    specification: RuleSpecification
    condition: str
    situation: Situation


class ExhaustiveLearner:
    """Effect learners that have observed every explored situation of `training`."""

    def __init__(
        self,
        specifications: Sequence[RuleSpecification],
        training: Sequence[ProblemExploration],
        predictor: str,
    ) -> None:
        self.predictor = PREDICTORS[predictor]
        self.learners: dict[RuleSpecification, EffectLearner] = {
            specification: replay_observations(
                specification.hypothesis, collect_observations(specification, situations)
            )
            for specification, situations in merge_situations(training, specifications).items()
        }
        by_hypothesis = {learner.hypothesis: learner for learner in self.learners.values()}
        lifted_observations = [
            lifted
            for hypothesis, learner in by_hypothesis.items()
            for observation in learner.observations
            for lifted in list_lifted_observations(hypothesis, observation)
        ]
        for target, observation in lifted_observations:
            by_hypothesis[target].update_version_spaces(observation)
        self._get_unknown_cubes = cache(self._compute_unknown_cubes)

    def _compute_unknown_cubes(self, specification: RuleSpecification) -> Cubes:
        leaves = enumerate_leaves(self.learners[specification], self.predictor)
        return compute_region_cover(leaves, ()) if leaves and () in leaves else ()

    def is_complete(self) -> bool:
        """Whether each learner predicts exactly one effect for every signature."""
        trees = (enumerate_leaves(learner, self.predictor) for learner in self.learners.values())
        return all(leaves and set(map(len, leaves)) == {1} for leaves in trees)

    def find_gaps(
        self, tests: Sequence[ProblemExploration]
    ) -> Iterator[tuple[ProblemExploration, list[TrainingGap]]]:
        """Yield each test that has gaps, with the gaps sorted by depth."""
        test_situations = merge_situations(tests, self.learners)
        unknown_conditions = {
            spec: conditions
            for spec in test_situations
            if (conditions := dict(self._find_unknown_situations(spec, test_situations[spec])))
        }
        for test in tests:
            gaps: dict[tuple[RuleSpecification, str], TrainingGap] = {}
            for specification, conditions in unknown_conditions.items():
                for situation in test.get_situations(specification):
                    if (text := conditions.get(situation[:2])) is not None:
                        gaps.setdefault(
                            (specification, text), TrainingGap(specification, text, situation)
                        )
            if gaps:
                yield test, sorted(gaps.values(), key=lambda gap: gap.situation.visit.depth)

    def _find_unknown_situations(
        self, specification: RuleSpecification, test_situations: Sequence[Situation]
    ) -> Iterator[tuple[SituationKey, str]]:
        for situation in test_situations:
            signature, old, _, _ = build_observation(specification, situation)
            if self.learners[specification].predict_value(self.predictor, signature, old) is None:
                yield situation[:2], self._format_condition(specification, situation)

    def _format_condition(self, specification: RuleSpecification, situation: Situation) -> str:
        """Format the most general condition that covers `situation` and is entirely unknown."""
        signature = situation.signature
        masks = [m for m, bits in self._get_unknown_cubes(specification) if signature & m == bits]
        mask = min(masks, key=int.bit_count, default=specification.hypothesis_mask)
        return " and ".join(
            feature.name if signature >> bit & 1 else f"not {_format_operand(feature.name)}"
            for bit, feature in enumerate(specification.hypothesis.features)
            if mask >> bit & 1
        )


def _format_operand(name: str) -> str:
    return f"({name})" if " " in name.partition("(")[0].removeprefix("after ") else name


def check_transfer(
    domain: Domain,
    specifications: Sequence[RuleSpecification],
    explorations: Sequence[ProblemExploration],
    predictor: str,
) -> SemanticCheckResult:
    """Check `specifications`, which are either all for attributes or all for rewards."""
    is_reward = all(specification.hypothesis.attribute is None for specification in specifications)
    roles = ("train", "rewards") if is_reward else ("train",)
    training = [exploration for exploration in explorations if exploration.problem.role in roles]
    tests = [exploration for exploration in explorations if exploration.problem.role == "test"]
    if not training:
        return SemanticCheckResult("skipped", "not checked: there is no training problem")
    learner = ExhaustiveLearner(specifications, training, predictor)
    if learner.is_complete():
        return PROVED_IN_GENERAL
    if not tests:
        return SemanticCheckResult("skipped", "not checked: there is no test problem")
    is_truncated = any(exploration.is_truncated for exploration in training)
    is_complete = all(exploration.complete for exploration in training)
    findings: list[Finding] = []
    reported: set[tuple[RuleSpecification, str]] = set()
    for test, gaps in learner.find_gaps(tests):
        impact = (
            REWARDS_ONLY
            if is_reward
            else _compute_gap_impact(domain, learner.learners, predictor, gaps)
        )
        if is_truncated:
            advice = f"a larger {format_parameter('budget')} may find these"
            impact = GapImpact("note", f"training has more states: {advice}")
        if impact.severity == "error" or not reported.issuperset(gap[:2] for gap in gaps):
            findings.append(_report_gaps(test, gaps, impact, is_complete))
        reported.update(gap[:2] for gap in gaps)
    if not findings:
        return summarize_coverage(tests)
    if is_truncated:
        return SemanticCheckResult(
            "undecided", "undecided within the budget: see untaught", findings
        )
    if is_complete:
        return build_failed_result(findings)
    return SemanticCheckResult("failed", "not in the draws explored: see untaught", findings)


class GapImpact(NamedTuple):
    severity: Literal["error", "warning", "note"]
    text: str


REWARDS_ONLY = GapImpact("note", "this matters only when rewards are learned")


def _compute_gap_impact(
    domain: Domain,
    learners: Mapping[RuleSpecification, EffectLearner],
    predictor: str,
    gaps: Sequence[TrainingGap],
) -> GapImpact:
    """Classify `gaps` by planning for the test problem over the known steps only."""
    by_hypothesis = {learner.hypothesis: learner for learner in learners.values()}
    model = Model(domain, predictor).replace_learners(by_hypothesis.__getitem__)
    draw = gaps[0].situation.visit.draw
    plan = find_plan(
        model.build_transition_model(), draw.space.start, SearchLimits(states=draw.state_limit)
    )
    if plan.status == "unknown":
        return GapImpact("error", "so the learned model will find no plan")
    if plan.reaches_goal:
        steps = format_count(len(plan.steps), "step")
        return GapImpact(
            "warning", f"a plan of {steps} avoids these situations, but a better one may not"
        )
    return GapImpact("warning", "so the learned model may miss the best plan, or every plan")


def _report_gaps(
    test: ProblemExploration, gaps: Sequence[TrainingGap], impact: GapImpact, proved: bool
) -> Finding:
    lines, counterexamples = [], []
    for specification, condition, situation in gaps[:MAX_LISTED_GAPS]:
        example = build_example(specification, situation)
        counterexamples.append(example.counterexample)
        lines += [
            f"{specification.hypothesis}{f' if {condition}' if condition else ''}",
            f"    in {example}",
        ]
    if gaps[MAX_LISTED_GAPS:]:
        lines.append(f"and {len(gaps) - MAX_LISTED_GAPS:,} more")
    clause = "no training problem can teach" if proved else "the training explored does not teach"
    message = f"{test.problem.name} has {format_count(len(gaps), 'situation')} that {clause}"
    help_text = "\n".join([*lines, impact.text])
    diagnostic = Diagnostic(test.problem.span, impact.severity, "untaught", message, help_text)
    return Finding(diagnostic, tuple(counterexamples))
