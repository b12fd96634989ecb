"""Follows the tutorial as a reader would, and runs the examples of the README and other pages.

A `doo` block is added to the page's file, a `diff` block edits it, and a `console` block is run.
With DOO_REFRESH=1 the pages get the output as it is now.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import DOCS, read_page

BLOCK = re.compile(r"^```(doo|diff|console|python)\n(.*?)^```$", re.M | re.S)
# How long learning takes depends on how the agent explores, which these pages are not about.
EFFORT = re.compile(r"in [\d,]+ steps over [\d,]+ episodes?|Unknown steps: [\d,]+|[\d,]+ states")


def run(command, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["sh", "-c", command],
        cwd=directory,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    ).stdout


def edited(text, diff):
    lines = diff.splitlines()
    for old, new in zip(lines[::2], lines[1::2], strict=True):
        assert text.count(old[1:] + "\n") == 1, old
        text = text.replace(old[1:] + "\n", new[1:] + "\n")
    return text


def transcript(block, directory):
    """What the commands print. A line `...` in the page stands for any lines."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        output = run(command, directory)
        pieces = EFFORT.sub("", shown).split("...\n")
        same = re.fullmatch("(?:.*\n)*".join(map(re.escape, pieces)), EFFORT.sub("", output))
        yield f"$ {command}\n{shown if same else output}"


@pytest.mark.parametrize(
    ("name", "section", "file"),
    [
        ("../README", None, "coins.doo"),
        ("tutorial", None, "keys.doo"),
        ("guides/discovery", None, ""),
        ("guides/authoring", "Playing", ""),
        ("guides/authoring", "Pictures", "mine.doo"),
        ("guides/authoring", "The shipped domains", ""),
    ],
)
def test_the_page_shows_what_happens(name, section, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, source = DOCS / f"{name}.md", tmp_path / file

    def followed(found):
        kind, block = found.groups()
        if kind == "console":
            return f"```console\n{''.join(transcript(block, tmp_path))}```"
        if kind == "python":
            exec(block, {})
        elif kind == "diff":
            source.write_text(edited(source.read_text(), block))
        else:
            source.write_text(f"{source.read_text()}\n{block}" if source.exists() else block)
        return found[0]

    documented = read_page(page, section)
    actual, block_count = BLOCK.subn(followed, documented)
    if os.environ.get("DOO_REFRESH"):
        page.write_text(page.read_text().replace(documented, actual))
    assert block_count
    assert read_page(page, section) == actual
