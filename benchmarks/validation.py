"""`doo validate` as a process, on the shipped domains and on files of growing size."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import DOO, Row, measure_median_run, measure_median_seconds, run_process

import doo
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.validation.audit import audit_model


def measure_rows() -> Iterator[Row]:
    for file in sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo")):
        yield Row(f"validate {file.name}", _time_validation(file))
    with TemporaryDirectory() as directory:
        file = Path(directory, "grown.doo")
        for title, (generate_text, sizes) in SCALED_DOMAINS.items():
            for size in sizes:
                file.write_text(generate_text(size))
                yield Row(f"validate {title.format(size)}", _time_validation(file, repeats=3))
    for name in "taxi", "sokoban", "taxi-2008":
        model = doo.learn(name).model
        problems = [p for p in model.domain.problems if p.role in ("train", "test")]
        seconds = measure_median_seconds(partial(audit_model, model, problems))
        yield Row(f"audit the model of {name}.doo", f"{1000 * seconds:.1f} ms")


def _time_validation(file: Path, repeats: int = 5) -> str:
    run = measure_median_run(lambda: run_process([DOO, "validate", file]), repeats)
    return f"{run.seconds:.2f} s, {run.megabytes:.0f} MB"


def _generate_sokoban(boxes: int, levels: int = 1) -> str:
    """Open rooms, far too large to explore, so that validation reaches its state limit."""
    side = int(boxes**0.5) + 1
    cells = ["$. " if index < boxes else "   " for index in range(side * side)]
    lines = ["@"] + ["".join(cells[start : start + side]) for start in range(0, len(cells), side)]
    room = [f"# {row:{3 * side}}#" for line in lines for row in (line, "")]
    drawing = "\n".join(["#" * len(room[0]), *room, "#" * len(room[0])])
    text = (SHIPPED_DOMAINS_DIRECTORY / "sokoban.doo").read_text()
    return text + "".join(f'test room{n} {{ map """\n{drawing}\n""" }}\n' for n in range(levels))


def _generate_switches(count: int) -> str:
    """`count` switches, each with its own predicate and action."""
    return "\n".join(
        [
            "class Switch { number: int, on: bool = false }",
            *(f"predicate Is{n}(me: Switch) = me.number == {n}" for n in range(count)),
            *(f"action Press{n} {{ Switch.on <- Flip(1) if Is{n} }}" for n in range(count)),
            "goal exists s: Switch where s.on",
            "train few { Switch(number = n) for n in 0..2 }",
        ]
    )


SCALED_DOMAINS: dict[str, tuple[Callable[[int], str], tuple[int, ...]]] = {
    "Sokoban with {:,} boxes": (_generate_sokoban, (10, 100, 1_000)),
    "Sokoban with {:,} large tests": (partial(_generate_sokoban, 10), (10, 100)),
    "{:,} actions and predicates": (_generate_switches, (10, 100, 1_000)),
}
