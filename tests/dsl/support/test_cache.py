"""The cache of compiled code: its entries, its directory and its keys."""

import errno
import os
import runpy

import pytest

from doo import DooError
from doo.dsl.support import cache
from doo.dsl.support.files import get_cache_directory
from doo.interpreter.compiler import jit
from doo.interpreter.compiler.fingerprint import compute_fingerprint
from doo.interpreter.compiler.memory import Record

NATIVE_SOURCE = """
from __future__ import annotations
def read_field(record: OuterRecord): return record.inner.first + OFFSET
def run_entry(record): return read_field(record) + scale_value(1)
"""


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DOO_CACHE", str(tmp_path / "cache"))
    return get_cache_directory()


def test_an_entry_copied_over_another_is_rebuilt(cache_directory):
    cache.get_or_build("a", lambda: b"code a")
    (first,) = cache_directory.iterdir()
    cache.get_or_build("b", lambda: b"code b")
    (second,) = set(cache_directory.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert cache.get_or_build("a", pytest.fail) == b"code a"
    assert cache.get_or_build("b", lambda: b"rebuilt") == b"rebuilt"
    assert cache.get_or_build("b", pytest.fail) == b"rebuilt"


def test_pruning_deletes_only_cache_entries(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRY_COUNT", 2)
    other_files = {cache_directory / name for name in ("0" * 32 + ".cache", "notes.doo-cache")}
    for path in other_files:
        path.write_text("user data")
        os.utime(path, (0, 0))
    for key in "abcde":
        cache.get_or_build(key, lambda: b"code")
    remaining = set(cache_directory.iterdir())
    assert other_files < remaining and len(remaining) == 4


def test_a_shared_directory_gets_a_private_subdirectory(cache_directory):
    assert cache_directory.stat().st_mode & 0o777 == 0o700
    cache_directory.chmod(0o777)
    private = get_cache_directory()
    assert private.parent == cache_directory and private.stat().st_mode & 0o777 == 0o700


def test_denied_executable_memory_is_a_doo_error(monkeypatch):
    def deny_execution():
        raise OSError(errno.EACCES, "denied")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", deny_execution)
    with pytest.raises(DooError, match=r"denies executable memory \(Permission denied\)"):
        jit._get_execution_engine.__wrapped__()


def test_the_fingerprint_covers_what_is_reached_and_no_file_name(tmp_path, monkeypatch):
    monkeypatch.setattr(Record, "by_name", {})

    def compute_variant(name, offset=1, factor=2, fields=("first", "second"), unused=0):
        type("InnerRecord", (Record,), {"__annotations__": dict.fromkeys(fields, "int")})
        type("OuterRecord", (Record,), {"__annotations__": {"inner": "InnerRecord"}})
        (callee := tmp_path / f"{name}_callee.py").write_text(f"def f(n): return {factor} * n")
        (caller := tmp_path / f"{name}.py").write_text(NATIVE_SOURCE)
        names = {"OFFSET": offset, "UNUSED": unused, "scale_value": runpy.run_path(callee)["f"]}
        return compute_fingerprint({"entry": runpy.run_path(caller, names)["run_entry"]})

    original = compute_variant("a")
    assert compute_variant("b", unused=1) == original
    assert compute_variant("c", offset=2) != original
    assert compute_variant("d", factor=3) != original
    assert compute_variant("e", fields=("second", "first")) != original
