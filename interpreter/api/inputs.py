"""Resolves the domain, model and problem arguments that the public functions share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.expressions import AttributeRead, Dereference, RelationRead, walk_expression
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.relational import Goal, RelationalObjects
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.dsl.semantics.loading import is_pddl_path, load
from doo.dsl.support.arguments import check_integer, check_path, check_type, format_parameter
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model


def resolve_domain(domain: Domain | FilePath) -> Domain:
    if isinstance(domain, Domain):
        return domain
    check_path("domain", domain, expected="a Domain or a file path")
    return load(domain)


def resolve_model(
    model: Model | FilePath, domain: Domain, learn_rewards: bool | None = None
) -> Model:
    """Bind a model or a model file to `domain`, which must have the same hypothesis spaces.

    Its learned rewards are omitted if `learn_rewards` is False. If that is None, they are checked
    against the rewards of a domain without rules, which `check_model` cannot audit.
    """
    from doo.interpreter.formats.model_files import adapt_model, load_model
    from doo.interpreter.learning.model import Model

    if not isinstance(model, Model):
        check_path("model", model, expected="a Model or a file path")

    def load_original() -> Model:
        return model if isinstance(model, Model) else load_model(model)

    if learn_rewards is False:
        from doo.interpreter.training.sources import omit_learned_rewards

        name = "the model" if isinstance(model, Model) else str(model)
        return adapt_model(omit_learned_rewards(load_original()), domain, name)
    if isinstance(model, Model) and model.domain is domain:
        return model
    adapted = adapt_model(model, domain) if isinstance(model, Model) else load_model(model, domain)
    if learn_rewards is None and domain.has_rewards and not domain.has_rules:
        from doo.interpreter.validation.model_check import check_learned_rewards

        check_learned_rewards(adapted, load_original)
    return adapted


def check_model(
    model: Model | None, problems: Sequence[Problem], seed: int = 0, actions: Sequence[Action] = ()
) -> None:
    """Raise if the domain's rules contradict `model` in `problems`, naming the step that differs.

    Call it before relying on a model that the user supplied. `actions`, a plan for the first
    problem, is compared step by step. No state is explored if a proof covers the model.
    """
    if model is not None and model.domain.has_rules:
        from doo.interpreter.validation.model_check import verify_model

        verify_model(model, problems, seed, actions=actions)


def resolve_problem(domain: Domain, problem: FilePath) -> Problem:
    """The problem of that name, or the one in a PDDL file."""
    name = os.fspath(problem)
    if is_pddl_path(name) or (
        isinstance(domain, ImportedDomain) and all(p.name != name for p in domain.problems)
    ):
        from doo.dsl.pddl.loading import load_problem

        return load_problem(domain, problem)
    return domain.get_problem(name)


def _refers_only_to(problem: Problem, domain: Domain) -> bool:
    """Whether the classes and attributes in a relational problem are those of `domain`."""
    if problem.symbols:
        return all(problem.symbols.classes.get(n) is cls for n, cls in domain.classes.items())
    objects = problem.build_objects(lambda _: 0)
    if not isinstance(objects, RelationalObjects):
        return False
    attributes = {*domain.attributes, *(each.attribute for each in domain.relations.values())}
    literals, rest = objects.goal or Goal(())
    nodes = list(walk_expression(rest))
    return attributes >= {
        *(literal.attribute for literal in literals),
        *(node.attribute for node in nodes if isinstance(node, Dereference | AttributeRead)),
        *(node.relation.attribute for node in nodes if isinstance(node, RelationRead)),
    }


def select_problems(
    domain: Domain,
    problem: FilePath | Problem | Mapping[str, object] | None = None,
    levels: FilePath | None = None,
    level: int | None = None,
    fall_back: bool = True,
) -> list[Problem]:
    """Select `problem`, `levels`, the test problems or, with `fall_back`, any other problems."""
    expected = "a name, a Problem, a mapping or a PDDL file"
    check_type("problem", problem, str | os.PathLike | Problem | Mapping | None, expected)
    check_path("levels", levels, optional=True)
    if level is not None:
        level = check_integer("level", level)
    levels_name = format_parameter("levels")
    if levels is not None:
        if problem is not None:
            raise UsageError(f"give {format_parameter('problem')} or {levels_name}, not both")
        from doo.interpreter.formats.levels.reader import read_levels

        return read_levels(levels, domain, number=level)
    if level is not None:
        raise UsageError(f"{format_parameter('level')} needs a level file ({levels_name})")
    if isinstance(problem, Mapping):
        from doo.interpreter.formats.plain_data import build_problem_from_objects

        return [build_problem_from_objects(domain, problem)]
    if isinstance(problem, str | os.PathLike):
        return [resolve_problem(domain, problem)]
    if problem is not None:
        if tuple(c for c in problem.classes if c not in domain.relations) != tuple(domain.classes):
            raise UsageError(f"problem {problem.name} has other classes than {domain.file}")
        if domain.is_relational and not _refers_only_to(problem, domain):
            raise UsageError(
                f"problem {problem.name} belongs to another Domain object than this {domain.file};"
                " give its name"
            )
        return [problem]
    tests = [p for p in domain.problems if p.role == "test"]
    if tests or not fall_back:
        return tests
    if others := [p for p in domain.problems if p.role != "layout"]:
        return others
    if isinstance(domain, ImportedDomain):
        raise UsageError(
            f"{domain.file} has no problems: give a PDDL file as {format_parameter('problem')}"
        )
    raise UsageError(
        f"{domain.file} has no problems: add `test NAME {{ ... }}`, or use {levels_name}"
    )
