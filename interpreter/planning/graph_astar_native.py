"""One direction of a bidirectional A* over an object graph. An edge is a walk and one move.

A priority is `2 g + h - h'`, where h' estimates the steps from this direction's root. The mean of
the two directions' minimum priorities bounds every plan that is not yet found (Sadhukhan's BAE*).
A key is the core's square and a bit for each value, under the symmetry that makes it smallest.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record, prefetch
from doo.interpreter.planning.corral_native import find_corral
from doo.interpreter.planning.graph_search_native import load_values
from doo.interpreter.planning.matching_native import Matching, compute_matching_cost, solve_matching
from doo.interpreter.planning.object_graph_native import (
    CORE_SQUARE,
    MOVE_SIZE,
    NEW_CORE_SQUARE,
    NEW_VALUE,
    ObjectGraph,
    estimate_move,
    get_core_blocker,
    get_target_blocker,
)
from doo.interpreter.planning.pattern_database_native import DEAD_END, PatternDatabase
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
    KEY,
    LINK,
    PAUSED,
    StateStore,
    find_slot,
    get_home_slot,
    get_node,
    get_slot_state,
    hash_key,
    intern_state,
    set_link,
    should_pause,
    store_key,
)

MAX_SYMMETRIES = 8
MAX_PRIORITY = 2**16  # there is one queue for each priority
# A successor, followed by its key. Its link holds `move * MAX_SYMMETRIES + symmetry`.
MOVER, MOVE, SYMMETRY, STEP_COUNT, HASH, SUCCESSOR_KEY = range(6)


class GraphAStarRecord(Record):
    graph: ObjectGraph
    is_backward: int
    root_matching: Matching  # gives h'. Of size 0 if there is no opposite search.
    opposite: StateStore
    opposite_priority: int
    database: PatternDatabase  # its pairs are used only without symmetries
    core_ids: I32  # by square
    symmetry_count: int  # the first is the identity
    square_maps: I32  # by square and symmetry
    value_maps: I32  # by value and symmetry
    images: I64  # the expanded key under each symmetry
    queues: PriorityQueues
    priority: int  # of the first queue that may have entries
    move_count: int
    successors: I64
    walk_lengths: I32  # by square, if its mark is current
    best_length: int
    # The last state of the best plan that this direction found, or -1. If that plan continues in
    # the opposite search: the state there, and the symmetry that leads to it.
    best_state: int
    opposite_state: int
    opposite_symmetry: int


@alwaysinline
def measure_walks(record: GraphAStarRecord, start: int) -> None:
    graph, head, tail = record.graph, 0, 1
    graph.mark += 1
    queue, marks, mark = graph.stack, graph.square_marks, graph.mark
    for index in range(graph.count):
        square = graph.squares[graph.values[index]]
        marks[square], record.walk_lengths[square] = mark, -1
    queue[0], marks[start], record.walk_lengths[start] = start, mark, 0
    while head < tail:
        square, head = queue[head], head + 1
        for edge in range(graph.first_neighbour[square], graph.first_neighbour[square + 1]):
            target = graph.neighbours[edge]
            if marks[target] != mark:
                marks[target], record.walk_lengths[target] = mark, record.walk_lengths[square] + 1
                queue[tail], tail = target, tail + 1


@alwaysinline
def toggle_value(key: I64, value: int) -> None:
    key[1 + (value >> 6)] ^= 1 << (value & 63)


@noinline
def write_key(
    states: StateStore, record: GraphAStarRecord, successor: I64, core_square: int, new_value: int
) -> None:
    key, old_value = successor[SUCCESSOR_KEY:], record.graph.values[successor[MOVER]]
    for symmetry in range(record.symmetry_count):
        square = record.square_maps[core_square * MAX_SYMMETRIES + symmetry]
        if not symmetry or square <= key[0]:
            image, word = states.key, 0
            image[0] = square
            for at in range(1, states.words):
                image[at] = record.images[symmetry * states.words + at]
            toggle_value(image, record.value_maps[old_value * MAX_SYMMETRIES + symmetry])
            toggle_value(image, record.value_maps[new_value * MAX_SYMMETRIES + symmetry])
            while symmetry and word < states.words - 1 and image[word] == key[word]:
                word += 1
            if not symmetry or image[word] < key[word]:
                successor[SYMMETRY] = symmetry
                for at in range(states.words):
                    key[at] = image[at]
    successor[HASH] = hash_key(states, key)


@alwaysinline
def list_successors(states: StateStore, record: GraphAStarRecord, node: I64) -> int:
    """For each move, write the state before it, which the opposite search may have, and the state
    after it. Prefetch their hash slots, and return where they end."""
    graph, end, size = record.graph, 0, SUCCESSOR_KEY + states.words
    for at in range(record.symmetry_count * states.words):
        record.images[at] = 0
    for index in range(graph.count):
        for symmetry in range(record.symmetry_count):
            value = record.value_maps[graph.values[index] * MAX_SYMMETRIES + symmetry]
            toggle_value(record.images[symmetry * states.words :], value)
    measure_walks(record, node[KEY])
    for index in range(graph.count):
        value = graph.values[index]
        for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
            square = graph.moves[at + CORE_SQUARE]
            is_reached = graph.square_marks[square] == graph.mark and not graph.occupants[square]
            move = graph.moves[at:]
            if is_reached and not get_target_blocker(graph, move, index + 1) | get_core_blocker(
                graph, move
            ):
                length = node[COST] + record.walk_lengths[square]
                meeting = record.successors[end:]
                meeting[MOVER], meeting[STEP_COUNT] = index, length
                write_key(states, record, meeting, square, value)
                prefetch(record.opposite.slots, get_home_slot(record.opposite, meeting[HASH]))
                successor = meeting[size:]
                successor[MOVER], successor[MOVE], successor[STEP_COUNT] = index, at, length + 1
                write_key(states, record, successor, move[NEW_CORE_SQUARE], move[NEW_VALUE])
                prefetch(states.slots, get_home_slot(states, successor[HASH]))
                end += 2 * size
    return end


@alwaysinline
def is_dead_pair(record: GraphAStarRecord, mover: int, move: I32) -> int:
    """Whether the moved object and some other are in no plan of their projection."""
    graph, database = record.graph, record.database
    row = record.core_ids[move[NEW_CORE_SQUARE]] * database.value_count + move[NEW_VALUE]
    for index in range(graph.count if database.has_pairs and record.symmetry_count == 1 else 0):
        if (
            index != mover
            and not database.pair_steps[row * database.value_count + graph.values[index]]
        ):
            return 1
    return 0


@alwaysinline
def check_meeting(record: GraphAStarRecord, parent: int, meeting: I64) -> None:
    opposite = record.opposite
    index = get_slot_state(opposite, find_slot(opposite, meeting[SUCCESSOR_KEY:], meeting[HASH]))
    if index >= 0 and meeting[STEP_COUNT] + get_node(opposite, index)[COST] < record.best_length:
        record.best_length = meeting[STEP_COUNT] + get_node(opposite, index)[COST]
        record.best_state, record.opposite_state = parent, index
        record.opposite_symmetry = meeting[SYMMETRY]


@noinline
def expand_node(states: StateStore, record: GraphAStarRecord, parent: int) -> None:
    graph, is_prepared, size = record.graph, 0, SUCCESSOR_KEY + states.words
    load_values(graph, states, parent)
    end = list_successors(states, record, get_node(states, parent))
    states.expanded += 4 + end // size
    for at in range(0, end, 2 * size):
        check_meeting(record, parent, record.successors[at:])
        successor = record.successors[at + size :]
        move, length = graph.moves[successor[MOVE] :], successor[STEP_COUNT]
        if is_dead_pair(record, successor[MOVER], move):
            continue
        slot = find_slot(states, successor[SUCCESSOR_KEY:], successor[HASH])
        index = get_slot_state(states, slot)
        if index >= 0 and get_node(states, index)[COST] <= length:
            continue
        if not is_prepared:
            core_square = get_node(states, parent)[KEY]
            if not record.is_backward and not find_corral(graph, core_square):
                return  # a corral with no move can never be opened
            solve_matching(graph.matching, graph.values, graph.count)
            if record.root_matching.size:
                solve_matching(record.root_matching, graph.values, graph.count)
            is_prepared = 1
        distance = estimate_move(graph, successor[MOVER], move[NEW_VALUE])
        if distance == DEAD_END or length + distance >= record.best_length:
            continue
        if index < 0:
            index = store_key(states, slot, successor[SUCCESSOR_KEY:], successor[HASH])
        step = successor[MOVE] * MAX_SYMMETRIES + successor[SYMMETRY]
        set_link(get_node(states, index), length, parent, step, 0)
        if not distance and not record.is_backward:
            record.best_length, record.best_state, record.opposite_state = length, index, -1
            continue
        priority, old_value = length + distance, graph.values[successor[MOVER]]
        if record.root_matching.size:
            root_distance = compute_matching_cost(record.root_matching, old_value, move[NEW_VALUE])
            priority += length - root_distance
        push_entry(record.queues, max(record.priority, min(priority, MAX_PRIORITY)), 0, index)


def get_length_bound(record: GraphAStarRecord) -> int:
    if record.root_matching.size:
        return record.priority + record.opposite_priority + 1 >> 1
    return record.priority


def run_graph_astar(states: StateStore, record: GraphAStarRecord) -> int:
    queues = record.queues
    while record.priority < MAX_PRIORITY:
        if get_length_bound(record) >= record.best_length:
            return DONE
        entry = queues.roots[record.priority]
        if not entry:
            record.priority += 1
            continue
        if should_pause(states):
            return PAUSED
        free_count = min(states.capacity - states.count, queues.capacity - queues.count)
        if free_count <= record.move_count:
            return FULL
        index = queues.entries[ENTRY_SIZE * entry + STATE]
        remove_minimum(queues, record.priority)
        if not get_node(states, index)[LINK] & CLOSED:
            get_node(states, index)[LINK] |= CLOSED
            expand_node(states, record, index)
    return ABORTED if queues.roots[MAX_PRIORITY] else DONE


def add_root(states: StateStore, record: GraphAStarRecord, core_square: int) -> None:
    """Store the values in `states.key`, with the core on `core_square`."""
    states.key[0] = core_square
    push_entry(record.queues, 0, 0, intern_state(states, 0, states.count, 0, 0))
