"""Upgrades the domain text that a stored model embeds."""

from __future__ import annotations

from collections.abc import Mapping

from doo.dsl.semantics.context import get_present_children
from doo.dsl.semantics.flattening import read_sources
from doo.dsl.syntax.parser import parse_declarations
from doo.dsl.syntax.tree import SourceFile, SyntaxTree


def inline_legend_overrides(text: str, file: str, imports: Mapping[str, str]) -> dict[str, str]:
    """Return `imports` with each overridden legend symbol redefined as its last override.

    In older stored models, the legend of an importing file also applied to imported maps.
    """
    resolver = read_sources(file, imports, text)
    blocks = [tree for tree in resolver.declarations if tree.data == "legend"]
    entries = [entry for block in blocks for entry in get_present_children(block)]
    definitions: dict[str, str] = {}
    migrated = dict(resolver.texts)
    paths = {source: path for path, source in resolver.sources.items()}
    # In reverse, so that the last definition wins and earlier offsets stay valid.
    for entry in reversed(entries):
        source, symbols = resolver.checker.get_source(entry), entry.children[0]
        start, end = entry.start - source.offset, entry.end - source.offset
        definition = source.text[symbols.end - source.offset : end]
        # A template such as "{n}" denotes different symbols in each entry.
        replacement = "; ".join(
            symbol
            + (definitions.setdefault(symbol, definition) if len(symbol) == 3 else definition)
            for symbol in map(str, symbols.children)
        )
        current = migrated[paths[source]]
        migrated[paths[source]] = current[:start] + replacement + current[end:]
    return {path: migrated[path] for path in imports if path in migrated}


def split_repeated_targets(text: str) -> str:
    """Split each rule that assigns an attribute twice, so that the first assignment wins."""
    source = SourceFile("", text)
    trees = parse_declarations(source).declarations
    rules = [node for tree in trees for node in tree.iter_subtrees() if node.data == "rule"]
    migrated = source.text
    for rule in sorted(rules, key=lambda rule: rule.start, reverse=True):
        migrated = migrated[: rule.start] + _split_rule(source, rule) + migrated[rule.end :]
    return text if migrated == source.text else migrated


def _split_rule(source: SourceFile, rule: SyntaxTree) -> str:
    nodes = rule.children[:-2]
    targets = [".".join(node.children) for node in nodes if node.data == "target"]
    if len(set(targets)) == len(targets):
        return source.get_text(rule)
    effects = [source.get_text(node) for node in nodes[len(targets) :]]
    clauses = source.text[nodes[-1].end : rule.end]
    return "; ".join(
        f"{target} <- {effects[index % len(effects)]}{clauses}"
        for index, target in enumerate(targets)
    )
