"""`Unknown` and `unknown` in a domain, and the domains that `doo show --domain` prints."""

import os
import random
from contextlib import suppress
from itertools import product

import pytest

import doo as toolkit
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.ir.expressions import Feature
from doo.dsl.semantics.loading import check_text
from doo.interpreter.debugger.session import PlaySession
from doo.interpreter.formats.model_migration import split_repeated_targets
from doo.interpreter.rule_extraction.domain_text import format_learned_domain
from doo.interpreter.rule_extraction.value_tests import SignatureConstraints
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support import reference
from support.fast_downward import compute_planner_reward
from support.partial_models import learn_from_random_steps, scramble_objects
from support.paths import FIXTURES
from support.random_domains import add_unknown_cases, generate_domain
from support.trace_generation import HEADER, remove_rules, write_trace

SEEDS = range(int(os.environ.get("DOO_SHOW_SEEDS", 6)))
POND = """
class Skater { x, y: int, wet: bool = false }
class Crack { x, y: int }
predicate OnCrack(me: Skater) = exists Crack at me
action Glide {
  Skater.x <- Rel(1) if me.x < 3
  Skater.wet <- Set(true) if OnCrack
}
goal exists s: Skater where s.x == 3 and not s.wet
train frozen { Skater(x = 0, y = 0); Crack(x = 1, y = 5) }
test thaw { Skater(x = 0, y = 0); Crack(x = 1, y = 0) }
"""


def run_reference_step(domain, objects, action):
    with suppress(reference.UnknownStep):
        return reference.step(domain, objects, action)
    return None


def run_native_step(transition_model, objects, action):
    simulator = Simulator(transition_model, objects)
    outcome = simulator.step(action)
    return outcome and (simulator.state.get_objects(), *outcome)


def assert_same_predictions(model, states):
    text = format_learned_domain(model)
    printed = toolkit.load_text(text)
    for objects, action in product(states, model.domain.actions):
        expected = run_native_step(model.live_transition_model, objects, action)
        actual = run_reference_step(printed, objects, printed.actions[action.index])
        assert actual == expected, f"{action.name} in {objects}\n{text}"
    return text


def learn_from_steps(directory, text, steps):
    """Each step is (old value, action, new value) of the only attribute of class `Dial`."""
    records = [
        {"state": {"Dial": [[old]]}, "action": action, "next": {"Dial": [[new]]}}
        for old, action, new in steps
    ]
    trace = write_trace(directory / "steps.jsonl", [HEADER, *records])
    return toolkit.learn(toolkit.load_text(text), traces=trace).model


@pytest.mark.parametrize("seed", range(12))
def test_native_steps_agree_with_the_reference_on_unknown_cases(seed):
    domain = toolkit.load_text(add_unknown_cases(generate_domain(seed, finite=True), seed))
    rng = random.Random(seed)
    states = [problem.sample_objects(rng) for problem in domain.problems for _ in range(3)]
    for objects, action in product(
        [scramble_objects(domain, states, rng) for _ in range(15)], domain.actions
    ):
        with suppress(reference.OutOfRange, OutOfRangeError):
            expected = run_reference_step(domain, objects, action)
            assert run_native_step(build_true_model(domain), objects, action) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_and_validate_use_only_the_known_steps(seed):
    domain = toolkit.load_text(add_unknown_cases(generate_domain(seed, finite=True), seed))
    best_reward = reference.compute_best_reward(
        domain, domain.get_problem("small").sample_objects(random.Random(0))
    )
    (plan,) = toolkit.plan(domain, "small")
    assert plan.reward == (None if best_reward is None else best_reward / REWARD_UNIT)
    (report,) = toolkit.validate(domain, budget=5_000).reports
    assert "leaves-range" not in [finding.diagnostic.code for finding in report.findings]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["finite", "wild", "no rules"])
def test_a_printed_domain_predicts_what_a_partial_model_does(tmp_path, kind, seed):
    hypotheses = "inside" if kind == "finite" and seed % 2 else "none"
    true_domain = toolkit.load_text(
        generate_domain(seed, finite=kind != "wild", hypotheses=hypotheses)
    )
    domain = toolkit.load_text(remove_rules(true_domain)) if kind == "no rules" else true_domain
    predictor, step_count = ["exact", "exact", "paper"][seed % 3], [20, 120][seed // 2 % 2]
    model, states = learn_from_random_steps(
        domain, true_domain, tmp_path, step_count, seed, predictor=predictor
    )
    rng = random.Random(seed)
    samples = rng.sample(states, min(8, len(states)))
    assert_same_predictions(
        model, samples + [scramble_objects(domain, states, rng) for _ in range(8)]
    )


@pytest.mark.parametrize(
    ("declaration", "effect", "reward"),
    [
        ("", "Unknown", "unknown"),
        ("effect Unknown on v: bool = v\nconst unknown = 7", "Unknown_", "unknown_"),
        ("enum Sky { Unknown, Unknown_, unknown }", "Unknown__", "unknown_"),
    ],
)
def test_a_case_that_training_never_reached_stays_unknown(declaration, effect, reward):
    rewards = "reward { -5 if exists s: Skater where OnCrack(s); -1 }\n"
    model = toolkit.learn(toolkit.load_text(POND + rewards + declaration), learn_rewards=True).model
    text = format_learned_domain(model)
    assert f"Skater.wet <- {effect} if OnCrack" in text and f"\n  {reward} if " in text
    statuses = [
        toolkit.plan(toolkit.load_text(text), name)[0].status for name in ("frozen", "thaw")
    ]
    assert statuses == ["solved", "unknown"]


def test_a_stored_double_assignment_is_split_so_that_the_first_applies():
    text = (
        "class D { a, b: 0..5 }\naction Go { D.a, D.b, D.a <- Set(1), Set(2), Set(3) if me.a == 0 }"
    )
    domain = toolkit.load_text(split_repeated_targets(text))
    for before, expected in [((0, 0), (1, 2)), ((4, 0), (4, 0))]:
        assert reference.step(domain, {"D": [before]}, domain.actions[0])[0] == {"D": [expected]}
    assert split_repeated_targets(POND) == POND


UNKNOWN_EFFECT_DOMAIN = POND.replace("Set(true) if OnCrack", "Unknown if OnCrack").replace(
    "y = 5", "y = 0"
)
UNKNOWN_REWARD_DOMAIN = POND + "reward { unknown if exists s: Skater where s.x == 1; -1 }"


@pytest.mark.parametrize(
    "text", [UNKNOWN_EFFECT_DOMAIN, UNKNOWN_REWARD_DOMAIN], ids=["effect", "reward"]
)
def test_no_command_takes_an_unknown_step(doo, tmp_path, text):
    (tmp_path / "pond.doo").write_text(text)
    domain = toolkit.load("pond.doo")
    assert toolkit.plan(domain, "frozen")[0].status == "unknown"
    assert "unknown-step" in doo("learn", "pond.doo", "--learn-rewards").err
    assert "goal-unreachable" not in doo("validate", "pond.doo").out

    session = PlaySession(domain, domain.get_problem("frozen"))
    steps = [session.take_step(domain.actions[0]) for _ in range(2)]
    assert len(session.history) == 1 and steps[1].annotations[0].text.endswith(" is unknown")

    env = toolkit.make_env(domain, "frozen")
    env.reset(seed=0)
    env.step(0)
    with pytest.raises(toolkit.DooError, match="Glide") as raised:
        env.step(0)
    assert type(raised.value).__name__ == "UnknownStepError"

    objects = domain.get_problem("frozen").sample_objects(random.Random(0))
    assert compute_planner_reward(tmp_path, domain, objects) is None


def test_a_declaration_shadows_the_keywords():
    text = "class Dial { n: int }\naction Turn { Dial.n <- Unknown }\n"
    domain = toolkit.load_text(
        text + "effect Unknown on v: int = v + 2\nconst unknown = 7\nreward { unknown }"
    )
    assert toolkit.predict(domain, {"Dial": [{"n": 1}]}, "Turn")[:2] == ({"Dial": [{"n": 3}]}, 7)
    assert [d.code for d in check_text(text + "const Unknown = 1").diagnostics] == ["wrong-kind"]


def test_the_first_match_applies_among_rules_and_unknown_cases():
    domain = toolkit.load_text("""
        class Dial { n: 0..9 }
        action Turn {
          Dial.n <- Keep if me.n == 0
          Dial.n <- Unknown if me.n < 2
          Dial.n <- Rel(1) if me.n < 6
        }
        reward {
          4 if exists d: Dial where d.n == 3
          unknown if after exists d: Dial where 4 <= d.n <= 5
        }
    """)
    predictions = [toolkit.predict(domain, {"Dial": [{"n": n}]}, "Turn") for n in range(7)]
    actual = [p and (p.objects["Dial"][0]["n"], p.reward) for p in predictions]
    assert actual == [(0, 0), None, (3, 0), (4, 4), None, (6, 0), (6, 0)]


def test_a_learned_effect_that_would_leave_the_range_is_printed_as_unknown(tmp_path):
    steps = [(1, "Up", 2), (2, "Up", 3)]
    model = learn_from_steps(tmp_path, "class Dial { n: 0..4 }\naction Up", steps)
    text = assert_same_predictions(model, [{"Dial": [(n,)]} for n in range(5)])
    assert "  Dial.n <- Unknown if me.n == 4\n  Dial.n <- Rel(1)\n" in text


@pytest.mark.parametrize(
    ("value_type", "values", "expected"),
    [
        ("bool", [True, False], "Set(true)"),
        ("0..200", [90, 7], "Set(90)"),
        ("int", [-5000, 7], "Set(-5000)"),
        ("Mode", ["Eco", "Off"], "Set(Eco)"),
    ],
)
def test_set_is_tried_without_rules(tmp_path, value_type, values, expected):
    text = f"enum Mode {{ Off, Eco, Full }}\nclass Dial {{ n: {value_type} }}\naction Press"
    model = learn_from_steps(tmp_path, text, [(old, "Press", values[0]) for old in values])
    assert str(model) == f"action Press {{\n  Dial.n <- {expected}\n}}"


@pytest.mark.parametrize(
    ("value_type", "test", "values"),
    [
        ("bool", "me.n", [False, True]),
        ("bool", "not me.n", [False, True]),
        ("bool", "me.n != true", [False, True]),
        ("0..1", "me.n > 0", [0, 1]),
        ("0..1", "2 * me.n % 3 == 2", [0, 1]),
    ],
)
def test_no_impossible_unknown_is_printed(tmp_path, value_type, test, values):
    text = f"class Dial {{ n: {value_type} }}\npredicate P(me: Dial) = {test}\naction Press"
    model = learn_from_steps(tmp_path, text, [(old, "Press", values[1]) for old in values])
    assert "unknown" not in str(model) + format_learned_domain(model).lower()


@pytest.mark.parametrize("value_type", ["int", "-20..20"])
def test_exclusions_agree_with_brute_force(value_type):
    tests = [
        "me.n > 3",
        "2 * me.n <= 7",
        "-2 < me.n < 9",
        "me.n != 5",
        "not P0(me) or 8 - me.n == 1",
    ]
    predicates = [f"predicate P{index}(me: Dial) = {test}" for index, test in enumerate(tests)]
    domain = toolkit.load_text(
        "\n".join([f"class Dial {{ n: {value_type} }}", "action Go", *predicates])
    )
    features = [Feature(predicate) for predicate in domain.declared_predicates]
    expected = {
        sum(
            reference.evaluate_predicate(f.predicate, {"Dial": [(n,)]}, 0) << i
            for i, f in enumerate(features)
        )
        for n in range(-20, 21)
    }
    possible = SignatureConstraints(features).filter_feasible_cubes(
        (31, signature) for signature in range(32)
    )
    assert {bits for _, bits in possible} == expected


@pytest.mark.parametrize(
    ("fixture", "before", "after"),
    [
        (
            "lamp-without-rules-1.json",
            {"Lamp": [{"lit": True, "n": 40, "k": 7}]},
            {"Lamp": [{"lit": False, "n": 41, "k": 8}]},
        ),
        ("gate-repeated-target-1.json", {"Gate": [{"open": False}]}, {"Gate": [{"open": True}]}),
    ],
)
def test_a_stored_model_keeps_its_predictions(fixture, before, after):
    model = toolkit.load_model(FIXTURES / fixture)
    assert toolkit.predict(model, before, 0).objects == after
