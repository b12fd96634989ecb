"""Steps and grounding of random relational domains, against the reference evaluator."""

from random import Random

import pytest

import doo
from doo.dsl.ir.relational import bind_action
from doo.dsl.syntax.formatter import format_text
from doo.interpreter.formats.plain_data import encode_objects, parse_state
from doo.interpreter.grounding.relaxation import ANY_VALUE
from doo.interpreter.simulation import relational_layout, step_native
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support.random_relational import generate_relational_domain
from support.relational_reference import UndefinedStepError, World

SEED_COUNT = 16


def take_step(simulator, action):
    try:
        return simulator.step(action)
    except OutOfRangeError:
        return None


def assert_facts_are_reachable(world, problem):
    for attribute, facts in problem.facts.items():
        key = f".{attribute.name}" if attribute.name else attribute.class_name
        for (name, ids), value in world.values.items():
            assert name != key or not facts.isdisjoint({(*ids, value), (*ids, ANY_VALUE)})


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_a_random_walk_matches_the_reference_and_stays_within_the_grounding(seed, monkeypatch):
    if seed % 2:  # static relations become hash tables
        monkeypatch.setattr(relational_layout, "MAX_DENSE_STATIC_ATOMS", 0)
    text, rng = generate_relational_domain(seed), Random(seed)
    domain = doo.load_text(text)
    objects = domain.get_problem("small").sample_objects(rng)
    simulator, world = Simulator(build_true_model(domain), objects), World(domain, objects)
    problem, candidates = simulator.ground_problem, world.list_ground_actions()
    assert simulator.check_termination() == world.get_ending()
    for _ in range(30):
        applicable = [candidate for candidate in candidates if world.is_applicable(*candidate)]
        for candidate in applicable:
            action = bind_action(*candidate, objects.names)
            index = problem.find_index(action)
            assert index is not None and problem[index] == action
            simulator.run_native(step_native.predict_changes, simulator.context.address, index)
            assert simulator.context.is_applicable
        schema, ids = rng.choice(applicable if applicable and rng.random() < 0.8 else candidates)
        outcome = take_step(simulator, bind_action(schema, ids, objects.names))
        assert simulator.context.is_applicable == ((schema, ids) in applicable)
        try:
            world, *expected = world.step(schema, ids)
        except UndefinedStepError:
            expected = None
        assert (outcome and list(outcome)) == expected
        assert World(domain, simulator.state.get_objects()).values == world.values
        assert_facts_are_reachable(world, problem)
    final = simulator.state.get_objects()
    assert parse_state(domain, encode_objects(domain, final), "objects") == final
    assert format_text(format_text(text)) == format_text(text)
