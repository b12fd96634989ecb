"""Action elimination (Nakhost and Müller 2010).

It drops one step and the later ones that become inapplicable, if the rest still reach the goal.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import noinline
from doo.interpreter.compiler.memory import I32, Record, call
from doo.interpreter.planning.state_store_native import DONE, PAUSED, StateStore, should_pause
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    StepContext,
    predict_changes,
    swap_changes,
)

STEPS_PER_EXPANSION, CELLS_PER_STEP = 16, 128


class EliminationRecord(Record):
    plan: I32
    length: int
    position: int  # the steps before it stay
    prefix_state: I32  # after those steps
    cell_count: int
    suffix: I32  # scratch


@noinline
def copy_cells(source: I32, target: I32, count: int) -> None:
    for at in range(count):
        target[at] = source[at]


@noinline
def replay_suffix(context: StepContext, record: EliminationRecord) -> int:
    """Keep the applicable steps after `position`. Return their number, or -1 if they fail."""
    length = 0
    for at in range(record.position + 1, record.length):
        if call(context.terminal, context.state, 0):
            return -1
        if predict_changes(context, record.plan[at]) != CONTINUE:
            return -1
        if context.change_length:
            swap_changes(context)
            record.suffix[length], length = record.plan[at], length + 1
    return length if call(context.goal, context.state, 0) else -1


def eliminate_actions(states: StateStore, record: EliminationRecord) -> int:
    context = states.context
    while record.position < record.length:
        if should_pause(states):
            return PAUSED
        work = record.length - record.position + record.cell_count // CELLS_PER_STEP
        states.expanded += 1 + work // STEPS_PER_EXPANSION
        copy_cells(record.prefix_state, context.state, record.cell_count)
        length = replay_suffix(context, record)
        if length >= 0:
            copy_cells(record.suffix, record.plan[record.position :], length)
            record.length = record.position + length
            continue
        copy_cells(record.prefix_state, context.state, record.cell_count)
        result = predict_changes(context, record.plan[record.position])
        if result:
            return result
        swap_changes(context)
        copy_cells(context.state, record.prefix_state, record.cell_count)
        record.position += 1
    return DONE
