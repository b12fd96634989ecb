"""A minimum-cost assignment of objects to goal squares, by the Hungarian method.

Rows and columns count from 1. Rows past the objects have value 0, whose distances are all 0.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import noinline
from doo.interpreter.compiler.memory import I16, I32, Record

UNREACHABLE = 30_000
INFINITY = 2**30


class Matching(Record):
    size: int  # rows and columns, plus 1
    distances: I16  # by value id and column
    # Four arrays of `size`: each row's value id, row potentials, column potentials, and each
    # column's row. `solution` is for the state being expanded, and `trial` for a successor.
    solution: I32
    trial: I32
    scratch: I32
    marks: I32  # by value id


@noinline
def assign_row(matching: Matching, solution: I32, row: int) -> None:
    """Augment along a shortest path from the unassigned `row` to a free column."""
    size = matching.size
    row_potentials, column_potentials = solution[size:], solution[2 * size :]
    rows, slack = solution[3 * size :], matching.scratch
    previous, is_visited = matching.scratch[size:], matching.scratch[2 * size :]
    for column in range(size):
        slack[column], is_visited[column] = INFINITY, 0
    rows[0], row_potentials[row], current = row, 0, 0
    while rows[current]:
        is_visited[current], source, delta, nearest = 1, rows[current], INFINITY, 0
        distances = matching.distances[solution[source] * size :]
        for column in range(1, size):
            if not is_visited[column]:
                reduced = distances[column] - row_potentials[source] - column_potentials[column]
                if reduced < slack[column]:
                    slack[column], previous[column] = reduced, current
                if slack[column] < delta or (slack[column] == delta and not rows[column]):
                    delta, nearest = slack[column], column
        if delta:
            for column in range(size):
                if is_visited[column]:
                    row_potentials[rows[column]] += delta
                    column_potentials[column] -= delta
                else:
                    slack[column] -= delta
        current = nearest
    while current:
        rows[current] = rows[previous[current]]
        current = previous[current]


@noinline
def solve_matching(matching: Matching, values: I32, count: int) -> None:
    """Update `solution` for `count` distinct values, keeping the rows whose value remains."""
    size, solution, marks = matching.size, matching.solution, matching.marks
    rows, is_assigned = solution[3 * size :], matching.trial
    for index in range(count):
        marks[values[index]] = 1
    highest = -INFINITY
    for column in range(1, size):
        is_assigned[column], highest = 0, max(highest, solution[2 * size + column])
    for column in range(1, size):
        row = rows[column]
        if row > count or (row and marks[solution[row]]):
            is_assigned[row], marks[solution[row]] = 1, 0
        else:
            rows[column] = 0
        solution[size + column] += highest  # so that the potentials never drift to an overflow
        solution[2 * size + column] -= highest
    index = 0
    for row in range(1, size):
        if not is_assigned[row]:
            if row <= count:
                while not marks[values[index]]:
                    index += 1
                solution[row], marks[values[index]] = values[index], 0
            assign_row(matching, solution, row)


@noinline
def compute_matching_cost(matching: Matching, old_value: int, new_value: int) -> int:
    """Return the cost once one object of `solution` has changed its value."""
    size, trial, total = matching.size, matching.trial, 0
    for at in range(4 * size):
        trial[at] = matching.solution[at]
    rows = trial[3 * size :]
    for column in range(1, size):
        row = rows[column]
        if old_value != new_value and trial[row] == old_value:
            trial[row], rows[column] = new_value, 0
            assign_row(matching, trial, row)
            break
    for column in range(1, size):
        total += matching.distances[trial[rows[column]] * size + column]
    return total
