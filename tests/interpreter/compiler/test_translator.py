"""Differential tests: a translated function against the same function run as Python."""

import ctypes
import importlib
import sys
from array import array
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import doo
from doo.interpreter.compiler import state_native
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import I16, get_address, make_array
from doo.interpreter.simulation import step_native
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support.random_domains import add_unknown_cases, generate_domain
from support.random_programs import ARRAY_LENGTH, generate_program

FUNCTION_COUNT = 6
INT64 = st.integers(-(2**63), 2**63 - 1)


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    """Import a text as a module, from a file so that the translator can read its source."""
    monkeypatch.syspath_prepend(tmp_path)

    def import_text(text):
        (tmp_path / "generated_program.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module("generated_program")

    yield import_text
    sys.modules.pop("generated_program", None)


def run_with_random_memory(program, function, seed):
    """Return the result of `function(memory, a, b)` and the final contents of `memory`."""
    rng = Random(seed)
    ranges = {"u8": ("B", 0, 2**8), "i16": ("h", -(2**15), 2**15)}
    ranges |= {"i32": ("i", -(2**31), 2**31), "i64": ("q", -(2**39), 2**39)}
    arrays = {
        name: make_array(code, [rng.randrange(low, high) for _ in range(ARRAY_LENGTH)])
        for name, (code, low, high) in ranges.items()
    }
    counters = program.ProgramCounters()
    memory = program.ProgramMemory(counters=counters, **arrays)
    result = function(memory, rng.randint(-9, 9), rng.randint(-999, 999))
    return result, counters.call_hash, counters.total, [each.tolist() for each in arrays.values()]


def convert_argument(value):
    return value if isinstance(value, int) else get_address(value)


def wrap_native(function):
    """Return the translation of `function`, callable with the arguments that Python takes."""
    return lambda *arguments: compile_function(function)(*map(convert_argument, arguments))


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_match_python(seed, import_source):
    program = import_source(generate_program(seed, FUNCTION_COUNT))
    program.prefetch = lambda values, index: None
    for index in range(FUNCTION_COUNT):
        function = getattr(program, f"f{index}")
        for input_seed in range(20):
            expected = run_with_random_memory(program, function, input_seed)
            actual = run_with_random_memory(program, wrap_native(function), input_seed)
            assert actual == expected, f"f{index}, input seed {input_seed}"


def call_address(address, *arguments):
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(arguments))
    return prototype(address)(*map(convert_argument, arguments))


def take_snapshot(simulator):
    context = simulator.context
    numbers = [
        getattr(context, name) for name, kind in context.field_types.items() if kind == "int"
    ]
    return numbers, context.state.tolist(), context.changes.tolist()


@pytest.mark.parametrize("seed", range(8))
def test_step_functions_match_python(seed, monkeypatch):
    monkeypatch.setattr(step_native, "call", call_address)
    text = generate_domain(seed, finite=seed >= 6)
    domain, rng = doo.load_text(add_unknown_cases(text, seed) if seed == 0 else text), Random(seed)
    objects = domain.problems[-1].sample_objects(rng)
    python, native = (Simulator(build_true_model(domain), objects) for _ in range(2))
    for _ in range(60):
        action, previous = rng.randrange(len(domain.actions)), python.state.copy()
        for function, arguments in [
            (step_native.check_prediction, (action, previous.cells, len(domain.classes))),
            (step_native.apply_action, (action,)),
        ]:
            expected = function(python.context, *arguments)
            assert wrap_native(function)(native.context, *arguments) == expected
            assert take_snapshot(native) == take_snapshot(python)


@given(st.lists(st.tuples(st.integers(-1, 1), *[st.integers(0, 1)] * 3), max_size=12))
def test_guess_enumeration_matches_python(queries):
    def enumerate_guesses(guess_answer, advance_choices):
        state, log = make_array("i", [0] * state_native.BLOCKS), []
        for _ in range(20):
            log += [guess_answer(state, *query) for query in queries]
            log += [advance_choices(state), state.tolist()]
        return log

    functions = state_native.guess_answer, state_native.advance_choices
    assert enumerate_guesses(*map(wrap_native, functions)) == enumerate_guesses(*functions)


def mix_integers(a, b):
    return (a * 0x9E3779B97F4A7C15 + b << 3) - a ^ -b


def divide_integers(a, b):
    return a // b ^ a % b


@given(a=INT64, b=INT64)
def test_arithmetic_wraps_at_64_bits(a, b):
    assert compile_function(mix_integers)(a, b) == ctypes.c_int64(mix_integers(a, b)).value


@given(a=INT64.filter(lambda a: a > -(2**63)), b=INT64.filter(bool))
def test_division_floors_over_the_whole_range(a, b):
    assert compile_function(divide_integers)(a, b) == divide_integers(a, b)


def reverse_items(values: I16, length):
    for index in range(length // 2):
        rest = values[index:]
        rest[0], values[length - 1 - index] = values[length - 1 - index], rest[0]
    return values[0]


@given(st.lists(st.integers(-(2**15), 2**15 - 1), min_size=1))
def test_arrays_are_shared_and_signed(values):
    shared = array("h", values)
    assert compile_function(reverse_items)(get_address(shared), len(shared)) == values[-1]
    assert shared.tolist() == values[::-1]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("return [a]", r"unsupported syntax in native function f: \[a\]"),
        ("return a / 2", "unsupported syntax in native function f: a / 2"),
        ("return a ** 2", r"unsupported syntax in native function f: a \*\* 2"),
        ("return a is a", "unsupported syntax in native function f: a is a"),
        ("return 0.5", "unsupported syntax in native function f: 0.5"),
        ("return items[1:2]", "unsupported syntax in native function f: 1:2"),
        ("a = items", "variable a changes its type in f"),
        ("return f(a)", "wrong number of arguments to f in f"),
    ],
)
def test_invalid_source_raises_type_error(statement, message, import_source):
    program = import_source(f"I16 = memoryview\ndef f(a, items: I16):\n    {statement}\n")
    with pytest.raises(TypeError, match=message):
        compile_function(program.f)
