"""Greedy search over an object graph alone, forward or backward.

A key is the lowest square of the core's region, and then a bit for each value that an object has.
The search ends at a goal, or at a state that the search in the opposite direction has stored.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, Record
from doo.interpreter.planning.corral_native import (
    NOT_A_CORRAL,
    count_unpacked_goals,
    find_corral,
    is_goal_cut_off,
    label_regions,
)
from doo.interpreter.planning.matching_native import solve_matching
from doo.interpreter.planning.novelty_native import (
    NEW_ATOM,
    NEW_PAIR,
    NOT_NOVEL,
    NoveltyTable,
    insert_hash,
    mix_bits,
)
from doo.interpreter.planning.object_graph_native import (
    CORE_SQUARE,
    DE_BRUIJN,
    MOVE_SIZE,
    NEW_CORE_SQUARE,
    NEW_VALUE,
    ObjectGraph,
    estimate_move,
    get_core_blocker,
    get_target_blocker,
    move_object,
)
from doo.interpreter.planning.pattern_database_native import DEAD_END
from doo.interpreter.planning.priority_queue_native import (
    ENTRY_SIZE,
    STATE,
    PriorityQueues,
    push_entry,
    remove_minimum,
)
from doo.interpreter.planning.state_store_native import (
    CLOSED,
    DONE,
    FULL,
    KEY,
    LINK,
    PAUSED,
    StateStore,
    find_slot,
    get_node,
    get_slot_state,
    hash_key,
    set_link,
    should_pause,
    store_key,
)

DISTANCE_QUEUE, NOVELTY_QUEUE, FIRST_CELL, CELL_COUNT = 0, 1, 2, 512
MAX_REGIONS = 8


class GraphSearchRecord(Record):
    graph: ObjectGraph
    is_backward: int
    opposite: StateStore
    queues: PriorityQueues
    novelty: NoveltyTable
    candidates: I32  # (object index, move) of the state that is being expanded
    move_count: int  # in the whole graph
    turn: int
    cell: int
    last_state: int  # a goal or a meeting, or -1
    opposite_state: int  # at a meeting, or -1


@noinline
def load_values(graph: ObjectGraph, states: StateStore, index: int) -> None:
    for member in range(graph.count):
        graph.occupants[graph.squares[graph.values[member]]] = 0
    key, count = get_node(states, index)[KEY:], 0
    for word in range(1, states.words):
        bits = key[word]
        while bits:
            lowest = bits & -bits
            value = 64 * (word - 1) + graph.bit_positions[lowest * DE_BRUIJN >> 58 & 63]
            graph.values[count], count, bits = value, count + 1, bits ^ lowest
            graph.occupants[graph.squares[value]] = count


@alwaysinline
def measure_value_novelty(record: GraphSearchRecord, value: int, partition: int) -> int:
    graph, novelty, seed = record.graph, NOT_NOVEL, mix_bits(value + (partition << 24))
    for index in range(graph.count):
        if insert_hash(record.novelty, seed + graph.values[index]):
            novelty = min(novelty, NEW_ATOM if graph.values[index] == value else NEW_PAIR)
    return novelty


@noinline
def add_move(
    states: StateStore, record: GraphSearchRecord, parent: int, mover: int, at: int
) -> None:
    graph, key = record.graph, states.key
    old_value, value = graph.values[mover], graph.moves[at + NEW_VALUE]
    move_object(graph, mover, value)
    region_count, unpacked_count = label_regions(graph), count_unpacked_goals(graph)
    move_object(graph, mover, old_value)
    for word in range(1, states.words):
        key[word] = get_node(states, parent)[KEY + word]
    key[0] = graph.region_starts[max(0, graph.regions[graph.moves[at + NEW_CORE_SQUARE]])]
    key[1 + (old_value >> 6)] ^= 1 << (old_value & 63)
    key[1 + (value >> 6)] ^= 1 << (value & 63)
    hashed = hash_key(states, key)
    slot = find_slot(states, key, hashed)
    if states.slots[slot]:
        return
    distance = estimate_move(graph, mover, value)
    if distance == DEAD_END:
        return
    index = store_key(states, slot, key, hashed)
    set_link(get_node(states, index), 0, parent, at, 0)
    record.opposite_state = get_slot_state(record.opposite, find_slot(record.opposite, key, hashed))
    if record.opposite_state >= 0 or not (distance or record.is_backward):
        record.last_state = index
    # A cell holds the states with equal counts, so that every kind of progress gets its turns.
    cell = MAX_REGIONS * unpacked_count + min(region_count, MAX_REGIONS) - 1
    move_object(graph, mover, value)
    novelty = measure_value_novelty(record, value, unpacked_count)
    move_object(graph, mover, old_value)
    by_distance = distance << 30 | (1 << 30) - 1 - index
    push_entry(record.queues, DISTANCE_QUEUE, by_distance, index)
    push_entry(record.queues, NOVELTY_QUEUE, novelty << 60 | by_distance, index)
    push_entry(record.queues, FIRST_CELL + cell % CELL_COUNT, by_distance, index)


@noinline
def list_moves(record: GraphSearchRecord, core_square: int) -> int:
    """Write the moves that are possible and not pruned to `candidates`. Return their end."""
    graph, has_corral, end = record.graph, 0, 0
    if is_goal_cut_off(graph):
        return 0
    if record.is_backward:
        label_regions(graph)
    else:
        has_corral = find_corral(graph, core_square) != NOT_A_CORRAL
    for index in range(graph.count):
        if not has_corral or graph.object_marks[index + 1] == graph.mark:
            value = graph.values[index]
            for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
                move = graph.moves[at:]
                is_near = graph.regions[move[CORE_SQUARE]] == graph.regions[core_square]
                blocker = get_target_blocker(graph, move, index + 1) | get_core_blocker(graph, move)
                if is_near and not blocker:
                    record.candidates[end], record.candidates[end + 1] = index, at
                    end += 2
    return end


def search_graph(states: StateStore, record: GraphSearchRecord) -> int:
    """Take turns among the best distance, the best novelty, and the best of the next cell."""
    graph, queues = record.graph, record.queues
    while record.last_state < 0:
        queue = record.turn % 3
        if queue == FIRST_CELL:
            for _ in range(CELL_COUNT):
                if queues.roots[FIRST_CELL + record.cell]:
                    break
                record.cell = (record.cell + 1) % CELL_COUNT
            queue += record.cell
        if not queues.roots[queue]:
            break  # every queue has held every open state
        if should_pause(states):
            return PAUSED
        index = queues.entries[ENTRY_SIZE * queues.roots[queue] + STATE]
        if states.count + record.move_count >= states.capacity:
            return FULL
        if queues.count + 3 * record.move_count >= queues.capacity:
            return FULL
        remove_minimum(queues, queue)
        node = get_node(states, index)
        if not node[LINK] & CLOSED:
            node[LINK] |= CLOSED
            load_values(graph, states, index)
            end = list_moves(record, node[KEY])
            if end:
                solve_matching(graph.matching, graph.values, graph.count)
            for at in range(0, end, 2):
                if record.last_state < 0:
                    add_move(
                        states, record, index, record.candidates[at], record.candidates[at + 1]
                    )
            states.expanded += 2 + end
            record.turn += 1
            record.cell = (record.cell + (queue >= FIRST_CELL)) % CELL_COUNT
    return DONE


def add_roots(states: StateStore, record: GraphSearchRecord, core_square: int) -> None:
    """Store the values in `states.key` with the region of `core_square`, or else with each."""
    graph, key = record.graph, states.key
    for word in range(states.words):
        get_node(states, 0)[KEY + word] = key[word]
    load_values(graph, states, 0)
    for region in range(1, label_regions(graph) + 1):
        if not core_square or graph.regions[core_square] == region:
            key[0] = graph.region_starts[region]
            hashed = hash_key(states, key)
            index = store_key(states, find_slot(states, key, hashed), key, hashed)
            set_link(get_node(states, index), 0, index, 0, 0)
            for queue in range(FIRST_CELL + 1):
                push_entry(record.queues, queue, 0, index)
