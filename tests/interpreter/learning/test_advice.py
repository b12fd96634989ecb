"""The advice of a refutation is applied as printed, and must then let learning succeed."""

import json
import pickle
import re

import gymnasium
import pytest

import doo

CLIFF = """
class Walker { x, y: int }
enum Dir(dx, dy) { Up(0, -1), Right(1, 0), Down(0, 1), Left(-1, 0) }
predicate Edge(d: Dir) = exists w: Walker where not (0 <= w.x + d.dx < 12 and 0 <= w.y + d.dy < 4)
predicate Cliff(d: Dir) = exists w: Walker where w.y + d.dy == 3 and 0 < w.x + d.dx < 11
action Move(d: Dir)
goal exists w: Walker where w.x == 11 and w.y == 3
"""
COUNTER = """
class Counter { n: int }
predicate High = exists c: Counter where c.n >= 5
predicate Odd = exists c: Counter where c.n % 2 == 1
action Up
"""


def get_advised_lines(error):
    return re.findall(r"^ +((?:hypothesis|effect) .*)$", str(error), re.MULTILINE)


def test_cliff_walking_is_learned_after_applying_the_advice():
    def learn_cliff(text):
        return doo.learn(
            doo.load_text(text),
            env=gymnasium.make("CliffWalking-v1"),
            to_objects=lambda square: {"Walker": [(square % 12, square // 12)]},
            checks=100,
        )

    with pytest.raises(doo.DooError) as caught:
        learn_cliff(CLIFF)
    (block,) = get_advised_lines(caught.value)
    assert block == "hypothesis Move(Down): Walker.x { effects Rel or Set(0) }"
    model = learn_cliff(CLIFF + block).model
    (plan,) = doo.plan(model.domain, {"Walker": [(0, 3)]}, model=model)
    assert (plan.length, plan.reward) == (13, -13)
    fall = doo.predict(model, {"Walker": [(7, 2)]}, "Move(Down)")
    assert (fall.objects, fall.reward) == ({"Walker": [{"x": 0, "y": 3}]}, -100)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("block", "steps", "cause"),
    [
        ("", [(0, 3, 0), (2, 5, 0)], "an effect is missing"),
        ("", [(0, 1, 0), (2, 3, 0), (6, 0, 0), (8, 0, 0)], "effects Rel or Set(0) }"),
        ("Up: Counter.n { effects Rel }", [(0, 1, 0), (6, 0, 0)], "Odd; effects Rel or Set(0) }"),
        ("Up: Counter.n { predicates Odd; effects Rel }", [(0, 1, 0), (6, 6, 0)], "omits High;"),
        (
            "Up: Counter.n { effects Rel; entries 1 }",
            [(0, 1, 0), (1, 2, 0)],
            "`entries 1` is too low",
        ),
        ("any { effects Rel conjunctive 1 }", [(0, 1, 0), (1, 1, 0), (7, 8, 0)], "conjunctive"),
        ("Up: reward { rewards 0, 1 }", [(0, 1, 0), (1, 2, 7)], "not among the listed values"),
        ("Up: reward { predicates none }", [(0, 1, 0), (6, 7, 7)], "omits High;"),
        ("Up: reward { predicates High }", [(0, 1, 0), (1, 2, 7)], "omits Odd;"),
    ],
)
def test_the_advised_block_explains_the_trace(tmp_path, block, steps, cause):
    records = [{"format": "doo-trace", "version": 1}] + [
        {"state": {"Counter": [[old]]}, "action": "Up", "next": {"Counter": [[new]]}, "reward": r}
        for old, new, r in steps
    ]
    trace = tmp_path / "steps.jsonl"
    trace.write_text("".join(json.dumps(record) + "\n" for record in records))
    text, messages = COUNTER + (block and f"hypothesis {block}"), []
    for _ in range(4):  # a later step may refute the first advice
        try:
            model = doo.learn(doo.load_text(text), traces=trace).model
            break
        except doo.DooError as error:
            messages.append(str(error))
            declarations = re.findall(r"^effect .*$", text, re.MULTILINE)
            text = "\n".join(dict.fromkeys([COUNTER, *declarations, *get_advised_lines(error)]))
    assert cause in messages[0] and len(messages) <= 2
    for old, new, reward in steps:
        prediction = doo.predict(model, {"Counter": [[old]]}, "Up")
        assert (prediction.objects, prediction.reward) == ({"Counter": [{"n": new}]}, reward)
