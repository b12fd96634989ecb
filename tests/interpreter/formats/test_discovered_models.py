"""A discovered model saves, loads, prints, plans and resumes, and states its guarantee."""

import json
import pickle
from functools import cache
from pathlib import Path

import pytest

import doo as library
from doo.interpreter.formats.model_format import compute_checksum

CLASSES = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Robot { x, y: int, armed: bool = false }
class Wall { x, y: int }
"""
MOVE = """
action Move(d: Dir) { Robot.x, Robot.y <- Rel(d.dx), Rel(d.dy) if not exists Wall at me + d }
"""
ARM = "action Arm { Robot.armed <- Flip(1) }\n"
PROBLEMS = """
goal exists r: Robot at (6, 2) where r.armed
legend { "#" = Wall; "@" = Robot }
train room {
  map \"""
    #####
    #   #
    #   #
    #@  #
    #####
  \"""
}
test hall {
  map \"""
    #######
    #     #
    #@ ## #
    #######
  \"""
}
"""
TEXT = CLASSES + MOVE + ARM + PROBLEMS
DECLARATION = "predicate WallAhead(me: Robot, d: Dir) = exists Wall at me + d"
OPTIMAL_LENGTH = 7


@cache
def discover_model():
    return library.learn(library.load_text(TEXT, "robot.doo"), discover=True).model


@pytest.fixture(autouse=True)
def write_files(doo):
    Path("robot.doo").write_text(TEXT)
    library.save_model(discover_model(), "robot.json")


def test_only_a_discovered_model_is_saved_as_version_2():
    library.learn("robot.doo", out="strict.json")
    strict, discovered = (json.loads(Path(f).read_text()) for f in ("strict.json", "robot.json"))
    assert (strict["version"], discovered["version"]) == (1, 2)
    assert discovered.keys() - strict.keys() == {"discovery"}
    assert library.load_model("strict.json").discovery is None


def test_loading_and_copying_keep_the_rules_and_the_record():
    model = discover_model()
    for restored in library.load_model("robot.json"), pickle.loads(pickle.dumps(model)):
        assert (str(restored), restored.discovery) == (str(model), model.discovery)
    assert DECLARATION in str(model) and "not KWIK" in str(model)


@pytest.mark.parametrize("learn_rewards", [None, False])
def test_resuming_in_a_reordered_file_makes_no_error(learn_rewards):
    classes = CLASSES.replace("x, y: int, armed: bool = false", "armed: bool = false, y, x: int")
    domain = library.load_text(classes + ARM + MOVE + PROBLEMS)
    run = library.learn(domain, model="robot.json", learn_rewards=learn_rewards)
    assert (run.unknown, run.wrong, run.tests[0].length) == (0, 0, OPTIMAL_LENGTH)
    assert run.guarantee == "simplest-fit"


@pytest.mark.parametrize("option", ["--hypothesis", "--domain"])
def test_the_printed_file_validates_and_learns_under_the_strict_guarantee(option, doo):
    assert doo("show", "robot.json", option, "--out", "strict.doo").status == 0
    assert library.validate("strict.doo").ok
    run = library.learn("strict.doo")
    assert (run.guarantee, run.wrong, run.tests[0].length) == ("kwik", 0, OPTIMAL_LENGTH)
    assert DECLARATION in Path("strict.doo").read_text()
    assert library.plan("strict.doo", model="robot.json")[0].length == OPTIMAL_LENGTH


def test_a_strict_model_has_no_discovered_hypothesis(doo):
    library.learn("robot.doo", out="strict.json")
    result = doo("show", "strict.json", "--hypothesis")
    assert result.status == 2 and "were not discovered" in result.err


def test_the_report_and_the_json_state_the_guarantee(doo):
    data = json.loads(doo("learn", "robot.doo", "--discover", "--json").out)
    assert (data["guarantee"], data["bound"]) == ("simplest-fit", None) and data["wrong"] > 0
    report = doo("learn", "robot.doo", "--discover")
    assert report.status == 0 and "not KWIK" in report.out and "KWIK bound" not in report.out
    assert f"Wrong predictions: {data['wrong']}" in report.out
    plan = doo("plan", "robot.doo", "--model", "robot.json", "--json")
    assert json.loads(plan.out)["guarantee"] == "simplest-fit" and "not KWIK" in plan.err


def test_the_pddl_export_has_the_learned_actions(doo):
    assert doo("export", "pddl", "robot.doo", "--model", "robot.json", "--out", "pddl").status == 0
    assert Path("pddl/domain.pddl").read_text().count("(:action") >= 5


def test_an_environment_on_the_model_equals_the_true_one():
    envs = [library.make_env("robot.doo", model=model) for model in (None, "robot.json")]
    for env in envs:
        env.reset(seed=0)
    for action in [0, 0, 0, 4, 1, 1, 1, 2, 4]:
        expected, actual = (env.step(action) for env in envs)
        assert str(actual) == str(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace("Wall", "Rock"), "unknown class or enum Wall"),
        (TEXT + DECLARATION.replace("+", "-"), "the meaning of WallAhead"),
    ],
)
def test_a_file_with_other_classes_or_meanings_is_refused(text, cause):
    with pytest.raises(library.DooError, match=f"does not fit .*{cause}"):
        library.plan(library.load_text(text), model="robot.json")


@pytest.mark.parametrize(("index", "value"), [(1, "Jump"), (2, {"Robot": []}), (0, {"Cat": []})])
def test_an_invalid_recorded_step_is_reported_as_damage(index, value):
    data = json.loads(Path("robot.json").read_text())
    data["discovery"]["transitions"][0][index] = value
    Path("robot.json").write_text(json.dumps(data | {"checksum": compute_checksum(data)}))
    with pytest.raises(library.DooError, match=r"robot\.json is damaged"):
        library.load_model("robot.json")
