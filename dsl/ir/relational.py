"""The states, goals and ground actions of relational domains.

A problem numbers its objects from 1, class by class. Classes are in preorder, so a class and its
descendants have consecutive ids.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Domain, ObjectClass, Objects, Relation
from doo.dsl.ir.expressions import (
    TRUE,
    Const,
    ConstantObject,
    Dereference,
    Expr,
    Operation,
    ProblemGoal,
    Quantifier,
    ReferenceCall,
    RelationRead,
)
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan

NONE_NAME = "none"


class GoalLiteral(NamedTuple):
    """A test of one object's attribute, or of one atom."""

    attribute: Attribute
    objects: tuple[int, ...]
    value: int
    is_equal: bool = True


class Goal(NamedTuple):
    """A problem's goal: the conjunction of `literals`, which need no compilation, and `rest`."""

    literals: tuple[GoalLiteral, ...]
    rest: Expr = TRUE


class RelationalObjects(dict[str, list[tuple[int, ...]]]):
    """Rows by class and, by relation, `(*ids, value)` for the atoms not at their default."""

    def __init__(self, rows: Objects, names: Sequence[str], goal: Goal | None = None) -> None:
        super().__init__(rows)
        self.names = names  # by id
        self.goal = goal

    def copy(self) -> RelationalObjects:
        rows = {name: list(rows) for name, rows in self.items()}
        return RelationalObjects(rows, self.names, self.goal)


class GroundAction(Action):
    """A schema with an object for each of its parameters. `index` is the schema's."""

    schema: Action
    objects: tuple[int, ...]

    def __eq__(self, other: object) -> bool:
        is_same_schema = isinstance(other, GroundAction) and self.schema is other.schema
        return is_same_schema and self.objects == other.objects  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.schema, self.objects))


def bind_action(schema: Action, objects: Sequence[int], names: Sequence[str]) -> GroundAction:
    action = GroundAction.__new__(GroundAction)
    vars(action).update(vars(schema), schema=schema, objects=tuple(objects))
    if schema.parameters:
        texts = {name: type.format_value(value) for name, type, value in schema.arguments}
        texts |= {p.name: names[i] for p, i in zip(schema.parameters, objects, strict=True)}
        action.name = f"{schema.family}({', '.join(texts[n] for n in schema.parameter_names)})"
    return action


def compute_id_ranges(
    classes: Mapping[str, ObjectClass], count_objects: Callable[[str], int]
) -> dict[str, range]:
    """The ids of each class, with those of its descendants."""
    ranges, start = {}, 1
    for name, cls in classes.items():
        ranges[name] = range(start, start + sum(count_objects(c.name) for c in cls.family))
        start += count_objects(name)
    return ranges


def number_objects(
    domain: Domain, objects: Iterable[tuple[str, str]]
) -> tuple[list[str], dict[str, int]]:
    """The names by id and the ids by name, of the constants and the (name, class) `objects`."""
    by_class: dict[str, dict[str, None]] = {name: {} for name in domain.classes}
    for name, class_name in [*((c.name, c.object_class.name) for c in domain.constants), *objects]:
        by_class[class_name][name] = None
    names = [NONE_NAME, *(name for group in by_class.values() for name in group)]
    return names, {name: object_id for object_id, name in enumerate(names) if object_id}


def make_default_name(class_name: str, index: int, used_names: Mapping[str, object]) -> str:
    name = f"{class_name}_{index + 1}"
    while name in used_names:
        name += "_"
    return name


def map_children(expression: Expr, transform: Callable[[Expr], Expr]) -> Expr:
    """A copy of `expression` with `transform` applied to each of its children."""
    match expression:
        case Operation(name, operands):
            return Operation(name, tuple(map(transform, operands)))
        case Quantifier(position=at, body=body):
            position = (transform(at[0]), transform(at[1])) if at else None
            return expression._replace(position=position, body=transform(body))
        case Dereference(reference, attribute):
            return Dereference(transform(reference), attribute)
        case RelationRead() | ReferenceCall():
            return replace(expression, arguments=tuple(map(transform, expression.arguments)))
        case ProblemGoal(default):
            return ProblemGoal(transform(default))
    return expression


class ObjectSymbols:
    """The object names of a domain's problems. Ids depend on a draw, so parts hold symbols."""

    def __init__(
        self, classes: Mapping[str, ObjectClass], relations: Mapping[str, Relation]
    ) -> None:
        self.classes, self.relations = classes, relations
        self.names = [NONE_NAME]  # by symbol
        self.by_name: dict[str, int] = {}

    def intern_name(self, name: str) -> int:
        if name not in self.by_name:
            self.by_name[name] = len(self.names)
            self.names.append(name)
        return self.by_name[name]


def resolve_symbols(
    symbols: ObjectSymbols,
    objects: Objects,
    locations: Mapping[int, tuple[str, int]],
    goals: Sequence[Goal],
    span: SourceSpan,
) -> RelationalObjects:
    """Number `objects`, and replace each symbol by the id of the row that `locations` gives."""
    id_ranges = compute_id_ranges(symbols.classes, lambda name: len(objects[name]))
    ids = {0: 0} | {s: id_ranges[name].start + index for s, (name, index) in locations.items()}
    names = [NONE_NAME]
    for name in symbols.classes:
        names += [make_default_name(name, i, symbols.by_name) for i in range(len(objects[name]))]
    for symbol in locations:
        names[ids[symbol]] = symbols.names[symbol]

    def resolve_value(attribute: Attribute, value: int) -> int:
        return ids[value] if attribute.type.kind == "object" else value

    def resolve_expression(node: Expr) -> Expr:
        if isinstance(node, ConstantObject):
            return Const(ids[symbols.by_name[node.name]])
        return map_children(node, resolve_expression)

    rows: Objects = {}
    for name, cls in symbols.classes.items():
        rows[name] = [tuple(map(resolve_value, cls.attributes, row)) for row in objects[name]]
    for name, relation in symbols.relations.items():
        atoms: dict[tuple[int, ...], int] = {}
        for *arguments, value in objects.get(name, ()):
            if atoms.setdefault(tuple(ids[symbol] for symbol in arguments), value) != value:
                atom = f"{name}({', '.join(symbols.names[symbol] for symbol in arguments)})"
                message = f"this problem gives {atom} two different values"
                raise InvalidFileError([Diagnostic(span, "error", "duplicate", message)])
        rows[name] = sorted((*key, v) for key, v in atoms.items() if v != relation.default)
    literals = tuple(
        GoalLiteral(attribute, tuple(ids[s] for s in arguments), resolve_value(attribute, v), equal)
        for goal in goals
        for attribute, arguments, v, equal in goal.literals
    )
    conjuncts = tuple(resolve_expression(goal.rest) for goal in goals if goal.rest != TRUE)
    rest = Operation("and", conjuncts) if len(conjuncts) > 1 else (*conjuncts, TRUE)[0]
    return RelationalObjects(rows, names, Goal(literals, rest) if goals else None)
