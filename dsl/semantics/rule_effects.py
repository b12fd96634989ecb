"""The effect that a rule names: a constant one, one for each value of an argument, or a term."""

from __future__ import annotations

from itertools import product
from math import prod

from doo.dsl.ir.domain import Attribute, Effect, ValueType
from doo.dsl.ir.expressions import TRUE, Condition, RelationalNode, walk_expression
from doo.dsl.ir.signatures import join_conditions, negate_condition
from doo.dsl.semantics import effects, schema, type_checks
from doo.dsl.semantics.conditions import lower_condition
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.expression_text import format_expression
from doo.dsl.semantics.values import Scalar, Scope, make_constant
from doo.dsl.support import limits
from doo.dsl.syntax.tree import SyntaxTree

ArgumentCase = tuple[Scalar, Condition]  # a value, and the test that an argument has it


def expand_effect_cases(
    checker: Checker, call: SyntaxNode, attribute: Attribute, scope: Scope
) -> list[tuple[Effect, Condition]]:
    """`Rel(me.speed)` is `Rel(0)` if `me.speed == 0`, `Rel(1)` if `me.speed == 1`, and so on."""
    token, argument_nodes = call.children[0], get_present_children(call.children[1])
    _reject_bare_value(checker, call, scope)
    declaration = effects.resolve_effect_type(checker, token, attribute)
    schema.check_argument_count(
        checker,
        token,
        token,
        get_present_children(declaration.tree.children[1]),
        len(argument_nodes),
    )
    parameters = effects.get_parameters(checker, declaration, attribute.type)
    typed = list(zip(argument_nodes, (parameter.type for parameter in parameters), strict=True))
    values = check_each(lambda item: type_checks.lower_scalar(checker, *item, scope), typed)
    arguments = [(*item, value) for item, value in zip(typed, values, strict=True)]
    if not scope.is_dead_code and any(_is_term(value, type) for _, type, value in arguments):
        checker.is_relational = True
        for node, type, value in arguments:
            if type != attribute.type or value.is_constant:  # else the step checks the range
                hint = _suggest_range_fix(checker, declaration, value)
                type_checks.check_range(checker, node, value, type, scope, hint)
        name = f"{token}({', '.join(format_expression(node, scope) for node in argument_nodes)})"
        term = effects.instantiate_term_effect(checker, declaration, attribute.type, values, name)
        return [(term, TRUE)]
    options = check_each(
        lambda argument: _list_argument_cases(checker, declaration, *argument, scope), arguments
    )
    checker.count_expansion(call, prod(map(len, options)) - 1, "rules")
    found = []
    for combination in product(*options):
        effect = effects.instantiate_effect(
            checker, declaration, attribute.type, [v for v, _ in combination]
        )
        found.append((effect, join_conditions("and", [test for _, test in combination])))
    # Identity cases go last, where they are removed, so their tests do not become features.
    return sorted(found, key=lambda case: case[0].is_identity)


def _is_term(value: Scalar, type: ValueType) -> bool:
    """Whether an argument of `type` stays an expression, and is not expanded into cases."""
    has_many_values = min(value.high - value.low, type.high - type.low) >= limits.EFFECTS
    return has_many_values or any(
        isinstance(n, RelationalNode) for n in walk_expression(value.expr)
    )


def _reject_bare_value(checker: Checker, call: SyntaxNode, scope: Scope) -> None:
    token = call.children[0]
    is_value = token in ("true", "false", "none") or checker.is_value_name(token, scope)
    if is_value and token not in checker.get_table("effect"):
        message, hint = f"{token} is a value, not an effect", f"write Set({checker.get_text(call)})"
        raise checker.build_error(token, "wrong-kind", message, hint)


def _list_argument_cases(
    checker: Checker,
    effect: Declaration,
    node: SyntaxNode,
    type: ValueType,
    value: Scalar,
    scope: Scope,
) -> list[ArgumentCase]:
    if scope.is_dead_code:
        return [(make_constant(min(max(value.low, type.low), type.high), type), TRUE)]
    if value.high - value.low >= limits.EFFECTS:
        message = f"this depends on the state, and has more than {limits.EFFECTS:,} values"
        hint = "give the attributes that it reads a range, such as 0..9"
        raise checker.build_error(node, "not-constant", message, hint)
    type_checks.check_range(
        checker, node, value, type, scope, _suggest_range_fix(checker, effect, value)
    )
    if value.is_constant:
        return [(value, TRUE)]
    values = [make_constant(number, type) for number in range(value.low, value.high + 1)]
    return [(option, _build_equality_test(checker, node, option, scope)) for option in values]


def _suggest_range_fix(checker: Checker, effect: Declaration, value: Scalar) -> str:
    if effect.name == "Rel" and effects.is_prelude(checker, effect):
        max_step = max(-value.low, value.high)
        declaration = f"effect Rel(i in -{max_step}..{max_step}) on v: int = v + i"
        return f"for longer steps, declare `{declaration}`"
    return "" if value.is_constant else "clamp it with min and max"


def _build_equality_test(
    checker: Checker, node: SyntaxNode, value: Scalar, scope: Scope
) -> Condition:
    """The test `node == value`, lowered like a part of the rule's condition."""
    if value.type.kind == "bool":
        test = lower_condition(checker, node, scope)
        return test if value.low else negate_condition(test)

    def build_tree(data: str, *children: SyntaxNode) -> SyntaxTree:
        return SyntaxTree(data, list(children), node.start, node.end)

    reserved_name = "the value"
    comparison = build_tree(
        "comparison", node, build_tree("compare", "=="), build_tree("name", reserved_name)
    )
    return lower_condition(checker, comparison, scope.bind_name(reserved_name, value))
