"""Bidirectional greedy search over an object graph, where every walk of the core can be undone.

It reads only the graph's tables. Its moves are then turned into actions by the transition model,
so an inexact graph can lose a plan but never gives a wrong one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import Record, allocate_zeros
from doo.interpreter.planning import graph_search_native as native
from doo.interpreter.planning.novelty_native import TABLE_BITS, NoveltyTable
from doo.interpreter.planning.object_graph import GraphTables, Move
from doo.interpreter.planning.object_graph_native import MOVE_SIZE
from doo.interpreter.planning.priority_queue import ENTRY_BYTES, create_queues, grow_queues
from doo.interpreter.planning.priority_queue_native import PriorityQueues
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import (
    ACTION_MASK,
    ACTION_SHIFT,
    DONE,
    PARENT_SHIFT,
    PAUSED,
    StateStore,
)


class GraphStoreSearch(Search):
    """Its keys are a square and a bit for each value. `states.key` starts as `values`."""

    def __init__(
        self,
        space: SearchSpace,
        function: Callable[..., int],
        record: Record,
        queues: PriorityQueues,
        tables: GraphTables,
        values: Sequence[int],
    ) -> None:
        space = SearchSpace(space.transition_model, space.start)
        super().__init__(space, function, record)
        self._queues, self._move_count = queues, len(tables.moves)
        words = 2 + (tables.graph.database.value_count >> 6)
        bits = sum(1 << 64 + value for value in values)
        key = memoryview(bytearray(bits.to_bytes(8 * words, "little"))).cast("q")
        space.states = StateStore(context=space.simulator.context, words=words, key=key)
        space.clear()

    def reserve_roots(self, limits: SearchLimits, count: int) -> None:
        while self.space.states.capacity <= count:
            self.space.grow_storage(limits)
        grow_queues(self._queues, 3 * count + 256)

    def grow_arrays(self, limits: SearchLimits) -> None:
        if self.space.states.count + self._move_count >= self.space.states.capacity:
            self.space.grow_storage(limits)
        else:
            limits.reserve_memory(self, 2 * ENTRY_BYTES * self._queues.capacity)
            grow_queues(self._queues, 2 * self._queues.capacity)

    def list_steps_to_root(self, index: int) -> list[int]:
        steps = []
        while (parent := (link := self.space.get_link(index)) >> PARENT_SHIFT) != index:
            steps.append(link >> ACTION_SHIFT & ACTION_MASK)
            index = parent
        return steps


class GraphSearch(GraphStoreSearch):
    def __init__(
        self, space: SearchSpace, tables: GraphTables, limits: SearchLimits, is_backward: bool
    ) -> None:
        self.moves = sorted(move.reverse() if is_backward else move for move in tables.moves)
        start, goal = tables.initial_values, tables.goal_values
        if is_backward:
            start, goal = goal, start
        queues = create_queues(native.FIRST_CELL + native.CELL_COUNT)
        self.record = native.GraphSearchRecord(
            graph=tables.create_graph(self.moves, start, goal),
            is_backward=is_backward,
            queues=queues,
            novelty=NoveltyTable(bits=allocate_zeros("q", 1 << TABLE_BITS - 6)),
            candidates=allocate_zeros("i", 2 * len(self.moves)),
            move_count=len(self.moves),
            last_state=-1,
        )
        super().__init__(space, native.search_graph, self.record, queues, tables, start)
        self.reserve_roots(limits, tables.graph.floor_count)
        core_square = 0 if is_backward else tables.initial_core_square
        compile_function(native.add_roots)(
            self.space.states.address, self.record.address, core_square
        )

    def list_moves_to_root(self, index: int) -> list[Move]:
        return [self.moves[step // MOVE_SIZE] for step in self.list_steps_to_root(index)]


class BidirectionalSearch:
    """It searches backward too if the goal fixes every object's value."""

    def __init__(self, space: SearchSpace, tables: GraphTables, limits: SearchLimits) -> None:
        self.space, self.tables = space, tables
        directions = [False, True][: 1 + tables.has_fixed_goal]
        self.searches = [GraphSearch(space, tables, limits, direction) for direction in directions]
        for search, opposite in zip(self.searches, reversed(self.searches), strict=True):
            empty = StateStore(slots=allocate_zeros("q", 1))
            search.record.opposite = empty if opposite is search else opposite.space.states
        self._open_searches = list(self.searches)

    def run(self, limits: SearchLimits, turn: int) -> int:
        for search in list(self._open_searches):
            if search.run(limits, search.space.states.expanded + turn) == DONE:
                if search.record.last_state >= 0 or search is self.searches[0]:
                    return DONE
                self._open_searches.remove(search)
        return PAUSED

    def get_actions(self) -> list[Action] | None:
        for search in self.searches:
            if search.record.last_state >= 0:
                ends = [search.record.last_state, search.record.opposite_state]
                forward_end, backward_end = ends[:: -1 if search.record.is_backward else 1]
                moves = self.searches[0].list_moves_to_root(forward_end)[::-1]
                if backward_end >= 0:
                    moves += map(Move.reverse, self.searches[1].list_moves_to_root(backward_end))
                return convert_moves(self.space, self.tables, moves)
        return None


def convert_moves(
    space: SearchSpace, tables: GraphTables, moves: Sequence[Move]
) -> list[Action] | None:
    """Insert a shortest walk before each move."""
    actions: list[int] = []
    squares, square = tables.graph.squares, tables.initial_core_square
    occupied = {squares[value] for value in tables.initial_values}
    for move in moves:
        paths: dict[int, list[int]] = {square: []}
        queue = [square]
        for source in queue:
            if move.core_square in paths:
                break
            for target, action in tables.neighbours[source].items():
                if target not in paths and target not in occupied:
                    paths[target] = [*paths[source], action]
                    queue.append(target)
        if move.core_square not in paths:
            return None
        actions += [*paths[move.core_square], move.action]
        occupied.remove(squares[move.value])
        occupied.add(squares[move.new_value])
        square = move.new_core_square
    return [space.actions[action] for action in actions]
