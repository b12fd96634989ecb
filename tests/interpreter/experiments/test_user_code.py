"""Experiments with users' own agents and with external environments."""

import sys

import gymnasium
import pytest

import doo

CORRIDOR = """
class Robot { x: 0..3 }
predicate AtStart(me: Robot) = me.x == 0
action Left { Robot.x <- Rel(-1) if not AtStart }
action Right { Robot.x <- Rel(1) }
goal exists r: Robot where r.x == 3
train corridor { Robot(x = 0) }
"""
LAKE = """
class Walker { x: int }
predicate AtStart(me: Walker) = me.x == 0
action Left
action Right
goal exists w: Walker where w.x == 3
reward { 0 if goal; -1 }
"""
MODULE = """
import gymnasium

class Constant:
    def __init__(self, domain, seed, action):
        self.action = action
    def select_action(self, objects):
        return self.action
    def observe_transition(self, objects, action, next_objects, reward, terminated):
        pass

def make_lake(row):
    env = gymnasium.make("FrozenLake-v1", desc=[row], is_slippery=False)
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward - 1)

def to_objects(square):
    return {"Walker": {"x": square}}
"""
AGENT = (
    '[[agent]]\nname = "{0}"\nfactory = "user_module:Constant"\noptions = {{ action = "{0}" }}\n'
)
ENVIRONMENT = """
env = "user_module:make_lake"
env_options = { row = "SFFG" }
to_objects = "user_module:to_objects"
actions = { Left = 0, Right = 2 }
"""


@pytest.fixture
def run_file(tmp_path):
    for name, text in {
        "corridor.doo": CORRIDOR,
        "lake.doo": LAKE,
        "user_module.py": MODULE,
    }.items():
        (tmp_path / name).write_text(text)

    def run_experiment(text, domain="corridor", jobs=1, **options):
        header = f'domain = "{domain}"\nruns = 2\nepisodes = 3\ntests = 2\ntest_steps = 9\n'
        (tmp_path / "my.toml").write_text(header + "train_steps = 20\n" + text)
        results = doo.experiment(
            tmp_path / "my.toml", out=tmp_path / "out", jobs=jobs, figures=False, **options
        )
        return {line.agent: (line.optimal_runs, line.final_test_steps) for line in results.summary}

    yield run_experiment
    sys.modules.pop("user_module", None)


class RecordingAgent:
    """It moves left in its first training step, and otherwise right."""

    def __init__(self, transitions):
        self.transitions = transitions

    def select_action(self, objects, explore=True):
        return int(bool(self.transitions) or not explore)

    def observe_transition(self, *transition):
        self.transitions.append(transition)


def test_agents_are_imported_by_workers_and_an_edit_prevents_resuming(run_file, tmp_path):
    text = AGENT.format("Left") + AGENT.format("Right")
    text += '[[agent]]\nname = "doo"\nfactory = "doo:Agent"\n'
    assert run_file(text, jobs=2) == {"Left": (0, 9), "Right": (2, 3), "doo": (2, 3)}
    (tmp_path / "user_module.py").write_text(MODULE + "# edited\n")
    with pytest.raises(doo.DooError, match="source_digest of factory"):
        run_file(text)


def test_python_agents_observe_training_steps_only(run_file):
    transitions, prototype = [], RecordingAgent([])
    agents = {"factory": lambda domain, seed: RecordingAgent(transitions), "instance": prototype}
    summary = run_file('[[agent]]\nname = "built-in"', agents=agents, jobs=None)
    assert summary == dict.fromkeys(["built-in", "factory", "instance"], (2, 3))
    states = [{"Robot": [{"x": x}]} for x in range(4)]
    assert transitions[:4] == [
        (states[0], 0, states[0], -1, False),
        *((states[x], 1, states[x + 1], -1, x == 2) for x in range(3)),
    ]
    assert len(transitions) == 1 + 2 * 3 * 3
    assert prototype.transitions == []
    with pytest.raises(doo.DooError, match="pass import paths"):
        run_file("", agents=agents, jobs=2)


def test_an_external_environment_runs_from_a_file(run_file):
    text = ENVIRONMENT + AGENT.format("Left") + '[[agent]]\nname = "deictic"'
    assert run_file(text, "lake") == {"Left": (0, 9), "deictic": (2, 3)}


@pytest.mark.parametrize(("domain", "settings"), [("corridor", ""), ("lake", ENVIRONMENT)])
def test_a_discovering_agent_needs_no_predicates(run_file, tmp_path, domain, settings):
    (tmp_path / "lake.doo").write_text(LAKE.replace("predicate", "# predicate"))
    text = settings + '[[agent]]\nname = "discovery"\ndiscover = true'
    assert run_file(text, domain) == {"discovery": (2, 3)}


def test_an_external_environment_runs_from_python_with_learned_rewards(tmp_path):
    results = doo.experiment(
        doo.load_text(LAKE.partition("reward")[0]),
        env=gymnasium.make("FrozenLake-v1", desc=["SFFG"], is_slippery=False),
        to_objects=lambda square: {"Walker": {"x": square}},
        actions={"Left": 0, "Right": 2},
        out=tmp_path,
        runs=1,
        figures=False,
    )
    assert [(line.optimal_runs, line.optimal_steps) for line in results.summary] == [(1, 3)] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[agent]]\nname = "a"\nfactory = "user_module"', "my.toml:9.*not an import path"),
        ('[[agent]]\nname = "a"\nfactory = "user_module:Missing"', "no attribute 'Missing'"),
        ('[[agent]]\nname = "a"\nfactory = "user_module:Constant"', "a raised TypeError.*action"),
        ('[[agent]]\nname = "a"\noptions = {}', "`options` requires `factory`"),
        (AGENT.format("Left") + 'predictor = "paper"', "has no `predictor`"),
        ('[[agent]]\nname = "a"\nrepresentation = "tabular"\ndiscover = true', "only a deictic"),
        (AGENT.format("Up"), 'returned an invalid action: there is no action "Up"'),
        ('env = "FrozenLake-v1"', "`env` requires `to_objects`"),
        ('to_objects = "user_module:to_objects"', "require `env`"),
        ('env = "Missing-v0"\nto_objects = "user_module:to_objects"', "NameNotFound"),
        (ENVIRONMENT + 'train = "corridor"', "`train` names problems"),
    ],
)
def test_invalid_settings_are_reported(run_file, text, message):
    with pytest.raises(doo.DooError, match=f"(?s){message}"):
        run_file(text)
