"""Explains a step of a relational domain: a false precondition, or what each rule assigned."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from doo.dsl.ir.domain import UNKNOWN, Action
from doo.dsl.ir.expressions import Condition
from doo.dsl.ir.relational import GoalLiteral, GroundAction
from doo.dsl.ir.signatures import collect_features
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.debugger.step_explanation import find_blocking_features
from doo.interpreter.rendering.facts import format_literal
from doo.interpreter.simulation.rule_matches import list_rule_matches
from doo.interpreter.simulation.state import State

MAX_LISTED_CHANGES = 4  # on one line


def explain_ground_step(
    before: State, action: Action, after: State
) -> Iterator[tuple[bool, SourceSpan, str]]:
    """For each source line: whether it fired, its location, and its changes or what blocked it."""
    assert isinstance(action, GroundAction)
    before.set_arguments(action.objects)
    if not before.evaluate_condition(None, action.precondition)[0]:
        yield False, action.span, f"requires: {_format_causes(before, action.precondition)}"
        return
    matches = list_rule_matches(before, action)
    if matches is None:
        yield True, action.span, f"{action.family}: {format_state_changes(before, after)}"
        return
    if unknown := [rule for rule, slots in matches if slots and rule.effect is UNKNOWN]:
        yield False, unknown[0].span, f"{unknown[0].attribute} is unknown"
        return
    for span, group in groupby(matches, key=lambda match: match.rule.span):
        rules, slot_lists = zip(*group, strict=True)
        targets = ", ".join(dict.fromkeys(str(rule.attribute) for rule in rules))
        text = f"{targets} <- {', '.join(dict.fromkeys(rule.effect.name for rule in rules))}"
        if any(slot_lists):
            changes = [
                GoalLiteral(rule.attribute, ids, after.cells[slot])
                for rule, slots in zip(rules, slot_lists, strict=True)
                for slot, ids in slots.items()
                if before.cells[slot] != after.cells[slot]
            ]
            yield True, span, f"{text}: {_format_changes(after, changes)}"
            continue
        rule, causes = rules[0], "it matches no unassigned target"
        if not rule.variables:
            before.set_arguments(action.objects)
            if rule.target is None and len(before.rows[rule.attribute.class_name]) == 1:
                causes = _format_causes(before, rule.condition, rule.attribute.class_name)
            elif not any(f.predicate.subjects for f in collect_features([rule.condition])):
                causes = _format_causes(before, rule.condition)
        yield False, span, f"{text}: {causes or 'its target is none or already assigned'}"


def format_state_changes(before: State, after: State) -> str:
    assert before.layout
    layout, changes = before.layout, []
    for name, cls in layout.domain.classes.items():
        for attribute in cls.attributes:
            values = zip(before.get_column(attribute), after.get_column(attribute), strict=True)
            changes += [
                GoalLiteral(attribute, (object_id,), new)
                for object_id, (old, new) in enumerate(values, layout.id_ranges[name].start)
                if old != new
            ]
    for name, relation in layout.domain.relations.items():
        old_atoms, new_atoms = (_read_atoms(state, name) for state in (before, after))
        changes += [
            GoalLiteral(relation.attribute, ids, new_atoms.get(ids, relation.default))
            for ids in sorted({ids for ids, _ in old_atoms.items() ^ new_atoms.items()})
        ]
    return _format_changes(after, changes)


def _read_atoms(state: State, name: str) -> Mapping[tuple[int, ...], int]:
    assert state.layout
    return {row[:-1]: row[-1] for row in state.layout.read_atoms(state.cells, name)}


def _format_changes(state: State, changes: Sequence[GoalLiteral]) -> str:
    texts = [format_literal(state, change, "=") for change in changes[:MAX_LISTED_CHANGES]]
    if omitted_count := len(changes) - len(texts):
        texts.append(f"and {omitted_count:,} more")
    return ", ".join(texts) or "no change"


def _format_causes(state: State, condition: Condition, owner: str | None = None) -> str:
    values = {f: state.evaluate_condition(owner, f)[0] for f in collect_features([condition])}
    blocking_features = find_blocking_features(condition, True, values)
    return " and ".join(f"{f.name} is {str(v).lower()}" for f, v in blocking_features.items())
