"""The selection criterion for deterministic outcomes: separate all conflicting samples.

A sample is a signature and a mask of the labels that explain its outcome. The samples that agree
on the selected candidates form a cell, and must have a label in common.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_, or_

from doo.interpreter.learning.discovery.candidate_set import iterate_bits
from doo.interpreter.learning.discovery.hitting_set import find_min_hitting_set

Sample = tuple[int, int]
MAX_COMPARED_SAMPLES = 8  # of a cell's rarest label mask, each compared with the rest of the cell


class ConflictSelector:
    """Conflicts are generated lazily: only those that refute a proposed selection are kept."""

    def __init__(self, weights: Sequence[int]) -> None:
        self.weights = weights
        self.samples: dict[Sample, None] = {}
        # For each mask of separating candidates, samples with no label in common.
        self.conflicts: dict[int, tuple[Sample, ...]] = {}
        self._min_weight = 0  # more samples never make the best selection lighter

    def select_candidates(self, max_weight: int) -> int | None:
        """The lightest sufficient mask of candidates, or None if it exceeds `max_weight`."""
        while self._min_weight <= max_weight:
            mask = find_min_hitting_set(self.conflicts, self.weights, max_weight, self._min_weight)
            if mask is None:
                self._min_weight = max_weight + 1
                break
            self._min_weight = self.compute_weight(mask)
            if not self.add_conflicts(mask):
                return mask
        return None

    def add_conflicts(self, mask: int) -> bool:
        """Record conflicts within the cells of `mask`. Return whether there are any."""
        conflicts = {self._get_separators(each): each for each in self._find_conflicts(mask)}
        self.conflicts |= conflicts
        return bool(conflicts)

    def compute_weight(self, mask: int) -> int:
        return sum(self.weights[index] for index in iterate_bits(mask))

    def group_samples(self, mask: int) -> dict[int, dict[int, list[int]]]:
        """The signatures in each cell, by their label mask."""
        cells: dict[int, dict[int, list[int]]] = {}
        for signature, labels in self.samples:
            cells.setdefault(signature & mask, {}).setdefault(labels, []).append(signature)
        return cells

    def _get_separators(self, conflict: Sequence[Sample]) -> int:
        differences = reduce(or_, (signature ^ conflict[0][0] for signature, _ in conflict))
        return differences & (1 << len(self.weights)) - 1

    def _find_conflicts(self, mask: int) -> Iterator[tuple[Sample, ...]]:
        for cell in self.group_samples(mask).values():
            if reduce(and_, cell):
                continue
            for labels in sorted(cell, key=lambda labels: len(cell[labels])):
                others = [(s, other) for other in cell if not other & labels for s in cell[other]]
                for signature in cell[labels][-MAX_COMPARED_SAMPLES:] if others else ():
                    nearest = min(others, key=lambda other: (other[0] ^ signature).bit_count())
                    yield nearest, (signature, labels)
                if others:
                    break
            else:  # every two samples share a label, but no label is common to all
                yield tuple((signatures[0], labels) for labels, signatures in cell.items())
