"""The meaning of references, relations, subclasses and named objects, on hand-worked cases."""

from random import Random

import pytest

import doo
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.dsl.syntax.formatter import format_text
from doo.interpreter.formats.plain_data import encode_objects, parse_action
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support.manual import read_code_blocks

(DELIVERY,) = read_code_blocks("reference/language.md", "doo", "Objects as parameters")


def start_simulator(text):
    domain = doo.load_text(text)
    return Simulator(build_true_model(domain), domain.problems[-1].sample_objects(Random(0)))


def run_actions(simulator, *names):
    """Return the outcome of each step, and the final state as plain data."""
    domain, objects = simulator.domain, simulator.state.get_objects()
    outcomes = [simulator.step(parse_action(domain, name, objects)) for name in names]
    return outcomes, encode_objects(domain, simulator.state.get_objects())


def test_the_manual_example_delivers_its_parcel():
    plan = ["Drive(van, stop1)", "Load(gift, van)", "Drive(van, stop2)", "Drive(van, stop3)"]
    outcomes, state = run_actions(start_simulator(DELIVERY), *plan, "Empty(van)")
    assert [outcome.reward for outcome in outcomes] == [-1, -1, -1, -5, -1]
    assert [outcome.ending for outcome in outcomes] == [None] * 4 + ["goal"]
    assert state["Truck"] == [{"$name": "van", "at": "stop3", "fuel": 6}]
    assert state["Visited"] == [["stop1"], ["stop2"], ["stop3"]]


def test_only_reachable_actions_are_grounded():
    drives = [a.name for a in start_simulator(DELIVERY).actions if a.family == "Drive"]
    assert drives == ["Drive(van, stop1)", "Drive(van, stop2)", "Drive(van, stop3)"]


def test_a_false_precondition_changes_nothing():
    simulator = start_simulator(DELIVERY + "action any { Truck.fuel <- Set(0) }")
    assert run_actions(simulator)[1] == run_actions(simulator, "Drive(van, stop3)")[1]


def test_the_first_rule_wins_when_parameters_coincide():
    text = """
        class Room {}; relation At(r: Room)
        action Move(from: Room, to: Room) { At(to) <- Set(true); At(from) <- Set(false) }
        test t { a, b: Room; At(a) }"""
    assert run_actions(start_simulator(text), "Move(a, a)")[1]["At"] == [["a"]]
    assert run_actions(start_simulator(text), "Move(a, b)")[1]["At"] == [["b"]]


def test_a_term_moves_an_object_of_a_subclass_on_the_grid():
    text = """
        class Thing { x, y: int }; class Robot: Thing {}; class Pad: Thing { target: Pad? }
        action Jump(t: Thing, p: Pad) { t.x, t.y <- Set(p.target.x), Set(p.target.y) }
        test t {
          r: Robot(x = 1, y = 1); Robot(x = 3, y = 3)
          a: Pad(x = 1, y = 1, target = b); b: Pad(x = 7, y = 2)
          goal (count Thing at b) == 2
        }"""
    (outcome,), state = run_actions(start_simulator(text), "Jump(r, a)")
    assert outcome.ending == "goal"
    assert state["Robot"] == [{"$name": "r", "x": 7, "y": 2}, {"$name": "Robot_2", "x": 3, "y": 3}]


def test_assigning_none_to_a_mandatory_reference_is_an_error():
    text = "class A { p: A, q: A? }; action Copy(a: A) { a.p <- Set(a.q) }; test t { o: A(p = o) }"
    with pytest.raises(InvalidFileError, match=r"Copy\(o\) sets o\.p to none, but its type is A"):
        run_actions(start_simulator(text), "Copy(o)")


def test_a_static_relation_of_arity_five_is_joined_without_its_product():
    text = """
        class N {}; relation Path(a: N, b: N, c: N, d: N, e: N); relation At(n: N)
        action Go(a: N, b: N, c: N, d: N, e: N) {
          requires At(a) and Path(a, b, c, d, e)
          At(e), At(a) <- Set(true), Set(false)
        }
        test t {
          n(i): N for i in 0..400; At(n0)
          Path(n(i), n(i + 1), n(i + 2), n(i + 3), n(i + 4)) for i in 0..396
        }"""
    simulator = start_simulator(text)
    assert len(simulator.actions) == 100
    _, state = run_actions(simulator, "Go(n0, n1, n2, n3, n4)", "Go(n4, n5, n6, n8, n7)")
    assert state["At"] == [["n4"]]


@pytest.mark.parametrize(
    ("declarations", "message"),
    [
        ("action A(a: N, b: N, c: N, d: N) {}", "grounding A in this problem exceeds the limit"),
        ("relation R(a: N, b: N, c: N); action A(a: N) { R(a, a, a) <- Flip(1) }", "27,000,000 at"),
        ("relation R; action A { R <- Set(true) for a: N, b: N, c: N, d: N }", "this rule may"),
    ],
)
def test_a_problem_past_a_limit_is_refused(declarations, message):
    with pytest.raises(InvalidFileError, match=message):
        len(
            start_simulator(f"class N {{}}; {declarations}; test t {{ N for i in 1..300 }}").actions
        )


def test_an_importing_file_extends_a_class_and_stays_learnable():
    domain = doo.load_text('import "sokoban.doo"\nextend class Box { marked: bool = true }')
    assert not domain.is_relational
    assert {row[-1] for row in domain.problems[0].sample_objects(Random(0))["Box"]} == {1}


def test_the_new_keywords_reserve_no_name():
    domain = doo.load_text("""
        enum relation { none, extend }
        class goal { count: int = 0, after: relation = none }
        class requires { lit: bool = false }
        action extend { requires.lit <- Flip(1); goal.after <- Set(none) }
        test t { goal(count = 2, after = extend); goal, requires(lit = true)
          goal
          goal for i in 1..2 }""")
    assert not domain.is_relational
    assert domain.problems[0].sample_objects(Random(0))["goal"] == [(2, 1)] + [(0, 0)] * 4


def test_the_formatter_normalizes_the_new_syntax():
    text = "class A:B{p:A ?}\nrelation R (a:A):0..3=1\ntest t{a (i):A for i in 1..2;goal(a1.p==a2)}"
    assert format_text(text).splitlines() == [
        "class A: B { p: A? }",
        "relation R(a: A): 0..3 = 1",
        "test t { a(i): A for i in 1..2; goal (a1.p == a2) }",
    ]
    assert format_text(DELIVERY) == DELIVERY


def test_predict_takes_and_returns_names():
    blocks = [{"$name": "a", "held": True}, {"$name": "b"}]
    goal = {"Block": [{"$name": "a", "on": "b"}]}
    prediction = doo.predict("blocks.doo", {"Block": blocks, "$goal": goal}, "Stack(a, b)")
    assert prediction.ending == "goal"
    assert prediction.objects["Block"][0] == {"$name": "a", "on": "b", "held": False}


@pytest.mark.parametrize(
    ("objects", "action", "message"),
    [
        ({"City": [{"$name": "a"}] * 2}, "", r'City\[1\].\$name: the name "a" is already in use'),
        ({"Truck": [{"at": "dept"}]}, "", r'Truck\[0\].at: there is no City "dept"; did you mean'),
        ({"Truck": [{"at": None}]}, "", "there is no City null"),
        ({"Truck": [{"at": "Truck_1"}]}, "", "has the class Truck, not City"),
        ({"Road": [["depot"]]}, "", r"Road\[0\]: a fact is a list of 2 names"),
        ({"Length": [["depot", "depot", 0]]}, "", r"Length\[0\]\[2\]: 0 is not a whole number"),
        ({"Raod": []}, "", "did you mean Road"),
        ({}, "Drive(depot)", "Drive takes 2 arguments, not 1"),
        ({}, "Empty(depot)", 'there is no Vehicle "depot"'),
    ],
)
def test_invalid_plain_data_is_reported_with_its_path(objects, action, message):
    with pytest.raises(doo.DooError, match=message):
        doo.predict(doo.load_text(DELIVERY), objects, action)
