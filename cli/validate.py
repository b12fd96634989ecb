"""`doo validate`"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from doo.cli import common
from doo.dsl.support.messages import format_count

if TYPE_CHECKING:
    from doo.interpreter.api.validate import FileReport


@click.command("validate")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--problem", metavar="FILE", help="A problem file for a PDDL domain.")
@click.option("--explain", is_flag=True, help="Tabulate hypothesis spaces and their KWIK bounds.")
@click.option(
    "--budget",
    metavar="N",
    type=common.POSITIVE_INTEGER,
    help="States to explore in each file. [default: 1000000]",
)
@click.option(
    "--predictor",
    type=click.Choice(["exact", "paper"]),
    help="The predictor to check the training problems for. [default: exact]",
)
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@common.seed_option
@common.json_option
def validate_files(
    files: tuple[str, ...], explain: bool, strict: bool, as_json: bool, **options: Any
) -> int:
    """Check each FILE, and explore its problems to see whether it can be learned.

    Exits 1 if there is an error.
    """
    from doo.interpreter.api.validate import DEFAULT_STATE_BUDGET, validate
    from doo.interpreter.validation.hypothesis_sizes import list_hypothesis_sizes

    for file in files:
        common.report_shipped_domain(file)
    arguments = {name: value for name, value in options.items() if value is not None}
    reports: list[FileReport] = []
    progress = common.show_progress(lambda: f"checking {files[min(len(reports), len(files) - 1)]}")
    with progress as print_result:

        def print_report(report: FileReport) -> None:
            if not as_json:
                lines = _format_report(
                    report, arguments.get("budget", DEFAULT_STATE_BUDGET), explain
                )
                print_result("\n" * bool(reports) + "\n".join(lines))
            reports.append(report)

        validation = validate(*files, on_report=print_report, **arguments)
    if as_json:
        sizes = [
            row for r in reports if explain and r.domain for row in list_hypothesis_sizes(r.domain)
        ]
        common.print_json(validation.to_json() | ({"sizes": sizes} if explain else {}))
    has_warnings = any(report.count_findings("warning") for report in reports)
    return int(not validation.ok or (strict and has_warnings))


def _format_report(report: FileReport, budget: int, explain: bool) -> Iterator[str]:
    from doo.interpreter.api.validate import CHECK_DESCRIPTIONS
    from doo.interpreter.learning.explanation import format_columns
    from doo.interpreter.validation.hypothesis_sizes import format_size_table

    for finding in report.findings:
        yield f"{finding.diagnostic}\n"
    counts = [
        format_count(n, kind) for kind in ("error", "warning") if (n := report.count_findings(kind))
    ]
    summary = f"{report.file}: {', '.join(counts) or 'no errors or warnings'}"
    if report.states:
        summary += f" ({format_count(report.states, 'state')} explored, on a budget of {budget:,})"
    yield summary
    if report.domain and not report.domain.has_rules:
        yield "  it gives no rules, so there is no meaning to check"
    rows = [
        ["" if index else CHECK_DESCRIPTIONS[key], line]
        for key, answer in report.answers.items()
        for index, line in enumerate(answer.text.splitlines())
    ]
    yield from (f"  {line}" for line in format_columns(rows))
    if explain and report.domain:
        yield ""
        yield from format_size_table(report.domain)
