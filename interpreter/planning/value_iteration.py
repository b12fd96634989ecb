"""Best-reward plans for any rewards and discount, over the whole graph of known steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from doo.dsl.ir.domain import Action
from doo.interpreter.planning import state_store_native
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.breadth_first_native import NO_TARGET
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.planning.search_result import NoBestPlanError, SearchResult
from doo.interpreter.simulation.step_native import CONTINUE, GOAL

ROUNDING_ERROR = 2.0**-51  # of one backup, relative to its operands
MAX_INT64_VALUE = 2**62  # adding any one reward to it cannot overflow
BYTES_PER_STEP = 64
Indices = NDArray[np.intp]
Values = NDArray[Any]
Flags = NDArray[np.bool_]


def iterate_values(
    breadth: BreadthFirstSearch, limits: SearchLimits, optimistic: bool = False
) -> SearchResult:
    """`breadth` has finished, and kept its edges."""
    space = breadth.space
    limits.check_memory(BYTES_PER_STEP * space.states.count * len(space.actions))
    targets, rewards, is_goal = _build_graph(breadth, optimistic)
    policy = _improve_values(
        targets, rewards, is_goal, space.transition_model.domain.discount, limits
    )
    unknown = breadth.find_unknown_path()
    if policy[0] < 0:
        return SearchResult(None, unknown)
    actions, state = list[Action](), 0
    while policy[state] >= 0:
        if len(actions) > len(policy):
            raise NoBestPlanError
        actions.append(space.actions[policy[state]])
        state = targets[state, policy[state]]
    return SearchResult(actions, unknown)


def _build_graph(breadth: BreadthFirstSearch, optimistic: bool) -> tuple[Indices, Values, Flags]:
    """Targets and rewards by state and action, and which states are goals. Two last states are
    added: where unknown steps lead, and where inapplicable steps and those of an ended state do."""
    space, count = breadth.space, breadth.space.states.count
    discount = space.transition_model.domain.discount
    shape, steps = (count, len(space.actions)), count * len(space.actions)
    stored = np.asarray(space.states.stored).reshape(space.states.capacity, -1)[:count]
    endings = stored[:, state_store_native.LINK] & state_store_native.FLAGS
    targets = np.asarray(breadth.record.targets)[:steps].reshape(shape).astype(np.intp)
    amounts = np.asarray(breadth.record.amounts)[:steps].reshape(shape)
    rewards = amounts.astype(np.int64 if discount == 1 else np.float64)
    unknown = targets == NO_TARGET
    targets[unknown], rewards[unknown] = count, 0
    targets[endings != CONTINUE] = count + 1
    targets[np.asarray(breadth.record.is_applicable)[:steps].reshape(shape) == 0] = count + 1
    if optimistic:
        final, other = space.transition_model.rewards.get_reward_values()
        best = max(final | other, default=0)
        rewards[unknown] = best / (1 - discount) if best > 0 and discount < 1 else best
    return targets, rewards, np.append(endings == GOAL, [optimistic, False])


def _improve_values(
    targets: Indices, rewards: Values, is_goal: Flags, discount: float, limits: SearchLimits
) -> Indices:
    """Raise the values from below, so that only paths to the goal count. Returns the policy.

    A round looks only at states with a successor that the last round raised.
    """
    order = np.argsort(targets, axis=None, kind="stable")
    starts = np.searchsorted(targets.ravel()[order], np.arange(len(is_goal) + 1))
    policy = np.full(len(is_goal), -1, np.intp)
    values = ExactValues(is_goal) if discount == 1 else DiscountedValues(is_goal, discount)
    raised, rounds = np.flatnonzero(is_goal), 0
    while len(raised) and targets.size:
        limits.check_time(len(targets))
        sizes = starts[raised + 1] - starts[raised]
        edges = np.repeat(starts[raised] - (np.cumsum(sizes) - sizes), sizes) + np.arange(
            sizes.sum()
        )
        states = np.unique(order[edges] // targets.shape[1])
        better, actions = values.update_states(states, targets[states], rewards[states])
        raised = states[better]
        policy[raised] = actions[better]
        rounds += 1
        if discount == 1 and rounds.bit_count() == 1 and _has_cycle(targets, policy):
            raise NoBestPlanError
    return policy


class ExactValues:
    """Undiscounted values as integers: int64, and Python's own once a sum could overflow."""

    def __init__(self, is_goal: Flags) -> None:
        self.reaches_goal = is_goal.copy()
        self.values: Values = np.zeros(len(is_goal), np.int64)
        self.lower_bound: Values = np.array(np.iinfo(np.int64).min)

    def update_states(
        self, states: Indices, targets: Indices, rewards: Values
    ) -> tuple[Flags, Indices]:
        """One Bellman backup. Returns which of `states` improved, and the best action of each."""
        returns = rewards + self.values[targets]
        returns = np.where(self.reaches_goal[targets], returns, self.lower_bound)
        best = returns.max(axis=1)
        better = ~self.reaches_goal[states] | (best > self.values[states])
        self.values[states[better]], self.reaches_goal[states] = best[better], True
        if best.dtype != object and np.abs(best).max(initial=0) > MAX_INT64_VALUE:
            self.values, self.lower_bound = self.values.astype(object), np.array(-np.inf, object)
        return better, returns.argmax(axis=1)


class DiscountedValues:
    """Floats, each with a bound on its rounding error. A gain within the bounds is no gain."""

    def __init__(self, is_goal: Flags, discount: float) -> None:
        self.discount = discount
        self.values = np.where(is_goal, 0.0, -np.inf)
        self.errors = np.zeros(len(is_goal))

    def update_states(
        self, states: Indices, targets: Indices, rewards: Values
    ) -> tuple[Flags, Indices]:
        returns = rewards + self.discount * self.values[targets]
        actions = returns.argmax(axis=1)
        chosen = np.arange(len(states)), actions
        best, successors = returns[chosen], targets[chosen]
        magnitudes = np.abs(rewards[chosen]) + np.abs(self.values[successors])
        errors = ROUNDING_ERROR * magnitudes + self.discount * self.errors[successors]
        better = best - errors > self.values[states] + self.errors[states]
        self.values[states[better]], self.errors[states[better]] = best[better], errors[better]
        return better, actions


def _has_cycle(targets: Indices, policy: Indices) -> bool:
    """Whether the policy cycles from some state."""
    acting = np.flatnonzero(policy >= 0)
    following = np.arange(len(policy))
    following[acting] = targets[acting, policy[acting]]
    for _ in range(len(policy).bit_length()):
        following = following[following]
    return bool((policy[following] >= 0).any())
