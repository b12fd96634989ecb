"""Enumerates how often to take each of a list of commuting actions, depth first."""

from __future__ import annotations

from doo.interpreter.compiler.memory import I32, Record, call
from doo.interpreter.planning.state_store_native import (
    ABORTED,
    DONE,
    PAUSED,
    StateStore,
    should_pause,
)
from doo.interpreter.simulation.step_native import (
    EXPAND_RULES,
    predict_changes,
    swap_changes,
)


class CommutingRecord(Record):
    actions: I32  # one for each depth
    periods: I32  # the repetitions that restore the state
    depth_count: int
    # The rows that no deeper action changes. Those of a depth start at `first_row[depth]`.
    final_rows: I32
    first_row: I32
    violates_goal: int  # a function of the state and a row
    counts: I32
    total: int
    depth: int
    is_untested: int  # whether `counts[depth]` has changed since its rows were tested
    best_counts: I32
    best_total: int


def enumerate_counts(states: StateStore, record: CommutingRecord) -> int:
    context, counts = states.context, record.counts
    while record.depth >= 0:
        if should_pause(states):
            return PAUSED
        depth, is_feasible = record.depth, record.is_untested and record.total < record.best_total
        for at in range(record.first_row[depth], record.first_row[depth + 1]):
            if is_feasible and call(record.violates_goal, context.state, record.final_rows[at]):
                is_feasible = 0
        if is_feasible and depth + 1 < record.depth_count:
            record.depth += 1
            continue
        if is_feasible:
            record.best_total = record.total
            for at in range(record.depth_count):
                record.best_counts[at] = counts[at]
        record.is_untested = 0
        result = predict_changes(context, record.actions[depth])
        if result:
            return result if result == EXPAND_RULES else ABORTED
        swap_changes(context)
        counts[depth] += 1
        record.total += 1
        record.is_untested = counts[depth] < record.periods[depth]
        if not record.is_untested:
            record.total, counts[depth], record.depth = record.total - counts[depth], 0, depth - 1
        states.cursor += 1
        states.expanded = states.cursor // context.action_count
    return DONE
