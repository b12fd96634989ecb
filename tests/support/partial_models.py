"""Partly learned models of random domains."""

import doo
from support.trace_generation import build_records, generate_transitions, write_trace


def scramble_objects(domain, states, rng):
    """Mix attribute values across `states` and objects, to produce unreachable signatures."""
    pools = {name: [row for state in states for row in state[name]] for name in domain.classes}
    return {
        name: [
            tuple(rng.choice([row, row, rng.choice(pools[name])])[i] for i in range(len(row)))
            for row in rows
        ]
        for name, rows in rng.choice(states).items()
    }


def learn_from_random_steps(domain, true_domain, directory, steps, seed, **options):
    transitions = list(generate_transitions(true_domain, steps, seed))
    trace = write_trace(directory / "play.jsonl", build_records(true_domain, transitions))
    learned = doo.learn(domain, traces=trace, learn_rewards=True, time_limit=1e-9, **options)
    return learned.model, [state for step in transitions for state in (step[0], step[2])]
