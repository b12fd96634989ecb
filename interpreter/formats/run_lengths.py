"""The run-length notation of levels and their solutions: `3#` is `###`, `2(ul)` is `ulul`."""

from __future__ import annotations

import re

from doo.dsl.support import limits

RUN_PATTERN = re.compile(r"([0-9]*)(.?)")


class RunLengthError(Exception):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index, self.cause = index, cause


class RunLengthLimitError(RunLengthError):
    pass


def expand_run_lengths(text: str, max_length: int, initial_length: int = 0) -> str:
    """Expand one line. `initial_length` plus the result's length must not exceed `max_length`."""
    # For each unclosed `(`: its index, its count, its first index in `chunks`, the prior length.
    open_groups: list[tuple[int, int, int, int]] = []
    chunks: list[str] = []
    length = initial_length
    for match in RUN_PATTERN.finditer(text):
        digits, symbol = match.groups()
        if digits and symbol in ("", ")"):
            raise RunLengthError(
                match.start(), f"run-length count {digits[:12]} is not followed by a symbol"
            )
        count = int(digits[:12] or 1)
        if not count:
            raise RunLengthError(match.start(), "a run cannot have length 0")
        if symbol == "(":
            if len(open_groups) == limits.NESTING:
                raise RunLengthError(match.start(), f"runs nest at most {limits.NESTING} deep")
            open_groups.append((match.start(2), count, len(chunks), length))
            continue
        if symbol == ")":
            if not open_groups:
                raise RunLengthError(match.start(), "this `)` has no matching `(`")
            _, count, first_index, length = open_groups.pop()
            symbol = "".join(chunks[first_index:])
            del chunks[first_index:]
        length += count * len(symbol)
        if length > max_length:
            raise RunLengthLimitError(
                match.start(),
                f"run lengths expand to more than the limit of {max_length:,} characters",
            )
        chunks.append(symbol * count)
    if open_groups:
        raise RunLengthError(open_groups[-1][0], "this `(` is never closed")
    return "".join(chunks)
