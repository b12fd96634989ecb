"""Optimal plans, as whole processes on one core each, beside Fast Downward and SymK."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from measuring import DOO, Row, Run, measure_median_run, run_process, run_uncached
from planners import BLIND, PATTERNS, SYMK, plan_length, run_planner

import doo
from doo.interpreter.formats.levels.reader import read_levels

QUICK, SLOW, PEER_LIMIT = 10, 5, 20  # seconds
BOXOBAN_SAMPLE = range(0, 1000, 50)
PLAN = [DOO, "plan", "--json", "--jobs", "1"]
BIG_TAXI = Path(__file__).with_name("taxi-20x20.doo")


def measure_rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        model, taxi_model = Path(name, "sokoban.json"), Path(name, "taxi.json")
        doo.learn("sokoban.doo", out=model)
        doo.learn("taxi.doo", out=taxi_model)
        yield from _measure_paper_level(model)
        for label, words in _list_rule_sources(taxi_model):
            run = measure_median_run(lambda words=words: _plan(BIG_TAXI, *words))
            yield Row(
                f"Taxi 20x20, 10 passengers, {label}", f"{run}, {_get_plan_length(run)} steps"
            )
        if directory := os.environ.get("DOO_LEVELS"):
            yield from _measure_boxoban(Path(directory, "boxoban-medium.txt"), model)
            yield from _measure_microban(Path(directory), model)


def _measure_paper_level(model: Path) -> Iterator[Row]:
    objects = doo.load("sokoban.doo").get_problem("microcosmos9").sample_objects(Random(0))
    peers = {
        planner[1]: measure_median_run(
            lambda planner=planner: run_planner(planner, objects, PEER_LIMIT)
        )
        for planner in (BLIND, PATTERNS, SYMK)
    }
    assert {plan_length(run) for run in peers.values()} == {209}
    best = min(peers, key=peers.__getitem__)

    ours = {
        label: lambda words=words: _plan("sokoban.doo", *words)
        for label, words in _list_rule_sources(model)
    }
    ours["first run after installing"] = lambda: run_uncached([*PLAN, "sokoban.doo"])
    for label, call in ours.items():
        run = measure_median_run(call)
        assert _get_plan_length(run) == 209
        peer = f"`{best}` {peers[best]}"
        yield Row(f"209-step level, {label}", str(run), peer, peers[best].seconds / run.seconds)


def _measure_boxoban(file: Path, model: Path) -> Iterator[Row]:
    levels = read_levels(file, doo.load("sokoban.doo"))
    starts = {index: levels[index].sample_objects(Random(0)) for index in BOXOBAN_SAMPLE}
    peers = {
        index: _select_fastest_run(
            run_planner(planner, objects, PEER_LIMIT) for planner in (BLIND, PATTERNS)
        )
        for index, objects in starts.items()
    }
    each = sum(run.seconds for run in peers.values()) / len(peers)
    for label, words in _list_rule_sources(model):
        run = _plan("sokoban.doo", "--levels", file, *words)
        lengths = [json.loads(line)["length"] for line in run.output.splitlines()]
        assert all(lengths) and all(plan_length(peers[i]) in (None, lengths[i]) for i in peers)
        peer = f"{each:.2f} s a level, over {len(peers)} levels"
        ratio = each * len(levels) / run.seconds
        yield Row(f"{len(levels):,} Boxoban levels in one command, {label}", str(run), peer, ratio)


def _measure_microban(directory: Path, model: Path) -> Iterator[Row]:
    file = directory / "microban.txt"
    table = map(str.split, (directory / "microban-optimal.tsv").read_text().splitlines())
    optimal = {int(row[0]): int(row[1]) for row in table if row[0].isdigit() and row[1] != "-"}
    peers = {}
    for number, level in enumerate(read_levels(file, doo.load("sokoban.doo")), 1):
        objects = level.sample_objects(Random(0))
        run = run_planner(PATTERNS, objects, PEER_LIMIT)
        if run.seconds >= SLOW and not run.status:
            run = _select_fastest_run([run, run_planner(BLIND, objects, run.seconds)])
        peers[number] = run
    peer_solved = sum(not run.status and run.seconds <= QUICK for run in peers.values())
    for label, words in _list_rule_sources(model):
        ours = {
            n: _plan("sokoban.doo", "--levels", file, "--level", n, *words, limit=QUICK)
            for n in peers
        }
        solved = [n for n, run in ours.items() if not run.status]
        for n in solved:
            assert {_get_plan_length(ours[n]), optimal.get(n), plan_length(peers[n])} <= {
                _get_plan_length(ours[n]),
                None,
            }
        yield Row(
            f"Microban levels solved in {QUICK} s, {label}", f"{len(solved)}", f"{peer_solved}"
        )
        slow = [n for n in peers if peers[n].seconds >= SLOW and not peers[n].status]
        groups = {"Microban 106": [106], f"Median of the {len(slow)} slow Microban levels": slow}
        for title, numbers in groups.items():
            ratio = median(peers[n].seconds / ours[n].seconds for n in numbers)
            sides = (str(_compute_median_run([runs[n] for n in numbers])) for runs in (ours, peers))
            yield Row(f"{title}, {label}", *sides, ratio)
        lighter = sum(ours[n].megabytes <= peers[n].megabytes for n in slow)
        yield Row(f"Slow levels in no more memory, {label}", f"{lighter} of {len(slow)}")


def _select_fastest_run(runs: Iterable[Run]) -> Run:
    """The quickest, of those that succeeded if any did."""
    return min(runs, key=lambda run: (bool(run.status), run.seconds))


def _list_rule_sources(model: Path) -> list[tuple[str, list[object]]]:
    return [("true rules", []), ("learned model", ["--model", model])]


def _plan(*words: object, limit: float = 600) -> Run:
    return run_process([*PLAN, *words], limit=limit)


def _get_plan_length(run: Run) -> int:
    return int(json.loads(run.output)["length"])


def _compute_median_run(runs: list[Run]) -> Run:
    return Run(median(r.seconds for r in runs), median(r.megabytes for r in runs), 0, "")
