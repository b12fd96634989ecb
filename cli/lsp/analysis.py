"""Editor queries on one version of a document. Lines and columns are as in `SourceSpan`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from doo.cli.lsp.local_names import DECLARATION_KEYWORDS, find_local_symbol, list_declared_indexes
from doo.dsl.semantics.declarations import PRELUDE
from doo.dsl.semantics.loading import check_text
from doo.dsl.semantics.symbols import Symbol
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.dsl.syntax.diagnostics import Diagnostic, SourceSpan
from doo.dsl.syntax.grammar import load_grammar
from doo.dsl.syntax.lexemes import Lexeme, iter_lexemes
from doo.dsl.syntax.tree import SourceFile

EXPRESSION_SYMBOL_KINDS = "class enum member constant predicate effect relation object"
BUILT_IN_NAMES = "me true false int bool abs min max any all none default nothing empty"


class CompletionCandidate(NamedTuple):
    label: str
    kind: str  # a Symbol's, or keyword, or variable
    detail: str = ""


class DocumentAnalysis:
    def __init__(self, source: str, path: Path) -> None:
        self.source, self.file = source, str(path)
        # A space in place of a BOM keeps the columns of the first line as the editor has them.
        self.text = SourceFile(self.file, re.sub("^\ufeff", " ", source)).text
        self.lines = self.text.split("\n")
        _, self.diagnostics, self.symbols = check_text(self.text, self.file)

    def resolve_path(self, span: SourceSpan) -> Path:
        """Spans in the prelude and in shipped domains have a file name without a directory."""
        if span.file == PRELUDE.name:
            return PRELUDE
        return SHIPPED_DOMAINS_DIRECTORY / span.file  # an absolute `span.file` wins

    def get_display_span(self, diagnostic: Diagnostic) -> SourceSpan:
        """Show a diagnostic of an imported file at its import, or else at the first import."""
        if diagnostic.span.file == self.file:
            return diagnostic.span
        imports = [
            SourceSpan(self.file, number, 1, len(line), line)
            for number, line in enumerate(self.lines, 1)
            if re.match(r"\s*import\b", line)
        ]
        matching = [p for p in imports if f'{Path(diagnostic.span.file).name}"' in p.source_line]
        return [*matching, *imports, SourceSpan(self.file, 1, 1)][0]

    def find_symbol(self, line: int, column: int) -> tuple[Symbol, SourceSpan] | None:
        for symbol in self.symbols:
            for span in (symbol.span, *symbol.references):
                is_on_line = span.file == self.file and span.line == line
                if is_on_line and span.column <= column <= span.column + span.length:
                    return symbol, span
        return find_local_symbol(self.text, self.file, line, column)

    def get_doc_comment(self, symbol: Symbol) -> str:
        """The comment lines directly above a declaration in this document."""
        if symbol.span.file != self.file or symbol.kind in ("attribute", "member", "variable"):
            return ""
        preceding = map(str.strip, reversed(self.lines[: symbol.span.line - 1]))
        comments = list(takewhile(lambda line: line.startswith("#"), preceding))
        return "\n".join(line.lstrip("# ") for line in reversed(comments))

    def list_completions(self, line: int, column: int) -> list[CompletionCandidate]:
        """Uses the lexemes before the cursor, since an incomplete line does not parse."""
        offset = sum(len(text) + 1 for text in self.lines[: line - 1]) + column - 1
        preceding = [lexeme for lexeme in iter_lexemes(self.text) if lexeme.start < offset]
        if preceding and self._is_free_text(preceding[-1], offset):
            return []
        if preceding and preceding[-1].kind == "NAME" and preceding[-1].end >= offset:
            preceding.pop()  # the word being typed, by which the editor filters
        words = ["", "", *(lexeme.text for lexeme in preceding if lexeme.kind != "COMMENT")]
        variables = _find_bound_variables(words)
        if words[-1] == ".":
            owner = self._infer_owner(words[:-1], variables)
            return list(dict.fromkeys(self._complete_fields(owner)))
        if words[-1] in ("<-", "effects"):
            return self._complete_symbols("effect")
        declared = self._complete_symbols(*EXPRESSION_SYMBOL_KINDS.split())
        declared += self._complete_symbols("action", "problem")
        local = [CompletionCandidate(name, "variable", kind) for name, kind in variables.items()]
        settings = (
            self._complete_fields(_find_enclosing_call(words), fall_back_to_all=False)
            if words[-1] in "(,"
            else []
        )
        return [*settings, *local, *declared, *_list_keywords()]

    def _infer_owner(self, words: list[str], variables: dict[str, str]) -> str:
        """The class or enum of the term that ends `words`: `a`, `b(i)`, `a.on.on` or a constant."""
        if words[-1] == ")":
            name = _find_enclosing_call(words[:-1])
            return variables.get(name, name)
        name = words[-1]
        if words[-2] == ".":
            owner = self._infer_owner(words[:-2], variables)
            qualified_names = [f"{each}.{name}" for each in self._list_ancestors(owner)]
        elif name in variables:
            return variables[name]
        else:
            qualified_names = [name]
        for symbol in self.symbols:
            if symbol.kind in ("attribute", "object") and symbol.name in qualified_names:
                return _get_declared_type(symbol)
        return name

    def _list_ancestors(self, name: str) -> list[str]:
        """`name`, then its parent class and so on."""
        parents = {s.name: _get_declared_type(s) for s in self.symbols if s.kind == "class"}
        ancestors = [name]
        while (parent := parents.get(ancestors[-1])) and parent not in ancestors:
            ancestors.append(parent)
        return ancestors

    def _is_free_text(self, last: Lexeme, offset: int) -> bool:
        if last.kind == "COMMENT":
            return "\n" not in self.text[last.start : offset]
        return last.kind in ("MAP", "STRING") and offset < last.end

    def _complete_symbols(self, *kinds: str) -> list[CompletionCandidate]:
        return [
            CompletionCandidate(s.name, s.kind, s.signature)
            for s in self.symbols
            if s.kind in kinds
        ]

    def _complete_fields(
        self, owner: str, fall_back_to_all: bool = True
    ) -> Iterator[CompletionCandidate]:
        """The attributes of a class or the fields of an enum; those of all if it is neither."""
        is_declared = any(s.name == owner and s.kind in ("class", "enum") for s in self.symbols)
        owners = self._list_ancestors(owner)
        for symbol in self.symbols:
            name, _, attribute = symbol.name.partition(".")
            if name not in owners and (is_declared or not fall_back_to_all):
                continue
            if symbol.kind == "attribute":
                yield CompletionCandidate(attribute, "attribute", symbol.signature)
            elif fields := re.match(r"enum \w+ ?\((.*?)\)", symbol.signature):
                yield from (
                    CompletionCandidate(f, "attribute", name) for f in re.findall(r"\w+", fields[1])
                )


def _get_declared_type(symbol: Symbol) -> str:
    """The name after the colon of a declaration: a type, or a parent class."""
    match = re.match(r"[^{:]*: ?(\w+)", symbol.signature)
    return match[1] if match else ""


def _find_bound_variables(words: list[str]) -> dict[str, str]:
    """The kinds of the variables bound so far in the last declaration of `words`."""
    variables: dict[str, str] = {}
    for index, (left, separator, right) in enumerate(
        zip(words, words[1:], words[2:], strict=False)
    ):
        if left in DECLARATION_KEYWORDS:
            variables = {}
        elif separator == ":":
            variables |= {words[at]: right for at in list_declared_indexes(words, index)}
        elif separator == "in" and left.isidentifier() and not left[0].isupper():
            variables[left] = "int"
    if "<-" in words[:-1] and "me" not in variables:  # in a rule, me is the object that changes
        variables["me"] = words[len(words) - words[::-1].index("<-") - 4]
    return variables


def _find_enclosing_call(words: list[str]) -> str:
    """The name before the innermost parenthesis that is still open."""
    depth = 0
    for index in range(len(words) - 1, 0, -1):
        depth += (words[index] == "(") - (words[index] == ")")
        if depth > 0:
            return words[index - 1]
    return ""


@cache
def _list_keywords() -> list[CompletionCandidate]:
    words = [*filter(str.isalpha, load_grammar().literals), *BUILT_IN_NAMES.split()]
    return [CompletionCandidate(word, "keyword") for word in sorted(set(words))]
