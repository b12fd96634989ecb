"""`doo.experiment`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from doo.dsl.ir.domain import Domain
from doo.dsl.support import limits
from doo.dsl.support.arguments import build_argument_error, check_integer, check_path, check_type
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath
from doo.dsl.support.signals import interrupt_on_termination
from doo.interpreter.experiments.executors import build_executor
from doo.interpreter.experiments.output_directory import ExperimentDirectory
from doo.interpreter.experiments.results import ExperimentResults
from doo.interpreter.experiments.runner import check_experiment, run_experiment
from doo.interpreter.experiments.settings import AgentSettings, CodeReference, ExperimentDefinition
from doo.interpreter.experiments.settings_reader import read_experiment
from doo.interpreter.experiments.toml_tables import LABEL_DESCRIPTION, is_valid_label
from doo.interpreter.experiments.user_code import (
    IMPORT_PATH_PATTERN,
    create_import_reference,
    register_local_object,
)


def experiment(
    source: Domain | FilePath,
    *,
    out: FilePath,
    runs: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    figures: bool = True,
    progress: Callable[[int, int], None] | None = None,
    agents: Mapping[str, object] | None = None,
    env: object = None,
    to_objects: Callable[[Any], Mapping[str, object]] | str | None = None,
    actions: Mapping[str, Any] | None = None,
) -> ExperimentResults:
    """Measure learning curves. `source` is a shipped experiment's name, a TOML file or a domain.

    Runs that the directory `out` already holds are not repeated. The others go to `jobs` processes,
    by default one for each core, or to the Dask `scheduler`. Figures are drawn if matplotlib is
    installed. `progress` is called with the finished and the total run count.

    `agents` adds the caller's own, by name: each a `factory(domain, seed=)`, an agent to copy for
    each run, or an import path. `env`, `to_objects` and `actions` give an external environment, as
    for `learn`; `env` may also be a factory, an import path or a Gymnasium id. If any of these is a
    Python object, all runs are made in this process.
    """
    if not isinstance(source, Domain):
        check_path("source", source)
    check_path("out", out)
    runs = None if runs is None else check_integer("runs", runs, minimum=1)
    seed = None if seed is None else check_integer("seed", seed)
    jobs = None if jobs is None else check_integer("jobs", jobs, minimum=1)
    check_type("scheduler", scheduler, str | None, "an address, such as tcp://127.0.0.1:8786")
    check_type("overwrite", overwrite, bool, "True or False")
    check_type("figures", figures, bool, "True or False")
    check_type("progress", progress, Callable | None, "a function of (done, total)")
    check_type("agents", agents, Mapping | None, "a dict from names to agents")
    if not callable(to_objects):
        check_type("to_objects", to_objects, str | None, "a function or an import path")
    check_type("actions", actions, Mapping | None, "a dict from action names to values")
    with ExitStack() as stack:
        local_references: list[CodeReference] = []

        def create_reference(target: object) -> CodeReference:
            if isinstance(target, str):
                return create_import_reference(target, Path())
            local_references.append(stack.enter_context(register_local_object(target)))
            return local_references[-1]

        is_gymnasium_id = isinstance(env, str) and not IMPORT_PATH_PATTERN.fullmatch(env)
        environment = {
            "env": env if env is None or is_gymnasium_id else create_reference(env),
            "to_objects": None if to_objects is None else create_reference(to_objects),
            "actions": None if actions is None else _convert_actions(actions),
        }
        definition = read_experiment(source, environment)
        for name, agent in (agents or {}).items():
            definition = _add_agent(definition, name, create_reference(agent))
        definition = definition._replace(
            runs=runs or definition.runs, seed=definition.seed if seed is None else seed
        )
        check_experiment(definition)
        if local_references:
            if scheduler is not None or (jobs or 1) > 1:
                raise UsageError(
                    "Python objects cannot be sent to other processes; with jobs= or scheduler=,"
                    ' pass import paths, such as "my_module:MyAgent"'
                )
            jobs = 1
        executor = build_executor(jobs, scheduler)
        with interrupt_on_termination():
            directory = ExperimentDirectory(out, definition, overwrite)
            return run_experiment(directory, executor, figures, progress or (lambda *_: None))


def _convert_actions(actions: Mapping[str, Any]) -> Any:
    """Convert NumPy values to plain data, since settings.json records them."""
    try:
        return msgspec.to_builtins(dict(actions), enc_hook=lambda value: value.tolist())
    except (AttributeError, TypeError):
        raise build_argument_error("actions", actions, "a dict of JSON values") from None


def _add_agent(
    definition: ExperimentDefinition, name: object, factory: CodeReference
) -> ExperimentDefinition:
    if not isinstance(name, str) or not is_valid_label(name):
        raise build_argument_error("a key of agents", name, LABEL_DESCRIPTION)
    if any(agent.name == name for agent in definition.agents):
        raise UsageError(f"the experiment already has an agent named {name}")
    if len(definition.agents) == limits.EXPERIMENT_LINES:
        raise UsageError(f"an experiment may have at most {limits.EXPERIMENT_LINES} agents")
    return definition._replace(agents=(*definition.agents, AgentSettings(name, factory=factory)))
