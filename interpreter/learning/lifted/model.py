"""A learned model of a relational domain: a lifted version space for each action."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from doo.dsl.ir.domain import UNKNOWN, Action, Attribute, Domain
from doo.dsl.ir.expressions import TRUE, Expr, RelationRead, reads_state, walk_expression
from doo.dsl.ir.relational import Goal, GroundAction, RelationalObjects
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_list
from doo.interpreter.learning.lifted import refutation
from doo.interpreter.learning.lifted.conditions import format_condition, list_conjuncts
from doo.interpreter.learning.lifted.hypothesis_space import LiftedHypothesis, SpaceOptions
from doo.interpreter.learning.lifted.observations import StepLifter, Valuation
from doo.interpreter.learning.lifted.refutation import LiftedRefutedError
from doo.interpreter.learning.lifted.rules import build_literal_conditions, build_safe_action
from doo.interpreter.learning.lifted.tables import build_planning_model, build_prediction_model
from doo.interpreter.learning.lifted.version_space import (
    InconsistencyError,
    LiftedVersionSpace,
    iter_bits,
)
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

NEGATION_REQUIREMENTS = {":negative-preconditions", ":disjunctive-preconditions", ":adl"}
EQUALITY_REQUIREMENTS = {":equality", ":adl"}


class LiftedStep(NamedTuple):
    before: RelationalObjects
    action: GroundAction
    after: RelationalObjects
    is_applicable: bool | None  # None if the source does not say
    source: str


class LiftedModel(Model):
    is_lifted = True

    def __init__(self, domain: Domain, options: SpaceOptions | None = None) -> None:
        super().__init__(domain)
        self.options = options or get_space_options(domain)
        hypotheses = [LiftedHypothesis(domain, action, self.options) for action in domain.actions]
        self.compiled_domain.add_functions(
            [f.predicate for h in hypotheses for t in h.targets for f in t.features]
            + [feature.predicate for h in hypotheses for feature in h.conditions],
            [term for hypothesis in hypotheses for term in _iter_terms(hypothesis)],
        )
        self.spaces = [LiftedVersionSpace(hypothesis) for hypothesis in hypotheses]
        self.lifters = [StepLifter(self.compiled_domain, hypothesis) for hypothesis in hypotheses]
        self.steps: list[LiftedStep] = []  # those that changed a version space

    def copy_for_training(self, predictor: str | None = None, rewards: bool = False) -> LiftedModel:
        if predictor not in (None, self.predictor):
            raise UsageError(
                f"{format_parameter('predictor')} must be {self.predictor} in a relational domain,"
                f" not {predictor!r}"
            )
        if rewards:
            raise UsageError(
                f"{format_parameter('learn_rewards')} does not support relational domains:"
                f" give the rewards in {self.domain.file}"
            )
        clone = LiftedModel.__new__(LiftedModel)
        Model.__init__(clone, self.domain)
        clone.options, clone.lifters = self.options, self.lifters
        # An update replaces a version space, so the copies can share the current ones.
        clone.spaces, clone.steps = list(self.spaces), list(self.steps)
        clone.initial_states = list(self.initial_states)
        return clone

    @property
    def bound(self) -> int:
        return sum(space.hypothesis.bound for space in self.spaces)

    def list_space_notes(self) -> list[str]:
        notes = []
        if names := [s.hypothesis.action.name for s in self.spaces if s.hypothesis.is_from_rules]:
            notes.append(
                f"The hypothesis space was extended from the rules of {format_list(names)}."
            )
        if self.domain.hypothesis_block_spans:
            notes.append(
                "Hypothesis blocks do not apply to a relational domain, and were not used."
            )
        return notes

    def is_complete(self) -> bool:
        return not self.describe_unknown_step()

    def describe_unknown_step(self) -> str:
        """One thing that the model does not know, or "" if it predicts every step."""
        for space, action in zip(self.spaces, self.extract_actions(), strict=True):
            if not space.has_succeeded:
                return f"the model has never seen {action.name} succeed"
            required = set(build_literal_conditions(space, space.required_literals))
            for conjunct in list_conjuncts(action.precondition):
                if conjunct not in required:
                    test = format_condition(conjunct)
                    return f"the model does not know what {action.name} does unless {test}"
            for rule in action.rules:
                if rule.effect is UNKNOWN:
                    return (
                        f"the model does not know every effect of {action.name} on {rule.attribute}"
                    )
        return ""

    def build_transition_model(self) -> TransitionModel:
        return build_prediction_model(self.compiled_domain, self.spaces)

    def build_planning_model(self, goal: Goal | None) -> TransitionModel:
        """A model without unknown preconditions, whose plans for `goal` fit every hypothesis."""
        return build_planning_model(self.compiled_domain, self.extract_actions(goal))

    def extract_actions(self, goal: Goal | None = None) -> list[Action]:
        """The actions that are safe to plan with. Without a `goal`, their effects are exact."""
        bounded_attributes = self._find_monotone_attributes(goal) if goal else set()
        return [build_safe_action(space, bounded_attributes) for space in self.spaces]

    def _find_monotone_attributes(self, goal: Goal) -> set[Attribute]:
        """The relations in which a further true atom can invalidate no plan for `goal`."""
        hypotheses = [space.hypothesis for space in self.spaces]
        if (
            not self.options.is_boolean
            or goal.rest != TRUE
            or any(target.is_from_rules for h in hypotheses for target in h.targets)
        ):
            return set()
        attributes = {relation.attribute for relation in self.domain.relations.values()}
        for space in self.spaces:
            for index in iter_bits(space.literals if space.has_succeeded else 0):
                feature, polarity = space.hypothesis.get_literal(index)
                if not (polarity and isinstance(feature.predicate.body, RelationRead)):
                    nodes = walk_expression(feature.predicate.body)
                    attributes -= {
                        n.relation.attribute for n in nodes if isinstance(n, RelationRead)
                    }
        return attributes - {g.attribute for g in goal.literals if bool(g.value) != g.is_equal}

    def observe_step(self, step: LiftedStep, state: State | None = None) -> bool:
        """Learn from `step`, which starts in `state`. Return whether it was unknown.

        Raises RefutedError, and leaves the model unchanged, if no hypothesis explains it.
        """
        action, state = step.action, state or State(self.compiled_domain, step.before)
        space, lifter = self.spaces[action.index], self.lifters[action.index]
        violated = lifter.compute_violated_literals(state, action.objects)
        predicted = space.predict_applicability(violated)
        is_applicable = True if step.before != step.after else step.is_applicable
        if predicted is False and not is_applicable:
            return False
        before, after = (Valuation(self.domain, objects) for objects in (step.before, step.after))
        changes = {}
        if is_applicable is not False:
            changes = lifter.compute_changes(state, action.objects, before, after)
        outcomes = [space.predict_values(change) for change in changes.values()]
        is_known = predicted is False or (bool(predicted) and all(len(o) == 1 for o in outcomes))

        def build_error(cause: str) -> LiftedRefutedError:
            message = f"{step.source}: no hypothesis explains {action.name}: {cause}"
            return LiftedRefutedError(message, is_known)

        for slot in before.list_differences(after):
            if slot not in changes:
                values = before.get_value(slot), after.get_value(slot)
                text = refutation.format_slot_change(slot, *values, step.before.names)
                raise build_error(refutation.explain_unreachable_change(text))
        updated = space.copy()
        try:
            updated.observe_step(violated, list(changes.values()), is_applicable)
        except InconsistencyError as error:
            texts = (
                refutation.format_slot_change(slot, change.old, change.new, step.before.names)
                for slot, change in changes.items()
                if change == error.change
            )
            cause = refutation.explain_inconsistency(
                space.hypothesis, error.change, next(texts, "")
            )
            raise build_error(cause) from None
        if vars(updated) != vars(space):
            self.steps.append(step)
            self.spaces[action.index] = updated
            self.version += 1
            self.__dict__.pop("live_transition_model", None)
        return not is_known


def get_space_options(domain: Domain) -> SpaceOptions:
    from doo.dsl.pddl.imported_domain import ImportedDomain

    if not isinstance(domain, ImportedDomain):
        return SpaceOptions()
    requirements = domain.translation.task.requirements
    return SpaceOptions(
        allows_negation=bool(requirements & NEGATION_REQUIREMENTS),
        allows_equality=bool(requirements & EQUALITY_REQUIREMENTS),
        is_boolean=True,
    )


def _iter_terms(hypothesis: LiftedHypothesis) -> Iterator[Expr]:
    for target in hypothesis.targets:
        yield from target.location.objects or ()
        yield from (e.body for e in target.effects if e and reads_state(e.body))
