"""Trains an agent on a domain's own problems, under its true rules."""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.problems import Problem
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_count
from doo.interpreter.learning.agent import MAX_EXPLORATION_STATE_COUNT, Episode, RMaxAgent
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from doo.interpreter.simulation.unknown_steps import build_unknown_step_error

MAX_IDLE_DRAWS = 20  # consecutive draws with no unknown step that end a random problem


def select_training_problems(model: Model) -> list[Problem]:
    roles = ("train", "rewards") if model.learns_rewards else ("train",)
    problems = [problem for problem in model.domain.problems if problem.role in roles]
    if not problems:
        raise UsageError(
            f"{model.domain.file} has nothing to train on: add `train NAME {{ ... }}`,"
            f" or name a problem with {format_parameter('train')}"
        )
    return problems


def create_simulated_episode(domain: Domain, name: str, start: State) -> Episode | None:
    """Start an episode under the true rules from a copy of `start`. None if `start` is final."""
    simulator = Simulator(build_true_model(domain), start.copy())

    def apply_action(action: Action) -> tuple[int, bool]:
        outcome = simulator.step(action)
        if outcome is None:
            raise build_unknown_step_error(simulator, f"in {name}")
        return outcome.amount, outcome.ending is not None

    if simulator.check_termination():
        return None
    return Episode(
        name, simulator.state, apply_action, lambda: bool(simulator.context.is_applicable)
    )


def take_steps(agent: RMaxAgent, steps: Iterator[bool], max_steps: int) -> None:
    for _ in steps:
        if agent.statistics.step_count >= max_steps:
            agent.statistics.stop_reason = (
                f"the limit of {format_count(max_steps, 'step')} was reached"
            )
            return


def explore_problem(agent: RMaxAgent, problem: Problem, rng: Random) -> Iterator[bool]:
    """Explore `problem` until no unknown step is reachable from its initial state."""
    model, statistics, idle_draw_count = agent.model, agent.statistics, 0
    max_idle_draws = MAX_IDLE_DRAWS if problem.is_random else 1
    while idle_draw_count < (
        (agent.max_idle_episodes or max_idle_draws) if problem.is_random else 1
    ):
        start = State(model.compiled_domain, problem.sample_objects(rng))
        idle_draw_count += 1
        while episode := create_simulated_episode(model.domain, problem.name, start):
            step_count = statistics.step_count
            yield from agent.explore_episode(episode, MAX_EXPLORATION_STATE_COUNT // max_idle_draws)
            if statistics.step_count == step_count:
                break
            if problem.is_random:
                idle_draw_count = 0
