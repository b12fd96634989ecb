"""Lifted models against the reference evaluator, on random relational domains."""

from random import Random

import pytest

import doo
from doo.dsl.ir.relational import Goal, RelationalObjects, bind_action
from doo.interpreter.formats.model_files import deserialize_model, serialize_model
from doo.interpreter.formats.plain_data import parse_state
from doo.interpreter.learning.lifted.hypothesis_space import SpaceOptions
from doo.interpreter.learning.lifted.model import LiftedModel, LiftedStep
from doo.interpreter.rule_extraction.domain_text import format_learned_domain
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support.random_lifted import generate_domain_texts, generate_state, generate_strips_text
from support.random_relational import generate_relational_domain
from support.relational_reference import UndefinedStepError, World


def draw_action(domain, objects, rng):
    schema, ids = rng.choice(World(domain, objects).list_ground_actions())
    return bind_action(schema, ids, objects.names)


def bind_in_domain(domain, action, objects):
    return bind_action(domain.actions[action.index], action.objects, objects.names)


def take_true_step(domain, objects, action):
    """The next objects and whether the action applied, or None if a value leaves its range."""
    simulator = Simulator(build_true_model(domain), objects)
    try:
        simulator.step(action)
    except OutOfRangeError:
        return None
    return simulator.state.get_objects(), bool(simulator.context.is_applicable)


def check_prediction(table, true_domain, objects, action):
    """Return whether `table` predicts a change. Any prediction must match the reference."""
    simulator = Simulator(table, objects)
    if simulator.step(bind_in_domain(table.domain, action, objects)) is None:
        return False
    world, successor = World(true_domain, objects), simulator.state.get_objects()
    try:
        expected = world.step(action.schema, action.objects)[0]
    except UndefinedStepError:
        pytest.fail(f"{action.name} is predicted, and has no outcome")
    assert World(true_domain, successor).values == expected.values, action.name
    return successor != objects


@pytest.mark.parametrize("seed", range(6))
def test_a_model_without_rules_predicts_correctly_for_more_objects(seed):
    true_domain, domain = map(doo.load_text, generate_domain_texts(seed))
    assert not LiftedModel(true_domain).list_space_notes()
    model, rng, change_count = LiftedModel(domain), Random(seed), 0
    for step_count in 3, 10, 30, 150:
        for _ in range(step_count):
            objects = parse_state(domain, generate_state(rng, rng.randint(2, 3)), "state")
            action = draw_action(true_domain, objects, rng)
            after, is_applicable = take_true_step(true_domain, objects, action)
            if is_applicable or seed % 3:  # seeds 0, 3, ... see successful steps only
                flag = None if seed % 3 == 1 else is_applicable
                action = bind_in_domain(domain, action, objects)
                model.observe_step(LiftedStep(objects, action, after, flag, "test"))
        for _ in range(40):
            objects = parse_state(domain, generate_state(rng, rng.randint(2, 5)), "state")
            action = draw_action(true_domain, objects, rng)
            table = model.live_transition_model
            change_count += check_prediction(table, true_domain, objects, action)
    assert change_count >= 5


@pytest.mark.parametrize("seed", range(3))
def test_a_space_that_is_extended_from_the_rules_is_sound_and_prints(seed):
    domain = doo.load_text(generate_relational_domain(seed).replace("Unknown", "Keep"))
    model, rng, steps = LiftedModel(domain), Random(seed), []
    for _ in range(30):
        objects = domain.problems[0].sample_objects(rng)
        for _ in range(10):
            objects = RelationalObjects(objects, objects.names)  # a goal belongs to one domain
            if step := take_true_step(domain, objects, action := draw_action(domain, objects, rng)):
                steps.append(LiftedStep(objects, action, *step, "test"))
                objects = step[0]
    known_count = 0
    for start in range(0, len(steps), 60):
        for step in steps[start : start + 60]:
            check_prediction(model.live_transition_model, domain, step.before, step.action)
        for step in steps[start : start + 60]:
            known_count += not model.observe_step(step)
    assert known_count > len(steps) / 4

    restored = deserialize_model(serialize_model(model), "model.json")
    assert str(restored) == str(model)
    printed = doo.load_text(format_learned_domain(model))
    for step in steps[::3]:
        simulators = [
            Simulator(table, step.before)
            for table in (model.build_planning_model(None), build_true_model(printed))
        ]
        outcomes = [s.step(bind_in_domain(s.domain, step.action, step.before)) for s in simulators]
        assert outcomes[0] == outcomes[1]
        assert simulators[0].state.get_objects() == simulators[1].state.get_objects()


def test_strips_steps_give_exact_predictions_and_a_lower_bound_for_planning():
    """Few objects make parameters coincide, so that most effects stay ambiguous."""
    strict_subset_count = exact_count = 0
    for seed in range(6):
        domain, rng = doo.load_text(generate_strips_text(seed)), Random(seed)
        model = LiftedModel(domain, SpaceOptions(False, False, True))
        for step_count in 8, 16, 40:
            steps = []
            for _ in range(step_count + 40):
                objects = parse_state(domain, generate_state(rng, rng.randint(2, 3)), "state")
                action = draw_action(domain, objects, rng)
                steps.append(
                    LiftedStep(objects, action, *take_true_step(domain, objects, action), "")
                )
            for step in filter(lambda step: step.is_applicable, steps[:step_count]):
                model.observe_step(step)
            table = model.build_planning_model(Goal(()))
            for before, action, after, is_applicable, _ in steps:
                exact_count += check_prediction(model.live_transition_model, domain, before, action)
                if (simulator := Simulator(table, before)).is_applicable(action):
                    simulator.step(action)
                    bound = World(domain, simulator.state.get_objects()).values
                    expected = World(domain, after).values
                    assert is_applicable and all(expected.get(k) for k in bound if bound[k])
                    strict_subset_count += bound != expected
    assert strict_subset_count > 10 and exact_count > 10
