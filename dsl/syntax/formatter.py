"""The `.doo` formatter. It preserves line breaks, and normalizes all other whitespace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path
from typing import NamedTuple

from doo.dsl.support.errors import DooError
from doo.dsl.support.files import FilePath, read_text, write_text
from doo.dsl.syntax.lexemes import Lexeme, iter_lexemes
from doo.dsl.syntax.parser import parse_source
from doo.dsl.syntax.tree import SourceFile, SyntaxTree

INDENT = "  "
BLOCK_RULES = {
    "enum",
    "class_",
    "extension",
    "rules",
    "reward",
    "hypothesis",
    "legend",
    "style",
    "parts",
}
NO_SPACE_BEFORE = {",", ":", ";", "?", ")", ".", ".."}
NO_SPACE_AFTER = {"(", ".", ".."}


class LexemeLine(NamedTuple):
    lexemes: list[Lexeme]
    follows_blank_line: bool


class SyntaxOffsets:
    """The offsets of the syntactic roles that lexemes alone do not determine."""

    def __init__(self, declarations: Sequence[SyntaxTree]) -> None:
        self.declaration_offsets = {tree.start for tree in declarations}
        self.statement_offsets: set[int] = set()
        self.negation_offsets: set[int] = set()
        names = (t for tree in declarations for t in tree.iter_tokens() if t.type == "NAME")
        self.callee_offsets = {name.start for name in names}  # of the keywords, only `random`
        for node in (node for tree in declarations for node in tree.iter_subtrees()):
            if node.data in BLOCK_RULES:
                self.statement_offsets.update(
                    c.start for c in node.children if isinstance(c, SyntaxTree)
                )
            elif node.data == "negative":
                self.negation_offsets.add(node.start)
            elif node.data == "random":
                self.callee_offsets.add(node.start)


def format_text(text: str, file: str = "<text>") -> str:
    """Raises InvalidFileError if the text does not parse."""
    source = SourceFile(file, text)
    offsets = SyntaxOffsets(parse_source(source))
    lines = _split_lines(source.text, offsets)
    output = []
    depths = _compute_indent_levels(lines, offsets)
    for index, (line, depth) in enumerate(zip(lines, depths, strict=True)):
        if line.follows_blank_line and index and not _is_block_boundary(lines[index - 1], line):
            output.append("\n")
        output.append(_format_line(line.lexemes, INDENT * depth, offsets) + "\n")
    return "".join(output)


def format_file(path: FilePath, check: bool = False) -> bool:
    """Return whether formatting changes the file, and rewrite it unless `check` is set."""
    text = read_text(path)
    formatted = format_text(text, str(path))
    if formatted != text and not check:
        if "\ufffd" in text:
            line = text.count("\n", 0, text.index("\ufffd")) + 1
            raise DooError(f"{path}:{line}: this line has an invalid byte; save it as UTF-8")
        line_end = "\r\n" if b"\r\n" in Path(path).read_bytes() else "\n"
        write_text(path, formatted.replace("\n", line_end))
    return formatted != text


def _split_arrows(text: str, offsets: SyntaxOffsets) -> Iterator[Lexeme]:
    """In `x<-1`, the lexeme `<-` is a comparison and a negation."""
    for lexeme in iter_lexemes(text):
        if lexeme.text == "<-" and lexeme.start + 1 in offsets.negation_offsets:
            yield from (Lexeme("SIGN", "<", lexeme.start), Lexeme("SIGN", "-", lexeme.start + 1))
        else:
            yield lexeme


def _split_lines(text: str, offsets: SyntaxOffsets) -> list[LexemeLine]:
    lines: list[LexemeLine] = []
    position = 0
    for lexeme in _split_arrows(text, offsets):
        newline_count = text.count("\n", position, lexeme.start)
        if newline_count or not lines:
            lines.append(LexemeLine([], follows_blank_line=newline_count > 1))
        lines[-1].lexemes.append(lexeme)
        position = lexeme.end
    return lines


def _is_block_boundary(above: LexemeLine, below: LexemeLine) -> bool:
    code = [lexeme.text for lexeme in above.lexemes if lexeme.kind != "COMMENT"]
    return code[-1:] == ["{"] or below.lexemes[0].text == "}"


def _compute_indent_levels(lines: Sequence[LexemeLine], offsets: SyntaxOffsets) -> list[int]:
    """One level for each open brace, and more for a continuation line.

    A comment has the level of the next code line, or one more if that line closes a bracket.
    """
    depths: list[int] = []
    brace_depth = parenthesis_depth = comment_count = 0
    for line, _ in lines:
        first = line[0]
        if first.kind == "COMMENT":
            comment_count += 1
            continue
        closes = first.text in ("}", ")")
        starts = offsets.statement_offsets if brace_depth else offsets.declaration_offsets
        is_continuation = first.text not in ("{", "}") and first.start not in starts
        depth = brace_depth + (max(1, parenthesis_depth) if is_continuation else 0)
        depths += [depth] * comment_count + [depth - closes]
        texts = [lexeme.text for lexeme in line]
        brace_depth += texts.count("{") - texts.count("}")
        parenthesis_depth += texts.count("(") - texts.count(")")
        comment_count = 0
    return depths + [0] * comment_count


def _format_line(line: Sequence[Lexeme], indent: str, offsets: SyntaxOffsets) -> str:
    gaps = [indent, *(_choose_separator(left, right, offsets) for left, right in pairwise(line))]
    texts = [
        _indent_map(lexeme.text, indent) if lexeme.kind == "MAP" else lexeme.text for lexeme in line
    ]
    return "".join(gap + text for gap, text in zip(gaps, texts, strict=True))


def _choose_separator(left: Lexeme, right: Lexeme, offsets: SyntaxOffsets) -> str:
    if right.kind == "COMMENT":
        return "  "
    joined = (
        right.text in NO_SPACE_BEFORE
        or left.text in NO_SPACE_AFTER
        or left.start in offsets.negation_offsets
        or (right.text == "(" and left.start in offsets.callee_offsets)
        or (left.text, right.text) == ("{", "}")
    )
    return "" if joined else " "


def _indent_map(text: str, indent: str) -> str:
    """Shift all rows equally, unless a row is on the same line as the quotes."""
    first, *rows = [row.rstrip() for row in text[3:-3].split("\n")]
    if first or not rows or rows.pop():
        return text
    margin = len(commonprefix([row.removesuffix(row.lstrip()) for row in rows if row]))  # noqa: RUF071
    shifted = [row and indent + INDENT + row[margin:] for row in rows]
    return "\n".join(['"""', *shifted, indent + '"""'])
