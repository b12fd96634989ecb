"""One action's lifted hypothesis space: a conjunctive precondition, and effects on locations.

The default space follows from the declarations alone. If the domain has rules that lie outside it,
their tests and effects are added, so the space always contains the rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import NamedTuple

from doo.dsl.ir.domain import UNKNOWN, Action, Attribute, Domain, Effect, Rule, ValueType
from doo.dsl.ir.expressions import (
    TRUE,
    Argument,
    Connective,
    Const,
    Dereference,
    Feature,
    Old,
    Operation,
    ReferenceCall,
    list_features,
    walk_expression,
)
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.learning.lifted.conditions import build_condition_term, list_conjuncts
from doo.interpreter.learning.lifted.locations import (
    FeatureTable,
    Location,
    NamedTerm,
    build_constant_term,
    build_location,
    build_object_term,
    iter_argument_tuples,
    list_indirect_tests,
    list_locations,
    list_object_terms,
)

MAX_CONSTANT_EFFECTS = 128  # a type with more values gets no `Set(constant)` by default
MAX_TESTED_VALUES = 8  # a type with more values is tested only for its bounds


class SpaceOptions(NamedTuple):
    """What the default precondition may test. A PDDL domain's `:requirements` restrict it."""

    allows_negation: bool = True
    allows_equality: bool = True
    is_boolean: bool = False  # whether only boolean relations are tested or changed


@dataclass(eq=False)
class Target:
    """A location that the action may write. The values of `features` decide the effect."""

    location: Location
    effects: tuple[Effect | None, ...]  # None: no rule matches
    features: tuple[Feature, ...] = ()
    variables: tuple[Argument, ...] = ()
    is_from_rules: bool = False

    @property
    def prefers_true(self) -> bool:
        """Whether true wins among coinciding targets. Otherwise the first effect does."""
        return self.location.attribute.type.kind == "bool" and not self.is_from_rules

    @property
    def has_competing_bindings(self) -> bool:
        """Whether two bindings of `variables` may write different values to one slot."""
        free_variables = set(self.variables) - set(self.location.objects or ())
        nodes = (node for e in self.effects if e for node in walk_expression(e.body))
        return not free_variables.isdisjoint(nodes)


class LiftedHypothesis:
    """Literal `i` says that `conditions[i]` holds, and `len(conditions) + i` that it does not."""

    def __init__(self, domain: Domain, action: Action, options: SpaceOptions) -> None:
        self.domain, self.action, self.options = domain, action, options
        self.feature_table = FeatureTable(action)
        self.object_terms = list_object_terms(domain, action)
        self.locations = [
            location
            for location in list_locations(domain, action)
            if not options.is_boolean or location.attribute.type.kind == "bool"
        ]
        literals = dict(self._iter_default_literals())
        required = self._list_required_literals()
        self.has_literals_from_rules = any(literal not in literals for literal in required)
        literals |= {literal: True for literal in required if literal not in literals}
        self.conditions = tuple(dict.fromkeys(condition for condition, _ in literals))
        indexes = {condition: index for index, condition in enumerate(self.conditions)}
        self.literals = 0
        self.likely_literals = 0  # the polarities that authors usually require; guides exploration
        for (condition, polarity), is_likely in literals.items():
            bit = 1 << (indexes[condition] + (0 if polarity else len(indexes)))
            self.literals |= bit
            self.likely_literals |= bit * is_likely
        self.targets = self._build_targets()

    @property
    def is_from_rules(self) -> bool:
        return self.has_literals_from_rules or any(t.is_from_rules for t in self.targets)

    @property
    def bound(self) -> int:
        """The KWIK bound, on steps with distinct locations whose success is reported."""
        effect_count = sum((len(t.effects) - 1) << len(t.features) for t in self.targets)
        return self.literals.bit_count() + effect_count + (1 << len(self.conditions))

    def get_literal(self, index: int) -> tuple[Feature, bool]:
        is_negative, position = divmod(index, len(self.conditions))
        return self.conditions[position], not is_negative

    def compute_violated_literals(self, signature: int) -> int:
        count = len(self.conditions)
        return (~signature & (1 << count) - 1 | signature << count) & self.literals

    def _iter_default_literals(self) -> Iterator[tuple[tuple[Feature, bool], bool]]:
        """Each literal, and whether it is likely."""
        for feature in self._iter_state_features():
            yield (feature, True), True
            if self.options.allows_negation and not _compares_references(feature):
                yield (feature, False), False
        for left, right in (
            combinations(self.object_terms, 2) if self.options.allows_equality else ()
        ):
            classes = left.object_class, right.object_class
            may_coincide = classes[0] in classes[1].family or classes[1] in classes[0].family
            if may_coincide and isinstance(left, Argument):
                terms = build_object_term(left), build_object_term(right)
                feature = self.feature_table.intern_equality(*terms)
                yield from (((feature, True), False), ((feature, False), True))

    def _iter_state_features(self) -> Iterator[Feature]:
        table = self.feature_table
        for location in self.locations:
            value_type = location.attribute.type
            if value_type.kind == "bool":
                yield table.intern_term(location.term)
                continue
            values = _list_constants(value_type, MAX_TESTED_VALUES)
            if value_type.kind != "object" and value_type.is_bounded:
                values = values or [value_type.low, value_type.high]
            terms = [build_constant_term(value_type, value) for value in values]
            for term in terms + self._list_terms_of_type(location):
                yield table.intern_equality(location.term, term)
        yield from map(table.intern_term, list_indirect_tests(self.domain, self.action))
        for predicate in self.domain.declared_predicates:
            if not predicate.subjects:
                yield table.intern_term(NamedTerm(predicate.name, predicate.body))
            elif "(" not in predicate.name:  # else the object's position in the call is not known
                tuples = iter_argument_tuples(
                    self.action, predicate.name, predicate.subjects, self.object_terms
                )
                for arguments in tuples:
                    text = f"{predicate.name}({', '.join(term.name for term in arguments)})"
                    yield table.intern_term(NamedTerm(text, ReferenceCall(predicate, arguments)))

    def _list_terms_of_type(self, location: Location) -> list[NamedTerm]:
        """The object terms and other locations whose values `location` can hold."""
        value_type = location.attribute.type
        terms = [t for t in self.object_terms if t.object_class.name in value_type.classes]
        return [build_object_term(term) for term in terms] + [
            other.term
            for other in self.locations
            if other is not location and _is_comparable(value_type, other.attribute.type)
        ]

    def _list_required_literals(self) -> list[tuple[Feature, bool]]:
        """The conjuncts of the action's `requires`. A disjunction becomes one feature."""
        literals = []
        for conjunct in list_conjuncts(self.action.precondition):
            polarity = True
            while True:
                if isinstance(conjunct, Connective) and conjunct.name == "not":
                    conjunct, polarity = conjunct.operands[0], not polarity
                elif not isinstance(conjunct, Feature):
                    conjunct = self.feature_table.intern_term(build_condition_term(conjunct))
                elif (interned := self.feature_table.intern_condition(conjunct)) != conjunct:
                    conjunct = interned
                else:
                    break
            literals.append((conjunct, polarity))
        return literals

    def _build_targets(self) -> list[Target]:
        defaults: dict[Attribute, list[Target]] = {}
        for location in self.locations:
            target = Target(location, (None, *self._iter_default_effects(location)))
            defaults.setdefault(location.attribute.origin, []).append(target)
        rules: dict[Attribute, list[Rule]] = {}
        for rule in self.action.rules:
            rules.setdefault(rule.attribute.origin, []).append(rule)
        for attribute, group in rules.items():
            if not _contains_rules(defaults.get(attribute, ()), group):
                defaults[attribute] = list(self._iter_rule_targets(group))
        return [target for group in defaults.values() for target in group]

    def _iter_default_effects(self, location: Location) -> Iterator[Effect]:
        value_type = location.attribute.type
        constants = _list_constants(value_type, MAX_CONSTANT_EFFECTS)
        terms = [build_constant_term(value_type, value) for value in constants]
        if value_type.kind != "bool":
            terms += self._list_terms_of_type(location)
        if value_type.kind == "int":
            yield from (Effect(f"Rel({i})", Operation("+", (Old(), Const(i)))) for i in (-1, 1))
        yield from (Effect(f"Set({term.text})", term.body) for term in terms)

    def _iter_rule_targets(self, rules: Sequence[Rule]) -> Iterator[Target]:
        """One target for each run of rules that write the same location."""

        def get_run_key(rule: Rule) -> object:
            _check_learnable(rule)
            is_injective = set(rule.variables) <= set(rule.target or ())
            return (rule.attribute, rule.target, rule.variables) if is_injective else object()

        for _, run in groupby(rules, get_run_key):
            members = list(run)
            first = members[0]
            effects = {rule.effect.body: rule.effect for rule in members}
            features = {f: None for rule in members for f in list_features(rule.condition)}
            location = build_location(self.domain, first.attribute, first.target)
            yield Target(location, (None, *effects.values()), (*features,), first.variables, True)


def _list_constants(value_type: ValueType, max_count: int) -> list[int]:
    if value_type.kind == "object":
        return [0] if value_type.low == 0 else []
    values = range(value_type.low, value_type.high + 1)
    return list(values) if len(values) <= max_count else []


def _compares_references(feature: Feature) -> bool:
    """`a.on != b.on` nearly always holds, and grounding it takes cubic time, so it is omitted."""
    match feature.predicate.body:
        case Operation("==", (Dereference(_, attribute), Dereference())):
            return attribute.type.kind == "object"
    return False


def _is_comparable(left: ValueType, right: ValueType) -> bool:
    if left.kind == right.kind == "object":
        return right.classes[0] in left.classes
    return left == right


def _contains_rules(targets: Sequence[Target], rules: Sequence[Rule]) -> bool:
    """Whether the default `targets` of one attribute can express `rules`, with their priority."""
    indexes = {target.location.objects: index for index, target in enumerate(targets)}
    order: list[int] = []
    for rule in rules:
        if rule.condition != TRUE or rule.variables or rule.target not in indexes:
            return False
        target = targets[indexes[rule.target]]
        if rule.effect.body not in {effect.body for effect in target.effects if effect}:
            return False
        order.append(rule.effect.body != TRUE if target.prefers_true else indexes[rule.target])
    return order == sorted(order)


def _check_learnable(rule: Rule) -> None:
    if rule.effect is UNKNOWN:
        message = "a relational domain with an `Unknown` rule cannot be learned"
        hint = "change this rule, or remove all rules and learn from traces"
        raise InvalidFileError([Diagnostic(rule.span, "error", "not-learnable", message, hint)])
