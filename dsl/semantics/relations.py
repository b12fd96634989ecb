"""Relations, their atoms, and the objects that expressions refer to."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import BOOL, Attribute, Relation
from doo.dsl.ir.expressions import ConstantObject, RelationRead
from doo.dsl.semantics import parameters, schema, type_checks, values
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.values import GLOBAL, Scalar, Scope
from doo.dsl.support import limits


def resolve_relation(checker: Checker, declaration: Declaration, use: SyntaxNode) -> Relation:
    return checker.memoize(declaration, None, use, _build_relation)


def _build_relation(checker: Checker, declaration: Declaration) -> Relation:
    token, declared, value_node = declaration.tree.children
    if checker.get_table("class").get(token):
        first = checker.get_table("class")[token].token
        raise checker.build_duplicate_error(token, f"the name {token}", first)
    nodes = get_present_children(declared)
    if len(nodes) > limits.ARITY:
        raise checker.build_error(token, "limit", f"a relation has at most {limits.ARITY} objects")
    arguments, others = parameters.split_parameters(checker, nodes)
    for node in others:
        schema.resolve_type(checker, node.children[1], GLOBAL)
        hint = f"for a value of each tuple, write `relation {token}(...): TYPE`"
        raise checker.build_error(node, "wrong-type", "a relation's parameters are objects", hint)
    type, default = BOOL, 0
    if value_node is not None:
        kind, default_node = value_node.children
        type = schema.resolve_type(checker, kind, GLOBAL)
        default = type.zero
        if default_node is not None:
            default = type_checks.lower_constant(checker, default_node, type, GLOBAL).low
    span = checker.get_span(token)
    attribute = Attribute(declaration.name, "", len(arguments), type, default, span)
    return Relation(declaration.name, tuple(a.object_class for a in arguments), attribute, span)


def build_relations(checker: Checker) -> dict[str, Relation]:
    """The relations without errors, by name."""
    relations = {}
    for declaration in checker.list_declarations("relation"):
        with checker.collect_errors():
            relations[declaration.name] = resolve_relation(checker, declaration, declaration.token)
    return relations


def lower_relation_arguments(
    checker: Checker,
    node: SyntaxNode,
    declaration: Declaration,
    argument_nodes: Sequence[SyntaxNode],
    scope: Scope,
) -> tuple[Relation, list[Scalar]]:
    relation = resolve_relation(checker, declaration, node)
    declared = get_present_children(declaration.tree.children[1])
    schema.check_argument_count(checker, node, relation.name, declared, len(argument_nodes))

    def lower_argument(index: int) -> Scalar:
        item, expected = (
            argument_nodes[index],
            values.get_reference_type(relation.parameters[index]),
        )
        value = values.convert_to_reference(checker.lower_expression(item, scope))
        if not (isinstance(value, Scalar) and values.may_be_same_object(expected, value.type)):
            raise type_checks.build_type_error(checker, item, values.describe_type(expected), value)
        return value

    return relation, check_each(lower_argument, range(len(argument_nodes)))


def lower_relation_read(
    checker: Checker,
    node: SyntaxNode,
    declaration: Declaration,
    argument_nodes: Sequence[SyntaxNode],
    scope: Scope,
) -> Scalar:
    relation, arguments = lower_relation_arguments(
        checker, node, declaration, argument_nodes, scope
    )
    read, type = RelationRead(relation, tuple(a.expr for a in arguments)), relation.attribute.type
    return values.make_compound(read, type, type.low, type.high, arguments or [values.NONE])


def get_constant_object(checker: Checker, declaration: Declaration, use: SyntaxNode) -> Scalar:
    return checker.memoize(declaration, None, use, _build_constant_object)


def _build_constant_object(checker: Checker, declaration: Declaration) -> Scalar:
    token = declaration.tree.children[1].children[0]
    owner = schema.resolve_class(checker, token)
    peers = [
        other
        for other in checker.list_declarations("object")
        if other.tree.children[1].children[0] == token
    ]
    constant = ConstantObject(declaration.name, owner, peers.index(declaration))
    return values.make_reference(constant, owner)


def format_indexed_name(
    checker: Checker, token: SyntaxNode, index_nodes: Sequence[SyntaxNode], scope: Scope
) -> str:
    """`cell(2, 3)` names the object `cell2_3`."""
    indexes = [type_checks.lower_constant(checker, node, None, scope) for node in index_nodes]
    return str(token) + "_".join(map(str, indexes))


def lower_indexed_object(
    checker: Checker, node: SyntaxNode, index_nodes: Sequence[SyntaxNode], scope: Scope
) -> Scalar:
    name = format_indexed_name(checker, node.children[0], index_nodes, scope)
    if name in scope.objects:
        return scope.objects[name]
    if scope.is_dead_code:
        return values.NONE
    raise checker.build_error(node, "unknown-name", f"this problem has no object {name}")
