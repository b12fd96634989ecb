"""Learning in external Gymnasium environments, and predicting from caller-supplied objects."""

import json
import re
import runpy
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import doo as toolkit
from doo.interpreter.rule_extraction.domain_text import format_learned_domain
from support.paths import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "gym_taxi.py"))
LINE = """
class Walker { x: int }
predicate AtLeft = exists w: Walker where w.x == 0
predicate NearEnd = exists w: Walker where w.x >= 5
action Back
action Forth
goal exists w: Walker where w.x == 8
"""


class Line(gymnasium.Env):
    action_space, observation_space = Discrete(2, start=5), Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return np.int64(0), {}

    def step(self, action):
        self.x = max(0, self.x + {5: -1, 6: 1}[action])
        return np.int64(self.x), np.float32(-0.1), self.x == 8, False, {}


def learn_line(text=LINE, env=None, to_objects=lambda x: {"Walker": np.array([[x]])}, **options):
    return toolkit.learn(
        toolkit.load_text(text), env=env or Line(), to_objects=to_objects, **options
    )


@cache
def learn_taxi():
    env = gymnasium.make("Taxi-v4")
    to_objects = EXAMPLE["create_observation_converter"](env.unwrapped)
    return toolkit.learn(EXAMPLE["DOMAIN"], env=env, to_objects=to_objects, seed=1), to_objects


def test_the_example_plays_all_300_starts_of_taxi_optimally(capsys):
    domain = toolkit.load(EXAMPLE["DOMAIN"])
    assert not domain.has_rules and not domain.has_rewards
    assert EXAMPLE["main"]() == 0
    out = capsys.readouterr().out
    assert "Optimal from 300 of 300 start states" in out and "0 wrong predictions" in out
    assert "  Taxi.x, Taxi.y <- Rel(s.dx), Rel(s.dy) if not Blocked(s) and Seen\n" in out


def test_model_and_extracted_domain_match_the_gymnasium_transition_table():
    learned, to_objects = learn_taxi()
    learned_domain = toolkit.load_text(format_learned_domain(learned.model))
    assert toolkit.plan(learned_domain)[0].status == "solved"
    env = gymnasium.make("Taxi-v4").unwrapped
    nonterminal_states = [s for s in env.P if len(set(list(env.decode(s))[2:])) == 2]
    assert len(nonterminal_states) == 400
    for number, state in enumerate(nonterminal_states):
        for action in (number % 4, 4 + number // 4 % 2):
            ((_, next_state, reward, terminated),) = env.P[state][action]
            rules = learned_domain if (number + action) % 3 else learned.model
            objects, predicted, ending = toolkit.predict(rules, to_objects(state), action)
            for name in ("Taxi", "Passenger"):
                assert objects[name] == [to_objects(next_state)[name]]
            assert (predicted, ending == "goal") == (reward, terminated)


def test_an_unobserved_transition_is_unknown():
    learned, to_objects = learn_taxi()
    assert toolkit.predict(learned.model, to_objects(1) | {"Stop": []}, "Pickup") is None


def test_a_stochastic_environment_is_refuted(tmp_path):
    env = gymnasium.make("Taxi-v4", is_rainy=True)
    with pytest.raises(toolkit.DooError, match=r"(?s)\(1\) Taxi-v4, step .*\(2\) Taxi-v4, step"):
        toolkit.learn(
            EXAMPLE["DOMAIN"], env=env, to_objects=learn_taxi()[1], record=tmp_path / "t.jsonl"
        )
    with pytest.raises(toolkit.DooError, match=r"(?s)\(1\) \S*t.jsonl:.*\(2\) \S*t.jsonl:"):
        toolkit.learn(EXAMPLE["DOMAIN"], traces=tmp_path / "t.jsonl")


def test_numpy_values_and_a_nonzero_action_space_start_are_accepted(tmp_path):
    model = learn_line(record=tmp_path / "t.jsonl").model
    (plan,) = toolkit.plan(model.domain, {"Walker": {"x": 1}}, model=model)
    assert (plan.actions, plan.reward) == (["Forth"] * 7, -0.7)
    assert json.loads((tmp_path / "t.jsonl").read_text().splitlines()[-1])["reward"] == -0.1


def test_actions_may_be_given_by_name():
    model = learn_line(actions={"Back": 6, "Forth": 5}).model
    assert toolkit.predict(model, {"Walker": [(1,)]}, "Back").objects == {"Walker": [{"x": 2}]}


def test_truncation_before_an_unknown_step_is_reported():
    learned = learn_line(env=gymnasium.wrappers.TimeLimit(Line(), 3))
    assert "truncates an episode" in learned.cut_short
    assert not learn_line().cut_short


def test_the_random_check_detects_a_missing_predicate():
    """Back is first taken at x = 0, so it is learned as a no-op."""
    text = LINE.replace("w.x == 0", "w.x == 20")
    assert learn_line(text, checks=0).steps < 20
    with pytest.raises(toolkit.DooError, match=r"wrong-prediction.*Back: Walker.x cannot explain"):
        learn_line(text)


class TimedLine(Line):
    """The objects omit the step count, on which the last step depends."""

    def __init__(self, get_final_reward):
        self.get_final_reward = get_final_reward

    def reset(self, **options):
        self.step_count = 0
        return super().reset(**options)

    def step(self, action):
        self.step_count += 1
        x, _, terminated, *rest = super().step(action)
        return x, self.get_final_reward(self.step_count) if terminated else 0, terminated, *rest


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "get_final_reward",
    [lambda count: 1 - count / 1000, lambda count: int(count == 8), lambda count: int(count < 20)],
    ids=["decay", "shortest path only", "deadline"],
)
def test_a_reward_that_depends_on_the_step_count_is_refuted(get_final_reward, seed):
    """Seven random steps cannot reach the goal, so only the planned revisits can detect this."""
    with pytest.raises(toolkit.DooError, match=r"(?s)objects omit.*pass learn_rewards=False"):
        learn_line(env=TimedLine(get_final_reward), checks=7, seed=seed)
    model = learn_line(env=TimedLine(get_final_reward), checks=7, learn_rewards=False).model
    assert toolkit.plan(model.domain, {"Walker": [[0]]}, model=model)[0].actions == ["Forth"] * 8


def test_a_check_that_stops_at_its_step_limit_is_reported():
    assert "stopped after 10 steps; increase checks=" in learn_line(checks=1).cut_short


def test_a_given_reward_is_checked_on_a_longer_path():
    with pytest.raises(toolkit.DooError, match=r"Forth earned 0, but .* gives 1"):
        learn_line(LINE + "reward { 1 if goal; 0 }", TimedLine(lambda n: int(n < 20)), checks=7)


def test_a_rare_effect_that_depends_on_the_step_count_is_refuted():
    class ClosingLine(TimedLine):
        def step(self, action):
            if self.x == 7 and self.step_count > 20:
                action = 5
            return super().step(action)

    text = LINE + "predicate Last = exists w: Walker where w.x == 7"
    with pytest.raises(toolkit.DooError, match=r"(?s)Forth: Walker.x cannot.*the effect is random"):
        learn_line(text, ClosingLine(lambda _: 0), checks=7)


def test_the_advice_for_a_wrong_given_reward_works():
    text = LINE + "reward { -1 }\n"
    with pytest.raises(toolkit.DooError, match="pass learn_rewards=True") as caught:
        learn_line(text, TimedLine(lambda _: 5))
    (block,) = re.findall(r"hypothesis any.*", str(caught.value))
    model = learn_line(text + block, TimedLine(lambda _: 5), learn_rewards=True).model
    assert toolkit.plan(model.domain, {"Walker": [[0]]}, model=model)[0].reward == 5


class OldReset(Line):
    def reset(self):
        return 0


class BareReset(Line):
    def reset(self, seed=None):
        return 0


class OldStep(Line):
    def step(self, action):
        return 0, -1, False, {}


class MultiDiscreteLine(Line):
    action_space = MultiDiscrete([2, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"env": MultiDiscreteLine()},
            r"has 2 actions, and the environment has MultiDiscrete.* actions=\{",
        ),
        ({"env": [Line()]}, r"env must be one Gymnasium environment.*\(list\)"),
        ({"env": Line}, "env must be one Gymnasium environment"),
        ({"env": "Taxi-v4"}, "env must be one Gymnasium environment"),
        ({"env": gymnasium.vector.SyncVectorEnv([Line])}, "must be a single environment"),
        ({"env": OldReset()}, "does not accept seed=.*old `gym`"),
        ({"env": BareReset()}, r"env.reset\(\) returned 0, but"),
        ({"env": OldStep()}, r"env.step\(\) returned \(0, -1, False, \{\}\), but"),
        ({"to_objects": {"Walker": []}}, "to_objects must be a function"),
        ({"to_objects": lambda x: x["x"]}, r"to_objects\(.*0.*\) raised IndexError"),
        ({"actions": [5, 6]}, "actions must be a dict"),
        ({"actions": {"Back": 5, "Forth": 7}}, r"actions\['Forth'\] must be in .*, not 7"),
        ({"text": LINE.replace("x == 8", "x == 7")}, "`terminated` is false, but `goal`"),
        ({"actions": {"Back": 5}}, "`actions` lacks Forth"),
        ({"actions": {"Bak": 5}}, "did you mean Back"),
        ({"to_objects": None}, "must be passed together"),
        ({"to_objects": lambda x: None}, r"to_objects\(...\): null is not objects by class"),
        (
            {"to_objects": lambda x: {"Walker": [{"x": x / 2}]}},
            r"step \d.*Walker\[0\].x: 0.5 is not",
        ),
        ({"to_objects": lambda x: {"Walker": [[x]] * (1 + x)}}, "number of objects from 1 to 2"),
        ({"text": LINE.replace("x == 8", "x == 9")}, "terminated, but neither `goal` nor"),
        ({"text": LINE + "reward { -1 }"}, r"earned -0.1, but .* gives -1"),
    ],
)
def test_an_environment_mismatch_error_names_its_cause(options, message):
    with pytest.raises(toolkit.DooError, match=message):
        learn_line(**options)


def test_predict_and_plan_accept_objects_under_the_true_rules():
    domain = toolkit.load("sokoban.doo")
    objects = {"Person": {"x": 1, "y": 1}, "Box": [(2, 1)], "Storage": [{"x": 3, "y": 1}]}
    after, reward, ending = toolkit.predict(domain, objects, "Move(East)")
    assert (after["Box"], after["Wall"], reward, ending) == ([{"x": 3, "y": 1}], [], 300, "goal")
    assert toolkit.plan(domain, objects)[0].actions == ["Move(East)"]
    with pytest.raises(toolkit.DooError, match=r"objects.Box\[0\].y: it is missing"):
        toolkit.plan(domain, objects | {"Box": {"x": 2}})
