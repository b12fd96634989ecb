"""A state as plain data together with its problem's goal, in the form that `parse_state` reads."""

from __future__ import annotations

from typing import Any

from doo.dsl.ir.domain import BOOL, Domain, Objects
from doo.dsl.ir.expressions import TRUE
from doo.dsl.ir.relational import RelationalObjects
from doo.interpreter.formats.plain_data import PlainObjects, encode_objects


def encode_objects_with_goal(domain: Domain, objects: Objects) -> PlainObjects:
    """As `encode_objects`, with "$goal" if the problem's goal is a conjunction of equalities."""
    encoded: dict[str, Any] = encode_objects(domain, objects)
    if isinstance(objects, RelationalObjects) and (goal := encode_goal(objects)) is not None:
        from doo.interpreter.formats.relational_data import GOAL_KEY

        encoded[GOAL_KEY] = goal
    return encoded


def encode_goal(objects: RelationalObjects) -> dict[str, list[Any]] | None:
    """The goal as a partial state, or None if there is none or it has no such form."""
    from doo.interpreter.formats.relational_data import NAME_KEY

    if objects.goal is None or objects.goal.rest != TRUE:
        return None
    names, sections = objects.names, dict[str, list[Any]]()
    for attribute, ids, value, is_equal in objects.goal.literals:
        type = attribute.type
        if not is_equal and type != BOOL:
            return None
        value = value if is_equal else 1 - value
        decoded = (names[value] if value else None) if type.classes else type.decode_value(value)
        arguments = [names[object_id] for object_id in ids]
        sections.setdefault(attribute.class_name, []).append(
            {NAME_KEY: arguments[0], attribute.name: decoded}
            if attribute.name
            else arguments + [decoded] * (decoded is not True)
        )
    return sections
