"""Runs the static and semantic checks on one domain, and collects their results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import Domain
from doo.dsl.ir.problems import Problem
from doo.dsl.semantics.loading import check_file
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath
from doo.dsl.syntax.diagnostics import Diagnostic, SourceSpan
from doo.interpreter.grounding.problem_sampling import select_problems_to_explore
from doo.interpreter.validation.behaviour import check_goals, check_ranges, check_rule_coverage
from doo.interpreter.validation.expressiveness import check_hypotheses
from doo.interpreter.validation.findings import Finding, SemanticCheckResult
from doo.interpreter.validation.ground_coverage import check_ground_rule_coverage
from doo.interpreter.validation.reachability import ProblemExploration, explore_problems
from doo.interpreter.validation.realizability import RuleSpecification
from doo.interpreter.validation.transfer import check_transfer

# Test problems come last, so that they get the remaining budget.
ROLE_ORDER = ("train", "rewards", "spare", "test")
PREDICATES_DISCOVERED = SemanticCheckResult(
    "skipped", "not checked: `doo learn` discovers the predicates"
)


class FileReport(NamedTuple):
    """The validation results for one file."""

    file: str
    domain: Domain | None  # None if the static checks found errors
    findings: tuple[Finding, ...]  # sorted by source span
    answers: Mapping[str, SemanticCheckResult] = {}  # by the keys of CHECK_DESCRIPTIONS
    states: int = 0  # the number explored
    coverage: Mapping[str, str] = {}  # for each problem's name: complete, partial or none

    def count_findings(self, severity: str) -> int:
        return sum(finding.diagnostic.severity == severity for finding in self.findings)

    def to_json(self) -> dict[str, object]:
        checks = {key: {"verdict": a.verdict, "text": a.text} for key, a in self.answers.items()}
        return {
            "file": self.file,
            "errors": self.count_findings("error"),
            "warnings": self.count_findings("warning"),
            "states": self.states,
            "coverage": dict(self.coverage),
            "checks": checks,
        }


def validate_domain(
    source: Domain | FilePath, budget: int, seed: int, predictor: str
) -> FileReport:
    domain, diagnostics = (source, ()) if isinstance(source, Domain) else _run_static_checks(source)
    findings = [Finding(diagnostic) for diagnostic in diagnostics]
    if domain is None or not domain.has_rules:
        return FileReport(domain.file if domain else str(source), domain, tuple(findings))
    hypotheses = () if domain.is_relational else domain.hypotheses + domain.reward_hypotheses
    specifications = [RuleSpecification(domain, hypothesis) for hypothesis in hypotheses]
    local_problems = [p for p in domain.problems if p.role != "spare" or p.span.file == domain.file]
    problems = sorted(
        select_problems_to_explore(local_problems),
        key=lambda problem: ROLE_ORDER.index(problem.role),
    )
    explorations = (
        explore_problems(domain, specifications, problems, budget, seed) if problems else []
    )
    coverage = {problem.name: "none" for problem in local_problems if problem.role != "layout"}
    coverage |= {s.problem.name: "complete" if s.complete else "partial" for s in explorations}
    skipped = [problem for problem in local_problems if coverage.get(problem.name) == "none"]
    warned_spans = {diagnostic.span for diagnostic in diagnostics}
    results = dict(
        _run_semantic_checks(domain, specifications, explorations, predictor, warned_spans, skipped)
    )
    findings += map(
        Finding, dict.fromkeys(e for exploration in explorations for e in exploration.errors)
    )
    findings += [finding for result in results.values() for finding in result.findings]
    findings.sort(key=lambda finding: finding.diagnostic.span[:3])
    state_count = sum(exploration.state_count for exploration in explorations)
    return FileReport(domain.file, domain, tuple(findings), results, state_count, coverage)


def _run_static_checks(file: FilePath) -> tuple[Domain | None, tuple[Diagnostic, ...]]:
    try:
        return check_file(file)[:2]
    except UsageError:
        raise
    except DooError as error:  # a file over the size limit must not abort the others
        return None, (Diagnostic(SourceSpan(str(file), 1, 1), "error", "limit", str(error)),)


def _run_semantic_checks(
    domain: Domain,
    specifications: Sequence[RuleSpecification],
    explorations: Sequence[ProblemExploration],
    predictor: str,
    warned_spans: set[SourceSpan],
    skipped: Sequence[Problem],
) -> Iterator[tuple[str, SemanticCheckResult]]:
    if domain.is_relational:
        from doo.interpreter.validation.lifted_hypotheses import check_lifted_hypotheses

        yield "hypotheses", check_lifted_hypotheses(domain)
        yield "goal", check_goals(domain, explorations, skipped)
        yield "ranges", check_ranges(domain, explorations, skipped)
        yield "firing", check_ground_rule_coverage(domain, explorations, warned_spans, skipped)
        return
    attribute_specs = [spec for spec in specifications if spec.hypothesis.attribute]
    reward_specs = [spec for spec in specifications if not spec.hypothesis.attribute]
    learns_rewards = any(spec.hypothesis.origin == "declared" for spec in reward_specs) or any(
        problem.role == "rewards" for problem in domain.problems
    )
    for prefix, group, is_learned in (
        ("", attribute_specs, True),
        ("reward-", reward_specs, learns_rewards),
    ):
        if domain.discovers_predicates:
            yield f"{prefix}hypotheses", PREDICATES_DISCOVERED
            continue
        yield f"{prefix}hypotheses", (result := check_hypotheses(group, explorations, skipped))
        if not is_learned:
            continue
        if result.verdict == "failed":
            result = SemanticCheckResult("skipped", "not checked: correct the hypotheses first")
        elif any(spec.unknown_conditions for spec in group):
            result = SemanticCheckResult(
                "skipped", "not checked: the rules leave some cases unknown"
            )
        else:
            result = check_transfer(domain, group, explorations, predictor)
        yield f"{prefix}transfer", result
    yield "goal", check_goals(domain, explorations, skipped)
    yield "ranges", check_ranges(domain, explorations, skipped)
    yield "firing", check_rule_coverage(domain, specifications, explorations, warned_spans, skipped)
