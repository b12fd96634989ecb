"""Fast Downward and SymK, on a STRIPS encoding of Sokoban that is written to suit them.

Boxes have no names, and only the floor inside the walls is kept.
"""

from __future__ import annotations

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import Run, run_process

from doo.dsl.ir.domain import Objects

BLIND = "up_fast_downward/downward", "astar(blind())"
PATTERNS = "up_fast_downward/downward", "astar(ipdb(max_time=1))"
SYMK = "up_symk/symk", "sym_bd()"
STEPS = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}
DOMAIN = """(define (domain sokoban) (:requirements :strips :typing) (:types square way)
  (:predicates (person ?s - square) (box ?s - square) (free ?s - square)
               (next ?from ?to - square ?w - way))
  (:action walk :parameters (?from ?to - square ?w - way)
    :precondition (and (person ?from) (next ?from ?to ?w) (free ?to))
    :effect (and (not (person ?from)) (person ?to)))
  (:action push :parameters (?from ?to ?past - square ?w - way)
    :precondition (and (person ?from) (next ?from ?to ?w) (next ?to ?past ?w)
                       (box ?to) (free ?past))
    :effect (and (not (person ?from)) (person ?to)
                 (not (box ?to)) (free ?to) (box ?past) (not (free ?past)))))"""


def run_planner(planner: tuple[str, str], objects: Objects, limit: float) -> Run:
    (package, inner), search = planner[0].split("/"), planner[1]
    if not (spec := find_spec(package)):
        sys.exit(f"{package} is missing: install the `peers` extra")
    driver = Path(str(spec.origin)).parent / inner / "fast-downward.py"
    with TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "domain.pddl").write_text(DOMAIN)
        (directory / "problem.pddl").write_text(format_problem(objects))
        command = [sys.executable, driver, "domain.pddl", "problem.pddl", "--search", search]
        return run_process(command, directory=directory, limit=limit)


def plan_length(run: Run) -> int | None:
    found = re.search(r"Plan length: (\d+)", run.output)
    return int(found[1]) if found and not run.status else None


def format_problem(objects: Objects) -> str:
    walls, boxes = set(objects["Wall"]), set(objects["Box"])
    floor = [objects["Person"][0][:2]]
    for x, y in floor:
        around = [(x + dx, y + dy) for dx, dy in STEPS.values()]
        floor += [square for square in around if square not in walls and square not in floor]
    names = {square: f"s{index}" for index, square in enumerate(floor)}
    facts = ["(person s0)"]
    for (x, y), name in names.items():
        facts.append(f"({'box' if (x, y) in boxes else 'free'} {name})")
        for way, (dx, dy) in STEPS.items():
            if (x + dx, y + dy) in names:
                facts.append(f"(next {name} {names[x + dx, y + dy]} {way})")
    goals = [f"(box {names[square]})" for square in objects["Storage"] if square in names]
    return f"""(define (problem level) (:domain sokoban)
      (:objects {" ".join(names.values())} - square {" ".join(STEPS)} - way)
      (:init {" ".join(facts)}) (:goal (and {" ".join(goals)})))"""
