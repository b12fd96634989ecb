"""From the text of a PDDL domain to a checked `PddlDomain`."""

from __future__ import annotations

from collections import defaultdict

from doo.dsl.pddl.formula_reader import FormulaReader, split_typed_list
from doo.dsl.pddl.parser import SUPPORTED_HINT, UNSUPPORTED_FEATURES, Node, PddlSource
from doo.dsl.pddl.task import (
    ROOT_TYPE,
    TOTAL_COST,
    ActionSchema,
    AtomEffect,
    PddlDomain,
    Signature,
    Variable,
)
from doo.dsl.support import limits
from doo.dsl.support.messages import format_suggestion

SUPPORTED_REQUIREMENTS = (
    ":strips",
    ":typing",
    ":equality",
    ":negative-preconditions",
    ":disjunctive-preconditions",
    ":existential-preconditions",
    ":universal-preconditions",
    ":quantified-preconditions",
    ":conditional-effects",
    ":adl",
    ":action-costs",
)


def read_domain(source: PddlSource) -> PddlDomain:
    """Raises InvalidFileError at the first error."""
    name, *trees = source.parse("domain").children
    sections = group_sections(trees)
    domain = PddlDomain(
        name=str(name),
        requirements=read_requirements(source, sections["requirements"]),
        parents=_read_type_hierarchy(source, [t for t in trees if t.data == "types"]),
        constants={},
        predicates={},
        functions={},
        actions={},
        span=source.get_span(name),
    )
    reader = FormulaReader(source, domain)
    for tree in trees:
        if tree.data == "constants":
            reader.declare_objects(tree.children)
    predicates = _read_signatures(reader, sections["predicates"])
    functions = _read_signatures(reader, sections["functions"])
    functions.pop(TOTAL_COST, None)
    reader.domain = domain._replace(predicates=predicates, functions=functions)
    actions: dict[str, ActionSchema] = {}
    for tree in trees:
        if tree.data == "action":
            if (name := tree.children[0]) in actions:
                raise source.build_error(name, "duplicate", f"the action {name} is declared twice")
            actions[str(name)] = _read_action(reader, tree)
    if not actions:
        raise source.build_error(domain.span, "unfinished", f"{domain.name} has no action")
    for signatures in predicates, functions:
        _widen_signatures(reader, signatures)
    return reader.domain._replace(constants=reader.objects, actions=actions)


def group_sections(trees: list[Node]) -> defaultdict[str, list[Node]]:
    """By rule name, the children of all sections of that kind."""
    sections: defaultdict[str, list[Node]] = defaultdict(list)
    for tree in trees:
        sections[str(tree.data)] += tree.children
    return sections


def read_requirements(source: PddlSource, tokens: list[Node]) -> frozenset[str]:
    for token in tokens:
        if token in UNSUPPORTED_FEATURES:
            raise source.build_unsupported_error(token, token)
        if token not in SUPPORTED_REQUIREMENTS:
            hint = format_suggestion(token, SUPPORTED_REQUIREMENTS) or SUPPORTED_HINT
            message = f"the requirement {token} is not supported"
            raise source.build_error(token, "unsupported", message, hint)
    return frozenset(map(str, tokens))


def _read_type_hierarchy(source: PddlSource, trees: list[Node]) -> dict[str, str]:
    """A type that occurs only as a parent is a child of ROOT_TYPE."""
    parents: dict[Node, str] = {}
    for name, tokens in (pair for tree in trees for pair in split_typed_list(tree.children)):
        for parent in tokens or [ROOT_TYPE]:
            if parent != ROOT_TYPE:
                parents.setdefault(parent, ROOT_TYPE)
            if parents.setdefault(name, ROOT_TYPE) == ROOT_TYPE:
                parents[name] = parent
            elif parent not in (ROOT_TYPE, parents[name]):
                raise source.build_unsupported_error(name, name, "types with two parents")
    if parents.get(ROOT_TYPE) == ROOT_TYPE:
        del parents[ROOT_TYPE]
    ordered: dict[str, str] = {}
    for name in parents:
        chain = [name]
        while chain[-1] in parents and len(chain) <= limits.NESTING:
            chain.append(parents[chain[-1]])
        if chain[-1] in parents:
            if len(set(chain)) < len(chain):
                raise source.build_error(name, "cycle", f"the supertypes of {name} form a cycle")
            raise source.build_error(name, "limit", f"{name} has over {limits.NESTING} supertypes")
        ordered |= {str(child): str(parents[child]) for child in reversed(chain[:-1])}
    return ordered


def _read_signatures(reader: FormulaReader, nodes: list[Node]) -> dict[str, Signature]:
    signatures: dict[str, Signature] = {}
    for node in nodes:
        if isinstance(node, str):  # the type of the preceding functions
            if node != "number":
                raise reader.source.build_unsupported_error(node, node, "object fluents")
            continue
        name, *typed_list = node.children
        if name in signatures:
            raise reader.source.build_error(name, "duplicate", f"{name} is declared twice")
        parameters = tuple(
            Variable(str(token), reader.read_types(types))
            for token, types in split_typed_list(typed_list)
        )
        signatures[str(name)] = Signature(parameters, reader.source.get_span(name))
    return signatures


def _read_action(reader: FormulaReader, tree: Node) -> ActionSchema:
    name, variables, precondition, effect = tree.children
    parameters, scope = reader.declare_variables(variables, {})
    condition = reader.read_condition(precondition, scope)
    parts = list(reader.read_effects(effect, scope))
    return ActionSchema(
        name=str(name),
        parameters=parameters,
        precondition=condition,
        effects=tuple(dict.fromkeys(part for part in parts if isinstance(part, AtomEffect))),
        costs=tuple(part for part in parts if not isinstance(part, AtomEffect)),
        span=reader.source.get_span(name),
    )


def _widen_signatures(reader: FormulaReader, signatures: dict[str, Signature]) -> None:
    """Give each parameter a type that includes every variable that the actions pass to it."""
    for name, signature in signatures.items():
        parameters = list(signature.parameters)
        for index, parameter in enumerate(parameters):
            if wider := reader.wider_types.get((name, index)):
                ancestor = reader.domain.find_common_ancestor((*parameter.types, *wider))
                parameters[index] = parameter._replace(types=(ancestor,))
        signatures[name] = signature._replace(parameters=tuple(parameters))
