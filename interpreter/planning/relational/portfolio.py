"""Finds a plan by greedy search, and then cheaper ones by restarting with falling weights."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, get_address, grow_array, make_array
from doo.interpreter.planning.cost_model import INFINITE_COST, CostModel
from doo.interpreter.planning.novelty_native import TABLE_BITS, NoveltyTable
from doo.interpreter.planning.priority_queue_native import ENTRY_SIZE, PriorityQueues
from doo.interpreter.planning.relational import lazy_search_native as native
from doo.interpreter.planning.relational import relaxed_plan_native
from doo.interpreter.planning.relational.elimination_native import (
    EliminationRecord,
    eliminate_actions,
)
from doo.interpreter.planning.relational.graph import allocate_fields
from doo.interpreter.planning.relational.graph_native import RelaxedGraph
from doo.interpreter.planning.relational.landmarks_native import classify_facts
from doo.interpreter.planning.relational.preferred_native import ActionOrder
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import (
    MAX_STATE_COUNT,
    MemoryLimitError,
    SearchLimitError,
    SearchLimits,
)
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import ABORTED, PAUSED
from doo.interpreter.simulation.state import State

WEIGHTS = (5, 3, 2, 1)
MIN_STALLED_COUNT = 25_000
MAX_LANDMARK_WORK = 50_000_000  # the graph's size times the batches of 64 candidates
MAX_ELIMINATION_EXPANSIONS = 500_000  # enough for a plan of 4,000 steps
# A state's range of actions, and an entry in each queue.
STATE_BYTES = 8 * native.RANGE_SIZE + native.QUEUE_COUNT * (8 + 4 * ENTRY_SIZE)


class LazySearch(Search):
    """With a `weight`, it finds only a plan that costs less than `cost_limit`."""

    def __init__(
        self, portfolio: RelationalPortfolio, weight: int = 0, cost_limit: int = INFINITE_COST
    ) -> None:
        self.record = native.LazySearchRecord(
            planner=portfolio.planner,
            order=portfolio.order,
            fact_kinds=portfolio.fact_kinds,
            costs=portfolio.costs,
            weight=weight,
            best_cost=cost_limit,
            best_state=-1,
            max_stalled_count=MAX_STATE_COUNT if weight else MIN_STALLED_COUNT,
        )
        super().__init__(portfolio.space.fork(), native.run_lazy_search, self.record)
        self.restart()

    def restart(self) -> None:
        super().restart()
        record = self.record
        record.index = self.space.states.action_index  # type: ignore[assignment]
        record.queues = PriorityQueues(
            priorities=allocate_zeros("q", 0),
            **allocate_fields("i", {"roots": native.QUEUE_COUNT, "entries": 0}),
        )
        record.turn_counts = allocate_zeros("q", native.QUEUE_COUNT)
        record.type_sizes = allocate_zeros("i", native.TYPE_COUNT)
        record.novelty = NoveltyTable(bits=allocate_zeros("q", 1 << TABLE_BITS - 6))
        record.ranges = allocate_zeros("q", 0)
        record.pending_capacity = 4 * len(self.space.actions)
        record.pending_actions = allocate_zeros("i", record.pending_capacity)
        record.evaluated_count = record.pending_end = record.progress_index = 0
        record.min_length = record.min_landmark_count = native.MAX_PRIORITY
        self._grow_state_arrays()

    def run(self, limits: SearchLimits, max_expansions: int | None = None) -> int:
        """A stalled search restarts with other ties, and then may stall for twice as long."""
        if (result := super().run(limits, max_expansions)) != ABORTED:
            return result
        self.record.max_stalled_count *= 2
        self.record.order.seed += 1
        self.restart()
        return PAUSED

    def grow_arrays(self, limits: SearchLimits) -> None:
        record, states = self.record, self.space.states
        if states.count >= states.capacity:
            self.space.grow_storage(limits, STATE_BYTES)
            self._grow_state_arrays()
        else:
            limits.reserve_memory(self, 8 * record.pending_capacity)
            record.pending_capacity *= 2
            record.pending_actions = grow_array(record.pending_actions, record.pending_capacity)

    def _grow_state_arrays(self) -> None:
        record, queues, capacity = self.record, self.record.queues, self.space.states.capacity
        record.ranges = grow_array(record.ranges, native.RANGE_SIZE * capacity)
        entry_count = native.QUEUE_COUNT * capacity + 1
        queues.priorities = grow_array(queues.priorities, entry_count)
        queues.entries = grow_array(queues.entries, ENTRY_SIZE * entry_count)

    def get_plan(self) -> list[int] | None:
        if self.record.best_state < 0:
            return None
        return [*self.space.extract_action_indexes(self.record.best_state), self.record.best_action]


class RelationalPortfolio:
    def __init__(self, space: SearchSpace, limits: SearchLimits, costs: CostModel | None) -> None:
        assert space.task
        self.space, self.limits = space, limits
        # Without a cost model, every step costs 1 and the first plan is not improved.
        self.costs = costs or CostModel(unit=1, scale=0, step_penalty=1, min_cost=1)
        self._weights = list(WEIGHTS) if costs else []
        self.planner = _create_relaxed_planner(space.task.graph)
        self.order = ActionOrder(
            reader_counts=allocate_zeros("i", space.start.rows_end),
            use_difficulties=allocate_zeros("i", len(space.actions)),
            keys=allocate_zeros("q", len(space.actions)),
        )
        self.fact_kinds = _classify_facts(self.planner, space.start)
        self.searches = [LazySearch(self)]
        self._improving: LazySearch | None = None
        self.is_unsolvable = False  # whether greedy search has visited every state, and all steps

    def find_plans(self, turn: int, cost_limit: int | None) -> list[list[Action]]:
        """Search for `turn` expansions. `cost_limit` is None until there is a plan."""
        if cost_limit is not None and not self._improving and self._weights:
            self._improving = LazySearch(self, self._weights.pop(0), cost_limit)
        if not (search := self._improving or next(iter(self.searches), None)):
            return []
        try:
            if search.run(self.limits, search.space.states.expanded + turn) == PAUSED:
                return []
        except MemoryLimitError:
            search.record.has_skipped_step = True
        self.searches, self._improving = [], None
        if (plan := search.get_plan()) is None:
            # A dead end of the known steps may lead to an unknown one, which must be reported.
            is_complete = all(table.is_complete for table in self.space.transition_model)
            is_exhausted = cost_limit is None and not search.record.has_skipped_step
            self.is_unsolvable = is_complete and is_exhausted
            return []
        # Dropping steps may change the rewards of the others, so both plans are candidates.
        plans = dict.fromkeys([tuple(plan), self.eliminate_actions(search.space, plan)])
        actions = {index: self.space.actions[index] for index in plan}
        return [[actions[index] for index in indexes] for indexes in plans]

    def eliminate_actions(self, space: SearchSpace, plan: Sequence[int]) -> tuple[int, ...]:
        record = EliminationRecord(
            plan=make_array("i", plan),
            length=len(plan),
            prefix_state=space.start.copy().cells,
            cell_count=len(space.start.cells),
            suffix=allocate_zeros("i", len(plan)),
        )
        space.states.expanded = 0
        with suppress(SearchLimitError):  # the caller meets the limit after it has kept the plan
            Search(space, eliminate_actions, record).run(self.limits, MAX_ELIMINATION_EXPANSIONS)
        return tuple(record.plan[: record.length])


def _create_relaxed_planner(graph: RelaxedGraph) -> relaxed_plan_native.RelaxedPlanner:
    lengths = {
        "difficulties supporters positions queue subgoals": graph.fact_count,
        "unsatisfied_counts": graph.operator_count,
    }
    stamps = {"subgoal_stamps threat_stamps": graph.fact_count, "action_stamps": graph.action_count}
    return relaxed_plan_native.RelaxedPlanner(
        graph=graph, **allocate_fields("i", lengths), **allocate_fields("q", stamps)
    )


def _classify_facts(planner: relaxed_plan_native.RelaxedPlanner, start: State) -> memoryview:
    graph = planner.graph
    compile_function(relaxed_plan_native.explore_facts)(planner.address, start.address, False)
    compile_function(relaxed_plan_native.extract_relaxed_plan)(planner.address)
    candidate_count = min(planner.subgoal_count, 64 * MAX_LANDMARK_WORK // graph.size)
    kinds, labels, bits = (allocate_zeros(code, graph.fact_count) for code in ("B", "q", "q"))
    arrays = map(get_address, (kinds, labels, bits))
    compile_function(classify_facts)(planner.address, candidate_count, *arrays)
    return kinds
