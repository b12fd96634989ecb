"""Replaces negative literals and equality by predicates, where the result is plain STRIPS."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from doo.dsl.pddl.task import (
    TRUE_FORMULA,
    AtomEffect,
    Formula,
    Negation,
    PddlAtom,
    PddlJunction,
    Quantified,
    get_operands,
    join_formulas,
)
from doo.dsl.support import limits
from doo.interpreter.formats.pddl.lifted.logic import get_literals
from doo.interpreter.formats.pddl.lifted.schemas import Operator
from doo.interpreter.formats.pddl.lifted.vocabulary import Extension, Vocabulary


def find_requirements(operators: Sequence[Operator], goal: Formula) -> set[str]:
    effects = [effect for operator in operators for effect in operator.effects]
    formulas = [goal, *(o.precondition for o in operators), *(e.condition for e in effects)]
    requirements = {name for formula in formulas for name in _iter_requirements(formula)}
    if any(effect.variables or effect.condition != TRUE_FORMULA for effect in effects):
        requirements.add(":conditional-effects")
    return requirements


def _iter_requirements(formula: Formula) -> Iterator[str]:
    match formula:
        case PddlAtom("="):
            yield ":equality"
        case Negation(operand):
            yield ":negative-preconditions"
            yield from [":disjunctive-preconditions"] * (not isinstance(operand, PddlAtom))
            yield from _iter_requirements(operand)
        case PddlJunction(operator, operands):
            yield from [":disjunctive-preconditions"] * (operator == "or")
            for operand in operands:
                yield from _iter_requirements(operand)
        case Quantified(body=body):
            yield ":existential-preconditions"
            yield from _iter_requirements(body)


def compile_to_strips(
    operators: list[Operator], goal: Formula, vocabulary: Vocabulary
) -> tuple[list[Operator], Formula]:
    """Give each negated predicate a complement. Return the arguments if that is not enough."""
    if find_requirements(operators, TRUE_FORMULA) - {":equality", ":negative-preconditions"}:
        return operators, goal
    conditions = [*(operator.precondition for operator in operators), goal]
    negated = {
        leaf.predicate: None
        for condition in conditions
        for leaf, truth in get_literals(condition).items()
        if isinstance(leaf, PddlAtom) and not truth
    }
    extensions = vocabulary.extensions
    if any(
        _may_add_and_delete(operator, name) for operator in operators for name in negated
    ) or any(prod(map(len, extensions[name].columns)) > limits.PDDL_FACTS for name in negated):
        return operators, goal
    same = vocabulary.get_name("same", "same")
    if equality := extensions.get("="):
        equality.facts = {(n, n): None for n in equality.columns[0] if n in equality.columns[1]}
        extensions[same] = equality
    complements = {
        name: vocabulary.get_name(
            ("not", name), "distinct" if name == "=" else f"not {name}".replace("-", " ")
        )
        for name in negated
    }
    for name, complement in complements.items():
        columns, facts = extensions[name].columns, extensions[name].facts
        missing = {row: None for row in product(*columns) if row not in facts}
        extensions[complement] = Extension(columns, missing)

    def convert_literal(literal: Formula) -> Formula:
        match literal:
            case Negation(PddlAtom(predicate, arguments)):
                return PddlAtom(complements[predicate], arguments)
            case PddlAtom("=", arguments):
                return PddlAtom(same, arguments)
        return literal

    def convert_condition(condition: Formula) -> Formula:
        return join_formulas("and", *map(convert_literal, get_operands("and", condition)))

    def convert_operator(operator: Operator) -> Operator:
        opposites = tuple(
            AtomEffect(PddlAtom(complements[atom.predicate], atom.arguments), not is_add)
            for atom, is_add, _, _ in operator.effects
            if atom.predicate in complements
        )
        precondition = convert_condition(operator.precondition)
        return operator._replace(precondition=precondition, effects=operator.effects + opposites)

    return list(map(convert_operator, operators)), convert_condition(goal)


def _may_add_and_delete(operator: Operator, predicate: str) -> bool:
    """Whether one atom may be both added and deleted, which would make its complement true too."""
    truths = get_literals(operator.precondition)
    effects = [effect for effect in operator.effects if effect.atom.predicate == predicate]

    def are_distinct(added: PddlAtom, deleted: PddlAtom) -> bool:
        return {truths.get(added), truths.get(deleted)} == {True, False} or any(
            (a != b and "?" not in a + b)
            or False in (truths.get(PddlAtom("=", (a, b))), truths.get(PddlAtom("=", (b, a))))
            for a, b in zip(added.arguments, deleted.arguments, strict=True)
        )

    return not all(
        are_distinct(add.atom, delete.atom)
        for add, delete in product(effects, repeat=2)
        if add.is_add and not delete.is_add
    )
