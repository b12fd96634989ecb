"""Breadth-first search over known steps. A state's cost is its depth, and its flags its ending."""

from __future__ import annotations

from doo.interpreter.compiler.memory import I32, I64, U8, Record
from doo.interpreter.planning.state_store_native import (
    COST,
    DONE,
    FIELD_OVERFLOW,
    FLAGS,
    FULL,
    KEY,
    LINK,
    PAUSED,
    StateStore,
    get_node,
    intern_state,
    load_state,
    pack_successor,
    should_pause,
)
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    TERMINAL,
    UNKNOWN,
    compute_reward_and_termination,
    predict_changes,
)

NO_TARGET = -1  # of an unknown step


class BreadthFirstRecord(Record):
    # The first unknown steps found, each as its state and action.
    unknowns: I32
    unknown_count: int
    unknown_capacity: int
    extra_depth: int  # how much deeper than the first unknown to search; unlimited if negative
    # Each step's next state and reward, at state * actions + action, if `keeps_edges`.
    keeps_edges: int
    targets: I32
    amounts: I64
    is_applicable: U8  # if not, the step leads to its own state with no reward


def run_breadth_first(states: StateStore, record: BreadthFirstRecord) -> int:
    context = states.context
    while states.cursor < states.count:
        index, unknown_count = states.cursor, record.unknown_count
        node = get_node(states, index)
        if unknown_count and record.extra_depth >= 0:
            nearest = get_node(states, record.unknowns[0])[COST]
            if (
                unknown_count == record.unknown_capacity
                or node[COST] > nearest + record.extra_depth
            ):
                return DONE
        if should_pause(states):
            return PAUSED
        if node[LINK] & FLAGS == CONTINUE:
            load_state(states, index)
            if states.count + states.candidate_count > states.capacity:
                return FULL
            if record.keeps_edges:
                for action in range(context.action_count):
                    record.targets[index * context.action_count + action] = index
            for position in range(states.candidate_count):
                action = states.candidates[position]
                result, target = predict_changes(context, action), NO_TARGET
                if result == CONTINUE and not context.is_applicable:
                    continue
                if result == CONTINUE:
                    result = compute_reward_and_termination(context, action, 0)
                if result <= TERMINAL:
                    if pack_successor(states, node[KEY:], states.key):
                        return FIELD_OVERFLOW
                    target = intern_state(states, node[COST] + 1, index, action, result)
                elif result != UNKNOWN:
                    return result
                elif unknown_count < record.unknown_capacity:
                    record.unknowns[2 * unknown_count], record.unknowns[2 * unknown_count + 1] = (
                        index,
                        action,
                    )
                    unknown_count += 1
                if record.keeps_edges:
                    at = index * context.action_count + action
                    record.targets[at], record.amounts[at] = target, context.reward
                    record.is_applicable[at] = 1
        # Committed last, since a state is expanded again after a lazy table has grown.
        record.unknown_count = unknown_count
        states.cursor, states.expanded = index + 1, states.expanded + 1
    return DONE
