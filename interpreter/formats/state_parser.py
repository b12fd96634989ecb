"""Parses consecutive plain-data states, skipping each class that equals its previous value."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from numbers import Number
from typing import Any

from doo.dsl.ir.domain import Domain, Objects
from doo.interpreter.formats.plain_data import parse_class_objects, parse_state

MAX_CACHED_ROWS = 10_000
_NO_SNAPSHOT = object()  # equals no input


class IncrementalStateParser:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self._objects: Objects = {}
        # Copies of the last input's classes, since the caller may modify its own in place.
        self._snapshots: dict[str, object] = {}
        # By class name and items, an object's row and its snapshot.
        self._row_cache: dict[object, tuple[tuple[int, ...], object]] = {}

    def parse_state(self, raw_value: Any, field: str) -> Objects:
        """As `plain_data.parse_state`, and returns the last result itself if nothing changed."""
        if self.domain.is_relational:  # a class cannot be parsed apart from those it refers to
            return parse_state(self.domain, raw_value, field)
        snapshots = self._snapshots
        if not (snapshots and type(raw_value) is dict and raw_value.keys() == snapshots.keys()):
            self._objects = parse_state(self.domain, raw_value, field)
            self._snapshots = {name: _copy_class_objects(raw) for name, raw in raw_value.items()}
            return self._objects
        for name, raw_objects in raw_value.items():
            try:
                if snapshots[name] == raw_objects:
                    continue
            except ValueError:  # a NumPy array has no truth value
                pass
            rows, snapshots[name] = self._parse_class(name, raw_objects, field)
            self._objects = {**self._objects, name: rows}
        return self._objects

    def _parse_class(
        self, name: str, raw_objects: Any, field: str
    ) -> tuple[list[tuple[int, ...]], object]:
        """The rows of one class, and its snapshot."""
        row_cache, rows, snapshot = self._row_cache, [], []
        is_list = type(raw_objects) is list
        try:
            for raw_object in raw_objects if is_list else [raw_objects]:
                row, object_snapshot = row_cache[name, *raw_object.items()]
                rows.append(row)
                snapshot.append(object_snapshot)
            return rows, snapshot if is_list else snapshot[0]
        except (KeyError, AttributeError, TypeError):  # new, not a dict, or not hashable
            pass
        rows = parse_class_objects(self.domain, {name: raw_objects}, field)[name]
        class_snapshot = _copy_class_objects(raw_objects)
        if len(row_cache) > MAX_CACHED_ROWS:
            row_cache.clear()
        copies = class_snapshot if isinstance(class_snapshot, list) else [class_snapshot]
        for row, copy in zip(rows, copies, strict=False):
            if isinstance(copy, dict):
                row_cache[name, *copy.items()] = row, copy
        return rows, class_snapshot


def _copy_class_objects(raw_objects: Any) -> object:
    if isinstance(raw_objects, Mapping):
        return _copy_object(raw_objects)
    if type(raw_objects) in (list, tuple):
        return type(raw_objects)(map(_copy_object, raw_objects))
    return _NO_SNAPSHOT


def _copy_object(raw_object: Any) -> object:
    """A shallow copy if all values are immutable. Otherwise a value that equals no input."""
    container = type(raw_object)
    if container in (dict, list, tuple):
        values = raw_object.values() if container is dict else raw_object
        if all(map(_is_immutable_type, map(type, values))):
            return container(raw_object)
    return _NO_SNAPSHOT


@cache
def _is_immutable_type(value_type: type) -> bool:
    return issubclass(value_type, Number | str)
