"""One problem of a domain as PDDL, from the true rules or from learned ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doo.dsl.ir.domain import REWARD_UNIT, Action, Domain, Objects
from doo.dsl.pddl.printer import format_domain, format_problem
from doo.dsl.support.errors import DooError
from doo.dsl.support.file_types import PDDL_EXPORT
from doo.dsl.support.files import check_output_path, write_text
from doo.interpreter.formats.pddl.costs import PddlCostModel, build_cost_model
from doo.interpreter.formats.pddl.formulas import (
    ABSENT,
    ALWAYS,
    PRESENT,
    Formula,
    ValueTest,
    build_literal,
    conjoin_formulas,
    get_conjuncts,
    restrict_formula,
)
from doo.interpreter.formats.pddl.grounding import (
    AttributeValues,
    UnboundedAttributeError,
    ground_problem,
)
from doo.interpreter.formats.pddl.lifted.task_builder import build_lifted_task
from doo.interpreter.formats.pddl.lifted.tractability import is_tractable
from doo.interpreter.formats.pddl.operators import split_action
from doo.interpreter.formats.pddl.predicate_grounding import InexpressibleError, SymbolicState
from doo.interpreter.formats.pddl.writing import FILE_HEADER, PddlWriter, format_header


class PddlExport(NamedTuple):
    domain: str
    problem: str
    bonus: int
    unit: int

    def compute_reward(self, cost: int) -> int:
        """The total reward, in REWARD_UNITs, of a plan that costs this much in PDDL."""
        return self.bonus - self.unit * cost

    def write_files(self, directory: Path) -> list[Path]:
        """Write domain.pddl and problem.pddl. Only an earlier export is overwritten."""
        texts = {directory / "domain.pddl": self.domain, directory / "problem.pddl": self.problem}
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DooError(f"cannot write to {directory}: {error.strerror}") from None
        for path in texts:
            check_output_path(path, PDDL_EXPORT)
        for path, text in texts.items():
            write_text(path, text, PDDL_EXPORT)
        return list(texts)


def build_pddl_export(
    domain: Domain,
    objects: Objects,
    name: str = "problem",
    *,
    actions: Sequence[Action] | None = None,
    find_attribute_values: Callable[[], AttributeValues | None] = lambda: None,
) -> PddlExport:
    """A PDDL domain and problem whose cheapest plans are this problem's best plans.

    The domain is lifted or, if a grid domain's rules have no tractable lifted form, ground.
    `actions`, such as a model's, replace the domain's own. `find_attribute_values` supplies the
    reachable values if static analysis finds no bound, as for an object that is bounded only by
    another that it follows. Raises InexpressibleError.
    """
    _check_expressible(domain, actions is not None)
    actions = domain.actions if actions is None else actions
    find_attribute_values = cache(find_attribute_values)
    try:
        try:
            task = build_lifted_task(domain, objects, name, actions, {})
        except UnboundedAttributeError:
            if (attribute_values := find_attribute_values()) is None:
                raise
            task = build_lifted_task(domain, objects, name, actions, attribute_values)
    except InexpressibleError as error:
        if domain.is_relational:
            raise
        return build_ground_export(
            domain, objects, name, actions, find_attribute_values, str(error)
        )
    if not domain.is_relational and not all(map(is_tractable, task.domain.actions.values())):
        with suppress(InexpressibleError):
            reason = "planners would take exponential time to translate its lifted form"
            return build_ground_export(
                domain, objects, name, actions, find_attribute_values, reason
            )
    return PddlExport(
        format_header(task.bonus, task.unit) + format_domain(task.domain),
        f"{FILE_HEADER}\n{format_problem(task.problem, task.domain)}",
        task.bonus,
        task.unit,
    )


def build_ground_export(
    domain: Domain,
    objects: Objects,
    name: str,
    definitions: Sequence[Action],
    find_attribute_values: Callable[[], AttributeValues | None],
    reason: str,
) -> PddlExport:
    """`reason` says why the domain is not lifted."""
    try:
        symbolic_state, actions = ground_problem(domain, objects, definitions, {})
    except UnboundedAttributeError:
        if (attribute_values := find_attribute_values()) is None:
            raise
        symbolic_state, actions = ground_problem(domain, objects, definitions, attribute_values)
    goal = symbolic_state.ground_predicate(domain.goal)
    if _is_initially_true(goal, symbolic_state, objects):
        cost_model = PddlCostModel((), bonus=0, unit=REWARD_UNIT)
    else:
        cost_model = build_cost_model(
            domain, symbolic_state, [case for action in actions for case in split_action(action)]
        )
    domain_text, problem_text = PddlWriter(domain, symbolic_state, objects).format_files(
        cost_model, _rewrite_negative_goal(goal, symbolic_state), name
    )
    _, bonus, unit = cost_model
    comment = f"; This domain is ground, and fits one problem only: {ascii(reason)[1:-1]}.\n"
    return PddlExport(format_header(bonus, unit) + comment + domain_text, problem_text, bonus, unit)


def _check_expressible(domain: Domain, has_actions: bool) -> None:
    if domain.discount != 1:
        raise InexpressibleError(
            f"PDDL cannot express a discount, and {domain.file} has `discount {domain.discount}`"
        )
    if not domain.has_rules and not has_actions:
        raise InexpressibleError(f"{domain.file} gives no rules to export")
    if not domain.has_rewards and not has_actions:
        raise InexpressibleError(f"{domain.file} gives no rewards to export")


def _is_initially_true(formula: Formula, symbolic_state: SymbolicState, objects: Objects) -> bool:
    assignment = {}
    for name, ground_class in symbolic_state.ground_classes.items():
        rows = set(objects[name])
        for variable, _, row in ground_class.candidates:
            occupancy = PRESENT if row in rows else ABSENT
            assignment[variable] = (
                occupancy if ground_class.is_merged else 1
            )  # bit 0: the initial row
    return restrict_formula(formula, assignment) is ALWAYS


def _rewrite_negative_goal(goal: Formula, symbolic_state: SymbolicState) -> Formula:
    """If `goal` excludes all but n rows for n merged objects, require those n, for heuristics."""
    excluded = {
        p.variable for p in get_conjuncts(goal) if isinstance(p, ValueTest) and p.values == ABSENT
    }
    for ground_class in symbolic_state.ground_classes.values():
        variables = [candidate.variable for candidate in ground_class.candidates]
        remaining = [variable for variable in variables if variable not in excluded]
        if ground_class.is_merged and len(remaining) == ground_class.size:
            assignment = dict.fromkeys(variables, ABSENT) | dict.fromkeys(remaining, PRESENT)
            goal = conjoin_formulas(
                restrict_formula(goal, assignment), *(build_literal(v, PRESENT) for v in remaining)
            )
    return goal
