"""Syntax trees, and the source files that their offsets refer to.

grammars/doo.lark gives the shape of each tree.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

from doo.dsl.syntax.diagnostics import SourceSpan

SyntaxNode = Any  # a SyntaxTree or a Token


class Token(str):
    __slots__ = ("end", "start", "type")
    type: str  # the grammar's name for the terminal
    start: int
    end: int


def build_token(type: str, text: str, start: int) -> Token:
    token = Token(text)
    token.type, token.start, token.end = type, start, start + len(text)
    return token


class SyntaxTree:
    __slots__ = ("children", "data", "end", "start")

    def __init__(self, data: str, children: list[SyntaxNode], start: int, end: int) -> None:
        self.data = data  # the grammar's name for the rule
        self.children = children  # with None for an optional part that is absent
        self.start = start
        self.end = end

    def iter_subtrees(self) -> Iterator[SyntaxTree]:
        """This tree and its descendants, breadth first."""
        pending = [self]
        for tree in pending:
            yield tree
            pending += [child for child in tree.children if isinstance(child, SyntaxTree)]

    def iter_tokens(self) -> Iterator[Token]:
        return (c for tree in self.iter_subtrees() for c in tree.children if isinstance(c, Token))


class SourceFile:
    """A file's text, with no BOM and an LF after every line.

    Node offsets start at `offset`, so that an offset identifies one of several files.
    """

    def __init__(self, file: str, text: str, offset: int = 0) -> None:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.text = text if text.endswith("\n") else text + "\n"
        self.file = file
        self.offset = offset

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines[:-1]), initial=self.offset))

    def get_span(self, node: SyntaxNode) -> SourceSpan:
        """The span of `node`, truncated to its first line."""
        line_number = bisect_right(self._line_starts, node.start)
        line, column = self.lines[line_number - 1], node.start - self._line_starts[line_number - 1]
        length = node.end - node.start
        if column + length > len(line):
            length = max(1, len(line.rstrip()) - column)
        return SourceSpan(self.file, line_number, column + 1, length, line)

    def get_text(self, node: SyntaxNode) -> str:
        return self.text[node.start - self.offset : node.end - self.offset]
