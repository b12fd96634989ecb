"""Samples an initial state by running a script that `initial_states.py` compiles.

The distribution equals that of `Problem.sample_objects`. The code uses the blocks in the state's
header, which may point at rows and grids anywhere in the array.
"""

from __future__ import annotations

from doo.dsl.ir.maps import COORDINATE_INFINITY
from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.compiler.state_native import (
    BLOCK_SIZE,
    BLOCKS,
    END,
    FIRST,
    NEXT,
    OTHERS,
    STRIDE,
    X,
    Y,
    get_cell_index,
    insert_into_grid,
)

# The instructions, and the words that follow each:
#   JUMP   target
#   CHOOSE count, a target for each option
#   AREA   a map's width and height; left, right, bottom and top of the objects that come with it
#   CLEAR  block
#   SHARE  block, the block of some shared rows
#   ADD    block, count, the slots from X on of each row
#   DRAW   distribution, whether the class has a position
#   PLACE  a placement
STOP, JUMP, CHOOSE, AREA, CLEAR, SHARE, ADD, DRAW, PLACE = range(9)

# A distribution is a block, then for each slot from X on: the value count, the lowest value, and
# the offset of the value list, or 0 for a range.
VALUES, LOWEST, LISTED, SLOT_SIZE = range(4)

# A placement holds its region and the offsets of three length-prefixed lists: the blocks whose
# squares are candidates, the (count, distribution) of each batch, and the (block, values from
# OTHERS on) of each kind of edge object.
REGION, SOURCES, BATCHES, EDGES = range(4)
NOWHERE, ANYWHERE, EMPTY = range(3)

NO_SQUARE = -(1 << 31)  # the x and y of an object off the grid, which is on no square

MAX_INT64 = (1 << 63) - 1


class InitialStateSampler(Record):
    script: I64
    start: int
    class_count: int
    rng_state: int  # of SplitMix64
    block_ends: I32  # for each block, where its rows ended when the placement began
    # The largest map so far, and the bounding box of the objects so far.
    width: int
    height: int
    left: int
    right: int
    bottom: int
    top: int
    # The area of the current placement, and the last candidate square.
    first_x: int
    first_y: int
    column_count: int
    x: int
    y: int


@alwaysinline
def mix_bits(bits: int) -> int:
    """The output function of SplitMix64. The masks make each shift an unsigned one."""
    bits = (bits ^ (bits >> 30) & 0x3FFFFFFFF) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27) & 0x1FFFFFFFFF) * 0x94D049BB133111EB
    return bits ^ (bits >> 31) & 0x1FFFFFFFF


@noinline
def sample_index(sampler: InitialStateSampler, count: int) -> int:
    """A uniform integer in 0..count - 1, by rejection sampling to avoid modulo bias."""
    while True:
        sampler.rng_state += 0x9E3779B97F4A7C15
        bits = mix_bits(sampler.rng_state) & MAX_INT64
        choice = bits % count
        if bits - choice <= MAX_INT64 - count + 1:
            return choice


@noinline
def sample_initial_state(sampler: InitialStateSampler, state: I32) -> int:
    """Returns 0, or the script offset of a placement with too few free squares."""
    script, offset = sampler.script, sampler.start
    sampler.width, sampler.height = 0, 0
    sampler.left, sampler.right = COORDINATE_INFINITY, -COORDINATE_INFINITY
    sampler.bottom, sampler.top = COORDINATE_INFINITY, -COORDINATE_INFINITY
    while script[offset] != STOP:
        instruction, first, second = script[offset], script[offset + 1], script[offset + 2]
        if instruction == JUMP:
            offset = first
        elif instruction == CHOOSE:
            offset = script[offset + 2 + sample_index(sampler, first)]
        elif instruction == AREA:
            sampler.width, sampler.height = max(sampler.width, first), max(sampler.height, second)
            expand_box(
                sampler,
                script[offset + 3],
                script[offset + 4],
                script[offset + 5],
                script[offset + 6],
            )
            offset += 7
        elif instruction == CLEAR:
            clear_block(state, first)
            offset += 2
        elif instruction == SHARE:
            for field in range(BLOCK_SIZE):
                state[first + field] = state[second + field]
            offset += 3
        elif instruction == ADD:
            offset += 3 + add_rows(state, first, second, script[offset + 3 :])
        elif instruction == DRAW:
            row = sample_values(sampler, state, first)
            if second:
                expand_box(sampler, state[row + X], state[row + X], state[row + Y], state[row + Y])
            append_row(state, script[first])
            offset += 3
        elif place_objects(sampler, state, script[first:]):
            offset += 2
        else:
            return first
    return 0


def expand_box(sampler: InitialStateSampler, left: int, right: int, bottom: int, top: int) -> None:
    sampler.left, sampler.right = min(sampler.left, left), max(sampler.right, right)
    sampler.bottom, sampler.top = min(sampler.bottom, bottom), max(sampler.top, top)


def clear_block(state: I32, block: int) -> None:
    for row in range(state[block + FIRST], state[block + END], state[block + STRIDE]):
        state[get_cell_index(state, block, state[row + X], state[row + Y])] = 0
    state[block + END] = state[block + FIRST]


def append_row(state: I32, block: int) -> None:
    """Make the row at a block's end one of its objects."""
    row = state[block + END]
    insert_into_grid(state, block, row)
    state[block + END] = row + state[block + STRIDE]


def add_rows(state: I32, block: int, count: int, values: I64) -> int:
    slots = state[block + STRIDE] - X
    for first in range(0, count * slots, slots):
        for slot in range(slots):
            state[state[block + END] + X + slot] = values[first + slot]
        append_row(state, block)
    return count * slots


@noinline
def sample_values(sampler: InitialStateSampler, state: I32, distribution: int) -> int:
    """Fill the row at the end of the distribution's block, and return its offset."""
    block = sampler.script[distribution]
    row, slot = state[block + END], sampler.script[distribution + 1 :]
    for offset in range(X, state[block + STRIDE]):
        index = sample_index(sampler, slot[VALUES]) if slot[VALUES] > 1 else 0
        list_offset = slot[LISTED]
        state[row + offset] = (
            sampler.script[list_offset + index] if list_offset else slot[LOWEST] + index
        )
        slot = slot[SLOT_SIZE:]
    return row


def place_objects(sampler: InitialStateSampler, state: I32, placement: I64) -> int:
    """Put objects on distinct squares. Returns 0 if there are too few.

    A candidate indexes an object of a source or a square of the area, and each free square has
    exactly one valid candidate. The cost of rejection sampling is independent of the map's size.
    """
    for block in range(BLOCKS, BLOCKS + BLOCK_SIZE * (sampler.class_count + 1), BLOCK_SIZE):
        sampler.block_ends[block] = state[block + END]
    sources, batches = sampler.script[placement[SOURCES] :], sampler.script[placement[BATCHES] :]
    candidate_count = set_placement_area(sampler) if placement[REGION] != NOWHERE else 0
    for index in range(1, sources[0] + 1):
        candidate_count += count_prior_objects(sampler, state, sources[index])
    for index in range(1, 2 * batches[0], 2):
        for _ in range(batches[index]):
            if not find_square(sampler, state, placement, candidate_count):
                return 0
            row = sample_values(sampler, state, batches[index + 1])
            state[row + X], state[row + Y] = sampler.x, sampler.y
            expand_box(sampler, sampler.x, sampler.x, sampler.y, sampler.y)
            append_row(state, sampler.script[batches[index + 1]])
    return 1


def set_placement_area(sampler: InitialStateSampler) -> int:
    """Select the map or, with none, the objects' bounding box. Returns its square count."""
    if sampler.width:
        sampler.first_x, sampler.first_y, sampler.column_count = 1, 1, sampler.width
        return sampler.width * sampler.height
    sampler.first_x, sampler.first_y = sampler.left, sampler.bottom
    sampler.column_count = max(0, sampler.right - sampler.left + 1)
    return sampler.column_count * (sampler.top - sampler.bottom + 1)


def count_prior_objects(sampler: InitialStateSampler, state: I32, block: int) -> int:
    return (sampler.block_ends[block] - state[block + FIRST]) // state[block + STRIDE]


def find_square(
    sampler: InitialStateSampler, state: I32, placement: I64, candidate_count: int
) -> int:
    while True:
        for _ in range(candidate_count):
            if is_valid_candidate(
                sampler, state, placement, sample_index(sampler, candidate_count)
            ):
                return 1
        candidate = 0
        while candidate < candidate_count and not is_valid_candidate(
            sampler, state, placement, candidate
        ):
            candidate += 1
        if candidate == candidate_count:
            return 0


@noinline
def is_valid_candidate(
    sampler: InitialStateSampler, state: I32, placement: I64, candidate: int
) -> int:
    """Select the square of `candidate`. Only a square's first candidate is valid."""
    sources, row = sampler.script[placement[SOURCES] :], 0
    for index in range(1, sources[0] + 1):
        block = sources[index]
        if candidate < count_prior_objects(sampler, state, block):
            row = state[block + FIRST] + candidate * state[block + STRIDE]
            break
        candidate -= count_prior_objects(sampler, state, block)
    if row:
        sampler.x, sampler.y = state[row + X], state[row + Y]
    else:
        sampler.x = sampler.first_x + candidate % sampler.column_count
        sampler.y = sampler.first_y + candidate // sampler.column_count
    if find_first_source_row(sampler, state, sources) != row:
        return 0
    must_be_empty = placement[REGION] == EMPTY and not row
    return not is_square_occupied(sampler, state, sampler.script[placement[EDGES] :], must_be_empty)


def find_first_source_row(sampler: InitialStateSampler, state: I32, sources: I64) -> int:
    for index in range(1, sources[0] + 1):
        block = sources[index]
        first, row = (
            sampler.block_ends[block],
            state[get_cell_index(state, block, sampler.x, sampler.y)],
        )
        while row:
            if state[row + X] == sampler.x and state[row + Y] == sampler.y:
                first = min(first, row)
            row = state[row + NEXT]
        if first < sampler.block_ends[block]:
            return first
    return 0


def is_square_occupied(
    sampler: InitialStateSampler, state: I32, edges: I64, include_prior: int
) -> int:
    """Whether the square holds an object of this placement or, if `include_prior`, any."""
    for block in range(BLOCKS, BLOCKS + BLOCK_SIZE * sampler.class_count, BLOCK_SIZE):
        if not include_prior and state[block + END] == sampler.block_ends[block]:
            continue
        row = state[get_cell_index(state, block, sampler.x, sampler.y)]
        while row:
            is_on_square = state[row + X] == sampler.x and state[row + Y] == sampler.y
            if is_on_square and row >= sampler.block_ends[block]:
                return 1
            if (
                is_on_square
                and include_prior
                and not is_edge_object(sampler, state, edges, block, row)
            ):
                return 1
            row = state[row + NEXT]
    return 0


def is_edge_object(
    sampler: InitialStateSampler, state: I32, edges: I64, block: int, row: int
) -> int:
    for index in range(1, 2 * edges[0], 2):
        if edges[index] == block:
            values, difference = sampler.script[edges[index + 1] :], 0
            for offset in range(OTHERS, state[block + STRIDE]):
                difference |= state[row + offset] ^ values[offset - OTHERS]
            if not difference:
                return 1
    return 0
