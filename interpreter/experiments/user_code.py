"""References to users' agents, environments and converters, as plain data that jobs can carry."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib import import_module, invalidate_caches
from operator import attrgetter
from pathlib import Path
from typing import Any
from uuid import uuid4

from doo.dsl.support.errors import DooError, UsageError
from doo.interpreter.experiments.settings import CodeReference

IMPORT_PATH_PATTERN = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
# The objects that were passed to a running `doo.experiment`, by the paths of their references.
_local_objects: dict[str, object] = {}


def create_import_reference(path: str, directory: Path) -> CodeReference:
    """Import the callable `module:name`, searching `directory` first."""
    if not IMPORT_PATH_PATTERN.fullmatch(path):
        raise UsageError(f"{path!r} is not an import path, such as my_module:MyClass")
    location = str(directory.absolute())
    target, digest = _import_target(path, location)
    if not callable(target):
        raise UsageError(f"{path} is not a class or a function")
    return CodeReference(path, location, digest)


@contextmanager
def register_local_object(target: object) -> Iterator[CodeReference]:
    """A reference for this process only. It is unique, since an object's behaviour is unknown."""
    path = f"<Python object {uuid4().hex[:8]}>"
    _local_objects[path] = target
    try:
        yield CodeReference(path)
    finally:
        del _local_objects[path]


def resolve_reference(reference: CodeReference) -> Any:
    if reference.path in _local_objects:
        return _local_objects[reference.path]
    target, digest = _import_target(reference.path, reference.directory)
    if digest != reference.digest:
        raise DooError(f"the module of {reference.path} differs from when the experiment started")
    return target


@contextmanager
def report_user_errors(description: str) -> Iterator[None]:
    """Convert an exception of users' code to a DooError that names its file and line."""
    try:
        yield
    except DooError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_user_frame = not frame.filename.startswith(("<frozen", str(Path(__file__).parent)))
        location = f" at {frame.filename}:{frame.lineno}" if is_user_frame else ""
        raise DooError(f"{description} raised {type(error).__name__}{location}: {error}") from error


def _import_target(path: str, directory: str) -> tuple[object, str]:
    """The named object, and the digest of its module's file."""
    module_name, _, name = path.partition(":")
    sys.path.insert(0, directory)
    try:
        invalidate_caches()
        with report_user_errors(f"importing {path}"):
            module = import_module(module_name)
            target = attrgetter(name)(module)
    finally:
        sys.path.remove(directory)
    file = Path(getattr(module, "__file__", None) or "")
    return target, sha256(file.read_bytes() if file.is_file() else b"").hexdigest()[:16]
