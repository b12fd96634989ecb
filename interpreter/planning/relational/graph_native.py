"""The delete relaxation of a ground problem, as a bipartite graph of facts and operators.

A fact is a value of one slot of the state. An operator adds its effects once all its preconditions
are reached. It stands for some rules of a ground action or, with the action -1, for an axiom.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I32, I64, Record

TRUE_FACT, GOAL_FACT, FIRST_FACT = range(3)
AXIOM = -1
IS_DERIVED, IS_WRITTEN = range(2)  # by axioms alone; by any write to one slot
# In a column of facts: an operator that has this precondition is dropped. An effect is omitted.
UNREACHABLE = -1


class RelaxedGraph(Record):
    fact_count: int
    slots: I32  # by fact; negative for `!=`, and 0 if no slot holds the fact
    values: I32  # with no slot, IS_DERIVED or IS_WRITTEN
    contradicted_goals: I32  # by fact: the goal fact that achieving it deletes, or 0
    operator_count: int
    applicability_count: int  # the first operators: an applicable action satisfies one of them
    actions: I32  # by operator
    # Adjacency lists: those of node i are from `starts[i]` to `starts[i + 1]`.
    precondition_starts: I32
    preconditions: I32  # never empty
    effect_starts: I32
    effects: I32
    consumer_starts: I32
    consumers: I32
    achiever_starts: I32
    achievers: I32
    precondition_counts: I32
    size: int  # the number of nodes and edges
    action_count: int
    action_costs: I64  # lower bounds


@alwaysinline
def is_fact_true(graph: RelaxedGraph, state: I32, fact: int) -> int:
    slot = graph.slots[fact]
    if slot > 0:
        return state[slot] == graph.values[fact]
    return state[-slot] != graph.values[fact] if slot else fact == TRUE_FACT


def append_operators(
    graph: RelaxedGraph, columns: I32, row_count: int, precondition_count: int, effect_count: int
) -> None:
    """Add an operator for each row. The columns are the action, preconditions and effects."""
    for row in range(row_count):
        operator, is_reachable = graph.operator_count, 1
        start = graph.precondition_starts[operator]
        end = start
        for column in range(1, 1 + precondition_count):
            fact = columns[column * row_count + row]
            if fact == UNREACHABLE:
                is_reachable = 0
            elif fact != TRUE_FACT:
                graph.preconditions[end], end = fact, end + 1
        if not is_reachable:
            continue
        if end == start:
            graph.preconditions[end], end = TRUE_FACT, end + 1
        graph.precondition_starts[operator + 1] = end
        graph.precondition_counts[operator] = end - start
        end = graph.effect_starts[operator]
        for column in range(1 + precondition_count, 1 + precondition_count + effect_count):
            if columns[column * row_count + row] > TRUE_FACT:
                graph.effects[end] = columns[column * row_count + row]
                end += 1
        graph.effect_starts[operator + 1] = end
        graph.actions[operator], graph.operator_count = columns[row], operator + 1


def invert_edges(
    graph: RelaxedGraph, starts: I32, facts: I32, inverse_starts: I32, operators: I32
) -> None:
    """List by fact the edges that `starts` and `facts` list by operator."""
    for at in range(starts[graph.operator_count]):
        inverse_starts[facts[at]] += 1
    for fact in range(graph.fact_count):
        inverse_starts[fact + 1] += inverse_starts[fact]
    for operator in range(graph.operator_count - 1, -1, -1):
        for at in range(starts[operator], starts[operator + 1]):
            inverse_starts[facts[at]] -= 1
            operators[inverse_starts[facts[at]]] = operator
