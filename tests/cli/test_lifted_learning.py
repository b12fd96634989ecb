"""Learning relational domains, through the commands and `doo.Agent`."""

import copy
import json
from itertools import pairwise
from pathlib import Path

import pytest

import doo as toolkit
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY

BLOCKS_TEXT = (SHIPPED_DOMAINS_DIRECTORY / "blocks.doo").read_text()
OVEN_DOMAIN = """(define (domain oven) (:requirements :strips :typing) (:types loaf)
  (:predicates (raw ?l - loaf) (baked ?l - loaf) (warm) (sold ?l - loaf))
  (:action heat :parameters () :precondition (and) :effect {})
  (:action bake :parameters (?l - loaf) :precondition {} :effect {}))"""
OVEN_RULES = "(warm)", "(raw ?l)", "(and (baked ?l) (not (raw ?l)) (not (warm)))"
OVEN_TRAJECTORY = """; `bake` never ran in a warm oven, so it may or may not delete `warm`
(:trajectory (:state (raw a)) (:action (bake a)) (:state (baked a))
  (:action (heat)) (:state (baked a) (warm)))"""
OVEN_PROBLEM = """(define (problem p) (:domain oven) (:objects x - loaf)
  (:init (raw x) (warm) (baked y)) (:goal {}))""".replace(":objects x", ":objects x y")
LAMP_TEXT = """class Lamp { lit: bool = false }
action Light(lamp: Lamp)
test single { a: Lamp; goal a.lit }
"""


def encode_tower(count):
    """One stack, to be turned upside down."""
    names = [f"b{index}" for index in range(count)]
    return {
        "Block": [{"$name": n, "on": on} for n, on in zip(names, [None, *names], strict=False)],
        "$goal": {"Block": [{"$name": n, "on": on} for n, on in pairwise(names)]},
    }


def write_trace(*records):
    lines = [{"format": "doo-trace", "version": 1}, *records]
    Path("trace.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_three_blocks_teach_thirty(doo):
    status, out, _ = doo("learn", "blocks", "--out", "m.json", "--record", "t.jsonl", "--json")
    report = json.loads(out)
    assert status == 0 and report["wrong"] == 0 and report["unknown"] <= report["bound"]
    assert report["audit"]["verdict"] == "proved"
    assert [test["length"] for test in report["tests"]] == [6, 12]
    (plan,) = toolkit.plan("blocks", encode_tower(30), model="m.json", first=True)
    assert plan.reaches_goal and plan.length >= 60

    text = doo("show", "m.json").out
    assert "top.on <- Set(base)" in text and "requires top.on == base and" in text
    assert doo("show", "m.json", "--domain", "--out", "learned.doo").status == 0
    assert [plan.length for plan in toolkit.plan("learned.doo")] == [6, 12]
    assert json.loads(doo("learn", "blocks", "--model", "m.json", "--json").out)["steps"] == 0
    replayed = toolkit.learn("blocks", traces="t.jsonl")
    assert replayed.steps == report["steps"] and [p.length for p in replayed.tests] == [6, 12]


def test_a_model_is_refused_after_the_rules_change(doo):
    toolkit.learn("blocks", out="m.json")
    Path("edited.doo").write_text(BLOCKS_TEXT.replace("requires block.held", "requires HandEmpty"))
    status, _, err = doo("plan", "edited.doo", "--model", "m.json")
    assert status == 1 and "wrong about PutDown" in err


def test_a_plan_works_whether_or_not_an_unobserved_delete_happens(doo):
    Path("empty.pddl").write_text(OVEN_DOMAIN.format(*["(and)"] * 3))
    Path("true.pddl").write_text(OVEN_DOMAIN.format(*OVEN_RULES))
    Path("oven.traj").write_text(OVEN_TRAJECTORY)
    Path("warm.pddl").write_text(OVEN_PROBLEM.format("(and (baked x) (warm))"))
    Path("cold.pddl").write_text(OVEN_PROBLEM.format("(and (baked x) (not (warm)))"))
    assert doo("learn", "empty.pddl", "--traces", "oven.traj", "--out", "m.json").status == 0
    for domain in "empty.pddl", "true.pddl":
        assert toolkit.plan(domain, "warm.pddl", model="m.json")[0].actions == ["Bake(x)", "Heat"]
        assert toolkit.plan(domain, "cold.pddl", model="m.json")[0].status == "unknown"
    state = {"Loaf": [{"$name": "x"}], "Raw": [["x"]]}
    assert toolkit.predict("m.json", state, "Bake(x)").objects["Baked"] == [["x"]]
    assert toolkit.predict("m.json", state | {"Warm": [[]]}, "Bake(x)") is None


def test_acting_in_a_pddl_problem_finds_the_delete(doo):
    Path("true.pddl").write_text(OVEN_DOMAIN.format(*OVEN_RULES))
    Path("p.pddl").write_text(OVEN_PROBLEM.format("(sold x)"))
    Path("cold.pddl").write_text(OVEN_PROBLEM.format("(and (baked x) (not (warm)))"))
    status, out, _ = doo("learn", "true.pddl", "--train", "p.pddl", "--problem", "cold.pddl")
    assert status == 0 and "Warm <- Set(false)" in out


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (
            {"next": {"Lamp": [{"$name": "b", "lit": True}, {"$name": "a", "lit": False}]}},
            "b.lit false -> true",
        ),
        ({"next": {"Lamp": [{"$name": "a", "lit": True}]}}, "cannot add, remove or rename"),
        ({"next": {"Lamp": [{"$name": "a"}, {"$name": "b"}]}}, "lit"),
        ({"next": {}, "action": "Light(c)"}, '"c"'),
        ({}, "a step has both action and next"),
        (
            {
                "next": {"Lamp": [{"$name": "a", "lit": True}, {"$name": "b", "lit": False}]},
                "reward": 3,
            },
            "earned 3",
        ),
    ],
)
def test_an_invalid_step_is_reported_at_its_line(doo, step, expected):
    Path("lamp.doo").write_text(LAMP_TEXT)
    write_trace(
        {"state": {"Lamp": [{"$name": "a"}, {"$name": "b"}]}}, {"action": "Light(a)"} | step
    )
    status, _, err = doo("learn", "lamp.doo", "--traces", "trace.jsonl")
    assert status == 1 and "trace.jsonl:3" in err and expected in err


@pytest.mark.parametrize("option", ["--learn-rewards", "--discover", "--predictor=paper"])
def test_an_unsupported_option_is_refused(doo, option):
    status, _, err = doo("learn", "blocks", option)
    assert status == 2 and "relational" in err.replace("references", "relational")


def test_an_agent_learns_without_being_told_which_steps_failed():
    domain = toolkit.load("blocks")
    agent, objects = toolkit.Agent(domain), {"Block": encode_tower(3)["Block"]}
    while (action := agent.select_action(objects)) and agent.is_exploring:
        prediction = toolkit.predict(domain, objects, action)
        agent.observe_transition(objects, action, prediction.objects, prediction.reward, False)
        objects = prediction.objects
        assert agent.statistics.step_count < 200
    agent, objects, step_count = copy.deepcopy(agent), encode_tower(6), 0
    while True:
        prediction = toolkit.predict(domain, objects, agent.select_action(objects, explore=False))
        objects, step_count = objects | prediction.objects, step_count + 1
        if prediction.ending or step_count > 12:
            break
    assert step_count == 12
