"""The immutable data that is computed once for an environment and shared by its copies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Self

from doo.dsl.ir.domain import Domain, ObjectClass, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.support.errors import UsageError
from doo.interpreter.environments.arena import Arena
from doo.interpreter.environments.initial_states import InitialStateScript
from doo.interpreter.environments.observations import ObservationKind, ObservationLayout
from doo.interpreter.environments.problem_analysis import ProblemSummary
from doo.interpreter.formats.plain_data import FieldError, parse_state
from doo.interpreter.grounding.workload import find_costliest_predicate
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.model_tables import get_transition_model
from doo.interpreter.simulation.state import State

if TYPE_CHECKING:
    from doo.interpreter.environments.relational.observations import RelationalObservationLayout

LAYOUT_HINT = "to allow it, include these objects in the problem= list of a new environment"
MAX_WORK_PER_CALL = 50_000_000  # object visits in one native call, between checks for SIGINT


class BaseTemplate(ABC):
    action_names: tuple[str, ...]
    observation_layout: ObservationLayout | RelationalObservationLayout

    def __init__(
        self,
        domain: Domain,
        problems: Sequence[Problem],
        model: Model | None,
        observation: ObservationKind,
        classes: Sequence[str] | None,
    ) -> None:
        if not domain.actions:
            raise UsageError(f"{domain.file} has no actions")
        self._arguments = domain, problems, model, observation, classes
        self.domain, self.model, self.problems = domain, model, problems
        self.has_generator = any(problem.is_random for problem in problems)
        self.transition_model = get_transition_model(domain, model)

    @abstractmethod
    def parse_objects(self, value: object, field: str) -> Objects:
        """Parse the reset option "objects"."""

    def select_problem(self, seed: int) -> Problem:
        """A separate generator keeps this choice independent of the draw."""
        problems = self.problems
        return Random(f"problem {seed}").choice(problems) if len(problems) > 1 else problems[0]

    def draw_initial_state(self, seed: int) -> Objects:
        """The state that `doo plan` draws with `seed`, for a problem that `seed` selects."""
        return self.select_problem(seed).sample_objects(Random(seed))

    def __reduce__(self) -> tuple[object, ...]:
        """Native addresses are invalid in another process, so unpickling rebuilds everything."""
        return type(self), self._arguments

    def __deepcopy__(self, memo: object) -> Self:
        return self


class EnvironmentTemplate(BaseTemplate):
    observation_layout: ObservationLayout

    def __init__(
        self,
        domain: Domain,
        problems: Sequence[Problem],
        model: Model | None,
        observation: ObservationKind,
        classes: Sequence[str] | None,
    ) -> None:
        super().__init__(domain, problems, model, observation, classes)
        self.action_names = tuple(action.name for action in domain.actions)
        transition_model = self.transition_model
        compiled_domain = self.compiled_domain = transition_model.compiled_domain
        # Including the file's rules gives a learned model the spaces of the true one.
        rule_attributes = {rule.attribute for action in domain.actions for rule in action.rules}
        self.summary = ProblemSummary(
            domain, problems, transition_model.rules.mutable_attributes | rule_attributes
        )
        self.largest_state = State(compiled_domain, self.summary.largest_objects)
        self.observation_layout = ObservationLayout(
            compiled_domain, self.summary, observation, classes
        )
        self.arena = Arena(compiled_domain, self.summary)
        self.script = InitialStateScript(compiled_domain, self.arena)
        self.encoder = self.observation_layout.build_encoder(self.arena)

        def count_visits(cls: ObjectClass, is_indexed: bool) -> int:
            return 1 if is_indexed else self.summary.get_max_count(cls.name)

        work = find_costliest_predicate(compiled_domain, count_visits)[0] + self.arena.env_stride
        self.envs_per_call = max(1, MAX_WORK_PER_CALL // (work + 1))

    def parse_objects(self, value: object, field: str) -> Objects:
        """Reject objects that the arena or the observation layout was not sized for."""
        objects, summary = parse_state(self.domain, value, field), self.summary
        is_grid = len(self.observation_layout.shape) > 1
        for name, rows in objects.items():
            cls = self.domain.classes[name]
            low, high = summary.populations[name].min_count, summary.get_max_count(name)
            if not low <= len(rows) <= high:
                expected = f"{low:,}" if low == high else f"{low:,} to {high:,}"
                message = (
                    f"the object count is {len(rows):,}, and this environment holds {expected}"
                )
                raise FieldError(f"{message}; {LAYOUT_HINT}", field, name)
            if name in summary.shared_classes:
                objects[name] = _find_shared_rows(self, name, rows, field)
                continue
            for attribute in cls.attributes:
                low, high = summary.get_bounds(attribute)
                if is_grid and attribute in (cls.position or ()):
                    low, high = summary.box.get_extent(attribute.name)
                for index, row in enumerate(rows):
                    if not low <= row[attribute.column] <= high:
                        message = f"{row[attribute.column]} is outside {low}..{high}; {LAYOUT_HINT}"
                        raise FieldError(message, field, name, index, attribute.name)
        return objects


def _find_shared_rows(
    template: EnvironmentTemplate, name: str, rows: list[tuple[int, ...]], field: str
) -> list[tuple[int, ...]]:
    """The stored segment that has `rows`, in any order."""
    segments = template.arena.shared_segments[name]
    if tuple(rows) in segments:
        return rows
    sorted_rows = sorted(rows)
    for segment in segments:
        if len(segment) == len(rows) and sorted(segment) == sorted_rows:
            return list(segment)
    message = "no rule changes this class, so it must be as in one of the environment's problems"
    raise FieldError(f"{message}; {LAYOUT_HINT}", field, name)
