"""Symbolic terms: IR expressions with predicates inlined, and with named variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from doo.dsl.ir.domain import Attribute, ValueType
from doo.dsl.ir.expressions import OPERATORS


class TermSymbol(NamedTuple):
    """A variable, or a named object of the domain."""

    name: str
    type: ValueType
    depth: int = 0  # of its scope: 0 for an action, 1 for a rule, and more for a quantifier
    object_id: int = 0  # not 0 for a named object
    coordinate: Attribute | None = None  # for an integer: the attribute whose values it takes


class Read(NamedTuple):
    """An attribute of one object, or the value of an atom."""

    attribute: Attribute
    arguments: tuple[Term, ...]


class Apply(NamedTuple):
    operator: str  # a key of OPERATORS, or SQUARE
    operands: tuple[Term, ...]


class Binder(NamedTuple):
    kind: str  # "exists" or "count"
    variables: tuple[TermSymbol, ...]
    position: tuple[Term, ...]  # if not empty, the square of the only variable
    body: Term


Term = int | TermSymbol | Read | Apply | Binder
SQUARE = "square"  # an anonymous object, which its x and y identify


def build_operation(operator: str, *operands: Term) -> Term:
    """`Apply`, with constants folded, junctions flattened, and `x + 1 - 2` as `x + -1`."""
    if operator in ("and", "or"):
        absorbing = int(operator == "or")
        parts = dict.fromkeys(p for operand in operands for p in split_term(operator, operand))
        if absorbing in parts:
            return absorbing
        operands = tuple(part for part in parts if not isinstance(part, int))
        return Apply(operator, operands) if len(operands) > 1 else (*operands, 1 - absorbing)[0]
    if operator != SQUARE and all(isinstance(operand, int) for operand in operands):
        return int(OPERATORS[operator](*operands))
    match operator, operands:
        case "!=", _:
            return negate_term(build_operation("==", *operands))
        case "==", (left, right) if left == right:
            return 1
        case "not", (Apply("not", (operand,)),):
            return operand
        case "if", (int(test), if_true, if_false):
            return if_true if test else if_false
        case "pick", (int(index), *choices):
            return choices[index]
        case (("+" | "-"), (left, int(right))):
            base, offset = split_offset(left)
            offset += right if operator == "+" else -right
            return Apply("+", (base, offset)) if offset else base
    return Apply(operator, operands)


def negate_term(term: Term) -> Term:
    return build_operation("not", term)


def split_term(operator: str, term: Term) -> tuple[Term, ...]:
    return term.operands if isinstance(term, Apply) and term.operator == operator else (term,)


def split_offset(term: Term) -> tuple[Term, int]:
    match term:
        case Apply("+", (base, int(offset))):
            return base, offset
    return term, 0


def build_existential(variables: tuple[TermSymbol, ...], body: Term) -> Term:
    """Eliminates the integer variables that an equality determines."""
    if not variables or body == 0:
        return body
    if variables[0].coordinate:
        conjuncts = list(split_term("and", body))
        if solution := solve_equalities(variables, body):
            remaining = tuple(variable for variable in variables if variable not in solution)
            return build_existential(remaining, substitute_terms(body, solution))
        for index, conjunct in enumerate(conjuncts):
            options = split_term("or", conjunct)
            if len(options) > 1 and all(solve_equalities(variables, o) for o in options):
                others = conjuncts[:index] + conjuncts[index + 1 :]
                cases = (build_operation("and", *others, option) for option in options)
                return build_operation("or", *(build_existential(variables, c) for c in cases))
    return Binder("exists", variables, (), body)


def solve_equalities(variables: tuple[TermSymbol, ...], condition: Term) -> dict[Term, Term]:
    """For each of `variables` that a conjunct equates to a term without them, that term."""
    solution: dict[Term, Term] = {}
    for conjunct in split_term("and", condition):
        if isinstance(conjunct, Apply) and conjunct.operator == "==":
            for left, right in conjunct.operands, conjunct.operands[::-1]:
                base, offset = split_offset(left)
                if base in variables and get_free_variables(right).isdisjoint(variables):
                    solution.setdefault(base, build_operation("-", right, offset))
    return solution


def get_subterms(term: Term) -> tuple[Term, ...]:
    match term:
        case Read(_, subterms) | Apply(_, subterms):
            return subterms
        case Binder(position=position, body=body):
            return (*position, body)
    return ()


def walk_term(term: Term) -> Iterator[Term]:
    yield term
    for subterm in get_subterms(term):
        yield from walk_term(subterm)


def get_free_variables(term: Term) -> set[TermSymbol]:
    if isinstance(term, TermSymbol):
        return set() if term.object_id else {term}
    variables = set[TermSymbol]().union(*map(get_free_variables, get_subterms(term)))
    return variables - set(term.variables) if isinstance(term, Binder) else variables


def substitute_terms(term: Term, replacements: Mapping[Term, Term]) -> Term:
    if term in replacements:
        return replacements[term]
    subterms = tuple(substitute_terms(subterm, replacements) for subterm in get_subterms(term))
    match term:
        case Read(attribute):
            return Read(attribute, subterms)
        case Apply(operator):
            return build_operation(operator, *subterms)
        case Binder():
            return term._replace(position=subterms[:-1], body=subterms[-1])
    return term
