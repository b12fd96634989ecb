"""A problem's objects, in the memory layout of `state_native`."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import chain
from typing import TYPE_CHECKING, assert_never

from doo.dsl.ir.domain import Attribute, ObjectClass, Objects, Predicate
from doo.dsl.ir.expressions import Condition, Connective, Const, Expr, Feature
from doo.dsl.ir.relational import NONE_NAME, Goal, RelationalObjects
from doo.interpreter.compiler import state_native as native
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import get_address, make_array
from doo.interpreter.compiler.relational_native import ARGUMENTS, DEFAULT
from doo.interpreter.grounding.workload import check_step_work, check_workload
from doo.interpreter.simulation.step_native import evaluate_predicates, evaluate_term, fill_grid

if TYPE_CHECKING:
    from doo.interpreter.simulation.relational_layout import RelationalLayout

MIN_CELL_COUNT, CELLS_PER_OBJECT = 1024, 16


class State:
    """The objects of each class keep the order in which they were given."""

    def __init__(self, compiled_domain: CompiledDomain, objects: Objects) -> None:
        check_workload(compiled_domain, objects)
        self.compiled_domain = compiled_domain
        self.rows: dict[str, range] = {}
        classes = compiled_domain.domain.classes.values()
        size = compiled_domain.header
        self.layout: RelationalLayout | None = None
        self.names: Sequence[str] = (NONE_NAME,)  # by id
        self.goal: Goal | None = None
        if compiled_domain.domain.is_relational:
            from doo.interpreter.simulation import relational_layout

            self.layout = relational_layout.RelationalLayout(compiled_domain, objects)
            self.names, self.goal = self.layout.names, self.layout.goal
            size = compiled_domain.object_rows + len(self.names)
        for cls in classes:
            stride = compiled_domain.strides[cls.name]
            self.rows[cls.name] = range(size, size + stride * len(objects[cls.name]), stride)
            size = self.rows[cls.name].stop
        if self.layout:
            size = self.layout.allocate_tables(size, objects)
        self.rows_end = size  # the end of the rows and the atoms

        left, right, bottom, top = self.bounds = _compute_bounds(compiled_domain, objects)
        header = [*self.bounds] + [0] * (native.BLOCKS - len(self.bounds))
        for cls in classes:
            rows = self.rows[cls.name]
            indexed_count = len(rows) if cls.position else 0
            x_bits, y_bits = _compute_grid_bits(right - left, top - bottom, indexed_count)
            header += [rows.start, rows.stop, rows.step, size]
            header += [(1 << x_bits) - 1, (1 << y_bits) - 1, x_bits, 0, 0]
            size += 1 << (x_bits + y_bits)
        self._set_buffer(bytearray(4 * (size + (self.layout.goal_size if self.layout else 0))))
        self.cells[: len(header)] = array("i", header)
        if self.layout:
            self.layout.write_layout(self.cells, self.rows)
            objects = {name: [] for name in self.layout.tables} | objects
        self.assign_objects(objects)
        if self.layout:
            self.layout.write_goal_literals(self.cells)

    def _set_buffer(self, buffer: bytearray) -> None:
        self.cells = memoryview(buffer).cast("i")
        self.address = get_address(buffer)

    def assign_objects(self, objects: Objects) -> None:
        """Overwrite the classes and relations in `objects`. Object counts must not change."""
        for name in objects:
            if self.layout and name in self.layout.tables:
                self.layout.write_atoms(self.cells, name, objects[name])
                continue
            cls = self.compiled_domain.domain.classes[name]
            if (count := len(objects[cls.name])) != (expected := len(self.rows[cls.name])):
                raise ValueError(f"the {cls.name} object count is {count}, expected {expected}")
            values = memoryview(array("i", chain.from_iterable(objects[cls.name])))
            if values:
                for attribute in cls.attributes:
                    self.get_column(attribute)[:] = values[attribute.column :: len(cls.attributes)]
                compile_function(fill_grid)(self.address, self.compiled_domain.blocks[cls.name])

    def copy(self) -> State:
        clone = copy(self)
        clone._set_buffer(bytearray(self.cells))
        return clone

    def restore(self, clone: State) -> None:
        """Overwrite this state with `clone`, which must have the same layout."""
        self.cells[:] = clone.cells

    def hide_objects(
        self, hidden: Mapping[str, int], confined_class: str, box: Sequence[int]
    ) -> None:
        """Make this a projection that omits `hidden[name]` objects of each named class."""
        self.cells[: len(box)] = array("i", box)
        for name, count in hidden.items():
            self.cells[self.compiled_domain.blocks[name] + native.HIDDEN] = count
        self.cells[self.compiled_domain.blocks[confined_class] + native.CONFINED] = 1

    def get_column(self, attribute: Attribute) -> memoryview:
        """Return a writable view of `attribute` for every object of its class."""
        rows = self.rows[attribute.class_name]
        offset = self.compiled_domain.offsets[attribute]
        return self.cells[rows.start + offset : rows.stop : rows.step]

    def get_objects(self) -> Objects:
        classes = self.compiled_domain.domain.classes
        objects = {name: self.get_class_objects(cls) for name, cls in classes.items()}
        if not self.layout:
            return objects
        objects |= {name: self.layout.read_atoms(self.cells, name) for name in self.layout.tables}
        return RelationalObjects(objects, self.names, self.goal)

    def get_slot(self, attribute: Attribute, ids: Sequence[int]) -> int:
        """Return the index in `cells` of an object's attribute or an atom, or 0 if it has none."""
        assert self.layout
        slot = self.layout.find_slot(self.cells, attribute, ids)
        descriptor = self.compiled_domain.descriptors.get(attribute.class_name)
        return 0 if 0 in ids or (descriptor and slot == descriptor + DEFAULT) else slot

    def set_arguments(self, ids: Sequence[int]) -> None:
        start = self.compiled_domain.header + ARGUMENTS
        self.cells[start : start + len(ids)] = array("i", ids)

    def evaluate_term(self, term: Expr, row: int = 0, old: int = 0) -> int:
        """Evaluate `term` on the current arguments, with `row` as `me`."""
        self.compiled_domain.add_functions((), [term])
        function = self.compiled_domain.term_addresses[term]
        return compile_function(evaluate_term)(self.address, function, row, old)

    def get_class_objects(self, cls: ObjectClass) -> list[tuple[int, ...]]:
        columns = [self.get_column(attribute).tolist() for attribute in cls.attributes]
        return list(zip(*columns, strict=True)) if columns else [()] * len(self.rows[cls.name])

    def get_object(self, cls: ObjectClass, index: int) -> tuple[int, ...]:
        row = self.rows[cls.name][index]
        return tuple(self.cells[row + self.compiled_domain.offsets[a]] for a in cls.attributes)

    def compute_signatures(self, owner: str | None, predicates: PredicateSet) -> list[int]:
        """Return a signature per object of class `owner`, or one of propositions for None."""
        rows, width = range(1) if owner is None else self.rows[owner], predicates.count
        if not width:
            return [0] * len(rows)
        digits = bytearray(len(rows) * width)
        self.cells[native.WORK] = 0
        compile_function(evaluate_predicates)(
            self.address,
            rows.start,
            rows.stop,
            rows.step,
            predicates.address,
            width,
            get_address(digits),
        )
        check_step_work(self.compiled_domain, self.cells)
        return [int(digits[start : start + width], 2) for start in range(0, len(digits), width)]

    def evaluate_condition(self, owner: str | None, condition: Condition) -> list[bool]:
        """Evaluate `condition` per object of class `owner`, or once if `owner` is None."""
        if isinstance(condition, Feature):
            predicates = PredicateSet(self.compiled_domain, [condition.predicate])
            return [bool(bit) for bit in self.compute_signatures(owner, predicates)]
        if isinstance(condition, Const):
            return [bool(condition.value)] * (1 if owner is None else len(self.rows[owner]))
        if not isinstance(condition, Connective):
            assert_never(condition)
        columns = [self.evaluate_condition(owner, operand) for operand in condition.operands]
        return [
            all(values) if condition.name == "and" else any(values) != (condition.name == "not")
            for values in zip(*columns, strict=True)
        ]

    def evaluate_proposition(self, proposition: Predicate) -> bool:
        return self.evaluate_condition(None, Feature(proposition))[0]


class PredicateSet:
    """The function addresses for signatures in which bit i is the value of `predicates[i]`."""

    def __init__(self, compiled_domain: CompiledDomain, predicates: Sequence[Predicate]) -> None:
        self.count = len(predicates)
        addresses = compiled_domain.predicate_addresses
        self.functions = make_array("q", (addresses[p] for p in reversed(predicates)))
        self.address = get_address(self.functions)


def _compute_bounds(compiled_domain: CompiledDomain, objects: Objects) -> tuple[int, int, int, int]:
    xs: list[int] = []
    ys: list[int] = []
    for cls in compiled_domain.domain.classes.values():
        if cls.position:
            x, y = (attribute.column for attribute in cls.position)
            xs += [row[x] for row in objects[cls.name]]
            ys += [row[y] for row in objects[cls.name]]
    return (min(xs), max(xs), min(ys), max(ys)) if xs else (0, 0, 0, 0)


def _compute_grid_bits(width: int, height: int, object_count: int) -> tuple[int, int]:
    """Return log2 of the grid's sides: enough for the map, within CELLS_PER_OBJECT."""
    if object_count < 2:
        return 0, 0
    x_bits, y_bits = max(width, 3).bit_length(), max(height, 3).bit_length()
    while 1 << (x_bits + y_bits) > max(MIN_CELL_COUNT, CELLS_PER_OBJECT * object_count):
        x_bits, y_bits = (x_bits - 1, y_bits) if x_bits > y_bits else (x_bits, y_bits - 1)
    return x_bits, y_bits
