"""Where one problem's ids, atoms and goal are in its states. See `relational_native`."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from itertools import chain, compress, product
from math import prod

from doo.dsl.ir.domain import Attribute, Objects, Relation
from doo.dsl.ir.expressions import TRUE
from doo.dsl.ir.relational import (
    NONE_NAME,
    RelationalObjects,
    compute_id_ranges,
    make_default_name,
)
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.compiler import relational_native as native
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import get_address, make_array

MAX_DENSE_STATIC_ATOMS = 1 << 16


class RelationalLayout:
    def __init__(self, compiled_domain: CompiledDomain, objects: Objects) -> None:
        self.compiled_domain, self.domain = compiled_domain, compiled_domain.domain
        self.id_ranges = compute_id_ranges(self.domain.classes, lambda name: len(objects[name]))
        if not isinstance(objects, RelationalObjects):
            objects = self._assign_default_names(objects)
        self.names, self.goal = objects.names, objects.goal
        self.tables: dict[str, range] = {}  # the slots of each relation
        self.hash_masks: dict[str, int] = {}  # of the read-only relations

    def _assign_default_names(self, objects: Objects) -> RelationalObjects:
        for constant in self.domain.constants:
            raise UsageError(f"this state has no names, so it lacks the constant {constant.name}")
        classes = self.domain.classes
        names = [make_default_name(c, i, {}) for c in classes for i in range(len(objects[c]))]
        return RelationalObjects(objects, [NONE_NAME, *names])

    def allocate_tables(self, start: int, objects: Objects) -> int:
        """Lay out the relations from `start`, and return the index after them."""
        written = {rule.attribute for action in self.domain.actions for rule in action.rules}
        remaining_count = limits.ATOMS
        for name, relation in self.domain.relations.items():
            size = prod(map(len, self.get_dimensions(relation)))
            if relation.attribute in written and size > remaining_count:
                message = (
                    f"with this many objects, {name} has {size:,} atoms; the limit is"
                    f" {limits.ATOMS:,} for all the relations that rules change"
                )
                hint = "give its parameters narrower classes, or make it a reference"
                raise InvalidFileError([Diagnostic(relation.span, "error", "limit", message, hint)])
            if relation.attribute in written or (
                not self.domain.has_rules and size <= remaining_count
            ):
                remaining_count -= size
            elif size > MAX_DENSE_STATIC_ATOMS:
                entry_count = 2 << (2 * len(objects.get(name, ()))).bit_length()
                self.hash_masks[name] = entry_count - 1
                size = entry_count * (len(relation.parameters) + 1)
            self.tables[name] = range(start, start := start + size)
        return start

    def get_dimensions(self, relation: Relation) -> list[range]:
        return [self.id_ranges[cls.name] for cls in relation.parameters]

    @property
    def goal_size(self) -> int:
        return native.LITERAL_SIZE * len(self.goal.literals) if self.goal else 0

    def write_layout(self, cells: memoryview, rows: Mapping[str, range]) -> None:
        """Write the ids, the descriptors and, at the end of `cells`, the goal."""
        compiled = self.compiled_domain

        def write_words(start: int, words: Sequence[int]) -> None:
            cells[start : start + len(words)] = array("i", words)

        for name, ids in self.id_ranges.items():
            write_words(compiled.id_ranges[name], (ids.start, ids.stop))
            write_words(compiled.object_rows + ids.start, rows[name])
            for object_id, row in enumerate(rows[name], ids.start):
                cells[row + native.ID] = object_id
                cells[row + native.ROW_BLOCK] = compiled.blocks[name]
        for name, relation in self.domain.relations.items():
            ends = [end for ids in self.get_dimensions(relation) for end in (ids.start, ids.stop)]
            words = [self.tables[name].start, self.hash_masks.get(name, 0), relation.default]
            write_words(compiled.descriptors[name], [*words, len(relation.parameters), *ends])
        if self.goal:
            function = 0
            if self.goal.rest != TRUE:
                compiled.add_functions((), [self.goal.rest])
                function = compiled.term_addresses[self.goal.rest]
            start = len(cells) - self.goal_size
            write_words(compiled.header, (start, len(cells), *divmod(function, 1 << 31)[::-1]))

    def write_goal_literals(self, cells: memoryview) -> None:
        """Call after the atoms are stored, since a hashed atom has no slot before that."""
        start = len(cells) - self.goal_size
        for attribute, ids, value, is_equal in self.goal.literals if self.goal else ():
            literal = self.find_slot(cells, attribute, ids), value, is_equal
            cells[start : (start := start + native.LITERAL_SIZE)] = array("i", literal)

    def find_slot(self, cells: memoryview, attribute: Attribute, ids: Sequence[int]) -> int:
        """For an atom without a slot, the index of its relation's default."""
        compiled = self.compiled_domain
        if descriptor := compiled.descriptors.get(attribute.class_name):
            buffer = make_array("i", ids)
            find_atom = compile_function(native.find_atom)
            return find_atom(get_address(cells), descriptor, get_address(buffer))
        return int(cells[compiled.object_rows + ids[0]]) + compiled.offsets[attribute]

    def write_atoms(self, cells: memoryview, name: str, rows: Sequence[tuple[int, ...]]) -> None:
        relation, slots = self.domain.relations[name], self.tables[name]
        if name in self.hash_masks and len(rows) > self.hash_masks[name]:
            raise ValueError(f"{name} has {len(rows)} facts, more than its hash table holds")
        initial = 0 if name in self.hash_masks else relation.default
        cells[slots.start : slots.stop] = array("i", [initial]) * len(slots)
        if rows:
            words = make_array("i", chain.from_iterable(rows))
            descriptor = self.compiled_domain.descriptors[name]
            store_atoms = compile_function(native.store_atoms)
            store_atoms(get_address(cells), descriptor, get_address(words), len(words))

    def read_atoms(self, cells: memoryview, name: str) -> list[tuple[int, ...]]:
        """The sorted `(*ids, value)` of the atoms that are not at their default."""
        relation, slots = self.domain.relations[name], self.tables[name]
        words, default = cells[slots.start : slots.stop].tolist(), relation.default
        if name in self.hash_masks:
            entries = zip(*[iter(words)] * (len(relation.parameters) + 1), strict=True)
            return sorted(entry for entry in entries if entry[0] and entry[-1] != default)
        atoms = zip(product(*self.get_dimensions(relation)), words, strict=True)
        is_listed = map(default.__ne__, words) if default else words
        return [(*ids, value) for ids, value in compress(atoms, is_listed)]
