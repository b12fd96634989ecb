"""Reads text files, and writes output files atomically."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from doo.dsl.support import limits
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.file_types import FileType
from doo.dsl.support.signals import interrupt_on_termination

FilePath = str | os.PathLike[str]
SHIPPED_DOMAINS_DIRECTORY = Path(__file__).parents[2] / "domains"


def read_text(path: FilePath, max_bytes: int = limits.FILE_BYTES) -> str:
    """A file's text, with no BOM and LF line endings. Invalid UTF-8 decodes to U+FFFD."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > max_bytes:
        raise DooError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    return text


def is_stream(path: FilePath) -> bool:
    """Whether `path` is a device or a pipe, which is written directly and never replaced."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def check_output_path(path: FilePath, file_type: FileType) -> None:
    """Raise UsageError if `write_atomically` would fail, so that a long job can fail early."""
    if is_stream(path):
        return
    try:
        _check_replaceable(path, file_type)
        with _create_temporary_file(path):
            pass
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def write_atomically(
    path: FilePath,
    file_type: FileType | None = None,
    get_final_path: Callable[[], FilePath] | None = None,
) -> Iterator[BinaryIO]:
    """Write a temporary file, and rename it to `path` once it is complete.

    An existing file must be empty or of `file_type`. Omit `file_type` only to rewrite an input in
    place, or in a directory that doo manages. `get_final_path` may choose another name at the end.
    """
    try:
        if is_stream(path):
            with open(path, "wb") as stream:
                yield stream
            return
        _check_replaceable(path, file_type)
        with _create_temporary_file(path) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            target = os.path.realpath(get_final_path() if get_final_path else path)
            if os.path.exists(target):
                _check_replaceable(target, file_type)  # it may have changed during a long write
                os.chmod(file.name, os.stat(target).st_mode)
            os.replace(file.name, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DooError(f"cannot write {path}: {error.strerror}") from None


def write_text(path: FilePath, text: str, file_type: FileType | None = None) -> None:
    with write_atomically(path, file_type) as file:
        file.write(text.encode())


def choose_partial_path(path: FilePath) -> FilePath:
    """`path` if that replaces no data, or else an unused name such as `model.partial.json`."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return path
    stem, suffix = os.path.splitext(path)
    tags = chain(["partial"], (f"partial-{number}" for number in count(2)))
    return next(name for tag in tags if not os.path.lexists(name := f"{stem}.{tag}{suffix}"))


def get_cache_directory() -> Path:
    """Create and return a cache directory that other users cannot write to, or raise OSError."""
    if not (root := os.environ.get("DOO_CACHE")):
        from platformdirs import user_cache_dir

        root = user_cache_dir("doo", appauthor=False)
    # Cached code is executed when it is loaded, so a shared directory such as /tmp is unsafe.
    directory = Path(root)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not is_private(directory.stat()):
        (directory := directory / f"doo-{os.getuid()}").mkdir(mode=0o700, exist_ok=True)
    if not is_private(directory.stat()):
        raise PermissionError(f"other users can write to {directory}")
    return directory


def is_private(status: os.stat_result) -> bool:
    """Whether this user or root owns the file, and it is not world-writable."""
    return os.name != "posix" or (
        status.st_uid in (0, os.getuid()) and not status.st_mode & stat.S_IWOTH
    )


def _check_replaceable(path: FilePath, file_type: FileType | None) -> None:
    if not os.path.exists(path):
        return
    with open(path, "r+b") as file:  # fails for a directory or a read-only file
        if file_type and os.path.getsize(path) and not file_type.matches(file):
            raise UsageError(
                f"{path} exists and is not {file_type.description}, so it was not overwritten;"
                " choose another path, or delete the file"
            )


@contextmanager
def _create_temporary_file(path: FilePath) -> Iterator[BinaryIO]:
    """A file in the directory of `path`, which is deleted on exit unless it was renamed."""
    directory = os.path.dirname(os.path.realpath(path))
    temporary_path = os.path.join(directory, f".doo-{os.urandom(8).hex()}.part")
    with interrupt_on_termination():
        try:
            with open(temporary_path, "wb") as file:
                yield file
        finally:
            with suppress(OSError):
                os.unlink(temporary_path)
