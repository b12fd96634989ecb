"""The true rules for one hypothesis, and the static proof that its space contains them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from doo.dsl.ir.domain import (
    KEEP,
    REWARD_UNIT,
    Domain,
    Effect,
    EffectType,
    Hypothesis,
    Predicate,
    build_reward_effect,
)
from doo.dsl.ir.expressions import (
    FALSE,
    TRUE,
    Condition,
    Connective,
    Const,
    Expr,
    Feature,
    find_read_attributes,
)
from doo.dsl.ir.signatures import (
    collect_features,
    has_decision_tree,
    merge_into_cube,
    partition_signatures,
    substitute_feature,
)
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.compiler.compiled_domain import compile_domain, get_linear_form
from doo.interpreter.learning.effect_learner import Observation

Region = list[tuple[int, int]]  # disjoint (mask, bits) cubes


class RuleCase(NamedTuple):
    condition: Condition
    effect: Effect
    span: SourceSpan | None  # None for the default case


class RuleSpecification:
    """The rules for one hypothesis. Its signatures append a bit for each of `missing_features`."""

    def __init__(self, domain: Domain, hypothesis: Hypothesis, any_start: bool = False) -> None:
        """With `any_start`, a step may start in a goal or terminal state, as a trace's may."""
        self.hypothesis = hypothesis
        self.cases = [
            case._replace(condition=_replace_equal_features(domain, hypothesis, case.condition))
            for case in _list_cases(domain, hypothesis, any_start)
        ]
        self.unknown_conditions = hypothesis.action.get_unknown_conditions(hypothesis.attribute)
        rule_features = collect_features(
            [*(case.condition for case in self.cases), *self.unknown_conditions]
        )
        self.missing_features = tuple(
            feature for feature in rule_features if feature not in hypothesis.features
        )
        self.features = hypothesis.features + self.missing_features
        self.hypothesis_mask = (1 << len(hypothesis.features)) - 1  # the bits that the learner sees

    def get_case(self, signature: int) -> RuleCase:
        return next(
            case for case in self.cases if self._evaluate_condition(case.condition, signature)
        )

    def is_unknown(self, signature: int) -> bool:
        return any(
            self._evaluate_condition(condition, signature) for condition in self.unknown_conditions
        )

    def find_stale_observation(self, observations: Iterable[Observation]) -> Observation | None:
        """The first observation that the rules contradict, as one from edited rules may."""
        return next(
            (o for o in observations if not self.can_produce_value(o.signature, o.old, o.new)), None
        )

    def can_produce_value(self, signature: int, old: int, new: int) -> bool:
        """Whether the rules may take `old` to `new`, for some values of `missing_features`."""
        if not self.missing_features:
            return self.is_unknown(signature) or self.get_case(signature).effect.apply(old) == new
        if self.unknown_conditions:
            return True
        for condition, effect, _ in self.cases:
            for feature in collect_features([condition]):
                if feature not in self.missing_features:
                    condition = substitute_feature(
                        condition, feature, bool(signature >> self.feature_indices[feature] & 1)
                    )
            if condition != FALSE and effect.apply(old) == new:
                return True
            if condition == TRUE:
                break
        return False

    def _evaluate_condition(self, condition: Condition, signature: int) -> bool:
        if isinstance(condition, Feature):
            return bool(signature >> self.feature_indices[condition] & 1)
        if isinstance(condition, Const):
            return bool(condition.value)
        values = (self._evaluate_condition(operand, signature) for operand in condition.operands)
        return all(values) if condition.name == "and" else any(values) != (condition.name == "not")

    @cached_property
    def feature_indices(self) -> dict[Feature, int]:
        return {feature: index for index, feature in enumerate(self.features)}

    @cached_property
    def depends_on_value(self) -> bool:
        """Whether observations with equal signatures can update a version space differently."""
        if self.hypothesis.attribute is None:
            return False
        types = self.hypothesis.effect_types
        if len(types) != 1 or not types[0].invertible:
            return True
        bodies = {effect.body for effect in types[0].effects}
        if any(case.effect.body not in bodies for case in self.cases):
            return True
        return not all(map(get_linear_form, bodies))  # others may agree where they leave the range

    @cached_property
    def proof_obstacle(self) -> str:
        """Why the space is not proved to contain the rules for every problem, or "" if it is.

        Predicates are treated as independent, so an obstacle does not refute the hypothesis.
        """
        hypothesis = self.hypothesis
        if self.unknown_conditions:
            return f"the rules leave {hypothesis} unknown in some cases"
        if self.missing_features:
            name = self.missing_features[0].name
            return f"the hypothesis for {hypothesis} lacks {name}, which a rule uses"
        if hypothesis.has_unproved_lifting:
            return f"{hypothesis} is lifted, but the rules differ among the instances"
        if hypothesis.max_entries is None and any(
            map(self._is_unconstrained, hypothesis.effect_types)
        ):
            return ""
        cases = [(case.condition, case.effect.body) for case in self.cases]
        if (cubes := partition_signatures(cases, KEEP.body, self.features)) is None:
            return f"the rules for {hypothesis} have too many cases to enumerate"
        regions: dict[Expr, Region] = {}
        for body, mask, bits in cubes:
            regions.setdefault(body, []).append((mask, bits))
        required_effects = [case.effect for case in self.cases if case.effect.body in regions]
        mismatches = [
            self._describe_mismatch(effect_type, regions)
            for effect_type in hypothesis.effect_types
            if effect_type.is_open or regions.keys() <= {e.body for e in effect_type.effects}
        ]
        if not mismatches:
            names = " and ".join(dict.fromkeys(effect.name for effect in required_effects))
            return f"the hypothesis for {hypothesis} has no effect type with {names}"
        return f"for {hypothesis}, {mismatches[0]}" if all(mismatches) else ""

    def _is_unconstrained(self, effect_type: EffectType) -> bool:
        """Whether `effect_type` contains every rule's effect, and marks none conjunctive."""
        bodies = {effect.body for effect in effect_type.effects}
        has_all = effect_type.is_open or all(case.effect.body in bodies for case in self.cases)
        return has_all and not effect_type.conjunctive

    def _describe_mismatch(self, effect_type: EffectType, regions: dict[Expr, Region]) -> str:
        conjunctive_effects = {effect.body: effect for effect in effect_type.conjunctive}
        max_entries, entries = self.hypothesis.max_entries, []
        for body, region in regions.items():
            if body in conjunctive_effects:
                if (cube := merge_into_cube(region)) is None:
                    name = conjunctive_effects[body].name
                    return f"{name} is marked conjunctive, but the rules give it in several cases"
                entries.append((body, *cube))
            elif (
                max_entries is not None
                and _count_signatures(region, len(self.features)) > max_entries
            ):
                return f"an effect may need more than {max_entries} entries"
        mismatch = "no tree has each conjunctive effect at a single leaf"
        return "" if has_decision_tree(entries) else mismatch


def _replace_equal_features(
    domain: Domain, hypothesis: Hypothesis, condition: Condition
) -> Condition:
    """Use the hypothesis's features for the rules' features that compile to the same function."""
    if isinstance(condition, Connective):
        operands = (_replace_equal_features(domain, hypothesis, c) for c in condition.operands)
        return Connective(condition.name, tuple(operands))
    if isinstance(condition, Const) or condition in hypothesis.features:
        return condition
    addresses = compile_domain(domain).predicate_addresses
    key = addresses[condition.predicate], condition.after
    equal = (f for f in hypothesis.features if (addresses.get(f.predicate), f.after) == key)
    return next(equal, condition)


def _count_signatures(region: Region, width: int) -> int:
    return sum(1 << (width - mask.bit_count()) for mask, _ in region)


def _list_cases(domain: Domain, hypothesis: Hypothesis, any_start: bool) -> Iterator[RuleCase]:
    """Yield the cases in priority order, up to the first unconditional one."""
    endings = (domain.goal, domain.terminal) if domain.has_rules and not any_start else ()
    rule_cases = (
        RuleCase(rule.condition, rule.effect, rule.span)
        for rule in hypothesis.action.rules
        if rule.attribute is hypothesis.attribute
    )
    for case in rule_cases if hypothesis.attribute else _list_reward_cases(hypothesis, endings):
        yield case
        if case.condition == TRUE:
            return
    yield RuleCase(TRUE, KEEP if hypothesis.attribute else build_reward_effect(-REWARD_UNIT), None)


def _list_reward_cases(hypothesis: Hypothesis, endings: Sequence[Predicate]) -> Iterator[RuleCase]:
    """No step starts at an ending, so only a change to an attribute that it reads reaches it."""
    changed = {rule.attribute for rule in hypothesis.action.rules}
    unreachable_endings = [
        Feature(p, after=True) for p in endings if changed.isdisjoint(find_read_attributes(p))
    ]
    for rule in hypothesis.action.rewards:
        condition = rule.condition
        for ending in unreachable_endings:
            condition = substitute_feature(condition, ending, False)
        yield RuleCase(condition, build_reward_effect(rule.amount), rule.span)
