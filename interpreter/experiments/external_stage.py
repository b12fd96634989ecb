"""The training and test episodes of a stage that runs in an external Gymnasium environment."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache, partial
from random import Random
from typing import Any

import msgspec

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.support.errors import DooError
from doo.interpreter.experiments.evaluation import MAX_SAMPLE_ATTEMPTS, EvaluationCase
from doo.interpreter.experiments.settings import ExperimentStage
from doo.interpreter.experiments.user_code import report_user_errors, resolve_reference
from doo.interpreter.learning.agent import Episode
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.learning.model import Model
from doo.interpreter.planning.planner import find_plan
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel, build_true_model
from doo.interpreter.training.external_environment import ExternalEnvironmentTrainer
from doo.interpreter.training.simulated_training import take_steps
from doo.interpreter.training.sources import create_validating_agent

REFERENCE_CHECK_COUNT, MAX_REFERENCE_STEP_COUNT = 1_000, 1_000_000
SEED_BITS = 31


class ExternalStage:
    """One instance of the stage's environment. Its episodes must not overlap."""

    def __init__(self, domain: Domain, stage: ExperimentStage, env: Any, discover: bool) -> None:
        assert stage.to_objects
        self.domain, self.stage = domain, stage
        self.trainer = ExternalEnvironmentTrainer(
            create_validating_agent(domain, Model(domain), None, None, discover=discover),
            env,
            resolve_reference(stage.to_objects),
            stage.actions,
            seed=0,
        )

    def start_episode(self, seed: int) -> Episode | None:
        with report_user_errors("env.reset"):
            episode = self.trainer.start_episode(seed)
        if episode is None:
            return None
        statistics = self.trainer.agent.statistics  # it locates a step in error messages
        statistics.episode_count += 1

        def take_step(action: Action) -> tuple[int, bool]:
            with report_user_errors("env.step"):
                result = episode.take_step(action)
            statistics.step_count += 1
            return result

        return episode._replace(take_step=take_step)

    def start_random_episode(self, rng: Random) -> Episode | None:
        return self.start_episode(rng.getrandbits(SEED_BITS))

    def sample_test_case(self, rng: Random) -> EvaluationCase:
        reference = _build_reference_model(self.domain, msgspec.json.encode(self.stage))
        limits = SearchLimits(megabytes=self.stage.search_memory_limit_mb)
        reason = "it starts in a final state"
        for _ in range(MAX_SAMPLE_ATTEMPTS):
            if (episode := self.start_episode(seed := rng.getrandbits(SEED_BITS))) is None:
                continue
            objects = episode.state.get_objects()
            plan = find_plan(reference, State(reference.compiled_domain, objects), limits)
            if plan.status == "solved" and 0 < len(plan.steps) <= self.stage.test_steps:
                restart = partial(self._restart_test_episode, seed, objects)
                return EvaluationCase(episode.name, objects, plan, restart)
            is_solved = plan.status == "solved"
            reason = "its best plan is longer than test_steps" if is_solved else plan.reason
            if plan.status != "unsolvable":
                break
        raise DooError(f"{self.trainer.name} cannot be a test: {reason}")

    def _restart_test_episode(self, seed: int, objects: object) -> Episode:
        episode = self.start_episode(seed)
        if episode is None or episode.state.get_objects() != objects:
            raise DooError(
                f"{self.trainer.name} starts in two different states after reset(seed={seed}),"
                " so a test cannot be repeated"
            )
        return episode


@contextmanager
def open_external_stage(
    domain: Domain, stage: ExperimentStage, discover: bool = False
) -> Iterator[ExternalStage]:
    assert stage.env is not None
    options = deepcopy(stage.env_options or {})
    with report_user_errors("creating the environment"):
        if isinstance(stage.env, str):
            import gymnasium

            env = gymnasium.make(stage.env, **options)
        else:
            source = resolve_reference(stage.env)
            env = source(**options) if callable(source) else deepcopy(source)
    try:
        yield ExternalStage(domain, stage, env, discover)
    finally:
        if hasattr(env, "close"):
            env.close()


@lru_cache(maxsize=4)
def _build_reference_model(domain: Domain, encoded_stage: bytes) -> TransitionModel:
    """The source of best plans: the rules or, without any, a model that no agent sees."""
    if domain.has_rules:
        return build_true_model(domain)
    stage = msgspec.json.decode(encoded_stage, type=ExperimentStage)
    try:
        return _learn_reference_model(domain, stage, discover=False)
    except RefutedError:  # the file lacks predicates, which a discovering agent does not need
        return _learn_reference_model(domain, stage, discover=True)


def _learn_reference_model(
    domain: Domain, stage: ExperimentStage, discover: bool
) -> TransitionModel:
    with (
        open_external_stage(domain, stage, discover) as external,
        report_user_errors("the environment"),
    ):
        agent, steps = external.trainer.agent, external.trainer.run_steps(REFERENCE_CHECK_COUNT)
        take_steps(agent, steps, MAX_REFERENCE_STEP_COUNT)
    return agent.get_learned_model().build_transition_model()
