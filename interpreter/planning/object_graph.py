"""Builds an object graph: how the objects of one class move between squares that they never share.

It exists if the projections onto one object prove that an object enters only an empty square, and
that no step changes two objects. It then gives three things: a cache of the steps that move the
core alone, sets of objects that block each other for ever, and a matching to the goal squares.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from doo.dsl.ir.expressions import (
    TRUE,
    Quantifier,
    find_read_attributes,
    walk_predicates,
)
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, get_address, make_array
from doo.interpreter.planning import graph_construction_native as native
from doo.interpreter.planning.cost_model import CostModel
from doo.interpreter.planning.matching_native import UNREACHABLE, Matching
from doo.interpreter.planning.object_graph_native import (
    CACHED_STEP_SIZE,
    DE_BRUIJN,
    MOVE_SIZE,
    TARGET,
    ObjectGraph,
)
from doo.interpreter.planning.pattern_database import MAX_SQUARE_COUNT, PatternDatabaseBuilder
from doo.interpreter.planning.pattern_database_native import get_core_code, get_value_code
from doo.interpreter.planning.projection_native import MAX_MASKED_ACTIONS
from doo.interpreter.planning.state_store_native import KEY, get_node

MAX_CORE_BITS = 16
MAX_MOVE_COUNT = 100_000
MAX_GOAL_SQUARES = 200  # of a matching, whose update takes quadratic time


class Move(NamedTuple):
    """A step that changes one object."""

    value: int
    new_value: int
    core_square: int
    new_core_square: int
    action: int
    blocking_square: int  # the core's square before the step, if no object can share it; or 0

    def reverse(self) -> Move:
        return self._replace(
            value=self.new_value,
            new_value=self.value,
            core_square=self.new_core_square,
            new_core_square=self.core_square,
        )


class GraphTables(NamedTuple):
    graph: ObjectGraph  # with no moves and no working arrays
    moves: list[Move]
    neighbours: list[dict[int, int]]  # by square: the action that takes the core to each other
    initial_values: list[int]
    goal_values: list[int]
    initial_core_square: int
    core_codes: dict[int, int]  # by square
    width: int  # of a row of squares
    is_relaxation: bool  # whether every step of a real plan is a move or a step between neighbours
    is_reversible: bool  # whether the core is only a square, and each of its steps can be undone

    @property
    def has_fixed_goal(self) -> bool:
        return len(self.goal_values) == self.graph.count

    @property
    def supports_search(self) -> bool:
        goal_count = len({self.graph.squares[value] for value in self.goal_values})
        return self.is_reversible and self.graph.count <= goal_count <= MAX_GOAL_SQUARES

    def create_graph(
        self, moves: Sequence[Move], initial_values: list[int], goal_values: list[int]
    ) -> ObjectGraph:
        """Each search needs its own. `moves` is sorted."""
        graph, count = self.graph.copy(), self.graph.count
        value_count = graph.database.value_count
        graph.is_goal_value = allocate_zeros("i", value_count)
        for value in goal_values:
            graph.is_goal_value[value] = 1
        _store_moves(graph, moves)
        _store_goal_layers(graph, moves, initial_values)
        graph.matching = _build_matching(
            graph, moves, MAX_GOAL_SQUARES * (1 if moves is self.moves else 8)
        )
        graph.values, graph.cluster, graph.is_frozen, graph.object_marks = (
            allocate_zeros("i", count + 1) for _ in range(4)
        )
        size = len(self.neighbours) + value_count + count
        graph.occupants, graph.regions, graph.region_starts, graph.stack = (
            allocate_zeros("i", size) for _ in range(4)
        )
        graph.region_marks, graph.square_marks, graph.value_marks = (
            allocate_zeros("i", size) for _ in range(3)
        )
        return graph

    def create_forward_graph(self) -> ObjectGraph:
        return self.create_graph(self.moves, self.initial_values, self.goal_values)


def build_graph_tables(builder: PatternDatabaseBuilder, costs: CostModel) -> GraphTables | None:
    """`builder` has finished its projections onto one object."""
    if not _is_applicable(builder):
        return None
    database, action_count = builder.make_view(), len(builder.space.actions)
    core_count, initial_values = database.core_mask + 1, _list_initial_values(builder)
    if 0 in initial_values:  # a dead end
        return None
    graph = ObjectGraph(
        count=database.count,
        database=database,
        cached_steps=allocate_zeros("q", CACHED_STEP_SIZE * core_count * action_count),
        squares=allocate_zeros("i", database.value_count),
        is_goal_value=allocate_zeros("i", database.value_count),
        bit_positions=make_array(
            "i", sorted(range(64), key=lambda bit: DE_BRUIJN << bit >> 58 & 63)
        ),
        core_squares=allocate_zeros("i", core_count),
    )
    record = native.GraphConstruction(
        graph=graph,
        costs=costs,
        changed_squares=allocate_zeros("i", core_count * action_count),
    )
    space = builder.create_projected_space([])
    space.clear()
    record.core_row = next(
        space.state.rows[cls.name][0] for cls in builder.packing.core_classes if cls.position
    )
    # A step of the core cannot reach the goal, but with hidden objects it would appear to.
    space.simulator.context.goal = space.simulator.context.terminal
    space.simulator.run_native(native.cache_core_steps, space.states.address, record.address)
    neighbours, walk_codes = _store_neighbours(graph, action_count, _count_squares(builder))
    is_reversible = all(a in neighbours[b] for a, row in enumerate(neighbours) for b in row)
    raw_moves: set[tuple[int, ...]] = set()
    for projection, distances in builder.single_projections:
        projection.record.database = projection.make_view()
        record.object_row = projection.space.state.rows[builder.cls.name][0]
        record.moves = allocate_zeros("i", 5 * projection.record.edge_count)
        compile_function(native.read_projection)(
            projection.space.states.address,
            projection.record.address,
            get_address(distances),
            record.address,
        )
        if record.changes_several or len(raw_moves) + record.move_count > MAX_MOVE_COUNT:
            return None
        words = record.moves[: 5 * record.move_count].tolist()
        raw_moves.update(zip(*(words[offset::5] for offset in range(5)), strict=True))
    values_at: dict[int, list[int]] = {}
    for value, square in enumerate(graph.squares):
        values_at.setdefault(square, []).append(value)
    moves, squares = set[Move](), graph.core_squares

    def is_exclusive(core: int) -> bool:
        row = database.core_ids[core] * database.value_count
        return not any(database.steps[row + other] for other in values_at.get(squares[core], ()))

    for value, core, new_value, new_core, action_mask in raw_moves:
        action = action_mask.bit_length() - 1
        is_reversible &= action_mask.bit_count() == 1
        blocking = squares[core] * is_exclusive(core)
        moves.add(Move(value, new_value, squares[core], squares[new_core], action, blocking))
    goal_values = [value for value, is_goal in enumerate(graph.is_goal_value) if is_goal]
    initial_core = get_core_code(database, get_node(builder.space.states, 0)[KEY:])
    # The core is only a square, which it never shares with an object.
    codes = [*walk_codes, initial_core, *(code for move in raw_moves for code in move[1:4:2])]
    core_codes = {squares[code]: code for code in codes}
    is_relaxation = (
        not record.has_other_walks
        and len(core_codes) == len(set(codes))
        and all(is_exclusive(code) for code in core_codes.values())
        and all(len(values) == 1 for values in values_at.values())
        and 0 not in core_codes
        and all(_is_local(move, graph, neighbours) for move in moves)
    )
    return GraphTables(
        graph,
        sorted(moves),
        neighbours,
        initial_values,
        goal_values,
        graph.core_squares[initial_core],
        core_codes,
        builder.space.start.bounds[1] - builder.space.start.bounds[0] + 1,
        is_relaxation,
        is_reversible and len(core_codes) == len(set(codes)) and len(builder.kinds) == 1,
    )


def _is_local(move: Move, graph: ObjectGraph, neighbours: list[dict[int, int]]) -> bool:
    """Whether neither the object nor the core can jump into a corral."""
    source, target = graph.squares[move.value], graph.squares[move.new_value]
    core_targets = (move.core_square, source, *neighbours[move.core_square])
    return target in neighbours[source] and move.new_core_square in core_targets


def _count_squares(builder: PatternDatabaseBuilder) -> int:
    left, right, bottom, top = builder.space.start.bounds
    return (right - left + 1) * (top - bottom + 1)


def _is_applicable(builder: PatternDatabaseBuilder) -> bool:
    cls, packing, start = builder.cls, builder.packing, builder.space.start
    if (
        packing.multi_object_classes != [cls]
        or not cls.position
        or packing.bit_ranges.keys().isdisjoint(cls.position)
        or not any(core.position for core in packing.core_classes)
        or packing.core_bits > MAX_CORE_BITS
        or len(builder.space.actions) > MAX_MASKED_ACTIONS
        or _count_squares(builder) > MAX_SQUARE_COUNT
        or any(projection.record.may_share_square for projection, _ in builder.single_projections)
    ):
        return False
    positions = list(zip(*map(start.get_column, cls.position), strict=True))
    compiled_domain = start.compiled_domain
    # Only then does the answer "no" mean that a square is empty.
    has_plain_queries = all(
        node.body == TRUE
        for node in walk_predicates(compiled_domain.predicate_addresses)
        if isinstance(node, Quantifier) and node.position and node.object_class is cls
    )
    goal_reads_core = any(
        attribute.class_name != cls.name and attribute in packing.bit_ranges
        for attribute in find_read_attributes(compiled_domain.domain.goal)
    )
    return len(set(positions)) == len(positions) and has_plain_queries and not goal_reads_core


def _store_moves(graph: ObjectGraph, moves: Sequence[Move]) -> None:
    sizes, words = [0] * (graph.database.value_count + 1), list[int]()
    for move in moves:
        sizes[move.value + 1] += MOVE_SIZE
        words += [move.core_square, move.new_value, move.new_core_square, move.blocking_square]
    graph.first_move, graph.moves = make_array("i", accumulate(sizes)), make_array("i", words)


def _store_neighbours(
    graph: ObjectGraph, action_count: int, square_count: int
) -> tuple[list[dict[int, int]], set[int]]:
    """Return them too, and the core codes that walk."""
    neighbours: list[dict[int, int]] = [{} for _ in range(square_count + 1)]
    squares, codes = graph.core_squares, set[int]()
    for at, target in enumerate(graph.cached_steps[TARGET::CACHED_STEP_SIZE].tolist()):
        if target > 0:
            code, action = divmod(at, action_count)
            neighbours[squares[code]][squares[target - 1]] = action
            codes |= {code, target - 1}
    floor = sorted(set(squares) - {0})
    graph.floor, graph.floor_count = make_array("i", floor), len(floor)
    graph.first_neighbour = make_array("i", accumulate(map(len, neighbours), initial=0))
    graph.neighbours = make_array("i", chain.from_iterable(neighbours))
    return neighbours, codes


def _list_initial_values(builder: PatternDatabaseBuilder) -> list[int]:
    """A projection stores its start states first: one for each distinct object of its kind."""
    values = []
    for (projection, _), units in zip(builder.single_projections, builder.kinds, strict=True):
        states, view = projection.space.states, projection.make_view()
        keys = (get_node(states, index)[KEY:] for index in range(len(units)))
        values += [view.value_ids[get_value_code(view, key, 0)] for key in keys]
    return values


def _store_goal_layers(
    graph: ObjectGraph, moves: Iterable[Move], initial_values: list[int]
) -> None:
    """From the solved state, repeatedly remove the goals that an object could have reached last."""
    squares, value_count = graph.squares, graph.database.value_count
    filled = {squares[value] for value in range(1, value_count) if graph.is_goal_value[value]}
    if len(filled) != graph.count:
        filled.clear()
    edges: list[list[tuple[int, int]]] = [[] for _ in range(value_count)]
    for move in moves:
        edges[move.value].append((move.core_square, move.new_value))
    layers: list[set[int]] = []
    while filled:
        pending = [value for value in initial_values if squares[value] not in filled]
        visited, layer = set(pending), set()
        while pending:
            for core_square, value in edges[pending.pop()]:
                if core_square not in filled and value not in visited:
                    visited.add(value)
                    if squares[value] in filled:
                        layer.add(squares[value])
                    else:
                        pending.append(value)
        layers.insert(0, layer or set(filled))
        filled -= layers[0]
    goals = [(number, square) for number, layer in enumerate(layers) for square in sorted(layer)]
    graph.goal_layers = make_array("i", (number for number, _ in goals))
    graph.needed_goals = make_array("i", (square for _, square in goals))
    graph.needed_goal_count = len(goals)


def _build_matching(graph: ObjectGraph, moves: Iterable[Move], max_size: int) -> Matching:
    """A column is a goal square. Its distances count the moves of one object alone."""
    value_count = graph.database.value_count
    goal_values: dict[int, list[int]] = {}
    for value in range(1, value_count):
        if graph.is_goal_value[value]:
            goal_values.setdefault(graph.squares[value], []).append(value)
    if not graph.count <= len(goal_values) <= max_size:
        return Matching()
    predecessors: list[list[int]] = [[] for _ in range(value_count)]
    for move in moves:
        predecessors[move.new_value].append(move.value)
    size = len(goal_values) + 1
    table = allocate_zeros("h", value_count * size)
    for column, values in enumerate(goal_values.values(), 1):
        distances, queue = [0] + [UNREACHABLE] * (value_count - 1), deque(values)
        for value in values:
            distances[value] = 0
        while queue:
            value = queue.popleft()
            for source in predecessors[value]:
                if distances[source] == UNREACHABLE:
                    # Clamped, so that only an unreachable pair makes a total reach UNREACHABLE.
                    distances[source] = min(distances[value] + 1, UNREACHABLE // size)
                    queue.append(source)
        table[column::size] = make_array("h", distances)
    solution, trial, scratch = (allocate_zeros("i", 4 * size) for _ in range(3))
    marks = allocate_zeros("i", value_count)
    return Matching(
        size=size, distances=table, solution=solution, trial=trial, scratch=scratch, marks=marks
    )
