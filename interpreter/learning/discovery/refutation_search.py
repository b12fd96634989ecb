"""Plans toward the step that is most likely to refute the tables, for the length of its path."""

from __future__ import annotations

from contextlib import suppress
from functools import reduce
from itertools import filterfalse
from math import inf
from operator import or_
from typing import NamedTuple

from doo.dsl.ir.domain import Action
from doo.interpreter.learning.discovery.coverage import CoveredValuations
from doo.interpreter.learning.discovery.theory import FamilyTables, Theory
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.breadth_first_native import NO_TARGET
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.state import State

STATE_LIMITS = (64, 1_024, 8_192)  # a larger search runs only if a smaller one finds nothing
MAX_EXTRA_STATES = 32  # scored after the first state with a novel step
MAX_CACHED_STATES = 50_000
UNKNOWN_STEP_NOVELTY = 10.0
ENDING_FACTOR = 0.1  # a step that ends the episode loses the path to its state


class StateValuations(NamedTuple):
    propositions: int
    by_class: dict[str, set[int]]
    scores: list[float]  # by action, as last computed: an upper bound, since novelty only falls


class RefutationSearch:
    """Valid until the tables change."""

    def __init__(self, theory: Theory) -> None:
        self.theory, self.candidate_set = theory, theory.candidate_set
        self.transition_model = theory.build_transition_model()
        self._search: BreadthFirstSearch | None = None
        self._problem_key: object = None
        self.state_count = 0  # expanded by the last search
        self._states: dict[bytes, StateValuations] = {}
        self._covered: dict[tuple[Action, str | None], CoveredValuations] = {}
        self._novelties: dict[tuple[Action, str | None, int], float] = {}
        mutable = self.transition_model.rules.mutable_attributes
        self._mutable = [a for a in self.candidate_set.domain.attributes if a in mutable]
        self._fixed = [a for a in self.candidate_set.domain.attributes if a not in mutable]

    def find_plan(self, start: State) -> list[Action]:
        """A path that ends with a novel step, or an empty list."""
        search = self._get_search(start)
        self._novelties.clear()
        for state_limit in STATE_LIMITS:
            is_complete = False
            with suppress(SearchLimitError):
                search.search(SearchLimits(states=state_limit), start)
                is_complete = True
            if (plan := self._select_plan(search)) or is_complete:
                break
        self.state_count = search.space.states.cursor
        return plan

    def _get_search(self, start: State) -> BreadthFirstSearch:
        key = start.rows, start.bounds, [start.get_column(a).tobytes() for a in self._fixed]
        if self._search is None or key != self._problem_key:
            space = SearchSpace(self.transition_model, start.copy())
            self._search, self._problem_key = BreadthFirstSearch(space, keeps_edges=True), key
            self._states.clear()
        elif len(self._states) > MAX_CACHED_STATES:
            self._states.clear()
        return self._search

    def _select_plan(self, search: BreadthFirstSearch) -> list[Action]:
        space, targets = search.space, search.record.targets
        best, best_score, last_index = None, 0.0, space.states.cursor
        for index in range(space.states.cursor):
            if index > last_index:
                break
            if search.get_ending(index):
                continue
            valuations = self._evaluate_state(space, index)
            scores, length = valuations.scores, space.get_cost(index) + 1
            for action in space.actions:
                if scores[action.index] > best_score * length:
                    target = targets[index * len(space.actions) + action.index]
                    score = self._score_step(space, valuations, action, target)
                    if target != NO_TARGET and search.get_ending(target):
                        score *= ENDING_FACTOR
                    scores[action.index] = score
                    if score > best_score * length:
                        best, best_score = (index, action), score / length
                        last_index = min(last_index, index + MAX_EXTRA_STATES)
        return [*space.extract_path(best[0]), best[1]] if best else []

    def _evaluate_state(self, space: SearchSpace, index: int) -> StateValuations:
        state = space.load_state(index)
        key = b"".join([state.get_column(attribute).tobytes() for attribute in self._mutable])
        if key not in self._states:
            propositions = self.candidate_set.evaluate_propositions(state)
            by_class = {
                name: set(self.candidate_set.evaluate_objects(state, name, propositions))
                for name in state.rows
            }
            self._states[key] = StateValuations(propositions, by_class, [inf] * len(space.actions))
        return self._states[key]

    def _score_step(
        self, space: SearchSpace, valuations: StateValuations, action: Action, target: int
    ) -> float:
        score = UNKNOWN_STEP_NOVELTY if target == NO_TARGET else 0.0
        for tables in self.theory.tables_by_action[action]:
            if tables.owner:
                score += self._sum_novelty(tables, action, valuations.by_class[tables.owner])
            elif target != NO_TARGET:
                later = self._evaluate_state(space, target).propositions
                valuation = self.candidate_set.join_propositions(valuations.propositions, later)
                score += self._sum_novelty(tables, action, {valuation})
        return score

    def _sum_novelty(self, tables: FamilyTables, action: Action, valuations: set[int]) -> float:
        if (action, tables.owner) not in self._covered:
            encoder = self.candidate_set.encoders[action, tables.owner]
            masks = reduce(or_, tables.masks[action]), tables.coverage.pair_mask
            self._covered[action, tables.owner] = CoveredValuations(
                *map(encoder.decode_mask, masks)
            )
        covered, total = self._covered[action, tables.owner], 0.0
        for valuation in filterfalse(covered.__contains__, valuations):
            key = action, tables.owner, valuation
            if (novelty := self._novelties.get(key)) is None:
                novelty = self.theory.compute_novelty(tables, action, valuation)
                self._novelties[key] = novelty
            if not novelty:
                covered.add_valuation(valuation)
            total += novelty
        return total
