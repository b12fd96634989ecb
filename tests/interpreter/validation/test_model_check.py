"""A model that the file's rules contradict is reported, and supports no claim."""

import json
from functools import partial

import pytest

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.support.errors import UsageError
from doo.interpreter.api.export import export_pddl
from doo.interpreter.api.inputs import check_model
from doo.interpreter.learning.effect_learner import Observation
from doo.interpreter.validation import model_check

DOMAIN = """
class Cart { mile: 0..9 = 0, powered: bool = false, turbo: bool = false }
predicate Powered(me: Cart) = me.powered
predicate Turbo(me: Cart) = me.turbo
predicate Near(me: Cart) = me.mile < 6
action Drive { Cart.mile <- Rel(1) if Near and (Powered or Turbo) }
goal exists c: Cart where c.mile == 3
hypothesis Drive: Cart.mile { predicates Powered, Near }
train idle { Cart }
train moving { Cart(powered = true) }
problem boosted { Cart(turbo = true) }
"""


@pytest.fixture
def load_text(tmp_path):
    def load_domain(text):
        path = tmp_path / f"cart{len(list(tmp_path.iterdir()))}.doo"
        path.write_text(text)
        return doo.load(path)

    return load_domain


def test_a_wrong_model_cannot_call_a_problem_unsolvable(load_text):
    domain = load_text(DOMAIN)
    model, problem = doo.learn(domain).model, domain.get_problem("boosted")
    assert doo.plan(domain, problem)[0].length == 3
    assert doo.plan(domain, "moving", model=model)[0].length == 3
    assert doo.plan(domain, "idle", model=model)[0].status == "unsolvable"
    expected = r"(?s)boosted: Drive; .*predicts 0 -> 0, and the rules give 0 -> 1.*lacks Turbo"
    with pytest.raises(doo.DooError, match=expected):
        doo.plan(domain, problem, model=model)
    with pytest.raises(doo.DooError, match=expected):
        export_pddl(domain, problem.build_objects(lambda _: 0), "boosted", model)
    with pytest.raises(doo.DooError, match="wrong about step 1 of the plan, Drive"):
        check_model(model, [problem], actions=domain.actions)


def test_a_mismatch_beyond_the_audit_budget_is_found_by_planning(load_text, monkeypatch):
    monkeypatch.setattr(model_check, "PLAN_AUDIT_BUDGET", 1)
    text = DOMAIN.replace("= me.turbo", "= me.turbo and me.mile == 2")
    domain = load_text(text.replace("= me.powered", "= me.powered or me.turbo and me.mile < 2"))
    with pytest.raises(doo.DooError, match="wrong about step 3 of the plan, Drive"):
        doo.plan(domain, "boosted", model=doo.learn(domain).model)


@pytest.mark.parametrize("budget", [1, 1000])
def test_a_model_learned_before_the_rules_were_edited_is_wrong(load_text, monkeypatch, budget):
    monkeypatch.setattr(model_check, "PLAN_AUDIT_BUDGET", budget)
    model = doo.learn(load_text(DOMAIN)).model
    edited = load_text(DOMAIN.replace("Near and (Powered or Turbo)", "Near"))
    with pytest.raises(doo.DooError, match=r"(?s)wrong about Drive.*learn it again"):
        doo.plan(edited, "idle", model=model)


@pytest.mark.parametrize(
    "arguments",
    [
        {"seed": "1"},
        {"time_limit": float("nan")},
        {"memory_limit": -1},
        {"jobs": 0},
        {"problem": 3},
        {"levels": 3},
        {"level": 1.5},
        {"model": {}},
    ],
)
def test_plan_names_an_invalid_argument(arguments):
    with pytest.raises(UsageError, match=f"^{next(iter(arguments))} must be"):
        doo.plan("taxi", **arguments)


def test_a_true_reward_observed_in_a_goal_state_is_not_stale(load_text):
    domain = load_text(f"{DOMAIN}action Wait {{ }}\nreward {{\n20 if goal\n-1\n}}")
    model = doo.learn(domain, learn_rewards=True).model.copy_for_training()
    learner = model.reward_learners[-1]
    goal_bit = 1 << [feature.name for feature in learner.hypothesis.features].index("goal")
    assert learner.add_observation(Observation(goal_bit, 0, 20 * REWARD_UNIT))
    assert not model_check.verify_model(model, [])


RULELESS_DOMAIN = """
class Lamp { lit: bool = false }
action Press
goal exists l: Lamp where l.lit
hypothesis Press: reward { predicates goal }
test dark { Lamp }
"""


@pytest.fixture
def trace_path(tmp_path):
    records = [
        {"format": "doo-trace", "version": 1},
        {"state": {"Lamp": [[False]]}, "action": "Press", "next": {"Lamp": [[True]]}, "reward": 4},
    ]
    path = tmp_path / "press.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("original_rewards", ["", "reward { 4 }"])
def test_learned_rewards_are_checked_against_a_domain_without_rules(
    load_text, tmp_path, trace_path, original_rewards, is_saved
):
    original, path = load_text(RULELESS_DOMAIN + original_rewards), tmp_path / "model.json"
    model = doo.learn(original, traces=trace_path, learn_rewards=True, out=path).model
    model = path if is_saved else model
    consistent = load_text(RULELESS_DOMAIN + "reward { 4 if goal; 0 }")
    assert doo.plan(consistent, model=model)[0].reward == 4
    edited = load_text(RULELESS_DOMAIN + "reward { 9 if goal; 4 }")
    expected = r"(?s)wrong about Press: reward.*press.jsonl:2.*observed 4"
    for function in doo.plan, doo.make_env, partial(doo.learn, traces=trace_path):
        with pytest.raises(doo.DooError, match=expected):
            function(edited, model=model)


def test_rewards_learned_to_override_the_declared_ones_are_accepted(
    load_text, tmp_path, trace_path
):
    text, path = RULELESS_DOMAIN + "reward { 9 }", tmp_path / "model.json"
    doo.learn(load_text(text), traces=trace_path, learn_rewards=True, out=path)
    assert doo.plan(load_text(text + "  # edited"), model=path)[0].reward == 4


def test_learn_rewards_false_omits_stale_rewards_in_a_domain_with_rules(load_text):
    model = doo.learn(load_text(DOMAIN), learn_rewards=True).model
    edited = load_text(DOMAIN + "reward { -2 }")
    resumed = doo.learn(edited, model=model, learn_rewards=False)
    assert resumed.steps == 0 and model.learns_rewards
    assert doo.plan(edited, "moving", model=resumed.model)[0].reward == -6
