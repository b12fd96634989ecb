"""Steps a state under a transition model, true or learned."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import contains
from typing import TYPE_CHECKING, Literal, NamedTuple

from doo.dsl.ir.domain import REWARD_UNIT, Action, Attribute, ObjectClass, Objects
from doo.dsl.ir.relational import GroundAction, RelationalObjects, bind_action
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.compiler.jit import compile_function, get_function_address
from doo.interpreter.compiler.memory import allocate_zeros
from doo.interpreter.compiler.relational_native import ID
from doo.interpreter.compiler.state_native import WORK
from doo.interpreter.grounding.workload import check_step_work
from doo.interpreter.simulation import step_native as native
from doo.interpreter.simulation.lazy_table import LazyTable, TableCopy
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

if TYPE_CHECKING:
    from doo.interpreter.grounding.ground_problem import GroundProblem

Ending = Literal["goal", "terminal"]
ENDINGS: dict[int, Ending] = {native.GOAL: "goal", native.TERMINAL: "terminal"}


class StepOutcome(NamedTuple):
    amount: int  # the reward, in REWARD_UNITs
    ending: Ending | None

    @property
    def reward(self) -> float:
        return self.amount / REWARD_UNIT


class OutOfRangeError(InvalidFileError):
    """A step would take an attribute out of its range."""


class Simulator:
    def __init__(self, transition_model: TransitionModel, start: Objects | State) -> None:
        """If `start` is a State, steps modify it in place."""
        compiled_domain, self.domain = transition_model.compiled_domain, transition_model.domain
        self.transition_model = transition_model
        self.state = start if isinstance(start, State) else State(compiled_domain, start)
        max_changes = sum(len(self.state.rows[a.class_name]) for a in self.domain.attributes)
        if layout := self.state.layout:
            max_changes += sum(
                len(v) for k, v in layout.tables.items() if k not in layout.hash_masks
            )
        self.context = native.StepContext(
            state=self.state.cells,
            rules=transition_model.rules.words,
            rewards=transition_model.rewards.words,
            goal=compiled_domain.predicate_addresses[self.domain.goal],
            terminal=compiled_domain.predicate_addresses[self.domain.terminal],
            action_count=len(self.domain.actions),
            is_learned=transition_model.rules.is_learned,
            changes=allocate_zeros("i", native.CHANGE_SIZE * max_changes),
            is_applicable=1,
        )
        if layout:
            self._prepare_ground_steps()
        self._table_copies = [
            (field, TableCopy(table))
            for field, table in zip(("rules", "rewards"), transition_model, strict=True)
            if isinstance(table, LazyTable)
        ]
        for field, copy in self._table_copies:
            setattr(self.context, field, copy.words)

    def _prepare_ground_steps(self) -> None:
        from doo.interpreter.simulation.relational_step_native import predict_ground_changes

        context, compiled_domain = self.context, self.state.compiled_domain
        context.predict_ground_changes = get_function_address(predict_ground_changes)
        context.action_count = 0  # until `ground_problem` is read
        context.ground_width = 1 + max((len(a.parameters) for a in self.domain.actions), default=0)
        context.ground_actions = allocate_zeros("i", context.ground_width)
        context.header, context.object_rows = compiled_domain.header, compiled_domain.object_rows
        context.claims = allocate_zeros("B", self.state.rows_end)
        context.target_ids = allocate_zeros("i", limits.ARITY)

    @cached_property
    def ground_problem(self) -> GroundProblem:
        """Grounded on first use. It is valid for the states that are reachable from that one."""
        from doo.interpreter.grounding.ground_problem import GroundProblem

        objects = self.state.get_objects()
        assert isinstance(objects, RelationalObjects)
        problem = GroundProblem(self.domain, self.transition_model.rules.relaxed_actions, objects)
        self.set_ground_problem(problem)
        return problem

    def set_ground_problem(self, problem: GroundProblem) -> None:
        """Number the actions as `problem` does, which another simulator may have grounded."""
        vars(self)["ground_problem"], width = problem, self.context.ground_width
        words = array("i", [0] * width) + problem.encode_actions(width)
        self.context.ground_actions, self.context.action_count = memoryview(words), len(problem)

    @property
    def actions(self) -> Sequence[Action]:
        """The actions in the order of their indexes in native code."""
        return self.ground_problem if self.domain.is_relational else self.domain.actions

    def load_action(self, action: Action) -> int:
        """Return an index for `action` in native code, which is valid until the next call."""
        if not self.domain.is_relational:
            return action.index
        objects = action.objects if isinstance(action, GroundAction) else ()
        assert self.state.layout
        id_ranges = [self.state.layout.id_ranges[p.object_class.name] for p in action.parameters]
        if len(objects) != len(id_ranges) or not all(map(contains, id_ranges, objects)):
            raise ValueError(f"{action.name} does not have an object for each of its parameters")
        self.context.ground_actions[: 1 + len(objects)] = array("i", (action.index, *objects))
        return -1

    def is_applicable(self, action: Action) -> bool:
        """Whether the precondition of `action` may hold."""
        self.run_native(native.predict_changes, self.context.address, self.load_action(action))
        return bool(self.context.is_applicable)

    def step(self, action: Action) -> StepOutcome | None:
        """Apply `action`. Return None, with the state unchanged, if the step is unknown."""
        result = self.run_native(
            native.apply_action, self.context.address, self.load_action(action)
        )
        if result == native.OUT_OF_RANGE:
            raise self.build_range_error()
        if result == native.UNKNOWN:
            return None
        return StepOutcome(self.context.reward, ENDINGS.get(result))

    def compute_successor(self, action: Action) -> State:
        """Return the state after `action`, whose effects must be known. Ignore its reward."""
        clone = Simulator(self.transition_model, self.state.copy())
        clone.run_native(native.predict_changes, clone.context.address, clone.load_action(action))
        compile_function(native.swap_changes)(clone.context.address)
        return clone.state

    def check_termination(self) -> Ending | None:
        self.context.state[WORK] = 0
        return ENDINGS.get(self.run_native(native.check_termination, self.context.address))

    def run_native(self, function: Callable[..., int], *arguments: int) -> int:
        """Call `function` natively, and retry after expanding each node that it stops at."""
        native_function, context = compile_function(function), self.context
        rules, rewards = self.transition_model
        while True:
            for field, copy in self._table_copies:
                if copy.revision != len(copy.table.rewritten_nodes):
                    setattr(context, field, copy.update_words())
            result = native_function(*arguments)
            check_step_work(rules.compiled_domain, context.state)
            if result not in (native.EXPAND_RULES, native.EXPAND_REWARDS):
                return result
            (rules if result == native.EXPAND_RULES else rewards).expand_node(context.failed_node)

    def get_failure_location(self) -> tuple[Action, Attribute | None, int]:
        """Return the action, attribute (None for the reward) and object index that failed."""
        attribute = self.transition_model.rules.attribute_at[self.context.failed_tree]
        row = self.context.failed_row
        if self.domain.is_relational:
            return self._get_ground_failure_location(attribute, row)
        index = self.state.rows[attribute.class_name].index(row) if attribute else 0
        return self.domain.actions[self.context.failed_action], attribute, index

    def _get_ground_failure_location(
        self, attribute: Attribute | None, row: int
    ) -> tuple[Action, Attribute | None, int]:
        """For an atom the index is 0, and `describe_failed_target` names it."""
        start = (self.context.failed_action + 1) * self.context.ground_width
        schema = self.domain.actions[self.context.ground_actions[start]]
        objects = self.context.ground_actions[start + 1 : start + 1 + len(schema.parameters)]
        action = bind_action(schema, objects, self.state.names)
        if attribute and attribute.name:
            name, rows = next(item for item in self.state.rows.items() if row in item[1])
            return action, self.domain.classes[name].by_name[attribute.name], rows.index(row)
        return action, attribute, 0

    def describe_failed_target(self) -> str:
        """In a relational domain, the attribute or atom at which the last step failed."""
        attribute, names = self.get_failure_location()[1], self.state.names
        assert attribute
        if attribute.name:
            return f"{names[self.state.cells[self.context.failed_row + ID]]}.{attribute.name}"
        ids = self.context.target_ids[: attribute.column]
        return f"{attribute}({', '.join(names[i] for i in ids)})" if ids else str(attribute)

    def build_range_error(self, context: str = "") -> OutOfRangeError:
        action, attribute, index = self.get_failure_location()
        assert attribute
        spans = (r.span for r in action.rules if r.attribute.origin is attribute.origin)
        span, type = next(spans, action.span), attribute.type
        if self.domain.is_relational:
            cause = f"{self.context.failed_value}, outside {type.low}..{type.high}"
            cause = f"none, but its type is {type.name}" if type.classes else cause
            message = f"{action.name} sets {self.describe_failed_target()} to {cause}"
            return OutOfRangeError([Diagnostic(span, "error", "leaves-range", message, context)])
        cls = self.domain.classes[attribute.class_name]
        row = self.state.get_object(cls, index)
        message = (
            f"{action.name} takes {attribute} from {row[attribute.column]} to"
            f" {self.context.failed_value}, outside {attribute.type.low}..{attribute.type.high}"
        )
        hint = f"the object is {format_object(cls, row)}\n{context}"
        return OutOfRangeError([Diagnostic(span, "error", "leaves-range", message, hint)])


def format_object(cls: ObjectClass, row: tuple[int, ...], names: Sequence[str] = ()) -> str:
    """`names` gives the name of each id that `row` refers to."""
    values = ", ".join(
        f"{a.name} = {names[v] if names and a.type.classes else a.type.format_value(v)}"
        for a, v in zip(cls.attributes, row, strict=True)
    )
    return f"{cls.name}({values})"
