"""Best-first search with deferred evaluation and preferred actions (Richter and Helmert 2009).

A queue holds states and not steps. Each time that a state is selected, it generates its next
successor, those of its preferred actions first.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, U8, Record
from doo.interpreter.planning.cost_model import CostModel, compute_step_cost
from doo.interpreter.planning.novelty_native import (
    NEW_ATOM,
    NEW_PAIR,
    NOT_NOVEL,
    NoveltyTable,
    insert_hash,
    mix_bits,
)
from doo.interpreter.planning.priority_queue_native import (
    ENTRY_SIZE,
    STATE,
    PriorityQueues,
    push_entry,
    remove_minimum,
)
from doo.interpreter.planning.relational.action_index_native import (
    ActionIndex,
    list_candidates,
    load_difference,
)
from doo.interpreter.planning.relational.landmarks_native import INITIALLY_FALSE, LANDMARK
from doo.interpreter.planning.relational.preferred_native import ActionOrder, order_actions
from doo.interpreter.planning.relational.relaxed_plan_native import (
    NO_RELAXED_PLAN,
    RelaxedPlanner,
    explore_facts,
    extract_relaxed_plan,
)
from doo.interpreter.planning.state_store_native import (
    ABORTED,
    COST,
    DONE,
    FIELD_OVERFLOW,
    FULL,
    KEY,
    LINK,
    MASK,
    PARENT_SHIFT,
    PAUSED,
    SHIFT,
    WORD,
    WORK_PER_EXPANSION,
    StateStore,
    find_slot,
    get_node,
    get_slot_state,
    hash_key,
    pack_successor,
    set_link,
    should_pause,
    store_key,
)
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    GOAL,
    OUT_OF_RANGE,
    TERMINAL,
    UNKNOWN,
    compute_reward_and_termination,
    predict_changes,
)

# The first two queues generate only the successors of preferred actions.
PREFERRED_PLAN, PREFERRED_LANDMARKS, BY_PLAN, BY_LANDMARKS, BY_NOVELTY, BY_TYPE = range(6)
QUEUE_COUNT, TYPE_COUNT = 6, 1 << 16
PROGRESS_BOOST = 1000  # turns of the preferred queues, for each new minimum of a heuristic
# A state's range of `pending_actions`.
NEXT, PREFERRED_END, END, RANGE_SIZE = range(4)
MAX_ESTIMATE, MAX_PRIORITY = 2**15 - 1, 2**62


class LazySearchRecord(Record):
    index: ActionIndex
    planner: RelaxedPlanner
    order: ActionOrder
    fact_kinds: U8
    costs: CostModel
    weight: int  # of the relaxed plan's cost against the path's; 0 for greedy search
    queues: PriorityQueues
    turn_counts: I64  # by queue
    evaluated_count: int  # of states
    ranges: I64
    pending_actions: I32
    pending_end: int
    pending_capacity: int
    novelty: NoveltyTable
    # States by a hash of their estimates and path cost. BY_TYPE takes the first of each type, then
    # the second, and so on (after Xie et al. 2014).
    type_sizes: I32
    progress_index: int  # the last state with a new minimum of an estimate
    max_stalled_count: int  # states after that one, before the search returns ABORTED
    min_length: int
    min_landmark_count: int
    has_skipped_step: int  # one that is unknown or out of range
    best_cost: int
    best_state: int  # the parent of a goal, or -1
    best_action: int


@noinline
def measure_novelty(states: StateStore, record: LazySearchRecord, node: I64, partition: int) -> int:
    """Record the pairs of true facts of which one is new, among the states of `partition`."""
    planner, parent, novelty = (
        record.planner,
        get_node(states, node[LINK] >> PARENT_SHIFT),
        NOT_NOVEL,
    )
    for position in range(1, planner.true_count):  # the first is TRUE_FACT
        fact = planner.queue[position]
        field = states.fields[states.field_at[abs(planner.graph.slots[fact])] :]
        difference = node[KEY + field[WORD]] ^ parent[KEY + field[WORD]]
        if difference >> field[SHIFT] & field[MASK]:
            for at in range(planner.true_count):
                other = planner.queue[at]
                pair = mix_bits(partition << 32 | min(fact, other)) + max(fact, other)
                if insert_hash(record.novelty, pair):
                    novelty = min(novelty, NEW_ATOM if other == fact else NEW_PAIR)
    return novelty


@alwaysinline
def boost_preferred_queues(record: LazySearchRecord) -> None:
    """Boosts do not add up, so that the other queues get their turns soon after progress stops."""
    for queue in range(QUEUE_COUNT):
        record.turn_counts[queue] = -PROGRESS_BOOST if queue < BY_PLAN else 0


@noinline
def evaluate_state(states: StateStore, record: LazySearchRecord, index: int) -> None:
    node, planner, queues = get_node(states, index), record.planner, record.queues
    list_candidates(states, record.index, node[KEY:])
    explore_facts(planner, states.context.state, 1)
    states.expanded += 1 + planner.graph.size // WORK_PER_EXPANSION
    length = extract_relaxed_plan(planner)
    if length == NO_RELAXED_PLAN:
        return
    actions = record.ranges[RANGE_SIZE * index :]
    start = record.pending_end
    preferred_count = order_actions(states, record.order, planner, record.pending_actions[start:])
    record.pending_end += states.candidate_count
    actions[NEXT], actions[PREFERRED_END] = start, start + preferred_count
    actions[END] = record.pending_end
    length = min(length + 2 * planner.threat_count, MAX_ESTIMATE)
    count, tie = 2 * planner.threat_count, 0
    for at in range(planner.subgoal_count):
        fact = planner.subgoals[at]
        if planner.difficulties[fact]:
            count += record.fact_kinds[fact] == LANDMARK
            tie += record.fact_kinds[fact] == INITIALLY_FALSE
    count, tie = min(count, MAX_ESTIMATE), min(tie, MAX_ESTIMATE)
    if length < record.min_length or count < record.min_landmark_count:
        record.min_length = min(record.min_length, length)
        record.min_landmark_count = min(record.min_landmark_count, count)
        record.progress_index = index
        boost_preferred_queues(record)
    by_plan = (length << 15 | min(count + tie, MAX_ESTIMATE)) << 30 | index
    by_count = (count << 15 | min(length + tie, MAX_ESTIMATE)) << 30 | index
    if record.weight:
        by_plan = node[COST] + record.weight * min(planner.cost, MAX_PRIORITY // 16)
        by_count = by_plan
    if actions[NEXT] < actions[PREFERRED_END]:
        push_entry(queues, PREFERRED_PLAN, by_plan, index)
        push_entry(queues, PREFERRED_LANDMARKS, by_count, index)
    push_entry(queues, BY_PLAN, by_plan, index)
    if not record.weight:
        push_entry(queues, BY_LANDMARKS, by_count, index)
        novelty = measure_novelty(states, record, node, count)
        push_entry(queues, BY_NOVELTY, novelty << 60 | by_count, index)
        state_type = mix_bits(mix_bits(node[COST]) + (length << 15 | count)) >> 32 & TYPE_COUNT - 1
        record.type_sizes[state_type] += 1
        push_entry(queues, BY_TYPE, record.type_sizes[state_type] << 30 | index, index)


@alwaysinline
def select_queue(record: LazySearchRecord) -> int:
    """Return the non-empty queue with the fewest turns, or -1."""
    best = -1
    for queue in range(QUEUE_COUNT):
        if record.queues.roots[queue] and (
            best < 0 or record.turn_counts[queue] < record.turn_counts[best]
        ):
            best = queue
    return best


@alwaysinline
def generate_successor(
    states: StateStore, record: LazySearchRecord, index: int, action: int
) -> int:
    """Store the successor if it is new. Any result above TERMINAL leaves everything unchanged."""
    context, node = states.context, get_node(states, index)
    load_difference(states, record.index, node[KEY:])
    result = predict_changes(context, action)
    if result or not context.change_length:
        return result
    if pack_successor(states, node[KEY:], states.key):
        return FIELD_OVERFLOW
    hashed = hash_key(states, states.key)
    slot = find_slot(states, states.key, hashed)
    target = get_slot_state(states, slot)
    if target >= 0 and not record.weight:
        return CONTINUE
    result = compute_reward_and_termination(context, action, 0)
    if result >= TERMINAL:
        return result
    cost = node[COST] + compute_step_cost(record.costs, context.reward, result == GOAL)
    if record.weight and cost >= record.best_cost:
        return CONTINUE
    if result == GOAL:
        record.best_cost, record.best_state, record.best_action = cost, index, action
    elif target < 0 or cost < get_node(states, target)[COST]:
        if target < 0:
            target = store_key(states, slot, states.key, hashed)
        set_link(get_node(states, target), min(cost, MAX_PRIORITY // 4), index, action, 0)
    return CONTINUE


def run_lazy_search(states: StateStore, record: LazySearchRecord) -> int:
    queues = record.queues
    while record.best_state < 0:
        if should_pause(states):
            return PAUSED
        if (
            states.count >= states.capacity
            or record.pending_end + states.context.action_count > record.pending_capacity
        ):
            return FULL
        if record.evaluated_count < states.count:
            evaluate_state(states, record, record.evaluated_count)
            record.evaluated_count += 1
            continue
        if states.count - record.progress_index > record.max_stalled_count:
            return ABORTED
        queue = select_queue(record)
        if queue < 0:
            break
        index = queues.entries[ENTRY_SIZE * queues.roots[queue] + STATE]
        actions = record.ranges[RANGE_SIZE * index :]
        if actions[NEXT] >= actions[PREFERRED_END if queue < BY_PLAN else END]:
            remove_minimum(queues, queue)
            continue
        result = generate_successor(states, record, index, record.pending_actions[actions[NEXT]])
        if UNKNOWN <= result <= OUT_OF_RANGE:
            record.has_skipped_step = 1
        elif result > TERMINAL:
            return result
        actions[NEXT] += 1
        record.turn_counts[queue] += states.count - record.evaluated_count
    return DONE
