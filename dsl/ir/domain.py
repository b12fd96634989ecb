"""The checked, expanded domain: the engine's whole view of a `.doo` file.

Value parameters are ground: `Move(North)` is an action and `WallAhead(East, 2)` a predicate.
Object parameters stay lifted until a problem is grounded.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from doo.dsl.ir.expressions import (
    TRUE,
    Argument,
    Condition,
    Const,
    ConstantObject,
    Expr,
    Feature,
    Old,
    evaluate_expression,
    reads_state,
)
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_list, format_suggestion
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan

if TYPE_CHECKING:
    from doo.dsl.ir.lifting import Lifting
    from doo.dsl.ir.maps import Legend
    from doo.dsl.ir.problems import Problem

# Rewards are fixed-point integers with this scale, so that sums and comparisons are exact.
REWARD_UNIT = 10**9

Value = bool | int | str  # an attribute's value as users write it
Objects = dict[str, list[tuple[int, ...]]]  # for every class, a row of values for each object


class ValueType(NamedTuple):
    kind: Literal["bool", "int", "enum", "object"]
    name: str  # as written: bool, int, 0..14, Side
    low: int
    high: int
    members: tuple[str, ...] = ()
    offsets: tuple[tuple[int, int], ...] = ()  # each member's dx and dy, if the enum has those
    classes: tuple[str, ...] = ()  # of a reference: its class, then that class's descendants

    @property
    def zero(self) -> int:
        """The value of an attribute that is read through none."""
        return 0 if self.kind == "object" else min(max(0, self.low), self.high)

    @property
    def is_bounded(self) -> bool:
        return self != INT

    def decode_value(self, value: int) -> Value:
        if self.kind == "enum":
            return self.members[value]
        return bool(value) if self.kind == "bool" else value

    def format_value(self, value: int) -> str:
        if self.kind == "object":
            return f"object {value}" if value else "none"
        decoded = self.decode_value(value)
        return str(decoded).lower() if self.kind == "bool" else str(decoded)


BOOL = ValueType("bool", "bool", 0, 1)
INT = ValueType("int", "int", -limits.INTEGER, limits.INTEGER)


@dataclass(eq=False)
class Attribute:
    class_name: str
    name: str
    column: int  # its index in the class's rows
    type: ValueType
    default: int | None
    span: SourceSpan
    inherited_from: Attribute | None = None  # the attribute of the declaring ancestor

    def __str__(self) -> str:
        return f"{self.class_name}.{self.name}" if self.name else self.class_name

    @property
    def origin(self) -> Attribute:
        return self.inherited_from or self


@dataclass(eq=False)
class ObjectClass:
    name: str
    attributes: tuple[Attribute, ...]  # those of the parent first
    span: SourceSpan
    parent: ObjectClass | None = field(default=None, repr=False)
    subclasses: list[ObjectClass] = field(default_factory=list, repr=False)

    @property
    def family(self) -> list[ObjectClass]:
        """This class and its descendants, in preorder."""
        return [self, *(cls for child in self.subclasses for cls in child.family)]

    def is_subclass_of(self, other: ObjectClass) -> bool:
        return self is other or (self.parent is not None and self.parent.is_subclass_of(other))

    @cached_property
    def by_name(self) -> Mapping[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    @cached_property
    def position(self) -> tuple[Attribute, Attribute] | None:
        """The integer attributes x and y, or None if the class has no grid position."""
        integers = {a.name: a for a in self.attributes if a.type.kind == "int"}
        return (integers["x"], integers["y"]) if "x" in integers and "y" in integers else None


@dataclass(eq=False, repr=False)
class Relation:
    """A value for each tuple of objects. Such a tuple is an atom."""

    name: str
    parameters: tuple[ObjectClass, ...]
    attribute: Attribute  # an atom's value: it has no name, and `class_name` is the relation's
    span: SourceSpan

    @property
    def default(self) -> int:
        return self.attribute.default or 0


@dataclass(eq=False, repr=False)
class Predicate:
    """One instance of a predicate, interned for each combination of classes and arguments.

    An inline condition, such as `me.fuel > 0`, is a predicate too, named by its text.
    """

    name: str  # as a rule would write it: WallAhead(East, 2)
    subjects: tuple[ObjectClass, ...]  # the classes of its object parameters; none in a proposition
    body: Expr
    span: SourceSpan


class Effect(NamedTuple):
    name: str  # as a rule would write it: Rel(1)
    body: Expr  # constant-folded; Old() for the identity

    def apply(self, old: int) -> int:
        return evaluate_expression(self.body, old)

    @property
    def is_identity(self) -> bool:
        return isinstance(self.body, Old)

    @property
    def is_term(self) -> bool:
        """Whether it reads the state, as `Set(base)` does. Then `apply` cannot evaluate it."""
        return reads_state(self.body)


KEEP = Effect("Keep", Old())
UNKNOWN = Effect("Unknown", Old())  # in a relational domain's rules; compared by identity


def build_reward_effect(amount: int) -> Effect:
    """The learner's representation of a reward: an effect that sets the constant `amount`."""
    integer_part, fraction = divmod(abs(amount), REWARD_UNIT)
    digits = f"{integer_part}.{fraction:09}".rstrip("0").rstrip(".")
    return Effect(f"-{digits}" if amount < 0 else digits, Const(amount))


class EffectType(NamedTuple):
    name: str  # as a hypothesis would write it: Rel, or Set(14) or Keep
    effects: tuple[Effect, ...]  # with distinct bodies
    conjunctive: frozenset[Effect]
    invertible: bool = True  # False only for a union, whose parts may agree on some values
    is_open: bool = False  # whether it also has a constant effect for every unlisted value
    is_extension: bool = False  # omitted if a stored effect learner lacks `"extended": true`

    def build_constant_effect(self, value: int) -> Effect:
        """An open type's effect for a value. Only an attribute's type has `Keep`."""
        is_reward = KEEP not in self.effects
        return build_reward_effect(value) if is_reward else Effect(f"Set({value})", Const(value))


class Rule(NamedTuple):
    attribute: Attribute
    effect: Effect
    condition: Condition
    span: SourceSpan
    # The object, or a relation's arguments. None means every object of the attribute's class.
    target: tuple[Expr, ...] | None = None
    variables: tuple[Argument, ...] = ()  # the rule applies for each choice of these objects


class RewardRule(NamedTuple):
    amount: int  # in REWARD_UNITs
    condition: Condition
    span: SourceSpan
    term: Expr | None = None  # a factor of `amount`, read before the step
    term_range: tuple[int, int] = (1, 1)


class UnknownCase(NamedTuple):
    """A step has no defined outcome if `condition` holds for some object, or for the reward."""

    attribute: Attribute | None  # None for the reward
    condition: Condition
    span: SourceSpan


@dataclass(eq=False, repr=False)
class Action:
    name: str  # Move(North)
    index: int
    rules: tuple[Rule, ...]  # in order; for each attribute the first match wins
    rewards: tuple[RewardRule, ...]  # likewise; the last always matches. Empty if not given.
    offset: tuple[int, int] | None  # the dx and dy of its first argument that has them
    span: SourceSpan
    arguments: tuple[tuple[str, ValueType, int], ...] = ()  # each parameter's name, type and value
    unknown_cases: tuple[UnknownCase, ...] = ()  # these take priority over `rules` and `rewards`
    parameters: tuple[Argument, ...] = ()  # the object parameters
    parameter_names: tuple[str, ...] = ()  # of `arguments` and `parameters`, as declared
    precondition: Condition = TRUE

    def __repr__(self) -> str:
        return f"<Action {self.name}>"

    @property
    def family(self) -> str:
        return self.name.partition("(")[0]

    def get_unknown_conditions(self, attribute: Attribute | None) -> list[Condition]:
        return [case.condition for case in self.unknown_cases if case.attribute is attribute]


@dataclass(eq=False)
class Hypothesis:
    """The hypothesis space of one action's effect on one attribute, or on the reward."""

    action: Action
    attribute: Attribute | None  # None for the reward
    features: tuple[Feature, ...]
    effect_types: tuple[EffectType, ...]
    max_entries: int | None  # the paper's M; None means 2 ** len(features)
    origin: Literal["declared", "rules", "fallback"]  # a block, the true rules, or the default
    span: SourceSpan
    discovers_predicates: bool = False  # its block says `predicates discover`
    lifting: Lifting | None = field(default=None, repr=False)

    @property
    def has_unproved_lifting(self) -> bool:
        return self.lifting is not None and not self.lifting.is_proved

    def __str__(self) -> str:
        return f"{self.action.name}: {self.attribute or 'reward'}"


class Style(NamedTuple):
    owner: str
    settings: Mapping[str, str]
    condition: Condition
    span: SourceSpan


@dataclass(eq=False, repr=False)
class Domain:
    name: str
    file: str
    sources: Mapping[str, str]  # the text of this file, first, and of those it imports
    classes: Mapping[str, ObjectClass]
    actions: tuple[Action, ...]
    has_rules: bool
    has_rewards: bool
    goal: Predicate  # never true if the file gives none
    terminal: Predicate  # likewise
    discount: float
    hypotheses: tuple[Hypothesis, ...]  # one for every action and attribute, by action
    reward_hypotheses: tuple[Hypothesis, ...]  # one for every action
    # Every instance of a declared predicate that has at most one object parameter.
    declared_predicates: tuple[Predicate, ...]
    legend: Legend
    styles: tuple[Style, ...]
    problems: tuple[Problem, ...]
    # By name, the errors of unused instances whose objects cannot be placed.
    invalid_problems: Mapping[str, tuple[Diagnostic, ...]] = field(default_factory=dict)
    # Whether it has references, relations, subclasses, named objects, object parameters,
    # preconditions or term effects.
    is_relational: bool = False
    hypothesis_block_spans: tuple[SourceSpan, ...] = ()
    relations: Mapping[str, Relation] = field(default_factory=dict)
    # The objects of every problem. A reference in their rows is a 1-based index into this mapping.
    constants: Mapping[ConstantObject, tuple[int, ...]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Domain {self.name}>"

    @cached_property
    def attributes(self) -> tuple[Attribute, ...]:
        return tuple(a for cls in self.classes.values() for a in cls.attributes)

    @property
    def discovers_predicates(self) -> bool:
        """Whether a block that is in effect says `predicates discover`."""
        return any(h.discovers_predicates for h in self.hypotheses + self.reward_hypotheses)

    def get_problem(self, name: str) -> Problem:
        by_name = {problem.name.replace(" ", ""): problem for problem in self.problems}
        if problem := by_name.get(key := name.replace(" ", "")):
            return problem
        for invalid_name, errors in self.invalid_problems.items():
            if invalid_name.replace(" ", "") == key:
                raise InvalidFileError(errors)
        hint = format_suggestion(name, by_name) or f"it has: {format_list(by_name) or 'none'}"
        raise UsageError(f"{self.file} has no problem {name!r}; {hint}")


def require_grid_features(domain: Domain, feature: str) -> None:
    """Refuse a relational `domain`, which `feature` does not support."""
    if domain.is_relational:
        raise UsageError(
            f"{feature} does not support {domain.file}, which has references, relations,"
            " subclasses, named objects, object parameters, `requires` or term effects"
        )
