"""`doo export`"""

from __future__ import annotations

from pathlib import Path
from random import Random

import click

from doo.cli import common
from doo.dsl.support.errors import UsageError
from doo.dsl.support.file_types import PDDL_EXPORT
from doo.dsl.support.files import check_output_path


@click.group("export")
def export_problem() -> None:
    """Write a problem in another tool's format."""


@export_problem.command("pddl")
@click.argument("file")
@click.option(
    "--problem", metavar="NAME", help="A name or a PDDL file. [default: the first test problem]"
)
@common.levels_option
@common.level_option
@common.model_option
@common.seed_option
@click.option(
    "--out", metavar="DIR", default=".", show_default=True, help="The directory to write to."
)
def write_pddl(
    file: str,
    problem: str | None,
    levels: str | None,
    level: int | None,
    model: str | None,
    seed: int,
    out: str,
) -> None:
    """Write one problem as domain.pddl and problem.pddl.

    The cheapest plan in PDDL is the plan with the best total reward. With --model, a step that the
    model does not know is inapplicable.
    """
    from doo.interpreter.api.export import export_pddl
    from doo.interpreter.api.inputs import select_problems

    if Path(out).is_dir():
        for name in ("domain.pddl", "problem.pddl"):
            check_output_path(Path(out, name), PDDL_EXPORT)
    domain = common.load_domain(file)
    problems = select_problems(domain, problem, levels, level)
    if levels is not None and len(problems) > 1:
        raise UsageError(f"{levels} has {len(problems):,} levels; choose one with --level")
    export = export_pddl(domain, problems[0].sample_objects(Random(seed)), problems[0].name, model)
    for path in export.write_files(Path(out)):
        common.print_text(str(path))
