"""Best-first search over macro steps, and the configurations that the planner runs."""

from __future__ import annotations

from typing import NamedTuple

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, make_array
from doo.interpreter.planning import best_first_native as native
from doo.interpreter.planning import successors_native
from doo.interpreter.planning.cost_model import INFINITE_COST, CostModel
from doo.interpreter.planning.novelty_native import TABLE_BITS, NoveltyTable
from doo.interpreter.planning.object_graph import GraphTables
from doo.interpreter.planning.object_graph_native import ObjectGraph
from doo.interpreter.planning.pattern_database_native import PatternDatabase
from doo.interpreter.planning.priority_queue import ENTRY_BYTES, create_queues, grow_queues
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_packing import StatePacking
from doo.interpreter.planning.state_store_native import ACTION_MASK, ACTION_SHIFT, PARENT_SHIFT

MAX_CORE_BITS = 22
UNLIMITED = 2**62


class Heuristics(NamedTuple):
    """What has been derived from the transition model so far."""

    costs: CostModel
    database: PatternDatabase | None = None
    graph: GraphTables | None = None


def supports_macro_steps(packing: StatePacking, action_count: int) -> bool:
    """Whether there is a core that can walk, and something else for it to change."""
    fits_link = action_count << packing.core_bits <= ACTION_MASK
    return (
        0 < packing.core_bits <= MAX_CORE_BITS and fits_link and bool(packing.multi_object_classes)
    )


class BestFirstSearch(Search):
    """Its tables depend on the packing, so `run` returns FIELD_OVERFLOW after widening it."""

    def __init__(self, space: SearchSpace, heuristics: Heuristics, mode: int) -> None:
        packing, self.allowed_expansions = space.packing, 0
        has_walks = supports_macro_steps(packing, len(space.actions))
        core_count = 1 << packing.core_bits if has_walks else 1
        self.generator = successors_native.SuccessorGenerator(
            costs=heuristics.costs,
            heuristic=heuristics.database or PatternDatabase(),
            graph=heuristics.graph.create_forward_graph() if heuristics.graph else ObjectGraph(),
            core_mask=core_count - 1,
            core_fields_end=packing.core_fields_end if has_walks else 0,
            keeps=successors_native.NEW_ONLY,
            max_successor_count=UNLIMITED,
            max_walk_length=UNLIMITED,
            walk_actions=allocate_zeros("B", len(space.actions)),
            parent_key=allocate_zeros("q", packing.words),
            stamps=allocate_zeros("i", core_count),
            walk=allocate_zeros("q", successors_native.WALK_NODE_SIZE * core_count),
            successors=allocate_zeros("q", 0),
        )
        self.record = native.BestFirstRecord(
            mode=mode,
            generator=self.generator,
            queues=create_queues(native.QUEUE_COUNT),
            novelty=_create_novelty_table(space, includes_core=not has_walks),
            best_cost=INFINITE_COST,
            best_state=-1,
            min_goal_count=UNLIMITED,
        )
        super().__init__(space, native.run_best_first, self.record)
        self._grow_successors(1024)
        space.restart()

    def open_states(self) -> None:
        grow_queues(self.record.queues, self.space.states.count + 256)
        compile_function(native.open_states)(self.space.states.address, self.record.address)

    def recover_from_overflow(self) -> bool:
        self.space.widen_field()
        return False

    def grow_arrays(self, limits: SearchLimits) -> None:
        states, queues, count = (
            self.space.states,
            self.record.queues,
            self.generator.successor_count,
        )
        if states.count + count >= states.capacity:
            self.space.grow_storage(limits, extra_bytes=ENTRY_BYTES * queues.capacity)
        elif queues.count + 3 * count >= queues.capacity:
            limits.reserve_memory(self, ENTRY_BYTES * queues.capacity)
            grow_queues(queues, 2 * queues.capacity)
        else:
            limits.reserve_memory(self.generator, 16 * self.generator.successors_capacity)
            self._grow_successors(2 * self.generator.successors_capacity)

    def _grow_successors(self, capacity: int) -> None:
        self.generator.successors = allocate_zeros("q", capacity)
        self.generator.successors_capacity = capacity

    def get_actions(self) -> list[Action] | None:
        return self._extract_path(self.record.best_state) if self.record.best_state >= 0 else None

    def _extract_path(self, index: int) -> list[Action]:
        walks = []
        while index:
            link = self.space.get_link(index)
            index = link >> PARENT_SHIFT
            walks.append(self._extract_walk(index, link >> ACTION_SHIFT & ACTION_MASK))
        return [action for walk in reversed(walks) for action in walk]

    def _extract_walk(self, index: int, step: int) -> list[Action]:
        """Links do not hold walks, so repeat the walk from state `index` as far as `step`."""
        space, generator, actions = self.space, self.generator.copy(), self.space.actions
        node, action = divmod(step, len(actions))
        generator.max_walk_length, generator.max_successor_count = node, UNLIMITED
        generator.keeps = successors_native.NO_SUCCESSORS
        if node:
            arguments = space.states.address, generator.address, index
            space.simulator.run_native(successors_native.generate_successors, *arguments)
            self.generator.stamp = generator.stamp
        path = [actions[action]]
        while node:
            at = successors_native.WALK_NODE_SIZE * node + successors_native.WALK_STEP
            node, action = divmod(generator.walk[at], len(actions))
            path.append(actions[action])
        return path[::-1]


def create_greedy_search(
    space: SearchSpace, heuristics: Heuristics, goal_counter: int, max_successor_count: int = 0
) -> BestFirstSearch:
    """With `max_successor_count`, only the nearest successors of a state are generated, and only
    the goal count orders them, so that goals are reached one at a time."""
    if max_successor_count:
        heuristics = Heuristics(heuristics.costs)
    elif heuristics.database:
        database = heuristics.database.copy()
        database.additive = True  # the sum guides better than the maximum, admissible or not
        heuristics = heuristics._replace(database=database)
    search = BestFirstSearch(space, heuristics, native.GREEDY)
    search.generator.goal_counter = goal_counter
    if max_successor_count:
        search.generator.max_successor_count = max_successor_count
    else:
        search.record.alternates = True
        search.record.merges_walks = heuristics.graph is not None
        search.record.novelty.bits = allocate_zeros("q", 1 << TABLE_BITS - 6)
    search.open_states()
    return search


def _create_novelty_table(space: SearchSpace, includes_core: bool) -> NoveltyTable:
    """Objects are in the order of their fields, which is also that of the object graph."""
    objects = space.packing.list_objects(includes_core)
    object_at = allocate_zeros("i", space.state.rows_end)
    for number, (_, row) in enumerate(objects, 1):
        object_at[row] = number
    return NoveltyTable(
        objects=make_array("i", (word for pair in objects for word in pair)),
        object_count=len(objects),
        object_at=object_at,
        atoms=allocate_zeros("q", len(objects)),
    )
