"""The part of a state's layout that only relational domains have, and its native accessors.

After the class blocks come a second header, the id range of each class, a descriptor for each
relation, and a table from ids to rows. The atoms of the relations follow the rows.
"""

from __future__ import annotations

from doo.dsl.support import limits
from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I32, call
from doo.interpreter.compiler.state_native import OTHERS

# The second header. The goal is a list of literals and a function, whose address is split at bit
# 31. GOAL_START is 0 if the problem has no goal. SCRATCH holds the ids of the atom being read.
GOAL_START, GOAL_END, GOAL_FUNCTION_LOW, GOAL_FUNCTION_HIGH, SCRATCH = range(5)
ARGUMENTS = SCRATCH + limits.ARITY
HEADER_SIZE = ARGUMENTS + limits.ARGUMENTS

LITERAL_SLOT, LITERAL_VALUE, LITERAL_IS_EQUAL, LITERAL_SIZE = range(4)
FIRST_ID, END_ID, ID_RANGE_SIZE = range(3)

# A row holds its object's id and its class's block, before the attributes.
ID, ROW_BLOCK, ATTRIBUTES = range(OTHERS, OTHERS + 3)

# A relation's descriptor, which ends with an id range for each parameter. If HASH_MASK is 0, TABLE
# holds a value for each tuple in row-major order. Otherwise it is an open-addressing hash table
# whose entries are the ids, then the value.
TABLE, HASH_MASK, DEFAULT, ARITY, DIMENSIONS = range(5)


def find_atom(state: I32, descriptor: int, ids: I32) -> int:
    """Return the slot of an atom's value or, if it has none, that of the relation's default."""
    arity, index = state[descriptor + ARITY], 0
    for position in range(arity):
        dimension = state[descriptor + DIMENSIONS + ID_RANGE_SIZE * position :]
        first, end = dimension[FIRST_ID], dimension[END_ID]
        if ids[position] < first or ids[position] >= end:
            return descriptor + DEFAULT
        index = index * (end - first) + ids[position] - first
    if not state[descriptor + HASH_MASK]:
        return state[descriptor + TABLE] + index
    entry = find_hash_entry(state, descriptor, ids)
    return entry + arity if state[entry] else descriptor + DEFAULT


def find_hash_entry(state: I32, descriptor: int, ids: I32) -> int:
    """Return the entry that holds `ids`, or the empty one where they belong."""
    arity, hashed = state[descriptor + ARITY], 0
    for position in range(arity):
        hashed = (hashed + ids[position]) * 0x9E3779B97F4A7C15 >> 32
    while True:
        entry = state[descriptor + TABLE] + (hashed & state[descriptor + HASH_MASK]) * (arity + 1)
        position = 0
        while position < arity and state[entry + position] == ids[position]:
            position += 1
        if position == arity or not state[entry]:
            return entry
        hashed += 1


def store_atoms(state: I32, descriptor: int, rows: I32, length: int) -> None:
    """Store each `(*ids, value)` of `rows`. The ids must lie within the relation's ranges."""
    arity = state[descriptor + ARITY]
    for start in range(0, length, arity + 1):
        if state[descriptor + HASH_MASK]:
            entry = find_hash_entry(state, descriptor, rows[start:])
            for position in range(arity + 1):
                state[entry + position] = rows[start + position]
        else:
            state[find_atom(state, descriptor, rows[start:])] = rows[start + arity]


@alwaysinline
def is_goal_satisfied(state: I32, header: int) -> int:
    for start in range(state[header + GOAL_START], state[header + GOAL_END], LITERAL_SIZE):
        literal = state[start:]
        if (state[literal[LITERAL_SLOT]] == literal[LITERAL_VALUE]) != literal[LITERAL_IS_EQUAL]:
            return 0
    function = state[header + GOAL_FUNCTION_HIGH] << 31 | state[header + GOAL_FUNCTION_LOW]
    return call(function, state, 0, 0) if function else 1
