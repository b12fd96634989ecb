"""The pages that describe the whole product stay true to it."""

import re

import pytest

from doo.cli.main import COMMAND_SUMMARIES
from doo.dsl.support import limits
from support.manual import DOCS, read_page
from support.paths import ROOT

MANUAL_PAGES = sorted(DOCS.rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL_PAGES]


@pytest.mark.parametrize(
    "code", re.findall(r"```python\n(.*?)```", read_page("reference/interfaces.md"), re.S)
)
def test_the_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert" in code
    exec(code, {})


def test_each_limit_is_listed_with_its_value():
    rows = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", read_page("reference/validation.md", "Limits"))
    listed = {name: int(value.replace(",", "")) for value, name in rows}
    assert listed == {name: value for name, value in vars(limits).items() if name.isupper()}


def test_each_command_is_listed():
    assert [
        name
        for name in COMMAND_SUMMARIES
        if f"`doo {name}" not in read_page("reference/interfaces.md")
    ] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r'(?:\]\(|src=")([^):"]+)[)"]', file.read_text())
    ):
        path = file.parent / (target or file.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in MANUAL_PAGES if page.relative_to(ROOT).as_posix() not in readme] == []
