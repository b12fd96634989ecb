"""Translates conditions on ground objects to facts of the delete relaxation.

The fact of a condition is reached whenever the condition can hold. So whatever cannot be analysed
becomes TRUE_FACT.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar

from doo.dsl.ir import expressions as ir
from doo.dsl.ir.domain import Attribute, Predicate
from doo.dsl.ir.expressions import Expr
from doo.dsl.ir.relational import GoalLiteral
from doo.interpreter.planning.relational.graph_native import (
    FIRST_FACT,
    IS_DERIVED,
    IS_WRITTEN,
    TRUE_FACT,
    UNREACHABLE,
)
from doo.interpreter.planning.relational.variables import StateVariables

MAX_CASE_COUNT = 4_096  # combinations of operand values, in one expression
MAX_EVALUATION_COUNT = 1_000_000  # of expressions, in one problem

Key = TypeVar("Key")
Result = TypeVar("Result")
# The values that an expression can have, each with the fact under which it does. None if unknown.
Cases = Sequence[tuple[int, int]] | None


class LazyDict(dict[Key, Result]):
    """Computes missing entries. Unlike `functools.cache`, it can be read without doing so."""

    def __init__(self, compute: Callable[[Key], Result]) -> None:
        self._compute = compute

    def __missing__(self, key: Key) -> Result:
        self[key] = result = self._compute(key)
        return result


class Binding(NamedTuple):
    arguments: Mapping[int, int]  # ids by argument slot
    variables: Mapping[int, int]
    old: Cases = None


class FactTranslator:
    def __init__(self, variables: StateVariables, ignored: frozenset[Attribute]) -> None:
        """Tests of the `ignored` attributes, which are origins, are taken to hold."""
        self.variables, self.ignored = variables, ignored
        self.slots, self.values = [0] * FIRST_FACT, [IS_DERIVED] * FIRST_FACT
        self.axioms: list[tuple[tuple[int, ...], int]] = []
        self.literals = LazyDict(self._add_literal)  # by slot and value
        self.writes = LazyDict[int, int](lambda _: self._add_fact(0, IS_WRITTEN))  # by slot
        self.conjuncts: dict[int, tuple[int, ...]] = {}
        self._derived: dict[tuple[bool, tuple[int, ...]], int] = {}
        self._calls: dict[tuple[object, ...], int] = {}
        self._evaluation_count = 0

    def _add_fact(self, slot: int, value: int) -> int:
        self.slots.append(slot)
        self.values.append(value)
        return len(self.slots) - 1

    def _add_literal(self, literal: tuple[int, int]) -> int:
        fact = self._add_fact(*literal)
        if literal[0] < 0:  # one axiom, instead of one for each other value
            self.axioms.append(((self.writes[-literal[0]],), fact))
        return fact

    def combine_facts(self, facts: Iterable[int], is_conjunction: bool = True) -> int:
        neutral, absorbing = (TRUE_FACT, UNREACHABLE)[:: 1 if is_conjunction else -1]
        distinct: dict[int, None] = {}
        for fact in facts:
            if fact == absorbing:
                return absorbing
            if fact != neutral:
                distinct[fact] = None
        operands = tuple(distinct)
        if len(operands) < 2:
            return operands[0] if operands else neutral
        if (key := (is_conjunction, operands)) not in self._derived:
            self._derived[key] = result = self._add_fact(0, IS_DERIVED)
            if is_conjunction:
                self.conjuncts[result] = operands
                self.axioms.append((operands, result))
            else:
                self.axioms += [((operand,), result) for operand in operands]
        return self._derived[key]

    def get_literal_fact(self, literal: GoalLiteral, expected: bool = True) -> int:
        attribute, ids, value, is_equal = literal
        is_equal = is_equal == expected
        if not (slot := self.variables.get_slots(attribute).get(ids)):
            holds = (self.variables.read_constant(attribute, ids) == value) == is_equal
            return TRUE_FACT if holds else UNREACHABLE
        if attribute.origin in self.ignored:
            return TRUE_FACT
        values = self.variables.get_values(attribute)
        if value not in values:
            return UNREACHABLE if is_equal else TRUE_FACT
        if not is_equal and len(values) == 2:
            return self.literals[slot, values[0] + values[1] - value]
        return self.literals[slot if is_equal else -slot, value]

    def get_fact(self, node: Expr, binding: Binding, expected: bool = True) -> int:
        """Return a fact that is necessary for the truth value of `node` to be `expected`."""
        self._evaluation_count += 1
        if self._evaluation_count > MAX_EVALUATION_COUNT:
            return TRUE_FACT
        match node:
            case ir.Operation("not", (operand,)):
                return self.get_fact(operand, binding, not expected)
            case ir.Operation("and" | "or" as name, operands):
                facts = (self.get_fact(operand, binding, expected) for operand in operands)
                return self.combine_facts(facts, (name == "and") == expected)
            case ir.Operation("==" | "!=" as name, operands):
                for read, other in (operands, operands[::-1]):
                    if (location := self._locate(read, binding)) and (
                        value := self._evaluate_constant(other, binding)
                    ) is not None:
                        literal = GoalLiteral(*location, value, name == "==")
                        return self.get_literal_fact(literal, expected)
            case ir.Quantifier("exists"):
                return self.combine_facts(
                    self._list_instances(node, binding, expected), not expected
                )
            case ir.PredicateCall(predicate, variables):
                ids = tuple(binding.variables[variable] for variable in variables)
                return self._get_call_fact(predicate, ids, binding, expected)
            case ir.ReferenceCall(predicate, arguments):
                if (calls := self.list_tuples(arguments, binding)) is None:
                    return TRUE_FACT
                facts = (
                    self.combine_facts(
                        [fact, self._get_call_fact(predicate, ids, binding, expected)]
                    )
                    for ids, fact in calls
                )
                return self.combine_facts(facts, False)
            case ir.ProblemGoal(default):
                if not (goal := self.variables.state.goal):
                    return self.get_fact(default, binding, expected)
                parts = [self.get_literal_fact(literal, expected) for literal in goal.literals]
                parts.append(self.get_fact(goal.rest, binding, expected))
                return self.combine_facts(parts, expected)
        if (cases := self.list_cases(node, binding)) is None:
            return TRUE_FACT
        return self.combine_facts((f for value, f in cases if bool(value) == expected), False)

    def _list_instances(
        self, node: ir.Quantifier, binding: Binding, expected: bool
    ) -> Iterable[int]:
        body = node.body
        if node.position and node.object_class.position:
            axes = zip(node.object_class.position, node.position, strict=True)
            tests = (ir.Operation("==", (ir.AttributeRead(node.variable, a), at)) for a, at in axes)
            body = ir.Operation("and", (*tests, body))
        for object_id in self.variables.id_ranges[node.object_class.name]:
            variables = {**binding.variables, node.variable: object_id}
            yield self.get_fact(body, Binding(binding.arguments, variables), expected)
            if self._evaluation_count > MAX_EVALUATION_COUNT:
                yield TRUE_FACT
                return

    def _get_call_fact(
        self, predicate: Predicate, ids: tuple[int, ...], binding: Binding, expected: bool
    ) -> int:
        if 0 in ids:
            return UNREACHABLE if expected else TRUE_FACT
        arguments = (binding.arguments[slot] for slot in _list_predicate_slots(predicate))
        if (key := (predicate, ids, expected, *arguments)) not in self._calls:
            inner = Binding(binding.arguments, dict(enumerate(ids)))
            self._calls[key] = self.get_fact(predicate.body, inner, expected)
        return self._calls[key]

    def _locate(self, node: Expr, binding: Binding) -> tuple[Attribute, tuple[int, ...]] | None:
        """Return the attribute and objects that `node` reads, if they are the same in any state."""
        if not (read := split_read(node)):
            return None
        ids = tuple(self._evaluate_constant(term, binding) for term in read[1])
        return None if None in ids else (read[0], ids)  # type: ignore[return-value]

    def _evaluate_constant(self, node: Expr, binding: Binding) -> int | None:
        match node:
            case ir.Const(value):
                return value
            case ir.Argument(index):
                return binding.arguments[index]
            case ir.ObjectId(variable):
                return binding.variables[variable]
            case ir.ConstantObject(_, object_class, index):
                return self.variables.id_ranges[object_class.name][index]
            case ir.SameObject(left, right):
                return int(binding.variables[left] == binding.variables[right])
        location = self._locate(node, binding)
        if not location or location[1] in self.variables.get_slots(location[0]):
            return None
        return self.variables.read_constant(*location)

    def list_tuples(
        self, nodes: Sequence[Expr], binding: Binding
    ) -> list[tuple[tuple[int, ...], int]] | None:
        """Like `list_cases`, for the joint values of `nodes`."""
        columns = []
        for node in nodes:
            if (cases := self.list_cases(node, binding)) is None:
                return None
            columns.append(cases)
        if (count := prod(map(len, columns))) > MAX_CASE_COUNT:
            return None
        self._evaluation_count += count
        return [
            (tuple(value for value, _ in cases), self.combine_facts(fact for _, fact in cases))
            for cases in product(*columns)
        ]

    def list_slot_cases(self, attribute: Attribute, ids: tuple[int, ...]) -> Cases:
        if not (slot := self.variables.get_slots(attribute).get(ids)):
            return [(self.variables.read_constant(attribute, ids), TRUE_FACT)]
        if attribute.origin in self.ignored:
            return None
        return [
            (value, self.literals[slot, value]) for value in self.variables.get_values(attribute)
        ]

    def list_cases(self, node: Expr, binding: Binding) -> Cases:
        if (constant := self._evaluate_constant(node, binding)) is not None:
            return [(constant, TRUE_FACT)]
        if isinstance(node, ir.Old):
            return binding.old
        if self._evaluation_count > MAX_EVALUATION_COUNT:
            return None
        if isinstance(node, ir.PredicateCall | ir.ReferenceCall | ir.ProblemGoal) or (
            isinstance(node, ir.Quantifier) and node.kind == "exists"
        ):
            facts = [(value, self.get_fact(node, binding, bool(value))) for value in (0, 1)]
            return [case for case in facts if case[1] != UNREACHABLE]
        read = split_read(node)
        operands = node.operands if isinstance(node, ir.Operation) else read and read[1]
        if operands is None or (tuples := self.list_tuples(operands, binding)) is None:
            return None
        by_value: dict[int, list[int]] = {}
        for values, fact in tuples:
            cases = self.list_slot_cases(read[0], values) if read else _apply_operator(node, values)
            if cases is None:
                return None
            self._evaluation_count += len(cases)
            for value, other in cases:
                by_value.setdefault(value, []).append(self.combine_facts([fact, other]))
        return [(value, self.combine_facts(facts, False)) for value, facts in by_value.items()]


def _apply_operator(node: Expr, operands: Sequence[int]) -> Cases:
    assert isinstance(node, ir.Operation)
    try:
        return [(int(ir.OPERATORS[node.name](*operands)), TRUE_FACT)]
    except (ZeroDivisionError, IndexError):  # the combination may never occur
        return None


def split_read(node: Expr) -> tuple[Attribute, tuple[Expr, ...]] | None:
    """Return the attribute and the object terms of a node that reads one slot."""
    match node:
        case ir.AttributeRead(variable, attribute):
            return attribute, (ir.ObjectId(variable),)
        case ir.Dereference(reference, attribute):
            return attribute, (reference,)
        case ir.RelationRead(relation, arguments):
            return relation.attribute, arguments
    return None


def list_argument_slots(*nodes: Expr) -> tuple[int, ...]:
    """Return the argument slots that `nodes` read, also through predicates."""
    slots = set()
    for node in (child for root in nodes for child in ir.walk_expression(root)):
        if isinstance(node, ir.Argument):
            slots.add(node.index)
        elif isinstance(node, ir.PredicateCall | ir.ReferenceCall):
            slots.update(_list_predicate_slots(node.predicate))
    return tuple(sorted(slots))


@lru_cache(maxsize=4096)
def _list_predicate_slots(predicate: Predicate) -> tuple[int, ...]:
    return list_argument_slots(predicate.body)
