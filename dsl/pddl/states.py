"""Builds the IR of a PDDL problem's states, goal and actions directly, without `.doo` text."""

from __future__ import annotations

from collections.abc import Mapping

from doo.dsl.ir.domain import Objects
from doo.dsl.ir.expressions import (
    FALSE,
    TRUE,
    Const,
    Expr,
    ObjectId,
    Operation,
    Quantifier,
    RelationRead,
)
from doo.dsl.ir.relational import (
    NONE_NAME,
    Goal,
    GoalLiteral,
    GroundAction,
    RelationalObjects,
    bind_action,
)
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.pddl.task import (
    Fact,
    Formula,
    Negation,
    PddlAtom,
    PddlJunction,
    Quantified,
    get_operands,
    join_formulas,
)


class StateBuilder:
    """Numbers the objects of one problem or trajectory."""

    def __init__(self, domain: ImportedDomain, object_types: Mapping[str, str]) -> None:
        self.domain, self.translation = domain, domain.translation
        self.members: dict[str, list[str]] = {name: [] for name in domain.classes}
        for name, type_name in object_types.items():
            self.members[self.translation.classes[type_name]].append(name)
        ordered = [name for group in self.members.values() for name in group]
        self.ids = {name: object_id for object_id, name in enumerate(ordered, 1)}
        self.names = [NONE_NAME, *map(self.translation.encode_object_name, ordered)]
        self.schemas = {action.name: action for action in domain.actions}

    def build_state(
        self,
        facts: Mapping[str, list[tuple[str, ...]]],
        values: Mapping[Fact, int],
        goal: Formula | None = None,
    ) -> RelationalObjects:
        translation, get_id = self.translation, self.ids.__getitem__
        rows: Objects = {name: [()] * len(group) for name, group in self.members.items()}
        rows |= {name: [] for name in self.domain.relations}
        for predicate, atoms in facts.items():
            rows[translation.relations[predicate]] = [(*map(get_id, atom), 1) for atom in atoms]
        for (function, *arguments), value in values.items():
            rows[translation.function_domains[function]].append((*map(get_id, arguments), 1))
            if value:
                rows[translation.functions[function]].append((*map(get_id, arguments), value))
        for name in self.domain.relations:
            rows[name].sort()
        return RelationalObjects(rows, self.names, None if goal is None else self._build_goal(goal))

    def build_action(self, fact: Fact) -> GroundAction:
        schema = self.schemas[self.translation.actions[fact[0]]]
        return bind_action(schema, [self.ids[name] for name in fact[1:]], self.names)

    def _build_goal(self, goal: Formula) -> Goal:
        literals, others = [], []
        for conjunct in get_operands("and", goal):
            atom = conjunct.operand if isinstance(conjunct, Negation) else conjunct
            if isinstance(atom, PddlAtom) and atom.predicate != "=":
                relation = self.domain.relations[self.translation.relations[atom.predicate]]
                ids = tuple(self.ids[name] for name in atom.arguments)
                literals.append(GoalLiteral(relation.attribute, ids, int(atom is conjunct)))
            else:
                others.append(conjunct)
        return Goal(tuple(literals), self._lower_formula(join_formulas("and", *others), []))

    def _lower_formula(self, formula: Formula, variables: list[str]) -> Expr:
        """`variables` lists the enclosing quantifiers' variables by index."""
        match formula:
            case PddlAtom(predicate, arguments):
                terms = tuple(
                    ObjectId(variables.index(name)) if name[0] == "?" else Const(self.ids[name])
                    for name in arguments
                )
                if predicate == "=":
                    return Operation("==", terms)
                relation = self.domain.relations[self.translation.relations[predicate]]
                return RelationRead(relation, terms)
            case Negation(operand):
                return Operation("not", (self._lower_formula(operand, variables),))
            case PddlJunction(operator, ()):
                return TRUE if operator == "and" else FALSE
            case PddlJunction(operator, parts):
                return Operation(operator, tuple(self._lower_formula(p, variables) for p in parts))
            case Quantified("forall", bound, body):
                negated = Negation(Quantified("exists", bound, Negation(body)))
                return self._lower_formula(negated, variables)
        assert isinstance(formula, Quantified)
        first, *rest = formula.variables
        inner = formula._replace(variables=tuple(rest)) if rest else formula.body
        lowered = self._lower_formula(inner, [*variables, first.name])
        classes = (self.domain.classes[self.translation.classes[name]] for name in first.types)
        options = tuple(Quantifier("exists", len(variables), cls, None, lowered) for cls in classes)
        return Operation("or", options) if len(options) > 1 else options[0]
