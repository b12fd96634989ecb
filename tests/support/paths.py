"""Locations in the checkout that tests read."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"


def list_grid_domain_files():
    """The shipped domains without relational constructs."""
    paths = sorted((ROOT / "domains").glob("*.doo"))
    return [path for path in paths if not re.search(r"^\s*requires ", path.read_text(), re.M)]
