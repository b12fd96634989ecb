"""A job is one run of one agent. It is plain data, so a worker needs doo and none of the files."""

from __future__ import annotations

import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from doo.dsl.semantics.declarations import PRELUDE
from doo.dsl.semantics.loading import load_text
from doo.dsl.support.errors import DooError
from doo.dsl.syntax.grammar import GRAMMAR_PATH
from doo.interpreter.experiments.protocol import CurvePoint, load_sources, run_agent
from doo.interpreter.experiments.settings import (
    AgentSettings,
    ExperimentDefinition,
    ExperimentStage,
)


class ExperimentJob(NamedTuple):
    engine: str
    sources: tuple[tuple[str, str], ...]
    agent: AgentSettings
    stages: tuple[ExperimentStage, ...]
    seed: int
    run_number: int  # from 1


def build_jobs(experiment: ExperimentDefinition) -> list[ExperimentJob]:
    domain = experiment.domain
    common = compute_engine_digest(), tuple(domain.sources.items())
    return [
        ExperimentJob(*common, agent, experiment.stages, experiment.seed, run)
        for run in range(1, experiment.runs + 1)
        for agent in experiment.agents
    ]


def run_job(job: ExperimentJob) -> list[CurvePoint]:
    if job.engine != compute_engine_digest():
        raise DooError("a worker has another version of doo; install the same one everywhere")
    try:
        return run_agent(load_sources(job.sources), job.agent, job.stages, job.seed, job.run_number)
    except DooError as error:  # as a plain message, which can be pickled
        raise DooError(
            f"{error}\n\nThat was in run {job.run_number} of {job.agent.name}."
        ) from None


@cache
def compute_engine_digest() -> str:
    """Distinguishes two revisions of the source that have the same version number.

    It covers every module of the two top-level packages that a job calls.
    """
    paths = [GRAMMAR_PATH, PRELUDE]
    for entry_point in (load_text, run_agent):
        package = sys.modules[".".join(entry_point.__module__.split(".")[:2])]
        paths += sorted(Path(package.__path__[0]).rglob("[!.]*.py"), key=lambda path: path.parts)
    digest = sha256()
    for path in paths:
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]
