"""Compiles a problem's parts to a script of `initial_states_native` instructions."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence

from doo.dsl.ir.domain import Objects
from doo.dsl.ir.problems import FixedObjects, Placement, ProblemPart, RandomChoice, RandomObject
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.state_native import OTHERS, X
from doo.interpreter.environments import initial_states_native as native
from doo.interpreter.environments.arena import SQUARE_SLOTS, Arena
from doo.interpreter.environments.problem_analysis import compute_bounding_box


class InitialStateScript:
    """Compiling the script also allocates the shared segments in `arena`."""

    def __init__(self, compiled_domain: CompiledDomain, arena: Arena) -> None:
        self.compiled_domain, self.arena, summary = compiled_domain, arena, arena.summary
        self.shared = summary.shared_classes
        self.words = array("q", [0])
        self.placements: dict[int, SourceSpan] = {}
        code: list[int] = []
        for name, block in compiled_domain.blocks.items():
            code += (
                self._encode_shared_rows(name, []) if name in self.shared else [native.CLEAR, block]
            )
        self.start = self._compile_parts(
            [code, *summary.parts], self._append_words([native.STOP, 0, 0])
        )
        self._constant_code = {
            n: self._encode_shared_rows(n, summary.largest_objects[n])
            for n in summary.constant_classes
        }

    def encode_state(self, objects: Objects) -> array[int]:
        """A separate script that loads `objects`, one of the initial states that this one draws."""
        code = []
        for name, block in self.compiled_domain.blocks.items():
            if name not in self.shared:
                code += [native.CLEAR, block]
            if name in self.arena.summary.constant_classes:
                code += self._constant_code[name]
            else:
                code += self._encode_rows(name, objects[name])
        return array("q", [*code, native.STOP, 0, 0])

    def _append_words(self, words: Iterable[int]) -> int:
        start = len(self.words)
        self.words.extend(words)
        return start

    def _compile_parts(self, parts: Sequence[ProblemPart | list[int]], continuation: int) -> int:
        """The offset of code that adds `parts` and then jumps to `continuation`."""
        code: list[list[int]] = []  # in reverse order
        for part in reversed(parts):
            if isinstance(part, RandomChoice):
                join_offset = self._emit_block(code, continuation)
                targets = [self._compile_parts(option, join_offset) for option in part.options]
                code, continuation = [], self._append_words([native.CHOOSE, len(targets), *targets])
            else:
                code.append(part if isinstance(part, list) else self._compile_part(part))
        return self._emit_block(code, continuation)

    def _emit_block(self, code: Sequence[list[int]], continuation: int) -> int:
        words = [word for instructions in reversed(code) for word in instructions]
        return self._append_words([*words, native.JUMP, continuation, 0]) if words else continuation

    def _compile_part(self, part: ProblemPart) -> list[int]:
        if isinstance(part, RandomObject):
            return [native.DRAW, self._emit_distribution(part), bool(part.owner.position)]
        if isinstance(part, Placement):
            return self._compile_placement(part)
        assert isinstance(part, FixedObjects)
        code = [
            native.AREA,
            part.width,
            part.height,
            *compute_bounding_box(self.compiled_domain.domain, part.objects),
        ]
        for name, rows in part.objects.items():
            if rows:
                code += self._encode_rows(name, rows)
        return code

    def _encode_rows(self, name: str, rows: Sequence[tuple[int, ...]]) -> list[int]:
        if name in self.shared:
            return self._encode_shared_rows(name, rows)
        values = [value for row in rows for value in self._to_slot_order(name, row)]
        return [native.ADD, self.compiled_domain.blocks[name], len(rows), *values]

    def _encode_shared_rows(self, name: str, rows: Sequence[tuple[int, ...]]) -> list[int]:
        return [
            native.SHARE,
            self.compiled_domain.blocks[name],
            self.arena.intern_segment(name, rows),
        ]

    def _to_slot_order(self, name: str, row: Sequence[int]) -> list[int]:
        return [
            native.NO_SQUARE if offset is None else row[offset] for offset in self.arena.slots[name]
        ]

    def _emit_distribution(self, random_object: RandomObject) -> int:
        words = [self.compiled_domain.blocks[random_object.owner.name]]
        for column in self.arena.slots[random_object.owner.name]:
            values = (native.NO_SQUARE,) if column is None else random_object.values[column]
            is_range = len(values) == 1 or (isinstance(values, range) and values.step == 1)
            words += [len(values), values[0], 0 if is_range else self._append_words(values)]
        return self._append_words(words)

    def _compile_placement(self, placement: Placement) -> list[int]:
        blocks, legend = self.compiled_domain.blocks, placement.on_empty
        spare_block = self.arena.spare_block
        code, sources = [], [blocks[cls.name] for cls in dict.fromkeys(placement.on_classes)]
        if placement.squares:
            code = [
                native.SHARE,
                spare_block,
                self.arena.allocate_segment(SQUARE_SLOTS, placement.squares),
            ]
            sources.append(spare_block)
        batches = [
            (count, self._emit_distribution(random_object))
            for count, random_object in placement.batches
        ]
        edges = [
            (
                blocks[owner.name],
                self._append_words(self._to_slot_order(owner.name, values)[OTHERS - X :]),
            )
            for legend_objects in (legend.edges.values() if legend else ())
            for owner, values, _ in legend_objects
        ]
        region = native.ANYWHERE if placement.anywhere else native.NOWHERE
        lists = [
            self._emit_list([(block,) for block in sources]),
            *map(self._emit_list, (batches, edges)),
        ]
        offset = self._append_words([native.EMPTY if legend else region, *lists])
        self.placements[offset] = placement.span
        return [*code, native.PLACE, offset]

    def _emit_list(self, items: Sequence[Sequence[int]]) -> int:
        return self._append_words([len(items), *(word for item in items for word in item)])
