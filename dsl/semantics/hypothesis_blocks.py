"""Lowering of a hypothesis block for one action and attribute."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from doo.dsl.ir.domain import (
    INT,
    Action,
    Attribute,
    Effect,
    EffectType,
    Hypothesis,
    ObjectClass,
    build_reward_effect,
)
from doo.dsl.ir.expressions import Feature
from doo.dsl.semantics import decimals, effects, predicates, schema, type_checks
from doo.dsl.semantics.conditions import BEFORE, Timing, bind_subject, get_after_timing, lower_atom
from doo.dsl.semantics.context import Checker, SyntaxNode, check_each, get_present_children
from doo.dsl.semantics.inference import (
    OPEN_REWARDS,
    HypothesisInference,
    build_effect_type,
    build_reward_type,
)
from doo.dsl.semantics.values import ObjectVariable, Scope
from doo.dsl.support import limits
from doo.dsl.support.messages import format_list
from doo.dsl.syntax.diagnostics import InvalidFileError

T = TypeVar("T")
# In a block that covers several attributes, these codes mean that an entry is not applicable.
CLASS_MISMATCH_CODES = {"wrong-class", "unknown-attribute", "no-me"}
TYPE_MISMATCH_CODES = {"wrong-type", "out-of-range", "limit"}
POSITIVE = INT._replace(low=1)


class HypothesisBlock:
    def __init__(
        self,
        checker: Checker,
        tree: SyntaxNode,
        classes: Mapping[str, ObjectClass],
        inference: HypothesisInference,
    ) -> None:
        self.checker = checker
        self.tree = tree
        self.span = checker.get_span(tree)
        self.classes = classes
        self.inference = inference
        self.lines: dict[str, list[SyntaxNode]] = {}
        for line in tree.children[2:]:
            self.lines.setdefault(line.data, []).append(line)
        self._cache: dict[Hashable, Any] = {}
        subjects = {
            subject.children[0] == "reward" for subject in get_present_children(tree.children[1])
        }
        self.has_mixed_subjects = len(subjects) == 2
        self._check_lines(subjects or {False})

    def _check_lines(self, is_reward: set[bool]) -> None:
        checker = self.checker
        for keyword in ("entries", "lifted"):
            for line in self.lines.get(keyword, [])[1:]:
                raise checker.build_duplicate_error(line, f"`{keyword}`", self.lines[keyword][0])
        for line in self.lines.get("effect_types", []) if False not in is_reward else []:
            hint = "list its values: `rewards -1, 10`"
            raise checker.build_error(line, "bad-hypothesis", "a reward has no effect types", hint)
        for line in self.lines.get("reward_values", []) if True not in is_reward else []:
            hint = "start one with `hypothesis ACTION: reward`"
            raise checker.build_error(
                line, "bad-hypothesis", "this block is not about the reward", hint
            )

    def list_items(self, kind: str) -> list[SyntaxNode]:
        return [item for line in self.lines.get(kind, ()) for item in line.children]

    def build_hypothesis(
        self, action: Action, attribute: Attribute | None, scope: Scope, is_exact: bool
    ) -> Hypothesis:
        is_exact = is_exact and not (self.has_mixed_subjects and attribute is None)
        steps: list[Callable[[], Any]] = [
            lambda: self._resolve_features(action, attribute, scope, is_exact),
            lambda: self._resolve_effect_types(action, attribute, scope, is_exact),
            lambda: self._resolve_max_entries(scope),
        ]
        features, types, max_entries = check_each(lambda step: step(), steps)
        discovers = any(
            self._is_discover_keyword(item, scope)
            for line in self.lines.get("candidates", ())
            for item in line.children[:-1]
        )
        return Hypothesis(
            action, attribute, features, types, max_entries, "declared", self.span, discovers
        )

    def _is_discover_keyword(self, node: SyntaxNode, scope: Scope) -> bool:
        """`discover` is not reserved: a predicate or a value with that name shadows it."""
        return (
            node.data == "name"
            and (token := node.children[0]) == "discover"
            and not self.checker.is_value_name(token, scope)
            and not self.checker.find_declaration(token, "predicate")
        )

    def _resolve_max_entries(self, scope: Scope) -> int | None:
        for node in self.list_items("entries"):
            return type_checks.lower_constant(self.checker, node, POSITIVE, scope).low
        return None

    def _resolve_features(
        self, action: Action, attribute: Attribute | None, scope: Scope, is_exact: bool
    ) -> tuple[Feature, ...]:
        if "candidates" not in self.lines:
            return self.inference.infer_space(action, attribute).features
        owner = attribute.class_name if attribute else None
        key = (owner, is_exact, *scope.names.items())
        return self._memoize(key, lambda: self._resolve_listed_features(owner, scope, is_exact))

    def _resolve_effect_types(
        self, action: Action, attribute: Attribute | None, scope: Scope, is_exact: bool
    ) -> tuple[EffectType, ...]:
        if attribute is None:
            return (self._build_reward_type(scope),)
        key = (attribute.type, is_exact, *scope.names.items())
        written = self._memoize(key, lambda: self._resolve_listed_types(attribute, scope, is_exact))
        inferred = () if written else self.inference.infer_space(action, attribute).effect_types

        def mark_types() -> tuple[EffectType, ...]:
            types = written or [found._replace(conjunctive=frozenset()) for found in inferred]
            return self._mark_conjunctive(
                types, self.list_items("conjunctive"), attribute, scope, is_exact
            )

        return self._memoize((key, *(found.name for found in inferred)), mark_types)

    def _memoize(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = None  # remains None if `compute` raises
            self._cache[key] = compute()
        if self._cache[key] is None:
            raise InvalidFileError([])
        result: T = self._cache[key]
        return result

    def _resolve_listed_features(
        self, owner: str | None, scope: Scope, is_exact: bool
    ) -> tuple[Feature, ...]:
        entries = [
            (item, inner)
            for line in self.lines["candidates"]
            for inner in schema.expand_for_clause(self.checker, line.children[-1], scope)
            for item in line.children[:-1]
            if not self._is_discover_keyword(item, inner)
        ]

        def resolve_entry(entry: tuple[SyntaxNode, Scope]) -> list[Feature]:
            if is_exact:
                return self._resolve_candidates(*entry, owner)
            if (found := self._try_resolve_candidates(*entry, owner)) is not None:
                return found
            key = (entry[0], *entry[1].names.items())
            if self._memoize(key, partial(self._is_applicable_to_any_class, *entry)):
                return []
            # The entry applies to no class, so this call raises its error.
            return self._resolve_candidates(*entry, owner)

        return tuple(dict.fromkeys(chain.from_iterable(check_each(resolve_entry, entries))))

    def _try_resolve_candidates(
        self, node: SyntaxNode, scope: Scope, owner: str | None
    ) -> list[Feature] | None:
        return _ignore_mismatch(
            partial(self._resolve_candidates, node, scope, owner), CLASS_MISMATCH_CODES
        )

    def _is_applicable_to_any_class(self, node: SyntaxNode, scope: Scope) -> bool:
        """The classes in the predicate's signature are tried first."""
        token = node.children[0] if node.data in ("name", "call") else None
        names: Iterable[str] = self.classes
        if token and (declaration := self.checker.find_declaration(token, "predicate")):
            objects = predicates.get_signature(self.checker, declaration, node).objects
            names = chain((owner.name for _, owners in objects for owner in owners), names)
        return any(self._try_resolve_candidates(node, scope, name) is not None for name in names)

    def _resolve_candidates(
        self, node: SyntaxNode, scope: Scope, owner: str | None
    ) -> list[Feature]:
        checker = self.checker
        timing = BEFORE if owner else Timing(self.inference.termination_predicates)
        scope = bind_subject(self.classes[owner], scope) if owner else scope
        while node.data == "after":
            node, timing = node.children[0], get_after_timing(checker, node, timing)
        token = node.children[0] if node.data in ("name", "call") else None
        if node.data == "name" and token in ("all", "none"):
            applicable = self.inference.list_applicable_features(owner) if token == "all" else ()
            return [Feature(f.predicate, f.after or timing.after) for f in applicable]
        if (
            token
            and token not in scope.names
            and (declaration := checker.find_declaration(token, "predicate"))
        ):
            argument_nodes = get_present_children(node.children[1]) if node.data == "call" else []
            objects, first = predicates.resolve_call_arguments(
                checker, node, declaration, argument_nodes, scope, True
            )
            classes = tuple(o.object_class for o in objects if isinstance(o, ObjectVariable))
            if len(classes) == len(objects) <= 1 and all(
                argument.is_constant for argument in first
            ):
                rest = predicates.get_signature(checker, declaration, node).parameters[len(first) :]
                return [
                    Feature(
                        predicates.instantiate_predicate(
                            checker, declaration, classes, (*first, *last), node
                        ),
                        timing.after,
                    )
                    for last in schema.list_argument_tuples(checker, rest)
                ]
        found = lower_atom(checker, node, scope, timing)
        return [found] if isinstance(found, Feature) else []

    def _resolve_listed_types(
        self, attribute: Attribute, scope: Scope, is_exact: bool
    ) -> list[EffectType]:
        checker = self.checker

        def resolve_type(node: SyntaxNode) -> EffectType | None:
            *sets, mark = node.children
            lists = _ignore_mismatch(
                lambda: check_each(
                    lambda item: effects.list_restricted_effects(checker, item, attribute, scope),
                    sets,
                ),
                set() if is_exact else TYPE_MISMATCH_CODES,
            )
            if lists is None:
                return None
            members = [effect for listed in lists for effect in listed]
            if len(members) > limits.EFFECTS:
                raise checker.build_error(
                    node, "limit", f"this has more than {limits.EFFECTS:,} effects"
                )
            name = " or ".join(
                effects.format_effect_set(checker, item, attribute, scope) for item in sets
            )
            found = build_effect_type(name, members, attribute.type)
            marks = [mark] if mark else []
            return self._mark_conjunctive([found], marks, attribute, scope, is_exact)[0]

        return list(
            dict.fromkeys(filter(None, check_each(resolve_type, self.list_items("effect_types"))))
        )

    def _mark_conjunctive(
        self,
        types: Sequence[EffectType],
        marks: Sequence[SyntaxNode],
        attribute: Attribute,
        scope: Scope,
        is_exact: bool,
    ) -> tuple[EffectType, ...]:
        members = [effect for found in types for effect in found.effects]

        def resolve_mark(mark: SyntaxNode) -> list[Effect]:
            found = _ignore_mismatch(
                lambda: self._find_named_effects(mark, members, attribute, scope),
                set() if is_exact else TYPE_MISMATCH_CODES,
            )
            if is_exact and not found:
                hint = f"the effects are {format_list([effect.name for effect in members])}"
                raise self.checker.build_error(
                    mark, "bad-hypothesis", "this names none of the effects", hint
                )
            return found or []

        conjunctive_items = {
            effect for found in check_each(resolve_mark, marks) for effect in found
        }
        return tuple(
            t._replace(conjunctive=t.conjunctive | (conjunctive_items & set(t.effects)))
            for t in types
        )

    def _find_named_effects(
        self, mark: SyntaxNode, members: list[Effect], attribute: Attribute, scope: Scope
    ) -> list[Effect]:
        """The effects that `all`, `Keep`, `Set(3)`, `Set` or a first argument denotes."""
        checker = self.checker
        token = mark.children[0] if mark.data in ("name", "call") else ""
        if mark.data == "name" and token == "all":
            return members
        is_value = checker.is_value_name(token, scope)
        if token and not is_value and (declaration := checker.find_declaration(token, "effect")):
            if mark.data == "name" and get_present_children(declaration.tree.children[1]):
                return [effect for effect in members if effects.get_family_name(effect) == token]
            argument_nodes = get_present_children(mark.children[1]) if mark.data == "call" else []
            body = effects.resolve_effect_call(
                checker, token, argument_nodes, attribute, scope
            ).body
            return [effect for effect in members if effect.body == body]
        value = type_checks.lower_constant(checker, mark, None, scope)
        prefixes = (f"{value})", f"{value},")
        return [effect for effect in members if effect.name.partition("(")[2].startswith(prefixes)]

    def _build_reward_type(self, scope: Scope) -> EffectType:
        checker = self.checker
        amounts = check_each(
            lambda n: decimals.evaluate_decimal(checker, n, scope), self.list_items("reward_values")
        )

        def resolve_mark(mark: SyntaxNode) -> list[int]:
            if mark.data == "name" and mark.children[0] == "all":
                if not amounts:
                    message = "`conjunctive all` needs the list of rewards"
                    raise checker.build_error(
                        mark, "bad-hypothesis", message, "add `rewards -1, 10`"
                    )
                return amounts
            amount = decimals.evaluate_decimal(checker, mark, scope)
            if amounts and amount not in amounts:
                raise checker.build_error(
                    mark, "bad-hypothesis", "this is not among the listed rewards"
                )
            return [amount]

        conjunctive_items = [
            amount
            for found in check_each(resolve_mark, self.list_items("conjunctive"))
            for amount in found
        ]
        found = (
            build_reward_type(amounts)
            if amounts
            else OPEN_REWARDS._replace(effects=build_reward_type(conjunctive_items).effects)
        )
        return found._replace(conjunctive=frozenset(map(build_reward_effect, conjunctive_items)))


def _ignore_mismatch(compute: Callable[[], T], mismatch_codes: set[str]) -> T | None:
    try:
        return compute()
    except InvalidFileError as error:
        errors = [found for found in error.diagnostics if found.code not in mismatch_codes]
        if errors or not error.diagnostics:
            raise InvalidFileError(errors) from None
        return None
