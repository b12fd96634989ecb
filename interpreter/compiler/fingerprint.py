"""Computes the cache key of native functions, without parsing them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import FunctionType

from doo.interpreter.compiler.memory import Record


def compute_fingerprint(roots: Mapping[str, object]) -> str:
    """Describe the functions, integer constants and record layouts reachable from `roots`."""
    parts: list[object] = []
    visited: set[object] = set()

    def visit_record(name: str) -> None:
        if (record := Record.by_name.get(name)) and record not in visited:
            visited.add(record)
            parts.append((name, record.field_types))
            for field_type in record.field_types.values():
                visit_record(field_type)

    def visit_global(name: str, value: object) -> None:
        if isinstance(value, int):
            parts.append((name, int(value)))
        elif isinstance(value, FunctionType):
            parts.append((name, value.__name__, hash_source_file(value.__code__.co_filename)))
            if value not in visited:
                visited.add(value)
                for annotation in value.__annotations__.values():
                    visit_record(getattr(annotation, "__name__", str(annotation)))
                for global_name in value.__code__.co_names:
                    visit_global(global_name, value.__globals__.get(global_name))

    for name, value in roots.items():
        visit_global(name, value)
    return repr(parts)


@cache
def hash_source_file(path: str | Path) -> str:
    return sha256(Path(path).read_bytes()).hexdigest()
