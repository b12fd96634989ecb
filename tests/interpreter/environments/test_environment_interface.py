"""The environment interface: models, copies, processes, frames, errors and the manual."""

import copy
import doctest
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

import doo.envs
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.environments.errors import UnknownStepError
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import OutOfRangeError
from support.manual import read_code_blocks


@cache
def learn_model(name, **options):
    return doo.learn(name, **options).model


def run_random_steps(env, steps=60):
    env.action_space.seed(1)
    results = []
    for _ in range(steps):
        results.append(env.step(env.action_space.sample()))
        if isinstance(env, gymnasium.Env) and any(results[-1][2:4]):
            results.append(env.reset())
    return results


def reset_env(env):
    env.reset(seed=3)
    return env


@pytest.mark.parametrize("make_environment", [doo.make_env, partial(doo.make_vec_env, num_envs=40)])
def test_a_complete_model_gives_the_true_environment(make_environment, tmp_path):
    doo.save_model(learn_model("taxi-classic", learn_rewards=True), tmp_path / "model.json")
    true_env = make_environment("taxi-classic", max_episode_steps=150)
    model = make_environment("taxi-classic", max_episode_steps=150, model=tmp_path / "model.json")
    assert model.observation_space == true_env.observation_space
    assert data_equivalence(
        run_random_steps(reset_env(model), 400),
        run_random_steps(reset_env(true_env), 400),
        exact=True,
    )


def test_an_unknown_step_is_an_error_and_changes_nothing():
    env = reset_env(doo.make_env("doors", "room", model=learn_model("doors", train=("hall",))))
    env.step(1)
    env.step(1)
    before = env.objects()
    with pytest.raises(UnknownStepError, match=r"Move\(North\) does to Player.y of Player\(x = 4"):
        env.step(0)
    assert env.objects() == before
    assert env.step(1)[0].tolist() == [5, 2, 0]


def test_after_an_unknown_step_a_vector_needs_a_reset():
    envs = reset_env(doo.make_vec_env("doors", 3, model=learn_model("doors", train=("hall",))))
    envs.step([3, 1, 3])
    envs.step([3, 1, 3])
    with pytest.raises(UnknownStepError, match="in environment 1"):
        envs.step([0, 0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0, 0])
    assert reset_env(envs).step([0, 0, 0])[0][:, 1].tolist() == [3, 3, 3]


def test_an_unknown_reward_is_an_error():
    env = reset_env(
        doo.make_env("sokoban", model=learn_model("sokoban").copy_for_training(rewards=True))
    )
    with pytest.raises(UnknownStepError, match=r"the reward for Move\(East\)"):
        env.step(1)


def test_an_unknown_case_of_the_rules_is_an_error():
    text = "class Lamp { lit: bool = false } \n action Press { Lamp.lit <- Unknown }"
    with pytest.raises(UnknownStepError, match="the rules leave unknown what Press does"):
        reset_env(doo.make_env(doo.load_text(f"{text} \n train t {{ Lamp }}"))).step(0)


def test_an_empty_model_raises_on_the_first_step():
    domain = doo.load("lights")
    with pytest.raises(UnknownStepError):
        reset_env(doo.make_env(domain, model=Model(domain))).step(0)


def test_leaving_a_range_names_the_environment():
    text = "class Tank { fuel: 0..1 = 0 } \n action Wait {} \n action Burn { Tank.fuel <- Rel(-1) }"
    envs = reset_env(doo.make_vec_env(doo.load_text(f"{text} \n train dry {{ Tank }}"), 3))
    with pytest.raises(OutOfRangeError, match=r"(?s)Burn takes Tank.fuel .* in environment 2"):
        envs.step([0, 0, 1])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
@pytest.mark.parametrize("make_environment", [doo.make_env, partial(doo.make_vec_env, num_envs=3)])
@pytest.mark.parametrize("with_model", [False, True])
def test_a_copy_continues_independently_like_the_original(clone, make_environment, with_model):
    model = learn_model("taxi-classic", learn_rewards=True) if with_model else None
    env = make_environment("taxi-classic", model=model, observation="grid", max_episode_steps=7)
    assert data_equivalence(clone(env).reset(seed=3), env.reset(seed=3))
    run_random_steps(env, 10)
    cloned_env = clone(env)
    expected = run_random_steps(env)
    del env
    assert data_equivalence(run_random_steps(cloned_env), expected, exact=True)


def run_python(code, **options):
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, **options)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


def test_another_process_resumes_a_pickle_without_its_source_files(tmp_path):
    (levels := tmp_path / "levels.txt").write_text("######\n#@$ .#\n######\n\n#####\n#.$@#\n#####")
    env = reset_env(gymnasium.make("doo/Sokoban-v0", levels=levels, model=learn_model("sokoban")))
    levels.unlink()
    code = """if True:
        import pickle, sys
        env = pickle.load(sys.stdin.buffer)
        pickle.dump([env.step(1)] + [env.reset() for _ in range(9)], sys.stdout.buffer)"""
    subprocess_results = pickle.loads(run_python(code, input=pickle.dumps(env), cwd=tmp_path))
    assert data_equivalence(subprocess_results, [env.step(1)] + [env.reset() for _ in range(9)])


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_async_vector_env_matches_the_native_vector(context):
    options = {"file": "taxi", "max_episode_steps": 5}
    async_envs = AsyncVectorEnv([partial(doo.make_env, **options)] * 2, context=context)
    try:
        subprocess_results = run_random_steps(reset_env(async_envs), 12)
    finally:
        async_envs.close()
    assert data_equivalence(
        subprocess_results, run_random_steps(reset_env(doo.make_vec_env(num_envs=2, **options)), 12)
    )


@pytest.mark.parametrize(
    "imports",
    [
        "import gymnasium, doo",
        "import doo, sys; assert not {'numpy', 'gymnasium'} & set(sys.modules);"
        " import doo.envs, gymnasium",
    ],
)
def test_importing_registers_the_shipped_domains(imports, tmp_path):
    (tmp_path / "fuel-taxi.doo").write_text("not the shipped one")
    code = f"{imports}; print(gymnasium.make('doo/FuelTaxi-v0').unwrapped.domain.name)"
    assert run_python(code, cwd=tmp_path).split() == [b"fuel_taxi"]


@pytest.mark.parametrize(("limit", "expected"), [({}, 1_000), ({"max_episode_steps": 4}, 4)])
def test_make_and_make_vec_truncate_at_the_same_step(limit, expected):
    env = reset_env(gymnasium.make("doo/Doors-v0", **limit))
    envs = reset_env(gymnasium.make_vec("doo/Doors-v0", 2, **limit))
    assert not isinstance(envs, gymnasium.vector.SyncVectorEnv)
    last = [False] * (expected - 1) + [True]
    assert [env.step(2)[3] for _ in last] == [envs.step([2, 2])[3].all() for _ in last] == last


def test_a_spec_rebuilds_an_equal_environment():
    env = doo.make_env("taxi", "small(3)", observation="grid", max_episode_steps=5)
    assert data_equivalence(
        run_random_steps(reset_env(gymnasium.make(env.spec))), run_random_steps(reset_env(env))
    )
    envs = doo.make_vec_env("taxi", 3, max_episode_steps=5)
    assert data_equivalence(
        run_random_steps(reset_env(gymnasium.make_vec(envs.spec))),
        run_random_steps(reset_env(envs)),
    )


def test_a_vectors_spec_survives_json_and_makes_a_sync_vector():
    envs = doo.make_vec_env(
        SHIPPED_DOMAINS_DIRECTORY / "taxi.doo", np.int64(3), max_episode_steps=5
    )
    spec, expected = EnvSpec.from_json(envs.spec.to_json()), run_random_steps(reset_env(envs))
    for mode in "sync", "vector_entry_point":
        rebuilt = gymnasium.make_vec(spec, vectorization_mode=mode)
        assert data_equivalence(run_random_steps(reset_env(rebuilt)), expected)
    spec = doo.make_vec_env("taxi", autoreset_mode=AutoresetMode.SAME_STEP).spec
    rebuilt = gymnasium.make_vec(EnvSpec.from_json(spec.to_json()))
    assert rebuilt.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP


def test_sync_vectors_do_not_share_metadata():
    make_environment = partial(gymnasium.make_vec, "doo/Taxi-v0", 2, "sync")
    first, _ = make_environment(), make_environment({"autoreset_mode": AutoresetMode.DISABLED})
    assert first.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP


def test_a_model_that_contradicts_the_rules_is_refused(tmp_path):
    text = """class Dial { level: 0..9 = 0 }
    action Turn { Dial.level <- Rel(%d) if me.level < 4 }
    hypothesis Turn: Dial.level { predicates me.level < 4; effects Rel }
    goal exists d: Dial where d.level >= 4
    train start { Dial(level = 2) }"""
    doo.save_model(doo.learn(doo.load_text(text % 1)).model, tmp_path / "model.json")
    env = doo.make_env(doo.load_text(text % 1), model=tmp_path / "model.json")
    assert reset_env(env).step(0)[0].tolist() == [3]
    for make_environment in doo.make_env, doo.make_vec_env:
        with pytest.raises(doo.DooError, match=r"(?s)wrong.*Turn"):
            make_environment(doo.load_text(text % -1), model=tmp_path / "model.json")


def test_environment_errors_pickle():
    env = doo.make_env("doors", "room", model=learn_model("doors", train=("hall",)))
    calls = [
        partial(env.step, 0),
        partial(env.step, 9),
        partial(env.reset, seed=-1),
        partial(env.reset, options=3),
    ]
    for call in calls:
        with pytest.raises(doo.DooError) as raised:
            call()
        restored = pickle.loads(pickle.dumps(raised.value))
        assert (type(restored), str(restored)) == (raised.type, str(raised.value))


def run_on_threads(function, arguments):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(function, arguments))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("make_environment", [doo.make_env, partial(doo.make_vec_env, num_envs=16)])
def test_threads_on_copies_of_a_learned_environment_agree_with_one_thread(make_environment):
    def run_episodes(env, seed):
        env.reset(seed=seed)
        return run_random_steps(env, 40)

    options = {"model": learn_model("taxi-classic", learn_rewards=True), "max_episode_steps": 9}
    expected = [
        run_episodes(env, seed)
        for env in [make_environment("taxi-classic", **options)]
        for seed in range(8)
    ]
    for _ in range(4):  # the race is in filling a table, so each round needs a new one
        env = make_environment("taxi-classic", **options)
        copies = [(copy.deepcopy(env), seed) for seed in range(8)]
        actual = run_on_threads(lambda arguments: run_episodes(*arguments), copies)
        assert data_equivalence(actual, expected, exact=True)


def test_threads_that_predict_with_one_model_agree_with_one_thread():
    def predict_all(model, states):
        return [doo.predict(model, state, action) for state in states for action in range(6)]

    envs = reset_env(doo.make_vec_env("taxi-classic", 64))
    batches = [[envs.objects(index) for index in range(first, 64, 8)] for first in range(8)]
    model = learn_model("taxi-classic", learn_rewards=True)
    expected = list(map(partial(predict_all, model.copy_for_training()), batches))
    assert all(map(all, expected))
    for _ in range(2):
        assert run_on_threads(partial(predict_all, model.copy_for_training()), batches) == expected


def test_frames_show_the_state_and_have_one_size(capsys):
    envs = reset_env(doo.make_vec_env("doors", 8, ["room", "palace"], render_mode="rgb_array"))
    frames = envs.render()
    assert len({frame.shape for frame in frames}) == 1 and frames[0].dtype == np.uint8
    assert len({frame.tobytes() for frame in frames}) == 2

    env = reset_env(gymnasium.make("doo/Doors-v0", render_mode="ansi_list"))
    env.step(0)
    first, second = env.render()
    assert first != second
    reset_env(doo.make_env("doors", render_mode="human")).step(0)
    assert capsys.readouterr().out == f"{first}\n\n{second}\n\n"


@pytest.mark.parametrize("action", [-1, 5, 2**70, 1.0, "Reset", None, [1], np.array([1])])
def test_an_invalid_action_is_an_error(action):
    with pytest.raises(gymnasium.error.InvalidAction, match=r"0 Move\(North\), .* 4 Reset"):
        reset_env(doo.make_env("sokoban")).step(action)


@pytest.mark.parametrize(
    "actions",
    [[0, 5], [0, -1], [0], [[0], [0]], [0.0, 1.0], 0, [0, [1]], np.array([0, 2**63], np.uint64)],
)
def test_invalid_actions_step_no_environment(actions):
    envs = reset_env(doo.make_vec_env("sokoban", 2))
    with pytest.raises(gymnasium.error.InvalidAction):
        envs.step(actions)
    assert envs.step(np.array([0, 9, 0], np.uint8)[::2])[0][:, :2].tolist() == [[3, 4], [3, 4]]


def test_there_is_no_step_outside_an_episode():
    env = doo.make_env("sokoban", render_mode="ansi")
    envs = doo.make_vec_env("sokoban", 2, autoreset_mode="Disabled")
    partial_reset = {"reset_mask": np.array([True, False])}
    calls_before_reset = [env.render, env.objects, partial(env.step, 0), partial(envs.step, [0, 0])]
    for call in [*calls_before_reset, partial(envs.reset, options=partial_reset)]:
        with pytest.raises(gymnasium.error.ResetNeeded):
            call()

    last = reset_env(env).step(4)[0]
    with pytest.warns(UserWarning, match="call reset"):
        assert data_equivalence(env.step(0), (last, 0.0, True, False, {"is_success": False}))
    reset_env(envs).step([0, 4])
    with pytest.raises(gymnasium.error.ResetNeeded, match="environment 1 is over"):
        envs.step([0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problem": "tyo"}, "did you mean toy?"),
        ({"problem": []}, "problem must be a name or a list of names"),
        ({"problem": doo.load("doors").problems[0]}, "room has other classes than sokoban.doo"),
        ({"problem": "toy", "levels": "some.txt"}, "not both"),
        ({"levels": "none.txt"}, "cannot read none.txt"),
        ({"level": 1}, "needs a level file"),
        ({"classes": ["box"]}, "did you mean Box?"),
        ({"classes": 3}, "classes must be a name or a list of names"),
        ({"observation": "pixels"}, '"objects" or "grid"'),
        ({"file": "lights", "observation": "grid"}, "there is no grid"),
        ({"render_mode": "svg"}, "ansi, rgb_array, human"),
        ({"max_episode_steps": 0}, "max_episode_steps must be an integer of at least 1"),
        ({"num_envs": 2.0}, "num_envs must be an integer of at least 1"),
        ({"num_envs": True}, "num_envs must be an integer"),
        ({"file": 3}, "file must be a file path"),
        ({"model": {}}, "model must be a Model or a file path"),
        ({"observation": ["grid"]}, "observation must be"),
        ({"num_envs": 10**12}, "the limit is"),
        ({"autoreset_mode": "never"}, "NextStep, SameStep, Disabled"),
    ],
)
def test_an_invalid_option_is_reported(options, message):
    with pytest.raises(UsageError) as error:
        doo.make_vec_env(**{"file": "sokoban"} | options)
    assert message in str(error.value)


def test_a_grid_above_the_memory_limit_is_rejected():
    text = "class A { x, y: int } \n action Wait { A.x <- Keep } \n train far { A(x = 0, y = 0)"
    domain = doo.load_text(f"{text}, A(x = 1000000000, y = 1000000000); place A anywhere }}")
    with pytest.raises(UsageError, match="the limit is"):
        doo.make_env(domain, observation="grid")
    assert doo.make_env(domain).reset(seed=0)[0][4:].min() > 1_000


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "\n".join(read_code_blocks("guides/environments.md", "pycon"))
    test = doctest.DocTestParser().get_doctest(text, {}, "environments.md", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed
