"""Simplification, case splitting and satisfiability of PDDL formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from doo.dsl.pddl.task import (
    FALSE_FORMULA,
    TRUE_FORMULA,
    AtomEffect,
    Formula,
    Negation,
    PddlAtom,
    PddlJunction,
    Quantified,
    Variable,
    get_operands,
    join_formulas,
)

MAX_SEARCH_NODES = 2_000  # of a satisfiability test, which then answers "possibly"
Truths = Mapping[Formula, bool]  # of atoms and existential formulas
Case = tuple[Formula, list[AtomEffect]]


def negate_formula(formula: Formula) -> Formula:
    """Negations move inwards as far as atoms and quantifiers."""
    match formula:
        case Negation(operand):
            return operand
        case PddlJunction(operator, operands):
            return join_formulas(
                "or" if operator == "and" else "and", *map(negate_formula, operands)
            )
    return Negation(formula)


def map_leaves(formula: Formula, transform: Callable[[Formula], Formula]) -> Formula:
    """Apply `transform` to each atom and then to each quantified formula, and simplify."""
    match formula:
        case Negation(operand):
            return negate_formula(map_leaves(operand, transform))
        case PddlJunction(operator, operands):
            return join_formulas(operator, *(map_leaves(part, transform) for part in operands))
        case Quantified(body=body):
            formula = transform(formula)
            if not isinstance(formula, Quantified):
                return formula
            body = map_leaves(body, transform)
            return body if body == FALSE_FORMULA else formula._replace(body=body)
    return transform(formula)


def assign_truths(formula: Formula, truths: Truths) -> Formula:
    constants = FALSE_FORMULA, TRUE_FORMULA
    return map_leaves(formula, lambda leaf: constants[truths[leaf]] if leaf in truths else leaf)


def rename_atom(atom: PddlAtom, names: Mapping[str, str]) -> PddlAtom:
    return PddlAtom(atom.predicate, tuple(names.get(name, name) for name in atom.arguments))


def rename_arguments(formula: Formula, names: Mapping[str, str]) -> Formula:
    def rename_leaf(leaf: Formula) -> Formula:
        if not isinstance(leaf, PddlAtom):
            return leaf
        atom = rename_atom(leaf, names)
        if atom.predicate == "=" and atom.arguments[0] == atom.arguments[1]:
            return TRUE_FORMULA
        is_ground = atom.predicate == "=" and not any(name[0] == "?" for name in atom.arguments)
        return FALSE_FORMULA if is_ground else atom

    return map_leaves(formula, rename_leaf)


def iter_leaves(formula: Formula) -> Iterator[Formula]:
    """The atoms and quantified formulas that no quantifier encloses."""
    if isinstance(formula, PddlJunction):
        for operand in formula.operands:
            yield from iter_leaves(operand)
    else:
        yield formula.operand if isinstance(formula, Negation) else formula


def get_literals(formula: Formula) -> dict[Formula, bool]:
    """The conjuncts that are literals."""
    return {
        part.operand if isinstance(part, Negation) else part: not isinstance(part, Negation)
        for part in get_operands("and", formula)
        if not isinstance(part, PddlJunction)
    }


def propagate_literals(formula: Formula) -> Formula:
    """An equivalent formula in which no conjunct's truth value is tested again."""
    truths: dict[Formula, bool] = {}
    while literals := get_literals(formula):
        truths |= literals
        formula = assign_truths(formula, literals)
    parts = (leaf if truth else Negation(leaf) for leaf, truth in truths.items())
    return join_formulas("and", *parts, formula)


def simplify_case(precondition: Formula, effects: Sequence[AtomEffect]) -> Case:
    """Simplify `effects` under `precondition`, and drop those that change nothing."""
    precondition = propagate_literals(precondition)
    truths = get_literals(precondition)
    simplified = [
        effect._replace(condition=condition)
        for effect in effects
        if (condition := propagate_literals(assign_truths(effect.condition, truths)))
        != FALSE_FORMULA
    ]
    return precondition, [e for e in simplified if e.is_add or truths.get(e.atom) is not False]


def iter_cases(precondition: Formula, effects: Sequence[AtomEffect]) -> Iterator[Case]:
    """Disjoint cases that have a conjunctive precondition and unconditional effects."""
    precondition, effects = simplify_case(precondition, effects)
    if precondition == FALSE_FORMULA or not effects:
        return
    disjunctions = [p for p in get_operands("and", precondition) if isinstance(p, PddlJunction)]
    undecided = [*disjunctions, *(effect.condition for effect in effects)]
    atom = next((leaf for formula in undecided for leaf in iter_leaves(formula)), None)
    if atom is None:
        yield precondition, effects
        return
    for literal in atom, Negation(atom):
        yield from iter_cases(join_formulas("and", precondition, literal), effects)


def is_possibly_satisfiable(formula: Formula, witnesses: Sequence[Variable] = ()) -> bool:
    """False is a proof. An existential formula follows from its instances at `witnesses`."""
    axioms = [
        join_formulas(
            "or", leaf, negate_formula(rename_arguments(leaf.body, {variable.name: witness.name}))
        )
        for leaf in iter_leaves(formula)
        if isinstance(leaf, Quantified) and len(leaf.variables) == 1
        for variable in leaf.variables
        for witness in witnesses
        if witness.types == variable.types
    ]
    pending = [join_formulas("and", formula, *axioms)]
    for _ in range(MAX_SEARCH_NODES):
        if not pending:
            return False
        if (current := pending.pop()) == TRUE_FORMULA:
            break
        if literals := get_literals(current):
            pending.append(assign_truths(current, literals))
        elif current != FALSE_FORMULA:
            leaf = next(iter_leaves(current))
            pending += [assign_truths(current, {leaf: truth}) for truth in (False, True)]
    return True
