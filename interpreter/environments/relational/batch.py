"""The states of any number of relational environments. Each has its own simulator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from random import Random
from typing import Any

import numpy as np

from doo.dsl.ir.domain import Action, Objects
from doo.interpreter.compiler.memory import get_address
from doo.interpreter.environments.arena import check_memory
from doo.interpreter.environments.batch import SEED_MODULUS, Array, BaseBatch
from doo.interpreter.environments.errors import build_failed_step_error, build_invalid_action_error
from doo.interpreter.environments.relational.observations_native import (
    EpisodeBinding,
    apply_bound_action,
    observe_state,
)
from doo.interpreter.environments.relational.template import RelationalTemplate
from doo.interpreter.formats.goal_data import encode_objects_with_goal
from doo.interpreter.formats.plain_data import PlainObjects
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.step_native import CONTINUE, GOAL, TERMINAL, apply_action

SIMULATOR_STATE_COPIES = 6  # a simulator's memory, in multiples of its state's


class RelationalBatch(BaseBatch):
    template: RelationalTemplate

    def __init__(
        self, template: RelationalTemplate, env_count: int, step_limit: int | None
    ) -> None:
        (entry_count,), action_count = template.observation_layout.shape, len(template.action_names)
        largest = max((each for each, _ in template.universe.variants), key=lambda o: len(o.names))
        state_bytes = State(template.transition_model.compiled_domain, largest).cells.nbytes
        check_memory(
            env_count * (4 * entry_count + action_count + SIMULATOR_STATE_COPIES * state_bytes),
            f"{env_count:,} environments with {action_count:,} actions",
        )
        super().__init__(template, env_count, step_limit)
        self.observations = np.zeros((env_count, entry_count), np.int32)
        self.action_masks = np.zeros((env_count, action_count), np.int8)
        self.reward = 0  # of the last step of any environment
        self._addresses = [
            (get_address(observation), get_address(mask))
            for observation, mask in zip(self.observations, self.action_masks, strict=True)
        ]
        # By environment: its simulator, its binding and its initial state.
        self._episodes: dict[int, tuple[Simulator, EpisodeBinding, State]] = {}

    def __deepcopy__(self, memo: object) -> RelationalBatch:
        """A goal refers to the attributes of the shared domain, so it must not be copied."""
        return _restore_batch(*self.__reduce__()[1])

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        starts = {env: start.get_objects() for env, (*_, start) in self._episodes.items()}
        objects = {env: self.get_objects(env) for env in self._episodes}
        state = starts, objects, self.rng_states, self.elapsed_steps, self.flags
        return _restore_batch, (self.template, self.env_count, self.step_limit, *state)

    def reset_environments(self, mask: Array, output: Array | None = None) -> Array:
        for env in np.flatnonzero(mask).tolist():
            self._restart_episode(env)
        if output is None:
            return self.observations.copy()
        output[:] = self.observations
        return output

    def apply_seeds(self, seeds: Mapping[int, int]) -> Array:
        seeded = np.zeros(self.env_count, np.bool_)
        for env, seed in seeds.items():
            seeded[env], self.rng_states[env] = True, seed % SEED_MODULUS
            self._restart_episode(env, seed)
        return seeded

    def load_states(self, states: Iterable[tuple[int, Objects]]) -> None:
        for env, objects in states:
            self._load_state(env, *self.template.build_start(objects))

    def _restart_episode(self, env: int, seed: int | None = None) -> None:
        template, seed = self.template, int(self.rng_states[env]) if seed is None else seed
        if template.has_generator or len(template.problems) > 1:
            self.rng_states[env] = Random(f"next {seed}").getrandbits(64)
        self._load_state(env, *template.draw_start(seed))

    def _load_state(self, env: int, start: State, binding: EpisodeBinding) -> None:
        if env in self._episodes and self._episodes[env][2] is start:
            self._episodes[env][0].state.restore(start)
        else:
            simulator = Simulator(self.template.transition_model, start.copy())
            simulator.context.ground_actions = binding.ground_actions
            simulator.context.action_count = len(self.template.action_names)
            self._episodes[env] = simulator, binding, start
        self.elapsed_steps[env] = self.reward_units[env] = self.flags[:, env] = 0
        self._observe_state(env)

    def _observe_state(self, env: int) -> None:
        simulator, binding, _ = self._episodes[env]
        addresses = simulator.context.address, binding.address, *self._addresses[env]
        simulator.run_native(observe_state, *addresses)

    def step_environment(self, env: int, action: int) -> int:
        """Return CONTINUE, GOAL or TERMINAL. A step that raises leaves the state unchanged."""
        simulator, binding, _ = self._episodes[env]
        context = simulator.context
        result = simulator.run_native(apply_bound_action, context.address, binding.address, action)
        if result > TERMINAL:
            raise build_failed_step_error(simulator, result, self.format_location(env))
        self.reward = context.reward
        if context.change_length:
            self._observe_state(env)
        return result

    def step_unlisted_action(self, env: int, action: Action) -> int:
        """As `step_environment`, for a ground action that no reachable state allows."""
        simulator = Simulator(self.template.transition_model, self._episodes[env][0].state)
        address, index = simulator.context.address, simulator.load_action(action)
        if (result := simulator.run_native(apply_action, address, index)) > TERMINAL:
            raise build_failed_step_error(simulator, result, self.format_location(env))
        self.reward = simulator.context.reward
        return result

    def step_environments(self) -> Array:
        names, actions = self.template.action_names, self.actions.tolist()
        for env, action in enumerate(actions):
            if not 0 <= action < len(names):
                raise build_invalid_action_error(self.template, action, self.format_location(env))
        is_finished = self.flags[0] | self.flags[1]
        results, rewards = np.zeros((2, self.env_count), np.int64)
        for env in np.flatnonzero(~is_finished).tolist():
            results[env], rewards[env] = self.step_environment(env, actions[env]), self.reward
        self.reward_units[:] = rewards
        self.elapsed_steps += 1
        self.flags[0], self.flags[2] = results != CONTINUE, results == GOAL
        self.flags[1] = self.step_limit is not None and self.elapsed_steps >= self.step_limit
        return self.reset_environments(is_finished)

    def get_objects(self, env: int) -> Objects:
        return self._episodes[env][0].state.get_objects()

    def encode_objects(self, env: int) -> PlainObjects:
        return encode_objects_with_goal(self.template.domain, self.get_objects(env))

    def copy_state(self, env: int) -> State:
        return self._episodes[env][0].state.copy()


def _restore_batch(
    template: RelationalTemplate,
    env_count: int,
    step_limit: int | None,
    starts: Mapping[int, Objects],
    objects: Mapping[int, Objects],
    *arrays: Any,
) -> RelationalBatch:
    """Each state is built from its start, whose bounds it keeps."""
    batch = RelationalBatch(template, env_count, step_limit)
    for env, start in starts.items():
        state, binding = template.build_start(start)
        batch._load_state(env, state, binding)
        batch._episodes[env][0].state.assign_objects(objects[env])
        batch._observe_state(env)
    batch.rng_states[:], batch.elapsed_steps[:], batch.flags[:] = arrays
    return batch
