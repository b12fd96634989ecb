"""A slow, plain evaluator of relational domains. It shares no code with the engine.

A state is a `World`: dictionaries keyed by object id. It is never grounded or indexed.
"""

from itertools import product

from doo.dsl.ir import expressions as ir
from doo.dsl.ir.domain import UNKNOWN
from support.reference import apply_operator


class UndefinedStepError(Exception):
    """A step matched `Unknown`, or took a value out of its range."""


class World:
    def __init__(self, domain, objects):
        self.domain, self.goal = domain, objects.goal
        self.classes = {}  # by id
        self.values = {}  # by (attribute or relation name, ids)
        for name, cls in domain.classes.items():
            for row in objects[name]:
                self.classes[object_id := len(self.classes) + 1] = cls
                for attribute, value in zip(cls.attributes, row, strict=True):
                    self.values[f".{attribute.name}", (object_id,)] = value
        for name in domain.relations:
            self.values |= {(name, row[:-1]): row[-1] for row in objects[name]}

    def list_instances(self, cls):
        def is_instance(actual):
            return actual is not None and (actual is cls or is_instance(actual.parent))

        return [object_id for object_id, actual in self.classes.items() if is_instance(actual)]

    def list_bindings(self, arguments):
        ranges = [self.list_instances(argument.object_class) for argument in arguments]
        return list(product(*ranges))

    def read(self, attribute, ids):
        if not attribute.name:
            return self.values.get((attribute.class_name, ids), attribute.default)
        if ids == (0,):
            type = attribute.type
            return 0 if type.kind == "object" else sorted([type.low, 0, type.high])[1]
        return self.values[f".{attribute.name}", ids]

    def evaluate(self, node, bound, old=None):
        """`bound` maps each variable's index and each Argument to an id."""

        def evaluate(inner):
            return self.evaluate(inner, bound, old)

        match node:
            case ir.Const(value):
                return value
            case ir.Old():
                return old
            case ir.Argument():
                return bound[node]
            case ir.ObjectId(variable):
                return bound[variable]
            case ir.ConstantObject(_, cls, index):
                return [i for i, actual in self.classes.items() if actual is cls][index]
            case ir.AttributeRead(variable, attribute):
                return self.read(attribute, (bound[variable],))
            case ir.Dereference(reference, attribute):
                return self.read(attribute, (evaluate(reference),))
            case ir.RelationRead(relation, arguments):
                return self.read(relation.attribute, tuple(map(evaluate, arguments)))
            case ir.SameObject(left, right):
                return int(bound[left] == bound[right])
            case ir.PredicateCall(predicate, variables):
                inner = {index: bound[variable] for index, variable in enumerate(variables)}
                return self.evaluate(predicate.body, bound | inner)
            case ir.ReferenceCall(predicate, arguments):
                inner = dict(enumerate(map(evaluate, arguments)))
                return int(all(inner.values()) and self.evaluate(predicate.body, bound | inner))
            case ir.Quantifier(kind, variable, cls, position, body):
                count = 0
                for object_id in self.list_instances(cls):
                    if position and any(
                        self.read(axis, (object_id,)) != evaluate(value)
                        for axis, value in zip(cls.position, position, strict=True)
                    ):
                        continue
                    count += self.evaluate(body, bound | {variable: object_id})
                return count if kind == "count" else int(count > 0)
            case ir.ProblemGoal(default):
                if self.goal is None:
                    return evaluate(default)
                tests = (
                    (self.read(a, ids) == v) == equal for a, ids, v, equal in self.goal.literals
                )
                return int(all(tests) and evaluate(self.goal.rest))
            case ir.Operation("if", (test, if_true, if_false)):
                return evaluate(if_true if evaluate(test) else if_false)
            case ir.Operation("pick", (index, *choices)):
                return evaluate(choices[evaluate(index)])
            case ir.Operation("and" | "or" as name, operands):
                return int({"and": all, "or": any}[name](map(evaluate, operands)))
            case ir.Operation(name, operands):
                return int(apply_operator(name, [evaluate(operand) for operand in operands]))
        raise AssertionError(f"unknown expression {node!r}")

    def is_satisfied(self, condition, bound, after=None):
        match condition:
            case ir.Feature(predicate, is_after):
                return bool((after if is_after else self).evaluate(predicate.body, bound))
            case ir.Connective(name, operands):
                truths = [self.is_satisfied(operand, bound, after) for operand in operands]
                return {"and": all(truths), "or": any(truths), "not": not any(truths)}[name]
        return bool(condition.value)

    def is_applicable(self, schema, ids):
        return self.is_satisfied(
            schema.precondition, dict(zip(schema.parameters, ids, strict=True))
        )

    def list_matches(self, rule, arguments):
        """Each (ids of a target, bindings) for which `rule` fires, in order."""
        relation = self.domain.relations.get(rule.attribute.class_name)
        for choice in self.list_bindings(rule.variables):
            bound = arguments | dict(zip(rule.variables, choice, strict=True))
            if rule.target is None:
                owners = (
                    i for i, cls in self.classes.items() if cls.name == rule.attribute.class_name
                )
                targets = [((object_id,), bound | {0: object_id}) for object_id in owners]
            else:
                targets = [(tuple(self.evaluate(term, bound) for term in rule.target), bound)]
            for ids, inner in targets:
                classes = zip(ids, relation.parameters if relation else (), strict=False)
                is_valid = all(ids) and all(i in self.list_instances(cls) for i, cls in classes)
                if is_valid and self.is_satisfied(rule.condition, inner):
                    yield ids, inner

    def step(self, schema, ids):
        """The next world, the reward in REWARD_UNITs, and "goal", "terminal" or None."""
        arguments, writes = dict(zip(schema.parameters, ids, strict=True)), {}
        for rule in schema.rules if self.is_applicable(schema, ids) else ():
            attribute = rule.attribute
            for target, bound in self.list_matches(rule, arguments):
                key = f".{attribute.name}" if attribute.name else attribute.class_name, target
                if key not in writes:
                    new = self.evaluate(rule.effect.body, bound, self.read(attribute, target))
                    if (
                        rule.effect is UNKNOWN
                        or not attribute.type.low <= new <= attribute.type.high
                    ):
                        raise UndefinedStepError
                    writes[key] = new
        after = World.__new__(World)
        vars(after).update(vars(self))
        defaults = {name: relation.default for name, relation in self.domain.relations.items()}
        after.values = {k: v for k, v in (self.values | writes).items() if v != defaults.get(k[0])}
        rule = next(r for r in schema.rewards if self.is_satisfied(r.condition, arguments, after))
        reward = rule.amount * (self.evaluate(rule.term, arguments) if rule.term else 1)
        return after, reward, after.get_ending()

    def get_ending(self):
        if self.evaluate(self.domain.goal.body, {}):
            return "goal"
        return "terminal" if self.evaluate(self.domain.terminal.body, {}) else None

    def list_ground_actions(self):
        """Every (schema, ids), applicable or not."""
        actions = self.domain.actions
        return [
            (schema, ids) for schema in actions for ids in self.list_bindings(schema.parameters)
        ]
