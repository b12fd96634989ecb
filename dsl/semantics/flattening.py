"""A domain and all that it imports, as the declarations of one file that means the same."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from doo.dsl.ir.domain import Domain
from doo.dsl.ir.maps import Legend, LegendObject
from doo.dsl.semantics import schema
from doo.dsl.semantics.context import Checker, get_present_children
from doo.dsl.semantics.declarations import SINGLETON_STATEMENTS, ImportResolver, declare_all
from doo.dsl.semantics.lowering import EXPRESSION_HANDLERS
from doo.dsl.semantics.objects import build_domain_legend, build_file_legends
from doo.dsl.syntax.tree import SourceFile, SyntaxTree


class DeclarationText(NamedTuple):
    kind: str  # the grammar's name for the declaration
    name: str  # of a predicate or an action
    leading_text: str  # the blank lines and comments before it
    text: str


def read_sources(file: str, sources: Mapping[str, str], text: str) -> ImportResolver:
    """Parse `text`, the content of `file`, with its imports taken from `sources`."""
    reader = ImportResolver(Checker(file, EXPRESSION_HANDLERS), file, sources)
    reader.read_all(text, Path())
    return reader


def find_declared_names(domain: Domain) -> set[str]:
    """The names of the effect types, constants, enum members and predicates."""
    reader = read_sources(domain.file, domain.sources, domain.sources[domain.file])
    declare_all(reader.checker, reader.declarations)
    return {*reader.checker.get_table("effect"), *reader.checker.get_table("constant")}


def flatten_domain(domain: Domain) -> list[DeclarationText]:
    """Omit overridden statements, and hypotheses, whose precedence depends on their file."""
    reader = read_sources(domain.file, domain.sources, domain.sources[domain.file])
    checker = reader.checker
    trees = [tree for tree in reader.declarations if checker.get_layer(tree) > 0]
    last_of_kind = {tree.data: tree for tree in trees}
    last_of_role = {_get_role(tree): tree for tree in trees if tree.data == "problem"}
    legends = _LegendFlattener(checker, reader.declarations)
    declarations, ends = [], dict[SourceFile, int]()
    for tree in trees:
        source = checker.get_source(tree)
        separator = "" if source in ends else "\n\n"
        leading_text = separator + _slice_source(
            source, ends.get(source, source.offset), tree.start
        )
        ends[source], text = tree.end, _slice_source(source, tree.start, tree.end)
        if (
            tree.data == "problem"
            and checker.get_source(last_of_role[_get_role(tree)]) is not source
        ):
            text = _remove_role(source, tree)
        text = legends.rewrite_declaration(tree, text)
        replaced = tree.data in SINGLETON_STATEMENTS and last_of_kind[tree.data] is not tree
        if text and not replaced and tree.data not in ("include", "hypothesis"):
            name = str(tree.children[0]) if tree.data in ("predicate", "action") else ""
            declarations.append(DeclarationText(tree.data, name, leading_text, text))
    return sorted(declarations, key=lambda declaration: declaration.kind != "domain")


def _slice_source(source: SourceFile, start: int, end: int) -> str:
    return source.text[start - source.offset : end - source.offset]


def _get_role(problem: SyntaxTree) -> tuple[str, bool]:
    return str(get_present_children(problem.children[0])[0]), problem.children[-2] is not None


def _remove_role(source: SourceFile, problem: SyntaxTree) -> str:
    role, *_, for_rewards, body = problem.children
    if _get_role(problem)[0] not in ("train", "test"):
        return _slice_source(source, problem.start, problem.end)
    if body is None:
        return ""
    if for_rewards is None:
        return "problem" + _slice_source(source, role.end, problem.end)
    header = _slice_source(source, role.end, for_rewards.start)
    return "problem" + header + _slice_source(source, for_rewards.end, problem.end)


class _LegendFlattener:
    def __init__(self, checker: Checker, declarations: Sequence[SyntaxTree]) -> None:
        self._checker = checker
        self._blocks = [tree for tree in declarations if tree.data == "legend"]
        self._needs_merge = len({checker.get_source(block) for block in self._blocks}) > 1
        if self._needs_merge:
            declare_all(checker, declarations)
            self._domain_legend = build_domain_legend(checker, schema.build_classes(checker))
            self._file_legends = build_file_legends(checker, self._domain_legend)

    def rewrite_declaration(self, tree: SyntaxTree, text: str) -> str:
        """The text of a declaration in the single file. It is empty for a merged legend."""
        if self._needs_merge and tree.data == "legend":
            symbols = [*self._domain_legend.squares, *self._domain_legend.edges]
            return _format_legend(self._domain_legend, symbols) if tree is self._blocks[0] else ""
        if self._needs_merge and tree.data == "problem":
            return self._add_local_legend(tree, text)
        return text

    def _add_local_legend(self, problem: SyntaxTree, text: str) -> str:
        """Restore, inside an imported problem, the symbols that a later file redefines."""
        lines = get_present_children(body := problem.children[-1])
        legend = self._file_legends[self._checker.get_source(problem)]
        maps = "".join(line.children[0] for line in lines if line.data == "map")
        has_placement = any(line.data == "place" for line in lines)
        edges = (
            {*legend.edges, *self._domain_legend.edges} if has_placement else set()
        )  # for `on empty`
        entries = (
            entry for line in lines if line.data == "legend" for entry in get_present_children(line)
        )
        local = {
            token[1:-1] for entry in entries for token in get_present_children(entry.children[0])
        }
        symbols = [
            symbol
            for symbol in _find_changed_symbols(legend, self._domain_legend)
            if symbol not in local and (symbol in maps or symbol in edges)
        ]
        if not symbols:
            return text
        body_text = self._checker.get_text(body)
        statements = body_text[1:].removeprefix("\n")
        return f"{text.removesuffix(body_text)}{{\n{_format_legend(legend, symbols)}\n{statements}"


def _find_changed_symbols(legend: Legend, domain_legend: Legend) -> list[str]:
    """The symbols to which `legend` gives another meaning than `domain_legend` does."""
    return [
        symbol
        for symbol in dict.fromkeys([*legend.squares, *legend.edges, " "])
        if _get_legend_objects(legend, symbol) != _get_legend_objects(domain_legend, symbol)
    ]


def _format_legend(legend: Legend, symbols: Iterable[str]) -> str:
    """A `legend` block that defines `symbols` as `legend` does."""
    entries = (f'"{symbol}" = {_format_legend_objects(legend, symbol)}' for symbol in symbols)
    return "\n".join(["legend {", *entries, "}"])


def _format_legend_objects(legend: Legend, symbol: str) -> str:
    return ", ".join(map(_format_legend_object, _get_legend_objects(legend, symbol))) or "nothing"


def _get_legend_objects(legend: Legend, symbol: str) -> tuple[LegendObject, ...]:
    return legend.squares.get(symbol) or legend.edges.get(symbol, ())


def _format_legend_object(legend_object: LegendObject) -> str:
    settings = ", ".join(
        f"{attribute.name} = {attribute.type.format_value(value)}"
        for attribute, value in zip(
            legend_object.owner.attributes, legend_object.values, strict=True
        )
        if attribute not in (legend_object.owner.position or ()) and value != attribute.default
    )
    return f"{legend_object.edge} {legend_object.owner.name}{settings and f'({settings})'}".lstrip()
