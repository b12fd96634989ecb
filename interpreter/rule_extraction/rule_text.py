"""A model's rules as `.doo` text. Rules shared by several action instances are merged."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Action, Attribute, Domain
from doo.dsl.semantics.flattening import find_declared_names
from doo.dsl.semantics.unknowns import UNKNOWN_EFFECT, UNKNOWN_REWARD
from doo.interpreter.rule_extraction.condition_text import (
    LINE_WIDTH,
    ParameterGuardBuilder,
    Terms,
    format_conditional_lines,
    wrap_condition,
)
from doo.interpreter.rule_extraction.statements import (
    NO_RULE,
    OUT_OF_RANGE,
    UNKNOWN,
    RuleLine,
    RuleLineBuilder,
)

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model

ActionFamily = Sequence[Action]  # the instances of one action
DISCOVERY_NOTE = (
    "The predicates were discovered: this is the simplest model that fits its steps, not KWIK."
)


def format_model(model: Model, brief: bool = False) -> str:
    """Rules, and as comments what is unknown. A brief text leaves the lists of signatures out."""
    if model.is_lifted:
        from doo.interpreter.rule_extraction.lifted_text import format_lifted_actions

        return "\n".join(format_lifted_actions(model).values())
    writer = RuleWriter(model)
    blocks = [writer.format_action(family) for family in group_action_families(model.domain)]
    if model.discovery:
        generated_lines = model.discovery.text.splitlines()
        declarations = [
            line for line in generated_lines if line.startswith(("predicate ", "effect "))
        ]
        blocks = [f"# {DISCOVERY_NOTE}", *declarations, "", *blocks]
    if model.learns_rewards:
        blocks.append(writer.format_rewards())
    if brief and (names := list(writer.line_builder.names.values())):
        name_list = ", ".join(names) if len(names) <= 3 else f"{names[0]} to {names[-1]}"
        blocks.append(
            f"# {name_list}: the cases met so far, which `doo show` lists for a saved model."
        )
    elif predicates := writer.format_seen_predicates():
        blocks += ["", "# The cases met so far.", *predicates.values()]
    return "\n".join(blocks)


def group_action_families(domain: Domain) -> list[ActionFamily]:
    return [list(group) for _, group in groupby(domain.actions, lambda action: action.family)]


class RuleWriter:
    def __init__(self, model: Model, is_executable: bool = False) -> None:
        """With `is_executable`, unknown cases are written as rules, and otherwise as comments."""
        self.model, self.domain, self.is_executable = model, model.domain, is_executable
        self.line_builder = RuleLineBuilder(model, is_executable)
        self.has_unknowns = False  # in the text so far
        texts = self.domain.sources.values()
        self._redefines_rel = any(re.search(r"\beffect\s+Rel\b", text) for text in texts)

    def format_action(self, family: ActionFamily) -> str:
        body = []
        for line in _merge_family_lines(
            {action: self._build_rule_lines(action) for action in family}
        ):
            if self.is_executable and line.effects in (UNKNOWN, OUT_OF_RANGE):
                head = f"  {line.targets} <- {self._escape_keyword(UNKNOWN_EFFECT)}"
                body += self._format_unknown_rule(head, line.terms)
            elif line.effects == UNKNOWN:
                body += self._format_unknown_comment(
                    self._abbreviate_targets(line.targets), line.terms
                )
            else:
                body += format_conditional_lines(
                    f"  {line.targets} <- {line.effects}", line.terms, "    "
                )
        header = f"action {_format_action_pattern(family[0])} {{"
        return "\n".join([header, *body, "}"]) if body else header + "}"

    def format_rewards(self) -> str:
        families = group_action_families(self.domain)
        patterns_by_line: dict[RuleLine, list[str]] = {}
        for family in families:
            lines = {
                a: self.line_builder.build_lines(self.model.reward_learners[a.index])
                for a in family
            }
            for line in _merge_family_lines(lines):
                name = (
                    _format_action_pattern(family[0])
                    if _has_parameter_reference(line, family[0])
                    else family[0].family
                )
                patterns_by_line.setdefault(line, []).append(name)
        body = []
        for line in sorted(patterns_by_line, key=lambda line: line.effects == UNKNOWN):
            on = f" on {', '.join(patterns_by_line[line])}"
            if len(patterns_by_line[line]) == len(families) and "(" not in on:
                on = ""
            if self.is_executable and line.effects == UNKNOWN:
                head = f"  {self._escape_keyword(UNKNOWN_REWARD)}{on}"
                body += self._format_unknown_rule(head, line.terms)
            elif line.effects == UNKNOWN:
                body += self._format_unknown_comment(f"the reward{on}", line.terms)
            else:
                body += format_conditional_lines(f"  {line.effects}{on}", line.terms, "    ")
        return "\n".join(["reward {", *body, "}"])

    def format_seen_predicates(self) -> dict[str, str]:
        """The definitions of the `Seen` predicates that the output so far references."""
        definitions = {}
        for (owner, terms, is_negated), name in self.line_builder.names.items():
            lines = [f"predicate {name}{f'(me: {owner})' * bool(owner)} ={' not (' * is_negated}"]
            for index, term in enumerate(terms):
                lines += wrap_condition("or " * bool(index) + " and ".join(term), "  ")
            definitions[name] = "\n".join(lines + [")"] * is_negated)
        return definitions

    @cached_property
    def _declared_names(self) -> set[str]:
        parameters = {name for action in self.domain.actions for name, _, _ in action.arguments}
        return find_declared_names(self.domain) | parameters

    def _escape_keyword(self, keyword: str) -> str:
        while keyword in self._declared_names:
            keyword += "_"
        return keyword

    def _format_unknown_rule(self, head: str, terms: Terms) -> list[str]:
        """NO_RULE needs no test, since the first match wins and the known rules come first."""
        self.has_unknowns = True
        terms = tuple(tuple(test for test in term if test != NO_RULE) for term in terms)
        return format_conditional_lines(head, terms, "    ")

    def _format_unknown_comment(self, subject: str, terms: Terms) -> list[str]:
        lines = [f"  # unknown: {subject}"]
        if len(lines[0]) > LINE_WIDTH:
            from textwrap import wrap

            lines = wrap(lines[0], LINE_WIDTH, subsequent_indent="  #   ")
        return lines[:-1] + format_conditional_lines(lines[-1], terms, "  #   ")

    def _build_rule_lines(self, action: Action) -> list[RuleLine]:
        by_attribute = {
            attribute: self.line_builder.build_lines(learner)
            for learner in self.model.get_effect_learners(action)
            if (attribute := learner.hypothesis.attribute)
        }
        out_of_range = [
            line
            for lines in by_attribute.values()
            for line in lines
            if line.effects == OUT_OF_RANGE
        ]
        for attribute, lines in by_attribute.items():
            by_attribute[attribute] = [line for line in lines if line.effects != OUT_OF_RANGE]
        for cls in self.domain.classes.values():
            if cls.position and not self._redefines_rel:
                _rewrite_moves_with_offsets(action, cls.position, by_attribute, self.is_executable)
        targets_by_key: dict[tuple[str, str, Terms], list[str]] = {}
        for targets, effects, terms in (
            line for own_lines in by_attribute.values() for line in own_lines
        ):
            multiple_targets = targets if effects and "," in targets else ""
            targets_by_key.setdefault((multiple_targets, effects, terms), []).append(targets)
        return out_of_range + [
            RuleLine(", ".join(target_names), *key[1:])
            for key, target_names in targets_by_key.items()
        ]

    def _abbreviate_targets(self, targets: str) -> str:
        """Replace the complete attribute list of a class with the class name."""
        names = targets.split(", ")
        if len(names) == len(self.domain.attributes) > 2 and "'s move" not in targets:
            return "everything"
        for cls in self.domain.classes.values():
            attribute_names = [str(attribute) for attribute in cls.attributes]
            if len(attribute_names) > 1 and set(attribute_names) <= set(names):
                names = [
                    cls.name if name == attribute_names[0] else name
                    for name in names
                    if name not in attribute_names[1:]
                ]
        return ", ".join(names)


def _format_action_pattern(action: Action) -> str:
    parameters = [
        f"{name}{' in' if value_type.kind == 'int' else ':'} {value_type.name}"
        for name, value_type, _ in action.arguments
    ]
    return f"{action.family}({', '.join(parameters)})" if parameters else action.family


def _rewrite_moves_with_offsets(
    action: Action,
    position: tuple[Attribute, Attribute],
    lines: dict[Attribute, list[RuleLine]],
    is_executable: bool,
) -> None:
    """Rewrite a move along one axis as `Rel(d.dx), Rel(d.dy)`, so that all directions merge.

    This asserts that the other coordinate is unchanged, so the model must predict that too.
    """
    name = next((name for name, value_type, _ in action.arguments if value_type.offsets), None)
    if not action.offset or sorted(map(abs, action.offset)) != [0, 1]:
        return
    moved, unmoved = position if action.offset[0] else position[::-1]
    forward = sum(action.offset)
    steps = {
        f"Rel({forward})": f"Rel({name}.dx), Rel({name}.dy)",
        f"Rel({-forward})": f"Rel(-{name}.dx), Rel(-{name}.dy)",
    }
    if not all(line.effects in (UNKNOWN, *steps) for line in lines[moved]):
        return
    unknown = [line._replace(targets=str(unmoved)) for line in lines[moved] if not line.effects]
    is_equivalent = lines[unmoved] == unknown and not any(
        NO_RULE in t for u in unknown for t in u.terms
    )
    if is_equivalent or not lines[unmoved]:
        position_targets = ", ".join(map(str, position))
        move = position_targets if is_executable else f"{moved.class_name}'s move"
        lines[moved] = [
            RuleLine(position_targets, steps[old.effects], old.terms)
            if old.effects
            else old._replace(targets=old.targets if is_equivalent else move)
            for old in lines[moved]
        ]


def _merge_family_lines(lines: Mapping[Action, Sequence[RuleLine]]) -> list[RuleLine]:
    """Deduplicate lines, with a parameter guard unless all instances share one. Unknowns last."""
    forms = {
        a: [(line, _generalize_line(line, a)) for line in own_lines]
        for a, own_lines in lines.items()
    }
    counts = Counter(
        key
        for own_lines in forms.values()
        for key in {_get_line_key(form) for variants in own_lines for form in variants}
    )
    actions_by_key: dict[object, tuple[RuleLine, list[Action]]] = {}
    for action, own_lines in forms.items():
        for literal, general in own_lines:
            line = (
                general
                if counts[_get_line_key(general)] > counts[_get_line_key(literal)]
                else literal
            )
            actions_by_key.setdefault(_get_line_key(line), (line, []))[1].append(action)
    guards, guarded = ParameterGuardBuilder(list(lines)), list[RuleLine]()
    for line, actions in actions_by_key.values():
        tests = guards.build_guard(actions)
        guarded.append(line._replace(terms=tuple((*tests, *term) for term in line.terms)))
    return sorted(guarded, key=lambda line: {OUT_OF_RANGE: -1, UNKNOWN: 1}.get(line.effects, 0))


def _get_line_key(line: RuleLine) -> object:
    return line.targets, line.effects, frozenset(map(frozenset, line.terms))


def _generalize_line(line: RuleLine, action: Action) -> RuleLine:
    """Replace the arguments of `action` in `line` with their parameter names."""

    def substitute_parameters(text: str) -> str:
        for name, value_type, value in action.arguments:
            if not re.search(rf"(?<!\.)\b{name}\b(?!\.d[xy]\b)", text):
                text = re.sub(rf"(?<![\w.-]){value_type.format_value(value)}(?![\w.])", name, text)
        return text

    terms = tuple(tuple(map(substitute_parameters, term)) for term in line.terms)
    effects = line.effects
    if line.targets != "reward" and effects != OUT_OF_RANGE:
        effects = substitute_parameters(effects)
    return RuleLine(line.targets, effects, terms)


def _has_parameter_reference(line: RuleLine, action: Action) -> bool:
    text = " ".join(test for term in line.terms for test in term)
    return any(re.search(rf"(?<!\.)\b{name}\b", text) for name, _, _ in action.arguments)
