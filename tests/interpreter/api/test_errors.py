"""Errors name the bad argument, and can be sent between processes."""

import inspect
import pickle
from importlib import import_module
from pathlib import Path

import gymnasium
import pytest

import doo
from support.paths import FIXTURES

CORRIDOR = FIXTURES / "corridor.doo"


def list_subclasses(base):
    return [
        base,
        *(subclass for child in base.__subclasses__() for subclass in list_subclasses(child)),
    ]


def test_every_error_class_pickles():
    root = Path(doo.__file__).parent
    for path in [*root.glob("dsl/**/*.py"), *root.glob("interpreter/**/*.py")]:
        if "Error):" in path.read_text(encoding="utf-8"):
            import_module(".".join(["doo", *path.relative_to(root).with_suffix("").parts]))
    error_classes = list_subclasses(doo.DooError)
    assert len(error_classes) > 10
    for error_class in error_classes:
        error = error_class.__new__(error_class, "first", 2)
        error.detail = [3]
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.args, copy.detail) == (error_class, ("first", 2), [3])


@pytest.mark.parametrize("suffix", ["class {", "hypothesis Right: Robot.x { effects Rel(-1..0) }"])
def test_a_raised_error_keeps_its_message_when_pickled(suffix):
    with pytest.raises(doo.DooError) as caught:
        doo.learn(doo.load_text(CORRIDOR.read_text() + suffix))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("value", [[{"Robot": []}], object(), b"bytes", float("nan")])
@pytest.mark.parametrize("function", [doo.learn, doo.render])
def test_every_argument_is_validated(tmp_path, function, value):
    valid = {"domain": CORRIDOR, "out": tmp_path / "out.png"}
    environment = {"env": gymnasium.make("CliffWalking-v1"), "to_objects": dict}
    for name in inspect.signature(function).parameters:
        source = environment if name in ("env", "to_objects", "actions") else {}
        with pytest.raises(doo.DooError, match=f"^{name} must be "):
            function(**valid | source | {name: value})


def test_python_errors_name_parameters_and_not_flags():
    with pytest.raises(
        doo.DooError, match="from train= or from traces=, then continue with model="
    ):
        doo.learn(CORRIDOR, train="short", traces="t.jsonl")
    assert doo.learn(CORRIDOR, max_steps=1).cut_short == "the limit of 1 step was reached"
