"""`doo.Agent`: the learner behind a plain-data interface, for the caller's own loop."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from random import Random
from typing import Any, SupportsFloat

from doo.dsl.ir.domain import Action, Domain, Objects, require_grid_features
from doo.dsl.support.arguments import build_argument_error, check_integer, check_type
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath
from doo.interpreter.api.inputs import check_model, resolve_domain, resolve_model
from doo.interpreter.formats.plain_data import parse_action, parse_reward
from doo.interpreter.formats.state_parser import IncrementalStateParser
from doo.interpreter.learning.agent import EpisodeController, TrainingStatistics
from doo.interpreter.learning.episode_planner import EpisodePlanner
from doo.interpreter.learning.model import Model, create_model
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.step_native import CHANGE_SIZE
from doo.interpreter.training.checked_agent import check_object_counts
from doo.interpreter.training.external_environment import MAX_SEARCH_STATE_COUNT
from doo.interpreter.training.sources import create_validating_agent

MAX_CACHED_OBJECTS = 500_000  # summed over the states that key the plan cache
SOURCE_NAME = "observe_transition"  # names the source of a step in error messages
_parse_float_reward = lru_cache(maxsize=256)(parse_reward)


class Agent:
    """Explores while an unknown step is reachable, then follows a best plan of its model.

    It resumes from a copy of `model`. With `learn_rewards=None`, rewards are learned if the domain
    gives none, and checked otherwise. `seed` fixes the actions of states that have no plan.
    With `discover`, it selects its own predicates, as `doo.learn` does.
    """

    domain: Domain

    def __new__(cls, domain: Any = None, *arguments: object, **options: object) -> Agent:
        """A relational domain gets a subclass, whose actions are names."""
        if cls is not Agent or domain is None:
            return object.__new__(cls)
        domain, agent_class = resolve_domain(domain), cls
        if domain.is_relational:
            from doo.interpreter.api.relational_agent import RelationalAgent

            agent_class = RelationalAgent
        agent = object.__new__(agent_class)
        agent.domain = domain
        return agent

    def __init__(
        self,
        domain: Domain | FilePath,
        *,
        seed: int = 0,
        predictor: str | None = None,
        model: Model | FilePath | None = None,
        learn_rewards: bool | None = None,
        discover: bool = False,
    ) -> None:
        seed = check_integer("seed", seed)
        check_type("predictor", predictor, str | None, "a predictor name")
        check_type("learn_rewards", learn_rewards, bool | None, "True, False or None")
        check_type("discover", discover, bool, "True or False")
        self.domain = domain = vars(self).get("domain") or resolve_domain(domain)
        if not domain.actions:
            raise UsageError(f"{domain.file} has no actions")
        initial_model = create_model(domain)
        if model is not None:
            initial_model = resolve_model(model, domain, learn_rewards)
            if not initial_model.discovery:  # discovery corrects a wrong model
                check_model(initial_model, [p for p in domain.problems if p.role == "train"], seed)
        self.action_names = tuple(action.name for action in domain.actions)
        self.is_exploring = True  # whether the last selected action leads to an unknown step
        self._learner = create_validating_agent(
            domain, initial_model, predictor, learn_rewards, discover=discover
        )
        self._compiled_domain = self._learner.model.compiled_domain
        self._learn_rewards, self._rng = learn_rewards, Random(seed)
        self._prepare_episodes()

    def _prepare_episodes(self) -> None:
        require_grid_features(self.domain, "a subclass of `doo.Agent`")
        compiled = self._compiled_domain
        self._class_layouts = [
            (name, compiled.blocks[name], [compiled.offsets[a] for a in cls.attributes])
            for name, cls in compiled.domain.classes.items()
        ]
        self._parser = IncrementalStateParser(self.domain)
        self._objects: Objects | None = None  # of the controller's state; None between episodes
        self._controller: EpisodeController
        self._successor: Simulator  # holds each next state while it is checked and learned from
        self._loaded_objects: Objects = {}  # of the successor state
        self._object_counts: list[int] | None = None
        self._explore = True
        self._planner: EpisodePlanner | None = None
        self._plan_cache: dict[object, list[Action]] = {}
        self._plan_cache_version, self._cached_object_count = -1, 0

    @property
    def model(self) -> Model:
        """What has been learned so far."""
        return self._learner.get_learned_model()

    @property
    def statistics(self) -> TrainingStatistics:
        return self._learner.statistics

    def select_action(self, objects: Mapping[str, object], explore: bool = True) -> int:
        """An index into `action_names`. With `explore=False`, only known steps are planned over."""
        parsed = self._parser.parse_state(objects, "objects")
        if parsed != self._objects and not self._skip_unobserved_step(parsed):
            self._start_episode(parsed)
        if explore is not self._explore:
            check_type("explore", explore, bool, "True or False")
            self._explore = explore
            self._controller.pending_actions.clear()
        action = self._controller.select_action(self._get_plan)
        return action.index if action else self._rng.randrange(len(self.action_names))

    def observe_transition(
        self,
        objects: Mapping[str, object],
        action: Action | str | int,
        next_objects: Mapping[str, object],
        reward: SupportsFloat,
        terminated: bool,
    ) -> bool:
        """Learn from any transition, selected or not. Return whether it was unknown."""
        before = self._parser.parse_state(objects, "objects")
        after = self._parser.parse_state(next_objects, "next_objects")
        actions = self.domain.actions
        if type(action) is int and 0 <= action < len(actions):
            ground_action = actions[action]
        else:
            ground_action = parse_action(self.domain, action)
        amount = _parse_float_reward(reward) if type(reward) is float else parse_reward(reward)
        if getattr(terminated, "ndim", 0) or terminated not in (False, True):
            raise build_argument_error("terminated", terminated, "True or False")
        if before != self._objects:
            self._start_episode(before)
        controller, state = self._controller, self._successor.state
        self._objects = None  # after an exception, the next call starts an episode
        if controller.step_count and self._confirm_step(ground_action, after, amount, terminated):
            self._objects = None if terminated else after
            return False
        self._load_objects(after)
        if not controller.step_count:
            self._learner.record_initial_state(before)
        controller.count_step()
        if bool(self._successor.check_termination()) != terminated:
            self._learner.check_termination(state, bool(terminated), controller.format_location())
        is_unknown = controller.observe_transition(ground_action, state, amount)
        self._objects = None if terminated else after
        return is_unknown

    def _confirm_step(self, action: Action, after: Objects, amount: int, terminated: bool) -> bool:
        """Take the step if the model predicts it exactly, which costs less than loading `after`."""
        learner, controller, state = self._learner, self._controller, self._successor.state
        if learner.discovers_predicates or state.layout or type(amount) is not int:
            return False
        with suppress(OutOfRangeError):
            outcome = self._successor.step(action)
            if (
                outcome
                and (outcome.amount, bool(outcome.ending)) == (amount, terminated)
                and self._matches_successor(after)
            ):
                learner.count_transition(controller.simulator.state, action, state, amount)
                controller.count_step()
                controller.observe_transition(action, state, amount, learn=False)
                self._loaded_objects = after
                return True
        state.restore(controller.simulator.state)
        return False

    def _matches_successor(self, objects: Objects) -> bool:
        """Compare each class that the caller or the last step has changed."""
        context, state = self._successor.context, self._successor.state
        changed_blocks = context.changes[: context.change_length : CHANGE_SIZE].tolist()
        for name, block, offsets in self._class_layouts:
            rows = objects[name]
            if rows is not self._loaded_objects.get(name) or block in changed_blocks:
                cells, starts = state.cells, state.rows[name]
                if len(rows) != len(starts):
                    return False
                for start, row in zip(starts, rows):  # noqa: B905
                    for offset, value in zip(offsets, row):  # noqa: B905
                        if cells[start + offset] != value:
                            return False
        return True

    def __reduce__(self) -> tuple[object, ...]:
        """Native buffers cannot be copied, so a copy is rebuilt from the model."""
        return _restore_agent, (self.domain, self.model, self._learn_rewards, self._rng)

    def _start_episode(self, objects: Objects) -> None:
        """Building a state costs several steps, so it is reused if the object counts are equal."""
        counts = [len(rows) for rows in objects.values()]
        if counts == self._object_counts:
            self._load_objects(objects)
            self._controller.restart_episode(self._successor.state)
        else:
            state = State(self._compiled_domain, objects)
            self._controller = EpisodeController(self._learner, SOURCE_NAME, state)
            self._successor = Simulator(self._controller.simulator.transition_model, state)
            self._object_counts, self._loaded_objects = counts, objects
        self._objects = objects

    def _load_objects(self, objects: Objects) -> None:
        """Assign to the successor state each class that differs from its last value."""
        state, loaded, changed = self._successor.state, self._loaded_objects, {}
        for name, rows in objects.items():
            if rows is not loaded.get(name):
                changed[name] = rows
        check_object_counts(state, changed, "next_objects")
        state.assign_objects(changed)
        self._loaded_objects = objects

    def _skip_unobserved_step(self, objects: Objects) -> bool:
        """Keep the plan if its next step leads to `objects`, as when the caller only evaluates."""
        if self._objects is None or not (pending := self._controller.pending_actions):
            return False
        self._objects, self._loaded_objects, state = None, {}, self._successor.state
        if not self._successor.step(pending[0]) or state.get_objects() != objects:
            return False
        self._controller.observe_transition(pending[0], state, None, learn=False)
        self._objects = objects
        return True

    def _get_plan(self, state: State) -> list[Action]:
        assert self._objects is not None
        version = self._learner.version
        if version != self._plan_cache_version or self._cached_object_count > MAX_CACHED_OBJECTS:
            self._plan_cache, self._plan_cache_version, self._cached_object_count = {}, version, 0
        key = self._explore, *map(tuple, self._objects.values())
        if (actions := self._plan_cache.get(key)) is not None:
            self.is_exploring = False
            return actions
        actions, self.is_exploring = self._find_plan(state, self._objects)
        # Under discovery, a step can stop being worth exploring with no change of version.
        if not self.is_exploring:
            self._plan_cache[key] = actions
            self._cached_object_count += sum(map(len, self._objects.values()))
        return actions

    def _find_plan(self, state: State, objects: Objects) -> tuple[list[Action], bool]:
        """The actions, and whether they end with an unknown step."""
        if self._successor.check_termination():
            return [], False
        if not (self._planner and self._planner.accepts_state(state)):
            self._planner = EpisodePlanner(
                self._learner, SOURCE_NAME, state, MAX_SEARCH_STATE_COUNT
            )
        if self._explore and (actions := self._planner.find_path_to_unknown(state)):
            return actions, True
        steps = self._planner.find_known_plan(objects)
        return [self.domain.actions[action.index] for action in steps], False


def _restore_agent(domain: Domain, model: Model, learn_rewards: bool | None, rng: Random) -> Agent:
    agent = Agent(domain, model=model, learn_rewards=learn_rewards)
    agent._rng.setstate(rng.getstate())
    return agent
