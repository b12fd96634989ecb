"""What the searches of one relational problem share: its variables, relaxation and action index."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from doo.dsl.ir import expressions as ir
from doo.dsl.ir.domain import REWARD_UNIT, RewardRule
from doo.interpreter.compiler.jit import compile_function, get_function_address
from doo.interpreter.compiler.memory import allocate_zeros, make_array
from doo.interpreter.planning.cost_model import (
    CostModel,
    compute_step_cost,
    derive_cost_model,
)
from doo.interpreter.planning.priority_queue_native import ENTRY_SIZE, PriorityQueues
from doo.interpreter.planning.relational import action_index_native as index_native
from doo.interpreter.planning.relational.facts import Binding, FactTranslator
from doo.interpreter.planning.relational.graph import (
    GroundSchema,
    allocate_fields,
    build_graph,
    map_rows,
)
from doo.interpreter.planning.relational.landmark_cut_native import LandmarkCut
from doo.interpreter.planning.relational.variables import RelationalPacking, StateVariables
from doo.interpreter.planning.state_packing import BitRanges
from doo.interpreter.planning.state_store_native import FIELD_SIZE, StateStore
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import RewardValues

# For ground actions in a row: how many they are, and the rewards that each can give.
RewardRun = tuple[int, RewardValues]


class RelationalTask:
    """It is valid for the states that are reachable from that of `simulator`."""

    def __init__(self, simulator: Simulator) -> None:
        self.transition_model = simulator.transition_model
        self.actions = problem = simulator.ground_problem
        start = simulator.state.copy()
        rules = self.transition_model.rules
        self.relaxed_actions = rules.relaxed_actions
        self.variables = StateVariables(start, problem, rules.mutable_attributes)
        self._schemas = list(
            map(GroundSchema, self.relaxed_actions, problem.arguments, problem.offsets)
        )
        self.graph = build_graph(self.variables, self._schemas)
        self.graph.action_costs = allocate_zeros("q", len(problem))

    def is_valid_for(self, start: State) -> bool:
        """Whether `start` and the rules are those from which it was grounded."""
        is_current = self.relaxed_actions is self.transition_model.rules.relaxed_actions
        return is_current and start.cells.obj == self.variables.state.cells.obj

    def create_packing(self, bit_ranges: BitRanges | None) -> RelationalPacking:
        return RelationalPacking(self.variables, bit_ranges or self.variables.guess_bit_ranges())

    def attach_index(self, states: StateStore) -> None:
        graph = self.graph
        lengths = {
            "field_of_bit": states.words * index_native.BIT_MODULUS,
            "first_watcher next_fact": graph.fact_count,
            "next_watcher": graph.applicability_count,
            "first_fact": states.fields_end // FIELD_SIZE,
        }
        states.action_index = index_native.ActionIndex(
            graph=graph,
            **allocate_fields("i", lengths),
            **allocate_fields("q", {"loaded_key": states.words, "stamps": len(self.actions)}),
        )
        states.list_candidates = get_function_address(index_native.list_candidates)
        states.candidates = allocate_zeros("i", len(self.actions))
        compile_function(index_native.build_index)(states.address, states.action_index.address)

    def create_landmark_cut(self, max_work: int) -> LandmarkCut:
        graph = self.graph
        action_count, entry_count = graph.action_count + 1, graph.size + 1
        lengths = {
            "zones stack": graph.fact_count,
            "supporters unsatisfied_counts": graph.operator_count,
            "cut": action_count,
        }
        queues = PriorityQueues(
            priorities=allocate_zeros("q", entry_count),
            **allocate_fields("i", {"roots": 1, "entries": ENTRY_SIZE * entry_count}),
        )
        return LandmarkCut(
            graph=graph,
            queues=queues,
            max_work=max_work,
            **allocate_fields("i", lengths),
            **allocate_fields(
                "q", {"distances": graph.fact_count, "costs cut_stamps": action_count}
            ),
        )

    def derive_costs(self) -> CostModel | None:
        """Return the cost model of this problem's rewards, and bound each action's cost in it."""
        runs = list(self._generate_reward_runs())
        distinct = {values for _, values in runs}
        final = frozenset().union(*(values.final for values in distinct))
        other = frozenset().union(*(values.other for values in distinct))
        costs = derive_cost_model(self.transition_model, RewardValues(final, other))
        bounds = {values: _compute_min_cost(costs, values) if costs else 1 for values in distinct}
        action_costs = list[int]()
        for count, values in runs:
            action_costs += [bounds[values]] * count
        self.graph.action_costs = make_array("q", action_costs)
        return costs

    def _generate_reward_runs(self) -> Iterator[RewardRun]:
        table = self.transition_model.rewards
        if table.is_learned or not table.is_complete:
            yield len(self.actions), table.get_reward_values()
            return
        for action, schema in zip(self.transition_model.domain.actions, self._schemas, strict=True):
            rules = action.rewards or (RewardRule(-REWARD_UNIT, ir.TRUE, action.span),)
            if terms := [rule.term for rule in rules if rule.term is not None]:
                results = map_rows(schema.rows, terms, partial(self._list_rewards, rules))
                yield from ((1, values) for values in results)
            elif schema.rows:
                yield len(schema.rows), self._list_rewards(rules, Binding({}, {}))

    @cached_property
    def _constants(self) -> FactTranslator:
        """It evaluates only what is the same in every state."""
        return FactTranslator(
            self.variables, frozenset(a.origin for a in self.variables.attributes)
        )

    def _list_rewards(self, rules: Sequence[RewardRule], binding: Binding) -> RewardValues:
        rewards = []
        for is_goal in (True, False):
            amounts = set[int]()
            for rule in rules:
                if (holds := self._evaluate_ending_test(rule.condition, is_goal)) is False:
                    continue
                low, high = rule.term_range
                cases = (
                    None if rule.term is None else self._constants.list_cases(rule.term, binding)
                )
                factors = (
                    [value for value, _ in cases] if cases else [low, min(low + 1, high), high]
                )
                amounts.update(rule.amount * factor for factor in factors)
                if holds:
                    break
            rewards.append(frozenset(amounts))
        return RewardValues(*rewards)

    def _evaluate_ending_test(self, condition: ir.Condition, is_goal: bool) -> bool | None:
        """Return None if `is_goal`, for the state after the step, does not decide `condition`."""
        if isinstance(condition, ir.Const):
            return bool(condition.value)
        if isinstance(condition, ir.Feature):
            goal_test = ir.Feature(self.transition_model.domain.goal, after=True)
            return is_goal if condition == goal_test else None
        results = {self._evaluate_ending_test(each, is_goal) for each in condition.operands}
        if condition.name == "not":
            return None if None in results else False in results
        absorbing = condition.name == "or"
        return absorbing if absorbing in results else None if None in results else not absorbing


def _compute_min_cost(costs: CostModel, values: RewardValues) -> int:
    final = [compute_step_cost(costs, amount, True) for amount in values.final]
    return min(final + [compute_step_cost(costs, amount, False) for amount in values.other])
