"""`doo.learn`: trains a model on problems, traces or an environment, then tests it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from doo.dsl.ir.domain import Domain
from doo.dsl.support.arguments import (
    build_argument_error,
    check_integer,
    check_path,
    check_positive_number,
    check_type,
)
from doo.dsl.support.files import FilePath
from doo.dsl.support.signals import interrupt_on_termination
from doo.interpreter.api.inputs import (
    check_model,
    resolve_domain,
    resolve_model,
    resolve_problem,
    select_problems,
)
from doo.interpreter.api.plan import solve_problems
from doo.interpreter.learning.agent import TrainingStatistics
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.learning.model import Model, create_model
from doo.interpreter.planning.planner import Plan
from doo.interpreter.training.checkpointing import check_outputs, record_steps, save_on_exit
from doo.interpreter.training.simulated_training import take_steps
from doo.interpreter.training.sources import TrainingSource, start_training
from doo.interpreter.validation.audit import AuditResult, audit_model

MAX_STEP_COUNT = 1_000_000
DEFAULT_CHECK_COUNT = 1_000  # random steps in an external environment, after exploration
DEFAULT_TEST_TIME_LIMIT = 60.0


class LearningResult(NamedTuple):
    model: Model
    episodes: int
    steps: int
    unknown: int
    wrong: int
    cut_short: str  # the limit that stopped training while an unknown step may be reachable
    tests: list[Plan]
    audit: AuditResult  # how far the model is known to agree with the domain's rules
    seconds: float  # training time, excluding the audit and the tests

    @property
    def guarantee(self) -> str:
        return self.model.guarantee

    def to_json(self) -> dict[str, object]:
        statistics = TrainingStatistics(
            self.episodes, self.steps, self.unknown, self.wrong, self.cut_short
        )
        return statistics.to_json() | {
            "guarantee": self.guarantee,
            "bound": None if self.model.discovery else self.model.bound,
            "audit": {"verdict": self.audit.verdict, "text": self.audit.text},
            "tests": [test.to_json() for test in self.tests],
        }


def learn(
    domain: Domain | FilePath,
    *,
    seed: int = 0,
    predictor: str | None = None,
    model: Model | FilePath | None = None,
    learn_rewards: bool | None = None,
    discover: bool = False,
    train: FilePath | Sequence[FilePath] = (),
    problem: FilePath | Sequence[FilePath] = (),
    traces: FilePath | Sequence[FilePath] = (),
    env: Any = None,
    to_objects: Callable[[Any], Mapping[str, object]] | None = None,
    actions: Mapping[str, Any] | None = None,
    checks: int = DEFAULT_CHECK_COUNT,
    levels: FilePath | None = None,
    level: int | None = None,
    out: FilePath | None = None,
    record: FilePath | None = None,
    max_steps: int = MAX_STEP_COUNT,
    time_limit: float | None = DEFAULT_TEST_TIME_LIMIT,
    statistics: TrainingStatistics | None = None,
) -> LearningResult:
    """Train a model, then solve the test problems, `problem` or `levels` without further training.

    Transitions come from the domain's rules, on its training problems or those named in `train`;
    from `traces`; or from `env`, a Gymnasium environment. For `env`, `to_objects` converts an
    observation to objects, `actions` maps action names to arguments of `env.step` (by default,
    action indexes), and `checks` random steps test the final model. With `traces` or `env` and
    `learn_rewards=None`, rewards are learned if the domain gives none, and checked otherwise.

    With `discover`, the hypotheses are ignored and the learner selects its own predicates. That is
    implied by `predicates discover` in the domain, and by a discovered `model`.

    Training resumes from a copy of `model`; `learn_rewards=False` omits its learned rewards.
    `out` (the model) and `record` (a trace) are written even if training is interrupted.
    `statistics` is updated in place, for a progress display.
    Raises RefutedError if the true dynamics are not in the hypothesis space.
    """
    seed, checks = check_integer("seed", seed), check_integer("checks", checks, 0)
    max_steps = check_integer("max_steps", max_steps, 1)
    level = None if level is None else check_integer("level", level, 1)
    time_limit = None if time_limit is None else check_positive_number("time_limit", time_limit)
    train = _check_list("train", train, str | os.PathLike, "a problem name or a PDDL file")
    problem = _check_list("problem", problem, str | os.PathLike, "a problem name or a PDDL file")
    traces = _check_list("traces", traces, str | os.PathLike, "a file path")
    for trace in traces:
        check_path("traces", trace)
    for name, path in (("levels", levels), ("out", out), ("record", record)):
        check_path(name, path, optional=True)
    check_type("predictor", predictor, str | None, "a predictor name")
    check_type("learn_rewards", learn_rewards, bool | None, "True, False or None")
    check_type("discover", discover, bool, "True or False")
    check_type("statistics", statistics, TrainingStatistics | None, "a statistics object")
    domain = resolve_domain(domain)
    if not (train or traces or domain.problems) and env is None:
        train = problem
    training_problems = [resolve_problem(domain, name) for name in train]
    source = TrainingSource(training_problems, traces, env, to_objects, actions, seed, checks)
    source.check_arguments(domain, record)
    check_outputs(domain, out, record, model, [*traces, *train, *problem, levels])
    initial_model = (
        create_model(domain) if model is None else resolve_model(model, domain, learn_rewards)
    )
    tests = [
        test
        for name in problem or [None]
        for test in select_problems(domain, name, levels, level, fall_back=False)
    ]

    agent, steps, problems = start_training(
        source, domain, initial_model, predictor, learn_rewards, statistics, discover
    )
    if model is not None and not agent.discovers_predicates:  # discovery corrects a wrong model
        check_model(initial_model, [*problems, *tests], seed)
    with interrupt_on_termination(), record_steps(agent, record), save_on_exit(agent, out):
        start_time = perf_counter()
        try:
            take_steps(agent, steps, max_steps)
        except RefutedError as error:
            if not traces and env is None and not domain.is_relational:
                from doo.interpreter.training.refutation import add_rule_advice

                add_rule_advice(error, domain)
            raise
        learned_model = agent.get_learned_model()
        seconds = perf_counter() - start_time
        audit_result = audit_model(learned_model, [*problems, *tests], seed)
    plans = list(solve_problems(domain, tests, learned_model, seed=seed, time_limit=time_limit))
    return LearningResult(
        model=learned_model,
        episodes=agent.statistics.episode_count,
        steps=agent.statistics.step_count,
        unknown=agent.statistics.unknown_count,
        wrong=agent.statistics.misprediction_count,
        cut_short=agent.statistics.stop_reason,
        tests=plans,
        audit=audit_result,
        seconds=seconds,
    )


def _check_list(name: str, value: object, item_type: Any, description: str) -> list[Any]:
    """Return `value`, which is one item or an iterable of items, as a list."""
    expected = f"{description} or a list of them"
    if isinstance(value, item_type):
        return [value]
    if value is None:
        return []
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise build_argument_error(name, value, expected)
    items = list(value)
    for item in items:
        check_type(name, item, item_type, expected)
    return items
