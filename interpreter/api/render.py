"""`doo.render`: a picture of a problem, or an animation of a plan for it."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.problems import Problem
from doo.dsl.support import file_types
from doo.dsl.support.arguments import (
    build_argument_error,
    check_integer,
    check_path,
    check_positive_number,
    check_type,
)
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath, check_output_path
from doo.dsl.syntax.diagnostics import InvalidFileError, SourceSpan
from doo.interpreter.api.inputs import check_model, resolve_domain, resolve_model, select_problems
from doo.interpreter.api.plan import solve_problems
from doo.interpreter.compiler.compiled_domain import compile_domain
from doo.interpreter.formats.plan_files import read_plan
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.model_tables import get_transition_model
from doo.interpreter.rendering import require_pillow
from doo.interpreter.rendering.viewport import (
    build_initial_view,
)
from doo.interpreter.simulation.replay import check_plan
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

MIN_SPEED, MAX_SPEED = 0.1, 50  # steps a second; viewers slow a faster GIF down


class RenderResult(NamedTuple):
    problem: str
    width: int
    height: int
    steps: int | None  # None for a PNG


def render(
    domain: Domain | FilePath,
    out: FilePath,
    problem: str | Problem | None = None,
    *,
    levels: FilePath | None = None,
    level: int | None = None,
    seed: int = 0,
    model: Model | FilePath | None = None,
    plan: FilePath | None = None,
    square: int | None = None,
    speed: float = 6,
    time_limit: float | None = None,
) -> RenderResult:
    """Write a problem's start as a .png, or a best plan for it as a .gif.

    The problem is by default the first test problem. `plan` is a plan file to animate instead.
    `square` is a square's side in pixels, and `speed` is in steps a second.
    """
    check_type("model", model, Model | str | PathLike | None, "a model or a file path")
    check_path("out", out)
    check_path("plan", plan, optional=True)
    seed, speed = check_integer("seed", seed), check_positive_number("speed", speed)
    level = None if level is None else check_integer("level", level, 1)
    square = None if square is None else check_integer("square", square)
    time_limit = None if time_limit is None else check_positive_number("time_limit", time_limit)
    is_animation = _is_animation(out, uses_plan=model is not None or plan is not None)
    if not MIN_SPEED <= speed <= MAX_SPEED:
        raise build_argument_error(
            "speed", speed, f"from {MIN_SPEED} to {MAX_SPEED} steps a second"
        )
    check_output_path(out, file_types.GIF if is_animation else file_types.PNG)
    require_pillow()
    from doo.interpreter.rendering.image_files import write_animation, write_picture

    domain = resolve_domain(domain)
    selected_problem = select_single_problem(domain, problem, levels, level)
    start, area = build_initial_view(compile_domain(domain), selected_problem, seed)
    if not is_animation:
        return RenderResult(selected_problem.name, *write_picture(out, start, area, square), None)

    learned_model = None if model is None else resolve_model(model, domain)
    transition_model = get_transition_model(domain, learned_model)
    if plan is not None:
        actions = _read_actions(plan, transition_model, start, selected_problem)
        check_model(learned_model, [selected_problem], seed, actions)
    else:
        (best_plan,) = solve_problems(domain, [selected_problem], learned_model, seed, time_limit)
        if not best_plan.reaches_goal:
            cause = f"{best_plan.status}: {best_plan.reason}"
            raise DooError(f"{selected_problem.name} has no plan to animate: {cause}")
        actions = best_plan.steps
    size = write_animation(out, start, area, square, transition_model, actions, speed)
    return RenderResult(selected_problem.name, *size, len(actions))


def select_single_problem(
    domain: Domain, problem: str | Problem | None, levels: FilePath | None, level: int | None
) -> Problem:
    """The named problem, or else the first level or the first test problem."""
    if levels is not None and level is None:
        level = 1
    return select_problems(domain, problem, levels, level)[0]


def _is_animation(out: FilePath, uses_plan: bool) -> bool:
    suffix = Path(out).suffix.lower()
    if suffix not in (".png", ".gif"):
        raise UsageError(f"{out} must end in .png, for a picture, or in .gif, for an animation")
    if uses_plan and suffix == ".png":
        raise UsageError("a .png shows only the start; write a .gif to see a plan")
    return suffix == ".gif"


def _read_actions(
    plan: FilePath, transition_model: TransitionModel, start: State, problem: Problem
) -> Sequence[Action]:
    """The plan need not reach the goal, but each of its steps must be executable."""
    steps = read_plan(plan, transition_model.domain, problem.name, start.get_objects())
    result = check_plan(steps, start, transition_model, SourceSpan(str(plan), 1, 1))
    if result.failure and result.length < len(steps):
        raise InvalidFileError([result.failure])
    return [action for action, _ in steps]
