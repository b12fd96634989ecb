"""Algorithm 1: what is kept of each observation, and when an effect type is dropped."""

import pytest

from doo.interpreter.learning.effect_learner import (
    Observation,
    RefutedError,
    compute_hypothesis_size,
)
from doo.interpreter.learning.predictors import predict_paper
from support.hypothesis_spaces import (
    create_effect_type,
    create_learner,
    create_rel_effect,
    create_set_effect,
)

STEPS = [create_rel_effect(-1), create_rel_effect(0), create_rel_effect(1)]
REL = create_effect_type("Rel", STEPS)
CONJUNCTIVE_REL = create_effect_type("Rel", STEPS, [create_rel_effect(1)])
SET = create_effect_type("Set", map(create_set_effect, range(6)))


def observe_change(learner, digits, old, new):
    learner.add_observation(Observation(int(digits[::-1], 2), old, new))


@pytest.mark.parametrize(
    ("observed", "rows"),
    [
        (
            "0001000 1001010 0000000 0001001 1000011 0000010 0011100",
            "0001000 -0010-0 -00-0-0 -00-0-- -00-0-- -00-0-- -0-----",
        ),
        ("0110100 1100100 0001100", "0110100 -1-0100 ----100"),
    ],
    ids=["East", "Pickup"],
)
def test_the_traces_in_the_papers_supplement(observed, rows):
    learner = create_learner(7, CONJUNCTIVE_REL)
    for digits, row in zip(observed.split(), rows.split(), strict=True):
        observe_change(learner, digits, 0, 1)
        ((_, mask, bits),) = learner.version_spaces[0].iterate_entries()
        assert "".join(str(bits >> i & 1) if mask >> i & 1 else "-" for i in range(7)) == row


@pytest.mark.parametrize(
    ("second_change", "survivor", "predicted"), [((3, 4), "Rel", 1), ((4, 3), "Set", 3)]
)
def test_rel_against_set(second_change, survivor, predicted):
    learner = create_learner(1, REL, SET)
    observe_change(learner, "1", 2, 3)
    assert learner.predict_value(predict_paper, 1, 2) == 3
    assert learner.predict_value(predict_paper, 1, 0) is None
    observe_change(learner, "1", *second_change)
    assert [space.type.name for space in learner.consistent_spaces] == [survivor]
    assert learner.predict_value(predict_paper, 1, 0) == predicted


@pytest.mark.parametrize(
    ("effect_type", "entries", "observed"),
    [
        (REL, None, [("000", 5)]),
        (REL, None, [("010", 1), ("010", 0)]),
        (CONJUNCTIVE_REL, None, [("100", 1), ("000", 0), ("010", 1)]),
        (CONJUNCTIVE_REL, None, [("100", 1), ("010", 1), ("000", 0)]),
        (
            create_effect_type("Rel", STEPS, STEPS),
            None,
            [("100", 1), ("110", 1), ("010", 0), ("111", 0)],
        ),
        (REL, 2, [("100", 1), ("100", 1), ("010", 1), ("001", 1)]),
    ],
    ids=["no effect", "two effects", "cube over point", "point in cube", "overlap", "past M"],
)
def test_the_last_observation_refutes_the_space(effect_type, entries, observed):
    learner = create_learner(3, effect_type, entries=entries)
    for digits, new in observed[:-1]:
        observe_change(learner, digits, 0, new)
    with pytest.raises(RefutedError):
        observe_change(learner, observed[-1][0], 0, observed[-1][1])


def test_a_refutation_keeps_only_the_observations_that_conflict():
    learner = create_learner(3, REL)
    for digits in "000", "100", "010", "110":
        observe_change(learner, digits, 0, 0)
    with pytest.raises(RefutedError) as error:
        observe_change(learner, "100", 7, 8)
    assert [observed[:3] for observed in error.value.conflict] == [(1, 0, 0), (1, 7, 8)]


def test_the_bound_is_the_papers():
    size = compute_hypothesis_size(create_learner(4, CONJUNCTIVE_REL, SET).hypothesis)
    assert size == (4, 2, 6, 1, 16)
    assert size.bound == 2 * (6 * 16 + 1 * 5 + 1) + 1
