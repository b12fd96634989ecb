"""Tables from the selected candidates to effects, and their reselection after a conflict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Effect
from doo.interpreter.learning.discovery.candidate_set import CandidateSet, iterate_bits
from doo.interpreter.learning.discovery.candidates import ActionFamily
from doo.interpreter.learning.discovery.effect_space import (
    REWARD_KIND,
    EffectSpace,
    EffectSpaceKind,
    Values,
    list_effect_kinds,
)
from doo.interpreter.learning.discovery.selection import ConflictSelector, Sample

Verdict = Literal["known", "unknown", "wrong"]
PREDICATE_WEIGHT = 10  # added to each cost, so that fewer predicates nearly always weigh less
SPLIT_WEIGHT = 30  # of learning a family's actions separately


class Change(NamedTuple):
    """One object's values before and after one action. A reward is a change from 0."""

    action: Action
    signature: int
    old: Values
    new: Values


class Origin(NamedTuple):
    transition_index: int  # in the replay buffer
    object_index: int


class EffectTable:
    """The effects of some actions of one family on some attributes of one class, or the reward."""

    def __init__(
        self, candidate_set: CandidateSet, actions: ActionFamily, attributes: Sequence[Attribute]
    ) -> None:
        self.actions, self.attributes = actions, attributes
        self.positions = {action: position for position, action in enumerate(actions)}
        owner = attributes[0].class_name if attributes else None
        self.candidates = candidate_set.get_candidates(actions[0], owner)
        weights = [PREDICATE_WEIGHT + candidate.term.cost for candidate in self.candidates]
        kinds = [REWARD_KIND]
        if attributes:
            types = candidate_set.effect_types[attributes[0]]
            kinds = list_effect_kinds(attributes[0], types)
            if len(attributes) == 2:
                shared = [t for t in types if t in candidate_set.effect_types[attributes[1]]]
                kinds = [EffectSpaceKind(each, (), 0) for each in [*shared, None]]
        self.selectors = {
            EffectSpace(kind, actions, attributes): ConflictSelector(weights) for kind in kinds
        }
        self.space = next(iter(self.selectors))
        self.changes: dict[Change, Origin] = {}
        self.mask = self.weight = 0  # the selected candidates
        self.cells: dict[int, int] = {}  # the labels that explain all changes of each cell
        self._sampled_counts = dict.fromkeys(self.selectors, 0)

    def add_change(self, change: Change, origin: Origin) -> tuple[Verdict, bool]:
        """Return how the table predicted `change`, and whether it now needs `reselect`."""
        self.changes.setdefault(change, origin)
        cell, labels = self.get_sample(self.space, change)
        cell &= self.mask
        previous = self.cells.get(cell, -1)
        self.cells[cell] = remaining = previous & labels
        if previous == -1:
            return "unknown", not remaining
        return "known" if labels & previous & -previous else "wrong", not remaining

    def get_sample(self, space: EffectSpace, change: Change) -> Sample:
        labels = space.find_labels(self.positions[change.action], change.old, change.new)
        return change.signature, labels

    def reselect(self, max_weight: int) -> bool:
        """Select the lightest effect space and candidates. False if none fits `max_weight`."""
        changes, best = list(self.changes), None
        for space, selector in self.selectors.items():
            if space.kind.weight > max_weight:
                continue
            pending = changes[self._sampled_counts[space] :]
            selector.samples |= dict.fromkeys(self.get_sample(space, each) for each in pending)
            self._sampled_counts[space] = len(changes)
            if not all(labels for _, labels in selector.samples):
                continue
            if (mask := selector.select_candidates(max_weight - space.kind.weight)) is not None:
                best = space, mask, space.kind.weight + selector.compute_weight(mask)
                max_weight = best[2] - 1
        if best:
            self.space, self.mask, self.weight = best
            groups = self.selectors[self.space].group_samples(self.mask)
            self.cells = {cell: reduce(and_, labels) for cell, labels in groups.items()}
        return bool(best)

    def get_effects(self, cell: int, action: Action) -> tuple[Effect, ...]:
        """The preferred effect of `action` on each attribute, in an observed cell."""
        return self.space.effects[next(iterate_bits(self.cells[cell]))][self.positions[action]]

    def find_conflict(self) -> list[Change]:
        """After `reselect` has failed, the conflicting changes that differ in fewest candidates."""
        space, selector = list(self.selectors.items())[-1]
        selector.samples |= dict.fromkeys(self.get_sample(space, each) for each in self.changes)
        selector.add_conflicts((1 << len(self.candidates)) - 1) or selector.add_conflicts(self.mask)
        samples = selector.conflicts[min(selector.conflicts, key=int.bit_count)]
        by_sample = {self.get_sample(space, change): change for change in reversed(self.changes)}
        return sorted((by_sample[sample] for sample in samples), key=self.changes.__getitem__)

    def list_essential_origins(self) -> Iterator[Origin]:
        """Enough of the changes to refute the lighter selections and to fill the same cells."""
        seen: set[object] = set()
        for space, selector in self.selectors.items():
            pending = {sample for conflict in selector.conflicts.values() for sample in conflict}
            for change, origin in self.changes.items() if pending or space is self.space else ():
                signature, labels = sample = self.get_sample(space, change)
                key = (space, signature & self.mask, labels) if space is self.space else None
                if sample in pending or (key and key not in seen):
                    pending.discard(sample)
                    seen.add(key)
                    yield origin


class TableGroup:
    """One table shared by a whole family, or else a table for each action and attribute."""

    def __init__(
        self, candidate_set: CandidateSet, family: ActionFamily, attributes: Sequence[Attribute]
    ) -> None:
        self.candidate_set, self.family, self.attributes = candidate_set, family, attributes
        self.shared_table = EffectTable(candidate_set, family, attributes)
        self.tables = [self.shared_table]
        self._split_tables: list[EffectTable] = []

    def add_change(self, change: Change, origin: Origin) -> tuple[Verdict, bool]:
        """As `EffectTable.add_change`, over the tables in use."""
        result = self.shared_table.add_change(change, origin)
        results = [t.add_change(part, origin) for t, part in self._split_change(change)]
        if self.tables[0] is self.shared_table:
            return result
        return combine_verdicts([v for v, _ in results]), any(stale for _, stale in results)

    def _split_change(self, change: Change) -> Iterator[tuple[EffectTable, Change]]:
        tables = [table for table in self._split_tables if change.action in table.positions]
        for index, table in enumerate(tables):
            yield table, change._replace(old=(change.old[index],), new=(change.new[index],))

    def reselect(self, max_weight: int) -> EffectTable | None:
        """Return a table that no selection within `max_weight` fits, if there is one."""
        is_shared = self.shared_table.reselect(max_weight)
        self.tables = [self.shared_table]
        if len(self.family) == 1 or (is_shared and self.shared_table.weight <= SPLIT_WEIGHT):
            return None if is_shared else self.shared_table
        if not self._split_tables:
            self._split_tables = [
                EffectTable(self.candidate_set, (action,), attributes)
                for action in self.family
                for attributes in [[attribute] for attribute in self.attributes] or [[]]
            ]
            for change, origin in self.shared_table.changes.items():
                for table, part in self._split_change(change):
                    table.add_change(part, origin)
        budget = self.shared_table.weight - SPLIT_WEIGHT - 1
        for table in self._split_tables:
            if not table.reselect(budget if is_shared else max_weight):
                return None if is_shared else table
            budget -= table.weight
        self.tables = self._split_tables
        return None


def combine_verdicts(verdicts: Sequence[Verdict]) -> Verdict:
    """A step with any unknown part has no prediction, so it is not wrong."""
    return "unknown" if "unknown" in verdicts else "wrong" if "wrong" in verdicts else "known"
