"""Step and unknown counts of training, as medians over held-out seeds."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median
from unittest.mock import patch

from measuring import Row

import doo
from doo.dsl.ir.domain import Domain
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.learning import agent

SEEDS = range(1000, 1030)


def measure_rows() -> Iterator[Row]:
    for file in sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo")):
        domain = doo.load(file)
        if domain.discovers_predicates or domain.is_relational:
            continue
        exact, paper = _format_medians(domain, "exact"), _format_medians(domain, "paper")
        with patch.object(agent, "MAX_CANDIDATE_COUNT", 1):
            nearest = _format_medians(domain, "exact")
        yield Row(f"{file.name}: steps / unknowns", exact, f"paper {paper}; nearest {nearest}")


def _format_medians(domain: Domain, predictor: str) -> str:
    runs = [doo.learn(domain, seed=seed, predictor=predictor) for seed in SEEDS]
    assert all(not run.wrong and all(test.length for test in run.tests) for run in runs)
    return f"{median(r.steps for r in runs):g} / {median(r.unknown for r in runs):g}"
