"""Instantiates the delete relaxation. Each part of a schema becomes a column over its actions."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product, repeat
from math import prod
from operator import itemgetter
from typing import NamedTuple, TypeVar

from doo.dsl.ir import expressions as ir
from doo.dsl.ir.domain import UNKNOWN, Action, Attribute, Rule
from doo.dsl.ir.expressions import Condition, Expr
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import TypeCode, allocate_zeros, get_address, make_array
from doo.interpreter.planning.relational import graph_native as native
from doo.interpreter.planning.relational.facts import (
    Binding,
    FactTranslator,
    LazyDict,
    list_argument_slots,
    split_read,
)
from doo.interpreter.planning.relational.graph_native import GOAL_FACT, TRUE_FACT, UNREACHABLE
from doo.interpreter.planning.relational.variables import StateVariables

MAX_VALUE_COUNT = 256  # of a number; tests of one with more values are taken to hold
MAX_RULE_OPERATORS = 1_000_000  # likewise for an attribute with a rule that may need more

Row = tuple[int, ...]  # ids by argument slot
Result = TypeVar("Result")


class GroundSchema(NamedTuple):
    action: Action
    rows: Sequence[Row]
    offset: int  # the index of its first ground action


class OperatorBlock(NamedTuple):
    """Columns with a row for each operator."""

    actions: Sequence[int]
    preconditions: list[list[int]]
    writes: list[tuple[list[int], Iterable[int]]]  # slots and values
    effects: Sequence[list[int]] = ()


def build_graph(variables: StateVariables, schemas: Sequence[GroundSchema]) -> native.RelaxedGraph:
    facts = FactTranslator(variables, _find_ignored_attributes(variables, schemas))
    blocks = [_instantiate_schema(facts, schema) for schema in schemas]
    for schema in schemas:
        blocks += [
            _instantiate_rule(facts, schema, rule)
            for rule in _list_rules(facts, schema)
            if not _is_simple(rule)
        ]
    goal = facts.get_fact(variables.domain.goal.body, Binding({}, {}))
    goal_facts = list(dict.fromkeys(_flatten_conjunction(facts, goal)))
    contradictions = {
        _get_contradiction(facts, fact): fact
        for fact in goal_facts
        if fact != UNREACHABLE and facts.slots[fact] > 0
    }
    by_length: dict[int, list[tuple[Sequence[int], int]]] = {}
    for axiom in [*facts.axioms, (goal_facts, GOAL_FACT)]:
        by_length.setdefault(len(axiom[0]), []).append(axiom)
    for axioms in by_length.values():
        bodies, heads = zip(*axioms, strict=True)
        columns = [list(column) for column in zip(*bodies, strict=True)]
        blocks.append(OperatorBlock([native.AXIOM] * len(axioms), columns, [], [list(heads)]))
    graph = _link_operators(facts, blocks, len(schemas))
    for fact, goal_fact in contradictions.items():
        graph.contradicted_goals[fact] = goal_fact
    graph.action_count = sum(len(schema.rows) for schema in schemas)
    return graph


def map_rows(
    rows: Sequence[Row], nodes: Sequence[Expr], compute: Callable[[Binding], Result]
) -> list[Result]:
    """Call `compute` once for each distinct binding of the arguments that `nodes` read."""
    slots = list_argument_slots(*nodes)
    results = LazyDict[Row, Result](
        lambda ids: compute(Binding(dict(zip(slots, ids, strict=True)), {}))
    )
    return list(map(results.__getitem__, _project_rows(rows, slots)))


def _project_rows(rows: Sequence[Row], slots: Sequence[int]) -> Iterable[Row]:
    if len(slots) > 1:
        return map(itemgetter(*slots), rows)
    return zip(map(itemgetter(*slots), rows)) if slots else repeat((), len(rows))


def _get_argument_slots(terms: Sequence[Expr]) -> list[int] | None:
    slots = [term.index for term in terms if isinstance(term, ir.Argument)]
    return slots if len(slots) == len(terms) else None


def _is_simple(rule: Rule) -> bool:
    """Whether it writes a constant or an argument to one slot, in every state."""
    return (
        rule.condition == ir.TRUE
        and not rule.variables
        and rule.target is not None
        and _get_argument_slots(rule.target) is not None
        and isinstance(rule.effect.body, ir.Const | ir.Argument)
    )


def _list_rules(facts: FactTranslator, schema: GroundSchema) -> list[Rule]:
    return [
        rule
        for rule in schema.action.rules
        if rule.effect is not UNKNOWN
        and not rule.effect.is_identity
        and rule.attribute.origin not in facts.ignored
    ]


def _list_rule_ranges(variables: StateVariables, rule: Rule) -> list[range]:
    """Return the ids of each `for` variable, and then of `me`."""
    ranges = [variables.id_ranges[variable.object_class.name] for variable in rule.variables]
    if rule.target is None:
        name = rule.attribute.class_name
        ranges.append(variables.id_ranges[name][: len(variables.state.rows[name])])
    return ranges


def _find_ignored_attributes(
    variables: StateVariables, schemas: Sequence[GroundSchema]
) -> frozenset[Attribute]:
    ignored = {
        attribute.origin
        for attribute in variables.attributes
        if attribute.type.kind != "object"
        and len(variables.get_values(attribute)) > MAX_VALUE_COUNT
    }
    for schema in schemas:
        for rule in schema.action.rules:
            count = len(schema.rows) * prod(map(len, _list_rule_ranges(variables, rule)))
            if not isinstance(rule.effect.body, ir.Const | ir.Argument):
                count *= len(variables.get_values(rule.attribute))
            if not all(isinstance(term, ir.ObjectLeaf) for term in rule.target or ()):
                count *= len(variables.get_slots(rule.attribute))
            if count > MAX_RULE_OPERATORS and not _is_simple(rule):
                ignored.add(rule.attribute.origin)
    return frozenset(ignored)


def _list_conjuncts(
    node: Condition | Expr, me: Expr | None, expected: bool = True
) -> Iterator[tuple[Expr, bool]]:
    match node:
        case ir.Connective(name, operands) | ir.Operation(name, operands) if name == "not":
            yield from _list_conjuncts(operands[0], me, not expected)
        case ir.Connective(name, operands) | ir.Operation(name, operands) if name == (
            "and" if expected else "or"
        ):
            for operand in operands:
                yield from _list_conjuncts(operand, me, expected)
        case ir.Feature(predicate) | ir.PredicateCall(predicate) if not predicate.subjects:
            yield from _list_conjuncts(predicate.body, me, expected)
        case _:
            yield _convert_condition(node, me), expected


def _convert_condition(node: Condition | Expr, me: Expr | None) -> Expr:
    if isinstance(node, ir.Connective):
        return ir.Operation(node.name, tuple(_convert_condition(o, me) for o in node.operands))
    if isinstance(node, ir.Feature):
        return ir.ReferenceCall(node.predicate, (me,) if me and node.predicate.subjects else ())
    return node


def _instantiate_condition(
    facts: FactTranslator, rows: Sequence[Row], condition: Condition, me: Expr | None = None
) -> list[list[int]]:
    return [_instantiate_conjunct(facts, rows, *each) for each in _list_conjuncts(condition, me)]


def _instantiate_conjunct(
    facts: FactTranslator, rows: Sequence[Row], node: Expr, expected: bool
) -> list[int]:
    read = split_read(node)
    slots = _get_argument_slots(read[1]) if read else None
    if read and slots is not None and read[0].type.kind == "bool":
        keys = list(_project_rows(rows, slots))
        state_slots = list(map(facts.variables.get_slots(read[0]).get, keys, repeat(0)))
        if all(state_slots) and read[0].origin not in facts.ignored:
            return list(map(facts.literals.__getitem__, zip(state_slots, repeat(int(expected)))))
        if not any(state_slots):
            values = facts.variables.read_constants(read[0], keys)
            return [TRUE_FACT if value == expected else UNREACHABLE for value in values]
    return map_rows(rows, [node], lambda binding: facts.get_fact(node, binding, expected))


def _instantiate_schema(facts: FactTranslator, schema: GroundSchema) -> OperatorBlock:
    rows, writes = schema.rows, list[tuple[list[int], Iterable[int]]]()
    for rule in filter(_is_simple, _list_rules(facts, schema)):
        keys = _project_rows(rows, _get_argument_slots(rule.target or ()) or ())
        slots = list(map(facts.variables.get_slots(rule.attribute).get, keys, repeat(0)))
        if isinstance(body := rule.effect.body, ir.Argument):
            writes.append((slots, map(itemgetter(body.index), rows)))
        elif isinstance(body, ir.Const):
            writes.append((slots, repeat(body.value)))
    preconditions = _instantiate_condition(facts, rows, schema.action.precondition)
    return OperatorBlock(range(schema.offset, schema.offset + len(rows)), preconditions, writes)


def _instantiate_rule(facts: FactTranslator, schema: GroundSchema, rule: Rule) -> OperatorBlock:
    """An operator for each action, choice of variables, target and value."""
    variables, me, target = facts.variables, None, rule.target
    # The variables of a rule in `action any` follow the longest list of parameters.
    parameter_count = len(schema.action.parameters)
    padding = (0,) * (rule.variables[0].index - parameter_count if rule.variables else 0)
    if target is None:
        slot = parameter_count + len(padding) + len(rule.variables)
        me = ir.Argument(slot, "me", variables.domain.classes[rule.attribute.class_name])
        target = (me,)
    choices = list(product(*_list_rule_ranges(variables, rule)))
    rows = [row + padding + choice for row in schema.rows for choice in choices]
    slots, values = variables.get_slots(rule.attribute), variables.get_values(rule.attribute)
    reads_old = any(isinstance(node, ir.Old) for node in ir.walk_expression(rule.effect.body))

    def list_writes(binding: Binding) -> list[tuple[int, int, int]]:
        writes, targets = [], facts.list_tuples(target, binding)
        for ids, target_fact in zip(slots, repeat(TRUE_FACT)) if targets is None else targets:
            if ids in slots:
                old = facts.list_slot_cases(rule.attribute, ids) if reads_old else None
                inner = Binding(binding.arguments, {0: ids[0]} if me else {}, old)
                cases = facts.list_cases(rule.effect.body, inner)
                writes += [
                    (facts.combine_facts([target_fact, fact]), slots[ids], value)
                    for value, fact in (zip(values, repeat(TRUE_FACT)) if cases is None else cases)
                    if value in values
                ]
        return writes

    columns = _instantiate_condition(facts, rows, schema.action.precondition)
    columns += _instantiate_condition(facts, rows, rule.condition, me)
    row_writes = map_rows(rows, [*target, rule.effect.body], list_writes)
    indices = [index for index, writes in enumerate(row_writes) for _ in writes]
    write_facts, write_slots, write_values = (
        list(map(itemgetter(at), chain.from_iterable(row_writes))) for at in range(3)
    )
    return OperatorBlock(
        [schema.offset + index // len(choices) for index in indices],
        [*(list(map(column.__getitem__, indices)) for column in columns), write_facts],
        [(write_slots, write_values)],
    )


def _flatten_conjunction(facts: FactTranslator, fact: int) -> Iterator[int]:
    pending, seen = [fact], set()
    while pending:
        if (fact := pending.pop()) not in facts.conjuncts:
            yield fact
        elif fact not in seen:
            seen.add(fact)
            pending += reversed(facts.conjuncts[fact])


def _get_contradiction(facts: FactTranslator, fact: int) -> int:
    slot, value = facts.slots[fact], facts.values[fact]
    if slot in facts.variables.boolean_slots:
        return facts.literals[slot, 1 - value]
    return facts.writes[slot]


def _link_operators(
    facts: FactTranslator, blocks: Sequence[OperatorBlock], schema_count: int
) -> native.RelaxedGraph:
    """Every fact exists by now, so an effect that nothing tests can be omitted."""
    operator_count, fact_count = sum(len(block.actions) for block in blocks), len(facts.slots)
    precondition_count = sum(len(b.actions) * max(1, len(b.preconditions)) for b in blocks)
    effect_count = sum(len(b.actions) * (2 * len(b.writes) + len(b.effects)) for b in blocks)
    lengths = {
        "actions precondition_starts effect_starts precondition_counts": operator_count + 1,
        "consumer_starts achiever_starts contradicted_goals": fact_count + 1,
        "preconditions consumers": precondition_count,
        "effects achievers": effect_count,
    }
    graph = native.RelaxedGraph(
        fact_count=fact_count,
        slots=make_array("i", facts.slots),
        values=make_array("i", facts.values),
        **allocate_fields("i", lengths),
    )
    for number, block in enumerate(blocks, 1):
        effects: list[Iterable[int]] = list(block.effects)
        for slots, values in block.writes:
            effects.append(map(facts.literals.get, zip(slots, values), repeat(UNREACHABLE)))  # noqa: B905
            if facts.writes:
                effects.append(map(facts.writes.get, slots, repeat(UNREACHABLE)))
        columns = array("i", list(chain(block.actions, *block.preconditions, *effects)) or [0])
        counts = len(block.actions), len(block.preconditions), len(effects)
        compile_function(native.append_operators)(graph.address, get_address(columns), *counts)
        if number == schema_count:
            graph.applicability_count = graph.operator_count
    for arrays in (
        (graph.precondition_starts, graph.preconditions, graph.consumer_starts, graph.consumers),
        (graph.effect_starts, graph.effects, graph.achiever_starts, graph.achievers),
    ):
        compile_function(native.invert_edges)(graph.address, *map(get_address, arrays))
    edge_count = graph.consumer_starts[fact_count] + graph.achiever_starts[fact_count]
    graph.size = fact_count + graph.operator_count + edge_count
    return graph


def allocate_fields(type_code: TypeCode, lengths: Mapping[str, int]) -> dict[str, memoryview]:
    """Return a zeroed array for each of the space-separated names in the keys of `lengths`."""
    return {
        name: allocate_zeros(type_code, length)
        for names, length in lengths.items()
        for name in names.split()
    }
