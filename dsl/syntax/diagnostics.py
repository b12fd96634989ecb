"""Source spans, and the diagnostics that refer to them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters

MAX_EXCERPT_WIDTH = 160
SETTINGS_HINT = "name each attribute, as in Box(x = 1, y = 2)"
DETERMINISTIC_RULES_HINT = "rules are deterministic"


class SourceSpan(NamedTuple):
    """A range within one line. `line` and `column` are 1-based, and count characters."""

    file: str
    line: int
    column: int
    length: int = 1
    source_line: str = ""


class Diagnostic(NamedTuple):
    span: SourceSpan
    severity: Literal["error", "warning", "note"]
    code: str
    message: str
    help: str = ""

    def to_json(self) -> dict[str, object]:
        return {
            "file": self.span.file,
            "line": self.span.line,
            "column": self.span.column,
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "help": self.help,
        }

    def __str__(self) -> str:
        file, line, column, length, source_line = self.span
        lines = [f"{file}:{line}:{column}: {self.severity}[{self.code}]: {self.message}"]
        if source_line.strip():
            start = max(0, column - MAX_EXCERPT_WIDTH + 40)
            excerpt = source_line[start : start + MAX_EXCERPT_WIDTH].replace("\t", " ")
            carets = "^" * max(1, min(length, len(excerpt) - (column - 1 - start)))
            lines.append(f"{line:>5} | {excerpt.rstrip()}")
            lines.append(f"      | {' ' * (column - 1 - start)}{carets}")
        lines += [f"      = {text}" for text in self.help.splitlines()]
        return replace_control_characters("\n".join(lines))


class InvalidFileError(DooError):
    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))
