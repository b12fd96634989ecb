"""Parses PDDL text with grammars/pddl.lark, and reports errors at their position in the file."""

from __future__ import annotations

import re
import sys
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import lark

from doo.dsl.support.cache import get_or_build
from doo.dsl.support.messages import format_list, format_suggestion
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.dsl.syntax.tree import SourceFile, build_token

GRAMMAR_PATH = Path(__file__).parents[2] / "grammars" / "pddl.lark"
TOKEN_PATTERN = re.compile(r";[^\n]*|[()]|[^\s();]+")
UNSUPPORTED_FEATURES = {
    word: feature
    for feature, words in {
        "durative actions": ":durative-action :durative-actions :duration-inequalities "
        ":continuous-effects :timed-initial-literals :time :process :event",
        "numeric fluents": ":fluents :numeric-fluents < <= > >= + * / decrease assign scale-up "
        "scale-down",
        "object fluents": ":object-fluents",
        "derived predicates": ":derived :derived-predicates :axiom :domain-axioms",
        "preferences and constraints": ":preferences :constraints preference",
        "non-deterministic effects": ":non-deterministic :probabilistic-effects oneof "
        "probabilistic",
        "task hierarchies": ":hierarchy :task :method :htn",
    }.items()
    for word in words.split()
}
SUPPORTED_HINT = "doo reads STRIPS and ADL, with action costs"
TERMINAL_DESCRIPTIONS = {
    "NAME": "a name",
    "VARIABLE": "a variable",
    "NUMBER": "a number",
    "KEYWORD": "a requirement",
    "FACTS": "`(`",
    "$END": "the end of the file",
}

Node = Any  # a lark.Tree or a lark.Token


class PddlSource:
    """A PDDL file. `text` is in lower case, and has the same offsets as the original."""

    def __init__(self, file: str, text: str) -> None:
        self.file = SourceFile(file, text)
        self.text = self.file.text.encode(errors="replace").lower().decode()

    def get_span(self, node: Node) -> SourceSpan:
        """The span of a token, or of the first token of a tree."""
        if isinstance(node, lark.Tree):
            node = next(node.scan_values(lambda value: value is not None), None)
        return self.get_span_at(node.start_pos, node) if node else self.get_span_at(0, "(")

    def get_span_at(self, offset: int, word: str) -> SourceSpan:
        return self.file.get_span(build_token("", word, offset))

    def build_error(self, node: Node, code: str, message: str, hint: str = "") -> InvalidFileError:
        span = node if isinstance(node, SourceSpan) else self.get_span(node)
        return InvalidFileError([Diagnostic(span, "error", code, message, hint)])

    def build_unsupported_error(self, node: Node, word: str, feature: str = "") -> InvalidFileError:
        message = f"{feature or UNSUPPORTED_FEATURES[word]} (`{word}`) are not supported"
        return self.build_error(node, "unsupported", message, SUPPORTED_HINT)

    def parse(self, expected_kind: str) -> Node:
        """The tree of the file, which must be a `domain`, a `problem` or a `trajectory`."""
        try:
            tree: Node = _load_parser().parse(self.text).children[0]
        except lark.UnexpectedInput as error:
            raise self._diagnose_syntax_error(error) from None
        if (kind := tree.data) != expected_kind:
            message = f"this file is a PDDL {kind}, where a {expected_kind} is expected"
            hint = "give the domain first, and the problem with --problem"
            raise self.build_error(tree, "syntax", message, hint * (kind != "trajectory"))
        return tree

    def _diagnose_syntax_error(self, error: Any) -> InvalidFileError:
        is_at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        offset = len(self.text) if is_at_end else error.pos_in_stream
        heads: list[re.Match[str]] = []  # for each open list, its first word or else its `(`
        previous = None
        for token in TOKEN_PATTERN.finditer(self.text):
            if token[0][0] == ";":
                continue
            if previous and previous[0] == "(" and token[0] not in "()":
                heads[-1] = token
            if token.end() > offset:
                return self._describe_unexpected_token(token, heads, error)
            if token[0] == "(":
                heads.append(token)
            elif token[0] == ")":
                heads.pop()
            previous = token
        if not heads:
            return self.build_error(self.get_span_at(0, "("), "empty-file", "this file has no PDDL")
        span = self.get_span_at(heads[-1].start(), heads[-1][0])
        return self.build_error(span, "unclosed", "the file ends before the `)` of this list")

    def _describe_unexpected_token(
        self, token: re.Match[str], heads: list[re.Match[str]], error: Any
    ) -> InvalidFileError:
        for match in [token, *heads[-1:]]:
            if match[0] in UNSUPPORTED_FEATURES:
                span = self.get_span_at(match.start(), match[0])
                return self.build_unsupported_error(span, match[0])
        span, head = self.get_span_at(token.start(), token[0]), heads[-1][0] if heads else ""
        if head == "=" and token[0] == "(":
            return self.build_unsupported_error(span, head, "numeric fluents")
        parser = _load_parser()
        terminals = error.interactive_parser.accepts()
        expected = sorted(
            {
                TERMINAL_DESCRIPTIONS.get(name) or f"`{parser.get_terminal(name).pattern.value}`"
                for name in terminals
            }
        )
        hint = format_suggestion(token[0], (word.strip("`") for word in expected if ":" in word))
        if not hint and token[0].startswith(":") and len(heads) > 1:
            hint = "a `)` may be missing before it"
        message = f"unexpected `{token[0][:40]}`; expected {format_list(expected, 12, ' or ')}"
        return self.build_error(span, "syntax", message, hint)


@cache
def _load_parser() -> lark.Lark:
    text = GRAMMAR_PATH.read_text(encoding="utf-8")

    def serialize_parser() -> bytes:
        lark.Lark(text, parser="lalr").save(buffer := BytesIO())
        return buffer.getvalue()

    key = repr(("lark", lark.__version__, sys.version_info[:2], text))
    return lark.Lark.load(BytesIO(get_or_build(key, serialize_parser)))
