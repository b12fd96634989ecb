"""Arrays and records that Python and native code share."""

from __future__ import annotations

import ctypes
import mmap
from array import array
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

# Array annotations. The translator takes the item width from the name. Only U8 is unsigned.
U8 = memoryview
I16 = memoryview
I32 = memoryview
I64 = memoryview

TypeCode = Literal["B", "h", "i", "q"]
MIN_MMAP_BYTES = 1 << 17


def allocate_zeros(type_code: TypeCode, length: int) -> memoryview:
    """Return a zeroed array. From MIN_MMAP_BYTES up, pages are committed on first write."""
    byte_count = max(length, 1) * array(type_code).itemsize
    if byte_count < MIN_MMAP_BYTES:
        return memoryview(bytearray(byte_count)).cast(type_code)
    try:
        pages = mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY)
    except OSError:
        raise MemoryError from None
    with suppress(AttributeError, OSError):  # only Linux has huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages).cast(type_code)


def make_array(type_code: TypeCode, values: Iterable[int]) -> memoryview:
    return memoryview(array(type_code, values) or array(type_code, [0]))


def grow_array(old: memoryview, length: int) -> memoryview:
    new = allocate_zeros(old.format, length)  # type: ignore[arg-type]
    new[: len(old)] = old
    return new


class Record:
    """A native struct with one 64-bit field for each annotation: an int, array or record.

    It holds a reference to each pointer's target. Native code may assign only to `int` fields.
    """

    field_types: ClassVar[dict[str, str]]
    by_name: ClassVar[dict[str, type[Record]]] = {}

    def __init_subclass__(cls) -> None:
        cls.field_types = dict(cls.__annotations__)
        Record.by_name[cls.__name__] = cls
        for index, (name, type_name) in enumerate(cls.field_types.items()):
            make_field = _make_integer_field if type_name == "int" else _make_pointer_field
            setattr(cls, name, make_field(index))

    def __init__(self, **fields: object) -> None:
        self._words = array("q", bytes(8 * len(self.field_types)))
        self._targets: dict[int, object] = {}
        self.address = self._words.buffer_info()[0]
        for name, value in fields.items():
            setattr(self, name, value)

    def copy(self) -> Self:
        clone = type(self)()
        clone._words[:], clone._targets = self._words, dict(self._targets)
        return clone


def get_address(target: Any) -> int:
    """Return the address of a record or a contiguous writable buffer, such as a NumPy array.

    Every array argument of native code must come from here: `pytest --check-bounds` relies on it.
    """
    if isinstance(target, Record):
        return target.address
    return ctypes.addressof((ctypes.c_char * 0).from_buffer(target))


def _make_integer_field(index: int) -> property:
    def write_field(record: Record, value: int) -> None:
        record._words[index] = value

    return property(lambda record: record._words[index], write_field)


def _make_pointer_field(index: int) -> property:
    def write_field(record: Record, target: object) -> None:
        record._words[index] = get_address(target)
        record._targets[index] = target

    return property(lambda record: record._targets[index], write_field)


def call(function: int, *arguments: object) -> int:
    """In native code: call the function at address `function`."""
    raise TypeError("only native code can use call()")


def prefetch(values: memoryview, index: int) -> None:
    """In native code: prefetch `values[index]`. `index` may be out of range."""
    raise TypeError("only native code can use prefetch()")
