"""Runs of the papers' Taxi protocols, and the whole transfer experiment."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import DOO, Row, measure_median_run, measure_median_seconds, run_process

from doo.interpreter.experiments.protocol import run_agent
from doo.interpreter.experiments.settings import (
    AgentSettings,
    ExperimentDefinition,
    ExperimentStage,
)
from doo.interpreter.experiments.settings_reader import read_experiment


def time_agent_run(
    experiment: ExperimentDefinition, agent: AgentSettings, stage: ExperimentStage
) -> float:
    """Each repeat has a new run number, so its optimal plans are not cached."""
    runs = count(1)
    seed = experiment.agents.index(agent)
    return measure_median_seconds(
        lambda: run_agent(experiment.domain, agent, [stage], seed, next(runs))
    )


def run_peer(seed: int) -> None:
    """The DOORMAX of efficient-rl, to the same six probes, with the settings of its own script."""
    from efficient_rl.agents import DOORmax
    from efficient_rl.environment import TaxiEnvironment

    np.random.seed(seed)
    taxi = TaxiEnvironment(grid_size=5, mode="OO MDP")
    parameters = {
        name: getattr(taxi, name) for name in ["nS", "nA", "r_max", "num_atts", "oo_mdp_dict"]
    }
    effects = ["assignment", "addition"]
    agent = DOORmax(gamma=0.95, delta=0.1, k=5, env_name="Taxi", eff_types=effects, **parameters)
    agent.train(taxi, max_episodes=100_000, show_intermediate=False)


def measure_rows() -> Iterator[Row]:
    transfer, classic = read_experiment("taxi-transfer"), read_experiment("taxi-classic")
    for stage in transfer.stages[1], transfer.stages[3]:
        for agent in transfer.agents:
            if not agent.transfer:
                work = f"Taxi, {stage.name}, 100 episodes with 10 tests after each: {agent.name}"
                yield Row(work, f"{time_agent_run(transfer, agent, stage):.2f} s")
    seeds = count()
    peer = measure_median_seconds(lambda: run_peer(next(seeds)))
    for agent in classic.agents:
        seconds = time_agent_run(classic, agent, classic.stages[0])
        work = f"Classic Taxi, one run to the six probes: {agent.name}"
        yield Row(work, f"{seconds:.3f} s", f"efficient-rl: {peer:.1f} s", peer / seconds)
    with TemporaryDirectory() as directory:
        command = [DOO, "experiment", "taxi-transfer", "--out", "results"]
        run_command = partial(
            run_process, command, directory=Path(directory), limit=1800, one_core=False
        )
        seconds = measure_median_run(run_command, repeats=1).seconds
        yield Row("`doo experiment taxi-transfer`, 20 runs, all cores", f"{seconds:.0f} s")
