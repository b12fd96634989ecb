"""`doo render`"""

from __future__ import annotations

from typing import Any

import click

from doo.cli import common
from doo.dsl.support.messages import format_count


@click.command("render")
@click.argument("file")
@click.option("--out", metavar="PATH", required=True, help="A .png, or a .gif to animate a plan.")
@common.problem_option
@common.levels_option
@common.level_option
@common.seed_option
@common.model_option
@click.option("--plan", metavar="PLAN", help="Animate a plan file instead of searching.")
@click.option("--square", metavar="PIXELS", type=int, help="The side of a square.")
@click.option("--speed", metavar="N", default=6.0, help="Steps a second. [default: 6]")
@click.option(
    "--time-limit", metavar="S", type=common.POSITIVE_NUMBER, help="Seconds for the search."
)
def render_problem(file: str, out: str, **options: Any) -> None:
    """Draw a problem of FILE, by default its first test problem, or animate a best plan for it."""
    from doo.interpreter.api.render import render

    domain = common.load_domain(file)
    with common.show_progress(lambda: f"rendering {out}"):
        problem, width, height, steps = render(domain, out, **options)
    description = problem if steps is None else f"{format_count(steps, 'step')} of {problem}"
    common.print_text(f"Drew {description} as {out} ({width} x {height}).")
