"""The ground actions and the facts that are reachable from a state, if nothing is ever deleted."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import overload

from doo.dsl.ir.domain import Action, Attribute, Domain, ObjectClass, ValueType
from doo.dsl.ir.relational import GroundAction, RelationalObjects, bind_action, compute_id_ranges
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.grounding.joins import FactTable, JoinLimitError, Row, compute_fixpoint
from doo.interpreter.grounding.relaxation import Clause, Relaxation, TableKey


class GroundProblem(Sequence[Action]):
    """As a sequence, the ground actions: by schema, then by the ids of their objects."""

    def __init__(
        self, domain: Domain, relaxed_actions: Sequence[Action], objects: RelationalObjects
    ) -> None:
        """`relaxed_actions` has, for each schema, a necessary precondition and all its changes."""
        self.domain, self.names = domain, objects.names
        self.id_ranges = compute_id_ranges(domain.classes, lambda name: len(objects[name]))
        relaxation = Relaxation(domain, relaxed_actions, self.id_ranges)
        self.programs = [relaxation.relax_action(action) for action in relaxed_actions]
        clauses = [c for program in self.programs for c in (program.precondition, *program.effects)]
        tables = self._build_tables(objects, clauses)
        self._action_count = self._fact_count = 0
        try:
            compute_fixpoint(clauses, tables, self._check_size)
        except JoinLimitError as error:
            description = f"{limits.JOIN_ROWS:,} combinations of objects"
            raise _build_limit_error(error.clause, description) from None
        self.arguments = [sorted(tables[action].rows) for action in relaxed_actions]
        self.offsets = list(accumulate(map(len, self.arguments), initial=0))
        self.facts = {key: t.rows for key, t in tables.items() if isinstance(key, Attribute)}

    def _build_tables(
        self, objects: RelationalObjects, clauses: Sequence[Clause]
    ) -> dict[TableKey, FactTable]:
        tables: dict[TableKey, FactTable] = defaultdict(FactTable)
        for name, cls in self.domain.classes.items():
            ids = self.id_ranges[name]
            for attribute in cls.attributes:
                values = [row[attribute.column] for row in objects[name]]
                facts = [(0, attribute.type.zero), *enumerate(values, ids.start)]
                tables[attribute.origin].rows.update(facts)
        for name, relation in self.domain.relations.items():
            tables[relation.attribute].rows.update(objects.get(name, ()))
        for key in {atom.table for clause in clauses for atom in clause.body}:
            if isinstance(key, ObjectClass):
                tables[key] = FactTable(zip(self.id_ranges[key.name]))
            elif isinstance(key, ValueType) and key.classes:
                tables[key] = FactTable(zip([0, *self.id_ranges[key.classes[0]]]))
            elif isinstance(key, ValueType):
                tables[key] = FactTable(zip(range(key.low, key.high + 1)))
        return tables

    def _check_size(self, clause: Clause, new_count: int) -> None:
        if isinstance(clause.head.table, Action):
            self._action_count += new_count
        else:
            self._fact_count += new_count
        if self._action_count > limits.GROUND_ACTIONS:
            raise _build_limit_error(clause, f"{limits.GROUND_ACTIONS:,} ground actions")
        if self._fact_count > limits.JOIN_ROWS:
            raise _build_limit_error(clause, f"{limits.JOIN_ROWS:,} reachable facts")

    def __len__(self) -> int:
        return self.offsets[-1]

    @overload
    def __getitem__(self, index: int) -> GroundAction: ...

    @overload
    def __getitem__(self, index: slice) -> list[GroundAction]: ...

    def __getitem__(self, index: int | slice) -> GroundAction | list[GroundAction]:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[each] for each in position]
        schema = bisect_right(self.offsets, position) - 1
        objects = self.arguments[schema][position - self.offsets[schema]]
        return bind_action(self.domain.actions[schema], objects, self.names)

    def find_index(self, action: GroundAction) -> int | None:
        """None if `action` is applicable in no reachable state."""
        rows: list[Row] = self.arguments[action.index]
        position = bisect_left(rows, action.objects)
        is_present = rows[position : position + 1] == [action.objects]
        return self.offsets[action.index] + position if is_present else None

    def encode_actions(self, width: int) -> array[int]:
        """A row of `width` words for each ground action: its schema's index, then its ids."""
        words = array("i")
        for schema, rows in enumerate(self.arguments):
            block = array("i", [schema]) * (width * len(rows))
            for column, ids in enumerate(zip(*rows, strict=True), 1):
                block[column::width] = array("i", ids)
            words += block
        return words


def _build_limit_error(clause: Clause, description: str) -> InvalidFileError:
    action = next(a.table for a in (clause.head, *clause.body) if isinstance(a.table, Action))
    message = f"grounding {action.family} in this problem exceeds the limit of {description}"
    hint = "constrain its parameters in `requires`, by a relation or a reference between them"
    return InvalidFileError([Diagnostic(action.span, "error", "limit", message, hint)])
