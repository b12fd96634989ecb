"""A backtracking join over an action's parameters, which prunes the bindings known to fail."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I32, I64, Record, call
from doo.interpreter.compiler.state_native import WORK

# A level binds one parameter, then evaluates the tests and checks the clauses that it completes.
FIRST_ID, END_ID, FIRST_TEST, END_TEST, FIRST_CLAUSE, END_CLAUSE, HASH, VIOLATIONS = range(8)
LEVEL_SIZE = 8
# IS_VIOLATED + value is 1 if the test's value violates a candidate literal.
FUNCTION, VALUE, IS_VIOLATED = range(3)
TEST_SIZE = 4
HASH_MULTIPLIER = 0x5851F42D4C957F2D


class BindingJoin(Record):
    levels: I64
    level_count: int
    tests: I64
    clauses: I64  # each is its length, then a test's offset and the required value per literal
    arguments: int  # the offset of the argument slots in a state
    seen_hashes: I64  # of the unknown signatures already reported; a direct-mapped cache
    hash_mask: int
    # Each row is 1 if the binding is known to be applicable, else 0, and then its ids.
    rows: I32
    row_capacity: int
    remaining_work: int


@alwaysinline
def violates_clause(join: BindingJoin, level: I64) -> int:
    position, clauses = level[FIRST_CLAUSE], join.clauses
    while position < level[END_CLAUSE]:
        end = position + 1 + 2 * clauses[position]
        position += 1
        while position < end and join.tests[clauses[position] + VALUE] != clauses[position + 1]:
            position += 2
        if position == end:
            return 1
        position = end
    return 0


def find_bindings(join: BindingJoin, state: I32) -> int:
    """Return the number of rows. `remaining_work` is 0 if some bindings were not visited."""
    ids, depth, row_count = state[join.arguments :], 0, 0
    ids[0] = join.levels[FIRST_ID] - 1
    while depth >= 0:
        level = join.levels[depth * LEVEL_SIZE :]
        ids[depth] += 1
        if ids[depth] >= level[END_ID]:
            depth -= 1
            continue
        if join.remaining_work <= 0 or row_count == join.row_capacity:
            join.remaining_work = 0
            break
        join.remaining_work -= 1
        hashed, violations, state[WORK] = level[HASH], level[VIOLATIONS], 0
        for test in range(level[FIRST_TEST], level[END_TEST], TEST_SIZE):
            value = call(join.tests[test + FUNCTION], state, 0)
            join.tests[test + VALUE] = value
            violations += join.tests[test + IS_VIOLATED + value]
            hashed = (hashed + value + 1) * HASH_MULTIPLIER
            hashed ^= hashed >> 29
        if violates_clause(join, level):
            continue
        if depth + 1 < join.level_count:
            depth += 1
            level[LEVEL_SIZE + HASH], level[LEVEL_SIZE + VIOLATIONS] = hashed, violations
            ids[depth] = level[LEVEL_SIZE + FIRST_ID] - 1
        elif not violations or join.seen_hashes[hashed & join.hash_mask] != hashed:
            join.seen_hashes[hashed & join.hash_mask] = hashed
            row = join.rows[row_count * (join.level_count + 1) :]
            row[0] = violations == 0
            for index in range(join.level_count):
                row[index + 1] = ids[index]
            row_count += 1
    return row_count
