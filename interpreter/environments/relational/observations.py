"""The flat observation of a relational state: attributes by object name, then atoms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from doo.dsl.ir.domain import Attribute
from doo.dsl.ir.expressions import TRUE
from doo.dsl.ir.relational import RelationalObjects, compute_id_ranges
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.interpreter.environments.relational.universe import ObjectUniverse
from doo.interpreter.formats.plain_data import format_unknown_name
from doo.interpreter.rendering.facts import format_slot
from doo.interpreter.simulation.state import State

GOAL_ENTRY_NAME = "$goal"


class RelationalEntry(NamedTuple):
    """An attribute or an atom. With no attribute, whether its one object exists."""

    attribute: Attribute | None
    numbers: tuple[int, ...]


class RelationalObservationLayout:
    dtype = np.int32

    def __init__(
        self, universe: ObjectUniverse, mutable_names: set[str], selected: Sequence[str] | None
    ) -> None:
        """`mutable_names` and `selected` hold the names of classes and relations."""
        self.universe, domain, variants = universe, universe.domain, universe.variants
        known_names = [*domain.classes, *domain.relations]
        for name in selected or ():
            if name not in known_names:
                raise UsageError(format_unknown_name("class or relation", name, known_names))
        self.constant_names = [
            name
            for name in known_names
            if name not in mutable_names and self._is_same_in_all_draws(name)
        ]
        self.goals = list(dict.fromkeys(self.get_goal_key(objects) for objects, _ in variants))
        self._common_names = set.intersection(*(set(objects.names) for objects, _ in variants))
        default = [name for name in known_names if name not in self.constant_names]
        self.entries: list[RelationalEntry] = []
        for name in dict.fromkeys(selected or default or known_names):
            self.entries += self._list_entries(name)
        self.shape = (len(self.entries) + (len(self.goals) > 1),)
        if not self.entries:
            raise UsageError("there is nothing to observe: no chosen object has an attribute")

    def get_goal_key(self, objects: RelationalObjects) -> object:
        """Equal for equal goals, whatever the ids of their objects."""
        if objects.goal is None:
            return None
        names, (literals, rest) = objects.names, objects.goal
        named_literals = frozenset(
            (a.origin, *(names[i] for i in ids), names[value] if a.type.classes else value, equal)
            if a.type.kind != "bool"
            else (a.origin, *(names[i] for i in ids), bool(value) == equal)
            for a, ids, value, equal in literals
        )
        return named_literals, rest != TRUE and (rest, *names)

    def describe_section(self, objects: RelationalObjects, name: str) -> set[object]:
        """The rows of a class or relation, with names in place of ids."""
        domain, names = self.universe.domain, objects.names
        if relation := domain.relations.get(name):
            is_reference = bool(relation.attribute.type.classes)
            return {
                (*(names[i] for i in ids), names[value] if is_reference else value)
                for *ids, value in objects[name]
            }
        attributes = domain.classes[name].attributes
        ids = compute_id_ranges(domain.classes, lambda each: len(objects[each]))[name]
        return {
            (
                names[i],
                *(names[row[a.column]] if a.type.classes else row[a.column] for a in attributes),
            )
            for i, row in zip(ids, objects[name], strict=False)
        }

    def _is_same_in_all_draws(self, name: str) -> bool:
        first = self.describe_section(self.universe.variants[0].objects, name)
        return all(
            name not in random_classes and self.describe_section(objects, name) == first
            for objects, random_classes in self.universe.variants
        )

    def _list_entries(self, name: str) -> Iterator[RelationalEntry]:
        universe = self.universe
        numbered = list(enumerate(universe.object_classes, 1))
        if relation := universe.domain.relations.get(name):
            choices = [
                [number for number, cls in numbered if cls.is_subclass_of(parameter)]
                for parameter in relation.parameters
            ]
            if len(self.entries) + prod(map(len, choices)) > limits.ATOMS:
                raise UsageError(
                    f"with {name}, an observation exceeds the limit of {limits.ATOMS:,} entries;"
                    " omit it from classes="
                )
            yield from (RelationalEntry(relation.attribute, each) for each in product(*choices))
        for number, cls in numbered:
            if cls.name == name:
                if universe.names[number] not in self._common_names:
                    yield RelationalEntry(None, (number,))
                yield from (RelationalEntry(a, (number,)) for a in cls.attributes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        def format_entry(attribute: Attribute | None, numbers: Sequence[int]) -> str:
            names = [self.universe.names[number] for number in numbers]
            return format_slot(attribute, names) if attribute else names[0]

        names = (format_entry(*entry) for entry in self.entries)
        return *names, *[GOAL_ENTRY_NAME] * (len(self.goals) > 1)

    def build_space(self) -> Box:
        """The bounds include 0, for absent objects. Gymnasium warns if they are equal."""

        def get_bounds(attribute: Attribute | None) -> tuple[int, int]:
            if attribute is None:
                return 0, 1
            high = len(self.universe.names) - 1 if attribute.type.classes else attribute.type.high
            return min(attribute.type.low, 0), max(high, 1)

        bounds = [get_bounds(entry.attribute) for entry in self.entries]
        bounds += [(0, len(self.goals) - 1)] * (len(self.goals) > 1)
        low, high = np.array(bounds, self.dtype).T
        return Box(low, high, dtype=self.dtype)

    def locate_entries(self, state: State, ids: Sequence[int]) -> tuple[list[int], list[int]]:
        """The `slots` and `constants` of an EpisodeBinding. `ids` is by number, 0 if absent."""
        slots, constants = [], []
        for attribute, numbers in self.entries:
            arguments = [ids[number] for number in numbers]
            exists = 0 not in arguments
            slot = state.get_slot(attribute, arguments) if attribute and exists else 0
            slots.append(-slot if attribute and attribute.type.classes else slot)
            constants.append(exists * ((attribute.default or 0) if attribute else 1))
        return slots, constants
