"""Problems: their parts, their instances and their roles."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from doo.dsl.ir.domain import INT, ObjectClass, Objects
from doo.dsl.ir.maps import Legend
from doo.dsl.ir.problems import (
    FixedObjects,
    Placement,
    Problem,
    ProblemPart,
    ProblemRole,
    RandomChoice,
    RandomObject,
)
from doo.dsl.semantics import named_objects, schema, type_checks
from doo.dsl.semantics.context import (
    Checker,
    Declaration,
    SyntaxNode,
    check_each,
    get_present_children,
)
from doo.dsl.semantics.objects import build_file_legends, extend_legend, lower_object
from doo.dsl.semantics.placement_capacity import check_placement_capacity
from doo.dsl.semantics.values import Scalar, Scope, format_instance_name
from doo.dsl.support import limits
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.dsl.syntax.tree import SourceFile

OBJECT_COUNT_TYPE = INT._replace(low=0, high=limits.OBJECTS)
Legends = Mapping[SourceFile, Legend]
InvalidProblems = dict[str, tuple[Diagnostic, ...]]


class ProblemBody(NamedTuple):
    parts: tuple[ProblemPart, ...]
    max_object_count: int  # in one sampled initial state
    part_count: int  # parts, counting every option
    depth: int  # of `use`
    names: Mapping[str, Scalar] = {}  # the named objects of every draw
    optional_names: frozenset[str] = frozenset()  # those of some draws only


class ProblemInstance(NamedTuple):
    """One instance of a problem, as one statement lists it."""

    name: str
    role: ProblemRole
    statement: SyntaxNode
    body: ProblemBody | InvalidFileError


def build_problems(
    checker: Checker, legend: Legend, constants: Sequence[ProblemPart]
) -> tuple[tuple[Problem, ...], InvalidProblems]:
    """The problems, and the errors of the unused instances that cannot be built."""
    instances: list[ProblemInstance] = []
    legends = build_file_legends(checker, legend)
    for statement in checker.statements.get("problem", ()):
        with checker.collect_errors():
            instances += list(_expand_instances(checker, statement, legends))
    problems: list[Problem] = []
    failures: list[tuple[str, ProblemRole, InvalidFileError]] = []
    for name, role, statement, body in _resolve_roles(checker, instances):
        if isinstance(body, InvalidFileError):
            failures.append((name, role, body))
            continue
        span = checker.get_span(statement.children[1])
        symbols = checker.symbols if checker.is_relational else None
        problem = Problem(name, role, span, legend.classes, (*constants, *body.parts), symbols)
        try:
            if role != "layout" and problem.is_random and not checker.unparsed_names:
                checker.charge_work(statement, body.max_object_count // 10)
                check_placement_capacity(problem)
            if symbols and not problem.is_random and not checker.errors:
                problem.build_objects(lambda _: 0)  # rejects conflicting facts
            problems.append(problem)
        except InvalidFileError as error:
            failures.append((name, role, error))
    usable_families = {problem.name.partition("(")[0] for problem in problems}
    invalid: InvalidProblems = {}
    for name, role, failure in failures:
        if role == "spare" and name.partition("(")[0] in usable_families:
            invalid[name] = failure.diagnostics
        else:
            checker.record_error(failure)
    return tuple(problems), invalid


def _expand_instances(
    checker: Checker, statement: SyntaxNode, legends: Legends
) -> Iterator[ProblemInstance]:
    role = _get_role(checker, statement)
    token, argument_nodes = statement.children[1], _get_arguments(statement)
    if statement.children[-1] is not None:
        declaration = checker.get_table("problem")[token]
        if declaration.tree is not statement:  # a duplicate
            return
        found = schema.list_argument_tuples(checker, _check_parameters(checker, declaration))
    elif role in ("spare", "layout"):
        raise checker.build_error(token, "bad-problem", f"{token} needs a body in braces")
    else:
        declaration = checker.require_declaration(token, "problem")
        _check_parameters(checker, declaration)
        declared = _get_arguments(declaration.tree)
        found = [
            values
            for values, _ in schema.match_pattern(checker, token, argument_nodes, declared, token)
        ]
    checker.count_expansion(token, len(found), "problems")
    for arguments in found:
        body: ProblemBody | InvalidFileError
        if role == "spare" and arguments:
            try:  # bypasses `_get_body`, which records an error even if the instance is unused
                body = _build_body(checker, declaration, arguments, legends)
            except InvalidFileError as error:
                if not error.diagnostics or error.diagnostics[0].code != "out-of-range":
                    raise
                body = error
        else:
            body = _get_body(checker, declaration, arguments, legends, token)
        yield ProblemInstance(format_instance_name(token, arguments), role, statement, body)


def _get_role(checker: Checker, statement: SyntaxNode) -> ProblemRole:
    word, for_rewards = statement.children[0].children[0], statement.children[-2]
    if for_rewards is not None and word != "train":
        raise checker.build_error(for_rewards, "bad-problem", "only `train` can be `for rewards`")
    return (
        "rewards" if for_rewards else "spare" if word == "problem" else cast(ProblemRole, str(word))
    )


def _get_arguments(statement: SyntaxNode) -> list[SyntaxNode]:
    return [item for item in statement.children[2:-2] if item is not None]


def _check_parameters(checker: Checker, declaration: Declaration) -> list[schema.Parameter]:
    for item in _get_arguments(declaration.tree):
        if item.data != "parameter":
            message = "a problem with a body takes parameters, not values"
            raise checker.build_error(
                item, "bad-problem", message, "write, for example, `n in 1..3`"
            )
    return schema.resolve_parameters(checker, _get_arguments(declaration.tree))


def _resolve_roles(checker: Checker, instances: Sequence[ProblemInstance]) -> list[ProblemInstance]:
    """A role belongs to the last file that gives it. A problem with a role is no longer spare."""
    layers = [checker.get_layer(instance.statement) for instance in instances]
    max_layers = {instance.role: layer for instance, layer in zip(instances, layers, strict=True)}
    active: dict[tuple[str, ProblemRole], ProblemInstance] = {}
    for instance, layer in zip(instances, layers, strict=True):
        if instance.role not in ("spare", "layout") and layer == max_layers[instance.role]:
            first = active.setdefault((instance.name, instance.role), instance)
            if first is not instance:
                description = f"`{instance.statement.children[0].children[0]} {instance.name}`"
                checker.record_error(
                    checker.build_duplicate_error(instance.statement, description, first.statement)
                )
    named = {name for name, _ in active}
    resolved = []
    for instance in instances:
        if active.get((instance.name, instance.role)) is instance:
            resolved.append(instance)
        elif instance.name not in named and instance.statement.children[-1] is not None:
            resolved.append(
                instance if instance.role == "layout" else instance._replace(role="spare")
            )
    return resolved


def _get_body(
    checker: Checker,
    declaration: Declaration,
    arguments: Sequence[Scalar],
    legends: Legends,
    use: SyntaxNode,
) -> ProblemBody:
    key = tuple(argument.low for argument in arguments)
    return checker.memoize(declaration, key, use, _build_body, arguments, legends)


def _build_body(
    checker: Checker, declaration: Declaration, arguments: Sequence[Scalar], legends: Legends
) -> ProblemBody:
    scope = schema.bind_parameters(_check_parameters(checker, declaration), arguments)
    lines = get_present_children(declaration.tree.children[-1])
    base = legends[checker.get_source(declaration.tree)]
    legend = extend_legend(checker, base, [n for n in lines if n.data == "legend"], scope)
    used: dict[SyntaxNode, ProblemBody] = {}
    names: named_objects.ObjectNames = {}

    def declare_names(line: SyntaxNode) -> None:
        if line.data == "named_objects":
            named_objects.declare_objects(checker, line, scope, names)
        elif line.data == "use":
            used[line] = _lower_use(checker, line, scope, legends)

    if checker.is_relational:  # a line may refer to the objects of any other
        check_each(declare_names, lines)
        own = ProblemBody((), 0, 0, 0, names)
        visible = _join_bodies(checker, declaration.token, [own, *used.values()]).names
        scope = scope._replace(objects=visible)
        for name in visible:
            checker.symbols.intern_name(name)

    def build_line_body(line: SyntaxNode) -> ProblemBody:
        if line.data == "use":
            return used.get(line) or _lower_use(checker, line, scope, legends)
        if line.data in ("objects", "valued_facts"):
            return _lower_objects(checker, line, scope)
        if line.data == "named_objects":
            parts = tuple(named_objects.lower_named_objects(checker, line, scope))
            return ProblemBody(parts, len(parts), len(parts), 0)
        if line.data == "problem_goal":
            return ProblemBody((named_objects.lower_goal(checker, line, scope),), 0, 1, 0)
        return (
            _lower_map(checker, line, legend)
            if line.data == "map"
            else _lower_placement(checker, line, scope, legend)
        )

    bodies = check_each(build_line_body, [line for line in lines if line.data != "legend"])
    return _join_bodies(checker, declaration.token, [ProblemBody((), 0, 0, 0, names), *bodies])


def _join_bodies(checker: Checker, node: SyntaxNode, bodies: Sequence[ProblemBody]) -> ProblemBody:
    objects, size = sum(b.max_object_count for b in bodies), sum(b.part_count for b in bodies)
    depth = max((body.depth for body in bodies), default=0)
    if objects > limits.OBJECTS:
        raise checker.build_error(
            node, "limit", f"a problem has at most {limits.OBJECTS:,} objects"
        )
    if depth > limits.NESTING:
        raise checker.build_nesting_error(node)
    checker.check_expansion(node, size, "parts of a problem")
    checker.charge_work(node, size)
    names: named_objects.ObjectNames = {}
    all_names: set[str] = set()
    for body in bodies:
        if repeated := all_names & (own_names := {*body.names, *body.optional_names}):
            message = f"this problem has two objects named {min(repeated)}"
            raise checker.build_error(node, "duplicate", message)
        names |= body.names
        all_names |= own_names
    parts = tuple(part for body in bodies for part in body.parts)
    return ProblemBody(parts, objects, size, depth, names, frozenset(all_names - names.keys()))


def _lower_objects(checker: Checker, line: SyntaxNode, scope: Scope) -> ProblemBody:
    *nodes, for_clause = line.children
    value_node = nodes.pop() if line.data == "valued_facts" else None
    fixed: Objects = {}
    random: list[RandomObject] = []

    def add_item(item: tuple[SyntaxNode, Scope]) -> None:
        node, inner = item
        token = node.children[0]
        if value_node is not None:
            checker.require_declaration(token, "relation")
        if relation := checker.find_declaration(token, "relation"):
            fact = named_objects.lower_fact(checker, node, relation, value_node, inner)
            fixed.setdefault(relation.name, []).append(fact)
            return
        checker.require_declaration(token, "class", extra_names=checker.symbols.relations)
        found = lower_object(checker, node, inner)
        if any(len(values) > 1 for values in found.values):
            random.append(found)
        else:
            fixed.setdefault(found.owner.name, []).append(tuple(v[0] for v in found.values))

    scopes = schema.expand_for_clause(checker, for_clause, scope)
    for inner in scopes:
        checker.charge_work(line, len(nodes))
        check_each(add_item, [(node, inner) for node in nodes])
    return ProblemBody((FixedObjects(fixed), *random), len(scopes) * len(nodes), 1 + len(random), 0)


def _lower_map(checker: Checker, line: SyntaxNode, legend: Legend) -> ProblemBody:
    token = line.children[0]
    source, start = checker.get_source(token), checker.get_span(token)
    if not token[3:-3].strip():
        raise checker.build_error(line, "bad-map", "this map is empty")
    rows = token[3:-3].split("\n")
    rows[0] = " " * (start.column + 2) + rows[0] if len(rows) > 1 else rows[0]

    def get_row_span(row: int) -> SourceSpan:
        column = 1 if len(rows) > 1 else start.column + 3
        return SourceSpan(
            source.file, start.line + row, column, 1, source.lines[start.line + row - 1]
        )

    checker.charge_work(line, len(token) // 10)
    try:
        found = legend.read_map(rows, get_row_span)
    except InvalidFileError:
        checker.suppress_cascading_error("legend")
        raise
    return ProblemBody((FixedObjects(*found),), sum(map(len, found.objects.values())), 1, 0)


def _lower_use(checker: Checker, line: SyntaxNode, scope: Scope, legends: Legends) -> ProblemBody:
    def lower_call(call: SyntaxNode) -> ProblemBody:
        token, argument_nodes = call.children[0], get_present_children(call.children[1])
        declaration = checker.require_declaration(token, "problem")
        parameters = _check_parameters(checker, declaration)
        schema.check_argument_count(
            checker, call, token, _get_arguments(declaration.tree), len(argument_nodes)
        )
        arguments = schema.evaluate_arguments(checker, argument_nodes, parameters, scope)
        body = _get_body(checker, declaration, arguments, legends, token)
        return body._replace(depth=body.depth + 1)

    bodies = check_each(lower_call, line.children)
    if len(bodies) == 1 or not re.match(r"use(?:\s|#.*)*+one\b", checker.get_text(line)):
        return _join_bodies(checker, line, bodies)
    choice = RandomChoice(tuple(body.parts for body in bodies))
    size = 1 + sum(body.part_count for body in bodies)
    common = {n: v for n, v in bodies[0].names.items() if all(b.names.get(n) == v for b in bodies)}
    optional = frozenset(
        n for b in bodies for n in (*b.names, *b.optional_names) if n not in common
    )
    object_count, depth = max(b.max_object_count for b in bodies), max(b.depth for b in bodies)
    return ProblemBody((choice,), object_count, size, depth, common, optional)


def _lower_placement(
    checker: Checker, line: SyntaxNode, scope: Scope, legend: Legend
) -> ProblemBody:
    def lower_batch(node: SyntaxNode) -> tuple[int, RandomObject]:
        amount, item = node.children
        count = (
            type_checks.lower_constant(checker, amount.children[0], OBJECT_COUNT_TYPE, scope).low
            if amount
            else 1
        )
        return count, lower_object(checker, item, scope, "`place`")

    def expand_block(node: SyntaxNode) -> list[tuple[int, int]]:
        xs, ys = check_each(
            lambda item: schema.resolve_range(checker, item, INT, scope), node.children
        )
        checker.check_expansion(node, len(xs) * len(ys), "squares")
        checker.charge_work(node, len(xs) * len(ys) // 10)
        return [(x, y) for y in ys for x in xs]

    def resolve_class(token: SyntaxNode) -> ObjectClass:
        owner = schema.resolve_class(checker, token)
        type_checks.require_position(checker, owner, token)
        return owner

    words = [item for item in line.children if isinstance(item, str)]
    trees = [item for item in line.children if not isinstance(item, str)]
    batches = check_each(lower_batch, [item for item in trees if item.data == "batch"])
    blocks = check_each(expand_block, [item for item in trees if item.data == "block"])
    placement = Placement(
        tuple(batches),
        anywhere=trees[-1].data == "anywhere",
        squares=tuple(dict.fromkeys(square for squares in blocks for square in squares)),
        on_classes=tuple(check_each(resolve_class, [word for word in words if word != "empty"])),
        on_empty=legend if "empty" in words else None,
        classes=tuple(owner for owner in legend.classes.values() if owner.position),
        span=checker.get_span(line),
    )
    return ProblemBody((placement,), sum(count for count, _ in batches), 1, 0)
