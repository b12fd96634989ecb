"""Test problems, their best plans, and how a frozen agent does on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice
from math import isclose
from random import Random
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Domain, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.relational import Goal, RelationalObjects
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.experiments.learners import ExperimentAgent, PredictionStatus
from doo.interpreter.experiments.settings import ExperimentStage
from doo.interpreter.learning.agent import Episode
from doo.interpreter.planning.planner import Plan, find_plan
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.simulation.replay import compute_total_reward
from doo.interpreter.simulation.simulator import StepOutcome
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from doo.interpreter.training.simulated_training import create_simulated_episode

MAX_SAMPLE_ATTEMPTS = 200  # of a random problem, for one that has a plan


class EvaluationCase(NamedTuple):
    name: str
    objects: Objects
    optimal_plan: Plan
    start_episode: Callable[[], Episode] | None = None  # in an external environment


class EvaluationMetrics(NamedTuple):
    test_count: int
    solved_count: int
    optimal_count: int
    misprediction_count: int
    test_steps: float
    optimal_steps: float


class RolloutResult(NamedTuple):
    step_count: int  # `stage.test_steps` if the episode failed
    solved: bool = False
    optimal: bool = False
    mispredicted: bool = False


def sample_test_cases(
    domain: Domain, problems: Sequence[Problem], stage: ExperimentStage, rng: Random
) -> list[EvaluationCase]:
    return [
        _sample_solvable_case(domain, problem, stage, rng)
        for problem in problems
        for _ in range(stage.tests if problem.is_random else 1)
    ]


def _sample_solvable_case(
    domain: Domain, problem: Problem, stage: ExperimentStage, rng: Random
) -> EvaluationCase:
    for _ in range(MAX_SAMPLE_ATTEMPTS if problem.is_random else 1):
        objects = problem.sample_objects(rng)
        rows = tuple((name, tuple(rows)) for name, rows in objects.items())
        names_and_goal = (
            (tuple(objects.names), objects.goal) if isinstance(objects, RelationalObjects) else None
        )
        optimal_plan = _find_optimal_plan(
            domain, rows, names_and_goal, stage.search_memory_limit_mb
        )
        if optimal_plan.steps or optimal_plan.status in ("limit", "unbounded"):
            break
    if 0 < len(optimal_plan.steps) <= stage.test_steps:
        return EvaluationCase(problem.name, objects, optimal_plan)
    reason, setting = optimal_plan.reason or "it starts at the goal", ""
    if optimal_plan.steps:
        step_count = format_count(len(optimal_plan.steps), "step")
        reason = f"its best plan has {step_count}, and tests stop at {stage.test_steps:,}"
        setting = "test_steps"
    elif optimal_plan.status == "limit":
        setting = "search_megabytes"
    message = f"{problem.name} cannot be a test: {reason}"
    hint = setting and f"an experiment's file can raise `{setting}`"
    raise InvalidFileError([Diagnostic(problem.span, "error", "bad-test", message, hint)])


@lru_cache(maxsize=256)
def _find_optimal_plan(
    domain: Domain,
    rows: tuple[tuple[str, tuple[tuple[int, ...], ...]], ...],
    names_and_goal: tuple[tuple[str, ...], Goal | None] | None,
    memory_limit_mb: int,
) -> Plan:
    true_model, objects = build_true_model(domain), {name: list(each) for name, each in rows}
    if names_and_goal:
        objects = RelationalObjects(objects, *names_and_goal)
    start = State(true_model.compiled_domain, objects)
    plan = find_plan(true_model, start, SearchLimits(megabytes=memory_limit_mb))
    return Plan(plan.problem, "limit", reason=plan.reason) if plan.status == "feasible" else plan


class AgentEvaluator:
    def __init__(
        self,
        cases: Sequence[EvaluationCase],
        build_state: Callable[[Objects], State],
        stage: ExperimentStage,
    ) -> None:
        self.cases, self.stage = cases, stage
        self.initial_states = [build_state(case.objects) for case in cases]
        self._version, self._rollouts = -1, list[RolloutResult]()

    def evaluate_agent(self, learner: ExperimentAgent) -> EvaluationMetrics:
        if self._version != learner.version:
            self._version = learner.version
            self._rollouts = [
                run_test_episode(learner, case, start, self.stage)
                for case, start in zip(self.cases, self.initial_states, strict=True)
            ]
        count = len(self.cases)
        steps, solved, optimal, mispredicted = map(sum, zip(*self._rollouts, strict=True))
        optimal_steps = sum(len(case.optimal_plan.steps) for case in self.cases)
        return EvaluationMetrics(
            count, solved, optimal, mispredicted, steps / count, optimal_steps / count
        )


def run_test_episode(
    learner: ExperimentAgent, case: EvaluationCase, start: State, stage: ExperimentStage
) -> RolloutResult:
    """A frozen agent that plans twice in one state is in a cycle, so the test fails early."""
    domain, outcomes = start.compiled_domain.domain, list[StepOutcome]()
    episode = (
        case.start_episode()
        if case.start_episode
        else create_simulated_episode(domain, case.name, start)
    )
    assert episode and case.optimal_plan.reward is not None
    current_state, planned_states = episode.state, {episode.state.cells.tobytes()}

    def execute_action(action: Action) -> tuple[int, bool]:
        amount, is_done = episode.take_step(action)
        outcomes.append(StepOutcome(amount, None))
        return amount, is_done

    for prediction_status in islice(
        learner.run_test_episode(episode._replace(take_step=execute_action), stage),
        stage.test_steps,
    ):
        if prediction_status is PredictionStatus.WRONG:
            return RolloutResult(stage.test_steps, mispredicted=True)
        if prediction_status is PredictionStatus.UNKNOWN:
            if (state := current_state.cells.tobytes()) in planned_states:
                return RolloutResult(stage.test_steps)
            planned_states.add(state)
    if not current_state.evaluate_proposition(domain.goal):
        return RolloutResult(stage.test_steps)
    reward = compute_total_reward(outcomes, domain.discount)
    return RolloutResult(
        len(outcomes), True, isclose(reward, case.optimal_plan.reward, rel_tol=1e-12)
    )
