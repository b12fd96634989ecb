"""Declarations and the references to them, for an editor."""

from __future__ import annotations

import re
from typing import NamedTuple

from doo.dsl.semantics.context import Checker, Declaration
from doo.dsl.syntax.diagnostics import SourceSpan

MAX_SIGNATURE_LENGTH = 200


class Symbol(NamedTuple):
    kind: str  # class, attribute, enum, member, constant, predicate, effect, action or problem
    name: str  # an attribute's is Class.attribute
    span: SourceSpan  # of the name; in "prelude.doo" for the effect types that every domain has
    signature: str  # the declaration on one line
    references: tuple[SourceSpan, ...]


def list_symbols(checker: Checker) -> tuple[Symbol, ...]:
    declarations = [found for table in checker.tables.values() for found in table.values()]
    return tuple(
        Symbol(
            found.kind,
            found.name,
            checker.get_span(found.token),
            _format_signature(checker, found),
            tuple(checker.get_span(token) for _, token in sorted(found.references.items())),
        )
        for found in sorted(declarations, key=lambda found: found.token.start)
    )


def _format_signature(checker: Checker, declaration: Declaration) -> str:
    text = re.sub(r"#.*", "", checker.get_text(declaration.tree)[: 20 * MAX_SIGNATURE_LENGTH])
    if declaration.kind in ("action", "problem"):
        text = text.partition("{")[0]
    elif declaration.kind == "attribute":
        text = f"{declaration.name}:{text.partition(':')[2]}"
    elif declaration.parent:
        text = f"{declaration.parent.name}.{text}"
    elif declaration.kind in ("class", "enum"):
        text = re.sub(r"(?<=[^\s{,])[^\S\n]*\n(?=\s*\w)", ", ", text)
    text = " ".join(text.split())
    return text if len(text) <= MAX_SIGNATURE_LENGTH else text[: MAX_SIGNATURE_LENGTH - 3] + "..."
