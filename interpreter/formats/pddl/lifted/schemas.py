"""Each action as PDDL action schemas: one for each cost and, where that gives STRIPS, each case."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from doo.dsl.ir.domain import INT, Action
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.pddl.task import (
    FALSE_FORMULA,
    TRUE_FORMULA,
    AtomEffect,
    Formula,
    PddlAtom,
    Variable,
    join_formulas,
)
from doo.interpreter.formats.pddl.lifted.logic import (
    Case,
    get_literals,
    is_possibly_satisfiable,
    iter_cases,
    simplify_case,
)
from doo.interpreter.formats.pddl.lifted.resolver import (
    QUANTIFIER_DEPTH,
    RULE_DEPTH,
    Assignment,
    NotAnonymousError,
    get_parameter_symbol,
)
from doo.interpreter.formats.pddl.lifted.rewards import Reward, RewardTranslator
from doo.interpreter.formats.pddl.lifted.terms import (
    Read,
    Term,
    build_existential,
    build_operation,
    negate_term,
    split_term,
)
from doo.interpreter.formats.pddl.lifted.translator import FormulaTranslator
from doo.interpreter.formats.pddl.lifted.value_sets import MAX_NARROW_VALUES
from doo.interpreter.formats.pddl.lifted.vocabulary import PddlOperand

MAX_CASE_COUNT = 64  # of one action and cost; with more, its effects stay conditional


class Operator(NamedTuple):
    action: Action
    parameters: tuple[Variable, ...]  # those of `action` first
    precondition: Formula
    effects: tuple[AtomEffect, ...]
    reward: Reward  # without the bonus for reaching the goal
    factor_inputs: dict[Term, PddlOperand]


class SchemaBuilder:
    def __init__(self, translator: FormulaTranslator, rewards: RewardTranslator) -> None:
        self.translator, self.resolver, self.rewards = translator, translator.resolver, rewards

    def build_operators(self, action: Action) -> Iterator[Operator]:
        translator = self.translator
        translator.scopes = {}
        is_imported = isinstance(self.resolver.domain, ImportedDomain)  # it keeps its form
        parameters = [translator.declare_symbol(get_parameter_symbol(p)) for p in action.parameters]
        assignments = list(self.resolver.resolve_assignments(action))
        precondition = translator.translate_condition(self._build_precondition(action, assignments))
        effects = [e for a in assignments for e in self._translate_assignment(a, precondition)]
        for reward, guard in self.rewards.iter_rewards(action, assignments, precondition, effects):
            inputs = translator.instance.find_inputs(reward.factor)
            operands: dict[Term, PddlOperand] = {i: translator.bind_term(i, INT) for i in inputs}
            cost_atom = PddlAtom("", tuple(operand.name for operand in operands.values()))
            for case in [(guard, effects)] if is_imported else _split_cases(guard, effects):
                defined, final_guard, final_effects = translator.close_scope(0, *case, cost_atom)
                final_guard, final_effects = simplify_case(final_guard, final_effects)
                final_effects = _drop_redundant_effects(final_guard, final_effects)
                if final_effects and final_guard != FALSE_FORMULA:
                    variables = (*parameters, *defined)
                    yield Operator(
                        action, variables, final_guard, (*final_effects,), reward, operands
                    )

    def _build_precondition(self, action: Action, assignments: list[Assignment]) -> Term:
        """No step follows a terminal state, has an unknown effect, or leaves a range."""
        resolver, domain = self.resolver, self.resolver.domain
        forbidden = [resolver.resolve_predicate(domain.terminal, {}, QUANTIFIER_DEPTH)]
        for attribute, condition, _ in action.unknown_cases:
            if attribute:
                cls = domain.classes[attribute.class_name]
                subject, variables, guard = resolver.declare_subject(cls, RULE_DEPTH)
                body = resolver.resolve_condition(condition, {0: subject})
                forbidden.append(build_existential(variables, build_operation("and", guard, body)))
        for target, value, term, variables in assignments:
            value_type = target.attribute.type
            if value is not None:
                if value_type.kind != "int" or not value_type.is_bounded:
                    continue
                is_outside = build_operation(
                    "or",
                    build_operation("<", value, value_type.low),
                    build_operation(">", value, value_type.high),
                )
                term = build_operation("and", term, self._prune_impossible(is_outside))
            for variable in reversed(variables):
                term = build_existential((variable,), term)
            forbidden.append(term)
        required = resolver.resolve_condition(action.precondition, {})
        return build_operation("and", required, *map(negate_term, forbidden))

    def _prune_impossible(self, disjunction: Term) -> Term:
        """Drop the options that no value of a narrow type satisfies."""
        instance, options = self.translator.instance, []
        for option in split_term("or", disjunction):
            inputs = instance.find_inputs(option)
            if len(inputs) == 1 and isinstance(read := inputs[0], Read):
                low, high = read.attribute.type.low, read.attribute.type.high
                if high - low < MAX_NARROW_VALUES and read.attribute.type.kind != "object":
                    results = instance.tabulate_term(option, inputs, [range(low, high + 1)])
                    option = option if any(value for _, value in results) else 0
            options.append(option)
        return build_operation("or", *options)

    def _translate_assignment(
        self, assignment: Assignment, precondition: Formula
    ) -> Iterator[AtomEffect]:
        translator = self.translator
        target, value, condition, symbols = assignment
        if value is None:
            return
        attribute = target.attribute
        if attribute.type.kind == "bool":
            cases: list[tuple[Term, Term]] = [(value, 1), (negate_term(value), 0)]
        else:
            cases = list(translator.split_booleans(value))
        for test, result in cases:
            translator.scopes[RULE_DEPTH] = {}
            if (term := build_operation("and", condition, test)) == 0:
                continue
            guard = translator.translate_condition(term)
            if attribute.type.kind == "bool":
                effects = [AtomEffect(translator.build_read_atom(target, None), bool(result))]
            else:
                operands = (translator.bind_term(t, attribute.type) for t in (target, result))
                old, new = (translator.build_read_atom(target, operand) for operand in operands)
                effects = [AtomEffect(old, False), AtomEffect(new, True)]
            is_arrival = attribute in self.resolver.occupancies.values() and result
            collision = join_formulas("and", precondition, guard, effects[0].atom)
            if is_arrival and is_possibly_satisfiable(collision):
                raise NotAnonymousError(attribute.class_name)
            defined, guard, effects = translator.close_scope(RULE_DEPTH, guard, effects)
            variables = (*map(translator.declare_symbol, symbols), *defined)
            yield from (e._replace(condition=guard, variables=variables) for e in effects)


def _split_cases(precondition: Formula, effects: list[AtomEffect]) -> list[Case]:
    case = simplify_case(precondition, effects)
    if any(effect.variables for effect in case[1]):
        return [case]
    cases = list(islice(iter_cases(*case), MAX_CASE_COUNT + 1))
    return cases if len(cases) <= MAX_CASE_COUNT else [case]


def _drop_redundant_effects(precondition: Formula, effects: list[AtomEffect]) -> list[AtomEffect]:
    """Drop a delete that an add overrides, and an add that can change nothing."""
    added = {
        e.atom for e in effects if e.is_add and e.condition == TRUE_FORMULA and not e.variables
    }
    effects = [e for e in dict.fromkeys(effects) if e.is_add or e.atom not in added]
    deleted_predicates = {effect.atom.predicate for effect in effects if not effect.is_add}
    truths = get_literals(precondition)
    return [e for e in effects if e.atom.predicate in deleted_predicates or not truths.get(e.atom)]
