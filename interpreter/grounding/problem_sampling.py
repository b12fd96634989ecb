"""Selects the problems that validation explores, and enumerates random initial states."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from random import Random

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.ir.problems import FixedObjects, Problem
from doo.dsl.syntax.diagnostics import SourceSpan

MAX_SEED_ATTEMPTS = 20_000
MAX_UNUSED_INSTANCES = 10


def select_problems_to_explore(problems: Iterable[Problem]) -> list[Problem]:
    """Skip layouts, and keep one of a problem's unused instances above MAX_UNUSED_INSTANCES."""
    candidates = [problem for problem in problems if problem.role != "layout"]
    instances: dict[SourceSpan, list[Problem]] = {}
    for problem in candidates:
        if problem.role == "spare":
            instances.setdefault(problem.span, []).append(problem)
    large_groups = (group for group in instances.values() if len(group) > MAX_UNUSED_INSTANCES)
    skipped = {problem for group in large_groups for problem in group[1:]}
    return [problem for problem in candidates if problem not in skipped]


def build_fixed_problem(domain: Domain, name: str, objects: Objects) -> Problem:
    return Problem(
        name, "test", SourceSpan(domain.file, 1, 1), domain.classes, [FixedObjects(objects)]
    )


def enumerate_draws(problem: Problem) -> Iterator[Objects]:
    """Yield the initial state of each choice sequence, in lexicographic order, with repeats."""
    choices: list[int] = []
    while True:
        objects, option_counts = _build_draw(problem, choices)
        yield objects
        choices += [0] * (len(option_counts) - len(choices))
        while choices and choices[-1] + 1 == option_counts[len(choices) - 1]:
            choices.pop()
        if not choices:
            return
        choices[-1] += 1


def estimate_draw_count(problem: Problem) -> int:
    """Exact up to 2**62, unless the option count of a choice depends on an earlier choice."""
    return reduce(lambda total, size: min(total * size, 2**62), _build_draw(problem, [])[1], 1)


def _build_draw(problem: Problem, choices: list[int]) -> tuple[Objects, list[int]]:
    """Return the objects for `choices` padded with zeros, and each choice's option count."""
    option_counts: list[int] = []

    def choose_option(size: int) -> int:
        option_counts.append(size)
        return choices[len(option_counts) - 1] if len(option_counts) <= len(choices) else 0

    return problem.build_objects(choose_option), option_counts


def find_seed(problem: Problem, start: Objects) -> int | None:
    """Return the first seed below MAX_SEED_ATTEMPTS that samples `start`, or None."""
    seeds = range(MAX_SEED_ATTEMPTS)
    return next((seed for seed in seeds if problem.sample_objects(Random(seed)) == start), None)
