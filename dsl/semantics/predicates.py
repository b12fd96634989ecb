"""Predicates: one instance for each choice of classes and arguments, and calls of them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from doo.dsl.ir.domain import BOOL, ObjectClass, Predicate
from doo.dsl.ir.expressions import FALSE, Expr, ObjectId, PredicateCall, ReferenceCall
from doo.dsl.semantics import schema, type_checks, values
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    add_article,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.values import GLOBAL, ObjectVariable, Scalar, Scope, Value, make_constant


class PredicateSignature(NamedTuple):
    # The name of each object parameter, and its possible classes.
    objects: list[tuple[SyntaxNode, list[ObjectClass]]]
    parameters: list[schema.Parameter]


def get_signature(
    checker: Checker, declaration: Declaration, use: SyntaxNode
) -> PredicateSignature:
    return checker.memoize(declaration, None, use, _resolve_signature)


def _resolve_signature(checker: Checker, declaration: Declaration) -> PredicateSignature:
    nodes = get_present_children(declaration.tree.children[1])
    tokens = [node.children[0] for node in nodes]
    objects: list[tuple[SyntaxNode, list[ObjectClass]]] = []
    for index, (token, kind) in enumerate(node.children for node in nodes):
        if kind.data == "range" or kind.children[0] in schema.BUILT_IN_TYPES:
            continue
        kinds = ("class",) if token == "me" or len(kind.children) > 1 else ("class", "enum")
        declared = checker.require_declaration(
            kind.children[0], *kinds, extra_names=schema.BUILT_IN_TYPES
        )
        if declared.kind == "class":
            if index > len(objects):
                raise checker.build_error(
                    token, "misplaced", "objects come before other parameters"
                )
            classes = check_each(lambda name: schema.resolve_class(checker, name), kind.children)
            objects.append((token, list(dict.fromkeys(classes))))
    schema.check_new_names(checker, tokens[1:] if objects and tokens[0] == "me" else tokens, GLOBAL)
    return PredicateSignature(objects, schema.resolve_parameters(checker, nodes[len(objects) :]))


def instantiate_predicate(
    checker: Checker,
    declaration: Declaration,
    classes: tuple[ObjectClass, ...],
    arguments: Sequence[Scalar],
    use: SyntaxNode,
) -> Predicate:
    found = get_signature(checker, declaration, use)
    key = (classes, *(argument.low for argument in arguments))
    return checker.memoize(declaration, key, use, _build_instance, found, classes, arguments)


def _build_instance(
    checker: Checker,
    declaration: Declaration,
    found: PredicateSignature,
    classes: tuple[ObjectClass, ...],
    arguments: Sequence[Scalar],
) -> Predicate:
    checker.count_expansion(declaration.token, 1, "predicates")
    node = declaration.tree.children[2]
    scope = _build_scope(found, classes, arguments)
    body = type_checks.expect_scalar(checker, node, checker.lower_expression(node, scope), BOOL)
    name = values.format_instance_name(declaration.name, arguments)
    predicate = Predicate(name, classes, body.expr, checker.get_span(declaration.token))
    checker.extents[predicate] = (body.depth, body.size)
    return predicate


def _build_scope(
    found: PredicateSignature, classes: Sequence[ObjectClass], arguments: Sequence[Scalar]
) -> Scope:
    variables = [ObjectVariable(number, owner) for number, owner in enumerate(classes)]
    names = {str(token): v for (token, _), v in zip(found.objects, variables, strict=True)}
    scope = Scope(names, variables[0] if variables else None, len(variables))
    return schema.bind_parameters(found.parameters, arguments, scope)


def lower_predicate_call(
    checker: Checker,
    node: SyntaxNode,
    declaration: Declaration,
    argument_nodes: Sequence[SyntaxNode],
    scope: Scope,
) -> Scalar:
    objects, arguments = resolve_call_arguments(checker, node, declaration, argument_nodes, scope)
    classes = tuple(_get_object_class(checker, node, value) for value in objects)
    references = [value for value in objects if isinstance(value, Scalar)]
    # An argument that is known only at run time selects among the instances.
    options = [
        [make_constant(value, argument.type) for value in range(argument.low, argument.high + 1)]
        for argument in arguments
    ]
    calls = []
    for combination in product(*options):
        predicate = instantiate_predicate(checker, declaration, classes, combination, node)
        body = Scalar(predicate.body, BOOL, 0, 1, *checker.extents[predicate])
        call = _build_call(predicate, objects)
        calls.append(values.make_compound(call, BOOL, 0, 1, [body, *references]))
    for argument, option in zip(reversed(arguments), reversed(options), strict=True):
        if (count := len(option)) > 1:
            index = values.fold_arithmetic("-", argument, make_constant(argument.low))
            groups = [calls[start : start + count] for start in range(0, len(calls), count)]
            calls = [values.make_choice("pick", index, group) for group in groups]
    return calls[0]


def _build_call(predicate: Predicate, objects: Sequence[ObjectVariable | Scalar]) -> Expr:
    variables = [value.variable_index for value in objects if isinstance(value, ObjectVariable)]
    if len(variables) == len(objects):
        return PredicateCall(predicate, tuple(variables))
    ids = (o.expr if isinstance(o, Scalar) else ObjectId(o.variable_index) for o in objects)
    return ReferenceCall(predicate, tuple(ids))


def _get_object_class(
    checker: Checker, node: SyntaxNode, value: ObjectVariable | Scalar
) -> ObjectClass:
    if isinstance(value, ObjectVariable):
        return value.object_class
    return type_checks.get_referenced_class(checker, node, value)


def resolve_call_arguments(
    checker: Checker,
    node: SyntaxNode,
    declaration: Declaration,
    argument_nodes: Sequence[SyntaxNode],
    scope: Scope,
    partial: bool = False,
) -> tuple[list[ObjectVariable | Scalar], list[Scalar]]:
    """A call's objects and values. With `partial`, values may be missing at the end."""
    found = get_signature(checker, declaration, node)
    nodes, expected = list(argument_nodes), get_present_children(declaration.tree.children[1])
    lowered = check_each(lambda item: checker.lower_expression(item, scope), nodes)
    object_count = sum(isinstance(v, ObjectVariable) or values.is_reference(v) for v in lowered)
    omits_me = object_count < len(found.objects) and len(nodes) < len(expected)
    omits_me &= len(found.objects) == 1 or len(nodes) + 1 == len(expected)
    if omits_me and scope.me is None:
        owner = found.objects[0][1][0].name
        message = f"{declaration.name} is about {add_article(owner)}, and there is no `me` here"
        hint = f"name one: `exists o: {owner} where {declaration.name}(o{', ...' * bool(nodes)})`"
        raise checker.build_error(node, "no-me", message, hint)
    if not (partial and len(found.objects) <= len(nodes) + omits_me <= len(expected)):
        schema.check_argument_count(
            checker, node, declaration.name, expected[omits_me:], len(nodes)
        )
    if omits_me and scope.me:
        nodes.insert(0, node)
        lowered.insert(0, scope.me)
    objects = [
        _check_object_argument(checker, item, declaration, value, classes)
        for item, value, (_, classes) in zip(nodes, lowered, found.objects, strict=False)
    ]
    rest = zip(nodes[len(objects) :], lowered[len(objects) :], found.parameters, strict=False)
    arguments = check_each(lambda entry: _check_value_argument(checker, *entry, scope), rest)
    checker.check_expansion(node, prod(v.high - v.low + 1 for v in arguments), "instances")
    return objects, arguments


def _check_object_argument(
    checker: Checker,
    node: SyntaxNode,
    declaration: Declaration,
    value: Value,
    classes: list[ObjectClass],
) -> ObjectVariable | Scalar:
    expected = add_article(" or ".join(owner.name for owner in classes))
    if not (
        isinstance(value, ObjectVariable) or (isinstance(value, Scalar) and value.type.classes)
    ):
        raise type_checks.build_type_error(checker, node, expected, value)
    actual = _get_object_class(checker, node, value)
    if not any(actual.is_subclass_of(owner) for owner in classes):
        message = f"{declaration.name} is about {expected}, not {add_article(actual.name)}"
        raise checker.build_error(node, "wrong-class", message)
    return value


def _check_value_argument(
    checker: Checker, node: SyntaxNode, value: Value, parameter: schema.Parameter, scope: Scope
) -> Scalar:
    argument = type_checks.expect_scalar(checker, node, value, parameter.type)
    if not argument.is_constant and not parameter.type.is_bounded:
        raise type_checks.build_not_constant_error(checker, node)
    return type_checks.check_range(checker, node, argument, parameter.type, scope)


def build_declared_predicates(checker: Checker) -> list[Predicate]:
    """Check every predicate, and list the instances with at most one object parameter."""
    declared: list[Predicate] = []
    for declaration in checker.list_declarations("predicate"):
        with checker.collect_errors():
            declared += (p for p in _list_instances(checker, declaration) if len(p.subjects) <= 1)
    return declared


def _list_instances(checker: Checker, declaration: Declaration) -> list[Predicate]:
    found = get_signature(checker, declaration, declaration.token)
    classes = [classes for _, classes in found.objects]
    if len(classes) > 1 or not all(parameter.type.is_bounded for parameter in found.parameters):
        # It is instantiated on demand. Lowering it with sample arguments checks names and types.
        sample_arguments = [parameter.sample for parameter in found.parameters]
        scope = _build_scope(
            found, [options[0] for options in classes], sample_arguments
        ).mark_dead_if(True)
        type_checks.lower_scalar(checker, declaration.tree.children[2], BOOL, scope)
        return []
    return [
        instantiate_predicate(checker, declaration, owners, arguments, declaration.token)
        for owners in product(*classes)
        for arguments in schema.list_argument_tuples(checker, found.parameters)
    ]


def build_termination_predicate(checker: Checker, kind: str) -> Predicate:
    """The goal, or the test for a terminal state."""
    body, span = Scalar(FALSE, BOOL, 0, 0), checker.start
    for tree in checker.statements.get(kind, ()):
        span = checker.get_span(tree)
        with checker.collect_errors():
            body = type_checks.lower_scalar(checker, tree.children[0], BOOL, GLOBAL)
    return Predicate(kind, (), body.expr, span)
