"""Plans as text."""

import json
import random
from collections import Counter

import pytest

from doo.dsl.semantics.loading import load
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.dsl.syntax.diagnostics import InvalidFileError, SourceSpan
from doo.interpreter.formats.plan_files import parse_plan_line, read_plan


@pytest.fixture(scope="module")
def sokoban():
    return load(SHIPPED_DOMAINS_DIRECTORY / "sokoban.doo")


NAMES = ["Move(North)", "Move(North)", "Move(West)"]


@pytest.mark.parametrize(
    "text",
    [
        "Move(North)\nMove( North )  # again\n\nMove(West)",
        "\ufeffMove(North), Move(North) Move(West)\r\n",
        "uUl",
        "; a solution\n2u\nL\n",
        json.dumps({"problem": "toy", "status": "solved", "actions": NAMES}),
        "(move-north_3 )\n(MOVE-NORTH_12)\n0.002: (move-west_1) [1]\n; cost = 3 (unit cost)",
        "step    0: MOVE-NORTH_3\n        1: MOVE-NORTH_12\n        2: MOVE-WEST_1\n",
        "ff: parsing domain file\n   2   [1]\n\nff: found legal plan as follows\n\n"
        "step 0: MOVE-NORTH_3\n 1: MOVE-NORTH_2\n 2: MOVE-WEST_1\n 3: REACH-GOAL\n \n"
        "time spent: 0.00 seconds instantiating\n 0.00 seconds total time\n",
        "1 (#7; a: b): solved in 3 steps, reward -3\n  Move(North) Move(North)\n  Move(West)\n",
    ],
)
def test_each_plan_format_is_parsed(tmp_path, sokoban, text):
    (tmp_path / "plan").write_text(text)
    assert [action.name for action, _ in read_plan(tmp_path / "plan", sokoban)] == NAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Reset\n  Move(Nort)", r"plan:2:3: .*no action Move\(Nort\)(?s:.*)mean Move\(North\)"),
        ("(jump_1)", "plan:1:2: .*no action jump"),
        ("uu3(l", "plan:1:4: .*never closed"),
        ("99999(99999u)", "limit"),
        ('{"actions": ["Reset", "Fly"]}', "plan:1:23: .*no action Fly"),
        ('{"actions": 3}', "no list of names"),
        ('{"status": "unsolvable", "actions": []}', "its status is unsolvable"),
        ('{"actions": [', "not one JSON object"),
    ],
)
def test_an_invalid_plan_reports_its_source_span(tmp_path, sokoban, text, message):
    (tmp_path / "plan").write_text(text)
    with pytest.raises(InvalidFileError, match=message):
        read_plan(tmp_path / "plan", sokoban)


def test_several_json_lines_need_a_problem(tmp_path, sokoban):
    records = [{"problem": "a", "actions": NAMES}, {"problem": "b", "actions": ["Reset"]}]
    (tmp_path / "plan").write_text("\n".join(map(json.dumps, records)))
    [(action, span)] = read_plan(tmp_path / "plan", sokoban, "b")
    assert (action.name, span.line) == ("Reset", 2)
    with pytest.raises(UsageError, match="has 2 plans"):
        read_plan(tmp_path / "plan", sokoban)


def test_random_text_is_read_or_refused(sokoban):
    rng, outcomes = random.Random(0), Counter()
    fragments = [*'lurdLU0129(){}[]":,;#. \t\0é²', "Reset", "Move(North)", "(reset_1)", "9" * 30]
    fragments += ['{"actions": ', '["Reset"]', '"status": ', "null", "}"]
    for _ in range(2000):
        text = "".join(rng.choices(fragments, k=rng.randint(1, 6)))
        try:
            steps = parse_plan_line(SourceSpan("plan", 1, 1, len(text), text), sokoban)
            assert all(1 <= span.column <= len(text) for _, span in steps)
            outcomes["read"] += bool(steps)
        except DooError:
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 50
