"""An expression as normalised text, with its parameters replaced by their values."""

from __future__ import annotations

from doo.dsl.semantics.context import SyntaxNode, get_present_children
from doo.dsl.semantics.values import Scalar, Scope

# Precedence levels. An operand below `min_precedence` is parenthesised.
OPEN, OR, AND, NOT, COMPARISON, SUM, PRODUCT, UNARY, ATOM = range(9)


def format_expression(node: SyntaxNode, scope: Scope) -> str:
    """Text that parses unchanged as an operand of `and`, `or`, `not` and `after`."""
    text, precedence = _format_node(node, scope)
    has_open_end = node.data != "exists" or node.children[2] is not None
    return f"({text})" if precedence < COMPARISON and has_open_end else text


def _format_operand(node: SyntaxNode, scope: Scope, min_precedence: int = OPEN) -> str:
    text, precedence = _format_node(node, scope)
    return f"({text})" if precedence < min_precedence else text


def _format_node(node: SyntaxNode, scope: Scope) -> tuple[str, int]:
    children = node.children
    match node.data:
        case "name" | "number":
            value = scope.names.get(children[0])
            text = str(value if isinstance(value, Scalar) else children[0])
            return text, UNARY if text.startswith("-") else ATOM
        case "call":
            arguments = ", ".join(
                [_format_operand(item, scope) for item in get_present_children(children[1])]
            )
            return f"{children[0]}({arguments})", ATOM
        case "access":
            return f"{_format_operand(children[0], scope, ATOM)}.{children[1]}", ATOM
        case "pair":
            return f"({', '.join([_format_operand(child, scope) for child in children])})", ATOM
        case "negative":
            return f"-{_format_operand(children[0], scope, ATOM)}", UNARY
        case "binary":
            sign = children[1].children[0]
            level = SUM if sign in "+-" else PRODUCT
            left = _format_operand(children[0], scope, level)
            right = _format_operand(children[2], scope, level + 1)
            return f"{left} {sign} {right}", level
        case "comparison":
            words = [
                c.children[0] if c.data == "compare" else _format_operand(c, scope, SUM)
                for c in children
            ]
            return " ".join(words), COMPARISON
        case "both":
            return " and ".join([_format_operand(child, scope, AND) for child in children]), AND
        case "disjunction":
            return " or ".join([_format_operand(child, scope, OR) for child in children]), OR
        case "not_":
            return f"not {_format_operand(children[0], scope, NOT)}", NOT
        case "conditional":
            test, yes, no = [_format_operand(child, scope, OR) for child in children]
            return f"if {test} then {yes} else {no}", OPEN
    return _format_quantifier(node, scope), OPEN


def _format_quantifier(node: SyntaxNode, scope: Scope) -> str:
    binder, at, where, *holds = node.children
    other, name, range_node = binder.children
    text = f"{node.data} {'other ' if other else ''}{name}"
    if isinstance(range_node, str):
        text += f": {range_node}"
    elif range_node is not None:
        text += " in " + "..".join(
            [_format_operand(end, scope, SUM) for end in range_node.children]
        )
    if at is not None:
        text += f" at {_format_operand(at, scope, SUM)}"
    if where is not None:
        text += f" where {_format_operand(where, scope, OR if holds else OPEN)}"
    return f"{text} holds {_format_operand(holds[0], scope)}" if holds else text
