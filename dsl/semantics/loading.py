"""From a file or a text to a checked domain."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from doo.dsl.ir.domain import Domain, Hypothesis
from doo.dsl.ir.expressions import ProblemGoal
from doo.dsl.semantics import actions, effects, named_objects, predicates, relations, schema
from doo.dsl.semantics.context import Checker, ExpansionLimitError
from doo.dsl.semantics.declarations import ImportResolver, declare_all
from doo.dsl.semantics.generators import build_problems
from doo.dsl.semantics.hypotheses import build_hypotheses
from doo.dsl.semantics.inference import HypothesisInference
from doo.dsl.semantics.lowering import EXPRESSION_HANDLERS
from doo.dsl.semantics.objects import build_domain_legend, build_styles
from doo.dsl.support.arguments import build_argument_error, check_path, check_type
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY, FilePath, read_text
from doo.dsl.support.messages import format_list, format_suggestion
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError

if TYPE_CHECKING:
    from doo.dsl.semantics.symbols import Symbol

DEDUPLICATED_CODES = ("unknown-name", "unknown-attribute", "unknown-symbol", "wrong-class", "no-me")


class CheckResult(NamedTuple):
    domain: Domain | None  # None if there are errors
    diagnostics: tuple[Diagnostic, ...]  # errors or, if there are none, warnings
    symbols: tuple[Symbol, ...]  # of the file, its imports and the prelude


def find_domain_file(file: FilePath) -> Path:
    """The file itself or, failing that and for a bare name, the shipped domain."""
    check_path("file", file)
    name = os.fspath(file)
    directories = [Path()] if os.path.dirname(name) else [Path(), SHIPPED_DOMAINS_DIRECTORY]
    for directory in directories:
        for path in (directory / name, directory / f"{name}.doo"):
            if os.path.exists(path) and not os.path.isdir(path):
                return path
    if os.path.isdir(name):
        raise UsageError(f"{name} is a directory, not a .doo file")
    shipped = sorted(path.name for path in SHIPPED_DOMAINS_DIRECTORY.glob("*.doo"))
    sibling_files: list[str] = []
    with suppress(OSError, ValueError):
        sibling_files = sorted(str(path) for path in Path(name).parent.glob("*.doo"))
    stems = [known.removesuffix(".doo") for known in shipped + sibling_files]
    hint = format_suggestion(name.removesuffix(".doo"), stems).replace("?", ".doo?")
    raise UsageError(f"there is no file {name}; {hint or 'doo ships ' + ', '.join(shipped)}")


def is_pddl_path(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".pddl")


def load(file: FilePath, problem: FilePath | None = None) -> Domain:
    """A `.doo` file or a PDDL domain. A PDDL `problem` file becomes the domain's test problem."""
    check_path("problem", problem, optional=True)
    domain = _require_valid_domain(*_run_checker_on_file(file))
    if problem is not None:
        from doo.dsl.pddl.loading import load_problem

        domain.problems = (load_problem(domain, problem),)
    return domain


def load_text(
    text: str, file: FilePath = "<text>", sources: Mapping[str, str] | None = None
) -> Domain:
    """With `sources`, such as those of a Domain, imports come from there and not from disk."""
    check_type("text", text, str, "the text of a .doo file")
    check_path("file", file)
    if sources is not None and not (
        isinstance(sources, Mapping)
        and all(isinstance(part, str) for item in sources.items() for part in item)
    ):
        raise build_argument_error("sources", sources, "a mapping from file names to texts")
    return _require_valid_domain(*_run_checker(text, os.fspath(file), Path(file).parent, sources))


def check_file(file: FilePath) -> CheckResult:
    return _build_check_result(*_run_checker_on_file(file))


def check_text(text: str, file: str = "<text>") -> CheckResult:
    return _build_check_result(*_run_checker(text, file, Path(file).parent, None))


def _run_checker_on_file(file: FilePath) -> tuple[Checker, Domain | None]:
    """Diagnostics name a shipped domain by its file name, without the directory."""
    path = find_domain_file(file)
    display_name = str(path) if os.path.dirname(file) else path.name
    text = read_text(path)
    if is_pddl_path(path) or (path.suffix != ".doo" and text.lstrip().startswith(("(", ";"))):
        from doo.dsl.pddl.loading import check_pddl_domain

        return check_pddl_domain(text, display_name)
    return _run_checker(text, display_name, path.parent, None)


def _require_valid_domain(checker: Checker, domain: Domain | None) -> Domain:
    if domain is None:
        raise InvalidFileError(_sort_diagnostics(checker.errors.values()))
    return domain


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Checking allocates many objects and little garbage, so collection would add 50% of time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@disable_garbage_collection()
def _build_check_result(checker: Checker, domain: Domain | None) -> CheckResult:
    from doo.dsl.semantics.symbols import list_symbols
    from doo.dsl.semantics.warnings import collect_warnings

    found = checker.errors.values() if domain is None else collect_warnings(checker, domain)
    return CheckResult(domain, _sort_diagnostics(found), list_symbols(checker))


def _sort_diagnostics(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Sort by span, and merge errors that repeat at every use of one invalid declaration."""
    groups: dict[object, list[Diagnostic]] = {}
    for found in sorted(diagnostics, key=lambda diagnostic: diagnostic.span[:3]):
        key = (found.span.file, found.message) if found.code in DEDUPLICATED_CODES else found
        groups.setdefault(key, []).append(found)
    return tuple(_merge_diagnostics(*group) for group in groups.values())


def _merge_diagnostics(first: Diagnostic, *others: Diagnostic) -> Diagnostic:
    if not others:
        return first
    lines = [str(line) for line in dict.fromkeys(other.span.line for other in others)]
    repeat_note = f"again on line{'s' * (len(lines) > 1)} {format_list(lines)}"
    return first._replace(help=f"{first.help}\n{repeat_note}".lstrip())


def _run_checker(
    text: str, file: str, directory: Path, sources: Mapping[str, str] | None
) -> tuple[Checker, Domain | None]:
    checker = Checker(file, EXPRESSION_HANDLERS)
    return checker, check_declarations(checker, text, file, directory, sources)


@disable_garbage_collection()
def check_declarations(
    checker: Checker, text: str, file: str, directory: Path, sources: Mapping[str, str] | None
) -> Domain | None:
    """The domain, or None if `checker` records an error."""
    reader = ImportResolver(checker, file, sources)
    reader.read_all(text, directory)
    declare_all(checker, reader.declarations)
    try:
        domain = _build_domain(checker, file, reader.texts)
    except ExpansionLimitError:
        return None
    return None if checker.errors else domain


def _build_domain(checker: Checker, file: str, sources: Mapping[str, str]) -> Domain:
    schema.check_unused_values(checker)
    checker.symbols.classes = classes = schema.build_classes(checker)
    checker.symbols.relations = relations.build_relations(checker)
    constants = named_objects.build_constants(checker)
    effects.check_effect_types(checker, (a for owner in classes.values() for a in owner.attributes))
    declared = predicates.build_declared_predicates(checker)
    termination_predicates = {
        kind: predicates.build_termination_predicate(checker, kind) for kind in ("goal", "terminal")
    }
    has_rules = actions.has_rules(checker)
    by_name = actions.build_actions(checker)
    has_rewards = actions.add_rewards(checker, by_name, termination_predicates, has_rules)
    hypotheses = reward_hypotheses = tuple[Hypothesis, ...]()
    if not checker.is_relational:
        inference = HypothesisInference(checker, declared, termination_predicates, has_rules)
        hypotheses, reward_hypotheses = build_hypotheses(checker, classes, by_name, inference)
    styles = build_styles(checker)
    legend = build_domain_legend(checker, classes)
    problems, invalid_problems = build_problems(checker, legend, list(constants.values()))
    if checker.is_relational:
        termination_predicates["goal"].body = ProblemGoal(termination_predicates["goal"].body)
    name = checker.get_last_statement("domain")
    return Domain(
        name=str(name.children[0]) if name else Path(file).stem.strip("<>"),
        file=file,
        sources=sources,
        classes=classes,
        actions=tuple(by_name.values()),
        has_rules=has_rules,
        has_rewards=has_rewards,
        goal=termination_predicates["goal"],
        terminal=termination_predicates["terminal"],
        discount=actions.resolve_discount(checker),
        hypotheses=hypotheses,
        reward_hypotheses=reward_hypotheses,
        declared_predicates=tuple(declared),
        legend=legend,
        styles=styles,
        problems=problems,
        invalid_problems=invalid_problems,
        is_relational=checker.is_relational,
        hypothesis_block_spans=tuple(
            map(checker.get_span, checker.statements.get("hypothesis", ()))
        ),
        relations=checker.symbols.relations,
        constants={c: tuple(v[0] for v in named.template.values) for c, named in constants.items()},
    )
