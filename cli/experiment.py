"""`doo experiment`"""

from __future__ import annotations

from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from doo.cli import common
from doo.dsl.support.messages import format_count

if TYPE_CHECKING:
    from doo.interpreter.experiments.results import ExperimentResults

COLUMN_LEGEND = """\
Optimal runs: those that came to solve every test with its best reward.
Episodes, Steps, Unknown: the training up to then, as medians.
Test steps, Best: the mean test when training ends, and the mean best plan."""


@click.command("experiment")
@click.argument("name", metavar="NAME|FILE")
@click.option("--out", metavar="DIR", required=True, help="The directory for the results.")
@click.option("--runs", metavar="N", type=common.POSITIVE_INTEGER, help="Runs of each agent.")
@click.option("--seed", metavar="N", type=int, help="For problems drawn at random.")
@click.option(
    "--jobs",
    metavar="N",
    type=common.POSITIVE_INTEGER,
    help="Processes. [default: one for each core]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
@click.option("--overwrite", is_flag=True, help="Discard the results that DIR holds.")
@common.json_option
def run_experiment(name: str, as_json: bool, **options: Any) -> int:
    """Measure learning curves, and write them to DIR as tables and figures.

    FILE is an experiment (.toml) or a domain (.doo). NAME is one of the shipped experiments:

    \b
      taxi-transfer     propositional and deictic agents, 1 to 5 passengers
      qora              discovering the predicates of Walls, Lights and Doors
      sokoban-transfer  from a toy level to one of 209 steps
      taxi-rewards      learning the rewards as well
      taxi-classic      steps to the six probes, beside tabular R-max

    If it is interrupted, the same command resumes. Exits 1 after a wrong prediction.
    """
    from doo.interpreter.api.experiment import experiment
    from doo.interpreter.experiments.settings_reader import find_experiment_file

    if find_experiment_file(name).suffix == ".doo":
        common.report_shipped_domain(name)
    progress = ExperimentProgress(options["scheduler"])
    with common.show_progress(progress.__str__):
        results = experiment(name, progress=progress.update_counts, **options)
    if as_json:
        summary = [line.to_json() for line in results.summary]
        common.print_json({"summary": summary, "figures": list(map(str, results.figures))})
    else:
        common.print_text("\n".join(_format_report(results)))
    if not results.figures:
        common.print_notice(
            "figures need matplotlib: install doo with its `pictures` extra, and run again"
        )
    return int(_count_wrong_predictions(results, discover=False) > 0)


class ExperimentProgress:
    def __init__(self, scheduler: str | None) -> None:
        self.scheduler, self.start_time = scheduler, monotonic()
        self.resumed_count = self.finished_count = self.total_count = 0

    def update_counts(self, finished_count: int, total_count: int) -> None:
        if not self.total_count:
            self.resumed_count = finished_count
        self.finished_count, self.total_count = finished_count, total_count

    def __str__(self) -> str:
        if self.finished_count == self.total_count:
            return "writing tables and figures" if self.total_count else "starting"
        text = f"{self.finished_count:,} of {format_count(self.total_count, 'run')}"
        text += f" ({self.resumed_count:,} resumed)" if self.resumed_count else ""
        if self.finished_count == self.resumed_count:
            return text + (f", waiting for workers of {self.scheduler}" if self.scheduler else "")
        remaining_seconds = (
            (monotonic() - self.start_time)
            * (self.total_count - self.finished_count)
            / (self.finished_count - self.resumed_count)
        )
        if remaining_seconds > 90:
            return f"{text}, about {remaining_seconds / 60:.0f} min left"
        return f"{text}, about {remaining_seconds:.0f} s left"


def _count_wrong_predictions(results: ExperimentResults, discover: bool) -> int:
    """Over the agents that discover predicates, or over the others."""
    names = {agent.name for agent in results.experiment.agents if agent.discover == discover}
    return sum(line.wrong for line in results.summary if line.agent in names)


def _format_report(results: ExperimentResults) -> list[str]:
    experiment = results.experiment
    lines = [experiment.title, "", str(results), "", COLUMN_LEGEND]
    if published := [f"{entry.name} {entry.step_count:,}" for entry in experiment.published]:
        lines.append(f"Published steps: {'; '.join(published)}.")
    if wrong_count := _count_wrong_predictions(results, discover=False):
        lines.append(
            f"Wrong predictions in tests: {wrong_count:,}. `doo validate` shows the cause."
        )
    elif not all(agent.discover for agent in experiment.agents):
        has_discovery = any(agent.discover for agent in experiment.agents)
        lines.append(f"Wrong predictions{' with given predicates' * has_discovery}: 0.")
    if any(agent.discover for agent in experiment.agents):
        lines.append(
            "Tests with a wrong prediction under discovery:"
            f" {_count_wrong_predictions(results, discover=True):,}."
            " A discovered model is the simplest that fits, and is not KWIK."
        )
    uses_hypotheses = not all(agent.discover for agent in experiment.agents)
    if uses_hypotheses and any(h.origin == "rules" for h in experiment.domain.hypotheses):
        lines.append("Where no hypothesis is given, the space was taken from the rules.")
    outputs = "tables and figures" if results.figures else "tables"
    return [*lines, "", f"The {outputs} are in {results.directory}."]
