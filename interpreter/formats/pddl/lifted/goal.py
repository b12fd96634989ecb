"""The goal as a ground formula, which belongs to the problem and needs no static predicate."""

from __future__ import annotations

from doo.dsl.pddl.task import FALSE_FORMULA, TRUE_FORMULA, Formula, join_formulas
from doo.interpreter.formats.pddl.lifted.instance import iter_combinations
from doo.interpreter.formats.pddl.lifted.logic import assign_truths, get_literals
from doo.interpreter.formats.pddl.lifted.terms import (
    Apply,
    Binder,
    Read,
    Term,
    build_operation,
    split_term,
    substitute_terms,
    walk_term,
)
from doo.interpreter.formats.pddl.lifted.translator import FormulaTranslator


class GoalTranslator(FormulaTranslator):
    def translate_goal(self, term: Term) -> Formula:
        """If the goal leaves n squares for n anonymous objects, it requires those squares."""
        goal = self.translate_condition(term)
        for name, occupancy in self.resolver.occupancies.items():
            position = self.instance.domain.classes[name].position or ()
            squares = iter_combinations([sorted(self.instance.values[a]) for a in position])
            literals = get_literals(goal)
            atoms = [self.build_read_atom(Read(occupancy, square), None) for square in squares]
            allowed = [atom for atom in atoms if literals.get(atom) is not False]
            if len(allowed) == len(self.instance.objects[name]):
                truths = dict.fromkeys(atoms, False) | dict.fromkeys(allowed, True)
                goal = join_formulas("and", *allowed, assign_truths(goal, truths))  # type: ignore[arg-type]
        return goal

    def translate_existential(self, binder: Binder) -> Formula:
        conjuncts = split_term("and", binder.body)
        static = [conjunct for conjunct in conjuncts if self.instance.is_static(conjunct)]
        dynamic = build_operation("and", *(c for c in conjuncts if c not in static))
        columns = [self.instance.list_values(variable) for variable in binder.variables]
        rows = self.instance.tabulate_term(
            build_operation("and", *static), binder.variables, columns
        )
        instances = (
            substitute_terms(dynamic, dict(zip(binder.variables, row, strict=True)))
            for row, holds in rows
            if holds
        )
        return join_formulas("or", *map(self.translate_condition, instances))

    def translate_leaf(self, term: Term) -> Formula:
        """A disjunction over the values of the attributes that `term` reads."""
        reads = [
            read
            for read in dict.fromkeys(walk_term(term))
            if isinstance(read, Read)
            and read.attribute in self.instance.dynamic
            and all(map(self.instance.is_static, read.arguments))
        ]
        if not reads:
            return TRUE_FORMULA if self._evaluate_static(term) else FALSE_FORMULA
        if reads == [term]:
            return self._build_ground_atom(reads[0], None)
        match term:
            case Apply("==", (read, int(value))) if reads == [read]:
                return self._build_ground_atom(reads[0], value)
        columns = [self.instance.list_values(read) for read in reads]
        evaluate, options = self.instance.compile_term(term, reads), []
        for row in iter_combinations(columns):
            if (truth := evaluate(list(row))) != 0:
                rest = truth or substitute_terms(term, dict(zip(reads, row, strict=True)))
                atoms = map(self._build_ground_atom, reads, row)
                options.append(join_formulas("and", *atoms, self.translate_condition(rest)))
        return join_formulas("or", *options)

    def _evaluate_static(self, term: Term) -> int:
        return int(self.instance.compile_term(term, [])([]) or 0)

    def _build_ground_atom(self, read: Read, value: int | None) -> Formula:
        ground = Read(read.attribute, tuple(map(self._evaluate_static, read.arguments)))
        value_type = read.attribute.type
        operand = None if value is None else self.vocabulary.build_constant(value_type, value)
        return self.build_read_atom(ground, operand)
