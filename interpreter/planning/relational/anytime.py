"""Runs the relational portfolio and the optimal search in turns."""

from __future__ import annotations

from contextlib import suppress

from doo.interpreter.planning import anytime
from doo.interpreter.planning.relational.portfolio import RelationalPortfolio
from doo.interpreter.planning.search_limits import MemoryLimitError
from doo.interpreter.planning.search_result import SearchResult
from doo.interpreter.planning.state_store_native import WORK_PER_EXPANSION

# Nodes and edges of the relaxation that LM-cut may visit: per expansion, and to bound a first plan.
LANDMARK_CUT_WORK, FIRST_PLAN_BOUND_WORK = 30_000_000, 1_000_000
GREEDY_TURN_RATIO = 8  # to the optimal search's, until there is a plan


class RelationalAnytimeSearch(anytime.AnytimeSearch):
    def run(self) -> SearchResult | None:
        assert self.space.task
        total = turn = anytime.MIN_TURN_EXPANSIONS
        with suppress(MemoryLimitError):
            if not self.first and (result := self._run_optimal_search(turn)):
                return result
        portfolio = RelationalPortfolio(self.space, self.limits, self.optimal.costs)
        # The expansions that the optimal search may use. One of its steps can exceed a whole turn.
        credit = -min(self.space.task.graph.size, LANDMARK_CUT_WORK // WORK_PER_EXPANSION)
        has_heuristic = False
        while True:
            for actions in portfolio.find_plans(turn, None if self.actions is None else self._cost):
                self._offer_plan(actions)
            if portfolio.is_unsolvable:
                return SearchResult(None, None)
            if self.first and self.actions is not None:
                self.optimal.use_landmark_cut(FIRST_PLAN_BOUND_WORK)
                return self._run_optimal_search(0)
            if not portfolio.searches:
                credit += turn
            elif not self.first:
                credit += turn // GREEDY_TURN_RATIO
            if credit > 0:
                if not has_heuristic:
                    self.optimal.use_landmark_cut(LANDMARK_CUT_WORK)
                    has_heuristic = True
                expanded = self.space.states.expanded
                try:
                    if result := self._run_optimal_search(credit):
                        return result
                except MemoryLimitError:
                    if not portfolio.searches:
                        raise
                credit = min(0, credit + expanded - self.space.states.expanded)
            total += turn
            turn = max(turn, int(total * anytime.TURN_GROWTH))
