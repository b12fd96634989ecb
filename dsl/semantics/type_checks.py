"""Checks of an expression's type, range and constness, and coercions to vectors."""

from __future__ import annotations

from doo.dsl.ir.domain import Attribute, ObjectClass, ValueType
from doo.dsl.ir.expressions import AttributeRead, Dereference
from doo.dsl.semantics import values
from doo.dsl.semantics.context import Checker, SyntaxNode
from doo.dsl.semantics.values import (
    Decimal,
    ObjectVariable,
    Scalar,
    Scope,
    Value,
    Vector,
    make_constant,
)
from doo.dsl.syntax.diagnostics import InvalidFileError


def lower_scalar(
    checker: Checker, node: SyntaxNode, type: ValueType | None, scope: Scope
) -> Scalar:
    """A bool, int or enum member, of a type if one is given."""
    return expect_scalar(checker, node, checker.lower_expression(node, scope), type)


def expect_scalar(
    checker: Checker, node: SyntaxNode, value: Value, type: ValueType | None
) -> Scalar:
    if type and type.kind == "object":
        value = values.convert_to_reference(value)
    if isinstance(value, Scalar) and (
        values.are_compatible(type, value.type) if type else value.type.kind != "object"
    ):
        return value
    expected = values.describe_type(type) if type else "a number, an enum member, true or false"
    raise build_type_error(checker, node, expected, value)


def lower_constant(
    checker: Checker, node: SyntaxNode, type: ValueType | None, scope: Scope
) -> Scalar:
    """A compile-time value within a type."""
    value = lower_scalar(checker, node, type, scope)
    if not value.is_constant:
        raise build_not_constant_error(checker, node)
    return check_range(checker, node, value, type or value.type, scope)


def check_range(
    checker: Checker, node: SyntaxNode, value: Scalar, type: ValueType, scope: Scope, hint: str = ""
) -> Scalar:
    if type.low <= value.low and value.high <= type.high:
        return value
    if scope.is_dead_code:
        return make_constant(type.low, type)
    if type.kind == "object":
        hint = f"only an attribute of type `{type.name}?` may be none"
        raise checker.build_error(node, "wrong-type", f"this {type.name} cannot be none", hint)
    subject = f"{value.low} is" if value.is_constant else "this may be"
    raise checker.build_error(
        node, "out-of-range", f"{subject} outside {type.low}..{type.high}", hint
    )


def build_type_error(
    checker: Checker, node: SyntaxNode, expected: str, value: Value
) -> InvalidFileError:
    hint = "only rewards and the discount have decimals" if isinstance(value, Decimal) else ""
    message = f"expected {expected}, but this is {values.describe_value(value)}"
    return checker.build_error(node, "wrong-type", message, hint)


def build_not_constant_error(checker: Checker, node: SyntaxNode) -> InvalidFileError:
    hint = "only numbers, constants, enum members and parameters are allowed here"
    return checker.build_error(node, "not-constant", "this depends on the state", hint)


def reject_zero_divisor(
    checker: Checker, node: SyntaxNode, is_constant: bool, scope: Scope
) -> Scalar:
    """Raise a division-by-zero error or, in dead code, return a placeholder divisor."""
    if scope.is_dead_code:
        return make_constant(1)
    message = "this divisor is 0" if is_constant else "this divisor may be 0"
    hint = "" if is_constant else "give it a range without 0, or write max(1, ...)"
    raise checker.build_error(node, "division-by-zero", message, hint)


def build_misplaced_after_error(checker: Checker, node: SyntaxNode) -> InvalidFileError:
    return checker.build_error(
        node, "misplaced", "`after` is allowed only in a reward, before a whole test"
    )


def require_position(
    checker: Checker, owner: ObjectClass, use: SyntaxNode
) -> tuple[Attribute, Attribute]:
    if owner.position is None:
        hint = "give it the attributes `x, y: int`"
        raise checker.build_error(use, "wrong-class", f"{owner.name} has no position", hint)
    return owner.position


def convert_to_vector(checker: Checker, node: SyntaxNode, value: Value) -> Vector:
    """The position of an object, or the offset (dx, dy) of an enum member."""
    if isinstance(value, Vector):
        return value
    if isinstance(value, ObjectVariable):
        x, y = require_position(checker, value.object_class, node)
        return Vector(read_attribute(value, x), read_attribute(value, y))
    if isinstance(value, Scalar) and value.type.classes:
        x, y = require_position(checker, get_referenced_class(checker, node, value), node)
        return Vector(dereference(value, x), dereference(value, y))
    if isinstance(value, Scalar) and value.type.offsets:
        if value.is_constant:
            return Vector(*map(make_constant, value.type.offsets[value.low]))
        axes = zip(*value.type.offsets, strict=True)
        return Vector(
            *(values.make_choice("pick", value, [*map(make_constant, axis)]) for axis in axes)
        )
    if isinstance(value, Scalar) and value.type.kind == "enum":
        message, hint = (
            f"a member of {value.type.name} has no offset",
            "give it the fields dx and dy",
        )
        raise checker.build_error(node, "unknown-attribute", message, hint)
    raise build_type_error(checker, node, "a position or a step", value)


def read_attribute(variable: ObjectVariable, attribute: Attribute) -> Scalar:
    type = attribute.type
    return Scalar(AttributeRead(variable.variable_index, attribute), type, type.low, type.high)


def get_referenced_class(checker: Checker, use: SyntaxNode, reference: Scalar) -> ObjectClass:
    from doo.dsl.semantics.schema import get_class  # `schema` imports this module

    return get_class(checker, checker.get_table("class")[reference.type.classes[0]], use)


def dereference(reference: Scalar, attribute: Attribute) -> Scalar:
    type = attribute.type
    low = type.low if reference.low else min(type.low, type.zero)
    read = Dereference(reference.expr, attribute)
    return values.make_compound(read, type, low, type.high, [reference])
