"""Finds a shortest plan of an object graph that contains every real step.

Its length is then a lower bound on every real plan's, whether or not the plan itself replays.
"""

from __future__ import annotations

from itertools import permutations, product

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, make_array
from doo.interpreter.planning import graph_astar_native as native
from doo.interpreter.planning.cost_model import INFINITE_COST
from doo.interpreter.planning.graph_search import GraphStoreSearch, convert_moves
from doo.interpreter.planning.matching_native import Matching
from doo.interpreter.planning.object_graph import GraphTables, Move
from doo.interpreter.planning.object_graph_native import MOVE_SIZE
from doo.interpreter.planning.pattern_database_native import PatternDatabase
from doo.interpreter.planning.priority_queue import create_queues
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_store_native import PAUSED, StateStore

SquareMap = dict[int, int]
MoveSquares = tuple[int, ...]


class GraphAStarDirection(GraphStoreSearch):
    def __init__(
        self,
        space: SearchSpace,
        tables: GraphTables,
        limits: SearchLimits,
        symmetries: list[SquareMap],
        is_backward: bool,
    ) -> None:
        squares = tables.graph.squares.tolist()
        value_at = {square: value for value, square in enumerate(squares)}
        maps = (symmetries * native.MAX_SYMMETRIES)[: native.MAX_SYMMETRIES]
        core_ids = allocate_zeros("i", len(tables.neighbours))
        for square, code in tables.core_codes.items():
            core_ids[square] = tables.graph.database.core_ids[code]
        self.symmetries = symmetries
        # A stored state may be any image of a real one, so any image of the start is a target.
        starts = {value_at[m[squares[value]]] for m in maps for value in tables.initial_values}
        moves = [tables.moves, sorted(map(Move.reverse, tables.moves))]
        graphs = [tables.create_forward_graph()]
        if tables.has_fixed_goal:
            graphs.append(tables.create_graph(moves[1], tables.goal_values, sorted(starts)))
        self.moves, queues = moves[is_backward], create_queues(native.MAX_PRIORITY + 1)
        self.record = native.GraphAStarRecord(
            graph=graphs[is_backward],
            is_backward=is_backward,
            root_matching=graphs[not is_backward].matching if graphs[1:] else Matching(),
            opposite=StateStore(slots=allocate_zeros("q", 1)),
            database=tables.graph.database,
            core_ids=core_ids,
            symmetry_count=len(symmetries),
            square_maps=make_array("i", (m.get(s, 0) for s in range(len(core_ids)) for m in maps)),
            value_maps=make_array("i", (value_at[m.get(s, 0)] for s in squares for m in maps)),
            queues=queues,
            move_count=len(self.moves),
            walk_lengths=allocate_zeros("i", len(core_ids)),
            best_length=INFINITE_COST,
            best_state=-1,
        )
        values = tables.goal_values if is_backward else tables.initial_values
        roots = {tables.initial_core_square}
        if is_backward:  # a plan ends with a move
            roots = {move.core_square for move in self.moves if move.value in values}
            roots -= {squares[value] for value in values}
        super().__init__(space, native.run_graph_astar, self.record, queues, tables, values)
        states = self.space.states
        self.record.images = allocate_zeros("q", native.MAX_SYMMETRIES * states.words)
        size = native.SUCCESSOR_KEY + states.words
        self.record.successors = allocate_zeros("q", 2 * size * len(self.moves))
        self.reserve_roots(limits, len(roots))
        for square in sorted(roots):
            compile_function(native.add_root)(states.address, self.record.address, square)

    def trace_moves(
        self, index: int, frame: SquareMap, squares: memoryview
    ) -> tuple[list[MoveSquares], SquareMap]:
        """Return the moves back to the root, and the root's frame. `frame` maps the squares of
        state `index` to those of the result."""
        path = []
        for step in self.list_steps_to_root(index):
            offset, symmetry = divmod(step, native.MAX_SYMMETRIES)
            frame = {square: frame[image] for square, image in self.symmetries[symmetry].items()}
            move = self.moves[offset // MOVE_SIZE]
            move = move.reverse() if self.record.is_backward else move
            path.append(tuple(frame[square] for square in _list_squares(move, squares)))
        return path, frame


class GraphAStarSearch:
    """It searches backward too if the goal fixes every object's value."""

    def __init__(self, space: SearchSpace, tables: GraphTables, limits: SearchLimits) -> None:
        self.space, self.tables = space, tables
        self.best_length, self.length_bound = INFINITE_COST, 0
        self._finder: GraphAStarDirection | None = None
        symmetries = _find_symmetries(tables)
        self.directions = [
            GraphAStarDirection(space, tables, limits, symmetries, is_backward)
            for is_backward in (False, True)[: 1 + tables.has_fixed_goal]
        ]
        if tables.has_fixed_goal:
            for direction, opposite in permutations(self.directions):
                direction.record.opposite = opposite.space.states

    def use_database(self, database: PatternDatabase) -> None:
        for direction in self.directions:
            direction.record.database = database

    def run(self, limits: SearchLimits, turn: int, length_limit: int) -> int:
        """Search for a plan shorter than `length_limit`."""
        if length_limit < self.best_length:
            self.best_length, self._finder = length_limit, None
        for direction, opposite in zip(self.directions, reversed(self.directions), strict=True):
            record = direction.record
            record.best_length, record.opposite_priority = (
                self.best_length,
                opposite.record.priority,
            )
            status = direction.run(limits, direction.space.states.expanded + turn // 2)
            if record.best_length < self.best_length:
                self.best_length, self._finder = record.best_length, direction
            self.length_bound = min(self.best_length, native.get_length_bound(record))
            if status != PAUSED:
                return status
        return PAUSED

    @property
    def has_plan(self) -> bool:
        return self._finder is not None

    def get_actions(self) -> list[Action] | None:
        if not (finder := self._finder):
            return None
        record, squares, identity = finder.record, self.tables.graph.squares, finder.symmetries[0]
        halves = [finder.trace_moves(record.best_state, identity, squares), ([], identity)]
        if record.opposite_state >= 0:
            opposite = self.directions[not record.is_backward]
            frame = _invert_map(finder.symmetries[record.opposite_symmetry])
            halves[1] = opposite.trace_moves(record.opposite_state, frame, squares)
        (first, root_frame), (second, _) = halves[:: -1 if record.is_backward else 1]
        to_real = _invert_map(root_frame)
        by_squares = {_list_squares(move, squares): move for move in self.tables.moves}
        moves = [by_squares[tuple(map(to_real.__getitem__, m))] for m in first[::-1] + second]
        return convert_moves(self.space, self.tables, moves)


def _list_squares(move: Move, squares: memoryview) -> MoveSquares:
    return squares[move.value], squares[move.new_value], move.core_square, move.new_core_square


def _invert_map(mapping: SquareMap) -> SquareMap:
    return {image: square for square, image in mapping.items()}


def _find_symmetries(tables: GraphTables) -> list[SquareMap]:
    """Return the reflections and rotations that preserve the graph, as maps of squares."""
    squares, width = tables.graph.squares, tables.width
    moves = {_list_squares(move, squares) for move in tables.moves}
    relations: list[set[tuple[int, ...]]] = [
        moves,
        {(source, target) for source, row in enumerate(tables.neighbours) for target in row},
        {(squares[value],) for value in tables.goal_values},
        {(square,) for square in squares[1:]},
    ]
    points = {s: divmod(s - 1, width) for relation in relations for row in relation for s in row}
    (bottom, left), (top, right) = (
        [bound(axis) for axis in zip(*points.values(), strict=True)] for bound in (min, max)
    )
    square_at = {(y - bottom, x - left): square for square, (y, x) in points.items()}
    symmetries: list[SquareMap] = []
    for transposes, flips_y, flips_x in product((False, True), repeat=3):
        mapping = {}
        for (y, x), square in square_at.items():
            point = top - bottom - y if flips_y else y, right - left - x if flips_x else x
            mapping[square] = square_at.get((point[1], point[0]) if transposes else point, 0)
        if (
            all(tuple(map(mapping.get, row)) in rows for rows in relations for row in rows)
            and mapping not in symmetries
        ):
            symmetries.append(mapping)
    return symmetries
