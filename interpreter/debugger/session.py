"""An interactive episode: steps, undo, and a report of each step and its prediction."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal, NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Domain, ObjectClass, Objects, build_reward_effect
from doo.dsl.ir.problems import Problem
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.debugger.ground_explanation import explain_ground_step, format_state_changes
from doo.interpreter.debugger.step_explanation import RuleEvaluation, evaluate_rules
from doo.interpreter.formats.plan_files import PlanStep, parse_plan_line
from doo.interpreter.planning.planner import format_unknown_step
from doo.interpreter.rendering.viewport import build_initial_view, expand_area
from doo.interpreter.simulation.replay import compute_total_reward, replay_actions
from doo.interpreter.simulation.simulator import Ending, Simulator, StepOutcome
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from doo.interpreter.simulation.unknown_steps import find_unknown_case

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model

MAX_LISTED_OBJECTS = 3  # on one line
PredictionStatus = Literal["right", "wrong", "unknown"]


class StepAnnotation(NamedTuple):
    kind: Literal["fired", "stopped", "model"]
    text: str

    def __str__(self) -> str:
        return f"{self.kind:8} {self.text}"


class StepReport(NamedTuple):
    headline: str
    annotations: list[StepAnnotation]
    prediction_status: PredictionStatus | None = None  # None if there is nothing to compare
    predicted: State | None = None


class PlaySession:
    """Steps follow the true rules, or `model` if there are none. `model` predicts each step."""

    def __init__(
        self, domain: Domain, problem: Problem, seed: int = 0, model: Model | None = None
    ) -> None:
        self.domain, self.problem = domain, problem
        learned_model = model.build_transition_model() if model else None
        transition_model = (
            learned_model if learned_model and not domain.has_rules else build_true_model(domain)
        )
        self._start, self._start_area = build_initial_view(
            transition_model.compiled_domain, problem, seed
        )
        self._simulator = Simulator(transition_model, self._start.copy())
        self._model_simulator = (
            Simulator(learned_model, self._start.copy()) if learned_model else None
        )
        self.state, self.area = self._simulator.state, self._start_area
        self.has_comparison = learned_model is not None and domain.has_rules
        self.history: list[tuple[Action, StepOutcome]] = []

    @property
    def ending(self) -> Ending | None:
        return self._simulator.check_termination()

    def format_status(self) -> str:
        reward = compute_total_reward(
            [outcome for _, outcome in self.history], self.domain.discount
        )
        steps = format_count(len(self.history), "step")
        state = {"goal": "solved in ", "terminal": "a terminal state after ", None: ""}[self.ending]
        return f"{self.problem.name}: {state}{steps}, reward {reward:.10g}"

    def take_step(self, action: Action) -> StepReport:
        before, headline = self.state.copy(), f"{action.name} is not taken"
        if outcome := self._simulator.step(action):
            self.history.append((action, outcome))
            self.area = expand_area(self.area, self.state)
            no_op_text = "" if self._simulator.context.change_length else "nothing changed, "
            reward = build_reward_effect(outcome.amount).name
            headline = f"{len(self.history)}. {action.name}: {no_op_text}reward {reward}"
            headline += ", a terminal state" * (outcome.ending == "terminal")
        if self.domain.is_relational:
            annotations = self._annotate_ground_step(before, action, outcome)
        elif outcome is None and self.domain.has_rules:
            case = find_unknown_case(self._simulator)
            location = _format_location(self.domain, case.span)
            annotations = [
                StepAnnotation(
                    "stopped", f"{location}: {case.attribute or 'the reward'} is unknown"
                )
            ]
        else:
            annotations = [
                _build_annotation(evaluation, before, self.state)
                for evaluation in evaluate_rules(before, action)
            ]
        if not self._model_simulator:
            return StepReport(headline, annotations)
        self._model_simulator.state.restore(before)
        status, text = self._compare_prediction(self._model_simulator, action, before, outcome)
        annotations.append(StepAnnotation("model", f"{status}: {text}" if status else text))
        predicted = self._model_simulator.state.copy() if status in ("right", "wrong") else None
        return StepReport(headline, annotations, status, predicted)

    def _annotate_ground_step(
        self, before: State, action: Action, outcome: StepOutcome | None
    ) -> list[StepAnnotation]:
        if outcome is None and self.domain.has_rules and not self._simulator.context.failed_tree:
            return [StepAnnotation("stopped", "the reward is unknown")]
        return [
            StepAnnotation(
                "fired" if has_fired else "stopped",
                f"{_format_location(self.domain, span)}, {text}",
            )
            for has_fired, span, text in explain_ground_step(before, action, self.state)
        ]

    def list_applicable_actions(self) -> Iterator[Action]:
        return filter(self._simulator.is_applicable, self._ground_actions)

    @cached_property
    def _ground_actions(self) -> Sequence[Action]:
        return Simulator(self._simulator.transition_model, self._start.copy()).actions

    def parse_actions(self, line: SourceSpan) -> list[PlanStep]:
        return parse_plan_line(line, self.domain, self._start_objects)

    @cached_property
    def _start_objects(self) -> Objects | None:
        return self._start.get_objects() if self.domain.is_relational else None

    def undo_step(self) -> str:
        """Replay the remaining history from the initial state, so that no states are stored."""
        if not self.history:
            return "nothing to undo"
        last_action, _ = self.history.pop()
        self.state.restore(self._start)
        deque(replay_actions(self._simulator, [action for action, _ in self.history]), maxlen=0)
        return f"undid {last_action.name}"

    def restart_episode(self) -> str:
        self.history.clear()
        self.state.restore(self._start)
        self.area = self._start_area
        return "restarted"

    def _compare_prediction(
        self, model_simulator: Simulator, action: Action, before: State, outcome: StepOutcome | None
    ) -> tuple[PredictionStatus | None, str]:
        expected = model_simulator.step(action)
        if expected is None:
            return "unknown", format_unknown_step(model_simulator)
        if self.domain.is_relational:
            changes = [format_state_changes(before, model_simulator.state)]
        else:
            changes = [
                text
                for cls in self.domain.classes.values()
                if (text := _format_changes(cls, cls.attributes, before, model_simulator.state))
            ]
        reward = build_reward_effect(expected.amount).name
        text = f"{'; '.join(changes) or 'no change'}; reward {reward}"
        if outcome is None or not self.domain.has_rules:
            return None, text
        is_correct = (
            expected == outcome and model_simulator.state.get_objects() == self.state.get_objects()
        )
        return "right" if is_correct else "wrong", text


def _format_location(domain: Domain, span: SourceSpan) -> str:
    prefix = "line " if span.file == domain.file else f"{PurePath(span.file).name}:"
    return f"{prefix}{span.line}"


def _build_annotation(evaluation: RuleEvaluation, before: State, after: State) -> StepAnnotation:
    domain, (rules, fired, blocking_features, nearest, other_case_count) = (
        before.compiled_domain.domain,
        evaluation,
    )
    cls, span = domain.classes[rules[0].attribute.class_name], rules[0].span
    targets = ", ".join(str(rule.attribute) for rule in rules)
    effects = [rule.effect.name for rule in rules]
    effect_names = effects if len(set(effects)) > 1 else effects[:1]
    rule = f"{_format_location(domain, span)}, {targets} <- {', '.join(effect_names)}"
    if fired:
        changes = _format_changes(cls, [r.attribute for r in rules], before, after, fired)
        return StepAnnotation("fired", f"{rule}: {changes or 'no change'}")
    causes = " and ".join(
        f"{f.name} is {str(value).lower()}" for f, value in blocking_features.items()
    )
    if len(before.rows[cls.name]) > 1 and any(f.predicate.subjects for f in blocking_features):
        subject = (
            f"every {cls.name}" if nearest is None else _format_object_name(cls, nearest, before)
        )
        causes += f" for {subject}"
    if other_case_count:
        causes += f" (the nearest of {other_case_count + 1:,} cases)"
    return StepAnnotation("stopped", f"{rule}: {causes}")


def _format_changes(
    cls: ObjectClass,
    attributes: Sequence[Attribute],
    before: State,
    after: State,
    objects: Sequence[int] | None = None,
) -> str:
    columns = [(a, before.get_column(a), after.get_column(a)) for a in attributes]
    columns = [(a, old, new) for a, old, new in columns if old != new]
    indices = range(len(before.rows[cls.name])) if objects is None else objects
    changed = [i for i in indices if any(old[i] != new[i] for _, old, new in columns)]

    def iter_new_values(index: int) -> Iterator[str]:
        for attribute, old, new in columns:
            if old[index] != new[index]:
                yield f"{attribute.name} = {attribute.type.format_value(new[index])}"

    texts = [
        f"{_format_object_name(cls, index, before)} gets {', '.join(iter_new_values(index))}"
        for index in changed[:MAX_LISTED_OBJECTS]
    ]
    if len(changed) > MAX_LISTED_OBJECTS:
        texts.append(f"and {len(changed) - MAX_LISTED_OBJECTS:,} more")
    return "; ".join(texts)


def _format_object_name(cls: ObjectClass, index: int, state: State) -> str:
    """Identify an object by its position or, with none, by its row number in the table."""
    if len(state.rows[cls.name]) == 1:
        return cls.name
    if not cls.position:
        return f"{cls.name} {index + 1}"
    x, y = (state.get_column(attribute)[index] for attribute in cls.position)
    return f"{cls.name} at ({x}, {y})"
