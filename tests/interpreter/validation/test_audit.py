from pathlib import Path

import pytest

import doo as api
from doo.interpreter.validation import reachability
from doo.interpreter.validation.audit import WrongModelError, audit_model

# The hypothesis omits the predicate Stuck, which is false throughout the plan for `field`.
MUD = """
class Walker { x: int = 0 }
class Mud { x: int }
predicate Stuck(me: Walker) = exists m: Mud where m.x == me.x
action Back { Walker.x <- Rel(-1) if not Stuck }
action Forth { Walker.x <- Rel(1) }
goal exists w: Walker where w.x == 2
terminal exists w: Walker where w.x == -9
hypothesis Back: Walker.x { predicates none }
train yard { Walker, Mud(x = 50) }
"""
FIELD = "test field { Walker, Mud(x = -3) }"


def test_a_model_that_is_wrong_only_off_the_test_plan_is_not_saved(doo):
    Path("mud.doo").write_text(MUD + FIELD)
    status, _, err = doo("learn", "mud.doo", "--out", "mud.json")
    assert status == 1 and not Path("mud.json").exists()
    assert "error[wrong-model]" in err and "field: Back x4" in err
    assert "predicts -3 -> -4, and the rules give -3 -> -3" in err
    assert "lacks the predicate Stuck" in err


def test_a_misprediction_in_an_unvisited_training_state_is_detected():
    with pytest.raises(WrongModelError, match="yard: Back x7"):
        api.learn(api.load_text(MUD.replace("x = 50", "x = -6")))


def test_a_proof_by_exploration_states_its_scope(doo):
    Path("mud.doo").write_text(MUD)
    status, out, _ = doo("learn", "mud.doo")
    assert status == 0 and "Proved for these problems" in out and "lacks Stuck" in out


def test_an_exhausted_budget_is_reported():
    domain = api.load_text(MUD.replace("-9", "-900") + FIELD.replace("test", "problem"))
    model = api.learn(domain).model
    result = audit_model(model, [domain.get_problem("yard")], budget=100)
    assert (
        result.verdict == "held" and result.text.startswith("Not proved") and "yard" in result.text
    )
    assert audit_model(model, [domain.get_problem("yard")]).verdict == "explored"


def test_stale_observations_are_rejected():
    text = MUD.replace("predicates none", "predicates Stuck")
    model = api.learn(api.load_text(text)).model
    changed = api.load_text(text.replace("Walker.x <- Rel(1)", "Walker.x <- Rel(-1)"))
    with pytest.raises(WrongModelError, match="Forth: Walker"):
        api.learn(changed, model=model)


@pytest.mark.parametrize("name", ["taxi", "sokoban"])
def test_a_realizable_hypothesis_space_needs_no_exploration(name, monkeypatch):
    monkeypatch.delattr(reachability, "explore_problems")
    assert api.learn(name, learn_rewards=True).audit.verdict == "proved"
