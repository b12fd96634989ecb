"""Writes a relational state's observation and action mask."""

from __future__ import annotations

from doo.interpreter.compiler.memory import I32, U8, Record
from doo.interpreter.compiler.state_native import WORK, exceeds_work_limit
from doo.interpreter.simulation.step_native import (
    AMBIGUOUS,
    CONTINUE,
    INAPPLICABLE,
    OUT_OF_RANGE,
    TEST,
    UNEXPANDED,
    StepContext,
    apply_action,
    compute_reward_and_termination,
    descend_tree,
    load_arguments,
    record_failure,
)


class EpisodeBinding(Record):
    """Maps an environment's actions and observation entries to the ids and slots of one layout."""

    ground_actions: I32  # as in StepContext
    has_objects: U8  # for each action, whether all its arguments exist
    entry_count: int
    slots: I32  # for each entry: its slot, negated for a reference, or 0 for a constant
    constants: I32
    object_numbers: I32  # by id, the number that stands for the object in an observation


def apply_bound_action(context: StepContext, binding: EpisodeBinding, action: int) -> int:
    """An action on an object that this problem lacks is inapplicable."""
    if binding.has_objects[action]:
        return apply_action(context, action)
    context.change_length = 0
    return compute_reward_and_termination(context, action, 1)


def observe_state(context: StepContext, binding: EpisodeBinding, out: I32, mask: U8) -> int:
    state, table = context.state, context.rules
    for entry in range(binding.entry_count):
        slot = binding.slots[entry]
        if slot > 0:
            out[entry] = state[slot]
        elif slot < 0:
            out[entry] = binding.object_numbers[state[-slot]]
        else:
            out[entry] = binding.constants[entry]
    for action in range(context.action_count):
        mask[action] = 0
        if binding.has_objects[action]:
            state[WORK] = 0
            start = table[load_arguments(context, action)]
            leaf = descend_tree(table, table[start], state, 0, TEST)
            if exceeds_work_limit(state):
                return OUT_OF_RANGE
            if table[leaf] == UNEXPANDED:
                return record_failure(context, action, start, 0, leaf, AMBIGUOUS)
            mask[action] = table[leaf] != INAPPLICABLE
    return CONTINUE
