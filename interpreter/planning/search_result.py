"""The results of a search for a plan."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from doo.dsl.ir.domain import Action
from doo.dsl.support.errors import DooError
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.replay import replay_actions
from doo.interpreter.simulation.simulator import OutOfRangeError, Simulator, StepOutcome


class SearchResult(NamedTuple):
    actions: list[Action] | None
    unknown_path: list[Action] | None  # actions whose last step is unknown, if the search met one


def replay_to_goal(space: SearchSpace, actions: Iterable[Action]) -> list[StepOutcome]:
    """Return the outcomes up to the first ending, or none unless that is the goal."""
    outcomes = []
    with suppress(OutOfRangeError):
        for step in replay_actions(Simulator(space.transition_model, space.start.copy()), actions):
            if step.outcome:
                outcomes.append(step.outcome)
                if step.outcome.ending:
                    return outcomes if step.outcome.ending == "goal" else []
    return []


class NoBestPlanError(DooError):
    """Every plan has less reward than one that reaches the goal later."""

    def __init__(self) -> None:
        super().__init__("no plan is best: repeating a cycle before the goal always adds reward")
