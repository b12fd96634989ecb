"""Formats conditions, factored and wrapped, and the guards that select an action's instances."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

from doo.dsl.ir.domain import Action

Terms = tuple[tuple[str, ...], ...]  # a disjunction of conjunctions of tests
LINE_WIDTH = 100
MAX_PARENTHESIS_DEPTH = 2
MIN_WRAPPED_WIDTH = 40  # in columns

MAX_GUARD_TEST_COUNT = 3


def format_condition(terms: Terms, depth: int = 0) -> str:
    """Empty if it always holds."""
    if not all(terms):
        return ""
    parts = []
    while terms:
        ((most_common, count),) = Counter(test for term in terms for test in term).most_common(1)
        if count == 1 or depth == MAX_PARENTHESIS_DEPTH:
            parts += [" and ".join(term) for term in terms]
            break
        group = [term for term in terms if most_common in term]
        shared = [test for test in group[0] if all(test in term for term in group)]
        residual_terms = tuple(tuple(test for test in term if test not in shared) for term in group)
        if residual := format_condition(residual_terms, depth + 1):
            shared.insert(group[0].index(residual_terms[0][0]), f"({residual})")
        parts.append(" and ".join(shared))
        terms = tuple(term for term in terms if most_common not in term)
    return " or ".join(sorted(parts, key=lambda part: part.count(" and ")))


def format_conditional_lines(head: str, terms: Terms, indent: str) -> list[str]:
    if not (text := format_condition(terms)):
        return [head]
    if len(line := f"{head} if {text}") <= LINE_WIDTH:
        return [line]
    return [head, *wrap_condition(f"if {text}", indent)]


def wrap_condition(text: str, indent: str) -> list[str]:
    """Wrap `text` before `and` or `or`, which continues a statement on the next line."""
    lines, available_width = [], LINE_WIDTH - len(indent)
    while len(text) > available_width and (breaks := _find_line_breaks(text, available_width)):
        offset = min(breaks)[-1]
        lines.append(indent + text[:-offset])
        text = text[1 - offset :]
    return [*lines, indent + text]


def _find_line_breaks(text: str, available_width: int) -> list[tuple[bool, int, bool, int]]:
    """Sort keys of the possible breaks: (too short, depth, is `and`, negated offset)."""
    candidates: list[tuple[bool, int, bool, int]] = []
    for match in re.finditer(r" (and|or) ", text):
        if (offset := match.start()) > available_width and candidates:
            break
        depth = text.count("(", 0, offset) - text.count(")", 0, offset)
        is_too_short = offset < MIN_WRAPPED_WIDTH and len(text) - offset > available_width
        candidates.append((is_too_short, depth, match[1] == "and", -offset))
    return candidates


class ParameterGuardBuilder:
    def __init__(self, family: Sequence[Action]) -> None:
        self.family = family
        self._family_mask = sum(1 << action.index for action in family)

    def build_guard(self, selected_actions: Sequence[Action]) -> list[str]:
        if len(selected_actions) == len(self.family):
            return []
        if len(selected_actions) == 1:
            return _format_argument_tests(selected_actions[0])
        selected_mask = sum(1 << action.index for action in selected_actions)
        candidates = {
            test: mask for test, mask in self._test_masks.items() if not selected_mask & ~mask
        }
        remaining_mask, chosen = self._family_mask, list[str]()
        while candidates and remaining_mask != selected_mask and len(chosen) < MAX_GUARD_TEST_COUNT:
            chosen.append(
                min(candidates, key=lambda test: (candidates[test] & remaining_mask).bit_count())
            )
            remaining_mask &= candidates[chosen[-1]]
        if remaining_mask == selected_mask:
            return chosen
        terms = (" and ".join(_format_argument_tests(action)) for action in selected_actions)
        return [f"({' or '.join(terms)})"]

    @cached_property
    def _test_masks(self) -> dict[str, int]:
        """For each test, the bitset of the action instances that satisfy it."""
        tests: dict[str, int] = {}
        for action in self.family:
            for test in _iter_equality_tests(action):
                tests[test] = tests.get(test, 0) | 1 << action.index
        return tests | {
            t.replace("==", "!="): self._family_mask & ~mask for t, mask in tests.items()
        }


def _format_argument_tests(action: Action) -> list[str]:
    return [
        f"{name} == {value_type.format_value(value)}"
        for name, value_type, value in action.arguments
    ]


def _iter_equality_tests(action: Action) -> Iterator[str]:
    yield from _format_argument_tests(action)
    for (name, value_type, value), (other, other_type, other_value) in combinations(
        action.arguments, 2
    ):
        if (value, value_type.kind, value_type.members) == (
            other_value,
            other_type.kind,
            other_type.members,
        ):
            yield f"{name} == {other}"
    for name, value_type, value in action.arguments:
        for axis, offset in zip(
            "xy", value_type.offsets[value] if value_type.offsets else (), strict=False
        ):
            if not offset:
                yield f"{name}.d{axis} == 0"
