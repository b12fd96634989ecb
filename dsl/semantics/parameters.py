"""Object parameters of actions, and the object variables of a rule's `for`."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.expressions import Argument
from doo.dsl.semantics import schema
from doo.dsl.semantics.context import Checker, SyntaxNode
from doo.dsl.semantics.values import GLOBAL, Scope, make_reference
from doo.dsl.support import limits


def is_object_parameter(checker: Checker, node: SyntaxNode) -> bool:
    kind = node.children[1]
    return kind.data == "named" and bool(checker.find_declaration(kind.children[0], "class"))


def split_parameters(
    checker: Checker, nodes: Sequence[SyntaxNode], scope: Scope = GLOBAL
) -> tuple[tuple[Argument, ...], list[SyntaxNode]]:
    """The object parameters, in the argument slots that `scope` leaves free, and the others."""
    objects = [node for node in nodes if is_object_parameter(checker, node)]
    if objects:
        checker.is_relational = True
        schema.check_new_names(checker, [node.children[0] for node in nodes], scope)
    arguments = []
    for index, node in enumerate(objects, scope.next_argument):
        token, kind = node.children
        if len(kind.children) > 1:
            message = "only a predicate's objects can have several types"
            raise checker.build_error(kind, "wrong-type", message, "give them a parent class")
        if index >= limits.ARGUMENTS:
            message = f"an action and a rule's `for` bind at most {limits.ARGUMENTS} objects"
            raise checker.build_error(token, "limit", message)
        owner = schema.resolve_class(checker, kind.children[0])
        arguments.append(Argument(index, str(token), owner))
    return tuple(arguments), [node for node in nodes if node not in objects]


def bind_arguments(arguments: Sequence[Argument], scope: Scope = GLOBAL) -> Scope:
    for argument in arguments:
        scope = scope.bind_name(argument.name, make_reference(argument, argument.object_class))
        scope = scope._replace(next_argument=argument.index + 1)
    return scope
