"""The error for observations that no selection of candidates explains."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import build_reward_effect
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.learning.advice import build_hidden_state_advice
from doo.interpreter.learning.discovery.replay_buffer import BufferedTransition
from doo.interpreter.learning.discovery.tables import EffectTable
from doo.interpreter.simulation.simulator import format_object


class UnexplainedStepsError(DooError):
    """No small set of candidate predicates separates steps with different outcomes."""

    def __init__(self, summary: str, advice: str, indices: Sequence[int]) -> None:
        super().__init__(summary, advice)
        self.transition_indices = indices  # in the replay buffer
        self.transition_table = ""  # a caller may add the objects of those transitions

    def __str__(self) -> str:
        parts = filter(None, [self.args[0], self.transition_table, self.args[1]])
        return replace_control_characters("\n\n".join(parts))


def _have_equal_states(steps: Sequence[BufferedTransition]) -> bool:
    first, *others = ((step.action, step.before.get_objects()) for step in steps)
    return bool(others) and all(other == first for other in others)


def build_unexplained_error(
    table: EffectTable, transitions: Sequence[BufferedTransition]
) -> UnexplainedStepsError:
    changes = table.find_conflict()
    origins = [table.changes[change] for change in changes]
    steps = [transitions[origin.transition_index] for origin in origins]
    subject = ", ".join(map(str, table.attributes)) or "reward"
    lines = [f"no candidate predicate explains these steps of {steps[0].action.name}: {subject}"]
    for number, (origin, step) in enumerate(zip(origins, steps, strict=True), 1):
        lines.append(f"  ({number}) {step.source}")
        if not table.attributes:
            lines.append(f"      the reward is {build_reward_effect(step.amount or 0).name}")
        for attribute in table.attributes:
            cls = step.before.compiled_domain.domain.classes[attribute.class_name]
            row = step.before.get_object(cls, origin.object_index)
            value = attribute.type.format_value(
                step.after.get_column(attribute)[origin.object_index]
            )
            lines.append(f"      {format_object(cls, row)} has {attribute.name} = {value} after it")
    is_random = _have_equal_states(steps) and len({o.object_index for o in origins}) == 1
    advice = build_hidden_state_advice(not table.attributes, is_random)
    if is_random:
        lines.append("  One state and action had two outcomes, so no predicate can separate them.")
    else:
        advice.insert(0, "declare a predicate that tells these steps apart: it becomes a candidate")
    indices = [origin.transition_index for origin in origins]
    return UnexplainedStepsError("\n".join(lines), "\n  ".join(["What to try:", *advice]), indices)
