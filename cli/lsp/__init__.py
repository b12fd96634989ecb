"""`doo lsp`: a language server over the checker and the formatter."""

from __future__ import annotations

import sys
from importlib.util import find_spec

import click

from doo.dsl.support.errors import UsageError


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # many editors pass it
def run_language_server() -> None:
    """Serve an editor over stdin and stdout.

    Gives diagnostics as you type, hover, go to definition, references, completion and formatting.
    """
    if find_spec("pygls") is None:
        raise UsageError("doo lsp needs pygls: install doo with its `lsp` extra")
    from doo.cli.lsp.server import server

    # pygls closes its output stream on `exit`, and sys.stdout must stay open for the final flush.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
