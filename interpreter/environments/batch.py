"""The state of any number of environments, and the native calls that change it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doo.dsl.ir.domain import REWARD_UNIT, Objects, Value
from doo.dsl.support.errors import DooError
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, get_address, make_array
from doo.interpreter.compiler.state_native import END, FIRST, STRIDE
from doo.interpreter.environments import batch_native as native
from doo.interpreter.environments.arena import check_memory
from doo.interpreter.environments.configuration import BaseTemplate, EnvironmentTemplate
from doo.interpreter.environments.errors import (
    build_invalid_action_error,
    build_placement_error,
    build_step_error,
)
from doo.interpreter.environments.initial_states_native import MAX_INT64, InitialStateSampler
from doo.interpreter.formats.plain_data import PlainObjects, encode_objects
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State

Array = NDArray[Any]
SEED_MODULUS = 2**64
BYTES_PER_ENV = 48  # in addition to its region of the arena
MAX_CACHED_BYTES = 1 << 15  # of each class's cells, in the cache of plain data
REWARD_SCALE = float(REWARD_UNIT)


class BaseBatch(ABC):
    def __init__(self, template: BaseTemplate, env_count: int, step_limit: int | None) -> None:
        self.template, self.env_count, self.step_limit = template, env_count, step_limit
        self.rng_states = np.zeros(env_count, np.uint64)
        self.actions, self.reward_units, self.elapsed_steps = np.zeros((3, env_count), np.int64)
        self.flags = np.zeros((3, env_count), np.bool_)  # terminated, truncated, succeeded
        self.full_mask = np.ones(env_count, np.bool_)

    def format_location(self, env: int) -> str:
        return f" in environment {env}" if self.env_count > 1 else ""

    @abstractmethod
    def reset_environments(self, mask: Array, output: Array | None = None) -> Array:
        """Reset the environments in `mask`. `output` holds the others' observations."""

    @abstractmethod
    def apply_seeds(self, seeds: Mapping[int, int]) -> Array:
        """Seed environments by index. Returns a mask of those that also got an initial state."""

    @abstractmethod
    def load_states(self, states: Iterable[tuple[int, Objects]]) -> None:
        """Start an episode in each indexed environment. The objects must fit the template."""

    @abstractmethod
    def step_environments(self) -> Array:
        """Apply `actions`; an environment whose episode has ended is reset instead."""

    @abstractmethod
    def encode_objects(self, env: int) -> PlainObjects:
        """The state as plain data."""

    @abstractmethod
    def copy_state(self, env: int) -> State:
        """A copy for rendering."""


class EnvironmentBatch(BaseBatch):
    template: EnvironmentTemplate

    def __init__(
        self, template: EnvironmentTemplate, env_count: int, step_limit: int | None
    ) -> None:
        domain, arena, layout = template.domain, template.arena, template.observation_layout
        byte_count = 4 * arena.count_cells(env_count) + env_count * (
            layout.byte_count + BYTES_PER_ENV
        )
        check_memory(byte_count, f"{env_count:,} environments with observations of {layout.shape}")
        super().__init__(template, env_count, step_limit)
        self.cells = arena.allocate_cells(env_count)

        # `largest_state` sizes the context's change buffer for any step. The context then operates
        # on the arena.
        self.simulator = Simulator(template.transition_model, template.largest_state)
        self.context = self.simulator.context
        self.context.state = self.cells.data
        self.encoder = template.encoder.copy()  # it records faults, so copies cannot share it
        sampler = InitialStateSampler(
            script=template.script.words,
            start=template.script.start,
            class_count=len(domain.classes),
            block_ends=allocate_zeros("i", arena.spare_block + 1),
        )
        self.record = native.BatchRecord(
            context=self.context,
            sampler=sampler,
            encoder=self.encoder,
            env_count=env_count,
            own_layout=make_array("q", arena.own_layout),
            own_class_count=len(arena.own_layout) // native.OWN_SIZE,
            varied_blocks=make_array("q", arena.varied_blocks),
            varied_class_count=len(arena.varied_blocks),
            prefetch_row_offset=arena.prefetch_row_offset,
            step_limit=min(step_limit or MAX_INT64, MAX_INT64),
            actions=self.actions,
            reward_units=self.reward_units,
            elapsed_steps=self.elapsed_steps,
            rng_states=self.rng_states,
            terminated=self.flags[0],
            truncated=self.flags[1],
            succeeded=self.flags[2],
            order=allocate_zeros("i", env_count),
            buckets=allocate_zeros("i", native.BUCKET_COUNT),
        )
        self._encoded_classes: dict[str, dict[bytes, list[dict[str, Value]]]] = defaultdict(dict)
        self._shape = (env_count, *layout.shape)

    def __reduce__(self) -> tuple[object, ...]:
        state = self.cells, self.rng_states, self.elapsed_steps, self.flags
        return EnvironmentBatch, (self.template, self.env_count, self.step_limit), state

    def __setstate__(self, state: tuple[Array, ...]) -> None:
        self.cells[:], self.rng_states[:], self.elapsed_steps[:], self.flags[:] = state

    def reset_environments(self, mask: Array, output: Array | None = None) -> Array:
        self.record.cursor = 0
        return self._run_native(native.reset_range, output, get_address(mask), output is None)

    def apply_seeds(self, seeds: Mapping[int, int]) -> Array:
        seeded = np.zeros(self.env_count, np.bool_)
        seeded[list(seeds)] = True
        self.rng_states[list(seeds)] = np.array(
            [s % SEED_MODULUS for s in seeds.values()], np.uint64
        )
        compile_function(native.seed_generators)(self.record.address, get_address(seeded))
        if not self.template.has_generator:
            return np.zeros_like(seeded)
        self.load_states((env, self.template.draw_initial_state(s)) for env, s in seeds.items())
        return seeded

    def load_states(self, states: Iterable[tuple[int, Objects]]) -> None:
        template, sampler = self.template, self.record.sampler
        restart_one = compile_function(native.restart_environment)
        try:
            sampler.start = 0
            for env, objects in states:
                sampler.script = memoryview(template.script.encode_state(objects))
                restart_one(self.record.address, env)
        finally:
            sampler.script, sampler.start = memoryview(template.script.words), template.script.start

    def step_environments(self) -> Array:
        self.record.cursor = -1
        return self._run_native(native.step_range, None)

    def _run_native(
        self, function: Callable[..., int], output: Array | None, *arguments: int
    ) -> Array:
        out = (
            np.empty(self._shape, self.template.observation_layout.dtype)
            if output is None
            else output
        )
        self.encoder.fault = 0
        record, address, end = self.record.address, get_address(out), 0
        while end < self.env_count:
            end = min(end + self.template.envs_per_call, self.env_count)
            result = native.PAUSED
            while result == native.PAUSED:
                self.context.work = 0
                result = self.simulator.run_native(function, record, *arguments, end, address)
            if result:
                env = self.record.failed_env
                raise self.build_error(result, env, int(self.actions[env]))
            if self.encoder.fault:
                raise self.template.observation_layout.take_fault(self.encoder)
        return out

    def build_error(self, result: int, env: int, action: int) -> DooError:
        domain = self.template.domain
        location = self.format_location(env)
        if result == native.UNOBSERVABLE:
            return self.template.observation_layout.take_fault(self.encoder)
        if result == native.PLACEMENT_FAILED:
            return build_placement_error(
                self.template.script.placements[self.record.failed_placement]
            )
        if result == native.INVALID_ACTION:
            return build_invalid_action_error(self.template, action, location)
        simulator = Simulator(self.simulator.transition_model, self.get_objects(env))
        return build_step_error(simulator, domain.actions[action], location)

    def get_objects(self, env: int) -> Objects:
        compile_function(native.select_environment)(self.record.address, env)
        return {name: self._read_rows(name) for name in self.template.domain.classes}

    def encode_objects(self, env: int) -> PlainObjects:
        """The state as plain data. A class whose cells have recurred is copied, not decoded."""
        template, cells, objects = self.template, self.context.state, {}
        compile_function(native.select_environment)(self.record.address, env)
        for name, block in template.compiled_domain.blocks.items():
            content = cells[cells[block + FIRST] : cells[block + END]].tobytes()
            cache = self._encoded_classes[name]
            if (encoded := cache.get(content)) is None:
                if len(cache) * len(content) > MAX_CACHED_BYTES:
                    cache.clear()
                rows = {name: self._read_rows(name)}
                encoded = cache[content] = encode_objects(template.domain, rows)[name]
            objects[name] = list(map(dict.copy, encoded))
        return objects

    def _read_rows(self, name: str) -> list[tuple[int, ...]]:
        """The objects of one class in the selected environment."""
        compiled_domain, cells = self.template.compiled_domain, self.context.state
        block = cells[compiled_domain.blocks[name] :]
        first, end, stride = block[FIRST], block[END], block[STRIDE]
        columns = [
            cells[first + compiled_domain.offsets[attribute] : end : stride].tolist()
            for attribute in compiled_domain.domain.classes[name].attributes
        ]
        return list(zip(*columns, strict=True)) if columns else [()] * ((end - first) // stride)

    def copy_state(self, env: int) -> State:
        """A copy for rendering. Its bounds cover all initial states, so frames have one size."""
        state = State(self.template.compiled_domain, self.get_objects(env))
        if (box := self.template.summary.box).width:
            state.bounds = box
        return state
