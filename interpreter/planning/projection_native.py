"""Explores a projection: a state with most objects hidden, and every answer about them tried."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I16, I32, U8, Record
from doo.interpreter.compiler.state_native import (
    BOTTOM,
    CHOICES,
    FIRST,
    GUESS_COUNT,
    GUESS_SIZE,
    GUESSES,
    LEFT,
    MAX_GUESSES,
    OTHERS,
    RIGHT,
    X,
    Y,
    advance_choices,
    is_inside_bounds,
)
from doo.interpreter.planning.pattern_database_native import (
    DEAD_END,
    PatternDatabase,
    estimate_distance,
    get_core_code,
    get_value_code,
)
from doo.interpreter.planning.state_store_native import (
    ABORTED,
    COST,
    DONE,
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
    CHANGE_SIZE,
    CONTINUE,
    EXPAND_RULES,
    GOAL,
    check_termination,
    predict_changes,
)

# A state's COST holds two masks of this width: the actions that may change the projected object,
# and those whose effect on it may be unknown.
MAX_MASKED_ACTIONS = 31
MAY_BE_GOAL, ENDS = 1, 2  # flags in a state's LINK. ENDS: no answer lets the episode continue.
MAX_DISTANCE = 32_000  # a distance is clamped to this, to fit its table


class ProjectionRecord(Record):
    database: PatternDatabase  # with `units` for this projection's keys
    prunes: int  # whether those already have tables
    block: int  # of the class that is projected
    # Each edge is its source, times 2 and plus 1 if a projected object changes, and its target.
    edges: I32
    edge_count: int
    edge_capacity: int
    # By square: where no object is assumed to be. That holds by induction unless one enters.
    obstacles: U8
    has_obstacles: int
    enters_obstacle: int
    moved_together: int
    may_share_square: int  # whether an object moves to a square that is not known to be empty


@alwaysinline
def get_square(state: I32, x: int, y: int) -> int:
    if not is_inside_bounds(state, x, y):
        return 0
    return (y - state[BOTTOM]) * (state[RIGHT] - state[LEFT] + 1) + x - state[LEFT] + 1


def assumes_object_on_obstacle(record: ProjectionRecord, state: I32) -> int:
    for index in range(state[GUESS_COUNT] if record.has_obstacles else 0):
        query = state[GUESSES + GUESS_SIZE * index :]
        is_obstacle = record.obstacles[get_square(state, query[1], query[2])]
        if is_obstacle and query[1] | query[2] and state[CHOICES] >> index & 1:
            return 1
    return 0


def is_known_empty(state: I32, x: int, y: int) -> int:
    """Whether a query about a square has been answered "no". Queries of no square have (0, 0)."""
    for index in range(state[GUESS_COUNT] if x | y else 0):
        query = state[GUESSES + GUESS_SIZE * index :]
        if query[1] == x and query[2] == y and not state[CHOICES] >> index & 1:
            return 1
    return 0


def count_changed_objects(states: StateStore, record: ProjectionRecord) -> int:
    """Count the projected objects that change, up to 2. Return -1 if one leaves the bounds."""
    context, first, count = states.context, 0, 0
    for at in range(0, context.change_length, CHANGE_SIZE):
        change = context.changes[at:]
        if change[0] == record.block:
            row, offset = change[1], change[2]
            x, y = context.state[row + X], context.state[row + Y]
            for other in range(0, context.change_length, CHANGE_SIZE):
                update = context.changes[other:]
                x = update[3] if update[1] == row and update[2] == X else x
                y = update[3] if update[1] == row and update[2] == Y else y
            if offset < OTHERS and not is_inside_bounds(context.state, x, y):
                return -1
            if offset < OTHERS:
                if record.has_obstacles and record.obstacles[get_square(context.state, x, y)]:
                    record.enters_obstacle = 1
                    return -1
                record.may_share_square |= not is_known_empty(context.state, x, y)
            first = first if first else row
            count = max(count, 1 + (row != first))
    return count


def add_edge(
    states: StateStore, record: ProjectionRecord, index: int, action: int, edges: int
) -> int:
    """The number of edges after that for the listed changes, or minus a result."""
    if states.count >= states.capacity or edges >= record.edge_capacity:
        return -FULL
    changed = count_changed_objects(states, record)
    if changed < 0 or pack_successor(states, get_node(states, index)[KEY:], states.key):
        return -ABORTED
    if record.prunes and estimate_distance(record.database, states.key) == DEAD_END:
        return edges
    if changed and action < MAX_MASKED_ACTIONS:
        get_node(states, index)[COST] |= 1 << action
    record.moved_together |= changed > 1
    record.edges[2 * edges] = 2 * index + (changed > 0)
    record.edges[2 * edges + 1] = intern_state(states, 0, 0, 0, 0)
    return edges + 1


def explore_projection(states: StateStore, record: ProjectionRecord) -> int:
    """Find every edge, and flag the states that may be the goal."""
    context, state = states.context, states.context.state
    while states.cursor < states.count:
        if should_pause(states):
            return PAUSED
        index, edges, endings = states.cursor, record.edge_count, 0
        load_state(states, index)
        state[GUESS_COUNT], state[CHOICES] = 0, 0
        while True:
            endings |= 1 << check_termination(context)
            if state[GUESS_COUNT] > MAX_GUESSES:
                return ABORTED
            if not advance_choices(state):
                break
        get_node(states, index)[LINK] = endings >> GOAL & 1 | (
            0 if endings >> CONTINUE & 1 else ENDS
        )
        for action in range(context.action_count * (endings >> CONTINUE & 1)):
            while True:
                result = predict_changes(context, action)
                if result == EXPAND_RULES or state[GUESS_COUNT] > MAX_GUESSES:
                    return result if result == EXPAND_RULES else ABORTED
                is_possible = not assumes_object_on_obstacle(record, state)
                is_object_unknown = (
                    is_possible and result and context.failed_row == state[record.block + FIRST]
                )
                if is_object_unknown and action < MAX_MASKED_ACTIONS:
                    get_node(states, index)[COST] |= 1 << MAX_MASKED_ACTIONS + action
                if is_possible and result == CONTINUE and context.change_length:
                    edges = add_edge(states, record, index, action, edges)
                    if edges < 0:
                        return -edges
                if not advance_choices(state):
                    break
        record.edge_count, states.cursor, states.expanded = edges, index + 1, states.expanded + 1
    return DONE


def compute_goal_distances(
    states: StateStore, record: ProjectionRecord, own_only: int, distances: I32, scratch: I32
) -> None:
    """Each state's distance to the goal, plus 1. `scratch` is zeros, 3 a state and 1 an edge."""
    count = states.count
    last_edge, is_queued, queue = scratch, scratch[count:], scratch[2 * count :]
    earlier_edge, head, tail = scratch[3 * count :], 0, 0
    for edge in range(record.edge_count):
        earlier_edge[edge] = last_edge[record.edges[2 * edge + 1]]
        last_edge[record.edges[2 * edge + 1]] = edge + 1
    for index in range(count):
        if get_node(states, index)[LINK] & MAY_BE_GOAL:
            distances[index], is_queued[index], queue[tail] = 1, 1, index
            tail += 1
    while head < tail:
        target = queue[head % count]
        is_queued[target], edge, head = 0, last_edge[target], head + 1
        while edge:
            source = record.edges[2 * edge - 2] >> 1
            distance = distances[target] + (record.edges[2 * edge - 2] & 1 if own_only else 1)
            if distance < distances[source] or not distances[source]:
                distances[source] = distance
                if not is_queued[source]:
                    is_queued[source], queue[tail % count] = 1, source
                    tail += 1
            edge = earlier_edge[edge - 1]


@noinline
def assign_ids(states: StateStore, database: PatternDatabase, distances: I32) -> None:
    """Give an id to each core and value from which the goal may be reached."""
    for index in range(states.count):
        if distances[index]:
            key = get_node(states, index)[KEY:]
            core, value_code = get_core_code(database, key), get_value_code(database, key, 0)
            if not database.core_ids[core]:
                database.core_ids[core] = database.core_count
                database.core_count += 1
            if not database.value_ids[value_code]:
                database.value_ids[value_code] = database.value_count
                database.value_count += 1


@noinline
def fill_distance_table(
    states: StateStore, database: PatternDatabase, distances: I32, table: I16
) -> None:
    for index in range(states.count):
        if distances[index]:
            key, distance = get_node(states, index)[KEY:], min(distances[index], MAX_DISTANCE)
            row = database.core_ids[get_core_code(database, key)] * database.value_count
            one = database.value_ids[get_value_code(database, key, 0)]
            if database.count == 1:
                table[row + one] = distance
            else:
                other = database.value_ids[get_value_code(database, key, 1)]
                table[(row + one) * database.value_count + other] = distance
                table[(row + other) * database.value_count + one] = distance
