"""The first pass: read a file and all that it imports, and enter each name in its table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    describe_kind,
    get_present_children,
)
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY, read_text
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.dsl.syntax.parser import ANY_WORD, ParseResult, parse_declarations
from doo.dsl.syntax.tree import SourceFile

PRELUDE = Path(__file__).with_name("prelude.doo")
DECLARATION_KINDS = {
    "constant": "constant",
    "enum": "enum",
    "class_": "class",
    "effect": "effect",
    "predicate": "predicate",
    "action": "action",
    "relation": "relation",
    "object_constant": "object",
}
RELATIONAL_SYNTAX = {
    *("relation", "object_constant", "parent", "requires", "named_objects", "problem_goal")
}
SINGLETON_STATEMENTS = ("domain", "goal", "terminal", "reward", "discount")
SHARED_RULES = "action any"  # a kind of statement, which declares no name

# A word is reserved only for the kinds of name that it would be mistaken for.
KEYWORDS = "and or not if then else where holds for exists forall true false"
VALUE_WORDS = f"{KEYWORDS} count after me random"
TYPE_WORDS = f"{KEYWORDS} bool int enum any other"
RESERVED = {
    "class": f"{TYPE_WORDS} nothing empty reward map use place legend left right above below",
    "enum": TYPE_WORDS,
    "constant": f"{VALUE_WORDS} goal terminal",
    "member": VALUE_WORDS,
    "variable": VALUE_WORDS,
    "predicate": f"{VALUE_WORDS} goal terminal all none abs min max",
    "relation": f"{VALUE_WORDS} goal terminal all none abs min max map use place legend requires",
    "object": f"{VALUE_WORDS} goal terminal none abs min max",
    "action": f"{KEYWORDS} any default",
    "effect": f"{KEYWORDS} all",
    "problem": f"{KEYWORDS} one",
}


class ImportResolver:
    """Follows imports. A file's key is its path from the root file's directory, as written."""

    def __init__(
        self, checker: Checker, file: str, provided_sources: Mapping[str, str] | None
    ) -> None:
        self.checker = checker
        self.file = file
        self.provided_sources = provided_sources
        self.texts: dict[str, str] = {}
        self.sources: dict[str, SourceFile] = {}
        self.import_stack: list[str] = []
        self.offset = 0
        self.declarations: list[SyntaxNode] = []  # those of a file after those of its imports

    def read_all(self, text: str, directory: Path) -> None:
        self.register_source(*_parse_prelude())
        self.add_declarations(*_parse_prelude())
        self.read_source(self.file, self.file, text, directory)

    def register_source(self, source: SourceFile, parsed: ParseResult) -> None:
        self.offset += len(source.text)
        self.checker.sources.append(source)
        self.checker.record_error(InvalidFileError(parsed.errors))
        self.checker.unparsed_names |= parsed.unparsed_words

    def add_declarations(self, source: SourceFile, parsed: ParseResult) -> None:
        self.checker.layers[source] = len(self.checker.layers)
        self.declarations += parsed.declarations

    def read_source(self, key: str, file: str, text: str, directory: Path) -> None:
        source = SourceFile(file, text, self.offset)
        self.texts[key], self.sources[key] = source.text, source
        parsed = parse_declarations(source)
        self.register_source(source, parsed)
        if not parsed.declarations and not parsed.errors:
            hint = "`doo new NAME` writes a domain to start from"
            empty = Diagnostic(
                SourceSpan(file, 1, 1), "error", "empty-file", "nothing is declared", hint
            )
            self.checker.record_error(InvalidFileError([empty]))
        self.import_stack.append(key)
        for tree in parsed.declarations:
            if tree.data == "include":
                try:
                    self.resolve_import(tree.children[0], directory)
                except InvalidFileError as error:
                    self.checker.record_error(error)
                    self.checker.unparsed_names.add(ANY_WORD)
        self.import_stack.pop()
        self.add_declarations(source, parsed)

    def resolve_import(self, token: SyntaxNode, directory: Path) -> None:
        name = token[1:-1]
        base = os.path.dirname(self.import_stack[-1]) if len(self.import_stack) > 1 else ""
        key = os.path.normpath(os.path.join(base, name))
        file = os.path.normpath(os.path.join(os.path.dirname(self.file), key))
        if key in self.import_stack or file == os.path.normpath(self.file):
            raise self.checker.build_error(token, "cycle", f"{name} imports itself")
        if len(self.import_stack) > limits.NESTING:
            raise self.checker.build_nesting_error(token)
        if key not in self.texts:
            self._read_import(token, key, file, directory)
        self.checker.imports[self.checker.get_source(token)].append(self.sources[key])

    def _read_import(self, token: SyntaxNode, key: str, file: str, directory: Path) -> None:
        name = token[1:-1]
        if self.provided_sources is not None:
            if key not in self.provided_sources:
                raise self.build_missing_file_error(token)
            self.read_source(key, file, self.provided_sources[key], directory)
            return
        path = directory / name
        if not os.path.isfile(path):
            path, file = SHIPPED_DOMAINS_DIRECTORY / name, name
        if not os.path.isfile(path):
            raise self.build_missing_file_error(token)
        try:
            text = read_text(path)
        except DooError as error:
            raise self.checker.build_error(token, "bad-import", str(error)) from None
        self.read_source(key, file, text, path.parent)

    def build_missing_file_error(self, token: SyntaxNode) -> InvalidFileError:
        hint = "a path is relative to the directory of the importing file"
        return self.checker.build_error(token, "bad-import", f"there is no file {token}", hint)


@cache
def _parse_prelude() -> tuple[SourceFile, ParseResult]:
    source = SourceFile(PRELUDE.name, read_text(PRELUDE))
    return source, parse_declarations(source)


def declare_all(checker: Checker, declarations: Iterable[SyntaxNode]) -> None:
    for tree in declarations:
        kind = SHARED_RULES if tree.data == "action" and tree.children[0] == "any" else tree.data
        earlier = checker.get_last_statement(kind)
        if (
            kind in SINGLETON_STATEMENTS
            and earlier
            and checker.get_source(earlier) is checker.get_source(tree)
        ):
            checker.record_error(checker.build_duplicate_error(tree, f"`{kind}`", earlier))
            continue
        checker.statements.setdefault(kind, []).append(tree)
        if kind in DECLARATION_KINDS:
            _declare_with_members(checker, DECLARATION_KINDS[kind], tree)
        elif kind == "problem" and tree.children[-1] is not None:
            _declare_name(checker, kind, tree.children[1], tree)
        checker.is_relational |= _has_relational_syntax(tree)
    for tree in checker.statements.get("extension", ()):
        with checker.collect_errors():
            owner = checker.require_declaration(tree.children[0], "class")
            checker.extensions.setdefault(owner.name, []).append(tree)
            _declare_attributes(checker, tree, owner)


def _has_relational_syntax(tree: SyntaxNode) -> bool:
    """Other relational constructs need name resolution, and are noted when they are checked."""
    has_block = tree.data in ("action", "problem")
    nodes = [tree, *get_present_children(tree.children[-1] if has_block else tree)]
    return any(getattr(node, "data", "") in RELATIONAL_SYNTAX for node in nodes)


def _declare_with_members(checker: Checker, kind: str, tree: SyntaxNode) -> None:
    declaration = _declare_name(checker, kind, tree.children[0], tree)
    if declaration is None:  # suppress errors for the members of a duplicate declaration
        checker.unparsed_names.update(tree.iter_tokens())
    elif kind == "enum":
        for member in tree.children[2:]:
            _declare_name(checker, "member", member.children[0], member, declaration)
    elif kind == "class":
        _declare_attributes(checker, tree, declaration)


def _declare_attributes(checker: Checker, tree: SyntaxNode, owner: Declaration) -> None:
    for field in get_present_children(tree)[1:]:
        for token in field.children[:-2] if field.data == "field" else ():
            _declare_name(checker, "attribute", token, field, owner)


def _declare_name(
    checker: Checker,
    kind: str,
    token: SyntaxNode,
    tree: SyntaxNode,
    parent: Declaration | None = None,
) -> Declaration | None:
    declaration = Declaration(kind, token, tree, parent)
    with checker.collect_errors():
        reject_reserved_name(checker, token, kind)
    first = checker.get_table(kind).get(declaration.name)
    if first and checker.get_layer(first.token) > 0:
        checker.record_error(
            checker.build_duplicate_error(token, f"the name {declaration.name}", first.token)
        )
        if first.kind != kind or first.parent is not parent:
            checker.unparsed_names.add(str(token))
        return None
    checker.get_table(kind)[declaration.name] = declaration
    return declaration


def reject_reserved_name(checker: Checker, token: SyntaxNode, kind: str) -> None:
    if token in RESERVED.get(kind, KEYWORDS).split():
        message = f"`{token}` is a keyword, and cannot name {describe_kind(kind)}"
        raise checker.build_error(token, "reserved-name", message)
