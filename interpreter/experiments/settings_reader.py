"""From a TOML file, a domain or a shipped name to a checked experiment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from doo.dsl.ir.domain import Domain
from doo.dsl.semantics import loading
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY, FilePath, read_text
from doo.dsl.support.messages import format_suggestion
from doo.interpreter.experiments.protocol import get_stage_domain, select_problems
from doo.interpreter.experiments.settings import (
    AgentSettings,
    CodeReference,
    ExperimentDefinition,
    ExperimentStage,
    PublishedResult,
    get_wire_keys,
)
from doo.interpreter.experiments.toml_tables import TomlTable, read_table
from doo.interpreter.experiments.user_code import IMPORT_PATH_PATTERN, create_import_reference
from doo.interpreter.learning.predictors import PREDICTORS

SHIPPED_EXPERIMENTS = SHIPPED_DOMAINS_DIRECTORY / "experiments"
DEFAULT_RUN_COUNT = 20
DEFAULT_AGENTS = (
    AgentSettings("propositional", "propositional", "paper"),
    AgentSettings("deictic", "deictic", "paper"),
    AgentSettings("deictic, exact", "deictic", "exact"),
)
DISCOVERING_AGENT = AgentSettings("discovery", discover=True)
LIFTED_AGENT = AgentSettings("lifted", "deictic", "exact")
TOP_LEVEL_ONLY_KEYS = ("title", "runs", "seed")
TOP_LEVEL_KEYS = (
    *TOP_LEVEL_ONLY_KEYS,
    *get_wire_keys(ExperimentStage)[1:],
    "agent",
    "stage",
    "published",
)
# A bare domain trains as `doo learn` does, and may need few episodes, so it is tested more often.
DEFAULT_DOMAIN_STAGE = ExperimentStage(
    "training", training="explore", test_after="change", train_steps=1_000
)


def find_experiment_file(file: FilePath) -> Path:
    """The path of an experiment or domain file. The working directory is searched first."""
    name = os.fspath(file)
    directories = (
        [Path()]
        if os.path.dirname(name)
        else [Path(), SHIPPED_EXPERIMENTS, SHIPPED_DOMAINS_DIRECTORY]
    )
    for directory in directories:
        for path in (directory / name, directory / f"{name}.toml", directory / f"{name}.doo"):
            if os.path.exists(path) and not os.path.isdir(path):
                return path
    if name.endswith(".doo"):
        return loading.find_domain_file(name)
    shipped = sorted(path.stem for path in SHIPPED_EXPERIMENTS.glob("*.toml"))
    hint = format_suggestion(name, shipped) or f"give a .toml or .doo file, or {', '.join(shipped)}"
    raise UsageError(f"there is no experiment {name}; {hint}")


def read_experiment(
    source: Domain | FilePath, environment: Mapping[str, Any] | None = None
) -> ExperimentDefinition:
    """`environment` holds the fields of an external environment, as defaults for each stage."""
    environment = environment or {}
    default_stage = replace(DEFAULT_DOMAIN_STAGE, **environment)
    if isinstance(source, Domain):
        return _build_default_experiment(source, default_stage)
    path = find_experiment_file(source)
    if loading.is_pddl_path(path):
        raise UsageError(f"an experiment needs a .doo file: convert {path} with `doo import`")
    if path.suffix.lower() == ".doo":
        return _build_default_experiment(
            loading.load(path if os.path.dirname(source) else path.name), default_stage
        )
    root_table = read_table(read_text(path, limits.EXPERIMENT_FILE_BYTES), str(path))
    root_table.check_keys(TOP_LEVEL_KEYS)
    domain = _load_domain(root_table, path.parent)
    base_stage = _read_stage(root_table, ExperimentStage("training", **environment), domain)
    agents = [
        _read_agent(table, domain)
        for table in _read_named_tables(root_table, "agent", get_wire_keys(AgentSettings))
    ]
    stages = [
        _read_stage(table, _set_stage_domain(table, base_stage, path.parent), domain)
        for table in _read_named_tables(root_table, "stage", get_wire_keys(ExperimentStage))
    ]
    published = [
        PublishedResult(
            table.get_label("name"), table.get_integer("steps", None, 1, limits.INTEGER)
        )
        for table in _read_named_tables(root_table, "published", get_wire_keys(PublishedResult))
    ]
    stages = stages or [base_stage]
    if not agents and domain.is_relational:
        agents = [LIFTED_AGENT]
    elif not agents and domain.discovers_predicates:
        agents = [DISCOVERING_AGENT]
    agents = agents or list(DEFAULT_AGENTS[1:] if any(s.env for s in stages) else DEFAULT_AGENTS)
    has_user_agent = any(agent.factory for agent in agents)
    default_runs = DEFAULT_RUN_COUNT if has_user_agent else _choose_run_count(domain, stages)
    runs = root_table.get_integer("runs", default_runs, 1, limits.EXPERIMENT_ROWS)
    seed, title = (
        root_table.get_value("seed", int, 0),
        root_table.get_label("title", domain.name[:80]),
    )
    parts = tuple(agents), tuple(stages), tuple(published)
    return ExperimentDefinition(path.stem, title, domain, runs, seed, *parts)


def _build_default_experiment(domain: Domain, stage: ExperimentStage) -> ExperimentDefinition:
    from doo.interpreter.experiments.propositional import can_ground

    agents: tuple[AgentSettings, ...] = DEFAULT_AGENTS[1:]
    if domain.is_relational:
        agents = (LIFTED_AGENT,)
    elif domain.discovers_predicates:
        agents = (DISCOVERING_AGENT,)
    elif stage.env is None:
        train, test = select_problems(domain, stage, learn_rewards=False)
        agents = DEFAULT_AGENTS if can_ground(domain, train + test) else agents
    name, run_count = Path(domain.file).stem.strip("<>"), _choose_run_count(domain, [stage])
    return ExperimentDefinition(name, domain.name, domain, run_count, 0, agents, (stage,))


def _choose_run_count(domain: Domain, stages: list[ExperimentStage]) -> int:
    """doo's agents are deterministic, so runs differ only if a problem is random."""
    if any(stage.env for stage in stages):
        return DEFAULT_RUN_COUNT
    groups = (
        group
        for stage in stages
        for group in select_problems(get_stage_domain(domain, stage), stage, learn_rewards=True)
    )
    return (
        DEFAULT_RUN_COUNT if any(problem.is_random for group in groups for problem in group) else 1
    )


def _load_domain(root_table: TomlTable, directory: Path) -> Domain:
    name = root_table.get_value("domain", str)
    local_paths = [
        path for path in (directory / name, directory / f"{name}.doo") if os.path.isfile(path)
    ]
    shipped = [
        path for path in SHIPPED_DOMAINS_DIRECTORY.glob("*.doo") if name in (path.name, path.stem)
    ]
    if not local_paths + shipped:
        file_names = [
            path.name
            for search_directory in (directory, SHIPPED_DOMAINS_DIRECTORY)
            for path in search_directory.glob("*.doo")
        ]
        hint = (
            format_suggestion(name, file_names)
            or "a relative path starts at the directory of this file"
        )
        raise root_table.build_error("domain", "bad-setting", f"there is no domain {name}", hint)
    return loading.load((local_paths + shipped)[0])


def _read_named_tables(root_table: TomlTable, key: str, fields: tuple[str, ...]) -> list[TomlTable]:
    tables, seen_names = root_table.get_tables(key, limits.EXPERIMENT_LINES), set()
    for table in tables:
        table.check_keys(fields, top_level_keys=TOP_LEVEL_KEYS)
        if (name := table.get_label("name")) in seen_names:
            raise table.build_error(
                "name", "duplicate", f"an earlier [[{key}]] is also named {name}"
            )
        seen_names.add(name)
    return tables


def _read_agent(table: TomlTable, domain: Domain) -> AgentSettings:
    agent = AgentSettings(
        table.get_label("name"),
        table.get_choice("representation", "deictic", ("deictic", "propositional", "tabular")),
        table.get_choice("predictor", "exact", list(PREDICTORS)),
        table.get_value("transfer", bool, False),
        table.get_value("learn_rewards", bool, False),
        discover=table.get_value("discover", bool, False),
        factory=_read_reference(table, "factory"),
        options=table.get_mapping("options") or {},
    )
    if "options" in table.values and not agent.factory:
        raise table.build_error("options", "bad-setting", "`options` requires `factory`")
    for key in ("representation", "predictor", "learn_rewards", "discover"):
        if agent.factory and key in table.values:
            message = f"an agent with a `factory` has no `{key}`; pass its arguments in `options`"
            raise table.build_error(key, "bad-setting", message)
    if agent.transfer and agent.representation != "deictic":
        raise table.build_error(
            "transfer", "bad-setting", "only a deictic agent can transfer its model"
        )
    for key in ("predictor", "learn_rewards"):
        if agent.representation == "tabular" and key in table.values:
            message = f"a tabular agent has no `{key}`: it remembers each step and its reward"
            raise table.build_error(key, "bad-setting", message)
    if agent.representation == "deictic" and not agent.factory:
        return replace(agent, discover=agent.discover or domain.discovers_predicates)
    if agent.discover:
        message = "only a deictic agent can discover predicates"
        raise table.build_error("discover", "bad-setting", message)
    return agent


def _set_stage_domain(table: TomlTable, base: ExperimentStage, directory: Path) -> ExperimentStage:
    """The top-level `train` and `test` name problems of the top-level domain, so they are reset."""
    if "domain" not in table.values:
        return base
    (file, text), *imports = _load_domain(table, directory).sources.items()
    return replace(base, train=(), test=(), domain_sources=((Path(file).name, text), *imports))


def _read_stage(table: TomlTable, base: ExperimentStage, domain: Domain) -> ExperimentStage:
    domain = get_stage_domain(domain, base)
    return ExperimentStage(
        table.get_label("name", base.name),
        _read_problem_names(table, "train", base.train, domain),
        _read_problem_names(table, "test", base.test, domain),
        table.get_integer("episodes", base.episodes, 0, limits.EXPERIMENT_ROWS),
        table.get_integer("tests", base.tests, 1, limits.EXPERIMENT_TESTS),
        table.get_integer("train_steps", base.train_steps, 1, limits.PLAN_STEPS),
        table.get_integer("test_steps", base.test_steps, 1, limits.PLAN_STEPS),
        table.get_choice("training", base.training, ("pursue", "explore")),
        table.get_choice("test_after", base.test_after, ("episode", "change")),
        table.get_value("stop_when_optimal", bool, base.stop_when_optimal),
        table.get_integer("search_megabytes", base.search_memory_limit_mb, 1, limits.INTEGER),
        base.domain_sources,
        **_read_environment(table, base),
    )


def _read_environment(table: TomlTable, base: ExperimentStage) -> dict[str, Any]:
    """The environment fields of a stage. `env` is an import path, or else a Gymnasium id."""
    env = table.get_value("env", str) if "env" in table.values else base.env
    if "env" in table.values and IMPORT_PATH_PATTERN.fullmatch(str(env)):
        env = _read_reference(table, "env")
    for key in ("train", "test") if env else ():
        if key in table.values:
            message = f"`{key}` names problems, and with `env` the episodes come from its resets"
            raise table.build_error(key, "bad-setting", message)
    return {
        "env": env or None,
        "env_options": table.get_mapping("env_options") or base.env_options,
        "to_objects": _read_reference(table, "to_objects") or base.to_objects,
        "actions": table.get_mapping("actions") or base.actions,
    }


def _read_reference(table: TomlTable, key: str) -> CodeReference | None:
    if key not in table.values:
        return None
    path = table.get_value(key, str)
    try:
        return create_import_reference(path, Path(table.spans[()].file).parent)
    except DooError as error:
        raise table.build_error(key, "bad-setting", str(error)) from None


def _read_problem_names(
    table: TomlTable, key: str, default: tuple[str, ...], domain: Domain
) -> tuple[str, ...]:
    try:
        return tuple(domain.get_problem(name).name for name in table.get_names(key, default))
    except UsageError as error:
        raise table.build_error(key, "bad-setting", str(error)) from None
