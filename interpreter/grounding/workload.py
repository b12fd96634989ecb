"""Enforces `limits.STEP_WORK`, since SIGINT and `time_limit` cannot interrupt a native step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from math import prod

from doo.dsl.ir.domain import ObjectClass, Objects, Predicate
from doo.dsl.ir.expressions import (
    Expr,
    PredicateCall,
    Quantifier,
    ReferenceCall,
    get_children,
    list_features,
)
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.state_native import END, FIRST, STRIDE, WORK

FEW_OBJECTS = 256
# Returns the object count of a class: its total or, for True, its maximum on one square.
VisitCounter = Callable[[ObjectClass, bool], int]


def check_workload(compiled_domain: CompiledDomain, objects: Objects) -> None:
    if compiled_domain.domain.is_relational:
        _check_relational_workload(compiled_domain, objects)
    max_object_count = max(map(len, objects.values()), default=0)
    if max_object_count <= FEW_OBJECTS and _is_safe_for_few_objects(compiled_domain):
        return

    @cache
    def count_visits(cls: ObjectClass, on_one_square: bool) -> int:
        if not (on_one_square and cls.position):
            return len(objects[cls.name])
        x, y = (attribute.column for attribute in cls.position)
        return max(Counter((row[x], row[y]) for row in objects[cls.name]).values(), default=0)

    work, predicate = find_costliest_predicate(compiled_domain, count_visits)
    if work > limits.STEP_WORK:
        message = (
            f"{predicate.name} may visit {work:,} objects in one step of this problem;"
            f" the limit is {limits.STEP_WORK:,}"
        )
        hint = "a quantifier with `at` visits the objects of one square, not of the whole class"
        raise InvalidFileError([Diagnostic(predicate.span, "error", "limit", message, hint)])


def _check_relational_workload(compiled_domain: CompiledDomain, objects: Objects) -> None:
    """Check the work that `find_costliest_predicate` omits: `for` variables, terms and goals."""

    def count_visits(cls: ObjectClass, on_one_square: bool) -> int:
        return 1 if on_one_square else len(objects[cls.name])

    estimate_work = _make_work_estimator(count_visits)

    def check_work(span: SourceSpan, subject: str, count: int, nodes: Iterable[Expr]) -> None:
        work = count * max(1, sum(map(estimate_work, nodes)))
        if work > limits.STEP_WORK:
            message = (
                f"with this many objects, {subject} may look at {work:,} of them in one step;"
                f" the limit is {limits.STEP_WORK:,}"
            )
            raise InvalidFileError([Diagnostic(span, "error", "limit", message)])

    domain = compiled_domain.domain
    for action in domain.actions:
        for rule in action.rules:
            families = [variable.object_class.family for variable in rule.variables]
            count = prod(sum(len(objects[cls.name]) for cls in family) for family in families)
            count *= len(objects[rule.attribute.class_name]) if rule.target is None else 1
            tests = [feature.predicate.body for feature in list_features(rule.condition)]
            nodes = [*tests, *(rule.target or ()), rule.effect.body]
            check_work(rule.span, "this rule", count, nodes)
        for reward in action.rewards:
            check_work(reward.span, "this reward", 1, [reward.term] if reward.term else [])
    if isinstance(objects, RelationalObjects) and objects.goal:
        check_work(domain.goal.span, "the problem's goal", 1, [objects.goal.rest])


def check_step_work(compiled_domain: CompiledDomain, cells: memoryview) -> None:
    """Raise if native code aborted a step because `cells[WORK]` exceeded STEP_WORK."""
    if cells[WORK] <= limits.STEP_WORK:
        return
    cells[WORK] = 0

    def count_objects(cls: ObjectClass, _on_one_square: bool) -> int:
        block = cells[compiled_domain.blocks[cls.name] :]
        return len(range(block[FIRST], block[END], block[STRIDE]))

    _, predicate = find_costliest_predicate(compiled_domain, count_objects)
    message = (
        "so many objects share a square that one step visits more than"
        f" {limits.STEP_WORK:,} objects, which is the limit"
    )
    hint = f"{predicate.name} is the costliest predicate; `at` visits every object on the square"
    raise InvalidFileError([Diagnostic(predicate.span, "error", "limit", message, hint)])


@lru_cache(maxsize=64)
def _is_safe_for_few_objects(compiled_domain: CompiledDomain) -> bool:
    return find_costliest_predicate(compiled_domain, lambda *_: FEW_OBJECTS)[0] <= limits.STEP_WORK


def find_costliest_predicate(
    compiled_domain: CompiledDomain, count_visits: VisitCounter
) -> tuple[int, Predicate]:
    """Return the largest number of object visits that one predicate needs, and that predicate."""
    estimate_work = _make_work_estimator(count_visits)

    def estimate_total_work(predicate: Predicate) -> int:
        subject_count = count_visits(predicate.subjects[0], False) if predicate.subjects else 1
        return subject_count * estimate_work(predicate.body)

    costliest = max(compiled_domain.predicate_addresses, key=estimate_total_work)
    return estimate_total_work(costliest), costliest


def _make_work_estimator(count_visits: VisitCounter) -> Callable[[Expr], int]:
    @cache
    def estimate_predicate_work(predicate: Predicate) -> int:
        return estimate_work(predicate.body)

    def estimate_work(node: Expr) -> int:
        work = sum(map(estimate_work, get_children(node)))
        if isinstance(node, PredicateCall | ReferenceCall):
            return work + estimate_predicate_work(node.predicate)
        if isinstance(node, Quantifier):
            family, has_position = node.object_class.family, node.position is not None
            return max(1, sum(count_visits(cls, has_position) for cls in family)) * max(1, work)
        return work

    return estimate_work
