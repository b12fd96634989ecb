"""The legends of imported maps, and instances that cannot be placed."""

from pathlib import Path
from random import Random

import pytest

from doo.dsl.semantics.flattening import flatten_domain
from doo.dsl.semantics.loading import check_text, load_text
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.formats.levels.reader import parse_levels

BASE = '''
enum Side { East, West }
class Ant { x, y: int }
class Rock { x, y: int, size: 1..3 = 1 }
class Fence { x, y: int, side: Side }
action Go { Ant.x <- Rel(1) }
legend {
  "a" = Ant; "{n}" = Rock(size = n) for n in 1..3
  "|" = left Fence(side = East), right Fence(side = West)
}
train row { map """a 2""" }
problem pen {
  map """
    + + +
     2|
    + + +
  """
  place Ant on empty
}
problem local { legend { "2" = Ant }; map """23""" }
'''
SOURCES = {
    "base.doo": BASE,
    "left.doo": 'import "base.doo"\nlegend { "a" = Rock }\nproblem left_map { map """a""" }',
    "right.doo": 'import "base.doo"\nproblem right_map { map """a""" }',
    "bare.doo": 'problem bare { map """z""" }',
}
TOP = '''
import "left.doo"
import "right.doo"
import "bare.doo"
legend { "2" "3" "z" = Ant; "|" " " = Rock(size = 3) }
test own { map """2 a""" }
test reused { use row }
'''


def sample_nonempty_objects(domain, name):
    return {
        cls: rows
        for cls, rows in domain.get_problem(name).sample_objects(Random(0)).items()
        if rows
    }


@pytest.mark.parametrize("flatten", [False, True])
def test_each_map_keeps_the_legend_of_its_file(flatten):
    domain = load_text(TOP, sources=SOURCES)
    if flatten:
        domain = load_text(
            "".join(p.leading_text + p.text for p in flatten_domain(domain)), sources={}
        )
    row = {"Ant": [(1, 1)], "Rock": [(3, 1, 2)]}
    expected = {
        "row": row,
        "reused": row,
        "pen": {"Ant": [(2, 1)], "Rock": [(1, 1, 2)], "Fence": [(1, 1, 0), (2, 1, 1)]},
        "local": {"Ant": [(1, 1)], "Rock": [(2, 1, 3)]},
        "left_map": {"Rock": [(1, 1, 1)]},
        "right_map": {"Ant": [(1, 1)]},
        "bare": {"Ant": [(1, 1)]},
        "own": {"Ant": [(1, 1)], "Rock": [(2, 1, 3), (3, 1, 1)]},
    }
    assert {name: sample_nonempty_objects(domain, name) for name in expected} == expected
    [level] = parse_levels("za", domain)
    assert level.sample_objects(Random(0)) == {"Ant": [(1, 1)], "Rock": [(2, 1, 1)], "Fence": []}


CROWD = """
class Ant { x, y: 1..3 }
action Go { Ant.x <- Set(1) }
goal exists Ant at (1, 1)
problem crowd(n in 1..9) { place n Ant on (1..3, 1) }
"""


def test_an_unplaceable_instance_fails_only_where_it_is_used(doo):
    Path("crowd.doo").write_text(CROWD + "train crowd(2)")
    for command in "plan", "learn", "validate":
        assert doo(command, "crowd.doo").status == 0
    assert doo("plan", "crowd.doo", "--problem", "crowd(3)").status == 0
    result = doo("plan", "crowd.doo", "--problem", "crowd(5)")
    assert result.status == 1
    assert "crowd.doo:5:28: error[cannot-place]: crowd(5) needs 5 squares" in result.err
    [warning] = check_text(CROWD).diagnostics
    assert (warning.severity, warning.code) == ("warning", "cannot-place")


@pytest.mark.parametrize(
    "text",
    [CROWD + "test crowd(4)", CROWD + "test t { use crowd(4) }", CROWD.replace("1..9", "4..9")],
)
def test_a_used_instance_or_a_whole_family_is_checked_on_loading(text):
    with pytest.raises(InvalidFileError, match="needs 4 squares"):
        load_text(text)


def test_an_out_of_range_instance_fails_only_where_it_is_used():
    text = CROWD + "problem start(n in 1..9) { Ant(x = n, y = 1) }\n"
    domain = load_text(text)
    assert sample_nonempty_objects(domain, "start(3)") == {"Ant": [(3, 1)]}
    with pytest.raises(InvalidFileError, match="out-of-range"):
        domain.get_problem("start(4)")
    with pytest.raises(InvalidFileError, match="out-of-range"):
        load_text(text + "test start(4)")
