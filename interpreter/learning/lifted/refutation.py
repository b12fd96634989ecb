"""Explains why no lifted hypothesis fits a step."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import Attribute
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.learning.lifted.hypothesis_space import LiftedHypothesis
from doo.interpreter.learning.lifted.observations import Slot
from doo.interpreter.learning.lifted.version_space import SlotChange

RULES_ADVICE = (
    "write rules for the actions: their tests, targets and effects join the hypothesis space"
)
DATA_ADVICE = "or check the recorded states for an error, or for a missing attribute or relation"


class LiftedRefutedError(RefutedError):
    def __init__(self, message: str, wrong_prediction: bool = False) -> None:
        DooError.__init__(self, message)
        self.wrong_prediction = wrong_prediction

    def __str__(self) -> str:
        return replace_control_characters(self.args[0])


def format_slot_change(slot: Slot, old: int, new: int, names: Sequence[str]) -> str:
    attribute, ids = slot
    objects = ", ".join(names[object_id] for object_id in ids)
    name = f"{objects}.{attribute.name}" if attribute.name else f"{attribute}({objects})"
    values = (_format_value(attribute, value, names) for value in (old, new))
    return f"{name.removesuffix('()')} {' -> '.join(values)}"


def _format_value(attribute: Attribute, value: int, names: Sequence[str]) -> str:
    return names[value] if attribute.type.kind == "object" else attribute.type.format_value(value)


def explain_unreachable_change(change_text: str) -> str:
    advice = "add a parameter for each object that the action changes"
    return _add_advice(f"it gave {change_text}, which its parameters do not denote", advice)


def explain_inconsistency(
    hypothesis: LiftedHypothesis, change: SlotChange | None, change_text: str
) -> str:
    name = hypothesis.action.name
    if change is None:
        cause = f"no conjunction of tests separates the steps where {name} succeeded and failed"
        advice = "declare a predicate for the missing test"
        if not hypothesis.options.allows_negation:
            advice = "add :negative-preconditions or :equality to the domain's :requirements"
        return _add_advice(cause, advice)
    locations = " and ".join(target.location.term.text for (target, _), _ in change.writers)
    cause = f"no effect on {locations} explains both {change_text or 'it'} and the earlier steps"
    return _add_advice(cause, "if the effect is conditional, split the action into one per case")


def _add_advice(cause: str, advice: str) -> str:
    return "\n  ".join([f"{cause}\n\nWhat to try:", advice, f"or {RULES_ADVICE}", DATA_ADVICE])
