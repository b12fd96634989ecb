"""Predictions of one version space for a cube of signatures.

A predictor returns the possible effects if they are the same throughout the cube, or else a
bit on which to split it. A full signature never needs a split.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Literal

from doo.dsl.ir.expressions import Const
from doo.interpreter.learning.version_space import VersionSpace

# The possible effects, a bit to split on, or None if unknown for every old value.
CubePrediction = Collection[int] | int | None
Predictor = Callable[[VersionSpace, int, int], CubePrediction]
PredictorName = Literal["exact", "paper"]


def predict_paper(version_space: VersionSpace, mask: int, bits: int) -> CubePrediction:
    """Algorithm 2: the effect whose evidence covers the signature."""
    for effect, (fixed, values) in version_space.cubes.items():
        if not (values ^ bits) & fixed & mask:
            return (
                _select_blocking_bit(version_space, effect, fixed & ~mask)
                if fixed & ~mask
                else (effect,)
            )
    if not (free := version_space.full_mask & ~mask):
        return (
            (version_space.points[bits],)
            if bits in version_space.points
            else version_space.ambiguous_effects.get(bits)
        )
    if inside := version_space.find_points_in_cube(mask, bits):
        groups = {
            e: inside & points
            for e, points in version_space.points_by_effect.items()
            if inside & points
        }
        if len(groups) == 1 and inside.bit_count() == 1 << free.bit_count():
            return set(groups)
        if len(groups) == 1 or inside.bit_count() > 64:
            return _get_lowest_bit(free)
        return _select_separating_bit(version_space, groups.values(), free)
    return (
        _get_lowest_bit(free)
        if any(s & mask == bits for s in version_space.ambiguous_effects)
        else None
    )


def predict_exact(version_space: VersionSpace, mask: int, bits: int) -> CubePrediction:
    """The effects that some tree which agrees with the evidence gives here.

    Outside all evidence, a disjunctive or unseen effect is always possible. A conjunctive one is
    possible where points cube can be generalized to cover the signature.
    """
    if version_space.type.is_open:
        return predict_paper(version_space, mask, bits)
    cubes = version_space.cubes
    unconstrained = [effect for effect in range(len(version_space.effects)) if effect not in cubes]
    if _are_always_distinct(version_space, unconstrained):
        return predict_paper(version_space, mask, bits)
    contradicted = {e: (values ^ bits) & fixed & mask for e, (fixed, values) in cubes.items()}
    possible_in_part = [
        effect
        for effect, dropped in contradicted.items()
        if version_space.can_drop_bits(effect, dropped)
    ]
    if len(unconstrained) + len(possible_in_part) == 1:
        return unconstrained + possible_in_part
    if (covered := predict_paper(version_space, mask, bits)) is not None:
        return covered
    open_bits = {effect: cubes[effect][0] & ~mask for effect in possible_in_part}
    possible_throughout = [
        e
        for e in possible_in_part
        if version_space.can_drop_bits(e, contradicted[e] | open_bits[e])
    ]
    if _are_always_distinct(version_space, unconstrained + possible_throughout):
        return None
    for effect in possible_in_part:
        if effect not in possible_throughout:
            return _select_blocking_bit(
                version_space, effect, open_bits[effect], contradicted[effect]
            )
    return unconstrained + possible_throughout


PREDICTORS: dict[str, Predictor] = {"exact": predict_exact, "paper": predict_paper}


def _are_always_distinct(version_space: VersionSpace, effects: list[int]) -> bool:
    if version_space.type.invertible:
        return len(effects) > 1
    return sum(isinstance(version_space.effects[effect].body, Const) for effect in effects) > 1


def _get_lowest_bit(bits: int) -> int:
    return bits & -bits


def _select_blocking_bit(
    version_space: VersionSpace, effect: int, free: int, dropped: int = 0
) -> int:
    """The free bit that is closest to excluding a conjunctive effect, for a shallow tree."""
    remainders = [
        remainder
        for b in version_space.get_blocking_masks(effect)
        if (remainder := b & ~dropped) and not remainder & ~free
    ]
    return _get_lowest_bit(min(remainders, key=int.bit_count, default=free))


def _select_separating_bit(version_space: VersionSpace, groups: Collection[int], free: int) -> int:
    """The free bit that best separates `groups`, each of which is one effect's set of points."""

    def count_separated_points(bit: int) -> int:
        true_points = version_space.get_points_with_bit(bit)
        return sum(
            max((g & side).bit_count() for g in groups) for side in (true_points, ~true_points)
        )

    return max(
        (1 << i for i in range(free.bit_length()) if free >> i & 1), key=count_separated_points
    )
