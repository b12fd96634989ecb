"""Predicate discovery, checked against the reference evaluator and against brute force."""

import json
import pickle
from itertools import combinations
from random import Random

import pytest

import doo
from doo.interpreter.learning.discovery.candidates import Candidate, Term
from doo.interpreter.learning.discovery.coverage import Coverage
from doo.interpreter.learning.discovery.errors import UnexplainedStepsError
from doo.interpreter.learning.discovery.hitting_set import find_min_hitting_set
from doo.interpreter.learning.discovery.learner import DiscoveryLearner
from doo.interpreter.learning.discovery.selection import ConflictSelector
from doo.interpreter.validation.audit import WrongModelError
from support.random_discoverable import count_mispredictions, run_trial

ROOM = """
enum Dir(dx, dy) { Up(0, 1), Right(1, 0), Down(0, -1), Left(-1, 0) }
class Mouse { x, y: int }
class Wall { x, y: int }
problem room(n in 3..6) {
  Wall(x = i, y = j * (n + 1)) for i in 0..n + 1, j in 0..1
  Wall(x = i * (n + 1), y = j) for i in 0..1, j in 1..n
  place Mouse, Wall on empty
}
train room(3)
"""
RUN = "action Run(d: Dir) { Mouse.x, Mouse.y <- Rel(d.dx), Rel(d.dy) if not exists Wall at me + d }"
COUNTER = "class Counter { n: int = 0 }\ntrain start { Counter }\n"


def discover_text(text, **options):
    return doo.learn(doo.load_text(text), discover=True, **options)


def write_counter_trace(path, steps):
    records = [{"format": "doo-trace", "version": 1}] + [
        {"state": {"Counter": [[old]]}, "action": "Step", "next": {"Counter": [[new]]}} | extra
        for old, new, extra in steps
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def predict_counter(model, value, action="Step"):
    return doo.predict(model, {"Counter": [[value]]}, action).objects["Counter"][0]["n"]


def test_hitting_sets_have_the_minimum_weight():
    for seed in range(150):
        rng = Random(seed)
        weights = sorted(rng.randint(3, 9) for _ in range(8))
        masks = [rng.getrandbits(8) & rng.getrandbits(8) or 1 for _ in range(rng.randrange(12))]
        totals = {
            selected: sum(weight for i, weight in enumerate(weights) if selected >> i & 1)
            for selected in range(256)
            if all(selected & mask for mask in masks)
        }
        minimum = min(totals.values())
        assert totals[find_min_hitting_set(masks, weights, 100)] == minimum
        assert find_min_hitting_set(masks, weights, minimum - 1) is None


def test_incremental_selection_matches_brute_force():
    for seed in range(40):
        rng, selector = Random(seed), ConflictSelector([1] * 6)
        true_mask, labels = rng.getrandbits(6), [rng.choice([1, 2, 4]) for _ in range(64)]
        for signature in rng.sample(range(64), 20):
            selector.samples[signature, labels[signature & true_mask]] = None
            differences = [a ^ b for (a, x), (b, y) in combinations(selector.samples, 2) if x != y]
            sufficient = [mask for mask in range(64) if all(mask & each for each in differences)]
            selected = selector.select_candidates(6)
            assert selected in sufficient
            assert selected.bit_count() == min(map(int.bit_count, sufficient))


def test_a_rule_is_shared_across_directions_and_transfers():
    domain = doo.load_text(ROOM + RUN)
    result = doo.learn(domain, discover=True)
    text = result.model.discovery.text
    assert "predicate WallAhead(me: Mouse, d: Dir) = exists Wall at me + d\n" in text
    assert "hypothesis Run(d: Dir): Mouse.x, Mouse.y { predicates WallAhead(d);" in text
    assert (result.wrong, result.audit.verdict) == (1, "proved")
    assert count_mispredictions(domain, result.model, "room(6)", 200) == (0, 0)


def test_directions_with_different_rules_are_learned_separately():
    rule = "Rel(d.dx), Rel(d.dy) if not (exists Wall at me + d)"
    rule += " and (d != Down or exists Wall at me + Left)"
    domain = doo.load_text(f"{ROOM}action Run(d: Dir) {{ Mouse.x, Mouse.y <- {rule} }}")
    model = doo.learn(domain, discover=True).model
    assert "hypothesis Run(Down): Mouse.y" in model.discovery.text
    assert count_mispredictions(domain, model, "room(6)", 200) == (0, 0)


def test_rewards_are_discovered_with_a_quantified_test():
    rewards = "\nreward { -5 on Run(d: Dir) if exists m: Mouse where exists Wall at m + d; -1 }"
    model = discover_text(ROOM + RUN + rewards, learn_rewards=True).model
    objects = {"Mouse": [(20, 20)], "Wall": [(21, 20)]}
    assert [doo.predict(model, objects, f"Run({d})").reward for d in ("Right", "Up")] == [-5, -1]


def test_discovery_follows_the_trace_and_not_the_rules_or_hypotheses(tmp_path):
    text = COUNTER + "action Step { Counter.n <- Rel(1) }\nhypothesis default { effects Rel(0..1) }"
    trace = write_counter_trace(tmp_path / "steps.jsonl", [(3, 2, {}), (8, 7, {})])
    with pytest.raises(WrongModelError, match="predicts 0 -> -1, and the rules give 0 -> 1"):
        discover_text(text, traces=trace)


def test_predicted_trace_steps_constrain_a_later_selection(tmp_path):
    """The threshold is in the extended language, and only the predicted steps locate it."""
    steps = [(n, n + 1, {}) for n in range(1, 30)] * 5 + [(n, n, {}) for n in (50, 40, 30)]
    trace = write_counter_trace(tmp_path / "steps.jsonl", steps)
    result = discover_text(COUNTER + "action Step", traces=trace)
    assert [predict_counter(result.model, n) for n in (-7, 29, 30, 99)] == [-6, 30, 30, 99]
    assert result.steps == len(steps)


@pytest.mark.parametrize(
    ("declaration", "steps", "expected"),
    [
        ("", [(1, 6), (20, 25)], {100: 105}),
        ("", [(1, 7), (20, 7)], {100: 7}),
        ("effect Set(i in 2..2) on v: int = i * v", [(3, 6), (4, 8)], {100: 200}),
        ("effect Set(i in 2..2) on v: int = i * v", [(3, 7), (4, 7)], {100: 7}),
        (
            "predicate Odd(me: Counter) = me.n % 2 == 1",
            [(n, n + n % 2) for n in range(9)],
            {100: 100, 101: 102},
        ),
    ],
    ids=["increment", "constant", "declared effect", "redefined Set", "declared predicate"],
)
def test_effects_and_declarations_generalize(tmp_path, declaration, steps, expected):
    trace = write_counter_trace(tmp_path / "steps.jsonl", [(*step, {}) for step in steps])
    model = discover_text(f"{COUNTER}action Step\n{declaration}", traces=trace).model
    assert {value: predict_counter(model, value) for value in expected} == expected


def test_an_unobserved_action_is_unknown(tmp_path):
    trace = write_counter_trace(tmp_path / "steps.jsonl", [(0, 1, {})])
    model = discover_text(COUNTER + "action Step\naction Other", traces=trace).model
    assert doo.predict(model, {"Counter": [[0]]}, "Other") is None


def test_a_declared_reward_is_checked(tmp_path):
    trace = write_counter_trace(tmp_path / "steps.jsonl", [(0, 1, {"reward": 4})])
    with pytest.raises(doo.DooError, match="Step earned 4, but <text> gives 3"):
        discover_text(COUNTER + "action Step\nreward { 3 }", traces=trace)


def test_two_outcomes_of_one_step_are_reported_and_leave_the_agent_usable():
    agent = doo.Agent(doo.load_text(COUNTER + "action Step"), discover=True)
    agent.observe_transition({"Counter": [[4]]}, "Step", {"Counter": [[5]]}, -1, False)
    with pytest.raises(UnexplainedStepsError) as caught:
        agent.observe_transition({"Counter": [[4]]}, "Step", {"Counter": [[3]]}, -1, False)
    message = str(pickle.loads(pickle.dumps(caught.value)))
    assert "no candidate predicate explains these steps of Step: Counter.n" in message
    assert "n = 4 -> 5" in message and "n = 4 -> 3" in message and "two outcomes" in message
    assert predict_counter(agent.model, 4) == 5


def test_an_effect_needs_a_heading_and_a_second_condition():
    domain = doo.load_text("""
        enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
        class Turret { x, y: int, facing: Dir = North, loaded: bool = false }
        class Target { x, y: int, hit: bool = false }
        action Rotate { Turret.facing <- Turn(1) }
        action Load { Turret.loaded <- Flip(1) }
        action Fire {
          Target.hit <- Flip(1) if exists t: Turret where t + t.facing == me and t.loaded
        }
        problem yard(n in 2..3) { place Turret, n Target on (1..n, 1..n) }
        train yard(2)
    """)
    model = doo.learn(domain, discover=True).model
    assert count_mispredictions(domain, model, "yard(3)", 400) == (0, 0)


def test_an_environment_teaches_the_same_rule():
    simulated, names = doo.load_text(ROOM + RUN), doo.load_text(ROOM + "action Run(d: Dir)")
    env = doo.make_env(simulated, problem="room(3)")
    result = doo.learn(
        names, discover=True, env=env, to_objects=lambda _: env.unwrapped.objects(), checks=20
    )
    assert count_mispredictions(simulated, result.model, "room(6)", 200) == (0, 0)


def test_discovery_does_not_resume_from_a_strict_model():
    domain = doo.load_text(ROOM + RUN)
    with pytest.raises(doo.DooError, match="was learned with given predicates"):
        doo.learn(domain, model=doo.learn(domain).model, discover=True)


def test_a_random_domain_is_discovered():
    assert run_trial(0) == "passed"


def test_a_relational_domain_is_refused():
    with pytest.raises(doo.DooError, match="predicate discovery does not support <text>"):
        DiscoveryLearner(doo.load_text("class Node { next: Node? = none }\naction Step"))


def test_a_case_with_two_false_attributes_is_explored():
    """`armed` false and `fired` false each occur without the other in the cell that fires."""
    candidates = [Candidate(Term(name, name, (name,)), "Trap") for name in ("armed", "fired")]
    coverage = Coverage(candidates, action_count=1)
    coverage.set_masks([0], "single", is_mutable=True)
    for signature in 0b01, 0b10:
        coverage.add_signature(signature)
    assert coverage.compute_novelty(0b00, 0) > 0
    assert coverage.compute_novelty(0b01, 0) == 0
