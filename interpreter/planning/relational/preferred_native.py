"""Orders a state's actions: first the preferred ones, which are those of its relaxed plan.

Among these, an action comes earlier if it overwrites fewer slots that the plan's other actions
read, and then if its effect can be used sooner.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.planning.novelty_native import mix_bits
from doo.interpreter.planning.relational.graph_native import AXIOM
from doo.interpreter.planning.relational.relaxed_plan_native import MAX_DIFFICULTY, RelaxedPlanner
from doo.interpreter.planning.state_store_native import StateStore
from doo.interpreter.simulation.step_native import CHANGE_SIZE, CONTINUE, predict_changes


class ActionOrder(Record):
    reader_counts: I32  # by slot: the plan's operators that need its present value
    use_difficulties: I32  # by action: of the first operator that needs its effect
    keys: I64  # scratch
    seed: int  # unless 0, ties are broken at random


@alwaysinline
def count_readers(order: ActionOrder, planner: RelaxedPlanner, sign: int) -> None:
    """Add the plan's operators to `order`, or with a `sign` of -1 remove them again."""
    graph = planner.graph
    for position in range(planner.subgoal_count):
        difficulty = planner.difficulties[planner.subgoals[position]]
        if not difficulty:
            continue
        operator = planner.supporters[planner.subgoals[position]]
        for at in range(
            graph.precondition_starts[operator], graph.precondition_starts[operator + 1]
        ):
            fact = graph.preconditions[at]
            if not planner.difficulties[fact]:
                order.reader_counts[abs(graph.slots[fact])] += sign
            elif graph.actions[planner.supporters[fact]] != AXIOM:
                # Stored as a difference from MAX_DIFFICULTY, so that 0 is the initial value.
                action, saving = graph.actions[planner.supporters[fact]], MAX_DIFFICULTY
                saving -= difficulty if graph.actions[operator] != AXIOM else 0
                saving = max(saving, order.use_difficulties[action])
                order.use_difficulties[action] = saving if sign > 0 else 0


@alwaysinline
def compute_key(states: StateStore, order: ActionOrder, action: int) -> int:
    context, conflict_count = states.context, 0
    if predict_changes(context, action) == CONTINUE:
        for at in range(0, context.change_length, CHANGE_SIZE):
            slot = context.changes[at + 1] + context.changes[at + 2]
            conflict_count += order.reader_counts[slot] > 1
    tie = mix_bits(order.seed * (action + 1)) >> 32 & 0xFFFF
    difficulty = MAX_DIFFICULTY - order.use_difficulties[action]
    return min(conflict_count, 0xFFFF) << 46 | difficulty << 16 | tie


@noinline
def order_actions(
    states: StateStore, order: ActionOrder, planner: RelaxedPlanner, actions: I32
) -> int:
    """Write `states.candidates` to `actions` in order. Return the number of preferred ones."""
    count_readers(order, planner, 1)
    preferred_count = 0
    for position in range(states.candidate_count):
        action = states.candidates[position]
        if planner.action_stamps[action] == planner.stamp:
            key, at = compute_key(states, order, action), preferred_count
            while at and order.keys[at - 1] > key:
                order.keys[at], actions[at] = order.keys[at - 1], actions[at - 1]
                at -= 1
            order.keys[at], actions[at] = key, action
            preferred_count += 1
    count_readers(order, planner, -1)
    end = preferred_count
    for position in range(states.candidate_count):
        if planner.action_stamps[states.candidates[position]] != planner.stamp:
            actions[end], end = states.candidates[position], end + 1
    return preferred_count
