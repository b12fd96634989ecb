"""Converts rewards to nonnegative integer costs, whose cheapest plan has the best reward."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd

from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import Record
from doo.interpreter.planning.search_limits import MAX_STATE_COUNT
from doo.interpreter.simulation.simulator import StepOutcome
from doo.interpreter.simulation.transition_model import RewardValues, TransitionModel

MAX_STEP_COST = 2**44
INFINITE_COST = 2**62


class CostModel(Record):
    unit: int  # the greatest common divisor of the reward losses
    scale: int
    step_penalty: int  # 1 if some steps are free, so that the shorter of equal plans is cheaper
    min_cost: int  # of any step
    best_final_reward: int


def derive_cost_model(
    transition_model: TransitionModel, values: RewardValues | None = None
) -> CostModel | None:
    """Return None if there is a discount, or a positive reward before the goal.

    Every plan has exactly one step into the goal, so that step's reward can be shifted freely.
    `values` are the rewards of one problem, if they are fewer than the table's.
    """
    final, other = values or transition_model.rewards.get_reward_values()
    if transition_model.domain.discount != 1 or max(other, default=0) > 0:
        return None
    best_final = max(final, default=0)
    losses = [-amount for amount in other] + [best_final - amount for amount in final]
    unit = gcd(*losses) or 1
    min_loss = -max(other, default=0) // unit
    scale, penalty = (1, 0) if min_loss else (MAX_STATE_COUNT, 1)
    if max(losses, default=0) // unit * scale > MAX_STEP_COST:
        return None
    return CostModel(
        unit=unit,
        scale=scale,
        step_penalty=penalty,
        min_cost=min_loss * scale + penalty,
        best_final_reward=best_final,
    )


def compute_plan_cost(costs: CostModel, outcomes: Iterable[StepOutcome]) -> int:
    return sum(compute_step_cost(costs, step.amount, step.ending == "goal") for step in outcomes)


@alwaysinline
def compute_step_cost(costs: CostModel, reward: int, is_goal: int) -> int:
    if is_goal:
        return (costs.best_final_reward - reward) // costs.unit * costs.scale + costs.min_cost
    return -reward // costs.unit * costs.scale + costs.step_penalty
