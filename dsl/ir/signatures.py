"""Sets of signatures. A cube is a mask of the features that it fixes, and their values as bits."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, TypeVar, assert_never

from doo.dsl.ir.expressions import FALSE, TRUE, Condition, Connective, Const, Feature, list_features

Label = TypeVar("Label", bound=Hashable)
MAX_SPLIT_NODE_COUNT = 50_000  # condition nodes that `partition_signatures` may visit


def has_decision_tree(entries: Iterable[tuple[object, int, int]]) -> bool:
    """Whether a decision tree separates the labels without splitting a (label, mask, bits) cube.

    Any feature that every cube fixes, to differing values, is a valid split: a tree for a set of
    entries is also a tree for each subset.
    """
    pending = [list(entries)]
    while pending:
        group = pending.pop()
        fixed, ones, zeros, has_mixed_labels = -1, 0, 0, False
        for label, mask, bits in group:
            fixed &= mask
            ones |= bits
            zeros |= ~bits
            has_mixed_labels = has_mixed_labels or label != group[0][0]
        if not has_mixed_labels:
            continue
        splits = fixed & ones & zeros
        if not splits:
            return False
        parts: dict[int, list[tuple[object, int, int]]] = {}
        for entry in group:  # split on all such features at once
            parts.setdefault(entry[2] & splits, []).append(entry)
        pending.extend(part for part in parts.values() if len(part) > 1)
    return True


def join_conditions(name: Literal["and", "or"], operands: Iterable[Condition]) -> Condition:
    """A conjunction or disjunction, flattened and with its constants folded."""
    absorbing = FALSE if name == "and" else TRUE
    flattened: list[Condition] = []
    for operand in operands:
        if isinstance(operand, Const):
            if operand == absorbing:
                return absorbing
        elif isinstance(operand, Connective) and operand.name == name:
            flattened += operand.operands
        else:
            flattened.append(operand)
    if len(flattened) > 1:
        return Connective(name, tuple(flattened))
    return flattened[0] if flattened else negate_condition(absorbing)


def negate_condition(condition: Condition) -> Condition:
    if isinstance(condition, Const):
        return FALSE if condition.value else TRUE
    if isinstance(condition, Connective) and condition.name == "not":
        return condition.operands[0]
    return Connective("not", (condition,))


def substitute_feature(condition: Condition, feature: Feature, value: bool) -> Condition:
    """The simplified `condition` with `value` substituted for `feature`."""
    if isinstance(condition, Const | Feature):
        return (TRUE if value else FALSE) if condition == feature else condition
    if not isinstance(condition, Connective):
        assert_never(condition)
    operands = [substitute_feature(operand, feature, value) for operand in condition.operands]
    return (
        negate_condition(operands[0])
        if condition.name == "not"
        else join_conditions(condition.name, operands)
    )


def collect_features(conditions: Iterable[Condition]) -> tuple[Feature, ...]:
    """The distinct features of `conditions`, in order of occurrence."""
    return tuple(dict.fromkeys(f for condition in conditions for f in list_features(condition)))


def partition_signatures(
    cases: Sequence[tuple[Condition, Label]], otherwise: Label, features: Sequence[Feature]
) -> list[tuple[Label, int, int]] | None:
    """Disjoint (label, mask, bits) cubes that cover all signatures, by the first case that holds.

    Bit i is `features[i]`, assumed independent. Returns None beyond MAX_SPLIT_NODE_COUNT.
    """
    feature_bits = {feature: 1 << index for index, feature in enumerate(features)}
    cubes = []
    budget = MAX_SPLIT_NODE_COUNT
    pending = [(list(cases), 0, 0)]
    while pending:
        remaining, mask, bits = pending.pop()
        remaining = [case for case in remaining if case[0] != FALSE]
        if not remaining or remaining[0][0] == TRUE:
            cubes.append((remaining[0][1] if remaining else otherwise, mask, bits))
            continue
        budget -= sum(1 for condition, _ in remaining for _ in list_features(condition))
        if budget < 0:
            return None
        feature = next(list_features(remaining[0][0]))
        bit = feature_bits[feature]
        for value in (False, True):
            restricted = [
                (substitute_feature(condition, feature, value), label)
                for condition, label in remaining
            ]
            pending.append((restricted, mask | bit, bits | bit * value))
    return cubes


def merge_into_cube(region: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    """The union of the disjoint cubes of the non-empty `region`, or None if it is not a cube."""
    mask, bits = region[0]
    for other_mask, other_bits in region:
        mask &= other_mask & ~(bits ^ other_bits)
    width = max(part.bit_length() for part, _ in region)
    covered = sum(1 << (width - part.bit_count()) for part, _ in region)
    return (mask, bits & mask) if covered == 1 << (width - mask.bit_count()) else None


def find_conjunctive_labels(
    cubes: Sequence[tuple[Label, int, int]], labels: Iterable[Label]
) -> set[Label]:
    """Greedily select `labels` that each have at most one leaf in one tree for `cubes`."""
    regions: dict[Label, list[tuple[int, int]]] = {}
    for label, mask, bits in cubes:
        regions.setdefault(label, []).append((mask, bits))
    selected = set()
    entries: list[tuple[Label, int, int]] = []
    for label in labels:
        if label not in regions:
            selected.add(label)
        elif (cube := merge_into_cube(regions[label])) and has_decision_tree(
            [*entries, (label, *cube)]
        ):
            selected.add(label)
            entries.append((label, *cube))
    return selected
