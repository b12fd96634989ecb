"""A finite superset of the values that each dynamic attribute can take.

A narrow type contributes all its values. The wide integer attributes of a class are explored
together, one object at a time, with everything else that changes unknown.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from doo.dsl.ir.domain import Action, Attribute
from doo.dsl.support import limits
from doo.interpreter.formats.pddl.grounding import AttributeValues, UnboundedAttributeError
from doo.interpreter.formats.pddl.lifted.instance import Evaluator, Instance
from doo.interpreter.formats.pddl.lifted.resolver import Assignment, TermResolver
from doo.interpreter.formats.pddl.lifted.terms import Binder, Read, Term, build_operation

MAX_NARROW_VALUES = 64
Row = tuple[int, ...]


def extend_value_sets(
    instance: Instance, actions: Sequence[Action], known_values: AttributeValues
) -> None:
    """Raises UnboundedAttributeError for an attribute without `known_values` and with no bound."""
    wide: dict[str, list[Attribute]] = defaultdict(list)
    for attribute, values in instance.values.items():
        low, high = attribute.type.low, attribute.type.high
        if attribute not in instance.dynamic or attribute.type.kind == "object":
            continue
        if attribute.type.kind != "int" or high - low < MAX_NARROW_VALUES:
            values.update(range(low, high + 1))
        elif attribute in known_values:
            values.update(value for value in known_values[attribute] if low <= value <= high)
        else:
            wide[attribute.class_name].append(attribute)
    resolver = TermResolver(instance)
    explorers = [_RowExplorer(resolver, attributes, actions) for attributes in wide.values()]
    previous_count = -1
    while previous_count < (value_count := sum(map(len, instance.values.values()))):
        previous_count = value_count
        for explorer in explorers:
            explorer.explore_rows()


class _RowExplorer:
    def __init__(
        self, resolver: TermResolver, attributes: list[Attribute], actions: Sequence[Action]
    ) -> None:
        self.instance, self.attributes = resolver.instance, attributes
        tables = [self.instance.tables[attribute] for attribute in attributes]
        self.rows = {tuple(table[key] for table in tables) for key in tables[0]}
        if not attributes[0].name:
            self.rows.add((self.instance.get_default(attributes[0]),))
        self.blocked_rows = set(self.rows)  # to expand again when a value set grows
        self.updates = []
        for action in actions:
            precondition = resolver.resolve_condition(action.precondition, {})
            assignments = [
                assignment
                for assignment in resolver.resolve_assignments(action)
                if assignment.target.attribute in attributes and assignment.value is not None
            ]
            for subject in dict.fromkeys(a.target.arguments for a in assignments):
                inputs = [Read(attribute, subject) for attribute in attributes]
                group = [a for a in assignments if a.target.arguments == subject]
                self.updates.append(self._compile_update(precondition, group, inputs))

    def _compile_update(
        self, precondition: Term, assignments: list[Assignment], inputs: list[Read]
    ) -> list[tuple[Evaluator, list[tuple[int, Evaluator, Term]]]]:
        """For each distinct condition, the columns that it assigns, with their new values."""
        by_condition = defaultdict(list)
        for target, value, condition, _ in assignments:
            assert value is not None
            change = inputs.index(target), self.instance.compile_term(value, inputs), value
            by_condition[build_operation("and", precondition, condition)].append(change)
        return [(self.instance.compile_term(c, inputs), by_condition[c]) for c in by_condition]

    def explore_rows(self) -> None:
        """Depth first, so that an unbounded attribute exceeds the limit early."""
        pending, self.blocked_rows = sorted(self.blocked_rows), set()
        while pending:
            for row in self._iter_successors(pending.pop()):
                if row not in self.rows and self._record_row(row):
                    pending.append(row)

    def _iter_successors(self, row: Row) -> Iterator[Row]:
        values: list[int | None] = list(row)
        for update in self.updates:
            successors = {row}
            for evaluate_condition, changes in update:
                if (truth := evaluate_condition(values)) == 0:
                    self.blocked_rows.add(row)
                    continue
                columns = {}
                for column, evaluate_value, term in changes:
                    if (value := evaluate_value(values)) is None:
                        self.blocked_rows.add(row)
                    columns[column] = self._list_results(term) if value is None else [value]
                changed = {
                    successor
                    for base in successors
                    for successor in product(*(columns.get(i, [v]) for i, v in enumerate(base)))
                }
                successors = changed if truth and len(update) == 1 else successors | changed
            yield from successors

    def _list_results(self, term: Term) -> list[int]:
        inputs = self.instance.find_inputs(term)
        if any(isinstance(found, Binder) for found in inputs):
            raise self._build_unbounded_error(self.attributes[0])
        columns = [self.instance.list_values(found) for found in inputs]  # type: ignore[arg-type]
        return sorted({value for _, value in self.instance.tabulate_term(term, inputs, columns)})

    def _record_row(self, row: Row) -> bool:
        pairs = list(zip(self.attributes, row, strict=True))
        if not all(a.type.low <= value <= a.type.high for a, value in pairs):
            return False
        self.rows.add(row)
        for attribute, value in pairs:
            (values := self.instance.values[attribute]).add(value)
            if len(values) > limits.PDDL_VALUES or len(self.rows) > limits.PDDL_FACTS:
                raise self._build_unbounded_error(attribute)
        return True

    def _build_unbounded_error(self, attribute: Attribute) -> UnboundedAttributeError:
        return UnboundedAttributeError(
            f"PDDL cannot express unbounded values: as far as the rules show, {attribute} may take "
            f"more than the limit of {limits.PDDL_VALUES:,}. Give it a narrow range, such as 0..20"
        )
