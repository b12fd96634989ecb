"""Results of the semantic checks: diagnostics, their counterexamples, and verdicts."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import Action, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.support.arguments import format_parameter, is_command_line
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.grounding.problem_sampling import find_seed
from doo.interpreter.learning.effect_learner import Observation, format_change
from doo.interpreter.simulation.replay import replay_actions
from doo.interpreter.simulation.simulator import Simulator, format_object
from doo.interpreter.simulation.state import PredicateSet
from doo.interpreter.validation.reachability import (
    ExploredDraw,
    ProblemExploration,
    Situation,
    VisitedState,
)
from doo.interpreter.validation.realizability import RuleSpecification

MAX_LISTED_NAMES = 4


class Counterexample(NamedTuple):
    """An action sequence from a problem's initial state. The last action exhibits the finding."""

    problem: str
    random: bool
    seed: int | None  # a seed that samples `start`, if the problem is random and one was found
    start: Objects
    actions: list[str]
    shortest: bool  # False if the deep search found it, so that a shorter one may exist

    @property
    def location(self) -> str:
        if not self.random:
            return self.problem
        option = format_parameter("seed") + " " * is_command_line()
        draw = "a rare draw" if self.seed is None else f"{option}{self.seed}"
        return f"{self.problem} ({draw})"

    def __str__(self) -> str:
        runs = ((name, len(list(run))) for name, run in groupby(self.actions))
        steps = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in runs)
        return f"{self.location}: {steps}{'' if self.shortest else ' (a shorter path may exist)'}"

    def to_json(self) -> dict[str, object]:
        return {
            "problem": self.problem,
            "seed": self.seed,
            "actions": self.actions,
            "shortest": self.shortest,
        }


class Finding(NamedTuple):
    diagnostic: Diagnostic
    witnesses: tuple[Counterexample, ...] = ()

    def to_json(self) -> dict[str, object]:
        return self.diagnostic.to_json() | {
            "witnesses": [example.to_json() for example in self.witnesses]
        }


class SemanticCheckResult(NamedTuple):
    """The result of one check. `held` means no counterexample in an incomplete exploration."""

    verdict: Literal["proved", "held", "failed", "undecided", "skipped"]
    text: str
    findings: Sequence[Finding] = ()


PROVED_IN_GENERAL = SemanticCheckResult("proved", "proved for any problem")
PROVED_FOR_FILE = SemanticCheckResult("proved", "proved for this file's problems")
NO_PROBLEMS = SemanticCheckResult("skipped", "not checked: there is no problem to explore")


def summarize_coverage(
    explorations: Sequence[ProblemExploration], skipped: Sequence[Problem] = ()
) -> SemanticCheckResult:
    """The result when no counterexample was found. `skipped` problems were not explored."""
    skipped_note = (
        f"; not explored: {format_name_list([problem.name for problem in skipped])}"
        if skipped
        else ""
    )
    if incomplete := [
        _format_coverage(exploration) for exploration in explorations if not exploration.complete
    ]:
        covered = format_name_list(incomplete)
        text = (
            f"held in {covered}; the rules leave others unknown"
            if any(exploration.met_unknown for exploration in explorations)
            else f"held within the budget, which covers {covered}"
        )
        return SemanticCheckResult("held", text + skipped_note)
    if skipped:
        return SemanticCheckResult("held", f"held in the problems explored{skipped_note}")
    return PROVED_FOR_FILE


def _format_coverage(exploration: ProblemExploration) -> str:
    name = exploration.problem.name
    if exploration.met_unknown:
        return f"the known steps of {'a part of ' * exploration.is_truncated}{name}"
    extent = "a part" if exploration.is_truncated else format_count(exploration.draw_count, "draw")
    return f"{extent} of {name}"


def build_failed_result(findings: Sequence[Finding]) -> SemanticCheckResult:
    codes = dict.fromkeys(finding.diagnostic.code for finding in findings)
    return SemanticCheckResult("failed", f"no: see {format_name_list(list(codes))}", findings)


def merge_findings_by_span(findings: Iterable[tuple[object, Finding]]) -> list[Finding]:
    """Keep the shortest finding per span and code, and list the other instances by name."""
    groups: dict[object, list[tuple[object, Finding]]] = {}
    for name, finding in findings:
        key = finding.diagnostic.span, finding.diagnostic.code
        groups.setdefault(key, []).append((name, finding))
    merged = []
    for group in groups.values():
        group.sort(key=lambda named: sum(len(example.actions) for example in named[1].witnesses))
        (_, (diagnostic, counterexamples)), *others = group
        if others:
            note = f"also for {format_name_list([name for name, _ in others])}"
            diagnostic = diagnostic._replace(help=f"{diagnostic.help}\n{note}")
        merged.append(Finding(diagnostic, counterexamples))
    return merged


def build_counterexample(draw: ExploredDraw, actions: Sequence[Action] = ()) -> Counterexample:
    problem, objects, seed = draw[:3]
    if not problem.is_random:
        seed = None
    elif seed is None:
        seed = find_seed(problem, objects)
    shortest = not 0 <= draw.exact_depth < len(actions) - 1
    return Counterexample(
        problem.name, problem.is_random, seed, objects, [a.name for a in actions], shortest
    )


def replay_to_visit(visit: VisitedState) -> Simulator:
    """Replay the path, since the search permutes interchangeable objects and a replay does not."""
    space = visit.draw.space
    simulator = Simulator(space.transition_model, space.start.copy())
    deque(replay_actions(simulator, visit.path), maxlen=0)
    return simulator


def build_observation(specification: RuleSpecification, situation: Situation) -> Observation:
    """Project `situation` onto the hypothesis's features."""
    signature, old, _ = situation
    attribute = specification.hypothesis.attribute
    if attribute and not specification.depends_on_value:
        old = attribute.type.low
    return Observation(
        signature & specification.hypothesis_mask,
        old,
        specification.get_case(signature).effect.apply(old),
    )


class SituationExample(NamedTuple):
    """A situation with its counterexample and the affected object."""

    counterexample: Counterexample
    subject: str  # the formatted object, or "" for a reward
    old: int
    change: str

    def __str__(self) -> str:
        return str(self.counterexample) + (f"; for {self.subject}" if self.subject else "")


def build_example(specification: RuleSpecification, situation: Situation) -> SituationExample:
    hypothesis, (signature, old, visit) = specification.hypothesis, situation
    subject = ""
    if attribute := hypothesis.attribute:
        state = replay_to_visit(visit).state
        predicates = PredicateSet(
            state.compiled_domain, [feature.predicate for feature in specification.features]
        )
        values, depends_on_value = state.get_column(attribute), specification.depends_on_value
        index = next(
            index
            for index, object_signature in enumerate(
                state.compute_signatures(attribute.class_name, predicates)
            )
            if object_signature == signature and (values[index] == old or not depends_on_value)
        )
        cls = state.compiled_domain.domain.classes[attribute.class_name]
        subject, old = format_object(cls, state.get_object(cls, index)), values[index]
    change = format_change(hypothesis, old, specification.get_case(signature).effect.apply(old))
    return SituationExample(
        build_counterexample(visit.draw, [*visit.path, hypothesis.action]), subject, old, change
    )


def format_name_list(names: Sequence[object], conjunction: str = "and") -> str:
    items = [str(name) for name in names]
    if len(items) > MAX_LISTED_NAMES + 1:
        items[MAX_LISTED_NAMES:] = [f"{len(items) - MAX_LISTED_NAMES:,} more"]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if items[1:] else "".join(items)
