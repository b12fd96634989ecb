"""The memory layout of a state, one array of 32-bit integers, and its native accessors.

A state holds a header, a block for each class, a row for each object, and a grid for each class
with a position. An object is identified by the index of its row. A grid is a spatial hash table:
coordinates are taken modulo a power of two, and each cell heads a doubly linked list of rows.
"""

from __future__ import annotations

from doo.dsl.support.limits import STEP_WORK
from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32

# The header: the initial bounding box, the query log of `guess_answer`, and WORK, the number of
# objects that this step has visited after the first of each grid cell.
LEFT, RIGHT, BOTTOM, TOP, GUESS_COUNT, CHOICES, WORK = range(7)
GUESSES, GUESS_SIZE, MAX_GUESSES = 7, 4, 10
BLOCKS = GUESSES + GUESS_SIZE * MAX_GUESSES

# A class's block. HIDDEN counts the objects that a projection omits. CONFINED is 1 if they stay
# inside the bounding box.
FIRST, END, STRIDE, GRID, X_MASK, Y_MASK, Y_SHIFT, HIDDEN, CONFINED, BLOCK_SIZE = range(10)

# An object's row. BACK_LINK is the index of the grid cell or NEXT field that points to it.
# Attributes other than the position start at OTHERS.
NEXT, BACK_LINK, X, Y, OTHERS = range(5)

ANONYMOUS_QUERY = -1  # a query id that `guess_answer` never matches with an earlier query


@alwaysinline
def get_cell_index(state: I32, block: int, x: int, y: int) -> int:
    row = (y & state[block + Y_MASK]) << state[block + Y_SHIFT]
    return state[block + GRID] + row + (x & state[block + X_MASK])


@alwaysinline
def add_work(state: I32, amount: int) -> int:
    """False once WORK exceeds STEP_WORK. Lookups then return early, with invalid results."""
    state[WORK] = min(state[WORK] + amount, STEP_WORK + 1)
    return state[WORK] <= STEP_WORK


@alwaysinline
def exceeds_work_limit(state: I32) -> int:
    return state[WORK] > STEP_WORK


@alwaysinline
def count_rows(state: I32, block: int) -> int:
    return (state[block + END] - state[block + FIRST]) // state[block + STRIDE]


@alwaysinline
def set_attribute(state: I32, block: int, row: int, offset: int, value: int) -> None:
    """Set the attribute at `offset` of `row`, and update the grid if it is a coordinate."""
    if offset >= OTHERS or not state[block + X_MASK] | state[block + Y_MASK]:
        state[row + offset] = value
        return
    link_row(state, state[row + BACK_LINK], state[row + NEXT])
    state[row + offset] = value
    insert_into_grid(state, block, row)


@alwaysinline
def insert_into_grid(state: I32, block: int, row: int) -> None:
    link_index = get_cell_index(state, block, state[row + X], state[row + Y])
    link_row(state, row + NEXT, state[link_index])
    link_row(state, link_index, row)


@alwaysinline
def link_row(state: I32, link_index: int, row: int) -> None:
    state[link_index] = row
    if row:
        state[row + BACK_LINK] = link_index


@noinline
def guess_answer(state: I32, query: int, x: int, y: int, subject: int) -> int:
    """Answer a query on hidden objects with the next bit of CHOICES, or its logged answer."""
    query_count = state[GUESS_COUNT]
    if query_count >= MAX_GUESSES:
        state[GUESS_COUNT] = MAX_GUESSES + 1
        return 0
    if query != ANONYMOUS_QUERY:
        for index in range(query_count):
            entry = state[GUESSES + GUESS_SIZE * index :]
            if entry[0] == query and entry[1] == x and entry[2] == y and entry[3] == subject:
                return state[CHOICES] >> index & 1
    entry = state[GUESSES + GUESS_SIZE * query_count :]
    entry[0], entry[1], entry[2], entry[3] = query, x, y, subject
    state[GUESS_COUNT] = query_count + 1
    return state[CHOICES] >> query_count & 1


@alwaysinline
def is_inside_bounds(state: I32, x: int, y: int) -> int:
    return state[LEFT] <= x <= state[RIGHT] and state[BOTTOM] <= y <= state[TOP]


@noinline
def guess_at(state: I32, block: int, query: int, x: int, y: int, subject: int) -> int:
    if (state[block + CONFINED] and not is_inside_bounds(state, x, y)) or max(abs(x), abs(y)) >> 31:
        return 0
    return guess_answer(state, query, x, y, subject)


@noinline
def guess_count(state: I32, block: int) -> int:
    count = 0
    while count < state[block + HIDDEN] and guess_answer(state, ANONYMOUS_QUERY, 0, 0, 0):
        count += 1
    return count


def advance_choices(state: I32) -> int:
    """Advance CHOICES to the next assignment of the logged queries. False after the last."""
    index = min(state[GUESS_COUNT], MAX_GUESSES) - 1
    while index >= 0 and state[CHOICES] >> index & 1:
        index -= 1
    state[GUESS_COUNT] = 0
    state[CHOICES] = 0 if index < 0 else state[CHOICES] & ((1 << index) - 1) | 1 << index
    return index >= 0
