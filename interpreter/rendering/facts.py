"""A relational state's facts and goal as text, in the syntax of a problem."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from doo.dsl.ir.domain import BOOL, Attribute
from doo.dsl.ir.expressions import TRUE
from doo.dsl.ir.relational import GoalLiteral
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.rendering.styles import find_mutable_attributes
from doo.interpreter.simulation.state import State

MAX_LINES = 8  # for one relation, or for the goal


class FactBlock(NamedTuple):
    lines: list[str]
    reserved_line_count: int  # the same in every state of a problem


def format_slot(attribute: Attribute, names: Sequence[str]) -> str:
    """An object's attribute, as `a.on`, or an atom, as `Road(a, b)`."""
    if attribute.name:
        return f"{names[0]}.{attribute.name}"
    return f"{attribute}({', '.join(names)})" if names else str(attribute)


def format_state_value(state: State, attribute: Attribute, value: int) -> str:
    """A reference is written as its object's name."""
    if attribute.type.classes:
        return replace_control_characters(state.names[value])
    return attribute.type.format_value(value)


def format_literal(state: State, literal: GoalLiteral, equals: str = "==") -> str:
    attribute, ids, value, is_equal = literal
    slot = replace_control_characters(format_slot(attribute, [state.names[i] for i in ids]))
    if attribute.type == BOOL and not (attribute.name and equals == "="):
        return slot if bool(value) == is_equal else f"not {slot}"
    return f"{slot} {equals if is_equal else '!='} {format_state_value(state, attribute, value)}"


def list_fact_blocks(state: State, width: int, reserves_lines: bool = False) -> Iterator[FactBlock]:
    """One for each relation, then one for the goal. `width` is in characters.

    With `reserves_lines`, a relation that can change is cut to a height that no step alters.
    """
    if not (layout := state.layout):
        return
    mutable_attributes = find_mutable_attributes(layout.domain)
    for name, relation in layout.domain.relations.items():
        literals = [
            GoalLiteral(relation.attribute, tuple(ids), value)
            for *ids, value in layout.read_atoms(state.cells, name)
        ]
        line_limit, is_reserved = MAX_LINES, False
        if reserves_lines and relation.attribute in mutable_attributes:
            atom_count = min(len(layout.tables[name]), 2 * len(state.names))
            atom_width = len(name) + 6 + len(relation.parameters) * (2 + max(map(len, state.names)))
            line_limit = min(MAX_LINES, max(1, ceil(atom_count / max(1, width // atom_width))))
            is_reserved = True
        lines = _wrap_literals(state, literals, width, line_limit, is_goal=False)
        yield FactBlock(lines, line_limit if is_reserved else len(lines))
    if state.goal:
        lines = _wrap_literals(state, state.goal.literals, width, MAX_LINES, is_goal=True)
        if state.goal.rest != TRUE:
            lines.append("goal: a further condition" if lines else "goal: the problem's condition")
        yield FactBlock(lines, len(lines))


def _wrap_literals(
    state: State, literals: Sequence[GoalLiteral], width: int, line_limit: int, is_goal: bool
) -> list[str]:
    """The last line counts the literals that do not fit."""
    lines: list[str] = []
    for index, literal in enumerate(literals):
        text = format_literal(state, literal, "==" if is_goal else "=")
        separator, omitted_note = " and " if is_goal else ", ", f" ({len(literals) - index:,} more)"
        needs_note = len(lines) == line_limit and index + 1 < len(literals)
        if lines and len(lines[-1] + separator + text + omitted_note * needs_note) <= width:
            lines[-1] += separator + text
        elif len(lines) < line_limit:
            lines.append("goal " * is_goal + text)
        else:
            lines[-1] += omitted_note
            break
    return lines
