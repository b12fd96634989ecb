"""The effect `Unknown` and the reward `unknown`, which leave a step without a defined outcome."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import Attribute, RewardRule, Rule, UnknownCase
from doo.dsl.ir.expressions import FALSE, Condition
from doo.dsl.ir.signatures import join_conditions, negate_condition
from doo.dsl.semantics.context import Checker, SyntaxNode
from doo.dsl.semantics.values import Scope

UNKNOWN_EFFECT, UNKNOWN_REWARD = "Unknown", "unknown"


def is_unknown_effect(checker: Checker, call: SyntaxNode, scope: Scope) -> bool:
    token, arguments = call.children
    if token in checker.get_table("effect") or not _is_keyword(
        checker, token, UNKNOWN_EFFECT, scope
    ):
        return False
    if arguments is not None:
        raise checker.build_error(call, "wrong-arguments", f"{token} takes no arguments")
    return True


def is_unknown_reward(checker: Checker, amount: SyntaxNode, scope: Scope) -> bool:
    return amount.data == "name" and _is_keyword(checker, amount.children[0], UNKNOWN_REWARD, scope)


def _is_keyword(checker: Checker, token: SyntaxNode, keyword: str, scope: Scope) -> bool:
    """A declaration shadows the keyword, which may then be written with trailing underscores."""
    return token.rstrip("_") == keyword and not checker.is_value_name(token, scope)


def resolve_unknown_cases(
    written: Sequence[Rule | RewardRule | UnknownCase],
) -> tuple[UnknownCase, ...]:
    """Conjoin each case with the negation of the earlier rules, since the first match applies."""
    earlier: dict[Attribute | None, list[Condition]] = {}
    cases = []
    for rule in written:
        conditions = earlier.setdefault(
            None if isinstance(rule, RewardRule) else rule.attribute, []
        )
        if isinstance(rule, UnknownCase):
            condition = join_conditions("and", [rule.condition, *map(negate_condition, conditions)])
            cases.append(rule._replace(condition=condition))
        else:
            conditions.append(rule.condition)
    return tuple(case for case in cases if case.condition != FALSE)
