"""Predicate discovery: samples, CPU time and transfer, over held-out seeds."""

from __future__ import annotations

import runpy
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from random import Random
from statistics import median
from time import process_time
from typing import Any, NamedTuple

from measuring import Row

import doo
from doo.dsl.ir.domain import Domain
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.learning.agent import TrainingStatistics
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import build_true_model

SEEDS = range(1000, 1020)
TEST_EPISODE_COUNT, TEST_EPISODE_LENGTH = 20, 100
MINIGRID_EXAMPLE = Path(__file__).parents[1] / "examples" / "minigrid_doorkey.py"


class Case(NamedTuple):
    file: str
    large_problem: str  # where the model's predictions are tested
    qora_step_count: int | None = None  # median steps to the last error of the authors' build


CASES = (
    Case("experiments/qora-walls-maze.doo", "hall", 110),
    Case("qora-lights.doo", "panel(20)", 285),
    Case("experiments/qora-doors-maze.doo", "hall", 6_920),
    Case("taxi.doo", "large"),
    Case("sokoban.doo", "microcosmos9"),
)


class TimedStatistics(TrainingStatistics):
    """Also records when the last step, and the last unknown or wrong one, were counted."""

    last_error_step = 0
    last_step_time = 0.0

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("unknown_count", "misprediction_count") and value > getattr(self, name):
            self.last_error_step = self.step_count
        elif name == "step_count":
            self.last_step_time = process_time()
        super().__setattr__(name, value)


def measure_rows() -> Iterator[Row]:
    yield from map(_measure_case, CASES)
    if find_spec("minigrid"):
        yield _measure_minigrid()


def _measure_case(case: Case) -> Row:
    # Without its declared predicates, only generated candidates are available to the learner.
    domain = replace(doo.load(SHIPPED_DOMAINS_DIRECTORY / case.file), declared_predicates=())
    optimal_lengths = [plan.length for plan in doo.plan(domain)]
    samples, wrong_count, unknown_count, optimal_count = [], 0, 0, 0
    for seed in SEEDS:
        statistics, start_time = TimedStatistics(), process_time()
        run = doo.learn(domain, seed=seed, discover=True, statistics=statistics)
        seconds = statistics.last_step_time - start_time
        samples.append((statistics.last_error_step, run.steps, run.wrong, seconds))
        optimal_count += [plan.length for plan in run.tests] == optimal_lengths
        verdicts = list(_test_predictions(domain, run.model, case.large_problem, Random(seed)))
        wrong_count += verdicts.count("wrong")
        unknown_count += verdicts.count("unknown")
    last_error, steps, wrong, seconds = map(median, zip(*samples, strict=True))
    return Row(
        f"{case.file}: last error / steps / wrong predictions",
        f"{last_error:g} / {steps:g} / {wrong:g} in {seconds:.1f} s;"
        f" {optimal_count} of {len(SEEDS)} optimal;"
        f" {wrong_count} wrong and {unknown_count} unknown in {case.large_problem}",
        f"QORA {case.qora_step_count:,}" if case.qora_step_count else "",
        case.qora_step_count / last_error if case.qora_step_count else None,
    )


def _test_predictions(domain: Domain, model: Model, problem: str, rng: Random) -> Iterator[str]:
    """The verdict on each step of a random walk under the true rules."""
    true_model, learned_model = build_true_model(domain), model.build_transition_model()
    for _ in range(TEST_EPISODE_COUNT):
        objects = domain.get_problem(problem).sample_objects(rng)
        actual, predicted = Simulator(true_model, objects), Simulator(learned_model, objects)
        for action in rng.choices(domain.actions, k=TEST_EPISODE_LENGTH):
            before, outcome = actual.state.copy(), actual.step(action)
            if (prediction := predicted.step(model.domain.actions[action.index])) is None:
                yield "unknown"
            else:
                is_equal = predicted.state.get_objects() == actual.state.get_objects()
                yield "right" if is_equal and prediction == outcome else "wrong"
            if outcome and outcome.ending:  # no step starts in a final state
                actual.state.restore(before)
            predicted.state.restore(actual.state)


def _measure_minigrid() -> Row:
    example = runpy.run_path(str(MINIGRID_EXAMPLE))
    samples = []
    for seed in SEEDS:
        start_time = process_time()
        run = example["learn_doorkey"](seed)
        seconds = process_time() - start_time
        samples.append((run.steps, seconds, example["count_solved_maps"](run.model)))
    steps, times, solved_counts = zip(*samples, strict=True)
    return Row(
        "MiniGrid DoorKey, trained on 6x6: steps; maps of 16x16 solved",
        f"{median(steps):g} (at most {max(steps)}) in {median(times):.1f} s;"
        f" {sum(solved_counts)} of {len(SEEDS) * len(example['TEST_SEEDS'])}",
    )
