"""Files that 7766b50 saved must open whole. `predictions.jsonl` holds what it predicted."""

import json

import pytest

import doo
from doo.interpreter.formats.model_files import deserialize_model, serialize_model
from doo.interpreter.formats.model_format import compute_checksum
from support.paths import FIXTURES

DIRECTORY = FIXTURES / "7766b50"
CASES = list(map(json.loads, (DIRECTORY / "predictions.jsonl").read_text().splitlines()))
DOMAIN_FILES = {"ferry-paper": "ferry.doo", "ferry-no-rules": "ferry-no-rules.doo"}


def assert_same_predictions(model, name):
    predictions = [doo.predict(model, case["objects"], case["action"]) for case in CASES]
    assert [each and list(each) for each in predictions] == [case[name] for case in CASES]


@pytest.mark.parametrize("name", DOMAIN_FILES)
def test_a_stored_model_round_trips_and_predicts_the_same(name):
    path = DIRECTORY / f"{name}.json"
    model = doo.load_model(path)
    assert serialize_model(model) == path.read_text()
    assert_same_predictions(model, name)
    assert_same_predictions(model.copy_for_training(), name)
    assert_same_predictions(doo.load_model(path, DIRECTORY / DOMAIN_FILES[name]), name)


def test_a_stored_trace_reproduces_the_stored_model():
    learned = doo.learn(
        DIRECTORY / "ferry.doo",
        traces=DIRECTORY / "ferry.jsonl",
        predictor="paper",
        learn_rewards=True,
    )
    assert (learned.episodes, learned.steps) == (2, 24)
    assert_same_predictions(learned.model, "ferry-paper")


def test_a_new_model_keeps_the_effect_types_that_an_old_one_lacks(tmp_path):
    domain = doo.load_text("class Lamp { lit: bool }\naction Press")
    records = [
        {"format": "doo-trace", "version": 1},
        {"state": {"Lamp": [[False]]}, "action": "Press", "next": {"Lamp": [[True]]}},
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    doo.learn(domain, traces=tmp_path / "t.jsonl", out=tmp_path / "model.json")
    assert doo.predict(tmp_path / "model.json", {"Lamp": [[False]]}, "Press")
    assert doo.predict(tmp_path / "model.json", {"Lamp": [[True]]}, "Press") is None  # Flip or Set


@pytest.mark.parametrize("file", ["ferry-paper.json", "ferry.doo"])
def test_predict_takes_the_path_of_a_model_or_a_domain(file):
    objects = {"Ferry": {"x": 2}, "Pier": {"x": 3}}
    expected = {"Ferry": [{"x": 3, "loaded": False, "flag": "down"}], "Pier": [{"x": 3}]}
    assert doo.predict(str(DIRECTORY / file), objects, "Out") == (expected, -0.25, None)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (doo.predict, [{}, {}, "Out"], "model must be a model, a domain, or the path of either"),
        (doo.predict, ["missing.json", {}, "Out"], "cannot read missing.json"),
        (doo.predict, [DIRECTORY / "ferry.doo", 3, "Out"], "objects: 3 is not objects by class"),
        (doo.predict, [DIRECTORY / "ferry.doo", {}, None], "action: null is not"),
        (doo.predict, [DIRECTORY / "ferry-no-rules.doo", {}, "Out"], "no rules"),
        (doo.load_model, [0], "path must be a file path, not 0"),
        (doo.load_model, [DIRECTORY / "ferry-paper.json", 3], "domain must be"),
        (doo.load_model, [DIRECTORY / "ferry.doo"], r"`doo.learn\(..., out=\)` saves one"),
        (doo.save_model, ["model.json", None], "model must be a model"),
    ],
)
def test_an_invalid_argument_is_named(function, arguments, message):
    with pytest.raises(doo.DooError, match=message):
        function(*arguments)


def test_a_model_whose_domain_assigns_an_attribute_twice_opens(tmp_path):
    data = json.loads((DIRECTORY / "ferry-paper.json").read_text())
    data["text"] = data["text"].replace("Ferry.x <- Rel(1)", "Ferry.x, Ferry.x <- Rel(1)")
    assert "Ferry.x, Ferry.x" in data["text"]
    (tmp_path / "model.json").write_text(json.dumps(data | {"checksum": compute_checksum(data)}))
    assert_same_predictions(doo.load_model(tmp_path / "model.json"), "ferry-paper")


@pytest.mark.parametrize("name", ["legend-range", "legend-placement"])
def test_a_model_opens_whose_imported_map_requires_the_overriding_legend(name):
    model = doo.load_model(DIRECTORY / f"{name}.json")
    for x, expected_x in (3, 4), (5, 5):
        objects = {"Robot": [[x, 1]], "Wall": [[1, 1], [6, 1]], "Coin": [[2, 1]]}
        assert doo.predict(model, objects, "Go(1)").objects["Robot"][0]["x"] == expected_x
    assert serialize_model(deserialize_model(serialize_model(model), name)) == serialize_model(
        model
    )
