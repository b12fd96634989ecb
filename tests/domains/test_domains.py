"""The shipped domains beyond Taxi and Sokoban: transfer from small to large problems."""

import json
from functools import cache
from itertools import count
from random import Random

import pytest

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.simulation.simulator import Simulator
from support import reference

DOMAIN_NAMES = ["doors", "lights", "sliding-puzzle", "fuel-taxi"]
load = cache(doo.load)


def sample_initial_state(domain, problem):
    return domain.get_problem(problem).sample_objects(Random(0))


def index_actions(domain):
    return {action.name: action for action in domain.actions}


@pytest.mark.parametrize("predictor", ["exact", "paper"])
@pytest.mark.parametrize("name", DOMAIN_NAMES)
def test_a_model_learned_on_small_problems_plans_optimally_on_the_large_one(name, predictor):
    domain = load(name)
    (optimal_plan,) = doo.plan(domain)
    for seed in range(3):
        learned = doo.learn(domain, seed=seed, predictor=predictor)
        (plan,) = learned.tests
        assert (learned.wrong, plan.status, plan.reward) == (0, "solved", optimal_plan.reward)
    objects = sample_initial_state(domain, plan.problem)
    for action in plan.steps:
        objects, _, termination = reference.step(domain, objects, action)
    assert termination == "goal"


@pytest.mark.parametrize("name", DOMAIN_NAMES)
def test_files_are_formatted_and_have_no_warning(name, doo):
    assert json.loads(doo("validate", name, "--json").out)["diagnostics"] == []
    assert doo("fmt", "--check", SHIPPED_DOMAINS_DIRECTORY / f"{name}.doo").status == 0


def test_doors_plan_reward_equals_the_brute_force_optimum():
    domain = load("doors")
    (plan,) = doo.plan(domain)
    assert plan.reward * REWARD_UNIT == reference.compute_best_reward(
        domain, sample_initial_state(domain, "palace")
    )
    assert "Switch" in plan.actions


@pytest.mark.parametrize("door_colour", [0, 1])
def test_a_model_trained_without_doors_predicts_unknown_next_to_a_door(door_colour):
    domain = load("doors")
    east, north = (index_actions(domain)[f"Move({direction})"] for direction in ("East", "North"))
    objects = {"Player": [(1, 1, 0)], "Door": [(2, 1, door_colour)], "Wall": [], "Exit": []}
    partial_result = doo.learn(domain, train=["hall"])
    assert partial_result.tests[0].status == "unknown"
    assert Simulator(partial_result.model.build_transition_model(), objects).step(east) is None
    assert Simulator(partial_result.model.build_transition_model(), objects).step(north) is not None

    trained_simulator = Simulator(doo.learn(domain).model.build_transition_model(), objects)
    assert trained_simulator.step(east)
    assert trained_simulator.state.get_objects()["Player"] == [(1 if door_colour else 2, 1, 0)]


def test_a_player_in_a_door_keeps_its_colour():
    domain = load("doors")
    for x, colour in [(1, 1), (2, 0)]:
        objects = {"Player": [(x, 1, 0)], "Door": [(2, 1, 0)], "Wall": [], "Exit": []}
        after, _, _ = reference.step(domain, objects, index_actions(domain)["Switch"])
        assert after["Player"] == [(x, 1, colour)]


def test_lights_has_no_positions_and_the_plan_has_minimal_length():
    domain = load("lights")
    assert not any(cls.position for cls in domain.classes.values())
    # Eight toggles, and ten dial steps: either direction skips at most one lit channel.
    assert doo.plan(domain)[0].length == 8 + 10


def test_the_sliding_puzzle_starts_at_maximum_distance_from_the_goal():
    domain = load("sliding-puzzle")
    tiles = {(x, y): str(n) for x, y, n in sample_initial_state(domain, "hardest")["Tile"]}
    board = "".join(tiles.get((x, y), ".") for y in (3, 2, 1) for x in (1, 2, 3))

    def iter_successors(board):
        gap = board.index(".")
        for tile in (gap - 3, gap + 3, gap - (gap % 3 > 0), gap + (gap % 3 < 2)):
            if 0 <= tile < 9:
                yield board.translate({ord("."): board[tile], ord(board[tile]): "."})

    seen, layer = {"12345678."}, {"12345678."}
    for move_count in count():  # noqa: B007
        if not (
            next_layer := {successor for current in layer for successor in iter_successors(current)}
            - seen
        ):
            break
        seen |= next_layer
        layer = next_layer
    assert (board in layer, len(layer)) == (True, 2)
    assert doo.learn(domain).tests[0].length == move_count == 31


def test_the_fuel_taxi_refuels_and_terminates_at_zero_fuel():
    domain = load("fuel-taxi")
    (plan,) = doo.plan(domain)
    assert plan.actions.count("Refuel") > 2
    objects, terminations = sample_initial_state(domain, "village"), []
    for _ in range(14):
        objects, amount, termination = reference.step(
            domain, objects, index_actions(domain)["Move(West)"]
        )
        terminations.append(termination)
    assert terminations == [None] * 13 + ["terminal"]
    assert amount == -20 * REWARD_UNIT
