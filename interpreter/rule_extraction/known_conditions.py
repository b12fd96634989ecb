"""An effect learner's predictions as cube covers. No known region includes an unknown signature."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import Effect
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError
from doo.interpreter.compiler.compiled_domain import get_linear_form
from doo.interpreter.learning.effect_learner import EffectLearner
from doo.interpreter.learning.predictors import Predictor, predict_paper
from doo.interpreter.learning.version_space import Cube
from doo.interpreter.rule_extraction.covers import Cubes, compute_complement, find_small_cover

MAX_LEAF_COUNT = 2_000
Effects = tuple[Effect, ...]  # the possible effects; empty means unknown
Leaves = dict[Effects, Cubes]


class RuleExtractionError(DooError):
    def __init__(self, learner: EffectLearner, reason: str) -> None:
        super().__init__(
            f"what the model knows of {learner.hypothesis} cannot be written out: {reason}"
        )


def compute_region_cover(leaves: Leaves, effects: Effects) -> Cubes:
    others = tuple(cube for other, cubes in leaves.items() if other != effects for cube in cubes)
    return find_small_cover(leaves[effects], others)


def enumerate_leaves(
    learner: EffectLearner, predictor: Predictor, max_leaf_count: int = MAX_LEAF_COUNT
) -> Leaves | None:
    """Partition all signatures into cubes by possible effects. None past `max_leaf_count`."""
    if _is_lookup_table(learner):
        entries = collect_observed_leaves(learner)
        complement = compute_complement(
            tuple(sorted(c for cubes in entries.values() for c in cubes)), max_leaf_count
        )
        return None if complement is None else entries | ({(): complement} if complement else {})
    leaves: dict[Effects, list[Cube]] = {}
    pending = [(0, 0)]
    for _ in range(2 * max_leaf_count):
        if not pending:
            return {effects: tuple(cubes) for effects, cubes in leaves.items()}
        mask, bits = pending.pop()
        result = learner.query_cube(predictor, mask, bits)
        if isinstance(result, int):
            pending += [(mask | result, bits), (mask | result, bits | result)]
        else:
            leaves.setdefault(tuple(result), []).append((mask, bits))
    return None


def require_all_leaves(learner: EffectLearner, predictor: Predictor) -> Leaves:
    """As `enumerate_leaves`, but raise past the limit: for output that must match the model."""
    leaves = enumerate_leaves(learner, predictor, limits.WRITTEN_LEAVES)
    if leaves is None:
        raise RuleExtractionError(
            learner,
            f"its tree has more than {limits.WRITTEN_LEAVES:,} leaves; list fewer predicates",
        )
    return leaves


def collect_observed_leaves(learner: EffectLearner) -> Leaves:
    """The entries shared by all consistent version spaces: a subset of the known signatures."""
    space = learner.consistent_spaces[0]
    cubes = [(mask, bits) for _, mask, bits in space.iterate_entries()]
    leaves: dict[Effects, list[Cube]] = {}
    for cube in sorted(
        [*cubes, *((space.full_mask, signature) for signature in space.ambiguous_effects)]
    ):
        result = (
            learner.query_cube(predict_paper, *cube)
            if cube[0] != space.full_mask
            else _get_effects_at(learner, cube[1])
        )
        if result and not isinstance(result, int):
            leaves.setdefault(tuple(result), []).append(cube)
    return {effects: tuple(cubes) for effects, cubes in leaves.items()}


def find_agreeing_values(learner: EffectLearner, effects: Effects) -> list[int] | None:
    """The old values that all `effects` map to one new value. None past the enumeration limit."""
    if learner.hypothesis.attribute is None:
        return []
    value_type = learner.hypothesis.attribute.type
    candidates: Sequence[int] = range(value_type.low, value_type.high + 1)
    if len(linear_forms := list(filter(None, (get_linear_form(e.body) for e in effects)))) > 1:
        (slope, offset), (other_slope, other_offset) = linear_forms[:2]
        crossing = (other_offset - offset) // (slope - other_slope or 1)
        candidates = [crossing] if crossing in candidates else []
    if len(candidates) > limits.WRITTEN_VALUES:
        return None
    return [old for old in candidates if len({effect.apply(old) for effect in effects}) == 1]


def require_agreeing_values(learner: EffectLearner, effects: Effects) -> list[int]:
    if (values := find_agreeing_values(learner, effects)) is None:
        names = " and ".join(effect.name for effect in effects)
        raise RuleExtractionError(learner, f"{names} both fit, and agree only on some values")
    return values


def _is_lookup_table(learner: EffectLearner) -> bool:
    """Whether any two effects are possible at every signature that has not been seen."""
    return all(
        not e.type.conjunctive and (e.type.is_open or (e.type.invertible and len(e.effects) > 1))
        for e in learner.consistent_spaces
    )


def _get_effects_at(learner: EffectLearner, signature: int) -> list[Effect]:
    """As the paper's predictor answers for a full signature, but with no pass over all entries."""
    effects: dict[object, Effect] = {}
    for space in learner.consistent_spaces:
        known = space.get_effect(signature)
        possible = space.ambiguous_effects.get(signature, ()) if known is None else (known,)
        if not possible:
            return []
        effects |= {space.effects[i].body: space.effects[i] for i in sorted(possible)}
    return list(effects.values())
