"""Guidance for greedy search from the regions that objects close off. None of it is a proof.

A corral is a set of regions that the core cannot reach, with the objects around them. If each move
that those objects can make next goes inward and is possible now, other moves can wait (the
PI-corral pruning of Sokoban solvers, here over the moves of any object graph).
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.planning.object_graph_native import (
    CORE_SQUARE,
    MOVE_SIZE,
    NEW_VALUE,
    ObjectGraph,
    get_core_blocker,
    get_target_blocker,
)

NOT_A_CORRAL = 2**30


@noinline
def label_regions(graph: ObjectGraph) -> int:
    """Number the connected sets of empty squares from 1, and return their count."""
    regions, stack, count = graph.regions, graph.stack, 0
    for at in range(graph.floor_count):
        regions[graph.floor[at]] = -1 if graph.occupants[graph.floor[at]] else 0
    for at in range(graph.floor_count):
        if not regions[graph.floor[at]]:
            count, height, stack[0] = count + 1, 1, graph.floor[at]
            regions[stack[0]], graph.region_starts[count] = count, stack[0]
            while height:
                height -= 1
                square = stack[height]
                for edge in range(graph.first_neighbour[square], graph.first_neighbour[square + 1]):
                    if not regions[graph.neighbours[edge]]:
                        regions[graph.neighbours[edge]] = count
                        stack[height], height = graph.neighbours[edge], height + 1
    return count


@alwaysinline
def add_member(graph: ObjectGraph, member: int, count: int) -> int:
    if graph.object_marks[member] == graph.mark:
        return count
    graph.object_marks[member], graph.cluster[count] = graph.mark, member
    return count + 1


@noinline
def add_region(graph: ObjectGraph, region: int, count: int) -> int:
    """Add `region` and the objects beside it to the corral. Return the new member count."""
    graph.region_marks[region] = graph.mark
    for index in range(graph.count):
        square = graph.squares[graph.values[index]]
        for edge in range(graph.first_neighbour[square], graph.first_neighbour[square + 1]):
            if graph.regions[graph.neighbours[edge]] == region:
                count = add_member(graph, index + 1, count)
    return count


@noinline
def grow_corral(graph: ObjectGraph, region: int, core_region: int) -> int:
    """Mark the corral around `region`. Return its count of possible moves, or NOT_A_CORRAL."""
    graph.mark += 1
    count, head, move_count, is_unsolved = add_region(graph, region, 0), 0, 0, 0
    while head < count:
        member, head = graph.cluster[head], head + 1
        value = graph.values[member - 1]
        is_unsolved |= not graph.is_goal_value[value]
        for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
            move = graph.moves[at:]
            first, second = get_target_blocker(graph, move, member), get_core_blocker(graph, move)
            source, target = graph.regions[move[CORE_SQUARE]], graph.squares[move[NEW_VALUE]]
            if graph.object_marks[first] == graph.mark or graph.object_marks[second] == graph.mark:
                continue
            if source > 0 and source != core_region:
                if graph.region_marks[source] != graph.mark:
                    count = add_region(graph, source, count)
            elif first | second:
                count = add_member(graph, first if first else second, count)
            elif graph.regions[target] == core_region or graph.regions[target] <= 0:
                return NOT_A_CORRAL
            else:
                move_count += 1
                if graph.region_marks[graph.regions[target]] != graph.mark:
                    count = add_region(graph, graph.regions[target], count)
    for at in range(graph.needed_goal_count):
        goal_region = graph.regions[graph.needed_goals[at]]
        is_unsolved |= goal_region > 0 and graph.region_marks[goal_region] == graph.mark
    return move_count if is_unsolved else NOT_A_CORRAL


@noinline
def find_corral(graph: ObjectGraph, core_square: int) -> int:
    """Mark the corral with the fewest moves, and return that count or NOT_A_CORRAL."""
    best_count, best_region = NOT_A_CORRAL, 0
    for region in range(1, label_regions(graph) + 1):
        if region != graph.regions[core_square]:
            move_count = grow_corral(graph, region, graph.regions[core_square])
            if move_count < best_count:
                best_count, best_region = move_count, region
    if best_region:
        grow_corral(graph, best_region, graph.regions[core_square])
    return best_count


@noinline
def is_goal_cut_off(graph: ObjectGraph) -> int:
    """Whether frozen objects keep every other object from some goal square."""
    is_frozen, stack, has_changed, height = graph.is_frozen, graph.stack, 1, 0
    for index in range(graph.count):
        is_frozen[index + 1] = graph.is_goal_value[graph.values[index]]
    while has_changed:
        has_changed = 0
        for member in range(1, graph.count + 1):
            value = graph.values[member - 1]
            for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
                if is_frozen[member] and not is_blocked(graph, at, member):
                    is_frozen[member], has_changed = 0, 1
    graph.mark += 1
    for index in range(graph.count):
        graph.square_marks[graph.squares[graph.values[index]]] = graph.mark
        if not is_frozen[index + 1]:
            stack[height], height = graph.values[index], height + 1
    is_cut_off = height < graph.count
    while height and is_cut_off:
        height -= 1
        value = stack[height]
        for at in range(graph.first_move[value], graph.first_move[value + 1], MOVE_SIZE):
            new_value = graph.moves[at + NEW_VALUE]
            if graph.value_marks[new_value] != graph.mark and not is_blocked(graph, at, 0):
                graph.value_marks[new_value] = graph.mark
                graph.square_marks[graph.squares[new_value]] = graph.mark
                stack[height], height = new_value, height + 1
    reached_count = 0
    for at in range(graph.needed_goal_count):
        reached_count += graph.square_marks[graph.needed_goals[at]] == graph.mark
    for index in range(graph.count):
        is_frozen[index + 1] = 0
    return is_cut_off and reached_count < graph.needed_goal_count


@alwaysinline
def is_blocked(graph: ObjectGraph, at: int, mover: int) -> int:
    first = get_target_blocker(graph, graph.moves[at:], mover)
    return graph.is_frozen[first] | graph.is_frozen[get_core_blocker(graph, graph.moves[at:])]


@noinline
def count_unpacked_goals(graph: ObjectGraph) -> int:
    """Count the needed goals that are empty, or in a later layer than one that is."""
    packed_count, last_layer = 0, graph.needed_goal_count
    for at in range(graph.needed_goal_count):
        if graph.goal_layers[at] > last_layer:
            break
        if graph.occupants[graph.needed_goals[at]]:
            packed_count += 1
        else:
            last_layer = graph.goal_layers[at]
    return graph.needed_goal_count - packed_count
