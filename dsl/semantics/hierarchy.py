"""The class hierarchy as it is declared, and the reference types that follow from it.

It reads syntax alone, since a class may refer to itself and to its subclasses.
"""

from __future__ import annotations

from doo.dsl.ir.domain import ValueType
from doo.dsl.semantics.context import Checker, Declaration, SyntaxNode, get_present_children
from doo.dsl.semantics.values import make_reference_type


def get_parent_token(declaration: Declaration) -> SyntaxNode | None:
    nodes = get_present_children(declaration.tree)[1:2]
    return nodes[0].children[0] if nodes and nodes[0].data == "parent" else None


def list_fields(checker: Checker, declaration: Declaration) -> list[SyntaxNode]:
    """The fields of a class's own declaration, then those of its extensions."""
    trees = [declaration.tree, *checker.extensions.get(declaration.name, ())]
    return [n for tree in trees for n in get_present_children(tree)[1:] if n.data == "field"]


def resolve_reference_type(checker: Checker, name: str, is_optional: bool) -> ValueType:
    checker.is_relational = True
    if checker.subclass_names is None:
        checker.subclass_names = {}
        for declaration in checker.list_declarations("class"):
            parent = str(get_parent_token(declaration) or "")
            checker.subclass_names.setdefault(parent, []).append(declaration.name)
    family, pending = dict[str, None](), [str(name)]
    while pending:
        if (current := pending.pop()) not in family:  # a cycle is reported with its classes
            family[current] = None
            pending += reversed(checker.subclass_names.get(current, ()))
    return make_reference_type(tuple(family), is_optional)
