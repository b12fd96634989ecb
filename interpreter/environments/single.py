"""One environment."""

from __future__ import annotations

from functools import cached_property
from operator import index as convert_to_index
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import get_address
from doo.interpreter.environments.batch import REWARD_SCALE, Array
from doo.interpreter.environments.batch_native import step_single
from doo.interpreter.environments.common import (
    METADATA,
    EnvironmentMixin,
    check_options,
    check_seed,
    parse_reset_options,
)
from doo.interpreter.environments.configuration import BaseTemplate
from doo.interpreter.environments.errors import build_invalid_action_error
from doo.interpreter.environments.initial_states_native import MAX_INT64
from doo.interpreter.formats.plain_data import PlainObjects
from doo.interpreter.simulation.step_native import CONTINUE, GOAL, TERMINAL


class Env(EnvironmentMixin, gymnasium.Env[Array, np.integer[Any] | int]):
    """A domain as a Gymnasium environment. `doo.make_env` makes one."""

    metadata = METADATA
    _batch: Any
    _context: Any  # holds the last step's `reward`

    def __init__(
        self, template: BaseTemplate, step_limit: int | None, render_mode: str | None
    ) -> None:
        super().__init__(self._batch_type(template, 1, None), render_mode)
        self.action_space = Discrete(len(self.action_names))
        self._step_limit, self._remaining_steps = step_limit or MAX_INT64, 0
        self._valid_action_count = 0  # all or, outside an episode, none: one test covers both
        self._result = CONTINUE
        self._observation = np.zeros(
            template.observation_layout.shape, template.observation_layout.dtype
        )
        self._bind_native_addresses()

    @cached_property
    def observation_space(self) -> Box:  # type: ignore[override]
        return self._single_observation_space

    def _bind_native_addresses(self) -> None:
        """Cache the function and the addresses that every step uses."""
        self._step, self._context = compile_function(step_single), self._batch.context
        self._record, self._out = self._batch.record.address, get_address(self._observation)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_step", "_context", "_record", "_out"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._observation = self._observation.copy()  # an unpickled array may be read-only
        self._bind_native_addresses()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        starts = (
            {}
            if options is None
            else parse_reset_options(self._batch.template, check_options(options))
        )
        super().reset(seed=check_seed(seed))
        self._valid_action_count, seeds = 0, self._take_new_seeds()
        observation = self._reset_batch(
            self._batch.full_mask, {0: seeds[0]} if seeds else {}, starts
        )[0]
        self._valid_action_count = len(self.action_names)
        self._remaining_steps = self._step_limit
        if self.render_mode == "human":
            self.render()
        return observation, {"is_success": False}

    def step(
        self, action: np.integer[Any] | int
    ) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        try:
            action_index = convert_to_index(action)
        except TypeError:
            raise build_invalid_action_error(self._batch.template, action) from None
        if not 0 <= action_index < self._valid_action_count:
            return self._step_outside_episode(action_index)
        result = self._step(self._record, action_index, self._out)
        if result:
            result = self._finish_step(result, action_index)
        self._remaining_steps = remaining_steps = self._remaining_steps - 1
        if self.render_mode == "human":
            self.render()
        reward, info = self._context.reward / REWARD_SCALE, {"is_success": result == GOAL}
        return self._observation.copy(), reward, result != CONTINUE, remaining_steps <= 0, info

    def _finish_step(self, result: int, action: int) -> int:
        """Finish a step that ends the episode, or that a learned table must grow for."""
        if result > TERMINAL:
            result = self._batch.simulator.run_native(step_single, self._record, action, self._out)
        if result > TERMINAL:
            raise self._batch.build_error(result, 0, action)
        if result:
            self._result, self._valid_action_count = result, 0
        return result

    def _step_outside_episode(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(self.action_names):
            raise build_invalid_action_error(self._batch.template, action)
        self._require_start("step")
        gymnasium.logger.warn("the episode has terminated, so step() does nothing; call reset()")
        info = {"is_success": self._result == GOAL}
        return self._observation.copy(), 0.0, True, self._remaining_steps <= 0, info

    def render(self) -> Any:
        frames = self._render_frames()
        return frames[0] if frames else None

    def objects(self) -> PlainObjects:
        """The whole state: for each class, the attributes of each object."""
        return self._get_objects(0)
