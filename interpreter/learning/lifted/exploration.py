"""Finds a short path of known steps to the unknown ground action that is best to try."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

from doo.dsl.ir.relational import GroundAction, bind_action, compute_id_ranges
from doo.dsl.support.messages import format_count
from doo.interpreter.compiler.state_native import WORK
from doo.interpreter.learning.lifted.bindings import BindingFinder
from doo.interpreter.learning.lifted.model import LiftedModel
from doo.interpreter.learning.lifted.observations import Valuation
from doo.interpreter.learning.lifted.trial_costs import build_trial_scorers
from doo.interpreter.learning.lifted.version_space import LiftedVersionSpace
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.step_native import CHANGE_SIZE

MAX_SEARCH_BYTES = 200_000_000
# After the first unknown step is found, the search goes on until it reaches either count.
LOOKAHEAD_STATE_COUNT, LOOKAHEAD_BINDING_COUNT = 64, 1_000_000
STEP_COST = 0.5  # of each known step of a path, in the unit of `TrialScorer.compute_cost`


class ExplorationResult(NamedTuple):
    actions: list[GroundAction]  # the last one is unknown; empty if none was found
    limit: str = ""  # the limit, if any, that stopped the search before it found one


class _Node(NamedTuple):
    cells: bytes
    path: tuple[GroundAction, ...]
    differences: frozenset[tuple[int, int]]  # each (slot, value) that differs from the start


class UnknownStepSearch:
    """Searches one version of a model, and grounds only the states that it expands.

    It is breadth-first, but a state with no new pair of changed values is expanded last.
    """

    def __init__(self, model: LiftedModel, start: State) -> None:
        self.model, self.state = model, start.copy()
        self.simulator = Simulator(model.live_transition_model, self.state)
        id_ranges = compute_id_ranges(model.domain.classes, lambda name: len(start.rows[name]))
        self.finders = [BindingFinder(model.compiled_domain, s, id_ranges) for s in model.spaces]
        self.open_signatures = [{step[0] for step in space.open_steps} for space in model.spaces]
        self.scorers = build_trial_scorers(model.spaces)
        self.argument_count = max(map(_count_arguments, model.spaces), default=1)
        self.start_cells = start.cells.tolist()
        self.queue = deque([_Node(self._pack_state(), (), frozenset())])
        self.deferred_queue: deque[_Node] = deque()
        self.seen_pairs: set[tuple[tuple[int, int], ...]] = set()
        self.visited = {self.queue[0].cells}

    def find_path(self, max_state_count: int) -> ExplorationResult:
        max_state_count = min(max_state_count, MAX_SEARCH_BYTES // self.state.cells.nbytes)
        best_cost, lookahead_count = float("inf"), 0
        best_path: tuple[GroundAction, ...] = ()
        while (self.queue or self.deferred_queue) and lookahead_count < LOOKAHEAD_STATE_COUNT:
            node = (self.queue or self.deferred_queue).popleft()
            path_cost = STEP_COST * len(node.path)
            if path_cost >= best_cost:
                break
            for cost, action in self._expand_node(node):
                if path_cost + cost < best_cost:
                    best_cost, best_path = path_cost + cost, (*node.path, action)
            lookahead_count += bool(best_path)
            if best_path and sum(f.binding_count for f in self.finders) > LOOKAHEAD_BINDING_COUNT:
                break
            is_exhausted = any(finder.is_exhausted for finder in self.finders)
            is_finished = not (self.queue or self.deferred_queue)
            if is_exhausted or (not is_finished and len(self.visited) > max_state_count):
                states = format_count(len(self.visited), "state")
                limit = f"the search for an unknown step stopped after {states}"
                return ExplorationResult([*best_path], "" if best_path else limit)
        return ExplorationResult([*best_path])

    def _pack_state(self) -> bytes:
        self.state.set_arguments([0] * self.argument_count)
        self.state.cells[WORK] = 0
        return self.state.cells.tobytes()

    def _queue_successor(self, parent: _Node, action: GroundAction, cells: bytes) -> None:
        """Call directly after the simulator has taken `action`."""
        context, values = self.simulator.context, self.state.cells
        words = context.changes[: context.change_length].tolist()
        changed = {
            row + offset
            for row, offset in zip(words[1::CHANGE_SIZE], words[2::CHANGE_SIZE], strict=True)
        }
        slots = changed.union(slot for slot, _ in parent.differences)
        differences = sorted((s, values[s]) for s in slots if values[s] != self.start_cells[s])
        pair_count = len(self.seen_pairs)
        self.seen_pairs.update(combinations_with_replacement(differences, 2))
        queue = self.queue if len(self.seen_pairs) > pair_count else self.deferred_queue
        queue.append(_Node(cells, (*parent.path, action), frozenset(differences)))

    def _expand_node(self, node: _Node) -> Iterator[tuple[float, GroundAction]]:
        """Queue the known successors of `node`, and yield each unknown step with its cost."""
        state, cells = self.state, memoryview(node.cells).cast("i")
        state.cells[:] = cells
        valuation = None
        for index, (space, lifter) in enumerate(
            zip(self.model.spaces, self.model.lifters, strict=True)
        ):
            for ids, is_applicable in self.finders[index].iter_bindings(state):
                action = bind_action(space.hypothesis.action, ids, state.names)
                if not is_applicable:
                    violated = lifter.compute_violated_literals(state, ids)
                    if violated not in self.open_signatures[index]:
                        yield self.scorers[index].compute_cost(violated, ids), action
                elif (outcome := self.simulator.step(action)) is None:
                    valuation = valuation or Valuation(self.model.domain, state.get_objects())
                    changes = lifter.compute_changes(state, ids, valuation, valuation)
                    if not space.has_succeeded or space.is_informative(changes.values()):
                        yield 0, action
                elif self.simulator.context.change_length:
                    if not outcome.ending and (successor := self._pack_state()) not in self.visited:
                        self.visited.add(successor)
                        self._queue_successor(node, action, successor)
                    state.cells[:] = cells


def _count_arguments(space: LiftedVersionSpace) -> int:
    hypothesis = space.hypothesis
    variables = [variable for target in hypothesis.targets for variable in target.variables]
    return 1 + max((a.index for a in (*hypothesis.action.parameters, *variables)), default=0)
