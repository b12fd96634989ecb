"""A lifted model's actions as `.doo` text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from doo.dsl.ir.domain import Action, Rule, ValueType
from doo.dsl.ir.expressions import TRUE, Condition
from doo.interpreter.learning.lifted.conditions import format_condition, list_conjuncts
from doo.interpreter.learning.lifted.locations import build_location
from doo.interpreter.learning.lifted.model import LiftedModel
from doo.interpreter.learning.lifted.rules import build_literal_conditions
from doo.interpreter.learning.model import Model
from doo.interpreter.rule_extraction.condition_text import LINE_WIDTH, wrap_condition

UNTESTED_COMMENT = "  # These held in every successful step. No step has shown that one is needed."
UNKNOWN_EFFECT_COMMENT = "  # Otherwise, an effect is unknown."


def format_lifted_actions(model: Model) -> dict[str, str]:
    """The declaration of each action, by name. It is inapplicable where its outcome is unknown."""
    assert isinstance(model, LiftedModel)
    texts = {}
    for name, group in groupby(model.extract_actions(), lambda action: action.family):
        family = list(group)
        lines = [line for action in family for line in _iter_action_lines(model, action)]
        texts[name] = "\n".join([f"action {_format_signature(family[0])} {{", *lines, "}"])
    return texts


def _format_signature(action: Action) -> str:
    texts = {p.name: f"{p.name}: {p.object_class.name}" for p in action.parameters}
    texts |= {name: _format_parameter(name, type) for name, type, _ in action.arguments}
    parameters = ", ".join(texts[name] for name in action.parameter_names)
    return action.family + (parameters and f"({parameters})")


def _format_parameter(name: str, value_type: ValueType) -> str:
    if value_type.kind == "int":
        return f"{name} in {value_type.low}..{value_type.high}"
    return f"{name}: {value_type.name}"


def _iter_action_lines(model: LiftedModel, action: Action) -> Iterator[str]:
    """An instance of an action with value parameters is selected by tests of their values."""
    space = model.spaces[action.index]
    selectors = [f"{name} == {type.format_value(value)}" for name, type, value in action.arguments]
    exclusions = " or ".join(selector.replace("==", "!=") for selector in selectors)
    if not space.has_succeeded:
        yield f"  requires {exclusions or 'false'}  # {action.name} has never succeeded"
        return
    required = build_literal_conditions(space, space.required_literals)
    untested = build_literal_conditions(space, space.literals & ~space.required_literals)
    known = {*required, *untested}
    guards = [part for part in list_conjuncts(action.precondition) if part not in known]
    yield from _iter_requires_lines(required, exclusions)
    for comment, conditions in (UNTESTED_COMMENT, untested), (UNKNOWN_EFFECT_COMMENT, guards):
        if conditions:
            yield comment
            yield from _iter_requires_lines(conditions, exclusions)
    for rule in action.rules:
        yield from _format_rule(model, rule, selectors)


def _iter_requires_lines(conditions: Sequence[Condition], exclusions: str) -> Iterator[str]:
    if text := " and ".join(format_condition(condition, "and") for condition in conditions):
        yield from _wrap_statement(f"requires {exclusions and f'{exclusions} or '}{text}")


def _format_rule(model: LiftedModel, rule: Rule, selectors: list[str]) -> list[str]:
    location = build_location(model.domain, rule.attribute, rule.target)
    text = f"{rule.attribute if rule.target is None else location.term.text} <- {rule.effect.name}"
    tests = list(selectors)
    if rule.condition != TRUE:
        tests.append(format_condition(rule.condition, "and" if selectors else "or"))
    if tests:
        text += f" if {' and '.join(tests)}"
    if rule.variables:
        text += f" for {', '.join(f'{v.name}: {v.object_class.name}' for v in rule.variables)}"
    return _wrap_statement(text)


def _wrap_statement(text: str) -> list[str]:
    if len(text) + 2 <= LINE_WIDTH:
        return [f"  {text}"]
    first, *others = wrap_condition(text, "    ")
    return [first[2:], *others]
