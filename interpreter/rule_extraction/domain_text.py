"""`doo show --domain`: the model's domain as one `.doo` file, with the learned rules in it."""

from __future__ import annotations

from collections import Counter
from itertools import count
from textwrap import fill, indent

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.semantics.flattening import DeclarationText, flatten_domain
from doo.dsl.semantics.loading import load_text
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.messages import replace_control_characters
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.dsl.syntax.formatter import format_text
from doo.dsl.syntax.lexemes import iter_lexemes
from doo.interpreter.learning.model import Model
from doo.interpreter.rule_extraction.condition_text import LINE_WIDTH
from doo.interpreter.rule_extraction.rule_text import (
    DISCOVERY_NOTE,
    RuleWriter,
    group_action_families,
)
from doo.interpreter.simulation.simulator import format_object

PARAGRAPH_BREAK = "\n\n"


def format_learned_domain(model: Model) -> str:
    """The text of a domain that predicts what the model does, unknown steps included."""
    domain, writer = model.domain, RuleWriter(model, is_executable=True)
    if model.is_lifted:
        from doo.interpreter.rule_extraction.lifted_text import format_lifted_actions

        actions = format_lifted_actions(model)
    else:
        families = group_action_families(domain)
        actions = {family[0].family: writer.format_action(family) for family in families}
    rewards = writer.format_rewards() if model.learns_rewards else ""

    declarations = _replace_rules(flatten_domain(domain), actions, rewards)
    for name, text in writer.format_seen_predicates().items():
        declarations.append(DeclarationText("predicate", name, PARAGRAPH_BREAK, text))
    if model.initial_states and all(problem.role == "layout" for problem in domain.problems):
        declarations.append(
            DeclarationText(
                "problem",
                "",
                PARAGRAPH_BREAK,
                _format_start_problem(domain, model.initial_states[0]),
            )
        )
    body = "".join(
        declaration.leading_text + declaration.text
        for declaration in _comment_out_unused_predicates(declarations)
    )
    try:
        text = format_text(
            _format_header_comment(model, writer.has_unknowns) + PARAGRAPH_BREAK + body.strip()
        )
        load_text(text, domain.file, {})
    except InvalidFileError as error:
        cause = error.diagnostics[0].message
        raise DooError(
            replace_control_characters(f"the learned rules do not make a valid file: {cause}")
        ) from None
    return text


def format_discovered_hypothesis(model: Model) -> str:
    """A file that imports the original domain, and declares the discovered hypothesis space."""
    if not model.discovery:
        raise UsageError(
            "the model's predicates were not discovered, so its domain already has its hypotheses"
        )
    comment = "# These predicates were discovered. Learning with them is KWIK only if they suffice."
    return format_text(f"{comment}\n{model.domain.sources[model.domain.file]}")


def _replace_rules(
    declarations: list[DeclarationText], actions: dict[str, str], rewards: str
) -> list[DeclarationText]:
    """Insert the learned rewards after the last action. `action any` is inlined, so omit it."""
    result, last = [], next(reversed(actions), None)
    for declaration in declarations:
        if declaration.kind == "action" and declaration.name not in actions:
            continue
        if declaration.kind == "action":
            result.append(declaration._replace(text=actions[declaration.name]))
            if rewards and declaration.name == last:
                result.append(DeclarationText("reward", "", PARAGRAPH_BREAK, rewards))
        elif declaration.kind != "reward" or not rewards:
            result.append(declaration)
    return result


def _format_header_comment(model: Model, has_unknowns: bool) -> str:
    text = "The rules in this file were learned."
    if model.discovery:
        text += f" {DISCOVERY_NOTE}"
    if model.is_lifted:
        text += " An action's `requires` also excludes the steps whose outcome is unknown."
    if has_unknowns:
        text += " A step that matches an unknown case has no outcome, so no plan takes it."
    return fill(text, LINE_WIDTH, initial_indent="# ", subsequent_indent="# ")


def _comment_out_unused_predicates(declarations: list[DeclarationText]) -> list[DeclarationText]:
    """Comment out the predicates that only hypothesis blocks referenced."""
    identifiers = {
        p: {w.text for w in iter_lexemes(p.text) if w.kind == "NAME"} for p in declarations
    }
    use_counts = Counter(
        identifier for declaration in declarations for identifier in identifiers[declaration]
    )
    unused: set[DeclarationText] = set()
    while (
        newly_unused := {
            p for p in declarations if p.kind == "predicate" and use_counts[p.name] == 1
        }
        - unused
    ):
        unused |= newly_unused
        use_counts.subtract(
            identifier for declaration in newly_unused for identifier in identifiers[declaration]
        )
    return [p._replace(text=indent(p.text, "# ")) if p in unused else p for p in declarations]


def _format_start_problem(domain: Domain, objects: Objects) -> str:
    used_names = {problem.name.partition("(")[0] for problem in domain.problems}
    name = next(name for n in count() if (name := "recorded" + "_" * n) not in used_names)
    lines = ["# Where the first recorded episode began.", f"train {name} {{"]
    lines += [
        format_object(cls, row) for cls in domain.classes.values() for row in objects[cls.name]
    ]
    return "\n".join([*lines, "}"])
