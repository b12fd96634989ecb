"""Translates a PDDL domain and its problems to `.doo` text, which the ordinary checker loads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from doo.dsl.ir.relational import NONE_NAME
from doo.dsl.pddl.task import (
    ROOT_TYPE,
    TRUE_FORMULA,
    ActionSchema,
    AtomEffect,
    Formula,
    Negation,
    PddlAtom,
    PddlDomain,
    PddlJunction,
    PddlProblem,
    Quantified,
    Variable,
    get_operands,
)
from doo.dsl.semantics.declarations import RESERVED
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import SourceSpan

LINE_WIDTH = 100
BUILT_IN_NAMES = ("Rel", "Flip", "Turn", "Set", "Keep", "Unknown")
# Words that begin a statement or an expression somewhere, and so are not used as value names.
AVOIDED_WORDS = frozenset(
    " ".join([*RESERVED.values(), "requires size at on in of unknown anywhere"]).split()
)


class IdentifierAllocator:
    """Allocates distinct `.doo` identifiers."""

    def __init__(self, used_names: Iterable[str]) -> None:
        self.used_names = set(used_names)

    def allocate_name(self, name: str, collision_suffix: str = "_") -> str:
        name = name if name[:1].isalpha() else f"_{name}"
        if name in self.used_names:
            name += collision_suffix
        while name in self.used_names:
            name += "_"
        self.used_names.add(name)
        return name

    def allocate_camel_case(self, name: str, collision_suffix: str = "_") -> str:
        words = re.split(r"[^a-z0-9]+", name)
        return self.allocate_name("".join(map(str.capitalize, words)), collision_suffix)

    def allocate_snake_case(self, name: str) -> str:
        return self.allocate_name(re.sub(r"\W", "_", name.lstrip("?")))


class Translation:
    """The `.doo` text of a PDDL domain, and the `.doo` name for each PDDL name."""

    def __init__(self, task: PddlDomain) -> None:
        self.task = task
        self.has_rules = any(action.effects for action in task.actions.values())
        table = IdentifierAllocator([*BUILT_IN_NAMES, *AVOIDED_WORDS])
        self.classes = {t: table.allocate_camel_case(t) for t in (ROOT_TYPE, *task.parents)}
        self.relations = {p: table.allocate_camel_case(p, "Holds") for p in task.predicates}
        self.functions = {f: table.allocate_camel_case(f, "Cost") for f in task.functions}
        # An action is inapplicable where its cost is undefined, so each function has a relation
        # that holds where it is defined.
        self.function_domains = {f: table.allocate_camel_case(f"has-{f}") for f in task.functions}
        self.actions = {a: table.allocate_camel_case(a, "Action") for a in task.actions}
        self.constants = {c: table.allocate_snake_case(c) for c in task.constants}
        self._global_names = table.used_names
        self._pddl_constants = {doo_name: name for name, doo_name in self.constants.items()}
        lines = list(self._iter_domain_lines())
        self.text = "".join(f"{line}\n" for line, _ in lines)
        self.line_spans = [span for _, span in lines]  # the PDDL source of each line of `text`

    def get_class_name(self, variable: Variable) -> str:
        return self.classes[self.task.find_common_ancestor(variable.types)]

    def encode_object_name(self, name: str) -> str:
        """The name in a state: a constant's `.doo` name, or else the PDDL name if it is free."""
        is_taken = name in self._pddl_constants or name == NONE_NAME
        return self.constants.get(name) or name + "'" * is_taken

    def decode_object_name(self, name: str) -> str:
        return self._pddl_constants.get(name) or name.removesuffix("'")

    def format_problems(self, problems: Iterable[PddlProblem]) -> str:
        table = IdentifierAllocator(self._global_names)
        return "".join(
            f"\ntest {table.allocate_snake_case(problem.name)} {{\n"
            + "".join(f"  {line}\n" for line in self._iter_problem_lines(problem))
            + "}\n"
            for problem in problems
        )

    def _iter_domain_lines(self) -> Iterator[tuple[str, SourceSpan]]:
        task = self.task
        lines = [f"domain {IdentifierAllocator(AVOIDED_WORDS).allocate_snake_case(task.name)}", ""]
        lines.append(f"class {self.classes[ROOT_TYPE]} {{}}")
        lines += [
            f"class {self.classes[t]}: {self.classes[p]} {{}}" for t, p in task.parents.items()
        ]
        lines += [""] * bool(task.constants)
        lines += [
            f"const {self.constants[c]}: {self.classes[t]}" for c, t in task.constants.items()
        ]
        yield from ((line, task.span) for line in [*lines, ""])
        for name, (parameters, span) in task.predicates.items():
            yield f"relation {self.relations[name]}{self._declare_parameters(parameters)[0]}", span
        for name, (parameters, span) in task.functions.items():
            text, _ = self._declare_parameters(parameters)
            yield f"relation {self.functions[name]}{text}: 0..{limits.PDDL_COST}", span
            yield f"relation {self.function_domains[name]}{text}", span
        for index, action in enumerate(task.actions.values()):
            lines = [""] * (self.has_rules or index == 0) + list(self._iter_action_lines(action))
            yield from ((line, action.span) for line in lines)
        if any(action.costs for action in task.actions.values()):
            yield from (("", task.span), ("reward {", task.span))
            yield from ((self._format_cost(a), a.span) for a in task.actions.values() if a.costs)
            yield "}", task.span
        elif not self.has_rules:
            yield from (("", task.span), ("reward { -1 }", task.span))

    def _declare_parameters(self, parameters: Iterable[Variable]) -> tuple[str, _FormulaPrinter]:
        printer = _FormulaPrinter(self, IdentifierAllocator(self._global_names), self.constants)
        text = ", ".join(map(printer.declare_variable, parameters))
        return text and f"({text})", printer

    def _iter_action_lines(self, action: ActionSchema) -> Iterator[str]:
        parameters, printer = self._declare_parameters(action.parameters)
        if not self.has_rules:
            yield f"action {self.actions[action.name]}{parameters}"
            return
        yield f"action {self.actions[action.name]}{parameters} {{"
        conjuncts = printer.format_conjuncts(action.precondition, action.parameters)
        for cost in action.costs:
            if isinstance(cost, PddlAtom):
                conjuncts.append(printer.format_atom(cost, self.function_domains))
        yield from _wrap_items("  requires ", conjuncts, " and ")
        # The first matching rule wins, and in PDDL an add wins over a delete.
        for is_add in True, False:
            effects = [effect for effect in action.effects if effect.is_add == is_add]
            assignment = f" <- Set({str(is_add).lower()})"
            simple = [e for e in effects if e.condition == TRUE_FORMULA and not e.variables]
            targets = [printer.format_atom(effect.atom, self.relations) for effect in simple]
            yield from _wrap_items("  ", targets, ", ", assignment)
            yield from (printer.format_rule(e, assignment) for e in effects if e not in simple)
        yield "}"

    def _format_cost(self, action: ActionSchema) -> str:
        _, printer = self._declare_parameters(action.parameters)
        terms = [
            f"{cost:f}" if isinstance(cost, Decimal) else printer.format_atom(cost, self.functions)
            for cost in action.costs
        ]
        amount = "0" if terms == ["0"] else f"-{' - '.join(terms)}"
        return f"  {amount} on {self.actions[action.name]}"

    def _iter_problem_lines(self, problem: PddlProblem) -> Iterator[str]:
        table, names = IdentifierAllocator(self._global_names), dict(self.constants)
        by_type: dict[str, list[str]] = {}
        for name, type_name in problem.objects.items():
            if name not in names:
                names[name] = table.allocate_snake_case(name)
                by_type.setdefault(type_name, []).append(names[name])
        printer = _FormulaPrinter(self, table, names)
        for type_name, members in by_type.items():
            yield from _wrap_items("", members, ", ", f": {self.classes[type_name]}")
        for predicate, rows in problem.facts.items():
            facts = [printer.format_atom(PddlAtom(predicate, row), self.relations) for row in rows]
            yield from _wrap_items("", facts, ", ")
        for (function, *arguments), value in problem.values.items():
            atom = PddlAtom(function, tuple(arguments))
            defined = printer.format_atom(atom, self.function_domains)
            yield f"{printer.format_atom(atom, self.functions)} = {value}; {defined}"
        yield from _wrap_items("goal ", printer.format_conjuncts(problem.goal) or ["true"], " and ")


class _FormulaPrinter:
    def __init__(
        self, translation: Translation, table: IdentifierAllocator, names: Mapping[str, str]
    ):
        self.translation, self.table, self.names = translation, table, dict(names)

    def create_scope(self) -> _FormulaPrinter:
        return _FormulaPrinter(
            self.translation, IdentifierAllocator(self.table.used_names), self.names
        )

    def declare_variable(self, variable: Variable) -> str:
        self.names[variable.name] = name = self.table.allocate_snake_case(variable.name)
        return f"{name}: {self.translation.get_class_name(variable)}"

    def format_atom(self, atom: PddlAtom, relations: Mapping[str, str]) -> str:
        arguments = ", ".join(self.names[argument] for argument in atom.arguments)
        return relations[atom.predicate] + (arguments and f"({arguments})")

    def format_rule(self, effect: AtomEffect, assignment: str) -> str:
        scope = self.create_scope()
        variables = ", ".join(map(scope.declare_variable, effect.variables))
        condition = " and ".join(scope.format_conjuncts(effect.condition, effect.variables))
        target = scope.format_atom(effect.atom, self.translation.relations)
        clauses = (condition and f" if {condition}") + (variables and f" for {variables}")
        return f"  {target}{assignment}{clauses}"

    def format_conjuncts(self, formula: Formula, variables: Iterable[Variable] = ()) -> list[str]:
        """The operands of a conjunction, after a class test for each `either` variable."""
        tests = [self._format_class_test(v) for v in variables if len(v.types) > 1]
        return tests + [self._format_operand(part, "and") for part in get_operands("and", formula)]

    def _format_class_test(self, variable: Variable) -> str:
        member, name = self.table.allocate_name("member"), self.names[variable.name]
        classes = (self.translation.classes[type_name] for type_name in variable.types)
        tests = (f"(exists {member}: {cls} where {member} == {name})" for cls in classes)
        return f"({' or '.join(tests)})"

    def _format_operand(self, formula: Formula, operator: str) -> str:
        """`formula`, in parentheses where `operator` would bind more tightly."""
        match formula:
            case PddlAtom("=", (left, right)):
                return f"{self.names[left]} == {self.names[right]}"
            case Negation(PddlAtom("=", (left, right))):
                return f"{self.names[left]} != {self.names[right]}"
            case PddlAtom():
                return self.format_atom(formula, self.translation.relations)
            case Negation(operand):
                return f"not {self._format_operand(operand, 'not')}"
            case PddlJunction(inner, ()):
                return "true" if inner == "and" else "false"
            case PddlJunction(inner, operands):
                text = f" {inner} ".join(self._format_operand(part, inner) for part in operands)
                return text if operator == "or" else f"({text})"
        assert isinstance(formula, Quantified)
        return f"({self.create_scope()._format_quantified(formula)})"

    def _format_quantified(self, formula: Quantified) -> str:
        text = ""
        for variable in formula.variables:
            text += f"{formula.quantifier} {self.declare_variable(variable)} "
            test = self._format_class_test(variable) if len(variable.types) > 1 else ""
            if formula.quantifier == "forall":
                text += f"where {test} holds " if test else "holds "
            else:
                text += f"where {test} and " if test else "where "
        return text + (" and ".join(self.format_conjuncts(formula.body)) or "true")


def _wrap_items(prefix: str, items: list[str], separator: str, suffix: str = "") -> Iterator[str]:
    """Statements of the form `prefix items suffix`, as many as LINE_WIDTH requires."""
    width, line = LINE_WIDTH - len(prefix) - len(suffix) - 2, ""
    for item in items:
        if line and len(line) + len(separator) + len(item) > width:
            yield prefix + line + suffix
            line = ""
        line += separator + item if line else item
    if line:
        yield prefix + line + suffix
