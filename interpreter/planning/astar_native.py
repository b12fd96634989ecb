"""A* over known steps. Goal states are not stored: the best step into one is."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record, call, prefetch
from doo.interpreter.planning.cost_model import INFINITE_COST, CostModel, compute_step_cost
from doo.interpreter.planning.pattern_database_native import (
    DEAD_END,
    PatternDatabase,
    estimate_distance,
)
from doo.interpreter.planning.state_store_native import (
    ABORTED,
    CLOSED,
    COST,
    DONE,
    FIELD_OVERFLOW,
    FULL,
    KEY,
    LINK,
    PAUSED,
    WORK_PER_EXPANSION,
    StateStore,
    find_slot,
    get_home_slot,
    get_node,
    get_slot_state,
    hash_key,
    load_state,
    pack_successor,
    set_link,
    should_pause,
    store_key,
)
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    GOAL,
    TERMINAL,
    UNKNOWN,
    compute_reward_and_termination,
    predict_changes,
    swap_changes,
)

MAX_COST = 2**60
CANDIDATE_WORK = 64  # so that a relational expansion counts by its branching factor

# For each candidate action, the length of its change list and, if it fits, the list itself.
STASHED, STASH_SIZE, NO_SUCCESSOR = 1, 17, -1


class AStarRecord(Record):
    heuristic: PatternDatabase
    # In a relational domain, a function of `estimator`, a state and `work` that bounds its cost.
    estimate_cost: int
    estimator: Record
    work: I64  # one word: what the estimates of this expansion have used
    costs: CostModel
    optimistic: int  # an unknown step counts as the best step into the goal
    has_unknown_rewards: int
    # The queue: buckets of (priority, first entry) in descending order, and (state, next entry).
    buckets: I64
    bucket_count: int
    entries: I32
    entry_count: int
    entry_capacity: int
    free_entry: int
    hashes: I64
    stash: I32
    best_cost: int
    best_state: int
    best_action: int
    unknown_state: int
    unknown_action: int


@alwaysinline
def push_state(record: AStarRecord, priority: int, index: int) -> None:
    buckets, at = record.buckets, 2 * record.bucket_count
    while at and buckets[at - 2] < priority:
        at -= 2
    if at and buckets[at - 2] == priority:
        at -= 2
    else:
        insert_bucket(record, at, priority)
    entry = record.free_entry
    if entry:
        record.free_entry = record.entries[entry + 1]
    else:
        record.entry_count += 1
        entry = 2 * record.entry_count
    record.entries[entry], record.entries[entry + 1] = index, buckets[at + 1]
    buckets[at + 1] = entry


@noinline
def insert_bucket(record: AStarRecord, at: int, priority: int) -> None:
    for word in range(2 * record.bucket_count - 1, at - 1, -1):
        record.buckets[word + 2] = record.buckets[word]
    record.buckets[at], record.buckets[at + 1] = priority, 0
    record.bucket_count += 1


@alwaysinline
def pop_state(record: AStarRecord) -> int:
    top = record.buckets[2 * record.bucket_count - 2 :]
    entry = top[1]
    top[1] = record.entries[entry + 1]
    if not top[1]:
        record.bucket_count -= 1
    record.entries[entry + 1], record.free_entry = record.free_entry, entry
    return record.entries[entry]


@alwaysinline
def update_incumbent(record: AStarRecord, cost: int, index: int, action: int) -> None:
    if cost < record.best_cost:
        record.best_cost, record.best_state, record.best_action = cost, index, action


@alwaysinline
def list_successors(states: StateStore, record: AStarRecord, index: int) -> int:
    """Pack each action's successor, and prefetch its hash slot while the others are computed."""
    context, node = states.context, get_node(states, index)
    count = states.candidate_count
    if states.count + count > states.capacity or count > states.key_count:
        return FULL
    if record.entry_count + count > record.entry_capacity:
        return FULL
    for position in range(count):
        action, stash = states.candidates[position], record.stash[STASH_SIZE * position :]
        stash[0] = NO_SUCCESSOR
        result = predict_changes(context, action)
        if result == CONTINUE and record.has_unknown_rewards and context.is_applicable:
            result = compute_reward_and_termination(context, action, 0)
        if result == UNKNOWN:
            if record.unknown_state < 0:
                record.unknown_state, record.unknown_action = index, action
            if record.optimistic:
                update_incumbent(record, node[COST] + record.costs.min_cost, index, action)
        elif result > TERMINAL:
            return result
        elif context.change_length:
            key = states.key[position * states.words :]
            if pack_successor(states, node[KEY:], key):
                return FIELD_OVERFLOW
            record.hashes[position] = hash_key(states, key)
            prefetch(states.slots, get_home_slot(states, record.hashes[position]))
            stash[0] = context.change_length
            for word in range(min(context.change_length, STASH_SIZE - STASHED)):
                stash[STASHED + word] = context.changes[word]
    return CONTINUE


@alwaysinline
def relax_edge(
    states: StateStore, record: AStarRecord, index: int, position: int, priority: int
) -> None:
    """Most successors are known at no higher cost, or dead, and so need no ending or reward."""
    context, cost = states.context, get_node(states, index)[COST]
    key, stash = states.key[position * states.words :], record.stash[STASH_SIZE * position :]
    action, slot = states.candidates[position], find_slot(states, key, record.hashes[position])
    target = get_slot_state(states, slot)
    known_cost = get_node(states, target)[COST] if target >= 0 else INFINITE_COST
    if known_cost <= cost + record.costs.min_cost:
        return
    steps = estimate_distance(record.heuristic, key)
    if steps == DEAD_END:
        return
    if stash[0] < STASH_SIZE:
        context.change_length = stash[0]
        for word in range(stash[0]):
            context.changes[word] = stash[STASHED + word]
    else:
        predict_changes(context, action)
    result = compute_reward_and_termination(context, action, 0)
    cost += compute_step_cost(record.costs, context.reward, result == GOAL)
    bound = cost + max(steps, 1) * record.costs.min_cost
    if result == GOAL:
        update_incumbent(record, cost, index, action)
    elif result == CONTINUE and cost < known_cost and bound < record.best_cost:
        if record.estimate_cost:
            swap_changes(context)
            estimate = call(record.estimate_cost, record.estimator, context.state, record.work)
            swap_changes(context)
            bound = max(bound, cost + estimate, priority)
            if bound >= record.best_cost:
                return
        if target < 0:
            target = store_key(states, slot, key, record.hashes[position])
        set_link(get_node(states, target), cost, index, action, 0)
        push_state(record, bound, target)


def estimate_state(record: AStarRecord, state: I32) -> int:
    record.work[0] = 0
    return call(record.estimate_cost, record.estimator, state, record.work)


def run_astar(states: StateStore, record: AStarRecord) -> int:
    while record.bucket_count and record.buckets[2 * record.bucket_count - 2] < record.best_cost:
        if should_pause(states):
            return PAUSED
        priority = record.buckets[2 * record.bucket_count - 2]
        if priority > MAX_COST:
            return ABORTED
        index = pop_state(record)
        node = get_node(states, index)
        if node[LINK] & CLOSED:
            continue
        states.cursor = index
        load_state(states, index)
        result = list_successors(states, record, index)
        if result:
            push_state(record, priority, index)
            return result
        node[LINK] |= CLOSED
        record.work[0] = states.candidate_count * CANDIDATE_WORK if states.list_candidates else 0
        for position in range(states.candidate_count):
            if record.stash[STASH_SIZE * position] != NO_SUCCESSOR:
                relax_edge(states, record, index, position, priority)
        states.expanded += 1 + record.work[0] // WORK_PER_EXPANSION
    return DONE
