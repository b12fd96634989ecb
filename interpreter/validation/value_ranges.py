"""Bounds on each attribute's reachable values in a problem, by exhaustive search."""

from __future__ import annotations

from doo.dsl.ir.domain import Attribute, Objects
from doo.dsl.support import limits
from doo.interpreter.planning.breadth_first import BreadthFirstSearch
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel


def compute_attribute_ranges(
    transition_model: TransitionModel, objects: Objects
) -> dict[Attribute, range] | None:
    """For each attribute that changes, a range that it never leaves. None past PDDL_STATES."""
    space = SearchSpace(transition_model, State(transition_model.compiled_domain, objects))
    try:
        BreadthFirstSearch(space).search(SearchLimits(states=limits.PDDL_STATES))
    except SearchLimitError:
        return None
    # A search widens its fields until they hold every reachable value.
    return {a: range(low, low + (1 << bits)) for a, (low, bits) in space.packing.bit_ranges.items()}
