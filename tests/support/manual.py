"""Reads the pages under docs/."""

import re

from support.paths import ROOT

DOCS = ROOT / "docs"


def read_page(page, section=None):
    """Return a page's text, or only that of the second-level heading `section`."""
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.split(r"\n## [A-Z]", text.split(f"\n## {section}\n")[1])[0] if section else text


def read_code_blocks(page, language, section=None):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page, section), re.S | re.M)
