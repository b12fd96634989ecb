"""The code that `Env` and `VectorEnv` share: names, seeding, reset options and rendering."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property, partial
from random import Random
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import logger
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.support.arguments import build_argument_error, check_integer, check_type
from doo.dsl.support.errors import UsageError
from doo.interpreter.environments.batch import SEED_MODULUS, Array, BaseBatch, EnvironmentBatch
from doo.interpreter.environments.configuration import LAYOUT_HINT, BaseTemplate
from doo.interpreter.environments.errors import ResetNeededError
from doo.interpreter.formats.plain_data import PlainObjects
from doo.interpreter.rendering import require_pillow

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}

InitialState = Objects | Problem


def check_seed(seed: object) -> int | None:
    return None if seed is None else check_integer("seed", seed, 0)


def check_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    check_type("options", options, Mapping | None, "a dict")
    return dict(options or {})


class EnvironmentMixin:
    _batch_type: Any = EnvironmentBatch

    if TYPE_CHECKING:  # inherited from Gymnasium's classes
        spec: EnvSpec | None

        @property
        def np_random(self) -> np.random.Generator: ...
        @np_random.setter
        def np_random(self, value: np.random.Generator) -> None: ...
        @property
        def np_random_seed(self) -> Any: ...

    def __init__(self, batch: BaseBatch, render_mode: str | None) -> None:
        if render_mode is not None and render_mode not in METADATA["render_modes"]:
            modes = ", ".join(METADATA["render_modes"])
            raise build_argument_error("render_mode", render_mode, f"one of {modes}")
        self.render_mode = render_mode
        self.metadata = deepcopy(METADATA)  # Gymnasium's vectors write to it
        self.action_names = batch.template.action_names
        self._batch, self._is_started = batch, False
        self._seed_generator: np.random.Generator | None = None

    @property
    def domain(self) -> Domain:
        return self._batch.template.domain

    @property
    def observation_names(self) -> tuple[str, ...]:
        """The name of each entry of an observation, or of each channel of a grid."""
        return self._batch.template.observation_layout.names

    def __copy__(self) -> Self:
        """A shallow copy would share the native buffers, so every copy is deep."""
        return deepcopy(self)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        memo[id(self.spec)] = self.spec  # it may hold a whole domain
        clone.__setstate__(deepcopy(self.__getstate__(), memo))
        return clone

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def _take_new_seeds(self) -> range | None:
        """A seed for each environment, if Gymnasium's generator has changed since the last call.

        Environment i gets the seed plus i, as in Gymnasium's own vector environments.
        """
        if self.np_random is self._seed_generator:
            return None
        self._seed_generator, seed = self.np_random, self.np_random_seed
        if seed < 0:  # the user has set a generator
            seed = int(self.np_random.integers(SEED_MODULUS, dtype=np.uint64))
        return range(seed, seed + self._batch.env_count)

    def _reset_batch(
        self, mask: Array, seeds: Mapping[int, int], initial_states: Mapping[int, InitialState]
    ) -> Array:
        self._is_started = False
        observations = self._batch.reset_environments(
            mask & ~self._batch.apply_seeds(seeds) if seeds else mask
        )
        if chosen := {env: start for env, start in initial_states.items() if mask[env]}:
            observations = self._load_initial_states(chosen, seeds)
        self._is_started = True
        return observations

    def _load_initial_states(
        self, initial_states: Mapping[int, InitialState], seeds: Mapping[int, int]
    ) -> Array:
        """Replace the states of a reset. That reset has advanced each environment's generator."""
        batch = self._batch
        batch.load_states(
            (env, start.sample_objects(Random(seeds.get(env, int(batch.rng_states[env])))))
            if isinstance(start, Problem)
            else (env, start)
            for env, start in initial_states.items()
        )
        observations = batch.reset_environments(~batch.full_mask)
        for env, start in initial_states.items():
            if not isinstance(start, Problem):
                self._check_observation(observations[env])
        return observations

    def _check_observation(self, observation: Array) -> None:
        space = self._single_observation_space
        if len(outside := np.argwhere((observation < space.low) | (observation > space.high))):
            index = tuple(outside[0])
            raise UsageError(
                f"objects: {self.observation_names[index[0]]} is {observation[index]}, outside the"
                f" observation space's {space.low[index]}..{space.high[index]}; {LAYOUT_HINT}"
            )

    @cached_property
    def _single_observation_space(self) -> Box:
        """Built on first use, since its bounds take an analysis of the rules."""
        return self._batch.template.observation_layout.build_space()

    def _require_start(self, method: str) -> None:
        if not self._is_started:
            raise ResetNeededError(f"no episode is under way: call reset() before {method}()")

    def _get_objects(self, env: int) -> PlainObjects:
        self._require_start("objects")
        return self._batch.encode_objects(env)

    def _render_frames(self) -> tuple[Any, ...] | None:
        """A frame of each environment. The "human" mode prints them, so it needs no display."""
        if self.render_mode is None:
            logger.warn('render() draws nothing unless you pass a render_mode, such as "ansi"')
            return None
        self._require_start("render")
        states = map(self._batch.copy_state, range(self._batch.env_count))
        if self.render_mode == "rgb_array":
            require_pillow()
            from doo.interpreter.rendering.images import draw_picture

            return tuple(np.array(draw_picture(state)) for state in states)
        from doo.interpreter.rendering.text import draw_text

        texts = tuple(map(draw_text, states))
        if self.render_mode == "ansi":
            return texts
        print(*texts, sep="\n\n", end="\n\n", flush=True)
        return None


def parse_reset_options(
    template: BaseTemplate, options: Mapping[str, Any], env_count: int | None = None
) -> dict[int, InitialState]:
    """The chosen initial states, by environment index. `env_count` is None for a single one."""
    for name in options:
        if name not in ("objects", "level"):
            raise UsageError(f"reset() has no option {name!r}; it takes 'objects' or 'level'")
    given = {name: value for name, value in options.items() if value is not None}
    if not given:
        return {}
    if len(given) > 1:
        raise UsageError("reset() takes the option 'objects' or 'level', not both")
    ((name, value),) = given.items()
    parse_option = template.parse_objects if name == "objects" else partial(_parse_level, template)
    if env_count is None or not (isinstance(value, list | tuple | range) or np.ndim(value)):
        return dict.fromkeys(range(env_count or 1), parse_option(value, name))
    if len(value) != env_count:
        raise build_argument_error(name, value, f"one value, or a list of {env_count}")
    return {
        env: parse_option(item, f"{name}[{env}]")
        for env, item in enumerate(value)
        if item is not None
    }


def _parse_level(template: BaseTemplate, value: object, field: str) -> InitialState:
    if (number := check_integer(field, value, 1)) > len(template.problems):
        expected = f"at most {len(template.problems):,}, the number of levels or problems"
        raise build_argument_error(field, value, expected)
    return template.problems[number - 1]
