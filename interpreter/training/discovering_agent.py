"""Connects predicate discovery to the training loops."""

from __future__ import annotations

from collections.abc import Callable

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.expressions import TRUE, Condition
from doo.dsl.ir.signatures import collect_features, substitute_feature
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import UsageError
from doo.interpreter.formats.reward_precision import match_reward
from doo.interpreter.learning.agent import ActionPlanner, Episode, TrainingStatistics
from doo.interpreter.learning.discovery.errors import UnexplainedStepsError
from doo.interpreter.learning.discovery.learner import DiscoveryLearner
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training.checked_agent import ValidatingAgent
from doo.interpreter.training.refutation import Transition, format_transitions


class DiscoveringAgent(ValidatingAgent):
    """`model` is never trained: it gives the loops the domain, and collects the initial states."""

    discovers_predicates = True

    def __init__(
        self,
        domain: Domain,
        initial_model: Model,
        predictor: str | None,
        learns_rewards: bool,
        statistics: TrainingStatistics | None,
        checks_rewards: bool,
    ) -> None:
        if not initial_model.discovery and any(
            learner.observations for learner in initial_model.effect_learners
        ):
            raise UsageError(
                f"{format_parameter('model')} was learned with given predicates, so discovery"
                " cannot resume from it"
            )
        learns_rewards |= initial_model.learns_rewards
        model = Model(domain, predictor or initial_model.predictor, learns_rewards)
        model.initial_states = list(initial_model.initial_states)
        super().__init__(model, statistics, checks_rewards)
        self.learner = DiscoveryLearner(domain, learns_rewards, initial_model, model.predictor)
        self.max_idle_episodes = self.learner.max_idle_draws
        self._known_amounts: list[dict[int, None]] = [{} for _ in domain.actions]
        for transition in self.learner.buffer.transitions:
            if transition.amount is not None:
                self._known_amounts[transition.action.index][transition.amount] = None

    @property
    def version(self) -> int:
        return self.learner.version

    @property
    def informative_step_count(self) -> int:
        return self.learner.informative_step_count

    def get_learned_model(self) -> Model:
        model = self.learner.model
        model.initial_states = list(self.model.initial_states)
        return model

    def create_exploration_planner(self, episode: Episode, max_state_count: int) -> ActionPlanner:
        """Return a planner whose plans end with a step that may refute the model."""

        def find_plan(state: State) -> list[Action]:
            plan = self.learner.plan_exploration(state)
            self.max_idle_episodes = self.learner.max_idle_draws
            return plan

        return find_plan

    def observe_transition(
        self,
        before: Simulator,
        action: Action,
        after: State,
        amount: int | None,
        source: Callable[[], str],
    ) -> bool:
        """A wrong prediction is counted, and corrects the model."""
        self.count_transition(before.state, action, after, amount)
        if amount is not None and self.checks_rewards:
            expected = _compute_declared_reward(before.state, action, after)
            if expected is not None and match_reward(amount, [expected]) != expected:
                self.statistics.misprediction_count += 1
                raise self.build_reward_error(source(), action, amount, expected)
        if amount is not None and self.model.learns_rewards:
            if not self.learner.learns_rewards:
                self.learner.enable_reward_learning()
            known_amounts = self._known_amounts[action.index]
            amount = self.reward_matchers[action.index].match_amount(amount, known_amounts)
            known_amounts[amount] = None
        try:
            verdict = self.learner.observe_transition(before.state, action, after, amount, source)
        except UnexplainedStepsError as error:
            self.statistics.misprediction_count += 1
            # The buffer has discarded the current transition, which had the next index.
            steps = [Transition(*each[:4]) for each in self.learner.buffer.transitions]
            steps.append(Transition(before.state, action, after, amount))
            conflict = (steps[index] for index in error.transition_indices)
            error.transition_table = format_transitions(dict(enumerate(conflict, 1)))
            raise
        self.statistics.unknown_count += verdict == "unknown"
        self.statistics.misprediction_count += verdict == "wrong"
        before.state.restore(after)
        return verdict == "unknown"


def _compute_declared_reward(before: State, action: Action, after: State) -> int | None:
    """The amount that the domain gives for an observed transition, or None if it is unknown."""

    def evaluate_condition(condition: Condition) -> bool:
        for feature in collect_features([condition]):
            value = (after if feature.after else before).evaluate_proposition(feature.predicate)
            condition = substitute_feature(condition, feature, value)
        return condition == TRUE

    if any(map(evaluate_condition, action.get_unknown_conditions(None))):
        return None
    return next((r.amount for r in action.rewards if evaluate_condition(r.condition)), None)
