"""One problem's objects as tables, and the three-valued evaluation of terms on them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import product
from math import prod

from doo.dsl.ir.domain import BOOL, Action, Attribute, Domain, ObjectClass, Objects, ValueType
from doo.dsl.ir.expressions import OPERATORS
from doo.dsl.ir.relational import RelationalObjects, compute_id_ranges
from doo.dsl.support import limits
from doo.interpreter.formats.pddl.lifted.terms import (
    Apply,
    Binder,
    Read,
    Term,
    TermSymbol,
    get_free_variables,
    get_subterms,
    walk_term,
)
from doo.interpreter.formats.pddl.predicate_grounding import InexpressibleError

Evaluator = Callable[[list[int | None]], int | None]  # None is "unknown"


class Instance:
    def __init__(self, domain: Domain, objects: Objects, actions: Sequence[Action]) -> None:
        self.domain, self.objects = domain, objects
        self.goal = objects.goal if isinstance(objects, RelationalObjects) else None
        self.id_ranges = compute_id_ranges(domain.classes, lambda name: len(objects[name]))
        self.dynamic = {rule.attribute.origin for action in actions for rule in action.rules}
        self.tables: dict[Attribute, dict[tuple[int, ...], int]] = {}
        for name, cls in domain.classes.items():
            for attribute in cls.attributes:
                self.tables.setdefault(attribute.origin, {}).update(
                    ((object_id,), row[attribute.column])
                    for object_id, row in enumerate(objects[name], self.id_ranges[name].start)
                )
        for name, relation in domain.relations.items():
            self.tables[relation.attribute] = {row[:-1]: row[-1] for row in objects[name]}
        # A superset of the values of each attribute. `value_sets` extends it for dynamic ones.
        self.values = {attribute: set(table.values()) for attribute, table in self.tables.items()}
        for relation in domain.relations.values():
            self.values[relation.attribute].add(relation.default)
        self._squares: dict[str, dict[tuple[int, ...], list[int]]] = {}

    def add_occupancy(self, cls: ObjectClass) -> Attribute:
        """A dynamic relation of x and y, which holds where there is an object of `cls`."""
        attribute = Attribute(cls.name, "", 0, BOOL, 0, cls.span)
        self.tables[attribute] = dict.fromkeys(self.get_squares(cls.name), 1)
        self.dynamic.add(attribute)
        return attribute

    def get_squares(self, class_name: str) -> dict[tuple[int, ...], list[int]]:
        if class_name not in self._squares:
            position = self.domain.classes[class_name].position or ()
            columns = [self.tables[attribute.origin] for attribute in position]
            squares = self._squares[class_name] = {}
            for object_id in self.id_ranges[class_name]:
                squares.setdefault(tuple(c[object_id,] for c in columns), []).append(object_id)
        return self._squares[class_name]

    def get_default(self, attribute: Attribute) -> int:
        """The value for none, or of an atom that is not listed."""
        return attribute.type.zero if attribute.name else attribute.default or 0

    def get_type(self, term: TermSymbol | Read) -> ValueType:
        if isinstance(term, TermSymbol):
            return term.type
        value_type = term.attribute.type
        is_optional = value_type.kind == "object" and self._may_read_none(term)
        return value_type._replace(low=0) if is_optional else value_type

    def _may_read_none(self, read: Read) -> bool:
        return any(
            isinstance(argument, Apply)
            or (isinstance(argument, TermSymbol | Read) and self.get_type(argument).low == 0)
            for argument in read.arguments
        )

    def list_values(self, term: TermSymbol | Read) -> Sequence[int]:
        value_type = self.get_type(term)
        if isinstance(term, TermSymbol) and term.object_id:
            return [term.object_id]
        if value_type.kind == "object":
            return [*[0] * (value_type.low == 0), *self.id_ranges[value_type.classes[0]]]
        if isinstance(term, TermSymbol):
            return sorted(self.values[term.coordinate] if term.coordinate else ())
        defaults = [self.get_default(term.attribute)] * self._may_read_none(term)
        return sorted(self.values[term.attribute].union(defaults))

    def is_static(self, term: Term) -> bool:
        return not any(isinstance(t, Read) and t.attribute in self.dynamic for t in walk_term(term))

    def is_closed(self, binder: Binder) -> bool:
        """Whether no dynamic value is read through a variable that `binder` binds."""
        free_variables = get_free_variables(binder)
        return all(
            get_free_variables(term) <= free_variables
            for term in walk_term(binder)
            if isinstance(term, Read) and term.attribute in self.dynamic
        )

    def find_inputs(self, term: Term) -> list[TermSymbol | Read | Binder]:
        """The largest subterms that the static tables alone do not determine."""
        if isinstance(term, TermSymbol):
            return [] if term.object_id else [term]
        if isinstance(term, Read) and term.attribute in self.dynamic:
            return [term]
        if isinstance(term, Binder) and not self.is_closed(term):
            return [term]
        bound = term.variables if isinstance(term, Binder) else ()
        inputs = (found for subterm in get_subterms(term) for found in self.find_inputs(subterm))
        return [found for found in dict.fromkeys(inputs) if found not in bound]

    def tabulate_term(
        self, term: Term, inputs: Sequence[Term], columns: Sequence[Collection[int]]
    ) -> Iterator[tuple[tuple[int, ...], int]]:
        """The value of `term` for each combination of the values `columns` of its `inputs`."""
        evaluate = self.compile_term(term, inputs)
        for row in iter_combinations(columns):
            yield row, int(evaluate(list(row)) or 0)

    def compile_term(self, term: Term, inputs: Sequence[Term]) -> Evaluator:
        """A function of the values of `inputs`. Other variables and dynamic values are unknown."""
        if term in inputs:
            slot = inputs.index(term)
            return lambda values: values[slot]
        match term:
            case int():
                return lambda _: term
            case TermSymbol():
                return lambda _: term.object_id or None
            case Binder():
                return self._compile_binder(term, inputs)
            case Read() if term.attribute in self.dynamic:
                return lambda _: None
        operands = [self.compile_term(subterm, inputs) for subterm in get_subterms(term)]
        if isinstance(term, Read):
            table, default = self.tables[term.attribute], self.get_default(term.attribute)
            return _compile_strict(lambda *key: table.get(key, default), operands)
        if term.operator in ("and", "or"):
            return _compile_junction(term.operator == "or", operands)
        for read, other in zip(term.operands, operands[::-1], strict=True):
            if term.operator == "==" and self._is_unknown_integer(read, inputs):
                assert isinstance(read, Read)
                return _compile_membership(self.values[read.attribute], other)
        return _compile_strict(OPERATORS[term.operator], operands)

    def _is_unknown_integer(self, term: Term, inputs: Sequence[Term]) -> bool:
        return (
            isinstance(term, Read)
            and term.attribute in self.dynamic
            and term.attribute.type.kind == "int"
            and term not in inputs
            and not self._may_read_none(term)
        )

    def _compile_binder(self, binder: Binder, inputs: Sequence[Term]) -> Evaluator:
        if not self.is_closed(binder):
            test = self.compile_term(binder.body, inputs)
            return lambda values: 0 if test(values) == 0 else None
        (variable,) = binder.variables
        body = self.compile_term(binder.body, [*inputs, variable])
        position = [self.compile_term(coordinate, inputs) for coordinate in binder.position]
        class_name = variable.type.classes[0]
        squares = self.get_squares(class_name) if position else {(): self.id_ranges[class_name]}

        def evaluate(values: list[int | None]) -> int | None:
            square = tuple([coordinate(values) for coordinate in position])
            if None in square:
                return None
            results = [body([*values, i]) for i in squares.get(square, ())]  # type: ignore[arg-type]
            if binder.kind == "exists" and any(results):
                return 1
            return None if None in results else sum(map(bool, results))

        return evaluate


def iter_combinations(columns: Sequence[Collection[int]]) -> Iterable[tuple[int, ...]]:
    if (count := prod(map(len, columns))) > limits.PDDL_FACTS:
        raise InexpressibleError(
            f"this problem is too large to export: one predicate has {count:,} atoms, and the "
            f"limit is {limits.PDDL_FACTS:,}"
        )
    return product(*columns)


def _compile_strict(function: Callable[..., int], operands: list[Evaluator]) -> Evaluator:
    def evaluate(values: list[int | None]) -> int | None:
        arguments = [operand(values) for operand in operands]
        return None if None in arguments else function(*arguments)

    return evaluate


def _compile_junction(absorbing: bool, operands: list[Evaluator]) -> Evaluator:
    def evaluate(values: list[int | None]) -> int | None:
        result: int | None = not absorbing
        for operand in operands:
            if (value := operand(values)) is None:
                result = None
            elif bool(value) == absorbing:
                return absorbing
        return result

    return evaluate


def _compile_membership(possible_values: set[int], other: Evaluator) -> Evaluator:
    """An unknown value differs from `other` if `other` is not among `possible_values`."""
    return lambda values: None if (v := other(values)) is None or v in possible_values else 0
