"""The immutable data of a relational environment, which its copies share."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.relational import RelationalObjects, bind_action
from doo.dsl.support.arguments import build_argument_error
from doo.dsl.support.errors import UsageError
from doo.interpreter.compiler.memory import make_array
from doo.interpreter.environments.configuration import LAYOUT_HINT, BaseTemplate
from doo.interpreter.environments.observations import ObservationKind
from doo.interpreter.environments.relational.observations import RelationalObservationLayout
from doo.interpreter.environments.relational.observations_native import EpisodeBinding
from doo.interpreter.environments.relational.universe import ObjectUniverse
from doo.interpreter.formats.plain_data import FieldError, parse_state
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.relational_table import find_mutable_attributes
from doo.interpreter.simulation.state import State

MAX_CACHED_BINDINGS = 256


class RelationalTemplate(BaseTemplate):
    observation_layout: RelationalObservationLayout

    def __init__(
        self,
        domain: Domain,
        problems: Sequence[Problem],
        model: Model | None,
        observation: ObservationKind,
        classes: Sequence[str] | None,
    ) -> None:
        super().__init__(domain, problems, model, observation, classes)
        if not isinstance(observation, str) or observation != "objects":
            expected = '"objects" in a domain with named objects, references or relations'
            raise build_argument_error("observation", observation, expected)
        # The file's rules give a learned model the spaces of the true one.
        actions = (
            domain.actions if domain.has_rules else self.transition_model.rules.relaxed_actions
        )
        self.universe = ObjectUniverse(domain, problems, actions)
        self.action_names = tuple(action.name for action in self.universe.list_actions())
        self.action_indexes = {name: index for index, name in enumerate(self.action_names)}
        if not self.action_names:
            raise UsageError("no action is applicable in any state that these problems can reach")
        mutable_names = {a.class_name for a in find_mutable_attributes(domain, actions)}
        self.observation_layout = RelationalObservationLayout(self.universe, mutable_names, classes)
        self._bindings: dict[object, EpisodeBinding] = {}
        self._fixed_starts: dict[Problem, tuple[State, EpisodeBinding]] = {}

    def build_start(self, objects: Objects) -> tuple[State, EpisodeBinding]:
        assert isinstance(objects, RelationalObjects)
        state = State(self.transition_model.compiled_domain, objects)
        assert state.layout
        # The slots of a hashed relation depend on its facts.
        hashed_facts = (tuple(objects[name]) for name in state.layout.hash_masks)
        goal_index = self.observation_layout.goals.index(
            self.observation_layout.get_goal_key(objects)
        )
        key = tuple(objects.names), goal_index, *hashed_facts
        if (binding := self._bindings.get(key)) is None:
            if len(self._bindings) >= MAX_CACHED_BINDINGS:
                self._bindings.clear()
            binding = self._bindings[key] = self._bind_state(state, objects, goal_index)
        return state, binding

    def draw_start(self, seed: int) -> tuple[State, EpisodeBinding]:
        """The caller must not modify the state, which is shared if the problem is fixed."""
        problem = self.select_problem(seed)
        if problem.is_random:
            return self.build_start(self.draw_initial_state(seed))
        if problem not in self._fixed_starts:
            self._fixed_starts[problem] = self.build_start(problem.build_objects(int))
        return self._fixed_starts[problem]

    def _bind_state(
        self, state: State, objects: RelationalObjects, goal_index: int
    ) -> EpisodeBinding:
        universe = self.universe
        numbers, ids = universe.list_numbers(objects), [0] * len(universe.names)
        for object_id, number in enumerate(numbers):
            ids[number] = object_id
        width = 1 + max(len(action.parameters) for action in self.domain.actions)
        words, has_objects = array("i", [0] * width), []
        for schema, arguments in universe.action_keys:
            row = [ids[number] for number in arguments]
            has_objects.append(0 not in row)
            words.extend([schema, *row, *[0] * (width - 1 - len(row))])
        slots, constants = self.observation_layout.locate_entries(state, ids)
        return EpisodeBinding(
            ground_actions=memoryview(words),
            has_objects=make_array("B", has_objects),
            entry_count=self.observation_layout.shape[0],
            slots=make_array("i", [*slots, 0]),
            constants=make_array("i", [*constants, goal_index]),
            object_numbers=make_array("i", numbers),
        )

    def parse_objects(self, value: object, field: str) -> Objects:
        """Reject a state that the action space or the observations were not built for."""
        objects, layout = parse_state(self.domain, value, field), self.observation_layout
        assert isinstance(objects, RelationalObjects)
        names = list(objects.names)
        matches = [each for each, _ in self.universe.variants if list(each.names) == names]
        if not matches or any(len(objects[c]) != len(matches[0][c]) for c in self.domain.classes):
            message = "no problem of this environment has exactly these objects, in this order"
            raise FieldError(f"{message}; {LAYOUT_HINT}", field)
        for name in layout.constant_names:
            if layout.describe_section(objects, name) != layout.describe_section(matches[0], name):
                message = "no rule changes it, so it must be as in the environment's problems"
                raise FieldError(f"{message}; {LAYOUT_HINT}", field, name)
        if objects.goal is None:
            if len({layout.get_goal_key(each) for each in matches}) > 1:
                raise FieldError(
                    'problems with these objects differ in their goal; give "$goal"', field
                )
            objects.goal = matches[0].goal
        elif layout.get_goal_key(objects) not in layout.goals:
            raise FieldError(f"no problem has this goal; {LAYOUT_HINT}", field, "$goal")
        universe = self.universe
        if missing := set(universe.list_reachable_actions(objects)).difference(
            universe.action_keys
        ):
            schema, numbers = min(missing)
            action = bind_action(self.domain.actions[schema], numbers, universe.names)
            message = f"{action.name} may be applicable, and is not in the action space"
            raise FieldError(f"{message}; {LAYOUT_HINT}", field)
        return objects
