"""Learns Gymnasium's own Taxi-v4, rewards included, then plays from each of its 300 start states.

Run it as `python examples/gym_taxi.py`. Every return is compared with the optimum, which
value iteration finds on Gymnasium's transition table. The learner never sees that table.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import doo

DOMAIN = Path(__file__).with_suffix(".doo")
IN_TAXI = 4  # the passenger index that denotes none of the four stops


def convert_position(row: int, column: int) -> dict[str, int]:
    return {"x": column + 1, "y": 5 - row}


def extract_walls(taxi: Any) -> list[dict[str, object]]:
    """Parse the ASCII map `taxi.desc`, in which each cell has a separator on either side."""
    walls: list[dict[str, object]] = []
    for row, column in np.ndindex(5, 5):
        blocked = {
            "North": row == 0,
            "South": row == 4,
            "West": taxi.desc[row + 1, 2 * column] == b"|",
            "East": taxi.desc[row + 1, 2 * column + 2] == b"|",
        }
        walls += [
            {**convert_position(row, column), "side": side} for side in blocked if blocked[side]
        ]
    return walls


def create_observation_converter(taxi: Any) -> Any:
    """Return a function that decodes an integer observation into objects."""
    walls, stops = extract_walls(taxi), [convert_position(*stop) for stop in taxi.locs]

    def to_objects(observation: int) -> dict[str, object]:
        row, column, passenger_index, destination = taxi.decode(observation)
        position = (
            convert_position(row, column) if passenger_index == IN_TAXI else stops[passenger_index]
        )
        return {
            "Taxi": convert_position(row, column),
            "Passenger": {
                **position,
                "in_taxi": passenger_index == IN_TAXI,
                "delivered": passenger_index == destination,
            },
            "Destination": stops[destination],
            "Stop": stops,
            "Wall": walls,
        }

    return to_objects


def execute_plan(env: Any, start: int, model: Any, to_objects: Any) -> float:
    """Execute the model's plan in `env`. Return its total reward, or -inf if it does not end."""
    env.reset()
    env.unwrapped.s = start
    (plan,) = doo.plan(model.domain, to_objects(start), model=model)
    outcomes = [env.step(action.index) for action in plan.steps]
    return sum(outcome[1] for outcome in outcomes) if outcomes and outcomes[-1][2] else -np.inf


def compute_optimal_returns(table: Any) -> Any:
    steps = np.array([[table[state][action][0] for action in table[state]] for state in table])
    successors, rewards, terminated = steps[..., 1].astype(int), steps[..., 2], steps[..., 3] > 0
    values = np.full(len(table), -np.inf)
    while True:
        updated_values = (rewards + np.where(terminated, 0, values[successors])).max(axis=1)
        if (updated_values == values).all():
            return values
        values = updated_values


def main() -> int:
    env = gymnasium.make("Taxi-v4")
    taxi: Any = env.unwrapped
    to_objects = create_observation_converter(taxi)

    learned = doo.learn(DOMAIN, env=env, to_objects=to_objects)
    print(learned.model)
    print(f"\n{learned.steps} steps, {learned.unknown} unknown, {learned.wrong} wrong predictions.")

    optimal_returns = compute_optimal_returns(taxi.P)
    starts = np.flatnonzero(taxi.initial_state_distrib).tolist()
    optimal_count = sum(
        execute_plan(env, start, learned.model, to_objects) == optimal_returns[start]
        for start in starts
    )
    print(f"Optimal from {optimal_count} of {len(starts)} start states.")
    return int(optimal_count < len(starts))


if __name__ == "__main__":
    sys.exit(main())
