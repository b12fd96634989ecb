"""Each command on every shipped domain, and on domains of 1, 10 and 100 times the usual size."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import DOO, Row, measure_median_run, run_process, run_uncached
from sizes import AXES

from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY

ENVIRONMENT_SCRIPT = """
import doo, sys
env = doo.make_vec_env(sys.argv[1], num_envs=16)
env.reset(seed=0)
for _ in range(100):
    env.step(env.action_space.sample())
"""


def measure_rows() -> Iterator[Row]:
    yield Row("`doo --help`", str(measure_median_run(lambda: run_process([DOO, "--help"]))))
    for name in "taxi.doo", "sokoban.doo":
        run = measure_median_run(lambda name=name: run_uncached([DOO, "learn", name]))
        yield Row(f"`doo-learn {name}`, with nothing cached", str(run))
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for file in sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo")):
            yield _measure_commands(file.name, file, directory)
        for name, generate_text in AXES.items():
            for factor in 1, 10, 100:
                (file := directory / f"{name.replace(' ', '_')}{factor}.doo").write_text(
                    generate_text(factor)
                )
                yield _measure_commands(f"{name} x{factor}", file, directory)


def _measure_commands(title: str, file: Path, directory: Path) -> Row:
    """Each command runs once, in this order, so `validate` compiles what is not yet cached."""
    model = directory / "model.json"
    commands = {
        "validate": [DOO, "validate", file],
        "learn": [DOO, "learn", file, "--out", model],
        "plan": [DOO, "plan", file],
        "show": [DOO, "show", model],
        "render": [DOO, "render", file, "--out", directory / "picture.png"],
        "fmt": [DOO, "fmt", "--check", file],
        "env": [sys.executable, "-c", ENVIRONMENT_SCRIPT, file],
    }
    runs = {name: run_process(command, limit=60) for name, command in commands.items()}
    failed = {name for name, run in runs.items() if run.status and name != "fmt"}
    times = [
        f"{name} {run.seconds:.2f}{' (failed)' * (name in failed)}" for name, run in runs.items()
    ]
    return Row(title, f"{', '.join(times)} s; {max(r.megabytes for r in runs.values()):.0f} MB")
