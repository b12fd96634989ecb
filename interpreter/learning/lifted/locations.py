"""The attributes and atoms that an action's parameters denote, and tests of their values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Domain, ObjectClass, Predicate, ValueType
from doo.dsl.ir.expressions import (
    Argument,
    AttributeRead,
    Condition,
    Const,
    ConstantObject,
    Dereference,
    Expr,
    Feature,
    Operation,
    RelationRead,
)
from doo.dsl.ir.relational import NONE_NAME
from doo.dsl.ir.signatures import negate_condition
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError

ObjectTerm = Argument | ConstantObject


class NamedTerm(NamedTuple):
    text: str  # as a rule would write it
    body: Expr


class Location(NamedTuple):
    """An attribute of an object term, or an atom over object terms."""

    attribute: Attribute
    objects: tuple[Expr, ...] | None  # None: every object of the attribute's class, as `me`
    term: NamedTerm  # reads the value


def build_location(
    domain: Domain, attribute: Attribute, objects: tuple[Expr, ...] | None
) -> Location:
    if objects is None:
        term = NamedTerm(f"me.{attribute.name}", AttributeRead(0, attribute))
    elif attribute.name:
        term = build_object_term(Dereference(objects[0], attribute))
    else:
        term = build_object_term(RelationRead(domain.relations[attribute.class_name], objects))
    return Location(attribute, objects, term)


def build_object_term(body: Expr) -> NamedTerm:
    match body:
        case Argument(name=name) | ConstantObject(name=name):
            return NamedTerm(name, body)
        case Const(0):
            return NamedTerm(NONE_NAME, body)
        case Dereference(reference, attribute):
            return NamedTerm(f"{build_object_term(reference).text}.{attribute.name}", body)
        case RelationRead(relation, arguments):
            texts = ", ".join(build_object_term(argument).text for argument in arguments)
            return NamedTerm(relation.name + (texts and f"({texts})"), body)
    raise UsageError(
        "learning needs each rule's target to be built from parameters, constants and attributes"
    )


def build_constant_term(value_type: ValueType, value: int) -> NamedTerm:
    text = NONE_NAME if value_type.kind == "object" else value_type.format_value(value)
    return NamedTerm(text, Const(value))


def list_object_terms(domain: Domain, action: Action) -> list[ObjectTerm]:
    return [*action.parameters, *domain.constants]


def iter_argument_tuples(
    action: Action, name: str, classes: Sequence[ObjectClass], terms: Sequence[ObjectTerm]
) -> Iterator[tuple[ObjectTerm, ...]]:
    """The well-typed arguments for the relation or predicate `name`."""
    options = [[t for t in terms if t.object_class.is_subclass_of(cls)] for cls in classes]
    if (count := prod(map(len, options))) > limits.LIFTED_LOCATIONS:
        raise build_location_limit_error(action, f"{count:,} instances of {name}")
    return product(*options)


def build_location_limit_error(action: Action, description: str) -> UsageError:
    return UsageError(
        f"the parameters of {action.name} give {description}, and learning allows"
        f" {limits.LIFTED_LOCATIONS:,}; give the parameters narrower classes"
    )


def list_locations(domain: Domain, action: Action) -> list[Location]:
    terms = list_object_terms(domain, action)
    locations = [
        build_location(domain, attribute, (term,))
        for term in terms
        for attribute in term.object_class.attributes
    ]
    for name, relation in domain.relations.items():
        for arguments in iter_argument_tuples(action, name, relation.parameters, terms):
            locations.append(build_location(domain, relation.attribute, arguments))
        if len(locations) > limits.LIFTED_LOCATIONS:
            raise build_location_limit_error(action, f"{len(locations):,} attributes and atoms")
    return locations


def list_indirect_tests(domain: Domain, action: Action) -> list[NamedTerm]:
    """The `bool` atoms and attributes that are one reference away, such as `Road(v.at, to)`."""
    terms = list_object_terms(domain, action)
    references: list[tuple[Expr, ObjectClass]] = [
        (Dereference(term, attribute), domain.classes[attribute.type.classes[0]])
        for term in terms
        for attribute in term.object_class.attributes
        if attribute.type.kind == "object"
    ]
    bodies: list[Expr] = []
    for reference, cls in references:
        bodies += [Dereference(reference, a) for a in cls.attributes if a.type.kind == "bool"]
        for name, relation in domain.relations.items():
            for index, expected in enumerate(relation.parameters):
                if relation.attribute.type.kind == "bool" and cls.is_subclass_of(expected):
                    others = relation.parameters[:index] + relation.parameters[index + 1 :]
                    bodies += [
                        RelationRead(relation, (*rest[:index], reference, *rest[index:]))
                        for rest in iter_argument_tuples(action, name, others, terms)
                    ]
            if len(bodies) > limits.LIFTED_LOCATIONS:
                raise build_location_limit_error(action, f"{len(bodies):,} attributes and atoms")
    return [build_object_term(body) for body in bodies]


class FeatureTable:
    """Interns one action's features, so that equal tests are one bit and are compiled once."""

    def __init__(self, action: Action) -> None:
        self.span = action.span
        self._features: dict[object, Feature] = {}

    def intern_term(self, term: NamedTerm, subjects: tuple[ObjectClass, ...] = ()) -> Feature:
        key = _get_expression_key(term.body), subjects
        if key not in self._features:
            self._features[key] = Feature(Predicate(term.text, subjects, term.body, self.span))
        return self._features[key]

    def intern_equality(
        self, left: NamedTerm, right: NamedTerm, subjects: tuple[ObjectClass, ...] = ()
    ) -> Feature:
        body = Operation("==", (left.body, right.body))
        return self.intern_term(NamedTerm(f"{left.text} == {right.text}", body), subjects)

    def intern_condition(self, feature: Feature) -> Condition:
        """The interned equivalent of a `feature` that the checker built."""
        predicate = feature.predicate
        match predicate.body:
            case Operation("!=", operands):
                if known := self._features.get((("==", frozenset(operands)), predicate.subjects)):
                    return negate_condition(known)
        key = _get_expression_key(predicate.body), predicate.subjects
        return self._features.setdefault(key, feature)


def _get_expression_key(body: Expr) -> object:
    match body:
        case Operation("==", operands):
            return "==", frozenset(operands)
    return body
