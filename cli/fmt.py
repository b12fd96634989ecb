"""`doo fmt`"""

from __future__ import annotations

import click

from doo.cli import common
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.syntax.formatter import format_file


@click.command("fmt")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
@click.pass_context
def format_files(context: click.Context, files: tuple[str, ...], check: bool) -> None:
    """Put .doo files into the standard layout.

    Line breaks, comments and maps are kept. A file that does not parse is not modified.
    """
    status = 0
    for file in files:
        try:
            if format_file(file, check):
                common.print_text(f"{'would reformat' if check else 'reformatted'} {file}")
                status = max(status, int(check))
        except DooError as error:
            common.print_notice(str(error))
            status = max(status, 2 if isinstance(error, UsageError) else 1)
    context.exit(status)
