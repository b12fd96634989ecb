"""Algorithm 1: the evidence for one effect type of one action and attribute.

A signature is an integer with a bit for each predicate, so there may be any number of those.
An effect is its index in the effect type.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from doo.dsl.ir.domain import EffectType, Hypothesis
from doo.dsl.ir.expressions import Const
from doo.dsl.ir.signatures import has_decision_tree
from doo.dsl.support.messages import format_count

Cube = tuple[int, int]  # a partial signature: the mask of the bits that it fixes, and their values


class VersionSpace:
    def __init__(
        self, effect_type: EffectType, predicate_count: int, max_entries: int | None
    ) -> None:
        self.type = effect_type
        self.effects = list(effect_type.effects)
        self.full_mask = (1 << predicate_count) - 1
        self.max_entries = max_entries
        self.cubes: dict[int, Cube] = {}  # for each conjunctive effect seen
        self.points: dict[int, int] = {}  # the disjunctive effect seen at each signature
        # By signature, the effects of a union type that all explain its observations.
        self.ambiguous_effects: dict[int, frozenset[int]] = {}
        self.elimination_reason = ""  # why the type cannot be the true one
        self._entry_counts: dict[int, int] = {}
        # Sets of points, each as an integer whose bit i stands for the i-th of `points`.
        self._points_by_predicate = [0] * predicate_count  # the points where each one holds
        self.points_by_effect: dict[int, int] = {}
        self._effects_by_change: dict[tuple[int, int], frozenset[int]] = {}
        self._constants: dict[int, int] = {}  # by value, the effects added to an open type
        self._blocking_masks: dict[int, list[int]] = {}

    def observe_change(self, signature: int, old: int, new: int) -> bool:
        """Record a change from `old` to `new`. Return whether the version space changed."""
        candidates = self.find_consistent_effects(old, new)
        if not candidates:
            return self._eliminate_type("none of its effects makes that change")
        if (known := self.get_effect(signature)) is not None:
            return known not in candidates and self._eliminate_type("one signature has two effects")
        previous = self.ambiguous_effects.get(signature)
        candidates = candidates & previous if previous else candidates
        if not candidates:
            return self._eliminate_type("one signature has two effects")
        if len(candidates) > 1:
            self.ambiguous_effects[signature] = candidates
            return candidates != previous
        self.ambiguous_effects.pop(signature, None)
        (effect,) = candidates
        if self.effects[effect] in self.type.conjunctive:
            self._generalize_cube(effect, signature)
        else:
            self._add_point(effect, signature)
        return True

    def get_effect(self, signature: int) -> int | None:
        """The effect whose evidence covers a signature."""
        for effect, (mask, bits) in self.cubes.items():
            if signature & mask == bits:
                return effect
        return self.points.get(signature)

    def find_points_in_cube(self, mask: int, bits: int) -> int:
        """The set of points inside a cube."""
        inside = (1 << len(self.points)) - 1
        for index, true_points in enumerate(self._points_by_predicate):
            if mask >> index & 1:
                inside &= true_points if bits >> index & 1 else ~true_points
        return inside

    def get_points_with_bit(self, bit: int) -> int:
        return self._points_by_predicate[bit.bit_length() - 1]

    def iterate_entries(self) -> Iterator[tuple[int, int, int]]:
        yield from ((effect, *cube) for effect, cube in self.cubes.items())
        yield from ((effect, self.full_mask, point) for point, effect in self.points.items())

    def get_blocking_masks(self, effect: int) -> list[int]:
        """The minimal sets of bits that a conjunctive effect's cube must keep, smallest first.

        Without all bits of one, the cube would cover a signature that has another effect.
        """
        if effect not in self._blocking_masks:
            mask, bits = self.cubes[effect]
            self._blocking_masks[effect] = []
            excluded = (
                s for s, candidates in self.ambiguous_effects.items() if effect not in candidates
            )
            for point in [*self.points, *excluded]:
                self._add_blocking_mask(effect, (point ^ bits) & mask)
        return self._blocking_masks[effect]

    def can_drop_bits(self, effect: int, dropped: int) -> bool:
        """Whether a tree would still fit if the cube of `effect` did not fix the bits `dropped`.

        A full signature outside all cubes can always be split off, so only cubes need a tree.
        """
        if any(not blocking_mask & ~dropped for blocking_mask in self.get_blocking_masks(effect)):
            return False
        if len(self.cubes) == 1:
            return True
        mask, bits = self.cubes[effect]
        cubes = self.cubes | {effect: (mask & ~dropped, bits & ~dropped)}
        return has_decision_tree((label, *cube) for label, cube in cubes.items())

    def find_consistent_effects(self, old: int, new: int) -> frozenset[int]:
        """The effects that map `old` to `new`: at most one, unless the type is a union."""
        if (old, new) not in self._effects_by_change:
            if len(self._effects_by_change) > 10_000:
                self._effects_by_change.clear()
            listed = self.type.effects
            matches = [i for i, effect in enumerate(listed) if effect.apply(old) == new]
            if self.type.is_open and all(listed[i].body != Const(new) for i in matches):
                if new not in self._constants:
                    self._constants[new] = len(self.effects)
                    self.effects.append(self.type.build_constant_effect(new))
                matches.append(self._constants[new])
            self._effects_by_change[old, new] = frozenset(matches)
        return self._effects_by_change[old, new]

    def _generalize_cube(self, effect: int, signature: int) -> None:
        mask, bits = self.cubes.setdefault(effect, (self.full_mask, signature))
        self._blocking_masks.pop(effect, None)
        dropped = (signature ^ bits) & mask
        if not self.can_drop_bits(effect, dropped):
            name = self.effects[effect].name
            self._eliminate_type(
                f"{name} is marked conjunctive, but no single conjunction gives it"
            )
        mask, bits = self.cubes[effect] = mask & ~dropped, bits & ~dropped
        del self._blocking_masks[effect]
        self.ambiguous_effects = {
            s: previous for s, previous in self.ambiguous_effects.items() if s & mask != bits
        }

    def _add_point(self, effect: int, signature: int) -> None:
        point = 1 << len(self.points)
        self.points[signature] = effect
        self.points_by_effect[effect] = self.points_by_effect.get(effect, 0) | point
        for index in range(signature.bit_length()):
            if signature >> index & 1:
                self._points_by_predicate[index] |= point
        for other in self._blocking_masks:
            mask, bits = self.cubes[other]
            self._add_blocking_mask(other, (signature ^ bits) & mask)
        self._entry_counts[effect] = self._entry_counts.get(effect, 0) + 1
        if self.max_entries is not None and self._entry_counts[effect] > self.max_entries:
            limit = format_count(self.max_entries, "entry", "entries")
            self._eliminate_type(f"{self.effects[effect].name} has more than {limit}")

    def _add_blocking_mask(self, effect: int, new: int) -> None:
        masks = self._blocking_masks[effect]
        if all(old & ~new for old in masks):
            masks[:] = sorted([new, *(b for b in masks if new & ~b)], key=int.bit_count)

    def _eliminate_type(self, reason: str) -> bool:
        self.elimination_reason = reason
        return True


def build_version_spaces(
    hypothesis: Hypothesis, observations: Iterable[tuple[int, int, int, str]] = ()
) -> list[VersionSpace]:
    """One version space for each effect type, updated with `observations` until eliminated."""
    spaces = [
        VersionSpace(effect_type, len(hypothesis.features), hypothesis.max_entries)
        for effect_type in hypothesis.effect_types
    ]
    for signature, old, new, _ in observations:
        for space in spaces:
            if not space.elimination_reason:
                space.observe_change(signature, old, new)
    return spaces


def is_consistent(
    hypothesis: Hypothesis, observations: Iterable[tuple[int, int, int, str]]
) -> bool:
    """Whether some effect type of `hypothesis` explains all `observations`."""
    spaces = build_version_spaces(hypothesis, observations)
    return not all(space.elimination_reason for space in spaces)
