"""Rules as data: decision trees in the memory layout that `step_native` defines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from struct import pack_into
from typing import NamedTuple, assert_never

from doo.dsl.ir.domain import (
    KEEP,
    REWARD_UNIT,
    Action,
    Attribute,
    Domain,
    Effect,
    RewardRule,
    build_reward_effect,
)
from doo.dsl.ir.expressions import Condition, Connective, Const, Feature
from doo.dsl.support.errors import UsageError
from doo.interpreter.compiler.compiled_domain import CompiledDomain, compile_domain, get_linear_form
from doo.interpreter.compiler.memory import allocate_zeros, grow_array
from doo.interpreter.simulation import step_native as native

TreeNode = tuple[int, int, int, int]
UNDECIDED: TreeNode = (native.UNDECIDED, 0, 0, 0)
UNEXPANDED: TreeNode = (native.UNEXPANDED, 0, 0, 0)


class RewardValues(NamedTuple):
    """The rewards that a table can give: on steps that reach the goal, and on the others."""

    final: frozenset[int]
    other: frozenset[int]


class RuleTable:
    """For each action, a tree for each attribute that it may change, or one for its reward."""

    def __init__(self, compiled_domain: CompiledDomain) -> None:
        self.compiled_domain = compiled_domain
        self.size = len(compiled_domain.domain.actions) + 1
        self.words = allocate_zeros("q", self.size + 1024)
        self.attribute_at: dict[int, Attribute | None] = {0: None}
        self.mutable_attributes = frozenset[Attribute]()  # those that a known step may change
        self.is_complete = True  # False if a step may be unknown
        self.is_learned = False  # if so, a step that leaves a range is unknown, not an error
        # In a relational domain, what grounding assumes of each schema. See `GroundProblem`.
        self.relaxed_actions: Sequence[Action] = ()
        self.term_rewards: dict[int, set[int]] = {}  # by TERM leaf: its extremes, and their step
        self._reward_values: RewardValues | None = None

    def append_words(self, words: Sequence[int]) -> int:
        start = self.size
        self.size += len(words)
        if self.size > len(self.words):
            self.words = grow_array(self.words, 2 * self.size)
        self.write_words(start, words)
        return start

    def write_words(self, start: int, words: Sequence[int]) -> None:
        pack_into(f"{len(words)}q", self.words, start * self.words.itemsize, *words)

    def set_trees(self, action: Action, roots: Iterable[tuple[Attribute | None, int]]) -> None:
        start = self.size
        for attribute, root in roots:
            entry = [root, 0, 0, 0, 0]
            if attribute:
                block = self.compiled_domain.blocks[attribute.class_name]
                offset = self.compiled_domain.offsets[attribute]
                entry = [root, block, offset, attribute.type.low, attribute.type.high]
            self.attribute_at[self.append_words(entry)] = attribute
        self.append_words([0])
        self.words[action.index] = start

    def make_test_node(self, feature: Feature, if_false: int, if_true: int) -> TreeNode:
        if not feature.after:
            kind = native.TEST_ME if feature.predicate.subjects else native.TEST
        else:
            is_goal = feature.predicate is self.compiled_domain.domain.goal
            kind = native.TEST_GOAL if is_goal else native.TEST_AFTER
        return kind, self.compiled_domain.predicate_addresses[feature.predicate], if_false, if_true

    def make_leaf_node(self, effects: Sequence[Effect]) -> TreeNode:
        """Return a leaf that predicts a value wherever all `effects` agree."""
        if effects and all(effect.is_identity for effect in effects):
            return native.KEEP, 0, 0, 0
        node, addresses = None, self.compiled_domain.effect_addresses
        for effect in effects:
            next_node = self.append_words(node) if node else 0
            if coefficients := get_linear_form(effect.body):
                node = native.LINEAR, *coefficients, next_node
            elif effect.is_term:
                node = native.TERM, self.compiled_domain.term_addresses[effect.body], 1, next_node
            else:
                node = native.NONLINEAR, addresses[effect.body], 0, next_node
        return node or UNDECIDED

    def expand_node(self, node: int) -> None:
        """Build the subtree at an UNEXPANDED `node`. Only learned tables have such nodes."""

    def get_reward_values(self) -> RewardValues:
        if self._reward_values is None:
            self._reward_values = RewardValues(*map(self._find_reachable_rewards, (True, False)))
        return self._reward_values

    def _find_reachable_rewards(self, at_goal: bool) -> frozenset[int]:
        rewards = set()
        actions = self.compiled_domain.domain.actions
        pending = [self.words[self.words[action.index] + native.ROOT] for action in actions]
        seen = set(pending)
        while pending:
            rewards |= self._bound_unexpanded_rewards(node := pending.pop(), len(seen))
            kind, _, if_false, if_true = self.words[node : node + native.NODE_SIZE]
            if kind == native.LINEAR:
                rewards.add(if_false)
            elif kind == native.TERM:
                rewards |= self.term_rewards[node]
            elif kind <= native.TEST_GOAL:
                children = [if_false, if_true]
                branches = {children[at_goal]} if kind == native.TEST_GOAL else set(children)
                pending += branches - seen
                seen |= branches
        return frozenset(rewards)

    def _bound_unexpanded_rewards(self, node: int, visited: int) -> set[int]:
        """Return the possible rewards below `node` if it stays UNEXPANDED."""
        return set()


class TransitionModel(NamedTuple):
    """The input of a simulator or a planner: true or learned rules and rewards."""

    rules: RuleTable
    rewards: RuleTable

    @property
    def compiled_domain(self) -> CompiledDomain:
        return self.rules.compiled_domain

    @property
    def domain(self) -> Domain:
        return self.rules.compiled_domain.domain


@lru_cache(maxsize=64)
def build_true_model(domain: Domain) -> TransitionModel:
    if not domain.has_rules:
        raise UsageError(f"{domain.file} gives no rules, so this needs a learned model")
    table = RuleTable(compile_domain(domain))
    if domain.is_relational:
        from doo.interpreter.simulation.relational_table import fill_relational_table

        fill_relational_table(table, domain.actions)
        return TransitionModel(table, build_reward_table(domain))
    for action in domain.actions:
        cases: dict[Attribute, list[tuple[Condition, Effect]]] = {}
        for rule in action.rules:
            cases.setdefault(rule.attribute, []).append((rule.condition, rule.effect))
        cases |= {
            c.attribute: []
            for c in action.unknown_cases
            if c.attribute and c.attribute not in cases
        }
        roots = {
            attribute: _build_first_match_tree(table, rules) for attribute, rules in cases.items()
        }
        table.set_trees(
            action, [(a, _add_unknown_cases(table, action, a, roots[a])) for a in roots]
        )
    table.mutable_attributes = frozenset(rule.attribute for a in domain.actions for rule in a.rules)
    return TransitionModel(table, build_reward_table(domain))


@lru_cache(maxsize=64)
def build_reward_table(domain: Domain) -> RuleTable:
    """Build the table of the domain's rewards. The default is -1 per step."""
    table = RuleTable(compile_domain(domain))
    for action in domain.actions:
        root = table.append_words(table.make_leaf_node([build_reward_effect(-REWARD_UNIT)]))
        for rule in reversed(action.rewards):
            root = build_condition_tree(table, rule.condition, root, _add_reward_leaf(table, rule))
        table.set_trees(action, [(None, _add_unknown_cases(table, action, None, root))])
    return table


def _add_reward_leaf(table: RuleTable, rule: RewardRule) -> int:
    if rule.term is None:
        return table.append_words(table.make_leaf_node([build_reward_effect(rule.amount)]))
    function, (low, high) = table.compiled_domain.term_addresses[rule.term], rule.term_range
    leaf = table.append_words((native.TERM, function, rule.amount, 0))
    table.term_rewards[leaf] = {rule.amount * value for value in (low, min(low + 1, high), high)}
    return leaf


def _add_unknown_cases(
    table: RuleTable, action: Action, attribute: Attribute | None, root: int
) -> int:
    """Return a root that tests the unknown cases before the tree at `root`."""
    for condition in action.get_unknown_conditions(attribute):
        table.is_complete = False
        root = build_condition_tree(table, condition, root, table.append_words(UNDECIDED))
    return root


def _build_first_match_tree(table: RuleTable, cases: Sequence[tuple[Condition, Effect]]) -> int:
    node = table.append_words(table.make_leaf_node([KEEP]))
    for condition, effect in reversed(cases):
        leaf = table.append_words(table.make_leaf_node([effect]))
        node = build_condition_tree(table, condition, node, leaf)
    return node


def build_condition_tree(
    table: RuleTable, condition: Condition, if_false: int, if_true: int
) -> int:
    """Branches share their targets, so the node count is linear in the size of `condition`."""
    if isinstance(condition, Const):
        return if_true if condition.value else if_false
    if isinstance(condition, Feature):
        return table.append_words(table.make_test_node(condition, if_false, if_true))
    if not isinstance(condition, Connective):
        assert_never(condition)
    if condition.name == "not":
        return build_condition_tree(table, condition.operands[0], if_true, if_false)
    for operand in reversed(condition.operands):
        if condition.name == "and":
            if_true = build_condition_tree(table, operand, if_false, if_true)
        else:
            if_false = build_condition_tree(table, operand, if_false, if_true)
    return if_true if condition.name == "and" else if_false
