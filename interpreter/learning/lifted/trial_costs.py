"""Ranks the ground actions whose preconditions may or may not hold. It affects no prediction."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import exp, log

from doo.dsl.ir.domain import Attribute
from doo.dsl.ir.expressions import Dereference, Feature, RelationRead, walk_expression
from doo.interpreter.learning.lifted.version_space import LiftedVersionSpace, iter_bits

# The prior probability that a literal is in the precondition. Most relations are tested by some
# action, so a relation is more probable while no action that has succeeded can be testing it.
UNLIKELY_PRIOR, LIKELY_PRIOR, UNTESTED_PRIOR = 0.02, 0.3, 0.6
ALIAS_COST = 2.0  # a first success with equal arguments separates fewer literals
COMPOUND_COST = 1.5  # a failure that violates several literals decides none of them


class TrialScorer:
    def __init__(self, space: LiftedVersionSpace, tested: Collection[Attribute]) -> None:
        self.space, hypothesis = space, space.hypothesis
        self.literal_costs: dict[int, float] = {}  # -log P(the literal is not required)
        for index in iter_bits(space.literals):
            feature, _ = hypothesis.get_literal(index)
            prior = LIKELY_PRIOR if _list_attributes(feature) & {*tested} else UNTESTED_PRIOR
            if not hypothesis.likely_literals >> index & 1 or _repeats_argument(feature):
                prior = UNLIKELY_PRIOR
            self.literal_costs[index] = -log(1 - prior)

    def compute_cost(self, violated: int, ids: Sequence[int]) -> float:
        """The negative log probability of success if literals are independent, with penalties."""
        space = self.space
        violated &= space.literals
        if space.has_succeeded and violated.bit_count() == 1:
            return 0  # either outcome decides that literal
        cost = self._sum_costs(violated)
        for clause in space.clauses:
            if clause & violated:
                before, after = (1 - exp(-self._sum_costs(c)) for c in (clause, clause & ~violated))
                cost += log(before / after)
        if space.has_succeeded:
            return cost + COMPOUND_COST
        return cost + ALIAS_COST * (len(ids) - len(set(ids)))

    def _sum_costs(self, literals: int) -> float:
        return sum(map(self.literal_costs.__getitem__, iter_bits(literals)))


def build_trial_scorers(spaces: Sequence[LiftedVersionSpace]) -> list[TrialScorer]:
    tested = {
        attribute
        for space in spaces
        if space.has_succeeded
        for index in iter_bits(space.literals & space.hypothesis.likely_literals)
        for attribute in _list_attributes(space.hypothesis.get_literal(index)[0])
    }
    return [TrialScorer(space, tested) for space in spaces]


def _list_attributes(feature: Feature) -> set[Attribute]:
    return {
        node.relation.attribute if isinstance(node, RelationRead) else node.attribute.origin
        for node in walk_expression(feature.predicate.body)
        if isinstance(node, RelationRead | Dereference)
    }


def _repeats_argument(feature: Feature) -> bool:
    body = feature.predicate.body
    return isinstance(body, RelationRead) and len(set(body.arguments)) < len(body.arguments)
