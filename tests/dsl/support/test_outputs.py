"""No output destroys a file, and no interrupt or write failure loses a model."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import doo as toolkit
from doo.interpreter.learning.agent import TrainingStatistics
from support.paths import FIXTURES

CORRIDOR = FIXTURES / "corridor.doo"
SOURCE = CORRIDOR.read_text()


class InterruptingStatistics(TrainingStatistics):
    def __setattr__(self, name, value):
        if (name, value) == ("step_count", 4):
            raise KeyboardInterrupt
        super().__setattr__(name, value)


def read_directory(directory="."):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.mark.parametrize(
    "arguments",
    [
        ["learn", CORRIDOR, "--out", "mine.doo"],
        ["learn", CORRIDOR, "--out", "trace.jsonl"],
        ["learn", CORRIDOR, "--out", "new.json", "--record", "mine.doo"],
        ["learn", CORRIDOR, "--record", "model.json"],
        ["show", "model.json", "--out", "mine.doo"],
        ["show", "model.json", "--domain", "--out", "mine.doo"],
        ["show", "model.json", "--domain", "--out", "model.json"],
        ["render", CORRIDOR, "--out", "mine.png"],
        ["render", CORRIDOR, "--out", "mine.gif"],
        ["export", "pddl", CORRIDOR],
        ["new", "mine"],
    ],
)
def test_a_file_of_another_type_is_not_replaced(doo, arguments):
    toolkit.learn(CORRIDOR, out="model.json", record="trace.jsonl")
    for name in ("mine.doo", "mine.png", "mine.gif", "problem.pddl"):
        Path(name).write_text(SOURCE)
    expected = read_directory()
    status, _, error = doo(*arguments)
    assert status == 2 and "exists" in error
    assert read_directory() == expected


def test_save_model_does_not_replace_a_domain(tmp_path):
    (path := tmp_path / "mine.doo").write_text(SOURCE)
    with pytest.raises(toolkit.DooError, match="is not a doo model"):
        toolkit.save_model(toolkit.learn(CORRIDOR).model, path)
    assert path.read_text() == SOURCE


def test_an_empty_file_or_one_of_the_same_type_is_replaced(doo):
    Path("model.json").touch()
    for _ in range(2):
        assert doo("learn", CORRIDOR, "--out", "model.json", "--record", "t.jsonl").status == 0
        assert doo("show", "model.json", "--domain", "--out", "learned.doo").status == 0
        assert doo("render", CORRIDOR, "--out", "start.png").status == 0
        assert doo("render", CORRIDOR, "--out", "plan.gif").status == 0
    edited = Path("learned.doo").read_text() + "# an edit\n"
    Path("learned.doo").write_text(edited)
    assert doo("show", "model.json", "--domain", "--out", "learned.doo").status == 2
    assert Path("learned.doo").read_text() == edited


def test_an_interrupt_keeps_the_complete_and_the_partial_files(tmp_path):
    outputs = {"out": tmp_path / "m.json", "record": tmp_path / "t.jsonl"}
    toolkit.learn(CORRIDOR, **outputs)
    complete = read_directory(tmp_path)
    for suffix in ("partial", "partial-2"):
        with pytest.raises(KeyboardInterrupt) as caught:
            toolkit.learn(CORRIDOR, statistics=InterruptingStatistics(), **outputs)
        model, trace = tmp_path / f"m.{suffix}.json", tmp_path / f"t.{suffix}.jsonl"
        assert caught.value.__notes__ == [
            f"saved the partial model as {model}",
            f"saved the partial trace as {trace}",
        ]
        assert any(learner.observations for learner in toolkit.load_model(model).effect_learners)
        assert toolkit.learn(CORRIDOR, traces=trace).steps == 3
    assert complete.items() <= read_directory(tmp_path).items()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="requires /dev/full")
@pytest.mark.parametrize("domain", [CORRIDOR, "taxi"])  # the write fails at close, or mid-run
def test_a_failed_recording_keeps_the_complete_model(doo, domain):
    status, _, error = doo("learn", domain, "--out", "model.json", "--record", "/dev/full")
    assert status == 1 and "cannot write /dev/full: No space left on device" in error
    assert str(toolkit.load_model("model.json")) == str(toolkit.learn(domain).model)
    with pytest.raises(toolkit.DooError) as caught:
        toolkit.learn(domain, record="/dev/full")
    assert str(caught.value.model) == str(toolkit.load_model("model.json"))


@pytest.mark.parametrize(
    "call",
    [
        "doo.learn(sys.argv[2], out='m.json', record='t.jsonl')",
        "from doo.cli.main import main; main()",
    ],
)
def test_sigterm_saves_and_leaves_no_temporary_file(tmp_path, call):
    code = (
        "import doo, signal, sys; from doo.interpreter.api import learn\n"
        f"learn.audit_model = lambda *_, **__: signal.raise_signal(signal.SIGTERM)\n{call}"
    )
    arguments = ["learn", CORRIDOR, "--out", "m.json", "--record", "t.jsonl"]
    result = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, timeout=60)
    assert result.returncode == -signal.SIGTERM
    assert sorted(os.listdir(tmp_path)) == ["m.json", "t.jsonl"]
    assert toolkit.plan(CORRIDOR, model=tmp_path / "m.json")[0].length == 9


def test_a_cp1252_stream_gets_escapes(tmp_path):
    (tmp_path / "a.doo").write_text(SOURCE.replace("long", "廊下"), encoding="utf-8")
    command = [sys.executable, "-m", "doo", "plan", "a.doo"]
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True)
    assert result.returncode == 0 and rb"\u5eca\u4e0b: solved in 9 steps" in result.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("doo le", "plain,learn"),
        ("doo learn --predictor p", "plain,paper"),
        ("doo export pddl ta", "file,ta"),
        ("doo-learn a.doo --rec", "plain,--record"),
    ],
)
def test_shell_completion(monkeypatch, capsys, line, expected):
    from doo.cli.main import learn_main, main

    program, *arguments = line.split()
    monkeypatch.setenv(f"_{program.upper().replace('-', '_')}_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", line)
    monkeypatch.setenv("COMP_CWORD", str(len(arguments)))
    with pytest.raises(SystemExit, match="0"):
        main() if program == "doo" else learn_main()
    assert capsys.readouterr().out.split() == [expected]
