"""A checked PDDL domain and problem. Names are in lower case, and variables keep their `?`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from doo.dsl.syntax.diagnostics import SourceSpan

ROOT_TYPE = "object"
TOTAL_COST = "total-cost"

Fact = tuple[str, ...]  # a predicate, function or action name, then its objects


class Variable(NamedTuple):
    name: str
    types: tuple[str, ...]  # several for `either`


class PddlAtom(NamedTuple):
    predicate: str  # a predicate, a function, or "="
    arguments: tuple[str, ...]


class Negation(NamedTuple):
    operand: Formula


class PddlJunction(NamedTuple):
    operator: Literal["and", "or"]
    operands: tuple[Formula, ...]


class Quantified(NamedTuple):
    quantifier: Literal["exists", "forall"]
    variables: tuple[Variable, ...]
    body: Formula


Formula = PddlAtom | Negation | PddlJunction | Quantified
TRUE_FORMULA, FALSE_FORMULA = PddlJunction("and", ()), PddlJunction("or", ())


class AtomEffect(NamedTuple):
    """For all `variables`, when `condition` holds, add or delete `atom`."""

    atom: PddlAtom
    is_add: bool
    condition: Formula = TRUE_FORMULA
    variables: tuple[Variable, ...] = ()


class Signature(NamedTuple):
    parameters: tuple[Variable, ...]
    span: SourceSpan


class ActionSchema(NamedTuple):
    name: str
    parameters: tuple[Variable, ...]
    precondition: Formula
    effects: tuple[AtomEffect, ...]
    costs: tuple[Decimal | PddlAtom, ...]  # the terms that it adds to `total-cost`
    span: SourceSpan


class PddlDomain(NamedTuple):
    name: str
    requirements: frozenset[str]
    parents: Mapping[str, str]  # of every type but ROOT_TYPE; a parent precedes its children
    constants: Mapping[str, str]  # the type of each
    predicates: Mapping[str, Signature]
    functions: Mapping[str, Signature]  # without `total-cost`
    actions: Mapping[str, ActionSchema]
    span: SourceSpan

    def get_signatures(self, kind: str) -> Mapping[str, Signature | ActionSchema]:
        """The declarations of one kind: "predicate", "function" or "action"."""
        if kind == "action":
            return self.actions
        return self.predicates if kind == "predicate" else self.functions

    def list_ancestors(self, type_name: str) -> list[str]:
        """`type_name` first, and ROOT_TYPE last."""
        ancestors = [type_name]
        while ancestors[-1] != ROOT_TYPE:
            ancestors.append(self.parents[ancestors[-1]])
        return ancestors

    def is_subtype(self, type_name: str, types: tuple[str, ...]) -> bool:
        return any(ancestor in types for ancestor in self.list_ancestors(type_name))

    def find_common_ancestor(self, types: tuple[str, ...]) -> str:
        candidates = self.list_ancestors(types[0])
        return next(c for c in candidates if all(self.is_subtype(t, (c,)) for t in types))


class PddlProblem(NamedTuple):
    name: str
    objects: Mapping[str, str]  # the type of each; the domain's constants come first
    facts: Mapping[str, list[tuple[str, ...]]]  # by predicate, the distinct argument tuples
    values: Mapping[Fact, int]
    goal: Formula
    span: SourceSpan


def join_formulas(operator: Literal["and", "or"], *formulas: Formula) -> Formula:
    """A flattened junction with no duplicates, or its only operand."""
    operands = tuple(dict.fromkeys(o for f in formulas for o in get_operands(operator, f)))
    absorbing = FALSE_FORMULA if operator == "and" else TRUE_FORMULA
    if any(isinstance(operand, PddlJunction) and operand == absorbing for operand in operands):
        return absorbing
    return operands[0] if len(operands) == 1 else PddlJunction(operator, operands)


def get_operands(operator: Literal["and", "or"], formula: Formula) -> tuple[Formula, ...]:
    is_junction = isinstance(formula, PddlJunction) and formula.operator == operator
    return formula.operands if is_junction else (formula,)  # type: ignore[union-attr]


def iter_atoms(formula: Formula) -> Iterator[PddlAtom]:
    match formula:
        case PddlAtom():
            yield formula
        case Negation(body) | Quantified(body=body):
            yield from iter_atoms(body)
        case PddlJunction(operands=operands):
            for operand in operands:
                yield from iter_atoms(operand)
