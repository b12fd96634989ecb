"""Causal landmarks (Zhu and Givan 2003): the facts that every relaxed plan needs.

So the subgoals of one relaxed plan are the only candidates. They are tested 64 at a time.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I64, U8
from doo.interpreter.planning.relational.graph_native import GOAL_FACT, RelaxedGraph
from doo.interpreter.planning.relational.relaxed_plan_native import RelaxedPlanner

# Kinds of fact. The first two are not landmarks.
INITIALLY_FALSE, INITIALLY_TRUE, LANDMARK = range(3)


@alwaysinline
def intersect_achievers(graph: RelaxedGraph, labels: I64, fact: int) -> int:
    """Return the set of candidates that every achiever of `fact` needs."""
    label = -1
    for position in range(graph.achiever_starts[fact], graph.achiever_starts[fact + 1]):
        operator, union = graph.achievers[position], 0
        for at in range(
            graph.precondition_starts[operator], graph.precondition_starts[operator + 1]
        ):
            union |= labels[graph.preconditions[at]]
        label &= union
        if not label:
            break
    return label


@alwaysinline
def propagate_labels(planner: RelaxedPlanner, labels: I64, bits: I64) -> None:
    """Compute the greatest fixpoint. A fact's label is the candidates that it needs, and itself."""
    for fact in range(planner.graph.fact_count):
        labels[fact] = -1
    has_changed = 1
    while has_changed:
        has_changed = 0
        for position in range(planner.queue_length):
            fact = planner.queue[position]
            label = bits[fact]
            if position >= planner.true_count:
                label |= intersect_achievers(planner.graph, labels, fact)
            has_changed |= label != labels[fact]
            labels[fact] = label


def classify_facts(
    planner: RelaxedPlanner, candidate_count: int, kinds: U8, labels: I64, bits: I64
) -> None:
    """`planner` has explored every fact and extracted a plan. `bits` is zeroed scratch space."""
    for fact in range(planner.graph.fact_count):
        kinds[fact] = INITIALLY_FALSE if planner.difficulties[fact] else INITIALLY_TRUE
    for start in range(0, candidate_count, 64):
        end = min(start + 64, candidate_count)
        for at in range(start, end):
            bits[planner.subgoals[at]] = 1 << at - start
        propagate_labels(planner, labels, bits)
        for at in range(start, end):
            fact = planner.subgoals[at]
            if labels[GOAL_FACT] & bits[fact]:
                kinds[fact] = LANDMARK
            bits[fact] = 0
