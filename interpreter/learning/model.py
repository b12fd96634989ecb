"""A learned model: an effect learner for each hypothesis, updated from transitions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from doo.dsl.ir.domain import Action, Domain, Hypothesis, Objects, require_grid_features
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_suggestion
from doo.interpreter.compiler.compiled_domain import compile_domain
from doo.interpreter.learning.discovery.record import DiscoveryRecord
from doo.interpreter.learning.effect_learner import (
    EffectLearner,
    Observation,
    RefutedError,
    compute_hypothesis_size,
    list_lifted_observations,
    replay_observations,
)
from doo.interpreter.learning.learned_table import LearnedTable
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.simulation import step_native as native
from doo.interpreter.simulation.simulator import Simulator, format_object
from doo.interpreter.simulation.state import PredicateSet, State
from doo.interpreter.simulation.transition_model import TransitionModel, build_reward_table


class Model:
    """It reads the domain's hypothesis spaces and, unless it learns them, rewards. Never rules."""

    is_lifted = False
    shares_observations = True  # among the hypotheses of a lifted enum parameter

    def __init__(self, domain: Domain, predictor: str = "exact", rewards: bool = False) -> None:
        if predictor not in PREDICTORS:
            hint = format_suggestion(predictor, PREDICTORS) or f"choose {' or '.join(PREDICTORS)}"
            raise UsageError(f"there is no predictor {predictor!r}; {hint}")
        if not self.is_lifted:
            require_grid_features(domain, "this kind of learning")
        self.domain, self.predictor, self.learns_rewards = domain, predictor, rewards
        self.compiled_domain = compile_domain(domain)
        self.effect_learners = [EffectLearner(hypothesis) for hypothesis in domain.hypotheses]
        self.reward_learners = (
            [EffectLearner(h) for h in domain.reward_hypotheses] if rewards else []
        )
        self.version = 0  # incremented whenever a version space changes
        self.initial_states: list[Objects] = []  # of traces and external environments
        self.discovery: DiscoveryRecord | None = None  # set if the predicates were discovered
        self._predicate_sets: dict[Hypothesis, PredicateSet] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """A copy is made through the file format, since a model holds addresses of native code."""
        from doo.interpreter.formats.model_files import deserialize_model, serialize_model

        return deserialize_model, (serialize_model(self), "a copied model", self.domain)

    def replace_learners(self, create_learner: Callable[[Hypothesis], EffectLearner]) -> Model:
        """Replace the learners of a model that has not been used yet."""
        self.effect_learners = [
            create_learner(learner.hypothesis) for learner in self.effect_learners
        ]
        self.reward_learners = [
            create_learner(learner.hypothesis) for learner in self.reward_learners
        ]
        return self

    def copy_for_training(self, predictor: str | None = None, rewards: bool = False) -> Model:
        """A copy to resume learning on, optionally with another predictor or with rewards."""
        known = {
            learner.hypothesis: learner for learner in self.effect_learners + self.reward_learners
        }

        def copy_learner(hypothesis: Hypothesis) -> EffectLearner:
            learner = known.get(hypothesis) or EffectLearner(hypothesis)
            clone = replay_observations(hypothesis, learner.observations, learner.unknown_count)
            # A loaded model may have dropped a type that its stored observations do not refute.
            surviving_types = {space.type for space in learner.consistent_spaces}
            clone.consistent_spaces = [
                each for each in clone.consistent_spaces if each.type in surviving_types
            ]
            return clone

        clone = Model(self.domain, predictor or self.predictor, rewards or self.learns_rewards)
        clone.initial_states, clone.discovery = list(self.initial_states), self.discovery
        return clone.replace_learners(copy_learner)

    def enable_reward_learning(self) -> None:
        """Switch to learned rewards in place. Existing simulators must be rebuilt."""
        self.learns_rewards = True
        self.reward_learners = [EffectLearner(h) for h in self.domain.reward_hypotheses]
        self.version += 1
        self.__dict__.pop("live_transition_model", None)

    def get_effect_learners(self, action: Action) -> list[EffectLearner]:
        count = len(self.domain.attributes)
        return self.effect_learners[action.index * count : (action.index + 1) * count]

    @property
    def guarantee(self) -> Literal["kwik", "simplest-fit"]:
        """A discovered model is the simplest that fits its steps, and has no KWIK bound."""
        return "simplest-fit" if self.discovery else "kwik"

    @property
    def bound(self) -> int:
        """The KWIK bound, summed over all pairs."""
        return sum(
            compute_hypothesis_size(learner.hypothesis).bound
            for learner in self.effect_learners + self.reward_learners
        )

    def list_space_notes(self) -> list[str]:
        """Sentences for a report, on where the hypothesis space comes from."""
        learners = self.effect_learners + self.reward_learners
        count = sum(learner.hypothesis.origin == "rules" for learner in learners)
        if not count or self.discovery:
            return []
        scope = "" if count == len(learners) else f" for {count} of {len(learners)} pairs"
        return [f"The hypothesis space was taken from the rules{scope}."]

    def __str__(self) -> str:
        from doo.interpreter.rule_extraction.rule_text import format_model

        return format_model(self)

    def build_transition_model(self) -> TransitionModel:
        """A transition model for the current `version`. Build a new one after more learning."""
        predictor = PREDICTORS[self.predictor]
        rules = LearnedTable(self.compiled_domain, self.effect_learners, predictor)
        if self.learns_rewards:
            return TransitionModel(
                rules, LearnedTable(self.compiled_domain, self.reward_learners, predictor)
            )
        return TransitionModel(rules, build_reward_table(self.domain))

    @cached_property
    def live_transition_model(self) -> TransitionModel:
        """A transition model that is updated with each observation. Its trees are deeper."""
        return self.build_transition_model()

    def is_complete(self) -> bool:
        return all(
            not isinstance(t, LearnedTable) or t.is_fully_known()
            for t in self.live_transition_model
        )

    def observe_transition(
        self,
        before: Simulator,
        action: Action,
        after: State,
        amount: int | None,
        source: Callable[[], str],
    ) -> bool:
        """Check a transition against the prediction, and learn from it if it was unknown.

        `before` runs on `live_transition_model`, and is not modified. `amount` is the reward in
        REWARD_UNITs, or None if none was observed. Returns whether the transition was unknown.
        Raises RefutedError if no effect type explains it.
        """
        context, classes = before.context, len(self.domain.classes)
        result = before.run_native(
            native.check_prediction, context.address, action.index, after.address, classes
        )
        if result == native.CONTINUE and self.learns_rewards and amount is not None:
            result = before.run_native(
                native.compute_reward_and_termination, context.address, action.index, 0
            )
            if result != native.UNKNOWN:
                result = native.CONTINUE if context.reward == amount else native.MISPREDICTED
        if result == native.CONTINUE:
            return False
        location = source()
        for learner, observations in self._extract_observations(
            before.state, action, after, amount
        ):
            self._update_learner(learner, observations, before.state, location)
        return True

    def compute_signatures(self, hypothesis: Hypothesis, before: State, after: State) -> list[int]:
        """The signature of each object of the hypothesis's class, or the one for the reward."""
        features = hypothesis.features
        if hypothesis not in self._predicate_sets:
            self._predicate_sets[hypothesis] = PredicateSet(
                self.compiled_domain, [f.predicate for f in features]
            )
        predicates = self._predicate_sets[hypothesis]
        if hypothesis.attribute:
            return before.compute_signatures(hypothesis.attribute.class_name, predicates)
        after_mask = sum(feature.after << index for index, feature in enumerate(features))
        (old,), (new,) = (state.compute_signatures(None, predicates) for state in (before, after))
        return [old & ~after_mask | new & after_mask]

    def find_object_index(
        self, hypothesis: Hypothesis, observation: Observation, before: State, after: State
    ) -> int:
        """The first object of a transition that gives `observation`, or 0 for a reward."""
        if not (attribute := hypothesis.attribute):
            return 0
        signatures = self.compute_signatures(hypothesis, before, after)
        rows = zip(
            signatures, before.get_column(attribute), after.get_column(attribute), strict=True
        )
        return list(rows).index(observation[:3])

    def _extract_observations(
        self, before: State, action: Action, after: State, amount: int | None
    ) -> Iterator[tuple[EffectLearner, list[tuple[int, int, int]]]]:
        for learner in self.get_effect_learners(action):
            attribute = learner.hypothesis.attribute
            assert attribute
            old, new = before.get_column(attribute), after.get_column(attribute)
            if old != new or not learner.is_invariant:
                signatures = self.compute_signatures(learner.hypothesis, before, after)
                yield learner, list(zip(signatures, old.tolist(), new.tolist(), strict=True))
        if self.learns_rewards and amount is not None:
            learner = self.reward_learners[action.index]
            yield (
                learner,
                [(self.compute_signatures(learner.hypothesis, before, after)[0], 0, amount)],
            )

    def _update_learner(
        self,
        learner: EffectLearner,
        changes: Sequence[tuple[int, int, int]],
        before: State,
        location: str,
    ) -> None:
        predictor, attribute = PREDICTORS[self.predictor], learner.hypothesis.attribute
        for signature, old, new in dict.fromkeys(changes):
            if learner.is_redundant(signature, old, new):
                continue
            predicted = learner.predict_value(predictor, signature, old)
            source = location
            if attribute:
                cls = self.domain.classes[attribute.class_name]
                row = before.get_object(cls, changes.index((signature, old, new)))
                source = f"{location}: {format_object(cls, row)}"
            observation = Observation(signature, old, new, source)
            try:
                self._add_observation(learner, observation)
            except RefutedError as error:
                error.wrong_prediction = predicted is not None
                raise
            learner.unknown_count += predicted is None
            if self.shares_observations:
                for target, lifted in list_lifted_observations(learner.hypothesis, observation):
                    self._add_observation(self._get_learner(target), lifted)

    def _get_learner(self, hypothesis: Hypothesis) -> EffectLearner:
        if not hypothesis.attribute:
            return self.reward_learners[hypothesis.action.index]
        learners = self.get_effect_learners(hypothesis.action)
        return next(learner for learner in learners if learner.hypothesis is hypothesis)

    def _add_observation(self, learner: EffectLearner, observation: Observation) -> None:
        if learner.add_observation(observation):
            self.version += 1
            rules, rewards = self.live_transition_model
            table = rules if learner.hypothesis.attribute else rewards
            assert isinstance(table, LearnedTable)
            table.invalidate_leaves(learner)


def create_model(domain: Domain) -> Model:
    """A model that has observed nothing. That of a relational domain is lifted."""
    if not domain.is_relational:
        return Model(domain)
    from doo.interpreter.learning.lifted.model import LiftedModel

    return LiftedModel(domain)
