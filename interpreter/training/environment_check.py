"""Tests a learned model in an environment, by random steps and by revisiting rare outcomes.

A second model, the coverage model, learns from the check's steps alone. What it does not know
after the random steps is rare, and R-max exploration on it leads there again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from random import Random

from doo.dsl.ir.domain import Action
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.messages import format_count
from doo.interpreter.learning.agent import Episode, RMaxAgent, TransitionListener
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training.checked_agent import ValidatingAgent

MAX_RANDOM_EPISODE_STEPS = 100
MAX_DETOUR_STEPS = 32
MAX_IDLE_CHECK_RESETS = 50  # consecutive resets that cover nothing new end a pass
REVISIT_STEP_FACTOR = 10  # each pass may take this many times the number of random steps


class CoverageModel:
    """A model whose unknown steps are those that the check has not confirmed."""

    def __init__(self, model: Model) -> None:
        model.shares_observations = False  # each instance of a lifted action is confirmed
        self.agent = RMaxAgent(model)
        self.is_refuted = False
        self._simulator: Simulator | None = None

    def observe_step(self, before: State, action: Action, after: State, amount: int) -> None:
        if not self.is_refuted:
            try:
                self.agent.observe_transition(
                    self._load_simulator(before), action, after, amount, str
                )
            except RefutedError:  # the learner reports it, from its own observations
                self.is_refuted = True

    def _load_simulator(self, state: State) -> Simulator:
        """A simulator is costly to build, so it is reused while the state's layout is the same."""
        current = self._simulator
        if current and (current.state.rows, current.state.bounds) == (state.rows, state.bounds):
            current.state.restore(state)
            return current
        self._simulator = Simulator(self.agent.model.live_transition_model, state.copy())
        return self._simulator


class ModelCheck:
    def __init__(
        self,
        agent: ValidatingAgent,
        start_episode: Callable[[], Episode | None],
        max_state_count: int,
        rng: Random,
    ) -> None:
        self.agent, self.start_episode = agent, start_episode
        self.max_state_count, self.rng = max_state_count, rng

    def run_steps(self, random_step_count: int) -> Iterator[bool]:
        """Yields after each step whether it was unknown to the learner."""
        agent, model = self.agent, self.agent.model
        if not random_step_count or not model.domain.actions:
            return
        if agent.discovers_predicates:  # its exploration already revisits rare outcomes
            yield from islice(self._take_random_steps(random_step_count), random_step_count)
            return
        with_rewards = model.learns_rewards or agent.checks_rewards
        coverage = CoverageModel(Model(model.domain, model.predictor, with_rewards))

        def observe_unless_final(before: State, action: Action, after: State, amount: int) -> None:
            # Plans depend on the final steps, so those are always revisited.
            if not agent.is_final_state(after):
                coverage.observe_step(before, action, after, amount)

        with self._add_listener(observe_unless_final):
            yield from islice(self._take_random_steps(random_step_count), random_step_count)
        step_limit = REVISIT_STEP_FACTOR * random_step_count
        for detour_steps in () if coverage.is_refuted else (0, MAX_DETOUR_STEPS):
            remaining = CoverageModel(coverage.agent.model.copy_for_training())
            with self._add_listener(remaining.observe_step):
                yield from islice(self._revisit_outcomes(remaining, detour_steps), step_limit)
            stop_reason = remaining.agent.statistics.stop_reason
            if remaining.agent.statistics.step_count >= step_limit:
                steps = format_count(step_limit, "step")
                stop_reason = f"it stopped after {steps}; increase {format_parameter('checks')}"
            if stop_reason and not agent.statistics.stop_reason:
                agent.statistics.stop_reason = (
                    f"the check of rare outcomes is incomplete: {stop_reason}"
                )

    @contextmanager
    def _add_listener(self, listener: TransitionListener) -> Iterator[None]:
        self.agent.listeners.append(listener)
        try:
            yield
        finally:
            self.agent.listeners.remove(listener)

    def _take_random_steps(self, episode_count: int) -> Iterator[bool]:
        actions = self.agent.model.domain.actions
        for _ in range(episode_count):
            if episode := self.start_episode():
                steps = self.agent.follow_plans(
                    episode, lambda _: [self.rng.choice(actions)], learn=True
                )
                yield from islice(steps, MAX_RANDOM_EPISODE_STEPS)

    def _revisit_outcomes(self, coverage: CoverageModel, detour_steps: int) -> Iterator[bool]:
        """Reach each uncovered step after a detour or, with none, directly from a reset."""
        statistics, idle_count = coverage.agent.statistics, 0
        exhausted_starts: set[bytes] = set()
        while idle_count < MAX_IDLE_CHECK_RESETS and not coverage.is_refuted:
            step_count, unknown_count = statistics.step_count, statistics.unknown_count
            episode = self.start_episode()
            if episode and (start := episode.state.cells.tobytes()) not in exhausted_starts:
                yield from self._run_episode(coverage, episode, detour_steps)
                if statistics.step_count == step_count:
                    exhausted_starts.add(start)
                elif statistics.unknown_count == unknown_count:  # truncated, or in a dead end
                    detour_steps //= 2
            idle_count = idle_count + 1 if statistics.unknown_count == unknown_count else 0

    def _run_episode(
        self, coverage: CoverageModel, episode: Episode, detour_steps: int
    ) -> Iterator[bool]:
        find_path = coverage.agent.create_exploration_planner(episode, self.max_state_count)
        if not (shortest_path := find_path(episode.state.copy())):
            return
        pending = [self._plan_detour(episode.state, detour_steps) or shortest_path]

        def get_next_plan(state: State) -> list[Action]:
            if pending:
                return pending.pop()
            return find_path(state) if detour_steps and not coverage.is_refuted else []

        yield from self.agent.follow_plans(episode, get_next_plan, learn=True)

    def _plan_detour(self, start: State, max_steps: int) -> list[Action]:
        """Sample up to `max_steps` known, non-terminating steps from `start`."""
        model, detour = self.agent.model, []
        simulator = Simulator(model.live_transition_model, start.copy())
        for _ in range(max_steps):
            previous, action = simulator.state.copy(), self.rng.choice(model.domain.actions)
            try:
                outcome = simulator.step(action)
            except OutOfRangeError:
                outcome = None
            if outcome and outcome.ending is None:
                detour.append(action)
            else:
                simulator.state.restore(previous)
        return detour
