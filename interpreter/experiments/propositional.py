"""Grounds a deictic domain to a propositional one, so that one learner runs on both.

A class that is the subject (`me`) of a hypothesis's predicate becomes one class for each of its
objects: Passenger1, Passenger2. The predicate becomes one proposition for each of those. As in
DOORMAX, all hypotheses share one feature set, except that one with no features keeps none. The
dynamics are unchanged and every original predicate remains expressible, so the effect types and
their annotations still hold.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import assert_never

from doo.dsl.ir.domain import Action, Attribute, Domain, Hypothesis, ObjectClass, Objects, Predicate
from doo.dsl.ir.expressions import (
    FALSE,
    AttributeRead,
    Condition,
    Connective,
    Const,
    Expr,
    Feature,
    Old,
    Operation,
    PredicateCall,
    Quantifier,
    RelationalNode,
    SameObject,
)
from doo.dsl.ir.problems import (
    FixedObjects,
    Placement,
    Problem,
    ProblemPart,
    RandomChoice,
    RandomObject,
)
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError

BoundClasses = tuple[ObjectClass, ...]  # the new class of each object variable


class PropositionalGrounding:
    def __init__(self, deictic: Domain, object_counts: Mapping[str, int]) -> None:
        """`object_counts` is the result of `count_named_objects`."""
        if (object_count := sum(object_counts.values())) > limits.NAMED_OBJECTS:
            raise DooError(
                f"a propositional agent would have to name {object_count:,} objects;"
                f" the limit is {limits.NAMED_OBJECTS}"
            )
        self.object_counts, self._term_count = object_counts, 0
        self._get_ground_predicate = cache(self._ground_predicate)
        used_names = set(deictic.classes)
        self._ground_classes = {
            name: [_copy_class(cls, i + 1, used_names) for i in range(object_counts[name])]
            if name in object_counts
            else [cls]
            for name, cls in deictic.classes.items()
        }
        self.domain = self._ground_domain(deictic)

    def ground_objects(self, objects: Objects) -> Objects:
        """Convert a deictic state to a ground state. Objects are numbered in the given order."""
        return {
            ground_class.name: objects[name][index : index + 1]
            if name in self.object_counts
            else objects[name]
            for name, ground_classes in self._ground_classes.items()
            for index, ground_class in enumerate(ground_classes)
        }

    def _ground_domain(self, original: Domain) -> Domain:
        actions = tuple(map(self._ground_action, original.actions))
        features = self._collect_features(original.hypotheses)
        hypothesis_by_key = {(h.action, h.attribute): h for h in original.hypotheses}
        hypotheses = [
            replace(
                h,
                action=actions[action.index],
                attribute=ground_class.attributes[attribute.column],
                lifting=None,
            )
            for action in original.actions
            for name, cls in original.classes.items()
            for ground_class in self._ground_classes[name]
            for attribute in cls.attributes
            for h in [hypothesis_by_key[action, attribute]]
        ]
        for hypothesis in hypotheses:
            if hypothesis.features:  # `max_entries` applied to the deictic signatures
                hypothesis.features, hypothesis.max_entries = features, None
        return replace(
            original,
            classes={
                ground_class.name: ground_class
                for ground_classes in self._ground_classes.values()
                for ground_class in ground_classes
            },
            actions=actions,
            goal=self._get_ground_predicate(original.goal, ()),
            terminal=self._get_ground_predicate(original.terminal, ()),
            hypotheses=tuple(hypotheses),
            reward_hypotheses=tuple(
                replace(
                    h,
                    action=actions[h.action.index],
                    features=tuple(self._ground_feature(feature, ()) for feature in h.features),
                    lifting=None,
                )
                for h in original.reward_hypotheses
            ),
            declared_predicates=(),
            styles=(),
            problems=(),
        )

    def _ground_action(self, action: Action) -> Action:
        rules = [
            rule._replace(
                attribute=ground_class.attributes[rule.attribute.column],
                condition=self._ground_condition(rule.condition, (ground_class,)),
            )
            for rule in action.rules
            for ground_class in self._ground_classes[rule.attribute.class_name]
        ]
        rewards = [
            r._replace(condition=self._ground_condition(r.condition, ())) for r in action.rewards
        ]
        return replace(action, rules=tuple(rules), rewards=tuple(rewards))

    def _collect_features(self, hypotheses: Iterable[Hypothesis]) -> tuple[Feature, ...]:
        """Propositions with equal bodies are deduplicated."""
        by_body: dict[Expr, Feature] = {}
        for original in dict.fromkeys(
            feature.predicate for h in hypotheses for feature in h.features
        ):
            for proposition in self._iter_propositions(original):
                by_body.setdefault(proposition.body, Feature(proposition))
        return tuple(by_body.values())

    def _iter_propositions(self, original: Predicate) -> Iterator[Predicate]:
        if not original.subjects:
            yield self._get_ground_predicate(original, ())
            return
        for ground_class in self._ground_classes[original.subjects[0].name]:
            body = Quantifier(
                "exists",
                0,
                ground_class,
                None,
                PredicateCall(self._get_ground_predicate(original, (ground_class,)), (0,)),
            )
            yield Predicate(f"{ground_class.name}.{original.name}", (), body, original.span)

    def _ground_condition(self, condition: Condition, subjects: BoundClasses) -> Condition:
        if isinstance(condition, Connective):
            return Connective(
                condition.name,
                tuple(self._ground_condition(c, subjects) for c in condition.operands),
            )
        return (
            self._ground_feature(condition, subjects)
            if isinstance(condition, Feature)
            else condition
        )

    def _ground_feature(self, feature: Feature, subjects: BoundClasses) -> Feature:
        subjects = subjects[: len(feature.predicate.subjects)]
        return Feature(self._get_ground_predicate(feature.predicate, subjects), feature.after)

    def _ground_predicate(self, original: Predicate, subjects: BoundClasses) -> Predicate:
        body = self._ground_expression(original.body, dict(enumerate(subjects)))
        return Predicate(original.name, subjects, body, original.span)

    def _ground_expression(self, node: Expr, bound: Mapping[int, ObjectClass]) -> Expr:
        self._term_count += 1
        if self._term_count > limits.EXPRESSION_NODES:
            raise DooError(
                "with every object named for a propositional agent, the predicates pass the limit"
                f" of {limits.EXPRESSION_NODES:,} terms"
            )
        match node:
            case AttributeRead(variable, attribute):
                return AttributeRead(variable, bound[variable].attributes[attribute.column])
            case PredicateCall(predicate, variables):
                classes = tuple(bound[variable] for variable in variables)
                return PredicateCall(self._get_ground_predicate(predicate, classes), variables)
            case Operation(name, operands):
                return Operation(
                    name, tuple(self._ground_expression(operand, bound) for operand in operands)
                )
            case Quantifier(kind, variable, object_class, at, body):
                at = at and (
                    self._ground_expression(at[0], bound),
                    self._ground_expression(at[1], bound),
                )
                parts = [
                    Quantifier(
                        kind, variable, c, at, self._ground_expression(body, {**bound, variable: c})
                    )
                    for c in self._ground_classes[object_class.name]
                ]
                return _build_balanced_operation("or" if kind == "exists" else "+", parts)
            case Const() | Old() | SameObject() | RelationalNode():
                return node
        assert_never(node)


def count_named_objects(domain: Domain, problems: Iterable[Problem]) -> dict[str, int]:
    """For each subject class of a hypothesis, the maximum object count in `problems`."""
    features = (feature for hypothesis in domain.hypotheses for feature in hypothesis.features)
    subjects = {cls.name for feature in features for cls in feature.predicate.subjects}
    choice = RandomChoice(tuple(problem.parts for problem in problems))
    return {name: _count_max_objects(name, choice) for name in domain.classes if name in subjects}


def can_ground(domain: Domain, problems: Iterable[Problem]) -> bool:
    try:
        PropositionalGrounding(domain, count_named_objects(domain, problems))
    except DooError:
        return False
    return True


def _count_max_objects(name: str, part: ProblemPart) -> int:
    if isinstance(part, FixedObjects):
        return len(part.objects.get(name, ()))
    if isinstance(part, RandomObject):
        return int(part.owner.name == name)
    if isinstance(part, RandomChoice):
        return max(
            sum(_count_max_objects(name, inner) for inner in option) for option in part.options
        )
    assert isinstance(part, Placement)  # experiments refuse relational domains
    return sum(
        count * _count_max_objects(name, random_object) for count, random_object in part.batches
    )


def _copy_class(cls: ObjectClass, number: int, used_names: set[str]) -> ObjectClass:
    name = f"{cls.name}{number}"
    while name in used_names:
        name += "_"
    used_names.add(name)
    attributes: list[Attribute] = [
        replace(attribute, class_name=name) for attribute in cls.attributes
    ]
    return ObjectClass(name, tuple(attributes), cls.span)


def _build_balanced_operation(operator: str, parts: Sequence[Expr]) -> Expr:
    if len(parts) < 2:
        return parts[0] if parts else FALSE
    half = len(parts) // 2
    return Operation(
        operator,
        (
            _build_balanced_operation(operator, parts[:half]),
            _build_balanced_operation(operator, parts[half:]),
        ),
    )
