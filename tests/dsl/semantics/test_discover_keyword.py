"""`predicates discover` in a hypothesis block."""

import pytest

import doo

LAMP = """
class Lamp { on: bool = false }
predicate Lit(me: Lamp) = me.on
action Toggle { Lamp.on <- Flip(1) }
"""


@pytest.mark.parametrize(
    ("text", "is_enabled", "expected_features"),
    [
        ("hypothesis default { predicates Lit }", False, ["Lit"]),
        ("hypothesis default { predicates discover }", True, []),
        ("hypothesis Toggle: Lamp.on { predicates Lit, discover }", True, ["Lit"]),
        ("hypothesis any: reward { predicates discover }", True, []),
        (
            "predicate discover(me: Lamp) = not me.on\nhypothesis default { predicates discover }",
            False,
            ["discover"],
        ),
        ("const discover = true\nhypothesis default { predicates discover }", False, []),
    ],
)
def test_discover_is_a_keyword_unless_it_is_declared(text, is_enabled, expected_features):
    domain = doo.load_text(LAMP + text)
    assert domain.discovers_predicates == is_enabled
    assert [feature.name for feature in domain.hypotheses[0].features] == expected_features


def test_an_importing_file_can_override_discover():
    sources = {"lamp.doo": LAMP + "hypothesis default { predicates discover }"}
    text = 'import "lamp.doo"\nhypothesis default { predicates Lit }'
    assert not doo.load_text(text, sources=sources).discovers_predicates
