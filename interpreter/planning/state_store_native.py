"""Packed states, and the hash set that holds them.

A key is a few 64-bit words with a bit field for each value that can change. Interchangeable
objects are sorted within it, so states that differ only by a permutation of them are equal.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record, call
from doo.interpreter.compiler.state_native import set_attribute
from doo.interpreter.simulation.step_native import CHANGE_SIZE, FIRST_SEARCH_RESULT, StepContext

# A field. GROUP is where its object's group starts in `groups`, or 0 if it is in none.
BLOCK, ROW, OFFSET, WORD, SHIFT, MASK, LOW, GROUP, FIELD_SIZE = range(9)
# A group is its size and its members' mask, then a word and a shift for each member.
MEMBERS, MAX_INSERTION_SORT_SIZE = 2, 24
# A stored state: the cost to reach it, the step that led to it, and its key.
COST, LINK, KEY = range(3)
# A link holds the parent, the action, and two bits of flags.
PARENT_SHIFT, ACTION_SHIFT, ACTION_MASK, FLAGS = 32, 2, 2**30 - 1, 3
CLOSED = 1  # the flag of an expanded state, in a best-first search
INDEX_MASK = 2**32 - 1

DONE, PAUSED, FULL, FIELD_OVERFLOW, ABORTED = range(FIRST_SEARCH_RESULT, FIRST_SEARCH_RESULT + 5)

WORK_PER_EXPANSION = 512  # nodes and edges of a relaxation that take as long as one expansion
MAX_SLICE_WORK = 5_000_000  # objects visited on shared squares


class StateStore(Record):
    context: StepContext
    fields: I64
    fields_end: int
    field_at: I32  # the field of each slot of the unpacked state
    groups: I64
    words: int  # in a key
    key: I64  # scratch: `key_count` keys
    key_count: int
    stored: I64
    count: int
    capacity: int
    slots: I64  # the high half of a hash, and a state's index plus 1
    slot_mask: int
    cursor: int  # the next state to expand, in a breadth-first search
    max_expansions: int  # states that a search may expand before it pauses
    expanded: int
    overflow_field: int
    overflow_value: int
    candidates: I32  # the actions to try in the loaded state
    candidate_count: int
    # In a relational domain, a function of this store, `action_index` and a key, which loads it.
    list_candidates: int
    action_index: Record
    is_loaded: int  # whether the state is still the one that `action_index` loaded last


@alwaysinline
def should_pause(states: StateStore) -> int:
    """Return to the caller, so that it can check `time_limit` and SIGINT."""
    return states.expanded >= states.max_expansions or states.context.work > MAX_SLICE_WORK


@alwaysinline
def get_node(states: StateStore, index: int) -> I64:
    return states.stored[index * (states.words + KEY) :]


def load_state(states: StateStore, index: int) -> None:
    if states.list_candidates:
        call(states.list_candidates, states, states.action_index, get_node(states, index)[KEY:])
    else:
        load_key(states, get_node(states, index)[KEY:], states.fields_end)


def load_key(states: StateStore, key: I64, fields_end: int) -> None:
    """Unpack the fields before `fields_end` into `states.context.state`."""
    state = states.context.state
    for at in range(0, fields_end, FIELD_SIZE):
        field = states.fields[at:]
        value = (key[field[WORD]] >> field[SHIFT] & field[MASK]) + field[LOW]
        if state[field[ROW] + field[OFFSET]] != value:
            set_attribute(state, field[BLOCK], field[ROW], field[OFFSET], value)


@alwaysinline
def set_bits(key: I64, word: int, shift: int, mask: int, bits: int) -> None:
    key[word] = key[word] & ~(mask << shift) | bits << shift


@noinline
def sort_group(group: I64, key: I64) -> None:
    """Shell's sort, which for a few members is insertion sort."""
    if group[0] > MAX_INSERTION_SORT_SIZE:
        gap = group[0] // 3
        while gap > 1:
            sort_with_gap(group, key, 2 * gap)
            gap = gap * 5 // 11
    sort_with_gap(group, key, 2)


@alwaysinline
def sort_with_gap(group: I64, key: I64, gap: int) -> None:
    mask, members = group[1], group[MEMBERS:]
    for end in range(gap, 2 * group[0], 2):
        code, at = key[members[end]] >> members[end + 1] & mask, end
        while at >= gap:
            previous = key[members[at - gap]] >> members[at - gap + 1] & mask
            if previous <= code:
                break
            set_bits(key, members[at], members[at + 1], mask, previous)
            at -= gap
        if at != end:
            set_bits(key, members[at], members[at + 1], mask, code)


@alwaysinline
def pack_value(states: StateStore, key: I64, at: int, value: int) -> int:
    field = states.fields[at:]
    if (value - field[LOW]) & ~field[MASK]:
        states.overflow_field, states.overflow_value = at, value
        return FIELD_OVERFLOW
    set_bits(key, field[WORD], field[SHIFT], field[MASK], value - field[LOW])
    return 0


@alwaysinline
def pack_successor(states: StateStore, parent: I64, key: I64) -> int:
    """Pack the changes that `predict_changes` listed. FIELD_OVERFLOW if a value does not fit."""
    context, unsorted = states.context, 0
    key[0] = parent[0]
    for word in range(1, states.words):
        key[word] = parent[word]
    for at in range(0, context.change_length, CHANGE_SIZE):
        change = context.changes[at:]
        field = states.field_at[change[1] + change[2]]
        if pack_value(states, key, field, change[3]):
            return FIELD_OVERFLOW
        group = states.fields[field + GROUP]
        if group:
            unsorted = group if unsorted == 0 or unsorted == group else -1
    if unsorted > 0:
        sort_group(states.groups[unsorted:], key)
    elif unsorted:
        sort_groups(states, key)
    return 0


@noinline
def sort_groups(states: StateStore, key: I64) -> None:
    at = 1
    while states.groups[at]:
        sort_group(states.groups[at:], key)
        at += MEMBERS + 2 * states.groups[at]


@alwaysinline
def hash_key(states: StateStore, key: I64) -> int:
    mixed = key[0] * 0x9E3779B97F4A7C15
    for word in range(1, states.words):
        mixed = (mixed ^ mixed >> 29 ^ key[word]) * 0x9E3779B97F4A7C15
    return (mixed ^ mixed >> 32 & INDEX_MASK) * 0xD6E8FEB86659FD93 & ~INDEX_MASK


@alwaysinline
def get_home_slot(states: StateStore, hashed: int) -> int:
    return hashed >> 32 & states.slot_mask


@alwaysinline
def find_slot(states: StateStore, key: I64, hashed: int) -> int:
    """The slot that holds a key, or the empty one where it belongs."""
    slot = get_home_slot(states, hashed)
    while states.slots[slot]:
        if states.slots[slot] & ~INDEX_MASK == hashed:
            other, word = get_node(states, get_slot_state(states, slot))[KEY:], 0
            while word < states.words and other[word] == key[word]:
                word += 1
            if word == states.words:
                break
        slot = slot + 1 & states.slot_mask
    return slot


@alwaysinline
def get_slot_state(states: StateStore, slot: int) -> int:
    """The state in a slot, or -1."""
    return (states.slots[slot] & INDEX_MASK) - 1


@alwaysinline
def store_key(states: StateStore, slot: int, key: I64, hashed: int) -> int:
    index = states.count
    node = get_node(states, index)
    for word in range(states.words):
        node[KEY + word] = key[word]
    states.slots[slot], states.count = hashed | index + 1, index + 1
    return index


@alwaysinline
def set_link(node: I64, cost: int, parent: int, action: int, flags: int) -> None:
    node[COST], node[LINK] = cost, parent << PARENT_SHIFT | action << ACTION_SHIFT | flags


def intern_state(states: StateStore, cost: int, parent: int, action: int, flags: int) -> int:
    """The index of the state in `states.key`, which is stored with this link if it is new."""
    hashed = hash_key(states, states.key)
    slot = find_slot(states, states.key, hashed)
    if not states.slots[slot]:
        set_link(
            get_node(states, store_key(states, slot, states.key, hashed)),
            cost,
            parent,
            action,
            flags,
        )
    return get_slot_state(states, slot)


def add_start(states: StateStore, flags: int) -> int:
    """Store `states.context.state`, with no parent."""
    for at in range(0, states.fields_end, FIELD_SIZE):
        field = states.fields[at:]
        if pack_value(states, states.key, at, states.context.state[field[ROW] + field[OFFSET]]):
            return FIELD_OVERFLOW
    sort_groups(states, states.key)
    intern_state(states, 0, states.count, 0, flags)
    return DONE


def rehash_slots(states: StateStore, old: I64, length: int) -> None:
    for at in range(length):
        if old[at]:
            slot = get_home_slot(states, old[at])
            while states.slots[slot]:
                slot = slot + 1 & states.slot_mask
            states.slots[slot] = old[at]
