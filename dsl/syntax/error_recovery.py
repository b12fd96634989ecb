"""Diagnoses syntax errors, and finds the offset at which parsing resumes."""

from __future__ import annotations

import re

from doo.dsl.support.messages import find_closest_name, format_suggestion
from doo.dsl.syntax.diagnostics import DETERMINISTIC_RULES_HINT, SETTINGS_HINT, Diagnostic
from doo.dsl.syntax.grammar import DeclarationParser, load_grammar
from doo.dsl.syntax.tree import SourceFile, SyntaxTree, Token, build_token

DECLARATION_KEYWORDS = (
    "domain import const enum class effect predicate action goal terminal reward discount "
    "hypothesis legend style train test problem layout relation extend"
)
# The start of a line that can only be a declaration, even if a brace is still open before it.
DECLARATION_PATTERN = re.compile(
    rf"^([^\S\n]*)(?:{DECLARATION_KEYWORDS.replace(' ', '|')})(?=[^\S\n]+[^\s:,=]|[^\S\n]*\{{)",
    re.M,
)
PDDL_PATTERN = re.compile(r"(?:;.*|\s)*+\(\s*define\b", re.I)
TERMINAL_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "text in double quotes",
    "MAP": 'a map between """ and """',
    "_END": "the end of the line",
}
OPERATORS = {"+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "and", "or", "."}
SYMBOL_HINTS = {
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    "'": "a string is enclosed in double quotes",
    "\u201c": 'a string is enclosed in straight double quotes: "',
    "[": "lists have no brackets, and a range is written 1..5",
    "\ufffd": "save the file as UTF-8",
}
WORD_HINTS = {
    "implies": "write `not a or b`",
    "in": "write `a == b or a == c`, or `1 <= a <= 5`",
    "when": "a condition starts with `if`",
    "unless": "write `if not`",
    "else": "write a second rule: the first that matches wins",
}
EVERY_STEP_WORDS = ("always", "tick", "step", "event", "process", "dynamics", "update")
RULE_HINT = "a rule is written `Class.attribute <- Effect`"
EFFECT_HINT = "a rule takes an effect: Rel(1) adds, Flip(1) negates and Set(VALUE) assigns"
COMMENT_HINT = "a comment starts with #"
ErrorCause = tuple[Token, str, str, str]  # the token to point at, a code, a message and a hint


def diagnose_syntax_error(tokens: list[Token], source: SourceFile) -> tuple[Diagnostic, int]:
    """The diagnostic, and the offset in the text of the next declaration."""
    text, offset = source.text, source.offset
    first = tokens[0]
    search_start = _find_recovery_offset(tokens, text, offset)
    resume = _find_next_declaration(text, source.get_span(first).column, search_start)
    if tokens[-1].start - offset >= resume or tokens[-1].type == "$END":
        consumed = [t for t in tokens if t.start - offset < resume and t.type != "$END"]
        token, code, message, hint = _diagnose_incomplete_declaration(consumed)
    else:
        token, code, message, hint = _diagnose_unexpected_token(tokens, text, offset)
    if PDDL_PATTERN.match(text):
        token, code, message = first, "not-doo", "this is PDDL, not a .doo file"
        hint, resume = "name it .pddl, and `doo import` translates it", len(text)
    if "\0" in text:
        token, code, message = first, "not-doo", "this is not UTF-8 text"
        hint, resume = "save the file as UTF-8", len(text)
    return Diagnostic(source.get_span(token), "error", code, message, hint), resume


def find_closest_keyword(token: Token) -> str:
    return find_closest_name(token, DECLARATION_KEYWORDS.split())


def diagnose_missing_brace(
    previous: SyntaxTree, tokens: list[Token], source: SourceFile
) -> Diagnostic | None:
    """A header is a valid declaration, so a missing `{` fails only on the next line."""
    gap = source.text[previous.end - source.offset : tokens[0].start - source.offset]
    is_header = previous.data in ("action", "problem") and previous.children[-1] is None
    if not is_header or len(tokens) > 1 or re.sub(r"#.*", "", gap).strip():
        return None
    if source.get_span(tokens[0]).column <= source.get_span(previous).column:
        return None
    message = "expected `{` at the end of this line, before the indented lines"
    return Diagnostic(source.get_span(previous), "error", "syntax", message)


def _find_recovery_offset(tokens: list[Token], text: str, offset: int) -> int:
    """The offset to search from: the parser may have consumed the next declaration's start."""
    for token in tokens:
        if _is_unterminated_map(token):
            return token.start - offset
    recent = next(token for token in tokens[-3:] if token.type != "MAP" or token is tokens[-1])
    return max(text.rfind("\n", 0, recent.start - offset), tokens[0].end - offset)


def _is_unterminated_map(token: Token) -> bool:
    """Whether `token` is a map that ends only at the opening quotes of the next map."""
    return token.type == "MAP" and bool(re.search(r'\bmap\s*"""\Z', token))


def _find_next_declaration(text: str, column: int, start: int) -> int:
    """The offset of the first declaration after `start` that begins at or before `column`."""
    for match in DECLARATION_PATTERN.finditer(text, start):
        if len(match[1]) < column:
            return match.start()
    return len(text)


def _diagnose_incomplete_declaration(
    tokens: list[Token], unclosed_text: str = "never closed"
) -> ErrorCause:
    open_brackets: list[Token] = []
    for token in tokens:
        if _is_unterminated_map(token):
            return _diagnose_unclosed_map(token)
        if token in ("{", "("):
            open_brackets.append(token)
        elif token in ("}", ")") and open_brackets:
            open_brackets.pop()
    if open_brackets:
        return open_brackets[-1], "unclosed", f"this `{open_brackets[-1]}` is {unclosed_text}", ""
    last = tokens[-1]
    return last, "unfinished", f"the declaration is incomplete after `{last}`", ""


def _diagnose_unclosed_map(token: Token) -> ErrorCause:
    return token, "unclosed", "this map is never closed", 'end it with """'


def _diagnose_unexpected_token(tokens: list[Token], text: str, offset: int) -> ErrorCause:
    token = tokens[-1]
    previous = tokens[-2] if len(tokens) > 1 else build_token("", "", -1)
    rest = text[token.start - offset : text.find("\n", token.start - offset)]
    accepted = DeclarationParser.find_expected_terminals(tokens[:-1])
    if _is_unterminated_map(previous):
        return _diagnose_unclosed_map(previous)
    if token == '"""':
        return _diagnose_unclosed_map(token)
    if token == '"':
        return token, "unclosed", "this text is never closed", 'end it with " on the same line'
    if token.type == "STRAY" and token[0].isdigit():
        message = f"`{token}` is not a number, and a name cannot start with a digit"
        return token, "bad-name", message, ""
    hyphenated = re.match(r"(?:-\w+)+", rest)
    if hyphenated and previous.type == "NAME" and previous.end == token.start:
        word = build_token("NAME", previous + hyphenated[0], previous.start)
        return word, "bad-name", "a name cannot have a hyphen", f"write {word.replace('-', '_')}"
    if len(tokens) == 1:
        hint = (
            COMMENT_HINT if token == "/" else format_suggestion(token, DECLARATION_KEYWORDS.split())
        )
        if token in EVERY_STEP_WORDS:
            hint = "rules that apply at every step go in `action any { ... }`"
        message = (
            f"expected a declaration, such as `class` or `action`, but found {_format_token(token)}"
        )
        return token, "syntax", message, hint
    literals = _get_literals(accepted)
    if token.type == "_END" and ")" in literals:
        return _diagnose_incomplete_declaration(tokens, "not closed on its line")
    message = f"expected {_format_expected(accepted)}, but found {_format_token(token)}"
    hint = _suggest_token_fix(token, previous, rest, literals)
    # A line break is reported directly after the previous token, before any comment.
    marked = build_token("_END", "\n", previous.end) if token == "\n" else token
    return marked, "syntax", message, hint or _suggest_statement_form(tokens, literals)


def _suggest_token_fix(token: Token, previous: Token, rest: str, accepted: set[str]) -> str:
    if "<-" in accepted and re.match(r"[-+:]?=", rest):
        return RULE_HINT
    if token == "=" and "==" in accepted:
        return "write `==` to compare"
    if token.type == "NUMBER" and previous == "<-":
        return f"a rule takes an effect, such as Set({token})"
    if rest.startswith("//") or (token == "/" and previous == "/"):
        return COMMENT_HINT
    if token in WORD_HINTS and accepted & {"if", "and"}:
        return WORD_HINTS[token]
    if token.type == "NAME" and len(token) > 1:
        return format_suggestion(token, sorted(word for word in accepted if word.isalpha()))
    return SYMBOL_HINTS.get(token, "")


def _suggest_statement_form(tokens: list[Token], accepted: set[str]) -> str:
    """A hint with the syntax of the construct that the invalid statement resembles."""
    start = max(
        (i + 1 for i, t in enumerate(tokens[:-1]) if t.type == "_END" or t == "{"), default=0
    )
    line, token = tokens[start:], tokens[-1]
    if tokens[0] == "action" and ("if" in line[:1] or (not start and token == "if")):
        return "a condition follows each rule: `Class.attribute <- Effect if CONDITION`"
    if "<-" in line[-3:-1]:
        return EFFECT_HINT
    if tokens[0] in ("action", "predicate") and "random" in line:
        return DETERMINISTIC_RULES_HINT
    if "holds" in accepted:
        return "write `forall o: Class holds TEST`; `where` only filters the objects"
    if token == "," and "where" in accepted:
        return "bind one variable per quantifier: `exists a: A where exists b: B where ...`"
    if line[0] == "place" and line[1:3] == ["random", "("]:
        return "a count is fixed; give the problem a parameter, and `use one of` its instances"
    in_settings = "(" in line[-3:-1] and token == ":"
    if in_settings and tokens[0] in ("train", "test", "problem", "layout", "legend"):
        return SETTINGS_HINT
    return ""


def _get_literals(terminals: set[str]) -> set[str]:
    return {word for word, name in load_grammar().literals.items() if name in terminals}


def _format_expected(accepted: set[str]) -> str:
    literals = _get_literals(accepted)
    if {"exists", "("} <= literals:
        return "a value or a condition"
    operator = ["an operator"] if {"+", "*"} <= literals else []
    literals -= OPERATORS | {"("} if operator else set()
    options = [f"`{word}`" for word in sorted(literals)] + operator
    options += [
        description for kind, description in TERMINAL_DESCRIPTIONS.items() if kind in accepted
    ]
    return " or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]]))


def _format_token(token: Token) -> str:
    if token == "\n":
        return TERMINAL_DESCRIPTIONS["_END"]
    if token.type == "MAP":
        return "a map"
    return f"`{token[:40]}`" if token.isprintable() else f"the character U+{ord(token[0]):04X}"
