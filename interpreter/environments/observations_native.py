"""Encodes observations, with a section for each class. `observations.py` lays them out.

The innermost loops run over environments and their objects, with the dispatch hoisted out.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, U8, Record, call
from doo.interpreter.compiler.state_native import BLOCK_SIZE, END, FIRST, X, Y

# A section is followed by its fields, and a list of sections by a LENGTH of 0. START and SIZE are
# in bytes. SPAN is the entry or channel count of one object. CELL and ROWS are offsets in an
# environment's region, but the CELL of a CONSTANT class is the offset of its one segment. LOSSY is
# set if different objects on one square can have equal sums.
LENGTH, STORAGE, FORM, START, SIZE, SPAN, CELL, ROWS, STRIDE, LOSSY, FIELDS = range(11)
OWN, VARIED, CONSTANT = range(3)

# Forms of section: a list of values; channels, marked on each object's square; whole channels.
VALUES, PER_SQUARE, PLANES = range(3)

# A field is a slot of the row, and its first entry or channel. An enum is one-hot encoded.
SLOT, CHANNEL, IS_ENUM, IS_INTEGER, FIELD_SIZE = range(5)
PRESENT = 0  # as a SLOT, it stands for the number 1

CACHED_SECTION = BLOCK_SIZE  # the cell of a segment with its offset in `cached_sections`
MAX_UINT8, MAX_INT32 = 255, (1 << 31) - 1
CACHED_BYTES = 16_384

# Why a grid cannot represent a state.
OUTSIDE_GRID, AMBIGUOUS_SUM, SUM_OVERFLOW = range(1, 4)


class EncoderRecord(Record):
    sections: I64
    cached_sections: U8  # the section of each shared segment, encoded once
    first_env_offset: int  # the offset of the first environment's region
    env_stride: int
    byte_count: int
    is_wide: int  # whether entries have 32 bits or 8
    left: int
    top: int
    width: int
    height: int
    memmove: int
    memset: int
    fault: int  # 0, or why the last grid does not identify its state
    fault_section: int  # the START of the section
    fault_x: int
    fault_y: int


@alwaysinline
def get_env_offset(encoder: EncoderRecord, env: int) -> int:
    return encoder.first_env_offset + env * encoder.env_stride


def encode_observations(encoder: EncoderRecord, state: I32, first: int, end: int, out: U8) -> None:
    """Encode the environments first..end - 1, in chunks that fit the L1 cache."""
    chunk_size = 1 if end - first == 1 else CACHED_BYTES // encoder.byte_count + 1
    for env in range(first, end, chunk_size):
        env_offset, count = get_env_offset(encoder, env), min(chunk_size, end - env)
        call(encoder.memset, out[env * encoder.byte_count :], 0, count * encoder.byte_count)
        section = encoder.sections
        while section[LENGTH]:
            target = out[env * encoder.byte_count + section[START] :]
            if section[STORAGE] == OWN:
                rows, lengths = (
                    state[env_offset + section[ROWS] :],
                    state[env_offset + section[CELL] :],
                )
                encode_section(encoder, section, rows, lengths, count, target)
            else:
                copy_cached_sections(encoder, section, state, env_offset, count, target)
            section = section[section[LENGTH] :]


def copy_cached_sections(
    encoder: EncoderRecord, section: I64, state: I32, env_offset: int, count: int, out: U8
) -> None:
    for env in range(count):
        segment = section[CELL]
        if section[STORAGE] == VARIED:
            segment = state[env_offset + env * encoder.env_stride + section[CELL]]
        cached_section = encoder.cached_sections[state[segment + CACHED_SECTION] :]
        call(encoder.memmove, out[env * encoder.byte_count :], cached_section, section[SIZE])


def cache_section(
    encoder: EncoderRecord, state: I32, section: int, segment: int, offset: int
) -> None:
    cell = state[segment + CACHED_SECTION :]
    cell[0] = state[segment + END] - state[segment + FIRST]
    rows = state[state[segment + FIRST] :]
    encode_section(
        encoder, encoder.sections[section:], rows, cell, 1, encoder.cached_sections[offset:]
    )
    cell[0] = offset


def encode_section(
    encoder: EncoderRecord, section: I64, rows: I32, lengths: I32, count: int, out: U8
) -> None:
    """Write a section over zeros, for `count` environments that are `env_stride` apart."""
    for offset in range(FIELDS, section[LENGTH], FIELD_SIZE):
        if section[FORM] == VALUES:
            write_values(encoder, section, section[offset:], rows, lengths, count, out)
        elif section[FORM] == PLANES:
            fill_planes(encoder, section, section[offset:], rows, lengths, count, out)
        elif offset == FIELDS and not encoder.is_wide and not section[LOSSY]:
            count_objects(encoder, section, rows, lengths, count, out)
        else:
            accumulate_field(encoder, section, section[offset:], rows, lengths, count, out)


@noinline
def write_values(
    encoder: EncoderRecord, section: I64, field: I64, rows: I32, lengths: I32, count: int, out: I32
) -> None:
    slot, stride, span = field[SLOT], section[STRIDE], section[SPAN]
    for env in range(count):
        env_offset, offset = (
            env * encoder.env_stride,
            env * (encoder.byte_count >> 2) + field[CHANNEL],
        )
        for row in range(env_offset, env_offset + lengths[env_offset], stride):
            out[offset] = 1 if slot == PRESENT else rows[row + slot]
            offset += span


@noinline
def count_objects(
    encoder: EncoderRecord, section: I64, rows: I32, lengths: I32, count: int, out: U8
) -> None:
    """A fast path of `accumulate_field` for a channel of 8-bit counts."""
    width, height, left, top = encoder.width, encoder.height, encoder.left, encoder.top
    stride = section[STRIDE]
    for _ in range(count):
        for row in range(0, lengths[0], stride):
            column, line = rows[row + X] - left, top - rows[row + Y]
            if 0 <= column < width and 0 <= line < height:
                out[line * width + column] += 1
            else:
                record_fault(encoder, OUTSIDE_GRID, section, rows[row:])
        rows, lengths = rows[encoder.env_stride :], lengths[encoder.env_stride :]
        out = out[encoder.byte_count :]


@noinline
def accumulate_field(
    encoder: EncoderRecord, section: I64, field: I64, rows: I32, lengths: I32, count: int, out: U8
) -> None:
    width, height, left, top = encoder.width, encoder.height, encoder.left, encoder.top
    slot, stride, first = field[SLOT], section[STRIDE], field[CHANNEL] * width * height
    for _ in range(count):
        for row in range(0, lengths[0], stride):
            if slot != PRESENT and not field[IS_ENUM] and not rows[row + slot]:
                continue  # it adds 0
            column, line = rows[row + X] - left, top - rows[row + Y]
            if 0 <= column < width and 0 <= line < height:
                offset = first + line * width + column
                total = add_to_channel(
                    encoder, field, 1 if slot == PRESENT else rows[row + slot], out, offset
                )
                if abs(total) > MAX_INT32:
                    record_fault(encoder, SUM_OVERFLOW, section, rows[row:])
                if total == 2 and slot == PRESENT and section[LOSSY]:
                    check_square(encoder, section, rows, lengths[0], rows[row:])
            else:
                record_fault(encoder, OUTSIDE_GRID, section, rows[row:])
        rows, lengths = rows[encoder.env_stride :], lengths[encoder.env_stride :]
        out = out[encoder.byte_count :]


@noinline
def check_square(
    encoder: EncoderRecord, section: I64, rows: I32, length: int, object_row: I32
) -> None:
    """Sums identify the objects on the row's square if at most one bool or enum differs."""
    ambiguity = 0
    for offset in range(FIELDS + FIELD_SIZE, section[LENGTH], FIELD_SIZE):
        slot = section[offset + SLOT]
        for row in range(0, length, section[STRIDE]):
            if (
                rows[row + X] == object_row[X]
                and rows[row + Y] == object_row[Y]
                and rows[row + slot] != object_row[slot]
            ):
                ambiguity += 1 + section[offset + IS_INTEGER]
                break
    if ambiguity > 1:
        record_fault(encoder, AMBIGUOUS_SUM, section, object_row)


@alwaysinline
def record_fault(encoder: EncoderRecord, fault: int, section: I64, row: I32) -> None:
    encoder.fault, encoder.fault_section = fault, section[START]
    encoder.fault_x, encoder.fault_y = row[X], row[Y]


@noinline
def fill_planes(
    encoder: EncoderRecord, section: I64, field: I64, rows: I32, lengths: I32, count: int, out: U8
) -> None:
    """An object off the grid has channels of its own, with one value on all squares."""
    area = encoder.width * encoder.height
    for env in range(count):
        env_offset, first, target = (
            env * encoder.env_stride,
            field[CHANNEL],
            out[env * encoder.byte_count :],
        )
        for row in range(env_offset, env_offset + lengths[env_offset], section[STRIDE]):
            channel, amount = first, 1 if field[SLOT] == PRESENT else rows[row + field[SLOT]]
            if field[IS_ENUM]:
                channel, amount = channel + amount, 1
            if encoder.is_wide:
                fill_int32(target, channel * area, area, amount)
            else:
                call(encoder.memset, target[channel * area :], amount, area)
            first += section[SPAN]


@alwaysinline
def add_to_channel(encoder: EncoderRecord, field: I64, amount: int, out: U8, offset: int) -> int:
    """Returns the new sum."""
    if field[IS_ENUM]:
        offset, amount = offset + amount * encoder.width * encoder.height, 1
    if encoder.is_wide:
        return add_int32(out, offset, amount)
    out[offset] += amount
    return out[offset]


@alwaysinline
def add_int32(out: I32, offset: int, amount: int) -> int:
    total = out[offset] + amount
    out[offset] = total
    return total


def fill_int32(out: I32, first: int, count: int, value: int) -> None:
    for offset in range(first, first + count):
        out[offset] = value
