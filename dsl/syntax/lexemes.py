"""A lexer that keeps comments and punctuation, for the formatter and the language server."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from doo.dsl.syntax.grammar import load_grammar

COMMENT_PATTERN = re.compile(r"#[^\n]*")


class Lexeme(NamedTuple):
    kind: str  # NAME (keywords too), NUMBER, MAP, STRING, SIGN, COMMENT, _END for `;`, or STRAY
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def iter_lexemes(text: str) -> Iterator[Lexeme]:
    """`text` need not be syntactically valid."""
    pattern, position = load_grammar().token_pattern, 0
    while match := pattern.match(text, position):
        kind = match.lastgroup or ""
        for comment in COMMENT_PATTERN.finditer(text, position, match.start(kind)):
            yield Lexeme("COMMENT", comment[0].rstrip(), comment.start())
        if kind == "EOF":
            return
        yield Lexeme(kind, match[kind], match.start(kind))
        position = match.end()
