"""TOML tables that validate their values and record the source span of each key."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from doo.dsl.support.messages import format_suggestion
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan

Value = TypeVar("Value", bool, int, str)
KeyPath = tuple[str | int, ...]  # such as ("agent", 1, "name")

HEADER_PATTERN = re.compile(r"""\s*\[\[?\s*["']?([^\]"'.]+?)["']?\s*[].]""")
KEY_PATTERN = re.compile(r"""\s*["']?([^\s="'#.][^="'#.]*?)["']?\s*[=.]""")
# A spreadsheet formula, or a control character.
UNSAFE_LABEL_PATTERN = re.compile(r"^[-=+@]|[\x00-\x1f\x7f-\x9f]")
TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", str: "text in quotes"}
MAX_LABEL_LENGTH = 80
LABEL_DESCRIPTION = f"1 to {MAX_LABEL_LENGTH} printable characters, the first not of =+-@"


def is_valid_label(text: str) -> bool:
    return 0 < len(text) <= MAX_LABEL_LENGTH and not UNSAFE_LABEL_PATTERN.search(text)


class TomlTable:
    def __init__(
        self, values: dict[str, Any], key_path: KeyPath, spans: dict[KeyPath, SourceSpan]
    ) -> None:
        self.values, self.key_path, self.spans = values, key_path, spans

    def build_error(self, key: str, code: str, message: str, hint: str = "") -> InvalidFileError:
        """At the key's line or, for one that is missing or written inline, at its table's."""
        key_path = (*self.key_path, key)
        while key_path not in self.spans:
            key_path = key_path[:-1]
        return InvalidFileError([Diagnostic(self.spans[key_path], "error", code, message, hint)])

    def check_keys(self, keys: Collection[str], top_level_keys: Collection[str] = ()) -> None:
        for key in self.values:
            if key not in keys:
                hint = format_suggestion(key, keys) or f"choose from: {', '.join(keys)}"
                if key in top_level_keys:
                    hint = "it belongs at the top of the file, above the first [[table]]"
                location = f" in [[{self.key_path[0]}]]" if self.key_path else ""
                raise self.build_error(
                    key, "unknown-setting", f"there is no `{key}`{location}", hint
                )

    def get_value(self, key: str, value_type: type[Value], default: Value | None = None) -> Value:
        """The key is required if `default` is None."""
        value = self.values.get(key, default)
        if value is None:
            raise self.build_error(key, "missing-setting", f"`{key}` is missing")
        if type(value) is not value_type:
            raise self.build_value_error(key, TYPE_DESCRIPTIONS[value_type])
        return value

    def get_integer(self, key: str, default: int | None, minimum: int, maximum: int) -> int:
        if not minimum <= (value := self.get_value(key, int, default)) <= maximum:
            raise self.build_value_error(key, f"from {minimum:,} to {maximum:,}")
        return value

    def get_choice(self, key: str, default: str, choices: Sequence[str]) -> str:
        if (value := self.get_value(key, str, default)) not in choices:
            raise self.build_value_error(key, " or ".join(map(json.dumps, choices)))
        return value

    def get_label(self, key: str, default: str | None = None) -> str:
        """Text that is safe in a terminal, a figure and a spreadsheet."""
        value = " ".join(self.get_value(key, str, default).split())
        if not is_valid_label(value):
            raise self.build_value_error(key, LABEL_DESCRIPTION)
        return value

    def get_names(self, key: str, default: tuple[str, ...]) -> tuple[str, ...]:
        if key not in self.values:
            return default
        names = value if isinstance(value := self.values[key], list) else [value]
        if not names or not all(isinstance(name, str) for name in names):
            raise self.build_value_error(key, "a name in quotes, or a list of some")
        return tuple(names)

    def get_mapping(self, key: str) -> dict[str, Any] | None:
        if not isinstance(value := self.values.get(key), dict | None):
            raise self.build_value_error(key, "an inline table, such as { name = 1 }")
        return value

    def get_tables(self, key: str, maximum: int) -> list[TomlTable]:
        items = self.values.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise self.build_error(key, "bad-setting", f"write each {key} under a line [[{key}]]")
        tables = [TomlTable(item, (key, index), self.spans) for index, item in enumerate(items)]
        if len(tables) > maximum:
            raise tables[maximum].build_error(
                "", "limit", f"there may be at most {maximum} of [[{key}]]"
            )
        return tables

    def build_value_error(self, key: str, expected: str) -> InvalidFileError:
        value_text = json.dumps(self.values.get(key), default=str, ensure_ascii=False)[
            :MAX_LABEL_LENGTH
        ]
        return self.build_error(key, "bad-setting", f"`{key}` must be {expected}, not {value_text}")


def read_table(text: str, file: str) -> TomlTable:
    lines = text.split("\n")
    try:
        return TomlTable(tomllib.loads(text), (), _find_key_spans(lines, file))
    except (ValueError, RecursionError) as error:
        raise InvalidFileError([_build_syntax_diagnostic(error, lines, file)]) from None


def _build_syntax_diagnostic(error: Exception, lines: list[str], file: str) -> Diagnostic:
    cause, _, location = str(error).partition(" (at ")
    numbers = [int(number) for number in re.findall(r"\d+", location)]
    last_line = max((number for number, text in enumerate(lines, 1) if text.strip()), default=1)
    line, column = numbers or ((last_line, len(lines[last_line - 1]) + 1) if location else (1, 1))
    source, hint = lines[line - 1], ""
    if isinstance(error, RecursionError):
        cause = "it is nested too deeply"
    elif "\0" in source:
        hint = "the file seems to be UTF-16; save it as UTF-8"
    elif not (character := source[column - 1 : column]).isascii():
        hint = f'the character there is U+{ord(character):04X}; type plain spaces and " quotes'
    elif cause == "Invalid value":
        hint = 'text goes in "quotes", and true and false in lower case'
    elif "\\" in source:
        hint = "in a path, write / for \\"
    message = f"this is not TOML: {cause[0].lower()}{cause[1:]}"
    return Diagnostic(SourceSpan(file, line, column, 1, source), "error", "syntax", message, hint)


def _find_key_spans(lines: list[str], file: str) -> dict[KeyPath, SourceSpan]:
    """tomllib keeps no positions, so this finds the headers and keys that begin a line."""
    spans: dict[KeyPath, SourceSpan] = {(): SourceSpan(file, 1, 1)}
    counts: dict[str, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(lines, 1):
        if match := HEADER_PATTERN.match(line) or KEY_PATTERN.match(line):
            name = match[1]
            span = SourceSpan(file, number, match.start(1) + 1, len(name), line)
            if match.re is HEADER_PATTERN:
                counts[name] = counts.get(name, -1) + 1
                table = name, counts[name]
                spans[table] = span
            spans.setdefault((name,) if match.re is HEADER_PATTERN else (*table, name), span)
    return spans
