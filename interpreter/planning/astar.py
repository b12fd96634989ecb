"""A* over single steps, for rewards that have a cost model."""

from __future__ import annotations

from collections.abc import Callable

from doo.interpreter.compiler.jit import compile_function, get_function_address
from doo.interpreter.compiler.memory import Record, allocate_zeros, grow_array
from doo.interpreter.planning.astar_native import STASH_SIZE, AStarRecord, estimate_state, run_astar
from doo.interpreter.planning.cost_model import INFINITE_COST, CostModel
from doo.interpreter.planning.pattern_database_native import PatternDatabase
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_result import SearchResult
from doo.interpreter.planning.search_space import SearchSpace

ENTRY_BYTES = 8


class AStarSearch(Search):
    """`run` returns ABORTED if costs outgrow 64 bits."""

    def __init__(self, space: SearchSpace, costs: CostModel, optimistic: bool = False) -> None:
        self.record = AStarRecord(
            costs=costs,
            optimistic=optimistic,
            has_unknown_rewards=not space.transition_model.rewards.is_complete,
            work=allocate_zeros("q", 1),
            hashes=allocate_zeros("q", len(space.actions)),
            stash=allocate_zeros("i", STASH_SIZE * len(space.actions)),
        )
        super().__init__(space, run_astar, self.record)
        self.restart()

    def restart(self, heuristic: PatternDatabase | None = None) -> None:
        super().restart()
        record = self.record
        record.heuristic = heuristic or PatternDatabase()
        record.best_cost, record.best_state = INFINITE_COST, -1
        record.unknown_state, record.free_entry = -1, 0
        record.buckets, record.entries = allocate_zeros("q", 2), allocate_zeros("i", 2)
        self._grow_queue(256 + self.space.states.key_count)
        record.bucket_count = record.entry_count = 1
        record.buckets[1] = 2  # the first entry, which holds state 0
        if record.estimate_cost:
            record.buckets[0] = compile_function(estimate_state)(
                record.address, self.space.state.address
            )

    def use_estimator(self, function: Callable[..., int], estimator: Record) -> None:
        """Restart with `function(estimator, state, work)` as the heuristic."""
        self.record.estimate_cost, self.record.estimator = get_function_address(function), estimator
        self.restart()

    def grow_arrays(self, limits: SearchLimits) -> None:
        record, count = self.record, self.space.states.candidate_count
        if count > self.space.states.key_count:
            limits.reserve_memory(self, 16 * count * self.space.states.words)
            self.space.allocate_keys(2 * count)
        elif record.entry_count + count > record.entry_capacity:
            self._grow_queue(2 * record.entry_capacity)
        else:
            self.space.grow_storage(limits, extra_bytes=ENTRY_BYTES * record.entry_capacity)

    def get_lower_bound(self) -> int:
        """Return the minimum cost of a plan through an open state."""
        count = self.record.bucket_count
        return self.record.buckets[2 * count - 2] if count else INFINITE_COST

    def get_result(self) -> SearchResult:
        space, record, actions, unknown = self.space, self.record, None, None
        if record.unknown_state >= 0:
            unknown = [
                *space.extract_path(record.unknown_state),
                space.actions[record.unknown_action],
            ]
        if record.best_state >= 0:
            actions = [*space.extract_path(record.best_state), space.actions[record.best_action]]
        return SearchResult(actions, unknown)

    def _grow_queue(self, capacity: int) -> None:
        record = self.record
        record.entry_capacity = capacity
        record.entries = grow_array(record.entries, 2 * capacity + 2)
        record.buckets = grow_array(record.buckets, 2 * capacity + 2)
