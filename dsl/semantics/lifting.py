"""Groups the hypotheses of an action's instances that differ only by an enum parameter."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Effect, Hypothesis, ObjectClass, ValueType
from doo.dsl.ir.expressions import Condition, Connective, Const, Feature, Old, Operation
from doo.dsl.ir.lifting import Lifting
from doo.dsl.semantics.context import Checker, SyntaxNode
from doo.dsl.support import limits

AXES = {"x": (1, 0), "y": (0, 1)}


class LiftingClaim(NamedTuple):
    """A `lifted` line of a hypothesis block."""

    enum_name: str
    token: SyntaxNode


class RelativeEnum(NamedTuple):
    """An enum as seen from one of its members."""

    quarter_turns: int  # the rotation from that member's offset to the common heading
    labels: tuple[Hashable, ...]  # each member, relative to that one


class GroupMember(NamedTuple):
    hypothesis: Hypothesis
    enum: ValueType
    frame: RelativeEnum
    axis: str  # the group's axis, if the attribute is a coordinate that turns with the enum
    sign: int

    @property
    def value_labels(self) -> tuple[Hashable, ...]:
        attribute = self.hypothesis.attribute
        return self.frame.labels if attribute and attribute.type == self.enum else ()


def find_enum_argument(action: Action, enum_name: str = "") -> tuple[ValueType, int] | None:
    """The type and value of the first parameter of the enum `enum_name`, or of any enum."""
    enums = ((type, value) for _, type, value in action.arguments if type.kind == "enum")
    return next((found for found in enums if enum_name in ("", found[0].name)), None)


def lift_hypotheses(
    checker: Checker,
    classes: Mapping[str, ObjectClass],
    hypotheses: Sequence[Hypothesis],
    claims: Mapping[Hypothesis, LiftingClaim],
) -> None:
    """Set `lifting` where a block claims it, and where a space from the rules bears it out."""
    groups: dict[Hashable, list[GroupMember]] = {}
    get_frame = cache(_build_frame)
    for hypothesis in hypotheses:
        claim, action = claims.get(hypothesis), hypothesis.action
        argument = find_enum_argument(action, claim.enum_name if claim else "")
        if not argument or len(argument[0].members) > limits.LIFTED_MEMBERS:
            continue
        member = _build_member(hypothesis, classes, argument[0], get_frame(*argument))
        key: Hashable = claim and id(claim.token)
        if not claim and hypothesis.origin == "rules":
            key = _describe_rules(member, range(len(hypothesis.features)))
        if key is not None:
            arguments = [
                member.frame.labels[value] if type == member.enum else value
                for _, type, value in action.arguments
            ]
            attribute = hypothesis.attribute
            subject = (attribute.class_name, member.axis or attribute.name) if attribute else None
            groups.setdefault((key, action.family, subject, *arguments), []).append(member)
    for members in groups.values():
        if len(members) > 1:
            with checker.collect_errors():
                _link_members(checker, members, claims.get(members[0].hypothesis))


def _rotate_offset(offset: tuple[int, int], quarter_turns: int) -> tuple[int, int]:
    dx, dy = offset
    return ((dx, dy), (-dy, dx), (-dx, -dy), (dy, -dx))[quarter_turns]


def _build_frame(enum: ValueType, value: int) -> RelativeEnum:
    """Directions correspond by rotation, and the members of other enums by a cyclic shift."""
    count = len(enum.members)
    if len(set(enum.offsets)) < count:
        return RelativeEnum(0, tuple((index - value) % count for index in range(count)))
    turns = max(range(4), key=lambda turns: _rotate_offset(enum.offsets[value], turns))
    return RelativeEnum(turns, tuple(_rotate_offset(offset, turns) for offset in enum.offsets))


def _build_member(
    hypothesis: Hypothesis, classes: Mapping[str, ObjectClass], enum: ValueType, frame: RelativeEnum
) -> GroupMember:
    attribute = hypothesis.attribute
    if not attribute or attribute not in (classes[attribute.class_name].position or ()):
        return GroupMember(hypothesis, enum, frame, "", 1)
    dx, dy = _rotate_offset(AXES[attribute.name], frame.quarter_turns)
    return GroupMember(hypothesis, enum, frame, "x" if dx else "y", dx + dy)


def _link_members(
    checker: Checker, members: Sequence[GroupMember], claim: LiftingClaim | None
) -> None:
    group = tuple(member.hypothesis for member in members)
    orders = [tuple(range(len(hypothesis.features))) for hypothesis in group]
    is_proved = True
    if claim:
        for hypothesis in group:
            if (count := len(hypothesis.features)) != len(group[0].features):
                message = (
                    f"{group[0]} and {hypothesis} cannot be lifted together:"
                    f" their numbers of predicates are {len(group[0].features)} and {count}"
                )
                hint = "list predicates that are distinct for every value of the parameter"
                raise checker.build_error(claim.token, "bad-hypothesis", message, hint)
        orders = _match_features(members)
        descriptions = set(map(_describe_rules, members, orders))
        is_proved = len(descriptions) == 1 and None not in descriptions
    for member, order in zip(members, orders, strict=True):
        member.hypothesis.lifting = Lifting(
            member.enum.name, group, order, member.sign, member.value_labels, is_proved
        )


def _match_features(members: Sequence[GroupMember]) -> list[tuple[int, ...]]:
    """Match features by their names relative to the parameter, and the rest in listed order."""

    def index_features(member: GroupMember) -> dict[Hashable, int]:
        labels = dict(zip(member.enum.members, member.frame.labels, strict=True))
        return {
            tuple(labels.get(word, word) for word in re.split(r"(\w+)", feature.name)): index
            for index, feature in enumerate(member.hypothesis.features)
        }

    tables = [index_features(member) for member in members]
    common = [key for key in tables[0] if all(key in table for table in tables)]
    indices = set(range(len(members[0].hypothesis.features)))
    matches = ([table[key] for key in common] for table in tables)
    return [(*matched, *sorted(indices.difference(matched))) for matched in matches]


def _describe_rules(member: GroupMember, feature_indices: Sequence[int]) -> Hashable:
    """The rules in the group's coordinates, or None if the features do not determine them."""
    action, attribute = member.hypothesis.action, member.hypothesis.attribute
    features = member.hypothesis.features
    positions = {features[index]: position for position, index in enumerate(feature_indices)}

    def describe_condition(condition: Condition) -> Hashable:
        if isinstance(condition, Connective):
            return condition.name, *map(describe_condition, condition.operands)
        return positions[condition] if isinstance(condition, Feature) else condition

    if action.get_unknown_conditions(attribute):
        return None
    cases = (
        [
            (r.condition, _describe_effect(member, r.effect))
            for r in action.rules
            if r.attribute is attribute
        ]
        if attribute
        else [(rule.condition, rule.amount) for rule in action.rewards]
    )
    try:
        return len(features), *((describe_condition(test), effect) for test, effect in cases)
    except KeyError:  # a rule uses a feature that the hypothesis omits
        return None


def _describe_effect(member: GroupMember, effect: Effect) -> Hashable:
    if labels := dict(enumerate(member.value_labels)):
        return frozenset((label, labels.get(effect.apply(old))) for old, label in labels.items())
    match effect.body:
        case Old():
            return 0
        case Operation("+" | "-", (Old(), Const())):
            return member.sign * effect.apply(0)
    return member.hypothesis.attribute, member.sign, effect.body
