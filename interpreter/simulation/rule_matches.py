"""Which rule of a ground action assigns which slots, for explanations and coverage."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from doo.dsl.ir.domain import Rule
from doo.dsl.ir.expressions import Argument
from doo.dsl.ir.relational import GroundAction
from doo.interpreter.compiler.relational_native import ARGUMENTS, ID
from doo.interpreter.simulation.state import State

MAX_BINDING_COUNT = 10_000  # of the `for` objects of all rules of one step


class RuleMatch(NamedTuple):
    rule: Rule
    slots: dict[int, tuple[int, ...]]  # those that it is the first match for, with their objects


def count_bindings(state: State, rule: Rule) -> int:
    return prod(map(len, _get_variable_ranges(state, rule)))


def list_rule_matches(state: State, action: GroundAction) -> list[RuleMatch] | None:
    """One for each rule, ignoring the precondition. None past MAX_BINDING_COUNT."""
    if sum(count_bindings(state, rule) for rule in action.rules) > MAX_BINDING_COUNT:
        return None
    state.set_arguments(action.objects)
    matches, claimed_slots = [], {0}
    for rule in action.rules:
        matches.append(RuleMatch(rule, slots := {}))
        for binding in product(*_get_variable_ranges(state, rule)):
            for variable, object_id in zip(rule.variables, binding, strict=True):
                state.cells[state.compiled_domain.header + ARGUMENTS + variable.index] = object_id
            for ids in _iter_targets(state, rule):
                if (slot := state.get_slot(rule.attribute, ids)) not in claimed_slots:
                    claimed_slots.add(slot)
                    slots[slot] = ids
    return matches


def _get_variable_ranges(state: State, rule: Rule) -> list[range]:
    assert state.layout
    return [state.layout.id_ranges[variable.object_class.name] for variable in rule.variables]


def _iter_targets(state: State, rule: Rule) -> Iterator[tuple[int, ...]]:
    """The objects of each target for which the condition holds under the current arguments."""
    compiled, cells, owner = state.compiled_domain, state.cells, rule.attribute.class_name
    if rule.target is None:
        results = zip(
            state.rows[owner], state.evaluate_condition(owner, rule.condition), strict=True
        )
        yield from ((cells[row + ID],) for row, holds in results if holds)
        return
    ids = tuple(
        cells[compiled.header + ARGUMENTS + term.index]
        if isinstance(term, Argument)
        else state.evaluate_term(term)
        for term in rule.target
    )
    if not rule.attribute.name:
        yield from [ids] * state.evaluate_condition(None, rule.condition)[0]
    elif row := cells[compiled.object_rows + ids[0]]:
        name, rows = next(item for item in state.rows.items() if row in item[1])
        yield from [ids] * state.evaluate_condition(name, rule.condition)[rows.index(row)]
