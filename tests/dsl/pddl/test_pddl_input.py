"""PDDL input: its diagnostics, its commands, and its meaning against Fast Downward."""

import os
from pathlib import Path

import pytest

import doo as toolkit
from doo.dsl.pddl.loading import format_as_doo, load_trajectory
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.formats.pddl.exporting import build_pddl_export
from support.fast_downward import find_optimal_cost
from support.paths import ROOT
from support.random_pddl import generate_pddl_task, remove_either

FIXTURES = ROOT / "tests" / "fixtures" / "pddl"
DOMAIN, PROBLEM = ((FIXTURES / f"{name}.pddl").read_text() for name in ("domain", "problem"))
TRAJECTORY = """(:trajectory
  (:state (van-at ford) (road ford main-depot) (at box-1 ford) (= (distance ford main-depot) 1))
  (:action (PICK-UP box-1 ford)) ; a comment
  (:state (van-at ford) (road ford main-depot) (in-van box-1) (full)))
"""
PLAN = [
    "(drive main-depot ford)",
    "(drive ford hill-top)",
    "(pick-up box-1 hill-top)",
    "(drive hill-top main-depot)",
    "(hand-in box-1)",
]
PLAN_COMMAND = ("plan", "d.pddl", "--problem", "p.pddl")


@pytest.fixture(autouse=True)
def write_task_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in ("d.pddl", DOMAIN), ("p.pddl", PROBLEM), ("t.traj", TRAJECTORY):
        Path(name).write_text(text)


@pytest.mark.parametrize(
    "transform",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("  ", "\t"),
        lambda text: text.replace("(road ", "(road ; é (\n ").replace("- town", "-town"),
    ],
)
def test_a_cheapest_plan_is_printed_in_the_competition_format(doo, transform):
    Path("d.pddl").write_text(transform(DOMAIN), encoding="utf-8")
    Path("p.pddl").write_text(transform(PROBLEM), encoding="utf-8")
    status, output, _ = doo(*PLAN_COMMAND)
    summary = "; one-parcel: solved in 5 steps, reward -10"
    assert (status, output.splitlines()) == (0, [summary, *PLAN, "; cost = 10"])
    Path("plan").write_text(output)
    assert doo(*PLAN_COMMAND, "--check", "plan").status == 0


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([f"{time}.0: {step.upper()} [1]" for time, step in enumerate(PLAN)], "reward -10"),
        ([f"step {time}: {step[1:-1]}" for time, step in enumerate(PLAN)], "reward -10"),
        ([*PLAN, "(drive main-depot ford)"], "in 6 steps, reward -12"),
        ([*PLAN, "(pick-up box-1 main-depot)"], "plan:6:2: error[plan-fails]: the goal does not"),
        ([PLAN[0], "(drive ford main-depot)"], "plan:2:2: error[plan-fails]: the precondition"),
        (["(driv a b)"], "plan:1:2: error[bad-plan]: courier has no action driv"),
        (["(drive ford)"], "drive takes 2 arguments, not 1"),
        (["(drive ford fort)"], "plan:1:13: error[bad-plan]: the problem has no object fort"),
        (["(hand-in ford)"], "plan:1:10: error[bad-plan]: argument 1 of hand-in has the type"),
    ],
)
def test_check_validates_a_plan(doo, lines, expected):
    Path("plan").write_text("\n".join(lines))
    status, output, error = doo(*PLAN_COMMAND, "--check", "plan")
    assert expected in output + error
    assert status == (0 if "reward" in expected else 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "word", "expected"),
    [
        ("d.pddl", ":typing", ":durative-actions", ":durative", "durative actions"),
        ("d.pddl", ":typing", ":typeing", ":typeing", "did you mean :typing?"),
        ("d.pddl", "(:action drive", "(:derived (a) (b)) (:action drive", ":der", "derived pred"),
        ("d.pddl", "(not (full)))", "(< (load) 3))", "<", "numeric fluents"),
        ("d.pddl", "(not (full)))", "(= (load) 3))", "(load", "numeric fluents"),
        ("d.pddl", "(increase (total-cost) 1)", "(decrease (load) 1)", "decr", "numeric fluents"),
        ("d.pddl", "(increase (total-cost) 1)", "(increase (load) 1)", "incr", "numeric fluents"),
        ("d.pddl", "(total-cost) 1)", "(total-cost) -1)", "-1", "a cost must be within"),
        ("d.pddl", "(road ?from ?to))", "(rod ?from ?to))", "rod", "did you mean road?"),
        ("d.pddl", "(road ?from ?to))", "(road ?from))", "road", "takes 2 arguments, not 1"),
        ("d.pddl", "(road ?from ?to))", "(road ?from ?too))", "?too", "no variable ?too"),
        ("d.pddl", "(at ?p ?t) (not", "(at ?t ?p) (not", "?t", "has the type parcel, but ?t"),
        ("d.pddl", "(?p - parcel)\n", "(?p - packet)\n", "packet", "there is no type packet"),
        ("d.pddl", "(:action hand-in", "(:action drive", "drive", "declared twice"),
        ("d.pddl", "town parcel)", "town - parcel parcel - town)", "parcel", "form a cycle"),
        ("d.pddl", ":effect (and (not (in", ":efect (and (not (in", ":efect", "mean :effect?"),
        ("d.pddl", "(van-at ?from) (road", "(van-at ?from (road", "(road", "unexpected `(`"),
        ("d.pddl", "(not (full)))", "(not " * 500 + "(full)" + ")" * 501, "not", "100 levels"),
        ("p.pddl", "(at box-1 hill-top)", "(at box-2 hill-top)", "box-2", "no object box-2"),
        ("p.pddl", "(at box-1 hill-top)", "(at ford hill-top)", "ford", "has the type parcel"),
        ("p.pddl", "(at box-1 hill-top)", "(at box-1)", "at", "takes 2 arguments"),
        ("p.pddl", "ford) 2)", "ford) 2.5)", "2.5", "must be an integer"),
        ("p.pddl", "minimize", "maximize", "maximize", "metrics other than"),
        ("p.pddl", "(total-cost)))", "(total-cost))", "define", "ends before the `)`"),
        ("p.pddl", "(define (problem", "(define (problem x)) (", "(", "the end of the file"),
        ("t.traj", "(in-van box-1)", "(in-van ford)", "ford", "has the type parcel"),
        ("t.traj", "PICK-UP box-1 ford", "pickup box-1 ford", "pickup", "did you mean pick-up?"),
        ("t.traj", "(full)", "(full box-1)", "full", "takes 0 arguments"),
    ],
)
def test_an_error_has_its_position_and_cause(file, old, new, word, expected):
    text = Path(file).read_text()
    assert text.count(old) == 1
    Path(file).write_text(text.replace(old, new))
    with pytest.raises(InvalidFileError) as caught:
        load_trajectory(toolkit.load("d.pddl", "p.pddl"), "t.traj")
    (diagnostic,) = caught.value.diagnostics
    span = diagnostic.span
    assert expected in str(diagnostic)
    assert span.file == file
    assert Path(file).read_text().splitlines()[span.line - 1][span.column - 1 :].startswith(word)


@pytest.mark.parametrize("name", ["main_depot", "none"])
def test_an_object_may_have_a_name_that_doo_uses(doo, name):
    Path("p.pddl").write_text(PROBLEM.replace("ford", name))
    assert doo(*PLAN_COMMAND).out.splitlines()[1:-1] == [s.replace("ford", name) for s in PLAN]
    Path("plan").write_text(doo(*PLAN_COMMAND, "--json").out)
    assert doo(*PLAN_COMMAND, "--check", "plan").status == 0


def test_swapped_and_missing_files_are_explained(doo):
    assert "is a PDDL problem, where a domain" in doo("plan", "p.pddl", "--problem", "d.pddl").err
    assert "give a PDDL file as --problem" in doo("plan", "d.pddl").err
    assert "needs a PDDL domain" in doo("plan", "taxi.doo", "--problem", "p.pddl").err


def test_validate_checks_a_problem_file(doo):
    Path("p.pddl").write_text(PROBLEM.replace("- parcel", "- parcel - town"))  # an empty group
    assert doo("validate", "d.pddl", "--problem", "p.pddl").status == 0
    Path("p.pddl").write_text(PROBLEM.replace("(at box-1 hill-top)", "(at box-2 hill-top)"))
    status, output, _ = doo("validate", "d.pddl", "--problem", "p.pddl")
    assert status == 1
    assert "p.pddl:4:34: error[unknown-name]" in output


def test_a_model_from_a_trajectory_exports_only_what_it_knows(doo, tmp_path):
    assert doo("learn", "d.pddl", "--traces", "t.traj", "--out", "m.json").status == 0
    problem = """(define (problem p) (:domain courier) (:objects a - town b - parcel)
        (:init (van-at a) (at b a) (road a main-depot) (= (distance a main-depot) 1)) (:goal {}))"""
    for goal, expected in ("(in-van b)", 1), ("(van-at main-depot)", None):
        Path("p.pddl").write_text(problem.format(goal))
        assert (
            doo(
                "export", "pddl", "d.pddl", "--problem", "p.pddl", "--model", "m.json", "--out", "e"
            ).status
            == 0
        )
        texts = (Path("e", f"{name}.pddl").read_text() for name in ("domain", "problem"))
        assert find_optimal_cost(tmp_path, *texts) == expected


def test_a_trajectory_has_typed_objects_and_ground_actions():
    states, actions, spans = load_trajectory(toolkit.load("d.pddl"), "t.traj")
    assert [action.name for action in actions] == ["PickUp(box-1, ford)"]
    assert spans[0].line == 3
    assert [len(states[0][name]) for name in ("Object", "Town", "Parcel")] == [0, 2, 1]
    assert [state["Full"] for state in states] == [[], [(1,)]]


def test_a_domain_without_effects_has_no_rules():
    Path("d.pddl").write_text(
        "(define (domain d) (:predicates (p ?x)) (:action a :parameters (?x) :effect (and)))"
    )
    assert not toolkit.load("d.pddl").has_rules


def test_the_import_is_formatted_and_has_the_same_plan(doo):
    Path("courier.doo").write_text(doo("import", "d.pddl", "p.pddl").out)
    assert "  requires VanAt(main_depot) and InVan(p)\n" in Path("courier.doo").read_text()
    assert doo("fmt", "--check", "courier.doo").status == 0
    assert [plan.reward for plan in toolkit.plan("courier.doo")] == [-10]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DOO_PDDL_SEEDS", 3))))
def test_loading_import_and_export_keep_the_optimal_cost(tmp_path, seed):
    texts = generate_pddl_task(seed)
    expected = find_optimal_cost(tmp_path, *map(remove_either, texts))
    Path("d.pddl").write_text(texts[0])
    Path("p.pddl").write_text(texts[1])
    domain = toolkit.load("d.pddl", "p.pddl")
    for loaded in domain, toolkit.load_text(format_as_doo(domain, ["p.pddl"])):
        assert toolkit.plan(loaded)[0].reward == (expected and -expected)
    exported = build_pddl_export(domain, domain.problems[0].build_objects(None))
    assert find_optimal_cost(tmp_path, exported.domain, exported.problem) == expected
