"""The `doo-trace` wire format, for readers and writers. `docs/guides/learning.md` specifies it."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, field

from doo.dsl.ir.domain import Action, Domain, Objects, build_reward_effect
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.formats.plain_data import (
    FieldError,
    encode_objects,
    format_json_value,
    format_unknown_name,
)

FORMAT, VERSION = "doo-trace", 1
BLOCK_BYTES = 1 << 18
MAGIC_NUMBER_ERRORS = {
    **dict.fromkeys((BOM_UTF16_BE, BOM_UTF16_LE), "this is UTF-16; save it as UTF-8"),
    b"\x1f\x8b": "this is compressed; decompress it first",
}
ABSENT = Raw()
Decoded = TypeVar("Decoded")


class TraceHeader(Struct):
    format_name: Any = field(name="format")
    version: Any = field(name="version", default=None)


class TraceRecord(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A state, a step or both. The `Raw` fields are decoded against a domain."""

    state: Raw = field(name="state", default=ABSENT)
    action: Raw = field(name="action", default=ABSENT)
    next_state: Raw = field(name="next", default=ABSENT)
    reward: Raw = field(name="reward", default=ABSENT)
    terminated: bool | Literal[0, 1] | UnsetType = field(name="terminated", default=UNSET)
    truncated: bool | Literal[0, 1] | UnsetType = field(name="truncated", default=UNSET)


class MalformedJsonError(FieldError):
    column = 1


_RECORD_DECODER = msgspec.json.Decoder(TraceRecord)
_VALUE_DECODER = msgspec.json.Decoder(float_hook=Decimal)


def encode_line(record: TraceHeader | TraceRecord) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=0) + b"\n"


HEADER_LINE = encode_line(TraceHeader(FORMAT, VERSION))


def encode_state(domain: Domain, objects: Objects) -> bytes:
    return encode_line(TraceRecord(state=_encode_raw(encode_objects(domain, objects))))


def encode_step(action: Action, changes: object, amount: int) -> bytes:
    record = TraceRecord(
        action=_encode_raw(action.name),
        next_state=_encode_raw(changes),
        reward=Raw(build_reward_effect(amount).name),  # exact digits, which a float would round
    )
    return encode_line(record)


def read_line_blocks(path: FilePath) -> Iterator[list[bytes]]:
    """Read a file or pipe once. An overlong line is truncated, but stays over the limit."""
    try:
        with open(path, "rb") as file:
            for magic_number, message in MAGIC_NUMBER_ERRORS.items():
                if file.peek().startswith(magic_number):
                    raise locate_error(FieldError(message), str(path), 1, b"")
            pending = bytearray()
            # On a pipe, `read` would keep blocking for a full block after Ctrl-C.
            while len(pending) <= limits.TRACE_LINE_BYTES and (chunk := file.read1(BLOCK_BYTES)):
                *lines, tail = chunk.split(b"\n")
                if lines:
                    lines[0], pending = bytes(pending) + lines[0], bytearray()
                    yield lines
                pending += tail
            if pending:
                yield [bytes(pending)]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def decode_line(line: bytes) -> TraceHeader | TraceRecord | None:
    """None for a blank line. Raises FieldError."""
    if len(line) > limits.TRACE_LINE_BYTES:
        raise FieldError(f"the line is longer than the limit of {limits.TRACE_LINE_BYTES:,} bytes")
    line = line.removeprefix(BOM_UTF8)
    if not line or line.isspace():
        return None
    try:
        return decode_json(_RECORD_DECODER, line)
    except msgspec.ValidationError as error:
        data = decode_value(line)
        if isinstance(data, dict) and "format" in data:
            return _check_header(msgspec.convert(data, TraceHeader))
        raise _explain_invalid_record(data) or FieldError(str(error)) from None


def is_state_only(record: TraceRecord) -> bool:
    return bool(record.state) and record == TraceRecord(state=record.state)


def check_step_fields(record: TraceRecord) -> None:
    for key, text in ("action", record.action), ("next", record.next_state):
        if not text:
            raise FieldError("it is missing; a step has both action and next", key)


def decode_json(decoder: msgspec.json.Decoder[Decoded], text: bytes) -> Decoded:
    """Raises msgspec.ValidationError for a value of another type, and otherwise FieldError."""
    try:
        value = decoder.decode(text)
        # msgspec keeps the last value of a repeated key, and then encodes fewer keys than it read.
        key_count = text.count(b":")
        if key_count > 1 and key_count > msgspec.json.encode(value).count(b":"):
            json.loads(text, object_pairs_hook=_check_unique_keys, parse_int=str)
        return value
    except msgspec.ValidationError:
        raise
    except UnicodeDecodeError:
        raise FieldError("this is not UTF-8; save the trace as UTF-8") from None
    except msgspec.DecodeError as error:
        raise _explain_malformed_json(error, text) from None
    except RecursionError:
        raise FieldError("it is nested too deeply") from None


def decode_value(text: bytes) -> Any:
    """Any JSON value, with Decimal for floats."""
    try:
        return decode_json(_VALUE_DECODER, text)
    except (msgspec.ValidationError, InvalidOperation):
        raise FieldError("a number has too many digits") from None


def locate_error(error: FieldError, file: str, line_number: int, line: bytes) -> InvalidFileError:
    """Build a diagnostic that marks the field and class in `error.path`."""
    text, offset, length = line.decode("utf-8-sig", errors="replace").rstrip(), 0, 1
    if isinstance(error, MalformedJsonError):
        offset = min(error.column - 1, len(text))
    for key in (json.dumps(part, ensure_ascii=False) for part in error.path[:2]):
        if (key_offset := text.find(key, offset)) >= 0:
            offset, length = key_offset, len(key)
    span = SourceSpan(file, line_number, offset + 1, length, text)
    return InvalidFileError([Diagnostic(span, "error", "bad-record", str(error))])


def build_missing_header_error() -> FieldError:
    return FieldError(f"a trace starts with the line {HEADER_LINE.decode().rstrip()}")


def _encode_raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def _check_header(header: TraceHeader) -> TraceHeader:
    if header.format_name != FORMAT:
        raise FieldError(f'{format_json_value(header.format_name)} is not "{FORMAT}"', "format")
    if header.version != VERSION or header.version is True:
        raise FieldError(
            f"it is {format_json_value(header.version)}, and this doo reads {VERSION}", "version"
        )
    return header


def _check_unique_keys(pairs: list[tuple[str, object]]) -> None:
    keys: set[str] = set()
    for key, _ in pairs:
        if key in keys:
            raise FieldError(f"{format_json_value(key)} is given twice")
        keys.add(key)


def _explain_invalid_record(data: object) -> FieldError | None:
    if not isinstance(data, dict):
        return FieldError(
            f"a line holds one record in braces, and this is {format_json_value(data)}"
        )
    types = {
        struct_field.encode_name: struct_field.type
        for struct_field in msgspec.structs.fields(TraceRecord)
    }
    for key, value in data.items():
        if key not in types:
            return FieldError(format_unknown_name("field", key, types))
        if types[key] is not Raw and not (isinstance(value, int) and value in (0, 1)):
            return FieldError(f"{format_json_value(value)} is not true or false", key)
    return None


def _explain_malformed_json(error: msgspec.DecodeError, text: bytes) -> FieldError:
    hint = "; each record must be on a single line" * (text.count(b"{") != text.count(b"}"))
    if b"\r" in text.rstrip():
        hint = "; lines must end in LF or CRLF, not in CR alone"
    # msgspec gives the offset only in its message.
    cause, offset = str(error).removeprefix("JSON is malformed: "), len(text)
    if match := re.fullmatch(r"(.*) \(byte (\d+)\)", cause):
        cause, offset = match[1], int(match[2])
    malformed = MalformedJsonError(f"this is not JSON: {cause.lower()}{hint}")
    malformed.column = len(text[:offset].decode(errors="replace")) + 1
    return malformed
