"""Threads that share a learned model get the results of a single thread."""

import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

import doo
from doo.interpreter.simulation.simulator import Simulator

THREAD_COUNT = 8


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def run_random_walk(transition_model, seed):
    rng, domain = Random(seed), transition_model.domain
    problem = next(problem for problem in domain.problems if problem.role == "test")
    simulator = Simulator(transition_model, problem.sample_objects(rng))
    outcomes = [simulator.step(rng.choice(domain.actions)) for _ in range(60)]
    return outcomes, simulator.state.get_objects()


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("name", ["taxi", "sokoban"])
def test_threads_that_fill_one_table_agree_with_one_thread(name):
    model, seeds = doo.learn(name).model, range(THREAD_COUNT)
    expected = [run_random_walk(model.build_transition_model(), seed) for seed in seeds]
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for _ in range(20):
            shared = [model.build_transition_model()] * THREAD_COUNT
            assert list(pool.map(run_random_walk, shared, seeds)) == expected
