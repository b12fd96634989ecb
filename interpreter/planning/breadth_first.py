"""Breadth-first search over known steps: exhaustive, or up to the nearest unknown steps."""

from __future__ import annotations

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.memory import allocate_zeros, grow_array
from doo.interpreter.planning.breadth_first_native import BreadthFirstRecord, run_breadth_first
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import FLAGS
from doo.interpreter.simulation.simulator import ENDINGS, Ending
from doo.interpreter.simulation.state import State

EDGE_BYTES = 13


class BreadthFirstSearch(Search):
    """States are numbered in the order generated, so `space.extract_path` gives shortest paths."""

    def __init__(
        self, space: SearchSpace, keeps_edges: bool = False, max_unknown_count: int = 1
    ) -> None:
        self.record = BreadthFirstRecord(
            unknowns=allocate_zeros("i", 2 * max_unknown_count),
            unknown_capacity=max_unknown_count,
            extra_depth=-1,
            keeps_edges=keeps_edges,
        )
        super().__init__(space, run_breadth_first, self.record)

    def search(
        self, limits: SearchLimits, start: State | None = None, extra_depth: int = -1
    ) -> None:
        """Visit every state or, given `extra_depth`, stop that far past the nearest unknown step.

        After a SearchLimitError, the states below `space.states.cursor` are expanded.
        """
        self.record.extra_depth = extra_depth
        self.space.start = start or self.space.start
        self.restart()
        self.run(limits)

    def restart(self) -> None:
        super().restart()
        self.record.unknown_count = 0
        self.record.targets, self.record.amounts = allocate_zeros("i", 0), allocate_zeros("q", 0)
        self.record.is_applicable = allocate_zeros("B", 0)
        self._grow_edges()

    def grow_arrays(self, limits: SearchLimits) -> None:
        edge_bytes = self.record.keeps_edges * EDGE_BYTES * len(self.space.actions)
        self.space.grow_storage(limits, edge_bytes)
        self._grow_edges()

    def _grow_edges(self) -> None:
        if self.record.keeps_edges:
            edge_count = self.space.states.capacity * max(1, len(self.space.actions))
            self.record.targets = grow_array(self.record.targets, edge_count)
            self.record.amounts = grow_array(self.record.amounts, edge_count)
            self.record.is_applicable = grow_array(self.record.is_applicable, edge_count)

    def list_unknown_steps(self) -> list[tuple[int, Action]]:
        """Return the state index and action of each unknown step, nearest first."""
        words = self.record.unknowns[: 2 * self.record.unknown_count].tolist()
        return [(words[at], self.space.actions[words[at + 1]]) for at in range(0, len(words), 2)]

    def find_unknown_path(self) -> list[Action] | None:
        for index, action in self.list_unknown_steps():
            return [*self.space.extract_path(index), action]
        return None

    def get_ending(self, index: int) -> Ending | None:
        return ENDINGS.get(self.space.get_link(index) & FLAGS)
