"""Actions with their rules and rewards, and the patterns that name them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from doo.dsl.ir.domain import (
    INT,
    REWARD_UNIT,
    UNKNOWN,
    Action,
    Attribute,
    Predicate,
    RewardRule,
    Rule,
    UnknownCase,
)
from doo.dsl.ir.expressions import FALSE, TRUE, Condition
from doo.dsl.ir.signatures import join_conditions
from doo.dsl.semantics import decimals, schema, type_checks
from doo.dsl.semantics.conditions import Timing, lower_condition
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.declarations import SHARED_RULES
from doo.dsl.semantics.parameters import bind_arguments, is_object_parameter, split_parameters
from doo.dsl.semantics.rules import WrittenRule, build_block_rules
from doo.dsl.semantics.unknowns import is_unknown_reward, resolve_unknown_cases
from doo.dsl.semantics.values import (
    GLOBAL,
    Scalar,
    Scope,
    format_instance_name,
    make_reference,
)

WrittenReward = RewardRule | UnknownCase


def build_actions(checker: Checker) -> dict[str, Action]:
    """The ground actions by name. `add_rewards` sets their reward rules."""
    actions: dict[str, Action] = {}
    shared = _build_shared_rules(checker)
    for declaration in checker.list_declarations("action"):
        with checker.collect_errors():
            _add_instances(checker, declaration, shared, actions)
    for action in actions.values():
        _set_rules(checker, action)
    return actions


def _build_shared_rules(checker: Checker) -> list[WrittenRule]:
    """The rules of `action any`, which are appended to the rules of every action."""
    rules = []
    shared_scope = GLOBAL._replace(next_argument=_count_argument_slots(checker))
    for tree in checker.statements.get(SHARED_RULES, ()):
        token, declared, body = tree.children
        if declared is None and body is not None:
            for line in get_present_children(body):
                if line.data == "requires":
                    message = "`requires` belongs to one action, not to `action any`"
                    checker.record_error(checker.build_error(line, "misplaced", message))
            rules += build_block_rules(checker, body, [shared_scope])[0]
        else:
            message = "`any` matches every action, so it takes rules and no parameters"
            checker.record_error(checker.build_error(token, "reserved-name", message))
    return rules


def _count_argument_slots(checker: Checker) -> int:
    """The maximum number of object parameters of an action."""
    declared = [
        get_present_children(a.tree.children[1]) for a in checker.list_declarations("action")
    ]
    return max(
        (sum(is_object_parameter(checker, n) for n in nodes) for nodes in declared), default=0
    )


def has_rules(checker: Checker) -> bool:
    declared = checker.list_declarations("action")
    without_rules = [action for action in declared if action.tree.children[2] is None]
    if without_rules and (len(without_rules) < len(declared) or SHARED_RULES in checker.statements):
        message = f"{without_rules[0].name} has no rules, but other actions do"
        hint = f"for an action that changes nothing, write `action {without_rules[0].name} {{}}`"
        checker.record_error(
            checker.build_error(without_rules[0].token, "mixed-actions", message, hint)
        )
    return len(without_rules) < len(declared)


def _add_instances(
    checker: Checker,
    declaration: Declaration,
    shared: list[WrittenRule],
    actions: dict[str, Action],
) -> None:
    _, declared, body = declaration.tree.children
    nodes = get_present_children(declared)
    objects, value_nodes = split_parameters(checker, nodes)
    parameters = schema.resolve_parameters(checker, value_nodes)
    combinations = schema.list_argument_tuples(checker, parameters)
    checker.count_expansion(declaration.token, len(combinations), "actions")
    pair_count = len(combinations) * len(checker.get_table("attribute"))
    checker.count_expansion(declaration.token, pair_count, "pairs of action and attribute")
    checker.count_expansion(declaration.token, len(combinations) * len(shared), "rules")
    outer = bind_arguments(objects)
    scopes = [schema.bind_parameters(parameters, values, outer) for values in combinations]
    written = build_block_rules(checker, body, scopes)
    span = checker.get_span(declaration.token)
    for rules, arguments, scope in zip(written, combinations, scopes, strict=True):
        name = format_instance_name(declaration.name, arguments)
        offset = next((v.type.offsets[v.low] for v in arguments if v.type.offsets), None)
        bindings = tuple(
            (str(p.token), p.type, v.low) for p, v in zip(parameters, arguments, strict=True)
        )
        actions[name] = action = Action(name, len(actions), (), (), offset, span, bindings)
        action.parameters = objects
        action.parameter_names = tuple(str(node.children[0]) for node in nodes)
        action.precondition = _lower_precondition(checker, body, scope)
        checker.written_rules[action] = rules + shared


def _lower_precondition(checker: Checker, body: SyntaxNode | None, scope: Scope) -> Condition:
    conditions = []
    for line in get_present_children(body):
        if line.data == "requires":
            with checker.collect_errors():
                conditions.append(lower_condition(checker, line.children[0], scope))
    return join_conditions("and", conditions)


def _set_rules(checker: Checker, action: Action) -> None:
    written = checker.written_rules[action]
    if checker.is_relational:  # targets may coincide, so no rule is known to shadow another
        action.rules = tuple(
            rule if isinstance(rule, Rule) else Rule(rule.attribute, UNKNOWN, *rule[1:])
            for rule in written
            if rule.attribute and rule.condition != FALSE
        )
    else:
        action.rules = _remove_redundant_rules(written)
        action.unknown_cases = resolve_unknown_cases(written)


def _remove_redundant_rules(written: Sequence[WrittenRule]) -> tuple[Rule, ...]:
    """Remove unknown cases, unreachable rules, and trailing rules with the identity effect."""
    reachable = []
    unconditional_attributes: set[Attribute | None] = set()
    for rule in written:
        if rule.condition != FALSE and rule.attribute not in unconditional_attributes:
            if isinstance(rule, Rule):
                reachable.append(rule)
            if rule.condition == TRUE:
                unconditional_attributes.add(rule.attribute)
    retained = []
    changed: set[Attribute] = set()
    for rule in reversed(reachable):
        if not rule.effect.is_identity or rule.attribute in changed:
            retained.append(rule)
            changed.add(rule.attribute)
    return tuple(reversed(retained))


def match_actions(
    checker: Checker, pattern: SyntaxNode, actions: Mapping[str, Action]
) -> list[tuple[Action, Scope]]:
    """The actions that `any`, `Move`, `Move(North)` or `Move(d: Dir)` names, with what it binds."""
    token, *argument_nodes = get_present_children(pattern)
    if token == "any" and not argument_nodes:
        return [(action, GLOBAL) for action in actions.values()]
    declaration = checker.require_declaration(token, "action", extra_names=["any"])
    declared = get_present_children(declaration.tree.children[1])
    objects, value_parameters = split_parameters(checker, declared)
    if len(argument_nodes) > len(declared):
        schema.check_argument_count(checker, pattern, token, declared, len(argument_nodes))
    by_name = {argument.name: argument for argument in objects}
    object_scope, value_nodes = bind_arguments(objects), []
    for node, parameter in zip(argument_nodes, declared, strict=False):
        if (argument := by_name.get(parameter.children[0])) is None:
            value_nodes.append(node)
        elif node.data == "parameter" and node.children[1].children == [argument.object_class.name]:
            reference = make_reference(argument, argument.object_class)
            object_scope = object_scope.bind_name(node.children[0], reference)
        else:
            class_name = argument.object_class.name
            message = f"expected a name for the object, as in `{argument.name}: {class_name}`"
            raise checker.build_error(node, "wrong-arguments", message, "test it after `if`")
    found = schema.match_pattern(checker, pattern, value_nodes, value_parameters, token)
    return [
        (actions[name], object_scope._replace(names={**object_scope.names, **scope.names}))
        for arguments, scope in found
        if (name := format_instance_name(token, arguments)) in actions
    ]


def add_rewards(
    checker: Checker,
    actions: Mapping[str, Action],
    termination_predicates: Mapping[str, Predicate],
    domain_has_rules: bool,
) -> bool:
    """Set the reward rules of each action, and return whether the domain defines rewards."""
    block = checker.get_last_statement("reward")
    if block is None and not domain_has_rules:
        return False
    written: dict[Action, list[WrittenReward]] = {action: [] for action in actions.values()}
    for case in get_present_children(block):
        with checker.collect_errors():
            case_rules = _build_reward_rules(checker, case, actions, Timing(termination_predicates))
            for action, rule in case_rules.items():
                written[action].append(rule)
    span = checker.get_span(block) if block else checker.start
    default_rule = RewardRule(0 if block else -REWARD_UNIT, TRUE, span)
    for action, rules in written.items():
        known = [rule for rule in rules if isinstance(rule, RewardRule)]
        satisfiable = [rule for rule in [*known, default_rule] if rule.condition != FALSE]
        last = next(index for index, rule in enumerate(satisfiable) if rule.condition == TRUE)
        action.rewards = tuple(satisfiable[: last + 1])
        action.unknown_cases += resolve_unknown_cases(rules)
    checker.written_rewards = written
    return True


def _build_reward_rules(
    checker: Checker, case: SyntaxNode, actions: Mapping[str, Action], timing: Timing
) -> dict[Action, WrittenReward]:
    amount, patterns, test = case.children
    span = checker.get_span(case)

    def build_reward_rule(scope: Scope) -> WrittenReward:
        condition = lower_condition(checker, test, scope, timing)
        if is_unknown_reward(checker, amount, scope):
            return UnknownCase(None, condition, span)
        if checker.is_relational:
            term = checker.lower_expression(amount, scope._replace(exact=True))
            if isinstance(term, Scalar) and not term.is_constant:
                type_checks.expect_scalar(checker, amount, term, INT)
                type_checks.check_range(checker, amount, term, INT, scope)
                return RewardRule(REWARD_UNIT, condition, span, term.expr, (term.low, term.high))
        units = decimals.evaluate_decimal(checker, amount, scope.mark_dead_if(condition == FALSE))
        return RewardRule(units, condition, span)

    if patterns is None:
        checker.count_expansion(case, len(actions), "rules")
        return dict.fromkeys(actions.values(), build_reward_rule(GLOBAL))
    rules: dict[Action, WrittenReward] = {}
    for found in check_each(
        lambda pattern: match_actions(checker, pattern, actions), patterns.children
    ):
        checker.count_expansion(case, len(found), "rules")
        for action, scope in found:
            rules.setdefault(action, build_reward_rule(scope))
    return rules


def resolve_discount(checker: Checker) -> float:
    if tree := checker.get_last_statement("discount"):
        with checker.collect_errors():
            units = decimals.evaluate_decimal(checker, tree.children[0], GLOBAL)
            if not 0 < units <= REWARD_UNIT:
                message = "a discount is more than 0 and at most 1"
                raise checker.build_error(tree.children[0], "out-of-range", message)
            return units / REWARD_UNIT
    return 1.0
