"""The `doo` and `doo-learn` programs. A command's module is imported only when it is run."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from keyword import iskeyword
from typing import Any

import click

from doo.cli.common import print_notice
from doo.dsl.support.arguments import use_flag_names
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.messages import format_suggestion
from doo.dsl.support.signals import interrupt_on_termination
from doo.dsl.support.version import __version__

COMMAND_SUMMARIES = {
    "new": "Start a domain file.",
    "validate": "Check domains, and whether they can be learned.",
    "play": "Play a problem in the terminal.",
    "learn": "Learn the rules, then solve the test problems.",
    "show": "Print a model's rules, and what it does not know.",
    "plan": "Find best plans, or check one.",
    "render": "Draw a problem, or animate its plan.",
    "experiment": "Measure learning curves.",
    "import": "Print a PDDL domain as a .doo file.",
    "export": "Write a problem as PDDL.",
    "fmt": "Put domain files into the standard layout.",
    "domains": "List the shipped domains.",
    "lsp": "Run the language server.",
}
PATH_PARAMETERS = {"file", "files", "out", "model", "levels", "traces", "record", "plan", "check"}
CONTEXT_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 130, 141  # as a shell reports those signals


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_SUMMARIES:
            if ctx.resilient_parsing:  # shell completion
                return None
            hint = format_suggestion(cmd_name, COMMAND_SUMMARIES)
            ctx.fail(f"there is no command {cmd_name!r}" + (f"; {hint}" if hint else ""))
        return _load_command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMAND_SUMMARIES.items()))


@click.group("doo", cls=LazyCommandGroup)
@click.version_option(__version__, prog_name="doo")
def dispatch_command() -> None:
    """Write a domain as deictic rules, learn it on small problems, and solve large ones.

    Try: doo learn taxi.doo
    """


def main() -> None:
    _run_program(dispatch_command, "doo")


def learn_main() -> None:
    _run_program(None, "doo-learn")


def _load_command(name: str) -> click.Command:
    """The click command called `name` in the module of that name."""
    members = vars(import_module(f".{name}{'_' * iskeyword(name)}", __package__)).values()
    command = next(m for m in members if isinstance(m, click.Command) and m.name == name)
    _enable_path_completion(command)
    return command


def _enable_path_completion(command: click.Command) -> None:
    """The commands validate these paths themselves; the type only makes the shell list files."""
    for parameter in command.params:
        if parameter.name in PATH_PARAMETERS and parameter.type is click.STRING:
            parameter.type = click.Path(readable=False)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _enable_path_completion(subcommand)


def _run_program(command: click.Command | None, name: str) -> None:
    gc.set_threshold(200_000)  # start-up allocates many objects, and few cycles
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with interrupt_on_termination(), use_flag_names({}):
        try:
            status = _invoke_command(command or _load_command("learn"), name)
            sys.stdout.flush()
        except click.ClickException as error:
            error.show()
            status = error.exit_code
        except (click.Abort, KeyboardInterrupt) as error:
            _print_error("interrupted", error)
            status = EXIT_INTERRUPTED
        except Exception as error:
            status = _report_error(error)
    gc.freeze()  # skips the collection at interpreter exit
    sys.exit(status or 0)


def _invoke_command(command: click.Command, name: str) -> Any:
    """Click's own `main` exits 1 on a broken pipe, and doo reserves 1 for findings."""
    if os.environ.get(f"_{name}_COMPLETE".replace("-", "_").upper()):
        return command.main(prog_name=name, **CONTEXT_SETTINGS)
    try:
        with command.make_context(name, sys.argv[1:], **CONTEXT_SETTINGS) as context:
            return command.invoke(context)
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code


def _print_error(message: str, error: BaseException) -> None:
    print_notice("\n".join([message, *getattr(error, "__notes__", ())]))


def _report_error(error: Exception) -> int:
    if isinstance(error, DooError | MemoryError):
        _print_error(str(error) if isinstance(error, DooError) else "out of memory", error)
        return 2 if isinstance(error, UsageError) else 1
    if not isinstance(error, OSError):
        raise error
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # prevents a second failing flush at exit
    if isinstance(error, BrokenPipeError):
        return EXIT_BROKEN_PIPE
    print_notice(f"{error.filename or 'output'}: {error.strerror or error}")
    return 1
