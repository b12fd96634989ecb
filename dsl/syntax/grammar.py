"""Lark's LALR parser for grammars/doo.lark, and the token patterns derived from that grammar."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Container
from contextvars import ContextVar
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import lark

from doo.dsl.support.cache import get_or_build
from doo.dsl.syntax.tree import SyntaxNode, SyntaxTree, Token

GRAMMAR_PATH = Path(__file__).parents[2] / "grammars" / "doo.lark"


class Grammar(NamedTuple):
    parser: lark.Lark
    literals: dict[str, str]  # the terminal name of each keyword and operator
    token_pattern: re.Pattern[str]  # whitespace and comments, then one token
    terminator_pattern: re.Pattern[str]


class UnexpectedTokenError(Exception):
    """The parser rejected the last of `tokens`."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens


class DeclarationParser:
    """Lark's interactive parser for one declaration, with source offsets on the trees.

    Lark's `propagate_positions` would do work at every reduction, and most of those build no tree.
    """

    def __init__(self) -> None:
        self._parser = load_grammar().parser.parse_interactive("")
        self.tokens: list[Token] = []
        self.values: list[SyntaxNode] = self._parser.parser_state.value_stack
        self.start_offsets: list[int] = []  # parallel to `values`
        self.get_lookaheads: Callable[[], Container[str]] = self._parser.choices

    def feed_token(self, token: Token) -> None:
        reset_token = _active_parser.set(self)
        try:
            self._parser.feed_token(token)  # type: ignore[arg-type]  # Lark reads only `type`
        except lark.UnexpectedToken:
            raise UnexpectedTokenError([*self.tokens, token]) from None
        finally:
            _active_parser.reset(reset_token)
        self.start_offsets[len(self.values) - 1 :] = (token.start,)
        self.tokens.append(token)

    @classmethod
    def find_expected_terminals(cls, prefix: list[Token]) -> set[str]:
        """The terminals that can follow `prefix`: the LALR lookaheads are only a superset."""
        parser = cls()
        for token in prefix:
            parser.feed_token(token)
        parser.values[:] = [None] * len(parser.values)  # Lark 1.1.9 deep-copies them recursively
        terminals: set[str] = parser._parser.accepts()  # type: ignore[no-untyped-call]
        return terminals - {"$END"}


_active_parser: ContextVar[DeclarationParser] = ContextVar("active_parser")


def _build_tree(rule_name: str, children: list[SyntaxNode]) -> SyntaxTree:
    """Lark calls this after it pops the rule's symbols, and before it shifts the lookahead."""
    parser = _active_parser.get()
    start = parser.start_offsets[len(parser.values)]
    return SyntaxTree(str(rule_name), children, start, parser.tokens[-1].end)


@cache
def load_grammar() -> Grammar:
    """Analyse the grammar once for each user, and load Lark's saved parser afterwards.

    Lark's `cache=` option writes the same pickle, but in place and with no checksum, so two
    processes that start together could corrupt it.
    """
    text = GRAMMAR_PATH.read_text(encoding="utf-8")
    options: dict[str, Any] = {"parser": "lalr", "lexer": "basic"}

    def serialize_parser() -> bytes:
        lark.Lark(text, tree_class=_build_tree, **options).save(buffer := BytesIO())
        return buffer.getvalue()

    callback_name = f"{__name__}.{_build_tree.__name__}"  # the pickle refers to it
    key = repr(("lark", lark.__version__, sys.version_info[:2], callback_name, options, text))
    parser = lark.Lark.load(BytesIO(get_or_build(key, serialize_parser)))
    patterns = {t.name: t.pattern.value for t in parser.terminals if t.pattern.type == "re"}
    literals = {t.pattern.value: t.name for t in parser.terminals if t.pattern.type == "str"}
    token_pattern = _compile_token_pattern(patterns, literals)
    return Grammar(parser, literals, token_pattern, re.compile(patterns["_END"]))


def _compile_token_pattern(patterns: dict[str, str], literals: dict[str, str]) -> re.Pattern[str]:
    """Matches at every offset, so that invalid text can be tokenized too."""
    signs = sorted((sign for sign in literals if not sign.isalpha()), key=len, reverse=True)
    groups = {name: patterns[name] for name in ("NAME", "NUMBER", "MAP", "STRING")}
    groups |= {"SIGN": "|".join(map(re.escape, signs)), "_END": ";"}
    groups |= {"EOF": r"\Z", "STRAY": r'\w+|"""|.'}
    alternatives = "|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items())
    return re.compile(rf"(?:\s+|{patterns['COMMENT']})*+(?:{alternatives})")
