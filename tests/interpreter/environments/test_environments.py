"""The contract of every environment: Gymnasium's, and the steps of the reference evaluator."""

import re
import warnings
from collections import defaultdict
from functools import cache
from random import Random

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import DtypeObservation, RescaleObservation

import doo.envs
from doo.dsl.ir.domain import REWARD_UNIT
from doo.interpreter.environments.errors import UnobservableStateError
from doo.interpreter.environments.registration import format_env_id
from doo.interpreter.simulation.simulator import OutOfRangeError
from support import reference
from support.paths import list_grid_domain_files
from support.random_domains import generate_domain

SHIPPED = sorted(path.stem for path in list_grid_domain_files())
load = cache(doo.load)


def list_observation_kinds(domain):
    return ["objects", "grid"] if any(c.position for c in domain.classes.values()) else ["objects"]


def list_problem_names(domain):
    return [problem.name for problem in domain.problems if problem.role != "layout"]


def convert_to_rows(domain, objects):
    """Convert `env.objects()` to the integer rows of the reference evaluator."""

    def encode_value(attribute, value):
        return attribute.type.members.index(value) if isinstance(value, str) else int(value)

    return {
        name: [
            tuple(encode_value(a, values[a.name]) for a in cls.attributes)
            for values in objects[name]
        ]
        for name, cls in domain.classes.items()
    }


def compute_expected_observation(env, objects):
    """The expected observation, computed only from `observation_names`."""
    domain, space = env.domain, getattr(env, "single_observation_space", env.observation_space)
    rows, box = convert_to_rows(domain, objects), env._batch.template.summary.box
    expected = np.zeros(space.shape, np.int64)
    for entry_index, name in enumerate(env.observation_names):
        pattern = r"(\w+)(?:\[(\d+)\])?(?:\.(\w+)(?:=(\w+))?)?"
        owner, index, attribute, member = re.fullmatch(pattern, name).groups()
        columns = [a.name for a in domain.classes[owner].attributes]
        for object_index, values in enumerate(objects[owner]):
            if index and int(index) != object_index:
                continue
            value = rows[owner][object_index][columns.index(attribute)] if attribute else 1
            value = values[attribute] == member if member else value
            if index:
                expected[entry_index] = value
            else:
                assert box.has_square(values["x"], values["y"])
                expected[entry_index, box.top - values["y"], values["x"] - box.left] += value
    return expected


def check_observation(env, observation):
    assert observation in env.observation_space
    assert np.array_equal(observation, compute_expected_observation(env, env.objects()))


def is_observable(env, rows):
    """Whether each observed object is on the grid, and sums identify those on one square."""
    template = env._batch.template
    names = {section.name for section in template.observation_layout.sections}
    for cls in map(env.domain.classes.get, names - template.summary.constant_classes):
        if cls.position and len(env.observation_space.shape) == 3:
            rows_by_square = defaultdict(list)
            for row in rows[cls.name]:
                rows_by_square[tuple(row[axis.column] for axis in cls.position)].append(row)
            for square, square_rows in rows_by_square.items():
                varying = [
                    a.type for a in cls.attributes if len({r[a.column] for r in square_rows}) > 1
                ]
                has_integer = any(t.kind == "int" and t.high - t.low > 1 for t in varying)
                if len(varying) > 1 or has_integer or not template.summary.box.has_square(*square):
                    return False
    return True


def reset_until_observable(env, seed=None):
    for _ in range(20):
        try:
            check_observation(env, env.reset(seed=seed)[0])
            return True
        except UnobservableStateError:
            assert not is_observable(env, env._batch.get_objects(0))
            seed = None
    return False


def compare_with_reference(env, steps, seed):
    domain, rng = env.domain, Random(seed)
    if not reset_until_observable(env, seed):
        return
    for _ in range(steps):
        before, action = convert_to_rows(domain, env.objects()), rng.choice(domain.actions)
        try:
            after, amount, ending = reference.step(domain, before, action)
        except reference.OutOfRange:
            with pytest.raises(OutOfRangeError, match=re.escape(action.name)):
                env.step(action.index)
            assert convert_to_rows(domain, env.objects()) == before
            continue
        if not is_observable(env, after):
            with pytest.raises(UnobservableStateError):
                env.step(action.index)
            assert convert_to_rows(domain, env.objects()) == before
            continue
        observation, reward, terminated, truncated, info = env.step(action.index)
        assert convert_to_rows(domain, env.objects()) == after
        assert reward == amount / REWARD_UNIT
        assert (terminated, info) == (ending is not None, {"is_success": ending == "goal"})
        check_observation(env, observation)
        if (terminated or truncated) and not reset_until_observable(env):
            return


def compare_with_single_environments(domain, count, steps, mode=AutoresetMode.NEXT_STEP, **options):
    native_envs = doo.make_vec_env(domain, count, autoreset_mode=mode, **options)
    single = doo.make_env(domain, **options)
    sync_envs = SyncVectorEnv([single.__copy__] * count, autoreset_mode=mode)
    assert native_envs.observation_space == sync_envs.observation_space
    assert native_envs.action_space == sync_envs.action_space
    assert data_equivalence(native_envs.reset(seed=5), sync_envs.reset(seed=5), exact=True)
    native_envs.action_space.seed(0)
    episode_count = 0
    for _ in range(steps):
        actions = native_envs.action_space.sample()
        result = native_envs.step(actions)
        assert data_equivalence(result, sync_envs.step(actions), exact=True)
        done_mask = result[2] | result[3]
        episode_count += done_mask.sum()
        if mode is AutoresetMode.DISABLED and done_mask.any():
            results = [
                env.reset(options={"reset_mask": done_mask}) for env in (native_envs, sync_envs)
            ]
            assert data_equivalence(*results, exact=True)
    assert [native_envs.objects(i) for i in range(count)] == [
        env.objects() for env in sync_envs.envs
    ]
    assert episode_count


@pytest.mark.parametrize("name", SHIPPED)
def test_a_registered_domain_passes_gymnasiums_checks(name):
    for kind in list_observation_kinds(load(name)):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            env = gymnasium.make(format_env_id(name), observation=kind).unwrapped
            check_env(env, skip_render_check=kind == "grid")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_domain_steps_as_the_reference_does(name):
    domain = load(name)
    for kind in list_observation_kinds(domain):
        env = doo.make_env(
            domain, list_problem_names(domain), observation=kind, max_episode_steps=15
        )
        compare_with_reference(env, 60, seed=len(kind))


@pytest.mark.parametrize("finite", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_a_random_domain_steps_as_the_reference_does(seed, finite):
    domain = doo.load_text(generate_domain(seed, finite=finite))
    for kind in list_observation_kinds(domain):
        env = doo.make_env(domain, ["small", "large"], observation=kind, max_episode_steps=6)
        compare_with_reference(env, 25, seed)
    if finite:
        compare_with_single_environments(domain, 3, 20, problem="small", max_episode_steps=6)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", SHIPPED)
def test_a_vector_matches_single_environments(name, mode):
    domain = load(name)
    for kind in list_observation_kinds(domain):
        options = {
            "problem": list_problem_names(domain),
            "observation": kind,
            "max_episode_steps": 9,
        }
        compare_with_single_environments(domain, 5, 25, mode, **options)


def test_a_batch_split_into_groups_and_calls_matches_single_environments(monkeypatch):
    monkeypatch.setattr("doo.interpreter.environments.configuration.MAX_WORK_PER_CALL", 5_000)
    compare_with_single_environments(load("taxi"), 600, 5, observation="grid", max_episode_steps=3)


def test_a_vector_returns_to_python_between_expensive_steps(monkeypatch):
    text = """class Ant { x, y: int, rank: 0..1 = 0 }
    class Clock { ticks: 0..9 = 0 }
    predicate Outranked(me: Ant) = exists a: Ant at me where a.rank > me.rank
    action Wait { Ant.rank <- Set(1) if Outranked; Clock.ticks <- Rel(1) }
    train pile { Clock; Ant(x = 0, y = 0) for i in 1..3000 }"""
    envs, calls = doo.make_vec_env(doo.load_text(text), 3, classes=["Clock"]), []
    envs.reset()
    run = envs._batch.simulator.run_native
    monkeypatch.setattr(
        envs._batch.simulator, "run_native", lambda *args: calls.append(args) or run(*args)
    )
    assert envs.step([0, 0, 0])[0].tolist() == [[1], [1], [1]]
    assert len(calls) > 1


def test_a_best_plan_ends_in_success_and_not_in_truncation():
    (plan,) = doo.plan("doors", "palace")
    env = doo.make_env("doors", "palace", max_episode_steps=len(plan.steps) + 1)
    env.reset()
    results = [env.step(action.index)[2:] for action in plan.steps]
    assert results.pop() == (True, False, {"is_success": True})
    assert all(result == (False, False, {"is_success": False}) for result in results)


def test_the_grid_is_the_map_as_it_is_written():
    env = doo.make_env("doors", "room", observation="grid")
    grid, _ = env.reset()
    symbols = {"Wall": "#", "Player": "@", "Exit": "E", "Door.colour=Blue": "b"}
    picture = np.full(grid.shape[1:], " ")
    for name, symbol in symbols.items():
        picture[grid[env.observation_names.index(name)] == 1] = symbol
    assert grid.dtype == np.uint8
    assert list(map("".join, picture)) == ["#######", "#    E#", "#  b  #", "#@    #", "#######"]


UNBOUNDED_DOMAIN = """
enum Mood { Calm, Cross }
class Robot { x, y: int }
class Crumb { x, y: int }
class Clock { mood: Mood = Calm, ticks: 0..%d = 0 }
action Right { Robot.x <- Rel(1); Clock.ticks <- Rel(1); Clock.mood <- Set(Cross) }
train crumbs { Robot(x = 1, y = 1), Clock; Crumb(x = 2, y = 1) for i in 1..%d }
"""


@pytest.mark.parametrize(
    ("ticks", "crumbs", "dtype"), [(9, 255, np.uint8), (999, 3, np.int32), (9, 300, np.int32)]
)
def test_a_grid_holds_exact_counts_and_objects_without_a_position(ticks, crumbs, dtype):
    env = doo.make_env(doo.load_text(UNBOUNDED_DOMAIN % (ticks, crumbs)), observation="grid")
    env.reset()
    grid = env.step(0)[0]
    assert grid.dtype == dtype and grid in env.observation_space
    assert grid[:, 0].tolist() == [[0, 1], [0, crumbs], [0, 0], [1, 1], [1, 1]]


def test_leaving_the_grid_is_an_error_and_changes_nothing():
    domain = doo.load_text(UNBOUNDED_DOMAIN % (9, 1))
    env, envs = (
        doo.make_env(domain, observation="grid"),
        doo.make_vec_env(domain, 2, observation="grid"),
    )
    for environment, action in (env, 0), (envs, [0, 0]):
        environment.reset()
        environment.step(action)
        with pytest.raises(UnobservableStateError, match=r"Robot at \(3, 1\) is outside .* 1..2"):
            environment.step(action)
    assert env.objects()["Robot"] == [{"x": 2, "y": 1}]
    assert envs.reset()[0][:, 0, 0].tolist() == [[1, 0], [1, 0]]


COINS = """
class Coin { x, y: int, value: int }
action Stack { Coin.x <- Set(0) }
train pair { Coin(x = 1, y = 1, value = %d), Coin(x = 2, y = 1, value = %d) }
"""


def test_the_grid_covers_assigned_coordinates_and_refuses_ambiguous_sums():
    equal, unequal = (
        doo.make_env(doo.load_text(COINS % values), observation="grid")
        for values in [(2, 2), (1, 3)]
    )
    equal.reset(), unequal.reset()
    assert equal.step(0)[0][:, 0].tolist() == [[2, 0, 0], [4, 0, 0]]
    with pytest.raises(UnobservableStateError, match=r"Coin objects at \(0, 1\) differ"):
        unequal.step(0)


def test_a_sum_that_overflows_is_an_error():
    text = COINS.replace("train pair {", "train pair { Coin(x = 3, y = 1, value = 1000000000),")
    env = doo.make_env(doo.load_text(text % (10**9, 10**9)), observation="grid")
    env.reset()
    with pytest.raises(UnobservableStateError, match="overflows int32"):
        env.step(0)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_domains_have_bounds_that_rescale(name):
    env = DtypeObservation(doo.make_env(load(name)), np.float32)
    assert env.observation_space.high.max() < 20
    env = RescaleObservation(env, np.float32(0), np.float32(1))
    observation = env.reset(seed=0)[0]
    assert 0 <= observation.min() < observation.max() <= 1.000001


def test_bounds_are_narrowed_only_where_the_rules_confine_an_attribute():
    assert doo.make_env("taxi", "large").observation_space.high[:2].tolist() == [10, 10]
    text = """import "taxi.doo"
    train gap { Taxi(x = 1, y = 1), Passenger(x = 1, y = 1); %s }"""
    walls = [f"Wall(x = 1, y = 1, side = {side})" for side in ["North", "South", "West", "East"]]
    for count, expected in (4, 1), (3, 10**9):
        env = doo.make_env(doo.load_text(text % ", ".join(walls[:count])), "gap")
        assert env.observation_space.high[0] == expected
    counter = "class C { n: int = 2 } \n action Up { C.n <- Rel(1) if me.n < 11 } \n train t { C }"
    assert doo.make_env(doo.load_text(counter)).observation_space.high.tolist() == [11]


def test_constant_classes_are_observed_only_on_request():
    assert doo.make_env("doors").observation_names == (
        "Player[0].x",
        "Player[0].y",
        "Player[0].colour",
    )
    env = doo.make_env("doors", classes=["Exit", "Player"])
    assert env.reset()[0].tolist() == [6, 4, 2, 2, 0]


def test_static_objects_do_not_increase_the_env_stride():
    def get_env_stride(side):
        text = f"""import "sokoban.doo"
        train yard {{
          Wall(x = i, y = j * {side}) for i in 0..{side}, j in 0..1
          place Person, 6 Box, 6 Storage on empty
        }}"""
        return doo.make_env(doo.load_text(text))._batch.template.arena.env_stride

    assert get_env_stride(10) == get_env_stride(1000)


def test_later_steps_do_not_mutate_returned_arrays():
    envs = doo.make_vec_env("taxi", 4, max_episode_steps=2)
    envs.reset(seed=0)
    step_result = envs.step([0, 1, 4, 5])
    copies = [array.copy() for array in (*step_result[:4], *step_result[4].values())]
    for _ in range(3):
        envs.step([4, 5, 2, 3])
    assert all(map(np.array_equal, copies, (*step_result[:4], *step_result[4].values())))
