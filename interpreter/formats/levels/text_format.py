"""Separates the boards in a level file from titles, notes and solutions.

A line that is nearly a row counts as one, so that its typo is reported and the board is not split.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from doo.dsl.ir.maps import Legend
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.formats.levels.source import Board, LevelSource
from doo.interpreter.formats.run_lengths import RunLengthError, expand_run_lengths

DIGITS = frozenset("0123456789")
COMMENT_PATTERN = re.compile(r"\s*(?:;+|//+)\s*")
FIELD_PATTERN = re.compile(r"\s*+([^\W\d][\w -]*+):(.*)")
BLOCK_START = re.compile(r"\s*comments?\s*:", re.I)
BLOCK_END = re.compile(r"\s*comments?[-_ ]?end\s*+:?\s*$", re.I)
BARE_NUMBER = re.compile(r"\s*+#?\s*+[0-9][0-9.-]*+[):]?\s*$")
NUMBERED_TITLE = re.compile(
    r"(?:level|maze|puzzle|no\.?)?\s*+#?\s*+([0-9]++)(?!\w|[.-][0-9])[\s.:)-]*", re.I
)
SOLUTION_HEADING = re.compile(
    r"\s*+(?:(?:best|my) ++(?:\w++ )?)?(?:solution|snapshot|saved game)\b", re.I
)
MOVES = re.compile(r"\s*+[0-9(\[*]*+[lurd][lurd0-9()\[\]*]*+\s*$", re.I)
CAPITALIZED_MOVES = re.compile(r"[LURD][lurd]{0,5}")  # on its own, a title: `Dull`
WORD = re.compile(r"([^\W\d_])(?!\1)[^\W\d_]")  # two different letters in sequence
MAX_TITLE_LENGTH = 80


class BoardAlphabet:
    """The characters that a legend allows in a row."""

    def __init__(self, legend: Legend) -> None:
        entries = {**legend.squares, **legend.edges}
        self.symbols = frozenset(entries) | frozenset("+" if legend.edges else "")
        counts = DIGITS | set("()")
        count_symbols = counts if counts.isdisjoint(self.symbols) else frozenset()
        self.run_length_symbols = (count_symbols | {"|"}) - self.symbols
        self.allowed_symbols = self.symbols | self.run_length_symbols | set(" \t")
        self.object_symbols = frozenset(s for s in entries if entries[s] and s != " ")
        # Letters also occur in notes, so punctuation identifies a row more reliably.
        self.distinctive_symbols = (
            frozenset(s for s in self.object_symbols if not s.isalnum()) or self.object_symbols
        )

    def is_row(self, line: str) -> bool:
        return self.allowed_symbols.issuperset(line) and not self.symbols.isdisjoint(line.strip())

    def is_probable_row(self, line: str) -> bool:
        characters = [c for c in line if c not in self.run_length_symbols and not c.isspace()]
        known_count = sum(c in self.symbols for c in characters)
        return 2 * known_count >= len(characters) and not self.distinctive_symbols.isdisjoint(
            characters
        )


class TextLevelSource(LevelSource):
    def __init__(
        self,
        file: str,
        text: str,
        alphabet: BoardAlphabet,
        requires_enclosure: bool,
        agent_symbols: frozenset[str],
    ) -> None:
        """With `requires_enclosure`, the enclosure check later detects a truncated board."""
        self.file, self.requires_enclosure = file, requires_enclosure
        self.alphabet, self.agent_symbols = alphabet, agent_symbols
        self._source_lines = text.split("\n")
        self.lines = list(self._source_lines)
        if ":" not in alphabet.symbols:  # the header of the .sok format
            self.lines = ["" if line.lstrip().startswith("::") else line for line in self.lines]
        self._mask_comment_blocks()
        self.boards = list(self._find_boards())
        last_end = self.boards[-1].end if self.boards else 0
        self._has_trailing_titles = bool(_find_title_field(self.lines[last_end:]))

    def get_span(self, index: int, column: int = 0) -> SourceSpan:
        return SourceSpan(self.file, index + 1, column + 1, 1, self._source_lines[index])

    def check_board(self, board: Board, is_enclosed: bool) -> None:
        first, *others = self.lines[board.start : board.end]
        if others and BARE_NUMBER.match(first) and len(first.rstrip()) < len(others[0].rstrip()):
            hint = "write `;` before a title, or fill the row out"
            raise self.build_error(board.start, 0, "this number may be a title or a row", hint)
        for index, row_index in (board.start - 1, board.start), (board.end, board.end - 1):
            line = self._source_lines[index] if 0 <= index < len(self.lines) else ""
            if not is_enclosed and self._is_possible_outer_row(line, self.lines[row_index]):
                column = next(i for i, c in enumerate(line) if self._is_unknown_symbol(c))
                message = f"`{line[column]}` is not in the legend"
                hint = "if this line is not a row of the board, put a blank line between them"
                raise self.build_error(index, column, message, hint)

    def _is_unknown_symbol(self, symbol: str) -> bool:
        return symbol not in self.alphabet.symbols and not symbol.isspace()

    def _is_possible_outer_row(self, line: str, adjacent_row: str) -> bool:
        """Whether a line that touches a board may be its first or last row, in unknown symbols."""
        if not any(map(self._is_unknown_symbol, line)):
            return False
        has_row_width = len(line.rstrip()) == len(adjacent_row.rstrip())
        if COMMENT_PATTERN.match(line) or line.lstrip().startswith("::"):
            return has_row_width and not any(map(str.isalnum, line))
        if BARE_NUMBER.match(line):
            return has_row_width and len(line.strip()) > 2
        if (
            FIELD_PATTERN.match(line)
            or NUMBERED_TITLE.match(line.strip())
            or SOLUTION_HEADING.match(line)
        ):
            return False
        return has_row_width or not (
            WORD.search(line) or MOVES.match(line) or self._is_title_with_digits(line)
        )

    def _mask_comment_blocks(self) -> None:
        """`Comment:` with text after it needs no end, so it is a block only if it has one."""
        start_index: int | None = None
        for index, line in enumerate(self.lines):
            if BLOCK_END.match(line):
                if start_index is None:
                    raise self.build_error(
                        index, 0, "this ends a comment, but no `Comment:` starts one"
                    )
                self.lines[start_index : index + 1] = ["Comment:"] * (index + 1 - start_index)
                start_index = None
            elif BLOCK_START.match(line):
                self._check_comment_closed(start_index)
                start_index = index
        self._check_comment_closed(start_index)

    def _check_comment_closed(self, start_index: int | None) -> None:
        if start_index is not None and not self.lines[start_index].partition(":")[2].strip():
            raise self.build_error(start_index, 0, "this comment has no `Comment-End:`")

    def _find_boards(self) -> Iterator[Board]:
        rows = [self.alphabet.is_row(line) for line in self.lines]
        between = [False, *(a and b for a, b in zip(rows, rows[2:], strict=False)), False]
        parts = [
            (row or self._is_malformed_row(line, is_between_rows))
            and not (self.requires_enclosure and self._is_title_with_digits(line))
            for line, row, is_between_rows in zip(self.lines, rows, between, strict=False)
        ]
        end = 0
        for is_board, run in groupby(parts):
            start, end = end, end + len(list(run))
            if is_board:
                start += self._has_leading_title(start, end)
                if not self._is_decoration(self.lines[start:end]):
                    yield Board(start, end)

    def _is_malformed_row(self, line: str, between_rows: bool) -> bool:
        if not line.strip() or BARE_NUMBER.match(line):
            return False
        if comment := COMMENT_PATTERN.match(line):
            comment_text = line[comment.end() :]
            has_objects = not self.alphabet.distinctive_symbols.isdisjoint(
                comment_text
            ) and DIGITS.isdisjoint(comment_text)
            return between_rows and has_objects and self.alphabet.is_row(comment_text)
        if self.alphabet.is_probable_row(line):
            return not (FIELD_PATTERN.match(line) and line.partition(":")[0].strip().isalpha())
        is_heading = FIELD_PATTERN.match(line) or NUMBERED_TITLE.match(line.strip())
        return between_rows and not self.requires_enclosure and not is_heading

    def _is_title_with_digits(self, line: str) -> bool:
        """Whether a line is a title such as `P1` or `#7 (2)`, whose digits are no run lengths."""
        if DIGITS.isdisjoint(line) or not DIGITS.isdisjoint(self.alphabet.symbols) or "|" in line:
            return False
        if sum(symbol in self.alphabet.distinctive_symbols for symbol in line) > 1:
            return False
        try:
            expand_run_lengths(line.strip(), limits.MAP_SIDE)
        except RunLengthError:
            return True
        return not self.alphabet.allowed_symbols.issuperset(line)

    def _has_leading_title(self, start: int, end: int) -> bool:
        """A title such as `1.`, `#1` or `B` may be written in the legend's own characters."""
        first = self.lines[start].rstrip()
        if BARE_NUMBER.match(first):
            return end - start == 1 or DIGITS.isdisjoint(self.alphabet.symbols)
        is_letter = (
            len(first) == 1 and first.isalpha() and first not in self.alphabet.distinctive_symbols
        )
        return self.requires_enclosure and is_letter

    def _is_agent_row(self, line: str) -> bool:
        """Whether an isolated line is the row of the agent, cut off from the rest of its board."""
        row = line.strip("".join(self.alphabet.run_length_symbols) + " \t")
        distinctive = self.alphabet.distinctive_symbols
        return distinctive.issuperset(row[:1] + row[-1:]) and bool(
            distinctive & self.agent_symbols & set(row)
        )

    def _is_decoration(self, lines: Sequence[str]) -> bool:
        """Whether `lines` are a separator, a banner, or text that contains legend symbols."""
        text = "".join(lines)
        if self.alphabet.object_symbols.isdisjoint(text):
            return True
        is_one_row = len(lines) == 1 and "|" not in text
        if self.requires_enclosure and is_one_row and not self._is_agent_row(text):
            return True  # an enclosed board has at least three rows
        if len(self.alphabet.distinctive_symbols.intersection(text)) > 1:
            return False
        if not any(map(self.alphabet.is_row, lines)):
            return is_one_row
        unknown_text = "".join(" " if c in self.alphabet.allowed_symbols else c for c in text)
        is_separator = len(lines) == 1 and len(set(text.replace(" ", ""))) == 1
        return self.requires_enclosure and (is_separator or sum(map(str.isalpha, unknown_text)) > 2)

    def get_title(self, board_index: int) -> str:
        """A `Title:` line, else a numbered comment just below the board, else a line above it."""
        below = self._split_gap_lines(board_index + 1)[0]
        above = self._split_gap_lines(board_index)[1]
        if title := _find_title_field(below) or _find_title_field(above):
            return title
        if (
            below
            and COMMENT_PATTERN.match(below[0])
            and NUMBERED_TITLE.match(_strip_comment_prefix(below[0]))
        ):
            return _strip_comment_prefix(below[0])
        paragraph = list(takewhile(str.strip, "\n".join(above).rstrip().split("\n")[::-1]))
        if len(paragraph) == 1 and CAPITALIZED_MOVES.fullmatch(paragraph[0].strip()):
            return paragraph[0].strip()
        notes = [
            _strip_comment_prefix(line)
            for line in paragraph
            if not (SOLUTION_HEADING.match(line) or MOVES.match(line))
        ]
        numbered = [note for note in notes if NUMBERED_TITLE.match(note) or BARE_NUMBER.match(note)]
        unnumbered = [note for note in notes if note and not FIELD_PATTERN.match(note)]
        title = numbered[0] if numbered else unnumbered[0] if len(unnumbered) == 1 else ""
        return title if len(title) <= MAX_TITLE_LENGTH else ""

    def _split_gap_lines(self, index: int) -> tuple[Sequence[str], Sequence[str]]:
        """Split the lines before board `index` into the previous board's and its own."""
        start = self.boards[index - 1].end if index else 0
        if index == len(self.boards):
            return self.lines[start:], []
        gap = self.lines[start : self.boards[index].start]
        blank_indexes = [number for number, line in enumerate(gap) if not line.strip()]
        split_index = blank_indexes[0] if blank_indexes and index else 0
        if self._has_trailing_titles and not _find_title_field(gap[:split_index]):
            titles = [number for number, line in enumerate(gap) if _find_title_field([line])]
            split_index = max(split_index, titles[0] + 1 if titles else 0)
        return gap[:split_index], gap[split_index:]


def _find_title_field(lines: Sequence[str]) -> str:
    fields = (
        FIELD_PATTERN.match(_strip_comment_prefix(line))
        for line in lines
        if "title" in line.lower()
    )
    return next((f[2].strip() for f in fields if f and f[1].strip().lower() == "title"), "")


def _strip_comment_prefix(line: str) -> str:
    comment = COMMENT_PATTERN.match(line)
    return line[comment.end() if comment else 0 :].strip()


def format_level_name(number: int, title: str) -> str:
    """`44 (Duh!)` for level 44 with the title `44 'Duh!'`."""
    if (numbered := NUMBERED_TITLE.match(title)) and numbered[1].lstrip("0") == str(number):
        title = title[numbered.end() :]
    if len(title) > 1 and title[0] == title[-1] and title[0] in "'\"":
        title = title[1:-1]
    return f"{number} ({title[:MAX_TITLE_LENGTH]})" if title else str(number)
