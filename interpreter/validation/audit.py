"""Audits a learned model against the true rules: statically if possible, else by exploration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import WeakKeyDictionary

from doo.dsl.ir.problems import Problem
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.validation.realizability import RuleSpecification

if TYPE_CHECKING:
    from doo.interpreter.learning.effect_learner import EffectLearner
    from doo.interpreter.learning.model import Model

AUDIT_BUDGET = 2_000_000
_audit_cache: WeakKeyDictionary[Model, tuple[int, dict[EffectLearner, RuleSpecification]]] = (
    WeakKeyDictionary()
)


class WrongModelError(InvalidFileError):
    """A model predicts a transition that the rules contradict."""


class AuditResult(NamedTuple):
    """`proved` is for every problem, `explored` for those given, and `held` for a part of them."""

    verdict: Literal["proved", "explored", "held", "no rules"]
    text: str

    def __str__(self) -> str:
        return self.text


def audit_model(
    model: Model, problems: Sequence[Problem], seed: int = 0, budget: int = AUDIT_BUDGET
) -> AuditResult:
    """Raises WrongModelError if the model mispredicts a step that is reachable in `problems`.

    A learner is sound if its space contains the rules and its observations agree with them.
    `problems` are explored only for the other learners.
    """
    if not model.domain.has_rules:
        return AuditResult("no rules", "The domain gives no rules to check the model against.")
    if model.is_lifted:
        from doo.interpreter.validation.lifted_check import find_contradicted_step

        if contradiction := find_contradicted_step(model):
            raise WrongModelError([contradiction])
    if not (unproved := find_unproved_learners(model)):
        return AuditResult("proved", "Proved: whatever the model predicts agrees with the rules.")
    obstacle = _format_proof_obstacle(*unproved.values())
    if not problems:
        text = f"Not proved: there is no problem to try the model on, and {obstacle}."
        return AuditResult("held", text)
    from doo.interpreter.validation.findings import format_name_list
    from doo.interpreter.validation.mispredictions import find_misprediction
    from doo.interpreter.validation.reachability import explore_problems

    problems = list(dict.fromkeys(problems))
    explorations = explore_problems(model.domain, list(unproved.values()), problems, budget, seed)
    if diagnostic := find_misprediction(model, unproved, explorations):
        raise WrongModelError([diagnostic])
    states = format_count(sum(exploration.state_count for exploration in explorations), "state")
    if incomplete := [e.problem.name for e in explorations if not e.complete]:
        return AuditResult(
            "held",
            f"Not proved: the model agrees with the rules in {states}, but may be wrong"
            f" in the rest of {format_name_list(incomplete)}, since {obstacle}.",
        )
    names = format_name_list([exploration.problem.name for exploration in explorations])
    return AuditResult(
        "explored",
        f"Proved for these problems ({names}): the model agrees with the rules in every reachable"
        f" state ({states}). It may be wrong in other problems, since {obstacle}.",
    )


def _format_proof_obstacle(first: RuleSpecification, *others: RuleSpecification) -> str:
    text = first.proof_obstacle or f"its observations for {first.hypothesis} contradict the rules"
    count = format_count(len(others), "more hypothesis", "more hypotheses")
    return f"{text} (and {count} unproved)" if others else text


def find_unproved_learners(model: Model) -> dict[EffectLearner, RuleSpecification]:
    """The learners that may mispredict in some problem. Cached until `model.version` changes."""
    cached = _audit_cache.get(model)
    if cached is None or cached[0] != model.version:
        unproved = {
            learner: specification
            for learner in model.effect_learners + model.reward_learners
            if (specification := RuleSpecification(model.domain, learner.hypothesis)).proof_obstacle
            or specification.find_stale_observation(learner.observations)
        }
        cached = _audit_cache[model] = model.version, unproved
    return cached[1]
