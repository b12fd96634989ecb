"""Queries on an object graph, which `object_graph` builds: matching distances and frozen sets."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.planning.matching_native import (
    UNREACHABLE,
    Matching,
    compute_matching_cost,
)
from doo.interpreter.planning.pattern_database_native import (
    DEAD_END,
    PatternDatabase,
    get_value_code,
)

# A cached step of the core alone, which holds while its two squares are empty. TARGET is the next
# core code plus 1, NO_STEP if the step leads to no live state, or 0 if it is not cached.
TARGET, FIRST_SQUARE, SECOND_SQUARE, STEP_COST, CACHED_STEP_SIZE = range(5)
NO_STEP = -1
# A move of one object: the core's square, the object's next value, the core's next square, and a
# square of the core on which any other object prevents the move, or 0.
CORE_SQUARE, NEW_VALUE, NEW_CORE_SQUARE, BLOCKING_SQUARE, MOVE_SIZE = range(5)
DE_BRUIJN = 0x03F79D71B4CB0A89  # the top 6 bits of each of its left shifts differ


class ObjectGraph(Record):
    """Squares count from 1. Square 0 is never occupied."""

    count: int  # of objects; 0 if there is no graph
    database: PatternDatabase
    cached_steps: I64  # by core code and action
    squares: I32  # by value id
    is_goal_value: I32
    first_move: I32  # by value id: where its moves start, and the previous value's end
    moves: I32
    matching: Matching  # of size 0 if there are too many goal squares
    bit_positions: I32  # by the top 6 bits of a power of two times DE_BRUIJN
    core_squares: I32  # by core code
    floor: I32  # the squares that the core can be on
    floor_count: int
    first_neighbour: I32  # by square, as `first_move`
    neighbours: I32
    # The goal squares, if each needs an object, in the order of their layers. A layer is best
    # filled before the next, which could block it.
    needed_goals: I32
    needed_goal_count: int
    goal_layers: I32
    # The state that is being expanded.
    values: I32
    occupants: I32  # by square: an object's index plus 1
    cluster: I32
    is_frozen: I32  # by object index plus 1
    regions: I32  # by square
    region_starts: I32  # the lowest square of each
    stack: I32
    mark: int  # an item is in a set if its mark equals this
    object_marks: I32
    region_marks: I32
    square_marks: I32
    value_marks: I32


@noinline
def load_objects(graph: ObjectGraph, key: I64) -> None:
    for index in range(graph.count):
        graph.occupants[graph.squares[graph.values[index]]] = 0
    for index in range(graph.count):
        value = graph.database.value_ids[get_value_code(graph.database, key, index)]
        graph.values[index], graph.occupants[graph.squares[value]] = value, index + 1


@alwaysinline
def move_object(graph: ObjectGraph, index: int, value: int) -> None:
    graph.occupants[graph.squares[graph.values[index]]] = 0
    graph.values[index], graph.occupants[graph.squares[value]] = value, index + 1


@alwaysinline
def get_target_blocker(graph: ObjectGraph, move: I32, mover: int) -> int:
    blocker = graph.occupants[graph.squares[move[NEW_VALUE]]]
    return 0 if blocker == mover else blocker


@alwaysinline
def get_core_blocker(graph: ObjectGraph, move: I32) -> int:
    return graph.occupants[move[BLOCKING_SQUARE]]


@noinline
def is_frozen_off_goal(graph: ObjectGraph, start: int) -> int:
    """Whether objects around `start` block all of each other's moves, and one is off its goal."""
    cluster, is_frozen, count, head = graph.cluster, graph.is_frozen, 1, 0
    cluster[0], is_frozen[start] = start, 1
    while head < count and is_frozen[start] > 0:  # collect objects with a blocker for every move
        member, head, previous_count = cluster[head], head + 1, count
        value = graph.values[member - 1]
        for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
            first = get_target_blocker(graph, graph.moves[at:], member)
            second = get_core_blocker(graph, graph.moves[at:])
            if not first | second:
                while count > previous_count:
                    count -= 1
                    is_frozen[cluster[count]] = 0
                is_frozen[member] = -1
                break
            for side in range(2):
                blocker = second if side else first
                if blocker and not is_frozen[blocker]:
                    cluster[count], is_frozen[blocker], count = blocker, 1, count + 1
    has_changed, is_dead = 1, 0
    while has_changed and is_frozen[start] > 0:  # then reduce them to the greatest fixed point
        has_changed, is_dead = 0, 0
        for head in range(count):
            member = cluster[head]
            value = graph.values[member - 1]
            for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
                first = get_target_blocker(graph, graph.moves[at:], member)
                second = get_core_blocker(graph, graph.moves[at:])
                if is_frozen[member] > 0 and is_frozen[first] <= 0 and is_frozen[second] <= 0:
                    is_frozen[member], has_changed = -1, 1
            is_dead |= is_frozen[member] > 0 and not graph.is_goal_value[value]
    is_dead &= not has_changed
    for head in range(count):
        is_frozen[cluster[head]] = 0
    return is_dead


@noinline
def estimate_move(graph: ObjectGraph, index: int, new_value: int) -> int:
    """Return a lower bound on the steps after object `index` takes `new_value`, or DEAD_END."""
    old_value = graph.values[index]
    move_object(graph, index, new_value)
    is_dead = is_frozen_off_goal(graph, index + 1)
    move_object(graph, index, old_value)
    distance = 0
    if graph.matching.size and not is_dead:
        distance = compute_matching_cost(graph.matching, old_value, new_value)
    return DEAD_END if is_dead or distance >= UNREACHABLE else distance
