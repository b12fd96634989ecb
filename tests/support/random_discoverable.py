"""Seeded random domains that declare no predicate, with conditions in the candidate language.

Run this module with a range of seeds to count the outcomes of discovery.
"""

import sys
from collections import Counter
from random import Random

import doo
from doo.interpreter.learning.discovery.errors import UnexplainedStepsError
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.validation.audit import WrongModelError
from support import reference

GRID_SCHEMA = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
enum Hue { Red, Blue }
class Bot { x, y: int, hue: Hue }
class Wall { x, y: int }
class Pad { x, y: int, hue: Hue, lit: bool }
problem room(n in 3..4) {
  Wall(x = i, y = j * (n + 1)) for i in 1..n, j in 0..1
  Wall(x = i * (n + 1), y = j) for i in 0..1, j in 1..n
  place Bot(hue = random(Hue)),
    (n - 1) Pad(hue = random(Hue), lit = random(bool)) on (1..n, 1..n)
}
train room(3)
problem large { use room(4) }
"""
PANEL_SCHEMA = """
enum Mode { Low, Middle, High }
class Dial { n: 0..3, mode: Mode }
class Lamp { n: 0..3, on, armed: bool }
problem panel(k in 2..4) {
  Dial(n = random(0..3), mode = random(Mode))
  Lamp(n = random(0..3), on = random(bool), armed = random(bool)) for i in 1..k
}
train panel(2)
train panel(3)
problem large { use panel(4) }
"""
PAD_FILTERS = ["", "o.lit", "not o.lit", "o.hue == Red", "o.hue == me.hue", "o.hue != me.hue"]
PAD_PROPOSITIONS = ["exists o: Pad where o.lit", "exists o: Bot where exists Pad at o"]
PANEL_PROPOSITIONS = [
    "exists o: Lamp where o.on",
    "exists o: Lamp where not o.armed",
    "exists o: Dial where o.mode == High",
    "exists o: Dial where o.n == 0",
]
DIAL_ATOMS = ["me.mode == Low", "me.n == 3", "me.n >= 2", "exists o: Lamp where o.n == me.n"]
LAMP_ATOMS = ["me.on", "me.armed", "me.n == 1", "exists o: Dial where o.n == me.n"]


def generate_domain(seed):
    rng = Random(seed)
    return (generate_grid_domain if seed % 2 else generate_panel_domain)(rng)


def sample_condition(rng, atoms, max_size=3):
    """A conjunction or a disjunction of literals."""
    literals = [
        f"{rng.choice(['', '', 'not '])}({atom})"
        for atom in rng.sample(atoms, rng.randint(1, max_size))
    ]
    return f"({rng.choice([' and ', ' and ', ' or ']).join(literals)})"


def generate_grid_domain(rng):
    def sample_pad_test(square):
        condition = rng.choice(PAD_FILTERS)
        return f"exists o: Pad at {square}" + f" where {condition}" * bool(condition)

    bot_atoms = ["me.hue == Red", sample_pad_test("me"), *PAD_PROPOSITIONS]
    pad_atoms = ["me.lit", "me.hue == Blue", "exists Bot at me", *PAD_PROPOSITIONS]
    pad_atoms += ["exists o: Bot where o.hue == me.hue", "exists Bot at me + (0, 1)"]
    obstacles = [sample_pad_test(square) for square in ("me + d", "me + 2 * d", "me - d")]
    blocked = f"({rng.choice(obstacles)})"
    if rng.random() < 0.5:
        blocked += f" and {sample_condition(rng, bot_atoms, 1)}"
    pad_rule = rng.choice(["lit <- Flip(1)", "lit <- Set(true)", "hue <- Turn(1)"])
    move_rule = rng.choice(["", "Pad.lit <- Flip(1) if exists Bot at me - d"])
    return f"""{GRID_SCHEMA}
action Move(d: Dir) {{
  Bot.x, Bot.y <- Rel(d.dx), Rel(d.dy) if not (exists Wall at me + d) and not ({blocked})
  {move_rule}
}}
action Paint {{ Bot.hue <- Turn(1) if {sample_condition(rng, bot_atoms, 2)} }}
action Press {{ Pad.{pad_rule} if {sample_condition(rng, pad_atoms)} }}
"""


def generate_panel_domain(rng):
    dial_atoms, lamp_atoms = DIAL_ATOMS + PANEL_PROPOSITIONS, LAMP_ATOMS + PANEL_PROPOSITIONS
    mode_effect = rng.choice(["Set(m)", "Turn(1)"])
    on_effect, armed_effect = (rng.choice(["Flip(1)", "Set(true)", "Set(false)"]) for _ in "12")
    return f"""{PANEL_SCHEMA}
action Up {{ Dial.n <- Rel(1) if me.n < 3 }}
action Down {{ Dial.n <- Rel(-1) if me.n > 0 and {sample_condition(rng, dial_atoms, 1)} }}
action Select(m: Mode) {{ Dial.mode <- {mode_effect} if {sample_condition(rng, dial_atoms, 2)} }}
action Toggle {{ Lamp.on <- {on_effect} if {sample_condition(rng, lamp_atoms)} }}
action Arm {{ Lamp.armed <- {armed_effect} if {sample_condition(rng, lamp_atoms, 2)} }}
"""


def count_mispredictions(domain, model, problem_name, step_count):
    """The wrong and the unknown steps of random walks, by the reference evaluator."""
    rng, counts, transition_model = Random(0), Counter(), model.build_transition_model()
    for index in range(step_count):
        if index % 20 == 0:
            objects = domain.get_problem(problem_name).sample_objects(rng)
        action, simulator = rng.choice(domain.actions), Simulator(transition_model, objects)
        objects = reference.step(domain, objects, action)[0]
        if simulator.step(model.domain.actions[action.index]) is None:
            counts["unknown"] += 1
        else:
            counts["wrong"] += simulator.state.get_objects() != objects
    return counts["wrong"], counts["unknown"]


def run_trial(seed):
    domain = doo.load_text(generate_domain(seed))
    try:
        model = doo.learn(domain, discover=True, seed=seed).model
    except WrongModelError:
        return "failed the audit"
    except UnexplainedStepsError:
        return "unexplained"
    training_problem = [problem for problem in domain.problems if problem.role == "train"][-1]
    if count_mispredictions(domain, model, training_problem.name, 100)[0]:
        return "wrong, but passed the audit"
    is_wrong = count_mispredictions(domain, model, "large", 100)[0]
    return "passed, but wrong in a larger problem" if is_wrong else "passed"


if __name__ == "__main__":
    totals = Counter()
    for trial_seed in range(*map(int, sys.argv[1:])):
        totals[outcome := run_trial(trial_seed)] += 1
        if outcome != "passed":
            print(trial_seed, outcome, flush=True)
    print(dict(totals))
