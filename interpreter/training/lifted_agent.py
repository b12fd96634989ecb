"""The agent for relational domains: it acts to learn, or checks and learns from given steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from doo.dsl.ir.domain import Action, build_reward_effect
from doo.dsl.ir.relational import GroundAction, RelationalObjects
from doo.interpreter.formats.reward_precision import match_reward
from doo.interpreter.learning.agent import (
    MAX_EXPLORATION_STATE_COUNT,
    ActionPlanner,
    Episode,
    TrainingStatistics,
)
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.learning.lifted.exploration import UnknownStepSearch
from doo.interpreter.learning.lifted.model import LiftedModel, LiftedStep
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training.checked_agent import MismatchError, ValidatingAgent

STATE_COST = 200  # of a state that this search expands, in states of the native search


class LiftedAgent(ValidatingAgent):
    model: LiftedModel

    def __init__(
        self, model: LiftedModel, statistics: TrainingStatistics | None, checks_rewards: bool
    ) -> None:
        super().__init__(model, statistics, checks_rewards)
        self.checks_rewards = checks_rewards  # even the default reward, which cannot be learned
        self._was_applicable: Callable[[], bool | None] = lambda: None

    def explore_episode(
        self, episode: Episode, max_state_count: int = MAX_EXPLORATION_STATE_COUNT
    ) -> Iterator[bool]:
        self._was_applicable = episode.was_applicable
        return super().explore_episode(episode, max_state_count)

    def create_exploration_planner(self, episode: Episode, max_state_count: int) -> ActionPlanner:
        def find_path_to_unknown(state: State) -> list[Action]:
            search = UnknownStepSearch(self.model, state)
            actions, limit = search.find_path(max_state_count // STATE_COST)
            if limit:
                self.statistics.stop_reason = f"in {episode.name}, {limit}"
            return list(actions)

        return find_path_to_unknown

    def observe_transition(
        self,
        before: Simulator,
        action: Action,
        after: State,
        amount: int | None,
        source: Callable[[], str],
    ) -> bool:
        for listener in self.listeners:
            listener(before.state, action, after, amount or 0)
        old, new = before.state.get_objects(), after.get_objects()
        assert isinstance(old, RelationalObjects) and isinstance(new, RelationalObjects)
        assert isinstance(action, GroundAction)
        step = LiftedStep(old, action, new, self._was_applicable(), source())
        return self.observe_step(step, before.state)

    def observe_step(self, step: LiftedStep, state: State) -> bool:
        """Learn from `step`, which starts in `state`, and update the statistics."""
        self.statistics.step_count += 1
        try:
            is_unknown = self.model.observe_step(step, state)
        except RefutedError as error:
            self.statistics.misprediction_count += error.wrong_prediction
            self.statistics.unknown_count += not error.wrong_prediction
            raise
        self.statistics.unknown_count += is_unknown
        return is_unknown

    def observe_external_step(
        self, step: LiftedStep, amount: int | None = None, terminated: bool | None = None
    ) -> bool:
        """As `observe_step`, and check the reward and `terminated` against the domain."""
        compiled_domain, domain = self.model.compiled_domain, self.model.domain
        state = State(compiled_domain, step.before)
        if terminated is not None and (step.after.goal or not terminated):
            self.check_termination(State(compiled_domain, step.after), terminated, step.source)
        is_unknown = self.observe_step(step, state)
        # A reward may depend on the goal, and a state without one does not say whether it holds.
        if amount is None or not self.checks_rewards or (terminated and not step.after.goal):
            return is_unknown
        outcome = Simulator(self.model.live_transition_model, state).step(step.action)
        if outcome and match_reward(amount, [outcome.amount]) != outcome.amount:
            self.statistics.misprediction_count += 1
            actual, expected = (build_reward_effect(n).name for n in (amount, outcome.amount))
            raise MismatchError(
                f"{step.source}: {step.action.name} earned {actual}, but {domain.file} gives"
                f" {expected}; rewards of a relational domain are not learned, so declare them"
            )
        return is_unknown


def create_lifted_agent(
    initial_model: Model,
    predictor: str | None,
    learn_rewards: bool | None,
    statistics: TrainingStatistics | None,
) -> LiftedAgent:
    """An agent that trains a copy of `initial_model`."""
    assert isinstance(initial_model, LiftedModel)
    model = initial_model.copy_for_training(predictor, bool(learn_rewards))
    return LiftedAgent(model, statistics, checks_rewards=learn_rewards is None)
