"""Translates a subset of Python to LLVM IR.

Every value is a wrapping 64-bit integer, an array or a Record (see `memory`). The subset has
assignment, `if`, `while`, `for ... in range`, `break`, `continue`, `return`, integer and boolean
operators, `int`, `min`, `max`, `abs`, indexing, `array[start:]`, fields, global integer constants,
and positional calls of other such functions. It differs from Python as follows:

- `and` and `or` evaluate to 0 or 1, and a store truncates its value to the item width.
- The step of a `range` must be positive, or a minus sign before a positive value.
- Division by 0, a shift count outside 0..63, and a negative or out-of-range index are undefined
  behaviour. `pytest --check-bounds` checks every index.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable, Mapping
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

from doo.interpreter.compiler.memory import Record

ITEM_BITS = {"U8": 8, "I16": 16, "I32": 32, "I64": 64}
OPCODES: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.LShift: "shl", ast.RShift: "ashr"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
}
CONDITION_CODES: dict[type, str] = {
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt"},
    **{ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"},
}


class FunctionSource(NamedTuple):
    """The syntax tree of a function, and the values of its global names."""

    tree: ast.FunctionDef
    global_values: Mapping[str, Any]


class Operand(NamedTuple):
    text: str
    type_name: str = "int"


class MemoryLocation(NamedTuple):
    """An array item or a record field."""

    pointer: str
    bits: int
    alias_tag: str
    type_name: str


def get_function_source(function: Any) -> FunctionSource:
    trees = _parse_functions(function.__code__.co_filename, inspect.getmodule(function))
    return FunctionSource(trees[function.__name__], function.__globals__)


@cache
def _parse_functions(file: str, module: Any) -> dict[str, ast.FunctionDef]:
    body = ast.parse(inspect.getsource(module), file).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def translate_module(exports: Mapping[str, FunctionSource]) -> str:
    """Return a module that defines each export under its symbol, and all their callees."""
    module = ModuleBuilder()
    for symbol, source in exports.items():
        module.get_symbol(source, symbol)
    definitions = []
    while module.pending:
        source, symbol = module.pending.pop()
        linkage = "" if symbol in exports else "internal "
        definitions.append(FunctionBuilder(module, source).define_function(symbol, linkage))
    return "\n".join([*definitions, *module.list_declarations()])


class ModuleBuilder:
    def __init__(self) -> None:
        self.symbols: dict[ast.FunctionDef, str] = {}
        self.pending: list[tuple[FunctionSource, str]] = []
        self.alias_classes: dict[str, int] = {}

    def get_symbol(self, source: FunctionSource, export_name: str = "") -> str:
        if source.tree not in self.symbols:
            self.symbols[source.tree] = export_name or f"{source.tree.name}.{len(self.symbols)}"
            self.pending.append((source, self.symbols[source.tree]))
        return self.symbols[source.tree]

    def get_alias_tag(self, name: str) -> str:
        """Return TBAA metadata: arrays of different widths, and different fields, never alias."""
        return f"!tbaa !{2 * self.alias_classes.setdefault(name, len(self.alias_classes)) + 2}"

    def list_declarations(self) -> Iterable[str]:
        yield "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        yield '!0 = !{!"memory"}'
        for name, index in self.alias_classes.items():
            node = 2 * index + 1
            yield f'!{node} = !{{!"{name}", !0, i64 0}}'
            yield f"!{node + 1} = !{{!{node}, !{node}, i64 0}}"


class FunctionBuilder:
    def __init__(self, module: ModuleBuilder, source: FunctionSource) -> None:
        self.module, self.source = module, source
        self.lines: list[str] = []
        self.variable_types: dict[str, str] = {}
        self.loop_labels: list[tuple[str, str]] = []  # the targets of `continue` and `break`
        self.name_count = 0

    def define_function(self, symbol: str, linkage: str) -> str:
        parameters = self.source.tree.args.args
        for parameter in parameters:
            argument = Operand(f"%a.{parameter.arg}", _get_type_name(parameter.annotation))
            self.store_variable(parameter.arg, argument)
        self.emit_block(self.source.tree.body)
        signature = ", ".join(f"i64 %a.{parameter.arg}" for parameter in parameters)
        attributes = " ".join(map(ast.unparse, self.source.tree.decorator_list))
        header = f"define {linkage}i64 @{symbol}({signature}) nounwind {attributes} {{"
        variables = [f"%v.{name} = alloca i64" for name in self.variable_types]
        return "\n".join([header, *variables, *self.lines, "ret i64 0", "}"])

    def make_name(self) -> str:
        """Return an unused name, which no Python identifier can equal."""
        self.name_count += 1
        return f"t.{self.name_count}"

    def emit_value(self, instruction: str) -> str:
        """Append `instruction`, and return the register that holds its result."""
        self.lines.append(f"%{(name := self.make_name())} = {instruction}")
        return f"%{name}"

    def emit_jump(self, target: str, next_label: str = "") -> None:
        self.lines += [f"br label %{target}", f"{next_label or self.make_name()}:"]

    def store_variable(self, name: str, value: Operand) -> None:
        if self.variable_types.setdefault(name, value.type_name) != value.type_name:
            raise TypeError(f"variable {name} changes its type in {self.source.tree.name}")
        self.lines.append(f"store i64 {value.text}, ptr %v.{name}")

    def store_temporary(self, node: ast.expr) -> ast.Name:
        """Evaluate `node` once, into a new variable."""
        self.store_variable(name := self.make_name(), self.emit_expression(node))
        return ast.Name(name)

    def build_unsupported_error(self, node: ast.AST) -> TypeError:
        name, text = self.source.tree.name, ast.unparse(node)
        return TypeError(f"unsupported syntax in native function {name}: {text}")

    def emit_block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.emit_statement(statement)

    def emit_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.emit_expression(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                results = [self.emit_expression(value) for value in values]
                for target, result in zip(targets, results, strict=True):
                    self.emit_assignment(target, result)
            case ast.Assign([target], value):
                self.emit_assignment(target, self.emit_expression(value))
            case ast.AugAssign(target, operator, value):
                # The target is read and written, but its operands are evaluated once.
                if not isinstance(target, ast.Name):
                    base = self.store_temporary(target.value)
                    target = (
                        ast.Subscript(base, self.store_temporary(target.slice))
                        if isinstance(target, ast.Subscript)
                        else ast.Attribute(base, target.attr)
                    )
                self.emit_statement(ast.Assign([target], ast.BinOp(target, operator, value)))
            case ast.Return(value):
                result = self.emit_expression(value or ast.Constant(0))
                self.lines += [f"ret i64 {result.text}", f"{self.make_name()}:"]
            case ast.If(test, body, else_body):
                if_true, if_false, end = (self.make_name() for _ in range(3))
                self.emit_branch(test, if_true, if_false, next_label=if_true)
                self.emit_block(body)
                self.emit_jump(end, next_label=if_false)
                self.emit_block(else_body)
                self.emit_jump(end, next_label=end)
            case ast.While(test, body, []):
                self.emit_loop(test, body, [])
            case ast.For(ast.Name() as target, ast.Call(ast.Name("range"), arguments), body, []):
                self.emit_range_loop(target, arguments, body)
            case ast.Continue() | ast.Break():
                self.emit_jump(self.loop_labels[-1][isinstance(node, ast.Break)])
            case _:
                raise self.build_unsupported_error(node)

    def emit_loop(self, test: ast.expr, body: list[ast.stmt], increment: list[ast.stmt]) -> None:
        header, body_label, latch, end = (self.make_name() for _ in range(4))
        self.emit_jump(header, next_label=header)
        self.emit_branch(test, body_label, end, next_label=body_label)
        self.loop_labels.append((latch, end))
        self.emit_block(body)
        self.loop_labels.pop()
        self.emit_jump(latch, next_label=latch)
        self.emit_block(increment)
        self.emit_jump(header, next_label=end)

    def emit_range_loop(
        self, target: ast.Name, arguments: list[ast.expr], body: list[ast.stmt]
    ) -> None:
        """As in Python, the counter is separate from `target`, which `body` may assign to."""
        arguments = [ast.Constant(0), *arguments] if len(arguments) == 1 else arguments
        counter, stop, step = map(self.store_temporary, [*arguments, ast.Constant(1)][:3])
        is_descending = len(arguments) == 3 and isinstance(arguments[2], ast.UnaryOp)
        self.emit_loop(
            ast.Compare(counter, [ast.Gt() if is_descending else ast.Lt()], [stop]),
            [ast.Assign([target], counter), *body],
            [ast.AugAssign(counter, ast.Add(), step)],
        )

    def emit_branch(self, test: ast.expr, if_true: str, if_false: str, next_label: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.emit_branch(operand, if_false, if_true, next_label)
            case ast.BoolOp(operator, [*operands, last]):
                for operand in operands:
                    rest = self.make_name()
                    targets = (rest, if_false) if isinstance(operator, ast.And) else (if_true, rest)
                    self.emit_branch(operand, *targets, next_label=rest)
                self.emit_branch(last, if_true, if_false, next_label)
            case _:
                bit = self.emit_value(f"icmp ne i64 {self.emit_expression(test).text}, 0")
                branch = f"br i1 {bit}, label %{if_true}, label %{if_false}"
                self.lines += [branch, f"{next_label}:"]

    def emit_assignment(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name):
            return self.store_variable(target.id, value)
        pointer, bits, alias_tag, _ = self.emit_location(target)
        item = value.text if bits == 64 else self.emit_value(f"trunc i64 {value.text} to i{bits}")
        self.lines.append(f"store i{bits} {item}, ptr {pointer}, {alias_tag}")

    def emit_location(self, node: ast.expr) -> MemoryLocation:
        match node:
            case ast.Subscript(value, index):
                array = self.emit_expression(value)
                pointer = self.emit_item_pointer(array, self.emit_expression(index).text)
                alias_tag = self.module.get_alias_tag(array.type_name)
                return MemoryLocation(pointer, ITEM_BITS[array.type_name], alias_tag, "int")
            case ast.Attribute(value, field):
                record = self.emit_expression(value)
                field_types = Record.by_name[record.type_name].field_types
                pointer = self.emit_pointer(record.text, 64, str(list(field_types).index(field)))
                alias_tag = self.module.get_alias_tag(f"{record.type_name}.{field}")
                return MemoryLocation(pointer, 64, alias_tag, field_types[field])
        raise self.build_unsupported_error(node)

    def emit_item_pointer(self, array: Operand, index: str) -> str:
        return self.emit_pointer(array.text, ITEM_BITS[array.type_name], index)

    def emit_pointer(self, address: str, bits: int, index: str) -> str:
        base = self.emit_value(f"inttoptr i64 {address} to ptr")
        return self.emit_value(f"getelementptr i{bits}, ptr {base}, i64 {index}")

    def emit_slice(self, array: Operand, start: str) -> Operand:
        offset = self.emit_value(f"mul i64 {start}, {ITEM_BITS[array.type_name] // 8}")
        return Operand(self.emit_value(f"add i64 {array.text}, {offset}"), array.type_name)

    def emit_expression(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(int(number)):
                return Operand(str((number + 2**63) % 2**64 - 2**63))
            case ast.Name(name) if name in self.variable_types:
                return Operand(
                    self.emit_value(f"load i64, ptr %v.{name}"), self.variable_types[name]
                )
            case ast.Name(name):
                return self.emit_expression(ast.Constant(self.source.global_values[name]))
            case ast.Subscript(value, ast.Slice(ast.expr() as start, None, None)):
                array = self.emit_expression(value)
                return self.emit_slice(array, self.emit_expression(start).text)
            case ast.Subscript() | ast.Attribute():
                pointer, bits, alias_tag, type_name = self.emit_location(node)
                item = self.emit_value(f"load i{bits}, ptr {pointer}, {alias_tag}")
                if bits < 64:
                    item = self.emit_value(
                        f"{'zext' if bits == 8 else 'sext'} i{bits} {item} to i64"
                    )
                return Operand(item, type_name)
            case ast.UnaryOp(ast.USub(), operand):
                return self.emit_expression(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.emit_expression(ast.BinOp(ast.Constant(-1), ast.BitXor(), operand))
            case ast.UnaryOp(ast.Not()) | ast.BoolOp():
                return self.emit_expression(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, if_true, if_false):
                result = ast.Name(self.make_name())
                self.emit_statement(
                    ast.If(test, [ast.Assign([result], if_true)], [ast.Assign([result], if_false)])
                )
                return self.emit_expression(result)
            case ast.BinOp(left, operator, right):
                first, second = self.emit_expression(left).text, self.emit_expression(right).text
                if type(operator) in OPCODES:
                    return Operand(
                        self.emit_value(f"{OPCODES[type(operator)]} i64 {first}, {second}")
                    )
                if isinstance(operator, ast.FloorDiv | ast.Mod):
                    return self.emit_division(first, second, isinstance(operator, ast.Mod))
            case ast.Compare(left, [relation], [right]) if type(relation) in CONDITION_CODES:
                first, second = self.emit_expression(left).text, self.emit_expression(right).text
                bit = self.emit_value(
                    f"icmp {CONDITION_CODES[type(relation)]} i64 {first}, {second}"
                )
                return Operand(self.emit_value(f"zext i1 {bit} to i64"))
            case ast.Compare(left, [relation, *relations], [middle, *rest]) if rest:
                # A chain short-circuits, and evaluates each operand at most once.
                left, middle = self.store_temporary(left), self.store_temporary(middle)
                head = ast.Compare(left, [relation], [middle])
                tail = ast.Compare(middle, relations, rest)
                return self.emit_expression(ast.BoolOp(ast.And(), [head, tail]))
            case ast.Call(ast.Name("prefetch"), [value, index], []):
                pointer = self.emit_location(ast.Subscript(value, index)).pointer
                hints = "i32 0, i32 3, i32 1"  # a read, with high locality, of data
                self.lines.append(f"call void @llvm.prefetch.p0(ptr {pointer}, {hints})")
                return Operand("0")
            case ast.Call(ast.Name(name), arguments, []):
                return self.emit_call(name, [self.emit_expression(a).text for a in arguments])
        raise self.build_unsupported_error(node)

    def emit_division(self, dividend: str, divisor: str, is_modulo: bool) -> Operand:
        """`sdiv` truncates and Python floors: they differ if the signs of the operands differ."""
        remainder = self.emit_value(f"srem i64 {dividend}, {divisor}")
        sign_bits = self.emit_value(f"xor i64 {remainder}, {divisor}")
        signs_differ = self.emit_value(f"icmp slt i64 {sign_bits}, 0")
        is_inexact = self.emit_value(f"icmp ne i64 {remainder}, 0")
        needs_correction = self.emit_value(f"and i1 {signs_differ}, {is_inexact}")
        truncated = remainder if is_modulo else self.emit_value(f"sdiv i64 {dividend}, {divisor}")
        correction = divisor if is_modulo else -1
        addend = self.emit_value(f"select i1 {needs_correction}, i64 {correction}, i64 0")
        return Operand(self.emit_value(f"add i64 {truncated}, {addend}"))

    def emit_call(self, name: str, arguments: list[str]) -> Operand:
        if name == "int":
            return Operand(arguments[0])
        if name in ("min", "max", "abs"):
            result, *candidates = arguments
            condition_code = "slt" if name == "min" else "sgt"
            for candidate in candidates or [self.emit_value(f"sub i64 0, {result}")]:
                bit = self.emit_value(f"icmp {condition_code} i64 {candidate}, {result}")
                result = self.emit_value(f"select i1 {bit}, i64 {candidate}, i64 {result}")
            return Operand(result)
        if name == "call":
            callee, return_type = self.emit_value(f"inttoptr i64 {arguments.pop(0)} to ptr"), "int"
        else:
            value = self.source.global_values[name]
            source = get_function_source(value) if isinstance(value, FunctionType) else value
            if len(arguments) != len(source.tree.args.args):
                raise TypeError(f"wrong number of arguments to {name} in {self.source.tree.name}")
            callee = f"@{self.module.get_symbol(source)}"
            return_type = _get_type_name(source.tree.returns)
        argument_list = ", ".join(f"i64 {argument}" for argument in arguments)
        return Operand(self.emit_value(f"call i64 {callee}({argument_list})"), return_type)


def _get_type_name(annotation: ast.expr | None) -> str:
    return annotation.id if isinstance(annotation, ast.Name) and annotation.id != "bool" else "int"
