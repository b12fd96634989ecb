"""The on-disk cache of compiled code."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from doo.dsl.support.errors import DooError
from doo.dsl.support.files import get_cache_directory, is_private, write_atomically

MAX_ENTRY_COUNT = 500
MAGIC = b"doo-cache 1\n"
HEADER_SIZE = len(MAGIC) + sha256().digest_size


def get_or_build(key: str, build: Callable[[], bytes]) -> bytes:
    """The result of `build`, which `key` must determine. A cache failure only costs time."""
    key_digest = sha256(key.encode()).digest()
    name = f"{key_digest.hex()[:32]}.doo-cache"
    with suppress(OSError), open(get_cache_directory() / name, "rb") as entry:
        header, stored = entry.read(HEADER_SIZE), entry.read()
        if is_private(os.fstat(entry.fileno())) and header == _build_header(key_digest, stored):
            return stored
    content = build()
    with suppress(OSError, DooError):
        directory = get_cache_directory()
        # No file type is given, so that a corrupt entry is replaced.
        with write_atomically(directory / name) as file:
            os.chmod(file.name, 0o600)
            file.write(_build_header(key_digest, content) + content)
        _prune_entries(directory)
    return content


def _build_header(key_digest: bytes, content: bytes) -> bytes:
    """The digest covers the key, so an entry that is copied to another name is a cache miss."""
    return MAGIC + sha256(key_digest + content).digest()


def _prune_entries(directory: Path) -> None:
    for path in sorted(directory.glob("*.doo-cache"), key=os.path.getmtime)[:-MAX_ENTRY_COUNT]:
        with path.open("rb") as file:
            is_entry = file.read(len(MAGIC)) == MAGIC
        if is_entry:
            path.unlink()
