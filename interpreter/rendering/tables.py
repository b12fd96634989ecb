"""Objects as the rows of tables, for what a grid cannot show."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from doo.dsl.ir.domain import Attribute
from doo.dsl.ir.relational import NONE_NAME
from doo.dsl.support.messages import format_count, replace_control_characters
from doo.interpreter.rendering.facts import format_state_value
from doo.interpreter.rendering.styles import Appearance, ClassStyle, build_class_styles
from doo.interpreter.simulation.state import State

MAX_ATTRIBUTES = 12


class ObjectTable(NamedTuple):
    title: str
    attributes: tuple[Attribute, ...]
    rows: list[tuple[Appearance, list[str]]]
    omitted_note: str  # the counts of omitted objects and attributes
    labels: list[str]  # of the rows in a relational domain: their objects' names
    longest_names: dict[Attribute, str]  # that each reference can hold

    def split_rows(self, max_rows: int) -> list[ObjectTable]:
        """Split into tables of at most `max_rows` rows."""
        starts = range(0, len(self.rows), max_rows)
        parts = (slice(start, start + max_rows) for start in starts)
        return [self._replace(rows=self.rows[part], labels=self.labels[part]) for part in parts]


def build_object_table(state: State, class_style: ClassStyle, max_rows: int) -> ObjectTable:
    cls = class_style.cls
    attributes = cls.attributes[:MAX_ATTRIBUTES]
    rows = [
        (appearance, [format_state_value(state, a, state.get_column(a)[index]) for a in attributes])
        for index, appearance in enumerate(islice(class_style.list_appearances(state), max_rows))
    ]
    omitted_counts = {
        "object": len(state.rows[cls.name]) - len(rows),
        "attribute": len(cls.attributes) - len(attributes),
    }
    notes = [f"and {format_count(n, f'more {noun}')}" for noun, n in omitted_counts.items() if n]
    names = {
        name: state.names[ids.start : ids.stop]
        for name, ids in (state.layout.id_ranges.items() if state.layout else ())
    }
    labels = list(map(replace_control_characters, names.get(cls.name, ())[: len(rows)]))
    longest_names = {
        a: max([NONE_NAME, *names[a.type.classes[0]]], key=len)
        for a in attributes
        if a.type.classes
    }
    return ObjectTable(cls.name, attributes, rows, " ".join(notes), labels, longest_names)


def has_references(class_style: ClassStyle) -> bool:
    """A grid cannot show references, so such a class also gets a table."""
    return any(attribute.type.classes for attribute in class_style.cls.attributes)


def list_off_grid_styles(state: State) -> list[ClassStyle]:
    """The classes that have no position, and some objects."""
    class_styles = build_class_styles(state.compiled_domain.domain)
    return [
        class_style
        for class_style in class_styles
        if not class_style.cls.position and state.rows[class_style.cls.name]
    ]
