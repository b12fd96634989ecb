"""Argument checks for the public functions, with errors in the terms of the calling interface."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import inf
from numbers import Integral, Real
from typing import Any

from doo.dsl.support.errors import UsageError

# A global and not a ContextVar, since worker threads format errors too.
_active_flags: list[Mapping[str, str]] = []


@contextmanager
def use_flag_names(flags: Mapping[str, str]) -> Iterator[None]:
    """Name parameters by command-line flag. `flags` maps those not spelled `--the-parameter`."""
    _active_flags.append(flags)
    try:
        yield
    finally:
        _active_flags.pop()


def is_command_line() -> bool:
    return bool(_active_flags)


def format_parameter(name: str) -> str:
    """`time_limit=` when called from Python, and `--time-limit` from a command."""
    if not _active_flags:
        return f"{name}="
    return _active_flags[-1].get(name, f"--{name.replace('_', '-')}")


def build_argument_error(name: str, value: object, expected: str) -> UsageError:
    label = format_parameter(name).removesuffix("=")
    actual = f"{reprlib.repr(value)} ({type(value).__name__})"
    return UsageError(f"{label} must be {expected}, not {actual}")


def check_type(name: str, value: object, types: Any, expected: str) -> None:
    if not isinstance(value, types):
        raise build_argument_error(name, value, expected)


def check_path(
    name: str, value: object, optional: bool = False, expected: str = "a file path"
) -> None:
    """`expected` describes the parameter if `value` does not have the type of a path."""
    if optional and value is None:
        return
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path or "\0" in path:
        raise build_argument_error(
            name, value, "a file path" if isinstance(path, str) else expected
        )


def check_integer(name: str, value: object, minimum: int | None = None) -> int:
    """Return `value` as an int. NumPy integers are accepted, and bool is not."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        integer = int(value)
        if minimum is None or integer >= minimum:
            return integer
    bound = "" if minimum is None else f" of at least {minimum}"
    raise build_argument_error(name, value, f"an integer{bound}")


def check_positive_number(name: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < inf:
        return float(value)
    raise build_argument_error(name, value, "a finite number above 0")
