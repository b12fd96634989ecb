"""The agent for traces and external environments, which validates each observed transition."""

from __future__ import annotations

from collections.abc import Callable

from doo.dsl.ir.domain import Action, Objects, build_reward_effect
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.formats.plain_data import FieldError
from doo.interpreter.formats.reward_precision import RewardMatcher, match_reward
from doo.interpreter.learning.advice import (
    build_hidden_state_advice,
    format_features,
    format_learn_rewards,
)
from doo.interpreter.learning.agent import RMaxAgent, TrainingStatistics
from doo.interpreter.learning.effect_learner import Observation, RefutedError
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training.refutation import Transition, add_transition_details

MAX_TRANSITION_BYTES = 32_000_000  # of transitions retained to explain a refutation


class MismatchError(DooError):
    """An observed reward or `terminated` flag contradicts the domain."""

    def __str__(self) -> str:
        return replace_control_characters(self.args[0])


class ValidatingAgent(RMaxAgent):
    """Checks rewards and termination against the domain, and retains informative transitions."""

    def __init__(
        self, model: Model, statistics: TrainingStatistics | None, checks_rewards: bool
    ) -> None:
        super().__init__(model, statistics)
        self.checks_rewards = checks_rewards and model.domain.has_rewards
        self._transitions: dict[Observation, Transition] = {}
        self._free_bytes = MAX_TRANSITION_BYTES
        self.reward_matchers = [RewardMatcher() for _ in model.domain.actions]
        self._observation_counts = {
            learner: len(learner.observations)
            for learner in model.effect_learners + model.reward_learners
        }

    def record_initial_state(self, objects: Objects) -> None:
        initial_states = self.model.initial_states
        if len(initial_states) < limits.STARTS and objects not in initial_states:
            size = sum(len(rows) for start in [*initial_states, objects] for rows in start.values())
            if not initial_states or size <= limits.START_OBJECTS:
                initial_states.append(objects)

    def observe_transition(
        self,
        before: Simulator,
        action: Action,
        after: State,
        amount: int | None,
        source: Callable[[], str],
    ) -> bool:
        """Advance `before` to `after`. `amount` is None if no reward was observed."""
        if amount is not None and self.model.learns_rewards:
            spaces = self.model.reward_learners[action.index].version_spaces
            known_amounts = (effect.apply(0) for space in spaces for effect in space.effects)
            amount = self.reward_matchers[action.index].match_amount(amount, known_amounts)
        step = Transition(before.state, action, after, amount)
        version = self.model.version
        try:
            is_unknown = super().observe_transition(before, action, after, amount, source)
        except RefutedError as error:
            self._record_transition(step)
            self._transitions[error.conflict[-1]] = step
            add_transition_details(error, self.model, self._transitions)
            raise
        if self.model.version != version:
            self._record_transition(step)
        outcome = None if amount is None else before.step(action)
        if amount is None or outcome is None:  # the model may not know this step's reward
            before.state.restore(after)
        elif self.checks_rewards and match_reward(amount, [outcome.amount]) != outcome.amount:
            self.statistics.misprediction_count += 1
            raise self.build_reward_error(source(), action, amount, outcome.amount)
        return is_unknown

    def _record_transition(self, step: Transition) -> None:
        """Index the step by the observations that it has added."""
        if self._free_bytes <= 0:
            return
        self._free_bytes -= 2 * step.after.cells.nbytes
        step = step._replace(before=step.before.copy(), after=step.after.copy())
        index = step.action.index
        for learner in (
            self.model.get_effect_learners(step.action)
            + self.model.reward_learners[index : index + 1]
        ):
            previous_count = self._observation_counts.get(learner, 0)
            self._transitions.update(dict.fromkeys(learner.observations[previous_count:], step))
            self._observation_counts[learner] = len(learner.observations)

    def build_reward_error(
        self, location: str, action: Action, actual: int, expected: int
    ) -> MismatchError:
        domain = self.model.domain
        # A hypothesis taken from the rules lists their rewards only, so the advice replaces it.
        features = format_features([f for h in domain.reward_hypotheses for f in h.features])
        predicates = "all" if features == "none" else f"all, {features}"
        lines = [
            f"{location}: {action.name} earned {build_reward_effect(actual).name},"
            f" but {domain.file} gives {build_reward_effect(expected).name}\n\nWhat to try:",
            f"correct the rewards in {domain.file}",
            f"or pass {format_learn_rewards(True)}, with this instead of any reward hypothesis:",
            f"  hypothesis any: reward {{ predicates {predicates} }}",
            *build_hidden_state_advice(is_reward=True, is_certain=False),
        ]
        return MismatchError("\n  ".join(lines))

    def check_termination(self, state: State, terminated: bool, location: str) -> None:
        """Check that `terminated` is true exactly where `goal` or `terminal` holds."""
        domain = self.model.domain
        if not terminated and self.is_final_state(state):
            condition = "goal" if state.evaluate_proposition(domain.goal) else "terminal"
            raise MismatchError(
                f"{location}: `terminated` is false, but `{condition}` of {domain.file} holds after"
                f" this step; correct `{condition}` or the source of `terminated`"
            )
        if terminated and not self.is_final_state(state):
            raise MismatchError(
                f"{location}: the episode terminated, but neither `goal` nor `terminal` of"
                f" {domain.file} holds there"
            )

    def is_final_state(self, state: State) -> bool:
        return any(
            map(state.evaluate_proposition, (self.model.domain.goal, self.model.domain.terminal))
        )


def check_object_counts(state: State, objects: Objects, field: str) -> None:
    for name, rows in objects.items():
        if len(rows) != (count := len(state.rows[name])):
            message = (
                f"a step cannot take the number of objects from {count:,} to {len(rows):,};"
                " for an object that appears or disappears, add an attribute like `present: bool`"
            )
            raise FieldError(message, field, name)
