"""Validates trace lines against a domain, and packs them into the words that native code replays.

Lines, states and a class's objects all repeat in a trace, so each is memoized by its JSON text.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable
from itertools import chain
from struct import Struct
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from doo.dsl.ir.domain import Action, ObjectClass, Objects, ValueType
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.formats.plain_data import (
    FieldError,
    format_json_value,
    parse_action,
    parse_class_objects,
    parse_reward,
)
from doo.interpreter.formats.reward_precision import get_reward_bounds
from doo.interpreter.formats.trace_format import (
    TraceRecord,
    check_step_fields,
    decode_json,
    decode_line,
    decode_value,
    is_state_only,
)
from doo.interpreter.training import trace_replay_native as native

MEMO_BYTES = 12_000_000  # for the lines, for the states, and for the tables of all classes
MEMO_ENTRY_BYTES = 150  # overhead of a dict entry and two bytes objects
WORD_BYTES = 8
RECORD_HEADER = Struct(f"{native.HEADER_SIZE}q")
NO_REWARD = (1, 0)
BLANK_RECORD = RECORD_HEADER.pack(0, 0, native.NO_STEP, *NO_REWARD, native.UNSPECIFIED)
UNPACKED_RECORD = RECORD_HEADER.pack(0, 0, native.UNPACKED, *NO_REWARD, native.UNSPECIFIED)
OBJECT_COUNT_SLICE = slice(WORD_BYTES * native.OBJECT_COUNT, WORD_BYTES * native.ATTRIBUTE_COUNT)
_CLASSES_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
Result = TypeVar("Result")


class TraceStep(NamedTuple):
    action: Action
    changed: Objects  # only the classes that the record lists
    amount: int | None
    terminated: bool | None


class BoundedMemo(dict[bytes, Result]):
    """Memoizes `compute`, and is cleared when it exceeds `max_bytes`. A hit runs no Python."""

    def __init__(self, compute: Callable[[bytes], Result], max_bytes: int = MEMO_BYTES) -> None:
        self._compute, self._max_bytes, self._byte_count = compute, max_bytes, 0

    def __missing__(self, key: bytes) -> Result:
        if self._byte_count > self._max_bytes:
            self.clear()
            self._byte_count = 0
        self[key] = value = self._compute(key)
        self._byte_count += MEMO_ENTRY_BYTES + len(key) + value.__sizeof__()
        return value


class TracePacker:
    def __init__(self, compiled_domain: CompiledDomain) -> None:
        self.domain = domain = compiled_domain.domain
        self._lines = BoundedMemo(self._pack_line)
        self._states = BoundedMemo(self._pack_state)
        self._changes = BoundedMemo(lambda text: b"".join(self._pack_tables(text).values()))
        self._actions = BoundedMemo(lambda text: parse_action(domain, decode_value(text)))
        self._amounts = BoundedMemo(_decode_reward, MEMO_BYTES // 10)
        self._tables = {
            name: BoundedMemo(
                ObjectTablePacker(compiled_domain, cls).pack_table,
                MEMO_BYTES // len(domain.classes),
            )
            for name, cls in domain.classes.items()
        }
        self._empty_tables = {name: tables[b"[]"] for name, tables in self._tables.items()}

    def pack_lines(self, lines: list[bytes]) -> bytearray:
        """Pack one record per line. An invalid line is UNPACKED, to be reported in line order."""
        return bytearray().join(map(self._lines.__getitem__, lines))

    def decode_record(self, record: TraceRecord) -> tuple[Objects | None, TraceStep | None]:
        """The state and step of a line that native code deferred. Raises FieldError."""
        state: Objects | None = None
        if record.state:
            state = {name: [] for name in self.domain.classes}
            state |= self._decode_objects(bytes(record.state), "state")
        if is_state_only(record):
            return state, None
        check_step_fields(record)
        return state, TraceStep(
            self._actions[bytes(record.action)],
            self._decode_objects(bytes(record.next_state), "next"),
            self._amounts[bytes(record.reward)] if record.reward else None,
            None if record.terminated is msgspec.UNSET else bool(record.terminated),
        )

    def _decode_objects(self, text: bytes, key: str) -> Objects:
        return parse_class_objects(self.domain, decode_value(text), key, defaults=False)

    def _pack_line(self, line: bytes) -> bytes:
        try:
            record = decode_line(line)
            if not isinstance(record, TraceRecord):
                return UNPACKED_RECORD if record else BLANK_RECORD
            state = self._states[bytes(record.state)] if record.state else b""
            changes, action_index, bounds = b"", native.NO_STEP, NO_REWARD
            if record.action or not is_state_only(record):
                action_index = self._actions[bytes(record.action)].index
                changes = self._changes[bytes(record.next_state)]
                if record.reward:
                    bounds = get_reward_bounds(self._amounts[bytes(record.reward)])
        except (FieldError, msgspec.ValidationError):
            return UNPACKED_RECORD
        terminated = native.UNSPECIFIED if record.terminated is msgspec.UNSET else record.terminated
        sizes = len(state) // WORD_BYTES, len(changes) // WORD_BYTES
        return RECORD_HEADER.pack(*sizes, action_index, *bounds, terminated) + state + changes

    def _pack_state(self, text: bytes) -> bytes:
        tables = (self._empty_tables | self._pack_tables(text)).values()
        counts = b"".join([table[OBJECT_COUNT_SLICE] for table in tables])
        return counts + b"".join(tables)

    def _pack_tables(self, text: bytes) -> dict[str, bytes]:
        classes = decode_json(_CLASSES_DECODER, text)
        if not classes.keys() <= self._tables.keys():
            raise FieldError("a class is unknown")  # `decode_record` names it
        return {name: self._tables[name][bytes(rows)] for name, rows in classes.items()}


class ObjectTablePacker:
    """Packs the objects of one class, with a msgspec type that is built from its attributes."""

    def __init__(self, compiled_domain: CompiledDomain, cls: ObjectClass) -> None:
        self._domain, self._class = compiled_domain.domain, cls
        self._block = compiled_domain.blocks[cls.name]
        self._offsets = [compiled_domain.offsets[attribute] for attribute in cls.attributes]
        self._enum_indexes: dict[int, dict[object, int]] = {
            attribute.column: {member: index for index, member in enumerate(attribute.type.members)}
            for attribute in cls.attributes
            if attribute.type.members
        }
        types = [_build_value_type(attribute.type) for attribute in cls.attributes]
        struct_type: Any = msgspec.defstruct(
            cls.name,
            [
                (f"column_{a.column}", types[a.column], msgspec.field(name=a.name))
                for a in cls.attributes
            ],
            forbid_unknown_fields=True,
            gc=False,
        )
        tuple_type: Any = tuple.__class_getitem__(tuple(types))
        self._decoder = msgspec.json.Decoder(list[struct_type | tuple_type] | struct_type)

    def pack_table(self, text: bytes) -> bytes:
        width = len(self._offsets)
        try:
            rows = decode_json(self._decoder, text)
        except msgspec.ValidationError:  # an uncommon encoding, such as 2.0 for 2, or an error
            name = self._class.name
            rows = parse_class_objects(
                self._domain, {name: decode_value(text)}, "", defaults=False
            )[name]
            values = list(chain.from_iterable(rows))
        else:
            rows, values = rows if type(rows) is list else [rows], []
            for row in rows:
                values += row if type(row) is tuple else msgspec.structs.astuple(row)
            for column, indexes in self._enum_indexes.items():
                values[column::width] = [indexes.get(v, v) for v in values[column::width]]
        return array("q", [self._block, len(rows), width, *self._offsets, *values]).tobytes()


def _build_value_type(value_type: ValueType) -> Any:
    integer: Any = Annotated[int, msgspec.Meta(ge=value_type.low, le=value_type.high)]
    if value_type.members:
        return Literal[value_type.members] | integer
    return bool | integer if value_type.kind == "bool" else integer


def _decode_reward(text: bytes) -> int:
    if isinstance(value := decode_value(text), bool):
        raise FieldError(f"{format_json_value(value)} is not a number", "reward")
    return parse_reward(value)
