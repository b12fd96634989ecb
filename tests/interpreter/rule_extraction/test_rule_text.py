"""What `doo show` and the PDDL export write of a model, read back by the reference evaluator."""

import os
import random
import re
from functools import cache

import pytest

import doo as toolkit
from doo.dsl.semantics.flattening import flatten_domain
from doo.dsl.semantics.loading import check_text
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.formats.pddl.exporting import build_pddl_export
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.rule_extraction.covers import compute_complement, find_small_cover
from doo.interpreter.rule_extraction.domain_text import format_learned_domain
from doo.interpreter.rule_extraction.learned_rules import extract_actions
from doo.interpreter.validation.value_ranges import compute_attribute_ranges
from support import reference
from support.fast_downward import compute_planner_reward, find_optimal_cost
from support.partial_models import learn_from_random_steps, scramble_objects
from support.paths import list_grid_domain_files
from support.random_domains import generate_domain
from support.trace_generation import generate_transitions, remove_rules, write_trace

SEEDS = range(int(os.environ.get("DOO_SHOW_SEEDS", 6)))
SHIPPED = sorted(path.name for path in list_grid_domain_files())
COUNTER = """
class Counter { n: 0..9 }
predicate Full(me: Counter) = me.n == 9
action Up
action Down
goal forall c: Counter holds c.n == 4
"""


@cache
def learn_shipped_model(name, rewards=True):
    domain = toolkit.load(name)
    trained = [p.name for p in domain.problems if p.role in ("train", "rewards")]
    return toolkit.learn(domain, learn_rewards=rewards, train=trained, time_limit=1e-9).model


def load_with_rules(domain, text):
    kept = [
        p.text
        for p in flatten_domain(domain)
        if p.kind not in ("action", "reward") and p.text not in text.splitlines()
    ]
    return toolkit.load_text("\n".join([*kept, text]))


def convert_unknowns_to_rules(domain, text):
    """The text with no rules, but with one that fires wherever a comment says "unknown"."""
    lines, step = [], ""
    for line in re.sub(r"\n  #   ", " ", text).replace("no rule applies", "true").splitlines():
        if line.startswith(("action", "reward", "predicate")):
            inside = line.split()[0]
            family = [a for a in domain.actions if re.match(rf"action {a.family}\b", line)]
            step = family and next((n for n, kind, _ in family[0].arguments if kind.offsets), "")
        if not line.startswith("  ") or inside == "predicate":
            lines.append(line)
        elif found := re.match(r"  # unknown: (.*?)(?: if (.*))?$", line):
            targets, test = found[1], found[2] or "true"
            if inside == "reward":
                lines.append(f"1{targets.removeprefix('the reward')} if {test}")
                continue
            for a in domain.attributes:
                named = {"everything", a.class_name, str(a)} & set(targets.split(", "))
                moves = f"{a.class_name}'s move" in targets.split(", ") and a.name in "xy"
                if named or moves:
                    guard = "true" if named else f"{step}.d{a.name} != 0"
                    lines.append(
                        f"{a} <- Set({a.type.format_value(a.type.high)}) if {guard} and ({test})"
                    )
    return "\n".join(lines)


def compute_signature(learner, before, after, index):
    features = enumerate(learner.hypothesis.features)
    return sum(reference.is_satisfied(f, before, after, index) << bit for bit, f in features)


def check_printed_rules(model, true_domain, states, samples=12):
    """A rule fires only where the model predicts it, and "unknown" stands only where it cannot."""
    text, predictor, rng = str(model), PREDICTORS[model.predictor], random.Random(0)
    printed = load_with_rules(model.domain, text)
    marked = load_with_rules(model.domain, convert_unknowns_to_rules(model.domain, text))
    for number in range(samples):
        before = scramble_objects(model.domain, states, rng) if number % 2 else rng.choice(states)
        after = rng.choice(states) if number % 3 else before
        for learner in model.effect_learners:
            action, attribute = learner.hypothesis.action, learner.hypothesis.attribute
            for index, row in enumerate(before[attribute.class_name][:3]):
                old = row[attribute.column]
                bits = compute_signature(learner, before, after, index)
                predicted = learner.predict_value(predictor, bits, old)
                rule, unknown_rule, true_rule = (
                    find_first_rule(domain.actions[action.index], attribute, before, index)
                    for domain in (printed, marked, true_domain)
                )
                claimed = rule.effect.apply(old) if rule else None if unknown_rule else old
                # Ambiguous effects may agree on too many values of an unbounded `int` to enumerate.
                may_be_unknown = (
                    len(learner.get_possible_effects(predictor, bits)) > 1
                    and not attribute.type.is_bounded
                )
                assert claimed == predicted or (may_be_unknown and unknown_rule and not rule), (
                    f"{learner.hypothesis}\n{text}"
                )
                if not number % 2:
                    assert claimed in (None, true_rule.effect.apply(old) if true_rule else old)
        for learner in model.reward_learners:
            predicted = learner.predict_value(
                predictor, compute_signature(learner, before, after, None), 0
            )
            rule, unknown_rule = (
                next(
                    case
                    for case in domain.actions[learner.hypothesis.action.index].rewards
                    if reference.is_satisfied(case.condition, before, after)
                )
                for domain in (printed, marked)
            )
            has_rule = not rule.span.source_line.startswith("reward")
            assert (rule.amount if has_rule else None) == predicted, f"{learner.hypothesis}\n{text}"
            assert has_rule or unknown_rule.amount, f"{learner.hypothesis}\n{text}"
    return text


def find_first_rule(action, attribute, objects, index):
    own = (rule for rule in action.rules if str(rule.attribute) == str(attribute))
    return next((r for r in own if reference.is_satisfied(r.condition, objects, None, index)), None)


@pytest.mark.parametrize("seed", SEEDS)
def test_printed_rules_of_random_domains_claim_just_what_is_known(tmp_path, seed):
    hypotheses = ["none", "inside"][seed % 2]
    domain = toolkit.load_text(generate_domain(seed, finite=True, hypotheses=hypotheses))
    predictor, steps = ["exact", "exact", "paper"][seed % 3], [15, 120][seed // 2 % 2]
    model, states = learn_from_random_steps(
        domain, domain, tmp_path, steps, seed, predictor=predictor
    )
    check_printed_rules(model, domain, states)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_printed_rules_with_every_form_of_expression(tmp_path, seed):
    domain = toolkit.load_text(generate_domain(seed))
    model, states = learn_from_random_steps(domain, domain, tmp_path, 60, seed)
    check_printed_rules(model, domain, states)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_printed_rules_with_no_hypothesis_at_all(tmp_path, seed):
    true_domain = toolkit.load_text(generate_domain(seed, finite=True))
    domain_without_rules = toolkit.load_text(remove_rules(true_domain))
    model, states = learn_from_random_steps(domain_without_rules, true_domain, tmp_path, 60, seed)
    check_printed_rules(model, true_domain, states, samples=6)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_print_correct_rules_within_24_lines(name):
    model = learn_shipped_model(name)
    problem = next(p.name for p in model.domain.problems if p.role == "train")
    states = [step[0] for step in generate_transitions(model.domain, 30, problem=problem)]
    text = check_printed_rules(model, model.domain, states, samples=6)
    rules = text.partition("\nreward {")[0]
    lines = [line for line in text.splitlines() if not line.startswith("predicate ")]
    assert len(rules.splitlines()) <= 24 and max(map(len, lines)) <= 100


def test_taxi_rules_match_the_source_text():
    text, source = str(learn_shipped_model("taxi.doo")), read_domain_source("taxi.doo")
    for rule in (
        "  Taxi.x, Taxi.y <- Rel(s.dx), Rel(s.dy) if not WallOfMe(s)\n",
        "in_taxi <- Flip(1) if TaxiOnMe and not MeAtDestination and not AnyPassengerInTaxi",
        "  -10 on Pickup if not TaxiOnAnyPassenger or AnyPassengerInTaxi\n",
    ):
        assert rule in text and rule in source


TOWERS = """
enum Peg { A, B, C }
class Disk { size: 1..3, peg: Peg = A, wear: 0..3 = 0 }
predicate OnTop(me: Disk) = not exists d: Disk where d.peg == me.peg and d.size < me.size
predicate Fits(me: Disk, p: Peg) = forall d: Disk where d.peg == p holds d.size > me.size
action Move(from: Peg, to: Peg) { Disk.peg <- Set(to) if me.peg == from and OnTop and Fits(to) }
action Rub { Disk.wear <- Set(n) if me.size == n for n in 1..3 }
goal forall d: Disk holds d.peg == C
train three { Disk(size = n) for n in 1..3 }
"""


def test_infeasible_signatures_are_omitted():
    model = toolkit.learn(toolkit.load_text(TOWERS)).model
    states = [step[0] for step in generate_transitions(model.domain, 80, episode=80)]
    text = check_printed_rules(model, model.domain, states, samples=30)
    assert "Set(to) if from != to and me.peg == from and OnTop and Fits(to)\n" in text
    assert "  Disk.wear <- Set(2) if me.size == 2\n" in text and "unknown: Disk.peg" not in text
    doors = "if not WallAhead(d) and (not DoorAhead(d) or MyColourAhead(d))\n"
    assert doors in str(learn_shipped_model("doors.doo")) and doors in read_domain_source(
        "doors.doo"
    )


def read_domain_source(name):
    return (SHIPPED_DOMAINS_DIRECTORY / name).read_text()


def learn_counter_model(directory, *steps):
    records = [{"format": "doo-trace", "version": 1}]
    for old, action, new in steps:
        records.append({"state": {"Counter": [[old]]}, "action": action})
        records[-1]["next"] = {"Counter": [[new]]}
    trace = write_trace(directory / "counter.jsonl", records)
    return toolkit.learn(toolkit.load_text(COUNTER), traces=trace).model


def test_an_ambiguous_effect_is_written_only_for_the_observed_value(tmp_path):
    """From 3 to 4 may be Rel(1) or Set(4). Both give 4, so the step is known and is written."""
    model = learn_counter_model(tmp_path, (3, "Up", 4), (3, "Down", 3))
    assert "Counter.n <- Rel(1) if not Full and me.n == 3\n" in str(model)
    written = toolkit.load_text(format_learned_domain(model))
    assert [plan.actions for plan in toolkit.plan(written)] == [["Up"]]
    with pytest.raises(reference.UnknownStep):
        reference.step(written, {"Counter": [(2,)]}, written.actions[0])


def test_a_cover_contains_inside_and_excludes_outside():
    rng = random.Random(0)
    for _ in range(150):
        labels = [rng.choice("iiob"[: rng.randint(2, 4)] + "o") for _ in range(32)]
        inside, outside = (tuple((31, s) for s in range(32) if labels[s] == c) for c in "io")
        cover, rest = find_small_cover(inside, outside), compute_complement(inside, 100)
        for point, label in enumerate(labels):
            assert label == "b" or any(point & m == b for m, b in cover) == (label == "i")
            assert sum(point & m == b for m, b in rest) == (label != "i")


# doo show --domain


def assert_same_transitions(true_domain, written, problem):
    objects = true_domain.get_problem(problem).sample_objects(random.Random(0))
    assert written.get_problem(problem).sample_objects(random.Random(0)) == objects
    for before, action, *outcome in generate_transitions(
        true_domain, 150, problem=problem, episode=75
    ):
        assert list(reference.step(written, before, written.actions[action.index])) == outcome


def test_a_written_domain_validates_and_runs(doo):
    toolkit.save_model(learn_shipped_model("doors.doo"), "model.json")
    assert doo("show", "model.json", "--domain", "--out", "learned.doo").status == 0
    with open("learned.doo") as file:
        assert doo("show", "model.json", "--domain") == (0, file.read(), "")
    assert "no errors or warnings" in doo("validate", "learned.doo").out
    assert doo("fmt", "--check", "learned.doo").status == 0
    assert doo("plan", "learned.doo").out == doo("plan", "doors.doo").out
    assert_same_transitions(toolkit.load("doors.doo"), toolkit.load("learned.doo"), "palace")


@pytest.mark.parametrize("seed", SEEDS)
def test_written_random_domains_are_the_true_ones(seed):
    domain = toolkit.load_text(generate_domain(seed, finite=True, hypotheses="inside"))
    model = toolkit.learn(domain, learn_rewards=True, train=["small", "large"]).model
    text = format_learned_domain(model)
    assert not [d for d in check_text(text).diagnostics if d.severity == "error"]
    assert_same_transitions(domain, toolkit.load_text(text), "large")


def test_a_reachable_unknown_step_stays_unknown(doo):
    doo("learn", "sokoban.doo", "--max-steps", 5, "--out", "model.json")
    assert doo("show", "model.json", "--domain", "--out", "learned.doo").status == 0
    assert [plan.status for plan in toolkit.plan("learned.doo", "toy")] == ["unknown"]


def test_imports_are_inlined_with_their_overrides(doo, tmp_path):
    (tmp_path / "mine.doo").write_text(
        'import "doors.doo"\n'
        'legend { "E" = Wall; "X" = Exit; "o" = Door(colour = Blue) }\n'
        "reward { -2 }\n"
    )
    text = read_domain_source("doors.doo")
    (tmp_path / "doors.doo").write_text(
        text[: text.index("\ntrain ")] + "\ntest old { Exit(x = 1, y = 1) }"
    )
    with (tmp_path / "mine.doo").open("a") as file:
        file.write('train a { map """\nEEEEE\nE@ oE\nEb XE\nEEEEE\n""" }\ntest a\n')
    assert doo("learn", "mine.doo", "--out", "model.json").status == 0
    true_domain, written = toolkit.load("mine.doo"), doo("show", "model.json", "--domain").out
    (tmp_path / "doors.doo").unlink()
    flat = toolkit.load_text(written, sources={})
    assert [(p.name, p.role) for p in flat.problems] == [
        (p.name, p.role) for p in true_domain.problems
    ]
    assert_same_transitions(true_domain, flat, "a")


# doo export pddl --model


def test_fast_downward_solves_an_exported_model_at_the_optimum(doo, tmp_path):
    toolkit.save_model(learn_shipped_model("taxi.doo"), "model.json")
    assert (
        doo("export", "pddl", "taxi.doo", "--model", "model.json", "--problem", "small(2)")[0] == 0
    )
    domain = toolkit.load("taxi.doo")
    objects, written = (
        domain.get_problem("small(2)").sample_objects(random.Random(0)),
        read_export(tmp_path),
    )
    found = {"actions": extract_actions(toolkit.load_model("model.json", domain))}
    assert written == build_pddl_export(domain, objects, "small(2)", **found)[:2]
    assert compute_planner_reward(
        tmp_path, domain, objects, **found
    ) == reference.compute_best_reward(domain, objects)


@pytest.mark.parametrize("name", sorted(set(SHIPPED) - {"taxi.doo", "sokoban.doo"}))
def test_other_shipped_models_export_with_the_optimal_reward(tmp_path, name):
    model = learn_shipped_model(name)
    problem = next(p for p in model.domain.problems if p.role == "train")
    domain, objects = model.domain, problem.sample_objects(random.Random(1))
    options = {
        "actions": extract_actions(model),
        "find_attribute_values": lambda: compute_attribute_ranges(
            model.live_transition_model, objects
        ),
    }
    assert compute_planner_reward(
        tmp_path, domain, objects, **options
    ) == reference.compute_best_reward(domain, objects)


def read_export(directory):
    return tuple((directory / name).read_text() for name in ("domain.pddl", "problem.pddl"))


@pytest.mark.parametrize("steps", [12, 1000])
def test_an_export_plans_as_the_model_does_and_never_through_the_unknown(tmp_path, steps):
    domain = toolkit.load("sokoban.doo")
    model = toolkit.learn(domain, max_steps=steps, time_limit=1e-9).model
    (plan_result,) = toolkit.plan(domain, "toy", model=model)
    objects = domain.get_problem("toy").sample_objects(random.Random(0))
    pddl_reward = compute_planner_reward(tmp_path, domain, objects, actions=extract_actions(model))
    assert (plan_result.status, pddl_reward) == (
        ("unknown", None) if steps == 12 else ("solved", 283 * 10**9)
    )


def test_an_ambiguous_effect_is_exported_only_for_the_observed_value(tmp_path):
    model = learn_counter_model(tmp_path, (3, "Up", 4))
    domain, found = model.domain, {"actions": extract_actions(model)}
    exports = [build_pddl_export(domain, {"Counter": [(n,)]}, **found) for n in (3, 2)]
    assert [find_optimal_cost(tmp_path, *exported[:2]) for exported in exports] == [1, None]


def test_no_case_is_left_once_all_members_of_an_enum_are_ruled_out():
    domain = toolkit.load_text("""
        enum Status { Waiting, Riding, Served }
        class Rider { status: Status = Waiting, near: bool }
        action Stop {
          Rider.status <- Set(Riding) if me.status == Waiting and me.near
          Rider.status <- Set(Served) if me.status == Riding and me.near
        }
        train all { Rider(status = s, near = n) for s: Status, n: bool }
    """)
    assert "unknown" not in str(toolkit.learn(domain).model)
