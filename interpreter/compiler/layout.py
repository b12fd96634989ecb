"""The indexes in a state that are the same for every problem of a domain."""

from __future__ import annotations

from doo.dsl.ir.domain import Attribute, Domain, ObjectClass
from doo.interpreter.compiler import relational_native as relational
from doo.interpreter.compiler.state_native import BLOCK_SIZE, BLOCKS, OTHERS, X, Y


class DomainLayout:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.blocks = {name: BLOCKS + BLOCK_SIZE * i for i, name in enumerate(domain.classes)}
        self.offsets: dict[Attribute, int] = {}
        self.strides: dict[str, int] = {}
        for cls in domain.classes.values():
            self._lay_out_row(cls)
        # The following are used only in a relational domain. See `relational_native`.
        self.header = BLOCKS + BLOCK_SIZE * len(domain.classes)
        size = self.header + relational.HEADER_SIZE
        self.id_ranges: dict[str, int] = {}
        for name in domain.classes:
            self.id_ranges[name], size = size, size + relational.ID_RANGE_SIZE
        self.descriptors: dict[str, int] = {}
        for name, relation in domain.relations.items():
            self.descriptors[name] = size
            size += relational.DIMENSIONS + relational.ID_RANGE_SIZE * len(relation.parameters)
        self.object_rows = size

    def _lay_out_row(self, cls: ObjectClass) -> None:
        """An inherited attribute keeps its offset, so a lone x or y is laid out as a coordinate."""
        is_relational = self.domain.is_relational
        size = relational.ATTRIBUTES if is_relational else OTHERS
        for attribute in cls.attributes:
            is_coordinate = attribute.name in ("x", "y") and attribute.type.kind == "int"
            if is_coordinate and (cls.position or is_relational):
                self.offsets[attribute] = X if attribute.name == "x" else Y
            else:
                self.offsets[attribute], size = size, size + 1
        self.strides[cls.name] = size
