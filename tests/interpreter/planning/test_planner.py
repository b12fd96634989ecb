"""The planner against plain searches over the reference evaluator."""

import gc
import weakref
from decimal import Decimal
from random import Random

import pytest

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.interpreter.planning import planner
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.simulator import OutOfRangeError
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from support import reference
from support.random_domains import generate_domain

LINE = """
domain line
class Walker { at_step: 0..4 = 0 }
predicate On(n in 0..4) = exists w: Walker where w.at_step == n
action Forward { Walker.at_step <- Rel(1) }
action Back { Walker.at_step <- Rel(-1) if not On(0) }
action Jump { Walker.at_step <- Set(4) }
goal On(4)
test walk { Walker() }
"""
ENDLESS = """
domain endless
class Counter { a, b, c: int = 0 }
action A { Counter.a <- Rel(1) }
action B { Counter.b <- Rel(-1) }
action C { Counter.c <- Rel(1) }
goal exists n: Counter where n.a == -1
test count { Counter() }
"""


def plan_text(text, **options):
    (plan,) = doo.plan(doo.load_text(text), **options)
    return plan


def compute_reward(domain, objects, actions):
    total = 0
    for action in actions:
        assert not reference.get_ending(domain, objects)
        objects, amount, _ = reference.step(domain, objects, action)
        total += amount
    assert reference.get_ending(domain, objects) == "goal"
    return total


@pytest.mark.parametrize("seed", range(60))
def test_plans_are_best_on_random_domains(seed, monkeypatch):
    """Blind, with every heuristic from the first state on, and by value iteration."""
    domain = doo.load_text(generate_domain(seed, finite=True))
    transition_model, objects = (
        build_true_model(domain),
        domain.get_problem("large").sample_objects(Random(seed)),
    )
    best = reference.compute_best_reward(domain, objects)
    for changes in (
        {},
        {"anytime.MIN_TURN_EXPANSIONS": 1, "anytime.HEURISTIC_SHARE": 10**6},
        {"optimal.derive_cost_model": lambda _: None},
    ):
        for name, value in changes.items():
            monkeypatch.setattr(f"doo.interpreter.planning.{name}", value)
        plan = planner.find_plan(
            transition_model, State(transition_model.compiled_domain, objects), SearchLimits()
        )
        assert plan.status == ("unsolvable" if best is None else "solved")
        if best is not None:
            assert compute_reward(domain, objects, plan.steps) == best
            assert plan.reward == best / REWARD_UNIT


@pytest.mark.parametrize(
    ("rewards", "actions", "reward"),
    [
        ("reward { -9 on Jump; -1 }", ["Forward"] * 4, -4),
        ("reward { -3.5 on Jump; -1 }", ["Jump"], -3.5),
        ("reward { 0 }", ["Jump"], 0),
        ("reward { 1 on Forward; -2 }", ["Forward"] * 4, 4),
        ("reward { 10 on Forward if goal; 2 on Jump; 0 }", ["Forward"] * 4, 10),
        ("discount 0.5\nreward { 10 on Forward if goal; 2 on Jump; 0 }", ["Jump"], 2),
        ("discount 0.5\nreward { 24 on Forward if goal; 2 on Jump; 0 }", ["Forward"] * 4, 3),
    ],
)
def test_rewards_and_discount_decide_the_plan(rewards, actions, reward):
    plan = plan_text(LINE + rewards)
    assert (plan.actions, plan.reward) == (actions, reward)


@pytest.mark.parametrize(
    "rewards", ["reward { 2 on Forward; -1 }", "discount 0.9\nreward { -99 if goal; -1 }"]
)
def test_no_plan_is_best_when_delay_always_pays(rewards):
    assert plan_text(LINE + rewards).status == "unbounded"


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"time_limit": 0.05}, "time limit of 0.05 s"), ({"memory_limit": 4}, "memory limit of 4 MB")],
)
@pytest.mark.parametrize("discount", ["", "discount 0.9"])
def test_an_infinite_search_ends_at_a_limit(limit, reason, discount):
    plan = plan_text(ENDLESS + discount, **limit)
    assert (plan.status, plan.length) == ("limit", None)
    assert reason in plan.reason


def test_values_may_outgrow_the_first_guess_at_their_range():
    assert plan_text(ENDLESS.replace("n.a == -1", "n.b == -70")).actions == ["B"] * 70


def test_leaving_a_range_in_a_search_shows_the_path():
    with pytest.raises(OutOfRangeError, match=r"(?s)Back takes.*from 0 to -1.*at the start"):
        plan_text(LINE.replace(" if not On(0)", ""))


def test_a_model_that_knows_too_little_is_not_unsolvable():
    model = doo.learn("sokoban.doo", max_steps=3).model
    (plan,) = doo.plan("sokoban.doo", model=model)
    assert plan.status == "unknown"
    assert "does not know what Move(" in plan.reason
    assert " of Person(x = " in plan.reason
    assert "WallAhead(" in plan.reason


def test_objects_of_a_class_are_interchangeable():
    """The toy level has 2,363 states, by a separate search for Sokoban alone."""
    text = doo.load("sokoban.doo").sources.copy().popitem()[1]
    domain = doo.load_text(text.replace("Person.reset <- Flip(1) if not ResetActivated", ""))
    transition_model = build_true_model(domain)
    space = SearchSpace(
        transition_model,
        State(
            transition_model.compiled_domain, domain.get_problem("toy").sample_objects(Random(0))
        ),
    )
    BreadthFirstSearch(space).search(SearchLimits())
    assert space.states.count == 2363


@pytest.mark.parametrize(("file", "length"), [("taxi.doo", 99), ("sokoban.doo", 209)])
def test_the_papers_large_problems(file, length):
    domain = doo.load(file)
    (plan,) = doo.plan(domain)
    objects = domain.get_problem(plan.problem).sample_objects(Random(0))
    assert plan.length == length
    assert compute_reward(domain, objects, plan.steps) == plan.reward * REWARD_UNIT


def test_a_model_that_predicts_a_value_out_of_range_is_refuted_and_the_rules_are_not_blamed():
    space = "hypothesis Back: Walker.at_step { predicates none; effects Rel }"
    text = LINE + space + "\ntrain middle { Walker(at_step = 1) }"
    with pytest.raises(doo.DooError, match="the hypothesis for Back: Walker"):
        doo.learn(doo.load_text(text))


def test_the_clock_does_not_change_a_search(monkeypatch):
    plans = []
    for seconds in 0.0001, 10:
        monkeypatch.setattr("doo.interpreter.planning.search.SLICE_SECONDS", seconds)
        plans.append(doo.plan("sokoban.doo")[0].to_json())
    assert plans[0] == plans[1]


def test_a_plan_says_when_an_unknown_step_might_beat_it():
    text = LINE.replace("Set(4) }", "Set(4) if On(0) }") + "train late { Walker(at_step = 1) }"
    domain = doo.load_text(text.replace("if not On(0)", "if On(3)"))
    (plan,) = doo.learn(domain).tests
    assert (plan.length, doo.plan(domain)[0].length) == (4, 1)
    assert "may be a better plan, since the model does not know what Jump does" in plan.reason


def test_a_large_group_is_sorted_into_one_state():
    domain = doo.load_text("""
        class Sheep { spot: 0..99 }
        action Mirror { Sheep.spot <- Set(99 - n) if me.spot == n for n in 0..99 }
        test herd { Sheep(spot = n * 37 % 100) for n in 1..300 }
    """)
    transition_model = build_true_model(domain)
    space = SearchSpace(
        transition_model,
        State(transition_model.compiled_domain, domain.problems[0].sample_objects(Random(0))),
    )
    BreadthFirstSearch(space).search(SearchLimits())
    assert space.states.count == 1


def test_a_search_frees_its_memory_without_the_garbage_collector(monkeypatch):
    spaces, make = [], SearchSpace.__init__

    def make_and_note(space, *arguments):
        spaces.append(weakref.ref(space))
        make(space, *arguments)

    monkeypatch.setattr(SearchSpace, "__init__", make_and_note)
    rows = ["#########", "#   $  .#", "# $   $ #", "#@ .  $ #", "#  .   .#", "#########"]
    level = 'import "sokoban.doo"\ntest room { map """\n' + "\n".join(rows) + '\n""" }'
    domain = doo.load_text(level)
    gc.disable()
    try:
        assert doo.plan(domain, "room")[0].status == "solved"
        assert len(spaces) > 1  # so estimates were under way
        assert not any(space() for space in spaces)
    finally:
        gc.enable()


CYCLE = """
class Dial {{ notch: 0..{last} = 0, stopped: bool = false }}
predicate Notch(n in 0..{last}) = exists d: Dial where d.notch == n
action Spin {{ Dial.notch <- Set((n + 1) % {count}) if me.notch == n for n in 0..{last} }}
action Stop {{ Dial.stopped <- Set(true) if me.notch == 0 }}
goal forall d: Dial holds d.stopped
test start {{ Dial }}
"""


def plan_cycle(amounts, stop_reward="-1", discount=1):
    """Spinning earns `amounts` in turn, and only notch 0 can stop."""
    cases = "".join(f"{amount} on Spin if Notch({n})\n" for n, amount in enumerate(amounts))
    text = CYCLE.format(last=len(amounts) - 1, count=len(amounts))
    rewards = f"reward {{\n{cases}{stop_reward} if goal\n-1000000000\n}}"
    return plan_text(f"{text}{rewards}\ndiscount {discount}")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("excess", "status"), [(0, "solved"), (1, "unbounded"), (-1, "solved")])
def test_a_cycle_is_unbounded_only_if_its_exact_sum_is_positive(seed, excess, status):
    rng = Random(seed)
    units = [rng.randrange(4 * 10**17), rng.randrange(4 * 10**17)]
    units.append(excess - sum(units))
    plan = plan_cycle([f"{Decimal(unit) / REWARD_UNIT:f}" for unit in units])
    assert (plan.status, plan.actions) == (status, ["Stop"] * (status == "solved"))


@pytest.mark.parametrize("sign", [1, -1])
def test_values_beyond_64_bits_stay_exact(sign):
    amounts = [sign * 999_999_999] * 12 + [-sign * 999_999_999] * 12
    assert plan_cycle(amounts).actions == ["Stop"]
    assert plan_cycle([*amounts, "0.000000001"]).status == "unbounded"


@pytest.mark.parametrize("seed", range(10))
def test_a_discounted_cycle_that_gains_exactly_nothing_is_not_unbounded(seed):
    second = Decimal(Random(seed).randrange(10**11)) / 1000
    first = Decimal("-0.19") - Decimal("0.9") * second  # first + 0.9 second - 0.81 == -1
    assert plan_cycle([first, second], discount=0.9).actions == ["Stop"]
    assert plan_cycle([first + Decimal("0.001"), second], discount=0.9).status == "unbounded"


PILE = """
class Ant { x, y: int, queen: bool = false }
class Clock { tick: int = 0 }
predicate Guarded(me: Ant) = exists a: Ant at me where a.queen
action Gather { Ant.x <- Set(0) }
action Wait {
  Ant.y <- Rel(1) if Guarded
  Clock.tick <- Rel(1)
}
goal exists c: Clock where c.tick < 0
"""


def build_ants(count):
    return {"Ant": [{"x": x, "y": 0} for x in range(count)], "Clock": [{"tick": 0}]}


def test_a_pile_that_forms_during_a_search_meets_the_work_limit():
    with pytest.raises(doo.DooError, match=r"(?s)error\[limit\].*share a square.*Guarded"):
        plan_text(PILE, problem=build_ants(40_000))


def test_a_search_pauses_after_expensive_steps():
    """Each Wait in the pile visits 9 million objects, so a slice must end soon after one."""
    domain = doo.load_text(PILE)
    transition_model = build_true_model(domain)
    ants = [(x, 0, 0) for x in range(3000)]
    space = SearchSpace(
        transition_model, State(transition_model.compiled_domain, {"Ant": ants, "Clock": [(0,)]})
    )
    space.slice, work_per_slice = 1000, []

    def record_work(_):
        work_per_slice.append(space.simulator.context.work)

    with pytest.raises(SearchLimitError):
        BreadthFirstSearch(space).search(SearchLimits(states=12, progress=record_work))
    assert 3000 * 2999 <= max(work_per_slice) <= 2 * 3000**2


def test_the_reason_for_an_unknown_step_is_short():
    signature = [(f"Neighbour({n})", n in (3, 7)) for n in range(100)]
    expected = " when Neighbour(3) and Neighbour(7) (98 false predicates not shown)"
    assert planner._format_signature(signature) == expected
    assert len(planner._format_signature([(name, True) for name, _ in signature])) < 220


def test_a_range_error_lists_only_the_end_of_a_long_path():
    text = "class Meter { n: 0..500 = 0 }\naction Up { Meter.n <- Rel(1) }\n"
    with pytest.raises(OutOfRangeError, match=r"after 500 steps, which end with (Up, ){11}Up$"):
        plan_text(f"{text}goal forall m: Meter holds m.n + 1 == m.n * 2 + 7\ntest t {{ Meter }}")
