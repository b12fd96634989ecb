"""The test mode `pytest --check-bounds`: native code checks every index and raises IndexError.

`get_address` then returns a handle: a buffer id in the high bits and a byte offset in the low
OFFSET_BITS. A table holds the address and the size of each buffer. A failed check records its
operands and returns from every native frame, and the Python caller raises.

An index is checked against its whole buffer, not against a part such as one row. Use after free is
not detected, and child processes run unchecked.
"""

import ast
import ctypes
from array import array
from functools import cache
from itertools import count

import llvmlite.binding as llvm

from doo.interpreter.compiler import jit, memory, translator
from doo.interpreter.compiler.fingerprint import hash_source_file
from doo.interpreter.compiler.translator import ITEM_BITS, Operand

OFFSET_BITS, MAX_BUFFER_COUNT = 40, 1 << 22
FIRST_BUFFER_ID = 1 << 8  # a raw 48-bit address has a lower id, so it fails every check

# `check_range` returns the address of item `index`, or 0 unless `count` items from there exist.
RUNTIME = f"""
@doo_buffers = external global i64
@doo_violation = external global i64

define internal i64 @check_range(i64 %handle, i64 %index, i64 %count, i64 %shift, ptr %site)
    noinline {{
  %high = lshr i64 %handle, {OFFSET_BITS}
  %id = and i64 %high, {MAX_BUFFER_COUNT - 1}
  %offset = and i64 %handle, {(1 << OFFSET_BITS) - 1}
  %entry = getelementptr [2 x i64], ptr @doo_buffers, i64 %id
  %size_pointer = getelementptr i64, ptr %entry, i64 1
  %size = load i64, ptr %size_pointer
  %bytes = sub i64 %size, %offset
  %length = ashr i64 %bytes, %shift
  %last = sub i64 %length, %count
  %spare = sub i64 %last, %index
  %operands = or i64 %index, %count
  %differences = or i64 %last, %spare
  %signs = or i64 %operands, %differences
  %is_valid = icmp sge i64 %signs, 0
  br i1 %is_valid, label %valid, label %invalid
valid:
  %base = load i64, ptr %entry
  %start = add i64 %base, %offset
  %distance = shl i64 %index, %shift
  %address = add i64 %start, %distance
  ret i64 %address
invalid:
  %end = add i64 %index, %count
  %last_index = sub i64 %end, 1
  call void @record_violation(ptr %site, i64 %last_index, i64 %length)
  ret i64 0
}}

; A slice may start past the end, as in Python. Its offset must not carry into the buffer id.
define internal void @check_slice(i64 %handle, i64 %start, i64 %shift, ptr %site) noinline {{
  %is_valid = icmp ult i64 %start, {1 << OFFSET_BITS - 4}
  br i1 %is_valid, label %end, label %invalid
invalid:
  call i64 @check_range(i64 %handle, i64 %start, i64 1, i64 %shift, ptr %site)
  br label %end
end:
  ret void
}}

define internal void @record_violation(ptr %site, i64 %index, i64 %length) {{
  store volatile ptr %site, ptr @doo_violation
  store i64 %index, ptr getelementptr (i64, ptr @doo_violation, i64 1)
  store i64 %length, ptr getelementptr (i64, ptr @doo_violation, i64 2)
  ret void
}}
"""
# The engine calls these C functions through record fields of the same name. Each entry gives the
# arguments that are arrays; the last argument is a byte count.
C_ARRAY_ARGUMENTS = {"memset": [0], "memmove": [0, 1]}


class CheckedModuleBuilder(translator.ModuleBuilder):
    def __init__(self):
        super().__init__()
        self.sites = {}

    def get_site_symbol(self, description):
        return self.sites.setdefault(description, f"@site.{len(self.sites)}")

    def list_declarations(self):
        yield from super().list_declarations()
        yield RUNTIME
        for text, symbol in self.sites.items():
            yield f'{symbol} = private constant [{len(text) + 1} x i8] c"{text}\\00"'


class CheckedFunctionBuilder(translator.FunctionBuilder):
    line_number = 0

    def emit_statement(self, node):
        self.line_number = getattr(node, "lineno", self.line_number)
        super().emit_statement(node)

    def get_site_symbol(self):
        return self.module.get_site_symbol(f"{self.source.tree.name}, line {self.line_number}")

    def emit_return_on_violation(self):
        site = self.emit_value("load volatile i64, ptr @doo_violation")
        bit = self.emit_value(f"icmp ne i64 {site}, 0")
        failed, passed = self.make_name(), self.make_name()
        self.lines += [f"br i1 {bit}, label %{failed}, label %{passed}"]
        self.lines += [f"{failed}:", "ret i64 0", f"{passed}:"]

    def emit_range_check(self, handle, index, item_count, shift):
        operands = f"i64 {handle}, i64 {index}, i64 {item_count}, i64 {shift}"
        address = self.emit_value(
            f"call i64 @check_range({operands}, ptr {self.get_site_symbol()})"
        )
        self.emit_return_on_violation()
        return address

    def emit_item_pointer(self, array, index):
        address = self.emit_range_check(array.text, index, 1, get_item_shift(array))
        return self.emit_value(f"inttoptr i64 {address} to ptr")

    def emit_slice(self, array, start):
        operands = f"i64 {array.text}, i64 {start}, i64 {get_item_shift(array)}"
        self.lines.append(f"call void @check_slice({operands}, ptr {self.get_site_symbol()})")
        self.emit_return_on_violation()
        return super().emit_slice(array, start)

    def emit_expression(self, node):
        match node:
            case ast.Call(ast.Name("prefetch"), arguments):  # it cannot fault at any address
                for argument in arguments:
                    self.emit_expression(argument)
                return Operand("0")
            case ast.Call(ast.Name("call"), [ast.Attribute(_, name), *_]) if (
                name in C_ARRAY_ARGUMENTS
            ):
                callee, *arguments = (self.emit_expression(each).text for each in node.args)
                for index in C_ARRAY_ARGUMENTS[name]:
                    arguments[index] = self.emit_range_check(arguments[index], 0, arguments[-1], 0)
                return self.emit_call("call", [callee, *arguments])
        return super().emit_expression(node)

    def emit_call(self, name, arguments):
        result = super().emit_call(name, arguments)
        self.emit_return_on_violation()
        return result


def get_item_shift(array):
    return (ITEM_BITS[array.type_name] // 8).bit_length() - 1


@cache
def enable_bounds_checks():
    """Switch the mode on for this process, before any module outside the compiler is imported."""
    get_raw_address, compile_unchecked = memory.get_address, jit.compile_function
    buffers, violation = memory.allocate_zeros("q", 2 * MAX_BUFFER_COUNT), array("q", [0, 0, 0])
    llvm.add_symbol("doo_buffers", get_raw_address(buffers))
    llvm.add_symbol("doo_violation", get_raw_address(violation))
    buffer_ids = count(FIRST_BUFFER_ID)

    @cache
    def register_buffer(address, size):
        buffer_id = next(buffer_ids)
        buffers[2 * buffer_id], buffers[2 * buffer_id + 1] = address, size
        return buffer_id << OFFSET_BITS

    def get_handle(target):
        if isinstance(target, memory.Record):
            return target.address
        return register_buffer(get_raw_address(target), memoryview(target).nbytes)

    @cache
    def compile_checked(function):
        native_function = compile_unchecked(function)

        def call_and_check(*arguments):
            result = native_function(*arguments)
            if violation[0]:
                site, index, length = violation
                violation[0] = 0
                location = ctypes.string_at(site).decode()
                raise IndexError(f"index {index} is out of range for length {length} in {location}")
            return result

        return call_and_check

    fingerprint = jit._get_toolchain_fingerprint() + hash_source_file(__file__)
    jit._get_toolchain_fingerprint = lambda: fingerprint
    jit.compile_function, memory.get_address = compile_checked, get_handle
    translator.ModuleBuilder = CheckedModuleBuilder
    translator.FunctionBuilder = CheckedFunctionBuilder
