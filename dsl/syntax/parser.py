"""Parses one declaration at a time, so that a syntax error does not affect the others.

The tokenizer here feeds Lark's LALR parser. As in Lark's contextual lexer, a word is a keyword, and
a line break a terminator, only where the parser accepts one. Unlike that lexer, it never splits a
word (`notA` is one name), and it compiles one regular expression instead of one for each state.
"""

from __future__ import annotations

import re
from itertools import islice
from typing import NamedTuple

from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.dsl.syntax.grammar import DeclarationParser, UnexpectedTokenError, load_grammar
from doo.dsl.syntax.tree import SourceFile, SyntaxTree, Token, build_token

ANY_WORD = "*"  # in `unparsed_words` if a whole file could not be parsed
# Where the parser accepts both a keyword and a name, the text after the word tells them apart.
SETTING_NAME = r"\s*=(?!=)"  # Box(count = 1)
NAME_SUFFIXES = {
    "requires": r"\s*\.",  # a rule for a class of that name
    "goal": rf"[^\S\n]*(?:[,;}}#\n]|for\b)|\s*\(\s*(?:\)|\w+{SETTING_NAME})",  # an object
}


class ParseResult(NamedTuple):
    declarations: list[SyntaxTree]
    errors: list[Diagnostic]
    unparsed_words: set[str]  # those of the declarations that have errors


def parse_source(source: SourceFile) -> list[SyntaxTree]:
    """The declarations of `source`. Raises InvalidFileError on a syntax error."""
    parsed = parse_declarations(source)
    if parsed.errors:
        raise InvalidFileError(parsed.errors)
    return parsed.declarations


def parse_declarations(source: SourceFile) -> ParseResult:
    """The valid declarations of `source`, and a diagnostic for each invalid one."""
    parsed = ParseResult([], [], set())
    if limit_error := _check_token_limit(source):
        return ParseResult([], [limit_error], {ANY_WORD})
    position = 0
    while position < len(source.text):
        try:
            trees, position = _parse_declaration(source.text, position, source.offset)
            parsed.declarations.extend(trees)
        except UnexpectedTokenError as error:
            position = _recover_from_error(error.tokens, position, source, parsed)
    return parsed


def _recover_from_error(
    tokens: list[Token], start: int, source: SourceFile, parsed: ParseResult
) -> int:
    """Record the error of the declaration at `start`, and return the offset of the next one."""
    from doo.dsl.syntax.error_recovery import (
        diagnose_missing_brace,
        diagnose_syntax_error,
        find_closest_keyword,
    )

    error, end = diagnose_syntax_error(tokens, source)
    if parsed.declarations and (
        brace_error := diagnose_missing_brace(parsed.declarations[-1], tokens, source)
    ):
        error, start = brace_error, parsed.declarations.pop().start - source.offset
    parsed.errors.append(error)
    parsed.unparsed_words.update(re.findall(r"\w+", source.text[start:end]))
    parsed.unparsed_words.add(keyword := find_closest_keyword(tokens[0]))
    if keyword == "import" or error.code == "not-doo":
        parsed.unparsed_words.add(ANY_WORD)
    return end


def _check_token_limit(source: SourceFile) -> Diagnostic | None:
    if len(source.text) > limits.TOKENS:
        matches = load_grammar().token_pattern.finditer(source.text)
        for match in islice(matches, limits.TOKENS, None):
            if (kind := match.lastgroup or "") != "EOF":
                token = build_token(kind, match[kind], source.offset + match.start(kind))
                message = f"a file has at most {limits.TOKENS:,} tokens"
                return Diagnostic(source.get_span(token), "error", "limit", message)
    return None


def _parse_declaration(text: str, position: int, offset: int) -> tuple[list[SyntaxTree], int]:
    """The declaration at `position` (none at the end of `text`), and its end offset."""
    _, literals, pattern, terminator = load_grammar()
    parser = DeclarationParser()
    brace_depth = 0
    while match := pattern.match(text, position):
        kind = match.lastgroup or ""
        start, end = match.span(kind)
        lookaheads = parser.get_lookaheads()
        if "_END" in lookaheads and start > position:
            line_break = text.find("\n", position, start)
            if line_break >= 0 and terminator.match(text, line_break):
                kind, start, end = "_END", line_break, line_break + 1
        word = text[start:end]
        if kind == "SIGN":
            if word == "<-" and literals[word] not in lookaheads:  # `x<-1` is `x < -1`
                word, end = "<", end - 1
            kind = literals[word]
            brace_depth += (word == "{") - (word == "}")
        elif kind == "NAME":
            if literals.get(word) in lookaheads and not (
                kind in lookaheads
                and re.compile(NAME_SUFFIXES.get(word, SETTING_NAME)).match(text, end)
            ):
                kind = literals[word]
        elif kind == "EOF":
            if not parser.tokens:
                break
            kind = "$END"
        parser.feed_token(build_token(kind, word, start + offset))
        if kind == "_END" and not brace_depth:
            return parser.values[0].children, end
        position = end
    return [], len(text)
