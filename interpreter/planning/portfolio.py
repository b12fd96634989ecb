"""The searches that find and improve plans without proving anything."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from doo.dsl.ir.domain import Action
from doo.interpreter.planning.best_first import (
    BestFirstSearch,
    Heuristics,
    create_greedy_search,
    supports_macro_steps,
)
from doo.interpreter.planning.commuting import CommutingSearch, create_commuting_search
from doo.interpreter.planning.cost_model import CostModel
from doo.interpreter.planning.goal_count import compile_goal_counter
from doo.interpreter.planning.graph_search import BidirectionalSearch
from doo.interpreter.planning.object_graph import build_graph_tables
from doo.interpreter.planning.pattern_database import PatternDatabaseBuilder
from doo.interpreter.planning.search_limits import MemoryLimitError, SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.shortening import NeighbourhoodSearch
from doo.interpreter.planning.state_store_native import DONE, FIELD_OVERFLOW, PAUSED

MAX_NEAREST_COUNT = 16
MIN_NEIGHBOURHOOD = 4_096  # expansions


class Portfolio:
    def __init__(self, space: SearchSpace, limits: SearchLimits, costs: CostModel | None) -> None:
        self.space, self.limits = space, limits
        # Without a cost model, every step costs 1.
        self.heuristics = Heuristics(costs or CostModel(unit=1, step_penalty=1, min_cost=1))
        self._bit_ranges = self._packed_ranges = space.packing.bit_ranges
        self._goal_counter = compile_goal_counter(space.state.compiled_domain)
        self._stage = 0  # of the pattern database that `heuristics` holds
        self._commuting: CommutingSearch | None = create_commuting_search(self._create_space())
        self._bidirectional: BidirectionalSearch | None = None
        self._shortening: NeighbourhoodSearch | None = None
        self._neighbourhood, self._shortened_length = MIN_NEIGHBOURHOOD, 0
        self.searches: list[BestFirstSearch] = []
        self._start_greedy_searches()

    def update_heuristics(self, builder: PatternDatabaseBuilder) -> bool:
        """Adopt the builder's newest tables, and return whether there were any."""
        if builder.packing.bit_ranges != self._packed_ranges:
            self._packed_ranges, self._stage = builder.packing.bit_ranges, 0
        stage = builder.has_singles + builder.tables.has_pairs
        if stage <= self._stage:
            return False
        costs, _, graph = self.heuristics
        if not self._stage:
            graph = build_graph_tables(builder, costs)
            builder.single_projections.clear()
        self.heuristics = Heuristics(costs, builder.make_view(), graph)
        self._bit_ranges = builder.packing.bit_ranges
        if not self._stage and self.searches:
            if graph and graph.supports_search:
                self._bidirectional = BidirectionalSearch(self.space, graph, self.limits)
            self._start_greedy_searches()
        self._stage = stage
        return True

    def find_plan(self, turn: int) -> list[Action] | None:
        """Give each greedy search `turn` expansions, and more while it sets the best goal count."""
        if self._commuting and (actions := self._run_commuting_search(self._commuting, turn)):
            self.searches.clear()
            return actions
        if bidirectional := self._bidirectional:
            with suppress(MemoryLimitError):
                if bidirectional.run(self.limits, turn) == PAUSED:
                    return None
            self._bidirectional = None
            return bidirectional.get_actions()
        for search in list(self.searches):
            best_count = min(other.record.min_goal_count for other in self.searches)
            result = self._run_turn(search, turn)
            while result == PAUSED and search.record.min_goal_count < best_count:
                best_count = search.record.min_goal_count
                result = self._run_turn(search, 4 * turn)
            if result == PAUSED:
                continue
            if result == FIELD_OVERFLOW:
                self._start_greedy_searches()
                return None
            if result == DONE and (actions := search.get_actions()):
                self.searches.clear()
                return actions
            self.searches.remove(search)
            if (
                result == DONE
                and (count := search.generator.max_successor_count) < MAX_NEAREST_COUNT
            ):
                self._add_greedy_search(2 * count)
        return None

    def improve_plan(self, actions: Sequence[Action], turn: int) -> list[Action] | None:
        """Return another plan, which may or may not be better than `actions`."""
        self.searches.clear()
        if self._commuting:
            return self._run_commuting_search(self._commuting, turn)
        if not self._neighbourhood:
            return None
        if not (search := self._shortening):
            if len(actions) == self._shortened_length:
                self._neighbourhood *= 2
            self._shortened_length, space = len(actions), self._create_space()
            search = self._shortening = NeighbourhoodSearch(
                space, self.heuristics, self.limits, actions, self._neighbourhood
            )
        if (result := self._run_turn(search, turn)) == PAUSED:
            return None
        self._shortening = None
        if search.is_exhaustive or result not in (DONE, FIELD_OVERFLOW):
            self._neighbourhood = 0
        return search.get_actions() if result == DONE else None

    def _run_commuting_search(self, search: CommutingSearch, turn: int) -> list[Action] | None:
        best_total = search.record.best_total
        if search.run(self.limits, search.space.states.expanded + turn) != PAUSED:
            self._commuting = None
        return search.get_actions() if search.record.best_total < best_total else None

    def _run_turn(self, search: BestFirstSearch, turn: int) -> int | None:
        """Return None if the search is out of memory."""
        search.allowed_expansions += turn  # cumulative, since one macro step may exceed a turn
        try:
            result = search.run(self.limits, search.allowed_expansions)
        except MemoryLimitError:
            return None
        if result == FIELD_OVERFLOW:  # the tables are indexed by packed values
            self._bit_ranges = search.space.packing.bit_ranges
            self.heuristics = Heuristics(self.heuristics.costs)
        return result

    def _create_space(self) -> SearchSpace:
        return SearchSpace(self.space.transition_model, self.space.start, self._bit_ranges)

    def _start_greedy_searches(self) -> None:
        self.searches = []
        self._add_greedy_search(0)
        packing = self.searches[0].space.packing
        if supports_macro_steps(packing, len(self.space.actions)) and not self.heuristics.graph:
            self._add_greedy_search(1)

    def _add_greedy_search(self, nearest_count: int) -> None:
        space, goal_counter = self._create_space(), self._goal_counter
        search = create_greedy_search(space, self.heuristics, goal_counter, nearest_count)
        self.searches.insert(0, search)
