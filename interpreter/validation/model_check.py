"""Checks a supplied model against the domain's rules before a result relies on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import isclose
from random import Random

from doo.dsl.ir.domain import Action
from doo.dsl.ir.problems import Problem
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.grounding.problem_sampling import build_fixed_problem
from doo.interpreter.learning.effect_learner import EffectLearner, format_change
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.model_tables import get_transition_model
from doo.interpreter.planning.planner import Plan, find_plan
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.simulation.replay import compare_steps
from doo.interpreter.simulation.simulator import OutOfRangeError
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel, build_true_model
from doo.interpreter.validation.audit import (
    AUDIT_BUDGET,
    WrongModelError,
    audit_model,
    find_unproved_learners,
)
from doo.interpreter.validation.realizability import RuleSpecification

PLAN_AUDIT_BUDGET = 50_000  # states; past it, planning under the rules is the cheaper check
UNVERIFIED_REASON = "the model could not be verified against the rules in this problem"


def verify_model(
    model: Model,
    problems: Sequence[Problem],
    seed: int = 0,
    budget: int = AUDIT_BUDGET,
    actions: Sequence[Action] = (),
) -> bool:
    """Whether `model` is proved to agree with the rules in `problems`. Raises if it does not.

    `actions`, a plan for the first problem, is compared step by step.
    """
    if actions:
        start = State(model.compiled_domain, problems[0].sample_objects(Random(seed)))
        predicted_model = get_transition_model(model.domain, model)
        compare_steps(actions, start, predicted_model, build_true_model(model.domain), problems[0])
    if audit_model(model, problems, seed, budget).verdict != "held":
        return True
    if diagnostic := _report_stale_observation(model, find_unproved_learners(model)):
        raise WrongModelError([diagnostic])
    return False


def check_learned_rewards(model: Model, load_original: Callable[[], Model]) -> None:
    """Raise WrongModelError if the domain's rewards contradict a reward that `model` observed.

    `load_original` returns the model on the domain that it was trained on. If it contradicts that
    domain's rewards too, `learn_rewards=True` overrode them on purpose, so it is accepted.
    """
    if diagnostic := _report_stale_observation(model, model.reward_learners):
        original = load_original()
        if not (
            original.domain.has_rewards
            and _report_stale_observation(original, original.reward_learners)
        ):
            raise WrongModelError([diagnostic])


def _report_stale_observation(model: Model, learners: Iterable[EffectLearner]) -> Diagnostic | None:
    for learner in learners:
        hypothesis = learner.hypothesis
        specification = RuleSpecification(model.domain, hypothesis, any_start=True)
        if observation := specification.find_stale_observation(learner.observations):
            change = format_change(hypothesis, observation.old, observation.new)
            message = f"the learned model is wrong about {hypothesis}"
            origin = "rules" if hypothesis.attribute else "declared rewards"
            hint = f"in {observation.source}\nit observed {change}, which the {origin} do not give"
            return Diagnostic(
                hypothesis.span, "error", "wrong-model", message, f"{hint}: learn it again"
            )
    return None


def check_plan_claims(
    plan: Plan,
    model: Model,
    transition_model: TransitionModel,
    problem: Problem,
    start: State,
    limits: SearchLimits,
) -> Plan:
    """Return `plan`, found under `model`, without optimality or unsolvability if unverified."""
    if not find_unproved_learners(model):
        return plan
    unverified_plan = plan._replace(reward_bound=None)
    if plan.status == "limit":
        return unverified_plan
    fixed_problem = build_fixed_problem(model.domain, problem.name, start.get_objects())
    if verify_model(model, [fixed_problem], budget=PLAN_AUDIT_BUDGET):
        return plan
    if plan.status in ("unknown", "feasible") or (plan.status == "solved" and plan.reason):
        return unverified_plan  # it claims neither optimality nor unsolvability
    true_model = build_true_model(model.domain)
    try:
        expected = find_plan(true_model, start, limits)
    except OutOfRangeError:
        expected = Plan(problem.name, "limit")
    compare_steps(expected.steps, start, transition_model, true_model, problem)
    if expected.status == plan.status and isclose(
        expected.reward or 0, plan.reward or 0, rel_tol=1e-15
    ):
        return plan
    if plan.status == "solved":
        return unverified_plan._replace(
            reason=f"there may be a better plan, since {UNVERIFIED_REASON}"
        )
    return plan._replace(status="unknown", reason=UNVERIFIED_REASON)
