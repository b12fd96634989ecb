"""The relaxed plan heuristic with preferred actions (Hoffmann and Nebel 2001)."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.planning.relational.graph_native import (
    AXIOM,
    GOAL_FACT,
    RelaxedGraph,
    is_fact_true,
)

UNREACHED, MAX_DIFFICULTY = 2**31 - 1, 2**29
NO_RELAXED_PLAN = -1


class RelaxedPlanner(Record):
    graph: RelaxedGraph
    # By fact.
    difficulties: I32  # the additive heuristic, along the supporters; 0 if the fact is true
    supporters: I32
    positions: I32  # in `queue`
    queue: I32  # the reached facts, in breadth-first order
    queue_length: int
    true_count: int  # the first facts of `queue`
    unsatisfied_counts: I32  # by operator
    # The last plan: the facts that it needs, and marks that are equal to `stamp`.
    subgoals: I32
    subgoal_count: int
    stamp: int
    subgoal_stamps: I64
    threat_stamps: I64  # by fact: a true goal fact that the plan deletes
    threat_count: int
    action_stamps: I64
    cost: int  # the sum of `action_costs`


@alwaysinline
def apply_operator(planner: RelaxedPlanner, operator: int, head: int) -> None:
    graph, difficulties = planner.graph, planner.difficulties
    difficulty = int(graph.actions[operator] != AXIOM)
    for at in range(graph.precondition_starts[operator], graph.precondition_starts[operator + 1]):
        difficulty += difficulties[graph.preconditions[at]]
    difficulty = min(difficulty, MAX_DIFFICULTY)
    for at in range(graph.effect_starts[operator], graph.effect_starts[operator + 1]):
        fact = graph.effects[at]
        if difficulty < difficulties[fact]:
            if difficulties[fact] == UNREACHED:
                planner.positions[fact] = planner.queue_length
                planner.queue[planner.queue_length] = fact
                planner.queue_length += 1
            # A fact that has left the queue keeps its supporter, so supporters form no cycle.
            if planner.positions[fact] > head:
                difficulties[fact], planner.supporters[fact] = difficulty, operator


@noinline
def explore_facts(planner: RelaxedPlanner, state: I32, stops_at_goal: int) -> None:
    graph, counts, head, length = planner.graph, planner.unsatisfied_counts, 0, 0
    for fact in range(graph.fact_count):
        planner.difficulties[fact] = UNREACHED
        if is_fact_true(graph, state, fact):
            planner.difficulties[fact], planner.queue[length] = 0, fact
            length += 1
    planner.queue_length, planner.true_count = length, length
    for operator in range(graph.operator_count):
        counts[operator] = graph.precondition_counts[operator]
    while head < planner.queue_length:
        fact = planner.queue[head]
        for at in range(graph.consumer_starts[fact], graph.consumer_starts[fact + 1]):
            operator = graph.consumers[at]
            counts[operator] -= 1
            if not counts[operator]:
                apply_operator(planner, operator, head)
        if stops_at_goal and planner.difficulties[GOAL_FACT] != UNREACHED:
            return
        head += 1


@noinline
def extract_relaxed_plan(planner: RelaxedPlanner) -> int:
    """Call after `explore_facts`. Return the number of actions, or NO_RELAXED_PLAN."""
    graph, stamp, length, head = planner.graph, planner.stamp + 1, 0, 0
    if planner.difficulties[GOAL_FACT] == UNREACHED:
        return NO_RELAXED_PLAN
    planner.stamp, planner.threat_count, planner.cost = stamp, 0, 0
    planner.subgoals[0], planner.subgoal_count = GOAL_FACT, 1
    while head < planner.subgoal_count:
        fact = planner.subgoals[head]
        head += 1
        if not planner.difficulties[fact]:
            continue
        operator = planner.supporters[fact]
        for at in range(
            graph.precondition_starts[operator], graph.precondition_starts[operator + 1]
        ):
            fact = graph.preconditions[at]
            if planner.subgoal_stamps[fact] != stamp:
                planner.subgoal_stamps[fact], planner.subgoals[planner.subgoal_count] = stamp, fact
                planner.subgoal_count += 1
        for at in range(graph.effect_starts[operator], graph.effect_starts[operator + 1]):
            goal = graph.contradicted_goals[graph.effects[at]]
            if goal and not planner.difficulties[goal] and planner.threat_stamps[goal] != stamp:
                planner.threat_stamps[goal] = stamp
                planner.threat_count += 1
        action = graph.actions[operator]
        if action != AXIOM and planner.action_stamps[action] != stamp:
            planner.action_stamps[action] = stamp
            planner.cost += graph.action_costs[action]
            length += 1
    return length
