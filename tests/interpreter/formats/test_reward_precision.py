"""Rewards of any numeric type become amounts, and are compared at the precision of that type."""

import random
from decimal import Decimal
from fractions import Fraction

import gymnasium
import numpy as np
import pytest

import doo
from doo.interpreter.formats.plain_data import FieldError, parse_reward
from doo.interpreter.formats.reward_precision import RewardMatcher, match_reward


class Score:
    def __float__(self):
        return 0.3


@pytest.mark.parametrize(
    "reward",
    [
        *(Score(), Fraction(3, 10), Decimal("0.3"), 0.3, float(np.float32(0.3))),
        *(np.float16(0.3), np.float32(0.3), np.longdouble(0.3), np.array(0.3, np.float32)),
    ],
    ids=lambda reward: type(reward).__name__,
)
def test_any_supports_float_is_a_reward(reward):
    assert parse_reward(reward) == 300_000_000


@pytest.mark.parametrize("reward", ["1", None, float("nan"), np.float32("inf"), np.zeros(2), 1j])
def test_other_values_are_refused(reward):
    with pytest.raises(FieldError, match=r"reward: .* is not a number"):
        parse_reward(reward)


def test_a_float32_matches_the_amounts_that_round_to_it():
    rng = random.Random(0)
    for _ in range(500):
        expected = rng.choice([-1, 1]) * rng.randrange(10**8, 10 ** rng.randint(9, 17))
        narrow = np.float32(expected / 10**9)
        assert match_reward(parse_reward(narrow), [expected]) == expected
        distant = narrow + 2 * np.spacing(narrow)
        assert match_reward(parse_reward(distant), [expected]) != expected


@pytest.mark.parametrize("reward", [1.0, 0.25, 0.1, 16_777_216])
def test_other_numbers_are_compared_exactly(reward):
    amount = parse_reward(reward)
    assert match_reward(amount, [amount - 1, amount + 1]) == amount


@pytest.mark.parametrize(
    ("first", "second", "is_match"),
    [
        (np.float32(0.123456789), 0.123456789, True),
        (0.123456789, np.float32(0.123456789), True),
        (np.float16(0.1234), np.float32(0.1234), True),
        (np.float32(0.123456789), 0.1234568, False),
        (0.12345679, 0.123456789, False),
    ],
)
def test_two_rewards_are_compared_at_the_lower_precision(first, second, is_match):
    matcher = RewardMatcher()
    known = matcher.match_amount(parse_reward(first), [])
    assert (matcher.match_amount(parse_reward(second), [known]) == known) is is_match


class ToggleEnv(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        self.lit = False
        return self.lit, {}

    def step(self, action):
        self.lit = not self.lit
        return self.lit, np.float32(0.123456789), False, False, {}


@pytest.mark.parametrize(
    ("rewards", "expected"), [("reward { 0.123456789 }", 0.123456789), ("", 0.12345679)]
)
def test_an_environment_may_give_float32_rewards(rewards, expected):
    domain = doo.load_text(f"class Lamp {{ lit: bool }}\naction Press\n{rewards}")
    learned = doo.learn(domain, env=ToggleEnv(), to_objects=lambda lit: {"Lamp": [[lit]]}, checks=5)
    assert doo.predict(learned.model, {"Lamp": [[False]]}, "Press").reward == expected
