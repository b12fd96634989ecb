"""Learns MiniGrid's DoorKey on 6x6 maps with no predicates, then solves 20 maps of 16x16.

Run it as `python examples/minigrid_doorkey.py [SEED]`, after `pip install minigrid`.
The learner observes the whole grid. It does not use the actions `drop` and `done`.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import gymnasium

import doo

DOMAIN = Path(__file__).with_suffix(".doo")
ACTIONS = {"Left": 0, "Right": 1, "Forward": 2, "Pickup": 3, "Toggle": 5}
MAX_STEP_COUNT = 2_000
TEST_SEEDS = range(1000, 1020)


class ObjectObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Replaces MiniGrid's partial view with the objects of the whole grid."""

    def observation(self, observation: Any) -> dict[str, list[dict[str, object]]]:
        base_env: Any = self.unwrapped

        def convert_position(column: int, row: int) -> dict[str, object]:
            return {"x": column + 1, "y": base_env.height - row}

        agent = convert_position(*base_env.agent_pos) | {"facing": base_env.agent_dir}
        objects = {"Agent": [agent], "Wall": [], "Key": [], "Door": [], "Goal": []}
        for index, cell in enumerate(base_env.grid.grid):
            if cell is not None:
                row, column = divmod(index, base_env.width)
                attributes = convert_position(column, row)
                if cell.type == "key":
                    attributes["held"] = False
                elif cell.type == "door":
                    attributes |= {"open": cell.is_open, "locked": cell.is_locked}
                objects[cell.type.title()].append(attributes)
        # A step cannot remove an object, so a carried key keeps its initial position.
        if base_env.carrying:
            objects["Key"].append(convert_position(*base_env.carrying.init_pos) | {"held": True})
        return objects


def create_environment(side: int) -> ObjectObservation:
    return ObjectObservation(gymnasium.make(f"minigrid:MiniGrid-DoorKey-{side}x{side}-v0"))


def learn_doorkey(seed: int) -> Any:
    # MiniGrid's reward decays with the step count, which the objects omit. Each step costs 1.
    return doo.learn(
        DOMAIN,
        env=create_environment(6),
        to_objects=dict,
        actions=ACTIONS,
        learn_rewards=False,
        checks=200,
        max_steps=MAX_STEP_COUNT,
        seed=seed,
    )


def execute_plan(env: ObjectObservation, seed: int, model: Any) -> bool:
    """Plan once from the initial state. Return whether MiniGrid rewards the plan's last step."""
    objects, _ = env.reset(seed=seed)
    (plan,) = doo.plan(model.domain, objects, model=model)
    rewards = [float(env.step(ACTIONS[name])[1]) for name in plan.actions]
    return bool(rewards) and rewards[-1] > 0


def count_solved_maps(model: Any) -> int:
    env = create_environment(16)
    return sum(execute_plan(env, seed, model) for seed in TEST_SEEDS)


def main() -> int:
    learned = learn_doorkey(int(sys.argv[1]) if sys.argv[1:] else 0)
    print(learned.model)
    print(f"\n{learned.steps} steps, {learned.wrong} wrong predictions during training.")
    solved_count = count_solved_maps(learned.model)
    print(f"Solved {solved_count} of {len(TEST_SEEDS)} maps of 16x16.")
    return int(solved_count < len(TEST_SEEDS))


if __name__ == "__main__":
    sys.exit(main())
