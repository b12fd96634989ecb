"""XML level collections (.slc): a `Level` element for each board, and an `L` for each row."""

from __future__ import annotations

from typing import NoReturn
from xml.parsers import expat

from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.formats.levels.source import Board, LevelSource


class XmlLevelSource(LevelSource):
    """`lines` holds the rows, and an empty line for each `Level` start tag before its rows."""

    def __init__(self, file: str, text: str, content: bytes | None = None) -> None:
        """`content` is the undecoded file, whose XML declaration names its encoding."""
        self.lines, self.boards = [], []
        self._file, self._source_lines = file, text.split("\n")
        self._positions: list[tuple[int, int]] = []  # the line and column of each of `lines`
        self._titles: list[str] = []
        self._open_tags: list[str] = []
        self._row_chunks: list[str] = []
        self._parser = parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = self._add_text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        try:
            parser.Parse(text if content is None else content, True)
        except expat.ExpatError as error:
            self._refuse(f"malformed XML: {expat.ErrorString(error.code)}")
        except (LookupError, ValueError):
            self._refuse("the encoding in the XML declaration is not supported; use UTF-8")

    def get_span(self, index: int, column: int = 0) -> SourceSpan:
        line, start = self._positions[index]
        return self._build_span(line, start + column)

    def get_title(self, board_index: int) -> str:
        return self._titles[board_index]

    def check_board(self, board: Board, is_enclosed: bool) -> None:
        if not "".join(self.lines[board.start : board.end]).strip():
            raise self.build_error(board.start - 1, 0, "this <Level> has no rows in <L> elements")

    def _build_span(self, line: int, column: int) -> SourceSpan:
        return SourceSpan(
            self._file, line, column + 1, 1, "".join(self._source_lines[line - 1 : line])
        )

    def _get_position(self) -> tuple[int, int]:
        return self._parser.CurrentLineNumber, self._parser.CurrentColumnNumber

    def _refuse(self, message: str) -> NoReturn:
        span = self._build_span(*self._get_position())
        raise InvalidFileError([Diagnostic(span, "error", "bad-level", message)]) from None

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        self._refuse(f"the XML entity {name[:80]} is not expanded; write its text instead")

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2].lower()
        parent = self._open_tags[-1] if self._open_tags else ""
        if len(self._open_tags) == limits.NESTING:
            self._refuse(f"XML elements nest at most {limits.NESTING} deep")
        if parent == "l" or (tag == "level" and tag in self._open_tags):
            self._refuse(f"this element cannot be inside <{'L' if parent == 'l' else 'Level'}>")
        if tag == "l" and parent != "level":
            self._refuse("<L> must be directly inside <Level>")
        self._open_tags.append(tag)
        if tag in ("level", "l"):
            self.lines.append("")
            self._positions.append(self._get_position())
        if tag == "level":
            self.boards.append(Board(len(self.lines), len(self.lines)))
            titles = (value for key, value in attributes.items() if key.lower() == "id")
            self._titles.append(" ".join(next(titles, "").split()))

    def _add_text(self, text: str) -> None:
        if self._open_tags[-1] == "l":
            if not self._row_chunks:
                self._positions[-1] = self._get_position()
            self._row_chunks.append(text)

    def _end_element(self, name: str) -> None:
        if self._open_tags.pop() == "l":
            self.lines[-1] = "".join(self._row_chunks)
            self._row_chunks.clear()
            self.boards[-1] = self.boards[-1]._replace(end=len(self.lines))
