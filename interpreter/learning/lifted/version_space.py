"""The lifted hypotheses for one action that agree with all of its observations.

Sets of literals and of effects are bit masks. A cell is a target under one signature of its
features, and holds the effects that are still possible there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from doo.interpreter.learning.lifted.hypothesis_space import LiftedHypothesis, Target

Cell = tuple[Target, int]


class Writer(NamedTuple):
    """A cell that applies to a slot, and the value that each effect would write there."""

    cell: Cell
    values: tuple[int | None, ...]


class SlotChange(NamedTuple):
    """One attribute or atom across a step. Several writers coincide if parameters do."""

    writers: tuple[Writer, ...]  # in order of priority
    old: int
    new: int


class InconsistencyError(Exception):
    """No hypothesis is left. `change` is None if no precondition is."""

    def __init__(self, change: SlotChange | None) -> None:
        self.change = change


class LiftedVersionSpace:
    def __init__(self, hypothesis: LiftedHypothesis) -> None:
        self.hypothesis = hypothesis
        self.literals = hypothesis.literals  # those that held in every successful step
        self.clauses: list[int] = []  # the precondition has a literal of each; minimal sets
        self.has_succeeded = False
        self.cells: dict[Cell, int] = {}
        # Observed changes that restrict a combination of cells, and no single one.
        self.open_changes: set[SlotChange] = set()
        # Steps that changed nothing, and either failed or had no effect: violated literals first.
        self.open_steps: set[tuple[int, tuple[SlotChange, ...]]] = set()

    def copy(self) -> LiftedVersionSpace:
        clone = LiftedVersionSpace(self.hypothesis)
        clone.literals, clone.has_succeeded = self.literals, self.has_succeeded
        clone.clauses, clone.cells = list(self.clauses), dict(self.cells)
        clone.open_changes, clone.open_steps = set(self.open_changes), set(self.open_steps)
        return clone

    def get_effect_mask(self, cell: Cell) -> int:
        return self.cells.get(cell) or (1 << len(cell[0].effects)) - 1

    def predict_applicability(self, violated: int) -> bool | None:
        if any(not clause & ~violated for clause in self.clauses):
            return False
        return None if violated & self.literals else True

    def predict_values(self, change: SlotChange) -> set[int]:
        """The values that the slot may have after a successful step."""
        masks = [self.get_effect_mask(writer.cell) for writer in change.writers]
        return _compute_outcomes(change, masks)

    def is_informative(self, changes: Iterable[SlotChange]) -> bool:
        """Whether a successful step would add evidence, whatever the new values are."""
        observed = {change[:2] for change in self.open_changes}
        return any(len(self.predict_values(c)) > 1 and c[:2] not in observed for c in changes)

    @property
    def required_literals(self) -> int:
        """The literals that are in every consistent precondition."""
        return sum(clause for clause in self.clauses if clause.bit_count() == 1)

    def observe_step(
        self, violated: int, changes: Sequence[SlotChange], is_applicable: bool | None
    ) -> None:
        """`is_applicable` is None if the step changed nothing, and it is not known why."""
        if is_applicable is None:
            self.open_steps.add((violated, tuple(changes)))
        elif is_applicable:
            self._observe_success(violated, changes)
        else:
            self._set_clauses([*self.clauses, violated])
        while self._resolve_open_step():
            pass

    def _observe_success(self, violated: int, changes: Sequence[SlotChange]) -> None:
        self.has_succeeded = True
        self.literals &= ~violated
        self._set_clauses(self.clauses)
        self.open_changes.update(change for change in changes if not self._is_entailed(change))
        while sum(map(self._filter_effects, self.open_changes)):
            pass
        self.open_changes = {c for c in self.open_changes if not self._is_entailed(c)}

    def _is_entailed(self, change: SlotChange) -> bool:
        return self.predict_values(change) == {change.new}

    def _set_clauses(self, clauses: Iterable[int]) -> None:
        minimal: list[int] = []
        for clause in sorted(
            {c & self.literals for c in clauses}, key=lambda c: (c.bit_count(), c)
        ):
            if not clause:
                raise InconsistencyError(None)
            if all(smaller & ~clause for smaller in minimal):
                minimal.append(clause)
        self.clauses = minimal

    def _filter_effects(self, change: SlotChange) -> bool:
        """Remove each effect that cannot be part of `change`. Return whether there was one."""
        masks = [self.get_effect_mask(writer.cell) for writer in change.writers]
        if change.new not in _compute_outcomes(change, masks):
            raise InconsistencyError(change)
        has_removed = False
        for index, (cell, _) in enumerate(change.writers):
            for effect in iter_bits(self.get_effect_mask(cell)):
                trial = [*masks[:index], 1 << effect, *masks[index + 1 :]]
                if change.new not in _compute_outcomes(change, trial):
                    if not (remaining := self.get_effect_mask(cell) & ~(1 << effect)):
                        raise InconsistencyError(change)
                    self.cells[cell], has_removed = remaining, True
        return has_removed

    def _resolve_open_step(self) -> bool:
        for step in self.open_steps:
            violated, changes = step
            is_applicable = self.predict_applicability(violated)
            if is_applicable:
                self._observe_success(violated, changes)
            elif is_applicable is None:
                if all(change.new in self.predict_values(change) for change in changes):
                    continue
                self._set_clauses([*self.clauses, violated])
            self.open_steps.remove(step)
            return True
        return False


def iter_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def _compute_outcomes(change: SlotChange, masks: Sequence[int]) -> set[int]:
    """The slot's possible new values, if each writer has one of the effects in its mask."""
    written: set[int | None] = {None}
    for ((target, _), values), mask in zip(change.writers, masks, strict=True):
        options = {values[effect] for effect in iter_bits(mask)}
        if target.prefers_true:
            written = {b if a is None or b else a for a in written for b in options}
        elif None in written:
            written = written - {None} | options
    return {change.old if value is None else value for value in written}
