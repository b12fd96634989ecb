"""Hypothesis spaces without a domain, and their trees by brute force."""

from functools import cache
from itertools import product

from doo.dsl.ir.domain import KEEP, Effect, EffectType, Hypothesis
from doo.dsl.ir.expressions import Const, Old, Operation
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.learning.effect_learner import EffectLearner


def create_rel_effect(step):
    return Effect(f"Rel({step})", Operation("+", (Old(), Const(step)))) if step else KEEP


def create_set_effect(value):
    return Effect(f"Set({value})", Const(value))


def create_effect_type(name, effects, conjunctive=()):
    return EffectType(name, tuple(effects), frozenset(conjunctive))


def create_learner(predicates, *types, entries=None):
    span = SourceSpan("space", 1, 1)
    return EffectLearner(
        Hypothesis(None, None, (None,) * predicates, types, entries, "declared", span)
    )


@cache
def enumerate_trees(predicates, effect_type):
    """Each tree of an effect type, as a tuple with an effect for every signature."""

    @cache
    def enumerate_subtrees(free):
        """Pairs of a table and the conjunctive effects at its leaves."""
        subtrees = {
            ((effect,) * 2**predicates, frozenset({effect}) & effect_type.conjunctive)
            for effect in effect_type.effects
        }
        for bit in free:
            for (no, used), (yes, also_used) in product(enumerate_subtrees(free - {bit}), repeat=2):
                if not used & also_used:
                    table = tuple((yes if s >> bit & 1 else no)[s] for s in range(2**predicates))
                    subtrees.add((table, used | also_used))
        return subtrees

    tables = {table for table, _ in enumerate_subtrees(frozenset(range(predicates)))}
    return sorted(tables, key=lambda table: [effect.name for effect in table])


def sample_tree(rng, predicates, effect_type, depth):
    """A function from signature to effect, with each conjunctive effect at one leaf at most."""
    unused = [effect for effect in effect_type.effects if effect in effect_type.conjunctive]
    others = [effect for effect in effect_type.effects if effect not in effect_type.conjunctive]

    def sample_subtree(free, depth):
        if not free or not depth or rng.random() < 0.1:
            return unused.pop() if unused and rng.random() < 0.4 else rng.choice(others)
        bit = rng.choice(free)
        rest = [other for other in free if other != bit]
        return [bit, sample_subtree(rest, depth - 1), sample_subtree(rest, depth - 1)]

    root = sample_subtree(list(range(predicates)), depth)

    def get_effect(signature):
        node = root
        while isinstance(node, list):
            node = node[1 + (signature >> node[0] & 1)]
        return node

    return get_effect
