"""Derives from the goal a count of its unsatisfied conjuncts."""

from __future__ import annotations

from functools import lru_cache

from doo.dsl.ir.domain import Predicate
from doo.dsl.ir.expressions import Const, Expr, Operation, PredicateCall, Quantifier
from doo.interpreter.compiler.compiled_domain import CompiledDomain


@lru_cache(maxsize=64)
def compile_goal_counter(compiled_domain: CompiledDomain) -> int:
    """Return the address of a function of the state, which is 0 where the goal holds."""
    goal = compiled_domain.domain.goal
    counter = Predicate("goal count", (), _count_violations(goal.body, True), goal.span)
    return compiled_domain.compile_predicates([counter])[0]


def _count_violations(expression: Expr, expected: bool) -> Expr:
    match expression:
        case Operation("not", (operand,)):
            return _count_violations(operand, not expected)
        case Operation("and" | "or" as name, operands):
            counts = [_count_violations(operand, expected) for operand in operands]
            return _fold_balanced("+" if (name == "and") == expected else "min", counts)
        case PredicateCall(predicate, ()):
            return _count_violations(predicate.body, expected)
        case Quantifier("exists") if not expected:
            return expression._replace(kind="count")
        case Operation("==" | "<" | "<=" | ">" | ">=", (left, right)) if expected and any(
            isinstance(side, Quantifier) for side in (left, right)
        ):
            gap = Operation("max", (Const(1), Operation("abs", (Operation("-", (left, right)),))))
            return Operation("if", (expression, Const(0), gap))
    return Operation("not", (expression,)) if expected else expression


def _fold_balanced(name: str, operands: list[Expr]) -> Expr:
    if len(operands) == 1:
        return operands[0]
    halves = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    return Operation(name, tuple(_fold_balanced(name, half) for half in halves))
