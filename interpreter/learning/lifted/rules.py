"""A lifted version space as an action's IR, which predicts only what all hypotheses agree on."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from doo.dsl.ir.domain import UNKNOWN, Action, Attribute, Effect, Rule
from doo.dsl.ir.expressions import (
    FALSE,
    TRUE,
    Condition,
    Connective,
    Const,
    Expr,
    Old,
    walk_expression,
)
from doo.dsl.ir.relational import map_children
from doo.dsl.ir.signatures import join_conditions, negate_condition, substitute_feature
from doo.interpreter.learning.lifted.conditions import format_condition, list_conjuncts
from doo.interpreter.learning.lifted.hypothesis_space import Target
from doo.interpreter.learning.lifted.locations import NamedTerm, build_object_term
from doo.interpreter.learning.lifted.version_space import LiftedVersionSpace, iter_bits

# The bits of a default boolean target's effects. Bit 0 is for no effect.
DELETE, ADD = 2, 4
SET_FALSE, SET_TRUE = Effect("Set(false)", FALSE), Effect("Set(true)", TRUE)


def build_literal_conditions(space: LiftedVersionSpace, literals: int) -> list[Condition]:
    pairs = map(space.hypothesis.get_literal, iter_bits(literals))
    ordered = sorted(pairs, key=lambda pair: not pair[1])
    return [feature if polarity else negate_condition(feature) for feature, polarity in ordered]


def build_necessary_condition(space: LiftedVersionSpace) -> Condition:
    """False exactly where the action is known to be inapplicable."""
    clauses = (join_conditions("or", build_literal_conditions(space, c)) for c in space.clauses)
    return join_conditions("and", list(clauses))


def build_safe_action(
    space: LiftedVersionSpace, bounded_attributes: Collection[Attribute] = ()
) -> Action:
    """An action that is applicable only where its outcome is known, up to its UNKNOWN rules.

    For the relations in `bounded_attributes` it gives a lower bound instead: it deletes each atom
    that may be deleted, and adds only those that are certainly added.
    """
    action = space.hypothesis.action
    if not space.has_succeeded:
        return replace(action, precondition=FALSE, rules=())
    builder = _RuleBuilder(space, bounded_attributes)
    precondition = join_conditions("and", [*builder.conjuncts])
    return replace(action, precondition=precondition, rules=tuple(builder.rules))


class _RuleBuilder:
    def __init__(self, space: LiftedVersionSpace, bounded: Collection[Attribute]) -> None:
        self.space, self.table = space, space.hypothesis.feature_table
        self.conjuncts = dict.fromkeys(build_literal_conditions(space, space.literals))
        self.known_values = dict(map(space.hypothesis.get_literal, iter_bits(space.literals)))
        self.rules: list[Rule] = []
        groups: dict[Attribute, list[Target]] = {}
        for target in space.hypothesis.targets:
            groups.setdefault(target.location.attribute.origin, []).append(target)
        for attribute, targets in groups.items():
            if targets[0].prefers_true:
                self._add_boolean_rules(targets, attribute in bounded)
            else:
                self._add_ordered_rules(targets)

    def _list_effects(self, target: Target, mask: int) -> list[Effect | None]:
        return [target.effects[index] for index in iter_bits(mask)]

    def _add_boolean_rules(self, targets: Sequence[Target], is_bounded: bool) -> None:
        masks = {target: self.space.get_effect_mask((target, 0)) for target in targets}
        is_kept, is_added = self._analyze_coincidences(masks)
        for target, mask in masks.items():
            if mask == ADD or is_added[target] != FALSE:
                self._add_rule(target, SET_TRUE, TRUE if mask == ADD else is_added[target])
        deletes = [target for target, mask in masks.items() if mask == DELETE]
        for target, mask in masks.items():
            may_delete = negate_condition(is_kept[target]) if mask & DELETE else FALSE
            if mask == DELETE or (is_bounded and may_delete != FALSE):
                self._add_rule(target, SET_FALSE, TRUE if mask == DELETE else may_delete)
            elif mask != ADD and not is_bounded:
                is_true = self.table.intern_term(target.location.term)
                cases = [join_conditions("and", [is_true, may_delete])]
                if mask & ADD:
                    cases.append(negate_condition(is_true))
                    cases += [self._build_alias_test(target, other) for other in deletes]
                is_open = negate_condition(is_added[target])
                cases = [join_conditions("and", [case, is_open]) for case in cases]
                self._exclude_steps(target, join_conditions("or", cases))

    def _analyze_coincidences(
        self, masks: Mapping[Target, int]
    ) -> tuple[dict[Target, Condition], dict[Target, Condition]]:
        """When each target's delete, if it has one, is overridden, and when its atom is added.

        An atom that was true after a step shows that for the same coinciding targets, even if it
        does not show which of them adds it.
        """
        kept: dict[Target, set[tuple[Target, ...]]] = {target: set() for target in masks}
        added: dict[Target, set[tuple[Target, ...]]] = {target: set() for target in masks}
        for writers, old, new in self.space.open_changes:
            group = [writer.cell[0] for writer in writers]
            if new and group[0] in masks:
                adders = tuple(target for target in group if masks[target] & ADD)
                is_add = not old or any(masks[target] == DELETE for target in group)
                for target in group:
                    (added if is_add else kept)[target].add(adders)

        def build_condition(target: Target, groups: Iterable[tuple[Target, ...]]) -> Condition:
            cases = {
                join_conditions(
                    "and",
                    dict.fromkeys(
                        test
                        for other in group
                        for test in list_conjuncts(self._build_alias_test(target, other))
                    ),
                )
                for group in groups
            }
            return join_conditions("or", sorted(cases, key=format_condition))

        return (
            {target: build_condition(target, groups) for target, groups in kept.items()},
            {target: build_condition(target, groups) for target, groups in added.items()},
        )

    def _add_ordered_rules(self, targets: Sequence[Target]) -> None:
        cases = {target: self._group_signatures(target) for target in targets}
        for index, target in enumerate(targets):
            # Where no rule may match, a known step leaves the slot unchanged.
            later = targets[index + (not target.has_competing_bindings) :]
            rivals = [t for t in later if any(not m & 1 for m in cases[t])]
            # The unknown cases come first, since an earlier binding overrides a later one.
            for mask in sorted(cases[target], key=int.bit_count, reverse=True):
                condition, effects = cases[target][mask], self._list_effects(target, mask)
                if len(effects) > 1:
                    self._add_unknown_case(target, condition, effects, rivals if mask & 1 else [])
                if effects[0]:
                    self._add_rule(target, effects[0], condition)

    def _group_signatures(self, target: Target) -> dict[int, Condition]:
        """For each mask of possible effects, the condition on the target's features."""
        observed = [signature for t, signature in self.space.cells if t is target]

        def split_signatures(signatures: list[int], index: int) -> dict[int, Condition]:
            if not signatures:
                return {(1 << len(target.effects)) - 1: TRUE}
            if index == len(target.features):
                return {self.space.cells[target, signatures[0]]: TRUE}
            feature = target.features[index]
            if_false, if_true = (
                split_signatures([s for s in signatures if s >> index & 1 == bit], index + 1)
                for bit in (0, 1)
            )
            return {
                mask: _build_choice(feature, if_true.get(mask, FALSE), if_false.get(mask, FALSE))
                for mask in sorted(if_false | if_true)
            }

        return split_signatures(observed, 0)

    def _add_rule(self, target: Target, effect: Effect, condition: Condition) -> None:
        attribute, objects, _ = target.location
        self.rules.append(
            Rule(attribute, effect, condition, self.table.span, objects, target.variables)
        )

    def _add_unknown_case(
        self,
        target: Target,
        condition: Condition,
        effects: Sequence[Effect | None],
        rivals: Sequence[Target],
    ) -> None:
        """Exclude the steps where `effects` disagree, or may override a write of `rivals`."""
        tests = [self._build_difference_test(target, effects[0], other) for other in effects[1:]]
        tests += [self._build_alias_test(target, rival) for rival in rivals]
        self._exclude_steps(
            target, join_conditions("and", [condition, join_conditions("or", tests)])
        )

    def _exclude_steps(self, target: Target, unknown: Condition) -> None:
        for feature, value in self.known_values.items():
            unknown = substitute_feature(unknown, feature, value)
        if unknown == FALSE:
            return
        if target.is_from_rules:  # it may denote many slots, or none
            self._add_rule(target, UNKNOWN, unknown)
        else:
            self.conjuncts |= dict.fromkeys(list_conjuncts(_push_negation(unknown)))

    def _build_difference_test(
        self, target: Target, first: Effect | None, second: Effect | None
    ) -> Condition:
        location = target.location
        left, right = (_build_value_term(effect, location.term) for effect in (first, second))
        if left is None or right is None:
            return TRUE
        if left.body == right.body or (
            isinstance(left.body, Const) and isinstance(right.body, Const)
        ):
            return Const(int(left.body != right.body))
        classes = self.space.hypothesis.domain.classes
        subjects = (classes[location.attribute.class_name],) if location.objects is None else ()
        if location.attribute.type.kind == "bool" and isinstance(right.body, Const):
            feature = self.table.intern_term(left, subjects)
            return negate_condition(feature) if right.body.value else feature
        return negate_condition(self.table.intern_equality(left, right, subjects))

    def _build_alias_test(self, target: Target, rival: Target) -> Condition:
        """A necessary condition for both targets to denote one slot."""
        if target.location.objects is None or rival.location.objects is None:
            is_disjoint = target.location.objects == rival.location.objects and (
                target.location.attribute is not rival.location.attribute
            )
            return FALSE if is_disjoint else TRUE
        variables = {*target.variables, *rival.variables}
        tests = [
            self.table.intern_equality(build_object_term(left), build_object_term(right))
            for left, right in zip(target.location.objects, rival.location.objects, strict=True)
            if left != right and variables.isdisjoint(_walk_all(left, right))
        ]
        return join_conditions("and", tests)


def _walk_all(*expressions: Expr) -> Iterator[Expr]:
    return (node for expression in expressions for node in walk_expression(expression))


def _build_choice(feature: Condition, if_true: Condition, if_false: Condition) -> Condition:
    if if_true == if_false:
        return if_true
    positive = [if_true] if if_false == TRUE else [feature, if_true]
    negative = [if_false] if if_true == TRUE else [negate_condition(feature), if_false]
    return join_conditions("or", [join_conditions("and", part) for part in (positive, negative)])


def _push_negation(condition: Condition) -> Condition:
    """The negation of `condition`, as a conjunction if that is a disjunction."""
    if isinstance(condition, Connective) and condition.name == "or":
        return join_conditions("and", [_push_negation(part) for part in condition.operands])
    return negate_condition(condition)


def _build_value_term(effect: Effect | None, old: NamedTerm) -> NamedTerm | None:
    """The value that `effect` writes. None if it has no text as an expression."""
    if effect is None or effect.is_identity:
        return old

    def substitute_old(node: Expr) -> Expr:
        return old.body if isinstance(node, Old) else map_children(node, substitute_old)

    name, _, argument = effect.name.removesuffix(")").partition("(")
    if not argument.replace(".", "").replace("_", "").isalnum():
        argument = f"({argument})"
    texts = {"Set": argument, "Rel": f"{old.text} + {argument}"}
    return NamedTerm(texts[name], substitute_old(effect.body)) if name in texts else None
