"""Shared by the commands: options, domain loading, output and the progress display."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, Timer
from typing import TYPE_CHECKING, Any

import click

from doo.dsl.support.messages import replace_control_characters

if TYPE_CHECKING:
    from doo.dsl.ir.domain import Domain

PROGRESS_DELAY = 0.3  # seconds; a shorter job shows no progress


class PositiveNumberType(click.ParamType):  # type: ignore[type-arg]
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> float:
        if not 0 < (number := click.FLOAT.convert(value, param, ctx)) < float("inf"):
            self.fail(f"{value} is not a number above 0", param, ctx)
        return number


POSITIVE_NUMBER = PositiveNumberType()
POSITIVE_INTEGER = click.IntRange(min=1)
problem_option = click.option(
    "--problem", metavar="NAME", help="One of the file's problems, or a PDDL problem file."
)
levels_option = click.option("--levels", metavar="FILE", help="Take problems from a level file.")
level_option = click.option(
    "--level", metavar="N", type=POSITIVE_INTEGER, help="Only this level, counted from 1."
)
model_option = click.option("--model", metavar="MODEL", help="Use a learned model's rules.")
seed_option = click.option("--seed", default=0, metavar="N", help="For problems drawn at random.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def load_domain(file: str) -> Domain:
    from doo.dsl.semantics.loading import load

    report_shipped_domain(file)
    return load(file)


def report_shipped_domain(file: str) -> None:
    from doo.dsl.semantics.loading import find_domain_file
    from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY

    path = find_domain_file(file)
    if path.parent == SHIPPED_DOMAINS_DIRECTORY and str(path) != file:
        print_notice(f"using the shipped {path.name}, since this directory has none")


def print_text(text: str = "") -> None:
    click.echo(replace_control_characters(text))


def print_notice(text: str) -> None:
    click.echo(replace_control_characters(text), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


@contextmanager
def show_progress(get_description: Callable[[], str]) -> Iterator[Callable[[str], None]]:
    """On a terminal, show a spinner with `get_description()` while a long job runs.

    Yields a function that prints a result without corrupting that display.
    """
    lock, live_displays = Lock(), list[Any]()

    def start_display() -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def render_spinner() -> Spinner:
            spinner.update(text=Text(replace_control_characters(get_description()), no_wrap=True))
            return spinner

        with lock:
            live = Live(
                console=Console(stderr=True),
                get_renderable=render_spinner,
                transient=True,
                redirect_stdout=False,
            )
            live_displays.append(live)
            live.start()

    def print_result(text: str) -> None:
        with lock:
            if live_displays and sys.stdout.isatty():
                live_displays[0].console.out(replace_control_characters(text), highlight=False)
            else:
                print_text(text)

    timer = Timer(PROGRESS_DELAY, start_display)
    if sys.stderr.isatty():
        timer.start()
    try:
        yield print_result
    finally:
        timer.cancel()
        if timer.ident:
            timer.join()
        for live in live_displays:
            live.stop()
