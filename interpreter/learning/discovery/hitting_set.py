"""Minimum-weight hitting sets, by branch and bound. A set of elements is a bit mask."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from doo.interpreter.learning.discovery.candidate_set import iterate_bits

MAX_SEARCH_NODES = 20_000  # past this, the best set so far is returned


def find_min_hitting_set(
    masks: Iterable[int], weights: Sequence[int], max_weight: int, min_weight: int = 0
) -> int | None:
    """The lightest set that intersects all `masks`, or None if it is heavier than `max_weight`.

    `weights` must be positive and ascending. The search stops at a set of `min_weight`.
    """
    sets = [list(iterate_bits(mask)) for mask in sorted(masks, key=int.bit_count)]
    if sets and not sets[0]:
        return None
    hit_sets = [0] * len(weights)  # for each element, the sets that contain it
    for index, elements in enumerate(sets):
        for element in elements:
            hit_sets[element] |= 1 << index
    overlapping = [0] * len(sets)
    for index, elements in enumerate(sets):
        for element in elements:
            overlapping[index] |= hit_sets[element]
    best: int | None = None
    visited: dict[int, int] = {}  # the lowest weight at which each remainder was searched

    def compute_lower_bound(remaining: int) -> int:
        """Disjoint sets need an element each."""
        bound = 0
        while remaining:
            index = (remaining & -remaining).bit_length() - 1
            bound += weights[sets[index][0]]
            remaining &= ~overlapping[index]
        return bound

    def search(remaining: int, selected: int, weight: int) -> None:
        nonlocal best, max_weight
        if not remaining:
            best, max_weight = selected, weight - 1 if weight > min_weight else -1
            return
        if visited.get(remaining, weight + 1) <= weight or len(visited) > MAX_SEARCH_NODES:
            return
        if weight + compute_lower_bound(remaining) > max_weight:
            return
        visited[remaining] = weight
        branches: dict[int, int] = {}  # of equivalent elements, only the lightest
        for element in sets[(remaining & -remaining).bit_length() - 1]:
            branches.setdefault(remaining & ~hit_sets[element], element)
        for remainder in sorted(branches, key=int.bit_count):
            element = branches[remainder]
            if weight + weights[element] <= max_weight:
                search(remainder, selected | 1 << element, weight + weights[element])

    if max_weight >= 0:
        search((1 << len(sets)) - 1, 0, 0)
    return best
