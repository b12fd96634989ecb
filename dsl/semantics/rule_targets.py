"""What a rule assigns: an attribute of a class's objects or of one object, or an atom."""

from __future__ import annotations

from typing import NamedTuple

from doo.dsl.ir.domain import Attribute, ObjectClass
from doo.dsl.ir.expressions import Expr
from doo.dsl.semantics import relations, schema, type_checks
from doo.dsl.semantics.context import Checker, SyntaxNode, get_present_children
from doo.dsl.semantics.values import Scalar, Scope
from doo.dsl.syntax.tree import SyntaxTree


class RuleTarget(NamedTuple):
    attribute: Attribute
    owner: ObjectClass | None  # the class of `me`, in a rule for all its objects
    objects: tuple[Expr, ...] | None  # as `Rule.target`


def resolve_target(checker: Checker, node: SyntaxNode, scope: Scope) -> list[RuleTarget]:
    """`Class.attribute` gives one target for the class, and one for each of its descendants."""
    token, *path = node.children
    if node.data == "atom_target":
        return [_resolve_atom(checker, node, scope)]
    if token == "me":
        message = "a rule starts with a class, and applies to each of its objects"
        hint = f"write `Class.{path[0]} <- ...`, and use `me` in the condition"
        raise checker.build_error(token, "no-me", message, hint)
    value = scope.names.get(token)
    is_object = isinstance(value, Scalar) and value.type.kind == "object"
    if is_object or (token not in checker.get_table("class") and _is_constant(checker, token)):
        return [_resolve_object_attribute(checker, node, scope)]
    objects = [name for name, v in scope.names.items() if isinstance(v, Scalar) and v.type.classes]
    checker.require_declaration(token, "class", extra_names=objects)
    owner = schema.resolve_class(checker, token)
    name = schema.resolve_attribute(checker, owner, path[0]).name
    if len(path) > 1:
        hint = f"write `o.{'.'.join(path)} <- ... for o: {token}`"
        message = "a rule for a class assigns one of that class's own attributes"
        raise checker.build_error(node, "misplaced", message, hint)
    return [RuleTarget(cls.by_name[name], cls, None) for cls in owner.family]


def _is_constant(checker: Checker, token: SyntaxNode) -> bool:
    return checker.find_declaration(token, "object") is not None


def _resolve_atom(checker: Checker, node: SyntaxNode, scope: Scope) -> RuleTarget:
    token, arguments = node.children
    declaration = checker.find_declaration(token, "relation")
    if declaration is None and arguments is None:
        checker.suppress_cascading_error(token)
        message = f"{token} is neither a relation nor an attribute of a class or an object"
        hint = "a rule is written `Class.attribute <- Effect`"
        raise checker.build_error(token, "unknown-name", message, hint)
    declaration = declaration or checker.require_declaration(token, "relation")
    relation, objects = relations.lower_relation_arguments(
        checker, node, declaration, get_present_children(arguments), scope
    )
    return RuleTarget(relation.attribute, None, tuple(value.expr for value in objects))


def _resolve_object_attribute(checker: Checker, node: SyntaxNode, scope: Scope) -> RuleTarget:
    token, *path, last = node.children
    base = SyntaxTree("name", [token], token.start, token.end)
    for name in path:
        base = SyntaxTree("access", [base, name], token.start, name.end)
    value = checker.lower_expression(base, scope)
    if not (isinstance(value, Scalar) and value.type.classes):
        raise type_checks.build_type_error(checker, base, "an object", value)
    owner = type_checks.get_referenced_class(checker, base, value)
    return RuleTarget(schema.resolve_attribute(checker, owner, last), None, (value.expr,))
