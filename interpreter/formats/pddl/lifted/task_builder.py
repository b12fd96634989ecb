"""Assembles the lifted PDDL domain and problem."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from math import gcd
from typing import NamedTuple

from doo.dsl.ir.domain import REWARD_UNIT, Action, Domain, Objects, build_reward_effect
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.pddl.task import (
    FALSE_FORMULA,
    TRUE_FORMULA,
    ActionSchema,
    Fact,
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
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.formats.pddl.grounding import AttributeValues
from doo.interpreter.formats.pddl.lifted.goal import GoalTranslator
from doo.interpreter.formats.pddl.lifted.instance import Instance
from doo.interpreter.formats.pddl.lifted.logic import map_leaves
from doo.interpreter.formats.pddl.lifted.resolver import (
    QUANTIFIER_DEPTH,
    NotAnonymousError,
    TermResolver,
)
from doo.interpreter.formats.pddl.lifted.rewards import RewardTranslator, VaryingBonusError
from doo.interpreter.formats.pddl.lifted.schemas import Operator, SchemaBuilder
from doo.interpreter.formats.pddl.lifted.strips import compile_to_strips, find_requirements
from doo.interpreter.formats.pddl.lifted.translator import FormulaTranslator
from doo.interpreter.formats.pddl.lifted.value_sets import extend_value_sets
from doo.interpreter.formats.pddl.lifted.vocabulary import Extension, Vocabulary
from doo.interpreter.formats.pddl.names import format_operator_name, make_action_names, make_slug
from doo.interpreter.formats.pddl.predicate_grounding import InexpressibleError

NO_SPAN = SourceSpan("", 1, 1)


class LiftedTask(NamedTuple):
    """A plan's total reward is `bonus - unit * cost`, in REWARD_UNITs."""

    domain: PddlDomain
    problem: PddlProblem
    bonus: int
    unit: int


def build_lifted_task(
    domain: Domain,
    objects: Objects,
    name: str,
    actions: Sequence[Action],
    known_values: AttributeValues,
) -> LiftedTask:
    """`actions` replace those of `domain`. Raises InexpressibleError."""
    instance = Instance(domain, objects, actions)
    extend_value_sets(instance, actions, known_values)
    anonymous_classes = [
        cls.name
        for cls in domain.classes.values()
        if not domain.is_relational
        and cls.position
        and len(cls.attributes) == 2
        and not any(attribute.type.is_bounded for attribute in cls.attributes)
        and not instance.dynamic.isdisjoint(cls.attributes)
        and 1 < len(objects[cls.name]) == len(instance.get_squares(cls.name))
    ]
    bonus = None
    while True:
        try:
            builder = _TaskBuilder(TermResolver(instance, anonymous_classes))
            return builder.build_task(name, actions, bonus)
        except VaryingBonusError:
            if domain.is_relational:
                raise
            bonus = max(0, *(reward.amount for action in actions for reward in action.rewards))
        except NotAnonymousError as error:
            anonymous_classes.remove(error.class_name)


class _TaskBuilder:
    def __init__(self, resolver: TermResolver) -> None:
        self.resolver, self.instance = resolver, resolver.instance
        singleton_ids = (symbol.object_id for symbol in resolver.singletons.values())
        self.vocabulary = Vocabulary(self.instance, singleton_ids)
        self.values: dict[Fact, int] = {}
        # By predicate or function, the types of the terms at each of its argument positions.
        self.argument_types: dict[str, list[set[str]]] = {}
        self.mentioned_objects: dict[str, None] = {}

    def build_task(self, name: str, actions: Sequence[Action], bonus: int | None) -> LiftedTask:
        resolver, vocabulary, domain = self.resolver, self.vocabulary, self.instance.domain
        goal_term = resolver.resolve_predicate(domain.goal, {}, QUANTIFIER_DEPTH)
        translator = FormulaTranslator(resolver, vocabulary)
        builder = SchemaBuilder(translator, RewardTranslator(translator, goal_term, bonus))
        operators = [operator for a in actions for operator in builder.build_operators(a)]
        goal = GoalTranslator(resolver, vocabulary).translate_goal(goal_term)
        is_solved = map_leaves(goal, self._get_initial_truth) == TRUE_FORMULA
        if goal == FALSE_FORMULA:
            goal = vocabulary.build_atom(vocabulary.get_name("never", "never true"), [])
        if not isinstance(domain, ImportedDomain):
            operators, goal = compile_to_strips(operators, goal, vocabulary)
        unit = gcd(REWARD_UNIT, *(operator.reward.amount for operator in operators))
        schemas = self._build_schemas(operators, unit)
        requirements = {":strips", ":typing", *find_requirements(operators, goal)}
        if any(schema.costs for schema in schemas):
            requirements.add(":action-costs")
        task, facts = self._declare_symbols(schemas, goal, frozenset(requirements))
        problem_name = vocabulary.get_name("problem", f"{name.replace('-', ' ')} problem")
        problem = PddlProblem(
            problem_name, vocabulary.object_types, facts, self.values, goal, NO_SPAN
        )
        return LiftedTask(task, problem, 0 if is_solved else builder.rewards.bonus or 0, unit)

    def _get_initial_truth(self, leaf: Formula) -> Formula:
        assert isinstance(leaf, PddlAtom)
        holds = leaf.arguments in self.vocabulary.extensions[leaf.predicate].facts
        return TRUE_FORMULA if holds else FALSE_FORMULA

    def _build_schemas(self, operators: Sequence[Operator], unit: int) -> list[ActionSchema]:
        """An imported action keeps its name if it has one operator. Unit costs are omitted."""
        domain = self.instance.domain
        action_names = make_action_names(domain)
        totals, numbers = Counter(o.action.name for o in operators), Counter[str]()
        has_costs = any(operator.reward != (-unit, 1) for operator in operators)
        schemas = []
        for operator in operators:
            name = action_names[action := operator.action.name]
            numbers[action] += 1
            if totals[action] > 1 or not isinstance(domain, ImportedDomain):
                name = format_operator_name(name, numbers[action])
                while name in action_names.values():
                    name = format_operator_name(name, numbers[action])
            costs = (self._build_cost(operator, unit),) if has_costs else ()
            schemas.append(ActionSchema(name, *operator[1:4], costs, NO_SPAN))
        return schemas

    def _build_cost(self, operator: Operator, unit: int) -> Decimal | PddlAtom:
        (amount, factor), inputs = operator.reward, operator.factor_inputs
        if isinstance(factor, int):
            return Decimal(_check_cost(-amount * factor // unit, operator.action, unit))
        vocabulary, operands = self.vocabulary, list(inputs.values())
        text = f"{operator.action.name} cost"
        function = vocabulary.get_name(("cost", operator.action.name, operator.reward), text)
        atom = vocabulary.build_atom(function, operands)
        filters = [
            (
                vocabulary.extensions[test.predicate].facts,
                [*map(atom.arguments.index, test.arguments)],
            )
            for test in get_operands("and", operator.precondition)
            if isinstance(test, PddlAtom)
            and set(test.arguments) <= set(atom.arguments)
            and vocabulary.is_static(test.predicate)
        ]
        columns = [operand.values for operand in operands]
        for row, value in self.instance.tabulate_term(factor, list(inputs), columns):
            names = [*map(vocabulary.get_value_name, (operand.type for operand in operands), row)]
            if all(tuple(names[index] for index in indexes) in facts for facts, indexes in filters):
                cost = _check_cost(-amount * value // unit, operator.action, unit)
                self.values[function, *names] = cost
        return atom

    def _declare_symbols(
        self, schemas: list[ActionSchema], goal: Formula, requirements: frozenset[str]
    ) -> tuple[PddlDomain, dict[str, list[tuple[str, ...]]]]:
        """The domain, with signatures that fit every use, and the facts of its predicates."""
        vocabulary = self.vocabulary
        for schema in schemas:
            scope = dict(schema.parameters)
            cost_atoms = [cost for cost in schema.costs if isinstance(cost, PddlAtom)]
            self._record_uses([schema.precondition, *cost_atoms], scope)
            for atom, _, condition, variables in schema.effects:
                self._record_uses([atom, condition], scope | dict(variables))
        constants = {name: vocabulary.object_types[name] for name in self.mentioned_objects}
        self._record_uses([goal], {})
        self.argument_types.pop("=", None)
        functions = {c.predicate for s in schemas for c in s.costs if isinstance(c, PddlAtom)}
        facts = {name: list(vocabulary.extensions[name].facts) for name in self.argument_types}
        domain = self.instance.domain
        name = f"{make_slug(domain.name)}_domain"
        if isinstance(domain, ImportedDomain):
            name = domain.translation.task.name
        actions = {schema.name: schema for schema in schemas}
        parents = vocabulary.build_type_hierarchy()
        task = PddlDomain(name, requirements, parents, constants, {}, {}, actions, NO_SPAN)
        signatures = {
            name: self._build_signature(task, types, vocabulary.extensions[name])
            for name, types in self.argument_types.items()
        }
        task = task._replace(
            predicates={name: s for name, s in signatures.items() if name not in functions},
            functions={name: s for name, s in signatures.items() if name in functions},
        )
        return task, facts

    def _record_uses(
        self, formulas: Iterable[Formula], scope: Mapping[str, tuple[str, ...]]
    ) -> None:
        for formula in formulas:
            match formula:
                case PddlAtom(predicate, arguments):
                    columns = self.argument_types.setdefault(predicate, [set() for _ in arguments])
                    for column, name in zip(columns, arguments, strict=True):
                        if name not in scope:
                            self.mentioned_objects[name] = None
                        column.update(scope.get(name) or [self.vocabulary.object_types[name]])
                case Negation(operand):
                    self._record_uses([operand], scope)
                case PddlJunction(operands=operands):
                    self._record_uses(operands, scope)
                case Quantified(_, variables, body):
                    self._record_uses([body], {**scope, **dict(variables)})

    def _build_signature(
        self, task: PddlDomain, used_types: list[set[str]], extension: Extension
    ) -> Signature:
        parameters = []
        for index, types in enumerate(used_types):
            fact_types = {self.vocabulary.object_types[fact[index]] for fact in extension.facts}
            type_name = task.find_common_ancestor((*types, *fact_types))
            parameters.append(Variable(f"?{type_name[0]}{index + 1}", (type_name,)))
        return Signature(tuple(parameters), NO_SPAN)


def _check_cost(cost: int, action: Action, unit: int) -> int:
    if not 0 <= cost <= limits.PDDL_COST:
        raise InexpressibleError(
            f"PDDL costs are whole numbers, and in steps of {build_reward_effect(unit).name}, "
            f"{action.name} would cost {cost:,}: outside the limits of 0 and "
            f"{limits.PDDL_COST:,}. Round the rewards, or scale them down"
        )
    return cost
