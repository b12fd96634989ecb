"""Seeded random programs in the Python subset that the translator accepts.

They terminate, index within bounds and never overflow 64 bits, so Python defines their results.
"""

from random import Random

ARRAY_LENGTH = 16
HEADER = """\
from __future__ import annotations
from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I16, I32, I64, U8, Record, prefetch

POSITIVE, NEGATIVE, ENABLED = 7, -3, True

class ProgramCounters(Record):
    call_hash: int
    total: int

class ProgramMemory(Record):
    counters: ProgramCounters
    u8: U8
    i16: I16
    i32: I32
    i64: I64

def log_value(memory: ProgramMemory, value: int) -> int:
    "The hash records the number and the order of evaluations."
    memory.counters.call_hash = (memory.counters.call_hash * 31 + value % 1009 + 1) % 1000003
    return value

def get_counters(memory: ProgramMemory, value: int) -> ProgramCounters:
    log_value(memory, value)
    return memory.counters

def get_tail(memory: ProgramMemory, start: int) -> I32:
    return memory.i32[log_value(memory, start) & 7 :]

def clear_item(items: I32, index: int) -> None:
    if index & 1:
        return
    items[index & 7] = 0
"""
VARIABLES = ["a", "b", "c", "i", "j"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
# Formats that reduce a value to the range of a variable or of each array's items.
VARIABLE_RANGE = "({} % 2001 - 1000)"
ITEM_RANGES = {
    "memory.u8": "({} & 255)",
    "memory.i16": "({} % 65536 - 32768)",
    "memory.i32": "({} % 4294967296 - 2147483648)",
    "memory.i64": "({} % 1099511627776 - 549755813888)",
}


def generate_program(seed, function_count):
    """Return a module whose functions f0, f1, ... take (memory: ProgramMemory, a, b)."""
    generator = ProgramGenerator(Random(seed))
    return "\n".join([HEADER, *map(generator.generate_function, range(function_count))])


def indent_lines(lines):
    return [f"    {line}" for line in lines]


class ProgramGenerator:
    def __init__(self, rng):
        self.rng, self.choose, self.loop_count, self.callee = rng, rng.choice, 0, None

    def generate_function(self, index):
        # Only odd functions call another, which bounds the running time.
        self.callee = f"f{index - 1}" if index % 2 else None
        body = ["c, i, j, tail = 1, 2, 3, memory.i32", *self.generate_block(2, False, 5)]
        body.append("return a + 3 * b + 5 * c + 7 * i + 11 * j + tail[0]")
        decorator = self.choose(["", "@alwaysinline", "@noinline"])
        header = f"def f{index}(memory: ProgramMemory, a: int, b: int) -> int:"
        return "\n".join([decorator, header, *indent_lines(body)])

    def generate_block(self, depth, in_loop, length=2):
        return [line for _ in range(length) for line in self.generate_statement(depth, in_loop)]

    def generate_statement(self, depth, in_loop):
        kinds = ["assign", "swap", "augment", "store", "slice", "call", "jump"]
        variable, value = self.choose(VARIABLES), self.generate_integer(2)
        match self.choose(kinds + ["if", "for", "for", "while"] * depth):
            case "assign":
                return [f"{variable} = {VARIABLE_RANGE.format(value)}"]
            case "swap":
                item = f"memory.i64[{variable} & 15]"
                return [f"{variable}, {item}, c = {VARIABLE_RANGE.format(value)}, c, {variable}"]
            case "augment":
                item = f"memory.i64[{self.generate_index(1)}]"
                field = f"get_counters(memory, {self.generate_integer(0)}).total"
                target = self.choose([variable, item, field])
                operator = self.choose(["+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>"])
                lines = [f"{target} {operator}= {value} % 5 + 1"]
                return [*lines, f"{target} %= 997"]
            case "store":
                array = self.choose(list(ITEM_RANGES))
                return [f"{array}[{self.generate_index(1)}] = {ITEM_RANGES[array].format(value)}"]
            case "slice":
                tail = self.choose([f"get_tail(memory, {value})", f"memory.i32[{value} & 3 :][2:]"])
                return [f"tail = {tail}", f"tail[{variable} & 7] = {variable}"]
            case "call":
                return [self.choose([f"clear_item(tail, {value})", "prefetch(tail, 99)"])]
            case "jump":
                jump = self.choose(["break", "continue"]) if in_loop else f"return {value}"
                return [f"if {self.generate_condition(1)} and {variable} & 1:", f"    {jump}"]
            case "if":
                heads = [f"{word} {self.generate_condition(2)}:" for word in ("if", "elif")]
                return [
                    line
                    for head in self.choose([heads[:1], [heads[0], "else:"], [*heads, "else:"]])
                    for line in [head, *indent_lines(self.generate_block(depth - 1, in_loop))]
                ]
            case "for":
                start, stop, step = (self.generate_integer(1) for _ in range(3))
                arguments = self.choose(
                    [
                        f"{stop} % 6 - 1",
                        f"{start} % 4 - 2, {stop} % 5",
                        f"{start} % 4, {stop} % 9, {step} % 3 + 1",
                        f"{start} % 6, {stop} % 4 - 2, -({step} % 2 + 1)",
                    ]
                )
                body = self.generate_block(depth - 1, True)
                return [f"for {variable} in range({arguments}):", *indent_lines(body)]
        self.loop_count += 1
        counter = f"n{self.loop_count}"
        head = f"while {counter} < 4 and ({counter} < 1 or {self.generate_condition(1)}):"
        body = [f"{counter} += 1", *self.generate_block(depth - 1, True)]
        return [f"{counter} = 0", head, *indent_lines(body)]

    def generate_index(self, depth):
        return f"{self.generate_integer(depth)} & {ARRAY_LENGTH - 1}"

    def generate_condition(self, depth):
        """Any integer is a valid condition, also as an operand of `and` and `or`."""
        if depth <= 0:
            return self.generate_integer(0)
        left, right = self.generate_condition(depth - 1), self.generate_condition(depth - 1)
        forms = [f"({left} and {right})", f"({left} or {right})", f"(not {left})"]
        return self.choose([*forms, *(self.generate_comparison(depth - 1) for _ in range(3))])

    def generate_comparison(self, depth):
        links = (
            f" {self.choose(COMPARISONS)} {self.generate_integer(depth)}"
            for _ in range(self.choose([1, 1, 2, 3]))
        )
        return f"({self.generate_integer(depth)}{''.join(links)})"

    def generate_integer(self, depth):
        if depth <= 0:
            constant = self.choose(["POSITIVE", "NEGATIVE", "ENABLED", "0", "1", "2", "4294967301"])
            variable = self.choose(VARIABLES)
            fields = ["memory.counters.total", f"log_value(memory, {variable})"]
            return self.choose([variable, variable, constant, *fields])
        left, right = self.generate_integer(depth - 1), self.generate_integer(depth - 1)
        forms = [f"({left} {operator} {right})" for operator in "+-&|^"]
        forms += [f"({left} {operator} ({right} | 1))" for operator in ("//", "%")]
        forms += [
            f"(({left} % 4001 - 2000) * ({right} % 4001 - 2000))",
            f"(({left} % 201 - 100) << ({right} & 31))",
            f"({left} >> ({right} & 63))",
            f"(-{left})",
            f"(~int({left}))",
            f"abs({left})",
            f"min({left}, {right})",
            f"max({left}, {right}, c)",
            f"({left} if {self.generate_condition(depth - 1)} else {right})",
            f"(not {self.generate_condition(depth - 1)})",
            f"({left} < {right} {self.choose(['and', 'or'])} {self.generate_comparison(0)})",
            self.generate_comparison(depth - 1),
            f"{self.choose(list(ITEM_RANGES))}[{left} & {ARRAY_LENGTH - 1}]",
            f"tail[{left} & 7]",
        ]
        if self.callee:
            forms.append(f"{self.callee}(memory, {left} % 100, {right} % 100)")
        return self.choose(forms)
