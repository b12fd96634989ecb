"""The states that a search has generated, packed into a hash set."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, get_address, grow_array, make_array
from doo.interpreter.compiler.state_native import WORK
from doo.interpreter.planning import state_store_native as native
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.state_packing import BitRanges, StatePacking, guess_bit_ranges
from doo.interpreter.simulation import step_native
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

if TYPE_CHECKING:
    from doo.interpreter.planning.relational.task import RelationalTask

INITIAL_CAPACITY = 512


class SearchSpace:
    """Serves one problem: every start has the same objects and the same immutable values."""

    def __init__(
        self,
        transition_model: TransitionModel,
        state: State,
        bit_ranges: BitRanges | None = None,
        projected_class: str = "",
    ) -> None:
        self.transition_model, self.start = transition_model, state
        self.simulator = Simulator(transition_model, state.copy())
        self.state = self.simulator.state
        self.actions: Sequence[Action] = transition_model.domain.actions
        self.projected_class = projected_class
        self.task: RelationalTask | None = None
        if transition_model.domain.is_relational:
            self._ground()
        self._pack(bit_ranges)

    def _ground(self) -> None:
        from doo.interpreter.planning.relational.task import RelationalTask

        self.task = RelationalTask(self.simulator)
        self.actions = self.task.actions

    def _pack(self, bit_ranges: BitRanges | None = None) -> None:
        self._mutable_attributes = self.transition_model.rules.mutable_attributes
        if self.task:
            packing: StatePacking = self.task.create_packing(bit_ranges)
        else:
            if bit_ranges is None:
                bit_ranges = guess_bit_ranges(self.state, self._mutable_attributes)
            packing = StatePacking(self.state, bit_ranges, self.projected_class)
        self.packing, field_at = packing, allocate_zeros("i", self.state.rows_end)
        for at in range(0, len(packing.fields), native.FIELD_SIZE):
            field_at[packing.fields[at + native.ROW] + packing.fields[at + native.OFFSET]] = at
        self.states = native.StateStore(
            context=self.simulator.context,
            fields=make_array("q", packing.fields),
            fields_end=len(packing.fields),
            field_at=field_at,
            groups=make_array("q", packing.groups),
            words=packing.words,
        )
        if self.task:
            self.task.attach_index(self.states)
        else:
            self.states.candidates = make_array("i", range(len(self.actions)))
            self.states.candidate_count = len(self.actions)
        self.allocate_keys(self.states.candidate_count)

    def allocate_keys(self, count: int) -> None:
        self.states.key_count = max(1, count)
        self.states.key = allocate_zeros("q", self.states.words * self.states.key_count)

    def fork(self) -> SearchSpace:
        """Return a space that shares all but its stored states. Call `restart` before use."""
        clone = copy(self)
        clone.states = self.states.copy()
        return clone

    def restart(self) -> None:
        """Discard every state but `start`."""
        self.state.restore(self.start)
        if self.task and not self.task.is_valid_for(self.start):
            self.simulator = Simulator(self.transition_model, self.state)
            self._ground()
            self._pack()
        elif self._mutable_attributes != self.transition_model.rules.mutable_attributes:
            self._pack()
        self.clear()
        self.state.cells[WORK] = 0
        ending = self.simulator.run_native(
            step_native.check_termination, self.simulator.context.address
        )
        while not self.add_start(ending):
            self.widen_field()
            self.clear()

    def clear(self) -> None:
        states = self.states
        states.count = states.cursor = states.expanded = 0
        states.capacity = max(INITIAL_CAPACITY // states.words, 4)
        states.stored = allocate_zeros("q", states.capacity * (native.KEY + states.words))
        states.slots = allocate_zeros("q", 1 << (2 * states.capacity - 1).bit_length())
        states.slot_mask = len(states.slots) - 1

    def add_start(self, flags: int = 0) -> bool:
        """Store `self.state` with no parent. False if a value does not fit its field."""
        return compile_function(native.add_start)(self.states.address, flags) == native.DONE

    def widen_field(self) -> None:
        """After FIELD_OVERFLOW, widen the field for the value. Stored states are lost."""
        attribute = self.packing.attributes[self.states.overflow_field // native.FIELD_SIZE]
        bit_range = self.packing.bit_ranges[attribute].widen_to(self.states.overflow_value)
        self._pack(self.packing.bit_ranges | {attribute: bit_range})

    def grow_storage(
        self, limits: SearchLimits, bytes_per_state: int = 0, extra_bytes: int = 0
    ) -> None:
        """Grow the store. `bytes_per_state` and `extra_bytes` count the caller's own arrays."""
        states = self.states
        limits.check_states(states.count)
        width = native.KEY + states.words
        factor = 4 if states.capacity < 1 << 17 else 2
        capacity, slots = factor * states.capacity, factor * len(states.slots)
        limits.reserve_memory(
            self, capacity * (8 * width + bytes_per_state) + 8 * slots + extra_bytes
        )
        states.stored = grow_array(states.stored, capacity * width)
        old, states.slots = states.slots, allocate_zeros("q", slots)
        states.capacity, states.slot_mask = capacity, slots - 1
        compile_function(native.rehash_slots)(states.address, get_address(old), len(old))

    def load_state(self, index: int) -> State:
        """Unpack a stored state into `self.state`. Interchangeable objects may be permuted."""
        self.states.is_loaded = False
        compile_function(native.load_state)(self.states.address, index)
        return self.state

    def get_cost(self, index: int) -> int:
        return self.states.stored[index * (native.KEY + self.states.words) + native.COST]

    def get_link(self, index: int) -> int:
        return self.states.stored[index * (native.KEY + self.states.words) + native.LINK]

    def extract_path(self, index: int) -> list[Action]:
        """Return the actions that lead from the start to a stored state."""
        return [self.actions[action] for action in self.extract_action_indexes(index)]

    def extract_action_indexes(self, index: int) -> list[int]:
        actions = []
        while index:
            link = self.get_link(index)
            actions.append(link >> native.ACTION_SHIFT & native.ACTION_MASK)
            index = link >> native.PARENT_SHIFT
        return actions[::-1]
