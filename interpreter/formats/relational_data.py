"""Named objects, facts, goals and ground actions as JSON-compatible values.

An object has its name under "$name", and a reference is a name or null. A relation is a list of
facts: the names of the objects and, unless the atom is simply true, its value.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from doo.dsl.ir.domain import BOOL, Action, Attribute, Domain, ObjectClass, Objects, Relation
from doo.dsl.ir.relational import (
    NONE_NAME,
    Goal,
    GoalLiteral,
    GroundAction,
    RelationalObjects,
    bind_action,
    compute_id_ranges,
    make_default_name,
    number_objects,
)
from doo.dsl.support import limits
from doo.dsl.support.messages import format_count
from doo.interpreter.formats.plain_data import (
    FieldError,
    format_json_value,
    format_unknown_name,
    parse_attribute_value,
    parse_object_row,
)

NAME_KEY, GOAL_KEY = "$name", "$goal"
OBJECT_NAME_PATTERN = re.compile(r"[^\s(),]+")
CALL_PATTERN = re.compile(r"\s*+([^\s()]++)\s*+(?:\(([^()]*+)\))?\s*")
FieldPath = tuple[str | int, ...]


def encode_relational_objects(domain: Domain, objects: RelationalObjects) -> dict[str, Any]:
    """The goal is omitted: it belongs to the problem and not to the state."""
    names, first_id, encoded = objects.names, 1, dict[str, Any]()

    def encode_value(attribute: Attribute, value: int) -> object:
        if attribute.type.kind == "object":
            return names[value] if value else None
        return attribute.type.decode_value(value)

    for name, cls in domain.classes.items():
        encoded[name] = [
            {NAME_KEY: names[object_id]}
            | {a.name: encode_value(a, row[a.column]) for a in cls.attributes}
            for object_id, row in enumerate(objects[name], first_id)
        ]
        first_id += len(objects[name])
    for name, relation in domain.relations.items():
        has_value = relation.attribute.type != BOOL or relation.default
        encoded[name] = [
            [names[i] for i in ids] + [encode_value(relation.attribute, value)] * has_value
            for *ids, value in objects[name]
        ]
    return encoded


def parse_relational_state(
    domain: Domain, raw_value: object, field: str, defaults: bool = True
) -> RelationalObjects:
    """An omitted constant has its declared attributes, and an omitted relation has no facts."""
    sections = _split_sections(domain, raw_value, (field,), extra_key=GOAL_KEY)
    entries = _name_objects(domain, sections, field)
    names, ids = number_objects(domain, ((name, cls.name) for name, (cls, *_) in entries.items()))
    classes = {c.name: c.object_class for c in domain.constants}
    resolver = _NameResolver(ids, classes | {name: entry[0] for name, entry in entries.items()})
    constant_ids = [0, *(ids[constant.name] for constant in domain.constants)]
    rows = {
        constant.name: tuple(
            constant_ids[value] if attribute.type.kind == "object" else value
            for attribute, value in zip(constant.object_class.attributes, row, strict=True)
        )
        for constant, row in domain.constants.items()
    }
    for name, (cls, raw_object, path) in entries.items():
        try:
            rows[name] = parse_object_row(cls, resolver.resolve_fields(cls, raw_object), defaults)
        except FieldError as error:
            raise error.prepend_path(*path) from None
    objects: Objects = {name: [] for name in domain.classes}
    for name in names[1:]:
        objects[resolver.classes[name].name].append(rows[name])
    for name, relation in domain.relations.items():
        atoms = resolver.parse_facts(relation, sections.get(name, ()), (field, name))
        objects[name] = sorted((*key, v) for key, v in atoms.items() if v != relation.default)
    assert isinstance(raw_value, Mapping)
    goal = None
    if GOAL_KEY in raw_value:
        goal = _parse_goal(domain, raw_value[GOAL_KEY], resolver, (field, GOAL_KEY))
    return RelationalObjects(objects, names, goal)


def _split_sections(
    domain: Domain, raw_value: object, path: FieldPath, extra_key: str | None = None
) -> dict[str, Sequence[Any]]:
    if not isinstance(raw_value, Mapping):
        message = f"{format_json_value(raw_value)} is not objects by class and facts by relation"
        raise FieldError(message, *path)
    sections: dict[str, Sequence[Any]] = {}
    for name, items in raw_value.items():
        if name in domain.classes or name in domain.relations:
            sections[name] = [items] if isinstance(items, Mapping) else items
            if not isinstance(sections[name], list | tuple):
                raise FieldError(f"{format_json_value(items)} is not a list", *path, name)
        elif name != extra_key:
            known = [*domain.classes, *domain.relations]
            raise FieldError(format_unknown_name("class or relation", name, known), *path)
    if sum(map(len, sections.values())) > limits.OBJECTS:
        raise FieldError(f"there are more than {limits.OBJECTS:,} objects and facts", *path)
    return sections


def _name_objects(
    domain: Domain, sections: Mapping[str, Sequence[Any]], field: str
) -> dict[str, tuple[ObjectClass, Mapping[str, Any], FieldPath]]:
    listed = [
        (cls, raw_object, (field, name, index))
        for name, cls in domain.classes.items()
        for index, raw_object in enumerate(sections.get(name, ()))
    ]
    constants = {constant.name: constant.object_class for constant in domain.constants}
    used_names: dict[str, object] = {}
    for cls, raw_object, path in listed:
        _require_mapping(cls, raw_object, path)
        if NAME_KEY in raw_object:
            name = raw_object[NAME_KEY]
            text = format_json_value(name)
            if not (isinstance(name, str) and OBJECT_NAME_PATTERN.fullmatch(name)):
                message = f"{text} is not a name without spaces, commas and parentheses"
                raise FieldError(message, *path, NAME_KEY)
            if name in used_names or name == NONE_NAME or constants.get(name, cls) is not cls:
                raise FieldError(f"the name {text} is already in use", *path, NAME_KEY)
            used_names[name] = cls
    used_names |= constants
    entries = {}
    for cls, raw_object, path in listed:
        name = raw_object.get(NAME_KEY) or make_default_name(cls.name, path[2], used_names)
        entries[name] = used_names[name] = cls, raw_object, path
    return dict(entries)


def _require_mapping(cls: ObjectClass, raw_object: object, path: FieldPath) -> None:
    if not isinstance(raw_object, Mapping):
        message = f'{format_json_value(raw_object)} is not one {cls.name}, as in {{"$name": "a"}}'
        raise FieldError(message, *path)


class _NameResolver:
    def __init__(self, ids: Mapping[str, int], classes: Mapping[str, ObjectClass]) -> None:
        self.ids, self.classes = ids, classes

    def resolve_name(self, name: object, class_names: Sequence[str], *path: str | int) -> int:
        """`class_names` is the expected class, then its descendants."""
        if not isinstance(name, str) or name not in self.ids:
            known = (other for other, cls in self.classes.items() if cls.name in class_names)
            raise FieldError(format_unknown_name(class_names[0], name, known), *path)
        if (actual := self.classes[name].name) not in class_names:
            message = f"{format_json_value(name)} has the class {actual}, not {class_names[0]}"
            raise FieldError(message, *path)
        return self.ids[name]

    def resolve_fields(self, cls: ObjectClass, raw_object: Mapping[str, Any]) -> dict[str, Any]:
        """`raw_object` without its name, and with ids for its references."""
        fields = {key: value for key, value in raw_object.items() if key != NAME_KEY}
        for attribute in cls.attributes:
            type, key = attribute.type, attribute.name
            if type.kind == "object" and key in fields:
                is_none = fields[key] is None and not type.low
                fields[key] = 0 if is_none else self.resolve_name(fields[key], type.classes, key)
        return fields

    def parse_facts(
        self, relation: Relation, facts: Sequence[Any], path: FieldPath
    ) -> dict[tuple[int, ...], int]:
        families = [[cls.name for cls in owner.family] for owner in relation.parameters]
        type, arity, atoms = relation.attribute.type, len(families), dict[tuple[int, ...], int]()
        for index, fact in enumerate(facts):
            lengths = (arity, arity + 1) if type == BOOL else (arity + 1,)
            if not isinstance(fact, list | tuple) or len(fact) not in lengths:
                expected = format_count(arity, "name") + " and a value" * (type != BOOL)
                raise FieldError(f"a fact is a list of {expected}", *path, index)
            try:
                ids = tuple(map(self.resolve_name, fact, families, range(arity)))
                value = parse_attribute_value(type, fact[arity], arity) if fact[arity:] else 1
            except FieldError as error:
                raise error.prepend_path(*path, index) from None
            if atoms.setdefault(ids, value) != value:
                raise FieldError("an earlier fact gives this atom another value", *path, index)
        return atoms


def _parse_goal(domain: Domain, raw_value: object, names: _NameResolver, path: FieldPath) -> Goal:
    """A partial state: the attributes and facts that it lists must hold."""
    literals = []
    for name, items in _split_sections(domain, raw_value, path).items():
        if relation := domain.relations.get(name):
            atoms = names.parse_facts(relation, items, (*path, name))
            literals += [GoalLiteral(relation.attribute, *atom) for atom in atoms.items()]
            continue
        cls = domain.classes[name]
        for index, item in enumerate(items):
            _require_mapping(cls, item, (*path, name, index))
            try:
                family = [member.name for member in cls.family]
                object_id = names.resolve_name(item.get(NAME_KEY), family, NAME_KEY)
                for key, raw_field in names.resolve_fields(cls, item).items():
                    if key not in cls.by_name:
                        raise FieldError(format_unknown_name("attribute", key, cls.by_name))
                    value = parse_attribute_value(cls.by_name[key].type, raw_field, key)
                    literals.append(GoalLiteral(cls.by_name[key], (object_id,), value))
            except FieldError as error:
                raise error.prepend_path(*path, name, index) from None
    return Goal(tuple(literals))


class GroundActionParser:
    """Resolves names such as "Stack(a, b)" among the objects of one problem."""

    def __init__(self, domain: Domain, objects: Objects) -> None:
        assert isinstance(objects, RelationalObjects)
        self.names = objects.names
        self.ids = {name: object_id for object_id, name in enumerate(self.names)}
        self.id_ranges = compute_id_ranges(domain.classes, lambda name: len(objects[name]))
        self.schemas = {action.name.replace(" ", ""): action for action in domain.actions}
        self.families = {action.family: action for action in domain.actions}

    def parse_action(self, raw_value: object) -> GroundAction:
        text = raw_value.name if isinstance(raw_value, Action) else raw_value
        if not (isinstance(text, str) and (call := CALL_PATTERN.fullmatch(text))):
            message = f"{format_json_value(text)} is not an action's name with its arguments"
            raise FieldError(message, "action")
        if (family := self.families.get(call[1])) is None:
            raise FieldError(format_unknown_name("action", call[1], self.families), "action")
        words = [word.strip() for word in call[2].split(",")] if (call[2] or "").strip() else []
        if len(words) != len(declared := family.parameter_names):
            message = f"{call[1]} takes {format_count(len(declared), 'argument')}, not {len(words)}"
            raise FieldError(message, "action")
        given = dict(zip(declared, words, strict=True))
        values = ",".join(given[name] for name, _, _ in family.arguments)
        if (key := call[1] + f"({values})" * bool(family.arguments)) not in self.schemas:
            raise FieldError(format_unknown_name("action", key, self.schemas), "action")
        objects = []
        for parameter in family.parameters:
            ids, word = self.id_ranges[parameter.object_class.name], given[parameter.name]
            if self.ids.get(word, 0) not in ids:
                known = self.names[ids.start : ids.stop]
                message = format_unknown_name(parameter.object_class.name, word, known)
                raise FieldError(message, "action")
            objects.append(self.ids[word])
        return bind_action(self.schemas[key], objects, self.names)


def parse_ground_action(domain: Domain, objects: Objects, raw_value: object) -> GroundAction:
    return GroundActionParser(domain, objects).parse_action(raw_value)
