"""Formatting helpers for messages."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import islice


def replace_control_characters(text: str) -> str:
    """Replace control characters with U+FFFD, which prevents terminal escape injection."""
    return "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text)


def format_count(count: int, noun: str, plural: str = "") -> str:
    """`1 step`, `1,200 steps`."""
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def format_list(items: Collection[str], max_count: int = 10, separator: str = ", ") -> str:
    """The first `max_count` items, and the count of the others: `a, b and 3 more`."""
    listed = separator.join(islice(items, max_count))
    return listed if len(items) <= max_count else f"{listed} and {len(items) - max_count:,} more"


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    return f"did you mean {name}?" if (name := find_closest_name(word, candidates)) else ""


def find_closest_name(word: str, candidates: Iterable[str]) -> str:
    """The candidate most similar to `word`, ignoring case, or "" if none is similar."""
    from difflib import get_close_matches

    by_lowercase = {name.lower(): name for name in candidates}
    matches = get_close_matches(word.lower(), by_lowercase, n=1)
    return by_lowercase[matches[0]] if matches else ""
