"""The size of each hypothesis space in the paper's terms, and its KWIK bound."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from doo.dsl.ir.domain import Domain, Hypothesis
from doo.dsl.support.errors import DooError
from doo.interpreter.learning.advice import format_learn_rewards
from doo.interpreter.learning.effect_learner import compute_hypothesis_size
from doo.interpreter.learning.explanation import format_columns

COLUMN_NAMES = ("action", "attribute", "D", "N", "K0", "K1", "M", "bound", "space")
LIFTED_COLUMN_NAMES = ("action", "literals", "targets", "bound")
ORIGIN_LABELS = {"declared": "declared", "rules": "from the rules", "fallback": "all that fits"}
TABLE_LEGEND = """\
D predicates and N effect types, with at most K0 disjunctive and K1 conjunctive effects in a type,
and M entries for an effect. The bound on unknowns is N(K0*M + K1(D+1) + 1) + N - 1."""


def list_hypothesis_sizes(domain: Domain) -> Iterator[dict[str, object]]:
    for row in _list_lifted_rows(domain):
        yield {"file": domain.file} | dict(zip(LIFTED_COLUMN_NAMES, row, strict=True))
    for hypothesis in domain.hypotheses + domain.reward_hypotheses:
        yield {"file": domain.file} | dict(zip(COLUMN_NAMES, _build_row(hypothesis), strict=True))


def format_size_table(domain: Domain) -> Iterator[str]:
    if domain.is_relational:
        rows = ([_format_cell(cell) for cell in row] for row in _list_lifted_rows(domain))
        yield from format_columns([LIFTED_COLUMN_NAMES, *rows])
        return
    hypotheses = domain.hypotheses + domain.reward_hypotheses
    by_action = sorted(hypotheses, key=lambda hypothesis: hypothesis.action.index)
    yield from format_columns(
        [COLUMN_NAMES, *([_format_cell(cell) for cell in _build_row(h)] for h in by_action)]
    )
    rules, rewards = (
        _format_cell(sum(compute_hypothesis_size(hypothesis).bound for hypothesis in group))
        for group in (domain.hypotheses, domain.reward_hypotheses)
    )
    yield f"\n{TABLE_LEGEND}"
    yield f"In all: {rules}, and {rewards} more with {format_learn_rewards(True)}."


def _list_lifted_rows(domain: Domain) -> Iterator[tuple[str | int, ...]]:
    """One for each action of a relational domain that can be learned."""
    if not domain.is_relational:
        return
    from doo.interpreter.learning.lifted.hypothesis_space import LiftedHypothesis
    from doo.interpreter.learning.lifted.model import get_space_options

    for action in domain.actions:
        with suppress(DooError):  # the check of hypotheses reports it
            space = LiftedHypothesis(domain, action, get_space_options(domain))
            yield action.name, space.literals.bit_count(), len(space.targets), space.bound


def _build_row(hypothesis: Hypothesis) -> tuple[str | int, ...]:
    size, subject = compute_hypothesis_size(hypothesis), str(hypothesis.attribute or "reward")
    return hypothesis.action.name, subject, *size, size.bound, ORIGIN_LABELS[hypothesis.origin]


def _format_cell(cell: str | int) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if cell < 10**12 else f"about 2^{cell.bit_length() - 1}"
