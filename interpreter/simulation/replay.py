"""Replays plans: verifies a search result, or checks a plan file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import REWARD_UNIT, Action, Objects, build_reward_effect
from doo.dsl.ir.problems import Problem
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.simulation.simulator import Ending, Simulator, StepOutcome, format_object
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

MAX_LISTED_DIFFERENCES = 10
RELEARN_ADVICE = "learn the model again; `doo validate` shows whether a hypothesis must change"


class WrongPredictionError(InvalidFileError):
    """A model predicts a step differently from the true rules."""


class PlanCheckResult(NamedTuple):
    length: int
    reward: float
    no_op_steps: list[int]  # 1-based numbers of the steps that changed nothing
    failure: Diagnostic | None


class ReplayStep(NamedTuple):
    number: int  # counted from 1
    action: Action
    outcome: StepOutcome | None  # None if the transition model does not know this step
    changed: bool
    state: State  # after the step; the simulator's own, which the next step modifies


def replay_actions(simulator: Simulator, actions: Iterable[Action]) -> Iterator[ReplayStep]:
    """Step `simulator` in place, one action per iteration. An unknown step is the last."""
    for number, action in enumerate(actions, 1):
        outcome = simulator.step(action)
        changed = outcome is not None and bool(simulator.context.change_length)
        yield ReplayStep(number, action, outcome, changed, simulator.state)
        if outcome is None:
            return


def verify_plan(
    actions: Sequence[Action],
    start: State,
    predicted_model: TransitionModel,
    true_model: TransitionModel,
    problem: Problem,
) -> None:
    """Raise unless both models agree on each of `actions`, and the last reaches the goal."""
    ending = compare_steps(actions, start, predicted_model, true_model, problem)
    assert ending == "goal" or not all(table.is_complete for table in true_model)


def compare_steps(
    actions: Sequence[Action],
    start: State,
    predicted_model: TransitionModel,
    true_model: TransitionModel,
    problem: Problem,
) -> Ending | None:
    """Raise WrongPredictionError at the first step that `predicted_model` mispredicts.

    Return the first ending, or None at a step that is unknown to either model.
    """
    predictor = Simulator(predicted_model, start.copy())
    simulator = Simulator(true_model, start.copy())
    if ending := simulator.check_termination():
        return ending
    for number, action, expected, _, _ in replay_actions(predictor, actions):
        if expected is None or (outcome := simulator.step(action)) is None:
            break
        differences = list(_describe_differences(predictor.state, simulator.state))
        if differences or expected != outcome:
            lines = differences[:MAX_LISTED_DIFFERENCES]
            if omitted_count := len(differences) - len(lines):
                lines.append(f"and {format_count(omitted_count, 'more object')}")
            if expected.amount != outcome.amount:
                rewards = [build_reward_effect(each.amount).name for each in (expected, outcome)]
                lines.append(f"predicted the reward {rewards[0]}, but it is {rewards[1]}")
            message = f"the model is wrong about step {number} of the plan, {action.name}"
            hint = "\n".join([*lines, RELEARN_ADVICE])
            raise WrongPredictionError(
                [Diagnostic(problem.span, "error", "wrong-prediction", message, hint)]
            )
        if expected.ending:
            return expected.ending
    return None


def _describe_differences(predicted: State, actual: State) -> Iterator[str]:
    # Fast path: states with equal objects nearly always have equal grids too.
    if predicted.cells.obj == actual.cells.obj:
        return
    for cls in actual.compiled_domain.domain.classes.values():
        rows = zip(predicted.get_class_objects(cls), actual.get_class_objects(cls), strict=True)
        for expected, row in rows:
            if expected != row:
                texts = [format_object(cls, values, actual.names) for values in (expected, row)]
                yield f"predicted {texts[0]}, but it is {texts[1]}"
    if layout := actual.layout:
        for name, relation in layout.domain.relations.items():
            before, after = (
                {atom[:-1]: atom[-1] for atom in layout.read_atoms(state.cells, name)}
                for state in (predicted, actual)
            )
            for ids in sorted({ids for ids, _ in before.items() ^ after.items()}):
                format_value = relation.attribute.type.format_value
                texts = [
                    format_value(atoms.get(ids, relation.default)) for atoms in (before, after)
                ]
                atom = f"{name}({', '.join(actual.names[i] for i in ids)})"
                yield f"predicted {atom} = {texts[0]}, but it is {texts[1]}"


def check_plan(
    steps: Sequence[tuple[Action, SourceSpan]],
    start: State,
    transition_model: TransitionModel,
    fallback_span: SourceSpan,
) -> PlanCheckResult:
    """Replay the `steps` of a plan file. The result has a diagnostic for the first failure.

    In PDDL, a plan may pass through a goal state.
    """
    simulator = Simulator(transition_model, start.copy())
    ending = simulator.check_termination()
    outcomes, no_op_steps = list[StepOutcome](), list[int]()

    def build_result(
        span: SourceSpan = fallback_span, message: str = "", hint: str = ""
    ) -> PlanCheckResult:
        failure = Diagnostic(span, "error", "plan-fails", message, hint) if message else None
        reward = compute_total_reward(outcomes, transition_model.domain.discount)
        return PlanCheckResult(len(outcomes), reward, no_op_steps, failure)

    replay = replay_actions(simulator, (action for action, _ in steps))
    for number, (action, span) in enumerate(steps, 1):
        # Tested first, since a step past the ending may raise OutOfRangeError.
        if ending and not isinstance(transition_model.domain, ImportedDomain):
            state = "the goal" if ending == "goal" else "a terminal state"
            message = f"step {number}, {action.name}, comes after {state} is reached"
            return build_result(span, message)
        step = next(replay)
        if step.outcome is None:
            is_learned = transition_model.rules.is_learned
            cause = "model does not know" if is_learned else "rules do not define"
            return build_result(span, f"the {cause} step {number}, {action.name}")
        if not simulator.context.is_applicable:
            message = f"the precondition of step {number}, {action.name}, does not hold"
            return build_result(span, message)
        outcomes.append(step.outcome)
        if not step.changed:
            no_op_steps.append(number)
        if (ending := step.outcome.ending) == "terminal":
            return build_result(span, f"step {number}, {action.name}, ends in a terminal state")
    if ending == "goal":
        return build_result()
    message = f"the goal does not hold after the last step, {len(steps)}"
    if not no_op_steps:
        return build_result(steps[-1][1] if steps else fallback_span, message)
    action, span = steps[no_op_steps[0] - 1]
    hint = f"step {no_op_steps[0]}, {action.name}, is the first that changes nothing"
    return build_result(span, message, hint)


def compute_total_reward(outcomes: Sequence[StepOutcome], discount: float) -> float:
    if discount != 1:
        return sum(outcome.reward * discount**time for time, outcome in enumerate(outcomes))
    total = sum(outcome.amount for outcome in outcomes)
    return total / REWARD_UNIT if total % REWARD_UNIT else total // REWARD_UNIT


def collect_states(
    transition_model: TransitionModel, start: State, actions: Sequence[Action]
) -> list[Objects]:
    """Return the objects of `start` and of the state after each of `actions`."""
    steps = replay_actions(Simulator(transition_model, start.copy()), actions)
    return [start.get_objects(), *(step.state.get_objects() for step in steps)]
