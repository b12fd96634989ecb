"""Environments and transition tables of relational domains, against the reference evaluator."""

import copy
import pickle
from random import Random

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.ir.relational import bind_action
from support.random_relational import generate_relational_domain
from support.relational_reference import UndefinedStepError, World

SHIPPED = [("blocks", "sussman"), ("logistics", "town"), ("ice", "pond")]
DICE = """
class Die { face: 1..3 }
relation Locked(die: Die)
action Turn(die: Die) {
  requires not Locked(die)
  die.face <- Set(die.face % 3 + 1)
}
action Lock(die: Die) {
  requires die.face == 3
  Locked(die) <- Set(true)
}
train single { a: Die(face = random(1..3)); goal Locked(a) }
train pair { b, a: Die(face = random(1..3)); goal Locked(a) and Locked(b) }
"""


def load_text(tmp_path, text):
    (path := tmp_path / "domain.doo").write_text(text)
    return doo.load(path)


def read_entry(world, names, entry_name):
    """An observation entry by its name, for an environment of one problem."""
    if "." in entry_name:
        name, attribute = entry_name.split(".")
        return world.values[f".{attribute}", (names.index(name),)]
    relation, _, arguments = entry_name.rstrip(")").partition("(")
    ids = tuple(names.index(name) for name in arguments.split(", ") if name)
    return world.read(world.domain.relations[relation].attribute, ids)


def compare_with_reference(domain, problem, seed, step_count):
    env, rng = doo.make_env(domain, problem), Random(seed)
    start = domain.get_problem(problem).sample_objects(Random(seed))
    world, names = World(domain, start), list(start.names)
    steps = {bind_action(*step, names).name: step for step in world.list_ground_actions()}
    observation, info = env.reset(seed=seed)
    for _ in range(step_count):
        assert observation in env.observation_space
        assert list(observation) == [read_entry(world, names, n) for n in env.observation_names]
        applicable = {name for name, step in steps.items() if world.is_applicable(*step)}
        indexes = np.flatnonzero(info["action_mask"]).tolist()
        assert {env.action_names[index] for index in indexes} == applicable
        action = rng.choice([*indexes * 3, rng.randrange(env.action_space.n)])
        try:
            world, amount, ending = world.step(*steps[env.action_names[action]])
        except UndefinedStepError:
            with pytest.raises(doo.DooError):
                env.step(action)
            continue
        observation, reward, terminated, _, info = env.step(action)
        assert (reward, terminated) == (amount / REWARD_UNIT, ending is not None)
        if terminated:
            return


@pytest.mark.parametrize(("name", "problem"), SHIPPED)
def test_shipped_domains_follow_the_reference_and_pass_the_gymnasium_checker(name, problem):
    compare_with_reference(doo.load(f"{name}.doo"), problem, 0, 25)
    check_env(doo.make_env(f"{name}.doo", problem), skip_render_check=True)


@pytest.mark.parametrize("seed", range(6))
def test_random_domains_follow_the_reference(seed, tmp_path):
    domain = load_text(tmp_path, generate_relational_domain(seed))
    for draw_seed in range(3):
        compare_with_reference(domain, "small", draw_seed, 15)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_equals_a_synchronous_vector_of_single_environments(mode, tmp_path):
    domain = load_text(tmp_path, DICE)
    native = doo.make_vec_env(domain, 4, max_episode_steps=6, autoreset_mode=mode)
    factories = [lambda: doo.make_env(domain, max_episode_steps=6)] * 4
    expected = gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode)
    assert data_equivalence(native.reset(seed=3), expected.reset(seed=3))
    native.action_space.seed(0)
    for _ in range(60):
        actions = native.action_space.sample()
        assert data_equivalence(native.step(actions), expected.step(actions))


def test_problems_with_different_objects_share_spaces_by_name(tmp_path):
    env = doo.make_env(load_text(tmp_path, DICE))
    assert env.action_names == ("Turn(a)", "Turn(b)", "Lock(a)", "Lock(b)")
    assert env.observation_names == ("a.face", "b", "b.face", "Locked(a)", "Locked(b)", "$goal")
    observation, info = env.reset(seed=0, options={"level": 1})
    assert list(observation[1:]) == [0] * 5
    assert not info["action_mask"][[1, 3]].any()
    after, reward, *_ = env.step(1)
    assert (list(after), reward) == (list(observation), -1)

    env.reset(seed=0, options={"level": 2})
    observation, *_ = env.step(1)
    faces = {die["$name"]: die["face"] for die in env.objects()["Die"]}
    assert list(observation) == [faces["a"], 1, faces["b"], 0, 0, 1]


def test_copies_and_saved_objects_continue_the_episode():
    env = doo.make_env("logistics.doo")
    env.reset(seed=0)
    env.step(env.action_names.index("Drive(van, depot)"))
    restored = doo.make_env("logistics.doo")
    restored.reset(options={"objects": env.objects()})
    clones = [restored, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step(action := env.action_names.index("Load(letter, van)"))
    assert all(data_equivalence(clone.step(action), expected) for clone in clones)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Road": []}, "objects.Road: no rule changes it"),
        ({"Package": [], "$goal": {}}, "exactly these objects"),
        ({"$goal": {}}, "no problem has this goal"),
        (
            {
                "Aircraft": [{"$name": "jet", "at": "shop"}],
                "Truck": [{"$name": "van", "at": "south"}],
            },
            None,
        ),
    ],
)
def test_reset_refuses_objects_that_the_spaces_do_not_cover(change, message):
    env = doo.make_env("logistics.doo")
    env.reset()
    objects = env.objects() | change
    if message:
        with pytest.raises(doo.DooError, match=message):
            env.reset(options={"objects": objects})
    else:
        assert env.reset(options={"objects": objects})[1]["action_mask"].sum() == 3


def test_an_agent_learns_through_action_names_inside_and_outside_the_action_space(tmp_path):
    text = """class City { visited: bool = false }
    relation Road(from: City, to: City)
    action Visit(from: City, to: City) {
      requires from.visited and Road(from, to)
      to.visited <- Set(true)
    }
    train line { a: City(visited = true); b, c: City; Road(a, b), Road(b, c); goal c.visited }"""
    domain = load_text(tmp_path, text)
    env, agent, names = doo.make_env(domain), doo.Agent(domain), set()
    assert env.action_names == ("Visit(a, b)", "Visit(b, c)")
    for _ in range(3):
        env.reset()
        objects, terminated = env.objects(), False
        while not terminated:
            names.add(action := agent.select_action(objects))
            _, reward, terminated, _, _ = env.step(action)
            assert env.objects() == doo.predict(domain, objects, action).objects
            agent.observe_transition(objects, action, objects := env.objects(), reward, terminated)
    assert names > set(env.action_names)


def test_a_problem_of_another_load_is_refused():
    problem = doo.load("blocks.doo").get_problem("three")
    with pytest.raises(doo.DooError, match="belongs to another Domain object"):
        doo.make_env("blocks.doo", problem)


def test_a_transition_table_agrees_with_predict():
    domain = doo.load("blocks.doo")
    table = doo.build_transition_table(domain, ["three", "sussman"])
    # Three blocks have 13 arrangements with an empty hand and 9 with one block held.
    assert len(table.states) == 22
    for state, row in table.P.items():
        for action, ((_, successor, reward, terminated),) in row.items():
            if reward:
                prediction = doo.predict(domain, table.states[state], table.action_names[action])
                ending = "goal" if terminated else None
                assert prediction == (table.states[successor], reward, ending)
    assert sum(not row[0][0][2] for row in table.P.values()) == 1
