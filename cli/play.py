"""`doo play`"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from typing import TYPE_CHECKING

import click

from doo.cli import common
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan

if TYPE_CHECKING:
    from doo.interpreter.debugger.session import PlaySession


@click.command("play")
@click.argument("file")
@common.problem_option
@common.levels_option
@common.level_option
@common.seed_option
@click.option("--model", metavar="MODEL", help="Show a learned model's predictions too.")
def play_problem(
    file: str,
    problem: str | None,
    levels: str | None,
    level: int | None,
    seed: int,
    model: str | None,
) -> int:
    """Play a problem of FILE, by default its first test problem, and see which rules fire.

    On a terminal it takes keys. From a pipe it takes action names, and `undo` or `restart` on a
    line of their own. Exits 1 if the model made a wrong prediction.
    """
    from doo.dsl.semantics.loading import load
    from doo.interpreter.api.inputs import resolve_model
    from doo.interpreter.api.render import select_single_problem
    from doo.interpreter.debugger.session import PlaySession

    def create_session() -> PlaySession:
        domain = load(file)
        learned_model = None if model is None else resolve_model(model, domain)
        selected_problem = select_single_problem(domain, problem, levels, level)
        return PlaySession(domain, selected_problem, seed, learned_model)

    common.report_shipped_domain(file)
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return _play_from_stdin(create_session())
    from doo.cli.play_screen import PlayScreen

    screen = PlayScreen(create_session)
    screen.run_event_loop()
    common.print_text(screen.session.format_status())
    if screen.session.history:
        common.print_text(
            " ".join(action.name.replace(" ", "") for action, _ in screen.session.history)
        )
    return int(screen.has_misprediction)


def _play_from_stdin(session: PlaySession) -> int:
    from doo.interpreter.rendering.text import draw_text

    has_misprediction = False
    for line in _read_input_lines():
        if (command := line.source_line.strip()) in ("undo", "restart") and not any(
            action.name == command for action in session.domain.actions
        ):
            common.print_text(
                session.undo_step() if command == "undo" else session.restart_episode()
            )
            continue
        for action, span in session.parse_actions(line):
            if session.ending:
                message = f"{action.name} comes after the end: {session.format_status()}"
                raise InvalidFileError([Diagnostic(span, "error", "plan-fails", message)])
            report = session.take_step(action)
            has_misprediction |= report.prediction_status == "wrong"
            common.print_text(
                "\n".join(
                    [report.headline, *(f"  {annotation}" for annotation in report.annotations)]
                )
            )
    common.print_text(f"{draw_text(session.state, area=session.area)}\n{session.format_status()}")
    return int(has_misprediction)


def _read_input_lines() -> Iterator[SourceSpan]:
    """Read lazily, so that a client can read each response before it sends the next action."""
    if not isinstance(stream := sys.stdin, TextIOWrapper):  # stdin is closed
        return
    stream.reconfigure(encoding="utf-8-sig", errors="replace")
    for number, text in enumerate(iter(partial(stream.readline, limits.FILE_BYTES + 1), ""), 1):
        if len(text) > limits.FILE_BYTES:
            raise DooError(f"line {number} exceeds the limit of {limits.FILE_BYTES:,} characters")
        text = text.rstrip("\r\n")
        yield SourceSpan("<stdin>", number, 1, len(text), text)
