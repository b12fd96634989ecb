"""The effects that may explain a change, shared across an action family where they can be.

A *label* is the index of a lifted effect, which gives an effect for each action of the family and
each of some attributes: `Rel(d.dx), Rel(d.dy)` is one label.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import KEEP, Action, Attribute, Effect, EffectType, build_reward_effect
from doo.dsl.ir.expressions import Const, Old, Operation
from doo.interpreter.learning.discovery.candidates import are_comparable

LiftedEffect = tuple[tuple[Effect, ...], ...]  # by action, then by attribute
Values = tuple[int, ...]
OpenFamily = Literal["Set", "Add"]  # has an effect for every constant


class EffectSpaceKind(NamedTuple):
    effect_type: EffectType | None
    open_families: tuple[OpenFamily, ...]
    weight: int  # on the scale of the candidates' weights


def list_effect_kinds(attribute: Attribute, types: Sequence[EffectType]) -> list[EffectSpaceKind]:
    """A constant identifies one square of one map, so it is costly for x and y."""
    set_weight = 30 if attribute.name in ("x", "y") and attribute.type.kind == "int" else 1
    kinds = [EffectSpaceKind(effect_type, (), 0) for effect_type in types]
    kinds.append(EffectSpaceKind(None, ("Set",), set_weight))
    if attribute.type.kind != "bool":
        kinds += [EffectSpaceKind(each, ("Set",), set_weight + 15) for each in types]
    if attribute.type.kind == "int":
        kinds.append(EffectSpaceKind(None, ("Add",), 15))
        kinds.append(EffectSpaceKind(None, ("Add", "Set"), set_weight + 30))
    return kinds


REWARD_KIND = EffectSpaceKind(None, ("Set",), 0)


class EffectSpace:
    """Lower labels are preferred. For attributes, label 0 changes nothing."""

    def __init__(
        self, kind: EffectSpaceKind, actions: Sequence[Action], attributes: Sequence[Attribute]
    ) -> None:
        """`attributes` is empty for a reward, x and y for a position, or else one attribute."""
        self.kind, self.actions, self.attributes = kind, actions, attributes
        self._listed = kind.effect_type.effects if kind.effect_type else ()
        effects = list(self._generate_lifted_effects()) if attributes else []
        self.effects: list[LiftedEffect] = list(dict.fromkeys(effects))
        self._listed_count = len(self.effects)
        self._open_labels: dict[Effect, int] = {}
        self._labels: dict[tuple[int, Values, Values], int] = {}

    def find_labels(self, position: int, old: Values, new: Values) -> int:
        """The mask of the labels under which the action at `position` maps `old` to `new`."""
        key = position, old, new
        if key not in self._labels:
            labels = sum(
                1 << label
                for label, effect in enumerate(self.effects[: self._listed_count])
                if tuple(map(Effect.apply, effect[position], old)) == new
            )
            for family in self.kind.open_families:
                constant = new[0] - old[0] * (family == "Add")
                if constant or family == "Set":
                    labels |= 1 << self._intern_effect(self._build_effect(family, constant))
            self._labels[key] = labels
        return self._labels[key]

    def _intern_effect(self, effect: Effect) -> int:
        if effect not in self._open_labels:
            self._open_labels[effect] = len(self.effects)
            self.effects.append(((effect,),) * len(self.actions))
        return self._open_labels[effect]

    def _build_effect(self, family: OpenFamily, constant: int) -> Effect:
        if not self.attributes:
            return build_reward_effect(constant)
        if family == "Set":
            return Effect(f"Set({self.attributes[0].type.format_value(constant)})", Const(constant))
        step = Operation("+", (Old(), Const(constant)))
        return Effect(f"Add({constant})", step) if constant else KEEP

    def _generate_lifted_effects(self) -> Iterator[LiftedEffect]:
        yield ((KEEP,) * len(self.attributes),) * len(self.actions)
        for arguments in self._generate_arguments() if len(self.actions) > 1 else ():
            if self.kind.effect_type:
                by_name = {effect.name: effect for effect in self._listed}
                names = [[f"{self.kind.effect_type.name}({n})" for n in row] for row in arguments]
                if all(name in by_name for row in names for name in row):
                    yield tuple(tuple(by_name[name] for name in row) for row in names)
            if "Add" in self.kind.open_families:
                yield tuple((self._build_effect("Add", row[0]),) for row in arguments)
        if "Set" in self.kind.open_families and len(self.actions) > 1:
            value_type = self.attributes[0].type
            for index, (_, parameter_type, _) in enumerate(self.actions[0].arguments):
                values = [action.arguments[index][2] for action in self.actions]
                is_in_range = value_type.low <= min(values) and max(values) <= value_type.high
                if are_comparable(value_type, parameter_type) and is_in_range:
                    yield tuple((self._build_effect("Set", value),) for value in values)
        if len(self.attributes) == 1:
            for effect in self._listed:
                if not effect.is_identity:
                    yield ((effect,),) * len(self.actions)

    def _generate_arguments(self) -> Iterator[list[Values]]:
        """Integer effect arguments that depend on the action's parameters, for each action."""
        if len(self.attributes) == 2:
            vectors = [action.offset or (0, 0) for action in self.actions]
            for forward, left in (1, 0), (-1, 0), (2, 0), (0, 1), (0, -1):
                yield [(forward * dx - left * dy, forward * dy + left * dx) for dx, dy in vectors]
            return
        for index, (_, parameter_type, _) in enumerate(self.actions[0].arguments):
            if parameter_type.kind == "int":
                for sign in 1, -1:
                    yield [(sign * action.arguments[index][2],) for action in self.actions]
