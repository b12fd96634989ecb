"""Replays packed trace records on a model, and stops at the first that it does not confirm.

A record is a sequence of 64-bit words: a fixed header, the state if any, and the step's changes.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.compiler.state_native import END, FIRST, STRIDE, set_attribute
from doo.interpreter.simulation.step_native import (
    CHANGE_SIZE,
    CONTINUE,
    EXPAND_REWARDS,
    EXPAND_RULES,
    FIRST_SEARCH_RESULT,
    TERMINAL,
    StepContext,
    check_termination,
    compute_reward_and_termination,
    predict_changes,
    swap_changes,
)

FINISHED, DEFERRED, OTHER_COUNTS = range(FIRST_SEARCH_RESULT, FIRST_SEARCH_RESULT + 3)

# A record's header. The sizes are in words, and MIN_REWARD exceeds MAX_REWARD if there is none.
STATE_SIZE, NEXT_SIZE, ACTION, MIN_REWARD, MAX_REWARD, TERMINATED, HEADER_SIZE = range(7)
NO_STEP, UNPACKED = -1, -2  # in ACTION; an UNPACKED line is a trace header or an error
UNSPECIFIED = -1  # in TERMINATED
# A state is the object count of each class, then a table for each class. `next` is some tables.
# A table's header is followed by each attribute's offset in a row, and then by the rows.
BLOCK, OBJECT_COUNT, ATTRIBUTE_COUNT, TABLE_HEADER_SIZE = range(4)
# Values of `reward_mode`.
IGNORE_REWARD, CHECK_REWARD, DEFER_REWARD = range(3)


class ReplayCursor(Record):
    words: I64
    offset: int  # of the next record
    end: int
    context: StepContext
    class_count: int
    reward_mode: int
    defers_states: int
    is_in_episode: int
    line_count: int
    step_count: int
    episode_count: int


def replay_records(cursor: ReplayCursor) -> int:
    while cursor.offset < cursor.end:
        record = cursor.words[cursor.offset :]
        if record[ACTION] == UNPACKED:
            return DEFERRED
        if record[STATE_SIZE]:
            result = replay_state(cursor, record)
            if result != CONTINUE:
                return result
        if record[ACTION] != NO_STEP:
            result = replay_step(cursor, record)
            if result != CONTINUE:
                return result if result == EXPAND_RULES or result == EXPAND_REWARDS else DEFERRED  # noqa: SIM109
            cursor.step_count += 1
        cursor.offset += HEADER_SIZE + record[STATE_SIZE] + record[NEXT_SIZE]
        cursor.line_count += 1
    return FINISHED


def replay_state(cursor: ReplayCursor, record: I64) -> int:
    if cursor.defers_states:
        return DEFERRED
    tables = record[HEADER_SIZE + cursor.class_count :]
    size = record[STATE_SIZE] - cursor.class_count
    difference_count = count_differences(cursor.context.state, tables, size, 0)
    if difference_count < 0:
        return OTHER_COUNTS
    if difference_count:
        count_differences(cursor.context.state, tables, size, 1)
    if difference_count or record[ACTION] == NO_STEP or not cursor.is_in_episode:
        cursor.episode_count += 1
    cursor.is_in_episode = 1
    return CONTINUE


def replay_step(cursor: ReplayCursor, record: I64) -> int:
    """Apply the step only if the model predicts every field of the record."""
    context, tables = cursor.context, record[HEADER_SIZE + record[STATE_SIZE] :]
    result = predict_changes(context, record[ACTION])
    if result != CONTINUE:
        return result
    difference_count = count_differences(context.state, tables, record[NEXT_SIZE], 0)
    if CHANGE_SIZE * difference_count != context.change_length:
        return DEFERRED
    if cursor.reward_mode != IGNORE_REWARD and record[MIN_REWARD] <= record[MAX_REWARD]:
        if cursor.reward_mode == DEFER_REWARD:
            return DEFERRED
        result = compute_reward_and_termination(context, record[ACTION], 0)
        if result > TERMINAL:
            return result
        if context.reward < record[MIN_REWARD] or context.reward > record[MAX_REWARD]:
            return DEFERRED
    swap_changes(context)
    mismatch_count = count_differences(context.state, tables, record[NEXT_SIZE], 0)
    if record[TERMINATED] != UNSPECIFIED and record[TERMINATED] != int(
        check_termination(context) != CONTINUE
    ):
        mismatch_count += 1
    if mismatch_count:
        swap_changes(context)
        return DEFERRED
    return CONTINUE


@noinline
def count_differences(state: I32, tables: I64, size: int, overwrite: int) -> int:
    """Count the values in `tables` that differ from `state`, or -1 if an object count does."""
    index, difference_count = 0, 0
    while index < size:
        block, attribute_count = tables[index + BLOCK], tables[index + ATTRIBUTE_COUNT]
        first, end, stride = state[block + FIRST], state[block + END], state[block + STRIDE]
        if tables[index + OBJECT_COUNT] * stride != end - first:
            return -1
        offsets = tables[index + TABLE_HEADER_SIZE :]
        index += TABLE_HEADER_SIZE + attribute_count
        for row in range(first, end, stride):
            for column in range(attribute_count):
                if state[row + offsets[column]] != tables[index + column]:
                    difference_count += 1
                    if overwrite:
                        set_attribute(state, block, row, offsets[column], tables[index + column])
            index += attribute_count
    return difference_count
