"""The candidate language: the predicates that discovery may select, as `.doo` text with a cost.

Candidates are generated per action family from the classes, the action's parameters and the
declared predicates. Rules and hypotheses are never read.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Domain, ObjectClass, ValueType

ActionFamily = tuple[Action, ...]  # the instances of one declared action
MAX_BASIC_COST = 3  # exploration also covers the pairs of candidates up to this cost
ENDINGS = ("goal", "terminal")
COMPARISON_ADJECTIVES = {"==": "My", "!=": "Other", "<": "Lower", ">": "Higher"}
MAX_BASIC_THRESHOLDS = 6  # an integer type with more values has costlier `>=` tests
MAX_TESTED_VALUES = 16  # a type with more values is tested only at some of them
COMPASS = {"North": (0, 1), "East": (1, 0), "South": (0, -1), "West": (-1, 0)}
# Offsets relative to a direction, as (steps forward, steps to the left), with their costs.
RELATIVE_OFFSETS = {
    "Ahead": (1, 0, 1),
    "Behind": (-1, 0, 2),
    "Left": (0, 1, 3),
    "Right": (0, -1, 3),
}


class LanguageOptions(NamedTuple):
    """`is_extended` adds the costly forms. `constants` has the integers to test, by attribute."""

    includes_rewards: bool
    is_extended: bool = False
    constants: Mapping[Attribute, Sequence[int]] = {}


class Term(NamedTuple):
    """A fragment of a predicate. `text` may use the action's parameters; `instances` do not."""

    name: str
    text: str
    instances: tuple[str, ...]  # one for each action of the family
    cost: int = 0
    arguments: tuple[str, ...] = ()  # parameter names or, for a declared predicate, constants too
    is_declared: bool = False  # whether `name` is a predicate of the domain
    is_within_class: bool = False  # whether it relates `me` to another object of its class


class Candidate(NamedTuple):
    term: Term
    owner: str | None  # the class of `me`, or None for a proposition
    after: bool = False  # whether it is evaluated after the action, as only a reward's can be


def group_action_families(domain: Domain) -> list[ActionFamily]:
    families: dict[str, list[Action]] = {}
    for action in domain.actions:
        families.setdefault(action.family, []).append(action)
    return list(map(tuple, families.values()))


def format_arguments(action: Action) -> dict[str, str]:
    """The text of each parameter's value, by parameter name."""
    return {name: value_type.format_value(value) for name, value_type, value in action.arguments}


def format_call(name: str, arguments: Iterable[str]) -> str:
    return f"{name}({text})" if (text := ", ".join(arguments)) else name


def are_comparable(first: ValueType, second: ValueType) -> bool:
    return first.kind == second.kind and first.members == second.members


class CandidateGenerator:
    def __init__(
        self, domain: Domain, family: ActionFamily, options: LanguageOptions, variables: str
    ) -> None:
        """`variables` has two unused variable names, separated by a space."""
        self.domain, self.family, self.options = domain, family, options
        self.other, self.subject = variables.split()
        self.classes = list(domain.classes.values())
        self.parameters: list[tuple[Term, ValueType]] = []
        for name, value_type, _ in family[0].arguments:
            values = tuple(format_arguments(action)[name] for action in family)
            self.parameters.append((Term("", name, values, 0, (name,)), value_type))

    def list_effect_candidates(self, cls: ObjectClass) -> list[Candidate]:
        propositions = [*self._generate_propositions()]
        if self.options.is_extended:
            propositions += self._generate_quantified_tests(extra_cost=5)
        deictic = [*self._generate_declared(cls.name), *self._generate_object_tests(cls, "me")]
        return [Candidate(t, cls.name) for t in deictic] + [
            Candidate(t, None) for t in propositions
        ]

    def list_reward_candidates(self) -> list[Candidate]:
        terms = [*self._generate_propositions(), *self._generate_quantified_tests(extra_cost=2)]
        endings = [self._join(name, name, -2)._replace(is_declared=True) for name in ENDINGS]
        later = [*endings, *(term._replace(cost=term.cost + 2) for term in terms)]
        return [Candidate(t, None) for t in terms] + [Candidate(t, None, True) for t in later]

    def _join(self, name: str, template: str, cost: int, *parts: Term) -> Term:
        """Substitute `parts` for the `{}` of `template`."""
        return Term(
            name,
            template.format(*(part.text for part in parts)),
            tuple(
                template.format(*(part.instances[index] for part in parts))
                for index in range(len(self.family))
            ),
            cost + sum(part.cost for part in parts),
            tuple(dict.fromkeys(name for part in parts for name in part.arguments)),
        )

    def _generate_declared(self, owner: str | None) -> Iterator[Term]:
        """Each instance of a declared predicate, also with parameters in place of constants."""
        calls = {
            predicate.name: None
            for predicate in self.domain.declared_predicates
            if [cls.name for cls in predicate.subjects] == [owner] * bool(owner)
        }
        bindings = [format_arguments(action) for action in self.family]
        for call in calls:
            name, _, text = call.removesuffix(")").partition("(")
            choices = [
                [*(key for key, value in bindings[0].items() if value == constant), constant]
                for constant in filter(None, text.split(", "))
            ]
            for arguments in product(*choices):
                instances = tuple(
                    format_call(name, (binding.get(each, each) for each in arguments))
                    for binding in bindings
                )
                if all(instance in calls for instance in instances):
                    is_fixed = bool(arguments and bindings[0]) and len(set(instances)) == 1
                    cost = 2 if is_fixed else -1
                    yield Term(name, format_call(name, arguments), instances, cost, arguments, True)

    def _generate_propositions(self) -> Iterator[Term]:
        yield from self._generate_declared(None)
        for cls in self.classes:
            for test in self._generate_value_tests(cls, self.other):
                template = f"exists {self.other}: {cls.name} where {{}}"
                yield self._join(f"Any{cls.name}{test.name}", template, 2, test)
        for first, second in combinations([cls for cls in self.classes if cls.position], 2):
            text = f"exists {self.other}: {first.name} where exists {second.name} at {self.other}"
            yield self._join(f"Any{first.name}On{second.name}", text, 2)

    def _generate_quantified_tests(self, extra_cost: int) -> Iterator[Term]:
        """Propositions that some object passes a test which relates it to other objects."""
        for cls in self.classes:
            tests = [*self._generate_relations(cls, self.subject)]
            tests += [
                self._join(term.name, "{}", 0, term)._replace(
                    text=self._add_subject(term.text),
                    instances=tuple(map(self._add_subject, term.instances)),
                    arguments=tuple(
                        a for a in term.arguments if a in format_arguments(self.family[0])
                    ),
                )
                for term in self._generate_declared(cls.name)
            ]
            for test in tests:
                if test.cost <= (MAX_BASIC_COST if self.options.is_extended else 2):
                    template = f"exists {self.subject}: {cls.name} where {{}}"
                    yield self._join(f"Any{cls.name}With{test.name}", template, extra_cost, test)

    def _add_subject(self, call: str) -> str:
        name, _, arguments = call.removesuffix(")").partition("(")
        return format_call(name, filter(None, [self.subject, arguments]))

    def _generate_object_tests(self, cls: ObjectClass, me: str) -> Iterator[Term]:
        yield from self._generate_value_tests(cls, me)
        for first, second in combinations(self._list_tested_attributes(cls), 2):
            if first.type.kind != "bool" and are_comparable(first.type, second.type):
                for word, operator, cost in self._list_comparisons(first.type, negated=False):
                    name = f"{_capitalize(first.name)}{word}{_capitalize(second.name)}"
                    text = f"{me}.{first.name} {operator} {me}.{second.name}"
                    yield self._join(name, text, cost + 1)
        yield from self._generate_relations(cls, me)

    def _generate_relations(self, cls: ObjectClass, me: str) -> Iterator[Term]:
        yield from self._generate_bounds_tests(cls, me)
        squares = list(self._generate_squares(cls, me)) if cls.position else []
        for target in self.classes:
            for term in self._generate_existentials(cls, me, target, squares):
                yield term._replace(is_within_class=target is cls)

    def _generate_existentials(
        self, cls: ObjectClass, me: str, target: ObjectClass, squares: Sequence[Term]
    ) -> Iterator[Term]:
        comparisons = list(self._generate_comparisons(cls, me, target))
        # `other` always excludes `me`, so another subject needs an explicit test.
        distinct = f"{self.other} != {me} and " * (target is cls)
        binder = f"exists {self.other}: {target.name}"
        for test in comparisons:
            if " != " not in test.text:
                template = f"{binder} where {distinct}{{}}"
                yield self._join(f"Any{target.name}{test.name}", template, 2, test)
        if not (cls.position and target.position):
            return
        filters = [*self._generate_value_tests(target, self.other), *comparisons]
        for square in squares:
            is_shared = distinct and square.text == me
            template = f"{binder} at {{}} where {distinct if is_shared else ''}"
            unfiltered = (
                template.removesuffix(" and ") if is_shared else f"exists {target.name} at {{}}"
            )
            yield self._join(f"{target.name}{square.name}", unfiltered, 0, square)
            for test in filters:
                name = f"{target.name}{test.name}{square.name}"
                yield self._join(name, template + "{}", 1, square, test)
        for heading in _list_headings(target):
            text = f"{binder} where {self.other} + {self.other}.{heading.name} == {me}"
            yield self._join(f"FacedBy{target.name}", text, 1)
            for test in filters:
                name = f"FacedBy{target.name}{test.name}"
                yield self._join(name, f"{text} and {{}}", 2, test)

    def _generate_bounds_tests(self, cls: ObjectClass, me: str) -> Iterator[Term]:
        """For a grid whose edges are the ranges of x and y, and not objects."""
        if not cls.position or not all(axis.type.is_bounded for axis in cls.position):
            return
        x, y = (axis.type for axis in cls.position)
        template = f"{x.low} <= {me}.x + {{0}}.dx <= {x.high}"
        template += f" and {y.low} <= {me}.y + {{0}}.dy <= {y.high}"
        directions = [term for term, value_type in self.parameters if value_type.offsets]
        directions += [self._join("", f"{me}.{a.name}", 0) for a in _list_headings(cls)]
        for direction in directions:
            yield self._join("InsideGridAhead", template, 1, direction)

    def _generate_squares(self, cls: ObjectClass, me: str) -> Iterator[Term]:
        yield self._join("Here", me, 1)
        distances = (1, 2, 3) if self.options.is_extended else (1, 2)
        direction = next((term for term, type_ in self.parameters if type_.offsets), None)
        vectors = [action.offset or (0, 0) for action in self.family]
        for distance in distances:
            suffix, extra_cost = str(distance) * (distance > 1), 3 * (distance - 1)
            for name, (forward, left, cost) in RELATIVE_OFFSETS.items():
                forward, left, cost = forward * distance, left * distance, cost + extra_cost
                if direction:
                    instances = tuple(
                        f"{me} + ({forward * dx - left * dy}, {forward * dy + left * dx})"
                        for dx, dy in vectors
                    )
                    text = me + _format_relative_offset(direction.text, forward, left)
                    yield Term(name + suffix, text, instances, cost, direction.arguments)
                for heading in _list_headings(cls) if forward else ():
                    text = me + _format_relative_offset(f"{me}.{heading.name}", forward, 0)
                    yield self._join(f"{name}{suffix}OfMe", text, cost)
            # The relative offsets of four unit vectors already reach the same squares.
            if self.options.is_extended or not set(vectors) <= set(COMPASS.values()):
                for name, (dx, dy) in COMPASS.items():
                    text = f"{me} + ({dx * distance}, {dy * distance})"
                    yield self._join(name + suffix, text, 3 + extra_cost)
        if self.options.is_extended:
            for vertical, horizontal in product(("North", "South"), ("East", "West")):
                text = f"{me} + ({COMPASS[horizontal][0]}, {COMPASS[vertical][1]})"
                yield self._join(vertical + horizontal, text, 6)

    def _generate_value_tests(self, cls: ObjectClass, variable: str) -> Iterator[Term]:
        """Tests of one attribute of `variable` against a constant or a parameter."""
        is_subject = variable == "me"
        for attribute in self._list_tested_attributes(cls, with_position=is_subject):
            name, read = _capitalize(attribute.name), f"{variable}.{attribute.name}"
            for parameter, value_type in self.parameters:
                if are_comparable(attribute.type, value_type):
                    yield self._join(
                        ("Has" if is_subject else "With") + name, f"{read} == {{}}", 0, parameter
                    )
            if attribute.type.kind == "bool":
                yield self._join("Is" * is_subject + name, read, 0)
                if not is_subject:
                    yield self._join(f"Not{name}", f"not {read}", 0)
            elif attribute.type.kind == "enum":
                for member in attribute.type.members:
                    suffix = "Is" * is_subject + _capitalize(member)
                    yield self._join(name + suffix, f"{read} == {member}", 1)
            else:
                for operator, value, cost in self._list_integer_tests(attribute, is_subject):
                    word = "AtLeast" if operator == ">=" else "Is" * is_subject
                    word += str(value).replace("-", "Minus")
                    is_coordinate = attribute in (cls.position or ())
                    text = f"{read} {operator} {value}"
                    yield self._join(name + word, text, cost + 3 * is_coordinate)

    def _list_integer_tests(
        self, attribute: Attribute, is_subject: bool
    ) -> list[tuple[str, int, int]]:
        low, high = attribute.type.low, attribute.type.high
        ends = [low, high] if attribute.type.is_bounded else [0]
        values = list(self.options.constants.get(attribute, ())) if is_subject else []
        if high - low < (MAX_TESTED_VALUES if is_subject or self.options.is_extended else 4):
            values = list(range(low, high + 1))
        tests = [("==", value, 1) for value in ends]
        tests += [("==", value, 4) for value in values if value not in ends]
        cost = MAX_BASIC_COST if is_subject and high - low < MAX_BASIC_THRESHOLDS else 4
        return tests + [(">=", value, cost) for value in values if low + 1 < value < high]

    def _generate_comparisons(
        self, cls: ObjectClass, me: str, target: ObjectClass
    ) -> Iterator[Term]:
        """Tests of an attribute of the quantified object against one of `me`."""
        for theirs, mine in product(*map(self._list_tested_attributes, (target, cls))):
            is_similar = theirs.name == mine.name or theirs.type.kind == "enum"
            is_similar |= theirs.type.kind == "int" and theirs.type[2:4] == mine.type[2:4]
            if are_comparable(theirs.type, mine.type) and (is_similar or self.options.is_extended):
                for word, operator, cost in self._list_comparisons(mine.type, negated=True):
                    name = f"Of{COMPARISON_ADJECTIVES[operator]}{_capitalize(mine.name)}"
                    if theirs.name != mine.name:
                        name = f"{_capitalize(theirs.name)}{word}My{_capitalize(mine.name)}"
                    text = f"{self.other}.{theirs.name} {operator} {me}.{mine.name}"
                    yield self._join(name, text, cost + (mine.type.kind == "bool"))

    def _list_comparisons(self, value_type: ValueType, negated: bool) -> list[tuple[str, str, int]]:
        comparisons = [("Equals", "==", 0)] + [("DiffersFrom", "!=", 0)] * negated
        if value_type.kind == "int" and self.options.is_extended:
            comparisons += [("Below", "<", 2), ("Above", ">", 2)]
        return comparisons

    def _list_tested_attributes(
        self, cls: ObjectClass, with_position: bool = False
    ) -> list[Attribute]:
        """Unbounded coordinates identify squares of one map, so they are tested only if needed."""
        return [
            attribute
            for attribute in cls.attributes
            if attribute not in (cls.position or ())
            or (with_position and (attribute.type.is_bounded or self.options.is_extended))
        ]


def _list_headings(cls: ObjectClass) -> list[Attribute]:
    return [attribute for attribute in cls.attributes if attribute.type.offsets]


def _format_relative_offset(direction: str, forward: int, left: int) -> str:
    """Text to append to a square. One of `forward` and `left` is 0."""
    steps = forward or left
    factor = f"{abs(steps)} * " * (abs(steps) > 1)
    vector = direction if forward else f"(-{factor}{direction}.dy, {factor}{direction}.dx)"
    return f" {'+' if steps > 0 else '-'} {factor * bool(forward)}{vector}"


def _capitalize(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in name.split("_"))
