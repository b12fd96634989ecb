"""The conditions of rules, rewards and styles, as logic over features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import BOOL, ObjectClass, Predicate
from doo.dsl.ir.expressions import FALSE, TRUE, Condition, Const, Feature, PredicateCall
from doo.dsl.ir.signatures import join_conditions, negate_condition
from doo.dsl.semantics import type_checks
from doo.dsl.semantics.context import Checker, SyntaxNode, check_each
from doo.dsl.semantics.expression_text import format_expression
from doo.dsl.semantics.values import ObjectVariable, Scalar, Scope
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import InvalidFileError


class Timing(NamedTuple):
    """The state that a condition reads. Only a reward can test the successor or termination."""

    termination_predicates: Mapping[str, Predicate] | None = None
    after: bool = False


BEFORE = Timing()


def bind_subject(owner: ObjectClass, scope: Scope) -> Scope:
    me = ObjectVariable(0, owner)
    return scope.bind_name("me", me)._replace(me=me, next_variable=1)


def lower_condition(
    checker: Checker, node: SyntaxNode, scope: Scope, timing: Timing = BEFORE
) -> Condition:
    if node is None:
        return TRUE
    if node.data not in ("both", "disjunction", "not_", "after"):
        return lower_atom(checker, node, scope, timing)
    if checker.depth >= limits.NESTING:
        raise checker.build_nesting_error(node)
    checker.depth += 1
    try:
        if node.data == "not_":
            return negate_condition(lower_condition(checker, node.children[0], scope, timing))
        if node.data == "after":
            return lower_condition(
                checker, node.children[0], scope, get_after_timing(checker, node, timing)
            )
        return _lower_junction(checker, node, scope, timing)
    finally:
        checker.depth -= 1


def get_after_timing(checker: Checker, node: SyntaxNode, timing: Timing) -> Timing:
    if timing.termination_predicates is None:
        raise type_checks.build_misplaced_after_error(checker, node)
    return Timing(timing.termination_predicates, True)


def _lower_junction(checker: Checker, node: SyntaxNode, scope: Scope, timing: Timing) -> Condition:
    name: Literal["and", "or"] = "and" if node.data == "both" else "or"

    def lower_operand(child: SyntaxNode) -> Condition:
        nonlocal scope
        found = lower_condition(checker, child, scope, timing)
        scope = scope.mark_dead_if(found == (FALSE if name == "and" else TRUE))
        return found

    return join_conditions(name, check_each(lower_operand, node.children))


def lower_atom(checker: Checker, node: SyntaxNode, scope: Scope, timing: Timing) -> Feature | Const:
    """A whole expression as one feature, unless it is always true or always false."""
    name_token = node.children[0] if node.data == "name" else ""
    if (
        timing.termination_predicates
        and name_token in timing.termination_predicates
        and name_token not in scope.names
    ):
        has_problem_goals = name_token == "goal" and checker.is_relational
        if name_token not in checker.statements and not has_problem_goals:
            checker.suppress_cascading_error(name_token)
            raise checker.build_error(
                name_token, "unknown-name", f"the domain has no `{name_token}` line"
            )
        return Feature(timing.termination_predicates[name_token], after=True)
    value = type_checks.lower_scalar(checker, node, BOOL, scope)
    if isinstance(value.expr, Const):
        return value.expr
    if isinstance(value.expr, PredicateCall) and len(value.expr.variables) <= 1:
        return Feature(value.expr.predicate, timing.after)
    return Feature(_intern_anonymous_predicate(checker, node, value, scope), timing.after)


def _intern_anonymous_predicate(
    checker: Checker, node: SyntaxNode, value: Scalar, scope: Scope
) -> Predicate:
    subjects: tuple[ObjectClass, ...] = ()
    if scope.me:
        names = {name: known for name, known in scope.names.items() if name != "me"}
        try:  # without `me`, variable indexes start at 0
            value = type_checks.lower_scalar(
                checker, node, BOOL, Scope(names, is_dead_code=scope.is_dead_code)
            )
        except InvalidFileError:
            subjects = (scope.me.object_class,)
    key = (subjects, value.expr)
    if key not in checker.anonymous:
        name = format_expression(node, scope)
        checker.anonymous[key] = Predicate(name, subjects, value.expr, checker.get_span(node))
    return checker.anonymous[key]
