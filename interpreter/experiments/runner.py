"""Runs the missing jobs of an experiment, then writes its tables and figures."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec

from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.interpreter.experiments.executors import JobExecutor
from doo.interpreter.experiments.jobs import build_jobs, run_job
from doo.interpreter.experiments.output_directory import ExperimentDirectory
from doo.interpreter.experiments.protocol import check_agent, check_stage
from doo.interpreter.experiments.results import ExperimentResults, LearningCurve
from doo.interpreter.experiments.settings import ExperimentDefinition


def run_experiment(
    directory: ExperimentDirectory,
    executor: JobExecutor,
    figures: bool,
    progress: Callable[[int, int], None],
) -> ExperimentResults:
    curves = _run_missing_jobs(directory, executor, progress)
    results = ExperimentResults(directory.experiment, directory.path, curves)
    for name, text in results.format_tables().items():
        directory.write_output(name, text.encode())
    if figures and find_spec("matplotlib"):
        from doo.interpreter.experiments.figures import draw_figures

        images = draw_figures(results)
        results.figures = [directory.write_output(*item) for item in images.items()]
    return results


def _run_missing_jobs(
    directory: ExperimentDirectory, executor: JobExecutor, progress: Callable[[int, int], None]
) -> dict[tuple[str, int], LearningCurve]:
    """The curve of every job, by agent name and run number."""
    jobs = build_jobs(directory.experiment)
    curves = {
        (job.agent.name, job.run_number): run for job in jobs if (run := directory.load_run(job))
    }
    progress(len(curves), len(jobs))
    if missing := [job for job in jobs if (job.agent.name, job.run_number) not in curves]:
        with closing(executor.run_jobs(run_job, missing)) as finished:
            for job, points in finished:
                directory.save_run(job, points)
                curves[job.agent.name, job.run_number] = points
                progress(len(curves), len(jobs))
    return curves


def check_experiment(definition: ExperimentDefinition) -> None:
    """Raise before any file is written if the experiment cannot run."""
    point_count = sum(stage.episodes + 1 for stage in definition.stages)
    if (
        row_count := len(definition.agents) * definition.runs * point_count
    ) > limits.EXPERIMENT_ROWS:
        raise UsageError(
            f"agents times runs times episodes come to {row_count:,};"
            f" the limit is {limits.EXPERIMENT_ROWS:,}"
        )
    for stage in definition.stages:
        check_stage(definition.domain, stage)
    for agent in definition.agents:
        check_agent(definition.domain, agent, definition.stages)
