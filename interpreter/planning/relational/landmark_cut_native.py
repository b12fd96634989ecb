"""The admissible landmark-cut heuristic (Helmert and Domshlak 2009).

The operators of one action share its cost, which keeps it admissible with conditional effects.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.planning.cost_model import INFINITE_COST
from doo.interpreter.planning.priority_queue_native import (
    ENTRY_SIZE,
    STATE,
    PriorityQueues,
    push_entry,
    remove_minimum,
)
from doo.interpreter.planning.relational.graph_native import (
    AXIOM,
    GOAL_FACT,
    RelaxedGraph,
    is_fact_true,
)

UNMARKED, GOAL_ZONE, BEFORE_GOAL_ZONE = range(3)
NO_SUPPORTER = -1
MAX_DISTANCE = 2**59


class LandmarkCut(Record):
    graph: RelaxedGraph
    queues: PriorityQueues
    distances: I64  # by fact: h-max
    zones: I32
    stack: I32
    supporters: I32  # by operator: its most distant precondition
    unsatisfied_counts: I32
    costs: I64  # by action plus 1: what the cuts so far have left; 0 for an axiom
    cut: I32  # its actions
    cut_stamps: I64
    stamp: int
    max_work: int  # nodes and edges to visit for all the successors of one state


@alwaysinline
def relax_effects(record: LandmarkCut, operator: int, distance: int) -> None:
    graph = record.graph
    distance = min(distance + record.costs[graph.actions[operator] - AXIOM], MAX_DISTANCE)
    for at in range(graph.effect_starts[operator], graph.effect_starts[operator + 1]):
        fact = graph.effects[at]
        if distance < record.distances[fact]:
            record.distances[fact] = distance
            push_entry(record.queues, 0, distance, fact)


@noinline
def compute_max_distances(record: LandmarkCut, state: I32) -> None:
    graph, queues = record.graph, record.queues
    for operator in range(graph.operator_count):
        record.unsatisfied_counts[operator] = graph.precondition_counts[operator]
        record.supporters[operator] = NO_SUPPORTER
    for fact in range(graph.fact_count):
        record.distances[fact], record.zones[fact] = INFINITE_COST, UNMARKED
        if is_fact_true(graph, state, fact):
            record.distances[fact] = 0
            push_entry(queues, 0, 0, fact)
    while queues.roots[0]:
        distance = queues.priorities[queues.roots[0]]
        fact = queues.entries[ENTRY_SIZE * queues.roots[0] + STATE]
        remove_minimum(queues, 0)
        if distance == record.distances[fact]:
            for at in range(graph.consumer_starts[fact], graph.consumer_starts[fact + 1]):
                operator = graph.consumers[at]
                record.unsatisfied_counts[operator] -= 1
                if not record.unsatisfied_counts[operator]:
                    record.supporters[operator] = fact
                    relax_effects(record, operator, distance)


@noinline
def mark_goal_zone(record: LandmarkCut) -> None:
    """Mark the facts from which supporters reach the goal at no cost."""
    graph, depth = record.graph, 1
    record.stack[0], record.zones[GOAL_FACT] = GOAL_FACT, GOAL_ZONE
    while depth:
        depth -= 1
        fact = record.stack[depth]
        for at in range(graph.achiever_starts[fact], graph.achiever_starts[fact + 1]):
            operator = graph.achievers[at]
            supporter = record.supporters[operator]
            is_free = not record.costs[graph.actions[operator] - AXIOM]
            if is_free and supporter != NO_SUPPORTER and record.zones[supporter] == UNMARKED:
                record.stack[depth], record.zones[supporter] = supporter, GOAL_ZONE
                depth += 1


@noinline
def list_cut(record: LandmarkCut, state: I32) -> int:
    """List the actions that enter the goal zone from the state's side. Return their number."""
    graph, depth, length, stamp = record.graph, 0, 0, record.stamp + 1
    record.stamp = stamp
    for fact in range(graph.fact_count):
        if is_fact_true(graph, state, fact):
            record.stack[depth], record.zones[fact] = fact, BEFORE_GOAL_ZONE
            depth += 1
    while depth:
        depth -= 1
        fact = record.stack[depth]
        for position in range(graph.consumer_starts[fact], graph.consumer_starts[fact + 1]):
            operator = graph.consumers[position]
            if record.supporters[operator] != fact:
                continue
            action = graph.actions[operator] - AXIOM
            for at in range(graph.effect_starts[operator], graph.effect_starts[operator + 1]):
                effect = graph.effects[at]
                if record.zones[effect] == UNMARKED:
                    record.stack[depth], record.zones[effect] = effect, BEFORE_GOAL_ZONE
                    depth += 1
                elif record.zones[effect] == GOAL_ZONE and record.cut_stamps[action] != stamp:
                    record.cut_stamps[action], record.cut[length] = stamp, action
                    length += 1
    return length


def estimate_cost(record: LandmarkCut, state: I32, work: I64) -> int:
    """Return a lower bound on the cost to the goal, or INFINITE_COST. Once `work[0]` is above
    `max_work`, use only the cuts so far."""
    graph, total, max_work = record.graph, 0, record.max_work
    if work[0] > max_work:
        return 0
    for action in range(graph.action_count):
        record.costs[action - AXIOM] = graph.action_costs[action]
    while 1:
        compute_max_distances(record, state)
        work[0] += graph.size
        distance = record.distances[GOAL_FACT]
        if not distance or distance >= MAX_DISTANCE or work[0] > max_work:
            break
        mark_goal_zone(record)
        length, cost = list_cut(record, state), INFINITE_COST
        for at in range(length):
            cost = min(cost, record.costs[record.cut[at]])
        for at in range(length):
            record.costs[record.cut[at]] -= cost
        total += cost
    return distance if distance == INFINITE_COST else min(total + distance, MAX_DISTANCE)
