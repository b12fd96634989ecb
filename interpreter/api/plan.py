"""`doo.plan`: chooses problems, plans on each, and replays every plan under the true rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from threading import Event
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.support.arguments import (
    check_integer,
    check_positive_number,
    check_type,
)
from doo.dsl.support.files import FilePath
from doo.interpreter.api.inputs import resolve_domain, resolve_model, select_problems
from doo.interpreter.learning.model_tables import get_transition_model
from doo.interpreter.planning.planner import Plan, Planner
from doo.interpreter.planning.search_limits import (
    SearchLimitError,
    SearchLimits,
    count_usable_cores,
    get_default_memory_limit,
)
from doo.interpreter.simulation.replay import verify_plan
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel, build_true_model

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model

INTERRUPTED = "the search was interrupted"


def plan(
    domain: Domain | FilePath,
    problem: str | Problem | Mapping[str, object] | None = None,
    *,
    levels: FilePath | None = None,
    level: int | None = None,
    model: Model | FilePath | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    jobs: int | None = None,
    first: bool = False,
) -> list[Plan]:
    """A best plan for one problem, for each level of a file, or else for each test problem.

    The limits are for each search, in seconds and megabytes. `jobs` searches run at once.
    At a limit or Ctrl-C, the best plan so far is returned. `first` stops at the first plan.
    """
    seed = check_integer("seed", seed)
    if time_limit is not None:
        time_limit = check_positive_number("time_limit", time_limit)
    if memory_limit is not None:
        memory_limit = check_positive_number("memory_limit", memory_limit)
    if jobs is not None:
        jobs = check_integer("jobs", jobs, minimum=1)
    check_type("first", first, bool, "True or False")
    domain = resolve_domain(domain)
    problems = select_problems(domain, problem, levels, level)
    learned = None if model is None else resolve_model(model, domain)
    plans: list[Plan] = []
    try:
        plans += solve_problems(
            domain, problems, learned, seed, time_limit, memory_limit, jobs, first=first
        )
    except KeyboardInterrupt:
        if not any(found.status == "feasible" and found.reason == INTERRUPTED for found in plans):
            raise
    return plans


def solve_problems(
    domain: Domain,
    problems: Sequence[Problem],
    model: Model | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    jobs: int | None = None,
    progress: Callable[[Planner, int], None] | None = None,
    first: bool = False,
) -> Iterator[Plan]:
    """Yield plans in the problems' order. Searches run native code, so threads use every core.

    After Ctrl-C, yield a partial plan for each remaining problem, then raise KeyboardInterrupt.
    """
    jobs = max(1, min(jobs or count_usable_cores(), len(problems)))
    memory_limit_mb = get_default_memory_limit(jobs) if memory_limit is None else memory_limit
    true_model = build_true_model(domain) if domain.has_rules or model is None else None
    stopped = Event()

    def solve_problem(problem: Problem) -> Plan:
        def report_progress(state_count: int) -> None:
            if stopped.is_set():
                raise SearchLimitError(INTERRUPTED)
            if progress and planners:
                progress(planners[0], state_count)

        if stopped.is_set():
            return Plan(problem.name, "limit", reason=INTERRUPTED)
        objects = problem.sample_objects(Random(seed))
        transition_model = _get_planning_model(domain, model, objects)
        start = State(transition_model.compiled_domain, objects)
        limits = SearchLimits(time_limit, memory_limit_mb, progress=report_progress)
        planners = [Planner(transition_model, start, limits, problem.name, first)]
        try:
            found = planners[0].find_plan()
        except KeyboardInterrupt:
            stopped.set()
            found = planners[0].build_partial_plan(INTERRUPTED)
        finally:
            planners.clear()  # a reference cycle through `limits` would keep the search's memory
        if model and model.is_lifted:
            from doo.interpreter.validation.lifted_check import check_lifted_plan

            return check_lifted_plan(found, model, problem, start)
        if true_model and found.reaches_goal:
            verify_plan(found.steps, start, transition_model, true_model, problem)
        if true_model and model:
            from doo.interpreter.validation.model_check import check_plan_claims

            return check_plan_claims(found, model, transition_model, problem, start, limits)
        return found

    if jobs == 1:
        yield from map(solve_problem, problems)
    else:
        yield from _map_in_threads(solve_problem, problems, jobs, stopped)
    if stopped.is_set():
        raise KeyboardInterrupt


def _get_planning_model(domain: Domain, model: Model | None, start: Objects) -> TransitionModel:
    """A lifted model has a table for each goal."""
    if model is None or not model.is_lifted:
        return get_transition_model(domain, model)
    from doo.interpreter.learning.lifted.model import LiftedModel

    assert isinstance(model, LiftedModel) and isinstance(start, RelationalObjects)
    return model.build_planning_model(start.goal)


def _map_in_threads(
    solve_problem: Callable[[Problem], Plan], problems: Sequence[Problem], jobs: int, stopped: Event
) -> Iterator[Plan]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(jobs)
    try:
        for future in [pool.submit(solve_problem, problem) for problem in problems]:
            try:
                future.exception()
            except KeyboardInterrupt:
                stopped.set()
            yield future.result()
    except BaseException:
        stopped.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
