"""The types, objects and predicates of a lifted export, with the initial facts of each."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from doo.dsl.ir.domain import Attribute, ValueType
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.pddl.task import ROOT_TYPE, TOTAL_COST, PddlAtom
from doo.interpreter.formats.pddl.lifted.instance import Instance, iter_combinations
from doo.interpreter.formats.pddl.names import make_object_names, make_slug

KEYWORDS = "and or not imply exists forall when either number define domain problem increase"
MAX_NAME_LENGTH = 48


class PddlOperand(NamedTuple):
    """A PDDL variable or object, with the values that it may stand for."""

    name: str
    type: ValueType
    values: Sequence[int]


@dataclass
class Extension:
    """A predicate's initial facts, and for each argument the objects that it may be tested on."""

    columns: list[dict[str, None]]
    facts: dict[tuple[str, ...], None] = field(default_factory=dict)


class Vocabulary:
    """Names are distinct across kinds, as unified-planning requires, unless they are imported."""

    def __init__(self, instance: Instance, singleton_ids: Iterable[int]) -> None:
        self.instance, domain = instance, instance.domain
        self.singleton_ids = set(singleton_ids)
        self.names: dict[Hashable, str] = {}
        self.used_names = {ROOT_TYPE, TOTAL_COST, *KEYWORDS.split()}
        self.object_names: list[str] = []
        if isinstance(instance.objects, RelationalObjects):
            self.object_names = make_object_names(domain, instance.objects.names)
            self.used_names.update(self.object_names[1:])
        if isinstance(domain, ImportedDomain):
            translation = domain.translation
            self.names |= {("type", cls): name for name, cls in translation.classes.items()}
            for name, relation in translation.relations.items():
                self.names[domain.relations[relation].attribute] = name
            self.used_names.update(self.names.values())
        self.parents: dict[str, str] = {}
        self.object_types: dict[str, str] = {}
        self.extensions: dict[str, Extension] = {}
        self._value_names: dict[tuple[str, int], str] = {}
        self._completed: set[Hashable] = set()
        self._class_names = [""]  # by object id
        for name in domain.classes:
            self._class_names += [name] * len(instance.objects[name])

    def get_name(self, key: Hashable, text: str, prefix: str = "") -> str:
        """The name for `key`. The first call derives it from `text`."""
        if key not in self.names:
            words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text)
            name = base = prefix + make_slug(words)[:MAX_NAME_LENGTH].rstrip("-")
            number = 1
            while name in self.used_names:
                name = f"{base}-{(number := number + 1)}"
            self.names[key] = name
            self.used_names.add(name)
        return self.names[key]

    def get_type_name(self, value_type: ValueType) -> str:
        if value_type.kind == "object" and value_type.low:
            return self.get_class_type(value_type.classes[0])
        text = {"object": "reference", "enum": value_type.name}.get(value_type.kind, "integer")
        name = self.get_name(("values", text), text)
        self.parents.setdefault(name, ROOT_TYPE)
        return name

    def get_class_type(self, class_name: str) -> str:
        name = self.get_name(("type", class_name), class_name)
        if name not in self.parents and name != ROOT_TYPE:
            parent = self.instance.domain.classes[class_name].parent
            self.parents[name] = self.get_class_type(parent.name) if parent else ROOT_TYPE
        return name

    def build_type_hierarchy(self) -> dict[str, str]:
        """Declare the objects of every class in use, and return the parent of each type."""
        domain, reference = self.instance.domain, self.names.get(("values", "reference"))
        for class_name, cls in domain.classes.items():
            if domain.is_relational or ("type", class_name) in self.names:
                name = self.get_class_type(class_name)
                for object_id in self.instance.id_ranges[class_name]:
                    self.get_object_name(object_id)
                if reference and cls.parent is None:  # the type of none and of all objects
                    self.parents[name] = reference
        return self.parents

    def is_static(self, predicate: str) -> bool:
        attributes = self.instance.tables.keys() - self.instance.dynamic
        return any(self.names.get(attribute) == predicate for attribute in attributes)

    def get_value_name(self, value_type: ValueType, value: int) -> str:
        """The PDDL object for `value`, which this declares."""
        key = value_type.name if value_type.kind == "enum" else value_type.kind, value
        if key not in self._value_names:
            if value_type.kind == "object" and value:
                name = self.get_object_name(value)
            else:
                if value_type.kind == "int":
                    text = f"n{value}" if value >= 0 else str(value)
                else:
                    text = value_type.members[value] if value_type.kind == "enum" else "none"
                name = self.get_name(("value", key), text)
                self.object_types[name] = self.get_type_name(value_type._replace(low=0))
            self._value_names[key] = name
        return self._value_names[key]

    def get_object_name(self, object_id: int) -> str:
        class_name = self._class_names[object_id]
        if self.object_names:
            name = self.object_names[object_id]
        else:
            number = object_id - self.instance.id_ranges[class_name].start + 1
            name = self.get_name(("object", object_id), f"{class_name} {number}")
        self.object_types[name] = self.get_class_type(class_name)
        return name

    def build_constant(self, value_type: ValueType, value: int) -> PddlOperand:
        return PddlOperand(self.get_value_name(value_type, value), value_type, (value,))

    def build_atom(self, predicate: str, operands: Sequence[PddlOperand]) -> PddlAtom:
        extension = self.extensions.setdefault(predicate, Extension([{} for _ in operands]))
        for column, (_, value_type, values) in zip(extension.columns, operands, strict=True):
            column.update((self.get_value_name(value_type, value), None) for value in values)
        return PddlAtom(predicate, tuple(operand.name for operand in operands))

    def add_facts(
        self, predicate: str, types: Sequence[ValueType], rows: Iterable[tuple[int, ...]]
    ) -> None:
        facts = self.extensions[predicate].facts
        facts.update((tuple(map(self.get_value_name, types, row)), None) for row in rows)

    def is_first_use(self, key: Hashable) -> bool:
        is_new = key not in self._completed
        self._completed.add(key)
        return is_new

    def build_state_atom(
        self, attribute: Attribute, arguments: Sequence[PddlOperand], value: PddlOperand | None
    ) -> PddlAtom:
        """The atom that `attribute` of `arguments` has `value`, which a `bool` omits.

        The only object of a class is omitted too: `(taxi-x ?x)`.
        """
        is_omitted = self.is_singleton(attribute)
        predicate = self.get_name(attribute, f"{attribute.class_name} {attribute.name}")
        operands = [*([] if is_omitted else arguments), *([value] if value else [])]
        atom = self.build_atom(predicate, operands)
        table, default = self.instance.tables[attribute], self.instance.get_default(attribute)
        columns = tuple(tuple(operand.values) for operand in arguments)
        is_sparse = value is None and not default
        if self.is_first_use(attribute if is_sparse else (attribute, columns)):
            keys = table if is_sparse else iter_combinations(columns)
            rows = [(*key, table.get(key, default))[is_omitted:] for key in keys]
            types = [operand.type for operand in operands]
            self.add_facts(predicate, types, rows if value else (r[:-1] for r in rows if r[-1]))
        return atom

    def is_singleton(self, attribute: Attribute) -> bool:
        ids = self.instance.id_ranges[attribute.class_name] if attribute.name else ()
        return len(ids) == 1 and ids[0] in self.singleton_ids
