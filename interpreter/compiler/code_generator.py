"""Generates native source for a domain's predicates and effects.

The source holds only numbers and generated names, so user text cannot be injected.
"""

from __future__ import annotations

from collections import Counter
from typing import assert_never

from doo.dsl.ir.domain import ObjectClass, Predicate
from doo.dsl.ir.expressions import (
    Argument,
    AttributeRead,
    Const,
    ConstantObject,
    Dereference,
    Expr,
    ObjectId,
    Old,
    Operation,
    PredicateCall,
    ProblemGoal,
    Quantifier,
    ReferenceCall,
    RelationalExpr,
    RelationalNode,
    RelationRead,
    SameObject,
    get_children,
    walk_expression,
)
from doo.interpreter.compiler.layout import DomainLayout
from doo.interpreter.compiler.state_native import ANONYMOUS_QUERY

EXISTS, COUNT = "return 1", "found += 1"
INFIX_OPERATORS = {"/": "//"} | {
    name: name for name in ("+", "-", "*", "%", "==", "!=", "<", "<=", ">", ">=", "and", "or")
}

SCAN = """\
    found = 0
    for {me} in range(state[{block} + FIRST], state[{block} + END], state[{block} + STRIDE]):
        if {body}:
            {on_match}
"""
# The first comparison tests both coordinates: a branch on x alone is often mispredicted.
GRID_LOOKUP = """\
    found, x, y = 0, {x}, {y}
    {me} = state[get_cell_index(state, {block}, x, y)]
    while {me}:
        if state[{me} + X] ^ x == -(state[{me} + Y] ^ y) and state[{me} + X] == x and {body}:
            {on_match}
        {me} = state[{me} + NEXT]
        if {me} and not add_work(state, {work}):
            return 0
"""


class CodeGenerator:
    def __init__(self, layout: DomainLayout) -> None:
        self.layout, self.blocks, self.offsets = layout, layout.blocks, layout.offsets
        self.functions: dict[tuple[str, str], str] = {}
        self.predicates: dict[Predicate, str] = {}
        self.query_ids: dict[tuple[str, bool, str], int] = {}

    def format_source(self) -> str:
        return "".join(
            f"def {name}({parameters}):\n{body}\n"
            for (parameters, body), name in self.functions.items()
        )

    def generate_predicate(self, predicate: Predicate) -> str:
        """Return the name of a function of the state and one or more row indexes."""
        if predicate not in self.predicates:
            body = f"    return {self.generate_expression(predicate.body)}\n"
            parameters = ["state: I32", *_list_variable_names(max(1, len(predicate.subjects)))]
            self.predicates[predicate] = self.define_function(parameters, body)
        return self.predicates[predicate]

    def generate_effect(self, body: Expr) -> str:
        return self.define_function(["old"], f"    return {self.generate_expression(body)}\n")

    def generate_term(self, body: Expr) -> str:
        """Return the name of a function of the state, the row of `me` and the old value."""
        text = f"    return {self.generate_expression(body)}\n"
        return self.define_function(["state: I32", "o0", "old"], text)

    def define_function(self, parameters: list[str], body: str) -> str:
        return self.functions.setdefault((", ".join(parameters), body), f"f{len(self.functions)}")

    def generate_expression(self, expression: Expr) -> str:
        match expression:
            case Const(value):
                return str(int(value))
            case AttributeRead(variable, attribute):
                return f"state[o{variable} + {self.offsets[attribute]}]"
            case SameObject(left, right):
                return f"(o{left} == o{right})"
            case PredicateCall(predicate, variables):
                objects = ", ".join(f"o{variable}" for variable in variables) or "0"
                return f"{self.generate_predicate(predicate)}(state, {objects})"
            case Quantifier():
                return self.generate_family_quantifier(expression)
            case Operation(name, operands):
                return self.generate_operator(
                    name, [self.generate_expression(operand) for operand in operands]
                )
            case Old():
                return "old"
            case RelationalNode():
                return self.generate_relational_node(expression)
            case _:
                assert_never(expression)

    def generate_relational_node(self, node: RelationalExpr) -> str:
        header, object_rows = self.layout.header, self.layout.object_rows
        operands = [self.generate_expression(child) for child in get_children(node)]
        names = _list_variable_names(len(operands))
        rows = [f"state[{object_rows} + {name}]" for name in names]
        match node:
            case Argument(index):
                return f"state[{header} + ARGUMENTS + {index}]"
            case ObjectId(variable):
                return f"state[o{variable} + ID]"
            case ConstantObject(_, owner, index):
                return f"(state[{self.layout.id_ranges[owner.name]} + FIRST_ID] + {index})"
            case ProblemGoal():
                own_goal = f"is_goal_satisfied(state, {header})"
                return f"({own_goal} if state[{header} + GOAL_START] else {operands[0]})"
            case Dereference(_, attribute):
                read = f"state[{rows[0]} + {self.offsets[attribute]}]"
                lines = [f"return {read} if o0 else {attribute.type.zero}"]
            case ReferenceCall(predicate):
                call = f"{self.generate_predicate(predicate)}(state, {', '.join(rows)})"
                lines = [f"return {' and '.join(names)} and {call}"]
            case RelationRead(relation):
                descriptor = self.layout.descriptors[relation.name]
                lines = [f"state[{header} + SCRATCH + {i}] = {n}" for i, n in enumerate(names)]
                slot = f"find_atom(state, {descriptor}, state[{header} + SCRATCH :])"
                lines.append(f"return state[{slot}]")
            case _:
                assert_never(node)
        body = "".join(f"    {line}\n" for line in lines)
        function = self.define_function(["state: I32", *names], body)
        return f"{function}({', '.join(['state', *operands])})"

    def generate_operator(self, name: str, operands: list[str]) -> str:
        match name, operands:
            case "not", [operand]:
                return f"(not {operand})"
            case "if", [test, if_true, if_false]:
                return f"({if_true} if {test} else {if_false})"
            case "pick", [index, *choices]:
                names = _list_variable_names(len(choices))
                cases = (f"    if index == {i}:\n        return o{i}\n" for i in range(len(names)))
                function = self.define_function(["index", *names], "".join(cases))
                return f"{function}({index}, {', '.join(choices)})"
            case (("abs" | "min" | "max"), _):
                return f"{name}({', '.join(operands)})"
        return f"({f' {INFIX_OPERATORS[name]} '.join(operands)})"

    def generate_family_quantifier(self, node: Quantifier) -> str:
        """Each class has its own rows. They share one function for the body."""
        body, family = self.generate_expression(node.body), node.object_class.family
        if len(family) > 1:
            names = _list_variable_names(node.variable + 1)
            function = self.define_function(["state: I32", *names], f"    return {body}\n")
            body = f"{function}(state, {', '.join(names)})"
        calls = [self.generate_quantifier(node, cls, body) for cls in family]
        if len(calls) == 1:
            return calls[0]
        if node.kind == "exists":
            return f"({' or '.join(calls)})"
        outer = _list_variable_names(node.variable)
        lines = "".join(f"    found += {call}\n" for call in calls)
        name = self.define_function(
            ["state: I32", *outer], f"    found = 0\n{lines}    return found\n"
        )
        return f"{name}({', '.join(['state', *outer])})"

    def generate_quantifier(self, node: Quantifier, cls: ObjectClass, body: str) -> str:
        block = self.blocks[cls.name]
        x, y = map(self.generate_expression, node.position) if node.position else ("0", "0")
        on_match = EXISTS if node.kind == "exists" else COUNT
        work = self.format_work(node.body) if node.position else ""
        loop = (GRID_LOOKUP if node.position else SCAN).format(
            me=f"o{node.variable}", block=block, body=body, x=x, y=y, on_match=on_match, work=work
        )
        hidden = self.generate_hidden_query(node, block, body)
        epilogue = f"    return found + {hidden} if state[{block} + HIDDEN] else found\n"
        outer = _list_variable_names(node.variable)
        name = self.define_function(["state: I32", *outer], loop + epilogue)
        return f"{name}({', '.join(['state', *outer])})"

    def format_work(self, body: Expr) -> str:
        """Return an expression for the object visits of `body`, with one object per grid cell."""
        terms = [
            " * ".join([str(count), *(f"count_rows(state, {block})" for block in blocks)])
            for blocks, count in self.count_scans(body).items()
        ]
        return " + ".join(["1", *terms])

    def count_scans(self, expression: Expr) -> Counter[tuple[int, ...]]:
        """Count the nested scans in `expression`, keyed by the blocks of the scanned classes."""
        if isinstance(expression, PredicateCall):
            return self.count_scans(expression.predicate.body)
        scans = sum(map(self.count_scans, get_children(expression)), Counter[tuple[int, ...]]())
        if isinstance(expression, ReferenceCall):
            return scans + self.count_scans(expression.predicate.body)
        if isinstance(expression, Quantifier) and not expression.position:
            blocks = [self.blocks[cls.name] for cls in expression.object_class.family]
            inner_scans = (scans or {(): 1}).items()
            return Counter({(block, *inner): n for block in blocks for inner, n in inner_scans})
        return scans

    def generate_hidden_query(self, node: Quantifier, block: int, body: str) -> str:
        """Return the call that guesses `node` for hidden objects. Equal queries share an id."""
        if node.kind == "count":
            return f"guess_count(state, {block})"
        outer = sorted(v for v in _find_referenced_variables(node.body) if v < node.variable)
        text = f"{node.variable} {body}" if outer else body
        key = node.object_class.name, node.position is None, text
        query_id = self.query_ids.setdefault(key, len(self.query_ids))
        query = query_id if len(outer) < 2 else ANONYMOUS_QUERY
        subject = f"o{outer[0]}" if outer else "0"
        if node.position:
            return f"guess_at(state, {block}, {query}, x, y, {subject})"
        return f"guess_answer(state, {query}, 0, 0, {subject})"


def _list_variable_names(count: int) -> list[str]:
    return [f"o{variable}" for variable in range(count)]


def _find_referenced_variables(expression: Expr) -> set[int]:
    variable_ids: set[int] = set()
    for node in walk_expression(expression):
        match node:
            case AttributeRead(variable):
                variable_ids.add(variable)
            case SameObject(left, right):
                variable_ids |= {left, right}
            case PredicateCall(_, variables):
                variable_ids.update(variables)
    return variable_ids
