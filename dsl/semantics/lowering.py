"""Lowering of expression syntax to typed values, with constant folding."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from doo.dsl.ir.domain import BOOL, INT, ValueType
from doo.dsl.semantics import decimals, predicates, quantifiers, relations, schema, values
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    ExpressionHandler,
    SyntaxNode,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.type_checks import (
    build_misplaced_after_error,
    build_not_constant_error,
    build_type_error,
    convert_to_vector,
    dereference,
    expect_scalar,
    get_referenced_class,
    lower_scalar,
    read_attribute,
    reject_zero_divisor,
)
from doo.dsl.semantics.values import (
    Decimal,
    ExpressionLimitError,
    ObjectVariable,
    Scalar,
    Scope,
    Value,
    Vector,
    make_constant,
)
from doo.dsl.syntax.diagnostics import DETERMINISTIC_RULES_HINT
from doo.dsl.syntax.tree import Token

BUILT_INS = ("abs", "min", "max")


def _lower_number(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    digits = node if isinstance(node, Token) else node.children[0]
    if len(digits) > 40:
        raise ExpressionLimitError("overflow", "this number does not fit in 64 bits")
    return decimals.parse_decimal(checker, digits) if "." in digits else make_constant(int(digits))


def _lower_name(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    token = node if isinstance(node, Token) else node.children[0]
    if token in scope.names:
        return scope.names[token]
    if token in scope.objects:
        return scope.objects[token]
    if token == "none" and not checker.is_value_name(token, scope):
        return values.NONE
    if token in ("true", "false"):
        return make_constant(token == "true", BOOL)
    if token == "me":
        hint = "a predicate names it as its first parameter: (me: Class)"
        raise checker.build_error(token, "no-me", "there is no `me` here", hint)
    if token in ("goal", "terminal") and token not in checker.get_table("member"):
        hint = "to use its test elsewhere, make that a predicate"
        raise checker.build_error(
            token, "misplaced", f"only a reward can test `{token}`, whole", hint
        )
    kinds = ("member", "predicate", "constant", "relation", "object")
    if (
        scope.me
        and token in scope.me.object_class.by_name
        and not checker.find_declaration(token, *kinds)
    ):
        checker.suppress_cascading_error(token)
        raise checker.build_error(
            token, "unknown-name", f"unknown name {token}", f"write me.{token}"
        )
    known_names = chain(scope.names, scope.objects, ["true", "false"])
    found = checker.require_declaration(token, *kinds, extra_names=known_names)
    if found.kind == "object":
        return relations.get_constant_object(checker, found, token)
    if found.kind == "relation":
        return relations.lower_relation_read(checker, node, found, [], scope)
    if found.kind == "member":
        return schema.get_member_value(checker, found, token)
    if found.kind == "constant":
        return schema.get_constant_value(checker, found, token)
    return predicates.lower_predicate_call(checker, node, found, [], scope)


def _lower_call(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    token, argument_nodes = node.children[0], get_present_children(node.children[1])
    if token == "random":
        raise checker.build_error(
            token, "misplaced", "`random` is allowed only in a problem", DETERMINISTIC_RULES_HINT
        )
    if relation := checker.find_declaration(token, "relation"):
        return relations.lower_relation_read(checker, node, relation, argument_nodes, scope)
    is_undeclared = token not in BUILT_INS and not checker.is_value_name(token, scope)
    if is_undeclared and any(name.startswith(token) for name in scope.objects):
        return relations.lower_indexed_object(checker, node, argument_nodes, scope)
    if token not in BUILT_INS:
        known_names = chain(BUILT_INS, checker.symbols.relations)
        found = checker.require_declaration(token, "predicate", extra_names=known_names)
        return predicates.lower_predicate_call(checker, node, found, argument_nodes, scope)
    if len(argument_nodes) != 1 if token == "abs" else len(argument_nodes) < 2:
        expected = "one number" if token == "abs" else "two or more numbers"
        raise checker.build_error(node, "wrong-arguments", f"{token} takes {expected}")
    numbers = check_each(lambda item: lower_scalar(checker, item, INT, scope), argument_nodes)
    return (
        values.fold_absolute(numbers[0])
        if token == "abs"
        else values.fold_balanced(str(token), numbers)
    )


def _lower_access(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    base, token = node.children
    name = base.children[0] if base.data == "name" else ""
    if name and not (checker.is_value_name(name, scope) or name in scope.objects):
        if enum := checker.find_declaration(name, "enum"):
            return _resolve_member(checker, enum, token)
        if checker.find_declaration(name, "class"):
            me_hint = f"me.{token}, or " if scope.me and scope.me.object_class.name == name else ""
            hint = f"write {me_hint}`exists o: {name} where o.{token} ...`"
            raise checker.build_error(name, "wrong-kind", f"{name} is a class, not an object", hint)
    value = checker.lower_expression(base, scope)
    if isinstance(value, ObjectVariable):
        return read_attribute(value, schema.resolve_attribute(checker, value.object_class, token))
    if isinstance(value, Scalar) and value.type.classes:
        owner = get_referenced_class(checker, base, value)
        return dereference(value, schema.resolve_attribute(checker, owner, token))
    if isinstance(value, Scalar) and value.type.kind == "enum":
        options = schema.get_enum_field(checker, value.type, token)
        return (
            options[value.low] if value.is_constant else values.make_choice("pick", value, options)
        )
    if isinstance(value, Vector) and token in ("x", "y"):
        return value.x if token == "x" else value.y
    message = f"{values.describe_value(value)} has no attribute {token}"
    raise checker.build_error(token, "unknown-attribute", message)


def _resolve_member(checker: Checker, enum: Declaration, token: SyntaxNode) -> Scalar:
    """`Dir.North`"""
    member = checker.find_declaration(token, "member")
    if member and member.parent is enum:
        return schema.get_member_value(checker, member, token)
    checker.suppress_cascading_error(token)
    hint = checker.suggest_name(token, schema.get_enum_type(checker, enum, token).members)
    raise checker.build_error(token, "unknown-name", f"{enum.name} has no member {token}", hint)


def _lower_vector(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    return Vector(*check_each(lambda item: lower_scalar(checker, item, INT, scope), node.children))


def _lower_negative(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    operand = node.children[0]
    value = checker.lower_expression(operand, scope)
    if isinstance(value, Decimal):
        return Decimal(-value.units)
    if _is_spatial(value):
        return Vector(*map(_negate_number, convert_to_vector(checker, operand, value)))
    return _negate_number(expect_scalar(checker, operand, value, INT))


def _negate_number(value: Scalar) -> Scalar:
    return values.fold_arithmetic("-", make_constant(0), value)


def _is_spatial(value: Value) -> bool:
    if isinstance(value, Scalar):
        return bool(value.type.offsets or value.type.classes)
    return not isinstance(value, Decimal)


def _zip_axes(
    checker: Checker, first: SyntaxNode, left: Value, second: SyntaxNode, right: Value
) -> Iterator[tuple[Scalar, Scalar]]:
    left, right = convert_to_vector(checker, first, left), convert_to_vector(checker, second, right)
    return zip(left, right, strict=True)


def _lower_binary(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    first, operator, second = node.children
    name = str(operator.children[0])
    left, right = check_each(lambda item: checker.lower_expression(item, scope), (first, second))
    if Decimal in (type(left), type(right)) or (scope.exact and name == "/"):
        return decimals.fold_decimal_arithmetic(checker, node, name, left, right, scope)
    if (
        name in "+-"
        and isinstance(left, Scalar)
        and left.type.kind == "enum"
        and isinstance(right, Scalar)
        and right.type.kind == "int"
    ):
        shifted = values.fold_arithmetic(name, left, right)
        member_count = make_constant(left.type.high + 1)
        return values.fold_arithmetic("%", shifted, member_count)._replace(type=left.type)
    if name in "+-" and _is_spatial(left):
        axes = _zip_axes(checker, first, left, second, right)
        return Vector(*(values.fold_arithmetic(name, *axis) for axis in axes))
    if name == "*" and _is_spatial(right):
        first, left, second, right = second, right, first, left
    if name == "*" and _is_spatial(left):
        factor = expect_scalar(checker, second, right, INT)
        vector = convert_to_vector(checker, first, left)
        return Vector(*(values.fold_arithmetic(name, axis, factor) for axis in vector))
    left = expect_scalar(checker, first, left, INT)
    right = expect_scalar(checker, second, right, INT)
    if name in "/%" and right.low <= 0 <= right.high:
        right = reject_zero_divisor(checker, second, right.is_constant, scope)
    return values.fold_arithmetic(name, left, right)


def _lower_comparison(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    nodes = node.children[::2]
    operands = check_each(lambda item: (item, checker.lower_expression(item, scope)), nodes)
    operators = [str(operator.children[0]) for operator in node.children[1::2]]
    comparisons = zip(operators, operands, operands[1:], strict=False)
    return values.fold_junction(
        "and", [_compare_values(checker, operator, *a, *b) for operator, a, b in comparisons]
    )


def _compare_values(
    checker: Checker,
    operator: str,
    first: SyntaxNode,
    left: Value,
    second: SyntaxNode,
    right: Value,
) -> Scalar:
    has_reference = values.is_reference(left) or values.is_reference(right)
    if operator in ("==", "!=") and has_reference and Vector not in (type(left), type(right)):
        left, right, _ = _unify_references(checker, left, second, right)
        return values.fold_comparison(operator, left, right)
    if operator not in ("==", "!=") or (isinstance(left, Scalar) and not isinstance(right, Vector)):
        ordered = isinstance(left, Scalar) and (
            left.type.kind == "enum" or operator in ("==", "!=")
        )
        left = expect_scalar(checker, first, left, None if ordered else INT)
        return values.fold_comparison(
            operator, left, expect_scalar(checker, second, right, left.type)
        )
    if isinstance(left, ObjectVariable) and isinstance(right, ObjectVariable):
        equal = values.compare_identity(left, right)
    else:
        axes = _zip_axes(checker, first, left, second, right)
        equal = values.fold_junction("and", [values.fold_comparison("==", *axis) for axis in axes])
    return equal if operator == "==" else values.fold_negation(equal)


def _unify_references(
    checker: Checker, left: Value, second: SyntaxNode, right: Value
) -> tuple[Scalar, Scalar, ValueType]:
    """Both objects as ids, and the wider of their types. `second` is the syntax of `right`."""
    checker.is_relational = True
    left, right = values.convert_to_reference(left), values.convert_to_reference(right)
    if not (
        isinstance(left, Scalar)
        and isinstance(right, Scalar)
        and values.may_be_same_object(left.type, right.type)
    ):
        expected = "an object" if left == values.NONE else values.describe_value(left)
        raise build_type_error(checker, second, expected, right)
    return left, right, left.type if values.are_compatible(left.type, right.type) else right.type


def _lower_junction(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    name = "and" if node.data == "both" else "or"

    def lower_operand(child: SyntaxNode) -> Scalar:
        nonlocal scope
        value = expect_scalar(checker, child, checker.lower_expression(child, scope), BOOL)
        scope = scope.mark_dead_if(value.is_constant and value.low == (name == "or"))
        return value

    return values.fold_junction(name, check_each(lower_operand, node.children))


def _lower_not(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    return values.fold_negation(lower_scalar(checker, node.children[0], BOOL, scope))


def _reject_after(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    raise build_misplaced_after_error(checker, node)


def _lower_conditional(checker: Checker, node: SyntaxNode, scope: Scope) -> Value:
    condition_node, first, second = node.children
    test = lower_scalar(checker, condition_node, BOOL, scope)
    branches = ((first, test.high == 0), (second, test.low == 1))
    then_value, else_value = check_each(
        lambda branch: checker.lower_expression(branch[0], scope.mark_dead_if(branch[1])), branches
    )
    has_reference = values.is_reference(then_value) or values.is_reference(else_value)
    if has_reference and Vector not in (type(then_value), type(else_value)):
        yes, no, common_type = _unify_references(checker, then_value, second, else_value)
        if test.is_constant:
            return yes if test.low else no
        return values.make_choice("if", test, (yes, no))._replace(type=common_type)
    if isinstance(then_value, Scalar) and isinstance(else_value, Scalar):
        expect_scalar(checker, second, else_value, then_value.type)
    if test.is_constant:
        return then_value if test.low else else_value
    if isinstance(then_value, Scalar) and isinstance(else_value, Scalar):
        return values.make_choice("if", test, (then_value, else_value))
    if Decimal in (type(then_value), type(else_value)):
        raise build_not_constant_error(checker, node)
    axes = _zip_axes(checker, first, then_value, second, else_value)
    return Vector(*(values.make_choice("if", test, axis) for axis in axes))


EXPRESSION_HANDLERS: dict[str, ExpressionHandler] = {
    "NUMBER": _lower_number,
    "number": _lower_number,
    "NAME": _lower_name,
    "name": _lower_name,
    "call": _lower_call,
    "access": _lower_access,
    "pair": _lower_vector,
    "negative": _lower_negative,
    "binary": _lower_binary,
    "comparison": _lower_comparison,
    "both": _lower_junction,
    "disjunction": _lower_junction,
    "not_": _lower_not,
    "after": _reject_after,
    "conditional": _lower_conditional,
    "exists": quantifiers.lower_quantifier,
    "count": quantifiers.lower_quantifier,
    "forall": quantifiers.lower_quantifier,
}
