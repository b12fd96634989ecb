"""`doo new` and `doo domains`."""

import json
from pathlib import Path

import pytest

from doo.dsl.semantics.loading import load
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY

SHIPPED = sorted(path.stem for path in SHIPPED_DOMAINS_DIRECTORY.glob("*.doo"))


def test_the_scaffold_validates_and_learns_unmodified(doo):
    assert doo("new", "maze").status == 0
    assert json.loads(doo("validate", "maze.doo", "--json").out)["diagnostics"] == []
    assert doo("fmt", "--check", "maze.doo").status == 0
    learned = json.loads(doo("learn", "maze.doo", "--json").out)
    assert (learned["wrong"], [test["status"] for test in learned["tests"]]) == (0, ["solved"])


@pytest.mark.parametrize(
    ("name", "file", "domain"),
    [
        ("my maze.doo", "my maze.doo", "my_maze"),
        ("8-ball", "8-ball.doo", "_8_ball"),
        ("goal", "goal.doo", "goal"),
        ("if", "if.doo", "if"),
        ("Robot", "Robot.doo", "Robot"),
        ("tür", "tür.doo", "tür"),
        ("a\\1", "a\\1.doo", "a_1"),
    ],
)
def test_any_file_name_gives_a_valid_domain(doo, name, file, domain):
    assert doo("new", name).status == 0
    assert load(file).name == domain


@pytest.mark.parametrize("source", SHIPPED)
def test_a_copy_differs_only_in_its_name(doo, source):
    assert doo("new", "mine", "--from", source).status == 0
    original_lines = (SHIPPED_DOMAINS_DIRECTORY / f"{source}.doo").read_text().splitlines()
    line_pairs = zip(Path("mine.doo").read_text().splitlines(), original_lines, strict=True)
    assert [copied for copied, original in line_pairs if copied != original] == ["domain mine"]


def test_an_existing_path_is_not_overwritten(doo):
    Path("work.doo").write_text("hours of work")
    Path("link.doo").symlink_to("elsewhere")
    for name in ("work", "link"):
        result = doo("new", name)
        assert result.status == 2
        assert result.err == f"{name}.doo exists already, and is left as it is\n"
    assert Path("work.doo").read_text() == "hours of work"
    assert not Path("elsewhere").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([""], 2, "is not a valid name"),
        (["directory/"], 2, "is not a valid name"),
        (["missing/maze"], 1, "cannot write missing/maze.doo"),
        (["maze", "--from", "sokobn"], 2, "did you mean sokoban.doo?"),
        (["taxi", "--from", "taxi-2008"], 1, "imports itself"),
    ],
)
def test_an_error_leaves_no_file(doo, arguments, status, message):
    result = doo("new", *arguments)
    assert (result.status, message in result.err, list(Path().iterdir())) == (status, True, [])


def test_every_shipped_domain_is_listed_with_a_sentence(doo):
    rows = [json.loads(line) for line in doo("domains", "--json").out.splitlines()]
    assert [row["name"] for row in rows] == SHIPPED
    assert all(row["about"].endswith(".") for row in rows)
