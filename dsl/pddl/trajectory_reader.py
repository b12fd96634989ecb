"""Reads `(:trajectory (:state ...) (:action (name ...)) (:state ...) ...)` files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from doo.dsl.pddl.formula_reader import FormulaReader
from doo.dsl.pddl.parser import Node, PddlSource
from doo.dsl.pddl.problem_reader import group_facts, iter_fact_tokens, read_values
from doo.dsl.pddl.task import Fact, PddlDomain
from doo.dsl.syntax.diagnostics import SourceSpan


class PddlTrajectory(NamedTuple):
    objects: Mapping[str, str]  # the type of each; the domain's constants come first
    states: list[dict[str, list[tuple[str, ...]]]]  # the facts of each, by predicate
    values: Mapping[Fact, int]  # of the cost functions, which never change
    actions: list[tuple[Fact, SourceSpan]]  # one fewer than `states`


def read_trajectory(source: PddlSource, domain: PddlDomain) -> PddlTrajectory:
    """An object that `(:objects ...)` does not declare has the narrowest type that is required."""
    declarations, *trees = source.parse("trajectory").children
    state_nodes = [tree.children for tree in trees[::2]]
    steps = [tree.children for tree in trees[1::2]]
    reader = FormulaReader(source, domain)
    reader.declare_objects(declarations.children if declarations else [])
    states = [group_facts(nodes) for nodes in state_nodes]
    inference = _TypeInference(reader)
    facts = dict.fromkeys(
        (predicate, *row) for state in states for predicate, rows in state.items() for row in rows
    )

    def iter_located_facts() -> Iterator[list[Node]]:
        return (tokens for nodes in state_nodes for tokens in iter_fact_tokens(nodes))

    for fact in facts:
        if not inference.add_fact(fact, "predicate"):
            inference.raise_error(next(t for t in iter_located_facts() if tuple(t) == fact))
    for tokens in steps:
        if not inference.add_fact(tuple(map(str, tokens)), "action"):
            inference.raise_error(tokens, "action")
    for node in state_nodes[0]:
        if getattr(node, "data", "") == "value":  # `read_values` reports an invalid one
            inference.add_fact(tuple(map(str, node.children[1:-1])), "function")
    return PddlTrajectory(
        objects=reader.objects,
        states=states,
        values=read_values(reader, state_nodes[0]),
        actions=[(tuple(map(str, tokens)), source.get_span(tokens[0])) for tokens in steps],
    )


class _TypeInference:
    """Narrows the types in `reader.objects` to fit each fact and action."""

    def __init__(self, reader: FormulaReader) -> None:
        self.reader, self.domain = reader, reader.domain
        self.declared_names = set(reader.objects)

    def add_fact(self, fact: Fact, kind: str) -> bool:
        """Return False if `fact` is invalid, or contradicts the types so far."""
        signature = self.domain.get_signatures(kind).get(fact[0])
        if signature is None or len(signature.parameters) != len(fact) - 1:
            return False
        is_consistent = True
        for name, parameter in zip(fact[1:], signature.parameters, strict=True):
            required = self.domain.find_common_ancestor(parameter.types)
            current = self.reader.objects.setdefault(name, required)
            if self.domain.is_subtype(current, (required,)):
                continue
            if name not in self.declared_names and self.domain.is_subtype(required, (current,)):
                self.reader.objects[name] = required
            else:
                is_consistent = False
        return is_consistent

    def raise_error(self, tokens: list[Node], kind: str = "predicate") -> None:
        self.reader.read_atom(tokens, {}, kind)
        raise AssertionError(f"{tokens} is valid, and was rejected")
