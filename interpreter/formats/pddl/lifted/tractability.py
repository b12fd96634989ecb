"""Recognizes action schemas that planners take exponential time to translate.

Fast Downward expands a precondition to DNF. For a deleted atom it also negates the disjunction of
all ground conditions under which that atom is added, and expands that.
"""

from __future__ import annotations

from math import prod

from doo.dsl.pddl.task import ActionSchema, Formula, PddlJunction, Quantified

MAX_PRECONDITION_TERMS = 64
MAX_EFFECT_TERMS = 4


def is_tractable(schema: ActionSchema) -> bool:
    deletes = [effect for effect in schema.effects if not effect.is_add]
    for atom, is_add, condition, variables in schema.effects:
        rivals = [delete.atom for delete in deletes if delete.atom.predicate == atom.predicate]
        if is_add and rivals:
            # Any other variable multiplies the ground conditions of `atom`.
            determined = {name for each in (atom, *rivals) for name in each.arguments}
            if _count_terms(condition, MAX_EFFECT_TERMS + 1) > MAX_EFFECT_TERMS or any(
                variable.name not in determined for variable in variables
            ):
                return False
    return _count_terms(schema.precondition, 1) <= MAX_PRECONDITION_TERMS


def _count_terms(formula: Formula, instance_count: int) -> int:
    """The number of DNF terms, if an existential formula has `instance_count` instances."""
    match formula:
        case PddlJunction(operator, operands):
            counts = [_count_terms(operand, instance_count) for operand in operands]
            return prod(counts) if operator == "and" else sum(counts)
        case Quantified(body=body):
            return instance_count * _count_terms(body, instance_count)
    return 1  # a literal, or a negated formula that becomes a derived predicate
