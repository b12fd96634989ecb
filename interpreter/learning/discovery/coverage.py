"""Which values the unselected candidates have had in each cell: a new value may refute the cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from doo.interpreter.learning.discovery.candidate_set import iterate_bits
from doo.interpreter.learning.discovery.candidates import MAX_BASIC_COST, Candidate

UNSEEN_CELL_NOVELTY = 40.0
BASIC_LITERAL_NOVELTY = 4.0  # any other literal counts 1
PAIR_NOVELTY = 0.5
MAX_PAIRS_PER_CONTEXT = 8
MAX_STATIC_PAIR_COST = 2
COMBINATION_NOVELTY = 0.1
ANY_CONTEXT = -1
# How many basic candidates exploration varies together: one, two, or all.
CoverageWidth = Literal["single", "pair", "combination"]


class Coverage:
    """For one action family and owner. A literal is a candidate and its value.

    A context is a cell, alone or with one basic literal. The latter finds an effect that
    needs two conditions at once, neither of which has an effect of its own.
    """

    def __init__(self, candidates: Sequence[Candidate], action_count: int) -> None:
        self.width = len(candidates) + action_count * (action_count > 1)
        self.full_mask = (1 << self.width) - 1
        self.identity_mask = self.full_mask >> len(candidates) << len(candidates)
        # Fewer pairs count for a class that has never changed, as most never do.
        self.basic_mask, self.static_pair_mask = self.identity_mask, 0
        for index, (term, _, _) in enumerate(candidates):
            self.basic_mask |= (term.cost <= MAX_BASIC_COST) << index
            if term.cost <= MAX_STATIC_PAIR_COST and not term.is_within_class:
                self.static_pair_mask |= 1 << index
        # The tests of `me`'s boolean attributes and the declared predicates are always paired.
        self.cheapest_mask = (1 << sum(candidate.term.cost <= 0 for candidate in candidates)) - 1
        self.basic_literals = self.basic_mask | self.basic_mask << self.width
        self.pair_mask = 0
        self._combinations: set[int] | None = None  # the observed values of `pair_mask`, if tracked
        self.signatures: dict[int, None] = {}
        # By selection mask, cell and context, the literals observed.
        self._literals: dict[int, dict[int, dict[int, int]]] = {}

    def add_signature(self, signature: int) -> bool:
        """Return whether `signature` is new."""
        if signature in self.signatures:
            return False
        self.signatures[signature] = None
        if self._combinations is not None:
            self._combinations.add(signature & self.pair_mask)
        for mask, cells in self._literals.items():
            self._record_literals(cells.setdefault(signature & mask, {}), signature)
        return True

    def set_masks(self, masks: Sequence[int], width: CoverageWidth, is_mutable: bool) -> None:
        """Track the cells of the selections `masks`."""
        pair_mask = self.basic_mask if is_mutable else self.static_pair_mask
        pair_mask = self.cheapest_mask | pair_mask * (width != "single")
        self._combinations = None
        if width == "combination":
            self._combinations = {signature & pair_mask for signature in self.signatures}
        previous = self._literals if pair_mask == self.pair_mask else {}
        self._literals, self.pair_mask = {}, pair_mask
        for mask in masks:
            cells = self._literals[mask] = previous.get(mask, {})
            for signature in () if cells else self.signatures:
                self._record_literals(cells.setdefault(signature & mask, {}), signature)

    def compute_novelty(self, signature: int, mask: int) -> float:
        if (contexts := self._literals[mask].get(signature & mask)) is None:
            return UNSEEN_CELL_NOVELTY
        literals, novelty = self._get_literals(signature), 0.0
        if unseen := literals & ~contexts[ANY_CONTEXT]:
            basic_count = (unseen & self.basic_literals).bit_count()
            novelty = unseen.bit_count() + (BASIC_LITERAL_NOVELTY - 1) * basic_count
        literals &= self.pair_mask | self.pair_mask << self.width
        for index in self._iterate_contexts(signature):
            if unseen := literals & ~contexts.get(index, 0):
                novelty += PAIR_NOVELTY * min(unseen.bit_count(), MAX_PAIRS_PER_CONTEXT)
        if self._combinations is not None and signature & self.pair_mask not in self._combinations:
            novelty += COMBINATION_NOVELTY
        return novelty

    def _iterate_contexts(self, signature: int) -> Iterator[int]:
        false_literals = (~signature & self.cheapest_mask) << self.width
        return iterate_bits(signature & self.pair_mask | false_literals)

    def _get_literals(self, signature: int) -> int:
        return signature | (signature ^ self.full_mask) << self.width

    def _record_literals(self, contexts: dict[int, int], signature: int) -> None:
        literals = self._get_literals(signature)
        contexts[ANY_CONTEXT] = contexts.get(ANY_CONTEXT, 0) | literals
        for index in self._iterate_contexts(signature):
            contexts[index] = contexts.get(index, 0) | literals


class CoveredValuations:
    """Recognizes valuations with no novelty for one action, without encoding them."""

    def __init__(self, cell_mask: int, pair_mask: int) -> None:
        self.cell_mask, self.pair_mask = cell_mask, pair_mask | cell_mask
        self._pairs: set[int] = set()
        self._literals: dict[int, tuple[int, int]] = {}  # by cell, the OR and the AND of valuations

    def add_valuation(self, valuation: int) -> None:
        self._pairs.add(valuation & self.pair_mask)
        union, intersection = self._literals.get(valuation & self.cell_mask, (0, -1))
        self._literals[valuation & self.cell_mask] = union | valuation, intersection & valuation

    def __contains__(self, valuation: int) -> bool:
        if valuation & self.pair_mask not in self._pairs:
            return False
        union, intersection = self._literals[valuation & self.cell_mask]
        return valuation | union == union and valuation & intersection == intersection
