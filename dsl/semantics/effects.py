"""Effect types: their effects on each type of attribute, and whether they are invertible."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod

from doo.dsl.ir.domain import INT, Attribute, Effect, ValueType
from doo.dsl.ir.expressions import Old, reads_state
from doo.dsl.semantics import schema, type_checks
from doo.dsl.semantics.context import Checker, Declaration, SyntaxNode, get_present_children
from doo.dsl.semantics.invertibility import check_invertibility
from doo.dsl.semantics.values import (
    GLOBAL,
    Scalar,
    Scope,
    are_compatible,
    format_instance_name,
    make_constant,
)
from doo.dsl.support import limits
from doo.dsl.support.messages import format_list

SAMPLE_ENUM = ValueType("enum", "enum", 0, 2, ("first", "second", "third"))
SAMPLE_RANGE = ValueType("int", "0..2", 0, 2)
# An effect on a type of at most this size is evaluated on every value, to detect the identity.
MAX_ENUMERATED_VALUES = 256


def is_prelude(checker: Checker, declaration: Declaration) -> bool:
    return checker.get_layer(declaration.token) == 0


def get_family_name(effect: Effect) -> str:
    return effect.name.partition("(")[0]


def deduplicate_effects(effects: Iterable[Effect]) -> tuple[Effect, ...]:
    by_body: dict[object, Effect] = {}
    for effect in effects:
        by_body.setdefault(effect.body, effect)
    return tuple(by_body.values())


def _resolve_target_type(
    checker: Checker, declaration: Declaration
) -> tuple[ValueType | str, bool]:
    """The target of an effect type (a type, `enum` or `any`), and whether it uses `size`."""
    _, declared, old, kind, _ = declaration.tree.children
    own_names = [node.children[0] for node in get_present_children(declared)] + [old]
    schema.check_new_names(checker, own_names, GLOBAL)
    names = {node.children[0] for node in declaration.tree.iter_subtrees() if node.data == "name"}
    uses_size = "size" in names and "size" not in own_names
    uses_size &= "size" not in checker.get_table("constant")
    if kind.data == "named" and kind.children in (["enum"], ["any"]):
        return str(kind.children[0]), uses_size
    return schema.resolve_type(checker, kind, GLOBAL), uses_size


def is_applicable(checker: Checker, declaration: Declaration, type: ValueType) -> bool:
    target, uses_size = checker.memoize(declaration, None, declaration.token, _resolve_target_type)
    if uses_size and not type.is_bounded:
        return False
    if isinstance(target, str):
        return target in ("any", type.kind)
    return are_compatible(target, type) and target.low <= type.low and type.high <= target.high


def resolve_effect_type(checker: Checker, token: SyntaxNode, attribute: Attribute) -> Declaration:
    declaration = checker.require_declaration(token, "effect")
    if not is_applicable(checker, declaration, attribute.type):
        target, uses_size = checker.memoize(declaration, None, token, _resolve_target_type)
        expected = target if isinstance(target, str) else target.name
        expected = "a type with a size" if uses_size and expected in ("any", "int") else expected
        message = f"{token} is for {expected}, but {attribute} is {attribute.type.name}"
        applicable_names = [
            d.name
            for d in checker.list_declarations("effect")
            if is_applicable(checker, d, attribute.type)
        ]
        raise checker.build_error(
            token, "wrong-type", message, f"it can take {format_list(applicable_names)}"
        )
    return declaration


def _build_scope(checker: Checker, declaration: Declaration, type: ValueType) -> Scope:
    _, uses_size = checker.memoize(declaration, None, declaration.token, _resolve_target_type)
    return (
        GLOBAL.bind_name("size", make_constant(type.high - type.low + 1)) if uses_size else GLOBAL
    )


def get_parameters(
    checker: Checker, declaration: Declaration, type: ValueType
) -> list[schema.Parameter]:
    scope = _build_scope(checker, declaration, type)
    return checker.memoize(declaration, type, declaration.token, _resolve_parameters, type, scope)


def _resolve_parameters(
    checker: Checker, declaration: Declaration, type: ValueType, scope: Scope
) -> list[schema.Parameter]:
    return [
        schema.Parameter(
            token, type if kind.children == ["any"] else schema.resolve_type(checker, kind, scope)
        )
        for token, kind in (
            node.children for node in get_present_children(declaration.tree.children[1])
        )
    ]


def instantiate_effect(
    checker: Checker, declaration: Declaration, type: ValueType, arguments: Sequence[Scalar]
) -> Effect:
    scope = _build_scope(checker, declaration, type)
    scope = schema.bind_parameters(get_parameters(checker, declaration, type), arguments, scope)
    key = (type, *(argument.low for argument in arguments))
    return checker.memoize(
        declaration, key, declaration.token, _build_instance, type, arguments, scope
    )


def _build_instance(
    checker: Checker,
    declaration: Declaration,
    type: ValueType,
    arguments: Sequence[Scalar],
    scope: Scope,
) -> Effect:
    _, _, old, _, node = declaration.tree.children
    scope = scope.bind_name(old, Scalar(Old(), type, type.low, type.high))
    body = type_checks.lower_scalar(checker, node, type, scope)
    if reads_state(body.expr):
        hint = "test the state in the rule's condition"
        raise checker.build_error(
            node, "not-constant", "an effect can read only the old value", hint
        )
    effect = Effect(format_instance_name(declaration.name, arguments), body.expr)
    values = range(type.low, type.high + 1)
    if len(values) <= MAX_ENUMERATED_VALUES and all(
        effect.apply(value) == value for value in values
    ):
        return Effect(effect.name, Old())
    return effect


def instantiate_term_effect(
    checker: Checker,
    declaration: Declaration,
    type: ValueType,
    arguments: Sequence[Scalar],
    name: str,
) -> Effect:
    """An effect whose `arguments` read the state."""
    parameters = get_parameters(checker, declaration, type)
    instantiate_effect(checker, declaration, type, [parameter.sample for parameter in parameters])
    _, _, old, _, node = declaration.tree.children
    scope = schema.bind_parameters(parameters, arguments, _build_scope(checker, declaration, type))
    scope = scope.bind_name(old, Scalar(Old(), type, type.low, type.high))
    return Effect(name, type_checks.lower_scalar(checker, node, type, scope).expr)


def resolve_effect_call(
    checker: Checker,
    token: SyntaxNode,
    argument_nodes: Sequence[SyntaxNode],
    attribute: Attribute,
    scope: Scope,
) -> Effect:
    """One effect, as a rule names it."""
    declaration = resolve_effect_type(checker, token, attribute)
    schema.check_argument_count(
        checker,
        token,
        token,
        get_present_children(declaration.tree.children[1]),
        len(argument_nodes),
    )
    parameters = get_parameters(checker, declaration, attribute.type)
    arguments = schema.evaluate_arguments(checker, argument_nodes, parameters, scope)
    return instantiate_effect(checker, declaration, attribute.type, arguments)


def list_family_effects(
    checker: Checker, declaration: Declaration, type: ValueType
) -> tuple[Effect, ...] | None:
    """All the effects of an effect type, or None if there are more than `limits.EFFECTS`."""
    options = [parameter.value_range for parameter in get_parameters(checker, declaration, type)]
    if prod(map(len, options)) > limits.EFFECTS:
        return None
    return _list_effects(checker, declaration, type, options)


def list_restricted_effects(
    checker: Checker, node: SyntaxNode, attribute: Attribute, scope: Scope
) -> tuple[Effect, ...]:
    """The effects of `Rel`, `Rel(0..1)` or `Set(14)`."""
    token, *argument_nodes = get_present_children(node)
    declaration = resolve_effect_type(checker, token, attribute)
    parameters = get_parameters(checker, declaration, attribute.type)
    if len(argument_nodes) > len(parameters):
        schema.check_argument_count(
            checker,
            node,
            token,
            get_present_children(declaration.tree.children[1]),
            len(argument_nodes),
        )
    options = [parameter.value_range for parameter in parameters]
    for index, item in enumerate(argument_nodes):
        options[index] = schema.resolve_range(checker, item, parameters[index].type, scope)
    if prod(map(len, options)) > limits.EFFECTS:
        message = f"{token} has more than {limits.EFFECTS:,} effects on {attribute}"
        raise checker.build_error(node, "limit", message, f"narrow it, as in {token}(0..9)")
    return _list_effects(checker, declaration, attribute.type, options)


def _list_effects(
    checker: Checker, declaration: Declaration, type: ValueType, options: list[range]
) -> tuple[Effect, ...]:
    # A separate memoization owner avoids a false cycle: the list instantiates `declaration`.
    owner = checker.memoize(declaration, None, declaration.token, _copy_declaration)
    key = (type, *options)
    return checker.memoize(
        owner, key, declaration.token, _build_invertible_effects, declaration, type, options
    )


def _copy_declaration(checker: Checker, declaration: Declaration) -> Declaration:
    return Declaration(declaration.kind, declaration.token, declaration.tree, None)


def _build_invertible_effects(
    checker: Checker,
    _: Declaration,
    declaration: Declaration,
    type: ValueType,
    options: list[range],
) -> tuple[Effect, ...]:
    parameters = get_parameters(checker, declaration, type)
    typed = [
        [make_constant(v, p.type) for v in values]
        for p, values in zip(parameters, options, strict=True)
    ]
    effects = deduplicate_effects(
        instantiate_effect(checker, declaration, type, arguments) for arguments in product(*typed)
    )
    is_user_defined = not is_prelude(checker, declaration)
    if is_user_defined and (collision := check_invertibility(effects, type).collision):
        first, second, old = collision
        message = (
            f"{declaration.name} is not invertible: {first.name} and {second.name} "
            f"both turn {type.format_value(old)} into {type.format_value(first.apply(old))}"
        )
        hint = "an old and a new value must identify one effect; join separate types with `or`"
        raise checker.build_error(declaration.token, "not-invertible", message, hint)
    return effects


def check_effect_types(checker: Checker, attributes: Iterable[Attribute]) -> None:
    """Check each effect type on the applicable attribute types, or else on a sample type."""
    types = list(dict.fromkeys(attribute.type for attribute in attributes))
    for declaration in checker.list_declarations("effect"):
        if is_prelude(checker, declaration):
            continue
        with checker.collect_errors():
            target, _ = checker.memoize(declaration, None, declaration.token, _resolve_target_type)
            samples = (
                [INT, SAMPLE_RANGE, SAMPLE_ENUM]
                if isinstance(target, str)
                else [target, SAMPLE_RANGE]
            )
            applicable_types = [type for type in types if is_applicable(checker, declaration, type)]
            for type in (
                applicable_types
                or [t for t in samples if is_applicable(checker, declaration, t)][:1]
            ):
                if list_family_effects(checker, declaration, type) is None:
                    parameters = get_parameters(checker, declaration, type)
                    sample_arguments = [parameter.sample for parameter in parameters]
                    instantiate_effect(checker, declaration, type, sample_arguments)


def format_effect_set(
    checker: Checker, node: SyntaxNode, attribute: Attribute, scope: Scope
) -> str:
    """The text of an effect set such as `Rel(0..1)`, with its arguments evaluated."""
    token, *argument_nodes = get_present_children(node)
    parameters = get_parameters(
        checker, checker.require_declaration(token, "effect"), attribute.type
    )
    argument_texts = []
    for item, (_, type) in zip(argument_nodes, parameters, strict=False):
        values = schema.resolve_range(checker, item, type, scope)
        argument_texts.append(
            "..".join(map(type.format_value, dict.fromkeys((values[0], values[-1]))))
        )
    return f"{token}({', '.join(argument_texts)})" if argument_texts else str(token)
