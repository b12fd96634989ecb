"""`doo experiment`: its files, results, resumption and errors."""

import csv
import json
import re
import tomllib
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from PIL import Image

import doo as doo_package
from doo.interpreter.experiments import figures, runner
from doo.interpreter.experiments.protocol import CurvePoint
from doo.interpreter.experiments.settings import AgentSettings, ExperimentStage, get_wire_keys
from doo.interpreter.experiments.settings_reader import (
    SHIPPED_EXPERIMENTS,
    TOP_LEVEL_KEYS,
    read_experiment,
)
from support.manual import read_page

SMALL_EXPERIMENT = """\
domain = "taxi.doo"
runs = 3
episodes = 12
tests = 2
train = "small(1)"
test = "small(1)"

[[agent]]
name = "one, exact"
"""
COUNTER = """\
class Dial { n: 0..9 }
predicate Full(me: Dial) = me.n == 9
action Up { Dial.n <- Rel(1) if not Full }
goal forall d: Dial holds d.n >= 5
train low { Dial(n = 0) }
"""


@pytest.fixture
def run(doo, monkeypatch):
    """The command on a file's text, in this process and as if matplotlib were missing."""
    monkeypatch.setattr(runner, "find_spec", lambda _: None)

    def run_command(text, *arguments, file="my.toml", out="out"):
        Path(file).write_bytes(text.encode() if isinstance(text, str) else text)
        return doo("experiment", file, "--out", out, "--jobs", 1, *arguments)

    return run_command


def read_table(name, out="out"):
    return list(csv.DictReader(Path(out, name).read_text().splitlines()))


def read_files(out="out"):
    return {file.relative_to(out): file.read_bytes() for file in Path(out).rglob("*.*")}


def test_the_tables_are_tidy_and_the_summary_follows_from_the_curves(run):
    result = run(SMALL_EXPERIMENT, "--json", out="my results")
    assert result.status == 0 and "`pictures` extra" in result.err
    rows = read_table("curves.csv", "my results")
    assert [(r["run"], r["episode"]) for r in rows] == [
        (str(run), str(episode)) for run in (1, 2, 3) for episode in range(13)
    ]
    assert {row["agent"] for row in rows} == {"one, exact"}
    assert len({row["seed"] for row in rows}) == 3
    first_optimal_steps = {}
    for row in rows:
        if row["optimal"] == row["tests"]:
            first_optimal_steps.setdefault(row["run"], int(row["train_steps"]))
    assert len(first_optimal_steps) == 3
    assert json.loads(result.out)["summary"][0]["train_steps"] == median(
        first_optimal_steps.values()
    )
    assert [int(r["train_steps"]) for r in read_table("runs.csv", "my results")] == [
        *first_optimal_steps.values()
    ]


def test_figures_are_drawn_and_names_stay_text(doo):
    Path("my.toml").write_text(SMALL_EXPERIMENT.replace('"one, exact"', r"'_a $\bad{$ | 出'"))
    result = doo("experiment", "my.toml", "--out", "out", "--jobs", 1)
    assert (result.status, result.err) == (0, "")
    for name in ("my.png", "my-relative.png", "my-steps.png"):
        pixels = np.asarray(Image.open(Path("out", name)).convert("RGB")).astype(int)
        assert (np.abs(pixels - (0xD5, 0x5E, 0)).sum(axis=2) < 40).sum() > 20


def test_confidence_interval_and_curve_alignment():
    values = np.random.default_rng(1).normal(size=(400, 1))
    low, high = figures.compute_confidence_interval(values)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.12)
    assert low < values.mean() < high

    def build_curve(*pairs):
        return [CurvePoint("", 0, steps, 0, 1, 0, 0, 0, value, 1) for steps, value in pairs]

    runs = [build_curve((0, 9), (2, 5)), build_curve((0, 8), (3, 1))]
    stage = ExperimentStage("", test_after="change")
    grid, aligned = figures.align_curves(runs, stage, 4, lambda point: point.test_steps)
    assert (grid.tolist(), aligned.tolist()) == ([0, 2, 3, 4], [[9, 5, 5, 5], [8, 8, 1, 1]])


def test_a_bare_domain_gets_three_agents(run):
    assert run(COUNTER, file="my.doo").status == 0
    rows = read_table("summary.csv")
    assert [(r["agent"], r["optimal_runs"], r["final_test_steps"]) for r in rows] == [
        (agent, "1", "5.0") for agent in ("propositional", "deictic", "deictic, exact")
    ]


def test_an_interrupted_experiment_resumes_to_identical_results(run, monkeypatch):
    run(SMALL_EXPERIMENT, out="whole")
    run_job, run_numbers = runner.run_job, []

    def interrupt_second_job(job):
        run_numbers.append(job.run_number)
        if run_numbers == [1, 2]:
            raise KeyboardInterrupt
        return run_job(job)

    monkeypatch.setattr(runner, "run_job", interrupt_second_job)
    assert run(SMALL_EXPERIMENT).status == 130
    assert run(SMALL_EXPERIMENT, "--seed", 1).status == 2
    assert run(SMALL_EXPERIMENT).status == 0
    assert run_numbers == [1, 2, 2, 3] and read_files() == read_files("whole")

    first_run = Path("out/runs/agent1-run1.json")
    first_run.write_bytes(first_run.read_bytes()[:50])
    Path("out/runs/agent1-run2.json").write_bytes(Path("out/runs/agent1-run3.json").read_bytes())
    assert run(SMALL_EXPERIMENT).status == 0
    assert run_numbers[4:] == [1, 2] and read_files() == read_files("whole")
    assert run('title = "Another"\n' + SMALL_EXPERIMENT, "--runs", 4).status == 0
    assert run_numbers[6:] == [4]


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("tests = 2", "tests = 3", "tests of training was 2, and is now 3"),
        ("runs = 3", "runs = 2", "it has 3 runs, more than 2"),
        ("runs = 3", "runs = 3\nseed = 7", "seed was 0, and is now 7"),
        ("exact", "other", "the list of agents and stages has changed"),
        ('exact"', 'exact"\npredictor = "paper"', 'predictor of one, exact was "exact"'),
        ("taxi.doo", "taxi-2008.doo", "the domain's text has changed"),
    ],
)
def test_changed_settings_keep_old_results_without_overwrite(run, old, new, expected_message):
    text = SMALL_EXPERIMENT.replace("12", "1")
    run(text)
    Path("out/notes.txt").write_text("mine")
    before, result = read_files(), run(text.replace(old, new))
    assert result.status == 2 and expected_message in result.err and read_files() == before
    assert run(text.replace(old, new), "--overwrite").status == 0
    run(text.replace(old, new), out="fresh")
    assert read_files() == read_files("fresh") | {Path("notes.txt"): b"mine"}


def test_results_of_other_code_or_other_imports_are_not_mixed_in(run, monkeypatch):
    Path("dial.doo").write_text(COUNTER)
    run('import "dial.doo"', file="my.doo")
    Path("dial.doo").write_text(COUNTER.replace("5", "6"))
    monkeypatch.setattr(
        "doo.interpreter.experiments.output_directory.compute_engine_digest", lambda: "other"
    )
    error = run('import "dial.doo"', file="my.doo").err
    assert "doo itself has changed" in error and "imports has changed" in error


@pytest.mark.parametrize("name", ["settings.json", "curves.csv", "my.png", "runs/agent1-run1.json"])
@pytest.mark.parametrize("has_results", [False, True])
def test_foreign_files_are_never_overwritten(run, name, has_results):
    if has_results:
        assert run(COUNTER, file="my.doo").status == 0
    Path("out/runs").mkdir(parents=True, exist_ok=True)
    Path("out", name).write_text("{}")
    expected = read_files()
    for flags in ([], ["--overwrite"], ["--runs", 2]):
        result = run(COUNTER, *flags, file="my.doo")
        assert result.status == 2 and f"{name} would be overwritten" in result.err
        assert read_files() == expected


def test_a_file_created_during_the_experiment_is_not_overwritten(tmp_path):
    def write_notes(*_):
        (tmp_path / "summary.csv").write_text("notes")

    domain = doo_package.load_text(COUNTER)
    with pytest.raises(doo_package.DooError, match=r"summary\.csv would be .* with out=$"):
        doo_package.experiment(domain, out=tmp_path, jobs=1, progress=write_notes)
    assert (tmp_path / "summary.csv").read_text() == "notes"
    assert len(list(tmp_path.glob("runs/*"))) == 3


def test_the_wire_formats_keep_their_keys(run):
    run(COUNTER, file="my.doo")
    assert [" ".join(read_table(f"{name}.csv")[0]) for name in ("curves", "runs", "summary")] == [
        "stage agent run seed episode train_steps unknown_steps tests solved optimal wrong"
        " test_steps optimal_steps",
        "stage agent run seed episodes train_steps unknown_steps final_test_steps optimal_steps",
        "stage agent runs optimal_runs episodes train_steps unknown_steps final_test_steps"
        " optimal_steps wrong",
    ]
    manifest = json.loads(Path("out/settings.json").read_text())
    assert " ".join(manifest) == "format name doo runs settings outputs"
    agent = manifest["settings"]["agents"]["deictic"]
    assert (
        " ".join(agent)
        == "name representation predictor transfer learn_rewards discover factory options"
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("source", None),
        ("out", ""),
        ("runs", "3"),
        ("runs", 0),
        ("seed", 1.5),
        ("jobs", True),
        ("scheduler", 1),
        ("overwrite", "no"),
        ("figures", None),
        ("progress", True),
    ],
)
def test_an_invalid_argument_is_named(tmp_path, name, value):
    arguments = {"source": "taxi-transfer", "out": tmp_path / "out", name: value}
    with pytest.raises(doo_package.DooError, match=f"^{name} must be"):
        doo_package.experiment(**arguments)
    assert not (tmp_path / "out").exists()


def test_a_bom_and_crlf_do_not_change_results(run):
    run(SMALL_EXPERIMENT.replace("12", "2"), out="plain")
    windows_text = (
        SMALL_EXPERIMENT.replace("12", "2").replace("\n", "\r\n\t").replace(", ", ",\u00a0")
    )
    assert run("\ufeff" + windows_text).status == 0
    assert read_files() == read_files("plain")


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("runs = 3", "runs = ", "2:8: error[syntax]"),
        ('"taxi.doo"', "taxi.doo", 'text goes in "quotes"'),
        ('"taxi.doo"', "\u201ctaxi.doo\u201d", "U+201C"),
        ("runs = 3", "runs = " + "[" * 2000, "nested too deeply"),
        ("runs = 3", "runs = 3\nruns = 4", "3:9: error[syntax]"),
        ("runs = 3", "rnus = 3", "2:1: error[unknown-setting]: there is no `rnus`"),
        (
            "runs = 3",
            'runs = "3"',
            '2:1: error[bad-setting]: `runs` must be a whole number, not "3"',
        ),
        ("runs = 3", "runs = true", "must be a whole number"),
        ("tests = 2", "tests = 0", "4:1: error[bad-setting]: `tests` must be from 1 to"),
        ('domain = "taxi.doo"', "", "1:1: error[missing-setting]: `domain` is missing"),
        ("taxi.doo", "taxo.doo", "did you mean taxi.doo?"),
        ('test = "small(1)"', 'test = ["lage"]', "6:1: error[bad-setting]"),
        ("[[agent]]", "[agent]", "8:2: error[bad-setting]: write each agent under"),
        ("[[agent]]", "[[agents]]", "8:3: error[unknown-setting]"),
        ("[[agent]]", "[[agent]]\n[[agent]]", "8:3: error[missing-setting]: `name` is missing"),
        ("[[agent]]", '[[agent]]\nname = "one, exact"\n[[agent]]', "11:1: error[duplicate]"),
        ("[[agent]]", "[[agent]]\nseed = 1", "it belongs at the top of the file"),
        ("[[agent]]", '[[agent]]\npredictor = "best"', "9:1: error[bad-setting]: `predictor` must"),
        ("[[agent]]", '[[agent]]\nrepresentation = "tabular"\ntransfer = true', "10:1: error"),
        ("one, exact", "=SUM(A1)", "9:1: error[bad-setting]"),
        ("one, exact", "\\u001b[2J", "printable characters"),
    ],
)
def test_an_error_reports_its_location_and_cause(run, old, new, expected_message):
    result = run(SMALL_EXPERIMENT.replace(old, new))
    assert (
        result.status == 1 and result.err.startswith("my.toml:") and expected_message in result.err
    )
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["taxi-transfr"], "did you mean taxi-transfer?"),
        (["taxi-transfer", "--runs", 10**6], "the limit is 5,000,000"),
        (["taxi-transfer", "--jobs", 2, "--scheduler", "ADDRESS"], "does not go with"),
        (["taxi-transfer", "--scheduler", ""], "needs an address"),
    ],
)
def test_invalid_usage_is_rejected_before_any_write(doo, monkeypatch, arguments, expected_message):
    monkeypatch.delattr("doo.interpreter.experiments.executors.DaskExecutor")
    result = doo("experiment", *arguments, "--out", "out")
    assert result.status == 2 and expected_message in result.err and not Path("out").exists()


def test_an_unsolvable_test_is_rejected_and_the_directory_stays_usable(run):
    result = run(COUNTER.replace(">= 5", "== 3") + "test past { Dial(n = 4) }", file="my.doo")
    assert result.status == 1 and "my.doo:6:6: error[bad-test]: past cannot be a test" in result.err
    assert run(COUNTER, file="my.doo").status == 0


def test_a_refuted_hypothesis_stops_the_experiment(run):
    text = COUNTER.replace("== 9", "== 3") + "action Skip { Dial.n <- Rel(1) if Full }\n"
    Path("my.doo").write_text(text + "hypothesis default { predicates none }")
    result = run('domain = "my.doo"')
    assert result.status == 1 and "That was in run 1 of" in result.err


def test_a_wrong_prediction_in_a_test_is_a_finding(run):
    text = """\
class Dial { n: 0..9, stiff: bool }
action Up { Dial.n <- Rel(1) if me.n < 9 and not me.stiff }
action Force { Dial.n <- Rel(1) if me.n < 9 }
goal forall d: Dial holds d.n >= 5
hypothesis default { predicates none }
train loose { Dial(n = 0, stiff = false) }
test hard { Dial(n = 0, stiff = true) }
"""
    result = run(text, file="my.doo")
    assert result.status == 1 and "Wrong predictions in tests" in result.out
    assert read_table("curves.csv")[-1]["wrong"] == "1"


def test_past_the_search_limit_the_agent_follows_its_best_known_plan(run):
    text = 'domain = "sokoban"\ntraining = "explore"\nsearch_megabytes = 8\n[[agent]]\nname = "a"'
    assert run(text).status == 0
    assert read_table("curves.csv")[-1]["test_steps"] == "209.0"


@pytest.mark.parametrize("file", sorted(SHIPPED_EXPERIMENTS.glob("*.toml")), ids=lambda f: f.stem)
def test_shipped_experiments_load_and_are_in_the_docs(doo, file):
    assert len(read_experiment(file.stem).agents) == len(tomllib.loads(file.read_text())["agent"])
    assert f"doo experiment {file.stem} " in read_page("reference/results.md")
    assert file.stem in doo("experiment", "--help").out


def test_the_manual_lists_every_setting_and_its_examples_run(run):
    page = read_page("guides/experiments.md")
    for name in {*TOP_LEVEL_KEYS, *get_wire_keys(AgentSettings), *get_wire_keys(CurvePoint)}:
        assert re.search(rf"`(\[\[)?{name}(]])?`", page), name
    (example,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    (program,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert run(example, out="results").status == 0
    names = {}
    exec(program, names)
    assert names["results"].summary[-1].episodes == 0
