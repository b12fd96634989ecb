"""Generates macro steps: a walk of the core alone, and then one step that does something else.

The core is the objects that are alone in their class. With a `core_mask` of 0 there are no walks,
and each successor is a single step.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, U8, Record, call
from doo.interpreter.planning.cost_model import CostModel, compute_step_cost
from doo.interpreter.planning.object_graph_native import (
    CACHED_STEP_SIZE,
    FIRST_SQUARE,
    SECOND_SQUARE,
    STEP_COST,
    TARGET,
    ObjectGraph,
    load_objects,
)
from doo.interpreter.planning.pattern_database_native import (
    DEAD_END,
    PatternDatabase,
    estimate_distance,
)
from doo.interpreter.planning.state_store_native import (
    COST,
    FIELD_OVERFLOW,
    FULL,
    KEY,
    StateStore,
    find_slot,
    get_node,
    get_slot_state,
    hash_key,
    load_key,
    pack_successor,
)
from doo.interpreter.simulation.step_native import (
    CHANGE_SIZE,
    CONTINUE,
    GOAL,
    OUT_OF_RANGE,
    TERMINAL,
    UNKNOWN,
    compute_reward_and_termination,
    predict_changes,
    swap_changes,
)

# A node of a walk. A step is coded as `walk node * action count + action`.
WALK_CODE, WALK_STEP, WALK_COST, WALK_NODE_SIZE = range(4)
# A successor. Its key follows, and then its changes.
SIZE, PATH_COST, STEP, IS_GOAL, HASH, DISTANCE, GOAL_COUNT, HEADER_SIZE = range(8)
# Which successors to keep, by whether they are stored already.
NEW_ONLY, CHEAPER_ONLY, NO_SUCCESSORS = range(3)


class SuccessorGenerator(Record):
    costs: CostModel
    heuristic: PatternDatabase
    graph: ObjectGraph
    goal_counter: int  # a function of the state, or 0
    core_mask: int
    core_fields_end: int
    keeps: int
    max_successor_count: int  # the walk stops once it has so many
    max_walk_length: int
    walk_actions: U8  # whether each action has ever extended a walk
    parent_key: I64
    stamps: I32  # by core code: the last `stamp` whose walk visited it
    stamp: int
    walk: I64
    walk_length: int
    successors: I64
    successor_count: int
    successors_end: int
    successors_capacity: int
    step_count: int  # of calls of the transition function in the last expansion


@alwaysinline
def extend_walk(generator: SuccessorGenerator, code: int, step: int, cost: int) -> None:
    if generator.stamps[code] != generator.stamp:
        generator.stamps[code] = generator.stamp
        node = generator.walk[WALK_NODE_SIZE * generator.walk_length :]
        node[WALK_CODE], node[WALK_STEP], node[WALK_COST] = code, step, cost
        generator.walk_length += 1


@alwaysinline
def is_core_step(states: StateStore, generator: SuccessorGenerator) -> int:
    changes = states.context.changes
    for at in range(0, states.context.change_length, CHANGE_SIZE):
        if states.field_at[changes[at + 1] + changes[at + 2]] >= generator.core_fields_end:
            return 0
    return 1


@alwaysinline
def try_step(
    states: StateStore, generator: SuccessorGenerator, action: int, step: int, cost: int
) -> int:
    """Add the step to the walk or to the successors. Return CONTINUE, or why it cannot be."""
    context, key, min_cost = states.context, states.key, generator.costs.min_cost
    result = predict_changes(context, action)
    if result or not context.change_length:
        return result
    if pack_successor(states, generator.parent_key, key):
        return FIELD_OVERFLOW
    is_walk, distance, known_cost = is_core_step(states, generator), 0, -1
    if is_walk:
        if generator.stamps[key[0] & generator.core_mask] == generator.stamp:
            return CONTINUE
    else:
        distance = estimate_distance(generator.heuristic, key)
        if distance == DEAD_END:
            return CONTINUE
    hashed = hash_key(states, key)
    target = get_slot_state(states, find_slot(states, key, hashed))
    if generator.keeps == NO_SUCCESSORS or generator.keeps == (
        NEW_ONLY if target >= 0 else CHEAPER_ONLY
    ):
        known_cost = 0
    elif target >= 0:
        known_cost = get_node(states, target)[COST]
    if not is_walk and 0 <= known_cost <= cost + min_cost:
        return CONTINUE
    result = compute_reward_and_termination(context, action, 0)
    if result >= TERMINAL:
        return CONTINUE if result == TERMINAL else result
    step_cost = compute_step_cost(generator.costs, context.reward, result == GOAL)
    if is_walk and result == CONTINUE:
        generator.walk_actions[action] = 1
        extend_walk(generator, key[0] & generator.core_mask, step, cost + step_cost)
        return CONTINUE
    if is_walk:
        distance = estimate_distance(generator.heuristic, key)
    if distance == DEAD_END or 0 <= known_cost <= cost + step_cost:
        return CONTINUE
    size = HEADER_SIZE + states.words + context.change_length
    if generator.successors_end + size > generator.successors_capacity:
        return FULL
    successor = generator.successors[generator.successors_end :]
    successor[SIZE], successor[PATH_COST], successor[STEP] = size, cost + step_cost, step
    successor[IS_GOAL], successor[HASH], successor[DISTANCE] = result == GOAL, hashed, distance
    if generator.goal_counter:
        swap_changes(context)
        successor[GOAL_COUNT] = call(generator.goal_counter, context.state, 0)
        swap_changes(context)
    for word in range(states.words):
        successor[HEADER_SIZE + word] = key[word]
    for word in range(context.change_length):
        successor[HEADER_SIZE + states.words + word] = context.changes[word]
    generator.successors_end += size
    generator.successor_count += 1
    return CONTINUE


@noinline
def generate_successors(states: StateStore, generator: SuccessorGenerator, index: int) -> int:
    """Store nothing, so that the expansion can be repeated after any result but CONTINUE."""
    node, key, graph = get_node(states, index), generator.parent_key, generator.graph
    action_count, mask = states.context.action_count, generator.core_mask
    for word in range(states.words):
        key[word] = node[KEY + word]
    load_key(states, key, states.fields_end)
    if graph.count:
        load_objects(graph, key)
    generator.stamp += 1
    generator.walk_length, generator.step_count, head = 0, 0, 0
    generator.successor_count, generator.successors_end = 0, 0
    extend_walk(generator, key[0] & mask, 0, node[COST])
    while (
        head < generator.walk_length <= generator.max_walk_length
        and generator.successor_count < generator.max_successor_count
    ):
        code = generator.walk[WALK_NODE_SIZE * head + WALK_CODE]
        cost = generator.walk[WALK_NODE_SIZE * head + WALK_COST]
        for action in range(action_count):
            step = head * action_count + action
            if graph.count:
                cached = graph.cached_steps[CACHED_STEP_SIZE * (code * action_count + action) :]
                occupant = graph.occupants[cached[FIRST_SQUARE]]
                occupant |= graph.occupants[cached[SECOND_SQUARE]]
                if cached[TARGET] and not occupant:
                    if cached[TARGET] > 0:
                        extend_walk(generator, cached[TARGET] - 1, step, cost + cached[STEP_COST])
                    continue
            if generator.keeps == NO_SUCCESSORS and not generator.walk_actions[action]:
                continue
            if key[0] & mask != code:
                key[0] = key[0] & ~mask | code
                load_key(states, key, generator.core_fields_end)
            generator.step_count += 1
            result = try_step(states, generator, action, step, cost)
            if result and result != UNKNOWN and result != OUT_OF_RANGE:
                return result
        head += 1
    return CONTINUE
