"""Any number of priority queues of state indexes, as pairing heaps in one pool of entries."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record

STATE, CHILD, SIBLING, ENTRY_SIZE = range(4)


class PriorityQueues(Record):
    roots: I32  # for each queue, its minimum entry, or 0 if it is empty
    priorities: I64
    entries: I32
    count: int  # of entries ever allocated; entry 0 is not used
    capacity: int
    free_entry: int


@alwaysinline
def merge_heaps(queues: PriorityQueues, first: int, second: int) -> int:
    if not first or not second:
        return first | second
    if queues.priorities[second] < queues.priorities[first]:
        first, second = second, first
    queues.entries[ENTRY_SIZE * second + SIBLING] = queues.entries[ENTRY_SIZE * first + CHILD]
    queues.entries[ENTRY_SIZE * first + CHILD] = second
    return first


@noinline
def push_entry(queues: PriorityQueues, queue: int, priority: int, state_index: int) -> None:
    entry = queues.free_entry
    if entry:
        queues.free_entry = queues.entries[ENTRY_SIZE * entry + SIBLING]
    else:
        queues.count += 1
        entry = queues.count
    queues.priorities[entry] = priority
    fields = queues.entries[ENTRY_SIZE * entry :]
    fields[STATE], fields[CHILD] = state_index, 0
    queues.roots[queue] = merge_heaps(queues, entry, queues.roots[queue])


@noinline
def remove_minimum(queues: PriorityQueues, queue: int) -> None:
    """Merge the root's children in pairs, and then the pairs in reverse order."""
    root, entries, pairs = queues.roots[queue], queues.entries, 0
    child = entries[ENTRY_SIZE * root + CHILD]
    entries[ENTRY_SIZE * root + SIBLING], queues.free_entry = queues.free_entry, root
    while child:
        partner = entries[ENTRY_SIZE * child + SIBLING]
        remaining = entries[ENTRY_SIZE * partner + SIBLING] if partner else 0
        merged = merge_heaps(queues, child, partner)
        entries[ENTRY_SIZE * merged + SIBLING], pairs, child = pairs, merged, remaining
    root = 0
    while pairs:
        remaining = entries[ENTRY_SIZE * pairs + SIBLING]
        root, pairs = merge_heaps(queues, root, pairs), remaining
    queues.roots[queue] = root
