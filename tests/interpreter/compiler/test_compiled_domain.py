"""Compiled domains against the reference evaluator."""

from random import Random

import pytest

import doo
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support import reference
from support.random_domains import generate_domain


def check_random_walk(domain, objects, rng, step_count):
    simulator = Simulator(build_true_model(domain), objects)
    for _ in range(step_count):
        action = rng.choice(domain.actions)
        try:
            objects, amount, ending = reference.step(domain, objects, action)
        except reference.OutOfRange:
            with pytest.raises(OutOfRangeError):
                simulator.step(action)
        else:
            assert simulator.step(action) == (amount, ending)
        assert simulator.state.get_objects() == objects


@pytest.mark.parametrize("seed", range(60))
def test_steps_agree_on_random_domains(seed):
    domain, rng = doo.load_text(generate_domain(seed)), Random(seed)
    for problem in domain.problems:
        check_random_walk(domain, problem.sample_objects(rng), rng, 25)


@pytest.mark.parametrize("seed", range(30))
def test_steps_agree_in_random_states(seed):
    """0 to 4 objects per class, at negative, equal or extreme coordinates."""
    domain, rng = doo.load_text(generate_domain(seed)), Random(seed)

    def sample_value(value_type):
        if value_type.is_bounded:
            return rng.randint(value_type.low, value_type.high)
        return (
            rng.choice([value_type.low, value_type.high, 1024])
            if rng.random() < 0.1
            else rng.randint(-2, 2)
        )

    for _ in range(8):
        objects = {
            name: [
                tuple(sample_value(a.type) for a in cls.attributes) for _ in range(rng.randrange(5))
            ]
            for name, cls in domain.classes.items()
        }
        check_random_walk(domain, objects, rng, 5)


def test_out_of_range_error_names_the_action_and_attribute():
    domain = doo.load_text("""
        domain tank
        class Tank { fuel: 0..3 }
        action Burn { Tank.fuel <- Rel(-1) }
        test empty { Tank(fuel = 0) }
    """)
    simulator = Simulator(build_true_model(domain), domain.problems[0].sample_objects(Random(0)))
    with pytest.raises(OutOfRangeError, match=r"Burn takes Tank.fuel from 0 to -1, outside 0..3"):
        simulator.step(domain.actions[0])


def test_a_problem_above_the_step_work_limit_is_rejected():
    domain = doo.load_text("""
        domain crowd
        class Bit { n: int }
        predicate Sum(me: Bit) = exists a: Bit where exists b: Bit where a.n + b.n == me.n
        action Go { Bit.n <- Rel(1) if Sum }
    """)
    with pytest.raises(doo.DooError, match="Sum may visit 1,000,000,000 objects"):
        Simulator(build_true_model(domain), {"Bit": [(n,) for n in range(1000)]})
