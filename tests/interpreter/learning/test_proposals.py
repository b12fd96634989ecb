"""A proposed predicate is pasted as printed, and must then repair the hypothesis."""

import json
import re

import pytest

import doo

GRID = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Robot { x, y: int, armed: bool = false }
class Wall { x, y: int }
class Mat { x, y: int }
"""
RULES = """
action Move(d: Dir) { Robot.x, Robot.y <- Rel(d.dx), Rel(d.dy) if not exists Wall at me + d }
action Arm { Robot.armed <- Flip(1) if exists Mat at me }
reward { -5 on Move if exists r: Robot where r.armed; -1 }
legend { "#" = Wall; "@" = Robot; "_" = Mat }
train room {
  map \"""
    #####
    #  _#
    #@  #
    #####
  \"""
}
"""
ACTIONS = "action Move(d: Dir)\naction Arm\n"


def extract_pasted_text(message):
    pattern = r"^[ =]+((?:predicate \w+.* = |hypothesis .* \{ ).*)$"
    first_alternative = str(message).split("or else")[0]
    return "".join(f"{line}\n" for line in re.findall(pattern, first_alternative, re.MULTILINE))


@pytest.mark.parametrize(
    "blocks",
    ["", "hypothesis default { predicates none }\nhypothesis any: reward { predicates none }\n"],
)
def test_proposals_for_a_trace_lead_to_a_model_of_the_true_rules(blocks, tmp_path):
    truth, trace = doo.load_text(GRID + RULES), tmp_path / "steps.jsonl"
    doo.learn(truth, learn_rewards=True, record=trace)
    text = GRID + ACTIONS + blocks
    for _ in range(20):
        try:
            model = doo.learn(doo.load_text(text), traces=trace).model
            break
        except doo.DooError as error:
            pasted = extract_pasted_text(error)
            assert pasted, str(error)
            if replaced := re.search(r"^hypothesis [^{]*", pasted, re.MULTILINE):
                text = re.sub(rf"^{re.escape(replaced[0])}.*\n", "", text, flags=re.MULTILINE)
            text += pasted
    assert "predicate WallAhead(me: Robot, d: Dir) = exists Wall at me + d" in text
    first_step = [json.loads(line) for line in trace.read_text().splitlines()[1:3]]
    objects, action = first_step[0]["state"], next(r["action"] for r in first_step if "action" in r)
    assert doo.predict(model, objects, action) == doo.predict(truth, objects, action)


def test_a_reward_proposal_is_a_proposition(tmp_path):
    steps = [({"Robot": [[1, 1, armed]]}, -1 - armed) for armed in (0, 1)]
    records = [{"format": "doo-trace", "version": 1}]
    records += [{"state": s, "action": "Arm", "next": {}, "reward": r} for s, r in steps]
    trace = tmp_path / "steps.jsonl"
    trace.write_text("".join(json.dumps(record) + "\n" for record in records))
    with pytest.raises(doo.DooError) as caught:
        doo.learn(doo.load_text(GRID + ACTIONS), traces=trace)
    pasted = extract_pasted_text(caught.value)
    assert pasted == "predicate AnyRobotArmed = exists o: Robot where o.armed\n"
    model = doo.learn(doo.load_text(GRID + ACTIONS + pasted), traces=trace).model
    assert [doo.predict(model, state, "Arm").reward for state, _ in steps] == [-1, -2]


def test_the_blocks_from_validate_make_the_hypotheses_provably_sufficient():
    text = GRID + RULES + "hypothesis default { predicates none }\n"
    diagnostics = doo.validate(doo.load_text(text)).diagnostics
    assert {diagnostic.code for diagnostic in diagnostics} == {"missing-predicate"}
    domain = doo.load_text(text + extract_pasted_text("\n".join(map(str, diagnostics))))
    assert doo.validate(domain).diagnostics == []
    assert doo.learn(domain).wrong == 0


def test_validate_does_not_check_hypotheses_that_are_discovered():
    domain = doo.load_text(GRID + RULES + "hypothesis default { predicates discover }")
    (report,) = doo.validate(domain).reports
    assert (report.findings, report.answers["hypotheses"].verdict) == ((), "skipped")
