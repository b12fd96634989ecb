"""`doo.build_transition_table` and `doo.inspect_model`."""

import json
from itertools import product

import gymnasium
import pytest

import doo

LAMP = """
class Lamp { lit: bool = false, broken: bool = false }
predicate Broken(me: Lamp) = me.broken
action Press { Lamp.lit <- Flip(1) if not Broken }
train working { Lamp() }
test faulty { Lamp(broken = true) }
"""


@pytest.mark.parametrize("is_learned", [False, True])
def test_the_taxi_table_equals_that_of_gymnasium(is_learned):
    domain, taxi = doo.load("taxi-classic.doo"), gymnasium.make("Taxi-v4").unwrapped
    template = doo.build_transition_table(domain).states[0]
    stops = [{"x": column + 1, "y": 5 - row} for row, column in taxi.locs]

    def decode_state(index):
        row, column, passenger, destination = taxi.decode(index)
        position = {"x": column + 1, "y": 5 - row}
        flags = {"in_taxi": passenger == 4, "delivered": passenger == destination}
        return template | {
            "Taxi": [position],
            "Passenger": [[*stops, position][passenger] | flags],
            "Destination": [stops[destination]],
        }

    starts = taxi.initial_state_distrib.nonzero()[0].tolist()
    source = doo.learn(domain).model if is_learned else domain
    table = doo.build_transition_table(source, [decode_state(index) for index in starts])
    assert len(table.states) == len(table.P) == 404
    expected_indexes = dict(zip(table.initial_states, starts, strict=True))
    for index, row in table.P.items():
        assert table.states[index] == decode_state(expected_indexes[index])
        if table.states[index]["Passenger"][0]["delivered"]:
            assert row == {action: [(1.0, index, 0, True)] for action in range(6)}
            continue
        for action, [(*head, reward, terminated)] in taxi.P[expected_indexes[index]].items():
            [(probability, successor, *outcome)] = row[action]
            assert [probability, expected_indexes.setdefault(successor, head[1])] == head
            assert outcome == [reward, terminated]


def test_an_incomplete_table_is_an_error():
    domain = doo.load_text(LAMP)
    assert len(doo.build_transition_table(domain, "working", max_states=2).states) == 2
    with pytest.raises(doo.DooError, match="more than max_states=1 states"):
        doo.build_transition_table(domain, "working", max_states=1)
    with pytest.raises(doo.DooError, match="does not know what Press does to lit"):
        doo.build_transition_table(doo.learn(domain).model, "faulty")


def test_a_summary_lists_known_and_unknown_cases(tmp_path):
    doo.learn(doo.load_text(LAMP), out=tmp_path / "lamp.json")
    (summary,) = doo.inspect_model(tmp_path / "lamp.json", "Press", "Lamp.lit")
    assert summary["predicates"] == ["Broken"]
    assert summary["known"] == [{"condition": {"Broken": False}, "effects": ["Flip(1)"]}]
    assert [case["condition"] for case in summary["unknown"]] == [{"Broken": True}]
    with pytest.raises(doo.DooError, match=r"did you mean Lamp\.lit"):
        doo.inspect_model(tmp_path / "lamp.json", attribute="Lamp.lt")


def test_the_cases_of_a_pair_partition_its_signatures():
    summaries = doo.inspect_model(doo.learn("doors.doo", learn_rewards=True).model)
    assert json.loads(json.dumps(summaries)) == summaries
    assert "reward" in {summary["attribute"] for summary in summaries}
    for summary in summaries:
        names, cases = summary["predicates"], summary["known"] + summary["unknown"]
        for values in product([False, True], repeat=len(names)):
            signature = dict(zip(names, values, strict=True))
            assert sum(case["condition"].items() <= signature.items() for case in cases) == 1
