"""Decides which values a key holds, and where."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from doo.dsl.ir.domain import Attribute, ObjectClass
from doo.interpreter.planning.state_store_native import BLOCK, FIELD_SIZE, ROW
from doo.interpreter.simulation.state import State

KEY_BITS = 63  # of each word, so that no key is negative
RANGE_MARGIN = 4  # each way, for a number whose range can only be guessed


class BitRange(NamedTuple):
    """The values that a field can hold."""

    low: int
    bits: int

    def widen_to(self, value: int) -> BitRange:
        low, high = min(self.low, value), max(self.low + (1 << self.bits) - 1, value)
        return make_bit_range(low - (high - low), high + (high - low))


BitRanges = dict[Attribute, BitRange]


class PackedObject(NamedTuple):
    """The fields of one object, side by side in one word."""

    index: int  # type: ignore[assignment]
    word: int
    shift: int
    bits: int


def make_bit_range(low: int, high: int) -> BitRange:
    return BitRange(low, (high - low).bit_length())


def guess_bit_ranges(state: State, mutable_attributes: Iterable[Attribute]) -> BitRanges:
    """Guess each range. A search that overflows one widens it and restarts."""
    bit_ranges = {}
    for attribute in mutable_attributes:
        position = state.compiled_domain.domain.classes[attribute.class_name].position or ()
        if attribute in position:
            axis = position.index(attribute)
            bit_ranges[attribute] = make_bit_range(*state.bounds[2 * axis : 2 * axis + 2])
        elif attribute.type.is_bounded:
            bit_ranges[attribute] = make_bit_range(attribute.type.low, attribute.type.high)
        else:
            values = state.get_column(attribute).tolist() or [0]
            bit_ranges[attribute] = make_bit_range(
                min(values) - RANGE_MARGIN, max(values) + RANGE_MARGIN
            )
    return bit_ranges


class StatePacking:
    """The core, which is the objects that are alone in their class, starts the first word."""

    def __init__(self, state: State, bit_ranges: BitRanges, projected_class: str = "") -> None:
        """`projected_class` is kept out of the core, even with one object."""
        self.state, self.bit_ranges = state, bit_ranges
        self.fields: list[int] = []
        self.attributes: list[Attribute] = []  # of each field
        self.groups = [0]
        # By class, its groups of interchangeable objects.
        self.kinds: dict[str, list[list[PackedObject]]] = {}
        self._word = self._shift = 0

        classes = state.compiled_domain.domain.classes.values()
        mutable_classes = [
            c
            for c in classes
            if state.rows[c.name] and not bit_ranges.keys().isdisjoint(c.attributes)
        ]
        self.multi_object_classes = [
            c for c in mutable_classes if len(state.rows[c.name]) > 1 or c.name == projected_class
        ]
        self.core_classes = [c for c in mutable_classes if c not in self.multi_object_classes]
        self.object_count = sum(len(state.rows[c.name]) for c in mutable_classes)
        for cls in self.core_classes:
            self._pack_class(cls)
        self.core_bits = self._word * KEY_BITS + self._shift
        self.core_fields_end = len(self.fields)
        for cls in self.multi_object_classes:
            self._pack_class(cls)
        self.groups.append(0)
        self.words = self._word + 1

    def list_objects(self, includes_core: bool) -> list[tuple[int, int]]:
        """Return the block and row of each mutable object, in the order of its fields."""
        fields = self.fields[0 if includes_core else self.core_fields_end :]
        objects = zip(fields[BLOCK::FIELD_SIZE], fields[ROW::FIELD_SIZE], strict=True)
        return list(dict.fromkeys(objects))

    def _pack_class(self, cls: ObjectClass) -> None:
        mutable_attributes = [a for a in cls.attributes if a in self.bit_ranges]
        bits = sum(self.bit_ranges[attribute].bits for attribute in mutable_attributes)
        count = len(self.state.rows[cls.name])
        if bits > KEY_BITS:  # too wide to sort, so these objects are not interchangeable
            for index in range(count):
                for attribute in mutable_attributes:
                    self._pack_object(index, [attribute], 0)
            return
        fixed = [
            self.state.get_column(a).tolist() for a in cls.attributes if a not in self.bit_ranges
        ]
        equivalent: dict[tuple[int, ...], list[int]] = {}
        for index in range(count):
            equivalent.setdefault(tuple(column[index] for column in fixed), []).append(index)
        self.kinds[cls.name] = []
        for indices in equivalent.values():
            group = len(self.groups) if len(indices) > 1 else 0
            units = [self._pack_object(index, mutable_attributes, group) for index in indices]
            self.kinds[cls.name].append(units)
            if group:
                self.groups += [len(units), (1 << bits) - 1]
                self.groups += [number for unit in units for number in (unit.word, unit.shift)]

    def _pack_object(self, index: int, attributes: list[Attribute], group: int) -> PackedObject:
        bits = sum(self.bit_ranges[attribute].bits for attribute in attributes)
        if self._shift + bits > KEY_BITS:
            self._word, self._shift = self._word + 1, 0
        unit, compiled_domain = (
            PackedObject(index, self._word, self._shift, bits),
            self.state.compiled_domain,
        )
        for attribute in attributes:
            low, width = self.bit_ranges[attribute]
            row = self.state.rows[attribute.class_name][index]
            self.fields += [
                compiled_domain.blocks[attribute.class_name],
                row,
                compiled_domain.offsets[attribute],
            ]
            self.fields += [self._word, self._shift, (1 << width) - 1, low, group]
            self.attributes.append(attribute)
            self._shift += width
        return unit
