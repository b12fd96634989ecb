"""Search in relational domains, against brute force over every well-typed action."""

from collections import Counter
from random import Random

import pytest

import doo
from doo.interpreter.planning import anytime
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.cost_model import compute_plan_cost
from doo.interpreter.planning.planner import Planner, find_plan
from doo.interpreter.planning.relational import portfolio as portfolio_module
from doo.interpreter.planning.relational.portfolio import RelationalPortfolio
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_result import replay_to_goal
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from support.random_planning import (
    explore_states,
    find_best_reward,
    generate_planning_domain,
    reaches_unknown_step,
    sample_literal_goal,
)


def compare_with_brute_force(seed, statuses):
    rng = Random(seed)
    domain = doo.load_text(generate_planning_domain(rng, 4))
    model = build_true_model(domain)
    for problem in domain.problems:
        objects = problem.sample_objects(rng)
        if problem is not domain.problems[0]:
            objects = sample_literal_goal(rng, model, objects)
        start = State(model.compiled_domain, objects)
        if Simulator(model, start).check_termination() or not (
            graph := explore_states(model, start, 150)
        ):
            continue
        states, edges = graph
        search = BreadthFirstSearch(SearchSpace(model, start))
        search.search(SearchLimits())
        assert search.space.states.count == len(states)
        for source in rng.sample(range(len(states)), min(4, len(states))):
            if Simulator(model, states[source]).check_termination():
                continue
            expected = find_best_reward(edges, source)
            best = find_plan(model, states[source], SearchLimits())
            first = find_plan(model, states[source], SearchLimits(), first=True)
            statuses.update([best.status, f"first {first.status}"])
            if expected is None:
                is_unknown = reaches_unknown_step(edges, source)
                assert best.status == first.status == ("unknown" if is_unknown else "unsolvable")
                continue
            assert (best.status, best.reward, best.reward_bound) == ("solved", expected, expected)
            assert first.reward <= expected <= first.reward_bound
            assert first.status == "feasible" or first.reward == expected


def test_statuses_and_bounds_agree_with_brute_force(monkeypatch):
    monkeypatch.setattr(anytime, "MIN_TURN_EXPANSIONS", 1)  # so that every search takes part
    statuses = Counter()
    for seed in range(16):
        compare_with_brute_force(seed, statuses)
    assert min(statuses[name] for name in ("solved", "unsolvable", "first solved")) >= 8
    assert statuses["first feasible"]


def plan_text(text, **options):
    (plan,) = doo.plan(doo.load_text(text), **options)
    return plan


def create_planner(text, limits, first=False):
    domain = doo.load_text(text)
    model = build_true_model(domain)
    start = State(model.compiled_domain, domain.problems[-1].sample_objects(Random(0)))
    return Planner(model, start, limits, first=first)


CARRIER = """
class Room {}
class Hand { parcel: Parcel? = none }
class Parcel { room: Room? }
relation Here(room: Room)
action Go(from: Room, to: Room) {
  requires Here(from)
  Here(to), Here(from) <- Set(true), Set(false)
}
action Take(hand: Hand, parcel: Parcel, room: Room) {
  requires Here(room) and parcel.room == room and hand.parcel == none
  hand.parcel, parcel.room <- Set(parcel), Set(none)
}
action Put(hand: Hand, parcel: Parcel, room: Room) {
  requires Here(room) and hand.parcel == parcel
  hand.parcel, parcel.room <- Set(none), Set(room)
}
test move {
  west, east: Room
  left, right: Hand
  p(i): Parcel(room = west) for i in 1..COUNT
  Here(west)
  goal p(i).room == east for i in 1..COUNT
}
"""
ROADS = """
class City {}
class Car { at: City, tolls: int = 0 }
relation Road(from: City, to: City)
relation Length(from: City, to: City): 0..1000000
action Drive(car: Car, from: City, to: City) {
  requires car.at == from and Road(from, to)
  car.at <- Set(to)
  RULE
}
test trip {
  a, b, c, d: City
  car: Car(at = a)
  Road(a, b), Road(b, c), Road(c, d), Road(a, d), Road(b, a)
  Length(a, b) = 2; Length(b, c) = 0; Length(c, d) = 3; Length(a, d) = 9; Length(b, a) = 1
  goal car.at == d GOAL
}
"""


def format_roads(rule="", goal="", header=""):
    return header + ROADS.replace("RULE", rule).replace("GOAL", goal)


def test_first_plan_of_a_large_problem_needs_few_states():
    planner = create_planner(CARRIER.replace("COUNT", "60"), SearchLimits(states=100_000), True)
    plan = planner.find_plan()
    assert (plan.status, plan.length) == ("feasible", 3 * 60 - 1)
    assert plan.reward <= plan.reward_bound <= -2 * 60


def test_index_lists_only_applicable_actions():
    space = create_planner(CARRIER.replace("COUNT", "70"), SearchLimits()).space
    search = BreadthFirstSearch(space)
    search.restart()
    search.run(SearchLimits(), max_expansions=5)
    assert space.states.words > 1
    for index in Random(0).sample(range(space.states.count), 10):
        simulator = Simulator(space.transition_model, space.load_state(index).copy())
        candidates = space.states.candidates[: space.states.candidate_count]
        expected = {action for action in space.actions if simulator.is_applicable(action)}
        assert {space.actions[action] for action in candidates} == expected


def test_landmark_cut_proves_a_plan_beyond_blind_search():
    text = 'import "blocks.doo"\ntest tower(10)'
    plan = create_planner(text, SearchLimits(states=1_000_000)).find_plan()
    assert (plan.status, plan.length) == ("solved", 20)
    assert plan.states < 5_000


def test_elimination_drops_a_detour():
    planner = create_planner(CARRIER.replace("COUNT", "1"), SearchLimits())
    space, names = planner.space, [action.name for action in planner.space.actions]
    detour = ["Go(west, east)", "Go(east, west)"]
    expected = ["Take(left, p1, west)", "Go(west, east)", "Put(left, p1, east)"]
    portfolio = RelationalPortfolio(space, SearchLimits(), None)
    steps = [names.index(name) for name in [*detour, expected[0], *detour, *expected[1:]]]
    assert [names[step] for step in portfolio.eliminate_actions(space, steps)] == expected


def test_restarts_with_weights_find_the_cheaper_route():
    text = format_roads(header="reward { -Length(from, to) on Drive; 0 }")
    planner = create_planner(text, SearchLimits())
    costs = planner.search.optimal.costs
    portfolio = RelationalPortfolio(planner.space, SearchLimits(), costs)
    (first,) = portfolio.find_plans(1_000, None)
    cost = compute_plan_cost(costs, replay_to_goal(planner.space, first))
    (second,) = portfolio.find_plans(1_000, cost)
    assert (len(first), len(second)) == (1, 3)
    assert plan_text(text).reward == plan_text(text, first=True).reward_bound == -5


@pytest.mark.parametrize("first", [False, True])
def test_a_counter_outgrows_its_field(first):
    text = format_roads("car.tolls <- Rel(1)", "and car.tolls == 41")
    plan = plan_text(text, first=first)
    assert (plan.reaches_goal, plan.length) == (True, 41)


@pytest.mark.parametrize("first", [False, True])
def test_an_unknown_step_is_named(first):
    text = format_roads("car.tolls <- Unknown if Length(from, to) > 2")
    plan = plan_text(text, first=first)
    assert plan.status == "unknown"
    assert plan.reason == "the rules leave unknown what Drive(car, a, d) does to car.tolls"


def test_a_discounted_plan_never_waits_with_an_inapplicable_action():
    text = format_roads(header="discount 0.9\nreward { -1 }").replace(", Road(b, a)", "")
    assert plan_text(text).actions == ["Drive(car, a, d)"]


def test_a_stalled_search_restarts_and_still_proves_unsolvable(monkeypatch):
    monkeypatch.setattr(portfolio_module, "MIN_STALLED_COUNT", 1)
    text = CARRIER.replace("COUNT", "3").replace("  goal", "  goal p1.room == west\n  goal")
    assert plan_text(text, first=True).status == "unsolvable"


@pytest.mark.parametrize("name", ["fuel-taxi", "sokoban"])
def test_a_grid_domain_keeps_its_best_reward_as_a_relational_one(name, monkeypatch):
    monkeypatch.setattr(anytime, "MIN_TURN_EXPANSIONS", 1)
    grid = doo.load(f"{name}.doo")
    relational = doo.load_text(f'import "{name}.doo"\nrelation Unused')
    assert relational.is_relational
    problem = grid.problems[0].name
    assert doo.plan(relational, problem)[0].reward == doo.plan(grid, problem)[0].reward
