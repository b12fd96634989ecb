"""A `PddlDomain` and a `PddlProblem` as PDDL text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from doo.dsl.pddl.task import (
    TOTAL_COST,
    TRUE_FORMULA,
    ActionSchema,
    Formula,
    Negation,
    PddlAtom,
    PddlDomain,
    PddlJunction,
    PddlProblem,
    Quantified,
    Signature,
    Variable,
    get_operands,
)

LINE_WIDTH = 100


def format_domain(domain: PddlDomain) -> str:
    functions = [f"{text} - number" for text in _format_signatures(domain.functions)]
    has_costs = ":action-costs" in domain.requirements
    sections = [
        _format_section(":requirements", sorted(domain.requirements)),
        _format_section(":types", _format_typed_names(domain.parents)),
        _format_section(":constants", _format_typed_names(domain.constants)),
        _format_section(":predicates", _format_signatures(domain.predicates)),
        _format_section(":functions", [f"({TOTAL_COST}) - number"] * has_costs + functions),
        *map(_format_action, domain.actions.values()),
    ]
    return "\n".join([f"(define (domain {domain.name})", *filter(None, sections), ")\n"])


def format_problem(problem: PddlProblem, domain: PddlDomain) -> str:
    objects = {name: t for name, t in problem.objects.items() if name not in domain.constants}
    facts = [format_list(name, *row) for name, rows in problem.facts.items() for row in rows]
    facts += [f"(= {format_list(*fact)} {value})" for fact, value in problem.values.items()]
    has_costs = ":action-costs" in domain.requirements
    goal = _wrap_words(map(format_formula, get_operands("and", problem.goal)), "  (:goal (and")
    sections = [
        f"  (:domain {domain.name})",
        _format_section(":objects", _format_typed_names(objects)) or "  (:objects)",
        _format_section(":init", facts + [f"(= ({TOTAL_COST}) 0)"] * has_costs) or "  (:init)",
        f"{goal}))",
        *[f"  (:metric minimize ({TOTAL_COST}))"] * has_costs,
    ]
    return "\n".join([f"(define (problem {problem.name})", *sections, ")\n"])


def format_list(*words: str) -> str:
    return f"({' '.join(words)})"


def format_formula(formula: Formula) -> str:
    match formula:
        case PddlAtom(predicate, arguments):
            return format_list(predicate, *arguments)
        case Negation(operand):
            return format_list("not", format_formula(operand))
        case PddlJunction(operator, operands):
            return format_list(operator, *map(format_formula, operands))
        case Quantified(quantifier, variables, body):
            return format_list(quantifier, _format_variables(variables), format_formula(body))


def _format_action(action: ActionSchema) -> str:
    effects = []
    for (variables, condition), group in groupby(
        action.effects, lambda effect: (effect.variables, effect.condition)
    ):
        literals = [format_formula(e.atom if e.is_add else Negation(e.atom)) for e in group]
        if not variables and condition == TRUE_FORMULA:
            effects += literals
            continue
        text = literals[0] if len(literals) == 1 else format_list("and", *literals)
        if condition != TRUE_FORMULA:
            text = format_list("when", format_formula(condition), text)
        effects.append(f"(forall {_format_variables(variables)} {text})" if variables else text)
    for cost in action.costs:
        amount = format_formula(cost) if isinstance(cost, PddlAtom) else cost
        effects.append(f"(increase ({TOTAL_COST}) {amount})")
    conjuncts = map(format_formula, get_operands("and", action.precondition))
    return (
        f"\n  (:action {action.name}\n"
        f"    :parameters {_format_variables(action.parameters)}\n"
        f"{_wrap_words(conjuncts, '    :precondition (and', 6)})\n"
        f"{_wrap_words(effects, '    :effect (and', 6)}))"
    )


def _format_variables(variables: Iterable[Variable]) -> str:
    return format_list(*(f"{name} - {types[0]}" for name, types in variables))


def _format_signatures(signatures: Mapping[str, Signature]) -> Iterator[str]:
    for name, (parameters, _) in signatures.items():
        yield f"({name} {_format_variables(parameters)[1:]}" if parameters else f"({name})"


def _format_typed_names(types: Mapping[str, str]) -> Iterator[str]:
    by_type: dict[str, list[str]] = {}
    for name, type_name in types.items():
        by_type.setdefault(type_name, []).append(name)
    for type_name, names in by_type.items():
        yield from (*names[:-1], f"{names[-1]} - {type_name}")


def _format_section(keyword: str, words: Iterable[str]) -> str:
    words = list(words)
    return f"{_wrap_words(words, f'  ({keyword}')})" if words else ""


def _wrap_words(words: Iterable[str], first_line: str, indent: int = 4) -> str:
    lines = [first_line]
    for word in words:
        if len(lines[-1]) + len(word) + 3 > LINE_WIDTH:
            lines.append(" " * indent + word)
        else:
            lines[-1] += f" {word}"
    return "\n".join(lines)
