"""Job executors with one interface: in-process, a local process pool, and Dask."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import Connection
from threading import Event, Thread
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeVar

from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import DooError, UsageError
from doo.interpreter.planning.search_limits import count_usable_cores

JobType = TypeVar("JobType")
ResultType = TypeVar("ResultType")
CONNECT_TIMEOUT_SECONDS = 10
WORKER_POLL_SECONDS = 2.0
RESUME_HINT = "finished runs are kept, and the same command goes on from them"


class JobExecutor(Protocol):
    def run_jobs(
        self, function: Callable[[JobType], ResultType], jobs: Sequence[JobType]
    ) -> Generator[tuple[JobType, ResultType]]:
        """Each job with its result, as they finish. Closing this stops the rest."""


def build_executor(process_count: int | None, scheduler: str | None) -> JobExecutor:
    if scheduler is None:
        count = process_count or count_usable_cores()
        return SerialExecutor() if count == 1 else LocalProcessExecutor(count)
    parameter = format_parameter("scheduler")
    if process_count is not None:
        jobs = format_parameter("jobs")
        raise UsageError(f"{jobs} counts local processes, so it does not go with {parameter}")
    if not scheduler.strip():  # Dask would start a cluster of its own
        raise UsageError(f"{parameter} needs an address, such as tcp://127.0.0.1:8786")
    if find_spec("distributed") is None:
        raise UsageError(f"{parameter} needs Dask: install doo with its `cluster` extra")
    return DaskExecutor(scheduler)


class SerialExecutor:
    def run_jobs(
        self, function: Callable[[JobType], ResultType], jobs: Sequence[JobType]
    ) -> Generator[tuple[JobType, ResultType]]:
        for job in jobs:
            yield job, function(job)


class LocalProcessExecutor(NamedTuple):
    process_count: int

    def run_jobs(
        self, function: Callable[[JobType], ResultType], jobs: Sequence[JobType]
    ) -> Generator[tuple[JobType, ResultType]]:
        context = multiprocessing.get_context("spawn")
        reader, writer = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(self.process_count, context, _initialize_worker, (reader,))
        try:
            with _prepare_worker_spawn():
                futures = {pool.submit(function, job): job for job in jobs[: self.process_count]}
            futures |= {pool.submit(function, job): job for job in jobs[self.process_count :]}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except BrokenProcessPool:
            raise DooError(
                f"a worker was killed, perhaps for lack of memory; {RESUME_HINT}"
            ) from None
        finally:
            writer.close()
            pool.shutdown()
            reader.close()


def _initialize_worker(parent_pipe: Connection) -> None:
    """Make the worker exit when its parent closes `parent_pipe` or dies."""

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _prepare_worker_spawn() -> Iterator[None]:
    """Workers spawned in this context do not import `__main__`, and start with SIGINT blocked."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    if sys.platform != "win32":
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class DaskExecutor(NamedTuple):
    """Dask gives the jobs of a lost worker to the others."""

    address: str

    def run_jobs(
        self, function: Callable[[JobType], ResultType], jobs: Sequence[JobType]
    ) -> Generator[tuple[JobType, ResultType]]:
        import distributed

        dask: Any = distributed  # it is only partly annotated
        try:
            client = dask.Client(
                self.address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {self.address}: {error}") from None
        with _close_client_on_exit(client), _warn_without_workers(client, self.address):
            # Dask would look for tasks and keys inside a job that is passed as an argument.
            futures = {
                client.submit(partial(_run_remote_job, function, job), pure=False): job
                for job in jobs
            }
            try:
                for future in dask.as_completed(futures, loop=client.loop):
                    if isinstance(result := future.result(), DooError):
                        raise result
                    yield futures.pop(future), result
            except dask.KilledWorker:
                raise DooError(
                    f"one run was lost with several workers in turn; {RESUME_HINT}"
                ) from None
            except (CancelledError, OSError):
                raise DooError(f"the scheduler at {self.address} is gone; {RESUME_HINT}") from None
            except ImportError as error:
                raise DooError(f"the scheduler and its workers must have doo: {error}") from None


@contextmanager
def _warn_without_workers(client: Any, address: str) -> Iterator[None]:
    """Warn once for each period without workers. It is no error: a batch queue may start some."""
    stopped = Event()

    def poll_workers() -> None:
        had_workers = True
        with suppress(Exception):  # the main thread reports a lost scheduler
            while not stopped.wait(WORKER_POLL_SECONDS):
                has_workers = bool(client.nthreads())
                if had_workers and not has_workers:
                    message = "the scheduler at %s has no workers; waiting for `dask worker %s`"
                    logging.getLogger("doo").warning(message, address, address)
                had_workers = has_workers

    Thread(target=poll_workers, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


@contextmanager
def _close_client_on_exit(client: Any) -> Iterator[None]:
    """A client that is closed while it looks for a lost scheduler would log a traceback."""
    log = logging.getLogger("distributed.client")
    try:
        yield
    finally:
        disabled, log.disabled = log.disabled, True
        client.close()
        log.disabled = disabled


def _run_remote_job(function: Callable[[JobType], object], job: JobType) -> object:
    """Return an exception as a DooError value, to distinguish it from Dask's own exceptions."""
    try:
        return function(job)
    except Exception as error:
        cause = traceback.format_exception_only(error)[0].strip()
        message = f"a run failed on a Dask worker with {cause}; {RESUME_HINT}"
        failure = DooError(str(error) if isinstance(error, DooError) else message)
        failure.add_note(traceback.format_exc())
        return failure
