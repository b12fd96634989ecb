"""`doo.make_env` and `doo.make_vec_env`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any

from gymnasium.vector import AutoresetMode

from doo.dsl.ir.domain import Domain
from doo.dsl.ir.problems import Problem
from doo.dsl.support.arguments import build_argument_error, check_integer, check_path
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath
from doo.interpreter.api.inputs import (
    check_model,
    resolve_domain,
    resolve_model,
    select_problems,
)
from doo.interpreter.environments.common import METADATA
from doo.interpreter.environments.configuration import BaseTemplate, EnvironmentTemplate
from doo.interpreter.environments.observations import ObservationKind
from doo.interpreter.environments.problem_analysis import is_valid_for_domain
from doo.interpreter.environments.registration import (
    build_spec,
    register_shipped_domains,
)
from doo.interpreter.environments.relational.environments import RelationalEnv, RelationalVectorEnv
from doo.interpreter.environments.relational.template import RelationalTemplate
from doo.interpreter.environments.single import Env
from doo.interpreter.environments.vector import VectorEnv
from doo.interpreter.learning.model import Model

ProblemArgument = FilePath | Problem | Mapping[str, object]  # a mapping holds plain-data objects
ProblemSelection = ProblemArgument | Sequence[ProblemArgument] | None
LevelFiles = FilePath | Sequence[FilePath] | None

register_shipped_domains()  # Gymnasium is loaded now, whether or not it was at `import doo`


def make_env(
    file: Domain | FilePath,
    problem: ProblemSelection = None,
    *,
    levels: LevelFiles = None,
    level: int | None = None,
    model: Model | FilePath | None = None,
    observation: ObservationKind = "objects",
    classes: Sequence[str] | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
) -> Env:
    """A Gymnasium environment that follows a domain's rules, or those that `model` has learned.

    Each reset draws from `problem`, from one of a list of problems, from one of the levels of
    some files, or else from one of the training problems. `classes` chooses what is observed.
    """
    options = dict(locals())
    step_limit = _check_step_limit(max_episode_steps)
    template = _build_template(file, problem, levels, level, model, observation, classes)
    env = (RelationalEnv if template.domain.is_relational else Env)(
        template, step_limit, render_mode
    )
    env.spec = build_spec(env.domain.name, options, step_limit)
    return env


# `gymnasium.make` reads the render modes from its entry point, to offer "rgb_array_list".
make_env.metadata = METADATA  # type: ignore[attr-defined]


def make_vec_env(
    file: Domain | FilePath,
    num_envs: int = 1,
    problem: ProblemSelection = None,
    *,
    levels: LevelFiles = None,
    level: int | None = None,
    model: Model | FilePath | None = None,
    observation: ObservationKind = "objects",
    classes: Sequence[str] | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
) -> VectorEnv:
    """`num_envs` environments of `make_env`, as one Gymnasium vector environment."""
    options = dict(locals())
    env_count, step_limit = (
        check_integer("num_envs", num_envs, 1),
        _check_step_limit(max_episode_steps),
    )
    try:
        mode = AutoresetMode(autoreset_mode)
    except ValueError:
        modes = ", ".join(candidate.value for candidate in AutoresetMode)
        raise build_argument_error("autoreset_mode", autoreset_mode, f"one of {modes}") from None
    # `make_env` has no such parameter, and builds the members of a `SyncVectorEnv` from the spec.
    options["autoreset_mode"] = None if mode is AutoresetMode.NEXT_STEP else mode.value
    template = _build_template(file, problem, levels, level, model, observation, classes)
    env_type = RelationalVectorEnv if template.domain.is_relational else VectorEnv
    env = env_type(template, env_count, step_limit, render_mode, mode)
    env.spec = build_spec(env.domain.name, options, step_limit)
    return env


def _build_template(
    file: Domain | FilePath,
    problem: ProblemSelection,
    levels: LevelFiles,
    level: int | None,
    model: Model | FilePath | None,
    observation: ObservationKind,
    classes: Sequence[str] | None,
) -> BaseTemplate:
    if not isinstance(file, Domain):
        check_path("file", file)
    domain = resolve_domain(file)
    learned_model = None if model is None else resolve_model(model, domain)
    domain = learned_model.domain if learned_model else domain  # a discovered model extends it
    problems = _select_problems(domain, problem, levels, level)
    check_model(learned_model, problems)
    class_names = None if classes is None else _to_list("classes", classes, str)
    # A copy, so that further training of the model does not change the environment.
    snapshot = None if learned_model is None else learned_model.copy_for_training()
    template_type = RelationalTemplate if domain.is_relational else EnvironmentTemplate
    return template_type(domain, problems, snapshot, observation, class_names)


def _select_problems(
    domain: Domain, problem: ProblemSelection, levels: LevelFiles, level: int | None
) -> list[Problem]:
    training_problems = [candidate for candidate in domain.problems if candidate.role == "train"]
    if training_problems and problem is None and levels is None and level is None:
        return training_problems
    level_number = None if level is None else check_integer("level", level, 1)
    problems = [
        selected
        for item in _to_list("problem", problem, Problem | Mapping | PathLike)
        for file in _to_list("levels", levels, PathLike)
        for selected in select_problems(domain, item, file, level_number)
    ]
    for item in problems if levels is None else ():
        if item not in domain.problems and not is_valid_for_domain(item, domain):
            raise UsageError(f"the problem {item.name} is not one of {domain.file}; give its name")
    return problems


def _to_list(name: str, value: Any, item_type: Any) -> Sequence[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    if value is not None and not (
        values and all(isinstance(item, (str, item_type)) for item in values)
    ):
        raise build_argument_error(name, value, "a name or a list of names")
    return values


def _check_step_limit(max_episode_steps: int | None) -> int | None:
    """-1 is Gymnasium's value for disabling a registered step limit."""
    if max_episode_steps is None or (
        isinstance(max_episode_steps, Integral) and max_episode_steps == -1
    ):
        return None
    return check_integer("max_episode_steps", max_episode_steps, 1)
