"""`doo learn` through the command line."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import doo as toolkit
from support.paths import FIXTURES, ROOT

CORRIDOR = FIXTURES / "corridor.doo"
TEXT = CORRIDOR.read_text()


def test_json_has_the_documented_keys(doo):
    status, out, err = doo("learn", "taxi.doo", "--json")
    report = json.loads(out)
    assert status == 0 and "using the shipped taxi.doo" in err
    assert report["wrong"] == 0 and 0 < report["episodes"] < report["unknown"] < report["steps"]
    assert report["unknown"] <= report["bound"]
    tests = [(test["problem"], test["status"], test["length"]) for test in report["tests"]]
    assert tests == [("large", "solved", 99)]


def test_stdout_has_the_rules_the_counts_and_the_tests(doo):
    status, out, err = doo("learn", CORRIDOR, "--out", "model.json")
    assert (status, err) == (0, "")
    assert out.startswith(doo("show", "model.json").out)
    for fragment in ("KWIK bound: ", "Wrong predictions: 0", "taken from the rules", "Proved"):
        assert fragment in out
    assert out.endswith("  long: solved in 9 steps, reward 2\n")


def test_a_seed_determines_the_run_in_any_process(doo):
    arguments = ["learn", "taxi-classic.doo", "--learn-rewards", "--out", "model.json", "--seed"]
    first, model = doo(*arguments, 3).out, Path("model.json").read_text()
    variables = os.environ | {"PYTHONHASHSEED": "7"}
    command = [sys.executable, "-m", "doo", *arguments, "3"]
    assert subprocess.run(command, env=variables, capture_output=True, text=True).stdout == first
    assert Path("model.json").read_text() == model
    doo(*arguments, 4)
    assert Path("model.json").read_text() != model


def test_a_refuted_hypothesis_shows_the_transitions_and_saves_nothing(doo):
    Path("bad.doo").write_text(
        TEXT + "hypothesis Left: Robot.x { predicates Holding; effects Rel }"
    )
    status, out, err = doo("learn", "bad.doo", "--out", "model.json", "--json")
    assert status == 1 and not Path("model.json").exists()
    assert "bad.doo:" in err and "Left: Robot.x" in err and "Robot(x = " in err
    assert json.loads(out)["error"] + "\n" == err


def test_an_effect_outside_the_space_is_a_refutation_not_a_wrong_prediction(doo):
    Path("bad.doo").write_text(TEXT + "hypothesis Right: Robot.x { effects Rel(-1..0) }")
    status, out, err = doo("learn", "bad.doo", "--json")
    assert (status, json.loads(out)["wrong"]) == (1, 0)
    assert "error[refuted]" in err and "2 -> 3" in err and "none of its effects" in err


def test_the_list_of_problems_in_an_error_is_bounded(doo):
    names = [f"p{index}" for index in range(25)]
    problems = "".join(f"test {name} {{ A(n = 0) }}\n" for name in names)
    Path("many.doo").write_text(f"class A {{ n: 0..1 }}\naction Go {{ A.n <- Set(1) }}\n{problems}")
    status, _, err = doo("learn", "many.doo", "--train", "unknown")
    assert status == 2 and err.endswith(f"it has: {', '.join(names[:10])} and 15 more\n")


def test_a_test_that_is_not_solved_exits_1(doo):
    status, out, _ = doo("learn", CORRIDOR, "--max-steps", 2)
    assert status == 1 and "long: unknown: the model does not know" in out
    assert "the limit of 2 steps was reached" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.doo"], "there is no file nowhere.doo"),
        ([CORRIDOR, "--train", "shrot"], "did you mean short"),
        ([CORRIDOR, "--predictor", "best"], "'best' is not one of"),
        ([CORRIDOR, "--model", "none.json"], "cannot read none.json"),
        ([CORRIDOR, "--traces", "none.jsonl"], "cannot read none.jsonl"),
        ([CORRIDOR, "--traces", "t", "--train", "short"], "from --train or from --traces"),
        ([CORRIDOR, "--traces", "t", "--record", "r"], "with --traces it takes none"),
        ([CORRIDOR, "--traces", "t", "--max-steps", 3], "read in full"),
        ([CORRIDOR, "--traces", "t", "--out", "t"], "--out would write over t"),
        ([CORRIDOR, "--out", "m", "--record", "m"], "--record would write over m"),
        ([CORRIDOR, "--out", "no/directory/m"], "cannot write no/directory/m"),
        ([ROOT / "examples" / "gym_taxi.doo"], "learn from --traces"),
    ],
)
def test_a_usage_error_exits_2(doo, arguments, message):
    status, out, err = doo("learn", *arguments)
    assert (status, out) == (2, "") and message in err


def test_sigint_saves_the_model_learned_from_a_pipe(tmp_path):
    trace = CORRIDOR.with_name("corridor-1.jsonl").read_bytes()
    arguments = ["learn", CORRIDOR, "--traces", "/dev/stdin", "--out", tmp_path / "model.json"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "doo", *arguments], **pipes) as process:
        process.stdin.write(trace + b"\n" * 3_000_000)  # returns only once the steps are read
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and process.stderr.read().startswith(b"interrupted\nsaved")
    assert toolkit.plan(CORRIDOR, model=tmp_path / "model.json")[0].length == 9
