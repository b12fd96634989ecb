"""The slots of a relational state that can change, and their packing into keys."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from operator import mul

from doo.dsl.ir.domain import Attribute
from doo.interpreter.compiler.state_native import OTHERS
from doo.interpreter.grounding.ground_problem import GroundProblem
from doo.interpreter.planning.state_packing import (
    KEY_BITS,
    RANGE_MARGIN,
    BitRanges,
    StatePacking,
    guess_bit_ranges,
    make_bit_range,
)
from doo.interpreter.simulation.state import State

Ids = tuple[int, ...]


class StateVariables:
    """An atom is a variable only if grounding reached it. Every other one keeps its value."""

    def __init__(
        self, state: State, problem: GroundProblem, mutable_attributes: frozenset[Attribute]
    ) -> None:
        assert state.layout
        self.state, self.layout = state, state.layout
        self.domain, self.id_ranges = problem.domain, problem.id_ranges
        self._slots: dict[Attribute, dict[Ids, int]] = {}  # by origin
        self._atoms: dict[str, dict[Ids, int]] = {}
        self._values: dict[Attribute, Sequence[int]] = {}
        self.attributes = [a for a in self.domain.attributes if a in mutable_attributes]
        for attribute in self.attributes:
            offset = state.compiled_domain.offsets[attribute]
            rows = enumerate(state.rows[attribute.class_name], self._get_first_id(attribute))
            slots = self._slots.setdefault(attribute.origin, {})
            slots.update(((object_id,), row + offset) for object_id, row in rows)
        for name, relation in self.domain.relations.items():
            if relation.attribute in mutable_attributes and name not in self.layout.hash_masks:
                self.attributes.append(relation.attribute)
                atoms = sorted({row[:-1] for row in problem.facts[relation.attribute]})
                self._slots[relation.attribute] = self._locate_atoms(name, atoms)
        self.boolean_slots = {
            slot
            for a, slots in self._slots.items()
            if a.type.kind == "bool"
            for slot in slots.values()
        }

    def _get_first_id(self, attribute: Attribute) -> int:
        return self.id_ranges[attribute.class_name].start

    def _locate_atoms(self, name: str, atoms: Iterable[Ids]) -> dict[Ids, int]:
        """A relation that can change is a dense table in row-major order."""
        base, strides, stride = self.layout.tables[name].start, list[int](), 1
        for ids in reversed(self.layout.get_dimensions(self.domain.relations[name])):
            strides.insert(0, stride)
            base, stride = base - ids.start * stride, stride * len(ids)
        return {ids: sum(map(mul, ids, strides), base) for ids in atoms}

    def get_slots(self, attribute: Attribute) -> Mapping[Ids, int]:
        return self._slots.get(attribute.origin, {})

    def get_values(self, attribute: Attribute) -> Sequence[int]:
        """Return the values of the attribute's type."""
        if attribute not in self._values:
            value_type = attribute.type
            self._values[attribute] = (
                [*range(value_type.low, 1), *self.id_ranges[value_type.classes[0]]]
                if value_type.classes
                else range(value_type.low, value_type.high + 1)
            )
        return self._values[attribute]

    def read_constant(self, attribute: Attribute, ids: Ids) -> int:
        """Return the initial value of an attribute or an atom."""
        if attribute.name:
            slot = self.state.get_slot(attribute, ids)
            return self.state.cells[slot] if slot else attribute.type.zero
        return self._get_atoms(attribute.class_name).get(ids, attribute.default or 0)

    def read_constants(self, attribute: Attribute, keys: Iterable[Ids]) -> Iterable[int]:
        if attribute.name:
            return map(self.read_constant, repeat(attribute), keys)
        return map(self._get_atoms(attribute.class_name).get, keys, repeat(attribute.default or 0))

    def _get_atoms(self, name: str) -> dict[Ids, int]:
        if name not in self._atoms:
            rows = self.layout.read_atoms(self.state.cells, name)
            self._atoms[name] = {row[:-1]: row[-1] for row in rows}
        return self._atoms[name]

    def guess_bit_ranges(self) -> BitRanges:
        bit_ranges: BitRanges = {}
        for attribute in self.attributes:
            if attribute.name and not attribute.type.classes:
                bit_ranges |= guess_bit_ranges(self.state, [attribute])
            elif attribute.type.is_bounded:
                values = self.get_values(attribute) or [0]
                bit_ranges[attribute] = make_bit_range(values[0], values[-1])
            else:
                values = [self.state.cells[s] for s in self.get_slots(attribute).values()] or [0]
                low, high = min(values) - RANGE_MARGIN, max(values) + RANGE_MARGIN
                bit_ranges[attribute] = make_bit_range(low, high)
        return bit_ranges


class RelationalPacking(StatePacking):
    """A field for each variable. Actions and references name objects, so none are sorted."""

    def __init__(self, variables: StateVariables, bit_ranges: BitRanges) -> None:
        super().__init__(variables.state, {})
        self.bit_ranges, compiled_domain = bit_ranges, variables.state.compiled_domain
        word = shift = 0
        for attribute in variables.attributes:
            if attribute.name:
                block = compiled_domain.blocks[attribute.class_name]
                offset = compiled_domain.offsets[attribute]
                rows: Sequence[int] = variables.state.rows[attribute.class_name]
            else:
                block, offset = compiled_domain.descriptors[attribute.class_name], OTHERS
                rows = [slot - OTHERS for slot in variables.get_slots(attribute).values()]
            low, bits = bit_ranges[attribute]
            for row in rows:
                if shift + bits > KEY_BITS:
                    word, shift = word + 1, 0
                self.fields += (block, row, offset, word, shift, (1 << bits) - 1, low, 0)
                shift += bits
            self.attributes += [attribute] * len(rows)
        self.words = word + 1
