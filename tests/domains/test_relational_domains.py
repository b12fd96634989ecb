"""The shipped domains with object parameters, against evaluators that share no code with doo."""

import json
from heapq import heappop, heappush
from itertools import count
from random import Random

import pytest

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from support.relational_reference import World

OFFSETS = {"North": (0, 1), "East": (1, 0), "South": (0, -1), "West": (-1, 0)}


def find_best_reward(world):
    """Dijkstra's algorithm over the reference evaluator."""
    queue, visited, order = [(0, 0, world)], set(), count(1)
    while True:
        cost, _, world = heappop(queue)
        if world.get_ending():
            return -cost / REWARD_UNIT
        if (key := frozenset(world.values.items())) not in visited:
            visited.add(key)
            for step in world.list_ground_actions():
                if world.is_applicable(*step):
                    successor, amount, _ = world.step(*step)
                    heappush(queue, (cost - amount, next(order), successor))


@pytest.mark.parametrize(("name", "problem"), [("logistics", "town"), ("ice", "pond")])
def test_the_plan_has_the_reward_of_the_reference_optimum(name, problem):
    domain = doo.load(f"{name}.doo")
    (plan,) = doo.plan(domain, problem)
    start = World(domain, domain.get_problem(problem).sample_objects(Random(0)))
    assert (plan.status, plan.reward) == ("solved", find_best_reward(start))


@pytest.mark.parametrize("name", ["logistics", "ice"])
def test_files_are_formatted_and_have_no_warning(name, doo):
    assert json.loads(doo("validate", name, "--json", "--budget", "20000").out)["diagnostics"] == []
    assert doo("fmt", "--check", SHIPPED_DOMAINS_DIRECTORY / f"{name}.doo").status == 0


@pytest.mark.parametrize(("name", "reward"), [("logistics", -47), ("ice", -5)])
def test_a_model_of_the_small_problem_plans_optimally_on_the_large_one(name, reward):
    learned = doo.learn(f"{name}.doo")
    assert (learned.wrong, learned.tests[0].reward) == (0, reward)


def test_ice_reads_levels_and_writes_lurd(doo, tmp_path):
    (path := tmp_path / "levels.txt").write_text("Rink\n######\n#@~~~#\n####E#\n######\n")
    plan = json.loads(doo("plan", "ice", "--levels", path, "--lurd", "--json").out)
    assert plan["lurd"] == "rd"


def test_a_move_on_ice_equals_a_slide_of_one_square_at_a_time():
    domain = doo.load("ice.doo")
    env = doo.make_env(domain, "glacier")
    env.reset()
    objects = env.objects()
    walls, ice = ({(o["x"], o["y"]) for o in objects[name]} for name in ("Wall", "Ice"))
    squares = sorted({(x, y) for x in range(1, 16) for y in range(1, 9)} - walls)
    for start in Random(0).sample(squares, 25):
        objects["Player"] = [dict(zip("xy", start, strict=True))]
        for direction, (dx, dy) in OFFSETS.items():
            x, y = start
            while (x + dx, y + dy) not in walls:
                x, y = x + dx, y + dy
                if (x, y) not in ice:
                    break
            (player,) = doo.predict(domain, objects, f"Move({direction})").objects["Player"]
            assert (player["x"], player["y"]) == (x, y)
