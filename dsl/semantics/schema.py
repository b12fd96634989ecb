"""Types, enums, classes and constants, and parameters with the values that they range over."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

from doo.dsl.ir.domain import BOOL, INT, Attribute, ObjectClass, ValueType
from doo.dsl.semantics import hierarchy, type_checks
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.declarations import reject_reserved_name
from doo.dsl.semantics.values import (
    GLOBAL,
    Scalar,
    Scope,
    Value,
    Vector,
    are_compatible,
    describe_value,
    make_constant,
)
from doo.dsl.support import limits
from doo.dsl.support.messages import format_count, format_list
from doo.dsl.syntax.diagnostics import InvalidFileError

BUILT_IN_TYPES = {"bool": BOOL, "int": INT}
FOREIGN_TYPES = ("str", "string", "float", "double", "real", "number", "list", "set", "object")


class Parameter(NamedTuple):
    token: SyntaxNode
    type: ValueType

    @property
    def value_range(self) -> range:
        return range(self.type.low, self.type.high + 1)

    @property
    def sample(self) -> Scalar:
        """A sample value of `type`, for checking a body that has no instance."""
        return make_constant(max(self.type.low, min(1, self.type.high)), self.type)


def resolve_type(
    checker: Checker, node: SyntaxNode, scope: Scope, may_be_empty: bool = False
) -> ValueType:
    if node.data == "range":
        low, high = check_each(
            lambda end: type_checks.lower_constant(checker, end, INT, scope).low, node.children
        )
        if low > high and not may_be_empty:
            raise checker.build_error(node, "out-of-range", f"the range {low}..{high} is empty")
        return ValueType("int", f"{low}..{high}", low, high)
    token, *others = node.children
    if others:
        raise checker.build_error(
            node, "wrong-type", "only a predicate's objects can have several types"
        )
    if token in BUILT_IN_TYPES:
        return BUILT_IN_TYPES[token]
    if checker.find_declaration(token, "class"):
        message = f"{token} is a class, and only bool, a number or an enum is allowed here"
        hint = "an attribute, an action's parameter and a rule's `for` can have a class as type"
        raise checker.build_error(token, "wrong-kind", message, hint)
    if token in FOREIGN_TYPES and token not in checker.get_table("enum"):
        checker.suppress_cascading_error(token)
        hint = "a type is bool, int, a range such as 0..9, or an enum"
        raise checker.build_error(token, "unknown-name", f"there is no type {token}", hint)
    return get_enum_type(
        checker, checker.require_declaration(token, "enum", extra_names=BUILT_IN_TYPES), token
    )


def resolve_range(checker: Checker, node: SyntaxNode, type: ValueType, scope: Scope) -> range:
    """One value, or `low..high`, within a type."""
    nodes = node.children if node.data == "range" else [node]
    ends = check_each(lambda end: type_checks.lower_constant(checker, end, type, scope), nodes)
    if ends[0].low > ends[-1].low:
        raise checker.build_error(node, "out-of-range", f"the range {ends[0]}..{ends[-1]} is empty")
    return range(ends[0].low, ends[-1].low + 1)


def get_enum_type(checker: Checker, enum: Declaration, use: SyntaxNode) -> ValueType:
    return checker.memoize(enum, None, use, _build_enum_type)


def _build_enum_type(checker: Checker, enum: Declaration) -> ValueType:
    fields, members = get_present_children(enum.tree.children[1]), enum.tree.children[2:]
    for index, field in enumerate(fields):
        if field in fields[:index]:
            raise checker.build_duplicate_error(
                field, f"the field {field}", fields[fields.index(field)]
            )

    def resolve_offset(member: SyntaxNode) -> tuple[int, ...]:
        argument_nodes = get_present_children(member.children[1])
        if len(argument_nodes) != len(fields):
            message = f"a member of {enum.name} takes {format_count(len(fields), 'value')}"
            raise checker.build_error(
                member, "wrong-arguments", f"{message}, not {len(argument_nodes)}"
            )
        axes = ("dx", "dy") if "dx" in fields and "dy" in fields else ()
        return tuple(
            type_checks.lower_constant(checker, argument_nodes[fields.index(f)], INT, GLOBAL).low
            for f in axes
        )

    offsets = tuple((found[0], found[1]) for found in check_each(resolve_offset, members) if found)
    names = tuple(str(member.children[0]) for member in members)
    return ValueType("enum", enum.name, 0, len(names) - 1, names, offsets)


def get_member_value(checker: Checker, member: Declaration, use: SyntaxNode) -> Scalar:
    assert member.parent
    get_enum_type(checker, member.parent, use)
    return checker.memoize(member.parent, None, use, _build_members)[member.name]


def _build_members(checker: Checker, enum: Declaration) -> dict[str, Scalar]:
    type = get_enum_type(checker, enum, enum.token)
    return {name: make_constant(index, type) for index, name in enumerate(type.members)}


def get_enum_field(checker: Checker, type: ValueType, token: SyntaxNode) -> list[Scalar]:
    """A field's value for each member."""
    enum = checker.get_table("enum").get(type.name)
    if enum is None:  # `effects.SAMPLE_ENUM` has no declaration
        raise InvalidFileError([])
    fields = get_present_children(enum.tree.children[1])
    if token not in fields:
        hint = checker.suggest_name(token, fields)
        raise checker.build_error(
            token, "unknown-attribute", f"{enum.name} has no field {token}", hint
        )
    # A field is its own memoization owner, so it can refer to members of its enum without a cycle.
    field = checker.memoize(enum, str(token), token, _declare_field, fields.index(token))
    return checker.memoize(field, None, token, _evaluate_field, fields.index(token))


def _declare_field(checker: Checker, enum: Declaration, index: int) -> Declaration:
    return Declaration("attribute", enum.tree.children[1].children[index], enum.tree, enum)


def _evaluate_field(checker: Checker, field: Declaration, index: int) -> list[Scalar]:
    nodes = [member.children[1].children[index] for member in field.tree.children[2:]]
    values = check_each(lambda node: type_checks.lower_constant(checker, node, None, GLOBAL), nodes)
    for node, value in zip(nodes, values, strict=True):
        if not are_compatible(value.type, values[0].type):
            raise type_checks.build_type_error(checker, node, describe_value(values[0]), value)
    return values


def get_constant_value(checker: Checker, declaration: Declaration, use: SyntaxNode) -> Value:
    return checker.memoize(declaration, None, use, _evaluate_constant)


def _evaluate_constant(checker: Checker, declaration: Declaration) -> Value:
    node = declaration.tree.children[1]
    value = checker.lower_expression(node, GLOBAL)
    for part in value if isinstance(value, Vector) else [value]:
        if isinstance(part, Scalar) and not part.is_constant:
            raise type_checks.build_not_constant_error(checker, node)
    return value


def resolve_class(checker: Checker, token: SyntaxNode) -> ObjectClass:
    return get_class(checker, checker.require_declaration(token, "class"), token)


def get_class(checker: Checker, declaration: Declaration, use: SyntaxNode) -> ObjectClass:
    return checker.memoize(declaration, None, use, _build_class)


def _resolve_field_type(checker: Checker, kind: SyntaxNode) -> ValueType:
    token, is_optional = kind.children[0], kind.data == "optional"
    if is_optional and token in BUILT_IN_TYPES:
        raise checker.build_error(kind, "wrong-type", "only a reference to an object may be none")
    if is_optional:
        checker.require_declaration(token, "class")
    elif len(kind.children) > 1 or not checker.find_declaration(token, "class"):
        return resolve_type(checker, kind, GLOBAL)
    return hierarchy.resolve_reference_type(checker, token, is_optional)


def _lower_default(checker: Checker, node: SyntaxNode, type: ValueType) -> int:
    if type.classes and not type_checks.lower_scalar(checker, node, type, GLOBAL).is_constant:
        raise checker.build_error(node, "not-constant", "a reference's only default is none")
    return type_checks.lower_constant(checker, node, type, GLOBAL).low


def _resolve_parent(checker: Checker, declaration: Declaration) -> ObjectClass | None:
    if (token := hierarchy.get_parent_token(declaration)) is None:
        return None
    ancestor: ObjectClass | None = (parent := resolve_class(checker, token))
    for _ in range(limits.NESTING):
        ancestor = ancestor and ancestor.parent
    if ancestor:
        raise checker.build_nesting_error(token)
    return parent


def _build_class(checker: Checker, declaration: Declaration) -> ObjectClass:
    parent = _resolve_parent(checker, declaration)
    attributes = {
        a.name: replace(a, class_name=declaration.name, inherited_from=a.origin)
        for a in (parent.attributes if parent else ())
    }

    def add_field(field: SyntaxNode) -> None:
        *tokens, kind, default_node = field.children
        type = _resolve_field_type(checker, kind)
        default = None if default_node is None and kind.data != "optional" else type.low
        if default_node is not None:
            with checker.collect_errors():
                default = _lower_default(checker, default_node, type)
        for token in tokens:
            name, span = str(token), checker.get_span(token)
            if parent and name in parent.by_name:
                message = f"{declaration.name} inherits {name} from {parent.name}"
                raise checker.build_error(token, "duplicate", message)
            new = Attribute(declaration.name, name, len(attributes), type, default, span)
            attributes.setdefault(name, new)

    check_each(add_field, hierarchy.list_fields(checker, declaration))
    span = checker.get_span(declaration.token)
    return ObjectClass(declaration.name, tuple(attributes.values()), span, parent)


def build_classes(checker: Checker) -> dict[str, ObjectClass]:
    """The classes without errors, by name. Each is followed by its descendants."""
    roots: list[ObjectClass] = []
    for declaration in checker.list_declarations("class"):
        with checker.collect_errors():
            cls = get_class(checker, declaration, declaration.token)
            (cls.parent.subclasses if cls.parent else roots).append(cls)
    return {cls.name: cls for root in roots for cls in root.family}


def resolve_attribute(checker: Checker, owner: ObjectClass, token: SyntaxNode) -> Attribute:
    if token in owner.by_name:
        origin = owner.by_name[token].origin
        checker.find_declaration(token, "attribute", prefix=f"{origin.class_name}.")
        return owner.by_name[token]
    checker.suppress_cascading_error(token)
    hint = (
        checker.suggest_name(token, owner.by_name)
        or f"it has {format_list(owner.by_name) or 'none'}"
    )
    raise checker.build_error(
        token, "unknown-attribute", f"{owner.name} has no attribute {token}", hint
    )


def check_unused_values(checker: Checker) -> None:
    """Check every constant and enum, including unreferenced ones."""
    for declaration in checker.list_declarations("constant"):
        with checker.collect_errors():
            get_constant_value(checker, declaration, declaration.token)
    for enum in checker.list_declarations("enum"):
        with checker.collect_errors():
            type = get_enum_type(checker, enum, enum.token)
            for field in get_present_children(enum.tree.children[1]):
                with checker.collect_errors():
                    get_enum_field(checker, type, field)


def check_new_names(checker: Checker, tokens: Sequence[SyntaxNode], scope: Scope) -> None:
    seen = set(scope.names)
    for token in tokens:
        reject_reserved_name(checker, token, "variable")
        if token in seen:
            raise checker.build_error(
                token, "duplicate", f"the name {token} is already in use here"
            )
        seen.add(token)


def resolve_parameters(
    checker: Checker, nodes: Sequence[SyntaxNode], scope: Scope = GLOBAL
) -> list[Parameter]:
    check_new_names(checker, [node.children[0] for node in nodes], scope)
    return check_each(
        lambda node: Parameter(node.children[0], resolve_type(checker, node.children[1], scope)),
        nodes,
    )


def list_argument_tuples(
    checker: Checker, parameters: Sequence[Parameter]
) -> list[tuple[Scalar, ...]]:
    """The Cartesian product of the values of `parameters`."""
    for parameter in parameters:
        if not parameter.type.is_bounded:
            message = f"{parameter.token} has an unbounded type"
            hint = f"give it a range, such as `{parameter.token} in 1..5`"
            raise checker.build_error(parameter.token, "limit", message, hint)
    if parameters:
        count = prod(len(parameter.value_range) for parameter in parameters)
        checker.check_expansion(parameters[0].token, count, "instances")
        checker.charge_work(parameters[0].token, count)
    return list(product(*(list_values(parameter.type) for parameter in parameters)))


def list_values(type: ValueType) -> list[Scalar]:
    return [make_constant(value, type) for value in range(type.low, type.high + 1)]


def bind_parameters(
    parameters: Sequence[Parameter], values: Sequence[Scalar], scope: Scope = GLOBAL
) -> Scope:
    names = {
        str(parameter.token): value for parameter, value in zip(parameters, values, strict=True)
    }
    return Scope({**scope.names, **names}, *scope[1:])


def expand_for_clause(checker: Checker, for_clause: SyntaxNode | None, scope: Scope) -> list[Scope]:
    """A scope for each iteration of a `for`. A range may depend on the names before it."""
    return expand_parameters(checker, get_present_children(for_clause), scope)


def expand_parameters(checker: Checker, nodes: Sequence[SyntaxNode], scope: Scope) -> list[Scope]:
    scopes = [scope]
    check_new_names(checker, [node.children[0] for node in nodes], scope)
    for node in nodes:
        token, kind = node.children
        parameters = [
            Parameter(token, resolve_type(checker, kind, s, may_be_empty=True)) for s in scopes
        ]
        if all(parameter.type.is_bounded for parameter in parameters):
            checker.check_expansion(
                node, sum(len(parameter.value_range) for parameter in parameters), "instances"
            )
        scopes = [
            outer.bind_name(token, value)
            for outer, parameter in zip(scopes, parameters, strict=True)
            for (value,) in list_argument_tuples(checker, [parameter])
        ]
    return scopes


def check_argument_count(
    checker: Checker, node: SyntaxNode, name: str, expected: Sequence[SyntaxNode], actual_count: int
) -> None:
    """`expected` holds the declarations of the parameters."""
    if actual_count != len(expected):
        message = f"{name} takes {format_count(len(expected), 'argument')}, not {actual_count}"
        listed = format_list([" ".join(checker.get_text(item).split()) for item in expected])
        raise checker.build_error(
            node, "wrong-arguments", message, listed and f"it takes ({listed})"
        )


def evaluate_arguments(
    checker: Checker, nodes: Sequence[SyntaxNode], parameters: Sequence[Parameter], scope: Scope
) -> tuple[Scalar, ...]:
    """The compile-time values of as many arguments as are given."""
    types = [parameter.type for parameter in parameters]
    return tuple(
        check_each(
            lambda argument: type_checks.lower_constant(checker, *argument, scope),
            zip(nodes, types, strict=False),
        )
    )


def match_pattern(
    checker: Checker,
    node: SyntaxNode,
    argument_nodes: Sequence[SyntaxNode],
    declared: Sequence[SyntaxNode],
    name: str,
) -> list[tuple[tuple[Scalar, ...], Scope]]:
    """The argument tuples that match a pattern such as `Move(d: Dir)`, each with its scope."""
    if len(argument_nodes) > len(declared):
        check_argument_count(checker, node, name, declared, len(argument_nodes))
    parameters = resolve_parameters(checker, declared)
    binders = resolve_parameters(
        checker, [item for item in argument_nodes if item.data == "parameter"]
    )
    found = []
    rest = list_argument_tuples(checker, parameters[len(argument_nodes) :])
    for values in list_argument_tuples(checker, binders):
        scope = bind_parameters(binders, values)
        nodes = [item.children[0] if item.data == "parameter" else item for item in argument_nodes]
        first = evaluate_arguments(checker, nodes, parameters, scope)
        found += [((*first, *last), scope) for last in rest]
        checker.check_expansion(node, len(found), "instances")
    return found
