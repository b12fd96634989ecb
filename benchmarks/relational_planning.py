"""First plans beside Fast Downward's `lama-first`, and AMLGym's test problems."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from classical_problems import generate_blocksworld, generate_gripper, generate_miconic
from lifted import TIME_LIMIT, install_amlgym
from measuring import DOO, Row, Run, measure_median_run, run_process
from planners import plan_length

PROBLEMS = {
    **{f"Blocksworld, {n} blocks": generate_blocksworld(n, seed=2) for n in (20, 50, 100)},
    **{f"Gripper, {n} balls": generate_gripper(n) for n in (100, 500)},
    **{f"Miconic, 110 passengers, {n} floors": generate_miconic(110, n, seed=2) for n in (60, 220)},
}
PEER_REPEAT_SECONDS = 5  # a slower run of the peer is not repeated


def measure_rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        yield from compare_first_plans(Path(name))
        yield solve_amlgym(install_amlgym(Path(name)))


def compare_first_plans(directory: Path) -> Iterator[Row]:
    if not (spec := find_spec("up_fast_downward")):
        sys.exit("up_fast_downward is missing: install the `peers` extra")
    driver = Path(str(spec.origin)).parent / "downward/fast-downward.py"
    files = directory / "domain.pddl", directory / "problem.pddl"

    def run_peer() -> Run:
        command = [sys.executable, driver, "--alias", "lama-first", *files]
        return run_process(command, directory=directory, limit=TIME_LIMIT)

    for work, texts in PROBLEMS.items():
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        run_first_plan(*files)  # fills the cache
        ours, peer = measure_median_run(lambda: run_first_plan(*files)), run_peer()
        if not is_valid_plan(*files, ours.output):
            raise RuntimeError(f"the validator rejects the plan for {work}")
        if peer.seconds < PEER_REPEAT_SECONDS:
            peer = measure_median_run(run_peer)
        length = plan_length(peer)
        peer_text = f"{peer}, {length} steps" if length else f"no plan in {TIME_LIMIT} s"
        ours_text = f"{ours}, {len(list_steps(ours.output))} steps"
        ratio = peer.seconds / ours.seconds if length else None
        yield Row(work, ours_text, f"lama-first {peer_text}", ratio)


def solve_amlgym(root: Path) -> Row:
    seconds, problems = [], sorted((root / "problems/solving").glob("*/*.pddl"))
    for problem in problems:
        domain = root / f"domains/{problem.parent.name}.pddl"
        run = run_first_plan(domain, problem)
        if not run.status and is_valid_plan(domain, problem, run.output):
            seconds.append(run.seconds)
    times = f"{sum(seconds):.0f} s in all, at most {max(seconds):.1f} s"
    return Row(f"AMLGym's {len(problems)} test problems", f"{len(seconds)} valid plans, {times}")


def run_first_plan(domain: Path, problem: Path) -> Run:
    return run_process([DOO, "plan", domain, "--problem", problem, "--first"], limit=TIME_LIMIT)


def list_steps(output: str) -> list[str]:
    return re.findall(r"^\(.*\)$", output, re.MULTILINE)


def is_valid_plan(domain: Path, problem: Path, output: str) -> bool:
    """Ask the validator of unified-planning."""
    from unified_planning.engines import SequentialPlanValidator, ValidationResultStatus
    from unified_planning.io import PDDLReader

    reader = PDDLReader()
    task = reader.parse_problem(str(domain), str(problem))
    plan = reader.parse_plan_string(task, "\n".join(list_steps(output)))
    return SequentialPlanValidator().validate(task, plan).status == ValidationResultStatus.VALID
