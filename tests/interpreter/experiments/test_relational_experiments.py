"""Experiments on a domain with object parameters."""

import csv

import pytest


def run_experiment(doo, tmp_path, agent):
    (path := tmp_path / "blocks.toml").write_text(
        f'domain = "blocks.doo"\ntest = "sussman"\nruns = 1\n'
        f'episodes = 4\ntest_steps = 8\n[[agent]]\nname = "agent"\n{agent}'
    )
    return doo("experiment", path, "--out", tmp_path / "results", "--jobs", "1")


@pytest.mark.parametrize("agent", ["", 'factory = "doo:Agent"'])
def test_the_curve_rises_from_unsolved_to_optimal(agent, doo, tmp_path):
    assert run_experiment(doo, tmp_path, agent).status == 0
    with (tmp_path / "results" / "curves.csv").open() as file:
        first, *_, last = csv.DictReader(file)
    assert (first["optimal"], last["optimal"], last["wrong"]) == ("0", "1", "0")
    assert float(last["test_steps"]) == 6


@pytest.mark.parametrize("setting", ['representation = "tabular"', "discover = true"])
def test_agents_for_grid_domains_are_refused(setting, doo, tmp_path):
    result = run_experiment(doo, tmp_path, setting)
    assert result.status != 0
    assert "does not support" in result.err
