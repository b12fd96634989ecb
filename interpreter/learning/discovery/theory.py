"""All tables and coverage for one candidate set, kept consistent with the replay buffer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Attribute, ObjectClass, build_reward_effect
from doo.dsl.ir.expressions import Feature
from doo.interpreter.learning.discovery.candidate_set import CandidateSet, iterate_bits
from doo.interpreter.learning.discovery.candidates import ActionFamily
from doo.interpreter.learning.discovery.coverage import Coverage, CoverageWidth
from doo.interpreter.learning.discovery.replay_buffer import BufferedTransition, ReplayBuffer
from doo.interpreter.learning.discovery.tables import (
    Change,
    EffectTable,
    Origin,
    TableGroup,
    Verdict,
    combine_verdicts,
)
from doo.interpreter.simulation.transition_model import UNDECIDED, RuleTable, TransitionModel

STATIC_CLASS_FACTOR = 0.1  # scales the novelty of a class that no action has changed


class UpdateResult(NamedTuple):
    verdict: Verdict
    stale_groups: list[TableGroup]  # those that need reselection
    is_informative: bool  # whether a table or a coverage refers to the transition


class FamilyTables:
    """The tables of one action family for one class, or for the reward if `cls` is None."""

    def __init__(
        self, candidate_set: CandidateSet, family: ActionFamily, cls: ObjectClass | None
    ) -> None:
        self.candidate_set, self.family, self.cls = candidate_set, family, cls
        self.owner = cls.name if cls else None
        self.coverage = Coverage(candidate_set.get_candidates(family[0], self.owner), len(family))
        self.groups: list[TableGroup] = []
        # Until one of these changes, it needs no samples: its only cell has the identity effect.
        self.static_attributes: list[tuple[Attribute, ...]] = []
        if cls is None:
            self.groups.append(TableGroup(candidate_set, family, ()))
        else:
            position = cls.position if family[0].offset and len(family) > 1 else None
            others = [(a,) for a in cls.attributes if a not in (position or ())]
            self.static_attributes = [position, *others] if position else [*others]
        self.first_origin: Origin | None = None
        self.masks: dict[Action, list[int]] = {}

    def update_masks(self, width: CoverageWidth, is_mutable: bool) -> None:
        """Keep only maximal selections: a cell is covered if its subdivisions are."""
        tables = [table for group in self.groups for table in group.tables]
        identity_mask = self.coverage.identity_mask
        for action in self.family:
            masks = {0} | {
                table.mask | identity_mask * (len(table.actions) == 1)
                for table in tables
                if action in table.positions
            }
            self.masks[action] = [m for m in masks if all(m == o or m & ~o for o in masks)]
        self.coverage.set_masks(list(set().union(*self.masks.values())), width, is_mutable)


class Theory:
    def __init__(self, candidate_set: CandidateSet, buffer: ReplayBuffer) -> None:
        self.candidate_set, self.buffer = candidate_set, buffer
        classes: list[ObjectClass | None] = [
            cls for cls in candidate_set.domain.classes.values() if cls.attributes
        ]
        classes += [None] * candidate_set.options.includes_rewards
        self.family_tables: list[FamilyTables] = []
        self.tables_by_action: dict[Action, list[FamilyTables]] = {}
        for family in candidate_set.families:
            tables = [FamilyTables(candidate_set, family, cls) for cls in classes]
            self.family_tables += tables
            self.tables_by_action |= dict.fromkeys(family, tables)
        self.mutable_classes: set[str | None] = {None}

    def update_coverage(self, width: CoverageWidth) -> None:
        """Call after a reselection."""
        for tables in self.family_tables:
            cls, is_mutable = tables.cls, tables.owner in self.mutable_classes
            if cls and width == "combination":
                is_mutable |= len(cls.attributes) > len(cls.position or ())
            tables.update_masks(width, is_mutable)

    def add_transition(self, index: int) -> UpdateResult:
        """Update the tables with the buffer's transition at `index`, without reselecting."""
        transition = self.buffer.transitions[index]
        verdicts: list[Verdict] = []
        stale_groups: dict[TableGroup, None] = {}
        is_informative = False
        propositions = self.candidate_set.evaluate_propositions(transition.before)
        for tables in self.tables_by_action[transition.action]:
            if not (signatures := self._compute_signatures(tables, transition, propositions)):
                continue
            if tables.first_origin is None:
                tables.first_origin = Origin(index, 0)
                verdicts.append("unknown")
            for signature in set(signatures):
                is_informative |= tables.coverage.add_signature(signature)
            self._create_groups(tables, index)
            for group in tables.groups:
                change_count = len(group.shared_table.changes)
                for verdict, is_stale in self._add_changes(group, index, signatures):
                    verdicts.append(verdict)
                    if is_stale:
                        stale_groups[group] = None
                is_informative |= len(group.shared_table.changes) > change_count
        return UpdateResult(combine_verdicts(verdicts), list(stale_groups), is_informative)

    def _compute_signatures(
        self, tables: FamilyTables, transition: BufferedTransition, propositions: int
    ) -> list[int]:
        candidate_set, (before, action, after, amount, _) = self.candidate_set, transition
        if tables.owner:
            valuations = candidate_set.evaluate_objects(before, tables.owner, propositions)
        elif amount is None:
            return []
        else:
            later = candidate_set.evaluate_propositions(after)
            valuations = [candidate_set.join_propositions(propositions, later)]
        return list(map(candidate_set.encoders[action, tables.owner].encode_valuation, valuations))

    def _create_groups(self, tables: FamilyTables, index: int) -> None:
        """Start tables for the attributes that change for the first time, from the buffer."""
        before, _, after, _, _ = self.buffer.transitions[index]
        for attributes in list(tables.static_attributes):
            if any(before.get_column(a) != after.get_column(a) for a in attributes):
                tables.static_attributes.remove(attributes)
                tables.groups.append(
                    group := TableGroup(self.candidate_set, tables.family, attributes)
                )
                self.mutable_classes.add(tables.owner)
                for earlier, transition in enumerate(self.buffer.transitions[:index]):
                    if transition.action in tables.family:
                        propositions = self.candidate_set.evaluate_propositions(transition.before)
                        signatures = self._compute_signatures(tables, transition, propositions)
                        self._add_changes(group, earlier, signatures)

    def _add_changes(
        self, group: TableGroup, index: int, signatures: list[int]
    ) -> list[tuple[Verdict, bool]]:
        before, action, after, amount, _ = self.buffer.transitions[index]
        old, new = [(0,)], [(amount or 0,)]
        if group.attributes:
            old, new = (
                list(zip(*(state.get_column(a).tolist() for a in group.attributes), strict=True))
                for state in (before, after)
            )
        return [
            group.add_change(Change(action, *row), Origin(index, object_index))
            for object_index, row in enumerate(zip(signatures, old, new, strict=True))
        ]

    def compute_novelty(self, tables: FamilyTables, action: Action, valuation: int) -> float:
        """How likely an object with `valuation` is to refute a table, on an arbitrary scale."""
        signature = self.candidate_set.encoders[action, tables.owner].encode_valuation(valuation)
        novelty = 0.0
        for mask in tables.masks[action]:
            novelty += tables.coverage.compute_novelty(signature, mask)
        return novelty if tables.owner in self.mutable_classes else novelty * STATIC_CLASS_FACTOR

    def iterate_tables(self, action: Action) -> Iterator[EffectTable]:
        for tables in self.tables_by_action[action]:
            for group in tables.groups:
                yield from (table for table in group.tables if action in table.positions)

    def build_transition_model(self) -> TransitionModel:
        """The effects, for exploration. Every reward is 0."""
        compiled_domain = self.candidate_set.compiled_domain
        rules, rewards = RuleTable(compiled_domain), RuleTable(compiled_domain)
        rules.is_complete, rules.is_learned = False, True
        zero = rewards.append_words(rewards.make_leaf_node([build_reward_effect(0)]))
        for family in self.candidate_set.families:
            for position, action in enumerate(family):
                roots = [
                    (attribute, self._build_tree(rules, table, position, action, column))
                    for table in self.iterate_tables(action)
                    for column, attribute in enumerate(table.attributes)
                ]
                rules.mutable_attributes |= {attribute for attribute, _ in roots}
                rules.set_trees(action, roots)
                rewards.set_trees(action, [(None, zero)])
        return TransitionModel(rules, rewards)

    def _build_tree(
        self, rules: RuleTable, table: EffectTable, position: int, action: Action, column: int
    ) -> int:
        def build_node(cells: list[int], indices: list[int]) -> int:
            if not cells:
                return rules.append_words(UNDECIDED)
            if not indices:
                effect = table.get_effects(cells[0], action)[column]
                return rules.append_words(rules.make_leaf_node([effect]))
            index, *remaining = indices
            predicate = self.candidate_set.get_predicate(table.candidates[index], position)
            branches = (
                build_node([cell for cell in cells if cell >> index & 1 == value], remaining)
                for value in (0, 1)
            )
            return rules.append_words(rules.make_test_node(Feature(predicate), *branches))

        return build_node(list(table.cells), list(iterate_bits(table.mask)))
