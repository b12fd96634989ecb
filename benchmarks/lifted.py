"""Lifted learning on AMLGym's 21 domains: from its traces, and by acting."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from measuring import Row

import doo
from doo.dsl.ir.domain import Domain
from doo.dsl.ir.relational import bind_action
from doo.dsl.pddl.loading import load_problem
from doo.interpreter.api.plan import solve_problems
from doo.interpreter.planning.planner import Plan
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import build_true_model

TIME_LIMIT = 60  # seconds for each test problem, as in AMLGym
# Actions until convergence, from Lamanna et al., "Online Learning of Action Models for PDDL
# Planning" (IJCAI 2021). Its problems are not the ones that AMLGym ships.
OLAM_ACTION_COUNTS = {
    "grippers": 11,
    "ferry": 15,
    "blocksworld": 20,
    "miconic": 22,
    "sokoban": 205,
    "barman": 781,
}


def measure_rows() -> Iterator[Row]:
    with TemporaryDirectory() as directory:
        root = install_amlgym(Path(directory))
        solved_total = false_total = 0
        for traces in sorted((root / "trajectories/learning").iterdir()):
            solved_count, false_count = evaluate_traces(root, traces.name, Path(directory))
            solved_total, false_total = solved_total + solved_count, false_total + false_count
            yield Row(f"{traces.name}, from traces", f"{solved_count} solved, {false_count} false")
        ours = f"{solved_total} solved, {false_total} false"
        yield Row("All 210 test problems, from traces", ours, "SAM 161 solved, 0 false")
        for name, peer_count in OLAM_ACTION_COUNTS.items():
            yield Row(f"{name}, by acting", evaluate_acting(root, name), f"OLAM {peer_count}")


def install_amlgym(directory: Path) -> Path:
    """Return AMLGym's `benchmarks` directory. DOO_AMLGYM names an existing copy."""
    if existing := os.environ.get("DOO_AMLGYM"):
        return Path(existing)
    options = ["--quiet", "--no-deps", "--no-compile", "--target", directory]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "amlgym==1.0.14"], check=True)
    return directory / "amlgym/benchmarks"


def evaluate_traces(root: Path, name: str, directory: Path) -> tuple[int, int]:
    """Learn from a domain file without preconditions and effects. Count true and false plans."""
    true_file, empty_file = root / f"domains/{name}.pddl", directory / f"{name}.pddl"
    empty_file.write_text(remove_action_bodies(true_file.read_text()))
    domain, true_domain = doo.load(empty_file), doo.load(true_file)
    assert not domain.has_rules
    traces = sorted((root / "trajectories/learning" / name).iterdir())
    model = doo.learn(domain, traces=traces).model
    outcomes = []
    for file in sorted((root / "problems/solving" / name).iterdir()):
        problems = [load_problem(domain, file)]
        (plan,) = solve_problems(domain, problems, model, time_limit=TIME_LIMIT, first=True)
        if plan.reaches_goal:
            outcomes.append(is_valid_plan(true_domain, file, plan))
    return outcomes.count(True), outcomes.count(False)


def remove_action_bodies(text: str) -> str:
    text, kept, position = re.sub(";.*", "", text), "", 0
    for keyword in re.finditer(r":(precondition|effect)\s*", text, re.IGNORECASE):
        kept += f"{text[position : keyword.end()]}(and)"
        position = keyword.end() + 1
        while (body := text[keyword.end() : position]).count("(") > body.count(")"):
            position += 1
    return kept + text[position:]


def is_valid_plan(true_domain: Domain, file: Path, plan: Plan) -> bool:
    objects = load_problem(true_domain, file).sample_objects(Random(0))
    simulator = Simulator(build_true_model(true_domain), objects)
    for step in plan.steps:
        action = bind_action(true_domain.actions[step.index], step.objects, objects.names)
        if not simulator.is_applicable(action):
            return False
        simulator.step(action)
    return simulator.check_termination() == "goal"


def evaluate_acting(root: Path, name: str) -> str:
    """Count every action, failed or not, until no unknown step is found in any training problem."""
    domain = doo.load(root / f"domains/{name}.pddl")
    result = doo.learn(domain, train=sorted((root / "problems/learning" / name).iterdir()))
    assert not result.model.list_space_notes()  # so nothing was taken from the rules
    files = sorted((root / "problems/solving" / name).iterdir())
    problems = [load_problem(domain, file) for file in files]
    plans = solve_problems(domain, problems, result.model, time_limit=TIME_LIMIT, first=True)
    solved_count = sum(plan.reaches_goal for plan in plans)
    return f"{result.steps} actions, {solved_count} of {len(problems)} tests solved"
