"""Looks up a lower bound on the steps from a state to the goal."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I16, I32, I64, Record

DEAD_END = -1
# Where one object's code is in a key, and where its kind's codes start in `value_ids`.
WORD, SHIFT, MASK, BASE, UNIT_SIZE = range(5)


class PatternDatabase(Record):
    """Tables hold a distance plus 1, and 0 where the goal cannot be reached. So does id 0."""

    units: I64
    count: int  # of objects; 0 if there are no tables
    core_mask: int
    core_ids: I32
    core_count: int
    value_ids: I32
    value_count: int
    steps: I16  # by core and value: the steps to the goal, with the other objects hidden
    own_steps: I16  # likewise, counting only steps that change this object
    has_pairs: int
    pair_steps: I16  # by core and two values
    additive: int  # no step changes two of the objects
    scratch: I32


@alwaysinline
def get_core_code(database: PatternDatabase, key: I64) -> int:
    return key[0] & database.core_mask


@alwaysinline
def get_value_code(database: PatternDatabase, key: I64, index: int) -> int:
    unit = database.units[UNIT_SIZE * index :]
    return unit[BASE] + (key[unit[WORD]] >> unit[SHIFT] & unit[MASK])


@alwaysinline
def estimate_distance(database: PatternDatabase, key: I64) -> int:
    if not database.count:
        return 0
    row = database.core_ids[get_core_code(database, key)] * database.value_count
    maximum, total = 1, 1
    for index in range(database.count):
        value_id = database.value_ids[get_value_code(database, key, index)]
        if not database.steps[row + value_id]:
            return DEAD_END
        maximum = max(maximum, database.steps[row + value_id])
        total += database.own_steps[row + value_id] - 1
        if database.has_pairs:
            pairs = database.pair_steps[(row + value_id) * database.value_count :]
            for other in range(index):
                if not pairs[database.scratch[other]]:
                    return DEAD_END
                maximum = max(maximum, pairs[database.scratch[other]])
            database.scratch[index] = value_id
    return (max(maximum, total) if database.additive else maximum) - 1
