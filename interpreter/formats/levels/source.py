"""The interface shared by the text and XML formats of level collections."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan


class Board(NamedTuple):
    start: int  # indexes into LevelSource.lines
    end: int


class LevelSource(ABC):
    """A collection, split into boards. The rows of a board are not yet checked."""

    lines: list[str]
    boards: list[Board]

    @abstractmethod
    def get_span(self, index: int, column: int = 0) -> SourceSpan:
        """The position in the file of `lines[index][column]`."""

    @abstractmethod
    def get_title(self, board_index: int) -> str: ...

    @abstractmethod
    def check_board(self, board: Board, is_enclosed: bool) -> None:
        """Raise if the extent of `board` is ambiguous. `is_enclosed`: its walls are complete."""

    def build_error(
        self, index: int, column: int, message: str, hint: str = ""
    ) -> InvalidFileError:
        span = self.get_span(index, column)
        return InvalidFileError([Diagnostic(span, "error", "bad-level", message, hint)])
