"""Typed values, and operations on them with constant folding and interval analysis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import BOOL, INT, ObjectClass, ValueType
from doo.dsl.ir.expressions import (
    OPERATORS,
    Argument,
    Const,
    ConstantObject,
    Expr,
    ObjectId,
    Operation,
    SameObject,
)
from doo.dsl.support import limits

NESTING_MESSAGE = f"this is nested more than {limits.NESTING} deep, counting all that it refers to"


class Scalar(NamedTuple):
    """A bool, int, enum member or object id, which lies between `low` and `high` in every state."""

    expr: Expr
    type: ValueType
    low: int
    high: int
    depth: int = 1  # of `expr`, counting the predicates that it calls
    size: int = 1  # the node count of `expr`, counting the predicates that it calls

    @property
    def is_constant(self) -> bool:
        """Whether it is a compile-time value, which is then `low`."""
        return isinstance(self.expr, Const)

    def __str__(self) -> str:
        if isinstance(self.expr, Argument | ConstantObject):
            return self.expr.name
        return self.type.format_value(self.low)


class Vector(NamedTuple):
    """A position or an offset."""

    x: Scalar
    y: Scalar


class ObjectVariable(NamedTuple):
    variable_index: int
    object_class: ObjectClass


class Decimal(NamedTuple):
    units: int  # of REWARD_UNIT


Value = Scalar | Vector | ObjectVariable | Decimal


class Scope(NamedTuple):
    names: Mapping[str, Value]
    me: ObjectVariable | None = None
    next_variable: int = 0  # the index of the next object variable
    is_dead_code: bool = False  # in a branch that is never taken, where only names and types matter
    copies: int = 1  # how often the quantifiers around it repeat this expression
    exact: bool = False  # in a reward, where 1 / 2 is 0.5
    next_argument: int = 0  # the first free argument slot
    objects: Mapping[str, Scalar] = {}  # the named objects of a problem

    def bind_name(self, name: str, value: Value) -> Scope:
        return Scope({**self.names, str(name): value}, *self[1:])

    def mark_dead_if(self, dead: bool) -> Scope:
        return self._replace(is_dead_code=True) if dead else self


GLOBAL = Scope({})
NONE = Scalar(Const(0), ValueType("object", "none", 0, 0), 0, 0)


class ExpressionLimitError(Exception):
    """Its arguments are a code and a message, for the expression that is being checked."""


def make_constant(value: int, type: ValueType = INT) -> Scalar:
    if abs(value) > limits.ARITHMETIC:
        raise ExpressionLimitError("overflow", "this number does not fit in 64 bits")
    return Scalar(Const(int(value)), type, int(value), int(value))


def make_reference_type(family: tuple[str, ...], is_optional: bool) -> ValueType:
    name = family[0] + "?" * is_optional
    return ValueType("object", name, int(not is_optional), limits.OBJECTS, classes=family)


def get_reference_type(owner: ObjectClass) -> ValueType:
    return make_reference_type(tuple(cls.name for cls in owner.family), is_optional=False)


def make_reference(expr: Expr, owner: ObjectClass) -> Scalar:
    return Scalar(expr, get_reference_type(owner), 1, limits.OBJECTS)


def convert_to_reference(value: Value) -> Value:
    """An object variable as its id. Other values are unchanged."""
    if isinstance(value, ObjectVariable):
        return make_reference(ObjectId(value.variable_index), value.object_class)
    return value


def is_reference(value: Value) -> bool:
    return isinstance(value, Scalar) and value.type.kind == "object"


def may_be_same_object(first: ValueType, second: ValueType) -> bool:
    return first.kind == "object" and (
        are_compatible(first, second) or are_compatible(second, first)
    )


def are_compatible(first: ValueType, second: ValueType) -> bool:
    """For references, whether `second` is none or of the class of `first` or a descendant."""
    if first.kind == second.kind == "object":
        return not second.classes or second.classes[0] in first.classes
    return first.kind == second.kind and (first.kind != "enum" or first.name == second.name)


def make_compound(
    expr: Expr, type: ValueType, low: int, high: int, parts: Sequence[Scalar]
) -> Scalar:
    if low == high:
        return make_constant(low, type)
    if max(-low, high) > limits.ARITHMETIC:
        raise ExpressionLimitError("overflow", "this may not fit in 64 bits")
    depth = 1 + max(part.depth for part in parts)
    size = 1 + sum(part.size for part in parts)
    if depth > limits.NESTING:
        raise ExpressionLimitError("limit", NESTING_MESSAGE)
    if size > limits.EXPRESSION_NODES:
        raise ExpressionLimitError(
            "limit", f"this expands to more than {limits.EXPRESSION_NODES:,} terms"
        )
    return Scalar(expr, type, low, high, depth, size)


def _make_operation(
    name: str, type: ValueType, low: int, high: int, operands: Sequence[Scalar]
) -> Scalar:
    return make_compound(
        Operation(name, tuple(o.expr for o in operands)), type, low, high, operands
    )


def fold_arithmetic(name: str, left: Scalar, right: Scalar) -> Scalar:
    """`+ - * / % min max`. A divisor is never 0."""
    function = OPERATORS[name]
    if left.is_constant and right.is_constant:
        return make_constant(function(left.low, right.low))
    if name == "-" and right.is_constant:
        return fold_arithmetic("+", left, make_constant(-right.low))
    if name in ("+", "*") and left.is_constant:
        left, right = right, left
    if right.is_constant and (name, right.low) in (("+", 0), ("*", 1), ("/", 1)):
        return left._replace(type=INT)
    if name == "%":
        if left.low >= 0 and left.high < right.low:
            return left._replace(type=INT)
        return _make_operation(
            name, INT, min(0, right.low + 1), max(0, right.high - 1), (left, right)
        )
    corners = [function(x, y) for x in (left.low, left.high) for y in (right.low, right.high)]
    return _make_operation(name, INT, min(corners), max(corners), (left, right))


def fold_absolute(value: Scalar) -> Scalar:
    low = max(value.low, -value.high, 0)
    return _make_operation("abs", INT, low, max(-value.low, value.high), (value,))


def fold_balanced(name: str, values: Sequence[Scalar]) -> Scalar:
    """`+`, `min` or `max` of one or more values, as a balanced tree, so that it is shallow."""
    if len(values) == 1:
        return values[0]._replace(type=INT)
    half = len(values) // 2
    return fold_arithmetic(
        name, fold_balanced(name, values[:half]), fold_balanced(name, values[half:])
    )


def fold_comparison(name: str, left: Scalar, right: Scalar) -> Scalar:
    lowest, highest = left.low - right.high, left.high - right.low
    differences = (lowest, highest, min(max(0, lowest), highest))
    outcomes = [int(OPERATORS[name](difference, 0)) for difference in differences]
    return _make_operation(name, BOOL, min(outcomes), max(outcomes), (left, right))


def compare_identity(left: ObjectVariable, right: ObjectVariable) -> Scalar:
    first, second = left.object_class, right.object_class
    are_related = first.is_subclass_of(second) or second.is_subclass_of(first)
    if not are_related or left.variable_index == right.variable_index:
        return make_constant(are_related, BOOL)
    return Scalar(SameObject(left.variable_index, right.variable_index), BOOL, 0, 1)


def fold_negation(value: Scalar) -> Scalar:
    if isinstance(value.expr, Operation) and value.expr.name == "not":
        return Scalar(value.expr.operands[0], BOOL, 0, 1, value.depth - 1, value.size - 1)
    return _make_operation("not", BOOL, 1 - value.high, 1 - value.low, (value,))


def fold_junction(name: str, values: Iterable[Scalar]) -> Scalar:
    """`and` or `or`, flattened."""
    absorbing_value = int(name == "or")
    non_constant = []
    for value in values:
        if not value.is_constant:
            non_constant.append(value)
        elif value.low == absorbing_value:
            return value
    if len(non_constant) < 2:
        return non_constant[0] if non_constant else make_constant(1 - absorbing_value, BOOL)
    operands: list[Expr] = []
    for value in non_constant:
        expr = value.expr
        operands += expr.operands if isinstance(expr, Operation) and expr.name == name else (expr,)
    return make_compound(Operation(name, tuple(operands)), BOOL, 0, 1, non_constant)


def make_choice(name: str, selector: Scalar, options: Sequence[Scalar]) -> Scalar:
    """`if` or `pick`, on a selector that is known only at run time."""
    low, high = min(o.low for o in options), max(o.high for o in options)
    return _make_operation(name, options[0].type, low, high, (selector, *options))


def describe_value(value: Value) -> str:
    if isinstance(value, Scalar):
        return describe_type(value.type)
    if isinstance(value, ObjectVariable):
        return f"an object of class {value.object_class.name}"
    return "a position" if isinstance(value, Vector) else "a decimal"


def describe_type(type: ValueType) -> str:
    if type.kind == "object":
        return f"an object of class {type.classes[0]}" if type.classes else "none"
    return {"bool": "true or false", "int": "a number"}.get(type.kind, f"a member of {type.name}")


def format_instance_name(name: str, arguments: Sequence[Scalar]) -> str:
    return f"{name}({', '.join(map(str, arguments))})" if arguments else str(name)
