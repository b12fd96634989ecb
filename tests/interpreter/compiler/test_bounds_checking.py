"""`pytest --check-bounds` detects invalid indexes, and the engine has none on random domains.

The mode applies to a whole process, so without the option this file runs itself in a child process.
"""

from __future__ import annotations

import ctypes
import subprocess
import sys
from contextlib import suppress
from random import Random

import numpy as np
import pytest

import doo
from doo.interpreter.compiler.jit import compile_function, noinline
from doo.interpreter.compiler.memory import I32, U8, Record, call, get_address, make_array
from doo.interpreter.compiler.state_native import GRID
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator
from doo.interpreter.simulation.transition_model import build_true_model
from support.paths import ROOT
from support.random_domains import generate_domain

requires_checks = pytest.mark.skipif(
    "not config.getoption('check_bounds')", reason="runs in the child process"
)


@pytest.mark.skipif("config.getoption('check_bounds')", reason="this is the child process")
def test_this_file_passes_with_bounds_checks():
    # Cache the unchecked code first: the child fails if it loads that.
    assert compile_function(read_item)(get_address(items := make_array("i", [5])), 0, 0) == items[0]
    command = [sys.executable, "-m", "pytest", "-q", "--check-bounds", __file__]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed, 1 skipped" in result.stdout


class CFunctions(Record):
    memset: int


def read_item(items: I32, start, index):
    return items[start:][index]


@noinline
def write_item(items: I32, index):
    items[index] = 1


def write_two_items(items: I32, index):
    write_item(items, index)
    items[0] = 1


def fill_bytes(functions: CFunctions, items: U8, byte_count):
    call(functions.memset, items[1:], 9, byte_count)


@requires_checks
@pytest.mark.parametrize(
    ("start", "index", "message"),
    [
        (0, 3, "index 3 is out of range for length 3 in read_item, line"),
        (0, -1, "index -1 is out of range for length 3"),
        (0, 2**62, f"index {2**62} is out of range for length 3"),
        (1, 2, "index 2 is out of range for length 2"),
        (1, -1, "index -1 is out of range for length 2"),
        (3, 0, "index 0 is out of range for length 0"),
        (-1, 1, "index -1 is out of range for length 3"),
    ],
)
def test_an_invalid_read_raises_index_error(start, index, message):
    items = make_array("i", [5, 6, 7])
    with pytest.raises(IndexError, match=message):
        compile_function(read_item)(get_address(items), start, index)
    assert compile_function(read_item)(get_address(items), 1, 1) == 7


@requires_checks
def test_an_invalid_write_stops_every_frame_and_writes_nothing():
    items = make_array("i", [0, 0, 0])
    with pytest.raises(IndexError, match="index 2 is out of range for length 2 in write_item"):
        compile_function(write_two_items)(get_address(items[:2]), 2)
    assert items.tolist() == [0, 0, 0]


@requires_checks
def test_the_byte_count_of_memset_is_checked():
    functions = CFunctions(memset=ctypes.cast(ctypes.memset, ctypes.c_void_p).value)
    items = bytearray(3)
    compile_function(fill_bytes)(functions.address, get_address(items), 2)
    assert list(items) == [0, 9, 9]
    with pytest.raises(IndexError, match="index 2 is out of range for length 2 in fill_bytes"):
        compile_function(fill_bytes)(functions.address, get_address(items), 3)


@requires_checks
def test_a_corrupt_state_is_detected_in_generated_code():
    domain = doo.load_text("""
        class Pawn { x, y: int }
        class Wall { x, y: int }
        action Go { Pawn.x <- Rel(1) if not exists Wall at me + (1, 0) }
    """)
    simulator = Simulator(build_true_model(domain), {"Pawn": [(0, 0)], "Wall": [(5, 0)]})
    state = simulator.state
    state.cells[state.compiled_domain.blocks["Wall"] + GRID] = len(state.cells)
    with pytest.raises(IndexError, match=rf"index {len(state.cells)} is out of range .* in f\d"):
        simulator.step(domain.actions[0])


@requires_checks
@pytest.mark.parametrize("seed", range(4))
def test_steps_stay_in_bounds(seed):
    domain, rng = doo.load_text(generate_domain(seed)), Random(seed)
    for problem in domain.problems:
        simulator = Simulator(build_true_model(domain), problem.sample_objects(rng))
        for _ in range(100):
            with suppress(OutOfRangeError):
                assert simulator.step(rng.choice(domain.actions)) is not None


@requires_checks
@pytest.mark.parametrize("seed", range(3))
def test_searches_stay_in_bounds(seed):
    domain = doo.load_text(generate_domain(seed, finite=True, hypotheses="inside"))
    assert not doo.learn(domain).wrong
    assert doo.plan(domain, "large")[0].status in ("solved", "unsolvable")


@requires_checks
@pytest.mark.parametrize("observation", ["objects", "grid"])
@pytest.mark.parametrize("seed", range(3))
def test_environments_stay_in_bounds(seed, observation):
    domain = doo.load_text(generate_domain(seed, finite=True, grid=True))
    envs = doo.make_vec_env(domain, 20, observation=observation, max_episode_steps=10)
    envs.reset(seed=seed)
    for actions in np.random.default_rng(seed).integers(len(domain.actions), size=(30, 20)):
        assert envs.step(actions)[0] in envs.observation_space
