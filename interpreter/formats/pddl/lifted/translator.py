"""From symbolic terms to PDDL formulas.

Each value that a formula needs becomes a variable, with an atom that defines it. Arithmetic and
tests of what never changes become static predicates, whose facts are in the problem.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import INT, ValueType
from doo.dsl.pddl.task import (
    FALSE_FORMULA,
    TRUE_FORMULA,
    AtomEffect,
    Formula,
    PddlAtom,
    Quantified,
    Variable,
    get_operands,
    iter_atoms,
    join_formulas,
)
from doo.interpreter.formats.pddl.lifted.logic import negate_formula, rename_arguments, rename_atom
from doo.interpreter.formats.pddl.lifted.resolver import TermResolver, get_reference_type
from doo.interpreter.formats.pddl.lifted.terms import (
    Apply,
    Binder,
    Read,
    Term,
    TermSymbol,
    build_operation,
    get_free_variables,
    get_subterms,
    negate_term,
    split_offset,
    substitute_terms,
)
from doo.interpreter.formats.pddl.lifted.vocabulary import PddlOperand, Vocabulary
from doo.interpreter.formats.pddl.predicate_grounding import InexpressibleError

OPERATOR_WORDS = {
    "+": "plus",
    "-": "minus",
    "*": "times",
    "/": "over",
    "%": "mod",
    "==": "equals",
    "<": "below",
    "<=": "at most",
    ">": "above",
    ">=": "at least",
}


class Definition(NamedTuple):
    """In every state, exactly one value of `operand` makes `atom` true."""

    operand: PddlOperand
    atom: PddlAtom


class FormulaTranslator:
    def __init__(self, resolver: TermResolver, vocabulary: Vocabulary) -> None:
        self.resolver, self.instance, self.vocabulary = resolver, resolver.instance, vocabulary
        self.scopes: dict[int, dict[Term, Definition]] = {}  # by depth
        self._tables: dict[object, list[int]] = {}  # the results of each function

    def translate_condition(self, term: Term) -> Formula:
        match term:
            case int():
                return TRUE_FORMULA if term else FALSE_FORMULA
            case Apply("not", (operand,)):
                return negate_formula(self.translate_condition(operand))
            case Apply("and" | "or" as operator, operands):
                return join_formulas(operator, *map(self.translate_condition, operands))
            case Apply("==", (Read(attribute) as read, int(value))) if (
                attribute.type.kind == "bool"
            ):
                return self.translate_condition(read if value else negate_term(read))
            case Binder(kind="exists") if not self._is_table(term):
                return self.translate_existential(term)
        if (cases := list(self.split_booleans(term))) != [(1, term)]:
            options = (build_operation("and", *case) for case in cases)
            return self.translate_condition(build_operation("or", *options))
        return self.translate_leaf(term)

    def _is_table(self, binder: Binder) -> bool:
        """A quantifier over a relational domain's static relations stays a quantifier."""
        is_class_test = isinstance(binder.body, Apply) and binder.body.operator == "=="
        is_relational = self.instance.domain.is_relational
        is_preferred = bool(binder.position) or is_class_test or not is_relational
        return is_preferred and self.instance.is_closed(binder)

    def split_booleans(self, term: Term) -> Iterator[tuple[Term, Term]]:
        """Conditions, each with the form of `term` that then has no dynamic truth value inside."""
        if (test := self._find_boolean_input(term)) is None:
            yield 1, term
            return
        for literal, value in (test, 1), (negate_term(test), 0):
            for condition, result in self.split_booleans(substitute_terms(term, {test: value})):
                yield build_operation("and", literal, condition), result

    def _find_boolean_input(self, term: Term) -> Term | None:
        inputs = self.instance.find_inputs(term)
        if inputs == [term]:
            inputs = [
                i for subterm in get_subterms(term) for i in self.instance.find_inputs(subterm)
            ]
        for found in inputs:
            if isinstance(found, Binder) and found.kind == "count":
                raise InexpressibleError("PDDL cannot express a `count` of objects that change")
            if isinstance(found, Binder) or self.instance.get_type(found).kind == "bool":
                return found
            if isinstance(found, Read) and (inner := self._find_boolean_input(found)):
                return inner
        return None

    def translate_existential(self, binder: Binder) -> Formula:
        depth = binder.variables[0].depth
        outer, self.scopes[depth] = self.scopes.get(depth, {}), {}
        body = self.translate_condition(binder.body)
        defined, body, _ = self.close_scope(depth, body)
        self.scopes[depth] = outer
        return Quantified("exists", (*map(self.declare_symbol, binder.variables), *defined), body)

    def translate_leaf(self, term: Term) -> Formula:
        if isinstance(term, Read):
            return self.build_read_atom(term, None)
        if isinstance(term, Apply) and term.operator == "==":
            for left, right in term.operands, term.operands[::-1]:
                if (
                    isinstance(left, Read)
                    and isinstance(right, int | TermSymbol | Read)
                    and left.attribute not in self.instance.dynamic
                    and left.attribute.type.kind != "bool"
                ):
                    return self.build_read_atom(left, self.bind_term(right, left.attribute.type))
            sides = [side for side in term.operands if isinstance(side, TermSymbol | Read)]
            types = [self.instance.get_type(side) for side in sides]
            if (
                len({value_type.kind for value_type in types} - {"bool"}) == 1
                and all(value_type.kind != "bool" for value_type in types)
                and not any(isinstance(side, Apply | Binder) for side in term.operands)
            ):
                operands = [self.bind_term(side, types[0]) for side in term.operands]
                return rename_arguments(self.vocabulary.build_atom("=", operands), {})
        return self._build_table_atom(term, None)[0]

    def build_read_atom(self, read: Read, value: PddlOperand | None) -> PddlAtom:
        arguments = list(map(self.bind_term, read.arguments, self._get_argument_types(read)))
        return self.vocabulary.build_state_atom(read.attribute, arguments, value)

    def _get_argument_types(self, read: Read) -> Sequence[ValueType]:
        domain, owner = self.instance.domain, read.attribute.class_name
        if read.attribute.name:
            return [get_reference_type(domain.classes[owner])]
        if read.attribute in self.resolver.occupancies.values():
            return [INT, INT]
        return [get_reference_type(cls) for cls in domain.relations[owner].parameters]

    def declare_symbol(self, symbol: TermSymbol) -> Variable:
        name = self.bind_term(symbol, symbol.type).name
        return Variable(name, (self.vocabulary.get_type_name(symbol.type),))

    def bind_term(self, term: Term, expected_type: ValueType) -> PddlOperand:
        """The variable or object for the value of `term`, which is not a truth value."""
        if isinstance(term, int):
            return self.vocabulary.build_constant(expected_type, term)
        if isinstance(term, TermSymbol):
            values = self.instance.list_values(term)
            if not term.object_id:
                name = self.vocabulary.get_name(("?", term.name, term.depth), term.name, "?")
                return PddlOperand(name, term.type, values)
            if term.object_id in self.vocabulary.singleton_ids:
                return PddlOperand("", term.type, values)  # `build_state_atom` omits it
            return self.vocabulary.build_constant(term.type, term.object_id)
        depth = max((variable.depth for variable in get_free_variables(term)), default=0)
        scope = self.scopes.setdefault(depth, {})
        if term not in scope:
            name = self.vocabulary.get_name(("?", term), describe_term(term), "?")
            if isinstance(term, Read):
                value_type = self.instance.get_type(term)
                operand = PddlOperand(name, value_type, self.instance.list_values(term))
                scope[term] = Definition(operand, self.build_read_atom(term, operand))
            else:
                is_reference = expected_type.kind == "object"
                result = PddlOperand(
                    name, expected_type._replace(low=0) if is_reference else expected_type, ()
                )
                atom, result = self._build_table_atom(term, result)
                scope[term] = Definition(result, atom)
        return scope[term].operand

    def _build_table_atom(
        self, term: Term, result: PddlOperand | None
    ) -> tuple[PddlAtom, PddlOperand]:
        """A static atom over the inputs of `term`: that it holds, or that it equals `result`."""
        base, offset = split_offset(term)
        inputs: Sequence[Term] = self.instance.find_inputs(term)
        if offset and isinstance(base, Read):
            inputs = [base]
        operands = [self.bind_term(found, INT) for found in inputs]
        slots = [TermSymbol(str(i), operand.type) for i, operand in enumerate(operands)]
        pattern = substitute_terms(term, dict(zip(inputs, slots, strict=True)))
        label = self.resolver.labels.get(term) or describe_term(pattern if result else term)
        if inputs == [base] and offset:
            pattern, label = Apply("+", (TermSymbol("", INT), offset)), describe_term(pattern)
        kind = result and self.vocabulary.get_type_name(result.type)
        predicate = self.vocabulary.get_name(("table", pattern, kind), label)
        columns = tuple(tuple(operand.values) for operand in operands)
        rows = []
        if (key := (predicate, columns)) not in self._tables:
            rows = list(self.instance.tabulate_term(term, inputs, columns))
            self._tables[key] = sorted({value for _, value in rows})
        if result:
            operands.append(result := result._replace(values=self._tables[key]))
        atom = self.vocabulary.build_atom(predicate, operands)
        facts = [(*row, value) if result else row for row, value in rows if result or value]
        self.vocabulary.add_facts(predicate, [operand.type for operand in operands], facts)
        return atom, result or PddlOperand("", INT, ())

    def close_scope(
        self, depth: int, condition: Formula, effects: Sequence[AtomEffect] = (), *atoms: PddlAtom
    ) -> tuple[list[Variable], Formula, list[AtomEffect]]:
        """Add to `condition` the definitions at `depth` that it, `effects` or `atoms` need.

        A defined variable that `condition` equates to something is replaced by it, unless one of
        `atoms` has it.
        """
        formulas = [condition, *atoms, *(f for e in effects for f in (e.atom, e.condition))]
        needed = {name for f in formulas for atom in iter_atoms(f) for name in atom.arguments}
        variables: dict[str, Variable] = {}
        for (name, value_type, _), atom in reversed(self.scopes.get(depth, {}).values()):
            if name in needed:
                needed.update(atom.arguments)
                variable = Variable(name, (self.vocabulary.get_type_name(value_type),))
                variables = {name: variable} | variables
                condition = join_formulas("and", atom, condition)
        replaceable = set(variables).difference(*(atom.arguments for atom in atoms))
        while names := _find_replacement(condition, replaceable):
            del variables[next(iter(names))]
            condition = rename_arguments(condition, names)
            effects = [
                e._replace(
                    atom=rename_atom(e.atom, names), condition=rename_arguments(e.condition, names)
                )
                for e in effects
            ]
        return list(variables.values()), condition, list(effects)


def _find_replacement(condition: Formula, replaceable: set[str]) -> dict[str, str]:
    for conjunct in get_operands("and", condition):
        if isinstance(conjunct, PddlAtom) and conjunct.predicate == "=":
            for left, right in conjunct.arguments, conjunct.arguments[::-1]:
                if left in replaceable:
                    return {left: right}
    return {}


def describe_term(term: Term) -> str:
    """Words for the name of a variable or a predicate."""
    match term:
        case TermSymbol(name):
            return "" if name.isdigit() else name
        case Read(attribute, arguments) if attribute.name:
            return f"{describe_term(arguments[0])} {attribute.name}"
        case Read(attribute, arguments):
            return " ".join([attribute.class_name, *map(describe_term, arguments)])
        case Apply("+", (base, int(offset))) if offset < 0:
            return f"{describe_term(base)} minus {-offset}"
        case Apply(operator, (left, right)):
            word = OPERATOR_WORDS.get(operator, operator)
            return f"{describe_term(left)} {word} {describe_term(right)}"
        case Apply(operator, operands):
            return " ".join([operator, *map(describe_term, operands)])
        case Binder(variables=(variable,), body=Apply("==", (member, _))) if member == variable:
            return f"is {variable.type.name}"
        case Binder(kind, variables, position):
            return f"{kind} {variables[0].type.name} {'at' * bool(position)}"
    return str(term)
