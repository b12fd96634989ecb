"""Prints a table of timings for each benchmark. See `docs/reference/results.md`."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path

import click

NAMES = sorted(
    file.stem
    for file in Path(__file__).parent.glob("*.py")
    if "\ndef measure_rows(" in file.read_text()
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--levels",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="A directory with microban.txt, microban-optimal.tsv and boxoban-medium.txt.",
)
def main(names: tuple[str, ...], levels: str | None) -> None:
    """Run the named benchmarks, or all."""
    if levels:
        os.environ["DOO_LEVELS"] = levels
    for name in names or NAMES:
        print(f"\n## {name}\n\n| Work | doo | Peer | Ratio |\n|---|---|---|---|")
        for work, ours, peer, ratio in import_module(name).measure_rows():
            ratio_text = "" if ratio is None else f"{ratio:,.1f}x"
            print(f"| {work} | {ours} | {peer} | {ratio_text} |", flush=True)


if __name__ == "__main__":
    main()
