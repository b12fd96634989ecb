"""Best-first search over macro steps: greedy with several queues, A*, or breadth-first."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I64, Record
from doo.interpreter.planning.cost_model import INFINITE_COST
from doo.interpreter.planning.matching_native import solve_matching
from doo.interpreter.planning.novelty_native import NoveltyTable, load_atoms, measure_novelty
from doo.interpreter.planning.object_graph_native import estimate_move
from doo.interpreter.planning.pattern_database_native import (
    BASE,
    DEAD_END,
    MASK,
    SHIFT,
    UNIT_SIZE,
    WORD,
)
from doo.interpreter.planning.priority_queue_native import (
    ENTRY_SIZE,
    STATE,
    PriorityQueues,
    push_entry,
    remove_minimum,
)
from doo.interpreter.planning.state_store_native import (
    ABORTED,
    CLOSED,
    COST,
    DONE,
    FULL,
    LINK,
    PAUSED,
    StateStore,
    find_slot,
    get_node,
    get_slot_state,
    intern_state,
    pack_value,
    set_link,
    should_pause,
    store_key,
)
from doo.interpreter.planning.successors_native import (
    DISTANCE,
    GOAL_COUNT,
    HASH,
    HEADER_SIZE,
    IS_GOAL,
    NEW_ONLY,
    PATH_COST,
    SIZE,
    STEP,
    WALK_CODE,
    WALK_NODE_SIZE,
    SuccessorGenerator,
    generate_successors,
)
from doo.interpreter.simulation.step_native import CHANGE_SIZE

GREEDY, OPTIMAL, BREADTH_FIRST = range(3)
# Greedy search takes turns among a queue by distance, a queue by novelty, and the next of the
# queues that each hold one goal count.
DISTANCE_QUEUE, NOVELTY_QUEUE, FIRST_CELL, QUEUE_COUNT = 0, 1, 2, 258
MAX_PRIORITY, MAX_FIELD = 2**61, 2**15 - 1


class BestFirstRecord(Record):
    mode: int
    generator: SuccessorGenerator
    queues: PriorityQueues
    novelty: NoveltyTable
    alternates: int  # otherwise only DISTANCE_QUEUE is used
    merges_walks: int  # whether states whose walks have the same lowest code count as one
    turn: int
    cell: int
    min_goal_count: int
    best_cost: int
    best_state: int  # a goal, or -1


@alwaysinline
def select_queue(record: BestFirstRecord) -> int:
    """Every queue that is in use has held every open state, so an empty one ends the search."""
    if not record.alternates or record.turn % 3 < FIRST_CELL:
        return record.turn % 3 if record.alternates else DISTANCE_QUEUE
    for _ in range(QUEUE_COUNT):
        if record.queues.roots[FIRST_CELL + record.cell]:
            break
        record.cell = (record.cell + 1) % (QUEUE_COUNT - FIRST_CELL)
    return FIRST_CELL + record.cell


@alwaysinline
def is_repeated_walk(states: StateStore, generator: SuccessorGenerator, index: int) -> int:
    """Close the state with the walk's lowest core code, and return whether it was closed."""
    lowest = generator.core_mask
    for at in range(0, WALK_NODE_SIZE * generator.walk_length, WALK_NODE_SIZE):
        lowest = min(lowest, generator.walk[at + WALK_CODE])
    for word in range(states.words):
        states.key[word] = generator.parent_key[word]
    states.key[0] = states.key[0] & ~generator.core_mask | lowest
    representative = intern_state(states, 0, 0, 0, 0)
    node = get_node(states, representative)
    was_closed = node[LINK] & CLOSED
    node[LINK] |= CLOSED
    return was_closed and representative != index


@alwaysinline
def estimate_changes(states: StateStore, record: BestFirstRecord, changes: I64, length: int) -> int:
    """Query the object graph about the one object that `changes` change, if any."""
    generator, database, index = record.generator, record.generator.graph.database, -1
    for word in range(states.words):
        states.key[word] = generator.parent_key[word]
    for at in range(0, length, CHANGE_SIZE):
        field = states.field_at[changes[at + 1] + changes[at + 2]]
        if field >= generator.core_fields_end:
            index = record.novelty.object_at[changes[at + 1]] - 1
            pack_value(states, states.key, field, changes[at + 3])
    if index < 0:
        return estimate_move(generator.graph, 0, generator.graph.values[0])
    unit = database.units[UNIT_SIZE * index :]
    code = unit[BASE] + (states.key[unit[WORD]] >> unit[SHIFT] & unit[MASK])
    return estimate_move(generator.graph, index, database.value_ids[code])


@alwaysinline
def add_successor(states: StateStore, record: BestFirstRecord, parent: int, successor: I64) -> None:
    generator, queues, cost = record.generator, record.queues, successor[PATH_COST]
    key, changes = successor[HEADER_SIZE:], successor[HEADER_SIZE + states.words :]
    length, distance = successor[SIZE] - HEADER_SIZE - states.words, successor[DISTANCE]
    slot = find_slot(states, key, successor[HASH])
    index = get_slot_state(states, slot)
    if index >= 0 and (generator.keeps == NEW_ONLY or get_node(states, index)[COST] <= cost):
        return
    if generator.graph.count and record.mode != BREADTH_FIRST and not successor[IS_GOAL]:
        matching_distance = estimate_changes(states, record, changes, length)
        if matching_distance == DEAD_END:
            return
        distance = max(distance, matching_distance)
    bound = cost if successor[IS_GOAL] else cost + max(distance, 1) * generator.costs.min_cost
    if record.mode == OPTIMAL and bound >= record.best_cost:
        return
    if index < 0:
        index = store_key(states, slot, key, successor[HASH])
    set_link(get_node(states, index), cost, parent, successor[STEP], 0)
    if successor[IS_GOAL]:
        if record.mode != BREADTH_FIRST and cost < record.best_cost:
            record.best_cost, record.best_state = cost, index
    elif record.mode == OPTIMAL:
        push_entry(queues, DISTANCE_QUEUE, bound, index)
    elif record.mode == BREADTH_FIRST:
        push_entry(queues, DISTANCE_QUEUE, index, index)
    else:
        goal_count, distance = min(successor[GOAL_COUNT], MAX_FIELD), min(distance, MAX_FIELD)
        record.min_goal_count = min(record.min_goal_count, goal_count)
        by_distance = (distance << 15 | goal_count) << 30 | index
        push_entry(queues, DISTANCE_QUEUE, by_distance, index)
        if record.alternates:
            partition = goal_count + (distance << 15)
            state = states.context.state
            novelty = measure_novelty(record.novelty, state, changes, length, partition)
            push_entry(queues, NOVELTY_QUEUE, novelty << 60 | by_distance, index)
            cell = FIRST_CELL + goal_count % (QUEUE_COUNT - FIRST_CELL)
            push_entry(queues, cell, by_distance, index)


@noinline
def add_successors(states: StateStore, record: BestFirstRecord, index: int) -> None:
    generator, graph = record.generator, record.generator.graph
    if graph.count and graph.matching.size and record.mode != BREADTH_FIRST:
        solve_matching(graph.matching, graph.values, graph.count)
    if record.alternates:
        load_atoms(record.novelty, states.context.state)
    at = 0
    while at < generator.successors_end:
        add_successor(states, record, index, generator.successors[at:])
        at += generator.successors[at + SIZE]


def run_best_first(states: StateStore, record: BestFirstRecord) -> int:
    generator, queues = record.generator, record.queues
    while record.mode != GREEDY or record.best_state < 0:
        queue = select_queue(record)
        entry = queues.roots[queue]
        if not entry:
            break
        if record.mode == OPTIMAL:
            if queues.priorities[entry] >= record.best_cost:
                break
            if queues.priorities[entry] > MAX_PRIORITY:
                return ABORTED
        if should_pause(states):
            return PAUSED
        index = queues.entries[ENTRY_SIZE * entry + STATE]
        if get_node(states, index)[LINK] & CLOSED:
            remove_minimum(queues, queue)
            continue
        result = generate_successors(states, generator, index)
        if result:
            return result
        count = generator.successor_count
        if states.count + count >= states.capacity or queues.count + 3 * count >= queues.capacity:
            return FULL
        remove_minimum(queues, queue)
        get_node(states, index)[LINK] |= CLOSED
        # Counted in expansions of single steps, so that searches can share time by this number.
        states.expanded += 1 + generator.step_count // max(1, states.context.action_count)
        if generator.successor_count and not (
            record.merges_walks and is_repeated_walk(states, generator, index)
        ):
            if generator.graph.count:
                states.expanded += generator.successor_count + generator.walk_length // 16
            add_successors(states, record, index)
            record.turn += 1
            record.cell = (record.cell + (queue >= FIRST_CELL)) % (QUEUE_COUNT - FIRST_CELL)
    return DONE


def open_states(states: StateStore, record: BestFirstRecord) -> None:
    """Queue every stored state for BREADTH_FIRST, or else reset their costs and queue the first."""
    record.queues.roots[DISTANCE_QUEUE], record.queues.count, record.queues.free_entry = 0, 0, 0
    for index in range(states.count):
        set_link(get_node(states, index), INFINITE_COST if index else 0, 0, 0, 0)
        if record.mode == BREADTH_FIRST or not index:
            get_node(states, index)[COST] = 0
            push_entry(record.queues, DISTANCE_QUEUE, index, index)
    if record.alternates:
        push_entry(record.queues, NOVELTY_QUEUE, 0, 0)
