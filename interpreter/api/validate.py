"""`doo.validate`: runs the static checks of each file, and then the semantic checks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from doo.dsl.ir.domain import Domain
from doo.dsl.semantics.loading import find_domain_file
from doo.dsl.support.arguments import build_argument_error, check_integer, check_path, check_type
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.api.inputs import resolve_domain
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.validation.file_report import FileReport as FileReport
from doo.interpreter.validation.file_report import validate_domain
from doo.interpreter.validation.findings import Finding

DEFAULT_STATE_BUDGET = 1_000_000
CHECK_DESCRIPTIONS = {
    "hypotheses": "the hypotheses can express the rules",
    "reward-hypotheses": "the hypotheses can express the rewards",
    "transfer": "training teaches all that the tests need",
    "reward-transfer": "training teaches their rewards too",
    "goal": "the goal can be reached",
    "ranges": "attributes stay in range",
    "firing": "every rule fires",
}


class Validation(NamedTuple):
    reports: tuple[FileReport, ...]
    budget: int

    @property
    def findings(self) -> list[Finding]:
        return [finding for report in self.reports for finding in report.findings]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [finding.diagnostic for finding in self.findings]

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
        return not any(report.count_findings("error") for report in self.reports)

    def to_json(self) -> dict[str, object]:
        return {
            "diagnostics": [finding.to_json() for finding in self.findings],
            "files": [report.to_json() for report in self.reports],
            "budget": self.budget,
        }


def validate(
    *domains: Domain | FilePath,
    problem: FilePath | None = None,
    budget: int = DEFAULT_STATE_BUDGET,
    seed: int = 0,
    predictor: str = "exact",
    on_report: Callable[[FileReport], None] | None = None,
) -> Validation:
    """Validate files or loaded domains. A loaded domain gets only the semantic checks.

    `budget` is the number of states to explore per domain, and `predictor` is the one that the
    transfer check assumes. `on_report` is called with each report as it is completed.
    `problem` is a problem file for each of `domains`, which are then PDDL.
    """
    budget, seed = check_integer("budget", budget, minimum=1), check_integer("seed", seed)
    if not isinstance(predictor, str) or predictor not in PREDICTORS:
        raise build_argument_error("predictor", predictor, " or ".join(map(repr, PREDICTORS)))
    check_type("on_report", on_report, Callable | None, "a function")
    check_path("problem", problem, optional=True)
    if not domains:
        raise UsageError("validate needs at least one domain or file path")
    for domain in domains:
        if not isinstance(domain, Domain):
            check_path("domain", domain, expected="a Domain or a file path")
            find_domain_file(domain)
    reports = []
    for domain in domains:
        try:
            if problem is not None:
                domain = _attach_problem(resolve_domain(domain), problem)
            reports.append(validate_domain(domain, budget, seed, predictor))
        except InvalidFileError as error:
            findings = tuple(map(Finding, error.diagnostics))
            reports.append(FileReport(error.diagnostics[0].span.file, None, findings))
        if on_report:
            on_report(reports[-1])
    return Validation(tuple(reports), budget)


def _attach_problem(domain: Domain, path: FilePath) -> Domain:
    from doo.dsl.pddl.loading import load_problem

    return replace(domain, problems=(load_problem(domain, path),))
