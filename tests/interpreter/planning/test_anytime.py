"""First plans, bounds and proofs of the anytime planner, against brute force."""

import json
import os
import signal
from itertools import product
from random import Random

import pytest

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.interpreter.planning import anytime, graph_astar, planner
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from support import reference
from support.random_domains import generate_domain

SEED_COUNT = 10
CRATES = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Robot { x, y: int }
class Crate { x, y: int }
class Wall { x, y: int }
class Pad { x, y: int }
predicate WallAt(me: Robot | Crate, d: Dir, i in -1..2) = exists Wall at me + i * d
predicate CrateAt(me: Robot | Crate, d: Dir, i in -1..2) = exists Crate at me + i * d
predicate Free(me: Robot | Crate, d: Dir, i in -1..2) = not WallAt(d, i) and not CrateAt(d, i)
predicate RobotAt(me: Crate, d: Dir, i in -1..1) = exists Robot at me + i * d
action Move(d: Dir) {
  Robot.x, Robot.y <- Rel(d.dx), Rel(d.dy) if Free(d, 1) or CrateAt(d, 1) and Free(d, 2)
  Crate.x, Crate.y <- Rel(d.dx), Rel(d.dy) if RobotAt(d, -1) and Free(d, 1)
}
goal forall c: Crate holds exists Pad at c
"""
VARIANTS = {
    "push": "",
    "pull": """
        action Pull(d: Dir) {
          Robot.x, Robot.y <- Rel(d.dx), Rel(d.dy) if Free(d, 1)
          Crate.x, Crate.y <- Rel(d.dx), Rel(d.dy)
            if RobotAt(d, 1) and Free(d, 2) and not CrateAt(d, 1)
        }""",
    "jump": """
        effect Hop(i in -2..2) on v: int = v + i
        action Jump(d: Dir) {
          Robot.x, Robot.y <- Hop(2 * d.dx), Hop(2 * d.dy) if CrateAt(d, 1) and Free(d, 2)
        }""",
    "soft walls": """
        action Force { Crate.x <- Rel(1) if WallAt(East, 1) and me.x < 6 and not CrateAt(East, 1) }
    """,
    "uneven costs": "reward { -3 on Move(North); -1 }",
    "terminal": "terminal exists c: Crate where c.x == 4 and c.y == 3",
}


@pytest.fixture
def eager_search(monkeypatch):
    """Start every search and heuristic in the first turn, with short turns."""
    monkeypatch.setattr(anytime, "MIN_TURN_EXPANSIONS", 1)
    monkeypatch.setattr(anytime, "EASY_PROBLEM_WORK", 0)
    monkeypatch.setattr(anytime, "HEURISTIC_SHARE", 10**6)
    monkeypatch.setattr(anytime, "SINGLES_SHARE", 10**6)


def sample_crates(rng):
    """A walled 5x5 room. Every other one is symmetric, and some have spare pads."""
    inner = list(product(range(2, 7), repeat=2))
    walls = [square for square in product(range(1, 8), repeat=2) if square not in inner]
    blocks, pads = set(rng.sample(inner, rng.randrange(3))), set(rng.sample(inner, 3))
    if rng.random() < 0.5:
        blocks = {(8 - x, y) for x, y in blocks} | blocks
        pads = {(2, pad_y := rng.randrange(2, 7)), (6, pad_y), (4, rng.randrange(2, 7))}
    free = [square for square in inner if square not in blocks]
    crates = rng.sample([(x, y) for x, y in free if 2 < x < 6 and 2 < y < 6], rng.choice([2, 3, 3]))
    robot = rng.choice([square for square in free if square not in crates])
    return {"Robot": [robot], "Crate": crates, "Wall": [*walls, *blocks], "Pad": sorted(pads)}


def compute_reward(domain, objects, actions):
    total = 0
    for action in actions:
        assert not reference.get_ending(domain, objects)
        objects, amount, _ = reference.step(domain, objects, action)
        total += amount
    assert reference.get_ending(domain, objects) == "goal"
    return total / REWARD_UNIT


def check_plans(domain, objects, best_reward):
    """Stop the search at several points, and return the statuses."""
    model, statuses = build_true_model(domain), set()
    for first, state_limit in [
        (True, 10**9),
        (False, 10**9),
        (False, 3),
        (False, 40),
        (False, 600),
    ]:
        start, limits = State(model.compiled_domain, objects), SearchLimits(states=state_limit)
        plan = planner.find_plan(model, start, limits, first=first)
        statuses.add(plan.status)
        if state_limit == 10**9 and not first:
            assert plan.status == ("unsolvable" if best_reward is None else "solved")
        if plan.reaches_goal:
            assert compute_reward(domain, objects, plan.steps) == pytest.approx(plan.reward)
        if best_reward is None:
            assert plan.status in ("unsolvable", "limit")
            continue
        assert plan.status in ("solved", "feasible") or (plan.status == "limit" and not first)
        assert plan.reward_bound is None or plan.reward_bound >= best_reward
        assert plan.status != "solved" or plan.reward == best_reward
    return statuses


@pytest.mark.parametrize("seed", range(12))
def test_statuses_and_bounds_hold_on_random_domains(seed, eager_search):
    domain = doo.load_text(generate_domain(seed, finite=True))
    objects = domain.get_problem("large").sample_objects(Random(seed))
    best = reference.compute_best_reward(domain, objects)
    check_plans(domain, objects, None if best is None else best / REWARD_UNIT)


@pytest.mark.parametrize("variant", VARIANTS)
def test_object_graphs_agree_with_blind_search(variant, eager_search, monkeypatch):
    domain, statuses, symmetry_counts = doo.load_text(CRATES + VARIANTS[variant]), set(), []
    model, find_symmetries = build_true_model(domain), graph_astar._find_symmetries

    def record_symmetries(tables):
        symmetry_counts.append(len(symmetries := find_symmetries(tables)))
        return symmetries

    monkeypatch.setattr(graph_astar, "_find_symmetries", record_symmetries)
    for seed in range(SEED_COUNT):
        objects = sample_crates(Random(seed))
        space = SearchSpace(model, State(model.compiled_domain, objects))
        if not space.simulator.check_termination():
            actions = planner.find_best_actions(space, SearchLimits()).actions
            best = None if actions is None else compute_reward(domain, objects, actions)
            statuses |= check_plans(domain, objects, best)
    assert {"solved", "feasible", "limit"} <= statuses
    if variant == "push":
        assert "unsolvable" in statuses and max(symmetry_counts) > 1


def build_lights_out(side, presses):
    lit = set()
    for x, y in presses:
        lit ^= {(x, y), (x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)}
    squares = product(range(1, side + 1), repeat=2)
    domain = doo.load_text(f"""
        class Light {{ x, y: int, on: bool }}
        action Press(i in 1..{side}, j in 1..{side}) {{
          Light.on <- Flip(1) if abs(me.x - i) + abs(me.y - j) <= 1
        }}
        goal forall l: Light holds not l.on
    """)
    return domain, {"Light": [{"x": x, "y": y, "on": (x, y) in lit} for x, y in squares]}


def test_commuting_actions_are_counted_and_not_ordered():
    """On a 7x7 board each position has exactly one set of presses."""
    presses = Random(0).sample(list(product(range(1, 8), repeat=2)), 25)
    (plan,) = doo.plan(*build_lights_out(7, presses), first=True)
    assert sorted(plan.actions) == sorted(f"Press({x}, {y})" for x, y in presses)


CITY = """
import "taxi.doo"
test city {
  Wall(x = i, y = 1, side = South), Wall(x = i, y = 10, side = North) for i in 1..10
  Wall(x = 1, y = i, side = West), Wall(x = 10, y = i, side = East) for i in 1..10
  place Taxi, 2 Destination, 24 Passenger anywhere
}
"""


def test_a_limit_returns_a_shortened_plan_and_a_bound():
    domain = doo.load_text(CITY)
    model = build_true_model(domain)
    start = State(model.compiled_domain, domain.get_problem("city").sample_objects(Random(0)))
    first = planner.find_plan(model, start, SearchLimits(), first=True)
    later = planner.find_plan(model, start, SearchLimits(states=1_000_000))
    assert first.status == later.status == "feasible"
    assert first.reward < later.reward < later.reward_bound
    assert compute_reward(domain, start.get_objects(), later.steps) == later.reward


def test_the_memory_limit_returns_a_plan():
    (plan,) = doo.plan(doo.load_text(CITY), "city", memory_limit=20)
    assert (plan.status, plan.reason) == ("feasible", "the memory limit of 20 MB was reached")


def test_positive_rewards_need_no_exhaustive_search():
    rewards = "reward { 20 on Dropoff if AnyPassengerInTaxi and TaxiOnAnyDestination; -1 }"
    (plan,) = doo.plan(doo.load_text(CITY + rewards), "city", first=True)
    assert plan.status == "feasible" and plan.reward_bound is None
    assert plan.reward == 24 * 20 - (plan.length - 24)


@pytest.fixture
def interrupt_after_first_plan(monkeypatch):
    offer_plan, planners = anytime.AnytimeSearch._offer_plan, []

    def offer_and_interrupt(search, actions):
        offer_plan(search, actions)
        if not planners:
            planners.append(search)
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(anytime.AnytimeSearch, "_offer_plan", offer_and_interrupt)


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_returns_the_best_plan_so_far(jobs, interrupt_after_first_plan):
    domain = doo.load_text(CITY + "test again { use city }")
    plans = doo.plan(domain, jobs=jobs)
    assert "feasible" in {plan.status for plan in plans}
    assert {plan.reason for plan in plans} == {"the search was interrupted"}


def test_the_command_prints_and_checks_a_feasible_plan(doo, tmp_path):
    (tmp_path / "city.doo").write_text(CITY)
    result = doo("plan", "city.doo", "--first")
    assert result.status == 0 and "not proved best (bound -" in result.out
    (tmp_path / "plan.txt").write_text(result.out)
    assert "the plan reaches the goal" in doo("plan", "city.doo", "--check", "plan.txt").out
    record = json.loads(doo("plan", "city.doo", "--first", "--json").out)
    assert record["status"] == "feasible" and record["reward"] < record["reward_bound"]


def test_learning_counts_a_feasible_test_as_a_success(doo, tmp_path, monkeypatch):
    monkeypatch.setattr("doo.interpreter.planning.search_limits.MAX_DEFAULT_MEGABYTES", 20)
    (tmp_path / "city.doo").write_text(CITY)
    result = doo("learn", "city.doo")
    assert result.status == 0
    assert "city: feasible in" in result.out and "not proved best" in result.out
