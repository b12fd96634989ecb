"""`doo plan`, and what all commands share."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

LEVELS = """\
; easy
#####
#@$.#
#####

; cornered
#####
#@ $#
#.  #
#####
"""
OPEN_FIELD = 'import "sokoban.doo"\ntest field { Person(x = 0, y = 0), Box(x = 1, y = 0) }\n'


def lines_of(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_a_shipped_file_is_used_only_if_the_directory_has_none(doo):
    result = doo("plan", "taxi.doo", "--json")
    assert (result.status, lines_of(result)[0]["length"]) == (0, 99)
    assert "using the shipped taxi.doo" in result.err
    Path("taxi.doo").write_text("class")
    result = doo("plan", "taxi.doo")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("taxi.doo:1:")


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_level_gets_a_line_in_order(doo, jobs):
    Path("my levels.xsb").write_text(LEVELS)
    result = doo("plan", "sokoban.doo", "--levels", "my levels.xsb", "--json", "--jobs", jobs)
    assert result.status == 1
    assert [(line["status"], line["length"], line["actions"]) for line in lines_of(result)] == [
        ("solved", 1, ["Move(East)"]),
        ("unsolvable", None, []),
    ]


def test_a_printed_plan_passes_the_check_and_a_shortened_one_fails(doo):
    letters = lines_of(doo("plan", "sokoban.doo", "--lurd", "--json"))[0]["lurd"]
    Path("plan.txt").write_text(letters)
    assert "reaches the goal in 209 steps" in doo("plan", "sokoban.doo", "--check", "plan.txt").out
    Path("plan.txt").write_text(letters[:-1])
    result = doo("plan", "sokoban.doo", "--check", "plan.txt")
    assert result.status == 1
    assert "the goal does not hold after the last step, 208" in result.out


@pytest.mark.parametrize("flags", [[], ["--json"], ["--lurd"], ["--lurd", "--json"]])
def test_check_accepts_the_output_of_plan(doo, flags):
    Path("set.sok").write_text(f"{LEVELS}\n; done\n####\n#@*#\n####\n")
    levels = ["plan", "sokoban.doo", "--levels", "set.sok"]
    Path("all.txt").write_text(doo(*levels, *flags).out)
    assert "it starts at its goal" in Path("all.txt").read_text()
    result = doo(*levels, "--check", "all.txt", "--json")
    actual = [(line["valid"], line["length"]) for line in lines_of(result)]
    assert (result.status, actual) == (1, [(True, 1), (False, 0), (True, 0)])
    result = doo(*levels, "--check", "all.txt", "--level", 1)
    assert result.out == "1 (easy): the plan reaches the goal in 1 step, reward 300\n"

    Path("toy.txt").write_text(doo("plan", "sokoban.doo", "--problem", "toy", *flags).out)
    result = doo("plan", "sokoban.doo", "--check", "toy.txt")
    assert result.out == "toy: the plan reaches the goal in 18 steps, reward 283\n"


def test_a_level_with_no_walls_ends_at_the_limit(doo):
    Path("field.doo").write_text(OPEN_FIELD)
    result = doo("plan", "field.doo", "--memory-limit", 8, "--json")
    assert (result.status, lines_of(result)[0]["status"]) == (1, "limit")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lern", "did you mean learn?"),
        ("plan missing.doo", "missing.doo"),
        ("plan taxi.doo --problem larg", "did you mean large?"),
        ("plan taxi.doo --level 1", "needs a level file"),
        ("plan taxi.doo --time-limit 0", "--time-limit"),
        ("plan taxi.doo --time-limit nan", "--time-limit"),
        ("plan taxi.doo --model missing.json", "cannot read missing.json"),
    ],
)
def test_misuse_exits_2_with_the_cause(doo, words, message):
    result = doo(*words.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def start(*words, **streams):
    command = [sys.executable, "-m", "doo", *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **streams)


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_stops_a_search(tmp_path, jobs):
    won = "test won { Person(x = 0, y = 0) }\ntest field"
    (tmp_path / "field.doo").write_text(OPEN_FIELD.replace("test field", won))
    with start("plan", tmp_path / "field.doo", "--jobs", jobs, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith("won: solved")
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("interrupted\n", 130)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with start("domains", stdout=writer) as process:
        assert (process.communicate()[1], process.returncode) == ("", 141)
    os.close(writer)
