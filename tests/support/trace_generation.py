"""Generates traces with the reference evaluator, and domain texts without rules."""

import json
import random

from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.semantics.flattening import flatten_domain
from support import reference

HEADER = {"format": "doo-trace", "version": 1}


def remove_rules(domain, kinds=("reward",)):
    """Return the text of `domain` with empty actions and no declarations of `kinds`."""
    return "\n".join(
        passage.text.partition("{")[0] if passage.kind == "action" else passage.text
        for passage in flatten_domain(domain)
        if passage.kind not in kinds
    )


def encode_plain_objects(domain, objects):
    return {
        name: [
            {a.name: a.type.decode_value(row[a.column]) for a in domain.classes[name].attributes}
            for row in rows
        ]
        for name, rows in objects.items()
    }


def generate_transitions(domain, steps, seed=0, problem=None, episode=25):
    """Yield each step as (before, action, after, reward in REWARD_UNITs, ending)."""
    rng, objects = random.Random(seed), None
    start = domain.get_problem(problem) if problem else domain.problems[0]
    for number in range(steps):
        if objects is None or number % episode == 0:
            objects = start.sample_objects(rng)
        action = rng.choice(domain.actions)
        try:
            after, reward, ending = reference.step(domain, objects, action)
        except reference.OutOfRange:
            continue
        yield objects, action, after, reward, ending
        objects = None if ending else after


def build_records(domain, transitions):
    """Return a header, each episode's initial state, and each step's changed classes."""
    records, last = [HEADER], None
    for before, action, after, reward, _ in transitions:
        if before is not last:
            records.append({"state": encode_plain_objects(domain, before)})
        changed = encode_plain_objects(
            domain, {name: after[name] for name in after if after[name] != before[name]}
        )
        records.append({"action": action.name, "next": changed, "reward": reward / REWARD_UNIT})
        last = after
    return records


def write_trace(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path
