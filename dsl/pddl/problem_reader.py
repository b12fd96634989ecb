"""From the text of a PDDL problem to a checked `PddlProblem`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

import lark

from doo.dsl.pddl.domain_reader import group_sections, read_requirements
from doo.dsl.pddl.formula_reader import FormulaReader
from doo.dsl.pddl.parser import Node, PddlSource
from doo.dsl.pddl.task import TOTAL_COST, Fact, PddlDomain, PddlProblem, join_formulas


def read_problem(source: PddlSource, domain: PddlDomain) -> PddlProblem:
    """Raises InvalidFileError at the first error. `(:domain NAME)` is not compared."""
    name, *trees = source.parse("problem").children
    sections = group_sections(trees)
    read_requirements(source, sections["requirements"])
    reader = FormulaReader(source, domain)
    for tree in trees:
        if tree.data == "objects":
            reader.declare_objects(tree.children)
    if not sections["goal"]:
        raise source.build_error(name, "bad-problem", f"the problem {name} has no `(:goal ...)`")
    for token, expected in zip(sections["metric"], ("minimize", TOTAL_COST), strict=False):
        if token not in (expected, "total-time"):
            feature = "metrics other than `minimize (total-cost)`"
            raise source.build_unsupported_error(token, token, feature)
    return PddlProblem(
        name=str(name),
        objects=reader.objects,
        facts=read_facts(reader, sections["init"]),
        values=read_values(reader, sections["init"]),
        goal=join_formulas("and", *(reader.read_condition(t, {}) for t in sections["goal"])),
        span=source.get_span(name),
    )


def split_facts(nodes: Iterable[Node]) -> Iterator[list[str]]:
    """The words of each positive fact, unchecked and without positions."""
    for node in nodes:
        if isinstance(node, str):
            yield from map(str.split, node.replace("(", "").split(")")[:-1])
        elif node.data == "fact":
            yield list(map(str, node.children))


def iter_fact_tokens(nodes: Iterable[Node]) -> Iterator[list[Node]]:
    """Like `split_facts`, with positions, and much slower."""
    for node in nodes:
        if isinstance(node, lark.Token):
            for fact in re.finditer(r"[^()]+(?=\))", node):
                offset = (node.start_pos or 0) + fact.start()
                words = re.finditer(r"\S+", fact[0])
                yield [lark.Token("NAME", word[0], offset + word.start()) for word in words]
        elif node.data == "fact":
            yield node.children


def group_facts(nodes: Iterable[Node]) -> dict[str, list[tuple[str, ...]]]:
    groups: dict[str, dict[tuple[str, ...], None]] = {}
    for predicate, *arguments in split_facts(nodes):
        groups.setdefault(predicate, {})[tuple(arguments)] = None
    return {predicate: list(rows) for predicate, rows in groups.items()}


def read_facts(reader: FormulaReader, nodes: list[Node]) -> dict[str, list[tuple[str, ...]]]:
    facts = group_facts(nodes)
    if not all(_is_well_typed(reader, *group) for group in facts.items()):
        for tokens in iter_fact_tokens(nodes):
            reader.read_atom(tokens, {})  # raises at the first invalid fact
    return facts


def _is_well_typed(reader: FormulaReader, predicate: str, rows: list[tuple[str, ...]]) -> bool:
    signature = reader.domain.predicates.get(predicate)
    if signature is None or set(map(len, rows)) != {len(signature.parameters)}:
        return False
    return all(
        type_name is not None and reader.domain.is_subtype(type_name, parameter.types)
        for parameter, column in zip(signature.parameters, zip(*rows, strict=True), strict=True)
        for type_name in set(map(reader.objects.get, column))
    )


def read_values(reader: FormulaReader, nodes: list[Node]) -> Mapping[Fact, int]:
    values: dict[Fact, int] = {}
    for node in nodes:
        if not isinstance(node, str) and node.data == "value" and node.children[1] != TOTAL_COST:
            _, *tokens, number = node.children
            function, arguments = reader.read_atom(tokens, {}, "function")
            if (cost := reader.read_cost(number)) % 1:
                message = "the value of a cost function must be an integer"
                raise reader.source.build_error(number, "wrong-type", message)
            if (previous := values.setdefault((function, *arguments), int(cost))) != cost:
                message = f"({' '.join(tokens)}) already has the value {previous}"
                raise reader.source.build_error(number, "duplicate", message)
    return values
