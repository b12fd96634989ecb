"""Conversion of objects, actions and rewards to and from JSON-compatible values."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, SupportsFloat

from doo.dsl.ir.domain import Action, Domain, ObjectClass, Objects, Value, ValueType
from doo.dsl.ir.problems import Problem, build_fixed_problem
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_count, format_suggestion, replace_control_characters
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.formats.reward_precision import convert_reward

PlainObjects = dict[str, list[dict[str, Value]]]
MAX_DISPLAYED_CHARACTERS = 40
MAX_DISPLAYED_NAMES = 12


class FieldError(UsageError):
    """A value that is invalid for the domain, with its path of keys and indexes."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message, *path)
        self.message, self.path = message, path

    def prepend_path(self, *path: str | int) -> FieldError:
        return FieldError(self.message, *path, *self.path)

    def __str__(self) -> str:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return replace_control_characters(
            f"{field.removeprefix('.')}: {self.message}" if field else self.message
        )


def build_problem_from_objects(domain: Domain, raw_value: object, name: str = "objects") -> Problem:
    return build_fixed_problem(
        name, parse_state(domain, raw_value, name), SourceSpan(domain.file, 1, 1)
    )


def parse_state(domain: Domain, raw_value: object, field: str, defaults: bool = True) -> Objects:
    """Parse a complete state. An omitted class has no objects."""
    if domain.is_relational:
        from doo.interpreter.formats.relational_data import parse_relational_state

        return parse_relational_state(domain, raw_value, field, defaults)
    return {name: [] for name in domain.classes} | parse_class_objects(
        domain, raw_value, field, defaults
    )


def parse_class_objects(
    domain: Domain, raw_value: object, field: str, defaults: bool = True
) -> Objects:
    """Parse only the listed classes. With `defaults`, an omitted attribute takes its default."""
    if not isinstance(raw_value, Mapping):
        example = f'{{"{next(iter(domain.classes), "Class")}": [...]}}'
        raise FieldError(
            f"{format_json_value(raw_value)} is not objects by class, as in {example}", field
        )
    objects: Objects = {}
    remaining_count = limits.OBJECTS
    for name, raw_objects in raw_value.items():
        if name not in domain.classes:
            raise FieldError(format_unknown_name("class", name, domain.classes), field)
        raw_objects = (
            [raw_objects] if isinstance(raw_objects, Mapping) else _convert_numpy_value(raw_objects)
        )
        if not isinstance(raw_objects, list | tuple):
            raise FieldError(
                f"{format_json_value(raw_objects)} is not a list of objects", field, name
            )
        if (remaining_count := remaining_count - len(raw_objects)) < 0:
            raise FieldError(f"there are more than {limits.OBJECTS:,} objects", field)
        objects[name] = rows = []
        for index, raw_object in enumerate(raw_objects):
            try:
                rows.append(parse_object_row(domain.classes[name], raw_object, defaults))
            except FieldError as error:
                raise error.prepend_path(field, name, index) from None
    return objects


def encode_objects(domain: Domain, objects: Objects) -> PlainObjects:
    if isinstance(objects, RelationalObjects):
        from doo.interpreter.formats.relational_data import encode_relational_objects

        return encode_relational_objects(domain, objects)
    return {
        name: [
            {a.name: a.type.decode_value(row[a.column]) for a in domain.classes[name].attributes}
            for row in rows
        ]
        for name, rows in objects.items()
    }


def parse_action(domain: Domain, raw_value: object, objects: Objects | None = None) -> Action:
    """Resolve an action name, such as "Move(North)", or a zero-based action index.

    In a relational domain it must be a name, whose arguments are among `objects`.
    """
    if domain.is_relational:
        from doo.interpreter.formats.relational_data import parse_ground_action

        assert objects is not None
        return parse_ground_action(domain, objects, raw_value)
    if isinstance(raw_value, Action):
        raw_value = raw_value.name
    if not isinstance(raw_value, str):
        max_index = len(domain.actions) - 1
        index = _parse_integer(raw_value)
        if index is None or not 0 <= index <= max_index:
            expected = f"an action's name, or a number from 0 to {max_index}"
            raise FieldError(f"{format_json_value(raw_value)} is not {expected}", "action")
        return domain.actions[index]
    if action := _index_actions_by_name(domain).get(raw_value.replace(" ", "")):
        return action
    raise FieldError(
        format_unknown_name("action", raw_value, [a.name for a in domain.actions]), "action"
    )


def parse_reward(raw_value: object) -> int:
    """A reward in REWARD_UNITs, from any `SupportsFloat`. See `match_reward` for comparing it."""
    value = _convert_numpy_value(raw_value)
    if not isinstance(value, Decimal | int | float | complex | str) and isinstance(
        raw_value, SupportsFloat
    ):
        with suppress(TypeError, ValueError, OverflowError):
            value = float(raw_value)
    is_number = isinstance(value, int | float | Decimal) and value == value  # NaN is unordered
    if not is_number or not -limits.INTEGER <= value <= limits.INTEGER:
        message = (
            f"{format_json_value(value)} is not a number within plus and minus {limits.INTEGER:,}"
        )
        raise FieldError(message, "reward")
    return convert_reward(value, getattr(raw_value, "dtype", None))


def format_unknown_name(kind: str, name: object, known_names: Iterable[str]) -> str:
    names = list(known_names)
    ellipsis = ", ..." if len(names) > MAX_DISPLAYED_NAMES else ""
    hint = (
        format_suggestion(str(name)[: 10 * MAX_DISPLAYED_CHARACTERS], names)
        or f"there are: {', '.join(names[:MAX_DISPLAYED_NAMES])}{ellipsis}"
    )
    return f"there is no {kind} {format_json_value(name)}" + f"; {hint}" * bool(names)


def format_json_value(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "{...}" if isinstance(value, Mapping) else "[...]"
    as_json = value is None or isinstance(value, str | bool)
    text = json.dumps(value, ensure_ascii=False) if as_json else str(value)
    return (
        text if len(text) <= MAX_DISPLAYED_CHARACTERS else f"{text[:MAX_DISPLAYED_CHARACTERS]}..."
    )


def parse_object_row(cls: ObjectClass, raw_value: Any, defaults: bool) -> tuple[int, ...]:
    if not isinstance(raw_value, dict | list | tuple):
        raw_value = (
            dict(raw_value) if isinstance(raw_value, Mapping) else _convert_numpy_value(raw_value)
        )
    if not isinstance(raw_value, dict):
        names = [attribute.name for attribute in cls.attributes]
        if not isinstance(raw_value, list | tuple) or len(raw_value) != len(names):
            count = format_count(len(names), "attribute")
            expected = f"its {count} by name, or in order: {', '.join(names)}"
            raise FieldError(
                f"{format_json_value(raw_value)} is not one {cls.name}, which has {expected}"
            )
        raw_value = dict(zip(names, raw_value, strict=True))
    elif unknown_names := raw_value.keys() - (known_names := [a.name for a in cls.attributes]):
        raise FieldError(format_unknown_name("attribute", min(unknown_names, key=str), known_names))
    row = []
    for attribute in cls.attributes:
        if attribute.name in raw_value:
            row.append(
                parse_attribute_value(attribute.type, raw_value[attribute.name], attribute.name)
            )
        elif defaults and attribute.default is not None:
            row.append(attribute.default)
        else:
            raise FieldError("it is missing", attribute.name)
    return tuple(row)


def parse_attribute_value(value_type: ValueType, raw_value: Any, name: str | int) -> int:
    if type(raw_value) is int and value_type.low <= raw_value <= value_type.high:
        return raw_value
    if isinstance(raw_value, str) and value_type.members:
        if raw_value not in value_type.members:
            raise FieldError(
                format_unknown_name(value_type.name, raw_value, value_type.members), name
            )
        return value_type.members.index(raw_value)
    raw_value = _convert_numpy_value(raw_value)
    number = (
        int(raw_value)
        if isinstance(raw_value, bool) and value_type.kind == "bool"
        else _parse_integer(raw_value)
    )
    if number is not None and value_type.low <= number <= value_type.high:
        return number
    expected = {
        "bool": "true or false",
        "enum": f"a member of {value_type.name}",
        "int": f"a whole number from {value_type.low:,} to {value_type.high:,}",
    }
    raise FieldError(f"{format_json_value(raw_value)} is not {expected[value_type.kind]}", name)


def _parse_integer(raw_value: object) -> int | None:
    value = _convert_numpy_value(raw_value)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    return (
        int(value) if -limits.INTEGER <= value <= limits.INTEGER and value == int(value) else None
    )


def _convert_numpy_value(value: Any) -> Any:
    """Convert a NumPy scalar or array to a Python number or list."""
    return value.tolist() if hasattr(value, "tolist") else value


@lru_cache(maxsize=64)
def _index_actions_by_name(domain: Domain) -> dict[str, Action]:
    return {action.name.replace(" ", ""): action for action in domain.actions}
