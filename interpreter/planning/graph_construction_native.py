"""Reads an object graph's tables from the projections onto one object and onto none."""

from __future__ import annotations

from doo.interpreter.compiler.memory import I32, Record
from doo.interpreter.compiler.state_native import (
    CHOICES,
    GUESS_COUNT,
    GUESS_SIZE,
    GUESSES,
    X,
    Y,
)
from doo.interpreter.planning.cost_model import CostModel, compute_step_cost
from doo.interpreter.planning.object_graph_native import (
    CACHED_STEP_SIZE,
    FIRST_SQUARE,
    NO_STEP,
    SECOND_SQUARE,
    STEP_COST,
    TARGET,
    ObjectGraph,
)
from doo.interpreter.planning.pattern_database_native import get_core_code, get_value_code
from doo.interpreter.planning.projection_native import (
    ENDS,
    MAX_MASKED_ACTIONS,
    MAY_BE_GOAL,
    ProjectionRecord,
    get_square,
)
from doo.interpreter.planning.state_store_native import (
    COST,
    DONE,
    KEY,
    LINK,
    StateStore,
    get_node,
    load_key,
    load_state,
    pack_successor,
)
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    EXPAND_REWARDS,
    EXPAND_RULES,
    TERMINAL,
    compute_reward_and_termination,
    predict_changes,
)


class GraphConstruction(Record):
    graph: ObjectGraph
    costs: CostModel
    core_row: int  # of the core's object that has a position
    object_row: int
    changed_squares: I32  # by core code and action: the square of the object that may change
    changes_several: int  # whether some step may change objects on two squares
    has_other_walks: int  # whether some live step of the core alone is not a cached one
    moves: I32  # (value id, core code, new value id, new core code, action mask)
    move_count: int


def cache_core_steps(states: StateStore, record: GraphConstruction) -> int:
    """With every object hidden, take each step of each live core and answer "no" to all queries."""
    context, state, database = states.context, states.context.state, record.graph.database
    parent = get_node(states, 0)[KEY:]
    while states.cursor <= database.core_mask:
        parent[0] = states.cursor
        for action in range(context.action_count if database.core_ids[parent[0]] else 0):
            load_key(states, parent, states.fields_end)
            x, y = state[record.core_row + X], state[record.core_row + Y]
            record.graph.core_squares[parent[0]] = get_square(state, x, y)
            state[GUESS_COUNT], state[CHOICES] = 0, 0
            result = predict_changes(context, action)
            if result == CONTINUE:
                result = compute_reward_and_termination(context, action, 0)
            if EXPAND_RULES <= result <= EXPAND_REWARDS:
                return result
            if result > TERMINAL or state[GUESS_COUNT] > 2:
                continue
            if pack_successor(states, parent, states.key):
                continue
            step = record.graph.cached_steps[
                CACHED_STEP_SIZE * (parent[0] * context.action_count + action) :
            ]
            is_live = result == CONTINUE and context.change_length
            is_live &= database.core_ids[states.key[0]] != 0
            step[TARGET] = states.key[0] + 1 if is_live else NO_STEP
            step[STEP_COST] = record.costs.min_cost
            if is_live:
                step[STEP_COST] = compute_step_cost(record.costs, context.reward, 0)
            for index in range(state[GUESS_COUNT]):
                query = state[GUESSES + GUESS_SIZE * index :]
                step[FIRST_SQUARE + index] = get_square(state, query[1], query[2])
                if not query[1] | query[2]:  # a query about the whole class has no square
                    step[TARGET] = 0
        states.cursor += 1
    return DONE


def read_projection(
    states: StateStore, projection: ProjectionRecord, distances: I32, record: GraphConstruction
) -> None:
    """List the live moves, and remove from the cache each step that an object could affect."""
    graph, database, state = record.graph, projection.database, states.context.state
    action_count = states.context.action_count
    for index in range(states.count):
        load_state(states, index)
        node = get_node(states, index)
        square = get_square(state, state[record.object_row + X], state[record.object_row + Y])
        if distances[index]:
            value = database.value_ids[get_value_code(database, node[KEY:], 0)]
            graph.squares[value] = square
            graph.is_goal_value[value] |= node[LINK] & MAY_BE_GOAL
        for action in range(action_count if node[COST] else 0):
            at = get_core_code(database, node[KEY:]) * action_count + action
            step = graph.cached_steps[CACHED_STEP_SIZE * at :]
            is_queried = step[FIRST_SQUARE] == square or step[SECOND_SQUARE] == square
            if (node[COST] | node[COST] >> MAX_MASKED_ACTIONS) >> action & 1 and not is_queried:
                step[TARGET] = 0
            if node[COST] >> action & 1:
                other = record.changed_squares[at]
                record.changes_several |= other != 0 and other != square
                record.changed_squares[at] = square
    record.move_count = 0
    for edge in range(projection.edge_count):
        source, target = projection.edges[2 * edge], projection.edges[2 * edge + 1]
        if distances[target] and not source & 1:
            code = get_core_code(database, get_node(states, source >> 1)[KEY:])
            is_cached = 0
            for action in range(action_count):
                step = graph.cached_steps[CACHED_STEP_SIZE * (code * action_count + action) :]
                new_code = get_core_code(database, get_node(states, target)[KEY:])
                is_cached |= step[TARGET] == new_code + 1
            # A goal of the projection may end the episode, but the core cannot reach a real one.
            record.has_other_walks |= not is_cached and not get_node(states, target)[LINK] & ENDS
        elif distances[target]:
            key, move = get_node(states, source >> 1)[KEY:], record.moves[5 * record.move_count :]
            new_key = get_node(states, target)[KEY:]
            move[0] = database.value_ids[get_value_code(database, key, 0)]
            move[1] = get_core_code(database, key)
            move[2] = database.value_ids[get_value_code(database, new_key, 0)]
            move[3] = get_core_code(database, new_key)
            move[4] = get_node(states, source >> 1)[COST] & (1 << MAX_MASKED_ACTIONS) - 1
            record.move_count += 1
