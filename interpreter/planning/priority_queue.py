"""Allocates the arrays of `priority_queue_native`."""

from doo.interpreter.compiler.memory import allocate_zeros, grow_array
from doo.interpreter.planning.priority_queue_native import ENTRY_SIZE, PriorityQueues

ENTRY_BYTES = 8 + 4 * ENTRY_SIZE


def create_queues(queue_count: int) -> PriorityQueues:
    return PriorityQueues(
        roots=allocate_zeros("i", queue_count),
        priorities=allocate_zeros("q", 0),
        entries=allocate_zeros("i", 0),
    )


def grow_queues(queues: PriorityQueues, capacity: int) -> None:
    queues.capacity = max(capacity, queues.capacity)
    queues.priorities = grow_array(queues.priorities, queues.capacity + 1)
    queues.entries = grow_array(queues.entries, ENTRY_SIZE * (queues.capacity + 1))
