"""Lifted enum parameters: an observation of one instance of an action teaches the others."""

import pytest

import doo
from doo.interpreter.formats.model_files import ModelFileError, adapt_model
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.validation.audit import WrongModelError
from support.random_symmetric import generate_symmetric_domain
from support.soundness import Graph

GRID = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Robot { x, y: int }
class Wall { x, y: int }
predicate Blocked(me: Robot, d: Dir) = exists Wall at me + d
legend { "#" = Wall; "@" = Robot }
goal exists Robot at (3, 3)
train corridor { map \"""
  #####
  #@  #
  #####
\""" }
test room { map \"""
  #####
  #   #
  #@  #
  #####
\""" }
"""
MOVE = "action Move(d: Dir) { Robot.x, Robot.y <- Rel(d.dx), Rel(d.dy) if not Blocked(d) }\n"
ONE_WAY_MOVE = MOVE.replace("Blocked(d)", "Blocked(d) and d != West")
CLAIM = "hypothesis Move(d: Dir): Robot { predicates Blocked(d); effects Rel; lifted Dir }\n"
NO_CLAIM = CLAIM.replace("; lifted Dir", "")


def list_codes(text):
    return [finding.diagnostic.code for finding in doo.validate(doo.load_text(text)).findings]


def get_group_names(text, name):
    hypothesis = next(h for h in doo.load_text(text).hypotheses if str(h) == name)
    return [str(member) for member in hypothesis.lifting.group]


@pytest.mark.parametrize("seed", range(4))
def test_lifted_models_agree_with_the_reference_evaluator(seed):
    domain = doo.load_text(generate_symmetric_domain(seed, claims_lifting=seed % 2))
    learned = doo.learn(domain, learn_rewards=True, predictor=("exact", "paper")[seed // 2 % 2])
    assert not learned.wrong
    assert any(o.is_lifted for each in learned.model.effect_learners for o in each.observations)
    for name in ("small", "large"):
        assert Graph(domain, domain.get_problem(name)).list_known_steps(learned.model)


@pytest.mark.parametrize("block", ["", CLAIM])
def test_a_horizontal_corridor_teaches_vertical_moves(block):
    assert doo.learn(doo.load_text(GRID + MOVE + block)).tests[0].status == "solved"
    assert "untaught" not in list_codes(GRID + MOVE + block)


def test_a_block_without_the_claim_is_not_lifted():
    assert doo.learn(doo.load_text(GRID + MOVE + NO_CLAIM)).tests[0].status == "unknown"
    assert "untaught" in list_codes(GRID + MOVE + NO_CLAIM)


def test_only_instances_with_equal_rules_are_lifted_from_the_rules():
    assert get_group_names(GRID + ONE_WAY_MOVE, "Move(East): Robot.x") == [
        "Move(North): Robot.y",
        "Move(East): Robot.x",
        "Move(South): Robot.y",
    ]


def test_validate_reports_a_false_claim():
    assert "not-lifted" in list_codes(GRID + ONE_WAY_MOVE + CLAIM)
    assert "not-lifted" in list_codes(generate_symmetric_domain(0, True, has_exception=True))
    assert "not-lifted" not in list_codes(GRID + ONE_WAY_MOVE + NO_CLAIM)


def test_a_refutation_names_the_claim(tmp_path):
    trace = tmp_path / "steps.jsonl"
    doo.learn(doo.load_text(GRID + ONE_WAY_MOVE + NO_CLAIM), record=trace)
    with pytest.raises(RefutedError, match="`lifted Dir` may be the cause"):
        doo.learn(doo.load_text(GRID + "action Move(d: Dir)\n" + CLAIM), traces=[trace])
    with pytest.raises(RefutedError, match="taken from the rules, may be the cause"):
        doo.learn(doo.load_text(GRID + MOVE), traces=[trace])


def test_the_audit_rejects_a_false_claim_that_training_did_not_refute():
    with pytest.raises(WrongModelError, match="`lifted Dir` may be the cause"):
        doo.learn(doo.load_text(GRID + ONE_WAY_MOVE.replace("West", "North") + CLAIM))


def test_a_model_keeps_its_lifted_observations_and_needs_the_claim(tmp_path):
    domain = doo.load_text(GRID + MOVE + CLAIM)
    doo.learn(domain, out=tmp_path / "model.json")
    model = doo.load_model(tmp_path / "model.json")
    assert model.is_complete()
    with pytest.raises(ModelFileError, match="no longer lifted"):
        adapt_model(model, doo.load_text(GRID + MOVE + NO_CLAIM))


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("Move(d: Dir) { lifted d }", "write `lifted Dir`"),
        ("Move(North) { lifted Dir }", "covers no actions that differ"),
        ("Move { lifted Dir; lifted Dir }", "`lifted`"),
        ("Move(d: Dir): Robot { predicates Blocked(d), Blocked(North); lifted Dir }", "1 and 2"),
    ],
)
def test_an_invalid_claim_is_reported(block, message):
    with pytest.raises(doo.DooError, match=message):
        doo.load_text(f"{GRID}{MOVE}hypothesis {block}\n")


def test_lifted_is_not_a_reserved_name():
    text = (GRID + MOVE + CLAIM).replace("Blocked", "lifted").replace("Dir", "Way")
    assert len(get_group_names(text, "Move(East): Robot.x")) == 4
