"""One run of one agent: through each stage, train an episode, then test the frozen agent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from hashlib import sha256
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from msgspec import Struct, field

from doo.dsl.ir.domain import Domain, Objects, require_grid_features
from doo.dsl.ir.problems import Problem
from doo.dsl.semantics.loading import load_text
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.interpreter.compiler.compiled_domain import compile_domain
from doo.interpreter.experiments.evaluation import AgentEvaluator, sample_test_cases
from doo.interpreter.experiments.external_stage import open_external_stage
from doo.interpreter.experiments.learners import (
    DiscoveringExperimentAgent,
    DoormaxExperimentAgent,
    ExperimentAgent,
    LiftedExperimentAgent,
    UserExperimentAgent,
)
from doo.interpreter.experiments.propositional import PropositionalGrounding, count_named_objects
from doo.interpreter.experiments.settings import AgentSettings, ExperimentStage
from doo.interpreter.experiments.tabular import TabularRMaxAgent
from doo.interpreter.learning.agent import Episode
from doo.interpreter.learning.model import Model, create_model
from doo.interpreter.simulation.state import State
from doo.interpreter.training.simulated_training import create_simulated_episode
from doo.interpreter.training.sources import create_validating_agent

AGENT_SEED_MODULUS = 2**32  # NumPy's legacy seeding accepts no more


class EpisodeSource(NamedTuple):
    start_episode: Callable[[], Episode | None]  # None if the initial state is final
    is_random: bool


class CurvePoint(Struct, frozen=True, array_like=True):
    """A point of a learning curve. The counts restart at each stage."""

    stage: str = field(name="stage")
    episode: int = field(name="episode")
    train_steps: int = field(name="train_steps")
    unknown_steps: int = field(name="unknown_steps")
    test_count: int = field(name="tests")
    solved_count: int = field(name="solved")
    optimal_count: int = field(name="optimal")  # tests solved with the best reward
    misprediction_count: int = field(name="wrong")  # tests in which a prediction was wrong
    test_steps: float = field(name="test_steps")  # the mean; a failed test counts as the limit
    optimal_steps: float = field(name="optimal_steps")  # the mean of the best plans


@lru_cache(maxsize=8)
def load_sources(sources: tuple[tuple[str, str], ...]) -> Domain:
    """Load a domain from the items of its `Domain.sources`."""
    (file, text), *_ = sources
    return load_text(text, file, dict(sources))


def get_stage_domain(default_domain: Domain, stage: ExperimentStage) -> Domain:
    return load_sources(stage.domain_sources) if stage.domain_sources else default_domain


def run_agent(
    default_domain: Domain,
    agent: AgentSettings,
    stages: Sequence[ExperimentStage],
    seed: int,
    run: int,
) -> list[CurvePoint]:
    points: list[CurvePoint] = []
    learner = None
    for stage in stages:
        domain = get_stage_domain(default_domain, stage)
        stage_seed = derive_stage_seed(seed, run, stage)
        rng = Random(stage_seed)
        agent_domain, build_state = _build_representation(domain, agent, stage)
        if learner is None or not agent.transfer:
            learner = _build_agent(agent_domain, agent, stages, stage_seed % AGENT_SEED_MODULUS)
        with ExitStack() as stack:
            if stage.env is None:
                train, test = select_problems(domain, stage, agent.learn_rewards)
                cases = sample_test_cases(domain, test, stage, rng)
                sources = [
                    EpisodeSource(partial(_simulate_problem, build_state, rng, p), p.is_random)
                    for p in train
                ]
            else:
                # Tests may interrupt a training episode, so they have their own instance.
                training, testing = (
                    stack.enter_context(open_external_stage(domain, stage)) for _ in range(2)
                )
                cases = [testing.sample_test_case(rng) for _ in range(stage.tests)]
                sources = [EpisodeSource(partial(training.start_random_episode, rng), True)]
            points += _measure_curve(
                learner, stage, sources, AgentEvaluator(cases, build_state, stage)
            )
    return points


def _simulate_problem(
    build_state: Callable[[Objects], State], rng: Random, problem: Problem
) -> Episode | None:
    start = build_state(problem.sample_objects(rng))
    return create_simulated_episode(start.compiled_domain.domain, problem.name, start)


def derive_stage_seed(seed: int, run: int, stage: ExperimentStage) -> int:
    """All agents get the same problems, whatever other agents, stages and runs there are."""
    return int.from_bytes(sha256(f"{seed} {run} {stage.name}".encode()).digest()[:6], "big")


def select_problems(
    domain: Domain, stage: ExperimentStage, learn_rewards: bool
) -> tuple[list[Problem], list[Problem]]:
    """The training and the test problems. With no test problems, test on the training ones."""

    def resolve_names(names: Sequence[str], *roles: str) -> list[Problem]:
        return [*map(domain.get_problem, names)] or [p for p in domain.problems if p.role in roles]

    train = resolve_names(stage.train, "train", "rewards" if learn_rewards else "train")
    if not train:
        raise UsageError(
            f"{domain.file} has nothing to train on: add `train NAME {{ ... }}` to it,"
            ' or `train = "NAME"` to an experiment\'s file'
        )
    test = resolve_names(stage.test, "test") or resolve_names(stage.train, "train") or train
    if sum(stage.tests if problem.is_random else 1 for problem in test) > limits.EXPERIMENT_TESTS:
        raise UsageError(f"{stage.name} passes the limit of {limits.EXPERIMENT_TESTS:,} tests")
    return train, test


def check_stage(domain: Domain, stage: ExperimentStage) -> None:
    """Raise now if the stage has no source of episodes."""
    domain = get_stage_domain(domain, stage)
    if stage.env is not None:
        require_grid_features(domain, "an experiment with `env`")
    if stage.env is None:
        if stage.to_objects or stage.actions or stage.env_options:
            raise UsageError(
                f"{stage.name}: `to_objects`, `actions` and `env_options` require `env`"
            )
        if not domain.has_rules:
            raise UsageError(
                f"{domain.file} gives no rules, so it cannot be simulated without `env`"
            )
    elif stage.to_objects is None:
        raise UsageError(f"{stage.name}: `env` requires `to_objects`")
    else:
        with open_external_stage(domain, stage) as external:
            external.start_episode(0)


def check_agent(
    default_domain: Domain, agent: AgentSettings, stages: Sequence[ExperimentStage]
) -> None:
    """Raise now if this agent cannot run on this domain, and not in the middle of an experiment."""
    stage_domains = [get_stage_domain(default_domain, stage) for stage in stages]
    if agent.transfer and len({tuple(domain.sources.values()) for domain in stage_domains}) > 1:
        raise UsageError(f"{agent.name}: `transfer` needs the same `domain` in every stage")
    for stage, domain in zip(stages, stage_domains, strict=True):
        if agent.representation != "deictic":
            require_grid_features(domain, f"a {agent.representation} agent")
        if domain.is_relational:
            _build_agent(domain, agent, stages, seed=0)
        if stage.env is None:
            select_problems(domain, stage, agent.learn_rewards)
        elif agent.representation != "deictic":
            raise UsageError(f"{agent.name}: a {agent.representation} agent cannot run in an `env`")
        if agent.representation == "propositional":
            _build_grounding(domain, stage, agent.learn_rewards)
    if agent.representation == "tabular" or agent.factory:
        for domain in dict.fromkeys(stage_domains):
            _build_agent(domain, agent, stages, seed=0)


def _build_agent(
    domain: Domain, agent: AgentSettings, stages: Sequence[ExperimentStage], seed: int
) -> ExperimentAgent:
    if agent.factory:
        return UserExperimentAgent(domain, agent, seed)
    if agent.representation == "tabular":
        return TabularRMaxAgent(domain)
    is_external = any(stage.env for stage in stages)
    if is_external or agent.discover or domain.is_relational:
        learner = create_validating_agent(
            domain,
            create_model(domain),
            agent.predictor,
            agent.learn_rewards or (None if is_external else False),
            discover=agent.discover,
        )
        if domain.is_relational:
            return LiftedExperimentAgent(learner)
        if learner.discovers_predicates:
            return DiscoveringExperimentAgent(learner)
        return DoormaxExperimentAgent(learner)
    return DoormaxExperimentAgent(Model(domain, agent.predictor, agent.learn_rewards))


def _build_representation(
    domain: Domain, agent: AgentSettings, stage: ExperimentStage
) -> tuple[Domain, Callable[[Objects], State]]:
    """The domain in the agent's representation, and a function that builds its states."""
    if agent.representation != "propositional":
        return domain, lambda objects: State(compile_domain(domain), objects)
    grounding = _build_grounding(domain, stage, agent.learn_rewards)
    return grounding.domain, lambda objects: State(
        compile_domain(grounding.domain), grounding.ground_objects(objects)
    )


@lru_cache(maxsize=32)
def _build_grounding(
    domain: Domain, stage: ExperimentStage, learn_rewards: bool
) -> PropositionalGrounding:
    train, test = select_problems(domain, stage, learn_rewards)
    return PropositionalGrounding(domain, count_named_objects(domain, train + test))


def _measure_curve(
    learner: ExperimentAgent,
    stage: ExperimentStage,
    sources: Sequence[EpisodeSource],
    evaluator: AgentEvaluator,
) -> Iterator[CurvePoint]:
    previous_point = None
    for episode, step_count, unknown_count in _run_training(learner, stage, sources):
        point = CurvePoint(
            stage.name, episode, step_count, unknown_count, *evaluator.evaluate_agent(learner)
        )
        if point != previous_point:
            yield (previous_point := point)
        if stage.stop_when_optimal and point.optimal_count == point.test_count:
            return


def _run_training(
    learner: ExperimentAgent,
    stage: ExperimentStage,
    sources: Sequence[EpisodeSource],
) -> Iterator[tuple[int, int, int]]:
    """Yields the episode, step and unknown-step counts at each evaluation point."""
    step_count = unknown_count = idle_count = 0
    all_fixed = not any(source.is_random for source in sources)
    yield 0, 0, 0
    for episode_number, source in zip(range(1, stage.episodes + 1), cycle(sources)):
        version, idle_count = learner.version, idle_count + 1
        if episode := source.start_episode():
            for unknown in islice(
                learner.run_training_episode(episode, stage, source.is_random), stage.train_steps
            ):
                step_count, unknown_count, idle_count = step_count + 1, unknown_count + unknown, 0
                if stage.test_after == "change" and learner.version != version:
                    version = learner.version
                    yield episode_number, step_count, unknown_count
        if stage.test_after == "episode" or not idle_count:
            yield episode_number, step_count, unknown_count
        if all_fixed and idle_count == len(sources):  # it will never take another step
            return
