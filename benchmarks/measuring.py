"""The report row, and timing of processes and calls."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter
from typing import NamedTuple

DOO = str(Path(sys.executable).with_name("doo"))
REPEATS = 5
# A child inherits its parent's peak RSS, so a minimal launcher process spawns the command.
LAUNCHER = """
import os, sys, time
file_actions = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
start_time = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=file_actions)
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - start_time
print(seconds, usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=sys.stderr)
"""


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""  # the peer's name and figure
    ratio: float | None = None  # the peer's time divided by doo's


class Run(NamedTuple):
    seconds: float
    megabytes: float
    status: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run_process(
    command: Sequence[object],
    *,
    directory: Path | None = None,
    limit: float = 600,
    one_core: bool = True,
    **variables: str,
) -> Run:
    """Time a whole process and its children, which are killed after `limit` seconds."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    cores = sorted(os.sched_getaffinity(0))
    with TemporaryFile("w+") as output:
        launcher = subprocess.Popen(
            [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)],
            cwd=directory,
            env=environment | variables,
            stdout=output,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        os.sched_setaffinity(launcher.pid, cores[-1:] if one_core else cores)
        try:
            seconds, kilobytes, status = launcher.communicate(timeout=limit)[1].split()
        except subprocess.TimeoutExpired:
            os.killpg(launcher.pid, signal.SIGKILL)
            return Run(limit, 0, launcher.wait(), "")
        output.seek(0)
        return Run(float(seconds), int(kilobytes) / 1024, int(status), output.read())


def run_uncached(command: Sequence[object]) -> Run:
    with TemporaryDirectory() as cache:
        return run_process(command, DOO_CACHE=cache)


def measure_median_run(run: Callable[[], Run], repeats: int = REPEATS) -> Run:
    runs = sorted(run() for _ in range(repeats))
    if failed := [each for each in runs if each.status]:
        raise RuntimeError(f"a timed process exited {failed[0].status}: {failed[0].output[-500:]}")
    return runs[len(runs) // 2]


def measure_median_seconds(call: Callable[[], object], repeats: int = REPEATS) -> float:
    def time_call() -> float:
        start_time = perf_counter()
        call()
        return perf_counter() - start_time

    return median(time_call() for _ in range(repeats))
