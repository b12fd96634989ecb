"""First plans and proofs on large problems, as whole processes on one core."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import large_problems
from measuring import DOO, Row, Run, run_process

import doo

PLAN = [DOO, "plan", "--json", "--jobs", "1"]
SEEDS = range(100, 103)
LEVEL_SECONDS = 10
GENERATORS = {
    "Taxi 30x30, 25 passengers": partial(large_problems.generate_taxi, 30, 25),
    "Taxi 100x100, 200 passengers": partial(large_problems.generate_taxi, 100, 200),
    "Lights Out 5x5": partial(large_problems.generate_lights_out, 5),
    "15-puzzle": partial(large_problems.generate_sliding_puzzle, 4),
    "Pac-Man 20x7": partial(large_problems.generate_pac_man, 20, 7),
    "Elevator, 30 passengers": partial(large_problems.generate_elevator, 20, 30),
}


def measure_rows() -> Iterator[Row]:
    with TemporaryDirectory() as directory:
        yield from _measure_generated_problems(Path(directory))
        if levels := os.environ.get("DOO_LEVELS"):
            doo.learn("sokoban.doo", out=(model := Path(directory, "sokoban.json")))
            for label, options in [("true rules", []), ("learned model", ["--model", model])]:
                yield _count_levels(Path(levels, "sasquatch.txt"), 50, label, "--first", *options)
                yield _count_levels(Path(levels, "microban.txt"), 155, label, "--first", *options)
                yield _count_levels(Path(levels, "microban.txt"), 155, label, *options)


def _measure_generated_problems(directory: Path) -> Iterator[Row]:
    path, model = directory / "problem.doo", directory / "model.json"
    for title, generate_text in GENERATORS.items():
        text = generate_text(SEEDS[0])
        path.write_text(text[: text.index("test big")])
        doo.learn(path, out=model, time_limit=1)
        for label, options in [("true rules", []), ("learned model", ["--model", model])]:
            runs = []
            for seed in [SEEDS[0], *SEEDS]:  # the first run fills the cache
                path.write_text(generate_text(seed))
                runs.append(run_process([*PLAN, path, "--problem", "big", "--first", *options]))
            yield Row(f"{title}, {label}", _summarise_runs(runs[1:]))


def _summarise_runs(runs: list[Run]) -> str:
    plans = [json.loads(run.output) for run in runs]
    if failures := [plan["status"] for plan in plans if plan["length"] is None]:
        return f"no plan: {', '.join(failures)}"
    seconds, length = [run.seconds for run in runs], median(plan["length"] for plan in plans)
    return f"{median(seconds):.2f} s (at most {max(seconds):.2f} s), {length:,} steps"


def _count_levels(path: Path, level_count: int, label: str, *options: object) -> Row:
    command = [*PLAN, "sokoban.doo", "--levels", path, *options, "--level"]
    runs = [run_process([*command, n + 1], limit=LEVEL_SECONDS) for n in range(level_count)]
    statuses = [json.loads(run.output)["status"] for run in runs if not run.status]
    is_first = "--first" in options
    count = len(statuses) if is_first else statuses.count("solved")
    kind = "any plan" if is_first else "a proved best plan"
    return Row(f"{path.stem}, {kind} in {LEVEL_SECONDS} s, {label}", f"{count} of {level_count}")
