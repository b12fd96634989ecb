"""The state shared by all passes: source files, symbol tables and recorded errors.

A check that fails raises InvalidFileError. A caller that can continue records the error.
An error with no diagnostics means "already reported", which is how cascades are avoided.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from doo.dsl.ir.relational import ObjectSymbols
from doo.dsl.semantics.values import NESTING_MESSAGE, ExpressionLimitError, Scope, Value
from doo.dsl.support import limits
from doo.dsl.support.messages import format_suggestion
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.dsl.syntax.parser import ANY_WORD
from doo.dsl.syntax.tree import SourceFile, Token
from doo.dsl.syntax.tree import SyntaxNode as SyntaxNode

if TYPE_CHECKING:
    from doo.dsl.ir.domain import Action, Predicate, RewardRule, Rule, UnknownCase

T = TypeVar("T")
U = TypeVar("U")
ExpressionHandler = Callable[["Checker", SyntaxNode, Scope], Value]

MAX_HINT_COUNT = 50  # errors that get a "did you mean", which takes time in a large file
# Kinds that share a table cannot share a name.
TABLES = {
    "class": "type",
    "enum": "type",
    "constant": "value",
    "member": "value",
    "predicate": "value",
    "relation": "value",
    "object": "value",
}
KIND_LABELS = {"member": "enum member", "effect": "effect type"}
_FAILED = object()


class Declaration:
    def __init__(
        self, kind: str, token: SyntaxNode, tree: SyntaxNode, parent: Declaration | None
    ) -> None:
        self.kind = kind
        self.name: str = f"{parent.name}.{token}" if parent and kind == "attribute" else str(token)
        self.token = token
        self.tree = tree
        self.parent = parent  # a member's enum, or an attribute's class
        self.references: dict[int, SyntaxNode] = {}


class ExpansionLimitError(Exception):
    """Aborts checking when the domain exceeds an expansion limit."""


class Checker:
    def __init__(self, file: str, handlers: Mapping[str, ExpressionHandler]) -> None:
        # Injected, because the handlers' modules recurse through `lower_expression`.
        self._handlers = handlers
        self.start = SourceSpan(file, 1, 1)
        # A file has a higher layer than those that it imports. The prelude's is 0.
        self.layers: dict[SourceFile, int] = {}
        self.imports: dict[SourceFile, list[SourceFile]] = defaultdict(list)  # direct imports
        self.errors: dict[tuple[SourceSpan, str], Diagnostic] = {}
        self.unparsed_names: set[str] = set()
        self.tables: dict[str, dict[str, Declaration]] = defaultdict(dict)
        self.statements: dict[str, list[SyntaxNode]] = {}  # top-level trees by kind
        self.depth = 0
        self.work = 0
        self.extents: dict[Predicate, tuple[int, int]] = {}  # each body's depth and size
        self.anonymous: dict[Hashable, Predicate] = {}
        # The rules as written, including unreachable ones, for the warnings pass.
        self.written_rules: dict[Action, list[Rule | UnknownCase]] = {}
        self.written_rewards: dict[Action, list[RewardRule | UnknownCase]] = {}
        self.unused_hypotheses: list[SyntaxNode] = []
        self.sources: list[SourceFile] = []  # in order of offset
        self.is_relational = False  # set by each construct that needs object ids
        self.symbols = ObjectSymbols({}, {})
        self.extensions: dict[str, list[SyntaxNode]] = {}  # the `extend` trees of each class
        self.subclass_names: dict[str, list[str]] | None = None
        self._counts: dict[str, int] = {}
        self._results: dict[Hashable, Any] = {}
        self._resolution_stack: list[Declaration] = []

    def get_source(self, node: SyntaxNode) -> SourceFile:
        return self.sources[bisect_right(self.sources, node.start, key=attrgetter("offset")) - 1]

    def get_layer(self, node: SyntaxNode) -> int:
        return self.layers[self.get_source(node)]

    def get_span(self, node: SyntaxNode) -> SourceSpan:
        return self.get_source(node).get_span(node)

    def get_text(self, node: SyntaxNode) -> str:
        return self.get_source(node).get_text(node)

    def build_error(
        self, node: SyntaxNode, code: str, message: str, hint: str = ""
    ) -> InvalidFileError:
        return InvalidFileError([Diagnostic(self.get_span(node), "error", code, message, hint)])

    def record_error(self, error: InvalidFileError) -> None:
        for diagnostic in error.diagnostics:
            self.errors.setdefault((diagnostic.span, diagnostic.code), diagnostic)

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except InvalidFileError as error:
            self.record_error(error)

    def build_duplicate_error(
        self, node: SyntaxNode, description: str, first: SyntaxNode
    ) -> InvalidFileError:
        earlier = self.get_span(first)
        file = "" if self.get_source(first) is self.get_source(node) else f" of {earlier.file}"
        hint = f"the first is on line {earlier.line}{file}"
        return self.build_error(node, "duplicate", f"{description} appears twice", hint)

    def charge_work(self, node: SyntaxNode, work: int) -> None:
        self.work += work
        if self.work > limits.CHECK_WORK:
            self._abort_checking(node, limits.CHECK_WORK, "terms")

    def check_expansion(self, node: SyntaxNode, count: int, description: str) -> None:
        if count > limits.EXPANSION:
            raise self.build_error(
                node, "limit", f"this expands to more than {limits.EXPANSION:,} {description}"
            )

    def count_expansion(self, node: SyntaxNode, count: int, description: str) -> None:
        """Add `count` to the domain-wide total for `description`, limited by `limits.EXPANSION`."""
        self._counts[description] = total = self._counts.get(description, 0) + count
        if total > limits.EXPANSION:
            self._abort_checking(node, limits.EXPANSION, description)

    def _abort_checking(self, node: SyntaxNode, limit: int, description: str) -> None:
        message = f"the domain expands to more than {limit:,} {description}"
        self.record_error(self.build_error(node, "limit", message))
        raise ExpansionLimitError

    def get_table(self, kind: str) -> dict[str, Declaration]:
        return self.tables[TABLES.get(kind, kind)]

    def is_value_name(self, name: str, scope: Scope) -> bool:
        return name in scope.names or name in self.get_table("constant")

    def list_declarations(self, kind: str) -> list[Declaration]:
        return [found for found in self.get_table(kind).values() if found.kind == kind]

    def find_declaration(
        self, token: SyntaxNode, *kinds: str, prefix: str = ""
    ) -> Declaration | None:
        """The declaration that a name refers to, if it has one of these kinds."""
        for kind in kinds:
            found = self.get_table(kind).get(prefix + token)
            if found and found.kind == kind:
                found.references[token.start] = token
                return found
        return None

    def require_declaration(
        self, token: SyntaxNode, *kinds: str, extra_names: Iterable[str] = ()
    ) -> Declaration:
        if found := self.find_declaration(token, *kinds):
            return found
        expected = "name" if len(kinds) > 2 else " or ".join(KIND_LABELS.get(k, k) for k in kinds)
        self.suppress_cascading_error(token)
        for table in self.tables.values():
            if other := table.get(token):
                expected = "value" if len(kinds) > 2 else expected
                message = f"{token} is {describe_kind(other.kind)}, not {add_article(expected)}"
                hint = f"to ask whether there is one, write `exists {token} ...`"
                expects_predicate = other.kind == "class" and "predicate" in kinds
                raise self.build_error(
                    token, "wrong-kind", message, hint if expects_predicate else ""
                )
        known = (found.name for kind in kinds for found in self.list_declarations(kind))
        hint = self.suggest_name(token, known, extra_names)
        raise self.build_error(token, "unknown-name", f"unknown {expected} {token}", hint)

    def suppress_cascading_error(self, word: str) -> None:
        """Raise an error without diagnostics if `word` may be declared in unparsed text."""
        if word in self.unparsed_names or ANY_WORD in self.unparsed_names:
            raise InvalidFileError([])

    def suggest_name(self, word: str, *known: Iterable[str]) -> str:
        if len(self.errors) >= MAX_HINT_COUNT:
            return ""
        return format_suggestion(word, (name for names in known for name in names))

    def get_last_statement(self, kind: str) -> SyntaxNode | None:
        """The effective statement of a `kind` that an importing file may override."""
        return self.statements[kind][-1] if kind in self.statements else None

    def memoize(
        self,
        owner: Declaration,
        key: Hashable,
        use: SyntaxNode,
        compute: Callable[..., T],
        *arguments: Any,
    ) -> T:
        """Cache `compute(checker, owner, *arguments)`, and detect cyclic dependencies."""
        key = (owner, compute, key)
        if key not in self._results:
            if owner in self._resolution_stack:
                path = [*self._resolution_stack[self._resolution_stack.index(owner) :], owner]
                hint = " -> ".join(step.name for step in path) if len(path) > 2 else ""
                raise self.build_error(use, "cycle", f"{owner.name} depends on itself", hint)
            if len(self._resolution_stack) > limits.NESTING:
                raise self.build_nesting_error(use)
            self._resolution_stack.append(owner)
            try:
                self._results[key] = compute(self, owner, *arguments)
            except InvalidFileError as error:
                self.record_error(error)
                self._results[key] = _FAILED
            finally:
                self._resolution_stack.pop()
        result: T = self._results[key]
        if result is _FAILED:
            raise InvalidFileError([])
        return result

    def lower_expression(self, node: SyntaxNode, scope: Scope) -> Value:
        """Dispatch `node` to the handler for its kind, within the nesting and work limits."""
        if self.depth >= limits.NESTING:
            raise self.build_nesting_error(node)
        self.charge_work(node, 1)
        self.depth += 1
        try:
            kind = node.type if isinstance(node, Token) else node.data
            return self._handlers[kind](self, node, scope)
        except ExpressionLimitError as error:
            raise self.build_error(node, *error.args) from None
        finally:
            self.depth -= 1

    def build_nesting_error(self, node: SyntaxNode) -> InvalidFileError:
        return self.build_error(node, "limit", NESTING_MESSAGE)


def get_present_children(node: SyntaxNode | None) -> list[SyntaxNode]:
    """The children that are present, of a node that may be absent."""
    return [] if node is None else [child for child in node.children if child is not None]


def check_each(check: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Check all items, even after one has failed, so that one run reports them all."""
    results = []
    failures: list[InvalidFileError] = []
    for item in items:
        try:
            results.append(check(item))
        except InvalidFileError as error:
            failures.append(error)
    if failures:
        raise InvalidFileError(found for error in failures for found in error.diagnostics)
    return results


def describe_kind(kind: str) -> str:
    return add_article(KIND_LABELS.get(kind, kind))


def add_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiouAEIO" else f"a {noun}"
