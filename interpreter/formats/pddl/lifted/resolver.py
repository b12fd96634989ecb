"""From IR expressions and rules to symbolic terms and assignments.

In a grid domain, a class that changes and has one object becomes a named object. A class that has
only a position may be anonymous: then a relation of x and y says where its objects are.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple, assert_never

from doo.dsl.ir import expressions as ir
from doo.dsl.ir.domain import (
    INT,
    UNKNOWN,
    Action,
    Attribute,
    ObjectClass,
    Predicate,
    Rule,
    ValueType,
)
from doo.interpreter.formats.pddl.lifted.instance import Instance
from doo.interpreter.formats.pddl.lifted.terms import (
    SQUARE,
    Apply,
    Binder,
    Read,
    Term,
    TermSymbol,
    build_existential,
    build_operation,
    negate_term,
    solve_equalities,
    substitute_terms,
)

RULE_DEPTH, QUANTIFIER_DEPTH = 1, 2
Bindings = Mapping[int | ir.Argument | ir.Old, Term]  # a quantifier's variable is an index


class NotAnonymousError(Exception):
    """The rules may move several objects of this class at once, or onto one square."""

    def __init__(self, class_name: str) -> None:
        self.class_name = class_name


class Assignment(NamedTuple):
    """For all `variables` for which `condition` holds, `target` takes `value`."""

    target: Read
    value: Term | None  # None if it is unknown
    condition: Term
    variables: tuple[TermSymbol, ...] = ()


class TermResolver:
    def __init__(self, instance: Instance, anonymous_classes: Collection[str] = ()) -> None:
        self.instance, self.domain = instance, instance.domain
        self.occupancies = {
            name: instance.add_occupancy(self.domain.classes[name]) for name in anonymous_classes
        }
        self.singletons = {
            name: TermSymbol(
                name, get_reference_type(cls), object_id=instance.id_ranges[name].start
            )
            for name, cls in self.domain.classes.items()
            if not self.domain.is_relational
            and len(instance.objects[name]) == 1
            and not instance.dynamic.isdisjoint(cls.attributes)
        }
        self.labels: dict[Term, str] = {}  # the name of the predicate that a quantifier defines

    def resolve_condition(
        self,
        condition: ir.Condition,
        bindings: Bindings,
        depth: int = QUANTIFIER_DEPTH,
        resolve_after: Callable[[ir.Feature], Term] | None = None,
    ) -> Term:
        """A reward needs `resolve_after`, for the features that read the next state."""
        if isinstance(condition, ir.Const):
            return condition.value
        if isinstance(condition, ir.Connective):
            parts = (
                self.resolve_condition(c, bindings, depth, resolve_after)
                for c in condition.operands
            )
            return build_operation(condition.name, *parts)
        if condition.after and resolve_after:
            return resolve_after(condition)
        return self.resolve_predicate(condition.predicate, bindings, depth)

    def resolve_predicate(self, predicate: Predicate, bindings: Bindings, depth: int) -> Term:
        term = self.resolve_expression(predicate.body, bindings, depth)
        if isinstance(term, Binder) and not predicate.name.startswith(("exists ", "forall ")):
            self.labels.setdefault(term, predicate.name)
        return term

    def resolve_expression(self, node: ir.Expr, bindings: Bindings, depth: int) -> Term:
        def resolve(child: ir.Expr) -> Term:
            return self.resolve_expression(child, bindings, depth)

        match node:
            case ir.Const(value):
                return value
            case ir.Old():
                return bindings[node]
            case ir.Argument():
                return bindings.get(node) or get_parameter_symbol(node)
            case ir.ObjectId(variable):
                return bindings[variable]
            case ir.ConstantObject(name, cls, index):
                object_id = self.instance.id_ranges[cls.name][index]
                return TermSymbol(name, get_reference_type(cls), object_id=object_id)
            case ir.AttributeRead(variable, attribute):
                return self.read_attribute(bindings[variable], attribute)
            case ir.Dereference(reference, attribute):
                return self.read_attribute(resolve(reference), attribute)
            case ir.RelationRead(relation, arguments):
                return Read(relation.attribute, tuple(map(resolve, arguments)))
            case ir.SameObject(left, right):
                return _build_equality(bindings[left], bindings[right])
            case ir.Operation(name, operands):
                return build_operation(name, *map(resolve, operands))
            case ir.PredicateCall(predicate, variables):
                passed: Bindings = dict(enumerate(bindings[variable] for variable in variables))
                return self.resolve_predicate(predicate, {**bindings, **passed}, depth)
            case ir.ReferenceCall(predicate, arguments):
                passed = dict(enumerate(map(resolve, arguments)))
                tests = map(self.build_class_test, passed.values(), predicate.subjects)
                body = self.resolve_predicate(predicate, {**bindings, **passed}, depth)
                return build_operation("and", *tests, body)
            case ir.ProblemGoal(default):
                if (goal := self.instance.goal) is None:
                    return resolve(default)
                literals = (
                    build_operation("==" if is_equal else "!=", Read(attribute.origin, ids), value)
                    for attribute, ids, value, is_equal in goal.literals
                )
                return build_operation("and", *literals, resolve(goal.rest))
            case ir.Quantifier():
                return self._resolve_quantifier(node, bindings, depth)
            case _:
                assert_never(node)

    def read_attribute(self, subject: Term, attribute: Attribute) -> Term:
        if isinstance(subject, Apply) and subject.operator == SQUARE:
            return subject.operands[attribute.name == "y"]
        return Read(attribute.origin, (subject,))

    def build_class_test(self, subject: Term, cls: ObjectClass) -> Term:
        """The condition that `subject` is an object of `cls` or of a descendant, and not none."""
        if isinstance(subject, TermSymbol | Read):
            value_type = self.instance.get_type(subject)
            if self.domain.classes[value_type.classes[0]].is_subclass_of(cls):
                return 1 if value_type.low else build_operation("!=", subject, 0)
        member = TermSymbol("member", get_reference_type(cls), depth=-1)
        return Binder("exists", (member,), (), Apply("==", (member, subject)))

    def declare_subject(
        self, cls: ObjectClass, depth: int
    ) -> tuple[Term, tuple[TermSymbol, ...], Term]:
        """An arbitrary object of `cls`: its term, its variables, and their condition."""
        if cls.name in self.singletons:
            return self.singletons[cls.name], (), 1
        if cls.name in self.occupancies:
            square = tuple(TermSymbol(a.name, INT, depth, coordinate=a) for a in cls.position or ())
            return Apply(SQUARE, square), square, Read(self.occupancies[cls.name], square)
        variable = TermSymbol(cls.name, get_reference_type(cls), depth)
        return variable, (variable,), 1

    def _resolve_quantifier(self, node: ir.Quantifier, bindings: Bindings, depth: int) -> Term:
        cls = node.object_class
        subject, variables, guard = self.declare_subject(cls, depth)
        body = self.resolve_expression(node.body, {**bindings, node.variable: subject}, depth + 1)
        square = tuple(self.resolve_expression(e, bindings, depth) for e in node.position or ())
        binder = Binder(node.kind, variables, square, body)
        attributes = [attribute.origin for attribute in cls.position or ()] if square else []
        if (
            isinstance(subject, TermSymbol)
            and variables
            and self.instance.dynamic.isdisjoint(attributes)
            and self.instance.is_closed(binder)
        ):
            return binder
        tests = (
            build_operation("==", self.read_attribute(subject, attribute), coordinate)
            for attribute, coordinate in zip(attributes, square, strict=True)
        )
        body = build_operation("and", guard, *tests, body)
        if node.kind == "count" and variables and not (square and cls.name in self.occupancies):
            return Binder("count", variables, (), body)
        return build_existential(variables, body)

    def resolve_assignments(self, action: Action) -> Iterator[Assignment]:
        """The assignments of `action`, each excluding the earlier rules that match its target."""
        rules = [r for r in action.rules if r.attribute.class_name not in self.occupancies]
        for index, rule in enumerate(rules):
            assignment = self._resolve_rule(rule, RULE_DEPTH)
            overlaps = [
                self._build_overlap(earlier, rule, assignment)
                for earlier in rules[:index]
                if earlier.attribute.origin is rule.attribute.origin
            ]
            condition = build_operation("and", assignment.condition, *map(negate_term, overlaps))
            if condition != 0 and assignment.value != assignment.target:
                yield assignment._replace(condition=condition)
        for name in self.occupancies:
            if moves := [rule for rule in action.rules if rule.attribute.class_name == name]:
                yield from self._resolve_anonymous_move(self.domain.classes[name], moves)

    def _resolve_rule(self, rule: Rule, depth: int) -> Assignment:
        variables = tuple(get_parameter_symbol(v)._replace(depth=depth) for v in rule.variables)
        bindings: dict[int | ir.Argument | ir.Old, Term] = {}
        bindings.update(zip(rule.variables, variables, strict=True))
        owner = rule.attribute.class_name
        if rule.target is None:
            cls = self.domain.classes[owner]
            bindings[0], subject_variables, _ = self.declare_subject(cls, depth)
            variables += subject_variables
            arguments: tuple[Term, ...] = (bindings[0],)
            tests = [negate_term(self.build_class_test(bindings[0], c)) for c in cls.subclasses]
        else:
            arguments = tuple(self.resolve_expression(e, bindings, depth + 1) for e in rule.target)
            is_relation = not rule.attribute.name
            classes = (
                self.domain.relations[owner].parameters
                if is_relation
                else (self.domain.classes[owner],)
            )
            tests = list(map(self.build_class_test, arguments, classes))
        bindings[ir.Old()] = target = Read(rule.attribute.origin, arguments)
        value = self.resolve_expression(rule.effect.body, bindings, depth + 1)
        condition = self.resolve_condition(rule.condition, bindings, depth + 1)
        condition = build_operation("and", *tests, condition)
        return Assignment(target, None if rule.effect is UNKNOWN else value, condition, variables)

    def _build_overlap(self, earlier: Rule, rule: Rule, assignment: Assignment) -> Term:
        """The condition that `earlier` matches the target of `rule`, where that matters."""
        is_class_wide = earlier.target is None and rule.target is None
        if is_class_wide and earlier.attribute is not rule.attribute:
            return 0
        is_same_scope = is_class_wide and not earlier.variables
        first = self._resolve_rule(earlier, RULE_DEPTH if is_same_scope else QUANTIFIER_DEPTH)
        if rule.attribute.type.kind == "bool" and assignment.value is not None:
            if first.value == 1 or first.value == assignment.value == 0:
                return 0  # in PDDL, an add wins over a delete
        elif isinstance(first.value, int) and first.value == assignment.value:
            return 0
        if is_same_scope:
            return first.condition
        tests = map(_build_equality, first.target.arguments, assignment.target.arguments)
        overlap = build_operation("and", *tests, first.condition)
        for variable in reversed(first.variables):
            overlap = build_existential((variable,), overlap)
        return overlap

    def _resolve_anonymous_move(self, cls: ObjectClass, rules: list[Rule]) -> Iterator[Assignment]:
        """The delete and the add for the one object that `rules` move, if they determine it."""
        subject, square, guard = self.declare_subject(cls, RULE_DEPTH)
        condition = self.resolve_condition(rules[0].condition, {0: subject})
        solution = solve_equalities(square, condition)
        if len(solution) < 2 or any(rule.condition != rules[0].condition for rule in rules):
            raise NotAnonymousError(cls.name)
        condition = substitute_terms(build_operation("and", condition, guard), solution)
        source = tuple(solution[coordinate] for coordinate in square)
        destination = list(source)
        for rule in reversed(rules):
            axis = int(rule.attribute.name == "y")
            bindings: Bindings = {ir.Old(): source[axis]}
            destination[axis] = self.resolve_expression(rule.effect.body, bindings, RULE_DEPTH)
        yield Assignment(Read(self.occupancies[cls.name], source), 0, condition)
        yield Assignment(Read(self.occupancies[cls.name], tuple(destination)), 1, condition)


def get_reference_type(cls: ObjectClass) -> ValueType:
    return ValueType("object", cls.name, 1, INT.high, classes=(cls.name,))


def get_parameter_symbol(parameter: ir.Argument) -> TermSymbol:
    return TermSymbol(parameter.name, get_reference_type(parameter.object_class))


def _build_equality(left: Term, right: Term) -> Term:
    if isinstance(left, Apply) and isinstance(right, Apply) and left.operator == SQUARE:
        return build_operation("and", *map(_build_equality, left.operands, right.operands))
    return build_operation("==", left, right)
