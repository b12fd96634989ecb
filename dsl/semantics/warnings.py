"""Warnings for valid but suspicious declarations in the root file, excluding its imports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from doo.dsl.ir.domain import Domain, RewardRule, Rule, UnknownCase
from doo.dsl.ir.expressions import FALSE, Condition
from doo.dsl.ir.signatures import collect_features, partition_signatures
from doo.dsl.semantics.context import KIND_LABELS, Checker
from doo.dsl.syntax.diagnostics import Diagnostic, SourceSpan

NEVER, SHADOWED, FIRES = range(3)


def collect_warnings(checker: Checker, domain: Domain) -> list[Diagnostic]:
    found = [
        *_find_unused_declarations(checker, domain),
        *_find_unreachable_rules(checker),
        *_find_unsatisfiable_tests(checker, domain),
        *_find_no_op_actions(checker, domain),
        *_find_invalid_problems(domain),
    ]
    return list(dict.fromkeys(warning for warning in found if warning.span.file == domain.file))


def _build_warning(span: SourceSpan, code: str, message: str, hint: str = "") -> Diagnostic:
    return Diagnostic(span, "warning", code, message, hint)


def _find_invalid_problems(domain: Domain) -> Iterator[Diagnostic]:
    """One warning for each source span, from the first instance that fails there."""
    first_errors: dict[SourceSpan, Diagnostic] = {}
    for errors in domain.invalid_problems.values():
        first_errors.setdefault(errors[0].span, errors[0])
    return (error._replace(severity="warning") for error in first_errors.values())


def _find_unused_declarations(checker: Checker, domain: Domain) -> Iterator[Diagnostic]:
    """A name in a hypothesis space counts as used, as does an enum with a referenced member."""
    spaces = (*domain.hypotheses, *domain.reward_hypotheses)
    lists = {id(hypothesis.features): hypothesis.features for hypothesis in spaces}
    hypothesis_names = {f.predicate.name for features in lists.values() for f in features}
    hypothesis_names |= {found.name for hypothesis in spaces for found in hypothesis.effect_types}
    used = {name.partition("(")[0] for name in hypothesis_names}
    used |= {
        m.parent.name for m in checker.list_declarations("member") if m.parent and m.references
    }
    for kind in ("constant", "enum", "class", "predicate", "effect", "relation", "object"):
        for declaration in checker.list_declarations(kind):
            observed = kind in ("class", "relation") and not domain.has_rules
            if not (declaration.references or declaration.name in used or observed):
                message = f"the {KIND_LABELS.get(kind, kind)} {declaration.name} is never used"
                yield _build_warning(checker.get_span(declaration.token), "unused", message)
    for span in domain.hypothesis_block_spans if domain.is_relational else ():
        message = "a hypothesis block does not apply to a relational domain"
        yield _build_warning(span, "unused", message, "its space follows from the parameters")
    for tree in checker.unused_hypotheses:
        message = "this hypothesis is selected for no action and attribute"
        yield _build_warning(
            checker.get_span(tree), "unused", message, "other blocks cover all that it names"
        )


def _find_unreachable_rules(checker: Checker) -> Iterator[Diagnostic]:
    """A rule is reachable if it can fire for at least one attribute and action."""
    groups: list[Sequence[Rule | RewardRule | UnknownCase]] = [*checker.written_rewards.values()]
    for rules in checker.written_rules.values():
        by_attribute: dict[object, list[Rule | UnknownCase]] = {}
        for rule in rules:
            objects = (rule.target, rule.variables) if isinstance(rule, Rule) else (None, ())
            by_attribute.setdefault((rule.attribute, objects), []).append(rule)
        groups += by_attribute.values()
    best: dict[SourceSpan, int] = {}
    for group in groups:
        if any(best.get(rule.span) != FIRES for rule in group):
            reachabilities = _classify_reachability([rule.condition for rule in group])
            for member, reachability in zip(group, reachabilities, strict=True):
                best[member.span] = max(reachability, best.get(member.span, NEVER))
    for span, reachability in best.items():
        if reachability == NEVER:
            yield _build_warning(span, "never-true", "this rule's condition is never true")
        elif reachability == SHADOWED:
            hint = "the first rule that matches wins"
            yield _build_warning(
                span, "hidden-rule", "this rule is shadowed by earlier rules", hint
            )


def _classify_reachability(conditions: Sequence[Condition]) -> list[int]:
    cubes = partition_signatures(
        [(c, index) for index, c in enumerate(conditions)], -1, collect_features(conditions)
    )
    firing = range(len(conditions)) if cubes is None else {index for index, _, _ in cubes}
    return [
        FIRES if index in firing else SHADOWED if _is_satisfiable(condition) else NEVER
        for index, condition in enumerate(conditions)
    ]


def _is_satisfiable(condition: Condition) -> bool:
    cubes = partition_signatures([(condition, True)], False, collect_features([condition]))
    return cubes is None or any(holds for holds, _, _ in cubes)


def _find_unsatisfiable_tests(checker: Checker, domain: Domain) -> Iterator[Diagnostic]:
    termination_predicates = [
        p for p in (domain.goal, domain.terminal) if p.name in checker.statements
    ]
    tests = (*domain.declared_predicates, *termination_predicates)
    possible = {predicate.span for predicate in tests if predicate.body != FALSE}
    for predicate in tests:
        if predicate.span not in possible:
            message = f"{predicate.name.partition('(')[0]} is never true"
            yield _build_warning(predicate.span, "never-true", message)
    for style in domain.styles:
        if not _is_satisfiable(style.condition):
            yield _build_warning(style.span, "never-true", "this style's condition is never true")


def _find_no_op_actions(checker: Checker, domain: Domain) -> Iterator[Diagnostic]:
    """An action with an empty body is an intentional no-op and gets no warning."""
    effective_spans = {
        action.span
        for action in domain.actions
        if action.rules or any(case.attribute for case in action.unknown_cases)
    }
    for action in domain.actions:
        written = checker.written_rules[action]
        if action.span not in effective_spans and any(rule.condition != FALSE for rule in written):
            message = f"{action.name.partition('(')[0]} changes nothing"
            yield _build_warning(
                action.span, "idle-action", message, "if that is meant, write `{}`"
            )
