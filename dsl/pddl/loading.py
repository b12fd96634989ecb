"""Loads PDDL domain, problem and trajectory files."""

from __future__ import annotations

import os
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from doo.dsl.ir.domain import Domain
from doo.dsl.ir.problems import FixedObjects, Problem, ProblemRole
from doo.dsl.ir.relational import GroundAction, RelationalObjects
from doo.dsl.pddl.domain_reader import read_domain
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.pddl.parser import PddlSource
from doo.dsl.pddl.problem_reader import read_problem
from doo.dsl.pddl.states import StateBuilder
from doo.dsl.pddl.translation import Translation
from doo.dsl.semantics.context import Checker, SyntaxNode
from doo.dsl.semantics.loading import check_declarations, disable_garbage_collection
from doo.dsl.semantics.lowering import EXPRESSION_HANDLERS
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath, read_text
from doo.dsl.syntax.diagnostics import InvalidFileError, SourceSpan


class Trajectory(NamedTuple):
    states: list[RelationalObjects]
    actions: list[GroundAction]  # `actions[i]` leads from `states[i]` to `states[i + 1]`
    spans: list[SourceSpan]  # of each action


class _TranslationChecker(Checker):
    """Locates each node of the translation at the PDDL declaration that it comes from."""

    line_spans: list[SourceSpan]

    def get_span(self, node: SyntaxNode) -> SourceSpan:
        span = super().get_span(node)
        return span if self.get_source(node) is self.sources[0] else self.line_spans[span.line - 1]


def check_pddl_domain(text: str, file: str) -> tuple[Checker, Domain | None]:
    checker = _TranslationChecker(file, EXPRESSION_HANDLERS)
    try:
        translation = Translation(read_domain(PddlSource(file, text)))
    except InvalidFileError as error:
        checker.record_error(error)
        return checker, None
    checker.line_spans = translation.line_spans
    domain = check_declarations(checker, translation.text, file, Path(), {})
    if domain is None:
        return checker, None
    values = {field.name: getattr(domain, field.name) for field in fields(domain)}
    return checker, ImportedDomain(**values, translation=translation)


@disable_garbage_collection()
def load_problem(domain: Domain, path: FilePath, role: ProblemRole = "test") -> Problem:
    imported = _require_imported_domain(domain, path)
    problem = read_problem(_read_source(path), imported.translation.task)
    builder = StateBuilder(imported, problem.objects)
    objects = builder.build_state(problem.facts, problem.values, problem.goal)
    return Problem(problem.name, role, problem.span, domain.classes, [FixedObjects(objects)])


@disable_garbage_collection()
def load_trajectory(domain: Domain, path: FilePath, text: str | None = None) -> Trajectory:
    """`text` is the content of `path`, if the caller has read it already."""
    from doo.dsl.pddl.trajectory_reader import read_trajectory

    imported = _require_imported_domain(domain, path)
    source = _read_source(path) if text is None else PddlSource(os.fspath(path), text)
    trajectory = read_trajectory(source, imported.translation.task)
    builder = StateBuilder(imported, trajectory.objects)
    return Trajectory(
        [builder.build_state(facts, trajectory.values) for facts in trajectory.states],
        [builder.build_action(fact) for fact, _ in trajectory.actions],
        [span for _, span in trajectory.actions],
    )


def format_as_doo(domain: ImportedDomain, problem_paths: list[FilePath]) -> str:
    """The `.doo` text of `domain`, with a test problem for each of `problem_paths`."""
    translation = domain.translation
    problems = (read_problem(_read_source(path), translation.task) for path in problem_paths)
    return translation.text + translation.format_problems(problems)


def _read_source(path: FilePath) -> PddlSource:
    return PddlSource(os.fspath(path), read_text(path))


def _require_imported_domain(domain: Domain, path: FilePath) -> ImportedDomain:
    if not isinstance(domain, ImportedDomain):
        raise UsageError(f"{path} is PDDL, so it needs a PDDL domain, and {domain.file} is not one")
    return domain
