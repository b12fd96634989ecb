"""Conditions as lists of conjuncts, as expressions and as `.doo` text."""

from __future__ import annotations

import re

from doo.dsl.ir.expressions import TRUE, Condition, Connective, Const, Expr, Feature, Operation
from doo.interpreter.learning.lifted.locations import NamedTerm

OPERAND = r"[\w.]+(?:\([\w., ]*\))?"
SIMPLE_TEST = re.compile(rf"{OPERAND}(?: ([=!<>]=|[<>]) -?{OPERAND})?")


def list_conjuncts(condition: Condition) -> list[Condition]:
    if isinstance(condition, Connective) and condition.name == "and":
        return [conjunct for operand in condition.operands for conjunct in list_conjuncts(operand)]
    return [] if condition == TRUE else [condition]


def build_condition_term(condition: Condition) -> NamedTerm:
    return NamedTerm(format_condition(condition), _lower_condition(condition))


def _lower_condition(condition: Condition) -> Expr:
    if isinstance(condition, Connective):
        return Operation(condition.name, tuple(map(_lower_condition, condition.operands)))
    return condition.predicate.body if isinstance(condition, Feature) else condition


def format_condition(condition: Condition, parent_operator: str = "") -> str:
    """The text of `condition`, in parentheses if it is an operand that needs them."""
    if isinstance(condition, Const):
        return "true" if condition.value else "false"
    if isinstance(condition, Feature):
        is_bare = not parent_operator or SIMPLE_TEST.fullmatch(condition.name)
        return condition.name if is_bare else f"({condition.name})"
    texts = [format_condition(operand, condition.name) for operand in condition.operands]
    if condition.name != "not":
        text = f" {condition.name} ".join(texts)
        return text if parent_operator in ("", "or", condition.name) else f"({text})"
    match = SIMPLE_TEST.fullmatch(texts[0])
    if not match or not match[1]:
        return f"not {texts[0]}"
    negation = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}[match[1]]
    return texts[0].replace(f" {match[1]} ", f" {negation} ")
