"""Selects the source of training transitions: problems, traces or an external environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

from doo.dsl.ir.domain import Domain, require_grid_features
from doo.dsl.ir.problems import Problem
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath
from doo.interpreter.learning.agent import RMaxAgent, TrainingStatistics
from doo.interpreter.learning.model import Model
from doo.interpreter.training.simulated_training import explore_problem, select_training_problems

if TYPE_CHECKING:
    from doo.interpreter.training.checked_agent import ValidatingAgent


class TrainingSource(NamedTuple):
    """With neither `traces` nor `env`, training simulates the domain's problems."""

    problems: Sequence[Problem]
    traces: Sequence[FilePath]
    env: Any
    to_objects: Callable[[Any], Mapping[str, object]] | None
    actions: Mapping[str, Any] | None
    seed: int
    check_step_count: int

    def check_arguments(self, domain: Domain, record: FilePath | None) -> None:
        """Raise UsageError if the arguments conflict with each other or with `domain`."""
        has_env = self.env is not None
        if has_env != (self.to_objects is not None):
            raise UsageError("`env` and `to_objects` must be passed together")
        if not has_env and self.actions is not None:
            raise UsageError("`actions` requires `env`")
        sources = {"train": self.problems, "traces": self.traces, "env": has_env}
        if len(given := [format_parameter(name) for name, value in sources.items() if value]) > 1:
            raise UsageError(
                f"learn from {given[0]} or from {given[1]}, then continue with"
                f" {format_parameter('model')}"
            )
        if has_env:
            require_grid_features(domain, "learning from `env` (use `doo.Agent`)")
        if self.traces and record is not None:
            raise UsageError(
                f"{format_parameter('record')} writes the learner's own steps, and with"
                f" {format_parameter('traces')} it takes none"
            )
        if not (domain.has_rules or self.traces or has_env):
            raise UsageError(
                f"{domain.file} gives no rules, so it cannot be simulated: learn from"
                f" {format_parameter('traces')}, or in Python from a Gymnasium environment"
            )


def omit_learned_rewards(model: Model) -> Model:
    """Return a model that shares `model`'s effect learners and uses the domain's rewards."""
    if model.is_lifted:
        return model
    learners = {learner.hypothesis: learner for learner in model.effect_learners}
    result = Model(model.domain, model.predictor).replace_learners(learners.__getitem__)
    result.initial_states, result.discovery = model.initial_states, model.discovery
    return result


def is_discovering(domain: Domain, initial_model: Model, discover: bool) -> bool:
    return discover or domain.discovers_predicates or initial_model.discovery is not None


def create_validating_agent(
    domain: Domain,
    initial_model: Model,
    predictor: str | None,
    learn_rewards: bool | None,
    statistics: TrainingStatistics | None = None,
    always_has_rewards: bool = True,
    discover: bool = False,
) -> ValidatingAgent:
    """An agent for transitions that doo does not simulate. It trains a copy of `initial_model`.

    An environment always gives rewards. A trace may give its first on any line, or none.
    """
    from doo.interpreter.training.checked_agent import ValidatingAgent

    if domain.is_relational:
        from doo.interpreter.training.lifted_agent import create_lifted_agent

        if discover:
            require_grid_features(domain, "predicate discovery")
        return create_lifted_agent(initial_model, predictor, learn_rewards, statistics)
    detects_rewards = learn_rewards is None and not domain.has_rewards
    learns_rewards = learn_rewards or (detects_rewards and always_has_rewards)
    if is_discovering(domain, initial_model, discover):
        from doo.interpreter.training.discovering_agent import DiscoveringAgent

        return DiscoveringAgent(
            domain, initial_model, predictor, learns_rewards, statistics, learn_rewards is None
        )
    model = initial_model.copy_for_training(predictor, learns_rewards)
    return ValidatingAgent(model, statistics, checks_rewards=learn_rewards is None)


def start_training(
    source: TrainingSource,
    domain: Domain,
    initial_model: Model,
    predictor: str | None,
    learn_rewards: bool | None,
    statistics: TrainingStatistics | None,
    discover: bool,
) -> tuple[RMaxAgent, Iterator[bool], list[Problem]]:
    """Return the agent, a lazy iterator over the steps that it takes, and the problems to audit."""
    if not source.traces and source.env is None:
        explorer: RMaxAgent
        if domain.is_relational or is_discovering(domain, initial_model, discover):
            explorer = create_validating_agent(
                domain, initial_model, predictor, bool(learn_rewards), statistics, discover=discover
            )
        else:
            model = initial_model.copy_for_training(predictor, bool(learn_rewards))
            explorer = RMaxAgent(model, statistics)
        problems = list(source.problems) or select_training_problems(explorer.model)
        rng = Random(source.seed)
        steps = (step for problem in problems for step in explore_problem(explorer, problem, rng))
        return explorer, steps, problems
    agent = create_validating_agent(
        domain,
        initial_model,
        predictor,
        learn_rewards,
        statistics,
        source.env is not None,
        discover,
    )
    problems = [problem for problem in domain.problems if problem.role == "train"]
    if source.to_objects is None:
        detects_rewards = learn_rewards is None and not domain.has_rewards
        return agent, _read_traces(agent, source.traces, detects_rewards), problems
    from doo.interpreter.training.external_environment import ExternalEnvironmentTrainer

    trainer = ExternalEnvironmentTrainer(
        agent, source.env, source.to_objects, source.actions, source.seed
    )
    return agent, trainer.run_steps(source.check_step_count), problems


def _read_traces(
    agent: ValidatingAgent, paths: Sequence[FilePath], detects_rewards: bool
) -> Iterator[bool]:
    for path in paths:
        if agent.model.is_lifted:
            from doo.interpreter.training.lifted_traces import learn_from_relational_trace

            learn_from_relational_trace(agent, path)
        else:
            from doo.interpreter.training.traces import learn_from_trace

            learn_from_trace(agent, path, detects_rewards)
    yield from ()
