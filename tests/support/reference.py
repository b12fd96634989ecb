"""A slow, plain evaluator of checked domains: the oracle that the engine is tested against.

It shares no code with the engine, and has its own operators.
"""

from collections import deque

from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.ir.expressions import (
    AttributeRead,
    Connective,
    Const,
    Feature,
    Old,
    Operation,
    PredicateCall,
    Quantifier,
    SameObject,
)


class OutOfRange(Exception):  # noqa: N818
    """A step took an attribute out of its type."""

    def __init__(self, action, attribute, value):
        super().__init__(f"{action.name} takes {attribute} to {value}")
        self.action, self.attribute, self.value = action, attribute, value


class UnknownStep(Exception):  # noqa: N818
    """A step matched an unknown case."""


class StateLimitError(Exception):
    """More than `limit` states are reachable."""


class UnboundedRewardError(Exception):
    """A positive-reward cycle can reach the goal, so no plan is optimal."""


def evaluate(expression, objects, bound, old=None):
    """Evaluate `expression`. `bound` maps each variable to (class name, row index)."""

    def evaluate_operand(inner):
        return evaluate(inner, objects, bound, old)

    match expression:
        case Const(constant):
            return constant
        case Old():
            return old
        case AttributeRead(variable, attribute):
            name, index = bound[variable]
            assert name == attribute.class_name
            return objects[name][index][attribute.column]
        case SameObject(left, right):
            return int(bound[left] == bound[right])
        case PredicateCall(predicate, variables):
            arguments = {number: bound[variable] for number, variable in enumerate(variables)}
            return evaluate(predicate.body, objects, arguments)
        case Quantifier(kind, variable, object_class, position, body):
            square = position and (evaluate_operand(position[0]), evaluate_operand(position[1]))
            match_count = 0
            for index, row in enumerate(objects[object_class.name]):
                if square and tuple(row[a.column] for a in object_class.position) != square:
                    continue
                if evaluate(body, objects, bound | {variable: (object_class.name, index)}):
                    match_count += 1
            return match_count if kind == "count" else int(match_count > 0)
        case Operation("if", (test, if_true, if_false)):
            return (
                evaluate_operand(if_true) if evaluate_operand(test) else evaluate_operand(if_false)
            )
        case Operation("pick", (index, *choices)):
            assert 0 <= evaluate_operand(index) < len(choices)
            return evaluate_operand(choices[evaluate_operand(index)])
        case Operation("and", operands):
            return int(all(evaluate_operand(operand) for operand in operands))
        case Operation("or", operands):
            return int(any(evaluate_operand(operand) for operand in operands))
        case Operation(name, operands):
            return int(apply_operator(name, [evaluate_operand(operand) for operand in operands]))
    raise AssertionError(f"unknown expression {expression!r}")


def apply_operator(name, values):
    match name, values:
        case "not", [a]:
            return a == 0
        case "abs", [a]:
            return -a if a < 0 else a
        case "min", _:
            return sorted(values)[0]
        case "max", _:
            return sorted(values)[-1]
        case "+", [a, b]:
            return a + b
        case "-", [a, b]:
            return a - b
        case "*", [a, b]:
            return a * b
        case "/", [a, b]:
            return a // b
        case "%", [a, b]:
            return a - b * (a // b)
        case "==", [a, b]:
            return a == b
        case "!=", [a, b]:
            return a != b
        case "<", [a, b]:
            return a < b
        case "<=", [a, b]:
            return a <= b
        case ">", [a, b]:
            return a > b
        case ">=", [a, b]:
            return a >= b
    raise AssertionError(f"unknown operator {name} on {values}")


def evaluate_predicate(predicate, objects, me_row_index=None):
    """Evaluate a proposition, or a predicate for the object at `me_row_index`."""
    bound = {0: (predicate.subjects[0].name, me_row_index)} if predicate.subjects else {}
    return bool(evaluate(predicate.body, objects, bound))


def is_satisfied(condition, before, after=None, me_row_index=None):
    """Whether the condition of a rule, a reward or a style is met."""
    match condition:
        case Const(value):
            return bool(value)
        case Feature(predicate, is_after):
            return evaluate_predicate(predicate, after if is_after else before, me_row_index)
        case Connective(name, operands):
            values = [is_satisfied(operand, before, after, me_row_index) for operand in operands]
            return {"and": all(values), "or": any(values), "not": not any(values)}[name]
    raise AssertionError(f"unknown condition {condition!r}")


def check_known(action, attribute, before, after, index):
    for case in action.unknown_cases:
        if case.attribute is attribute and is_satisfied(case.condition, before, after, index):
            raise UnknownStep(f"{action.name}: {attribute or 'reward'}")


def compute_next_value(action, attribute, objects, index):
    old = objects[attribute.class_name][index][attribute.column]
    check_known(action, attribute, objects, None, index)
    for rule in action.rules:
        if rule.attribute is attribute and is_satisfied(rule.condition, objects, None, index):
            new = evaluate(rule.effect.body, objects, {}, old)
            if not attribute.type.low <= new <= attribute.type.high:
                raise OutOfRange(action, attribute, new)
            return new
    return old


def get_ending(domain, objects):
    if evaluate_predicate(domain.goal, objects):
        return "goal"
    return "terminal" if evaluate_predicate(domain.terminal, objects) else None


def step(domain, objects, action):
    """The objects after an action, the reward in REWARD_UNITs, and "goal", "terminal" or None.

    A step costs 1 in a domain that gives no rewards.
    """
    after = {
        name: [
            tuple(
                compute_next_value(action, attribute, objects, index)
                for attribute in cls.attributes
            )
            for index in range(len(objects[name]))
        ]
        for name, cls in domain.classes.items()
    }
    check_known(action, None, objects, after, None)
    matching = (
        case.amount for case in action.rewards if is_satisfied(case.condition, objects, after)
    )
    return after, next(matching) if action.rewards else -REWARD_UNIT, get_ending(domain, after)


def freeze_objects(objects):
    """Return a hashable key for `objects`, without symmetry reduction."""
    return tuple((name, tuple(rows)) for name, rows in sorted(objects.items()))


def explore(domain, objects, limit):
    """The reachable states, the start first, and each known step as (from, action, reward, to).

    Goal and terminal states are not expanded, even if initial.
    """
    states, state_indexes, steps = [objects], {freeze_objects(objects): 0}, []
    for number, state in enumerate(states):
        if get_ending(domain, state):
            continue
        for action in domain.actions:
            try:
                after, reward, _ = step(domain, state, action)
            except UnknownStep:
                continue
            target = state_indexes.setdefault(freeze_objects(after), len(states))
            if target == len(states):
                states.append(after)
            if len(states) > limit:
                raise StateLimitError
            steps.append((number, action, reward, target))
    return states, steps


def compute_best_reward(domain, objects, limit=100_000):
    """The optimal total reward of a plan, in REWARD_UNITs and with no discount, or None.

    Bellman-Ford, backward from the goals, over at most `limit` reachable states.
    """
    states, steps = explore(domain, objects, limit)
    predecessors = [[] for _ in states]
    for source, _, reward, target in steps:
        predecessors[target].append((source, reward))
    best = {n: 0 for n, state in enumerate(states) if get_ending(domain, state) == "goal"}
    length = dict.fromkeys(best, 0)
    queue = deque(best)
    while queue:
        target = queue.popleft()
        for source, reward in predecessors[target]:
            if source not in best or reward + best[target] > best[source]:
                best[source], length[source] = reward + best[target], length[target] + 1
                if length[source] >= len(states):
                    raise UnboundedRewardError
                queue.append(source)
    return best.get(0)
