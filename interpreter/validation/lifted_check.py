"""Checks a lifted model, and the plans made with it, against the domain's rules.

The hypothesis space contains the rules by construction. So the model is sound in every problem if
the rules reproduce the steps that it learned from.
"""

from __future__ import annotations

from doo.dsl.ir.problems import Problem
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.learning.lifted.model import LiftedModel, LiftedStep
from doo.interpreter.learning.lifted.observations import Valuation
from doo.interpreter.learning.lifted.refutation import format_slot_change
from doo.interpreter.learning.model import Model
from doo.interpreter.planning.planner import Plan
from doo.interpreter.simulation.replay import (
    RELEARN_ADVICE,
    WrongPredictionError,
    compute_total_reward,
)
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from doo.interpreter.validation.audit import audit_model


def find_contradicted_step(model: Model) -> Diagnostic | None:
    assert isinstance(model, LiftedModel)
    for step in model.steps:
        if cause := _compare_with_rules(model, step):
            message = f"the learned model is wrong about {step.action.schema.name}"
            hint = f"in {step.source}\n{step.action.name} {cause}: learn it again"
            return Diagnostic(step.action.span, "error", "wrong-model", message, hint)
    return None


def _compare_with_rules(model: LiftedModel, step: LiftedStep) -> str:
    simulator = Simulator(build_true_model(model.domain), step.before)
    is_applicable = simulator.is_applicable(step.action)
    if (step.is_applicable or step.before != step.after) and not is_applicable:
        return "succeeded, but its `requires` is false there"
    if step.is_applicable is False and is_applicable:
        return "failed, but its `requires` holds there"
    simulator.step(step.action)
    before, observed, expected = (
        Valuation(model.domain, objects)
        for objects in (step.before, step.after, simulator.state.get_objects())
    )
    for slot in observed.list_differences(expected):
        observed_text, expected_text = (
            format_slot_change(
                slot, before.get_value(slot), after.get_value(slot), step.before.names
            )
            for after in (observed, expected)
        )
        return f"gave {observed_text}, but the rules give {expected_text}"
    return ""


def check_lifted_plan(plan: Plan, model: Model, problem: Problem, start: State) -> Plan:
    """Replay `plan` under the rules, if any, and drop the claims that unknown steps may refute."""
    assert isinstance(model, LiftedModel)
    audit_model(model, ())
    if plan.steps and model.domain.has_rules:
        plan = _replay_under_rules(plan, problem, start)
    if not (gap := model.describe_unknown_step()):
        return plan
    if (
        plan.status == "unsolvable"
        and not Simulator(model.live_transition_model, start.copy()).check_termination()
    ):
        return plan._replace(status="unknown", reason=f"no plan has only known steps, and {gap}")
    if plan.status == "solved" and plan.steps:
        return plan._replace(reason=f"there may be a better plan, since {gap}")
    return plan


def _replay_under_rules(plan: Plan, problem: Problem, start: State) -> Plan:
    """The goal may hold early, since a plan counts on no atom that may have been deleted."""
    simulator, outcomes = (
        Simulator(build_true_model(start.compiled_domain.domain), start.copy()),
        [],
    )
    for number, action in enumerate(plan.steps, 1):
        is_applicable, outcome = simulator.is_applicable(action), simulator.step(action)
        if not is_applicable or outcome is None or outcome.ending == "terminal":
            break
        outcomes.append(outcome)
        if outcome.ending == "goal":
            if number == len(plan.steps):
                return plan
            reward = compute_total_reward(outcomes, simulator.domain.discount)
            return plan._replace(steps=plan.steps[:number], reward=reward, reward_bound=None)
    message = f"under the rules, the model's plan fails at step {number}, {action.name}"
    raise WrongPredictionError(
        [Diagnostic(problem.span, "error", "wrong-prediction", message, RELEARN_ADVICE)]
    )
