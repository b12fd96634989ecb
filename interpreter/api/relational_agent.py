"""`doo.Agent` in a relational domain, where an action is a name such as "Stack(a, b)"."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from random import Random
from typing import Any, SupportsFloat

from doo.dsl.ir.domain import Action
from doo.dsl.ir.relational import RelationalObjects, bind_action
from doo.dsl.support.arguments import build_argument_error, check_type
from doo.dsl.support.errors import UsageError
from doo.interpreter.api.agent import SOURCE_NAME, Agent
from doo.interpreter.formats.lifted_steps import parse_successor
from doo.interpreter.formats.plain_data import parse_reward
from doo.interpreter.formats.relational_data import parse_ground_action, parse_relational_state
from doo.interpreter.learning.episode_planner import PLAN_TIME_LIMIT
from doo.interpreter.learning.lifted.exploration import UnknownStepSearch
from doo.interpreter.learning.lifted.model import LiftedStep
from doo.interpreter.planning.planner import find_plan
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training.lifted_agent import LiftedAgent

MAX_EXPLORATION_STATE_COUNT = 2_000
MAX_PLAN_STATE_COUNT = 200_000  # after which the search settles for its best plan so far


class RelationalAgent(Agent):
    _learner: LiftedAgent

    def _prepare_episodes(self) -> None:
        self._pending_actions: deque[Action] = deque()
        self._plan_key: object = None  # the state and settings that the next action is for
        self._next_objects: RelationalObjects | None = None  # of the last observed step

    def select_action(self, objects: Mapping[str, object], explore: bool = True) -> Any:
        """The name of a ground action. With `explore=False`, only known steps are planned over."""
        check_type("explore", explore, bool, "True or False")
        state = State(
            self._compiled_domain, parse_relational_state(self.domain, objects, "objects")
        )
        if not self._pending_actions or self._plan_key != self._build_key(state, explore):
            self._pending_actions = deque(self._find_actions(state, explore))
        action = self._pending_actions.popleft()
        # After any other outcome than the predicted one, the next call plans again.
        Simulator(self._learner.model.live_transition_model, state).step(action)
        self._plan_key = self._build_key(state, explore)
        return action.name

    def observe_transition(
        self,
        objects: Mapping[str, object],
        action: Action | str | int,
        next_objects: Mapping[str, object],
        reward: SupportsFloat,
        terminated: bool,
        applicable: bool | None = None,
    ) -> bool:
        """`applicable` says whether the action succeeded, which matters if nothing changed."""
        check_type("applicable", applicable, bool | None, "True, False or None")
        if getattr(terminated, "ndim", 0) or terminated not in (False, True):
            raise build_argument_error("terminated", terminated, "True or False")
        before = parse_relational_state(self.domain, objects, "objects")
        after = parse_successor(self.domain, before, next_objects, "next_objects")
        if applicable is False and before != after:
            raise UsageError("`applicable` is False, but `next_objects` differs from `objects`")
        ground_action, amount = (
            parse_ground_action(self.domain, before, action),
            parse_reward(reward),
        )
        self.statistics.episode_count += before != self._next_objects
        self._next_objects = None if terminated else after
        source = f"{SOURCE_NAME}, step {self.statistics.step_count + 1}"
        step = LiftedStep(before, ground_action, after, applicable, source)
        return self._learner.observe_external_step(step, amount, bool(terminated))

    def _build_key(self, state: State, explore: bool) -> object:
        return state.get_objects(), list(state.names), state.goal, explore, self._learner.version

    def _find_actions(self, state: State, explore: bool) -> list[Action]:
        model = self._learner.model
        actions: list[Action] = []
        if explore:
            actions += (
                UnknownStepSearch(model, state).find_path(MAX_EXPLORATION_STATE_COUNT).actions
            )
        self.is_exploring = bool(actions)
        if not actions:
            table = model.build_planning_model(state.goal)
            limits = SearchLimits(PLAN_TIME_LIMIT, states=MAX_PLAN_STATE_COUNT)
            actions += find_plan(table, state, limits).steps
        return actions or [_draw_action(state, self._rng)]


def _draw_action(state: State, rng: Random) -> Action:
    assert state.layout
    id_ranges = state.layout.id_ranges
    schemas = [
        action
        for action in state.compiled_domain.domain.actions
        if all(id_ranges[parameter.object_class.name] for parameter in action.parameters)
    ]
    if not schemas:
        raise UsageError("`objects` lacks an object for some parameter of every action")
    schema = rng.choice(schemas)
    ids = [rng.choice(id_ranges[parameter.object_class.name]) for parameter in schema.parameters]
    return bind_action(schema, ids, state.names)
