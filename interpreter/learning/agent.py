"""The R-max agent: it plans on the learned model and gives unknown transitions maximum value."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from doo.dsl.ir.domain import Action
from doo.dsl.ir.expressions import Feature
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_count
from doo.interpreter.learning.advice import format_learn_rewards
from doo.interpreter.learning.effect_learner import EffectLearner, RefutedError
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.planner import find_best_actions
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State

# The limit of a search for unknown steps. It is divided by the number of words in a state.
MAX_EXPLORATION_STATE_COUNT = 1_000_000
INITIAL_SEARCH_STATE_COUNT = 2_000  # searched before checking `Model.is_complete`
# Called with each transition's state, action, next state and reward amount.
TransitionListener = Callable[[State, Action, State, int], None]
# Returns the actions to take from a state. An empty list stops the episode.
ActionPlanner = Callable[[State], list[Action]]

MAX_CANDIDATE_COUNT = 32  # only this many nearest unknown steps are scored
MAX_EXTRA_DEPTH = 2  # search depth beyond the nearest unknown step


class Episode(NamedTuple):
    """The agent's whole interface to the environment. The episode must not have ended."""

    name: str
    state: State  # the observed state, which `take_step` updates in place
    take_step: Callable[[Action], tuple[int, bool]]  # returns (reward amount, is_done)
    was_applicable: Callable[[], bool | None] = lambda: None  # whether the last step succeeded


@dataclass
class TrainingStatistics:
    episode_count: int = 0
    step_count: int = 0
    unknown_count: int = 0  # steps taken on an unknown prediction
    misprediction_count: int = 0
    stop_reason: str = ""  # the limit, if any, that stopped a search for unknowns

    def __str__(self) -> str:
        steps = format_count(self.step_count, "step")
        return f"episode {self.episode_count:,}: {steps}, {self.unknown_count:,} unknown"

    def to_json(self) -> dict[str, object]:
        """The counters under their documented keys in `doo learn --json`."""
        return {
            "episodes": self.episode_count,
            "steps": self.step_count,
            "unknown": self.unknown_count,
            "wrong": self.misprediction_count,
            "cut_short": self.stop_reason,
        }


class RMaxAgent:
    discovers_predicates = False
    max_idle_episodes: int | None = None  # overrides a training loop's own limit

    def __init__(self, model: Model, statistics: TrainingStatistics | None = None) -> None:
        self.model = model
        self.statistics = statistics or TrainingStatistics()
        self.listeners: list[TransitionListener] = []
        self._initial_plan_cache: dict[tuple[int, float | None, bytes], list[Action]] = {}

    @property
    def version(self) -> int:
        """Increases whenever a prediction may have changed."""
        return self.model.version

    @property
    def informative_step_count(self) -> int:
        """The number of steps that the agent has learned from."""
        return self.statistics.unknown_count

    def get_learned_model(self) -> Model:
        return self.model

    def explore_episode(
        self, episode: Episode, max_state_count: int = MAX_EXPLORATION_STATE_COUNT
    ) -> Iterator[bool]:
        """Take unknown steps until none is reachable. Yields whether each step was unknown."""
        planner = self.create_exploration_planner(episode, max_state_count)
        return self.follow_plans(episode, planner, learn=True)

    def create_exploration_planner(self, episode: Episode, max_state_count: int) -> ActionPlanner:
        """Return a planner whose plans end with an unknown step."""
        search = BreadthFirstSearch(
            SearchSpace(self.model.live_transition_model, episode.state),
            max_unknown_count=MAX_CANDIDATE_COUNT,
        )

        def find_path_to_unknown(state: State) -> list[Action]:
            for word_limit in min(INITIAL_SEARCH_STATE_COUNT, max_state_count), max_state_count:
                limit = ""
                try:
                    states = max(word_limit // search.space.states.words, 1)
                    search.search(SearchLimits(states=states), state, MAX_EXTRA_DEPTH)
                except SearchLimitError as error:
                    limit = f"in {episode.name}, {error}"
                if search.list_unknown_steps():
                    state_index, action = _select_most_informative_step(self.model, search)
                    self._check_learnable(search.space, state_index, action)
                    return [*search.space.extract_path(state_index), action]
                if not limit or self.model.is_complete():
                    return []
            self.statistics.stop_reason = limit
            return []

        return find_path_to_unknown

    def _check_learnable(self, space: SearchSpace, state_index: int, action: Action) -> None:
        """Reject a reward that the file leaves unknown: exploration would not terminate."""
        if self.model.learns_rewards:
            return
        space.load_state(state_index)
        space.simulator.step(action)
        if space.simulator.get_failure_location()[1] is None:
            raise UsageError(
                f"{self.model.domain.file} leaves a reward of {action.name} unknown;"
                f" give it, or pass {format_learn_rewards(True)}"
            )

    def pursue_goal(
        self, episode: Episode, learn: bool = True, memory_limit_mb: float | None = None
    ) -> Iterator[bool]:
        """Follow optimistic plans to the goal. Yields whether each step was unknown.

        It stops early if the goal is unreachable under the model.
        """
        space = SearchSpace(self.model.live_transition_model, episode.state)

        def find_optimistic_plan(state: State) -> list[Action]:
            space.start = state
            limits = SearchLimits(None, memory_limit_mb)
            return find_best_actions(space, limits, optimistic=True).actions or []

        # The first plan depends only on the initial state and the model's version.
        key = self.model.version, memory_limit_mb, episode.state.cells.tobytes()
        if key not in self._initial_plan_cache:
            self._initial_plan_cache = {key: find_optimistic_plan(episode.state)}
        initial_plans = [self._initial_plan_cache[key]]
        return self.follow_plans(
            episode,
            lambda state: initial_plans.pop() if initial_plans else find_optimistic_plan(state),
            learn,
        )

    def observe_transition(
        self,
        before: Simulator,
        action: Action,
        after: State,
        amount: int | None,
        source: Callable[[], str],
    ) -> bool:
        """Call `Model.observe_transition`, and update the statistics."""
        self.count_transition(before.state, action, after, amount)
        try:
            unknown = self.model.observe_transition(before, action, after, amount, source)
        except RefutedError as error:
            self.statistics.misprediction_count += error.wrong_prediction
            self.statistics.unknown_count += not error.wrong_prediction
            raise
        self.statistics.unknown_count += unknown
        return unknown

    def count_transition(
        self, before: State, action: Action, after: State, amount: int | None
    ) -> None:
        self.statistics.step_count += 1
        for listener in self.listeners:
            listener(before, action, after, amount or 0)

    def follow_plans(self, episode: Episode, plan: ActionPlanner, learn: bool) -> Iterator[bool]:
        """The agent-environment loop. Yields whether each step was unknown."""
        controller = EpisodeController(self, episode.name, episode.state)
        while action := controller.select_action(plan):
            controller.count_step(learn)
            amount, is_done = episode.take_step(action)
            yield controller.observe_transition(action, episode.state, amount, learn)
            if is_done:
                return


class EpisodeController:
    """An agent's current state and plan. `follow_plans` and `doo.Agent` both step through it."""

    def __init__(self, agent: RMaxAgent, name: str, start: State) -> None:
        self.agent, self.name, self.step_count = agent, name, 0
        self.simulator = Simulator(agent.model.live_transition_model, start.copy())
        self.pending_actions: deque[Action] = deque()

    def restart_episode(self, start: State) -> None:
        """`start` must have the layout of the current state."""
        self.step_count = 0
        self.pending_actions.clear()
        self.simulator.state.restore(start)

    def select_action(self, plan: ActionPlanner) -> Action | None:
        """The next action of the current plan, or of a new one. None if `plan` finds none."""
        if not self.pending_actions:
            self.pending_actions.extend(plan(self.simulator.state))
        return self.pending_actions[0] if self.pending_actions else None

    def count_step(self, learn: bool = True) -> None:
        """Call before each step. An episode counts from its first step."""
        self.agent.statistics.episode_count += learn and not self.step_count
        self.step_count += 1

    def observe_transition(
        self, action: Action, after: State, amount: int | None, learn: bool = True
    ) -> bool:
        """Move to `after`, and return whether the step was unknown."""
        agent, pending, version = self.agent, self.pending_actions, self.agent.version
        is_unknown = learn and agent.observe_transition(
            self.simulator, action, after, amount, self.format_location
        )
        self.simulator.state.restore(after)
        if pending and (pending.popleft() is not action or agent.version != version):
            pending.clear()
        return is_unknown

    def format_location(self) -> str:
        episode_count = self.agent.statistics.episode_count
        return f"{self.name}, step {self.step_count} of episode {episode_count}"


def _select_most_informative_step(model: Model, search: BreadthFirstSearch) -> tuple[int, Action]:
    """The unknown step with the highest estimated information gain per step of its path."""
    candidates, space = search.list_unknown_steps(), search.space
    predictor = PREDICTORS[model.predictor]
    signatures: dict[tuple[int, str, tuple[Feature, ...]], set[int]] = {}

    @cache
    def get_unresolved_learners(action: Action) -> list[EffectLearner]:
        return [
            learner for learner in model.get_effect_learners(action) if not learner.is_invariant
        ]

    @cache
    def compute_information_gain(learner: EffectLearner, signature: int) -> int:
        known = len(learner.get_possible_effects(predictor, signature)) == 1
        return 0 if known else _count_eliminated_predicates(learner, signature)

    def compute_gain_per_step(candidate: tuple[int, Action]) -> float:
        (state_index, action), gain = candidate, 0
        state = space.load_state(state_index)
        for learner in get_unresolved_learners(action):
            hypothesis = learner.hypothesis
            assert hypothesis.attribute
            key = state_index, hypothesis.attribute.class_name, hypothesis.features
            if key not in signatures:
                signatures[key] = set(model.compute_signatures(hypothesis, state, state))
            gain += sum(
                compute_information_gain(learner, signature) for signature in signatures[key]
            )
        return max(gain, 1) / (space.get_cost(state_index) + 1)

    return max(candidates, key=compute_gain_per_step) if len(candidates) > 1 else candidates[0]


def _count_eliminated_predicates(learner: EffectLearner, signature: int) -> int:
    """The number of bits that the nearest cube would drop to cover `signature`, or else 1."""
    space = learner.consistent_spaces[0]
    if space.points:
        return 1
    mismatches = {effect: (signature ^ bits) & mask for effect, (mask, bits) in space.cubes.items()}
    possible = (
        dropped for effect, dropped in mismatches.items() if space.can_drop_bits(effect, dropped)
    )
    return min(map(int.bit_count, possible), default=1)
