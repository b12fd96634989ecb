"""The time, memory and states that a search may use."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import monotonic
from weakref import WeakKeyDictionary

from doo.dsl.support.messages import format_count

MEGABYTE = 1 << 20
MAX_DEFAULT_MEGABYTES = 2048
MAX_STATE_COUNT = 1 << 30  # so that an index fits 32 bits


class SearchLimitError(Exception):
    """A search reached one of its limits. The message says which."""


class MemoryLimitError(SearchLimitError):
    """One search cannot grow. Others under the same limits may continue."""


class SearchLimits:
    def __init__(
        self,
        seconds: float | None = None,
        megabytes: float | None = None,
        states: int = MAX_STATE_COUNT,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        """`progress` is called with the state count between slices, and may raise to stop."""
        self.seconds, self.states, self.progress = seconds, min(states, MAX_STATE_COUNT), progress
        self.megabytes = get_default_memory_limit() if megabytes is None else megabytes
        self.started = monotonic()
        self._reserved_bytes: WeakKeyDictionary[object, int] = WeakKeyDictionary()

    def check_time(self, states: int) -> None:
        if self.progress:
            self.progress(states)
        if self.seconds is not None and monotonic() - self.started > self.seconds:
            raise SearchLimitError(f"the time limit of {self.seconds:g} s was reached")

    def check_states(self, states: int) -> None:
        if states > self.states:
            raise SearchLimitError(f"the limit of {format_count(self.states, 'state')} was reached")

    def fits_memory(self, size: int) -> bool:
        return size <= self.megabytes * MEGABYTE

    def check_memory(self, size: int) -> None:
        if not self.fits_memory(size):
            raise MemoryLimitError(f"the memory limit of {self.megabytes:g} MB was reached")

    def reserve_memory(self, owner: object, size: int) -> None:
        """Count `size` bytes against the limit for as long as `owner` lives."""
        others = sum(self._reserved_bytes.values()) - self._reserved_bytes.get(owner, 0)
        self.check_memory(size + others)
        self._reserved_bytes[owner] = size


def get_default_memory_limit(search_count: int = 1) -> int:
    """2 GB for each of `search_count` concurrent searches, up to half the machine's in all."""
    if not hasattr(os, "sysconf"):
        return MAX_DEFAULT_MEGABYTES // search_count
    physical_megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MEGABYTE
    return min(MAX_DEFAULT_MEGABYTES, physical_megabytes // 2 // search_count)


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
