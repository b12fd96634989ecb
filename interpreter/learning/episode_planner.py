"""Plans for `doo.Agent`, with searches that are set up once for many states."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NoReturn

from doo.dsl.ir.domain import Action, Objects
from doo.dsl.support.errors import DooError
from doo.interpreter.learning.agent import ActionPlanner, Episode, RMaxAgent
from doo.interpreter.planning.planner import find_best_actions, find_plan
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_result import NoBestPlanError
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.state import State

MAX_BLIND_STATE_COUNT = 5_000
PLAN_TIME_LIMIT = 60.0  # seconds for one search


class EpisodePlanner:
    """Serves one version of the learner's model, and the states that `accepts_state` accepts."""

    def __init__(self, learner: RMaxAgent, name: str, state: State, max_state_count: int) -> None:
        self._learner, self._name, self._state = learner, name, state
        self._version, self._max_state_count = learner.version, max_state_count
        # A search space treats objects with equal immutable values as interchangeable.
        mutable = learner.model.live_transition_model.rules.mutable_attributes
        self._immutable_values = {
            attribute: bytes(state.get_column(attribute))
            for name in {attribute.class_name for attribute in mutable} & state.rows.keys()
            for attribute in state.compiled_domain.domain.classes[name].attributes
            if len(state.rows[name]) > 1 and attribute not in mutable
        }
        self._space: SearchSpace | None = None

    def accepts_state(self, state: State) -> bool:
        """Ground actions depend on the start, so a relational state always needs new searches."""
        return (
            state is self._state
            and not state.layout
            and self._learner.version == self._version
            and all(bytes(state.get_column(a)) == v for a, v in self._immutable_values.items())
        )

    @cached_property
    def find_path_to_unknown(self) -> ActionPlanner:
        episode = Episode(self._name, self._state, _reject_step)
        return self._learner.create_exploration_planner(episode, self._max_state_count)

    def find_known_plan(self, objects: Objects) -> Sequence[Action]:
        """A small blind search comes first, since it has far less set-up than the full planner."""
        model, start = self._learner.get_learned_model(), self._state
        transition_model = model.live_transition_model
        if model.compiled_domain is not start.compiled_domain:  # discovery extends the domain
            start, self._space = State(model.compiled_domain, objects), None
        with suppress(SearchLimitError, NoBestPlanError):
            self._space = self._space or SearchSpace(transition_model, start)
            limits = SearchLimits(states=MAX_BLIND_STATE_COUNT)
            return find_best_actions(self._space, limits).actions or []
        start = State(model.compiled_domain, objects)  # with the bounds of these objects
        plan = find_plan(transition_model, start, SearchLimits(PLAN_TIME_LIMIT))
        if plan.status in ("limit", "unbounded"):
            raise DooError(f"select_action found no plan: {plan.reason}")
        return plan.steps


def _reject_step(action: Action) -> NoReturn:
    raise AssertionError("a planner takes no step")
