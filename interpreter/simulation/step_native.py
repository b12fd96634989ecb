"""The native transition function, which simulators, learners and planners all call.

A rule table is an array of 64-bit words. `table[action]` is the index of that action's list of tree
entries. Each entry describes one attribute's decision tree. A node is a kind and three operands.
"""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, U8, Record, call
from doo.interpreter.compiler.relational_native import ARGUMENTS
from doo.interpreter.compiler.state_native import (
    BLOCK_SIZE,
    BLOCKS,
    END,
    FIRST,
    GRID,
    STRIDE,
    WORK,
    X_MASK,
    Y_MASK,
    X,
    exceeds_work_limit,
    insert_into_grid,
    set_attribute,
)

# A tree entry. A ROOT of 0 terminates the list.
ROOT, BLOCK, OFFSET, LOW, HIGH, TREE_ENTRY_SIZE = range(6)

# Kinds of node. Tests hold (function, node if false, node if true). LINEAR holds (a, b, next) and
# NONLINEAR (function, 0, next), where `next` is a further effect that must give the same value.
# UNEXPANDED marks a learned subtree that is built when a step first reaches it.
TEST, TEST_ME, TEST_AFTER, TEST_GOAL, KEEP, LINEAR, NONLINEAR, UNDECIDED, UNEXPANDED = range(9)
# Only in relational domains. TERM holds (function, factor of a reward, next).
TERM, INAPPLICABLE = range(9, 11)
NODE_SIZE = 4

# Result codes of a step. Searches define further codes from FIRST_SEARCH_RESULT up.
CONTINUE, GOAL, TERMINAL, UNKNOWN, OUT_OF_RANGE = range(5)
EXPAND_RULES, EXPAND_REWARDS, MISPREDICTED, FIRST_SEARCH_RESULT = range(5, 9)

CHANGE_SIZE = 4  # block, row, offset, value
AMBIGUOUS = -(2**63)


class StepContext(Record):
    state: I32
    rules: I64
    rewards: I64
    goal: int
    terminal: int
    action_count: int
    is_learned: int  # if 1, a value out of range gives UNKNOWN instead of OUT_OF_RANGE
    changes: I32
    change_length: int  # words of `changes` in use
    reward: int
    work: int  # the total WORK of completed steps; a search pauses above a threshold
    # The location of the last failure. `failed_tree` is 0 for the reward.
    failed_action: int
    failed_tree: int
    failed_row: int
    failed_node: int
    failed_value: int
    is_applicable: int  # 0 if the last action's precondition was false
    # The following are set only in a relational domain. See `relational_step_native`.
    predict_ground_changes: int
    ground_actions: I32  # rows of a schema's index and its objects; action -1 is scratch space
    ground_width: int
    header: int
    object_rows: int
    claims: U8
    target_ids: I32


@alwaysinline
def load_arguments(context: StepContext, action: int) -> int:
    """Copy a ground action's objects to the argument slots, and return its schema's index."""
    row = context.ground_actions[(action + 1) * context.ground_width :]
    for position in range(1, context.ground_width):
        context.state[context.header + ARGUMENTS + position - 1] = row[position]
    return row[0]


@alwaysinline
def descend_tree(table: I64, node: int, state: I32, me: int, last_kind: int) -> int:
    while table[node] <= last_kind:
        node = table[node + 3] if call(table[node + 1], state, me) else table[node + 2]
    return node


@alwaysinline
def apply_effect(table: I64, leaf: int, old: int) -> int:
    if table[leaf] == LINEAR:
        return table[leaf + 1] * old + table[leaf + 2]
    return call(table[leaf + 1], old)


@alwaysinline
def evaluate_leaf(table: I64, leaf: int, old: int) -> int:
    """Return the value that all effects of `leaf` give for `old`, or AMBIGUOUS."""
    if table[leaf] > NONLINEAR:
        return AMBIGUOUS
    new = apply_effect(table, leaf, old)
    while table[leaf + 3]:
        leaf = table[leaf + 3]
        if apply_effect(table, leaf, old) != new:
            return AMBIGUOUS
    return new


@noinline
def record_failure(
    context: StepContext, action: int, tree: int, row: int, leaf: int, value: int
) -> int:
    context.failed_action, context.failed_tree, context.failed_row = action, tree, row
    context.failed_node, context.failed_value = leaf, value
    if value != AMBIGUOUS:
        return UNKNOWN if context.is_learned else OUT_OF_RANGE
    if tree:
        return EXPAND_RULES if context.rules[leaf] == UNEXPANDED else UNKNOWN
    return EXPAND_REWARDS if context.rewards[leaf] == UNEXPANDED else UNKNOWN


def predict_changes(context: StepContext, action: int) -> int:
    """Write the changes of `action` to `context.changes`, without applying them."""
    state, table, changes = context.state, context.rules, context.changes
    if state[WORK]:
        if exceeds_work_limit(state):
            return OUT_OF_RANGE  # every caller stops; `check_step_work` then raises
        context.work, state[WORK] = context.work + state[WORK], 0
    if context.ground_width:
        return call(context.predict_ground_changes, context, action)
    length, tree = 0, table[action]
    while table[tree + ROOT]:
        block, offset = table[tree + BLOCK], table[tree + OFFSET]
        first, end = state[block + FIRST], state[block + END]
        # Propositions at the top of the tree are evaluated once for the whole class.
        subtree = descend_tree(table, table[tree + ROOT], state, 0, TEST)
        if table[subtree] != KEEP:
            for row in range(first, end, state[block + STRIDE]):
                leaf = descend_tree(table, subtree, state, row, TEST_ME)
                if table[leaf] == KEEP:
                    continue
                old = state[row + offset]
                new = evaluate_leaf(table, leaf, old)
                if new < table[tree + LOW] or new > table[tree + HIGH]:
                    return record_failure(context, action, tree, row, leaf, new)
                if new != old:
                    change = changes[length:]
                    change[0], change[1], change[2], change[3] = block, row, offset, new
                    length += CHANGE_SIZE
        tree += TREE_ENTRY_SIZE
    context.change_length = length
    return OUT_OF_RANGE if exceeds_work_limit(state) else CONTINUE


def swap_changes(context: StepContext) -> None:
    """Swap the values in `context.changes` with the state's. A second call reverts them."""
    state = context.state
    for position in range(0, context.change_length, CHANGE_SIZE):
        change = context.changes[position:]
        old = state[change[1] + change[2]]
        set_attribute(state, change[0], change[1], change[2], change[3])
        change[3] = old


@alwaysinline
def check_termination(context: StepContext) -> int:
    if call(context.goal, context.state, 0):
        return GOAL
    return TERMINAL if call(context.terminal, context.state, 0) else CONTINUE


def compute_reward_and_termination(context: StepContext, action: int, commit: int) -> int:
    """Call after `predict_changes`. Apply the changes if `commit` and the reward is known."""
    table = context.rewards
    schema = load_arguments(context, action) if context.ground_width else action
    swap_changes(context)
    result, is_after = check_termination(context), 1
    node = table[table[schema] + ROOT]
    while table[node] <= TEST_GOAL:
        holds = int(result == GOAL)
        if table[node] != TEST_GOAL:
            if is_after != (table[node] == TEST_AFTER):
                swap_changes(context)
                is_after ^= 1
            holds = call(table[node + 1], context.state, 0)
        node = table[node + 3] if holds else table[node + 2]
    context.reward = evaluate_leaf(table, node, 0)
    if context.reward == AMBIGUOUS and table[node] == TERM:
        if is_after:
            swap_changes(context)
        context.reward, is_after = table[node + 2] * call(table[node + 1], context.state, 0, 0), 0
    elif context.reward == AMBIGUOUS:
        result, commit = record_failure(context, action, 0, 0, node, AMBIGUOUS), 0
    if exceeds_work_limit(context.state):
        result, commit = OUT_OF_RANGE, 0
    if is_after != commit:
        swap_changes(context)
    return result


def apply_action(context: StepContext, action: int) -> int:
    """Apply `action`. A result above TERMINAL leaves the state unchanged."""
    result = predict_changes(context, action)
    return result if result else compute_reward_and_termination(context, action, 1)


def evaluate_predicates(
    state: I32, first: int, end: int, stride: int, functions: I64, count: int, digits: U8
) -> None:
    """Write an ASCII 0 or 1 to `digits` for each row and each of `count` functions."""
    position = 0
    for row in range(first, end, stride):
        for index in range(count):
            digits[position] = 48 + call(functions[index], state, row)
            position += 1


def evaluate_term(state: I32, function: int, row: int, old: int) -> int:
    return call(function, state, row, old)


def fill_grid(state: I32, block: int) -> None:
    for index in range((state[block + X_MASK] + 1) * (state[block + Y_MASK] + 1)):
        state[state[block + GRID] + index] = 0
    for row in range(state[block + FIRST], state[block + END], state[block + STRIDE]):
        insert_into_grid(state, block, row)


def check_prediction(context: StepContext, action: int, after: I32, class_count: int) -> int:
    """Return MISPREDICTED unless `action` leads to `after`. The state is left unchanged."""
    state = context.state
    result = predict_changes(context, action)
    if result:
        return result
    swap_changes(context)
    difference = 0
    for block in range(BLOCKS, BLOCKS + BLOCK_SIZE * class_count, BLOCK_SIZE):
        for row in range(state[block + FIRST], state[block + END], state[block + STRIDE]):
            for slot in range(row + X, row + state[block + STRIDE]):
                difference |= state[slot] ^ after[slot]
    swap_changes(context)
    return MISPREDICTED if difference else CONTINUE
