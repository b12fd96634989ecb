"""Model files: round trips, validation, and atomic writes."""

import errno
import json
import os
import random
import sys
from functools import cache
from pathlib import Path

import pytest

import doo as toolkit
from doo.interpreter.formats.model_files import deserialize_model, serialize_model
from doo.interpreter.formats.model_format import ModelFileError, compute_checksum
from doo.interpreter.learning.agent import TrainingStatistics
from support import reference
from support.paths import FIXTURES
from support.trace_generation import generate_transitions

TEXT = (FIXTURES / "corridor.doo").read_text()
SAVED = (FIXTURES / "corridor-1.json").read_text()
MUTATION_COUNT = int(os.environ.get("DOO_MODEL_MUTANTS", 300))
INTERRUPT_COUNT = int(os.environ.get("DOO_INTERRUPTS", 60))


@cache
def load_corridor():
    return toolkit.load(FIXTURES / "corridor.doo")


def get_version_space_contents(model):
    return [
        (e.cubes, e.points, e.ambiguous_effects, e.elimination_reason, learner.unknown_count)
        for learner in model.effect_learners + model.reward_learners
        for e in learner.version_spaces
    ]


@cache
def generate_true_steps():
    return list(generate_transitions(load_corridor(), 60, problem="short"))


def count_known_steps(model):
    """Count the true steps that `model` predicts, and assert that each prediction is correct."""
    known_count = 0
    for before, action, after, amount, _ in generate_true_steps():
        if predicted := toolkit.predict(model, before, action.name):
            rows = {
                n: [tuple(o.values()) for o in class_objects]
                for n, class_objects in predicted.objects.items()
            }
            assert (rows, predicted.reward * 10**9) == (after, amount)
            known_count += 1
    return known_count


def test_a_version_1_model_loads_plans_and_resumes():
    model = toolkit.load_model(FIXTURES / "corridor-1.json")
    assert count_known_steps(model) == len(generate_true_steps())
    learned = toolkit.learn(load_corridor(), model=FIXTURES / "corridor-1.json")
    assert (learned.steps, [(t.length, t.reward) for t in learned.tests]) == (0, [(9, 2)])


@pytest.mark.parametrize("name", ["taxi-2008.doo", "sokoban.doo"])
def test_round_trip_preserves_the_learner_state(tmp_path, name):
    model = toolkit.learn(name, learn_rewards=True, max_steps=60, time_limit=1e-9).model
    toolkit.save_model(model, tmp_path / "model.json")
    loaded = toolkit.load_model(tmp_path / "model.json")
    assert get_version_space_contents(loaded) == get_version_space_contents(model) and str(
        loaded
    ) == str(model)
    assert serialize_model(loaded) == (tmp_path / "model.json").read_text()


def test_reformatted_json_loads(tmp_path):
    text = "\ufeff" + json.dumps(json.loads(SAVED), indent="\t", sort_keys=True)
    (tmp_path / "a b.json").write_text(text, encoding="utf-8", newline="\r\n")
    assert serialize_model(toolkit.load_model(tmp_path / "a b.json")) == SAVED


@pytest.mark.parametrize("first", ["exact", "paper"])
@pytest.mark.parametrize("second", ["exact", "paper", None])
def test_training_resumes_with_either_predictor(tmp_path, first, second):
    path = tmp_path / "model.json"
    partial = toolkit.learn(load_corridor(), predictor=first, max_steps=4, out=path)
    assert partial.tests[0].status == "unknown"
    resumed = toolkit.learn(load_corridor(), predictor=second, model=path, out=path)
    assert resumed.tests[0].reward * 10**9 == reference.compute_best_reward(
        load_corridor(), sample_long_problem()
    )
    assert toolkit.load_model(path).predictor == (second or first)
    assert (
        partial.unknown + resumed.unknown
        <= toolkit.learn(load_corridor(), predictor="paper").unknown
    )
    assert toolkit.learn(load_corridor(), model=path).steps == 0


def sample_long_problem():
    return load_corridor().get_problem("long").sample_objects(random.Random(0))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# The domain", "\n\n# Another comment on the domain"),
        ("test long", 'test more { map """\n#k @#\n""" }\ntest long'),
        ("domain corridor", "domain renamed\npredicate Spare = exists Key"),
        ("OnKey and not Holding", "not Holding and OnKey"),
        ("x, y: int, holding: bool = false", "holding: bool = false, y, x: int"),
    ],
)
def test_a_model_fits_a_domain_with_the_same_spaces(old, new):
    assert old in TEXT
    domain = toolkit.load_text(TEXT.replace(old, new))
    model = toolkit.load_model(FIXTURES / "corridor-1.json", domain)
    assert toolkit.plan(domain, "long", model=model)[0].length == 9


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("exists Key at me", "exists Wall at me", "the meaning of OnKey has changed"),
        ("Blocked(r, -1)", "Blocked(r, 1)", "the meaning of goal has changed"),
        ("OnKey and not Holding", "OnKey", "Take: Robot.holding has lost Holding"),
        ("legend", "hypothesis Left: Robot.x { predicates all }\nlegend", "Robot.x has gained"),
        ("legend", "hypothesis Left: Robot.x { effects Rel }\nlegend", "which effects are conj"),
        ("legend", "action Wait {}\nlegend", "Wait: Robot.x is new"),
        ("Key { x, y: int }", "Key { x, y: 0..9 }", "the type of Key.x has changed"),
    ],
)
def test_a_model_is_refused_with_the_reason(doo, old, new, reason):
    Path("changed.doo").write_text(TEXT.replace(old, new))
    status, out, err = doo("plan", "changed.doo", "--model", FIXTURES / "corridor-1.json")
    assert (status, out) == (1, "")
    assert "corridor-1.json does not fit changed.doo: " in err and reason in err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not a doo model, or is damaged"),
        (SAVED[:-40], "is not a doo model, or is damaged"),
        ("[" * 100_000, "is not a doo model"),
        (TEXT, "is not a doo model"),
        ((FIXTURES / "corridor-1.jsonl").read_text(), "it is a trace"),
        ('{"weights": [1, 2]}', 'lacks "format": "doo-model"'),
        (SAVED.replace('"version": 1', '"version": 99'), "format 99, and this doo reads 1 and 2"),
        (SAVED.replace('["0", 2, 3', '["1", 2, 3'), "checksum does not match"),
    ],
    ids=range(8),
)
def test_a_damaged_or_foreign_file_is_refused_by_name(doo, content, message):
    Path("bad.json").write_text(content)
    status, out, err = doo("show", "bad.json")
    assert (status, out) == (1, "") and err.startswith("bad.json ") and message in err


def test_a_domain_file_is_rejected_as_a_model(doo):
    status, _, err = doo("show", FIXTURES / "corridor.doo")
    assert status == 1 and "corridor.doo is a domain, not a doo model; `doo learn " in err


def test_byte_mutations_are_rejected_or_preserve_the_content():
    rng = random.Random(0)
    for _ in range(MUTATION_COUNT):
        offset = rng.randrange(len(SAVED))
        text = SAVED[:offset] + rng.choice('01-"[]{},\\x \0') + SAVED[offset + rng.randint(0, 2) :]
        try:
            model = deserialize_model(text, "mutant", load_corridor())
        except ModelFileError:
            continue
        assert serialize_model(model) == SAVED


INVALID_VALUES = [
    None,
    True,
    -1,
    2**70,
    1.5,
    float("nan"),
    "",
    "0",
    "\ud800",
    "\0",
    [],
    {},
    [[]],
    {"Key": 1},
]


def test_invalid_content_with_a_valid_checksum_does_not_crash():
    rng, rejected_count = random.Random(0), 0
    for _ in range(MUTATION_COUNT):
        data = json.loads(SAVED)
        data["starts"] = [{"Robot": [[2, 1, 0]], "Key": [[3, 1]]}]
        container, key = data, rng.choice([*data, *["pairs"] * 8])
        while isinstance(container[key], list | dict) and container[key] and rng.random() < 0.85:
            container = container[key]
            key = rng.choice(
                list(container) if isinstance(container, dict) else range(len(container))
            )
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(INVALID_VALUES)
        try:
            text = json.dumps(data | {"checksum": compute_checksum(data)})
            model = deserialize_model(text, "mutant", None if key == "file" else load_corridor())
        except ModelFileError as error:
            rejected_count += str(error).startswith("mutant ")
            continue
        str(model).encode()
        toolkit.predict(model, sample_long_problem(), "Right")
    assert rejected_count > MUTATION_COUNT / 2


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_enospc_preserves_the_existing_model(doo, monkeypatch, call):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("model.json").write_text(SAVED)
    monkeypatch.setattr(os, call, raise_disk_full)
    status, _, err = doo("learn", FIXTURES / "corridor.doo", "--out", "model.json")
    assert (status, err) == (1, "cannot write model.json: No space left on device\n")
    assert os.listdir() == ["model.json"] and Path("model.json").read_text() == SAVED


@pytest.mark.parametrize("option", ["out", "record"])
@pytest.mark.parametrize("path", ["missing/file", ".", "corridor.doo", "./link.doo"])
def test_an_invalid_output_path_is_rejected_before_training(tmp_path, monkeypatch, option, path):
    monkeypatch.chdir(tmp_path)
    Path("corridor.doo").write_text(TEXT)
    Path("link.doo").symlink_to("corridor.doo")
    statistics = TrainingStatistics()
    with pytest.raises(toolkit.DooError, match="write over" if "doo" in path else "cannot write"):
        toolkit.learn("corridor.doo", statistics=statistics, **{option: path})
    assert statistics.step_count == 0 and Path("corridor.doo").read_text() == TEXT


def learn_until_interrupt(interrupt_line, files, out, record):
    """Raise KeyboardInterrupt at line event `interrupt_line` in `files`. Return both counts."""
    lines, statistics = 0, TrainingStatistics()

    def trace_line(frame, event, _):
        nonlocal lines
        lines += event == "line"
        if lines == interrupt_line:
            raise KeyboardInterrupt
        return trace_line

    sys.settrace(lambda frame, *_: trace_line if frame.f_code.co_filename.endswith(files) else None)
    try:
        toolkit.learn(
            load_corridor(), learn_rewards=True, out=out, record=record, statistics=statistics
        )
        assert interrupt_line is None
    except KeyboardInterrupt:
        assert lines == interrupt_line
    finally:
        sys.settrace(None)
    return lines, statistics.step_count


@pytest.mark.parametrize(
    "files", [("effect_learner.py", "version_space.py"), ("model_files.py", "files.py"), (".py",)]
)
def test_interrupt_at_any_line_saves_a_sound_model_of_all_but_the_last_step(tmp_path, files):
    out, record = tmp_path / "model.json", tmp_path / "t.jsonl"
    learn_until_interrupt(None, files, out, record)
    lines, _ = learn_until_interrupt(None, files, out, record)
    for interrupt_line in random.Random(0).sample(
        range(1, lines), min(lines - 1, INTERRUPT_COUNT // 3)
    ):
        out.unlink(missing_ok=True)
        _, steps = learn_until_interrupt(interrupt_line, files, out, record)
        if not out.exists():
            assert steps <= 1
            continue
        saved = toolkit.load_model(out, load_corridor())
        count_known_steps(saved)
        if steps > 1:
            shorter = toolkit.learn(load_corridor(), learn_rewards=True, max_steps=steps - 1).model
            for actual, expected in zip(
                saved.effect_learners, shorter.effect_learners, strict=True
            ):
                assert actual.observations[: len(expected.observations)] == expected.observations
        assert toolkit.learn(load_corridor(), model=saved).tests[0].length == 9
