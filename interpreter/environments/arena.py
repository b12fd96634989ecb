"""The layout of one array that holds many states, and stores their common rows once.

It starts with a state's header and blocks. The shared segments follow, each with the rows and grid
of one class in one map. Last is a region for each environment: the offsets of its segments, and the
rows and grids of its private (OWN) classes. Pointing the blocks at those makes the array a valid
state of that environment.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doo.dsl.ir.domain import ObjectClass
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import get_address
from doo.interpreter.compiler.state_native import (
    BLOCK_SIZE,
    BLOCKS,
    END,
    FIRST,
    GRID,
    OTHERS,
    X_MASK,
    Y_MASK,
    X,
)
from doo.interpreter.environments.batch_native import SEGMENT_HEADER_SIZE
from doo.interpreter.environments.initial_states_native import NO_SQUARE
from doo.interpreter.environments.problem_analysis import ProblemSummary
from doo.interpreter.simulation.step_native import fill_grid

MAX_UNINDEXED_OBJECTS = 4  # up to this count, a list scan is faster than a grid lookup
SHARED_CELLS_PER_OBJECT, OWN_CELLS_PER_OBJECT = 16, 4  # in a grid, at most, for each object
SQUARE_SLOTS = (0, 1)


class Arena:
    def __init__(self, compiled_domain: CompiledDomain, summary: ProblemSummary) -> None:
        self.summary = summary
        classes = compiled_domain.domain.classes
        self.slots = {
            name: _list_slot_columns(compiled_domain, cls) for name, cls in classes.items()
        }
        self.spare_block = BLOCKS + BLOCK_SIZE * len(classes)  # for squares that a problem lists
        self.shared = array("i", [0] * self.spare_block + self._build_block(0, SQUARE_SLOTS, 0, 0))
        self.shared_segments: dict[str, dict[tuple[tuple[int, ...], ...], int]] = {
            n: {} for n in classes
        }

        # A region starts with a cell for each class whose block differs between environments.
        private_classes = [name for name in classes if name not in summary.shared_classes]
        varied_classes = [
            name for name in classes if name in summary.shared_classes - summary.constant_classes
        ]
        self.header_offsets = {
            name: index for index, name in enumerate(private_classes + varied_classes)
        }
        self.env_stride = len(self.header_offsets)
        self.row_offsets: dict[str, int] = {}
        # For each private class: its block, and the offsets of its rows and grid in a region.
        self.own_layout: list[int] = []
        self.varied_blocks = [compiled_domain.blocks[name] for name in varied_classes]
        for name in private_classes:
            block = self._build_block(
                self.env_stride, self.slots[name], summary.get_max_count(name), OWN_CELLS_PER_OBJECT
            )
            offset = compiled_domain.blocks[name]
            self.shared[offset : offset + BLOCK_SIZE] = array("i", block)
            self.own_layout += [offset, block[FIRST], block[GRID]]
            self.row_offsets[name], self.env_stride = block[FIRST], _get_block_end(block)
        movable_classes = [
            name
            for name in private_classes
            if classes[name].position and summary.get_max_count(name)
        ]
        self.prefetch_row_offset = (
            self.row_offsets[movable_classes[0]] if movable_classes and varied_classes else 0
        )

    def intern_segment(self, name: str, rows: Sequence[tuple[int, ...]]) -> int:
        """The offset of the shared segment with `rows` of the class `name`."""
        segments, key = self.shared_segments[name], tuple(rows)
        if key not in segments:
            segments[key] = self.allocate_segment(self.slots[name], rows)
        return segments[key]

    def allocate_segment(self, slots: Sequence[int | None], rows: Sequence[tuple[int, ...]]) -> int:
        """Append a block, the offset of its cached observation section, rows and a grid."""
        segment, stride = len(self.shared), X + len(slots)
        block = self._build_block(
            segment + SEGMENT_HEADER_SIZE, slots, len(rows), SHARED_CELLS_PER_OBJECT
        )
        check_memory(4 * _get_block_end(block), "these problems")
        self.shared.extend(block)
        self.shared.frombytes(bytes(4 * (_get_block_end(block) - len(self.shared))))
        for offset, column in enumerate(slots if rows else (), X):
            values = [NO_SQUARE] * len(rows) if column is None else [row[column] for row in rows]
            self.shared[block[FIRST] + offset : block[END] : stride] = array("i", values)
        compile_function(fill_grid)(get_address(self.shared), segment)
        return segment

    def count_cells(self, env_count: int) -> int:
        return len(self.shared) + env_count * self.env_stride

    def allocate_cells(self, env_count: int) -> NDArray[np.int32]:
        """A new array, in which no environment has objects yet."""
        cells = np.zeros(self.count_cells(env_count), np.int32)
        cells[: len(self.shared)] = self.shared
        return cells

    def _build_block(
        self, first: int, slots: Sequence[int | None], count: int, cells_per_object: int
    ) -> list[int]:
        x_bits = y_bits = 0
        if count > MAX_UNINDEXED_OBJECTS and slots[0] is not None:
            box = self.summary.box
            x_bits, y_bits = (max(side - 1, 3).bit_length() for side in (box.width, box.height))
            while 1 << (x_bits + y_bits) > cells_per_object * count:
                x_bits, y_bits = (x_bits - 1, y_bits) if x_bits > y_bits else (x_bits, y_bits - 1)
        stride = X + len(slots)
        end = first + stride * count
        return [first, end, stride, end, (1 << x_bits) - 1, (1 << y_bits) - 1, x_bits, 0, 0]


def check_memory(size: int, description: str) -> None:
    if size > limits.ENVIRONMENT_BYTES:
        raise UsageError(
            f"{description} take {size:,} bytes; the limit is {limits.ENVIRONMENT_BYTES:,}"
        )


def _get_block_end(block: Sequence[int]) -> int:
    return block[GRID] + (block[X_MASK] + 1) * (block[Y_MASK] + 1)


def _list_slot_columns(compiled_domain: CompiledDomain, cls: ObjectClass) -> list[int | None]:
    """The column that each slot of a row holds, from X on. None for a position that it lacks."""
    columns: dict[int, int | None] = dict.fromkeys(range(X, OTHERS))
    columns |= {
        compiled_domain.offsets[attribute]: attribute.column for attribute in cls.attributes
    }
    return [columns[offset] for offset in sorted(columns)]
