"""`doo.build_transition_table`: the reachable states, in the form of Gymnasium's toy-text `P`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.support.arguments import build_argument_error, check_integer
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath
from doo.interpreter.api.inputs import select_problems
from doo.interpreter.api.predict import resolve_transition_model
from doo.interpreter.formats.goal_data import encode_objects_with_goal
from doo.interpreter.formats.plain_data import PlainObjects
from doo.interpreter.learning.model import Model
from doo.interpreter.planning.planner import describe_unknown_step
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.transition_model import TransitionModel

DEFAULT_MAX_STATE_COUNT = 200_000
MAX_ENTRIES_PER_STATE = 25  # on average over max_states, with object parameters
# By action index, a list of (probability, next state index, reward, terminated).
TableRow = dict[int, list[tuple[float, int, float, bool]]]


class StateSequence(Sequence[PlainObjects]):
    """Encodes each state on access, so that static classes are stored once."""

    def __init__(self, domain: Domain, states: list[Objects]) -> None:
        self._domain, self._states = domain, states

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [
                encode_objects_with_goal(self._domain, objects) for objects in self._states[index]
            ]
        return encode_objects_with_goal(self._domain, self._states[index])


class TransitionTable(NamedTuple):
    states: Sequence[PlainObjects]
    P: dict[int, TableRow]
    initial_states: list[int]  # an index into `states` for each problem
    action_names: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<TransitionTable of {len(self.states):,} states>"


def build_transition_table(
    model: Model | Domain | FilePath,
    problem: str | Problem | Mapping[str, object] | Sequence[object] | None = None,
    *,
    levels: FilePath | None = None,
    level: int | None = None,
    seed: int = 0,
    max_states: int = DEFAULT_MAX_STATE_COUNT,
) -> TransitionTable:
    """Tabulate a domain's rules or a learned model over the states that the problems can reach.

    `problem` is a name, objects, or a list of those. `seed` draws a random problem once.
    A goal or terminal state is absorbing, with reward 0. Raises DooError at an unknown step.
    """
    seed, max_states = check_integer("seed", seed), check_integer("max_states", max_states, 1)
    transition_model = resolve_transition_model(model)
    domain = transition_model.domain
    arguments: Sequence[Any] = problem if isinstance(problem, list | tuple) else [problem]
    if not arguments:
        raise build_argument_error("problem", problem, "a problem or a non-empty list of them")
    builder = _TableBuilder(transition_model, max_states)
    initial_states = [
        builder.add_reachable_states(selected.sample_objects(Random(seed)))
        for argument in arguments
        for selected in select_problems(domain, argument, levels, level)
    ]
    action_names = tuple(builder.action_indexes)
    states = StateSequence(domain, builder.states)
    return TransitionTable(states, builder.rows, initial_states, action_names)


class _TableBuilder:
    def __init__(self, transition_model: TransitionModel, max_state_count: int) -> None:
        self.transition_model, self.max_state_count = transition_model, max_state_count
        self.states: list[Objects] = []
        self.rows: dict[int, TableRow] = {}
        self.action_indexes: dict[str, int] = {}
        # State indexes by the rows of the static classes, then by the values of the others.
        self._indexes: dict[object, dict[bytes, int]] = {}

    def add_reachable_states(self, start: Objects) -> int:
        """Expand breadth-first from `start`, and return its index."""
        domain, simulator = self.transition_model.domain, Simulator(self.transition_model, start)
        state = simulator.state
        names = {a.class_name for a in self.transition_model.rules.mutable_attributes}
        classes = [cls for cls in domain.classes.values() if cls.name in names]
        columns = [state.get_column(attribute) for cls in classes for attribute in cls.attributes]
        static_key: tuple[object, ...] = tuple(
            tuple(rows) if name not in names else name in domain.classes and len(rows)
            for name, rows in start.items()
        )
        relations = [name for name in domain.relations if name in names]
        if layout := state.layout:
            tables = map(layout.tables.__getitem__, relations)
            columns += [state.cells[slots.start : slots.stop] for slots in tables]
            static_key += (tuple(layout.names), layout.goal)
        actions = {
            self.action_indexes.setdefault(action.name, len(self.action_indexes)): action
            for action in simulator.actions
        }
        indexes = self._indexes.setdefault(static_key, {})

        def intern_state() -> int:
            index = indexes.setdefault(b"".join(map(bytes, columns)), len(self.states))
            if index == len(self.states):
                if index == self.max_state_count:
                    raise UsageError(f"more than max_states={index:,} states are reachable")
                objects = start | {c.name: state.get_class_objects(c) for c in classes}
                if layout:
                    objects |= {name: layout.read_atoms(state.cells, name) for name in relations}
                    objects = RelationalObjects(objects, layout.names, layout.goal)
                self.states.append(objects)
            return index

        start_index, source = intern_state(), state.copy()
        while (index := len(self.rows)) < len(self.states):
            source.assign_objects({name: self.states[index][name] for name in names})
            state.restore(source)
            if simulator.check_termination():
                self.rows[index] = {number: [(1.0, index, 0.0, True)] for number in actions}
                continue
            if layout and len(self.states) * len(actions) > MAX_ENTRIES_PER_STATE * max(
                self.max_state_count, DEFAULT_MAX_STATE_COUNT
            ):
                raise UsageError(
                    f"with {len(actions):,} actions, the table has more than"
                    f" {len(self.states) * len(actions):,} entries; to allow that, raise max_states"
                )
            self.rows[index] = row = {}
            for number, action in actions.items():
                state.restore(source)
                if (outcome := simulator.step(action)) is None:
                    raise DooError(f"the table is incomplete: {describe_unknown_step(simulator)}")
                row[number] = [(1.0, intern_state(), outcome.reward, bool(outcome.ending))]
        return start_index
