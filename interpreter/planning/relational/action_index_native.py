"""Unpacks a relational state, and lists the actions that may be applicable in it.

Both iterate over set bits: those that differ from the last key, and those of the key itself.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.compiler.state_native import set_attribute
from doo.interpreter.planning.relational.graph_native import RelaxedGraph, is_fact_true
from doo.interpreter.planning.state_store_native import (
    BLOCK,
    FIELD_SIZE,
    LOW,
    MASK,
    OFFSET,
    ROW,
    SHIFT,
    WORD,
    StateStore,
)

KEY_MASK = 2**63 - 1
BIT_MODULUS = 67  # the 63 powers of two in a word have distinct remainders


class ActionIndex(Record):
    graph: RelaxedGraph
    loaded_key: I64
    field_of_bit: I32  # by `word * BIT_MODULUS + 2**bit % BIT_MODULUS`
    # Each of the graph's applicability operators is in one linked list: that of a fact of its
    # precondition, or that of fact 0. Links are operators plus 1.
    first_watcher: I32  # by fact
    next_watcher: I32  # by operator
    first_fact: I32  # by field: the linked list of its watched facts
    next_fact: I32
    stamps: I64  # by action: the last `stamp` at which it was listed
    stamp: int


@alwaysinline
def find_lowest_field(index: ActionIndex, word: int, bits: int) -> int:
    return index.field_of_bit[word * BIT_MODULUS + (bits & -bits) % BIT_MODULUS]


@noinline
def load_difference(states: StateStore, index: ActionIndex, key: I64) -> None:
    state = states.context.state
    for word in range(states.words):
        bits = key[word] ^ index.loaded_key[word] if states.is_loaded else KEY_MASK
        index.loaded_key[word] = key[word]
        while bits:
            at = find_lowest_field(index, word, bits)
            if at < 0:  # the unused bits at the end of the word
                break
            field = states.fields[at:]
            value = (key[word] >> field[SHIFT] & field[MASK]) + field[LOW]
            set_attribute(state, field[BLOCK], field[ROW], field[OFFSET], value)
            bits &= ~(field[MASK] << field[SHIFT])
    states.is_loaded = 1


@alwaysinline
def add_watchers(states: StateStore, index: ActionIndex, fact: int) -> None:
    graph, link = index.graph, index.first_watcher[fact]
    while link:
        at, end = graph.precondition_starts[link - 1], graph.precondition_starts[link]
        while at < end:
            other = graph.preconditions[at]
            if graph.slots[other] and not is_fact_true(graph, states.context.state, other):
                break
            at += 1
        action = graph.actions[link - 1]
        if at == end and index.stamps[action] != index.stamp:
            index.stamps[action] = index.stamp
            states.candidates[states.candidate_count] = action
            states.candidate_count += 1
        link = index.next_watcher[link - 1]


@noinline
def list_candidates(states: StateStore, index: ActionIndex, key: I64) -> None:
    """Load `key`, and set `states.candidates` to a superset of its applicable actions."""
    load_difference(states, index, key)
    states.candidate_count, index.stamp = 0, index.stamp + 1
    add_watchers(states, index, 0)
    for word in range(states.words):
        bits = key[word]
        while bits:
            at = find_lowest_field(index, word, bits)
            fact = index.first_fact[at // FIELD_SIZE]
            while fact:
                if is_fact_true(index.graph, states.context.state, fact):
                    add_watchers(states, index, fact)
                fact = index.next_fact[fact]
            bits &= ~(states.fields[at + MASK] << states.fields[at + SHIFT])


def build_index(states: StateStore, index: ActionIndex) -> None:
    """An operator watches the fact with the fewest consumers, among those that set a bit."""
    graph = index.graph
    for at in range(states.words * BIT_MODULUS):
        index.field_of_bit[at] = -1
    for at in range(0, states.fields_end, FIELD_SIZE):
        field = states.fields[at:]
        bits = field[MASK] << field[SHIFT]
        while bits:
            index.field_of_bit[field[WORD] * BIT_MODULUS + (bits & -bits) % BIT_MODULUS] = at
            bits &= bits - 1
    for operator in range(graph.applicability_count - 1, -1, -1):
        best, best_count = 0, graph.operator_count + 1
        for at in range(
            graph.precondition_starts[operator], graph.precondition_starts[operator + 1]
        ):
            fact = graph.preconditions[at]
            count = graph.consumer_starts[fact + 1] - graph.consumer_starts[fact]
            if graph.slots[fact] > 0 and count < best_count:
                field = states.fields[states.field_at[graph.slots[fact]] :]
                if 0 < graph.values[fact] - field[LOW] <= field[MASK]:
                    best, best_count = fact, count
        if best and not index.first_watcher[best]:
            number = states.field_at[graph.slots[best]] // FIELD_SIZE
            index.next_fact[best], index.first_fact[number] = index.first_fact[number], best
        index.next_watcher[operator] = index.first_watcher[best]
        index.first_watcher[best] = operator + 1
