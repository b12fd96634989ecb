"""The agents and the protocol, against the reference evaluator and full rollouts."""

from itertools import islice
from random import Random

import pytest
from msgspec.structs import replace

import doo
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.ir.expressions import Feature
from doo.interpreter.compiler.compiled_domain import compile_domain
from doo.interpreter.experiments.evaluation import run_test_episode, sample_test_cases
from doo.interpreter.experiments.learners import DoormaxExperimentAgent
from doo.interpreter.experiments.propositional import PropositionalGrounding, count_named_objects
from doo.interpreter.experiments.protocol import run_agent
from doo.interpreter.experiments.results import find_first_optimal_point
from doo.interpreter.experiments.settings import AgentSettings, ExperimentStage
from doo.interpreter.experiments.settings_reader import read_experiment
from doo.interpreter.experiments.tabular import TabularRMaxAgent
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.state import State
from doo.interpreter.training.simulated_training import create_simulated_episode
from support import reference
from support.random_domains import generate_domain

TAXI = doo.load("taxi.doo")
EXACT = AgentSettings("exact")


def build_small_stage(n, **settings):
    return ExperimentStage(f"n = {n}", (f"small({n})",), (f"small({n})",), **settings)


def train(learner, domain, objects, stage):
    episode = create_simulated_episode(domain, "", State(compile_domain(domain), objects))
    return list(islice(learner.run_training_episode(episode, stage, True), stage.train_steps))


@pytest.mark.parametrize("seed", range(30))
def test_grounding_preserves_transitions(seed):
    domain, rng = doo.load_text(generate_domain(seed, finite=seed % 3 == 0)), Random(seed)
    problem = domain.get_problem("small")
    objects = problem.sample_objects(rng)
    # Every class is split, into one more ground class than it has objects.
    grounding = PropositionalGrounding(
        domain, {name: len(rows) + 1 for name, rows in objects.items()}
    )
    for _ in range(8):
        action = rng.choice(domain.actions)
        ground_action = grounding.domain.actions[action.index]
        try:
            after, *outcome = reference.step(domain, objects, action)
        except reference.OutOfRange:
            with pytest.raises(reference.OutOfRange):
                reference.step(grounding.domain, grounding.ground_objects(objects), ground_action)
            continue
        actual = reference.step(grounding.domain, grounding.ground_objects(objects), ground_action)
        assert actual == (grounding.ground_objects(after), *outcome)
        objects = after


@pytest.mark.parametrize("seed", range(8))
def test_a_propositional_agent_never_mispredicts_in_a_realizable_space(seed):
    domain = doo.load_text(generate_domain(seed, finite=True, hypotheses="inside"))
    problem, rng = domain.get_problem("small"), Random(seed)
    grounding = PropositionalGrounding(domain, count_named_objects(domain, [problem]))
    learner = DoormaxExperimentAgent(Model(grounding.domain))
    stage = ExperimentStage("", training="explore", train_steps=60)
    for _ in range(5):
        objects = problem.sample_objects(rng)
        if not reference.get_ending(domain, objects):
            train(learner, grounding.domain, grounding.ground_objects(objects), stage)
    assert learner.agent.statistics.unknown_count
    assert not learner.agent.statistics.misprediction_count


@pytest.mark.parametrize("n", [2, 4])
def test_each_passenger_gets_three_propositions(n):
    counts = count_named_objects(TAXI, [TAXI.get_problem(f"small({n})")])
    assert counts == {"Taxi": 1, "Passenger": n}
    for hypothesis in PropositionalGrounding(TAXI, counts).domain.hypotheses:
        assert len(hypothesis.features) == 7 + 3 * n
        assert not any(feature.predicate.subjects for feature in hypothesis.features)


def test_a_proposition_refers_to_its_own_object():
    problem = TAXI.get_problem("small(3)")
    grounding = PropositionalGrounding(TAXI, count_named_objects(TAXI, [problem]))
    objects = problem.sample_objects(Random(0))
    objects["Taxi"] = [objects["Passenger"][1][:2]]
    features: list[Feature] = grounding.domain.hypotheses[0].features
    true_names = [
        f.name
        for f in features
        if reference.evaluate_predicate(f.predicate, grounding.ground_objects(objects))
    ]
    assert [name for name in true_names if name.startswith("Passenger")] == ["Passenger2.TaxiOnMe"]


@pytest.mark.parametrize("kind", ["paper", "exact", "tabular"])
def test_cycle_detection_matches_a_full_rollout(kind):
    domain = doo.load("taxi-2008.doo")
    stage = ExperimentStage("", tests=3, test_steps=40)
    rng, problem = Random(1), domain.get_problem("episode")
    learner = (
        TabularRMaxAgent(domain)
        if kind == "tabular"
        else DoormaxExperimentAgent(Model(domain, kind))
    )
    cases, outcomes = sample_test_cases(domain, [problem], stage, rng), set()
    for _ in range(6):
        for case in cases:
            start, version = State(compile_domain(domain), case.objects), learner.version
            episode = create_simulated_episode(domain, "", start)
            steps = len(list(islice(learner.run_test_episode(episode, stage), 40)))
            solved = reference.get_ending(domain, episode.state.get_objects()) == "goal"
            assert run_test_episode(learner, case, start, stage)[:2] == (
                steps if solved else 40,
                solved,
            )
            assert learner.version == version
            outcomes.add(solved)
        for _ in range({"paper": 4, "exact": 2, "tabular": 25}[kind]):
            train(learner, domain, problem.sample_objects(rng), stage)
    assert outcomes == {False, True}


def test_tabular_r_max_tries_each_step_once_and_ends_up_optimal():
    domain, stage = doo.load("taxi-2008.doo"), ExperimentStage("", training="explore")
    objects = domain.get_problem("probe1").sample_objects(Random(0))
    learner = TabularRMaxAgent(domain)
    unknown_count = sum(sum(train(learner, domain, objects, stage)) for _ in range(10))
    assert unknown_count == len(reference.explore(domain, objects, 1000)[1])
    (case,) = sample_test_cases(domain, [domain.get_problem("probe1")], stage, Random(0))
    assert case.optimal_plan.reward * REWARD_UNIT == reference.compute_best_reward(domain, objects)
    start = State(compile_domain(domain), objects)
    assert run_test_episode(learner, case, start, stage) == (10, 1, 1, 0)


def test_only_a_transferred_model_solves_larger_problems_without_training():
    stages = [
        build_small_stage(2, episodes=15),
        build_small_stage(4, episodes=0),
        ExperimentStage("large", episodes=0),
    ]
    *_, four_passengers, large = run_agent(TAXI, replace(EXACT, transfer=True), stages, 0, 1)
    assert (four_passengers.optimal_count, four_passengers.train_steps, large.test_steps) == (
        10,
        0,
        99,
    )
    *_, four_passengers, large = run_agent(TAXI, EXACT, stages, 0, 1)
    assert (four_passengers.solved_count, large.test_steps) == (0, 500)


def test_a_propositional_agent_is_slower_with_two_passengers():
    stages = [build_small_stage(2, episodes=12, tests=4)]
    deictic = run_agent(TAXI, EXACT, stages, 0, 1)[-1]
    grounding = run_agent(TAXI, replace(EXACT, representation="propositional"), stages, 0, 1)[-1]
    assert grounding.unknown_steps > deictic.unknown_steps
    assert grounding.optimal_steps == deictic.optimal_steps


def test_testing_after_each_change_alters_no_training():
    by_episode = run_agent(TAXI, EXACT, [build_small_stage(1, episodes=4, tests=2)], 0, 1)
    by_change = run_agent(
        TAXI, EXACT, [build_small_stage(1, episodes=4, tests=2, test_after="change")], 0, 1
    )
    assert set(by_episode) < set(by_change)


def test_the_exact_predictor_needs_at_most_200_steps_for_the_probes():
    definition = read_experiment("taxi-classic")
    curves = [
        run_agent(definition.domain, EXACT, definition.stages, 0, run) for run in range(1, 31)
    ]
    assert sorted(find_first_optimal_point(curve).train_steps for curve in curves)[15] <= 200


def test_sokoban_goes_from_the_toy_level_to_209_steps():
    definition = read_experiment("sokoban-transfer")
    first, *_, last = run_agent(definition.domain, definition.agents[0], definition.stages, 0, 1)
    assert first.solved_count == 0
    assert (last.optimal_count, last.test_steps, last.misprediction_count) == (1, 209, 0)


def test_rewards_are_learned():
    definition = read_experiment("taxi-rewards")
    assert definition.agents[-1].learn_rewards
    curve = run_agent(
        definition.domain, definition.agents[-1], [build_small_stage(2, episodes=30)], 0, 1
    )
    assert curve[-1].optimal_count == 10
