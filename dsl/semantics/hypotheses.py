"""Which hypothesis block covers each action and attribute."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import BOOL, Action, Attribute, Hypothesis, ObjectClass
from doo.dsl.semantics import schema, type_checks
from doo.dsl.semantics.actions import match_actions
from doo.dsl.semantics.context import Checker, SyntaxNode, check_each, get_present_children
from doo.dsl.semantics.hypothesis_blocks import HypothesisBlock
from doo.dsl.semantics.inference import HypothesisInference
from doo.dsl.semantics.lifting import LiftingClaim, find_enum_argument, lift_hypotheses
from doo.dsl.semantics.values import GLOBAL, Scope
from doo.dsl.support import limits

HypothesisKey = tuple[Action, Attribute | None]  # None denotes the reward
DEFAULT, ANY, CLASS, EXACT = range(4)  # the specificity of a subject


class HypothesisClause:
    """One action pattern and one subject of a block."""

    def __init__(
        self, block: HypothesisBlock, node: SyntaxNode, layer: int, specificity: Specificity
    ) -> None:
        self.block = block
        self.node = node
        self.layer = layer
        self.specificity = specificity
        self.scopes: dict[HypothesisKey, Scope] = {}

    def is_more_specific(self, other: HypothesisClause) -> bool:
        """Whether it covers a proper subset of the keys of `other`, or ranks higher on a tie."""
        if self.scopes.keys() == other.scopes.keys():
            return self.specificity > other.specificity
        return self.scopes.keys() < other.scopes.keys()


class Specificity(NamedTuple):
    subject: int
    names_action: bool


def build_hypotheses(
    checker: Checker,
    classes: Mapping[str, ObjectClass],
    actions: Mapping[str, Action],
    inference: HypothesisInference,
) -> tuple[tuple[Hypothesis, ...], tuple[Hypothesis, ...]]:
    """Return the attribute hypotheses and the reward hypotheses."""
    attributes = [attribute for owner in classes.values() for attribute in owner.attributes]
    clauses: list[HypothesisClause] = []
    claims: dict[HypothesisBlock, LiftingClaim] = {}
    for tree in checker.statements.get("hypothesis", ()):
        with checker.collect_errors():
            block = HypothesisBlock(checker, tree, classes, inference)
            clauses += (block_clauses := _build_clauses(checker, block, actions, attributes))
            for token in block.list_items("lifted"):
                claims[block] = _resolve_lifting_claim(checker, token, block_clauses)
    _reject_duplicates(checker, clauses)
    selected = _select_clauses(clauses)
    _check_overridden_clauses(checker, clauses, selected)
    found: list[Hypothesis] = []
    for action in actions.values():
        for attribute in [*attributes, None]:
            with checker.collect_errors():
                found.append(_build_hypothesis((action, attribute), selected, inference))
    claim_by_hypothesis = {
        h: claims[clause.block]
        for h in found
        if (clause := selected.get((h.action, h.attribute))) and clause.block in claims
    }
    lift_hypotheses(checker, classes, found, claim_by_hypothesis)
    return tuple(h for h in found if h.attribute), tuple(h for h in found if not h.attribute)


def _resolve_lifting_claim(
    checker: Checker, token: SyntaxNode, clauses: Sequence[HypothesisClause]
) -> LiftingClaim:
    actions = dict.fromkeys(action for clause in clauses for action, _ in clause.scopes)
    arguments = [found for action in actions if (found := find_enum_argument(action, token))]
    if len({value for _, value in arguments}) < 2:
        names = dict.fromkeys(t.name for a in actions for _, t, _ in a.arguments if t.members)
        hint = " or ".join(f"`lifted {name}`" for name in names if name != token)
        message = f"this block covers no actions that differ in a parameter of the enum {token}"
        raise checker.build_error(token, "bad-hypothesis", message, hint and f"write {hint}")
    if len(arguments[0][0].members) > limits.LIFTED_MEMBERS:
        message = f"a lifted enum has at most {limits.LIFTED_MEMBERS:,} members"
        raise checker.build_error(token, "limit", message)
    return LiftingClaim(str(token), token)


def _build_hypothesis(
    key: HypothesisKey,
    selected: Mapping[HypothesisKey, HypothesisClause],
    inference: HypothesisInference,
) -> Hypothesis:
    if clause := selected.get(key):
        return clause.block.build_hypothesis(
            *key, clause.scopes[key], clause.specificity.subject == EXACT
        )
    action, attribute = key
    has_rules = inference.has_rules if attribute else bool(action.rewards)
    origin: Literal["rules", "fallback"] = "rules" if has_rules else "fallback"
    return Hypothesis(*key, *inference.infer_space(*key), None, origin, action.span)


def _build_clauses(
    checker: Checker,
    block: HypothesisBlock,
    actions: Mapping[str, Action],
    attributes: Sequence[Attribute],
) -> list[HypothesisClause]:
    patterns, subjects = block.tree.children[:2]
    named = check_each(
        lambda node: (node, *_resolve_subject(checker, node, attributes)),
        get_present_children(subjects),
    )
    layer = checker.get_layer(block.tree)

    def build_pattern_clauses(pattern: SyntaxNode) -> list[HypothesisClause]:
        default = get_present_children(pattern) == ["default"]
        if default and (subjects or len(patterns.children) > 1):
            hint = "for all actions, write `any`"
            raise checker.build_error(
                pattern, "bad-hypothesis", "`default` takes no other action or subject", hint
            )
        found = (
            [(a, GLOBAL) for a in actions.values()]
            if default
            else match_actions(checker, pattern, actions)
        )
        clauses = []
        for node, subject_rank, targets in named or [
            (None, DEFAULT if default else ANY, attributes)
        ]:
            specificity = Specificity(subject_rank, pattern.children[0] not in ("any", "default"))
            clauses.append(clause := HypothesisClause(block, node or pattern, layer, specificity))
            checker.charge_work(pattern, len(found) * len(targets))
            test = node.children[2] if node else None
            for action, scope in found:
                if test is None or type_checks.lower_constant(checker, test, BOOL, scope).low:
                    clause.scopes.update({(action, target): scope for target in targets})
        return clauses

    return [
        clause for found in check_each(build_pattern_clauses, patterns.children) for clause in found
    ]


def _resolve_subject(
    checker: Checker, node: SyntaxNode, attributes: Sequence[Attribute]
) -> tuple[int, Sequence[Attribute | None]]:
    name, attribute, _ = node.children
    if attribute is None and name in ("any", "reward"):
        return (ANY, attributes) if name == "any" else (EXACT, [None])
    owner = schema.resolve_class(checker, name)
    if attribute is None:
        return CLASS, owner.attributes
    return EXACT, [schema.resolve_attribute(checker, owner, attribute)]


def _reject_duplicates(checker: Checker, clauses: Sequence[HypothesisClause]) -> None:
    seen: dict[object, HypothesisClause] = {}
    for clause in clauses:
        first = seen.setdefault(
            (clause.layer, clause.specificity, frozenset(clause.scopes)), clause
        )
        if first.block is not clause.block and clause.scopes:
            checker.record_error(
                checker.build_duplicate_error(clause.node, "this hypothesis", first.node)
            )


def _select_clauses(clauses: Sequence[HypothesisClause]) -> dict[HypothesisKey, HypothesisClause]:
    candidates: dict[HypothesisKey, list[HypothesisClause]] = {}
    for clause in clauses:
        for key in clause.scopes:
            candidates.setdefault(key, []).append(clause)
    best = {group: _select_most_specific(group) for group in set(map(tuple, candidates.values()))}
    return {key: best[tuple(group)] for key, group in candidates.items()}


def _select_most_specific(candidates: Sequence[HypothesisClause]) -> HypothesisClause:
    """Select by highest import layer, then by specificity, then by source order."""
    max_layer = max(clause.layer for clause in candidates)
    candidates = [clause for clause in candidates if clause.layer == max_layer]
    candidates = [
        clause for clause in candidates if clause.specificity.subject != DEFAULT
    ] or candidates
    return next(
        clause
        for clause in candidates
        if not any(other.is_more_specific(clause) for other in candidates)
    )


def _check_overridden_clauses(
    checker: Checker,
    clauses: Sequence[HypothesisClause],
    selected: Mapping[HypothesisKey, HypothesisClause],
) -> None:
    """Record each block that is selected for no key, and check it for errors."""
    seen = {clause.block for clause in selected.values()}
    for clause in clauses:
        if clause.block not in seen:
            checker.unused_hypotheses.append(clause.block.tree)
            for key, scope in list(clause.scopes.items())[:1]:
                with checker.collect_errors():
                    clause.block.build_hypothesis(*key, scope, clause.specificity.subject == EXACT)
