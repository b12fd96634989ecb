"""`doo plan`"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from random import Random
from textwrap import fill
from typing import TYPE_CHECKING

import click

from doo.cli import common
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import InvalidFileError

if TYPE_CHECKING:
    from doo.dsl.ir.domain import Domain
    from doo.dsl.ir.problems import Problem
    from doo.interpreter.formats.plan_files import PlanEntry
    from doo.interpreter.learning.model import Model
    from doo.interpreter.planning.planner import Plan, Planner
    from doo.interpreter.simulation.transition_model import TransitionModel


@click.command("plan")
@click.argument("file")
@common.problem_option
@common.levels_option
@common.level_option
@common.model_option
@common.seed_option
@click.option(
    "--time-limit", metavar="S", type=common.POSITIVE_NUMBER, help="Seconds for each problem."
)
@click.option(
    "--memory-limit",
    metavar="MB",
    type=common.POSITIVE_NUMBER,
    help="For each search. By default 2048, and at most half the machine's for all together.",
)
@click.option("--jobs", metavar="N", type=click.IntRange(min=1), help="By default, one a core.")
@click.option("--first", is_flag=True, help="Stop at the first plan, which may not be the best.")
@click.option("--lurd", is_flag=True, help="Print moves as the letters l, u, r and d.")
@click.option("--check", metavar="PLAN", help="Replay a plan file instead of searching.")
@common.json_option
def plan_problems(
    file: str,
    problem: str | None,
    levels: str | None,
    level: int | None,
    model: str | None,
    seed: int,
    time_limit: float | None,
    memory_limit: float | None,
    jobs: int | None,
    first: bool,
    lurd: bool,
    check: str | None,
    as_json: bool,
) -> int:
    """Find the plan with the best reward for each test problem in FILE.

    At a limit or Ctrl-C, prints the best plan so far. Exits 1 unless every problem has a plan.
    """
    from doo.interpreter.api.inputs import resolve_model, select_problems
    from doo.interpreter.api.plan import solve_problems
    from doo.interpreter.learning.model_tables import get_transition_model

    domain = common.load_domain(file)
    problems = select_problems(domain, problem, levels, level)
    learned = None if model is None else resolve_model(model, domain)
    discovery_keys = {}
    if learned and learned.discovery:
        discovery_keys = {"guarantee": learned.guarantee}
        common.print_notice(f"{model} is discovered: the simplest model that fits, and not KWIK")
    if check is not None:
        named = domain.problems if problem is None and levels is None else problems
        pairs = _match_plans(check, problems, named)
        return max(
            [
                _check_plan(entry, current, domain, learned, seed, as_json)
                for current, entry in pairs
            ]
        )

    statuses, searching = Counter[str](), ["compiling"]

    def report_progress(planner: Planner, state_count: int) -> None:
        done = f"{statuses.total():,} of {len(problems):,} done; " if len(problems) > 1 else ""
        searching[0] = f"{done}{planner.name}: {format_count(state_count, 'state')}"
        if (reward := planner.search.reward) is not None:
            searching[0] += f", best reward {reward:.10g}"
        if (bound := planner.search.get_reward_bound()) is not None:
            searching[0] += f", bound {bound:.10g}"

    plans = solve_problems(
        domain, problems, learned, seed, time_limit, memory_limit, jobs, report_progress, first
    )
    with common.show_progress(lambda: searching[0]) as print_result:
        for current, plan in zip(problems, plans, strict=True):
            statuses[plan.status] += 1
            letters = (
                _format_lurd(get_transition_model(domain, learned), current, seed, plan)
                if lurd
                else None
            )
            if as_json:
                lurd_keys = {"lurd": letters} if lurd else {}
                print_result(json.dumps(plan.to_json() | lurd_keys | discovery_keys))
            elif isinstance(domain, ImportedDomain):
                print_result(_format_competition_plan(domain, current, plan))
            else:
                print_result(
                    "\n".join(filter(None, [format_summary(plan), _format_steps(plan, letters)]))
                )
    if len(problems) > 1 and not as_json:
        common.print_text(", ".join(f"{count:,} {status}" for status, count in statuses.items()))
    return int(statuses["solved"] + statuses["feasible"] < len(problems))


def format_summary(plan: Plan) -> str:
    if not plan.reaches_goal:
        return f"{plan.problem}: {plan.status}: {plan.reason}"
    steps = format_count(len(plan.steps), "step")
    text = f"{plan.problem}: {plan.status} in {steps}, reward {plan.reward:.10g}"
    if plan.status == "feasible":
        bound = "" if plan.reward_bound is None else f" (bound {plan.reward_bound:.10g})"
        text += f", not proved best{bound}"
    return f"{text}; {plan.reason}" if plan.reason else text


def _format_steps(plan: Plan, letters: str | None) -> str:
    if letters is not None:
        return letters and f"  {letters}"
    names = " ".join(name.replace(" ", "") for name in plan.actions)
    return fill(
        names,
        100,
        initial_indent="  ",
        subsequent_indent="  ",
        break_on_hyphens=False,
        break_long_words=False,
    )


def _format_competition_plan(domain: Domain, problem: Problem, plan: Plan) -> str:
    """The summary is a comment, so that the output is a plan file for any validator."""
    from doo.interpreter.formats.pddl.plans import PddlStepCodec

    codec = PddlStepCodec(domain, problem.sample_objects(Random(0)))
    lines = [f"; {line}" for line in format_summary(plan).splitlines()]
    if plan.reward is not None and plan.reaches_goal:
        lines += [*map(codec.format_step, plan.steps), f"; cost = {abs(plan.reward):.10g}"]
    return "\n".join(lines)


def _format_lurd(transition_model: TransitionModel, problem: Problem, seed: int, plan: Plan) -> str:
    from doo.interpreter.formats.plan_files import format_lurd
    from doo.interpreter.simulation.replay import collect_states
    from doo.interpreter.simulation.state import State

    start = State(transition_model.compiled_domain, problem.sample_objects(Random(seed)))
    return format_lurd(
        transition_model.domain, collect_states(transition_model, start, plan.steps), plan.steps
    )


def _match_plans(
    path: str, problems: Sequence[Problem], candidates: Sequence[Problem]
) -> list[tuple[Problem, PlanEntry]]:
    """Pair each plan with the candidate that it names, or else with the only one of `problems`."""
    from doo.interpreter.formats.plan_files import read_plan_entries, select_plan_entry

    entries = read_plan_entries(path)
    by_name = {problem.name: problem for problem in candidates}
    if all(entry.problem in by_name for entry in entries):
        return [(by_name[str(entry.problem)], entry) for entry in entries]
    if len(problems) > 1:
        options = f"{format_parameter('problem')} or {format_parameter('level')}"
        raise UsageError(f"a plan is for one problem: choose it with {options}")
    return [(problems[0], select_plan_entry(entries, problems[0].name))]


def _check_plan(
    entry: PlanEntry,
    problem: Problem,
    domain: Domain,
    model: Model | None,
    seed: int,
    as_json: bool,
) -> int:
    from doo.interpreter.api.inputs import check_model
    from doo.interpreter.learning.model_tables import get_transition_model
    from doo.interpreter.simulation.replay import PlanCheckResult, check_plan
    from doo.interpreter.simulation.state import State

    transition_model = get_transition_model(domain, model)
    objects = problem.sample_objects(Random(seed))
    start = State(transition_model.compiled_domain, objects)
    try:
        steps = entry.parse_steps(domain, objects)
        check_model(model, [problem], seed, [action for action, _ in steps])
        replayed = check_plan(steps, start, transition_model, entry.span)
    except InvalidFileError as error:
        if entry.status in ("solved", "feasible"):
            raise
        replayed = PlanCheckResult(0, 0, [], error.diagnostics[0])  # check the other plans too
    length, reward, no_op_steps, failure = replayed
    if as_json:
        fields = {"problem": problem.name, "valid": not failure, "length": length, "reward": reward}
        common.print_json(
            fields | {"idle": no_op_steps, "diagnostics": [failure.to_json()] if failure else []}
        )
    elif failure:
        common.print_text(str(failure))
    else:
        count = format_count(length, "step")
        common.print_text(
            f"{problem.name}: the plan reaches the goal in {count}, reward {reward:.10g}"
        )
    return int(bool(failure))
