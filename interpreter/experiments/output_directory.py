"""An experiment's output directory: its settings, and each finished run, so that it can resume."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from doo.dsl.support import limits
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath, read_text, write_atomically, write_text
from doo.dsl.support.messages import format_count
from doo.dsl.support.version import __version__
from doo.interpreter.experiments.jobs import ExperimentJob, compute_engine_digest
from doo.interpreter.experiments.protocol import CurvePoint
from doo.interpreter.experiments.settings import ExperimentDefinition

SETTINGS_FILE, RUNS_DIRECTORY = "settings.json", "runs"
TABLE_FILES = ("curves.csv", "runs.csv", "summary.csv")
FIGURE_SUFFIXES = (".png", "-relative.png", "-steps.png")
RUN_FILE_PATTERN = re.compile(r"agent\d+-run\d+\.json")

RunKey = tuple[str, str, int]  # the digest of the settings, the agent's name, the run number
RunFile = tuple[RunKey, list[CurvePoint]]


class SettingsFile(Struct):
    format: Literal["doo-experiment"] = field(name="format")
    experiment_name: str = field(name="name")
    doo_version: str = field(name="doo")
    run_count: int = field(name="runs")  # how many runs the tables hold
    settings: dict[str, Any] = field(name="settings")
    # The SHA-256 of each table and figure. Only a file that matches is replaced or deleted.
    output_digests: dict[str, str] = field(name="outputs", default_factory=dict)


class ExperimentDirectory:
    def __init__(self, path: FilePath, experiment: ExperimentDefinition, overwrite: bool) -> None:
        """Raise UsageError, with nothing changed, if results would be mixed or a file lost."""
        self.path, self.experiment = Path(path), experiment
        settings = _collect_settings(experiment)
        self._settings_digest = sha256(json.dumps(settings).encode()).hexdigest()[:16]
        self._manifest = SettingsFile("doo-experiment", experiment.name, __version__, 0, settings)
        if previous := self._read_manifest():
            self._manifest.output_digests = previous.output_digests
        for name in (*TABLE_FILES, *get_figure_names(experiment.name)):
            self._check_output_replaceable(name)
        json_files = (self.path / RUNS_DIRECTORY).glob("*.json")
        run_files = [file for file in json_files if RUN_FILE_PATTERN.fullmatch(file.name)]
        for file in run_files:
            if not previous or not _is_run_file(file):
                raise _build_foreign_file_error(file)
        if previous and not overwrite and (previous.run_count or run_files):
            self._check_resumable(previous)
            self._manifest.run_count = previous.run_count
        try:
            (self.path / RUNS_DIRECTORY).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot create the directory {self.path}: {error.strerror}") from None
        if overwrite:
            for file in run_files:
                file.unlink(missing_ok=True)
            self._delete_outputs()
        self._write_manifest()

    def write_output(self, name: str, content: bytes) -> Path:
        """Write a table or figure. If this is interrupted, no file disagrees with its digest."""
        self._check_output_replaceable(name)
        if self._manifest.run_count != self.experiment.runs:  # all outputs are stale
            self._delete_outputs()
            self._manifest.run_count = self.experiment.runs
        path, digest = self.path / name, sha256(content).hexdigest()
        if self._manifest.output_digests.get(name) != digest:
            path.unlink(missing_ok=True)
            self._manifest.output_digests[name] = digest
            self._write_manifest()
        with write_atomically(path) as file:
            file.write(content)
        return path

    def save_run(self, job: ExperimentJob, points: list[CurvePoint]) -> None:
        if os.path.lexists(path := self._get_run_path(job)) and not _is_run_file(path):
            raise _build_foreign_file_error(path)
        run: RunFile = self._get_run_key(job), points
        write_text(path, json.dumps(msgspec.to_builtins(run)) + "\n")

    def load_run(self, job: ExperimentJob) -> list[CurvePoint] | None:
        """None also for a corrupt file, or one from another job: that run is repeated."""
        try:
            text = read_text(self._get_run_path(job), limits.MODEL_BYTES)
            key, points = msgspec.json.decode(text, type=RunFile)
        except (DooError, msgspec.DecodeError):
            return None
        is_complete = {point.stage for point in points} == {stage.name for stage in job.stages}
        return points if is_complete and key == self._get_run_key(job) else None

    def _get_run_key(self, job: ExperimentJob) -> RunKey:
        return self._settings_digest, job.agent.name, job.run_number

    def _get_run_path(self, job: ExperimentJob) -> Path:
        agent_number = self.experiment.agents.index(job.agent) + 1
        return self.path / RUNS_DIRECTORY / f"agent{agent_number}-run{job.run_number}.json"

    def _read_manifest(self) -> SettingsFile | None:
        if not os.path.lexists(path := self.path / SETTINGS_FILE):
            return None
        try:
            manifest = msgspec.json.decode(read_text(path, limits.MODEL_BYTES), type=SettingsFile)
        except (msgspec.DecodeError, RecursionError):
            raise _build_foreign_file_error(path) from None
        if any(Path(name).name != name for name in manifest.output_digests):
            raise _build_foreign_file_error(path)
        return manifest

    def _write_manifest(self) -> None:
        text = json.dumps(msgspec.to_builtins(self._manifest), indent=2, ensure_ascii=False)
        write_text(self.path / SETTINGS_FILE, text + "\n")

    def _is_own_output(self, name: str) -> bool:
        if not (path := self.path / name).is_file() or path.is_symlink():
            return False
        with open(path, "rb") as file:
            digest = file_digest(file, "sha256").hexdigest()
        return digest == self._manifest.output_digests.get(name)

    def _check_output_replaceable(self, name: str) -> None:
        if os.path.lexists(self.path / name) and not self._is_own_output(name):
            raise _build_foreign_file_error(self.path / name)

    def _delete_outputs(self) -> None:
        for name in filter(self._is_own_output, self._manifest.output_digests):
            (self.path / name).unlink()
        self._manifest.output_digests = {}

    def _check_resumable(self, previous: SettingsFile) -> None:
        changes = list(_describe_changes(previous.settings, self._manifest.settings))
        if previous.experiment_name != self.experiment.name:
            changes = [f"it is of {previous.experiment_name}, not {self.experiment.name}"]
        elif not changes and previous.run_count > self.experiment.runs:
            run_count = format_count(previous.run_count, "run")
            changes = [f"it has {run_count}, more than {self.experiment.runs}"]
        if changes:
            listing = "".join(f"\n  {change}" for change in changes[:5])
            raise UsageError(
                f"{self.path} holds other results:{listing}\n"
                f"choose another directory with {format_parameter('out')},"
                f" or discard its results with {format_parameter('overwrite')}"
            )


def get_figure_names(experiment_name: str) -> list[str]:
    return [experiment_name + suffix for suffix in FIGURE_SUFFIXES]


def _is_run_file(path: Path) -> bool:
    """True also for a truncated one."""
    if not path.is_file() or path.is_symlink():
        return False
    with open(path, "rb") as file:
        return re.fullmatch(rb'(\[(\[("[0-9a-f]*)?)?)?', file.read(19)) is not None


def _build_foreign_file_error(path: Path) -> UsageError:
    return UsageError(
        f"{path} would be overwritten, but this experiment did not write it or it was edited;"
        f" move it, or choose another directory with {format_parameter('out')}"
    )


def _collect_settings(experiment: ExperimentDefinition) -> dict[str, Any]:
    """Everything that determines a run's result, as it reads back from JSON."""
    (_, text), *imports = experiment.domain.sources.items()
    settings = {
        "seed": experiment.seed,
        "agents": {agent.name: agent for agent in experiment.agents},
        "stages": {stage.name: stage for stage in experiment.stages},
        "order": [[a.name for a in experiment.agents], [s.name for s in experiment.stages]],
        "engine": compute_engine_digest(),
        "domain": text,
        "imports": dict(imports),
    }
    return dict(json.loads(json.dumps(msgspec.to_builtins(settings))))


def _describe_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    labels = {
        "engine": "doo itself",
        "domain": "the domain's text",
        "imports": "a file that the domain imports",
        "order": "the list of agents and stages",
    }
    for key, value in new.items():
        if key not in labels:
            yield from _describe_value_changes(key, old, new)
        elif old.get(key) != value:
            yield f"{labels[key]} has changed"


def _describe_value_changes(key: str, old: Any, new: Any, suffix: str = "") -> Iterator[str]:
    old_value, new_value = old.get(key), new[key]
    if isinstance(old_value, dict) and isinstance(new_value, dict):
        for inner_key in new_value:
            if inner_key in old_value:
                yield from _describe_value_changes(inner_key, old_value, new_value, f" of {key}")
    elif old_value != new_value and key == "domain":
        yield f"the domain{suffix} has changed"
    elif old_value != new_value:
        yield f"{key}{suffix} was {json.dumps(old_value)}, and is now {json.dumps(new_value)}"
