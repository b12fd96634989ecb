"""An experiment's results: tidy tables, and the summary that the command prints."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from doo.interpreter.experiments.output_directory import TABLE_FILES
from doo.interpreter.experiments.protocol import CurvePoint, derive_stage_seed
from doo.interpreter.experiments.settings import ExperimentDefinition, convert_to_row

LearningCurve = list[CurvePoint]
CsvRow = dict[str, str | int | float | None]
SUMMARY_KEYS = (
    "stage",
    "agent",
    "runs",
    "optimal_runs",
    "episodes",
    "train_steps",
    "unknown_steps",
    "final_test_steps",
    "optimal_steps",
    "wrong",
)


class AgentSummary(NamedTuple):
    """One agent in one stage. The medians are None unless most runs became optimal.

    The field names are public.
    """

    stage: str
    agent: str
    runs: int
    optimal_runs: int  # in which, at some point, all tests got their best reward
    episodes: float | None  # the median up to that point
    train_steps: float | None
    unknown_steps: float | None
    final_test_steps: float  # the mean, when training ends
    optimal_steps: float
    wrong: int  # tests with a wrong prediction, over all points of all runs

    def to_json(self) -> CsvRow:
        """A row of summary.csv, and an item of the command's JSON."""
        return dict(zip(SUMMARY_KEYS, self, strict=True))


class ExperimentResults:
    def __init__(
        self,
        experiment: ExperimentDefinition,
        directory: Path,
        points: Mapping[tuple[str, int], LearningCurve],
    ) -> None:
        """`points` is by agent and run."""
        self.experiment, self.directory = experiment, directory
        self.figures: list[Path] = []
        # The curve of each run, by stage name and agent name.
        self.curves: dict[tuple[str, str], list[LearningCurve]] = {
            (stage.name, agent.name): [
                [point for point in points[agent.name, run] if point.stage == stage.name]
                for run in range(1, experiment.runs + 1)
            ]
            for stage in experiment.stages
            for agent in experiment.agents
        }
        self.summary = [_summarize_agent(*key, curves) for key, curves in self.curves.items()]

    def rows(self) -> Iterator[CsvRow]:
        """The rows of curves.csv, in the form that `pandas.DataFrame` accepts."""
        for run_columns, curve in self._iter_runs():
            yield from (run_columns | convert_to_row(point) for point in curve)

    def format_tables(self) -> dict[str, str]:
        """The CSV text of each table, by file name."""
        outcomes = (run_columns | _summarize_run(curve) for run_columns, curve in self._iter_runs())
        tables = self.rows(), outcomes, map(AgentSummary.to_json, self.summary)
        return dict(zip(TABLE_FILES, map(_format_csv, tables), strict=True))

    def _iter_runs(self) -> Iterator[tuple[CsvRow, LearningCurve]]:
        """Each run's curve, with the first columns of curves.csv and runs.csv."""
        stages = {stage.name: stage for stage in self.experiment.stages}
        for (stage, agent), curves in self.curves.items():
            for run, curve in enumerate(curves, 1):
                seed = derive_stage_seed(self.experiment.seed, run, stages[stage])
                yield {"stage": stage, "agent": agent, "run": run, "seed": seed}, curve

    def __str__(self) -> str:
        """A Markdown table that also reads well in a terminal."""
        header = ["Stage", "Agent", "Optimal runs", "Episodes", "Steps", "Unknown"]
        rows = [[*header, "Test steps", "Best"]]
        for summary in self.summary:
            medians = summary.episodes, summary.train_steps, summary.unknown_steps
            numbers = [*medians, summary.final_test_steps, summary.optimal_steps]
            optimal_runs = f"{summary.optimal_runs}/{summary.runs}"
            rows.append([summary.stage, summary.agent, optimal_runs, *map(format_number, numbers)])
        if len(self.experiment.stages) == 1:
            return _format_markdown_table([row[1:] for row in rows], text_column_count=1)
        return _format_markdown_table(rows, text_column_count=2)


def find_first_optimal_point(curve: LearningCurve) -> CurvePoint | None:
    return next((point for point in curve if point.optimal_count == point.test_count), None)


def format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}".removesuffix(".0")


def _summarize_run(curve: LearningCurve) -> CsvRow:
    """The last columns of runs.csv. The counts are None if the run never became optimal."""
    point = find_first_optimal_point(curve)
    return {
        "episodes": point.episode if point else None,
        "train_steps": point.train_steps if point else None,
        "unknown_steps": point.unknown_steps if point else None,
        "final_test_steps": curve[-1].test_steps,
        "optimal_steps": curve[-1].optimal_steps,
    }


def _summarize_agent(stage: str, agent: str, curves: Sequence[LearningCurve]) -> AgentSummary:
    optimal_points = [find_first_optimal_point(curve) for curve in curves]

    def compute_median(get_count: Callable[[CurvePoint], int]) -> float | None:
        value = median(get_count(point) if point else inf for point in optimal_points)
        return None if value == inf else value

    return AgentSummary(
        stage,
        agent,
        runs=len(curves),
        optimal_runs=len(optimal_points) - optimal_points.count(None),
        episodes=compute_median(lambda point: point.episode),
        train_steps=compute_median(lambda point: point.train_steps),
        unknown_steps=compute_median(lambda point: point.unknown_steps),
        final_test_steps=round(fmean(curve[-1].test_steps for curve in curves), 6),
        optimal_steps=round(fmean(curve[-1].optimal_steps for curve in curves), 6),
        wrong=sum(point.misprediction_count for curve in curves for point in curve),
    )


def _format_csv(rows: Iterable[CsvRow]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        if not text.tell():
            writer.writerow(row)
        writer.writerow(row.values())
    return text.getvalue()


def _format_markdown_table(rows: list[list[str]], text_column_count: int) -> str:
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    separator = [
        "-" * (w - 1) + ("-" if i < text_column_count else ":") for i, w in enumerate(widths)
    ]
    padded = (
        [
            c.ljust(widths[i]) if i < text_column_count else c.rjust(widths[i])
            for i, c in enumerate(row)
        ]
        for row in [rows[0], separator, *rows[1:]]
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
