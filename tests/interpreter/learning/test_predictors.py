"""Both predictors against every tree of small spaces, and against random trees of large ones."""

from random import Random

import pytest

from doo.dsl.ir.domain import KEEP, EffectType
from doo.interpreter.learning.effect_learner import (
    Observation,
    RefutedError,
    compute_hypothesis_size,
)
from doo.interpreter.learning.predictors import predict_exact, predict_paper
from support.hypothesis_spaces import (
    create_effect_type,
    create_learner,
    create_rel_effect,
    create_set_effect,
    enumerate_trees,
    sample_tree,
)

STEPS, TWO = (
    [create_rel_effect(-1), create_rel_effect(0), create_rel_effect(1)],
    [create_rel_effect(0), create_rel_effect(1)],
)
SETS = [create_set_effect(0), create_set_effect(1), create_set_effect(2)]
SPACES = {
    "no conjunctive": (3, create_effect_type("Rel", TWO)),
    "one of two": (3, create_effect_type("Rel", TWO, [create_rel_effect(1)])),
    "one of two, four predicates": (4, create_effect_type("Rel", TWO, [create_rel_effect(1)])),
    "one of three": (3, create_effect_type("Rel", STEPS, [create_rel_effect(1)])),
    "two of three": (
        3,
        create_effect_type("Rel", STEPS, [create_rel_effect(-1), create_rel_effect(1)]),
    ),
    "all three": (4, create_effect_type("Rel", STEPS, STEPS)),
    "all five": (
        3,
        create_effect_type(
            "Rel", map(create_rel_effect, range(-2, 3)), map(create_rel_effect, range(-2, 3))
        ),
    ),
    "two types": (
        3,
        create_effect_type("Rel", TWO, [create_rel_effect(1)]),
        create_effect_type("Set", SETS, SETS[1:]),
    ),
    "three types": (
        3,
        create_effect_type("Rel", STEPS, STEPS),
        create_effect_type("Up", TWO, [create_rel_effect(1)]),
        create_effect_type("Set", SETS, SETS),
    ),
}
VALUES = range(3)


def get_unanimous_value(trees, signature, old):
    values = {effect.apply(old) for effect in {tree[signature] for tree in trees}}
    return values.pop() if len(values) == 1 else None


def predict_by_splitting(learner, predictor, signature, old):
    """A prediction as a table reaches it, by splitting cubes."""
    mask = 0
    while isinstance(prediction := learner.query_cube(predictor, mask, signature & mask), int):
        assert not prediction & mask
        mask |= prediction
    values = {effect.apply(old) for effect in prediction}
    return values.pop() if len(values) == 1 else None


def generate_runs(predicates, types, count):
    """After each observation of a true tree, yield the learner and the consistent trees."""
    all_trees = [tree for effect_type in types for tree in enumerate_trees(predicates, effect_type)]
    for seed in range(count):
        rng, learner, trees = Random(seed), create_learner(predicates, *types), all_trees
        truth = rng.choice(trees)
        for _ in range(10):
            signature, old = rng.randrange(2**predicates), rng.choice(VALUES)
            new = truth[signature].apply(old)
            learner.add_observation(Observation(signature, old, new))
            trees = [tree for tree in trees if tree[signature].apply(old) == new]
            yield learner, trees


@pytest.mark.parametrize("name", SPACES)
def test_exact_predicts_exactly_when_all_consistent_trees_agree(name):
    predicates, *types = SPACES[name]
    exact_only_count = 0
    for learner, trees in generate_runs(predicates, types, 25):
        for signature in range(2**predicates):
            for old in VALUES:
                truth = get_unanimous_value(trees, signature, old)
                assert learner.predict_value(predict_exact, signature, old) == truth
                assert predict_by_splitting(learner, predict_exact, signature, old) == truth
                paper_prediction = learner.predict_value(predict_paper, signature, old)
                assert paper_prediction in (None, truth)
                assert (
                    predict_by_splitting(learner, predict_paper, signature, old) == paper_prediction
                )
                exact_only_count += paper_prediction != truth
    # Two disjunctive effects are both possible wherever nothing has been seen.
    assert bool(exact_only_count) == (name not in ("no conjunctive", "one of three"))


@pytest.mark.parametrize(
    "marked", [(), (create_set_effect(2),), (KEEP,), (KEEP, create_set_effect(2))]
)
def test_a_union_whose_effects_can_coincide_is_never_wrong(marked):
    union = EffectType(
        "Set(2) or Keep", (create_set_effect(2), KEEP), frozenset(marked), invertible=False
    )
    for learner, trees in generate_runs(3, [union], 25):
        for signature in range(8):
            for old in VALUES:
                for predictor in predict_exact, predict_paper:
                    allowed = None, get_unanimous_value(trees, signature, old)
                    assert predict_by_splitting(learner, predictor, signature, old) in allowed


@pytest.mark.parametrize("name", SPACES)
def test_a_space_is_refuted_exactly_when_no_tree_is_left(name):
    predicates, *types = SPACES[name]
    for seed in range(40):
        rng, learner = Random(seed), create_learner(predicates, *types)
        trees = [tree for effect_type in types for tree in enumerate_trees(predicates, effect_type)]
        while trees:
            signature, old = rng.randrange(2**predicates), rng.choice(VALUES)
            new = rng.choice(types[0].effects).apply(old)
            trees = [tree for tree in trees if tree[signature].apply(old) == new]
            if trees:
                learner.add_observation(Observation(signature, old, new))
        with pytest.raises(RefutedError):
            learner.add_observation(Observation(signature, old, new))


@pytest.mark.parametrize("predictor", [predict_exact, predict_paper])
@pytest.mark.parametrize("seed", range(20))
def test_random_trees_are_learned_within_the_bound(predictor, seed):
    rng = Random(seed)
    types = [
        create_effect_type("Rel", STEPS, rng.sample(STEPS, rng.randrange(3))),
        create_effect_type("Set", SETS, rng.sample(SETS, rng.randrange(3))),
    ]
    predicates = rng.randint(1, 6)
    truth, learner = (
        sample_tree(rng, predicates, rng.choice(types), 4),
        create_learner(predicates, *types),
    )
    unknowns = 0
    for _ in range(800):
        signature, old = rng.getrandbits(predicates), rng.choice(VALUES)
        new, predicted = (
            truth(signature).apply(old),
            learner.predict_value(predictor, signature, old),
        )
        assert predicted in (None, new)
        if predicted is None:
            unknowns += 1
            learner.add_observation(Observation(signature, old, new))
    assert 0 < unknowns <= compute_hypothesis_size(learner.hypothesis).bound


@pytest.mark.parametrize("predicates", [40, 100])
def test_a_conjunction_among_many_predicates_takes_few_samples(predicates):
    rng, learner = (
        Random(predicates),
        create_learner(predicates, create_effect_type("Rel", TWO, [create_rel_effect(1)])),
    )
    needed, unknown = 1 << 3 | 1 << predicates - 1, []
    for _ in range(1000):
        signature = rng.getrandbits(predicates)
        new = int(signature & needed == needed)
        predicted = predict_by_splitting(learner, predict_exact, signature, 0)
        assert predicted in (None, new)
        unknown.append(predicted is None)
        learner.add_observation(Observation(signature, 0, new))
    assert sum(unknown) < 80
    assert not any(unknown[200:])
