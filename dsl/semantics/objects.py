"""Objects as they are written in problems, legends and styles."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from doo.dsl.ir.domain import Attribute, ObjectClass, Style, ValueType
from doo.dsl.ir.expressions import ConstantObject
from doo.dsl.ir.maps import Legend, LegendObject
from doo.dsl.ir.problems import RandomObject
from doo.dsl.semantics import schema, type_checks
from doo.dsl.semantics.conditions import bind_subject, lower_condition
from doo.dsl.semantics.context import Checker, SyntaxNode, check_each, get_present_children
from doo.dsl.semantics.values import GLOBAL, Scope, describe_type, make_constant
from doo.dsl.support.messages import format_list
from doo.dsl.syntax.diagnostics import SETTINGS_HINT, InvalidFileError
from doo.dsl.syntax.tree import SourceFile

SHAPES = (
    *("square", "circle", "diamond", "triangle", "star", "cross", "ring", "block"),
    *("person", "car", "crate", "door", "key", "flag", "none"),
)
STYLE_PATTERNS = {
    "shape": ("|".join(SHAPES), f"a shape is one of {', '.join(SHAPES)}"),
    "colour": ("#[0-9a-fA-F]{6}", 'a colour is a CSS name or "#rrggbb"'),
    "label": (".{0,8}", "a label has at most 8 characters"),
    "symbol": (".", "a symbol is one character"),
}


def _collect_settings(checker: Checker, node: SyntaxNode) -> dict[SyntaxNode, SyntaxNode]:
    settings: dict[SyntaxNode, SyntaxNode] = {}
    for setting in get_present_children(node.children[1]):
        if setting.data != "setting":
            raise checker.build_error(setting, "syntax", "this value has no name", SETTINGS_HINT)
        token, value = setting.children
        if token in settings:
            raise checker.build_error(token, "duplicate", f"{token} is set twice")
        settings[token] = value
    return settings


def lower_object(
    checker: Checker, node: SyntaxNode, scope: Scope, placed_by: str = ""
) -> RandomObject:
    """An object with the values that it may have. `placed_by` names what gives it x and y."""
    token = node.children[0]
    owner = schema.resolve_class(checker, token)
    position = type_checks.require_position(checker, owner, token) if placed_by else ()
    assigned: dict[Attribute, Sequence[int]] = dict.fromkeys(position, (0,))

    def assign_setting(setting: tuple[SyntaxNode, SyntaxNode]) -> None:
        attribute = schema.resolve_attribute(checker, owner, setting[0])
        if attribute in position:
            raise checker.build_error(
                setting[0], "misplaced", f"{placed_by} gives the object its x and y"
            )
        assigned[attribute] = _lower_values(checker, setting[1], attribute, scope)

    check_each(assign_setting, _collect_settings(checker, node).items())
    if missing := [a.name for a in owner.attributes if a not in assigned and a.default is None]:
        hint = f"write {owner.name}({missing[0]} = ...), or give it a default in the class"
        message = f"this {owner.name} has no {format_list(missing, separator=' and no ')}"
        raise checker.build_error(node, "missing-attribute", message, hint)
    return RandomObject(
        owner, tuple(assigned.get(a) or (a.default or 0,) for a in owner.attributes)
    )


def get_symbol(checker: Checker, node: SyntaxNode, type: ValueType, scope: Scope) -> int:
    """The symbol of a named object of `type`, or 0 for none."""
    if node.data == "range":
        raise checker.build_error(node, "wrong-type", "objects have no range; list them")
    value = type_checks.lower_scalar(checker, node, type, scope)
    if isinstance(value.expr, ConstantObject):
        return checker.symbols.intern_name(value.expr.name)
    return type_checks.lower_constant(checker, node, type, scope).low


def _lower_values(
    checker: Checker, node: SyntaxNode, attribute: Attribute, scope: Scope
) -> Sequence[int]:
    if node.data == "text":
        message = f"expected {describe_type(attribute.type)}, but this is text"
        raise checker.build_error(node, "wrong-type", message, "leave out the quotes")
    if attribute.type.kind == "object":
        items = node.children if node.data == "random" else [node]
        return tuple(dict.fromkeys(get_symbol(checker, i, attribute.type, scope) for i in items))
    if node.data != "random":
        return (type_checks.lower_constant(checker, node, attribute.type, scope).low,)

    def expand_options(item: SyntaxNode) -> range:
        name = item.children[0] if item.data == "name" else ""
        if (
            name
            and name not in scope.names
            and (name == "bool" or checker.find_declaration(name, "enum"))
        ):
            type = schema.resolve_type(checker, item, scope)
            type_checks.expect_scalar(checker, item, make_constant(0, type), attribute.type)
            return range(type.high + 1)
        return schema.resolve_range(checker, item, attribute.type, scope)

    ranges = check_each(expand_options, node.children)
    if len(ranges) == 1:
        return ranges[0]
    checker.check_expansion(node, sum(map(len, ranges)), "values")
    checker.charge_work(node, sum(map(len, ranges)))
    return tuple(dict.fromkeys(value for values in ranges for value in values))


def extend_legend(
    checker: Checker, base: Legend, blocks: Iterable[SyntaxNode], scope: Scope
) -> Legend:
    """`base` with the entries of some blocks. A later file's entries replace an earlier one's."""
    squares, edges = dict(base.squares), dict(base.edges)
    seen: dict[tuple[int, str], SyntaxNode] = {}
    for entry, inner in _expand_legend_entries(checker, blocks, scope):
        symbols, *objects, _ = entry.children
        legend_objects: list[LegendObject] = []
        with checker.collect_errors():  # an invalid entry has no objects, so maps can still use it
            legend_objects = _lower_legend_objects(checker, entry, inner)
        on_edge = any(item.children[0] is not None for item in objects)
        for token in symbols.children:
            with checker.collect_errors():
                symbol = _resolve_symbol(checker, token, on_edge, inner)
                if first := seen.get(key := (checker.get_layer(token), symbol)):
                    raise checker.build_duplicate_error(token, f'the symbol "{symbol}"', first)
                seen[key] = token
                (squares if on_edge else edges).pop(symbol, None)
                (edges if on_edge else squares)[symbol] = tuple(legend_objects)
    return Legend(base.classes, squares, edges)


def _expand_legend_entries(
    checker: Checker, blocks: Iterable[SyntaxNode], scope: Scope
) -> list[tuple[SyntaxNode, Scope]]:
    """Each entry, once for every iteration of its `for`."""
    entries = []
    for entry in chain.from_iterable(map(get_present_children, blocks)):
        try:
            entries += [
                (entry, s) for s in schema.expand_for_clause(checker, entry.children[-1], scope)
            ]
        except InvalidFileError as error:
            checker.record_error(error)
            checker.unparsed_names.add("legend")
    return entries


def _resolve_symbol(checker: Checker, token: SyntaxNode, on_edge: bool, scope: Scope) -> str:
    """`"{n}"` is the value of n, if that is one character."""
    symbol, hint = str(token[1:-1]), ""
    if symbol[:1] + symbol[-1:] == "{}" and symbol[1:-1] in scope.names:
        value = str(scope.names[symbol[1:-1]])
        symbol, hint = value, f"here {symbol} is {value}"
    if len(symbol) != 1 or (symbol.isspace() and (on_edge or symbol != " ")):
        message = "a legend's symbol is one visible character, or a space for a square"
        checker.unparsed_names.add("legend")
        raise checker.build_error(token, "bad-legend", message, hint)
    return symbol


def _lower_legend_objects(checker: Checker, entry: SyntaxNode, scope: Scope) -> list[LegendObject]:
    def lower_legend_object(item: SyntaxNode) -> LegendObject:
        edge, node = item.children
        found = lower_object(checker, node, scope, "the map")
        if any(len(values) > 1 for values in found.values):
            hint = "use `place` for objects with random values"
            raise checker.build_error(
                node, "bad-legend", "a legend cannot have random values", hint
            )
        if any(
            a.type.kind == "object" and found.values[a.column][0] for a in found.owner.attributes
        ):
            hint = "name the object in a line of its own, as in `a: Pad(x = 1, y = 2, target = b)`"
            raise checker.build_error(node, "bad-legend", "a legend cannot refer to objects", hint)
        return LegendObject(
            found.owner, tuple(v[0] for v in found.values), str(edge.children[0]) if edge else ""
        )

    objects = entry.children[1:-1]
    if (
        len(objects) == 1
        and objects[0].children[0] is None
        and get_present_children(objects[0].children[1]) == ["nothing"]
    ):
        return []
    legend_objects = check_each(lower_legend_object, objects)
    if len({bool(found.edge) for found in legend_objects}) > 1:
        message = "a symbol denotes either squares or edges, not both"
        raise checker.build_error(entry, "bad-legend", message, "give every object a side, or none")
    return legend_objects


def build_domain_legend(checker: Checker, classes: Mapping[str, ObjectClass]) -> Legend:
    blocks = checker.statements.get("legend", ())
    return extend_legend(checker, Legend(classes, {}, {}), blocks, GLOBAL)


def build_file_legends(checker: Checker, domain_legend: Legend) -> dict[SourceFile, Legend]:
    """A legend for each file that has problems."""
    sources = dict.fromkeys(map(checker.get_source, checker.statements.get("problem", ())))
    return {source: _build_file_legend(checker, source, domain_legend) for source in sources}


def _build_file_legend(checker: Checker, source: SourceFile, domain_legend: Legend) -> Legend:
    visible, pending = {source}, [source]
    for current in pending:
        pending += [imported for imported in checker.imports[current] if imported not in visible]
        visible.update(checker.imports[current])
    all_blocks = checker.statements.get("legend", ())
    blocks = [block for block in all_blocks if checker.get_source(block) in visible]
    if len(blocks) in (0, len(all_blocks)):
        return domain_legend
    # `domain_legend` supplies the symbols that the file leaves undefined, except the space.
    base = domain_legend._replace(
        squares={
            s: legend_objects for s, legend_objects in domain_legend.squares.items() if s != " "
        }
    )
    return extend_legend(checker, base, blocks, GLOBAL)


def build_styles(checker: Checker) -> tuple[Style, ...]:
    styles = []
    for entry in chain.from_iterable(
        map(get_present_children, checker.statements.get("style", ()))
    ):
        with checker.collect_errors():
            styles.append(_lower_style(checker, entry))
    return tuple(styles)


def _lower_style(checker: Checker, entry: SyntaxNode) -> Style:
    node, test = entry.children
    owner = schema.resolve_class(checker, node.children[0])
    written = _collect_settings(checker, node).items()
    settings = dict(
        check_each(
            lambda item: (str(item[0]), _lower_style_setting(checker, owner, *item)), written
        )
    )
    condition = lower_condition(checker, test, bind_subject(owner, GLOBAL))
    return Style(owner.name, settings, condition, checker.get_span(entry))


def _lower_style_setting(
    checker: Checker, owner: ObjectClass, token: SyntaxNode, node: SyntaxNode
) -> str:
    """A setting's text, or `@name` for the value of an attribute."""
    from doo.dsl.ir.colours import NAMED

    if token not in STYLE_PATTERNS:
        hint = (
            checker.suggest_name(token, STYLE_PATTERNS)
            or f"a style has {', '.join(STYLE_PATTERNS)}"
        )
        raise checker.build_error(token, "bad-style", f"a style has no setting {token}", hint)
    name = node.children[0] if node.data == "name" else ""
    if token in ("colour", "label") and name in owner.by_name:
        if schema.resolve_attribute(checker, owner, name).type.kind != "enum" and token == "colour":
            raise checker.build_error(node, "bad-style", "only an enum attribute can give a colour")
        return f"@{name}"
    if node.data != "text":
        other = ", or an attribute" if token in ("colour", "label") else ""
        raise checker.build_error(node, "bad-style", f"a {token} is text in double quotes{other}")
    text = str(node.children[0][1:-1])
    pattern, message = STYLE_PATTERNS[token]
    if token == "label" and text[:1] == "@" and len(text) > 1:
        raise checker.build_error(
            node, "bad-style", "a label cannot start with @", f"write {text[1:]}"
        )
    if token == "colour" and text.lower() in NAMED:
        return text
    if not re.fullmatch(pattern, text) or not text.isprintable():
        hint = checker.suggest_name(text, NAMED) if token == "colour" else ""
        raise checker.build_error(node, "bad-style", message, hint)
    return text
