"""The two kinds of observation: their spaces, the names of their parts, and how to write them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, get_args

import numpy as np
from gymnasium.spaces import Box

from doo.dsl.ir.domain import Attribute, ObjectClass
from doo.dsl.support.arguments import build_argument_error, format_parameter
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_list, format_suggestion
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, get_address, make_array
from doo.interpreter.compiler.state_native import X
from doo.interpreter.environments import observations_native as native
from doo.interpreter.environments.arena import Arena, check_memory
from doo.interpreter.environments.bounds import derive_bounds
from doo.interpreter.environments.errors import UnobservableStateError
from doo.interpreter.environments.problem_analysis import ProblemSummary

ObservationKind = Literal["objects", "grid"]
MEMMOVE, MEMSET = (ctypes.cast(f, ctypes.c_void_p).value for f in (ctypes.memmove, ctypes.memset))


class ObservationEntry(NamedTuple):
    """One value of an object in a flat observation, or one channel of a grid."""

    suffix: str
    low: int
    high: int


class ObservationSection:
    """The entries of one class in an observation."""

    def __init__(
        self,
        compiled_domain: CompiledDomain,
        summary: ProblemSummary,
        cls: ObjectClass,
        kind: ObservationKind,
        get_bounds: Callable[[Attribute], tuple[int, int]],
    ) -> None:
        self.name, population = cls.name, summary.populations[cls.name]
        self.form = native.VALUES
        if kind == "grid":
            self.form = native.PER_SQUARE if cls.position else native.PLANES
        is_per_square, max_count = self.form == native.PER_SQUARE, len(population.largest_rows)
        self.repeat_count = 1 if is_per_square else max_count
        self.fields: list[int] = []
        self.entries: list[ObservationEntry] = []
        if is_per_square or population.min_count < max_count:
            self.fields += [native.PRESENT, 0, False, False]
            self.entries.append(ObservationEntry("", 0, 1))
        for attribute in cls.attributes:
            if not (is_per_square and attribute in (cls.position or ())):
                self._add_attribute(
                    compiled_domain.offsets[attribute], attribute, *get_bounds(attribute)
                )
        self.is_lossy = False
        if is_per_square:  # objects on one square add up
            count = max(1, summary.count_max_per_square(cls))
            self.entries = [
                e._replace(low=e.low * count, high=e.high * count) for e in self.entries
            ]
            summed = [a for a in cls.attributes if a not in (cls.position or ())]
            self.is_lossy = len(summed) > 1 or any(map(_is_multivalued_integer, summed))

    def _add_attribute(self, slot: int, attribute: Attribute, low: int, high: int) -> None:
        type, suffix = attribute.type, f".{attribute.name}"
        is_one_hot = type.kind == "enum" and self.form != native.VALUES
        self.fields += [slot, len(self.entries), is_one_hot, _is_multivalued_integer(attribute)]
        if is_one_hot:
            self.entries += [ObservationEntry(f"{suffix}={m}", 0, 1) for m in type.members]
        else:
            # The bounds include 0, for absent objects. Gymnasium warns if they are equal.
            self.entries.append(ObservationEntry(suffix, min(low, 0), max(high, 1)))

    def __len__(self) -> int:
        return self.repeat_count * len(self.entries)

    def iter_names(self) -> Iterator[str]:
        for index in range(self.repeat_count):
            prefix = self.name if self.form == native.PER_SQUARE else f"{self.name}[{index}]"
            yield from (prefix + entry.suffix for entry in self.entries)


def _is_multivalued_integer(attribute: Attribute) -> bool:
    return attribute.type.kind == "int" and attribute.type.high - attribute.type.low > 1


class ObservationLayout:
    def __init__(
        self,
        compiled_domain: CompiledDomain,
        summary: ProblemSummary,
        kind: ObservationKind,
        classes: Sequence[str] | None,
    ) -> None:
        self.summary, domain, box = summary, compiled_domain.domain, summary.box
        self.compiled_domain, self.kind = compiled_domain, kind
        if not isinstance(kind, str) or kind not in get_args(ObservationKind):
            raise build_argument_error("observation", kind, '"objects" or "grid"')
        if kind == "grid" and not box.width:
            raise UsageError(
                f"{domain.file} has nothing with an x and a y here, so there is no grid;"
                f' use {format_parameter("observation")}"objects"'
            )
        sections = (
            ObservationSection(compiled_domain, summary, cls, kind, summary.get_bounds)
            for cls in _select_classes(summary, kind, classes)
        )
        self.sections = [section for section in sections if len(section)]
        if not self.sections:
            raise UsageError("there is nothing to observe: no chosen object has an attribute")
        count = sum(map(len, self.sections))
        self.shape = (count, box.height, box.width) if kind == "grid" else (count,)
        self.area = box.height * box.width if kind == "grid" else 1
        self.is_wide = kind == "objects" or any(
            e.low < 0 or e.high > native.MAX_UINT8 for s in self.sections for e in s.entries
        )
        self.dtype: type[np.integer] = np.int32 if self.is_wide else np.uint8
        self.byte_count = self._count_bytes(count)

    def _count_bytes(self, entries: int) -> int:
        return entries * self.area * (4 if self.is_wide else 1)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for section in self.sections for name in section.iter_names())

    @cached_property
    def _bounded_sections(self) -> list[ObservationSection]:
        """The sections with the bounds that the rules imply, which take time to derive."""
        classes = [self.summary.domain.classes[section.name] for section in self.sections]
        if self.kind == "grid" and not self.is_wide:
            return self.sections
        get_bounds = derive_bounds(self.summary).__getitem__
        return [
            ObservationSection(self.compiled_domain, self.summary, cls, self.kind, get_bounds)
            for cls in classes
        ]

    def build_space(self) -> Box:
        max_value = native.MAX_INT32 if self.is_wide else native.MAX_UINT8
        bounds = [
            np.tile([e[1:] for e in s.entries], (s.repeat_count, 1)) for s in self._bounded_sections
        ]
        low, high = np.concatenate(bounds).clip(-max_value, max_value).astype(self.dtype).T
        low, high = (bound.repeat(self.area).reshape(self.shape) for bound in (low, high))
        return Box(low, high, dtype=self.dtype)

    def build_encoder(self, arena: Arena) -> native.EncoderRecord:
        """Build the native encoder, and cache the section of each shared segment."""
        words: list[int] = []
        cache_entries: list[tuple[int, int, int]] = []
        start = cache_size = 0
        for section in self.sections:
            name, size = section.name, self._count_bytes(len(section))
            for segment in arena.shared_segments[name].values():
                cache_entries.append((len(words), segment, cache_size))
                cache_size += size
            storage = native.VARIED if name in self.summary.shared_classes else native.OWN
            cell = arena.header_offsets.get(name)
            if cell is None:
                storage, cell = (
                    native.CONSTANT,
                    arena.intern_segment(name, self.summary.largest_objects[name]),
                )
            words += [native.FIELDS + len(section.fields), storage, section.form, start, size]
            words += [len(section.entries), cell, arena.row_offsets.get(name, 0)]
            words += [X + len(arena.slots[name]), section.is_lossy, *section.fields]
            start += size
        check_memory(cache_size + self.byte_count, f"observations of shape {self.shape}")
        box = self.summary.box
        encoder = native.EncoderRecord(
            sections=make_array("q", [*words, 0]),
            cached_sections=allocate_zeros("B", cache_size),
            first_env_offset=len(arena.shared),
            env_stride=arena.env_stride,
            byte_count=self.byte_count,
            is_wide=self.is_wide,
            left=box.left,
            top=box.top,
            width=box.width,
            height=box.height,
            memmove=MEMMOVE,
            memset=MEMSET,
        )
        for cache_entry in cache_entries:
            compile_function(native.cache_section)(
                encoder.address, get_address(arena.shared), *cache_entry
            )
            if words[cache_entry[0] + native.STORAGE] == native.CONSTANT:
                encoder.fault = 0  # a class that never differs distinguishes no states
            if encoder.fault:
                raise self.take_fault(encoder)
        return encoder

    def take_fault(self, encoder: native.EncoderRecord) -> UnobservableStateError:
        """Clear the fault that native code has recorded, and return it as an error."""
        fault, encoder.fault, box = encoder.fault, 0, self.summary.box
        starts = accumulate(
            (self._count_bytes(len(section)) for section in self.sections), initial=0
        )
        name = self.sections[list(starts).index(encoder.fault_section)].name
        square = f"({encoder.fault_x}, {encoder.fault_y})"
        cause = {
            native.OUTSIDE_GRID: f"{name} at {square} is outside the grid, which covers"
            f" x in {box.left}..{box.right} and y in {box.bottom}..{box.top}",
            native.AMBIGUOUS_SUM: f"the {name} objects at {square} differ in attributes"
            " that the sums in their channels do not identify",
            native.SUM_OVERFLOW: f"an attribute's sum over the {name} objects at {square}"
            " overflows int32",
        }[fault]
        return UnobservableStateError(
            f"a grid cannot represent this state: {cause}; use {format_parameter('observation')}"
            f'"objects", or omit {name} from {format_parameter("classes")}'
        )


def _select_classes(
    summary: ProblemSummary, kind: ObservationKind, names: Sequence[str] | None
) -> list[ObjectClass]:
    """By default, the classes that have objects, except uninformative constant ones."""
    classes = summary.domain.classes
    if names is None:
        present = [cls for name, cls in classes.items() if summary.largest_objects[name]]
        on_grid = {cls.name for cls in present if kind == "grid" and cls.position}
        return [
            c for c in present if c.name in on_grid or c.name not in summary.constant_classes
        ] or present
    for name in names:
        if name not in classes:
            hint = format_suggestion(name, classes) or f"it has: {format_list(list(classes))}"
            raise UsageError(f"{summary.domain.file} has no class {name!r}; {hint}")
    return [classes[name] for name in dict.fromkeys(names)]
