"""Search where all actions commute and each undoes itself when repeated.

A plan is then a count for each action. Once no remaining action changes an object, that object must
satisfy the goal, which prunes most counts. Both properties are sampled and not proved, so this
search finds plans, which are replayed, and proves nothing.
"""

from __future__ import annotations

from itertools import accumulate, chain
from random import Random

from doo.dsl.ir.domain import Action, Predicate
from doo.dsl.ir.expressions import Operation, Quantifier
from doo.interpreter.compiler.memory import allocate_zeros, make_array
from doo.interpreter.planning.commuting_native import CommutingRecord, enumerate_counts
from doo.interpreter.planning.cost_model import INFINITE_COST
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.replay import replay_actions
from doo.interpreter.simulation.simulator import OutOfRangeError
from doo.interpreter.simulation.step_native import CHANGE_SIZE

MAX_PERIOD = 16
MAX_ACTION_COUNT = 2_000
SHUFFLE_COUNT = 4


class CommutingSearch(Search):
    def __init__(self, space: SearchSpace, record: CommutingRecord) -> None:
        super().__init__(space, enumerate_counts, record)
        self.record = record
        self.restart()

    def get_actions(self) -> list[Action] | None:
        """Return the shortest plan found so far."""
        record = self.record
        if record.best_total == INFINITE_COST:
            return None
        counts = zip(record.actions, record.best_counts, strict=True)
        return [self.space.actions[action] for action, count in counts for _ in range(count)]


def create_commuting_search(space: SearchSpace) -> CommutingSearch | None:
    """Return None unless the goal is `forall` over one class, and the actions qualify."""
    compiled_domain = space.state.compiled_domain
    match compiled_domain.domain.goal.body:
        case Operation("not", (Quantifier("exists", 0, cls, None, body),)):
            violation = Predicate("violation", (cls,), body, compiled_domain.domain.goal.span)
        case _:
            return None
    try:
        cycles = _measure_cycles(space) if len(space.actions) <= MAX_ACTION_COUNT else None
        if not cycles or not _do_actions_commute(space):
            return None
    except OutOfRangeError:
        return None
    # Taking the actions object by object makes each object final as early as possible.
    changers: dict[int, list[int]] = {row: [] for row in space.state.rows[cls.name]}
    for action, (_, rows) in cycles.items():
        for row in rows & changers.keys():
            changers[row].append(action)
    order = dict.fromkeys(chain.from_iterable(changers.values()))
    if not order:
        return None
    depths = {action: depth for depth, action in enumerate(order)}
    final_rows: list[list[int]] = [[] for _ in depths]
    for row, actions in changers.items():
        final_rows[max(map(depths.__getitem__, actions), default=0)].append(row)
    record = CommutingRecord(
        actions=make_array("i", depths),
        periods=make_array("i", (cycles[action][0] for action in depths)),
        depth_count=len(depths),
        final_rows=make_array("i", chain.from_iterable(final_rows)),
        first_row=make_array("i", accumulate(map(len, final_rows), initial=0)),
        violates_goal=compiled_domain.compile_predicates([violation])[0],
        counts=allocate_zeros("i", len(depths)),
        is_untested=True,
        best_counts=allocate_zeros("i", len(depths)),
        best_total=INFINITE_COST,
    )
    return CommutingSearch(space, record)


def _measure_cycles(space: SearchSpace) -> dict[int, tuple[int, set[int]]] | None:
    """Return each action's period and the rows that it changes, by action index."""
    context, start, cycles = space.simulator.context, space.start.get_objects(), {}
    for index, action in enumerate(space.actions):
        space.state.restore(space.start)
        rows: set[int] = set()
        for step in replay_actions(space.simulator, [action] * MAX_PERIOD):
            if step.changed and step.state.get_objects() == start:
                cycles[index] = step.number, rows
                break
            rows.update(context.changes[1 : context.change_length : CHANGE_SIZE])
        else:
            if rows:
                return None
    return cycles


def _do_actions_commute(space: SearchSpace) -> bool:
    rng, results = Random(0), []
    for _ in range(SHUFFLE_COUNT):
        space.state.restore(space.start)
        actions = rng.sample(space.actions, len(space.actions))
        if not all(step.outcome for step in replay_actions(space.simulator, actions)):
            return False
        results.append(space.state.get_objects())
    return all(result == results[0] for result in results)
