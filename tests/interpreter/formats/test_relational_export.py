"""The export of relational domains, solved by Fast Downward and replayed on the reference."""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

import doo as toolkit
from doo.dsl.ir.relational import Goal, GoalLiteral
from doo.interpreter.formats.pddl.exporting import build_pddl_export
from doo.interpreter.formats.pddl.predicate_grounding import InexpressibleError
from doo.interpreter.formats.plan_files import read_plan
from support.fast_downward import find_optimal_cost
from support.random_relational import generate_relational_domain
from support.relational_reference import UndefinedStepError, World

FERRY = """
class Bank {}
class Car { at: Bank?, weight: 1..9 }
relation FerryAt(b: Bank)
relation Loaded
action Sail(from: Bank, to: Bank) {
  requires FerryAt(from) and not FerryAt(to)
  FerryAt(from), FerryAt(to) <- Set(false), Set(true)
}
action Board(c: Car) { requires FerryAt(c.at) and not Loaded; c.at, Loaded <- Set(none), Set(true) }
action Leave(c: Car, b: Bank) {
  requires c.at == none and FerryAt(b)
  c.at, Loaded <- Set(b), Set(false)
}
reward { -c.weight on Board; -1 }
problem cars(n in 2..20) {
  west, east: Bank; FerryAt(west)
  car(i): Car(at = west, weight = 2 + i % 2) for i in 1..n
  goal car(i).at == east for i in 1..n
}
"""


def export_problem(domain, name):
    return build_pddl_export(domain, domain.get_problem(name).sample_objects(random.Random(0)))


def test_references_and_negation_become_strips_for_any_problem(doo, tmp_path):
    Path("ferry.doo").write_text(FERRY)
    domain = toolkit.load("ferry.doo")
    exported = export_problem(domain, "cars(2)")
    assert "(:requirements :action-costs :strips :typing)" in exported.domain
    assert exported.domain == export_problem(domain, "cars(20)").domain
    assert find_optimal_cost(tmp_path, *exported[:2], "astar(lmcut())") == 2 + 3 + 5
    result = doo("plan", "ferry.doo", "--problem", "cars(2)", "--check", "sas_plan")
    assert "reaches the goal in 7 steps, reward -10" in result.out


def test_a_printed_relational_plan_is_checked(doo):
    Path("plan").write_text(doo("plan", "blocks.doo").out)
    assert doo("plan", "blocks.doo", "--check", "plan").status == 0
    Path("plan").write_text("PickUp(z)")
    result = doo("plan", "blocks.doo", "--problem", "sussman", "--check", "plan")
    assert "plan:1:1: error[bad-plan]" in result.err


def test_a_count_of_changing_objects_is_refused():
    text = FERRY.replace("not Loaded", "(count o: Car where o.at == none) < 2")
    with pytest.raises(InexpressibleError, match="`count` of objects that change"):
        export_problem(toolkit.load_text(text), "cars(2)")


def generate_exportable_domain(seed):
    text = re.sub(r"\(count ", "(exists ", generate_relational_domain(seed)).replace(") == 1", ")")
    return text.replace("  5 if goal\n", "").replace(" if not after Ready", "")


def take_random_steps(world, rng, step_count):
    """The world after some random steps that change it, and their total reward."""
    total = 0
    for _ in range(step_count):
        actions = world.list_ground_actions()
        for schema, ids in rng.sample(actions, len(actions)):
            with suppress(UndefinedStepError):
                after, reward, _ = world.step(schema, ids)
                if after.values != world.values:
                    world, total = after, total + reward
                    break
    return world, total


def build_state_goal(domain, worlds):
    """The goal of being in the last of `worlds`, as far as any of them lists a value."""
    attributes = {f".{attribute.name}": attribute.origin for attribute in domain.attributes}
    attributes |= {name: relation.attribute for name, relation in domain.relations.items()}
    keys = {(attributes[name], ids): None for world in worlds for name, ids in world.values}
    return Goal(tuple(GoalLiteral(*key, worlds[-1].read(*key)) for key in keys))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DOO_PDDL_SEEDS", 4))))
def test_a_reachable_state_is_reached_by_valid_steps(tmp_path, seed):
    domain, rng = toolkit.load_text(generate_exportable_domain(seed)), random.Random(seed)
    objects = domain.get_problem("small").sample_objects(rng)
    start = World(domain, objects)
    target, walk_reward = take_random_steps(start, rng, 3)
    if seed % 4 or not target.get_ending():  # else the problem's own goal is reachable
        objects.goal = build_state_goal(domain, [start, target])
    exported = build_pddl_export(domain, objects)
    cost = find_optimal_cost(tmp_path, exported.domain, exported.problem)
    assert cost is not None
    world, total = World(domain, objects), 0
    for action, _ in read_plan(tmp_path / "sas_plan", domain, objects=objects):
        assert world.is_applicable(action.schema, action.objects)
        world, reward, _ = world.step(action.schema, action.objects)
        total += reward
    assert world.get_ending() == "goal"
    assert total == exported.compute_reward(cost) >= walk_reward
