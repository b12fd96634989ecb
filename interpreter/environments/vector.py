"""Many environments, stepped by one native call."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, Space
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from doo.dsl.support.arguments import build_argument_error, check_integer
from doo.dsl.support.errors import UsageError
from doo.interpreter.environments.batch import REWARD_SCALE, Array
from doo.interpreter.environments.common import (
    EnvironmentMixin,
    check_options,
    check_seed,
    parse_reset_options,
)
from doo.interpreter.environments.configuration import BaseTemplate
from doo.interpreter.environments.errors import InvalidActionError, ResetNeededError
from doo.interpreter.formats.plain_data import PlainObjects

Infos = dict[str, Any]


class VectorEnv(EnvironmentMixin, gymnasium.vector.VectorEnv[Array, Array, Array]):
    """A domain as a Gymnasium vector environment. `doo.make_vec_env` makes one."""

    def __init__(
        self,
        template: BaseTemplate,
        num_envs: int,
        step_limit: int | None,
        render_mode: str | None,
        autoreset_mode: AutoresetMode,
    ) -> None:
        super().__init__(self._batch_type(template, num_envs, step_limit), render_mode)
        self.num_envs, self.autoreset_mode = num_envs, autoreset_mode
        self.metadata["autoreset_mode"] = autoreset_mode
        self._seeds: Sequence[int] = ()  # of each environment; a range if one seed gave them all
        self.single_action_space = Discrete(len(self.action_names))
        self.action_space = batch_space(self.single_action_space, num_envs)

    @cached_property
    def single_observation_space(self) -> Space[Any]:  # type: ignore[override]
        return self._single_observation_space

    @property
    def np_random_seed(self) -> Any:
        """The `seed` that reproduces the episodes: a tuple if they were seeded separately."""
        if (
            isinstance(self._seeds, tuple)
            and self._seeds
            and self.np_random is self._seed_generator
        ):
            return self._seeds
        return super().np_random_seed

    @cached_property
    def observation_space(self) -> Space[Any]:  # type: ignore[override]
        """Built on first use, since it is four times the size of an observation."""
        return batch_space(self.single_observation_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, Infos]:
        options = check_options(options)
        reset_mask = self._check_reset_mask(options.pop("reset_mask", None))
        starts = parse_reset_options(self._batch.template, options, self.num_envs)
        observations = self._reset_batch(reset_mask, self._assign_seeds(seed, reset_mask), starts)
        if self.render_mode == "human":
            self.render()
        infos = {"is_success": np.zeros_like(reset_mask), "_is_success": reset_mask}
        return observations, self._add_extra_infos(infos, reset_mask)

    def _add_extra_infos(self, infos: Infos, mask: Array) -> Infos:
        """For a subclass's keys, which describe the current states of those in `mask`."""
        return infos

    def _check_reset_mask(self, mask: object) -> Array:
        if mask is None:
            return self._batch.full_mask.copy()
        mask_array = np.array(mask)
        if mask_array.shape != (self.num_envs,) or mask_array.dtype != np.bool_:
            raise UsageError(
                f"reset_mask must hold {self.num_envs} bools,"
                f" not {mask_array.dtype} of {mask_array.shape}"
            )
        if not self._is_started and not mask_array.all():
            raise ResetNeededError("reset every environment before you reset only some")
        return mask_array

    def _assign_seeds(self, seed: object, reset_mask: Array) -> dict[int, int]:
        """The new seeds of the chosen environments, by index."""
        explicit_seeds: list[int | None] = []
        if isinstance(seed, list | tuple | range) or np.ndim(seed):  # type: ignore[arg-type]
            explicit_seeds = list(map(check_seed, seed))  # type: ignore[call-overload]
            if len(explicit_seeds) != self.num_envs:
                raise build_argument_error("seed", seed, f"an integer or {self.num_envs} integers")
        else:
            super().reset(seed=check_seed(seed))
        derived_seeds = self._take_new_seeds()
        if not derived_seeds and not explicit_seeds:
            return {}
        indices = np.flatnonzero(reset_mask).tolist()
        seeds = {env: derived_seeds[env] for env in indices} if derived_seeds else {}
        seeds |= {
            env: env_seed
            for env, env_seed in enumerate(explicit_seeds)
            if env_seed is not None and reset_mask[env]
        }
        if derived_seeds and not explicit_seeds and reset_mask.all():
            self._seeds = derived_seeds
        else:
            previous = self._seeds or derived_seeds or ()
            self._seeds = tuple(seeds.get(env, old_seed) for env, old_seed in enumerate(previous))
        return seeds

    def step(self, actions: Array | Sequence[int]) -> tuple[Array, Array, Array, Array, Infos]:
        batch = self._batch
        self._require_start("step")
        batch.actions[:] = self._check_actions(actions)
        if self.autoreset_mode is AutoresetMode.DISABLED and batch.flags[:2].any():
            raise ResetNeededError(
                f"the episode of environment {batch.flags[:2].any(0).argmax()} is over; call"
                ' reset(options={"reset_mask": terminated | truncated})'
            )
        self._is_started = False  # a failed step leaves the batch partly stepped
        try:
            observations = batch.step_environments()
        except InvalidActionError:
            self._is_started = True
            raise
        flags, rewards = batch.flags.copy(), batch.reward_units / REWARD_SCALE
        terminated, truncated = flags[0], flags[1]
        infos: Infos = {"is_success": flags[2], "_is_success": batch.full_mask.copy()}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and flags[:2].any():
            self._reset_finished_episodes(terminated | truncated, observations, infos)
        self._is_started = True
        if self.render_mode == "human":
            self.render()
        return (
            observations,
            rewards,
            terminated,
            truncated,
            self._add_extra_infos(infos, batch.full_mask),
        )

    def _check_actions(self, actions: object) -> Array:
        try:
            action_array = np.asarray(actions)
        except ValueError:  # ragged
            action_array = np.asarray(actions, object)
        if action_array.shape != (self.num_envs,) or action_array.dtype.kind not in "iu":
            raise InvalidActionError(
                f"actions must be {self.num_envs} integers,"
                f" not {action_array.dtype} of {action_array.shape}"
            )
        return action_array

    def _reset_finished_episodes(self, finished: Array, observations: Array, infos: Infos) -> None:
        """Move the last observation and info of finished episodes to `infos`, and reset them."""
        final_observations = np.full(self.num_envs, None, object)
        final_observations[finished] = np.fromiter(observations[finished], object)
        last_info = {"is_success": infos["is_success"], "_is_success": finished.copy()}
        last_info = self._add_extra_infos(last_info, finished)
        infos |= {
            "final_obs": final_observations,
            "_final_obs": finished,
            "is_success": np.zeros_like(finished),
        }
        infos |= {"final_info": last_info, "_final_info": finished.copy()}
        self._batch.reset_environments(finished, output=observations)

    def render(self) -> tuple[Any, ...] | None:
        return self._render_frames()

    def objects(self, index: int) -> PlainObjects:
        """The whole state of one environment: for each class, the attributes of each object."""
        if not -self.num_envs <= check_integer("index", index) < self.num_envs:
            raise build_argument_error("index", index, f"below num_envs={self.num_envs}")
        return self._get_objects(range(self.num_envs)[index])
