"""Operators and formulas as the text of a PDDL domain and problem."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import prod

from doo.dsl.ir.domain import Domain, Objects, build_reward_effect
from doo.interpreter.formats.pddl.costs import CostedOperator, PddlCostModel
from doo.interpreter.formats.pddl.formulas import (
    ALWAYS,
    NEVER,
    PRESENT,
    Formula,
    Row,
    StateVariable,
    ValueTest,
    get_bit_indexes,
    get_conjuncts,
)
from doo.interpreter.formats.pddl.names import format_operator_name, make_slug, make_unique_slugs
from doo.interpreter.formats.pddl.predicate_grounding import GroundClass, SymbolicState

# Planners expand preconditions to DNF. Past this many terms, conjuncts become derived predicates.
MAX_INLINE_ALTERNATIVES = 64
CONSTANTS_PER_LINE = 6
FILE_HEADER = "; Written by doo."


def format_header(bonus: int, unit: int) -> str:
    bonus_text, unit_text = (build_reward_effect(amount).name for amount in (bonus, unit))
    return f"{FILE_HEADER}\n; A plan's total reward is {bonus_text} - {unit_text} * cost.\n"


class PddlWriter:
    def __init__(self, domain: Domain, symbolic_state: SymbolicState, objects: Objects) -> None:
        self.name = f"{make_slug(domain.name)}_domain"
        self.action_slugs = make_unique_slugs(action.name for action in domain.actions)
        self.atoms: dict[tuple[StateVariable, int], str] = {}
        self.predicates: dict[str, None] = {}
        self.constants: dict[str, None] = {}
        self.initial: list[str] = []
        self.derived: dict[Formula, str] = {}
        self.definitions: list[str] = []
        self.requirements = {":strips", ":action-costs"}
        self._alternative_counts: dict[Formula, int] = {}
        for name, class_slug in make_unique_slugs(domain.classes).items():
            self._name_atoms(symbolic_state.ground_classes[name], class_slug, objects[name])

    def format_files(
        self, cost_model: PddlCostModel, goal: Formula, problem_name: str
    ) -> tuple[str, str]:
        goal_text = self._format_condition(goal, 1)
        actions = list(self._format_actions(cost_model.operators))
        constants = list(self.constants)
        rows = (
            " ".join(constants[offset : offset + CONSTANTS_PER_LINE])
            for offset in range(0, len(constants), CONSTANTS_PER_LINE)
        )
        domain = [
            f"(define (domain {self.name})",
            f"  (:requirements {' '.join(sorted(self.requirements))})",
            *([_format_section(":constants", rows)] if constants else []),
            _format_section(":predicates", self.predicates or ["(never_true)"]),
            "  (:functions (total-cost) - number)",
            *self.definitions,
            *actions,
        ]
        problem = [
            FILE_HEADER,
            f"(define (problem {make_slug(problem_name)}_problem)",
            f"  (:domain {self.name})",
            _format_section(":init", [*self.initial, "(= (total-cost) 0)"]),
            f"  (:goal {goal_text})",
            "  (:metric minimize (total-cost))",
        ]
        return "\n".join([*domain, ")\n"]), "\n".join([*problem, ")\n"])

    def _name_atoms(
        self, ground_class: GroundClass, class_slug: str, initial_rows: Sequence[Row]
    ) -> None:
        """`(taxi_1_has x_3-y_4)` for one object, and `(some_box_has x_3-y_4)` for merged ones."""
        initial_row_set = set(initial_rows)
        columns = list(zip(*(candidate.row for candidate in ground_class.candidates), strict=True))
        attributes = ground_class.cls.attributes
        attribute_slugs = make_unique_slugs(attribute.name for attribute in attributes)
        varying_attributes = [
            (a.column, attribute_slugs[a.name], a.type, make_unique_slugs(a.type.members))
            for a, values in zip(attributes, columns, strict=False)
            if len(set(values)) > 1
        ]
        for candidate in ground_class.candidates:
            variable, value, row = candidate
            if candidate.guard is ALWAYS:
                continue
            merged = variable.index is None
            subject = f"{class_slug}_{(variable.index or 0) + 1}"
            predicate = f"some_{class_slug}_has" if merged else f"{subject}_has"
            texts = (
                (name, value_type.format_value(row[column]), slugs)
                for column, name, value_type, slugs in varying_attributes
            )
            constant = "-".join(f"{name}_{slugs.get(text, text)}" for name, text, slugs in texts)
            self.atoms[variable, value] = atom = f"({predicate} {constant})"
            self.predicates[f"({predicate} ?values)"] = self.constants[constant] = None
            if row in initial_row_set if merged else row == variable.rows[0]:
                self.initial.append(atom)

    def _format_actions(self, operators: Sequence[CostedOperator]) -> Iterator[str]:
        numbers: Counter[str] = Counter()
        for case, precondition, cost in operators:
            numbers[action := self.action_slugs[case.definition.name]] += 1
            effects: dict[Formula, list[str]] = {ALWAYS: []}
            for template, changes in ("(not {})", case.delete_effects), ("{}", case.add_effects):
                for (variable, value, _), condition in changes.items():
                    effects.setdefault(condition, []).append(
                        template.format(self.atoms[variable, value])
                    )
            unconditional = " ".join([*effects.pop(ALWAYS), f"(increase (total-cost) {cost})"])
            conditional = "".join(
                self._format_conditional_effect(condition, atoms)
                for condition, atoms in effects.items()
            )
            precondition_text = self._format_condition(precondition, MAX_INLINE_ALTERNATIVES)
            yield (
                f"  (:action {format_operator_name(action, numbers[action])}\n"
                "    :parameters ()\n"
                f"    :precondition {precondition_text}\n"
                f"    :effect (and {unconditional}{conditional}))"
            )

    def _format_conditional_effect(self, condition: Formula, atoms: Sequence[str]) -> str:
        # Planners negate these conditions, which takes exponential time if they have alternatives.
        self.requirements.add(":conditional-effects")
        effect = _format_junction("and", atoms)
        return f"\n      (when {self._format_condition(condition, 1)} {effect})"

    def _format_condition(self, formula: Formula, max_alternatives: int) -> str:
        if self._count_alternatives(formula) <= max_alternatives:
            return self._format_formula(formula)
        return _format_junction(
            "and", [self._format_as_atom(part) for part in get_conjuncts(formula)]
        )

    def _count_alternatives(self, formula: Formula) -> int:
        """The number of DNF terms, saturating at MAX_INLINE_ALTERNATIVES + 1."""
        if isinstance(formula, ValueTest):
            return formula.values.bit_count()
        if formula not in self._alternative_counts:
            counts = map(self._count_alternatives, formula.parts)
            total = prod(counts) if formula.is_conjunction else sum(counts)
            self._alternative_counts[formula] = min(total, MAX_INLINE_ALTERNATIVES + 1)
        return self._alternative_counts[formula]

    def _format_formula(self, formula: Formula) -> str:
        if formula is NEVER:
            self.predicates["(never_true)"] = None
            return "(never_true)"
        if not isinstance(formula, ValueTest):
            parts = [self._format_formula(part) for part in formula.parts]
            return (
                _format_junction("and", parts)
                if formula.is_conjunction
                else self._format_disjunction(parts)
            )
        variable, values = formula.variable, formula.values
        if variable.index is None and values != PRESENT:
            self.requirements.add(":negative-preconditions")
            return f"(not {self.atoms[variable, PRESENT]})"
        return self._format_disjunction(
            [self.atoms[variable, 1 << bit] for bit in get_bit_indexes(values)]
        )

    def _format_disjunction(self, parts: Sequence[str]) -> str:
        if len(parts) > 1:
            self.requirements.add(":disjunctive-preconditions")
        return _format_junction("or", parts)

    def _format_as_atom(self, formula: Formula) -> str:
        """A literal or a disjunction as one atom, using a derived predicate if necessary."""
        if self._count_alternatives(formula) == 1:
            return self._format_formula(formula)
        if formula not in self.derived:
            if isinstance(formula, ValueTest):
                body = self._format_formula(formula)
            else:
                body = self._format_disjunction(
                    [self._format_alternative(part) for part in formula.parts]
                )
            self.derived[formula] = atom = f"(derived_{len(self.derived) + 1})"
            self.predicates[atom] = None
            self.definitions.append(f"  (:derived {atom} {body})")
            self.requirements.add(":derived-predicates")
        return self.derived[formula]

    def _format_alternative(self, part: Formula) -> str:
        return (
            self._format_formula(part)
            if isinstance(part, ValueTest)
            else self._format_condition(part, 1)
        )


def _format_junction(operator: str, parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({' '.join([operator, *parts])})"


def _format_section(head: str, lines: Iterable[str]) -> str:
    return "\n    ".join([f"  ({head}", *lines]) + ")"
