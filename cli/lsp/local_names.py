"""Parameters, bound variables and a problem's named objects, found from lexemes alone."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.semantics.symbols import Symbol
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.dsl.syntax.lexemes import Lexeme, iter_lexemes

DECLARATION_KEYWORDS = ("predicate", "action", "effect", "hypothesis", "train", "test", "problem")
OTHER_KEYWORDS = ("class", "enum", "extend", "relation", "const", "reward", "terminal", "style")


def list_declared_indexes(words: Sequence[str], last: int) -> list[int]:
    """The indexes of the names in `a, b(i): Class`, where `words[last + 1]` is the colon."""
    indexes: list[int] = []
    while last > 1:
        if words[last] == ")":  # skip an index
            last = next((at - 1 for at in range(last, 0, -1) if words[at] == "("), 0)
        word = words[last]
        # After `:`, `=` or `..`, a word ends the previous item of a list of parameters.
        if not word.isidentifier() or word[0].isupper() or words[last - 1] in (":", "=", ".."):
            break
        indexes.append(last)
        if words[last - 1] != ",":
            break
        last -= 2
    return indexes


def find_local_symbol(
    text: str, file: str, line: int, column: int
) -> tuple[Symbol, SourceSpan] | None:
    """The `name: Type` that the name at a position refers to: the last before it, or the next."""
    lines = text.split("\n")
    offset = sum(len(each) + 1 for each in lines[: line - 1]) + column - 1
    lexemes = [lexeme for lexeme in iter_lexemes(text) if lexeme.kind != "COMMENT"]
    words = [lexeme.text for lexeme in lexemes]
    uses = (i for i, x in enumerate(lexemes) if x.kind == "NAME" and x.start <= offset <= x.end)
    if not (use := next(uses, 0)) or words[use - 1] == ".":
        return None
    starts = [
        index
        for index, (_, word, start) in enumerate(lexemes)
        if word in DECLARATION_KEYWORDS + OTHER_KEYWORDS
        and not text[text.rfind("\n", 0, start) + 1 : start].strip()
    ]
    first = max((start for start in starts if start <= use), default=0)
    end = min((start for start in starts if start > use), default=len(words) - 1)
    candidates = [
        (index, words[colon + 1])
        for colon in range(first + 1, end)
        if words[colon] == ":"
        for index in list_declared_indexes(words, colon - 1)
        if words[index] == words[use]
    ]
    if not candidates:
        return None
    index, type_name = max((c for c in candidates if c[0] <= use), default=candidates[0])

    def get_span(lexeme: Lexeme) -> SourceSpan:
        number = text.count("\n", 0, lexeme.start) + 1
        start = lexeme.start - text.rfind("\n", 0, lexeme.start)
        return SourceSpan(file, number, start, len(lexeme.text), lines[number - 1])

    references = tuple(
        get_span(lexemes[at])
        for at in range(first + 1, end)
        if words[at] == words[use] and at != index and words[at - 1] != "."
    )
    signature = f"{words[use]}: {type_name}"
    symbol = Symbol("variable", words[use], get_span(lexemes[index]), signature, references)
    return symbol, get_span(lexemes[use])
