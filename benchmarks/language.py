"""Parsing and checking: at start-up, and at 1, 10 and 100 times the usual size."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from math import isqrt
from statistics import median
from tempfile import TemporaryDirectory

from measuring import REPEATS, Row, measure_median_seconds, run_process

from doo.dsl.semantics.loading import check_text, load, load_text
from doo.dsl.syntax.formatter import format_text
from doo.interpreter.formats.levels.reader import parse_levels

SOKOBAN = 'import "sokoban.doo"\n'
FIRST_LOAD_SCRIPT = """
import sys, time, doo
start_time = time.perf_counter()
doo.load(sys.argv[1])
print(time.perf_counter() - start_time)
"""


def generate_board(side: int) -> str:
    inner = [("#" + " $ . #" * side)[: side - 1] + "#" for _ in range(side - 3)]
    return "\n".join(["#" * side, "#@".ljust(side - 1) + "#", *inner, "#" * side])


def repeat_template(count: int, template: str) -> str:
    return "".join(template.replace("$i", str(i)) + "\n" for i in range(count))


# For each axis, the usual size and a function from a size to a domain text.
SIZES: dict[str, tuple[int, Callable[[int], str]]] = {
    "map squares": (
        100,
        lambda n: f'{SOKOBAN}test t {{ map """\n{generate_board(isqrt(n))}\n""" }}',
    ),
    "objects": (10, lambda n: f"{SOKOBAN}test t {{\n{repeat_template(n, 'Box(x = $i, y = 1)')}}}"),
    "classes": (5, lambda n: SOKOBAN + repeat_template(n, "class C$i { x, y: int, on: bool }")),
    "predicates": (
        20,
        lambda n: (
            SOKOBAN + repeat_template(n, "predicate P$i(me: Box) = exists Wall at me + ($i, 1)")
        ),
    ),
    "actions": (
        5,
        lambda n: SOKOBAN + repeat_template(n, "action A$i { Person.x <- Rel(1) if me.y == $i }"),
    ),
    "problems": (
        5,
        lambda n: SOKOBAN + repeat_template(n, "test t$i { use toy; place 2 Box on empty }"),
    ),
}
SECTION = """
predicate Near$i(me: Box, d: Dir) = exists w: Wall at me + d where w.x > $i
predicate Far$i(me: Box) = not Near$i(North)
  and not Near$i(South) and me.x < 2 * $i
action Push$i {
  Box.x <- Rel(1) if Far$i
  Box.y <- Rel(-1) if Near$i(East) and not ResetActivated
}
test t$i { use toy; Box(x = $i, y = 1) }
"""


def time_first_load(file: str) -> float:
    with TemporaryDirectory() as cache:
        return float(
            run_process([sys.executable, "-c", FIRST_LOAD_SCRIPT, file], DOO_CACHE=cache).output
        )


def measure_rows() -> Iterator[Row]:
    for file in "sokoban.doo", "taxi.doo":
        seconds = median(time_first_load(file) for _ in range(REPEATS))
        yield Row(
            f"First load of {file}, with imports and nothing cached", _format_milliseconds(seconds)
        )
    for axis, (usual_size, generate_text) in SIZES.items():
        counts = [usual_size * factor for factor in (1, 10, 100)]
        times = [
            measure_median_seconds(partial(load_text, generate_text(count)), 3) for count in counts
        ]
        work = f"Load {' / '.join(f'{count:,}' for count in counts)} {axis}"
        yield Row(work, " / ".join(map(_format_milliseconds, times)))
    long_text = SOKOBAN + repeat_template(10_000 // (SECTION.count("\n") + 1), SECTION)
    yield Row(
        "Static checks of 10,000 lines",
        _format_milliseconds(measure_median_seconds(partial(check_text, long_text), 3)),
    )
    yield Row(
        "Format 10,000 lines",
        _format_milliseconds(measure_median_seconds(partial(format_text, long_text), 3)),
    )
    read_levels = partial(
        parse_levels, repeat_template(1_000, f"; $i\n{generate_board(10)}\n"), load("sokoban.doo")
    )
    yield Row(
        "Read 1,000 levels of 10 by 10",
        _format_milliseconds(measure_median_seconds(read_levels, 3)),
    )


def _format_milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms"
