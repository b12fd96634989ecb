"""The driver of every search algorithm: it runs native code in slices, and grows its arrays."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic

from doo.interpreter.compiler.memory import Record
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import FIELD_OVERFLOW, FULL, PAUSED
from doo.interpreter.simulation.step_native import OUT_OF_RANGE

MAX_LISTED_STEPS = 12
SLICE_SECONDS = 0.01  # limits and SIGINT are checked between slices


class Search:
    """An algorithm is a native `function(state store, record)` and the methods that it overrides.

    The function returns PAUSED, FULL or FIELD_OVERFLOW whenever it can be resumed after that.
    """

    def __init__(self, space: SearchSpace, function: Callable[..., int], record: Record) -> None:
        self.space, self._function, self._record = space, function, record
        self._slice_size = 1

    def restart(self) -> None:
        """Discard every state but `space.start`."""
        self.space.restart()

    def grow_arrays(self, limits: SearchLimits) -> None:
        """Handle FULL."""
        self.space.grow_storage(limits)

    def recover_from_overflow(self) -> bool:
        """Handle FIELD_OVERFLOW, which loses the stored states. Return whether to continue."""
        self.space.widen_field()
        self.restart()
        return True

    def run(self, limits: SearchLimits, max_expansions: int | None = None) -> int:
        """Return the function's result, or PAUSED once `max_expansions` states are expanded."""
        while True:
            self.space.states.is_loaded = False
            result = self._run_slices(limits, max_expansions)
            if result == FULL:
                self.grow_arrays(limits)
            elif result != FIELD_OVERFLOW or not self.recover_from_overflow():
                return result

    def _run_slices(self, limits: SearchLimits, max_expansions: int | None) -> int:
        """The clock sizes the slices, but never decides where the search stops."""
        states, simulator = self.space.states, self.space.simulator
        end = limits.states if max_expansions is None else min(max_expansions, limits.states)
        while True:
            states.max_expansions = min(states.expanded + self._slice_size, end)
            start_time, simulator.context.work = monotonic(), 0
            result = simulator.run_native(self._function, states.address, self._record.address)
            if result == OUT_OF_RANGE:
                raise simulator.build_range_error(self._format_path())
            if result != PAUSED:
                return result
            limits.check_time(states.count)
            limits.check_states(states.expanded + 1)
            if states.expanded >= end:
                return result
            if (elapsed := monotonic() - start_time) < SLICE_SECONDS / 4:
                self._slice_size = min(self._slice_size * 4, limits.states)
            elif elapsed > SLICE_SECONDS * 4:
                self._slice_size = max(1, self._slice_size // 4)

    def _format_path(self) -> str:
        actions = self.space.extract_path(self.space.states.cursor)
        names = ", ".join(action.name for action in actions[-MAX_LISTED_STEPS:])
        if len(actions) > MAX_LISTED_STEPS:
            return f"after {len(actions):,} steps, which end with {names}"
        return f"after {names}" if names else "at the start"
