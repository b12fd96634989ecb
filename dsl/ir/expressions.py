"""Checked expressions. Every value is an integer: false is 0, and an enum member is its index.

Object variables are indices. A predicate's parameters come first, so `me` is 0, and each
quantifier binds the lowest index that is free in its scope. As a value, an object is its id, which
counts from 1 within a problem, and none is 0.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple, assert_never

if TYPE_CHECKING:
    from doo.dsl.ir.domain import Attribute, ObjectClass, Predicate, Relation


class Const(NamedTuple):
    value: int


class Old:
    """In an effect, the value before the action. Not a NamedTuple: an empty tuple is falsy."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Old)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "Old()"


class AttributeRead(NamedTuple):
    variable: int
    attribute: Attribute


class SameObject(NamedTuple):
    """Whether two variables refer to the same object."""

    left: int
    right: int


class Operation(NamedTuple):
    """An operator of `OPERATORS` on its operands."""

    name: str
    operands: tuple[Expr, ...]


class Quantifier(NamedTuple):
    """`exists` or `count` over a class and its descendants, or their objects on one square."""

    kind: Literal["exists", "count"]
    variable: int
    object_class: ObjectClass
    position: tuple[Expr, Expr] | None
    body: Expr


class PredicateCall(NamedTuple):
    predicate: Predicate
    variables: tuple[int, ...]


class RelationalNode:
    """The base of the nodes that occur only in relational domains.

    They are dataclasses, since NamedTuples of different types with equal fields compare equal.
    """


@dataclass(frozen=True)
class Argument(RelationalNode):
    """The object in an argument slot: an action's parameter, or a variable of a rule's `for`."""

    index: int
    name: str
    object_class: ObjectClass


@dataclass(frozen=True)
class ObjectId(RelationalNode):
    variable: int


@dataclass(frozen=True)
class ConstantObject(RelationalNode):
    """An object of every problem, at `index` among those of its class."""

    name: str
    object_class: ObjectClass
    index: int


@dataclass(frozen=True)
class Dereference(RelationalNode):
    """An attribute of the object `reference`. For none, it is the `zero` of its type."""

    reference: Expr
    attribute: Attribute


@dataclass(frozen=True)
class RelationRead(RelationalNode):
    """An atom's value. It is the default if an argument is none or of another class."""

    relation: Relation
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class ReferenceCall(RelationalNode):
    """A predicate of the objects `arguments`. It is false if one of them is none."""

    predicate: Predicate
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class ProblemGoal(RelationalNode):
    """The problem's own goal or, if it has none, `default`."""

    default: Expr


class Feature(NamedTuple):
    """One bit of a signature: a predicate of "me" or of no object, before or after the action."""

    predicate: Predicate
    after: bool = False

    @property
    def name(self) -> str:
        """The source text. `goal` and `terminal` always mean "after"."""
        name = self.predicate.name
        return f"after {name}" if self.after and name not in ("goal", "terminal") else name


class Connective(NamedTuple):
    name: Literal["and", "or", "not"]
    operands: tuple[Condition, ...]


ObjectLeaf = Argument | ObjectId | ConstantObject
RelationalExpr = ObjectLeaf | Dereference | RelationRead | ReferenceCall | ProblemGoal
BasicExpr = Const | Old | AttributeRead | SameObject | Operation | Quantifier | PredicateCall
Expr = BasicExpr | RelationalExpr
Condition = Const | Feature | Connective  # what rules, rewards and styles test

TRUE, FALSE = Const(1), Const(0)

# Division rounds down. "pick" uses its first operand as a 0-based index into the others.
OPERATORS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "abs": abs,
    "min": min,
    "max": max,
    "not": operator.not_,
    "and": lambda *values: all(values),
    "or": lambda *values: any(values),
    "if": lambda condition, if_true, if_false: if_true if condition else if_false,
    "pick": lambda index, *values: values[index],
}


def evaluate_expression(expression: Expr, old: int) -> int:
    """The value of an expression that reads no object, such as an effect's."""
    match expression:
        case Const(value):
            return value
        case Operation(name, operands):
            values = (evaluate_expression(operand, old) for operand in operands)
            return int(OPERATORS[name](*values))
        case Old():
            return old
        case AttributeRead() | SameObject() | Quantifier() | PredicateCall() | RelationalNode():
            raise TypeError(f"cannot compute a {type(expression).__name__} node without a state")
        case _:
            assert_never(expression)


def get_children(expression: Expr) -> tuple[Expr, ...]:
    match expression:
        case Operation(_, operands):
            return operands
        case Quantifier(position=position, body=body):
            return (*(position or ()), body)
        case Const() | Old() | AttributeRead() | SameObject() | PredicateCall():
            return ()
        case Argument() | ObjectId() | ConstantObject():
            return ()
        case Dereference(child) | ProblemGoal(child):
            return (child,)
        case RelationRead(_, arguments) | ReferenceCall(_, arguments):
            return arguments
        case _:
            assert_never(expression)


def walk_expression(expression: Expr) -> Iterator[Expr]:
    """The nodes of `expression` in pre-order, excluding the bodies of called predicates."""
    pending = [expression]
    while pending:
        yield (node := pending.pop())
        pending.extend(reversed(get_children(node)))


def reads_state(expression: Expr) -> bool:
    return any(not isinstance(n, Const | Old | Operation) for n in walk_expression(expression))


def walk_predicates(predicates: Iterable[Predicate]) -> Iterator[Expr]:
    """Yield the nodes of `predicates` and of all those that they call."""
    pending = list(predicates)
    visited = set(pending)
    while pending:
        for node in walk_expression(pending.pop().body):
            yield node
            if isinstance(node, PredicateCall) and node.predicate not in visited:
                visited.add(node.predicate)
                pending.append(node.predicate)


def find_quantified_classes(predicate: Predicate) -> set[ObjectClass]:
    return {n.object_class for n in walk_predicates([predicate]) if isinstance(n, Quantifier)}


@lru_cache(maxsize=1024)
def find_read_attributes(predicate: Predicate) -> frozenset[Attribute]:
    attributes: set[Attribute] = set()
    for node in walk_predicates([predicate]):
        if isinstance(node, AttributeRead):
            attributes.add(node.attribute)
        elif isinstance(node, Quantifier) and node.position:
            attributes.update(node.object_class.position or ())
    return frozenset(attributes)


def list_features(condition: Condition) -> Iterator[Feature]:
    if isinstance(condition, Feature):
        yield condition
    elif isinstance(condition, Connective):
        for operand in condition.operands:
            yield from list_features(operand)
    elif not isinstance(condition, Const):
        assert_never(condition)
