"""Tabular R-max, as a baseline: a step is known once it was taken in the same state."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from doo.dsl.ir.domain import Domain
from doo.dsl.support.errors import DooError
from doo.interpreter.experiments.learners import PredictionStatus
from doo.interpreter.experiments.settings import ExperimentStage
from doo.interpreter.learning.agent import Episode
from doo.interpreter.planning.cost_model import compute_step_cost, derive_cost_model
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model

GOAL_STATE, FAILED_STATE = -1, -2  # the successor indices of a step that ends the episode


class TabularRMaxAgent:
    """It is as optimistic as DOORMAX_D: an unknown step counts as the best step into the goal."""

    def __init__(self, domain: Domain) -> None:
        if not (costs := derive_cost_model(build_true_model(domain))):
            raise DooError(
                "a tabular agent needs a domain with no discount, and with no positive reward"
                " but on reaching the goal"
            )
        self.domain, self.costs, self.version = domain, costs, 0
        self.state_indices: dict[bytes, int] = {}
        # The successor and the cost, by state index and action index.
        self.transitions: list[dict[int, tuple[int, int]]] = []

    def run_training_episode(
        self, episode: Episode, stage: ExperimentStage, is_random_problem: bool
    ) -> Iterator[bool]:
        return self._execute_plans(episode, learn=True, to_goal=stage.training == "pursue")

    def run_test_episode(
        self, episode: Episode, stage: ExperimentStage
    ) -> Iterator[PredictionStatus]:
        for unknown in self._execute_plans(episode, learn=False, to_goal=True):
            yield PredictionStatus.UNKNOWN if unknown else PredictionStatus.RIGHT

    def _execute_plans(self, episode: Episode, learn: bool, to_goal: bool) -> Iterator[bool]:
        get_state_index = self._build_state_indexer(episode.state)
        state = get_state_index()
        while plan := self._find_plan(state, to_goal):
            for action in plan:
                amount, is_done = episode.take_step(self.domain.actions[action])
                reached_goal = is_done and episode.state.evaluate_proposition(self.domain.goal)
                target = (
                    GOAL_STATE if reached_goal else FAILED_STATE if is_done else get_state_index()
                )
                unknown = action not in self.transitions[state]
                if unknown and learn:
                    self.transitions[state][action] = (
                        target,
                        compute_step_cost(self.costs, amount, reached_goal),
                    )
                    self.version += 1
                yield unknown
                if is_done:
                    return
                state = target

    def _build_state_indexer(self, state: State) -> Callable[[], int]:
        columns = [state.get_column(attribute) for attribute in self.domain.attributes]
        sizes = repr([len(rows) for rows in state.rows.values()]).encode()

        def get_state_index() -> int:
            key = b"".join([sizes, *map(memoryview.tobytes, columns)])
            if key not in self.state_indices:
                self.state_indices[key] = len(self.transitions)
                self.transitions.append({})
            return self.state_indices[key]

        return get_state_index

    def _find_plan(self, start: int, to_goal: bool) -> list[int]:
        """Dijkstra's algorithm to the nearest unknown step or, if `to_goal`, the goal."""
        actions = range(len(self.domain.actions))
        predecessors: dict[int, tuple[int, int]] = {}
        queue = [(0, start, start, 0)]
        while queue:
            cost, state, parent, action = heappop(queue)
            if state in predecessors:
                continue
            predecessors[state] = parent, action
            if state == GOAL_STATE:
                break
            transitions = self.transitions[state]
            if len(transitions) < len(actions):
                untried_action = next(action for action in actions if action not in transitions)
                heappush(queue, (cost + self.costs.min_cost, GOAL_STATE, state, untried_action))
            for action, (target, step_cost) in transitions.items():
                if target not in predecessors and (
                    target >= 0 or (target == GOAL_STATE and to_goal)
                ):
                    heappush(queue, (cost + step_cost, target, state, action))
        plan, state = [], GOAL_STATE if GOAL_STATE in predecessors else start
        while state != start:
            state, action = predecessors[state]
            plan.append(action)
        return plan[::-1]
