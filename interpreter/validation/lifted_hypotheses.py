"""Checks that a relational domain's rules can be learned."""

from __future__ import annotations

from doo.dsl.ir.domain import Domain
from doo.dsl.support.errors import UsageError
from doo.dsl.support.messages import format_list
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.learning.lifted.hypothesis_space import LiftedHypothesis
from doo.interpreter.learning.lifted.model import get_space_options
from doo.interpreter.validation.findings import Finding, SemanticCheckResult


def check_lifted_hypotheses(domain: Domain) -> SemanticCheckResult:
    """A domain that cannot be learned can still be planned in, so each finding is a warning."""
    diagnostics, extended_names = [], []
    for action in domain.actions:
        try:
            if LiftedHypothesis(domain, action, get_space_options(domain)).is_from_rules:
                extended_names.append(action.name)
        except InvalidFileError as error:
            diagnostics += [found._replace(severity="warning") for found in error.diagnostics]
        except UsageError as error:
            diagnostics.append(Diagnostic(action.span, "warning", "not-learnable", str(error)))
    if diagnostics:
        findings = tuple(map(Finding, dict.fromkeys(diagnostics)))
        return SemanticCheckResult("failed", "`doo learn` refuses these rules", findings)
    if extended_names:
        text = f"the lifted space is extended from the rules of {format_list(extended_names)}"
        return SemanticCheckResult("proved", text)
    return SemanticCheckResult("proved", "the default lifted space contains the rules")
