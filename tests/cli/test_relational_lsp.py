"""Editor queries on references, relations, subclasses and named objects."""

from pathlib import Path

import pytest

from doo.cli.lsp.analysis import DocumentAnalysis
from doo.cli.lsp.server import LSP_KIND_NAMES

SOURCE = """class City { mayor: Person? = none }
class Person { age: 0..99 = 0, home: City }
class Driver: Person { licensed: bool = true }
const capital: City
relation Road(from: City, to: City)
action Travel(who: Driver, to: City) {
  requires Road(who.home, to) and to != capital
  who.home <- Set(to)
}
test trip {
  ann: Driver(home = port)
  port, town(1): City
  goal ann.home == capital
}
test errand { ann: Person(home = capital); goal ann.age == 0 }
"""


def analyse_at_cursor(old, new):
    """`new` replaces `old`, and has a `|` at the cursor."""
    text = SOURCE.replace(old, new, 1)
    before = text[: text.index("|")]
    analysis = DocumentAnalysis(text.replace("|", ""), Path("cities.doo"))
    return analysis, before.count("\n") + 1, len(before) - before.rfind("\n")


@pytest.mark.parametrize(
    ("marked", "signature", "line"),
    [
        ("requires Ro|ad", "relation Road(from: City, to: City)", 5),
        ("!= cap|ital", "const capital: City", 4),
        ("who.ho|me <-", "Person.home: City", 2),
        ("Set(t|o)", "to: City", 6),
        ("home = po|rt", "port: City", 12),
        ("goal a|nn.home", "ann: Driver", 11),
        ("goal a|nn.age", "ann: Person", 15),
    ],
)
def test_hover_and_definition(marked, signature, line):
    analysis, *position = analyse_at_cursor(marked.replace("|", ""), marked)
    symbol, _ = analysis.find_symbol(*position)
    assert (symbol.signature, symbol.span.line) == (signature, line)
    assert {each.kind for each in analysis.symbols} <= LSP_KIND_NAMES.keys()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Set(to)", "Set(who.|", ["age", "home", "licensed"]),
        ("Set(to)", "Set(who.home.|", ["mayor"]),
        ("Set(to)", "Set(capital.mayor.|", ["age", "home"]),
        ("goal ann.home == capital", "goal town(1).|", ["mayor"]),
    ],
)
def test_attributes_are_completed_through_references_and_parents(old, new, expected):
    analysis, *position = analyse_at_cursor(old, new)
    assert [candidate.label for candidate in analysis.list_completions(*position)] == expected


def test_relations_constants_and_named_objects_are_completed():
    analysis, *position = analyse_at_cursor("goal ann.home == capital", "goal |")
    labels = {candidate.label for candidate in analysis.list_completions(*position)}
    assert {"Road", "capital", "ann", "port", "town"} <= labels
