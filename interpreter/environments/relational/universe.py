"""The objects and ground actions of all initial states of some problems, matched by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.problems import NamedObject, Placement, Problem, ProblemPart, RandomObject
from doo.dsl.ir.relational import (
    GroundAction,
    RelationalObjects,
    bind_action,
    compute_id_ranges,
    number_objects,
)
from doo.dsl.support import limits
from doo.dsl.support.errors import UsageError
from doo.interpreter.environments.bounds import AnalysisLimitError, WorkCounter, expand_alternatives
from doo.interpreter.grounding.ground_problem import GroundProblem

MAX_VARIANT_COUNT = 10_000  # of one problem
ActionKey = tuple[int, tuple[int, ...]]  # a schema's index, and the numbers of its objects


class ProblemVariant(NamedTuple):
    """The draws of a problem for one choice at each `use one of`. They have the same names."""

    objects: RelationalObjects  # one such draw
    random_classes: frozenset[str]


class ObjectUniverse:
    """An object's number is its id in a state that had the objects of every variant."""

    def __init__(
        self, domain: Domain, problems: Sequence[Problem], relaxed_actions: Sequence[Action]
    ) -> None:
        self.domain, self._relaxed_actions = domain, relaxed_actions
        self.variants = [variant for problem in problems for variant in _list_variants(problem)]
        classes: dict[str, str] = {}
        for objects, _ in self.variants:
            object_classes = (name for name in domain.classes for _ in objects[name])
            for name, class_name in zip(objects.names[1:], object_classes, strict=True):
                if classes.setdefault(name, class_name) != class_name:
                    raise UsageError(
                        f"{name} is of class {classes[name]} in one problem and {class_name} in"
                        " another; rename one, or give one problem"
                    )
        self.names, self.numbers = number_objects(domain, classes.items())
        self.object_classes = [domain.classes[classes[name]] for name in self.names[1:]]
        keys: set[ActionKey] = set()
        for objects, random_classes in self.variants:
            keys.update(
                self._list_typed_actions(objects)
                if random_classes
                else self.list_reachable_actions(objects)
            )
            _check_action_count(len(keys))
        self.action_keys = sorted(keys)

    def list_actions(self) -> Iterator[GroundAction]:
        """Their objects are numbers."""
        for schema, numbers in self.action_keys:
            yield bind_action(self.domain.actions[schema], numbers, self.names)

    def list_numbers(self, objects: RelationalObjects) -> list[int]:
        """By id."""
        return [0, *(self.numbers[name] for name in objects.names[1:])]

    def list_reachable_actions(self, objects: RelationalObjects) -> Iterator[ActionKey]:
        get_number = self.list_numbers(objects).__getitem__
        problem = GroundProblem(self.domain, self._relaxed_actions, objects)
        for schema, rows in enumerate(problem.arguments):
            yield from ((schema, tuple(map(get_number, ids))) for ids in rows)

    def _list_typed_actions(self, objects: RelationalObjects) -> Iterator[ActionKey]:
        """Reachability depends on the draw, so a generator gets every well-typed action."""
        numbers = self.list_numbers(objects)
        id_ranges = compute_id_ranges(self.domain.classes, lambda name: len(objects[name]))
        for action in self.domain.actions:
            ranges = [id_ranges[parameter.object_class.name] for parameter in action.parameters]
            _check_action_count(prod(map(len, ranges)))
            choices = (numbers[ids.start : ids.stop] for ids in ranges)
            yield from ((action.index, arguments) for arguments in product(*choices))


def _check_action_count(count: int) -> None:
    if count > limits.GROUND_ACTIONS:
        raise UsageError(
            f"the action space exceeds the limit of {limits.GROUND_ACTIONS:,} ground actions;"
            " give fewer problems, or fixed ones in place of generators"
        )


def _list_variants(problem: Problem) -> Iterator[ProblemVariant]:
    try:
        for parts in expand_alternatives(problem.parts, WorkCounter(MAX_VARIANT_COUNT)):
            name, role, span = problem.name, problem.role, problem.span
            variant = Problem(name, role, span, problem.classes, parts, problem.symbols)
            objects = variant.build_objects(lambda _: 0)
            assert isinstance(objects, RelationalObjects)
            yield ProblemVariant(objects, frozenset(_iter_random_classes(parts)))
    except AnalysisLimitError:
        raise UsageError(
            f"{problem.name} has more than {MAX_VARIANT_COUNT:,} combinations of `use one of`"
            " options, which is the limit for an environment with named objects or relations"
        ) from None


def _iter_random_classes(parts: Sequence[ProblemPart]) -> Iterator[str]:
    for part in parts:
        template = part.template if isinstance(part, NamedObject) else part
        if isinstance(template, Placement):
            yield from (each.owner.name for _, each in template.batches)
        elif isinstance(template, RandomObject) and any(len(v) > 1 for v in template.values):
            yield template.owner.name
