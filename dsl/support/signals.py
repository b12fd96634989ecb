"""Gives termination signals the same cleanup as Ctrl-C."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM or SIGHUP, and deliver the signal again on exit.

    A handler that the application has installed stays in effect.
    """
    received: list[int] = []

    def raise_interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a repeated signal must not abort the cleanup
            raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    handled = [
        number
        for number in TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) is signal.SIG_DFL
    ]
    try:
        for number in handled:
            signal.signal(number, raise_interrupt)
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
