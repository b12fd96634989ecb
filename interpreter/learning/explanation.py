"""Formats a refutation: the conflicting observations side by side, then the advice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic
from doo.interpreter.learning.advice import build_advice
from doo.interpreter.learning.version_space import build_version_spaces

if TYPE_CHECKING:
    from doo.interpreter.learning.effect_learner import RefutedError

MAX_SHOWN_PREDICATES = 16  # above this, only the predicates whose values differ are shown


def explain_refutation(error: RefutedError, changes: Sequence[str]) -> str:
    """`changes` has the formatted change of each observation in `error.conflict`."""
    hypothesis, conflict = error.hypothesis, error.conflict
    lines = [f"({number}) {observation.source}" for number, observation in enumerate(conflict, 1)]
    rows = [["", *(f"({number})" for number in range(1, len(conflict) + 1))]]
    predicate_rows = [
        [
            feature.name,
            *(str(bool(observation.signature >> index & 1)).lower() for observation in conflict),
        ]
        for index, feature in enumerate(hypothesis.features)
    ]
    if len(predicate_rows) > MAX_SHOWN_PREDICATES:
        predicate_rows = [row for row in predicate_rows if len(set(row[1:])) > 1]
    rows += predicate_rows
    rows.append([str(hypothesis.attribute or "reward"), *changes])
    lines += format_columns(rows)
    if omitted_count := len(hypothesis.features) - len(predicate_rows):
        lines.append(
            f"left out: {format_count(omitted_count, 'predicate')} with one value throughout"
        )

    lines += [
        f"{space.type.name}: {space.elimination_reason}"
        for space in build_version_spaces(hypothesis, conflict)
    ]
    message = f"the hypothesis for {hypothesis} cannot explain what happened"
    code = "wrong-prediction" if error.wrong_prediction else "refuted"
    diagnostic = Diagnostic(hypothesis.span, "error", code, message, "\n".join(lines))
    # Without advice from the caller, the observations came from the file's own rules.
    default_advice = "`doo validate` names what the hypothesis lacks to express the rules"
    advice_lines = error.advice or [*build_advice(error, {}), default_advice]
    if hypothesis.lifting and any(observation.is_lifted for observation in conflict):
        claim = f"`lifted {hypothesis.lifting.enum_name}`"
        pattern = hypothesis.action.family + ("" if hypothesis.attribute else ": reward")
        cause = (
            f"{claim} may be the cause: remove it, or give {hypothesis.action.name} its own block"
            if hypothesis.origin == "declared"
            else f"{claim}, which was taken from the rules, may be the cause:"
            f" `hypothesis {pattern} {{}}` learns each instance separately"
        )
        advice_lines = [cause, f"or else {advice_lines[0]}", *advice_lines[1:]]
    advice = "\n  ".join(["What to try:", *advice_lines])
    return "\n\n".join(filter(None, [str(diagnostic), error.transition_table, advice]))


def format_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
