"""`doo import`"""

from __future__ import annotations

import click

from doo.cli import common
from doo.dsl.support.errors import UsageError


@click.command("import")
@click.argument("file", metavar="DOMAIN.pddl")
@click.argument("files", metavar="[PROBLEM.pddl]...", nargs=-1)
def import_pddl(file: str, files: tuple[str, ...]) -> None:
    """Print a PDDL domain as a .doo file, with a test for each problem.

    Other commands read PDDL directly. Import a domain to go on editing it as .doo.
    """
    from doo.dsl.pddl.imported_domain import ImportedDomain
    from doo.dsl.pddl.loading import format_as_doo

    domain = common.load_domain(file)
    if not isinstance(domain, ImportedDomain):
        raise UsageError(f"{file} is not a PDDL domain")
    click.echo(format_as_doo(domain, list(files)), nl=False)
