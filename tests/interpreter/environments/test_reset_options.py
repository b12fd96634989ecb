"""The `objects` and `level` options of `reset`."""

import numpy as np
import pytest

import doo

LEVELS = "#####\n#@$.#\n#####\n\n#######\n#@ $ .#\n#  $ .#\n#######\n\n######\n#.$ @#\n######\n"


@pytest.fixture
def levels(tmp_path):
    (path := tmp_path / "levels.xsb").write_text(LEVELS)
    return path


@pytest.mark.parametrize("observation", ["objects", "grid"])
@pytest.mark.parametrize("file", ["taxi.doo", "doors.doo", "sokoban.doo", "fuel-taxi.doo"])
def test_a_restored_state_continues_as_the_original(file, observation):
    env, restored = (doo.make_env(file, observation=observation) for _ in range(2))
    expected, _ = env.reset(seed=3)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=25):
        actual, _ = restored.reset(options={"objects": env.objects()})
        assert (actual == expected).all()
        assert restored.objects() == env.objects()
        expected, *outcome = env.step(action)
        actual, *restored_outcome = restored.step(action)
        assert (actual == expected).all()
        assert restored_outcome == outcome
        if outcome[1]:
            expected, _ = env.reset()


def test_a_level_is_chosen_by_number(levels):
    env, envs = (
        doo.make_env("sokoban.doo", levels=levels),
        doo.make_vec_env("sokoban.doo", 3, levels=levels),
    )
    observations, _ = envs.reset(options={"level": np.array([1, 2, 3])})
    for index in range(3):
        expected = doo.make_env("sokoban.doo", levels=levels, level=index + 1)
        expected.reset()
        assert (env.reset(options={"level": index + 1})[0] == observations[index]).all()
        assert env.objects() == envs.objects(index) == expected.objects()
    first, last = envs.objects(0), envs.objects(2)
    envs.reset(options={"objects": last, "reset_mask": [False, True, False]})
    assert [envs.objects(index) for index in range(3)] == [first, last, last]


def test_a_random_level_follows_the_seed():
    def draw_states():
        env = doo.make_env("taxi.doo", ["small(1)", "small(2)"])
        return [env.reset(seed=seed, options={"level": 2})[0].tolist() for seed in (5, None, None)]

    states = draw_states()
    assert states == draw_states()
    assert states[0] != states[1] != states[2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Box": []}, "objects.Box: the object count is 0, and this environment holds 1 to 2"),
        ({"Storage": [(3, 2)]}, "objects.Storage: no rule changes this class"),
        ({"Person": [{"x": 90, "y": 2}]}, "90.* outside"),
        ({"Persn": []}, "did you mean Person"),
    ],
)
@pytest.mark.parametrize("observation", ["objects", "grid"])
def test_objects_that_do_not_fit_are_rejected(levels, change, message, observation):
    env = doo.make_env("sokoban.doo", levels=levels, observation=observation)
    env.reset()
    with pytest.raises(doo.DooError, match=message):
        env.reset(options={"objects": env.objects() | change})


def test_an_environment_can_be_built_from_objects():
    objects = {
        "Person": [{"x": 1, "y": 1, "reset": False}],
        "Box": [{"x": 2, "y": 1}],
        "Storage": [{"x": 3, "y": 1}],
    }
    env = doo.make_env("sokoban.doo", [objects, objects | {"Wall": [(0, 1)]}])
    env.reset(options={"objects": objects})
    env.objects()["Box"][0]["x"] = 7  # the result is a copy
    assert env.objects() == objects | {"Wall": []}
    assert env.step(env.action_names.index("Move(East)"))[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 0}, "level must be an integer of at least 1"),
        ({"level": [1, 4]}, r"level\[1\] must be at most 3"),
        ({"level": [1]}, "a list of 2"),
        ({"level": 1, "objects": {}}, "not both"),
    ],
)
def test_invalid_options_are_rejected(levels, options, message):
    with pytest.raises(doo.DooError, match=message):
        doo.make_vec_env("sokoban.doo", 2, levels=levels).reset(options=options)
