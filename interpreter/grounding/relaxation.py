"""Translates lifted actions to Datalog clauses that over-approximate them.

A table holds every `(*ids, value)` that an attribute or a relation can have. Values are never
deleted, and a condition that no clause can express is dropped, so every reachable state is covered.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import BOOL, Action, Attribute, Domain, ObjectClass, Rule, ValueType
from doo.dsl.ir.expressions import (
    FALSE,
    TRUE,
    Argument,
    AttributeRead,
    Condition,
    Connective,
    Const,
    ConstantObject,
    Dereference,
    Expr,
    Feature,
    ObjectId,
    Operation,
    PredicateCall,
    ReferenceCall,
    RelationRead,
    SameObject,
)
from doo.dsl.support import limits

# A clause's variable is an ObjectId. The first ones are the action's argument slots.
Term = ObjectId | Const
# An attribute's `origin`; a class or a type, for all its values; or an action, for its arguments.
TableKey = Attribute | ObjectClass | ValueType | Action
Bindings = Mapping[int, Expr | None]  # the term of each object variable, or None if it has none
ANY_VALUE = -(2**31)  # in the table of an integer attribute whose values are not tracked


class Atom(NamedTuple):
    table: TableKey
    terms: tuple[Term, ...]


class Clause(NamedTuple):
    head: Atom
    body: tuple[Atom, ...]
    filters: tuple[Expr, ...]  # of variables, constants and relations that never change


class RelaxedAction(NamedTuple):
    precondition: Clause  # its head is the action with its parameters
    effects: tuple[Clause, ...]  # that atom is first in each body; deletions are omitted


class Relaxation:
    def __init__(
        self, domain: Domain, actions: Sequence[Action], id_ranges: Mapping[str, range]
    ) -> None:
        self.domain, self.id_ranges = domain, id_ranges
        rules = [rule for action in actions for rule in _list_changing_rules(action)]
        self.fluents = {rule.attribute.origin for rule in rules}
        self.untracked = {
            rule.attribute.origin
            for rule in rules
            if rule.attribute.type.kind == "int" and not isinstance(rule.effect.body, Const)
        }

    def relax_action(self, action: Action) -> RelaxedAction:
        head = Atom(action, tuple(ObjectId(parameter.index) for parameter in action.parameters))
        builder = _ClauseBuilder(self, action.parameters)
        builder.add_conjunct(convert_condition(action.precondition), {})
        effects = (self._relax_rule(head, rule) for rule in _list_changing_rules(action))
        return RelaxedAction(builder.build_clause(head), tuple(filter(None, effects)))

    def _relax_rule(self, action_atom: Atom, rule: Rule) -> Clause | None:
        attribute, body = rule.attribute, rule.effect.body
        relation = self.domain.relations.get(attribute.class_name)
        if relation and body == Const(relation.default):
            return None
        builder = _ClauseBuilder(self, rule.variables)
        builder.atoms.insert(0, action_atom)
        classes = relation.parameters if relation else [self.domain.classes[attribute.class_name]]
        targets = (None,) if rule.target is None else rule.target
        terms = [builder.bind_target(*pair) for pair in zip(targets, classes, strict=True)]
        bindings = {0: terms[0]} if rule.target is None else {}
        builder.add_conjunct(convert_condition(rule.condition), bindings)
        value: Term | None = Const(ANY_VALUE)
        if attribute.origin not in self.untracked:
            value = builder.convert_term(body, bindings)
        if value is None:
            builder.atoms.append(Atom(attribute.type, (value := builder.make_variable(),)))
        return builder.build_clause(Atom(attribute.origin, (*terms, value)))


def _list_changing_rules(action: Action) -> Iterable[Rule]:
    return (rule for rule in action.rules if not rule.effect.is_identity)


def convert_condition(condition: Condition) -> Expr:
    if isinstance(condition, Feature):
        return PredicateCall(condition.predicate, (0,) * len(condition.predicate.subjects))
    if isinstance(condition, Connective):
        return Operation(condition.name, tuple(map(convert_condition, condition.operands)))
    return condition


class _ClauseBuilder:
    def __init__(self, relaxation: Relaxation, arguments: Iterable[Argument]) -> None:
        self.relaxation = relaxation
        self.atoms = [Atom(a.object_class, (ObjectId(a.index),)) for a in arguments]
        self.filters: list[Expr] = []
        self._values: dict[tuple[Attribute, Term], Term] = {}  # of the attributes already read
        self._variable_count = limits.ARGUMENTS

    def build_clause(self, head: Atom) -> Clause:
        return Clause(head, tuple(dict.fromkeys(self.atoms)), tuple(self.filters))

    def make_variable(self) -> ObjectId:
        self._variable_count += 1
        return ObjectId(self._variable_count)

    def bind_target(self, target: Expr | None, owner: ObjectClass) -> Term:
        """A term for `target` within `owner`: any of its objects, if that is all that is known."""
        term = (self.convert_term(target, {}) if target else None) or self.make_variable()
        if not (isinstance(target, Argument) and target.object_class.is_subclass_of(owner)):
            self.atoms.append(Atom(owner, (term,)))
        return term

    def add_conjunct(self, node: Expr, bindings: Bindings, expected: bool = True) -> None:
        """Add what follows from `node` having the value `expected`."""
        match node:
            case Operation("not", (operand,)):
                return self.add_conjunct(operand, bindings, not expected)
            case Operation(name, operands) if name == ("and" if expected else "or"):
                for operand in operands:
                    self.add_conjunct(operand, bindings, expected)
                return None
            case PredicateCall(predicate, variables):
                inner = {index: bindings.get(v) for index, v in enumerate(variables)}
                return self.add_conjunct(predicate.body, inner, expected)
            case ReferenceCall(predicate, arguments) if expected or all(
                isinstance(argument, Argument) for argument in arguments
            ):
                inner = {index: self.convert_term(a, bindings) for index, a in enumerate(arguments)}
                return self.add_conjunct(predicate.body, inner, expected)
            case Operation(name, (left, right)) if name == ("==" if expected else "!="):
                if self._add_equality(left, right, bindings):
                    return None
                if self._add_equality(right, left, bindings):
                    return None
            case _ if self._add_equality(node, TRUE if expected else FALSE, bindings):
                return None
        if test := self._convert_filter(node, bindings):
            self.filters.append(test if expected else Operation("not", (test,)))

    def _add_equality(self, read: Expr, other: Expr, bindings: Bindings) -> bool:
        """Add an atom for `read == other`, if `read` is a lookup in a table."""
        operands: Sequence[Expr]
        match read:
            case AttributeRead(variable, attribute):
                operands = [ObjectId(variable)]
            case Dereference(reference, attribute):
                operands = [reference]
            case RelationRead(relation, operands):
                attribute = relation.attribute
                if not isinstance(other, Const) or other.value == relation.default:
                    return False  # a table omits the atoms at their default
            case _:
                return False
        if attribute.origin in self.relaxation.untracked:
            return False
        terms = [term for node in (*operands, other) if (term := self.convert_term(node, bindings))]
        if len(terms) <= len(operands):
            return False
        self.atoms.append(Atom(attribute.origin, tuple(terms)))
        if attribute.name and attribute.type != BOOL:
            self._values.setdefault((attribute.origin, terms[0]), terms[1])
        return True

    def convert_term(self, node: Expr, bindings: Bindings, is_static: bool = False) -> Term | None:
        """A variable or a constant with the value of `node`. `is_static` excludes fluents."""
        match node:
            case Const():
                return node
            case Argument(index):
                return ObjectId(index)
            case ObjectId(variable):
                bound = bindings.get(variable)
                return bound if isinstance(bound, ObjectId | Const) else None
            case ConstantObject(_, owner, index):
                return Const(self.relaxation.id_ranges[owner.name].start + index)
            case AttributeRead(variable, attribute):
                read = Dereference(ObjectId(variable), attribute)
                return self.convert_term(read, bindings, is_static)
            case Dereference(reference, attribute):
                base, table = self.convert_term(reference, bindings, is_static), attribute.origin
                if base and (table, base) not in self._values:
                    if table in (
                        self.relaxation.fluents if is_static else self.relaxation.untracked
                    ):
                        return None
                    self._values[table, base] = value = self.make_variable()
                    self.atoms.append(Atom(table, (base, value)))
                return self._values[table, base] if base else None
        return None

    def _convert_filter(self, node: Expr, bindings: Bindings) -> Expr | None:
        """Fluents are left out: they would multiply the rows by their number of values."""
        match node:
            case SameObject(left, right):
                node = Operation("==", (ObjectId(left), ObjectId(right)))
                return self._convert_filter(node, bindings)
            case PredicateCall(predicate, variables):
                inner = {index: bindings.get(v) for index, v in enumerate(variables)}
                return self._convert_filter(predicate.body, inner)
            case Operation(_, operands) | RelationRead(_, operands):
                converted = tuple(
                    filter(None, [self._convert_filter(o, bindings) for o in operands])
                )
                if len(converted) < len(operands):
                    return None
                if isinstance(node, Operation):
                    return Operation(node.name, converted)
                is_fluent = node.relation.attribute in self.relaxation.fluents
                return None if is_fluent else RelationRead(node.relation, converted)
        return self.convert_term(node, bindings, is_static=True)
