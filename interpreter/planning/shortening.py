"""Improves a plan by searching the states near it (Nakhost and Müller 2010)."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import Action
from doo.interpreter.planning.best_first import BestFirstSearch, Heuristics
from doo.interpreter.planning.best_first_native import BREADTH_FIRST, OPTIMAL
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import DONE, PAUSED
from doo.interpreter.planning.successors_native import CHEAPER_ONLY
from doo.interpreter.simulation.replay import replay_actions
from doo.interpreter.simulation.step_native import CHANGE_SIZE


class NeighbourhoodSearch(BestFirstSearch):
    """Expands breadth first from every state of a plan, then runs A* over the stored states."""

    def __init__(
        self,
        space: SearchSpace,
        heuristics: Heuristics,
        limits: SearchLimits,
        actions: Sequence[Action],
        expansion_count: int,
    ) -> None:
        super().__init__(space, heuristics, BREADTH_FIRST)
        self.expansion_count = expansion_count
        self.is_exhaustive = False  # whether a larger neighbourhood would have no more states
        states, context = space.states, space.simulator.context
        for step in replay_actions(space.simulator, actions):
            changes = context.changes[: context.change_length]
            slots = zip(changes[1::CHANGE_SIZE], changes[2::CHANGE_SIZE], strict=True)
            fields = [states.field_at[row + offset] for row, offset in slots]
            is_walk = max(fields, default=-1) < self.generator.core_fields_end
            if not is_walk or step.number == len(actions):
                if states.count == states.capacity:
                    space.grow_storage(limits)
                space.add_start()
        self.open_states()

    def run(self, limits: SearchLimits, max_expansions: int | None = None) -> int:
        if self.record.mode == OPTIMAL:
            return super().run(limits, max_expansions)
        result = super().run(limits, min(self.expansion_count, max_expansions or 2**62))
        self.is_exhaustive = result == DONE
        if result == DONE or self.space.states.expanded >= self.expansion_count:
            self.record.mode, self.generator.keeps = OPTIMAL, CHEAPER_ONLY
            self.open_states()
            return PAUSED
        return result
