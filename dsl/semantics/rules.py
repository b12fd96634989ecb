"""The rules of an action's block."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import UNKNOWN, ObjectClass, Rule, UnknownCase
from doo.dsl.ir.expressions import FALSE, TRUE, Argument, Condition, Const
from doo.dsl.ir.signatures import join_conditions
from doo.dsl.semantics import rule_effects, schema, type_checks
from doo.dsl.semantics.conditions import bind_subject, lower_condition
from doo.dsl.semantics.context import Checker, SyntaxNode, check_each, get_present_children
from doo.dsl.semantics.parameters import bind_arguments, split_parameters
from doo.dsl.semantics.rule_targets import RuleTarget, resolve_target
from doo.dsl.semantics.unknowns import is_unknown_effect
from doo.dsl.semantics.values import Scope, make_constant
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import InvalidFileError

WrittenRule = Rule | UnknownCase
Assignment = tuple[RuleTarget, SyntaxNode]  # with the syntax of its effect


def build_block_rules(
    checker: Checker, body: SyntaxNode | None, scopes: Sequence[Scope]
) -> list[list[WrittenRule]]:
    """The rules of a block, for each choice of its action's value arguments."""
    written: list[list[WrittenRule]] = [[] for _ in scopes]
    for node in get_present_children(body):
        if node.data != "rule":
            continue
        with checker.collect_errors():
            for rules, outer in zip(written, scopes, strict=True):
                binders = get_present_children(node.children[-1])
                variables, value_nodes = split_parameters(checker, binders, outer)
                inner = bind_arguments(variables, outer)
                expanded = schema.expand_parameters(checker, value_nodes, inner)
                if not expanded:
                    _resolve_assignments(checker, node, inner)
                for scope in expanded:
                    rules += _build_rules(checker, node, variables, scope)
    return written


def _resolve_assignments(checker: Checker, node: SyntaxNode, scope: Scope) -> list[Assignment]:
    target_nodes = [item for item in node.children[:-2] if item.data != "effect_call"]
    groups = check_each(lambda item: resolve_target(checker, item, scope), target_nodes)
    seen: set[RuleTarget] = set()
    for item, group in zip(target_nodes, groups, strict=True):
        if not seen.isdisjoint(group):
            name = group[0].attribute if group[0].owner else checker.get_text(item)
            hint = "name each attribute once; for alternatives, write one rule for each condition"
            raise checker.build_error(
                item, "duplicate", f"{name} is assigned twice in one rule", hint
            )
        seen.update(group)
    calls = node.children[len(groups) : -2]
    if len(calls) not in (1, len(groups)):
        message = f"{format_count(len(groups), 'attribute')} cannot take {len(calls)} effects"
        raise checker.build_error(
            node, "wrong-arguments", message, "give one effect, or one for each"
        )
    return [(target, calls[i % len(calls)]) for i, group in enumerate(groups) for target in group]


def _build_rules(
    checker: Checker, node: SyntaxNode, variables: tuple[Argument, ...], scope: Scope
) -> list[WrittenRule]:
    assignments = _resolve_assignments(checker, node, scope)
    checker.count_expansion(node, len(assignments), "rules")
    conditions: dict[ObjectClass | None, Condition] = {}
    span = checker.get_span(node)

    def get_scope(owner: ObjectClass | None) -> Scope:
        return bind_subject(owner, scope) if owner else scope

    def add_condition(owner: ObjectClass | None) -> None:
        conditions[owner] = lower_condition(checker, node.children[-2], get_scope(owner))

    def build_target_rules(assignment: Assignment) -> list[WrittenRule]:
        (attribute, owner, objects), call = assignment
        condition = conditions.get(owner, TRUE)
        inner = get_scope(owner).mark_dead_if(condition == FALSE)
        if is_unknown_effect(checker, call, inner):
            if objects is None and not variables:
                return [UnknownCase(attribute, condition, span)]
            return [Rule(attribute, UNKNOWN, condition, span, objects, variables)]
        cases = rule_effects.expand_effect_cases(checker, call, attribute, inner)
        for effect, _ in cases:
            if isinstance(effect.body, Const):
                value = make_constant(effect.body.value)
                type_checks.check_range(checker, call, value, attribute.type, inner)
        return [
            Rule(
                attribute,
                effect,
                join_conditions("and", [condition, test]),
                span,
                objects,
                variables,
            )
            for effect, test in cases
        ]

    try:
        check_each(add_condition, dict.fromkeys(target.owner for target, _ in assignments))
    except InvalidFileError as error:
        checker.record_error(error)
        check_each(build_target_rules, assignments)  # report the errors of the effects too
        raise
    return [rule for group in check_each(build_target_rules, assignments) for rule in group]
