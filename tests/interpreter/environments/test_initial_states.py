"""Native resets against the exact distribution of a problem, and Gymnasium's seeding."""

from collections import Counter
from math import prod, sqrt
from random import Random

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import doo
from doo.dsl.syntax.diagnostics import InvalidFileError
from support import reference

SAMPLE_COUNT = 40_000
DOMAIN = '''
enum Side(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Robot { x, y: int }
class Box { heavy: bool = false, y, x: int }
class Wall { x, y: int, side: Side }
class Shelf { x, y: int }
class Lamp { level: 0..9 = 0 }
action Right { Robot.x <- Rel(1) }
legend {
  "|" = left Wall(side = East), right Wall(side = West)
  "-" = below Wall(side = North), above Wall(side = South)
  "S" = Shelf
  "R" = Robot
  "." = nothing
}
layout fenced {
  map """
    +-+-+-+
    |S .|.|
    +-+-+-+
  """
}
layout open {
  map """
    S.S
    .S.
  """
}
layout lamp(n in 1..2) { Lamp(level = n) }
layout nobody { Lamp(level = random(0..1)) }
layout robot { place Robot anywhere }

problem values {
  Lamp(level = random(1..3, 9, 2)), Box(x = random(-1..0), y = 4, heavy = random(bool))
}
problem anywhere { use open; place Robot, Box(heavy = random(bool)) anywhere }
problem crowded { use open; place 3 Box on empty }
problem edges { use fenced; Wall(x = 3, y = 1, side = North); place Robot on empty }
problem listed { use open; Shelf(x = 1, y = 2); place Robot, Box on (1..2, 2), (7, 7), Shelf }
problem overlapping { use open; place Box anywhere; place 2 Robot on Box, Shelf, empty }
problem chained { use open; place Box anywhere; place Box on Box, Shelf; place Robot on empty }
problem no_map {
  Shelf(x = 0, y = 0), Shelf(x = 1, y = 1), Box(x = random(1..2), y = random(-1..0))
  place Robot on empty
}
problem no_lamp_square { Lamp; Shelf(x = -1, y = 0), Shelf(x = 1, y = 0); place Robot on empty }
problem branches {
  use one of fenced, open
  use one of lamp(1), lamp(2), robot
  use one of nobody, robot
}
problem stacked { use one of fenced, open; use one of fenced, open; place Robot on Shelf }
problem many {
  Shelf(x = i, y = 0) for i in 1..9
  Box(x = 2 * i, y = 1) for i in 1..5
  place Robot on empty
}
'''
domain = doo.load_text(DOMAIN)


def compute_exact_probabilities(problem):
    """Enumerate every sequence of choices."""
    probabilities, pending = Counter(), [[]]
    while pending:
        prefix, counts = pending.pop(), []

        def choose(count, prefix=prefix, counts=counts):
            if len(counts) == len(prefix):
                pending.extend([*prefix, other] for other in range(1, count))
                prefix.append(0)
            counts.append(count)
            return prefix[len(counts) - 1]

        objects = problem.build_objects(choose)
        probabilities[reference.freeze_objects(objects)] += 1 / prod(counts)
    return probabilities


def count_sampled_states(envs, observations):
    _, first, counts = np.unique(
        observations.view(f"V{observations[0].nbytes}"), return_index=True, return_counts=True
    )
    states = (reference.freeze_objects(envs._batch.get_objects(index)) for index in first.tolist())
    return dict(zip(states, counts.tolist(), strict=True))


@pytest.mark.parametrize("name", [p.name for p in domain.problems if p.role != "layout"])
def test_native_resets_follow_the_exact_distribution(name):
    probabilities = compute_exact_probabilities(domain.get_problem(name))
    envs = doo.make_vec_env(domain, SAMPLE_COUNT, name, max_episode_steps=1)
    envs._batch.rng_states[:] = np.random.default_rng(1).integers(2**63, size=SAMPLE_COUNT)
    envs._reset_batch(envs._batch.full_mask, {}, {})  # native draws only
    envs.step(np.zeros(SAMPLE_COUNT, int))
    state_counts = count_sampled_states(
        envs, envs.step(np.zeros(SAMPLE_COUNT, int))[0]
    )  # a reset of a modified state
    assert set(state_counts) == set(probabilities)
    chi_square = sum(
        (state_counts[s] - SAMPLE_COUNT * p) ** 2 / (SAMPLE_COUNT * p)
        for s, p in probabilities.items()
    )
    assert chi_square < len(probabilities) + 5 * sqrt(2 * len(probabilities))


@pytest.mark.parametrize("name", [p.name for p in domain.problems if p.role != "layout"])
def test_a_seed_draws_the_state_that_plan_draws(name):
    expected = [domain.get_problem(name).sample_objects(Random(seed)) for seed in range(5, 13)]
    env, envs = doo.make_env(domain, name), doo.make_vec_env(domain, 8, name)
    envs.reset(seed=0)
    envs.reset(seed=5)
    assert [envs._batch.get_objects(index) for index in range(8)] == expected
    for seed, objects in enumerate(expected, 5):
        env.reset(seed=seed)
        assert env._batch.get_objects(0) == objects


@pytest.mark.parametrize("seed", [0, 1, 2**70])
def test_a_plan_replays_in_an_environment_with_the_same_seed(seed):
    (plan,) = doo.plan("taxi", "small(2)", seed=seed)
    env = doo.make_env("taxi", "small(2)")
    env.reset(seed=seed)
    assert [env.step(action.index)[4]["is_success"] for action in plan.steps][-2:] == [False, True]


def test_np_random_seed_reproduces_a_vector():
    envs = doo.make_vec_env("taxi", 3)
    for seed, expected in (
        (4, 4),
        ([9, 2, 5], (9, 2, 5)),
        (np.int64(7), 7),
        ([1, None, 3], (1, 8, 3)),
    ):
        envs.reset(seed=seed)
        assert envs.np_random_seed == expected
    envs = doo.make_vec_env("taxi", 3)
    first = envs.reset(seed=[None, 6, None])[0]
    assert data_equivalence(envs.reset(seed=envs.np_random_seed)[0], first)


def test_a_placement_with_too_few_squares_is_an_error():
    """The checker looks at the first choices of layout only."""
    choices = "use one of lamp(1), lamp(2); " * 7
    text = f"{DOMAIN}train tight {{ use one of open, fenced; {choices} place 3 Box on empty }}"
    envs = doo.make_vec_env(doo.load_text(text), 50)
    with pytest.raises(InvalidFileError, match="too few squares"):
        envs.reset(seed=0)


LEVELS = ["#####\n#@$.#\n#####", "######\n#@$$.#\n#  . #\n######", "#####\n#.$@#\n#####"]


def test_each_reset_draws_a_level(tmp_path):
    files = [tmp_path / "first levels.txt", tmp_path / "more.txt"]
    files[0].write_text("\n\n".join(LEVELS[:2]))
    files[1].write_text(LEVELS[2])
    envs = doo.make_vec_env("sokoban", 3_000, levels=files, observation="grid")
    assert envs.single_observation_space.shape == (5, 4, 6)
    grids = envs.reset(seed=0)[0]
    _, counts = np.unique(grids, axis=0, return_counts=True)
    assert len(counts) == 3 and counts.min() > 900

    env = doo.make_env("sokoban", levels=files[0], level=2)
    assert env.reset()[0].tolist() == [2, 3, 0, 3, 3, 4, 3]


def sample_initial_observations(env, **seed):
    return [env.reset(**seed)[0].tolist()] + [env.reset()[0].tolist() for _ in range(4)]


def test_a_seed_fixes_all_later_episodes():
    env = doo.make_env("taxi")
    unseeded = sample_initial_observations(env)
    assert sample_initial_observations(doo.make_env("taxi")) != unseeded
    assert sample_initial_observations(env, seed=env.np_random_seed) == unseeded
    assert (
        sample_initial_observations(env, seed=1)
        == sample_initial_observations(env, seed=1)
        != sample_initial_observations(env, seed=2)
    )
    assert len(set(map(tuple, sample_initial_observations(env, seed=1)))) == 5


def test_a_user_assigned_generator_seeds_resets():
    env, runs = doo.make_env("taxi"), []
    for seed in (3, 3, 4):
        env.np_random = np.random.default_rng(seed)
        runs.append(sample_initial_observations(env))
    assert runs[0] == runs[1] != runs[2]


def test_a_vector_takes_a_seed_for_each_and_resets_only_the_chosen():
    envs, env = doo.make_vec_env("taxi", 3), doo.make_env("taxi")
    first = envs.reset(seed=[7, None, 2**70])[0]
    assert data_equivalence(first[0], env.reset(seed=7)[0])
    assert data_equivalence(first[2], env.reset(seed=2**70)[0])
    options = {"reset_mask": np.array([False, True, False])}
    second = envs.reset(seed=20, options=options)[0]
    assert "reset_mask" in options
    assert data_equivalence(second, np.stack([first[0], env.reset(seed=21)[0], first[2]]))
    assert data_equivalence(
        envs.reset()[0][0], np.array(sample_initial_observations(env, seed=7)[1], np.int32)
    )
