"""The changes of a ground action: the part of the transition function for relational domains.

An action's list in a rule table starts with the root of its precondition. Its target entries follow
in order of priority. The first leaf other than KEEP for a slot claims that slot.
"""

from __future__ import annotations

from doo.dsl.support.limits import ARGUMENTS as MAX_ARGUMENT_COUNT
from doo.interpreter.compiler.jit import alwaysinline
from doo.interpreter.compiler.memory import I32, I64, call
from doo.interpreter.compiler.relational_native import (
    ARGUMENTS,
    DEFAULT,
    END_ID,
    FIRST_ID,
    HASH_MASK,
    ROW_BLOCK,
    find_atom,
)
from doo.interpreter.compiler.state_native import END, FIRST, OTHERS, STRIDE, exceeds_work_limit
from doo.interpreter.simulation.step_native import (
    AMBIGUOUS,
    BLOCK,
    CHANGE_SIZE,
    CONTINUE,
    HIGH,
    INAPPLICABLE,
    KEEP,
    LOW,
    NONLINEAR,
    OFFSET,
    OUT_OF_RANGE,
    ROOT,
    TERM,
    TEST,
    TEST_ME,
    TREE_ENTRY_SIZE,
    StepContext,
    apply_effect,
    descend_tree,
    load_arguments,
    record_failure,
)

# A target entry extends a tree entry. For an atom, BLOCK is the relation's descriptor. An operand
# is an argument slot, or the address of a term. After the operands, each variable has two words:
# its argument slot, and the index of its class's id range.
TARGET_KIND, OPERAND_COUNT, VARIABLE_COUNT, OPERANDS = range(TREE_ENTRY_SIZE, TREE_ENTRY_SIZE + 4)
CLASS_TARGET, OBJECT_TARGET, ATOM_TARGET = range(3)


def predict_ground_changes(context: StepContext, action: int) -> int:
    state, table = context.state, context.rules
    start = table[load_arguments(context, action)]
    leaf = descend_tree(table, table[start], state, 0, TEST)
    context.change_length, context.is_applicable = 0, table[leaf] != INAPPLICABLE
    if table[leaf] != KEEP and table[leaf] != INAPPLICABLE:
        return record_failure(context, action, start, 0, leaf, AMBIGUOUS)
    tree, result = start + 1, CONTINUE
    while context.is_applicable and table[tree + ROOT] and result == CONTINUE:
        variables = tree + OPERANDS + table[tree + OPERAND_COUNT]
        count = table[tree + VARIABLE_COUNT]
        has_binding = bind_variables(state, context.header, table[variables:], count)
        while has_binding and result == CONTINUE:
            result = claim_targets(context, action, tree)
            has_binding = advance_variables(state, context.header, table[variables:], count)
        tree = variables + 2 * count
    release_claims(context)
    return OUT_OF_RANGE if exceeds_work_limit(state) else result


@alwaysinline
def bind_variables(state: I32, header: int, variables: I64, count: int) -> int:
    """Bind each variable to its first object. False if a class has none."""
    for at in range(0, 2 * count, 2):
        id_range = state[variables[at + 1] :]
        if id_range[FIRST_ID] == id_range[END_ID]:
            return 0
        state[header + ARGUMENTS + variables[at]] = id_range[FIRST_ID]
    return 1


@alwaysinline
def advance_variables(state: I32, header: int, variables: I64, count: int) -> int:
    """Advance to the next binding in lexicographic order. False after the last."""
    for at in range(2 * count - 2, -1, -2):
        id_range, slot = state[variables[at + 1] :], header + ARGUMENTS + variables[at]
        state[slot] += 1
        if state[slot] < id_range[END_ID]:
            return 1
        state[slot] = id_range[FIRST_ID]
    return 0


@alwaysinline
def claim_targets(context: StepContext, action: int, tree: int) -> int:
    state, table, ids = context.state, context.rules, context.target_ids
    node = descend_tree(table, table[tree + ROOT], state, 0, TEST)
    if table[node] == KEEP:
        return CONTINUE
    block = table[tree + BLOCK]
    if table[tree + TARGET_KIND] == CLASS_TARGET:
        for row in range(state[block + FIRST], state[block + END], state[block + STRIDE]):
            leaf = descend_tree(table, node, state, row, TEST_ME)
            if table[leaf] != KEEP:
                result = claim_slot(context, action, tree, leaf, block, row)
                if result != CONTINUE:
                    return result
        return CONTINUE
    for position in range(table[tree + OPERAND_COUNT]):
        operand = table[tree + OPERANDS + position]
        if operand < MAX_ARGUMENT_COUNT:
            ids[position] = state[context.header + ARGUMENTS + operand]
        else:
            ids[position] = call(operand, state, 0, 0)
    if table[tree + TARGET_KIND] == OBJECT_TARGET:
        row = state[context.object_rows + ids[0]]
        if not row:
            return CONTINUE
        leaf = descend_tree(table, node, state, row, TEST_ME)
        if table[leaf] == KEEP:
            return CONTINUE
        return claim_slot(context, action, tree, leaf, state[row + ROW_BLOCK], row)
    if state[block + HASH_MASK]:  # a read-only relation, which only a learned table can target
        return record_failure(context, action, tree, 0, node, AMBIGUOUS)
    slot = find_atom(state, block, ids)
    if slot == block + DEFAULT:
        return CONTINUE
    return claim_slot(context, action, tree, node, block, slot - OTHERS)


def claim_slot(
    context: StepContext, action: int, tree: int, leaf: int, block: int, row: int
) -> int:
    table = context.rules
    offset = table[tree + OFFSET]
    if context.claims[row + offset]:
        return CONTINUE
    new = evaluate_term_leaf(table, leaf, context.state, row, context.state[row + offset])
    if new < table[tree + LOW] or new > table[tree + HIGH]:
        return record_failure(context, action, tree, row, leaf, new)
    change = context.changes[context.change_length :]
    change[0], change[1], change[2], change[3] = block, row, offset, new
    context.claims[row + offset] = 1
    context.change_length += CHANGE_SIZE
    return CONTINUE


@alwaysinline
def evaluate_term_leaf(table: I64, leaf: int, state: I32, me: int, old: int) -> int:
    """As `evaluate_leaf`, where an effect may also read the state."""
    agreed = AMBIGUOUS
    while leaf:
        if table[leaf] == TERM:
            new = call(table[leaf + 1], state, me, old)
        elif table[leaf] <= NONLINEAR:
            new = apply_effect(table, leaf, old)
        else:
            return AMBIGUOUS
        if agreed != AMBIGUOUS and agreed != new:
            return AMBIGUOUS
        agreed, leaf = new, table[leaf + 3]
    return agreed


@alwaysinline
def release_claims(context: StepContext) -> None:
    """Clear `context.claims`, and drop the changes that keep their slot's value."""
    changes, length = context.changes, 0
    for position in range(0, context.change_length, CHANGE_SIZE):
        slot = changes[position + 1] + changes[position + 2]
        context.claims[slot] = 0
        if context.state[slot] != changes[position + 3]:
            for index in range(CHANGE_SIZE):
                changes[length + index] = changes[position + index]
            length += CHANGE_SIZE
    context.change_length = length
