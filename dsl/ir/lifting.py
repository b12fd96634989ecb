"""Lifted enum parameters: hypotheses of one action's instances that share their observations."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from doo.dsl.ir.domain import Hypothesis

Change = tuple[int, int, int]  # a signature, the old value and the new value


class Lifting(NamedTuple):
    """How one hypothesis maps onto the coordinates that are common to its group."""

    enum_name: str
    group: tuple[Hypothesis, ...]  # including this hypothesis
    feature_indices: tuple[int, ...]  # for each feature of the group, its index in this hypothesis
    sign: int  # -1 if the attribute is a coordinate that runs against the group's axis
    value_labels: tuple[Hashable, ...]  # for an attribute of the enum's type, by value
    is_proved: bool  # whether the rules are the same throughout the group


def translate_change(source: Hypothesis, target: Hypothesis, change: Change) -> Change | None:
    """The change of `target` that corresponds to `change`, or None if its type has no such one."""
    assert source.lifting
    assert target.lifting
    signature, old, new = change
    index_pairs = zip(source.lifting.feature_indices, target.lifting.feature_indices, strict=True)
    signature = sum((signature >> index & 1) << target_index for index, target_index in index_pairs)
    if labels := source.lifting.value_labels:
        value_by_label = {label: value for value, label in enumerate(target.lifting.value_labels)}
        values = {v: value_by_label[key] for v, key in enumerate(labels) if key in value_by_label}
        return (signature, values[old], values[new]) if {old, new} <= values.keys() else None
    if source.lifting.sign != target.lifting.sign:
        old, new = new, old
    if target.attribute and target.attribute is not source.attribute:
        # Only the displacement carries over, and x and y may have different ranges.
        low, high = target.attribute.type.low, target.attribute.type.high
        if abs(new - old) > high - low:
            return None
        offset = max(0, low - min(old, new)) + min(0, high - max(old, new))
        old, new = old + offset, new + offset
    return signature, old, new
