"""Whether goals can be reached, attributes stay in range, and every rule fires."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Literal

from doo.dsl.ir.domain import BOOL, Action, Domain, Rule
from doo.dsl.ir.expressions import (
    FALSE,
    TRUE,
    Argument,
    AttributeRead,
    Const,
    ConstantObject,
    Expr,
    Old,
    Operation,
    ProblemGoal,
    evaluate_expression,
)
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.signatures import collect_features, substitute_feature
from doo.dsl.support.messages import format_count
from doo.dsl.syntax.diagnostics import Diagnostic, SourceSpan
from doo.interpreter.planning.planner import find_plan
from doo.interpreter.planning.search_limits import SearchLimits
from doo.interpreter.simulation.simulator import OutOfRangeError
from doo.interpreter.validation.findings import (
    NO_PROBLEMS,
    PROVED_IN_GENERAL,
    Finding,
    SemanticCheckResult,
    build_counterexample,
    build_failed_result,
    format_name_list,
    merge_findings_by_span,
    replay_to_visit,
    summarize_coverage,
)
from doo.interpreter.validation.reachability import (
    ExploredDraw,
    ProblemExploration,
    VisitedState,
    merge_situations,
)
from doo.interpreter.validation.realizability import RuleSpecification

RELATIONAL_STATE_FACTOR = 10
MAX_ENUMERATED_VALUES = 1_024  # of an attribute, in the exhaustive range proof


def check_goals(
    domain: Domain, explorations: Sequence[ProblemExploration], skipped: Sequence[Problem]
) -> SemanticCheckResult:
    if domain.is_relational and domain.goal.body == ProblemGoal(FALSE):
        explorations = [e for e in explorations if e.has_own_goal]
    if domain.goal.body == FALSE or (domain.is_relational and not explorations):
        return SemanticCheckResult("skipped", "not checked: there is no goal")
    if not explorations:
        return NO_PROBLEMS
    findings, undecided = [], []
    for exploration in explorations:
        statuses = [
            (draw, _compute_plan_status(draw, len(exploration.undecided_draws)))
            for draw in exploration.undecided_draws
        ]
        unsolvable_draws = exploration.unsolvable_draws + [
            draw for draw, status in statuses if status == "unsolvable"
        ]
        if unsolvable_draws:
            findings.append(_report_unreachable_goal(exploration, unsolvable_draws))
        elif (
            exploration.errors
            or exploration.blocked
            or any(s in ("limit", "unknown") for _, s in statuses)
        ):
            undecided.append(exploration.problem.name)
        elif exploration.complete and not exploration.state_count:
            findings.append(_report_start_at_goal(exploration))
    if any(finding.diagnostic.code == "goal-unreachable" for finding in findings):
        return build_failed_result(findings)
    if undecided:
        return SemanticCheckResult(
            "undecided", f"undecided for {format_name_list(undecided)}", findings
        )
    sampled = [exploration for exploration in explorations if not exploration.covers_all_draws]
    return summarize_coverage(sampled, skipped)._replace(findings=findings)


def _compute_plan_status(draw: ExploredDraw, draw_count: int) -> str:
    """Heuristic search often decides a draw that breadth-first search left undecided."""
    # Relaxed-plan search stores many more states than it evaluates.
    state_limit = draw.state_limit * (RELATIONAL_STATE_FACTOR if draw.space.task else 1)
    limits = SearchLimits(states=max(1, state_limit // draw_count))
    try:
        return find_plan(draw.space.transition_model, draw.space.start, limits, first=True).status
    except OutOfRangeError:
        return "limit"


def _report_unreachable_goal(
    exploration: ProblemExploration, unsolvable_draws: Sequence[ExploredDraw]
) -> Finding:
    problem, counterexample = exploration.problem, build_counterexample(unsolvable_draws[0])
    is_always_unsolvable = len(unsolvable_draws) == exploration.draw_count
    severity: Literal["error", "warning"] = (
        "error" if is_always_unsolvable and problem.role == "test" else "warning"
    )
    message = f"no sequence of actions reaches the goal in {counterexample.location}"
    lines = ["proved: every state that could reach the goal was explored"]
    if replay_to_visit(VisitedState(0, unsolvable_draws[0], 0)).check_termination():
        lines = ["it starts in a terminal state"]
    if problem.is_random:
        draws = format_count(exploration.draw_count, "draw")
        lines.append(f"this applies to {len(unsolvable_draws):,} of the {draws} explored")
    diagnostic = Diagnostic(problem.span, severity, "goal-unreachable", message, "\n".join(lines))
    return Finding(diagnostic, (counterexample,))


def _report_start_at_goal(exploration: ProblemExploration) -> Finding:
    message = f"{exploration.problem.name} starts at the goal, so no step is ever taken in it"
    return Finding(Diagnostic(exploration.problem.span, "warning", "starts-at-goal", message))


def check_ranges(
    domain: Domain, explorations: Sequence[ProblemExploration], skipped: Sequence[Problem]
) -> SemanticCheckResult:
    violations = []
    for action in domain.actions:
        if steps := [
            step
            for exploration in explorations
            for step in exploration.range_violations.items()
            if step[0].index == action.index
        ]:
            nearest = min(steps, key=lambda step: step[1].depth)
            violations.append((action.name, _report_range_violation(*nearest)))
    if violations:
        return build_failed_result(merge_findings_by_span(violations))
    if all(_is_range_preserving(rule) for action in domain.actions for rule in action.rules):
        return PROVED_IN_GENERAL
    return summarize_coverage(explorations, skipped) if explorations else NO_PROBLEMS


def _report_range_violation(action: Action, visit: VisitedState) -> Finding:
    counterexample = build_counterexample(visit.draw, [*visit.path, action])
    simulator = replay_to_visit(visit)
    try:
        simulator.step(action)
    except OutOfRangeError:
        (diagnostic,) = simulator.build_range_error(f"in {counterexample}").diagnostics
    if simulator.domain.is_relational:
        return Finding(diagnostic, (counterexample,))
    _, attribute, index = simulator.get_failure_location()
    rules = (rule for rule in action.rules if rule.attribute is attribute)
    evaluate = simulator.state.evaluate_condition
    fired = next(
        rule for rule in rules if evaluate(rule.attribute.class_name, rule.condition)[index]
    )
    return Finding(diagnostic._replace(span=fired.span), (counterexample,))


def _is_range_preserving(rule: Rule) -> bool:
    """Whether each value that the effect would take out of range makes the condition false."""
    value_type = rule.attribute.type
    if isinstance(rule.effect.body, Const | Old):
        return True  # the type checker has range-checked a constant
    if rule.effect.is_term:  # a reference can leave its type only by becoming none
        is_object = isinstance(rule.effect.body, Argument | ConstantObject)
        return value_type == BOOL or (
            bool(value_type.classes) and (is_object or not value_type.low)
        )
    if value_type.high - value_type.low >= MAX_ENUMERATED_VALUES:
        return False
    guards = {
        f: _rewrite_with_old_value(f.predicate.body, rule)
        for f in collect_features([rule.condition])
    }
    for old in range(value_type.low, value_type.high + 1):
        if not value_type.low <= rule.effect.apply(old) <= value_type.high:
            condition = rule.condition
            for feature, guard in guards.items():
                if guard is not None:
                    condition = substitute_feature(
                        condition, feature, bool(evaluate_expression(guard, old))
                    )
            if condition != FALSE:
                return False
    return True


def _rewrite_with_old_value(expression: Expr, rule: Rule) -> Expr | None:
    """Rewrite `expression` over `Old()`, or return None if it reads more than `rule.attribute`."""
    if isinstance(expression, Operation) and expression.name not in ("/", "%", "pick"):
        operands = [_rewrite_with_old_value(operand, rule) for operand in expression.operands]
        rewritten = tuple(operand for operand in operands if operand is not None)
        return Operation(expression.name, rewritten) if len(rewritten) == len(operands) else None
    if expression == AttributeRead(0, rule.attribute):
        return Old()
    return expression if isinstance(expression, Const) else None


def check_rule_coverage(
    domain: Domain,
    specifications: Sequence[RuleSpecification],
    explorations: Sequence[ProblemExploration],
    warned_spans: Collection[SourceSpan],
    skipped: Sequence[Problem],
) -> SemanticCheckResult:
    """A source rule fires if it is the first match for some attribute under some action."""
    if not any(exploration.state_count for exploration in explorations):
        return NO_PROBLEMS
    unfired_spans = {rule.span: None for action in domain.actions for rule in action.rules}
    rewards = (rule for action in domain.actions for rule in action.rewards)
    # An unconditional reward is the default, which need not fire.
    unfired_spans |= {rule.span: None for rule in rewards if rule.condition != TRUE}
    relevant_specifications = [
        specification
        for specification in specifications
        if any(case.span in unfired_spans for case in specification.cases)
    ]
    for specification, situations in merge_situations(
        explorations, relevant_specifications
    ).items():
        for situation in situations:
            if all(case.span not in unfired_spans for case in specification.cases):
                break
            if span := specification.get_case(situation.signature).span:
                unfired_spans.pop(span, None)
    spans = [
        span for span in unfired_spans if span.file == domain.file and span not in warned_spans
    ]
    return report_unfired_rules(spans, not skipped and all(e.complete for e in explorations))


def report_unfired_rules(spans: Sequence[SourceSpan], is_complete: bool) -> SemanticCheckResult:
    if not spans:
        return SemanticCheckResult("proved", "proved: each fires in this file's problems")
    if is_complete:
        message = "this rule fires in none of the file's problems"
        return build_failed_result(
            [Finding(Diagnostic(span, "warning", "never-fires", message)) for span in spans]
        )
    message = "this rule fired in none of the states explored, but exploration is incomplete"
    notes = [Finding(Diagnostic(span, "note", "never-fires", message)) for span in spans]
    return SemanticCheckResult(
        "undecided", "undecided in the states explored: see never-fires", notes
    )
