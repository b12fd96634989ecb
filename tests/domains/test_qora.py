"""Walls, Lights and Doors, and the experiment whose stages each have their own domain."""

from pathlib import Path

import pytest

import doo as library
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from support import reference

TWO_DOMAINS = """
domain = "doors.doo"
episodes = 1
runs = 1
[[agent]]
name = "exact"
transfer = TRANSFER
[[stage]]
name = "first"
[[stage]]
name = "second"
domain = "lights.doo"
"""


@pytest.mark.parametrize("name", ["walls", "lights", "doors"])
def test_the_files_are_formatted_and_give_the_learner_no_predicate(name, doo):
    domain = library.load(path := SHIPPED_DOMAINS_DIRECTORY / f"qora-{name}.doo")
    assert domain.discovers_predicates and not domain.declared_predicates
    assert doo("fmt", "--check", path).status == 0


@pytest.mark.parametrize(("door_colour", "expected_x"), [(0, 2), (1, 1)])
def test_a_door_admits_only_a_player_of_its_colour(door_colour, expected_x):
    domain = library.load("qora-doors")
    objects = {"Player": [(1, 1, 0)], "Door": [(2, 1, door_colour)], "Wall": []}
    (east,) = (action for action in domain.actions if action.name == "Move(East)")
    assert reference.step(domain, objects, east)[0]["Player"] == [(expected_x, 1, 0)]


def test_the_experiment_reaches_the_best_plan_in_each_domain(tmp_path):
    summary = library.experiment("qora", out=tmp_path, runs=1, jobs=1, figures=False).summary
    assert [(row.stage, row.final_test_steps, row.optimal_steps) for row in summary] == [
        ("Walls", 26, 26),
        ("Lights", 20, 20),
        ("Doors", 28, 28),
    ]


def test_a_model_cannot_transfer_between_the_domains_of_stages(doo):
    Path("two.toml").write_text(TWO_DOMAINS.replace("TRANSFER", "true"))
    result = doo("experiment", "two.toml", "--out", "results")
    assert result.status == 2 and "`transfer` needs the same `domain`" in result.err


def test_results_do_not_resume_after_a_stage_domain_changes(doo):
    Path("two.toml").write_text(TWO_DOMAINS.replace("TRANSFER", "false"))
    library.experiment("two.toml", out="results", jobs=1, figures=False)
    Path("lights.doo").write_text((SHIPPED_DOMAINS_DIRECTORY / "lights.doo").read_text() + "#\n")
    with pytest.raises(library.DooError, match="the domain of second has changed"):
        library.experiment("two.toml", out="results", jobs=1, figures=False)
