"""`exists`, `count` and `forall`: over a class at run time, or over values at compile time."""

from __future__ import annotations

from doo.dsl.ir.domain import BOOL, INT, ValueType
from doo.dsl.ir.expressions import Quantifier
from doo.dsl.semantics import schema, type_checks, values
from doo.dsl.semantics.context import Checker, SyntaxNode, check_each
from doo.dsl.semantics.values import (
    ExpressionLimitError,
    ObjectVariable,
    Scalar,
    Scope,
    make_constant,
)
from doo.dsl.support import limits


def lower_quantifier(checker: Checker, node: SyntaxNode, scope: Scope) -> Scalar:
    """`forall x where A holds B` is `not exists x where A and not B`."""
    _, name, range_node = node.children[0].children
    if range_node is None:
        name, range_node = None, name
    else:
        schema.check_new_names(checker, [name], scope)
    if not isinstance(range_node, str):
        type = schema.resolve_type(checker, range_node, scope, may_be_empty=True)
    elif range_node == "bool":
        type = BOOL
    elif (found := checker.require_declaration(range_node, "class", "enum")).kind == "enum":
        type = schema.get_enum_type(checker, found, range_node)
    else:
        type = None
    if type is None:
        value = _quantify_objects(checker, node, name, range_node, scope)
    else:
        value = _quantify_values(checker, node, name, type, scope)
    return values.fold_negation(value) if node.data == "forall" else value


def _quantify_values(
    checker: Checker, node: SyntaxNode, name: SyntaxNode, type: ValueType, scope: Scope
) -> Scalar:
    binder, at = node.children[:2]
    if at is not None or binder.children[0] is not None:
        word, where = ("other", binder) if at is None else ("at", at)
        raise checker.build_error(
            where, "misplaced", f"`{word}` is for objects, not for {type.name}"
        )
    scope = scope._replace(copies=scope.copies * max(1, type.high - type.low + 1))
    if scope.copies > limits.EXPRESSION_NODES:
        raise ExpressionLimitError(
            "limit", f"this expands to more than {limits.EXPRESSION_NODES:,} terms"
        )
    cases = []
    for value in schema.list_values(type):  # a comprehension would add a frame to the recursion
        cases.append(_lower_body(checker, node, scope.bind_name(name or "", value)))
    if not cases:
        _lower_body(
            checker, node, scope.bind_name(name or "", make_constant(type.low)).mark_dead_if(True)
        )
    if node.data == "count":
        return values.fold_balanced("+", cases or [make_constant(0)])
    return values.fold_junction("or", cases)


def _quantify_objects(
    checker: Checker, node: SyntaxNode, name: SyntaxNode, range_node: SyntaxNode, scope: Scope
) -> Scalar:
    binder, at = node.children[:2]
    variable = ObjectVariable(scope.next_variable, schema.resolve_class(checker, range_node))
    inner = scope._replace(next_variable=scope.next_variable + 1)
    square = None
    if at is not None:
        type_checks.require_position(checker, variable.object_class, range_node)
        _reject_class_as_position(checker, at, range_node, scope)
        # Variables bound inside `at` go out of scope before `variable` is bound.
        square = type_checks.convert_to_vector(checker, at, checker.lower_expression(at, scope))
    body = _lower_body(checker, node, inner.bind_name(name, variable) if name else inner)
    if (other := binder.children[0]) is not None:
        if scope.me is None:
            hint = "compare two objects with !="
            raise checker.build_error(
                other, "no-me", "there is no `me` here for `other` to exclude", hint
            )
        body = values.fold_junction(
            "and", [values.fold_negation(values.compare_identity(scope.me, variable)), body]
        )
    exprs = (square.x.expr, square.y.expr) if square else None
    operands = [body, *(square or ())]
    is_count = node.data == "count"
    expr = Quantifier("count" if is_count else "exists", *variable, exprs, body.expr)
    if is_count:
        return values.make_compound(expr, INT, 0, limits.OBJECTS * body.high, operands)
    return values.make_compound(expr, BOOL, 0, body.high, operands)


def _reject_class_as_position(
    checker: Checker, at: SyntaxNode, range_node: SyntaxNode, scope: Scope
) -> None:
    word = at.children[0] if at.data == "name" else ""
    if not checker.is_value_name(word, scope) and checker.find_declaration(word, "class"):
        hint = f"name one, as in `exists o: {word} where exists {range_node} at o`"
        raise checker.build_error(at, "wrong-kind", f"{word} is a class, not a square", hint)


def _lower_body(checker: Checker, node: SyntaxNode, scope: Scope) -> Scalar:
    """The quantifier's condition. For `forall`, it is true for a counterexample."""
    tests = []

    def add_test(part: SyntaxNode) -> None:
        nonlocal scope
        value = checker.lower_expression(part, scope)
        tests.append(type_checks.expect_scalar(checker, part, value, BOOL))
        scope = scope.mark_dead_if(tests[-1].high == 0)

    checker.charge_work(node, 1)
    check_each(add_test, [part for part in node.children[2:] if part is not None])
    if node.data == "forall":
        tests[-1] = values.fold_negation(tests[-1])
    return values.fold_junction("and", tests)
