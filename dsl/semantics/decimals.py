"""Exact decimals, for rewards and the discount."""

from __future__ import annotations

from doo.dsl.ir.domain import INT, REWARD_UNIT
from doo.dsl.semantics import type_checks
from doo.dsl.semantics.context import Checker, SyntaxNode
from doo.dsl.semantics.values import Decimal, ExpressionLimitError, Scope, Value, make_constant
from doo.dsl.support import limits

MAX_DECIMAL_DIGITS = len(str(REWARD_UNIT)) - 1


def evaluate_decimal(checker: Checker, node: SyntaxNode, scope: Scope) -> int:
    """A compile-time number, in REWARD_UNITs."""
    units = _convert_to_units(
        checker, node, checker.lower_expression(node, scope._replace(exact=True))
    )
    if abs(units) > limits.INTEGER * REWARD_UNIT:
        raise checker.build_error(node, "out-of-range", f"this is outside {INT.low}..{INT.high}")
    return units


def parse_decimal(checker: Checker, digits: SyntaxNode) -> Decimal:
    integer_part, _, fraction_part = digits.partition(".")
    return Decimal(
        _divide_exactly(
            checker,
            digits,
            int(integer_part + fraction_part) * REWARD_UNIT,
            10 ** len(fraction_part),
        )
    )


def fold_decimal_arithmetic(
    checker: Checker, node: SyntaxNode, name: str, left: Value, right: Value, scope: Scope
) -> Value:
    first, _, second = node.children
    x, y = _convert_to_units(checker, first, left), _convert_to_units(checker, second, right)
    if name in "/%" and y == 0:
        return type_checks.reject_zero_divisor(checker, second, True, scope)
    if name == "*":
        units = _divide_exactly(checker, node, x * y, REWARD_UNIT)
    elif name == "/":
        units = _divide_exactly(checker, node, x * REWARD_UNIT, y)
    else:
        units = x % y if name == "%" else x + y if name == "+" else x - y
    if abs(units) > limits.ARITHMETIC * REWARD_UNIT:
        raise ExpressionLimitError("overflow", "this number does not fit in 64 bits")
    return Decimal(units) if units % REWARD_UNIT else make_constant(units // REWARD_UNIT)


def _convert_to_units(checker: Checker, node: SyntaxNode, value: Value) -> int:
    if isinstance(value, Decimal):
        return value.units
    number = type_checks.expect_scalar(checker, node, value, INT)
    if not number.is_constant:
        raise type_checks.build_not_constant_error(checker, node)
    return number.low * REWARD_UNIT


def _divide_exactly(checker: Checker, node: SyntaxNode, dividend: int, divisor: int) -> int:
    if dividend % divisor:
        raise checker.build_error(
            node, "out-of-range", f"this has more than {MAX_DECIMAL_DIGITS} decimal places"
        )
    return dividend // divisor
