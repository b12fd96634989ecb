"""Writes a relational action's precondition and rules into a rule table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from doo.dsl.ir.domain import UNKNOWN, Action, Attribute, Domain, Rule
from doo.dsl.ir.expressions import Argument, Expr
from doo.interpreter.compiler.compiled_domain import list_action_predicates, list_terms
from doo.interpreter.compiler.state_native import OTHERS
from doo.interpreter.simulation import relational_step_native as relational
from doo.interpreter.simulation import step_native as native
from doo.interpreter.simulation.transition_model import RuleTable, build_condition_tree


class TargetTree(NamedTuple):
    """A decision tree for the slots that a Rule with these fields would assign."""

    attribute: Attribute
    target: tuple[Expr, ...] | None
    variables: tuple[Argument, ...]
    root: int


def set_action_entries(
    table: RuleTable, action: Action, precondition_root: int, trees: Iterable[TargetTree]
) -> None:
    """`trees` are in order of priority."""
    entries = [(tree.attribute, _encode_entry(table, tree)) for tree in trees]
    table.attribute_at[start := table.append_words([precondition_root])] = None
    for attribute, words in entries:
        table.attribute_at[table.append_words(words)] = attribute
    table.append_words([0])
    table.words[action.index] = start


def _encode_entry(table: RuleTable, tree: TargetTree) -> list[int]:
    layout, (attribute, target, variables, root) = table.compiled_domain, tree
    if attribute.class_name in layout.descriptors:
        kind, block, offset = (
            relational.ATOM_TARGET,
            layout.descriptors[attribute.class_name],
            OTHERS,
        )
    else:
        kind = relational.CLASS_TARGET if target is None else relational.OBJECT_TARGET
        block, offset = layout.blocks[attribute.class_name], layout.offsets[attribute]
    operands = [
        t.index if isinstance(t, Argument) else layout.term_addresses[t] for t in target or ()
    ]
    ranges = [n for v in variables for n in (v.index, layout.id_ranges[v.object_class.name])]
    entry = [root, block, offset, attribute.type.low, attribute.type.high]
    return [*entry, kind, len(operands), len(variables), *operands, *ranges]


def fill_relational_table(table: RuleTable, actions: Sequence[Action]) -> None:
    """Write the preconditions and rules of `actions`, which has one for each schema."""
    domain = table.compiled_domain.domain
    table.compiled_domain.add_functions(list_action_predicates(actions), list_terms(actions))
    keep = table.append_words((native.KEEP, 0, 0, 0))
    inapplicable = table.append_words((native.INAPPLICABLE, 0, 0, 0))

    def build_rule_tree(rule: Rule) -> TargetTree:
        if rule.effect is UNKNOWN:
            table.is_complete = False
            leaf = (native.UNDECIDED, 0, 0, 0)
        elif rule.effect.is_identity:  # unlike KEEP, this claims the slot
            leaf = (native.LINEAR, 1, 0, 0)
        else:
            leaf = table.make_leaf_node([rule.effect])
        root = build_condition_tree(table, rule.condition, keep, table.append_words(leaf))
        return TargetTree(rule.attribute, rule.target, rule.variables, root)

    for action in actions:
        precondition = build_condition_tree(table, action.precondition, inapplicable, keep)
        set_action_entries(table, action, precondition, map(build_rule_tree, action.rules))
    table.relaxed_actions = actions
    table.mutable_attributes = find_mutable_attributes(domain, actions)


def find_mutable_attributes(domain: Domain, actions: Iterable[Action]) -> frozenset[Attribute]:
    """The attributes that the rules of `actions` assign, with their copies in subclasses."""
    attributes = set()
    for rule in (rule for action in actions for rule in action.rules):
        attributes.add(attribute := rule.attribute)
        if rule.target is not None and (owner := domain.classes.get(attribute.class_name)):
            attributes.update(cls.by_name[attribute.name] for cls in owner.family)
    return frozenset(attributes)
