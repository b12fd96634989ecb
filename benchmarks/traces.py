"""How fast `doo learn --traces` reads, as a whole process, and in how much memory."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from measuring import DOO, Row, Run, measure_median_run, run_process

import doo
from doo.dsl.ir.domain import Domain
from doo.interpreter.formats.plain_data import encode_objects
from doo.interpreter.formats.trace_format import HEADER_LINE
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import build_true_model

EPISODE_STEPS = 200
JSON_PARSE_SCRIPT = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def measure_rows() -> Iterator[Row]:
    domain = doo.load("taxi-classic.doo")
    for form, counts in (("changes", (100_000, 1_000_000)), ("whole", (100_000,))):
        for count in counts:
            with TemporaryDirectory() as directory:
                trace = Path(directory, "taxi.jsonl")
                with trace.open("w") as file:
                    file.write(HEADER_LINE.decode())
                    records = _generate_records(domain, form, count)
                    file.writelines(f"{json.dumps(record)}\n" for record in records)
                yield _measure_trace(trace, count, form)


def _measure_trace(trace: Path, count: int, form: str) -> Row:
    def run_learn_command() -> Run:
        return run_process([DOO, "learn", "taxi-classic.doo", "--traces", trace, "--json"])

    ours = measure_median_run(run_learn_command, 3)
    assert json.loads(ours.output)["steps"] == count
    kind = "each with both states whole" if form == "whole" else "as changes"
    work = f"Learn from {count:,} Taxi steps, {kind} ({trace.stat().st_size / 1e6:,.0f} MB)"
    figure = f"{ours.seconds:.2f} s, {count / ours.seconds:,.0f} steps/s, {ours.megabytes:.0f} MB"
    peer = measure_median_run(
        lambda: run_process([sys.executable, "-c", JSON_PARSE_SCRIPT, trace]), 3
    )
    return Row(work, figure, f"json.loads alone {peer.seconds:.2f} s", peer.seconds / ours.seconds)


def _generate_records(domain: Domain, form: str, step_count: int) -> Iterator[dict[str, object]]:
    rng, remaining_count = Random(0), step_count
    while remaining_count:
        simulator = Simulator(
            build_true_model(domain), domain.get_problem("episode").sample_objects(rng)
        )
        object_rows = simulator.state.get_objects()
        before = encode_objects(domain, object_rows)
        if form == "changes":
            yield {"state": before}
        for _ in range(min(remaining_count, EPISODE_STEPS)):
            outcome = simulator.step(action := rng.choice(domain.actions))
            assert outcome
            next_rows, remaining_count = simulator.state.get_objects(), remaining_count - 1
            changed = encode_objects(
                domain, {c: next_rows[c] for c in object_rows if next_rows[c] != object_rows[c]}
            )
            after = before | changed
            step: dict[str, object] = {"action": action.name, "reward": round(outcome.reward)}
            if form == "changes":
                yield step | {"next": changed}
            else:
                yield {"state": before, **step, "next": after}
            before, object_rows = after, next_rows
            if outcome.ending:
                break
