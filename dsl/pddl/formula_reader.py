"""Resolves and checks the typed lists, conditions and effects of a PDDL syntax tree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal

from doo.dsl.pddl.parser import UNSUPPORTED_FEATURES, Node, PddlSource
from doo.dsl.pddl.task import (
    ROOT_TYPE,
    TOTAL_COST,
    TRUE_FORMULA,
    AtomEffect,
    Formula,
    Negation,
    PddlAtom,
    PddlDomain,
    Quantified,
    Variable,
    join_formulas,
)
from doo.dsl.support import limits
from doo.dsl.support.messages import format_count, format_suggestion
from doo.dsl.syntax.diagnostics import InvalidFileError

Scope = Mapping[str, Variable]  # by the name in the file; a shadowing variable is renamed


def split_typed_list(nodes: list[Node]) -> Iterator[tuple[Node, list[Node]]]:
    """Each name with its type tokens, of which an untyped name has none."""
    pending: list[Node] = []
    for node in nodes:
        if isinstance(node, str):
            pending.append(node)
        else:
            yield from ((name, node.children) for name in pending)
            pending = []
    yield from ((name, []) for name in pending)


class FormulaReader:
    def __init__(self, source: PddlSource, domain: PddlDomain) -> None:
        self.source, self.domain = source, domain
        self.objects = dict(domain.constants)
        # By predicate and index, the argument types that are wider than the declared type.
        self.wider_types: dict[tuple[str, int], list[str]] = {}

    def build_name_error(self, token: Node, kind: str, known: Iterator[str]) -> InvalidFileError:
        if token in UNSUPPORTED_FEATURES and kind == "predicate":
            return self.source.build_unsupported_error(token, token)
        hint = format_suggestion(token, known)
        return self.source.build_error(token, "unknown-name", f"there is no {kind} {token}", hint)

    def read_types(self, tokens: list[Node]) -> tuple[str, ...]:
        for token in tokens:
            if token != ROOT_TYPE and token not in self.domain.parents:
                raise self.build_name_error(token, "type", iter(self.domain.parents))
        return tuple(dict.fromkeys(map(str, tokens))) or (ROOT_TYPE,)

    def declare_objects(self, nodes: list[Node]) -> None:
        for name, tokens in split_typed_list(nodes):
            first, *others = self.read_types(tokens)
            if others:
                raise self.source.build_unsupported_error(name, "either", "objects of two types")
            if (previous := self.objects.setdefault(str(name), first)) != first:
                message = f"{name} is already declared with the type {previous}"
                raise self.source.build_error(name, "duplicate", message)

    def declare_variables(self, tree: Node, scope: Scope) -> tuple[tuple[Variable, ...], Scope]:
        declared: dict[str, Variable] = {}
        used_names = {variable.name for variable in scope.values()} | set(scope)
        for token, types in split_typed_list(tree.children if tree else []):
            if (name := str(token)) in declared:
                raise self.source.build_error(token, "duplicate", f"{name} is declared twice")
            while name in used_names:
                name += "_"
            used_names.add(name)
            declared[str(token)] = Variable(name, self.read_types(types))
        return tuple(declared.values()), {**scope, **declared}

    def read_condition(self, tree: Node, scope: Scope, depth: int = 0) -> Formula:
        if tree is None or tree.data == "empty":
            return TRUE_FORMULA
        if tree.data == "atom":
            return self.read_atom(tree.children, scope)
        keyword, *children = tree.children
        self._check_depth(keyword, depth)
        if tree.data == "quantified":
            variables, scope = self.declare_variables(children[0], scope)
            body = self.read_condition(children[1], scope, depth + len(variables) + 1)
            return Quantified(keyword.value, variables, body) if variables else body
        operands = [self.read_condition(child, scope, depth + 1) for child in children]
        if tree.data == "junction":
            return join_formulas(keyword.value, *operands)
        first = operands[0]
        negated = first.operand if isinstance(first, Negation) else Negation(first)
        return join_formulas("or", negated, *operands[1:])

    def read_effects(
        self, tree: Node, scope: Scope, context: AtomEffect | None = None, depth: int = 0
    ) -> Iterator[AtomEffect | Decimal | PddlAtom]:
        """The atom effects and cost terms. `context` has the enclosing `when` and `forall`."""
        if tree is None or tree.data == "empty":
            return
        keyword, *children = tree.children
        self._check_depth(keyword, depth)
        outer = context or AtomEffect(PddlAtom("", ()), True)
        if tree.data in ("atom", "negation"):
            atom = self.read_atom((tree if tree.data == "atom" else children[0]).children, scope)
            yield outer._replace(atom=atom, is_add=tree.data == "atom")
        elif tree.data == "junction":
            for child in children:
                yield from self.read_effects(child, scope, context, depth + 1)
        elif tree.data == "quantified":
            variables, scope = self.declare_variables(children[0], scope)
            inner = outer._replace(variables=outer.variables + variables)
            yield from self.read_effects(children[1], scope, inner, depth + 1)
        elif tree.data == "conditional":
            condition = self.read_condition(children[0], scope, depth + 1)
            inner = outer._replace(condition=join_formulas("and", outer.condition, condition))
            yield from self.read_effects(children[1], scope, inner, depth + 1)
        elif children[0].children != [TOTAL_COST]:
            raise self.source.build_unsupported_error(keyword, keyword, "numeric fluents")
        elif context:
            feature = "costs inside `when` or `forall`"
            raise self.source.build_unsupported_error(keyword, keyword, feature)
        elif isinstance(amount := children[1], str):
            yield self.read_cost(amount)
        else:
            yield self.read_atom(amount.children, scope, "function")

    def read_cost(self, token: Node) -> Decimal:
        if not 0 <= (cost := Decimal(token)) <= limits.PDDL_COST:
            message = f"a cost must be within 0..{limits.PDDL_COST:,}"
            raise self.source.build_error(token, "out-of-range", message)
        return cost

    def read_atom(self, tokens: list[Node], scope: Scope, kind: str = "predicate") -> PddlAtom:
        name, *terms = tokens
        parameters = () if name == "=" else self._get_parameters(name, len(terms), kind)
        arguments = [self._resolve_term(term, scope) for term in terms]
        for index, parameter in enumerate(parameters):
            self._check_argument(name, index, parameter.types, terms[index], arguments[index].types)
        return PddlAtom(str(name), tuple(argument.name for argument in arguments))

    def _get_parameters(self, name: Node, argument_count: int, kind: str) -> tuple[Variable, ...]:
        signatures = self.domain.get_signatures(kind)
        if name not in signatures:
            raise self.build_name_error(name, kind, iter(signatures))
        if (count := len(signatures[name].parameters)) != argument_count:
            message = f"{name} takes {format_count(count, 'argument')}, not {argument_count}"
            raise self.source.build_error(name, "wrong-arguments", message)
        return signatures[name].parameters

    def _resolve_term(self, term: Node, scope: Scope) -> Variable:
        if term in scope:
            return scope[term]
        if term in self.objects:
            return Variable(str(term), (self.objects[term],))
        kind = "variable" if term.startswith("?") else "object"
        raise self.build_name_error(term, kind, iter([*scope, *self.objects]))

    def _check_argument(
        self, name: str, index: int, expected: tuple[str, ...], term: Node, actual: tuple[str, ...]
    ) -> None:
        """A variable may have a supertype of the declared type, as in many published domains."""
        if all(self.domain.is_subtype(type_name, expected) for type_name in actual):
            return
        if term.startswith("?") and (
            any(self.domain.is_subtype(type_name, actual) for type_name in expected)
            or any(self.domain.is_subtype(type_name, expected) for type_name in actual)
        ):
            self.wider_types.setdefault((str(name), index), []).extend(actual)
            return
        message = (
            f"argument {index + 1} of {name} has the type {' or '.join(expected)}, "
            f"but {term} has the type {' or '.join(actual)}"
        )
        raise self.source.build_error(term, "wrong-type", message)

    def _check_depth(self, token: Node, depth: int) -> None:
        if depth > limits.NESTING:
            message = f"a formula has at most {limits.NESTING} levels"
            raise self.source.build_error(token, "limit", message)
