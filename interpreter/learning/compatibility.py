"""Compares two domains' hypothesis spaces, to decide whether observations carry over."""

from __future__ import annotations

from functools import cache

from doo.dsl.ir.domain import Domain, EffectType, Hypothesis
from doo.dsl.ir.expressions import (
    AttributeRead,
    Expr,
    Operation,
    PredicateCall,
    Quantifier,
    get_children,
)


def find_first_difference(old: Domain, new: Domain, includes_rewards: bool) -> str:
    """Describe one difference, or return "". Comments, order and problems are ignored."""
    old_by_name, new_by_name = (
        {
            str(h): h
            for h in domain.hypotheses + (domain.reward_hypotheses if includes_rewards else ())
        }
        for domain in (old, new)
    )
    for name in old_by_name | new_by_name:
        if name not in old_by_name or name not in new_by_name:
            return f"{name} is {'new' if name in new_by_name else 'gone'}"
    interner = _ExpressionInterner()
    differences = (
        _find_hypothesis_difference(old_by_name[name], new_by_name[name], interner)
        for name in new_by_name
    )
    return next(filter(None, differences), "")


def _find_hypothesis_difference(
    old: Hypothesis, new: Hypothesis, interner: _ExpressionInterner
) -> str:
    if old.attribute and new.attribute and old.attribute.type[2:5] != new.attribute.type[2:5]:
        return f"the type of {new.attribute} has changed"
    old_by_name, new_by_name = ({f.name: f.predicate for f in h.features} for h in (old, new))
    for name in old_by_name | new_by_name:
        if name not in old_by_name or name not in new_by_name:
            return (
                f"the hypothesis for {new} has {'gained' if name in new_by_name else 'lost'} {name}"
            )
        if interner.intern_predicate(old_by_name[name]) != interner.intern_predicate(
            new_by_name[name]
        ):
            return f"the meaning of {name} has changed"
    if set(map(_get_effect_type_key, old.effect_types)) != set(
        map(_get_effect_type_key, new.effect_types)
    ):
        return f"the effect types of {new}, or which effects are conjunctive, have changed"
    # Stored observations may rest on the claim. The audit checks those lifted from the rules.
    if old.origin == "declared" and _list_group_names(old) - _list_group_names(new):
        return f"{new} is no longer lifted as it was"
    return "" if old.max_entries == new.max_entries else f"`entries` of {new} has changed"


def _list_group_names(hypothesis: Hypothesis) -> set[str]:
    return set(map(str, hypothesis.lifting.group)) if hypothesis.lifting else set()


def _get_effect_type_key(effect_type: EffectType) -> object:
    effects = frozenset((e.body, e in effect_type.conjunctive) for e in effect_type.effects)
    return effects, effect_type.is_open


class _ExpressionInterner:
    """Assigns ids to expressions. Equal ids imply structurally equal expressions."""

    def __init__(self) -> None:
        self.id_by_shape: dict[object, int] = {}
        self.intern_predicate = cache(lambda predicate: self.intern_expression(predicate.body))

    def intern_expression(self, node: Expr) -> int:
        head: object = node
        match node:
            case AttributeRead(variable, attribute):
                head = variable, str(attribute), attribute.type.members
            case PredicateCall(predicate, variables):
                head = self.intern_predicate(predicate), variables
            case Quantifier(kind, variable, over):
                head = kind, variable, over.name
            case Operation(name):
                head = name
        shape = type(node), head, *map(self.intern_expression, get_children(node))
        return self.id_by_shape.setdefault(shape, len(self.id_by_shape))
