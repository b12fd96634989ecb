"""Full-screen terminal sessions: rich draws the screen, and keys are read without echo."""

from __future__ import annotations

import os
import re
import select
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import click
from rich.console import Console
from rich.control import Control
from rich.screen import Screen
from rich.text import Text

KeyBatches = Iterator[list[str]]

KEY_PATTERN = re.compile(r"\x1b\[[0-9;]*[@-~]|\x1bO.|.", re.S)
INCOMPLETE_ESCAPE = re.compile(rb"\x1b(\[[0-9;]*|O)?\Z")
ANSI_ARROWS = {"A": "↑", "B": "↓", "C": "→", "D": "←"}
WINDOWS_ARROWS = {"H": "↑", "P": "↓", "M": "→", "K": "←"}
ESCAPE, ENTER, ERASE, END_OF_INPUT = "\x1b", ("\n", "\r"), ("\x7f", "\b"), "\x04"
POLL_TIMEOUT = 0.2  # seconds between checks for a resize, and for the rest of an escape sequence


@contextmanager
def open_full_screen(console: Console) -> Iterator[KeyBatches]:
    """Yield batches of keys; an empty one requests a redraw. The terminal is restored on exit."""
    with console.screen():
        if find_spec("termios") is None:
            yield _read_keys_with_click()
        else:
            with _enter_cbreak_mode(console) as batches:
                yield batches


def draw_lines(console: Console, lines: list[str]) -> None:
    text = Text.from_ansi("\n".join(lines), no_wrap=True, overflow="crop")
    with console:  # one write, which avoids flicker
        console.control(Control.home())
        console.print(Screen(text), end="")


def _read_keys_with_click() -> KeyBatches:
    with suppress(EOFError):
        while key := click.getchar():
            yield [WINDOWS_ARROWS.get(key[-1], key) if len(key) > 1 else key]


@contextmanager
def _enter_cbreak_mode(console: Console) -> Iterator[KeyBatches]:
    """On POSIX, `click.getchar` discards the keys that are typed or pasted between its calls."""
    import termios
    import tty

    original_settings, redraw_requests = termios.tcgetattr(sys.stdin), list[bool]()

    def restore_settings() -> None:
        with suppress(OSError, termios.error):  # the terminal may be closed
            termios.tcsetattr(sys.stdin, termios.TCSANOW, original_settings)

    def suspend_process(*_: object) -> None:
        restore_settings()
        console.set_alt_screen(False)
        console.show_cursor(True)
        os.kill(os.getpid(), signal.SIGSTOP)
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        console.set_alt_screen(True)
        console.show_cursor(False)
        redraw_requests.append(True)

    handlers: dict[int, Callable[..., None]] = {
        signal.SIGTSTP: suspend_process,
        signal.SIGWINCH: lambda *_: redraw_requests.append(True),
    }
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        yield _read_key_batches(redraw_requests)
    finally:
        restore_settings()
        for number, handler in previous.items():
            signal.signal(number, handler)


def _read_key_batches(redraw_requests: list[bool]) -> KeyBatches:
    descriptor = sys.stdin.fileno()

    def wait_for_input() -> bool:
        return bool(select.select([descriptor], [], [], POLL_TIMEOUT)[0])

    while True:
        if wait_for_input():
            if not (data := os.read(descriptor, 1024)):
                return
            if INCOMPLETE_ESCAPE.search(data) and wait_for_input():
                data += os.read(descriptor, 1024)
            keys = KEY_PATTERN.findall(data.decode(errors="replace"))
            yield [ANSI_ARROWS.get(key[-1], key) if len(key) > 1 else key for key in keys]
        elif redraw_requests:
            redraw_requests.clear()
            yield []
