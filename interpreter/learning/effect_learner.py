"""The version spaces for one action's effect on one attribute, or on the reward."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import Effect, Hypothesis, build_reward_effect
from doo.dsl.ir.lifting import translate_change
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.learning.explanation import explain_refutation
from doo.interpreter.learning.predictors import Predictor
from doo.interpreter.learning.version_space import build_version_spaces, is_consistent

LIFTED_SOURCE_PREFIX = "lifted from "


class Observation(NamedTuple):
    signature: int
    old: int  # 0 for a reward
    new: int
    source: str = ""  # the step and the object that produced it

    @property
    def is_lifted(self) -> bool:
        """Whether it was translated from a step of another action."""
        return self.source.startswith(LIFTED_SOURCE_PREFIX)


def list_lifted_observations(
    hypothesis: Hypothesis, observation: Observation
) -> list[tuple[Hypothesis, Observation]]:
    """What `observation` implies for each other hypothesis in the group of `hypothesis`."""
    if not hypothesis.lifting:
        return []
    source = f"{LIFTED_SOURCE_PREFIX}{hypothesis} in {observation.source}"
    return [
        (target, Observation(*change, source))
        for target in hypothesis.lifting.group
        if target is not hypothesis
        and (change := translate_change(hypothesis, target, observation[:3]))
    ]


class RefutedError(DooError):
    """The true rule is outside a hypothesis space: no effect type explains the observations."""

    wrong_prediction = False  # whether the model had a prediction for the last observation

    def __init__(
        self,
        hypothesis: Hypothesis,
        conflict: Sequence[Observation],
        observations: Sequence[Observation],
    ) -> None:
        """`conflict` is a minimal inconsistent subset of `observations`, with the last one."""
        super().__init__(hypothesis, conflict, observations)
        self.hypothesis, self.conflict, self.observations = hypothesis, conflict, observations
        # The caller that has the complete transitions replaces the advice and adds a table.
        self.advice: Sequence[str] = ()
        self.transition_table = ""

    def __str__(self) -> str:
        changes = [format_change(self.hypothesis, each.old, each.new) for each in self.conflict]
        return replace_control_characters(explain_refutation(self, changes))


class EffectLearner:
    def __init__(self, hypothesis: Hypothesis) -> None:
        self.hypothesis = hypothesis
        self.version_spaces = build_version_spaces(hypothesis)
        self.consistent_spaces = list(self.version_spaces)
        # The observations that changed a version space. Replaying them rebuilds the state.
        self.observations: list[Observation] = []
        self.unknown_count = 0
        self.has_observed_change = False

    def add_observation(self, observation: Observation) -> bool:
        """Return whether a version space changed. Raises RefutedError if none is left."""
        if not self.update_version_spaces(observation):
            return False
        if not self.consistent_spaces:
            conflict = _find_minimal_conflict(self.hypothesis, self.observations)
            raise RefutedError(self.hypothesis, conflict, self.observations)
        return True

    def update_version_spaces(self, observation: Observation) -> bool:
        signature, old, new, _ = observation
        changes = [space.observe_change(signature, old, new) for space in self.consistent_spaces]
        self.has_observed_change |= old != new
        if any(changes):
            self.consistent_spaces = [
                space for space in self.consistent_spaces if not space.elimination_reason
            ]
            self.observations.append(observation)
        return any(changes)

    def query_cube(self, predictor: Predictor, mask: int, bits: int) -> list[Effect] | int:
        """The effects possible throughout a cube (none if unknown), or a bit to split on."""
        effects: dict[object, Effect] = {}
        split = 0
        for space in self.consistent_spaces:
            prediction = predictor(space, mask, bits)
            if prediction is None:
                return []
            if isinstance(prediction, int):
                split = split or prediction
            else:
                effects |= {space.effects[i].body: space.effects[i] for i in sorted(prediction)}
        return split or list(effects.values())

    def get_possible_effects(self, predictor: Predictor, signature: int) -> list[Effect]:
        effects = self.query_cube(predictor, (1 << len(self.hypothesis.features)) - 1, signature)
        assert not isinstance(effects, int)
        return effects

    def predict_value(self, predictor: Predictor, signature: int, old: int) -> int | None:
        values = {effect.apply(old) for effect in self.get_possible_effects(predictor, signature)}
        return values.pop() if len(values) == 1 else None

    def is_redundant(self, signature: int, old: int, new: int) -> bool:
        """Whether an observation only repeats the evidence of every surviving type."""
        for space in self.consistent_spaces:
            if space.get_effect(signature) not in space.find_consistent_effects(old, new):
                return False
        return True

    @property
    def is_invariant(self) -> bool:
        """Whether every version space predicts the identity effect for every signature."""
        return all(
            any(not mask and e.effects[effect].is_identity for effect, (mask, _) in e.cubes.items())
            for e in self.consistent_spaces
        )

    @property
    def may_change(self) -> bool:
        """Whether a known step can change the attribute: false while the identity fits."""
        identities = (
            effect.is_identity for space in self.consistent_spaces for effect in space.effects
        )
        return self.has_observed_change or not any(identities)


class HypothesisSize(NamedTuple):
    """A hypothesis space's size, in the paper's terms."""

    predicate_count: int  # D
    type_count: int  # N
    disjunctive_count: int  # K0
    conjunctive_count: int  # K1
    max_entry_count: int  # M

    @property
    def bound(self) -> int:
        """The KWIK bound: the maximum number of unknown predictions during training."""
        per_type = (
            self.disjunctive_count * self.max_entry_count
            + self.conjunctive_count * (self.predicate_count + 1)
            + 1
        )
        return self.type_count * per_type + self.type_count - 1


def compute_hypothesis_size(hypothesis: Hypothesis) -> HypothesisSize:
    """An ambiguous signature or an unlisted reward counts as a disjunctive effect."""
    types, predicates = hypothesis.effect_types, len(hypothesis.features)
    disjunctive = max(
        (len(t.effects) - len(t.conjunctive) * t.invertible + t.is_open for t in types), default=0
    )
    conjunctive = max((len(t.conjunctive) for t in types), default=0)
    entries = 2**predicates if hypothesis.max_entries is None else hypothesis.max_entries
    return HypothesisSize(predicates, len(types), disjunctive, conjunctive, entries)


def replay_observations(
    hypothesis: Hypothesis, observations: Iterable[Observation], unknown_count: int = 0
) -> EffectLearner:
    learner = EffectLearner(hypothesis)
    learner.unknown_count = unknown_count
    for observation in observations:
        learner.update_version_spaces(observation)
    return learner


def _find_minimal_conflict(
    hypothesis: Hypothesis, observations: list[Observation]
) -> list[Observation]:
    """A minimal inconsistent subset of `observations` that includes the last one."""
    *earlier, last = observations
    same_signature = [o for o in earlier if o.signature == last.signature]
    if not is_consistent(hypothesis, [*same_signature, last]):
        earlier = same_signature
    conflict = [last]

    def is_refuted_with(count: int) -> bool:
        return not is_consistent(hypothesis, earlier[:count] + conflict)

    while needed := bisect_left(range(len(earlier)), True, key=is_refuted_with):
        conflict.insert(0, earlier[needed - 1])
        earlier = earlier[: needed - 1]
    return conflict


def format_change(hypothesis: Hypothesis, old: int, new: int) -> str:
    if hypothesis.attribute is None:
        return build_reward_effect(new).name
    return " -> ".join(map(hypothesis.attribute.type.format_value, (old, new)))
