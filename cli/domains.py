"""`doo domains`"""

from __future__ import annotations

import re
from itertools import takewhile
from pathlib import Path
from textwrap import fill

import click

from doo.cli import common
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY, read_text

PIPE_WIDTH = 100


@click.command("domains")
@common.json_option
def list_domains(as_json: bool) -> None:
    """List the shipped domains. Any command takes them by name; `doo new --from` copies one."""
    from rich.console import Console

    console = Console()
    width = console.width if console.is_terminal else PIPE_WIDTH
    paths = sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo"), key=lambda path: path.stem)
    indent = max(len(path.name) for path in paths) + 2
    for path in paths:
        summary = _read_summary(path)
        if as_json:
            common.print_json({"name": path.stem, "file": str(path), "about": summary})
        else:
            line = path.name.ljust(indent) + summary
            common.print_text(fill(line, width, subsequent_indent=" " * indent))


def _read_summary(path: Path) -> str:
    """The first sentence of the file's opening comment."""
    comment = takewhile(lambda line: line.startswith("#"), read_text(path).split("\n"))
    return re.split(r"(?<=\.) ", " ".join(line.lstrip("# ") for line in comment))[0]
