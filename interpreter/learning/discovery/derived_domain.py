"""A derived domain imports the user's file and adds generated declarations."""

from __future__ import annotations

import re
from itertools import count
from pathlib import PurePath

from doo.dsl.ir.domain import Domain
from doo.dsl.semantics.loading import load_text
from doo.dsl.syntax.parser import parse_declarations
from doo.dsl.syntax.tree import SourceFile


def extend_domain(domain: Domain, text: str) -> Domain:
    """The hypothesis blocks of `text` override those of `domain`."""
    (file, original), *imports = domain.sources.items()
    path = PurePath(file)
    key = re.sub(r'["\n\r]', "_", path.name) or "domain.doo"
    derived_file = path.parent / f"{PurePath(key).stem.strip('<>')}-discovered.doo"
    derived = load_text(f'import "{key}"\n\n{text}', derived_file, {key: original, **dict(imports)})
    derived.name = domain.name
    return derived


class NameTable:
    """The names that a domain declares, from which generated names must differ."""

    def __init__(self, domain: Domain) -> None:
        declarations = [
            tree
            for file, text in domain.sources.items()
            for tree in parse_declarations(SourceFile(file, text)).declarations
            if tree.data in ("constant", "enum", "class_", "effect", "predicate")
        ]
        self.effect_names = [str(t.children[0]) for t in declarations if t.data == "effect"]
        self.names = {str(tree.children[0]) for tree in declarations}
        for tree in declarations:
            if tree.data == "enum":
                self.names.update(member.children[0] for member in tree.children[2:])
        self.names.update(name for action in domain.actions for name, _, _ in action.arguments)

    def find_unused_name(self, name: str, excluded: frozenset[str] = frozenset()) -> str:
        """`name`, with a numeric suffix if it is declared or in `excluded`."""
        options = (f"{name}_{number}" if number > 1 else name for number in count(1))
        return next(each for each in options if each not in self.names and each not in excluded)
