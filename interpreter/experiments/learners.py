"""The interface of an experiment's agents, implemented by DOORMAX_D and for users' agents."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from copy import deepcopy
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Protocol, cast

from msgspec.structs import replace

from doo.dsl.ir.domain import REWARD_UNIT, Action, Domain
from doo.dsl.support.errors import UsageError
from doo.interpreter.experiments.settings import AgentSettings, ExperimentStage
from doo.interpreter.experiments.user_code import report_user_errors, resolve_reference
from doo.interpreter.formats.goal_data import encode_objects_with_goal
from doo.interpreter.formats.plain_data import (
    FieldError,
    PlainObjects,
    parse_action,
)
from doo.interpreter.learning.agent import MAX_EXPLORATION_STATE_COUNT, Episode, RMaxAgent
from doo.interpreter.learning.model import Model
from doo.interpreter.planning.planner import find_plan
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training.simulated_training import MAX_IDLE_DRAWS

if TYPE_CHECKING:
    from doo.interpreter.learning.lifted.model import LiftedModel

AGENT_METHODS = ("select_action", "observe_transition")


class PredictionStatus(Enum):
    """The status of a frozen agent's prediction. The agent replans after UNKNOWN."""

    RIGHT = auto()
    UNKNOWN = auto()
    WRONG = auto()


class ExperimentAgent(Protocol):
    @property
    def version(self) -> int:
        """Increases whenever the agent's policy may have changed."""

    def run_training_episode(
        self, episode: Episode, stage: ExperimentStage, is_random_problem: bool
    ) -> Iterator[bool]:
        """Yields after each step whether it was unknown."""

    def run_test_episode(
        self, episode: Episode, stage: ExperimentStage
    ) -> Iterator[PredictionStatus]:
        """Plan to the goal, optimistic about unknown steps, without learning."""


class DoormaxExperimentAgent:
    def __init__(self, source: Model | RMaxAgent) -> None:
        self.agent = RMaxAgent(source) if isinstance(source, Model) else source

    @property
    def model(self) -> Model:
        return self.agent.model

    @property
    def version(self) -> int:
        return self.agent.version

    def run_training_episode(
        self, episode: Episode, stage: ExperimentStage, is_random_problem: bool
    ) -> Iterator[bool]:
        if stage.training == "explore":
            return self.agent.explore_episode(
                episode, MAX_EXPLORATION_STATE_COUNT // (MAX_IDLE_DRAWS if is_random_problem else 1)
            )
        return self._plan_to_goal(episode, stage, learn=True)

    def run_test_episode(
        self, episode: Episode, stage: ExperimentStage
    ) -> Iterator[PredictionStatus]:
        true_state = episode.state
        model_simulator = Simulator(self.model.live_transition_model, true_state.copy())
        status = PredictionStatus.RIGHT

        def execute_action(action: Action) -> tuple[int, bool]:
            nonlocal status
            expected, (amount, is_done) = model_simulator.step(action), episode.take_step(action)
            if expected is None:
                status = PredictionStatus.UNKNOWN
                model_simulator.state.restore(true_state)
            elif expected.amount == amount and (
                model_simulator.state.cells.obj == true_state.cells.obj
                or model_simulator.state.get_objects() == true_state.get_objects()
            ):
                status = PredictionStatus.RIGHT
            else:
                status = PredictionStatus.WRONG
            return amount, is_done

        for _ in self._plan_to_goal(episode._replace(take_step=execute_action), stage, learn=False):
            yield status

    def _plan_to_goal(
        self, episode: Episode, stage: ExperimentStage, learn: bool
    ) -> Iterator[bool]:
        """The optimistic search is uninformed. At its limit, execute the best known plan."""
        try:
            yield from self.agent.pursue_goal(episode, learn, stage.search_memory_limit_mb)
        except SearchLimitError:
            search_limits = SearchLimits(megabytes=stage.search_memory_limit_mb)
            known_plan = find_plan(self.model.live_transition_model, episode.state, search_limits)
            before = Simulator(self.model.live_transition_model, episode.state.copy())
            for action in known_plan.steps:
                amount, _ = episode.take_step(action)
                if learn:
                    self.agent.observe_transition(
                        before, action, episode.state, amount, lambda: episode.name
                    )
                    before.state.restore(episode.state)
                yield False


class DiscoveringExperimentAgent(DoormaxExperimentAgent):
    """It always explores in training, since a discovered model may be wrong where it predicts."""

    def run_training_episode(
        self, episode: Episode, stage: ExperimentStage, is_random_problem: bool
    ) -> Iterator[bool]:
        return self.agent.explore_episode(episode)

    def run_test_episode(
        self, episode: Episode, stage: ExperimentStage
    ) -> Iterator[PredictionStatus]:
        """The model's domain extends the episode's, so states and actions are translated."""
        model = self.agent.get_learned_model()
        actions = episode.state.compiled_domain.domain.actions
        state = State(model.compiled_domain, episode.state.get_objects())

        def execute_action(action: Action) -> tuple[int, bool]:
            result = episode.take_step(actions[action.index])
            state.assign_objects(episode.state.get_objects())
            return result

        translated = Episode(episode.name, state, execute_action)
        try:
            yield from DoormaxExperimentAgent(model).run_test_episode(translated, stage)
        except OutOfRangeError:  # the model predicts a value that no true step gives
            yield PredictionStatus.WRONG


class LiftedExperimentAgent(DoormaxExperimentAgent):
    """It always explores in training. In a test it takes only the steps that it knows."""

    def run_training_episode(
        self, episode: Episode, stage: ExperimentStage, is_random_problem: bool
    ) -> Iterator[bool]:
        return super().run_training_episode(
            episode, replace(stage, training="explore"), is_random_problem
        )

    def _plan_to_goal(
        self, episode: Episode, stage: ExperimentStage, learn: bool
    ) -> Iterator[bool]:
        known_steps = cast("LiftedModel", self.model).build_planning_model(episode.state.goal)
        limits = SearchLimits(megabytes=stage.search_memory_limit_mb)
        for action in find_plan(known_steps, episode.state.copy(), limits).steps:
            episode.take_step(action)
            yield False


class UserExperimentAgent:
    def __init__(self, domain: Domain, settings: AgentSettings, seed: int) -> None:
        assert settings.factory
        self.domain, self.name, self.version = domain, settings.name, 0
        factory = resolve_reference(settings.factory)
        with report_user_errors(f"creating the agent {self.name}"):
            if isinstance(factory, type) or (callable(factory) and not _is_agent(factory)):
                self.agent = factory(domain, seed=seed, **deepcopy(settings.options))
            else:
                self.agent = deepcopy(factory)
        if not _is_agent(self.agent):
            raise UsageError(
                f"the agent {self.name} ({type(self.agent).__name__}) must have the methods"
                " select_action and observe_transition"
            )
        parameters = inspect.signature(self.agent.select_action).parameters
        self._test_options = {"explore": False} if "explore" in parameters else {}
        parameters = inspect.signature(self.agent.observe_transition).parameters
        self._takes_applicable = domain.is_relational and "applicable" in parameters

    def run_training_episode(
        self, episode: Episode, stage: ExperimentStage, is_random_problem: bool
    ) -> Iterator[bool]:
        is_done, endings = False, (self.domain.goal, self.domain.terminal)
        objects = self._encode_state(episode)
        while not is_done:
            action = self._select_action(episode, objects)
            amount, is_done = episode.take_step(action)
            terminated = is_done and any(map(episode.state.evaluate_proposition, endings))
            next_objects = self._encode_state(episode)
            label = action.name if self.domain.is_relational else action.index
            options = {"applicable": episode.was_applicable()} if self._takes_applicable else {}
            with report_user_errors(f"observe_transition of {self.name}"):
                is_unknown = self.agent.observe_transition(
                    objects, label, next_objects, amount / REWARD_UNIT, terminated, **options
                )
            self.version += is_unknown is not False
            objects = next_objects
            yield is_unknown is True

    def run_test_episode(
        self, episode: Episode, stage: ExperimentStage
    ) -> Iterator[PredictionStatus]:
        is_done = False
        while not is_done:
            action = self._select_action(episode, self._encode_state(episode), **self._test_options)
            _, is_done = episode.take_step(action)
            yield PredictionStatus.RIGHT  # it makes no prediction that could be wrong

    def _encode_state(self, episode: Episode) -> PlainObjects:
        return encode_objects_with_goal(self.domain, episode.state.get_objects())

    def _select_action(self, episode: Episode, objects: PlainObjects, **options: bool) -> Action:
        with report_user_errors(f"select_action of {self.name}"):
            action = self.agent.select_action(objects, **options)
        try:
            named_objects = episode.state.get_objects() if self.domain.is_relational else None
            return parse_action(self.domain, action, named_objects)
        except FieldError as error:
            raise UsageError(f"select_action of {self.name} returned an invalid {error}") from None


def _is_agent(candidate: Any) -> bool:
    return all(callable(getattr(candidate, name, None)) for name in AGENT_METHODS)
