"""Admissible heuristics and dead ends, derived from a transition model alone.

Take the most numerous mutable class, and keep one or two of its objects beside the core. Whenever
a predicate queries a hidden object, try both answers. Every real path is then a path of this
projection, so its distances are lower bounds, and its dead ends are real ones. If the projections
onto two objects show that no step changes both, the objects' own step counts add up.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement, product
from weakref import proxy

from doo.dsl.ir.domain import ObjectClass, Objects
from doo.dsl.ir.expressions import find_quantified_classes
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, get_address, grow_array, make_array
from doo.interpreter.planning import projection_native as native
from doo.interpreter.planning.pattern_database_native import PatternDatabase
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.planning.state_packing import PackedObject
from doo.interpreter.planning.state_store_native import DONE, PAUSED
from doo.interpreter.simulation.state import State

MAX_CODE_BITS = 22
MAX_TABLE_ENTRIES = 1 << 26
MAX_SQUARE_COUNT = 1 << 20
MAX_PAIRED_OBJECTS = 24
SETUP_EFFORT = 500  # what making one projection costs, in states expanded


class ProjectionError(Exception):
    """A projection is infinite, needs too many guesses, or has too large a table."""


class ObstacleEnteredError(ProjectionError):
    """The assumption that no object enters an obstacle's square is false."""


class PatternDatabaseBuilder:
    """Builds its tables incrementally, so that they never cost much more than the search."""

    def __init__(self, space: SearchSpace, limits: SearchLimits) -> None:
        self.space, self.limits, self.packing = space, limits, space.packing
        self.tables = PatternDatabase(core_count=1, value_count=1)
        self.bytes = self.effort = self.max_effort = 0
        self.has_singles = False
        self.single_projections: list[tuple[ProjectionSearch, memoryview]] = []

    def advance_stages(
        self, stages: Iterator[PatternDatabase | None], max_effort: int
    ) -> PatternDatabase | None:
        """Expand up to `max_effort` states in total. Return the newest finished tables, if any."""
        self.max_effort, newest = max_effort, None
        try:
            while tables := next(stages, None):
                newest = tables
        except ProjectionError:
            pass
        return newest

    def generate_stages(self, includes_pairs: bool) -> Iterator[PatternDatabase | None]:
        """The caller keeps these. Kept here, they would hold the search's memory in a cycle."""
        packing = self.packing
        candidates = [cls for cls in packing.multi_object_classes if cls.name in packing.kinds]
        if not candidates:
            return
        self.cls = max(candidates, key=self._rank_class)
        self.kinds = packing.kinds[self.cls.name]
        self.value_bits = self.kinds[0][0].bits
        if max(packing.core_bits, self.value_bits + len(self.kinds).bit_length()) > MAX_CODE_BITS:
            return
        self.objects = self.space.start.get_objects()
        self.obstacles = self._guess_obstacles()
        try:
            yield from self._build_singles()
        except ObstacleEnteredError:
            self.obstacles, self.tables = None, PatternDatabase(core_count=1, value_count=1)
            yield from self._build_singles()
        if includes_pairs and sum(map(len, self.kinds)) <= MAX_PAIRED_OBJECTS:
            yield from self._build_pairs()

    def _guess_obstacles(self) -> memoryview | None:
        """Mark the squares of each immutable class that the goal does not mention and no object
        starts on. Without this, "a box is ahead" would be tried inside walls too."""
        start, cls = self.space.start, self.cls
        left, right, bottom, top = start.bounds
        width, domain = right - left + 1, start.compiled_domain.domain
        square_count = width * (top - bottom + 1)
        if self.packing.multi_object_classes != [cls] or square_count > MAX_SQUARE_COUNT:
            return None

        def list_squares(owner: ObjectClass) -> set[int]:
            positions = zip(*map(start.get_column, owner.position or ()), strict=True)
            return {(y - bottom) * width + x - left + 1 for x, y in positions}

        excluded = {cls, *self.packing.core_classes, *find_quantified_classes(domain.goal)}
        obstacles, occupied = allocate_zeros("B", square_count + 1), list_squares(cls)
        for other in domain.classes.values():
            if other not in excluded and occupied.isdisjoint(squares := list_squares(other)):
                for square in squares:
                    obstacles[square] = 1
        return obstacles

    def _rank_class(self, cls: ObjectClass) -> tuple[bool, int]:
        in_goal = cls in find_quantified_classes(self.space.transition_model.domain.goal)
        return in_goal, len(self.space.start.rows[cls.name])

    def _build_singles(self) -> Iterator[PatternDatabase | None]:
        tables = self.tables
        tables.core_mask = (1 << self.packing.core_bits) - 1
        tables.core_ids = allocate_zeros("i", tables.core_mask + 1)
        tables.value_ids = allocate_zeros("i", len(self.kinds) << self.value_bits)
        projections = []
        for kind, units in enumerate(self.kinds):
            projection = ProjectionSearch(self, [kind], [(unit,) for unit in units])
            yield from projection.explore()
            view, distances = projection.make_view(), projection.compute_distances(own_only=False)
            compile_function(native.assign_ids)(
                projection.space.states.address, view.address, get_address(distances)
            )
            tables.core_count, tables.value_count = view.core_count, view.value_count
            projections.append((projection, distances))
        tables.steps = self._allocate_table(tables.core_count * tables.value_count)
        tables.own_steps = self._allocate_table(tables.core_count * tables.value_count)
        for projection, distances in projections:
            projection.tabulate(distances, tables.steps)
            projection.tabulate(projection.compute_distances(own_only=True), tables.own_steps)
        self.has_singles, self.single_projections = True, projections
        yield self.make_view()

    def _build_pairs(self) -> Iterator[PatternDatabase | None]:
        tables, additive = self.tables, True
        pair_steps = self._allocate_table(tables.core_count * tables.value_count**2)
        for one, other in combinations_with_replacement(range(len(self.kinds)), 2):
            units = self.kinds[one], self.kinds[other]
            if starts := list(combinations(units[0], 2) if one == other else product(*units)):
                projection = ProjectionSearch(self, [one, other], starts)
                yield from projection.explore()
                projection.tabulate(projection.compute_distances(own_only=False), pair_steps)
                additive = additive and not projection.record.moved_together
        tables.pair_steps, tables.has_pairs, tables.additive = pair_steps, True, additive
        yield self.make_view()

    def _allocate_table(self, entries: int) -> memoryview:
        self.bytes += 2 * entries
        if entries > MAX_TABLE_ENTRIES or not self.limits.fits_memory(4 * self.bytes):
            self.bytes -= 2 * entries
            raise ProjectionError
        return allocate_zeros("h", entries)

    def create_projected_space(self, units: Sequence[PackedObject]) -> SearchSpace:
        """Keep the core and `units`, and hide every other mutable object."""
        start, name = self.space.start, self.cls.name
        hidden = {c.name: len(self.objects[c.name]) for c in self.packing.multi_object_classes}
        objects: Objects = self.objects | {hidden_name: [] for hidden_name in hidden}
        objects[name] = [self.objects[name][unit.index] for unit in units]
        state = State(start.compiled_domain, objects)
        state.hide_objects(hidden | {name: hidden[name] - len(units)}, name, start.bounds)
        return SearchSpace(self.space.transition_model, state, self.packing.bit_ranges, name)

    def make_view(
        self, kinds: Iterable[tuple[int, Sequence[PackedObject]]] | None = None
    ) -> PatternDatabase:
        """Return the tables for keys that hold the units of `kinds`, by default all objects."""
        kinds = kinds or enumerate(self.kinds)
        mask, view = (1 << self.value_bits) - 1, self.tables.copy()
        units = [(u.word, u.shift, mask, kind << self.value_bits) for kind, us in kinds for u in us]
        view.units, view.count = make_array("q", (n for unit in units for n in unit)), len(units)
        view.scratch = allocate_zeros("i", len(units))
        return view


class ProjectionSearch(Search):
    def __init__(
        self,
        builder: PatternDatabaseBuilder,
        kinds: list[int],
        starts: Sequence[Sequence[PackedObject]],
    ) -> None:
        self.builder: PatternDatabaseBuilder = proxy(builder)  # which may keep this search
        self.kinds, cls, rows = kinds, builder.cls, builder.objects[builder.cls.name]
        self.space = space = builder.create_projected_space(starts[0])
        space.clear()
        for start in starts:
            if space.states.count == space.states.capacity:
                space.grow_storage(builder.limits)
            space.state.assign_objects({cls.name: [rows[unit.index] for unit in start]})
            space.add_start()
        self.record = native.ProjectionRecord(
            database=self.make_view(),
            prunes=len(kinds) > 1,
            block=space.state.compiled_domain.blocks[cls.name],
            edges=allocate_zeros("i", 2 * 4096),
            edge_capacity=4096,
        )
        if builder.obstacles:
            self.record.obstacles, self.record.has_obstacles = builder.obstacles, True
        super().__init__(space, native.explore_projection, self.record)

    def make_view(self) -> PatternDatabase:
        units = [unit for kind in self.space.packing.kinds[self.builder.cls.name] for unit in kind]
        return self.builder.make_view(
            [(kind, [u]) for kind, u in zip(self.kinds, units, strict=True)]
        )

    def explore(self) -> Iterator[None]:
        """Find all edges, yielding whenever the builder's `max_effort` is reached."""
        builder = self.builder
        builder.effort += SETUP_EFFORT
        while (result := self.run(builder.limits, builder.max_effort - builder.effort)) == PAUSED:
            yield None
        if result != DONE:
            raise ObstacleEnteredError if self.record.enters_obstacle else ProjectionError
        builder.effort += self.space.states.expanded

    def grow_arrays(self, limits: SearchLimits) -> None:
        record = self.record
        if not limits.fits_memory(128 * record.edge_capacity):
            raise ProjectionError
        if self.space.states.count == self.space.states.capacity:
            self.space.grow_storage(limits)
        else:
            record.edge_capacity *= 2
            record.edges = grow_array(record.edges, 2 * record.edge_capacity)

    def compute_distances(self, own_only: bool) -> memoryview:
        states, record = self.space.states, self.record
        distances = allocate_zeros("i", states.count)
        scratch = allocate_zeros("i", 3 * states.count + record.edge_count)
        arrays = get_address(distances), get_address(scratch)
        compile_function(native.compute_goal_distances)(
            states.address, record.address, own_only, *arrays
        )
        return distances

    def tabulate(self, distances: memoryview, table: memoryview) -> None:
        view, arrays = self.make_view(), (get_address(distances), get_address(table))
        compile_function(native.fill_distance_table)(
            self.space.states.address, view.address, *arrays
        )
