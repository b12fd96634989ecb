"""Breadth-first search under the true rules, which records each situation where it first occurs.

A view defines a situation: some predicates of one class's objects, and perhaps the value
of an attribute. Situations are kept as the keys of a second set of states. A key's first word
holds the view and the value, and the rest the signature. Its cost is the fewest steps to it.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I32, I64, Record, call
from doo.interpreter.compiler.state_native import END, FIRST, STRIDE
from doo.interpreter.planning.state_store_native import (
    ABORTED,
    COST,
    DONE,
    FIELD_OVERFLOW,
    FLAGS,
    FULL,
    KEY,
    LINK,
    PAUSED,
    StateStore,
    find_slot,
    get_node,
    get_slot_state,
    hash_key,
    intern_state,
    load_state,
    pack_successor,
    set_bits,
    should_pause,
    store_key,
)
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    GOAL,
    UNKNOWN,
    check_termination,
    compute_reward_and_termination,
    predict_changes,
    swap_changes,
)

# A view, followed by its tests, each a function and a bit. Deferred tests are evaluated for each
# object or, in the view of a reward, after the step. An OFFSET of 0 records no value.
BLOCK, OFFSET, DEFERRED_TESTS, NEXT_VIEW, TESTS = range(5)
VIEW_BITS = DRAW_SHIFT = 32


class SituationRecorder(Record):
    views: I64
    views_end: int  # of the views of objects, which come first
    reward_views: I64  # for each action, where its view starts, or -1
    seen: StateStore  # a situation's link is the draw and the state in which it occurred
    is_full: int  # whether a situation was dropped
    update_count: int  # how often `seen` has changed
    draw: int
    remaining_states: int  # states that may still be expanded
    visited: int
    # Once only `reserve` states are left, the search goes deep: `width` states of each depth.
    reserve: int
    width: int
    level_end: int  # the first state of the next depth
    stride: int
    exact_depth: int  # up to which no state was missed, or -1 if none was
    goal: int  # the first goal state, or -1
    met_unknown: int  # whether the rules leave some reachable step unknown
    has_unknown_rewards: int
    range_violations: I32  # for each action, 1 more than the first state in which it leaves a range


@alwaysinline
def evaluate_tests(recorder: SituationRecorder, first: int, end: int, state: I32, me: int) -> None:
    for at in range(first, end, 2):
        bit = recorder.views[at + 1]
        set_bits(
            recorder.seen.key, 1 + (bit >> 6), bit & 63, 1, call(recorder.views[at], state, me)
        )


@alwaysinline
def begin_key(recorder: SituationRecorder, view: int, state: I32) -> None:
    recorder.seen.key[0], recorder.seen.key[1] = view, 0
    for word in range(2, recorder.seen.words):
        recorder.seen.key[word] = 0
    evaluate_tests(recorder, view + TESTS, recorder.views[view + DEFERRED_TESTS], state, 0)


def record_situation(recorder: SituationRecorder, depth: int, index: int) -> None:
    seen = recorder.seen
    hashed = hash_key(seen, seen.key)
    slot = find_slot(seen, seen.key, hashed)
    if not seen.slots[slot]:
        if seen.count == seen.capacity:
            recorder.is_full = 1
            return
        get_node(seen, store_key(seen, slot, seen.key, hashed))[COST] = depth + 1
    situation = get_node(seen, get_slot_state(seen, slot))
    if depth < situation[COST]:
        situation[COST], situation[LINK] = depth, recorder.draw << DRAW_SHIFT | index
        recorder.update_count += 1


def record_object_situations(
    recorder: SituationRecorder, state: I32, depth: int, index: int
) -> None:
    views, view = recorder.views, 0
    while view < recorder.views_end:
        block, offset = views[view + BLOCK], views[view + OFFSET]
        deferred, next_view = views[view + DEFERRED_TESTS], views[view + NEXT_VIEW]
        is_uniform = deferred == next_view and not offset
        if not is_uniform or deferred > view + TESTS or not index:
            begin_key(recorder, view, state)
            for row in range(state[block + FIRST], state[block + END], state[block + STRIDE]):
                evaluate_tests(recorder, deferred, next_view, state, row)
                if offset:
                    recorder.seen.key[0] = state[row + offset] << VIEW_BITS | view
                record_situation(recorder, depth, index)
                if is_uniform:
                    break
        view = next_view


@alwaysinline
def should_expand(states: StateStore, recorder: SituationRecorder, index: int, depth: int) -> int:
    if index >= recorder.level_end:
        recorder.level_end, recorder.stride = states.count, 0
    if not recorder.stride and recorder.remaining_states <= recorder.reserve:
        recorder.stride = 1 + (recorder.level_end - index) // recorder.width
    if recorder.stride <= 1 or not (index * 0x9E3779B1 >> 12) % recorder.stride:
        return 1
    if recorder.exact_depth < 0:
        recorder.exact_depth = depth
    return 0


def explore_states(states: StateStore, recorder: SituationRecorder) -> int:
    context, state = states.context, states.context.state
    while states.cursor < states.count:
        index = states.cursor
        node = get_node(states, index)
        if should_pause(states):
            return PAUSED
        if states.count + context.action_count > states.capacity:
            return FULL
        if should_expand(states, recorder, index, node[COST]) and node[LINK] & FLAGS == CONTINUE:
            if recorder.remaining_states <= 0 or recorder.is_full:
                return ABORTED
            load_state(states, index)
            record_object_situations(recorder, state, node[COST], index)
            for action in range(context.action_count):
                result = predict_changes(context, action)
                if (
                    not result
                    and recorder.has_unknown_rewards
                    and compute_reward_and_termination(context, action, 0) == UNKNOWN
                ):
                    result = UNKNOWN
                if result:
                    if result == UNKNOWN:
                        recorder.met_unknown = 1
                    elif not recorder.range_violations[action]:
                        recorder.range_violations[action] = index + 1
                    continue
                view = recorder.reward_views[action]
                if view >= 0:
                    begin_key(recorder, view, state)
                if context.change_length:
                    swap_changes(context)
                    result = check_termination(context)
                if view >= 0:
                    evaluate_tests(
                        recorder,
                        recorder.views[view + DEFERRED_TESTS],
                        recorder.views[view + NEXT_VIEW],
                        state,
                        0,
                    )
                    record_situation(recorder, node[COST], index)
                if context.change_length:
                    swap_changes(context)
                    if pack_successor(states, node[KEY:], states.key):
                        return FIELD_OVERFLOW
                    target = intern_state(states, node[COST] + 1, index, action, result)
                    if result == GOAL and recorder.goal < 0:
                        recorder.goal = target
            recorder.remaining_states -= 1
            recorder.visited += 1
        states.cursor, states.expanded = index + 1, states.expanded + 1
    return DONE
