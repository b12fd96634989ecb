"""Runs optimal search, greedy searches, plan shortening and heuristic construction in turns.

Turns are measured in expansions and not in seconds, so a run with no time limit is reproducible.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import REWARD_UNIT, Action
from doo.interpreter.planning.cost_model import INFINITE_COST, compute_plan_cost
from doo.interpreter.planning.optimal import OptimalSearch
from doo.interpreter.planning.search_limits import MemoryLimitError, SearchLimits
from doo.interpreter.planning.search_result import SearchResult, replay_to_goal
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.replay import compute_total_reward

if TYPE_CHECKING:
    from doo.interpreter.planning.pattern_database import PatternDatabaseBuilder
    from doo.interpreter.planning.pattern_database_native import PatternDatabase
    from doo.interpreter.planning.portfolio import Portfolio

MIN_TURN_EXPANSIONS = 2_000  # a search that ends within its first turn needs no heuristic
TURN_GROWTH = 0.25  # a turn, as a share of all earlier ones
HEURISTIC_SHARE = 0.5  # of a turn, for projections
SINGLES_SHARE = 2  # in its place, while greedy search waits for the projections onto one object
# Rule evaluations (about 0.2 s) before macro steps and greedy search are worth their compile time.
EASY_PROBLEM_WORK = 12_000_000
SHORT_TIME_LIMIT = 2.0  # seconds; under it, greedy search starts at once


class AnytimeSearch:
    """`space.start` has not ended. `actions` and `reward` always hold the best plan so far."""

    def __init__(self, space: SearchSpace, limits: SearchLimits, first: bool = False) -> None:
        self.space, self.limits, self.first = space, limits, first
        self.optimal = OptimalSearch(space)
        self.actions: list[Action] | None = None
        self.reward: float | None = None
        self._cost = INFINITE_COST
        self._portfolio: Portfolio | None = None
        self._builder: PatternDatabaseBuilder | None = None
        self._stages: Iterator[PatternDatabase | None] = iter(())

    def run(self) -> SearchResult | None:
        """Return the proved result or, with `first`, None once there is an unproved plan.

        Raises SearchLimitError, and NoBestPlanError.
        """
        total, turn = 0, MIN_TURN_EXPANSIONS
        work_per_expansion = len(self.space.actions) * (1 + self.space.packing.object_count)
        is_urgent = self.first or (self.limits.seconds or SHORT_TIME_LIMIT) < SHORT_TIME_LIMIT
        if is_urgent:
            turn = max(1, min(turn, EASY_PROBLEM_WORK // 20 // max(1, work_per_expansion)))
        while True:
            if result := self._run_optimal_search(turn):
                return result
            total += turn
            if not self._portfolio and (
                is_urgent or total * work_per_expansion > EASY_PROBLEM_WORK
            ):
                from doo.interpreter.planning.portfolio import Portfolio

                self._portfolio = Portfolio(self.space, self.limits, self.optimal.costs)
            self._advance_heuristics(turn)
            if self._portfolio:
                self._run_portfolio(self._portfolio, turn)
            if self.first and self.actions is not None:
                return self._run_optimal_search(0)
            turn = max(turn, int(total * TURN_GROWTH))

    def get_reward_bound(self) -> float | None:
        """No plan of known steps has more reward. None if no finite bound is known."""
        if costs := self.optimal.costs:
            loss = (min(self.optimal.lower_bound, self._cost) - costs.min_cost) // costs.scale
            amount = costs.best_final_reward - loss * costs.unit
            return amount / REWARD_UNIT if amount % REWARD_UNIT else amount // REWARD_UNIT
        model = self.space.transition_model
        final, other = (max(v, default=0) / REWARD_UNIT for v in model.rewards.get_reward_values())
        if (discount := model.domain.discount) < 1:
            # The return of any plan is a weighted mean of these two.
            return max(final, other / (1 - discount))
        return final if other <= 0 else None

    def _run_optimal_search(self, turn: int) -> SearchResult | None:
        is_secondary = self.first and self._portfolio and self._portfolio.searches
        try:
            result = self.optimal.run(self.limits, turn // 8 if is_secondary else turn, self._cost)
        except MemoryLimitError:
            if self.actions is None and self._portfolio and self._portfolio.searches:
                return None
            raise
        if result and result.actions is None:
            return result._replace(actions=self.actions)
        return result

    def _advance_heuristics(self, turn: int) -> None:
        if not (self.optimal.costs or self._portfolio):
            return
        if not self._builder or self._builder.packing is not self.space.packing:
            from doo.interpreter.planning.pattern_database import PatternDatabaseBuilder

            self._builder = PatternDatabaseBuilder(self.space, self.limits)
            self._stages = self._builder.generate_stages(includes_pairs=not self.first)
            self._builder.max_effort = MIN_TURN_EXPANSIONS
        builder = self._builder
        share = SINGLES_SHARE if self._portfolio and not builder.has_singles else HEURISTIC_SHARE
        with suppress(MemoryLimitError):
            if builder.advance_stages(self._stages, builder.max_effort + int(share * turn)):
                self.optimal.use_database(builder.make_view())
        if self._portfolio and self._portfolio.update_heuristics(builder):
            _, database, graph = self._portfolio.heuristics
            if database and graph:
                self.optimal.use_graph(graph, database, self.limits)

    def _run_portfolio(self, portfolio: Portfolio, turn: int) -> None:
        if self.actions is None:
            actions = portfolio.find_plan(turn)
        else:
            actions = portfolio.improve_plan(self.actions, turn // 4 + 1)
        if actions:
            self._offer_plan(actions)

    def _offer_plan(self, actions: Sequence[Action]) -> None:
        """Replay `actions` up to the goal, and keep them if they beat the incumbent."""
        if not (outcomes := replay_to_goal(self.space, actions)):
            return
        reward = compute_total_reward(outcomes, self.space.transition_model.domain.discount)
        costs = self.optimal.costs
        cost = compute_plan_cost(costs, outcomes) if costs else INFINITE_COST
        if self.reward is None or (cost < self._cost if costs else reward > self.reward):
            self.actions, self.reward, self._cost = list(actions[: len(outcomes)]), reward, cost
