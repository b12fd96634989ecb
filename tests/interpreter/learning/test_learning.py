"""The whole learner, on the papers' domains."""

from random import Random
from statistics import median

import gymnasium
import pytest

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.interpreter.learning.agent import Episode, RMaxAgent
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from support import reference

TAXI, SOKOBAN = doo.load("taxi.doo"), doo.load("sokoban.doo")


def test_taxi_transfers_for_any_seed_and_exact_needs_far_less_than_the_paper():
    exact, paper = (
        [doo.learn(TAXI, seed=seed, predictor=predictor) for seed in range(20)]
        for predictor in ("exact", "paper")
    )
    for run in exact + paper:
        assert (run.wrong, run.tests[0].length) == (0, 99)
        assert run.unknown <= run.model.bound
    assert median(run.unknown for run in exact) <= median(run.unknown for run in paper) / 2
    assert median(run.steps for run in exact) <= median(run.steps for run in paper) / 3


@pytest.mark.parametrize("predictor", ["exact", "paper"])
def test_sokoban_transfers(predictor):
    run = doo.learn(SOKOBAN, predictor=predictor)
    assert (run.wrong, run.tests[0].length) == (0, 209)


@pytest.mark.parametrize("domain", [TAXI, SOKOBAN], ids=["taxi", "sokoban"])
@pytest.mark.parametrize("predictor", ["exact", "paper"])
def test_learned_steps_and_rewards_are_the_true_ones_on_the_test_problem(domain, predictor):
    """Every action, in each state along the best plan."""
    run = doo.learn(domain, learn_rewards=True, predictor=predictor)
    (plan,), transition_model = run.tests, run.model.build_transition_model()
    assert plan.reward == doo.plan(domain)[0].reward
    objects = domain.get_problem(plan.problem).sample_objects(Random(0))
    for planned in plan.steps:
        for action in domain.actions:
            simulator = Simulator(transition_model, objects)
            outcome = simulator.step(action)
            assert outcome is not None
            assert (simulator.state.get_objects(), *outcome) == reference.step(
                domain, objects, action
            )
        objects = reference.step(domain, objects, planned)[0]


def test_the_learner_follows_observations_and_not_the_rules_of_its_domain():
    """The agent's domain has the opposite rule to the one that generates its observations."""
    template = """
        class Counter { n: int = 0 }
        action Step { Counter.n <- Rel(INCREMENT) }
        train start { Counter }
    """
    declared, actual = (doo.load_text(template.replace("INCREMENT", i)) for i in ("1", "-1"))
    agent = RMaxAgent(Model(declared))
    start = State(agent.model.compiled_domain, {"Counter": [(0,)]})
    assert doo.predict(agent.model, {"Counter": [[5]]}, "Step") is None
    true_simulator = Simulator(build_true_model(actual), start.get_objects())

    def take_step(action):
        outcome = true_simulator.step(actual.actions[action.index])
        start.assign_objects(true_simulator.state.get_objects())
        return outcome.amount, False

    assert list(agent.explore_episode(Episode("start", start, take_step))) == [True]
    assert doo.predict(agent.model, {"Counter": [[5]]}, "Step").objects == {"Counter": [{"n": 4}]}


@pytest.mark.parametrize("count", [40, 100])
def test_a_hypothesis_of_many_predicates(count):
    run = doo.learn(
        doo.load_text(f"""
            domain dial
            class Dial {{ turn: 0..{count} = 0, open: bool = false }}
            predicate Past(me: Dial, n in 1..{count}) = me.turn >= n
            action Up {{ Dial.turn <- Rel(1) if not Past({count}) }}
            action Try {{ Dial.open <- Set(true) if Past({count - 5}) }}
            goal forall d: Dial holds d.open
            hypothesis any: Dial.turn {{ predicates Past; effects Rel conjunctive all }}
            hypothesis Try: Dial.open {{ predicates Past; effects Flip conjunctive 1 }}
            hypothesis default {{ predicates none }}
            train shut {{ Dial() }}
            test again {{ Dial(turn = 3) }}
        """)
    )
    assert (run.wrong, run.tests[0].length) == (0, count - 7)


def test_classic_taxi_matches_gymnasium():
    domain, env = doo.load("taxi-classic.doo"), gymnasium.make("Taxi-v4").unwrapped
    town = domain.get_problem("town").sample_objects(Random(0))

    def decode_objects(state):
        row, column, passenger, destination = env.decode(state)
        squares = [(c + 1, 5 - r) for r, c in [*env.locs, (row, column)]]
        passenger_row = (*squares[passenger], passenger == 4, False)
        return town | {
            "Taxi": squares[4:],
            "Passenger": [passenger_row],
            "Destination": [squares[destination]],
        }

    assert len(env.P) == 500
    for state, outcomes in env.P.items():
        for action in domain.actions:
            ((_, next_state, reward, terminated),) = outcomes[action.index]
            simulator = Simulator(build_true_model(domain), decode_objects(state))
            assert simulator.step(action) == (reward * REWARD_UNIT, "goal" if terminated else None)
            expected = decode_objects(next_state)
            expected["Passenger"] = [(*expected["Passenger"][0][:3], terminated)]
            assert simulator.state.get_objects() == expected


def test_training_in_an_infinite_state_space_ends_once_the_model_is_complete():
    counter = "class Counter { n: int = 0 }\ntrain endless { Counter }\n"
    run = doo.learn(doo.load_text(counter + "action Up { Counter.n <- Rel(1) }"))
    assert (run.steps, run.cut_short) == (1, "")
    run = doo.learn(doo.load_text(counter + "action Up { Counter.n <- Rel(1) if me.n >= 0 }"))
    assert "limit of 1,000,000 states" in run.cut_short


def test_an_unknown_reward_is_named_with_what_holds_after_the_step():
    domain = doo.load_text("""
        class Counter { n: 0..9 }
        action Up { Counter.n <- Rel(1) if me.n < 9 }
        goal exists c: Counter where c.n == 3
        reward { 5 if goal; -1 }
        train past { Counter(n = 4) }
        test before { Counter(n = 0) }
    """)
    [plan] = doo.learn(domain, learn_rewards=True).tests
    assert plan.reason == "the model does not know the reward of Up when goal"
