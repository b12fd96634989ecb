"""Learning by acting in a Gymnasium environment that doo did not compile."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from random import Random
from reprlib import repr as shorten
from typing import Any

from doo.dsl.ir.domain import Action, Domain, Objects
from doo.dsl.support.arguments import build_argument_error, check_type
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_count, format_list
from doo.interpreter.formats.plain_data import FieldError, parse_action, parse_reward, parse_state
from doo.interpreter.learning.agent import MAX_EXPLORATION_STATE_COUNT, Episode
from doo.interpreter.simulation.state import State
from doo.interpreter.training.checked_agent import ValidatingAgent, check_object_counts
from doo.interpreter.training.environment_check import ModelCheck

MAX_IDLE_RESETS = 200  # consecutive resets with no unknown step that end exploration
MAX_SEARCH_STATE_COUNT = MAX_EXPLORATION_STATE_COUNT // 20  # lower, since each reset searches
ObservationConverter = Callable[[Any], Mapping[str, object]]


class ExternalEnvironmentTrainer:
    def __init__(
        self,
        agent: ValidatingAgent,
        env: Any,
        to_objects: ObservationConverter,
        actions: Mapping[str, Any] | None,
        seed: int,
    ) -> None:
        _check_environment(env)
        check_type("to_objects", to_objects, Callable, "a function from an observation to objects")
        self.agent, self.env, self.to_objects = agent, env, to_objects
        self.domain = agent.model.domain
        self.actions = _build_action_map(self.domain, env, actions)
        self.name = env.spec.id if getattr(env, "spec", None) else "the environment"
        self._seed: int | None = seed
        self._rng, self._is_truncated = Random(seed), False

    def run_steps(self, random_step_count: int) -> Iterator[bool]:
        """Explore, then check the model: only known steps can show that a predicate is missing.

        Yields after each step whether it was unknown.
        """
        yield from self._explore_environment()
        version = self.agent.version
        check = ModelCheck(self.agent, self.start_episode, MAX_SEARCH_STATE_COUNT, self._rng)
        yield from check.run_steps(random_step_count)
        if self.agent.version != version:
            yield from self._explore_environment()

    def start_episode(self, seed: int | None = None) -> Episode | None:
        """Reset the environment, with `seed` if given. None if it starts in a final state."""
        if seed is not None:
            self._seed = seed
        return self._create_episode(self._reset_environment())

    def _explore_environment(self) -> Iterator[bool]:
        agent, statistics, idle_count = self.agent, self.agent.statistics, 0
        exhausted_starts: list[Objects] = []  # from which no unknown step is reachable
        while idle_count < (agent.max_idle_episodes or MAX_IDLE_RESETS):
            objects = self._reset_environment()
            step_count, informative_count = statistics.step_count, agent.informative_step_count
            if objects not in exhausted_starts:
                if episode := self._create_episode(objects):
                    yield from self.agent.explore_episode(episode, MAX_SEARCH_STATE_COUNT)
                if statistics.step_count == step_count:
                    exhausted_starts = [objects, *exhausted_starts[:MAX_IDLE_RESETS]]
                elif agent.discovers_predicates:  # a reselection creates new cells to explore
                    exhausted_starts.clear()
            idle_count = idle_count + 1 if agent.informative_step_count == informative_count else 0
            if idle_count and self._is_truncated:
                statistics.stop_reason = (
                    f"{self.name} truncates an episode before an unknown step is reached"
                )

    def _reset_environment(self) -> Objects:
        """Seed only the first reset, as the Gymnasium API specifies."""
        result, self._seed = self.env.reset(seed=self._seed), None
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise _build_api_error(f"env.reset() returned {shorten(result)}")
        self._is_truncated = False
        return self._convert_observation(result[0])

    def _create_episode(self, start: Objects) -> Episode | None:
        """Return None if `start` is a goal or terminal state."""
        agent, first_step = self.agent, self.agent.statistics.step_count
        state = State(agent.model.compiled_domain, start)
        if agent.is_final_state(state):
            return None
        agent.record_initial_state(start)

        def take_step(action: Action) -> tuple[int, bool]:
            result = self.env.step(self.actions[action])
            if not isinstance(result, tuple | list) or len(result) != 5:
                raise _build_api_error(f"env.step() returned {shorten(result)}")
            observation, reward, terminated, truncated, _ = result
            step = agent.statistics.step_count - first_step + 1
            location = f"{self.name}, step {step} of episode {agent.statistics.episode_count}"
            try:
                objects = self._convert_observation(observation)
                check_object_counts(state, objects, "to_objects(...)")
                amount = parse_reward(reward)
            except FieldError as error:
                raise UsageError(f"{location}: {error}") from None
            state.assign_objects(objects)
            agent.check_termination(state, bool(terminated), location)
            self._is_truncated = bool(truncated)
            return amount, self._is_truncated or bool(terminated)

        return Episode(self.name, state, take_step)

    def _convert_observation(self, observation: object) -> Objects:
        try:
            objects = self.to_objects(observation)
        except Exception as error:
            raise UsageError(
                f"to_objects({shorten(observation)}) raised {type(error).__name__}: {error}"
            ) from error
        return parse_state(self.domain, objects, "to_objects(...)")


def _check_environment(env: Any) -> None:
    if isinstance(env, type) or not all(callable(getattr(env, n, None)) for n in ("reset", "step")):
        raise build_argument_error("env", env, "one Gymnasium environment")
    if hasattr(env, "num_envs"):
        raise build_argument_error("env", env, "a single environment, without `num_envs`")
    try:
        inspect.signature(env.reset).bind(seed=0)
    except TypeError:
        raise _build_api_error("env.reset() does not accept seed=") from None


def _build_api_error(cause: str) -> UsageError:
    return UsageError(
        f"{cause}, but env must follow the Gymnasium API: reset(seed=) returns (observation, info)"
        " and step(action) returns (observation, reward, terminated, truncated, info);"
        " wrap an old `gym` environment in shimmy.GymV21CompatibilityV0(env=env)"
    )


def _build_action_map(
    domain: Domain, env: Any, values_by_name: Mapping[str, Any] | None
) -> dict[Action, Any]:
    """Map each of the domain's actions to its argument for `env.step`."""
    from gymnasium.spaces import Discrete

    space, action_count = getattr(env, "action_space", "no action_space"), len(domain.actions)
    if values_by_name is not None:
        check_type(
            "actions", values_by_name, Mapping, "a dict from action names to values for env.step"
        )
        values = {parse_action(domain, name): value for name, value in values_by_name.items()}
        if missing := [action.name for action in domain.actions if action not in values]:
            raise UsageError(f"`actions` lacks {format_list(missing)}")
        for action, value in values.items():
            # Other spaces reject values, such as lists, that `step` accepts.
            if isinstance(space, Discrete) and value not in space:
                name = f"actions[{action.name!r}]"
                raise build_argument_error(name, value, f"in the action space {space}")
        return values
    if not isinstance(space, Discrete) or space.n != action_count:
        example = domain.actions[0].name if action_count else "Name"
        raise UsageError(
            f"{domain.file} has {format_count(action_count, 'action')}, and the environment has"
            f' {space}: map each action to a value, as in actions={{"{example}": 0, ...}}'
        )
    return {action: int(space.start) + action.index for action in domain.actions}
