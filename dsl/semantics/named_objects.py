"""The named objects, facts and goals of problems, and the objects that every problem has."""

from __future__ import annotations

from collections.abc import Mapping

from doo.dsl.ir.domain import BOOL, INT, ObjectClass
from doo.dsl.ir.expressions import (
    TRUE,
    Const,
    ConstantObject,
    Dereference,
    Expr,
    Operation,
    RelationRead,
)
from doo.dsl.ir.problems import NamedObject
from doo.dsl.ir.relational import Goal, GoalLiteral
from doo.dsl.semantics import relations, schema, type_checks, values
from doo.dsl.semantics.context import Checker, Declaration, SyntaxNode, get_present_children
from doo.dsl.semantics.declarations import reject_reserved_name
from doo.dsl.semantics.objects import get_symbol, lower_object
from doo.dsl.semantics.values import GLOBAL, Scalar, Scope

ObjectNames = dict[str, Scalar]


def build_constants(checker: Checker) -> dict[ConstantObject, NamedObject]:
    """They are the first symbols, in order of declaration."""
    constants = {}
    declarations = checker.list_declarations("object")
    symbols = [checker.symbols.intern_name(declaration.name) for declaration in declarations]
    for symbol, declaration in zip(symbols, declarations, strict=True):
        with checker.collect_errors():
            constant = relations.get_constant_object(checker, declaration, declaration.token).expr
            template = lower_object(checker, node := declaration.tree.children[1], GLOBAL)
            if any(len(options) > 1 for options in template.values):
                message = "a constant cannot have random values"
                raise checker.build_error(node, "not-constant", message)
            assert isinstance(constant, ConstantObject)
            constants[constant] = NamedObject(symbol, template)
    return constants


def _format_name(checker: Checker, node: SyntaxNode, scope: Scope) -> str:
    token, index_nodes = node.children[0], get_present_children(node.children[1])
    _reject_settings(checker, node, f"write the settings after the class: {token}: Class(...)")
    name = relations.format_indexed_name(checker, token, index_nodes, scope)
    if "-" in name:
        raise checker.build_error(node, "out-of-range", f"an index of {name} is negative")
    return name


def _reject_settings(checker: Checker, node: SyntaxNode, hint: str) -> None:
    for item in get_present_children(node.children[1]):
        if item.data == "setting":
            raise checker.build_error(item, "misplaced", "only an object takes settings", hint)


def declare_objects(checker: Checker, line: SyntaxNode, scope: Scope, names: ObjectNames) -> None:
    """Add the names of a line such as `a, b: Block` to `names`."""
    *nodes, template, for_clause = line.children
    owner = schema.resolve_class(checker, template.children[0])
    for node in nodes:
        reject_reserved_name(checker, node.children[0], "object")
    for inner in schema.expand_for_clause(checker, for_clause, scope):
        checker.charge_work(line, len(nodes))
        for node in nodes:
            name = _format_name(checker, node, inner)
            used = [name, str(node.children[0])]
            if name in names or any(checker.is_value_name(word, inner) for word in used):
                hint = "" if inner is scope else f"index it, as in {node.children[0]}(i)"
                message = f"the name {name} is already in use here"
                raise checker.build_error(node, "duplicate", message, hint * (name == used[1]))
            names[name] = _make_object(name, owner)


def _make_object(name: str, owner: ObjectClass) -> Scalar:
    """Its index is not known before the problem is drawn: `resolve_symbols` goes by its name."""
    return values.make_reference(ConstantObject(name, owner, -1), owner)


def lower_named_objects(checker: Checker, line: SyntaxNode, scope: Scope) -> list[NamedObject]:
    *nodes, template, for_clause = line.children
    objects = []
    for inner in schema.expand_for_clause(checker, for_clause, scope):
        found = lower_object(checker, template, inner)
        for node in nodes:
            symbol = checker.symbols.intern_name(_format_name(checker, node, inner))
            objects.append(NamedObject(symbol, found))
    return objects


def lower_fact(
    checker: Checker,
    node: SyntaxNode,
    declaration: Declaration,
    value_node: SyntaxNode | None,
    scope: Scope,
) -> tuple[int, ...]:
    """The symbols of the fact's objects, then its value."""
    _reject_settings(checker, node, "a fact lists its objects in order, as in Road(a, b)")
    relation = relations.resolve_relation(checker, declaration, node)
    nodes, declared = get_present_children(node.children[1]), declaration.tree.children[1]
    schema.check_argument_count(
        checker, node, relation.name, get_present_children(declared), len(nodes)
    )
    symbols = [
        get_symbol(checker, item, values.get_reference_type(owner), scope)
        for item, owner in zip(nodes, relation.parameters, strict=True)
    ]
    type = relation.attribute.type
    if value_node is not None:
        return (*symbols, type_checks.lower_constant(checker, value_node, type, scope).low)
    if type != BOOL:
        hint = (
            f"write {checker.get_text(node)} = {type.format_value(min(type.high, type.zero + 1))}"
        )
        raise checker.build_error(node, "missing-attribute", "this fact has no value", hint)
    return (*symbols, 1)


def lower_goal(checker: Checker, line: SyntaxNode, scope: Scope) -> Goal:
    node, for_clause = line.children
    literals, others = [], []
    for inner in schema.expand_for_clause(checker, for_clause, scope):
        expression = type_checks.lower_scalar(checker, node, BOOL, inner).expr
        is_conjunction = isinstance(expression, Operation) and expression.name == "and"
        for conjunct in expression.operands if is_conjunction else [expression]:  # type: ignore[union-attr]
            if literal := _match_literal(conjunct, checker.symbols.by_name):
                literals.append(literal)
            elif conjunct != TRUE:
                others.append(conjunct)
    rest = Operation("and", tuple(others)) if len(others) > 1 else (*others, TRUE)[0]
    return Goal(tuple(literals), rest)


def _match_literal(node: Expr, symbols: Mapping[str, int]) -> GoalLiteral | None:
    def match_test(read: Expr, value: Expr, is_equal: bool) -> GoalLiteral | None:
        match read:
            case Dereference(reference, attribute):
                operands = [reference, value]
            case RelationRead(relation, arguments):
                attribute, operands = relation.attribute, [*arguments, value]
            case _:
                return None
        numbers = [symbols[o.name] for o in operands if isinstance(o, ConstantObject)]
        if isinstance(value, Const) and INT.low <= value.value <= INT.high:
            numbers.append(value.value)
        if len(numbers) < len(operands):
            return None
        return GoalLiteral(attribute, tuple(numbers[:-1]), numbers[-1], is_equal)

    match node:
        case Operation("not", (Operation("==" | "!=" as name, operands),)):
            return _match_literal(Operation("!=" if name == "==" else "==", operands), symbols)
        case Operation("not", (operand,)):
            return match_test(operand, Const(0), True)
        case Operation("==" | "!=" as name, (left, right)):
            return match_test(left, right, name == "==") or match_test(right, left, name == "==")
    return match_test(node, TRUE, True)
