import json
import re
from pathlib import Path
from random import Random

import pytest

import doo as api
from doo.dsl.support import limits
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.grounding.problem_sampling import enumerate_draws
from support import reference
from support.manual import read_page
from support.paths import list_grid_domain_files

MANUAL = read_page("reference/validation.md", "Validation")
PERSON_MOVE = "  effects Rel\n"

COUNTER = """
class Counter { n: 0..5 = 0 }
predicate Top(me: Counter) = me.n == 5
predicate Low(me: Counter) = me.n < 2
action Up { Counter.n <- Rel(1) if not Top }
goal exists c: Counter where c.n == 4
train start { Counter }
"""
UNBOUNDED = """
class Walker { x: int = 0, y: int = 0, z: int = 0 }
action X(i in -1..1) { Walker.x <- Rel(i) }
action Y(i in -1..1) { Walker.y <- Rel(i) }
goal exists w: Walker where w.z == 1
test plain { Walker }
"""


def read_shipped_domain(name, old="", new=""):
    text = (SHIPPED_DOMAINS_DIRECTORY / f"{name}.doo").read_text()
    assert old in text
    return text.replace(old, new)


def validate_text(text, **options):
    return api.validate(api.load_text(text), **options).reports[0]


def get_codes(report):
    return [(finding.diagnostic.severity, finding.diagnostic.code) for finding in report.findings]


def get_verdicts(report):
    return {key: result.verdict for key, result in report.answers.items()}


def replay_counterexample(domain, counterexample):
    """Replay on the reference. Return the objects before the last action, and that action."""
    objects = domain.get_problem(counterexample.problem).sample_objects(Random(counterexample.seed))
    *prefix, last = [
        next(a for a in domain.actions if a.name == name) for name in counterexample.actions
    ]
    for action in prefix:
        objects, _, ending = reference.step(domain, objects, action)
        assert ending is None
    return objects, last


@pytest.mark.parametrize("file", list_grid_domain_files(), ids=lambda file: file.name)
def test_shipped_domains_have_nothing_to_report(file):
    (report,) = api.validate(file).reports
    assert report.findings == ()
    if report.domain.discovers_predicates:
        assert set(get_verdicts(report).values()) <= {"proved", "held", "skipped"}
        return
    assert set(get_verdicts(report).values()) <= {"proved", "held"}
    assert get_verdicts(report)["hypotheses"] == get_verdicts(report)["transfer"] == "proved"


def test_a_wrong_conjunctive_mark_is_reported():
    text = read_shipped_domain("sokoban", PERSON_MOVE, "  effects Rel conjunctive d.dx + d.dy\n")
    report = validate_text(text, budget=50_000)
    assert get_codes(report) == [("error", "not-conjunctive")]
    diagnostic, counterexamples = report.findings[0]
    assert "wrongly marks Rel(1) as conjunctive" in diagnostic.message
    assert diagnostic.span.source_line.startswith("hypothesis Move(d: Dir): Person.x")
    steps = [
        replay_counterexample(report.domain, counterexample) for counterexample in counterexamples
    ]
    moved = [
        reference.step(report.domain, *step)[0]["Person"] != step[0]["Person"] for step in steps
    ]
    assert sorted(moved) == [False, True, True]


def test_an_insufficient_training_problem_is_reported():
    report = validate_text(read_shipped_domain("taxi", "train small(2)", "train small(1)"))
    assert get_codes(report) == [("warning", "untaught"), ("note", "untaught")]
    diagnostic, (counterexample,) = report.findings[0]
    assert "Pickup: Passenger.in_taxi if TaxiOnMe and MeAtDestination" in diagnostic.help
    objects, action = replay_counterexample(report.domain, counterexample)
    assert action.name == "Pickup" and (*objects["Taxi"][0], 0, 1) in objects["Passenger"]


def test_a_gap_that_leaves_no_plan_is_an_error():
    text = read_shipped_domain("doors", "train room", "problem room").replace(
        "problem hall", "train hall"
    )
    assert get_codes(validate_text(text)) == [("error", "untaught")]
    assert api.learn(api.load_text(text)).tests[0].status == "unknown"


def test_a_gap_is_only_a_note_while_training_has_more_states():
    text = (
        UNBOUNDED + "class Flag { up: bool }\ntrain bare { Walker }\ntest more { Flag(up = true) }"
    )
    report = validate_text(text, budget=5_000)
    assert ("note", "untaught") in get_codes(report) and get_verdicts(report)[
        "transfer"
    ] == "undecided"


@pytest.mark.parametrize(
    ("block", "code", "fragment"),
    [
        ("Up: Counter.n { predicates Low }", None, ""),  # Top holds only past the goal
        ("Up: Counter.n { effects Set(1) or Keep }", "missing-effect", "type with Rel(1)"),
        ("Up: Counter.n { predicates Top, Low; entries 1 }", "too-few-entries", "too few"),
        ("Up: reward { predicates Half; rewards -1, 3 }", "missing-predicate", "predicate goal"),
        (
            "Up: reward { predicates goal, Half; rewards -1 }",
            "missing-effect",
            "the reward 3",
        ),
        ("Up: reward { predicates goal, Half; conjunctive -1 }", None, ""),
        ("Up: reward { predicates goal, Half; conjunctive 3 }", "not-conjunctive", "marks 3"),
    ],
)
def test_a_refuted_hypothesis_is_diagnosed(block, code, fragment):
    rewards = "reward { 3 if goal or not Half; -1 }\n"
    half = "predicate Half = exists c: Counter where c.n >= 2\n"
    report = validate_text(f"{COUNTER}{half}{rewards}hypothesis {block}")
    assert get_codes(report) == [("error", code)] * bool(code)
    assert all(fragment in finding.diagnostic.message for finding in report.findings)


def test_a_proof_states_its_scope():
    assert validate_text(COUNTER).answers["hypotheses"].text == "proved for any problem"
    text = validate_text(COUNTER + "hypothesis Up: Counter.n { predicates Low }").answers[
        "hypotheses"
    ]
    assert text.text.startswith("proved for this file's problems") and "lacks Top" in text.text


def test_a_domain_without_problems_is_checked_statically():
    rules = read_shipped_domain("sokoban").partition("legend")[0]
    assert (
        get_codes(validate_text(rules)) == []
        and get_verdicts(validate_text(rules))["hypotheses"] == "proved"
    )
    report = validate_text(rules.replace(PERSON_MOVE, "  effects Rel conjunctive all\n"))
    assert get_codes(report) == [("warning", "may-not-fit")]
    assert set(get_verdicts(report).values()) == {"proved", "undecided", "skipped"}


@pytest.mark.parametrize(
    ("guard", "verdict"),
    [("not Top", "proved"), ("Low", "proved"), ("not Low", "skipped"), ("Top or Low", "skipped")],
)
def test_a_guard_may_prove_a_range_with_no_problem(guard, verdict):
    text = COUNTER.replace("not Top", guard).partition("train")[0]
    assert get_verdicts(validate_text(text))["ranges"] == verdict


def test_leaving_a_range_names_the_rule_that_fired():
    rules = "\n  Counter.n <- Set(2) if Low\n  Counter.n <- Rel(1)\n"
    text = COUNTER.replace("Counter.n <- Rel(1) if not Top", rules).replace("== 4", "== 1")
    report = validate_text(text)
    assert (
        get_codes(report) == [("error", "leaves-range")]
        and get_verdicts(report)["goal"] == "undecided"
    )
    diagnostic, (counterexample,) = report.findings[0]
    assert "Rel(1)" in diagnostic.span.source_line and counterexample.actions == ["Up"] * 5
    with pytest.raises(reference.OutOfRange):
        reference.step(report.domain, *replay_counterexample(report.domain, counterexample))


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ("test past { Counter(n = 5) }", [("error", "goal-unreachable")]),
        ("problem past { Counter(n = 5) }", [("warning", "goal-unreachable")]),
        ("test there { Counter(n = 4) }", [("warning", "starts-at-goal")]),
        ("layout past { Counter(n = 5) }", []),
    ],
)
def test_goal_findings_depend_on_the_problem_role(problem, expected):
    report = validate_text(COUNTER + "train top { Counter, Counter(n = 5) }\n" + problem)
    assert get_codes(report) == expected


def test_an_unsolvable_draw_is_reported_with_its_seed():
    layouts = "".join(f"layout at{n} {{ Counter(n = {n}) }}\n" for n in range(6))
    names = ", ".join(f"at{n}" for n in range(6))
    report = validate_text(f"{COUNTER}{layouts}train drawn {{ use one of {names} }}")
    assert get_codes(report) == [("warning", "goal-unreachable")]
    diagnostic, (counterexample,) = report.findings[0]
    assert "1 of the 6 draws" in diagnostic.help
    assert report.domain.get_problem("drawn").sample_objects(Random(counterexample.seed)) == {
        "Counter": [(5,)]
    }


def test_every_draw_is_listed():
    problem = api.load("taxi-classic").get_problem("episode")
    assert len({reference.freeze_objects(objects) for objects in enumerate_draws(problem)}) == 300


def test_the_planner_reaches_a_goal_that_the_search_does_not():
    report = validate_text(read_shipped_domain("sliding-puzzle"), budget=120_000)
    assert (get_verdicts(report)["goal"], get_verdicts(report)["ranges"]) == ("proved", "held")


def test_a_rule_that_never_fires_is_reported(doo):
    text = COUNTER + "action Drop { Counter.n <- Set(0) if Top }\nreward { 9 if not goal; -1 }"
    report = validate_text(text)
    assert get_codes(report) == [("warning", "never-fires")]
    assert "Set(0)" in report.findings[0].diagnostic.span.source_line
    Path("idle.doo").write_text(text.replace("if Top", "if Top and not Top"))
    assert "never-fires" not in doo("validate", "idle.doo").out  # the static checks report it


def test_an_unbounded_state_space_is_never_proved():
    text = UNBOUNDED + "action Lift { Walker.z <- Rel(1) if me.x > 900000 }"
    report = validate_text(text, budget=5_000)
    assert get_codes(report) == [("note", "never-fires")] and 2_500 < report.states <= 5_000
    actual = get_verdicts(report)
    assert (actual["goal"], actual["ranges"], actual["firing"]) == (
        "undecided",
        "held",
        "undecided",
    )
    assert validate_text(text, budget=5_000).to_json() == report.to_json()


def test_a_truncated_search_also_explores_deep_states():
    """Breadth first, 20,000 states end 100 steps from the start."""
    text = UNBOUNDED + "predicate Far(me: Walker) = abs(me.x) + abs(me.y) > 130\n"
    text += "action Lift { Walker.z <- Rel(1) if Far }\n"
    report = validate_text(text + "hypothesis Lift: Walker.z { predicates none }", budget=20_000)
    assert get_codes(report) == [("error", "missing-predicate")]
    near, far = report.findings[0].witnesses
    assert near.shortest and not far.shortest
    x, y, _ = replay_counterexample(report.domain, far)[0]["Walker"][0]
    assert abs(x) + abs(y) > 130


def test_signatures_may_exceed_64_bits():
    text = """
    class Dial { n: 0..139 = 0, bell: bool = false }
    predicate At(me: Dial, i in 0..139) = me.n == i
    action Up { Dial.n <- Rel(1) if not At(139); Dial.bell <- Flip(1) if At(130) }
    hypothesis Up: Dial.bell { predicates At(i) for i in 0..129 }
    train start { Dial }
    """
    ((diagnostic, counterexamples),) = validate_text(text).findings
    assert diagnostic.message.endswith("lacks the predicate At(130)")
    assert [len(counterexample.actions) for counterexample in counterexamples] == [131, 132]


@pytest.mark.parametrize(
    "text",
    [
        "class A { n: int }\ntest nothing_to_do { A(n = 1) }",
        "action Wait {}\ntrain nothing { }",
        "class A { n: int }\naction Go\ntrain unruled { A(n = 1) }",
        COUNTER + "test nobody { }",
    ],
)
def test_minimal_domains_are_validated(doo, text):
    Path("bare.doo").write_text(text)
    status, out, _ = doo("validate", "bare.doo", "--explain")
    assert status == ("goal-unreachable" in out) and "In all:" in out


def test_the_exit_code_covers_every_file(doo):
    Path("good one.doo").write_text(COUNTER.replace("not Top", "Low or not Top"))
    Path("warned.doo").write_text(COUNTER)
    Path("broken.doo").write_text("class {")
    assert doo("validate", "good one.doo", "--strict").status == 0
    assert doo("validate", "warned.doo").status == 0
    assert doo("validate", "warned.doo", "--strict").status == 1
    assert doo("validate", "warned.doo", "absent.doo")[:2] == (2, "")
    assert doo("validate").status == doo("validate", "warned.doo", "--budget", 0).status == 2

    Path("huge.doo").write_text("#" * (limits.FILE_BYTES + 1))
    files = ["broken.doo", "huge.doo", "warned.doo", "good one.doo"]
    status, out, _ = doo("validate", *files, "--json")
    actual = json.loads(out)
    assert status == 1 and [file["file"] for file in actual["files"]] == files
    assert [(d["file"], d["line"], d["severity"]) for d in actual["diagnostics"]] == [
        ("broken.doo", 1, "error"),
        ("huge.doo", 1, "error"),
        ("warned.doo", 4, "warning"),
    ]


def test_explain_gives_the_papers_sizes(doo):
    sizes = json.loads(doo("validate", "taxi", "--explain", "--json", "--budget", 1).out)["sizes"]
    rows = {(row["action"], row["attribute"]): row for row in sizes}
    for row_key, expected in {
        ("Move(East)", "Taxi.x"): [7, 1, 0, 3, 3 * 8 + 1],
        ("Pickup", "Passenger.in_taxi"): [7, 1, 1, 1, 128 + 8 + 1],
    }.items():
        assert [rows[row_key][key] for key in ("D", "N", "K0", "K1", "bound")] == expected
    table = doo("validate", "taxi", "--explain", "--budget", 1).out
    assert re.search(r"Pickup +Passenger.in_taxi +7 +1 +1 +1 +128 +137 +declared", table)


def test_the_documented_example_gives_the_documented_output(doo):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", MANUAL, re.DOTALL))
    Path("lamps.doo").write_text(blocks["doo"])
    command, _, output = blocks["console"].partition("\n")
    assert doo(*command.split()[2:])[:2] == (1, output)
    exec(blocks["python"], {})


def test_one_instance_of_a_large_unused_family_is_explored():
    def count_unreachable_goals(last):
        family = f"problem wide(n in 5..5, copy in 1..{last}) {{ Counter(n = n) }}\n"
        return get_codes(validate_text(COUNTER + family)).count(("warning", "goal-unreachable"))

    assert (count_unreachable_goals(10), count_unreachable_goals(500)) == (10, 1)


def test_a_held_verdict_states_its_coverage():
    random_problem = "class Tag { n: int }\ntest many { Counter; Tag(n = random(1..1000000)) }\n"
    text = validate_text(COUNTER + random_problem).answers["goal"].text
    assert re.fullmatch(r"held within the budget, which covers \d+ draws of many", text)


@pytest.mark.parametrize(("count", "verdict"), [(10, "proved"), (11, "held")])
def test_a_proof_covers_only_the_instances_explored(count, verdict):
    report = validate_text(f"{COUNTER}problem extra(i in 1..{count}) {{ Counter(n = i % 4) }}")
    document = report.to_json()
    assert document["checks"]["goal"]["verdict"] == verdict
    assert document["coverage"]["extra(1)"] == "complete"
    assert document["coverage"]["extra(2)"] == ("complete" if verdict == "proved" else "none")
    assert ("not explored: extra(2)" in report.answers["goal"].text) == (verdict == "held")


def test_a_goal_behind_an_unknown_step_is_undecided():
    text = COUNTER.replace("{ Counter.n <-", "{\nCounter.n <- Unknown if not Low\nCounter.n <-")
    report = validate_text(text)
    assert report.answers["goal"].verdict == "undecided"
    assert not report.count_findings("error")


@pytest.mark.parametrize(
    "arguments", [{"budget": "9"}, {"seed": None}, {"predictor": "best"}, {"on_report": 1}]
)
def test_validate_names_an_invalid_argument(arguments):
    with pytest.raises(api.DooError, match=f"^{next(iter(arguments))} must be"):
        api.validate("taxi", **arguments)
