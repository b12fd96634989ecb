"""`doo new`"""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

import click

from doo.cli import common
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import read_text, write_text

SCAFFOLD_PATH = Path(__file__).with_name("scaffold.doo")
NEXT_STEPS = {
    "play": "try it with the arrow keys",
    "validate": "check it after each edit",
    "learn": "learn its rules, and solve its test problems",
}


@click.command("new")
@click.argument("name")
@click.option("--from", "source", metavar="DOMAIN", help="Copy a domain; see `doo domains`.")
def create_domain(name: str, source: str | None) -> None:
    """Write NAME.doo, a small commented domain that validates and learns unmodified.

    It never overwrites a file.
    """
    from doo.dsl.semantics.loading import load_text

    stem = os.path.basename(name).removesuffix(".doo")
    if not any(character.isalnum() for character in stem):
        raise UsageError(f"{name!r} is not a valid name: try, for example, `doo new maze`")
    path = name.removesuffix(".doo") + ".doo"
    texts = (
        [read_text(SCAFFOLD_PATH)]
        if source is None
        else common.load_domain(source).sources.values()
    )
    text = _rename_domain(next(iter(texts)), stem)
    load_text(text, path)  # checks the name, and that imports resolve from `path`
    _create_new_file(path, text)
    common.print_text(f"Wrote {path}. Next:")
    quoted_path = shlex.quote(f"./{path}" if path.startswith("-") else path)
    for command, purpose in NEXT_STEPS.items():
        common.print_text(f"  {f'doo {command} {quoted_path}':{len(quoted_path) + 15}} {purpose}")


def _rename_domain(text: str, stem: str) -> str:
    name = re.sub(r"\W+|^(?=\d)", "_", stem)
    return re.sub(r"(?m)^([ \t]*domain[ \t]+)\w+", lambda match: match[1] + name, text, count=1)


def _create_new_file(path: str, text: str) -> None:
    try:
        Path(path).touch(exist_ok=False)  # reserves the path atomically
    except FileExistsError:
        raise UsageError(f"{path} exists already, and is left as it is") from None
    except OSError as error:
        raise DooError(f"cannot write {path}: {error.strerror}") from None
    try:
        write_text(path, text)
    except BaseException:
        os.unlink(path)
        raise
