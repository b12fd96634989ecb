"""Boolean formulas over variables with finitely many values.

Formulas are in negation normal form and interned, so `is` compares them. A set of a variable's
values is a bit mask.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from weakref import WeakValueDictionary

Key = TypeVar("Key")
Row = tuple[int, ...]
ABSENT, PRESENT = 0b01, 0b10  # the values of a variable that says whether some object has a row
MAX_SEARCH_STEP_COUNT = 2_000


@dataclass(eq=False)
class StateVariable:
    """Which of `rows` one object has or, with no `index`, whether some object has the one row."""

    owner: str
    index: int | None
    rows: tuple[Row, ...]

    @cached_property
    def full_mask(self) -> int:
        return ABSENT | PRESENT if self.index is None else (1 << len(self.rows)) - 1


@dataclass(eq=False)
class ValueTest:
    variable: StateVariable
    values: int

    @cached_property
    def variables(self) -> frozenset[StateVariable]:
        return frozenset([self.variable])


@dataclass(eq=False)
class Junction:
    is_conjunction: bool
    parts: tuple[Formula, ...]

    @cached_property
    def variables(self) -> frozenset[StateVariable]:
        return frozenset().union(*(part.variables for part in self.parts))


Formula = ValueTest | Junction
PartialAssignment = Mapping[StateVariable, int]  # a mask of allowed values per variable
ALWAYS, NEVER = Junction(True, ()), Junction(False, ())
_interned: WeakValueDictionary[object, Formula] = WeakValueDictionary()


def build_literal(variable: StateVariable, values: int) -> Formula:
    if values in (0, variable.full_mask):
        return ALWAYS if values else NEVER
    key = (variable, values)
    return _interned.get(key) or _interned.setdefault(key, ValueTest(variable, values))


def build_conjunction(parts: Iterable[Formula]) -> Formula:
    return _build_junction(True, parts)


def build_disjunction(parts: Iterable[Formula]) -> Formula:
    return _build_junction(False, parts)


def conjoin_formulas(*parts: Formula) -> Formula:
    return _build_junction(True, parts)


def group_formulas(pairs: Iterable[tuple[Key, Formula]]) -> dict[Key, Formula]:
    """For each key, the disjunction of its formulas. Keys with only NEVER are omitted."""
    formulas_by_key: dict[Key, list[Formula]] = {}
    for key, formula in pairs:
        if formula is not NEVER:
            formulas_by_key.setdefault(key, []).append(formula)
    return {key: build_disjunction(formulas) for key, formulas in formulas_by_key.items()}


def _build_junction(conjunction: bool, parts: Iterable[Formula]) -> Formula:
    """Flatten, deduplicate and merge literals by variable. Stops at an absorbing operand."""
    identity, absorbing = (ALWAYS, NEVER) if conjunction else (NEVER, ALWAYS)
    masks: dict[StateVariable, int] = {}
    others: dict[Formula, None] = {}
    for part in parts:
        if part is absorbing:
            return absorbing
        is_nested = isinstance(part, Junction) and part.is_conjunction == conjunction
        for item in part.parts if is_nested and isinstance(part, Junction) else (part,):
            if isinstance(item, ValueTest):
                old = masks.get(item.variable, item.values)
                masks[item.variable] = old & item.values if conjunction else old | item.values
            else:
                others[item] = None
    operands = (*(build_literal(variable, values) for variable, values in masks.items()), *others)
    if absorbing in operands:
        return absorbing
    if len(operands) <= 1:
        return operands[0] if operands else identity
    key = (conjunction, operands)
    return _interned.get(key) or _interned.setdefault(key, Junction(conjunction, operands))


def negate_formula(formula: Formula) -> Formula:
    memo: dict[Formula, Formula] = {ALWAYS: NEVER, NEVER: ALWAYS}

    def negate_node(node: Formula) -> Formula:
        if isinstance(node, ValueTest):
            return build_literal(node.variable, node.variable.full_mask ^ node.values)
        if node not in memo:
            memo[node] = _build_junction(not node.is_conjunction, map(negate_node, node.parts))
        return memo[node]

    return negate_node(formula)


def substitute_literals(
    formula: Formula, variables: Iterable[StateVariable], replace: Callable[[ValueTest], Formula]
) -> Formula:
    """The formula with each literal of these variables replaced."""
    memo: dict[Formula, Formula] = {}

    def visit_node(node: Formula) -> Formula:
        if node.variables.isdisjoint(variables):
            return node
        if isinstance(node, ValueTest):
            return replace(node)
        if node not in memo:
            memo[node] = _build_junction(node.is_conjunction, map(visit_node, node.parts))
        return memo[node]

    return visit_node(formula)


def restrict_formula(formula: Formula, assignment: PartialAssignment) -> Formula:
    """Replace each literal that `assignment` decides with a constant."""

    def decide_literal(test: ValueTest) -> Formula:
        possible = assignment[test.variable]
        shared = possible & test.values
        return ALWAYS if shared == possible else test if shared else NEVER

    return substitute_literals(formula, frozenset(assignment), decide_literal)


def get_conjuncts(formula: Formula) -> tuple[Formula, ...]:
    return formula.parts if isinstance(formula, Junction) and formula.is_conjunction else (formula,)


def propagate_literals(
    formula: Formula, assignment: PartialAssignment
) -> tuple[Formula, PartialAssignment]:
    """Unit propagation. Return the residual formula and the extended `assignment`."""
    while True:
        formula = restrict_formula(formula, assignment)
        unit_literals = [part for part in get_conjuncts(formula) if isinstance(part, ValueTest)]
        if not unit_literals:
            return formula, assignment
        narrowed = {
            t.variable: assignment.get(t.variable, t.values) & t.values for t in unit_literals
        }
        assignment = {**assignment, **narrowed}


def collect_literals(formula: Formula) -> Iterator[ValueTest]:
    pending, visited = [formula], {formula}
    for node in pending:
        if isinstance(node, ValueTest):
            yield node
        else:
            pending.extend(part for part in node.parts if part not in visited)
            visited.update(node.parts)


def is_possibly_satisfiable(formula: Formula) -> bool:
    """False only if `formula` is unsatisfiable. True after MAX_SEARCH_STEP_COUNT steps."""
    pending: list[tuple[Formula, PartialAssignment]] = [(formula, {})]
    for _ in range(MAX_SEARCH_STEP_COUNT):
        residual, assignment = propagate_literals(*pending.pop())
        if residual is ALWAYS:
            return True
        if residual is not NEVER:
            test = next(collect_literals(residual))
            pending += [
                (conjoin_formulas(residual, literal), assignment)
                for literal in (negate_formula(test), test)
            ]
        if not pending:
            return False
    return True


def get_bit_indexes(values: int) -> Iterator[int]:
    """The indexes of the set bits of `values`."""
    while values:
        lowest = values & -values
        yield lowest.bit_length() - 1
        values ^= lowest
