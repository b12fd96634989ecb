"""Rule tables from lifted version spaces, for the simulator and the planner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from doo.dsl.ir.domain import Action
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.learning.lifted.rules import build_necessary_condition, build_safe_action
from doo.interpreter.learning.lifted.version_space import LiftedVersionSpace
from doo.interpreter.simulation.relational_table import fill_relational_table
from doo.interpreter.simulation.step_native import INAPPLICABLE, KEEP
from doo.interpreter.simulation.transition_model import (
    UNDECIDED,
    RuleTable,
    TransitionModel,
    build_condition_tree,
    build_reward_table,
)


def build_planning_model(
    compiled_domain: CompiledDomain, actions: Sequence[Action]
) -> TransitionModel:
    table = RuleTable(compiled_domain)
    table.is_learned = True
    fill_relational_table(table, actions)
    return TransitionModel(table, build_reward_table(compiled_domain.domain))


def build_prediction_model(
    compiled_domain: CompiledDomain, spaces: Sequence[LiftedVersionSpace]
) -> TransitionModel:
    """Outside its safe precondition, a step is unknown unless it is known to fail."""
    actions = [build_safe_action(space) for space in spaces]
    model = build_planning_model(compiled_domain, actions)
    table, relaxed_actions = model.rules, []
    applicable, inapplicable, undecided = (
        table.append_words(leaf) for leaf in ((KEEP, 0, 0, 0), (INAPPLICABLE, 0, 0, 0), UNDECIDED)
    )
    for action, space in zip(actions, spaces, strict=True):
        necessary = build_necessary_condition(space)
        unsafe = build_condition_tree(table, necessary, inapplicable, undecided)
        root = build_condition_tree(table, action.precondition, unsafe, applicable)
        table.words[table.words[action.index]] = root
        relaxed_actions.append(replace(action, precondition=necessary))
    table.is_complete, table.relaxed_actions = False, tuple(relaxed_actions)
    return model
