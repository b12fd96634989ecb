"""Environments beside Gymnasium's Taxi, EnvPool's Taxi and Jumanji's Sokoban.

Each side takes the same random actions, sampled in advance, through its own step call, with
automatic resets and the same episode limit. Runs are interleaved, so load spikes affect both.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
from measuring import REPEATS, Row, measure_median_run, measure_median_seconds, run_process

import doo.envs
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY

BATCH_SIZE = 4_096
TAXI_LIMIT, SOKOBAN_LIMIT = 200, 120  # the peers' own
SOKOBAN_MOVES = 4  # Jumanji has no reset action, and doo's would end episodes early
SIDE = 10  # of Jumanji's levels

Run = Callable[[], int]  # returns its step count


def measure_rows() -> Iterator[Row]:
    with TemporaryDirectory() as directory:
        levels = _write_levels(Path(directory))
        yield from _measure_taxi()
        yield from _measure_sokoban(levels)
        yield from _measure_map_sizes()
        yield from _measure_other_domains()
        yield from _measure_construction(levels)


def _measure_rates(runs: Mapping[str, Run]) -> dict[str, float]:
    """Return steps per second. The first round, which compiles and warms up, is not timed."""
    steps = {name: run() for name, run in runs.items()}
    rounds = [
        {name: measure_median_seconds(run, 1) for name, run in runs.items()} for _ in range(REPEATS)
    ]
    return {name: steps[name] / median(times[name] for times in rounds) for name in runs}


def _format_rate(rate: float) -> str:
    return f"{rate / 1e6:.1f}M steps/s" if rate >= 1e6 else f"{rate / 1e3:.0f}k steps/s"


def _compare_with_peers(work: str, ours: Run, peers: Mapping[str, Run]) -> Row:
    rates = _measure_rates({"doo": ours, **peers})
    best = max(peers, key=rates.__getitem__)
    peer = f"{best}: {_format_rate(rates[best])}"
    return Row(work, _format_rate(rates["doo"]), peer, rates["doo"] / rates[best])


def _sample_actions(action_count: int, *shape: int) -> Any:
    return np.random.default_rng(0).integers(action_count, size=shape, dtype=np.int32)


def _build_single_run(env: Any, action_count: int = 0, steps: int = 40_000) -> Run:
    actions = _sample_actions(action_count or env.action_space.n, steps).tolist()
    env.reset(seed=0)

    def run() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps

    return run


def _build_vector_run(
    envs: Any, action_count: int, count: int = BATCH_SIZE, steps: int = 2 * TAXI_LIMIT
) -> Run:
    batches = list(_sample_actions(action_count, steps, count))
    envs.reset()

    def run() -> int:
        for actions in batches:
            envs.step(actions)
        return steps * count

    return run


def _measure_taxi() -> Iterator[Row]:
    import envpool

    ours = _build_single_run(gymnasium.make("doo/TaxiClassic-v0", max_episode_steps=TAXI_LIMIT))
    peer = _build_single_run(gymnasium.make("Taxi-v4", disable_env_checker=True))
    yield _compare_with_peers("Taxi, one environment", ours, {"Gymnasium Taxi-v4": peer})

    pools = {
        f"EnvPool Taxi, num_threads={threads}": envpool.make_gymnasium(
            "Taxi-v3", num_envs=BATCH_SIZE, num_threads=threads, max_episode_steps=TAXI_LIMIT
        )
        for threads in sorted({1, len(os.sched_getaffinity(0))})
    }
    envs = gymnasium.make_vec("doo/TaxiClassic-v0", BATCH_SIZE, max_episode_steps=TAXI_LIMIT)
    peers = {name: _build_vector_run(pool, 6) for name, pool in pools.items()}
    yield _compare_with_peers(f"Taxi, batch of {BATCH_SIZE:,}", _build_vector_run(envs, 6), peers)


def _measure_sokoban(levels: Path) -> Iterator[Row]:
    envs = doo.make_vec_env(
        "sokoban.doo",
        BATCH_SIZE,
        levels=levels,
        observation="grid",
        max_episode_steps=SOKOBAN_LIMIT,
    )
    ours = _build_vector_run(envs, SOKOBAN_MOVES, steps=2 * SOKOBAN_LIMIT)
    work = f"Sokoban, batch of {BATCH_SIZE:,}, grids, {levels.name}"
    yield _compare_with_peers(
        work, ours, {"Jumanji, tuned": _build_jumanji_run(levels, tuned=True)}
    )
    yield _compare_with_peers(
        work, ours, {"Jumanji, as shipped": _build_jumanji_run(levels, tuned=False)}
    )


def _build_jumanji_run(levels: Path, tuned: bool) -> Run:
    """Jitted and vectorised. `tuned` donates the state buffer and precomputes agent positions."""
    import jax
    from jumanji.environments.routing.sokoban import constants as codes
    from jumanji.environments.routing.sokoban.env import Sokoban
    from jumanji.environments.routing.sokoban.generator import HuggingFaceDeepMindGenerator
    from jumanji.environments.routing.sokoban.types import State
    from jumanji.wrappers import AutoResetWrapper

    lines = [list(line) for line in levels.read_text().splitlines() if line.startswith("#")]
    boards = np.array(lines).reshape(-1, SIDE, SIDE)
    fixed = jax.numpy.uint8(codes.WALL * (boards == "#") + codes.TARGET * (boards == "."))
    moving = jax.numpy.uint8(codes.AGENT * (boards == "@") + codes.BOX * (boards == "$"))
    agents = jax.numpy.int32(np.argwhere(boards == "@")[:, 1:])

    class LocalLevelGenerator(HuggingFaceDeepMindGenerator):  # type: ignore[misc]
        def __init__(self) -> None:  # skips the download
            self._fixed_grids, self._variable_grids = fixed, moving

    def sample_state(key: Any) -> Any:
        key, level_key = jax.random.split(key)
        level = jax.random.randint(level_key, (), 0, len(boards))
        grids = {"fixed_grid": fixed[level], "variable_grid": moving[level]}
        return State(key=key, agent_location=agents[level], step_count=jax.numpy.int32(0), **grids)

    env = AutoResetWrapper(
        Sokoban(sample_state if tuned else LocalLevelGenerator(), time_limit=SOKOBAN_LIMIT)
    )
    step = jax.jit(jax.vmap(env.step), donate_argnums=0 if tuned else ())
    state, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(0), BATCH_SIZE))
    batches = list(
        map(jax.device_put, _sample_actions(SOKOBAN_MOVES, 2 * SOKOBAN_LIMIT, BATCH_SIZE))
    )

    def run() -> int:
        nonlocal state
        for actions in batches:
            state, result = step(state, actions)
        jax.block_until_ready(result)
        return len(batches) * BATCH_SIZE

    return run


def _write_levels(directory: Path) -> Path:
    """Return the Boxoban file under DOO_LEVELS if set, or else random levels of that size."""
    if level_directory := os.environ.get("DOO_LEVELS"):
        return Path(level_directory, "boxoban-medium.txt")
    rng, path = Random(0), directory / "random-levels.txt"
    path.write_text("\n\n".join(_generate_board(SIDE, "@$$$$....", rng) for _ in range(1_000)))
    return path


def _generate_board(side: int, pieces: str, rng: Random) -> str:
    """Return a walled square board, with walls on a third of its interior."""
    inner = side - 2
    squares = list((pieces + "#" * (inner**2 // 3)).ljust(inner**2))
    rng.shuffle(squares)
    rows = ["".join(squares[start : start + inner]) for start in range(0, inner**2, inner)]
    return "\n".join(f"#{row}#" for row in ["#" * inner, *rows, "#" * inner])


def _build_open_map(side: int) -> Any:
    """Sokoban on one map, with the person, boxes and storage placed randomly at each reset."""
    board, placement = (
        _generate_board(side, "", Random(0)),
        "place Person, 4 Box, 4 Storage on empty",
    )
    return doo.load_text(
        f'import "sokoban.doo"\ntrain yard {{ map """\n{board}\n"""; {placement} }}'
    )


def _measure_map_sizes() -> Iterator[Row]:
    domains = {f"{side}x{side}": _build_open_map(side) for side in (10, 100, 1_000)}
    limit: dict[str, Any] = {"max_episode_steps": SOKOBAN_LIMIT}
    builders = {
        "one environment": lambda domain: _build_single_run(
            doo.make_env(domain, **limit), SOKOBAN_MOVES
        ),
        f"batch of {BATCH_SIZE:,}": lambda domain: _build_vector_run(
            doo.make_vec_env(domain, BATCH_SIZE, **limit), SOKOBAN_MOVES
        ),
    }
    for work, make in builders.items():
        runs = {size: make(domain) for size, domain in domains.items()}
        for size, rate in _measure_rates(runs).items():
            yield Row(f"Sokoban on a {size} map, objects, {work}", _format_rate(rate))
    envs = doo.make_vec_env(domains["100x100"], 256, observation="grid", **limit)
    yield _measure_without_peer(
        "Sokoban on a 100x100 map, grids, batch of 256", _build_vector_run(envs, SOKOBAN_MOVES, 256)
    )


def _measure_without_peer(work: str, run: Run) -> Row:
    return Row(work, _format_rate(_measure_rates({work: run})[work]))


def _measure_other_domains() -> Iterator[Row]:
    def build_vector_run(file: str, count: int, **options: Any) -> Run:
        envs = doo.make_vec_env(file, count, max_episode_steps=TAXI_LIMIT, **options)
        return _build_vector_run(
            envs, len(envs.action_names), count, max(TAXI_LIMIT + 1, 200_000 // count)
        )

    for count in (8, 64, 512, 32_768):
        yield _measure_without_peer(
            f"Taxi, batch of {count:,}", build_vector_run("taxi-classic.doo", count)
        )
    model = doo.learn("taxi-classic.doo", learn_rewards=True).model
    learned = build_vector_run("taxi-classic.doo", BATCH_SIZE, model=model)
    yield _measure_without_peer(f"Taxi, batch of {BATCH_SIZE:,}, learned model", learned)
    same_step = build_vector_run("taxi-classic.doo", BATCH_SIZE, autoreset_mode="SameStep")
    yield _measure_without_peer(f"Taxi, batch of {BATCH_SIZE:,}, same-step resets", same_step)
    for path in sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo")):
        problem = next(known.name for known in doo.load(path).problems if known.role == "test")
        single = _build_single_run(doo.make_env(path, problem, max_episode_steps=TAXI_LIMIT))
        batch = build_vector_run(str(path), 1_000, problem=problem)
        single_rate, batch_rate = _measure_rates({"single": single, "batch": batch}).values()
        yield Row(
            f"{path.name}, {problem}: one; batch of 1,000",
            f"{_format_rate(single_rate)}; {_format_rate(batch_rate)}",
        )


def _measure_construction(levels: Path) -> Iterator[Row]:
    def measure_process(imports: str, name: str) -> float:
        code = f"import {imports}; env = gymnasium.make({name!r}); env.reset(); env.step(0)"
        return measure_median_run(partial(run_process, [sys.executable, "-c", code])).seconds

    ours, peer = (
        measure_process("gymnasium, doo", "doo/TaxiClassic-v0"),
        measure_process("gymnasium", "Taxi-v4"),
    )
    peer_text = f"Gymnasium Taxi-v4: {peer:.2f} s"
    yield Row("A process that makes Taxi and takes a step", f"{ours:.2f} s", peer_text, peer / ours)
    large = _build_open_map(1_000)
    for work, make in {
        "one Taxi": partial(doo.make_env, "taxi-classic.doo"),
        f"{BATCH_SIZE:,} Taxis": partial(doo.make_vec_env, "taxi-classic.doo", BATCH_SIZE),
        f"{BATCH_SIZE:,} Sokobans from 1,000 levels": partial(
            doo.make_vec_env, "sokoban.doo", BATCH_SIZE, levels=levels, observation="grid"
        ),
        f"{BATCH_SIZE:,} Sokobans on a loaded 1000x1000 map": partial(
            doo.make_vec_env, large, BATCH_SIZE
        ),
    }.items():
        seconds = measure_median_seconds(lambda make=make: make().reset())  # type: ignore[misc]
        yield Row(f"Make and reset {work}", f"{seconds * 1e3:.0f} ms")
