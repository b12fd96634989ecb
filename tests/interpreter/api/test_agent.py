"""`doo.Agent` in a caller's own loop."""

import copy
import json
import pickle
from random import Random

import numpy as np
import pytest

import doo
from doo.interpreter.formats.plain_data import parse_state
from doo.interpreter.formats.state_parser import IncrementalStateParser
from support.manual import read_code_blocks

COUNTER = """
class Counter { n: 0..9 = 0 }
predicate Full(me: Counter) = me.n == 9
action Wait
action Add
goal exists c: Counter where c.n == 3
"""


def build_counter(value):
    return {"Counter": [{"n": value}]}


def run_episode(agent, env, seed=None, learn=True):
    env.reset(seed=seed)
    objects, total_reward = env.objects(), 0
    while True:
        action = agent.select_action(objects, explore=learn)
        _, reward, terminated, truncated, _ = env.step(action)
        if learn:
            agent.observe_transition(objects, action, env.objects(), reward, terminated)
        objects, total_reward = env.objects(), total_reward + reward
        if terminated or truncated:
            return total_reward


@pytest.mark.parametrize("file", ["doors.doo", "sokoban.doo"])
def test_exploration_takes_the_steps_of_learn(file, tmp_path):
    domain = doo.load(file)
    problem = next(p for p in domain.problems if p.role == "train" and not p.is_random)
    expected = doo.learn(
        domain, train=problem.name, record=tmp_path / "steps.jsonl", time_limit=0.01
    )
    agent, env, actions = doo.Agent(domain), doo.make_env(domain, problem), []
    for _ in range(expected.episodes + 1):
        env.reset()
        terminated = False
        while not terminated:
            action = agent.select_action(objects := env.objects())
            if not agent.is_exploring:
                break
            _, reward, terminated, _, _ = env.step(action)
            agent.observe_transition(objects, action, env.objects(), reward, terminated)
            actions.append(agent.action_names[action])
    lines = map(json.loads, (tmp_path / "steps.jsonl").read_text().splitlines())
    assert actions == [line["action"] for line in lines if "action" in line]
    assert agent.statistics.unknown_count == expected.unknown > 0
    assert str(agent.model) == str(expected.model)


def test_it_becomes_optimal_and_so_do_its_copies():
    domain = doo.load("taxi-classic.doo")
    agent, env = doo.Agent(domain), doo.make_env(domain, max_episode_steps=200)
    for seed in range(40):
        run_episode(agent, env, seed)
    step_count = agent.statistics.step_count
    for candidate in agent, copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)):
        for seed in range(100, 104):
            expected = doo.plan(domain, "episode", seed=seed)[0].reward
            assert run_episode(candidate, env, seed, learn=False) == expected
    assert agent.statistics.step_count == step_count
    assert run_episode(agent, env, 103) == expected


def test_it_learns_from_unselected_actions_and_objects_modified_in_place():
    agent, objects = doo.Agent(doo.load_text(COUNTER)), build_counter(0)
    for value in range(3):
        objects["Counter"][0]["n"] = value
        agent.select_action(objects)
        agent.observe_transition(objects, "Wait", objects, np.float32(-0.1), False)
        agent.observe_transition(objects, 1, build_counter(value + 1), -0.1, np.bool_(value == 2))
    assert doo.predict(agent.model, build_counter(2), "Add") == (build_counter(3), -0.1, "goal")
    assert agent.select_action(build_counter(1), explore=False) == 1


def test_a_discovering_agent_becomes_optimal():
    domain = doo.load("doors.doo")
    agent, env = (
        doo.Agent(domain, discover=True),
        doo.make_env(domain, "room", max_episode_steps=200),
    )
    rewards = [run_episode(agent, env) for _ in range(10)]
    assert agent.model.discovery
    assert rewards[0] < rewards[-1] == doo.plan(domain, "room")[0].reward
    assert run_episode(copy.deepcopy(agent), env, learn=False) == rewards[-1]


def test_a_plan_beyond_the_blind_search_is_optimal(monkeypatch):
    monkeypatch.setattr("doo.interpreter.learning.episode_planner.MAX_BLIND_STATE_COUNT", 1)
    domain = doo.load("doors.doo")
    agent, env = (
        doo.Agent(domain, model=doo.learn(domain).model),
        doo.make_env(domain, "palace", max_episode_steps=200),
    )
    assert run_episode(agent, env, learn=False) == doo.plan(domain, "palace")[0].reward


def test_a_state_without_a_plan_gets_seeded_random_actions():
    def select_actions(seed):
        agent = doo.Agent(doo.load_text(COUNTER), seed=seed)
        return [agent.select_action(build_counter(0), explore=False) for _ in range(30)]

    assert select_actions(1) == select_actions(1) != select_actions(2)


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, 7, "objects: 7 is not objects by class"),
        (1, "Ad", "did you mean Add"),
        (2, build_counter(10), r"next_objects.Counter\[0\].n: 10 is not"),
        (2, {"Counter": []}, "number of objects from 1 to 0"),
        (3, None, "reward: null is not a number"),
        (4, "no", "terminated must be True or False"),
        (4, True, "step 1 of episode 1: the episode terminated, but neither"),
    ],
)
def test_an_invalid_transition_is_rejected_and_not_learned(index, value, message):
    agent = doo.Agent(doo.load_text(COUNTER))
    valid = [build_counter(0), "Add", build_counter(1), -1, False]
    with pytest.raises(doo.DooError, match=message):
        agent.observe_transition(*valid[:index], value, *valid[index + 1 :])
    assert agent.observe_transition(*valid) is True
    assert doo.predict(agent.model, valid[0], "Add").objects == valid[2]


@pytest.mark.parametrize("name", ["seed", "predictor", "model", "learn_rewards", "discover"])
def test_an_invalid_argument_is_named(name):
    with pytest.raises(doo.DooError, match=f"^{name} must be"):
        doo.Agent("doors.doo", **{name: 1.5})


def test_incremental_parsing_equals_plain_parsing():
    domain, rng = doo.load_text(COUNTER + "class Tag { a, b: int }"), Random(0)
    parser, array, row = IncrementalStateParser(domain), np.zeros((1, 2), int), {"a": 0, "b": 0}
    for _ in range(500):
        array[0, rng.randrange(2)] = row[rng.choice("ab")] = value = rng.randrange(3)
        views = {"a": array[0, 0, ...], "b": value}
        tags = [array, [array[0]], row, [row], (row, row), [[value, 1]], [views], [], [row, (1, 2)]]
        raw = {"Counter": {"n": rng.randrange(2)}, "Tag": rng.choice(tags)}
        if rng.random() < 0.1:
            del raw[rng.choice(list(raw))]
        assert parser.parse_state(raw, "objects") == parse_state(domain, raw, "objects")


def test_the_documented_loop_runs():
    (code,) = read_code_blocks("guides/learning.md", "python", "The agent in your own loop")
    assert "assert" in code
    exec(code, {})
