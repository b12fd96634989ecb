"""How fast `doo.Agent` selects and observes steps on a converged Taxi model, in CPU time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from statistics import median
from time import process_time
from typing import Any

from measuring import REPEATS, Row

import doo

DOMAIN_FILE = "taxi-classic.doo"
EPISODE_COUNT = 300


def measure_rows() -> Iterator[Row]:
    model = doo.learn(DOMAIN_FILE).model
    env = doo.make_env(DOMAIN_FILE, "episode")
    transitions = _run_episodes(doo.Agent(DOMAIN_FILE, model=model), env)

    def replay_transitions(agent: doo.Agent) -> None:
        for transition in transitions:
            agent.select_action(transition[0])
            agent.observe_transition(*transition)

    def measure_rate(run: Callable[[doo.Agent], object]) -> float:
        agent = doo.Agent(DOMAIN_FILE, model=model)  # with no cached plan
        start_time = process_time()
        run(agent)
        return len(transitions) / (process_time() - start_time)

    for work, run in (
        ("recorded states", replay_transitions),
        ("with env.step and env.objects", lambda agent: _run_episodes(agent, env)),
    ):
        rate = median(measure_rate(run) for _ in range(REPEATS))
        yield Row(f"A new agent, {EPISODE_COUNT} Taxi episodes, {work}", f"{rate:,.0f} steps/s")


def _run_episodes(agent: doo.Agent, env: Any) -> list[tuple[Any, ...]]:
    transitions = []
    for episode in range(EPISODE_COUNT):
        env.reset(seed=None if episode else 0)
        objects, terminated = env.objects(), False
        while not terminated:
            action = agent.select_action(objects)
            _, reward, terminated, _, _ = env.step(action)
            transitions.append((objects, action, objects := env.objects(), reward, terminated))
            agent.observe_transition(*transitions[-1])
    return transitions
