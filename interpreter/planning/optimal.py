"""The search that proves a plan best: A* over steps or an object graph, or else value iteration."""

from __future__ import annotations

from typing import TYPE_CHECKING

from doo.interpreter.planning.astar import AStarSearch
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.cost_model import (
    INFINITE_COST,
    CostModel,
    compute_plan_cost,
    derive_cost_model,
)
from doo.interpreter.planning.pattern_database_native import PatternDatabase
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_result import SearchResult, replay_to_goal
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import DONE, PAUSED

if TYPE_CHECKING:
    from doo.interpreter.planning.graph_astar import GraphAStarSearch
    from doo.interpreter.planning.object_graph import GraphTables


class OptimalSearch:
    """An optimistic plan may end in an unknown step, which counts as the best possible step."""

    def __init__(self, space: SearchSpace, optimistic: bool = False) -> None:
        self.space, self.optimistic = space, optimistic
        self.costs = (
            space.task.derive_costs() if space.task else derive_cost_model(space.transition_model)
        )
        self.lower_bound = self.costs.min_cost if self.costs else 0  # on the cost of any plan
        self._has_pruned = self._has_used_graph = False
        self._graph_search: GraphAStarSearch | None = None
        self._search: AStarSearch | BreadthFirstSearch = (
            AStarSearch(space, self.costs, optimistic) if self.costs else self._create_exhaustive()
        )

    def use_database(self, database: PatternDatabase) -> None:
        self._has_pruned = True
        if isinstance(self._search, AStarSearch):
            self._search.restart(database)

    def use_landmark_cut(self, max_work: int) -> None:
        """`max_work` limits the nodes and edges that the estimates of one expansion visit."""
        from doo.interpreter.planning.relational.landmark_cut_native import estimate_cost

        if self.space.task and isinstance(self._search, AStarSearch):
            self._has_pruned = True
            self._search.use_estimator(estimate_cost, self.space.task.create_landmark_cut(max_work))
            self.lower_bound = max(self.lower_bound, self._search.get_lower_bound())

    def use_graph(
        self, tables: GraphTables, database: PatternDatabase, limits: SearchLimits
    ) -> None:
        """Search the object graph in place of single steps, if it gives a lower bound."""
        has_plain_costs = self.costs and self.costs.scale == 1
        if (
            has_plain_costs
            and tables.supports_search
            and tables.is_relaxation
            and not self._has_used_graph
        ):
            from doo.interpreter.planning.graph_astar import GraphAStarSearch

            self._graph_search = GraphAStarSearch(self.space, tables, limits)
            self._has_used_graph = True
        if self._graph_search:
            self._graph_search.use_database(database)

    def run(
        self, limits: SearchLimits, turn: int | None = None, cost_limit: int = INFINITE_COST
    ) -> SearchResult | None:
        """Return None after `turn` more expansions. The result has no actions if no plan is
        cheaper than `cost_limit`."""
        search = self._search
        max_expansions = None if turn is None else self.space.states.expanded + turn
        if isinstance(search, BreadthFirstSearch):
            if search.run(limits, max_expansions) == PAUSED:
                return None
            from doo.interpreter.planning.value_iteration import iterate_values

            return iterate_values(search, limits, self.optimistic)
        if self._graph_search and self.costs and turn is not None:
            return self._run_graph_search(self._graph_search, self.costs, limits, turn, cost_limit)
        record = search.record
        if cost_limit < record.best_cost:
            record.best_cost, record.best_state = cost_limit, -1
        try:
            status = search.run(limits, max_expansions)
        finally:
            bound = min(search.get_lower_bound(), record.best_cost)
            self.lower_bound = max(self.lower_bound, bound)
        if status == DONE:
            return self._add_pruned_unknown(search.get_result(), limits, cost_limit)
        if status != PAUSED:  # costs have outgrown 64 bits
            self._search = self._create_exhaustive()
        return None

    def _run_graph_search(
        self,
        search: GraphAStarSearch,
        costs: CostModel,
        limits: SearchLimits,
        turn: int,
        cost_limit: int,
    ) -> SearchResult | None:
        status = search.run(limits, turn, -(-cost_limit // costs.min_cost))
        self.lower_bound = max(self.lower_bound, search.length_bound * costs.min_cost)
        if status == PAUSED:
            return None
        self._graph_search, actions = None, search.get_actions()
        if status == DONE and isinstance(self._search, AStarSearch):
            result = SearchResult(None, self._search.get_result().unknown_path)
            if not search.has_plan:
                return self._add_pruned_unknown(result, limits, cost_limit)
            outcomes = replay_to_goal(self.space, actions or ())
            if (
                outcomes
                and compute_plan_cost(costs, outcomes) == search.best_length * costs.min_cost
            ):
                return result._replace(actions=actions)
        return None  # the bound is not attained, so search single steps again

    def _create_exhaustive(self) -> BreadthFirstSearch:
        search = BreadthFirstSearch(self.space, keeps_edges=True)
        search.restart()
        return search

    def _add_pruned_unknown(
        self, result: SearchResult, limits: SearchLimits, cost_limit: int
    ) -> SearchResult:
        """A dead end of the known steps may still lead to an unknown one."""
        is_complete = all(table.is_complete for table in self.space.transition_model)
        has_plan = result.actions is not None or cost_limit < INFINITE_COST
        if has_plan or result.unknown_path or is_complete or not self._has_pruned:
            return result
        search = BreadthFirstSearch(self.space)
        search.search(limits, extra_depth=0)
        return SearchResult(None, search.find_unknown_path())
