"""Novelty of width 2 (Lipovetzky and Geffner 2017). An atom is the hash of one object's values."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, Record
from doo.interpreter.compiler.state_native import STRIDE, X
from doo.interpreter.simulation.step_native import CHANGE_SIZE

TABLE_BITS = 26
NEW_ATOM, NEW_PAIR, NOT_NOVEL = range(3)
MULTIPLIER = 0x9E3779B97F4A7C15


class NoveltyTable(Record):
    bits: I64  # a hash set with no collision handling: a collision only hides a novelty
    objects: I32  # the block and row of each
    object_count: int
    object_at: I32  # by row: an index into `objects` plus 1, or 0
    atoms: I64  # of the state that is being expanded


@alwaysinline
def mix_bits(value: int) -> int:
    value *= MULTIPLIER
    return (value ^ value >> 32 & 0xFFFFFFFF) * MULTIPLIER


@alwaysinline
def insert_hash(table: NoveltyTable, hashed: int) -> int:
    """Return whether it was absent."""
    position = hashed * MULTIPLIER >> 64 - TABLE_BITS & (1 << TABLE_BITS) - 1
    word, bit = table.bits[position >> 6], 1 << (position & 63)
    table.bits[position >> 6] = word | bit
    return not word & bit


@noinline
def load_atoms(table: NoveltyTable, state: I32) -> None:
    """An atom is linear in the values, so a change updates it in constant time."""
    for index in range(table.object_count):
        block, row = table.objects[2 * index], table.objects[2 * index + 1]
        atom = mix_bits(-block)
        for offset in range(X, state[block + STRIDE]):
            atom += state[row + offset] * mix_bits(offset)
        table.atoms[index] = atom


@alwaysinline
def update_atoms(table: NoveltyTable, state: I32, changes: I64, length: int, sign: int) -> None:
    for at in range(0, length, CHANGE_SIZE):
        row, offset = changes[at + 1], changes[at + 2]
        if table.object_at[row]:
            difference = changes[at + 3] - state[row + offset]
            table.atoms[table.object_at[row] - 1] += sign * difference * mix_bits(offset)


@noinline
def measure_novelty(
    table: NoveltyTable, state: I32, changes: I64, length: int, partition: int
) -> int:
    """Record the atoms and pairs that `changes` make true, among the states of `partition`."""
    update_atoms(table, state, changes, length, 1)
    novelty = NOT_NOVEL
    for at in range(0, length, CHANGE_SIZE):
        changed = table.object_at[changes[at + 1]] - 1
        if changed >= 0:
            for other in range(table.object_count):
                pair = mix_bits(table.atoms[changed] + partition) + table.atoms[other]
                if insert_hash(table, pair):
                    novelty = min(novelty, NEW_ATOM if other == changed else NEW_PAIR)
    update_atoms(table, state, changes, length, -1)
    return novelty
