"""Adds the conflicting transitions, and advice derived from them, to a RefutedError."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Domain, ObjectClass, Objects, build_reward_effect
from doo.dsl.ir.expressions import Feature
from doo.dsl.support.messages import format_count
from doo.interpreter.learning.advice import (
    FeatureValues,
    build_advice,
    build_hidden_state_advice,
    format_omission_advice,
)
from doo.interpreter.learning.discovery.proposals import propose_predicates
from doo.interpreter.learning.effect_learner import Observation, RefutedError
from doo.interpreter.learning.explanation import format_columns
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.state import State
from doo.interpreter.validation.realizability import RuleSpecification

MAX_SHOWN_OBJECTS = 12


class Transition(NamedTuple):
    before: State
    action: Action
    after: State
    amount: int | None


def add_transition_details(
    error: RefutedError, model: Model, transitions: Mapping[Observation, Transition]
) -> None:
    """`transitions` lacks the observations of a loaded model, and those past a size limit."""
    transitions = {each: step for each, step in transitions.items() if not each.is_lifted}
    numbered = {
        number: transitions[observation]
        for number, observation in enumerate(error.conflict, 1)
        if observation in transitions
    }
    error.transition_table = format_transitions(numbered) if numbered else ""
    is_reward = error.hypothesis.attribute is None
    if _has_two_outcomes(list(numbered.values())):
        error.transition_table += (
            "\n  One state and action had two outcomes, so no predicate can tell them apart."
        )
        error.advice = build_hidden_state_advice(is_reward, is_certain=True)
        return
    error.advice = build_advice(
        error,
        _evaluate_omitted_features(error, model, transitions),
        lambda: propose_predicates(model, error.hypothesis, transitions.values()),
    )
    if (
        is_reward
        and len(error.conflict) > 1
        and len({observation.signature for observation in error.conflict}) == 1
    ):
        error.advice += build_hidden_state_advice(is_reward, is_certain=False)


def add_rule_advice(error: RefutedError, domain: Domain) -> None:
    """For steps that `domain` simulated: name the omitted predicates that its rules use."""
    features = RuleSpecification(domain, error.hypothesis).missing_features
    if features and len({observation.signature for observation in error.conflict}) == 1:
        error.advice = [
            *format_omission_advice(error.hypothesis, features),
            "`doo validate` names what every other hypothesis lacks to express the rules",
        ]


def _has_two_outcomes(steps: Sequence[Transition]) -> bool:
    if len(steps) != 2 or steps[0].before.get_objects() != steps[1].before.get_objects():
        return False
    first, second = steps
    amounts = {step.amount for step in steps} - {None}
    return first.after.get_objects() != second.after.get_objects() or len(amounts) > 1


def _evaluate_omitted_features(
    error: RefutedError, model: Model, transitions: Mapping[Observation, Transition]
) -> FeatureValues:
    hypothesis, domain = error.hypothesis, model.domain
    class_name = hypothesis.attribute.class_name if hypothesis.attribute else None
    predicates = [
        p for p in domain.declared_predicates if not p.subjects or p.subjects[0].name == class_name
    ]
    features = [Feature(predicate) for predicate in predicates]
    if class_name is None:
        features = [
            *(Feature(ending, after=True) for ending in (domain.goal, domain.terminal)),
            *features,
            *(Feature(predicate, after=True) for predicate in predicates),
        ]
    values: dict[Feature, dict[Observation, bool]] = {
        feature: {} for feature in features if feature not in hypothesis.features
    }
    for observation in error.observations:
        if values and (step := transitions.get(observation)):
            index = model.find_object_index(hypothesis, observation, step.before, step.after)
            for feature, by_observation in values.items():
                state = step.after if feature.after else step.before
                by_observation[observation] = state.evaluate_condition(class_name, feature)[index]
    return values


def format_transitions(transitions: Mapping[int, Transition]) -> str:
    """Tabulate the objects that change in a transition or differ between `transitions`."""
    steps = list(transitions.values())
    states = [(step.before.get_objects(), step.after.get_objects()) for step in steps]
    classes = steps[0].before.compiled_domain.domain.classes.values()
    object_rows = [row for cls in classes for row in _build_object_rows(cls, states)]
    object_rows.sort(key=lambda row: not any("->" in cell for cell in row))
    rows = [
        ["", *(f"({number})" for number in transitions)],
        ["action", *(s.action.name for s in steps)],
    ]
    rows += object_rows[:MAX_SHOWN_OBJECTS]
    if any(step.amount is not None for step in steps):
        amounts = ("-" if s.amount is None else build_reward_effect(s.amount).name for s in steps)
        rows.append(["reward", *amounts])
    lines = [
        "The transitions, omitting objects that are unchanged and equal in all:",
        *format_columns(rows),
    ]
    if omitted_count := len(object_rows[MAX_SHOWN_OBJECTS:]):
        lines.append(f"and {format_count(omitted_count, 'more object')}")
    return "\n  ".join(lines)


def _build_object_rows(
    cls: ObjectClass, states: Sequence[tuple[Objects, Objects]]
) -> Iterator[list[str]]:
    for index in range(max(len(before[cls.name]) for before, _ in states)):
        cells = [
            _format_change(cls, before[cls.name][index], after[cls.name][index])
            if index < len(before[cls.name])
            else "-"
            for before, after in states
        ]
        if len(set(cells)) > 1 or "->" in cells[0]:
            yield [f"{cls.name}[{index}]", *cells]


def _format_change(cls: ObjectClass, old: Sequence[int], new: Sequence[int]) -> str:
    return ", ".join(
        f"{a.name} = {a.type.format_value(old_value)}"
        + f" -> {a.type.format_value(new_value)}" * (old_value != new_value)
        for a, old_value, new_value in zip(cls.attributes, old, new, strict=True)
    )
