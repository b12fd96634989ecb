"""`Env` and `VectorEnv` with `info["action_mask"]`."""

from __future__ import annotations

from typing import Any

import numpy as np

from doo.dsl.ir.domain import Action
from doo.interpreter.environments.batch import Array
from doo.interpreter.environments.relational.batch import RelationalBatch
from doo.interpreter.environments.single import Env
from doo.interpreter.environments.vector import Infos, VectorEnv
from doo.interpreter.formats.plain_data import parse_action


class RelationalEnv(Env):
    _batch_type = RelationalBatch
    _batch: RelationalBatch
    _unlisted_action: Action | None = None  # during a step by such a name

    def _bind_native_addresses(self) -> None:
        batch = self._batch
        self._step = self._apply_action
        self._context, self._observation = batch, batch.observations[0]
        self._record = self._out = 0

    def _apply_action(self, _record: int, index: int, _out: int) -> int:
        if self._unlisted_action:
            return self._batch.step_unlisted_action(0, self._unlisted_action)
        return self._batch.step_environment(0, index)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, Infos]:
        observation, info = super().reset(seed=seed, options=options)
        return observation, info | {"action_mask": self._batch.action_masks[0].copy()}

    def step(self, action: np.integer[Any] | int | str) -> tuple[Array, float, bool, bool, Infos]:
        """`action` may also be the name of any well-typed ground action, as `doo.Agent` gives."""
        if isinstance(action, str):
            self._require_start("step")
            indexes = self._batch.template.action_indexes
            if action not in indexes:
                ground_action = parse_action(self.domain, action, self._batch.get_objects(0))
                action = ground_action.name
                self._unlisted_action = None if action in indexes else ground_action
            action = indexes.get(action, 0)
        try:
            transition = super().step(action)
        finally:
            self._unlisted_action = None
        transition[-1]["action_mask"] = self._batch.action_masks[0].copy()
        return transition


class RelationalVectorEnv(VectorEnv):
    _batch_type = RelationalBatch
    _batch: RelationalBatch

    def _add_extra_infos(self, infos: Infos, mask: Array) -> Infos:
        action_masks = self._batch.action_masks * mask[:, None]
        return infos | {"action_mask": action_masks, "_action_mask": mask.copy()}
