"""Inference of the hypothesis space for an action and attribute that no block covers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import (
    KEEP,
    Action,
    Attribute,
    Effect,
    EffectType,
    Predicate,
    ValueType,
    build_reward_effect,
)
from doo.dsl.ir.expressions import Condition, Feature
from doo.dsl.ir.signatures import collect_features, find_conjunctive_labels, partition_signatures
from doo.dsl.semantics import effects
from doo.dsl.semantics.context import Checker, Declaration
from doo.dsl.semantics.invertibility import check_invertibility

DEFAULT_EFFECT_TYPES = {"int": "Rel", "bool": "Flip", "enum": "Turn"}
# A stored effect learner that is not marked as extended has `Set or Keep` up to this type size.
MAX_UNEXTENDED_SET_SIZE = 32
OPEN_REWARDS = EffectType("rewards", (), frozenset(), is_open=True)
OPEN_SET = EffectType("Set or Keep", (KEEP,), frozenset(), False, is_open=True, is_extension=True)


class InferredSpace(NamedTuple):
    features: tuple[Feature, ...]
    effect_types: tuple[EffectType, ...]


def build_effect_type(name: str, members: Sequence[Effect], type: ValueType) -> EffectType:
    """An effect type of the distinct `members`, none of them conjunctive."""
    listed = effects.deduplicate_effects(members)
    return EffectType(name, listed, frozenset(), check_invertibility(listed, type).invertible)


def build_reward_type(amounts: Sequence[int]) -> EffectType:
    return EffectType(
        "rewards", tuple(map(build_reward_effect, dict.fromkeys(amounts))), frozenset()
    )


class HypothesisInference:
    def __init__(
        self,
        checker: Checker,
        declared: Sequence[Predicate],
        termination_predicates: Mapping[str, Predicate],
        has_rules: bool,
    ) -> None:
        self.checker = checker
        self.has_rules = has_rules
        self.termination_predicates = termination_predicates
        self.declared = declared
        self._applicable_features: dict[str | None, tuple[Feature, ...]] = {}
        self._default_spaces: dict[ValueType, InferredSpace] = {}
        self._candidate_types: dict[ValueType, tuple[EffectType, ...]] = {}
        self._cases: dict[Action, dict[Attribute, list[tuple[Condition, Effect]]]] = {}

    def list_applicable_features(self, owner: str | None) -> tuple[Feature, ...]:
        """The declared predicates that apply to the class `owner` or, for None, to a reward."""
        if owner not in self._applicable_features:
            applicable = [p for p in self.declared if not p.subjects or p.subjects[0].name == owner]
            terminations = [
                self.termination_predicates[name]
                for name in self.termination_predicates
                if name in self.checker.statements
            ]
            after = [Feature(ending, after=True) for ending in terminations if owner is None]
            self._applicable_features[owner] = (*map(Feature, applicable), *after)
        return self._applicable_features[owner]

    def infer_space(self, action: Action, attribute: Attribute | None) -> InferredSpace:
        """An unknown case admits any effect and any predicate, so it extends the space."""
        known = self._infer_from_rules(action, attribute)
        if not (conditions := action.get_unknown_conditions(attribute)):
            return known
        declared = self.list_applicable_features(attribute.class_name if attribute else None)
        features = tuple(dict.fromkeys((*known.features, *collect_features(conditions), *declared)))
        if attribute is None:
            return InferredSpace(features, (OPEN_REWARDS,))
        types = (*known.effect_types, *self._list_attribute_types(attribute))
        unmarked = {found.name: found._replace(conjunctive=frozenset()) for found in types}
        return InferredSpace(features, tuple(unmarked.values()))

    def _infer_from_rules(self, action: Action, attribute: Attribute | None) -> InferredSpace:
        if attribute is None:
            if not action.rewards:
                return InferredSpace(self.list_applicable_features(None), (OPEN_REWARDS,))
            cases = [(rule.condition, build_reward_effect(rule.amount)) for rule in action.rewards]
            return _infer_from_cases(
                cases, lambda _: build_reward_type([r.amount for r in action.rewards])
            )
        if not self.has_rules:
            return InferredSpace(
                self.list_applicable_features(attribute.class_name),
                self._list_attribute_types(attribute),
            )
        if action not in self._cases:
            self._cases[action] = defaultdict(list)
            for rule in action.rules:
                self._cases[action][rule.attribute].append((rule.condition, rule.effect))
        if attribute_cases := self._cases[action].get(attribute):
            return _infer_from_cases(
                attribute_cases,
                lambda can_keep: self.infer_effect_type(attribute_cases, attribute.type, can_keep),
            )
        return self.get_default_space(attribute.type)

    def infer_effect_type(
        self, cases: list[tuple[Condition, Effect]], type: ValueType, can_keep: bool
    ) -> EffectType:
        changes = effects.deduplicate_effects(
            effect for _, effect in cases if not effect.is_identity
        )
        if len(names := {effects.get_family_name(effect) for effect in changes}) == 1:
            family = self.build_family_type(self.checker.get_table("effect")[names.pop()], type)
            if family and any(effect.is_identity for effect in family.effects):
                return family
        members = [*changes, KEEP] if can_keep else changes
        return build_effect_type(" or ".join(effect.name for effect in members), members, type)

    def build_family_type(self, declaration: Declaration, type: ValueType) -> EffectType | None:
        if not effects.is_applicable(self.checker, declaration, type):
            return None
        members = effects.list_family_effects(self.checker, declaration, type)
        if members and effects.is_prelude(self.checker, declaration):
            return EffectType(declaration.name, members, frozenset())
        return build_effect_type(declaration.name, members, type) if members else None

    def get_default_space(self, type: ValueType) -> InferredSpace:
        """For an attribute that no rule of the action changes."""
        if type not in self._default_spaces:
            default_type = self._build_default_type(type)
            if not default_type or not any(effect.is_identity for effect in default_type.effects):
                default_type = build_effect_type(KEEP.name, [KEEP], type)
            self._default_spaces[type] = _infer_from_cases([], lambda _: default_type)
        return self._default_spaces[type]

    def _list_attribute_types(self, attribute: Attribute) -> tuple[EffectType, ...]:
        """Unlisted `Set` effects are left out for x and y: a signature that occurs on only one
        square could not rule them out, so no move there would transfer to another map."""
        if attribute.type not in self._candidate_types:
            self._candidate_types[attribute.type] = self.list_candidate_types(attribute.type)
        types = self._candidate_types[attribute.type]
        is_coordinate = attribute.name in ("x", "y")
        is_listed = any(found.name == OPEN_SET.name for found in types)
        is_builtin = effects.is_prelude(self.checker, self.checker.get_table("effect")["Set"])
        if attribute.type.kind == "int" and is_builtin and not (is_listed or is_coordinate):
            return (*types, OPEN_SET)
        return types

    def _build_default_type(self, type: ValueType) -> EffectType | None:
        return self.build_family_type(
            self.checker.get_table("effect")[DEFAULT_EFFECT_TYPES[type.kind]], type
        )

    def list_candidate_types(self, type: ValueType) -> tuple[EffectType, ...]:
        checker, default_type = self.checker, self._build_default_type(type)
        user_defined = [
            d for d in checker.list_declarations("effect") if not effects.is_prelude(checker, d)
        ]
        found = [
            default_type,
            *(self.build_family_type(declaration, type) for declaration in user_defined),
        ]
        if set_type := self.build_family_type(checker.get_table("effect")["Set"], type):
            union = build_effect_type("Set or Keep", [*set_type.effects, KEEP], type)
            is_extension = type.kind == "bool" or type.high - type.low >= MAX_UNEXTENDED_SET_SIZE
            found.append(union._replace(is_extension=is_extension))
        if all(not candidate or candidate.is_extension for candidate in found):
            found.append(build_effect_type(KEEP.name, [KEEP], type))
        return tuple({candidate.name: candidate for candidate in found if candidate}.values())


def _infer_from_cases(
    cases: Sequence[tuple[Condition, Effect]], make_type: Callable[[bool], EffectType]
) -> InferredSpace:
    """The argument of `make_type` is whether the rules can leave the value unchanged."""
    features = collect_features(condition for condition, _ in cases)
    cubes = partition_signatures(
        [(condition, effect.body) for condition, effect in cases], KEEP.body, features
    )
    found = make_type(cubes is None or any(body == KEEP.body for body, _, _ in cubes))
    order = dict.fromkeys(effect.body for effect in [*(e for _, e in cases), *found.effects])
    marked = find_conjunctive_labels(cubes, order) if cubes else set()
    conjunctive = frozenset(effect for effect in found.effects if effect.body in marked)
    return InferredSpace(features, (found._replace(conjunctive=conjunctive),))
