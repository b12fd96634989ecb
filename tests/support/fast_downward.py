"""Solves PDDL exports with Fast Downward."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from doo.interpreter.formats.pddl.exporting import build_pddl_export
from doo.interpreter.formats.plan_files import read_plan
from support import reference

DRIVER = Path(find_spec("up_fast_downward").origin).parent / "downward" / "fast-downward.py"
UNSOLVABLE_EXIT_CODES = (10, 11)


def find_optimal_cost(directory, domain_text, problem_text, search="astar(blind())"):
    """Return the cost of the plan that the planner writes to sas_plan, or None if unsolvable."""
    (directory / "domain.pddl").write_text(domain_text, encoding="ascii")
    (directory / "problem.pddl").write_text(problem_text, encoding="ascii")
    arguments = [sys.executable, DRIVER, "domain.pddl", "problem.pddl", "--search", search]
    result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, timeout=120)
    if result.returncode in UNSOLVABLE_EXIT_CODES:
        return None
    assert result.returncode == 0, result.stdout + result.stderr
    return int((directory / "sas_plan").read_text().split("; cost = ")[1].split()[0])


def compute_planner_reward(directory, domain, objects, search="astar(blind())", **options):
    """Return the reward of the planner's plan, verified by replay, or None if unsolvable."""
    exported = build_pddl_export(domain, objects, **options)
    if (cost := find_optimal_cost(directory, exported.domain, exported.problem, search)) is None:
        return None
    total, ending = 0, reference.get_ending(domain, objects)
    for action, _ in read_plan(directory / "sas_plan", domain):
        assert ending is None
        objects, reward, ending = reference.step(domain, objects, action)
        total += reward
    assert (ending, total) == ("goal", exported.compute_reward(cost))
    return total
