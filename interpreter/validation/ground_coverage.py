"""Whether each rule of a relational domain fires in some explored state."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from doo.dsl.ir.domain import Domain
from doo.dsl.ir.problems import Problem
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.simulation.rule_matches import count_bindings, list_rule_matches
from doo.interpreter.validation.behaviour import report_unfired_rules
from doo.interpreter.validation.findings import NO_PROBLEMS, SemanticCheckResult
from doo.interpreter.validation.reachability import ExploredDraw, ProblemExploration

STRIDE = 61
MAX_WORK_PER_PROBLEM = 100_000  # applicability tests and bindings, which run in Python


def check_ground_rule_coverage(
    domain: Domain,
    explorations: Sequence[ProblemExploration],
    warned_spans: Collection[SourceSpan],
    skipped: Sequence[Problem],
) -> SemanticCheckResult:
    """A source rule fires if it is the first match for some slot under an applicable action."""
    if not any(exploration.state_count for exploration in explorations):
        return NO_PROBLEMS
    unfired_spans = {
        rule.span: None
        for action in domain.actions
        for rule in action.rules
        if rule.span.file == domain.file and rule.span not in warned_spans
    }
    is_complete = not skipped
    for exploration in explorations:
        draws = exploration.relational_draws
        is_complete &= exploration.complete and len(draws) >= exploration.draw_count
        for draw in draws:
            is_complete &= _remove_fired_spans(
                draw, unfired_spans, MAX_WORK_PER_PROBLEM // len(draws)
            )
    return report_unfired_rules(list(unfired_spans), is_complete)


def _remove_fired_spans(draw: ExploredDraw, spans: dict[SourceSpan, None], max_work: int) -> bool:
    """Return whether `max_work` sufficed. A stride reaches deep states early."""
    space, simulator = draw.space, draw.space.simulator
    actions = simulator.ground_problem
    count = space.states.count
    for index in (i for start in range(STRIDE) for i in range(start, count, STRIDE)):
        schemas = [a for a in actions.domain.actions if any(r.span in spans for r in a.rules)]
        if not schemas:
            return True
        max_work -= 1
        state = space.load_state(index)
        if simulator.check_termination():
            continue
        for schema in schemas:
            for action in actions[
                actions.offsets[schema.index] : actions.offsets[schema.index + 1]
            ]:
                if (max_work := max_work - 1) < 0:
                    return False
                if not simulator.is_applicable(action):
                    continue
                max_work -= sum(5 * count_bindings(state, rule) for rule in action.rules)
                if (matches := list_rule_matches(state, action)) is None:
                    return False
                for rule, slots in matches:
                    if slots:
                        spans.pop(rule.span, None)
    return True
