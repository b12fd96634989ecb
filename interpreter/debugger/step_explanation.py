"""Explains a step: the rules that fire, and the features that block the others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, assert_never

from doo.dsl.ir.domain import Action, Attribute, Rule
from doo.dsl.ir.expressions import Condition, Connective, Const, Feature
from doo.dsl.ir.signatures import collect_features
from doo.interpreter.simulation.state import State

FeatureValues = Mapping[Feature, bool]


class RuleEvaluation(NamedTuple):
    """The result of one source rule for the objects of one class."""

    rules: list[Rule]  # one for each attribute that it names
    fired: list[int]  # the objects that it fires for
    blocking_features: FeatureValues  # if `fired` is empty: those that block the nearest object
    nearest: int | None  # the index of that object; None if the same features block all
    other_case_count: int = 0  # the other blocked cases of the same `for` rule


def evaluate_rules(state: State, action: Action) -> Iterator[RuleEvaluation]:
    """In the file's order. Of a line's cases, those that fire, or else the nearest one."""
    cases_by_line: dict[object, list[RuleEvaluation]] = {}
    for evaluation in _evaluate_rule_cases(state, action):
        rule = evaluation.rules[0]
        cases_by_line.setdefault((rule.span, rule.attribute.class_name), []).append(evaluation)
    for cases in cases_by_line.values():
        nearest = min(cases, key=lambda case: len(case.blocking_features))
        yield from [case for case in cases if case.fired] or [
            nearest._replace(other_case_count=len(cases) - 1)
        ]


def _evaluate_rule_cases(state: State, action: Action) -> Iterator[RuleEvaluation]:
    """Omits a rule if earlier rules have matched all of its objects."""
    rules_by_case: dict[object, list[Rule]] = {}
    for rule in action.rules:
        rules_by_case.setdefault((rule.span, rule.attribute.class_name, rule.condition), []).append(
            rule
        )
    matched_objects: dict[Attribute, set[int]] = {rule.attribute: set() for rule in action.rules}
    for rules in rules_by_case.values():
        owner, condition = rules[0].attribute.class_name, rules[0].condition
        holds = state.evaluate_condition(owner, condition)
        already_matched = set.intersection(*(matched_objects[rule.attribute] for rule in rules))
        unmatched = [index for index in range(len(holds)) if index not in already_matched]
        fired = [index for index in unmatched if holds[index]]
        for rule in rules:
            matched_objects[rule.attribute].update(fired)
        if fired:
            yield RuleEvaluation(rules, fired, {}, None)
        elif unmatched:
            yield _explain_blocked_rule(state, rules, unmatched)


def _explain_blocked_rule(
    state: State, rules: list[Rule], objects: Sequence[int]
) -> RuleEvaluation:
    """The nearest object satisfies the longest prefix of the condition's features."""
    owner, condition = rules[0].attribute.class_name, rules[0].condition
    features = collect_features([condition])
    signatures = list(zip(*(state.evaluate_condition(owner, f) for f in features), strict=True))
    first_index_by_signature = {signatures[index]: index for index in reversed(objects)}
    cases = {
        index: dict(zip(features, bits, strict=True))
        for bits, index in first_index_by_signature.items()
    }

    def compute_distance(index: int) -> tuple[int, int, int]:
        blocking_features = find_blocking_features(condition, True, cases[index])
        return -min(map(features.index, blocking_features)), len(blocking_features), index

    nearest = min(cases, key=compute_distance)
    blocking_features = find_blocking_features(condition, True, cases[nearest])
    blocks_all = len(objects) == len(signatures) and all(
        blocking_features.items() <= feature_values.items() for feature_values in cases.values()
    )
    return RuleEvaluation(rules, [], blocking_features, None if blocks_all else nearest)


def find_blocking_features(
    condition: Condition, expected: bool, feature_values: FeatureValues
) -> dict[Feature, bool]:
    """The features that prevent `condition` from having the value `expected`."""
    if isinstance(condition, Feature):
        return {} if feature_values[condition] == expected else {condition: not expected}
    if isinstance(condition, Const):
        return {}
    if not isinstance(condition, Connective):
        assert_never(condition)
    if condition.name == "not":
        return find_blocking_features(condition.operands[0], not expected, feature_values)
    parts = [
        find_blocking_features(operand, expected, feature_values) for operand in condition.operands
    ]
    is_disjunctive = (condition.name == "or") == expected
    if is_disjunctive and not all(parts):
        return {}
    return {feature: value for part in parts for feature, value in part.items()}
