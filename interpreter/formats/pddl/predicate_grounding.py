"""Predicates as formulas over the variables of one problem.

A quantifier runs over candidates: the rows of values that an object may have, each under a guard.
So every attribute that is read is a constant, and objects that never change produce no atoms.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from doo.dsl.ir.domain import ObjectClass, Predicate
from doo.dsl.ir.expressions import (
    OPERATORS,
    AttributeRead,
    Condition,
    Const,
    Expr,
    Feature,
    Operation,
    PredicateCall,
    Quantifier,
    SameObject,
)
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError
from doo.interpreter.formats.pddl.formulas import (
    ALWAYS,
    NEVER,
    PRESENT,
    Formula,
    Row,
    StateVariable,
    build_conjunction,
    build_disjunction,
    build_literal,
    conjoin_formulas,
    group_formulas,
    negate_formula,
)

ValueConditions = Mapping[int, Formula]  # the condition for each value of an integer expression


class InexpressibleError(DooError):
    """A construct that PDDL cannot express, or not within the size limits."""


class CandidateRow(NamedTuple):
    variable: StateVariable
    value: int  # the one bit of the variable's value under which an object has this row
    row: Row

    @property
    def guard(self) -> Formula:
        return build_literal(self.variable, self.value)


class GroundClass:
    """The objects of one class, with the rows that each may have."""

    def __init__(self, cls: ObjectClass, rows: Sequence[Collection[Row]], is_merged: bool) -> None:
        """Merged objects lose their identity, which is right only if no two ever share a row."""
        self.cls, self.size, self.is_merged = cls, len(rows), is_merged
        if is_merged:
            merged_rows = sorted({row for object_rows in rows for row in object_rows})
            self.candidates = [
                CandidateRow(StateVariable(cls.name, None, (r,)), PRESENT, r) for r in merged_rows
            ]
        else:
            variables = [
                StateVariable(cls.name, i, tuple(object_rows)) for i, object_rows in enumerate(rows)
            ]
            self.candidates = [
                CandidateRow(v, 1 << bit, row) for v in variables for bit, row in enumerate(v.rows)
            ]

    @cached_property
    def candidates_by_square(self) -> Mapping[Row, list[CandidateRow]]:
        assert self.cls.position
        x, y = self.cls.position
        index: dict[Row, list[CandidateRow]] = defaultdict(list)
        for candidate in self.candidates:
            index[candidate.row[x.column], candidate.row[y.column]].append(candidate)
        return index

    @cached_property
    def candidates_by_row(self) -> Mapping[tuple[int | None, Row], CandidateRow]:
        """Each candidate, by its variable's index and its row."""
        return {(c.variable.index, c.row): c for c in self.candidates}


class GroundingWorkLimit:
    """Counts the grounding steps of one export, and raises past `limits.PDDL_WORK`."""

    def __init__(self) -> None:
        self.remaining_work = limits.PDDL_WORK

    def charge_work(self, work: int) -> None:
        self.remaining_work -= work
        if self.remaining_work < 0:
            raise InexpressibleError(
                "this problem is too large for PDDL: grounding its predicates takes more than "
                f"the limit of {limits.PDDL_WORK:,} tests"
            )


class SymbolicState:
    def __init__(
        self, ground_classes: Mapping[str, GroundClass], work_limit: GroundingWorkLimit
    ) -> None:
        self.ground_classes, self.work_limit = ground_classes, work_limit
        self._calls: dict[tuple[Predicate, tuple[CandidateRow, ...]], Formula] = {}

    def ground_predicate(self, predicate: Predicate, *objects: CandidateRow) -> Formula:
        """The formula for `predicate` on `objects`, assuming that their guards hold."""
        key = (predicate, objects[: len(predicate.subjects)])
        if key not in self._calls:
            self._calls[key] = self._ground_boolean(predicate.body, dict(enumerate(key[1])))
        return self._calls[key]

    def _ground_boolean(self, expression: Expr, bindings: Mapping[int, CandidateRow]) -> Formula:
        self.work_limit.charge_work(1)
        match expression:
            case Operation("and", operands):
                return build_conjunction(
                    self._ground_boolean(operand, bindings) for operand in operands
                )
            case Operation("or", operands):
                return build_disjunction(
                    self._ground_boolean(operand, bindings) for operand in operands
                )
            case Operation("not", (operand,)):
                return negate_formula(self._ground_boolean(operand, bindings))
            case PredicateCall(predicate, variables):
                return self.ground_predicate(
                    predicate, *(bindings[variable] for variable in variables)
                )
            case SameObject(left, right):
                return ALWAYS if bindings[left].variable is bindings[right].variable else NEVER
            case Quantifier(kind="exists"):
                return build_disjunction(
                    match for _, match in self._ground_matches(expression, bindings)
                )
        return build_disjunction(
            condition
            for value, condition in self._ground_values(expression, bindings).items()
            if value
        )

    def _ground_values(
        self, expression: Expr, bindings: Mapping[int, CandidateRow]
    ) -> ValueConditions:
        match expression:
            case Const(value):
                return {value: ALWAYS}
            case AttributeRead(variable, attribute):
                return {bindings[variable].row[attribute.column]: ALWAYS}
            case Quantifier(kind="count"):
                by_object = group_formulas(self._ground_matches(expression, bindings))
                return self._sum_terms([_convert_to_number(match) for match in by_object.values()])
            case Operation("if" | "pick" as name, (selector, *choices)):
                ordered = choices[::-1] if name == "if" else choices
                return group_formulas(
                    (value, conjoin_formulas(selected, condition))
                    for index, selected in self._ground_values(selector, bindings).items()
                    for value, condition in self._ground_values(ordered[index], bindings).items()
                )
            case Operation(name, operands) if name not in ("and", "or", "not"):
                return self._apply_operator(
                    name, [self._ground_values(operand, bindings) for operand in operands]
                )
        return _convert_to_number(self._ground_boolean(expression, bindings))

    def _ground_matches(
        self, quantifier: Quantifier, bindings: Mapping[int, CandidateRow]
    ) -> Iterable[tuple[StateVariable, Formula]]:
        ground_class = self.ground_classes[quantifier.object_class.name]
        groups: list[tuple[Formula, list[CandidateRow]]] = [(ALWAYS, ground_class.candidates)]
        if quantifier.position is not None:
            xs, ys = (
                self._ground_values(coordinate, bindings) for coordinate in quantifier.position
            )
            squares = (
                square for square in product(xs, ys) if square in ground_class.candidates_by_square
            )
            groups = [
                (conjoin_formulas(xs[x], ys[y]), ground_class.candidates_by_square[x, y])
                for x, y in squares
            ]
        for position_condition, candidates in groups:
            for candidate in candidates:
                body = self._ground_boolean(
                    quantifier.body, {**bindings, quantifier.variable: candidate}
                )
                if body is not NEVER:
                    yield (
                        candidate.variable,
                        conjoin_formulas(position_condition, candidate.guard, body),
                    )

    def _sum_terms(self, terms: Sequence[ValueConditions]) -> ValueConditions:
        """Sum as a balanced tree, to bound the depth of the formulas."""
        if len(terms) <= 1:
            return terms[0] if terms else {0: ALWAYS}
        middle = len(terms) // 2
        return self._apply_operator(
            "+", [self._sum_terms(terms[:middle]), self._sum_terms(terms[middle:])]
        )

    def _apply_operator(self, name: str, operands: Sequence[ValueConditions]) -> ValueConditions:
        results = []
        for choice in product(*(operand.items() for operand in operands)):
            self.work_limit.charge_work(1)
            values, conditions = zip(*choice, strict=True)
            results.append((int(OPERATORS[name](*values)), build_conjunction(conditions)))
        return group_formulas(results)


def build_condition_formula(condition: Condition, feature: Callable[[Feature], Formula]) -> Formula:
    if isinstance(condition, Const):
        return ALWAYS if condition.value else NEVER
    if isinstance(condition, Feature):
        return feature(condition)
    operands = (build_condition_formula(operand, feature) for operand in condition.operands)
    if condition.name == "not":
        return negate_formula(next(operands))
    return build_conjunction(operands) if condition.name == "and" else build_disjunction(operands)


def _convert_to_number(truth: Formula) -> ValueConditions:
    return group_formulas([(1, truth), (0, negate_formula(truth))])
