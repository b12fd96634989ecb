"""One effect learner's predictions as rule lines.

A rule's condition holds exactly where the model predicts that effect. Where that is a long list of
signatures, the list gets a name such as `Seen`, and the rule is a short test `and Seen`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from doo.dsl.ir.domain import Attribute, Effect
from doo.dsl.ir.expressions import Feature
from doo.dsl.support import limits
from doo.interpreter.learning.effect_learner import EffectLearner
from doo.interpreter.learning.predictors import PREDICTORS
from doo.interpreter.learning.version_space import Cube
from doo.interpreter.rule_extraction.condition_text import Terms
from doo.interpreter.rule_extraction.covers import (
    Cubes,
    compute_complement,
    find_small_cover,
    intersect_covers,
    is_covered,
)
from doo.interpreter.rule_extraction.known_conditions import (
    Effects,
    Leaves,
    collect_observed_leaves,
    compute_region_cover,
    enumerate_leaves,
    find_agreeing_values,
    require_all_leaves,
)
from doo.interpreter.rule_extraction.value_tests import (
    Intervals,
    build_intervals,
    find_out_of_range_intervals,
    format_agreement_test,
    get_signature_constraints,
)

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model

MAX_TERM_COUNT = 4  # in a condition that is still easy to read
MAX_LITERAL_COUNT = 20_000  # in all the cubes of one set of signatures
UNKNOWN = ""  # in place of an effect
OUT_OF_RANGE = "out of range"  # likewise: unknown, although a later rule matches
NO_RULE = "no rule applies"


class RuleLine(NamedTuple):
    targets: str
    effects: str
    terms: Terms


class SeenPredicate(NamedTuple):
    owner: str  # the class of its `me`, if it needs one
    terms: Terms
    is_negated: bool  # whether it is the negation of `terms`


class AmbiguousEffect(NamedTuple):
    """Signatures that are known for some old values only."""

    effect: Effect
    values: Intervals | None  # None if there are too many candidates to enumerate
    agreement_test: str  # a test for those values
    disagreement_test: str


class RuleLineBuilder:
    def __init__(self, model: Model, is_executable: bool = False) -> None:
        """With `is_executable`, raise rather than omit a change that the model predicts."""
        self.model, self.is_executable = model, is_executable
        self.predictor = PREDICTORS[model.predictor]
        self.names: dict[SeenPredicate, str] = {}
        used_names = set(re.findall(r"\bSeen\d*", "\n".join(model.domain.sources.values())))
        numbered = (f"Seen{number if number > 1 else ''}" for number in count(1))
        self._free_names = (name for name in numbered if name not in used_names)
        self._observed_signatures: dict[tuple[Feature, ...], set[int]] = {}
        for learner in model.effect_learners + model.reward_learners:
            observed = self._observed_signatures.setdefault(learner.hypothesis.features, set())
            observed.update(observation.signature for observation in learner.observations)

    def build_lines(self, learner: EffectLearner) -> list[RuleLine]:
        features, must_be_exact = (
            learner.hypothesis.features,
            self.is_executable and learner.may_change,
        )
        if must_be_exact:
            leaves: Leaves | None = require_all_leaves(learner, self.predictor)
        else:
            max_leaves = (
                limits.WRITTEN_LEAVES if self.is_executable else _get_max_cube_count(learner)
            )
            leaves = enumerate_leaves(learner, self.predictor, max_leaves)
        available_leaves = collect_observed_leaves(learner) if leaves is None else leaves
        ambiguous = {
            e: _build_ambiguous_effect(learner, e, self.is_executable)
            for e in available_leaves
            if len(e) > 1
        }
        available_leaves = _filter_feasible_leaves(learner, available_leaves, ambiguous)
        ambiguous = {
            effects: ambiguous[effects] for effects in available_leaves if len(effects) > 1
        }
        cases = (
            None if leaves is None else _build_inline_cases(learner, available_leaves, ambiguous)
        )
        if leaves is None and _get_after_mask(features):
            cases = {
                e[0].name: format_terms(features, cubes) for e, cubes in available_leaves.items()
            }
            cases[UNKNOWN] = ((NO_RULE,),)
        elif cases is None:
            cases = self._build_cases_with_seen_predicate(
                learner, available_leaves, ambiguous, leaves is not None
            )
        if must_be_exact:
            cases[OUT_OF_RANGE] = _find_out_of_range_terms(
                learner, available_leaves, ambiguous, cases
            )
        target = str(learner.hypothesis.attribute or "reward")
        return [RuleLine(target, effect, terms) for effect, terms in cases.items() if terms]

    def _build_cases_with_seen_predicate(
        self,
        learner: EffectLearner,
        leaves: Leaves,
        ambiguous: dict[Effects, AmbiguousEffect],
        is_complete: bool,
    ) -> dict[str, Terms]:
        features, cases = learner.hypothesis.features, dict[str, Terms]()
        conjunctive = self._find_conjunctive_conditions(learner, leaves, is_complete)
        disjunctive = {
            e[0]: cubes for e, cubes in leaves.items() if len(e) == 1 and e[0] not in conjunctive
        }
        seen = self._collect_seen_cubes(
            learner, leaves, [cube for cubes in disjunctive.values() for cube in cubes]
        )
        terms = format_terms(features, seen)
        for effects, (effect, _, agreement_test, _) in ambiguous.items():
            disjunctive[effect] = disjunctive.get(effect, ()) + leaves[effects]
            terms += _append_test(
                format_terms(features, _minimize_cover(learner, leaves[effects])), agreement_test
            )
        unseen = None if ambiguous else _compute_feasible_complement(learner, seen)
        others = format_terms(features, find_small_cover(unseen, seen)) if unseen else None
        name = self._get_predicate_name(learner, terms, others) if terms and all(terms) else ""

        for effect, cube in conjunctive.items():
            cases[effect.name] = format_terms(features, [cube])
        if all(terms):
            cases[UNKNOWN] = ((f"not {name}",) * bool(name) + (NO_RULE,) * bool(conjunctive),)
        # A predicate cannot test the next state, so some of `seen` may be unknown for a reward.
        unknown_cubes = (
            intersect_covers(leaves.get((), ()), seen) if _get_after_mask(features) else ()
        )
        conjunctive_cubes = intersect_covers(list(conjunctive.values()), seen)
        parts = dict[Effect | None, Cubes]([*disjunctive.items(), (None, unknown_cubes)])
        for part, cubes in parts.items():
            if cubes and not (part and part.is_identity):
                other_cubes = [cube for other in parts if other != part for cube in parts[other]]
                part_terms = format_terms(
                    features, find_small_cover(cubes, (*other_cubes, *conjunctive_cubes))
                )
                label = part.name if part else UNKNOWN
                cases[label] = cases.get(label, ()) + _append_test(
                    part_terms, name * bool(part or conjunctive)
                )
        return cases

    def _find_conjunctive_conditions(
        self, learner: EffectLearner, leaves: Leaves, is_complete: bool
    ) -> dict[Effect, Cube]:
        """The non-identity effects whose condition is a single cube, which may generalize."""
        regions = {
            effects[0]: compute_region_cover(leaves, effects) if is_complete else cubes
            for effects, cubes in leaves.items()
            if len(effects) == 1
            and not effects[0].is_identity
            and learner.consistent_spaces[0].cubes
        }
        return {effect: cubes[0] for effect, cubes in regions.items() if len(cubes) == 1}

    def _collect_seen_cubes(
        self, learner: EffectLearner, leaves: Leaves, required_cubes: Sequence[Cube]
    ) -> Cubes:
        """`required_cubes`, plus known signatures observed by learners with the same features."""
        features = learner.hypothesis.features
        full_mask = (1 << len(features)) - 1
        known = [cube for effects, cubes in leaves.items() if len(effects) == 1 for cube in cubes]
        points = {cube for cube in known if cube[0] == full_mask}
        partial_cubes = [cube for cube in known if cube[0] != full_mask]
        observed = {(full_mask, signature) for signature in self._observed_signatures[features]}
        shared = sorted(
            cube for cube in observed if cube in points or is_covered(cube, partial_cubes)
        )
        additional = [
            cube for cube in required_cubes if cube not in observed and not is_covered(cube, shared)
        ]
        before_mask = ~_get_after_mask(features)
        return _minimize_cover(
            learner,
            tuple(
                sorted(
                    {(mask & before_mask, bits & before_mask) for mask, bits in shared + additional}
                )
            ),
        )

    def _get_predicate_name(
        self, learner: EffectLearner, terms: Terms, others: Terms | None
    ) -> str:
        """Name a predicate for `terms`, defined as the negation of `others` if that is shorter."""
        is_negated = others is not None and sum(map(len, others)) < sum(map(len, terms))
        terms = others if others and is_negated else terms
        attribute, features = learner.hypothesis.attribute, learner.hypothesis.features
        propositions = {feature.name for feature in features if not feature.predicate.subjects}
        has_subject = any(
            test.removeprefix("not ") not in propositions for t in terms for test in t
        )
        key = SeenPredicate(
            attribute.class_name if attribute and has_subject else "", terms, is_negated
        )
        if key not in self.names:
            self.names[key] = next(self._free_names)
        return self.names[key]


def format_terms(features: Sequence[Feature], cubes: Iterable[Cube]) -> Terms:
    return tuple(
        tuple(
            feature.name if bits >> index & 1 else _negate_test(feature.name)
            for index, feature in enumerate(features)
            if mask >> index & 1
        )
        for mask, bits in cubes
    )


def _negate_test(test: str) -> str:
    if match := re.fullmatch(r"(me\.\w+) ([=!])= (-?\w+)", test):
        return f"{match[1]} {'!=' if match[2] == '=' else '=='} {match[3]}"
    return f"not {test}"


def _build_inline_cases(
    learner: EffectLearner, leaves: Leaves, ambiguous: dict[Effects, AmbiguousEffect]
) -> dict[str, Terms] | None:
    """The condition of each effect and of UNKNOWN. None if a partial model needs too many terms."""
    cases: dict[str, Terms] = {}
    for label, terms in _iter_effect_conditions(learner, leaves, ambiguous):
        cases[label] = cases.get(label, ()) + terms
        if len(cases[label]) > MAX_TERM_COUNT and (ambiguous or () in leaves):
            return None
    return cases


def _iter_effect_conditions(
    learner: EffectLearner, leaves: Leaves, ambiguous: dict[Effects, AmbiguousEffect]
) -> Iterator[tuple[str, Terms]]:
    features = learner.hypothesis.features
    for effects in sorted(leaves, key=bool):  # the unknown is likeliest to be too long
        if len(effects) == 1 and effects[0].is_identity:
            continue
        terms = format_terms(features, compute_region_cover(leaves, effects))
        if effects in ambiguous:
            effect, _, agreement_test, disagreement_test = ambiguous[effects]
            yield UNKNOWN, _append_test(terms, disagreement_test)
            if not effect.is_identity:
                yield effect.name, _append_test(terms, agreement_test)
        else:
            yield effects[0].name if effects else UNKNOWN, terms


def _filter_feasible_leaves(
    learner: EffectLearner, leaves: Leaves, ambiguous: dict[Effects, AmbiguousEffect]
) -> Leaves:
    """Remove infeasible cubes, and resolve ambiguous effects where a cube implies the value."""
    constraints = get_signature_constraints(learner.hypothesis.features)
    attribute = learner.hypothesis.attribute
    result: dict[Effects, list[Cube]] = {}
    for effects, cubes in leaves.items():
        for cube in constraints.filter_feasible_cubes(cubes):
            label = effects
            if effects in ambiguous:
                effect, values, _, _ = ambiguous[effects]
                agree: bool | None = None if attribute else False
                if attribute and values is not None:
                    agree = constraints.check_value_membership(cube, attribute, values)
                label = {True: (effect,), False: (), None: effects}[agree]
            result.setdefault(label, []).append(cube)
    return {effects: tuple(cubes) for effects, cubes in result.items()}


def _find_out_of_range_terms(
    learner: EffectLearner,
    leaves: Leaves,
    ambiguous: dict[Effects, AmbiguousEffect],
    cases: dict[str, Terms],
) -> Terms:
    """Where a rule would leave the attribute's range. The model does not know such a step."""
    if (attribute := learner.hypothesis.attribute) is None:
        return ()
    constraints, result = get_signature_constraints(learner.hypothesis.features), dict[str, Terms]()
    for effects, cubes in leaves.items():
        if effects:
            effect = ambiguous[effects].effect if effects in ambiguous else effects[0]
            intervals = find_out_of_range_intervals(effect, attribute.type)
            if effects in ambiguous and (agreeing := ambiguous[effects].values) is not None:
                intervals = _intersect_intervals(intervals, agreeing)
            if any(
                constraints.check_value_membership(c, attribute, intervals) is not False
                for c in cubes
            ):
                all_intervals = find_out_of_range_intervals(effect, attribute.type)
                test, _ = _format_value_tests(attribute, all_intervals)
                result[effect.name] = _append_test(cases.get(effect.name, ()), test)
    return tuple(term for terms in result.values() for term in terms)


def _intersect_intervals(left: Intervals, right: Intervals) -> Intervals:
    overlaps = ((max(a, c), min(b, d)) for a, b in left for c, d in right)
    return tuple((first, last) for first, last in overlaps if first <= last)


def _build_ambiguous_effect(
    learner: EffectLearner, effects: Effects, is_executable: bool
) -> AmbiguousEffect:
    effect = next((effect for effect in effects if effect.is_identity), effects[0])
    agreeing, attribute = find_agreeing_values(learner, effects), learner.hypothesis.attribute
    if agreeing is None and attribute and is_executable:
        test = format_agreement_test(effects, f"me.{attribute.name}")
        return AmbiguousEffect(effect, None, test, f"not {test}")
    values = build_intervals(agreeing or [])
    agreement_test, disagreement_test = (
        _format_value_tests(attribute, values) if attribute and values else ("", "")
    )
    return AmbiguousEffect(effect, values, agreement_test, disagreement_test)


def _format_value_tests(attribute: Attribute, intervals: Intervals) -> tuple[str, str]:
    """The test that `attribute` is in `intervals`, and its negation."""
    subject, format_value = f"me.{attribute.name}", attribute.type.format_value
    if attribute.type.kind == "bool" and intervals != ((0, 1),):
        return (subject, f"not {subject}") if intervals[0][0] else (f"not {subject}", subject)
    if attribute.type.kind != "int":
        intervals = tuple((v, v) for first, last in intervals for v in range(first, last + 1))
    if len(intervals) == 1 and (value := intervals[0][0]) == intervals[0][1]:
        return f"{subject} == {format_value(value)}", f"{subject} != {format_value(value)}"
    test = " or ".join(
        f"{subject} == {format_value(first)}"
        if first == last
        else f"{first} <= {subject} <= {last}"
        for first, last in intervals
    )
    return f"({test})", f"not ({test})"


def _append_test(terms: Terms, test: str) -> Terms:
    return tuple((*term, test) for term in terms) if test else terms


def _minimize_cover(learner: EffectLearner, cubes: Cubes) -> Cubes:
    """An equivalent cover with fewer cubes, or `cubes` if the complement is too large."""
    other_cubes = _compute_feasible_complement(learner, cubes)
    return cubes if other_cubes is None else find_small_cover(cubes, other_cubes)


def _compute_feasible_complement(learner: EffectLearner, cubes: Cubes) -> Cubes | None:
    other_cubes = compute_complement(cubes, _get_max_cube_count(learner))
    return other_cubes and get_signature_constraints(
        learner.hypothesis.features
    ).filter_feasible_cubes(other_cubes)


def _get_max_cube_count(learner: EffectLearner) -> int:
    """The cube limit for minimization, derived from MAX_LITERAL_COUNT."""
    return MAX_LITERAL_COUNT // max(1, len(learner.hypothesis.features))


def _get_after_mask(features: Sequence[Feature]) -> int:
    return sum(feature.after << index for index, feature in enumerate(features))
