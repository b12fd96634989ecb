"""Level collections (.xsb, .sok, .slc, .txt, Boxoban), read through a domain's own legend."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.ir.expressions import FALSE, ProblemGoal
from doo.dsl.ir.maps import Legend, ParsedMap
from doo.dsl.ir.problems import Problem, build_fixed_problem
from doo.dsl.ir.relational import ObjectSymbols, resolve_symbols
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath, read_text
from doo.dsl.support.messages import replace_control_characters
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.formats.levels.checks import AgentConstraint, LevelConstraints
from doo.interpreter.formats.levels.source import Board, LevelSource
from doo.interpreter.formats.levels.text_format import (
    BoardAlphabet,
    TextLevelSource,
    format_level_name,
)
from doo.interpreter.formats.run_lengths import (
    RunLengthError,
    RunLengthLimitError,
    expand_run_lengths,
)

MAX_ERROR_COUNT = 20
MAX_CACHED_MAP_SIDE = 64
XML_START = re.compile(r"\s*+<(?:\?xml|!--|!DOCTYPE|SokobanLevels|LevelCollection)", re.I)


class BoardRows(NamedTuple):
    texts: list[str]
    line_indexes: Sequence[int]  # the source line of each text
    is_run_length_encoded: bool  # if so, columns differ from those of the file


def read_levels(path: FilePath, domain: Domain, number: int | None = None) -> list[Problem]:
    """A file's levels as test problems, or only the one of this number, counted from 1.

    They are named "1", "2" and so on, and "44 (Duh!)" where there is a title.
    """
    text = read_text(path)
    content = Path(path).read_bytes() if XML_START.match(text) and os.path.isfile(path) else None
    return _LevelReader(text, domain, os.fspath(path), content).read_problems(number)


def parse_levels(
    text: str, domain: Domain, file: str = "<text>", number: int | None = None
) -> list[Problem]:
    return _LevelReader(text, domain, file).read_problems(number)


class _LevelReader:
    def __init__(self, text: str, domain: Domain, file: str, content: bytes | None = None) -> None:
        self.file = file
        self.domain, self.legend = domain, domain.legend
        symbols = " ".join([*self.legend.squares, *self.legend.edges])
        if not symbols:
            raise UsageError(f"{domain.file} has no legend, so it cannot read levels")
        if "\0" in text:
            raise DooError(f"{file} has NUL bytes, as UTF-16 text does; save it as UTF-8")
        self.constraints = LevelConstraints(domain)
        if domain.is_relational:
            self._require_no_names()
        self.off_grid_objects = self._find_off_grid_objects()
        self.alphabet = BoardAlphabet(self.legend)
        self.square_cache = _SquareCache(self.legend)
        agent_classes = [agent.cls for agent in self.constraints.agents]
        self.agent_symbols = frozenset(
            symbol
            for symbol, legend_objects in self.legend.squares.items()
            if any(legend_object.owner in agent_classes for legend_object in legend_objects)
        )
        self.source: LevelSource
        if XML_START.match(text):
            from doo.interpreter.formats.levels.xml_format import XmlLevelSource

            self.source = XmlLevelSource(file, text, content)
            if not self.source.boards:
                raise DooError(f"{file} is XML, and has no <Level> element")
        else:
            self.source = TextLevelSource(
                file, text, self.alphabet, self.constraints.requires_enclosure, self.agent_symbols
            )
            if not self.source.boards:
                legend = f"the legend of {domain.name}: {symbols}"
                raise DooError(f"{file} has no level written in {legend}")
            self._join_split_boards()

    def read_problems(self, number: int | None) -> list[Problem]:
        count = len(self.source.boards)
        if number is not None and not 1 <= number <= count:
            raise UsageError(f"{self.file} has no level {number}; its levels run from 1 to {count}")
        indexes = range(count) if number is None else [number - 1]
        self.check_expanded_size(indexes)
        problems, errors = [], list[Diagnostic]()
        for index in indexes:
            try:
                problems.append(self.build_problem(index))
            except InvalidFileError as error:
                errors += [
                    found._replace(message=f"level {index + 1}: {found.message}")
                    for found in error.diagnostics
                ]
                if len(errors) >= MAX_ERROR_COUNT:
                    break
        if errors:
            raise InvalidFileError(errors)
        return problems

    def _join_split_boards(self) -> None:
        """Count a board split by a blank line as one, so later levels keep their numbers."""
        boards = self.source.boards[:1]
        for board in self.source.boards[1:]:
            if self._is_split_board(boards[-1], board):
                boards[-1] = Board(boards[-1].start, board.end)
            else:
                boards.append(board)
        self.source.boards = boards

    def _is_split_board(self, upper: Board, lower: Board) -> bool:
        """Whether only one part has the agent, and it takes both parts to enclose it."""
        lines = self.source.lines
        parts = [lines[upper.start : upper.end], lines[lower.start : lower.end]]
        with_agent = [part for part in parts if not self.agent_symbols.isdisjoint("".join(part))]
        if len(with_agent) != 1 or "".join(lines[upper.end : lower.start]).strip():
            return False
        return self._is_enclosed([*parts[0], *parts[1]]) and not self._is_enclosed(with_agent[0])

    def _is_enclosed(self, texts: Sequence[str]) -> bool:
        try:
            parsed_map = self.legend.read_map(texts, lambda _: self.source.get_span(0))
        except InvalidFileError:
            return False
        return not any(self._find_exit(agent, parsed_map) for agent in self.constraints.agents)

    def _require_no_names(self) -> None:
        """A board has no names, so it cannot give what only names can express."""
        domain, examples = self.domain, self.constraints.examples
        references = (a for a in domain.attributes if a.type.classes)
        missing = [
            *(f"the constant {constant.name}" for constant in domain.constants),
            *(f"facts of {name}" for name in domain.relations if any(e[name] for e in examples)),
            *(
                f"the reference {a}"
                for a in references
                if not domain.classes[a.class_name].position
            ),
            *["a goal"] * (domain.goal.body == ProblemGoal(FALSE)),
        ]
        if missing:
            raise UsageError(
                f"a level cannot give {missing[0]}, which the problems of {domain.file} have;"
                " write it as a problem with a `map`"
            )

    def _find_off_grid_objects(self) -> Objects:
        """Objects of classes without a position, which are copied from the domain's problems."""
        found: Objects = {}
        for name, cls in self.domain.classes.items():
            variants = {tuple(example[name]) for example in self.constraints.examples}
            if cls.position or not all(variants):
                continue
            if len(variants) > 1:
                raise UsageError(
                    f"a level cannot give a {name}, which has no x and y, and the problems of "
                    f"{self.domain.file} differ in theirs"
                )
            found[name] = list(*variants)
        return found

    def check_expanded_size(self, indexes: Sequence[int]) -> None:
        """Check that the run-length expansion of the boards is within `limits.FILE_BYTES`."""
        expanded_length = 0
        for index in indexes if "(" in self.alphabet.run_length_symbols else ():
            for number in range(*self.source.boards[index]):
                if self.alphabet.run_length_symbols.isdisjoint(line := self.source.lines[number]):
                    continue
                try:
                    expanded_length += len(
                        expand_run_lengths(line, limits.FILE_BYTES, expanded_length)
                    )
                except RunLengthLimitError as error:
                    message = f"level {index + 1}: {error.cause}"
                    raise self.source.build_error(number, error.index, message) from None
                except RunLengthError:  # reported if its level is read
                    continue

    def build_problem(self, index: int) -> Problem:
        board = self.source.boards[index]
        try:
            objects = self._read_objects(board)
        except InvalidFileError:
            self.source.check_board(board, is_enclosed=False)  # names the more likely cause
            raise
        self.source.check_board(board, is_enclosed=self.constraints.requires_enclosure)
        name = replace_control_characters(
            format_level_name(index + 1, self.source.get_title(index))
        )
        objects, span = objects | self.off_grid_objects, self.source.get_span(board.start)
        if self.domain.is_relational:
            symbols = ObjectSymbols(self.domain.classes, self.domain.relations)
            objects = resolve_symbols(symbols, objects, {}, (), span)
        return build_fixed_problem(name, objects, span)

    def _read_objects(self, board: Board) -> Objects:
        if board.start == board.end:
            raise InvalidFileError([])  # `check_board` reports it
        rows = self._decode_rows(board)
        parsed_map = self._read_map(rows)
        for agent in self.constraints.agents:
            self._check_agent_count(agent, len(parsed_map.objects[agent.cls.name]), board)
            self._check_enclosure(agent, parsed_map, rows)
        return parsed_map.objects

    def _decode_rows(self, board: Board) -> BoardRows:
        numbers, run_symbols = range(*board), self.alphabet.run_length_symbols
        lines = self.source.lines[board.start : board.end]
        encoded_indexes = [
            n for n, line in zip(numbers, lines, strict=True) if not run_symbols.isdisjoint(line)
        ]
        if not encoded_indexes:
            return BoardRows(lines, numbers, is_run_length_encoded=False)
        rows = [(text, number) for number in numbers for text in self._expand_line(number)]
        if len(encoded_indexes) == 1 and len(lines) > 2 and not self.constraints.requires_enclosure:
            self._check_encoded_width(encoded_indexes[0], rows)
        return BoardRows(
            [text for text, _ in rows], [number for _, number in rows], is_run_length_encoded=True
        )

    def _check_encoded_width(self, number: int, rows: Sequence[tuple[str, int]]) -> None:
        """Without an enclosure check, only its width distinguishes an encoded row from a typo."""
        widths = {len(text) for text, line in rows if line != number}
        if any(len(text) not in widths for text, line in rows if line == number):
            column, symbol = next(
                p
                for p in enumerate(self.source.lines[number])
                if p[1] in self.alphabet.run_length_symbols
            )
            message = f"`{symbol}` is not in the legend"
            hint = "as a run length, it gives this row a width that no other row has"
            raise self.source.build_error(number, column, message, hint)

    def _expand_line(self, number: int) -> list[str]:
        line, run_symbols = self.source.lines[number].rstrip(), self.alphabet.run_length_symbols
        try:
            text = expand_run_lengths(line, limits.FILE_BYTES) if "(" in run_symbols else line
        except RunLengthError as error:
            raise self.source.build_error(number, error.index, error.cause) from None
        return text.removesuffix("|").split("|") if "|" in run_symbols else [text]

    def _read_map(self, rows: BoardRows) -> ParsedMap:
        if cached_map := self.square_cache.read_map(rows.texts):
            return cached_map
        try:
            return self.legend.read_map(
                rows.texts, lambda i: self.source.get_span(rows.line_indexes[i])
            )
        except InvalidFileError as error:
            if not rows.is_run_length_encoded:
                raise
            found = (
                d._replace(span=self._find_source_span(d.span, rows)) for d in error.diagnostics
            )
            raise InvalidFileError(found) from None

    def _find_source_span(self, span: SourceSpan, rows: BoardRows) -> SourceSpan:
        """The span of the first invalid character of an encoded line, or else of its start."""
        index = next(i for i in rows.line_indexes if self.source.get_span(i).line == span.line)
        symbols = enumerate(self.source.lines[index])
        invalid_columns = (
            column for column, symbol in symbols if symbol not in self.alphabet.allowed_symbols
        )
        return self.source.get_span(index, next(invalid_columns, 0))

    def _check_agent_count(self, agent: AgentConstraint, count: int, board: Board) -> None:
        if count != 1:
            name = agent.cls.name
            message = f"it has {f'{count} objects of class' if count else 'no'} {name}"
            hint = f"every problem of {self.domain.name} has exactly one; " + (
                "is a blank line missing between two boards?"
                if count
                else "has a blank line or a broken row cut a board in two?"
            )
            raise self.source.build_error(board.start, 0, message, hint)

    def _find_exit(self, agent: AgentConstraint, parsed_map: ParsedMap) -> tuple[int, int] | None:
        """A square from which `agent` can leave. Adds implied border barriers to `parsed_map`."""
        size = parsed_map.width, parsed_map.height
        if not self.constraints.find_exit_square(agent, parsed_map.objects, size):
            return None
        for name, barriers in self.constraints.build_border_barriers(
            agent, parsed_map.objects
        ).items():
            parsed_map.objects[name] += barriers
        return self.constraints.find_exit_square(agent, parsed_map.objects, size)

    def _check_enclosure(
        self, agent: AgentConstraint, parsed_map: ParsedMap, rows: BoardRows
    ) -> None:
        if square := self._find_exit(agent, parsed_map):
            message = (
                f"the {agent.cls.name} can walk off the map, at x = {square[0]}, y = {square[1]}"
            )
            hint = "look for a gap in the outer wall, or a row that is missing or shifted"
            hint += "; digits were read as run lengths" if rows.is_run_length_encoded else ""
            row, column = parsed_map.height - square[1], square[0] - 1
            if parsed_map.height < len(rows.texts):  # edges take every second row and column
                row, column = 2 * row + 1, 2 * column + 1
            row = min(row, len(rows.texts) - 1)
            column += min(len(text) - len(text.lstrip()) for text in rows.texts)
            raise self.source.build_error(
                rows.line_indexes[row], 0 if rows.is_run_length_encoded else column, message, hint
            )


class _SquareCache(dict[tuple[str, int, int], list[tuple[str, tuple[int, ...]]]]):
    """Caches the objects for each (symbol, x, y), which levels then share."""

    def __init__(self, legend: Legend) -> None:
        self.legend = legend
        self.symbols = {" "} | {
            symbol
            for symbol, legend_objects in legend.squares.items()
            if not any(
                a.type.is_bounded
                for legend_object in legend_objects
                for a in legend_object.owner.position or ()
            )
        }

    def __missing__(self, key: tuple[str, int, int]) -> list[tuple[str, tuple[int, ...]]]:
        symbol, x, y = key
        legend_objects = self.legend.squares.get(symbol, ())
        return self.setdefault(
            key,
            [
                (legend_object.owner.name, legend_object.build_row_at(x, y))
                for legend_object in legend_objects
            ],
        )

    def read_map(self, texts: Sequence[str]) -> ParsedMap | None:
        """A fast path for `Legend.read_map`. None if `texts` needs its validation or dedenting."""
        texts = [text.rstrip() for text in texts]
        width, height = max(map(len, texts)), len(texts)
        is_cacheable = all(texts) and self.symbols.issuperset("".join(texts))
        if (
            not is_cacheable
            or max(width, height) > MAX_CACHED_MAP_SIDE
            or all(text[0] == " " for text in texts)
        ):
            return None
        objects: Objects = {name: [] for name in self.legend.classes}
        for y, text in zip(range(height, 0, -1), texts, strict=True):
            for x, symbol in enumerate(text, 1):
                for name, row in self[symbol, x, y]:
                    objects[name].append(row)
        return ParsedMap(objects, width, height)
