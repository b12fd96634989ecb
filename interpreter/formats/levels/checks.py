"""Constraints on levels, inferred from a domain's rules and problems.

An agent is an object that some action moves in a state with no other objects. If every problem of
the domain has one agent of a class, so must a level. If that agent's position is unbounded and
every problem encloses it, so must a level.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from doo.dsl.ir.domain import Domain, ObjectClass, Objects
from doo.dsl.ir.expressions import Condition
from doo.dsl.ir.maps import LegendObject, replace_position
from doo.dsl.ir.problems import Square
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.formats.pddl.formulas import ALWAYS, Row
from doo.interpreter.formats.pddl.predicate_grounding import (
    GroundClass,
    GroundingWorkLimit,
    SymbolicState,
    build_condition_formula,
)

NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (0, -1), (-1, 0))
LARGE_COORDINATE = 10**6


class AgentConstraint(NamedTuple):
    cls: ObjectClass
    barrier_classes: frozenset[str] | None  # the classes that stop it; None if it needs none


class LevelConstraints:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.examples = list(_build_example_states(domain))
        self.agents = [
            self._build_agent_constraint(cls)
            for cls in domain.classes.values()
            if cls.position
            and not domain.is_relational  # whose rules cannot be evaluated on symbolic states
            and {len(example[cls.name]) for example in self.examples} == {1}
            and self._can_move(cls, self.examples[0][cls.name][0], ())
        ]

    @property
    def requires_enclosure(self) -> bool:
        return any(agent.barrier_classes is not None for agent in self.agents)

    def find_exit_square(
        self, agent: AgentConstraint, objects: Objects, size: Square
    ) -> Square | None:
        """A square from which the agent can leave a map of `size` (width, height)."""
        if agent.barrier_classes is None:
            return None
        visited: set[Square] = set()
        blocked_edges: set[tuple[Square, Square]] = set()
        for name in agent.barrier_classes:
            squares = self._get_squares(name, objects)
            if not self.domain.legend.edges:
                visited.update(squares)
                continue
            for (x, y), row in zip(squares, objects[name], strict=True):
                if side := self.domain.legend.get_edge_side(name, row):
                    opposite = (x + side[0], y + side[1])
                    blocked_edges.update([((x, y), opposite), (opposite, (x, y))])
                else:
                    visited.add((x, y))
        width, height = size
        pending = self._get_squares(agent.cls.name, objects)
        for square in pending:
            x, y = square
            for neighbor in (x, y + 1), (x + 1, y), (x, y - 1), (x - 1, y):
                if neighbor not in visited and not (
                    blocked_edges and (square, neighbor) in blocked_edges
                ):
                    if not (0 < neighbor[0] <= width and 0 < neighbor[1] <= height):
                        return square
                    visited.add(neighbor)
                    pending.append(neighbor)
        return None

    def build_border_barriers(self, agent: AgentConstraint, objects: Objects) -> Objects:
        """Barrier objects just outside the solved squares on a board's border.

        The .sok format lets a box on a storage square replace the outer wall.
        """
        entries = [
            legend_objects
            for legend_objects in self.domain.legend.squares.values()
            if legend_objects
        ]
        barrier = next(
            (e[0] for e in entries if e[0].owner.name in (agent.barrier_classes or ())), None
        )
        if barrier is None:
            return {}
        columns: dict[int, range] = {}  # from the first object of each row to its last
        for x, y in sorted(
            square for name in objects for square in self._get_squares(name, objects)
        ):
            columns[y] = range(columns[y].start if y in columns else x, x + 1)
        solved: set[Square] = set()
        for legend_objects in entries:
            if self._is_solved(legend_objects, agent):
                squares = (
                    set(self._get_squares(legend_object.owner.name, objects))
                    for legend_object in legend_objects
                )
                solved |= set.intersection(*squares)
        adjacent = sorted({(x + dx, y + dy) for x, y in solved for dx, dy in NEIGHBOR_OFFSETS})
        outside = [(x, y) for x, y in adjacent if x not in columns.get(y, ())]
        return {barrier.owner.name: [barrier.build_row_at(x, y) for x, y in outside]}

    def _is_solved(self, legend_objects: Sequence[LegendObject], agent: AgentConstraint) -> bool:
        """Whether the goal holds for `legend_objects` on one square, but not for each one alone."""

        def satisfies_goal(subset: Sequence[LegendObject]) -> bool:
            symbolic_state = self._build_symbolic_state(
                [
                    (legend_object.owner, legend_object.build_row_at(2, 2))
                    for legend_object in subset
                ]
            )
            return symbolic_state.ground_predicate(self.domain.goal) is ALWAYS

        if any(legend_object.owner is agent.cls for legend_object in legend_objects):
            return False
        return satisfies_goal(legend_objects) and not all(
            satisfies_goal([legend_object]) for legend_object in legend_objects
        )

    def _get_squares(self, name: str, objects: Objects) -> list[Square]:
        position = self.domain.classes[name].position
        if not position:
            return []
        x, y = position[0].column, position[1].column
        return [(row[x], row[y]) for row in objects[name]]

    def _build_agent_constraint(self, cls: ObjectClass) -> AgentConstraint:
        assert cls.position
        row = self.examples[0][cls.name][0]
        if any(a.type.is_bounded for a in cls.position) or not all(
            self._can_move(
                cls, replace_position(cls, row, coordinate, coordinate), (), outward=coordinate
            )
            for coordinate in (LARGE_COORDINATE, -LARGE_COORDINATE)
        ):
            return AgentConstraint(cls, None)
        legend = self.domain.legend
        entries = [*legend.squares.values(), *legend.edges.values()]
        legend_objects = {
            legend_object
            for entry in entries
            for legend_object in entry
            if legend_object.owner is not cls
        }
        barrier_classes = frozenset(
            p.owner.name for p in legend_objects if p.edge or self._is_barrier(p, cls, row)
        )
        agent = AgentConstraint(cls, barrier_classes)
        is_enclosed = not any(
            self.find_exit_square(agent, e, self._compute_extent(e)) for e in self.examples
        )
        return agent if is_enclosed else AgentConstraint(cls, None)

    def _compute_extent(self, objects: Objects) -> Square:
        xs, ys = zip(
            *(s for name in objects for s in self._get_squares(name, objects)), strict=True
        )
        return max(xs), max(ys)

    def _is_barrier(self, legend_object: LegendObject, cls: ObjectClass, row: Row) -> bool:
        """Whether `legend_object` blocks the agent on all sides, or is terminal on contact."""
        row = replace_position(cls, row, 2, 2)
        neighbors = [
            (legend_object.owner, legend_object.build_row_at(2 + dx, 2 + dy))
            for dx, dy in NEIGHBOR_OFFSETS
        ]
        overlap_state = self._build_symbolic_state(
            [(cls, row), (legend_object.owner, legend_object.build_row_at(2, 2))]
        )
        return (
            not self._can_move(cls, row, neighbors)
            or overlap_state.ground_predicate(self.domain.terminal) is ALWAYS
        )

    def _can_move(
        self,
        cls: ObjectClass,
        row: Row,
        others: Sequence[tuple[ObjectClass, Row]],
        outward: int = 0,
    ) -> bool:
        """Whether a rule changes an object's position; with `outward`, toward that sign."""
        symbolic_state = self._build_symbolic_state([(cls, row), *others])
        candidate = symbolic_state.ground_classes[cls.name].candidates[0]

        def is_satisfied(condition: Condition) -> bool:
            return (
                build_condition_formula(
                    condition, lambda f: symbolic_state.ground_predicate(f.predicate, candidate)
                )
                is ALWAYS
            )

        displacements = (
            effect.apply(row[attribute.column]) - row[attribute.column]
            for action in self.domain.actions
            for attribute, effect, condition, *_ in action.rules
            if attribute in (cls.position or ()) and is_satisfied(condition)
        )
        return any(displacement and displacement * outward >= 0 for displacement in displacements)

    def _build_symbolic_state(self, objects: Sequence[tuple[ObjectClass, Row]]) -> SymbolicState:
        ground_classes = {
            name: GroundClass(
                cls, [[row] for owner, row in objects if owner is cls], is_merged=False
            )
            for name, cls in self.domain.classes.items()
        }
        return SymbolicState(ground_classes, GroundingWorkLimit())


def _build_example_states(domain: Domain) -> Iterator[Objects]:
    for problem in domain.problems:
        if problem.role != "layout":
            with suppress(InvalidFileError):  # skip a problem whose random placement fails
                yield problem.build_objects(lambda _: 0)
