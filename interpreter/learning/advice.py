"""Finds a change to a refuted hypothesis under which its observations are consistent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Attribute, EffectType, Hypothesis
from doo.dsl.ir.expressions import Feature
from doo.dsl.support.arguments import format_parameter, is_command_line
from doo.interpreter.learning.version_space import is_consistent

if TYPE_CHECKING:
    from doo.interpreter.learning.effect_learner import Observation, RefutedError

MAX_LISTED_PREDICATES = 16  # above this, a predicate's name stands for all its instances
MAX_LISTED_VALUES = 4  # above this, `Set` takes a range
# For each predicate that the hypothesis omits, its value at each observation, where recorded.
FeatureValues = Mapping[Feature, Mapping["Observation", bool]]


def build_advice(
    error: RefutedError,
    omitted_features: FeatureValues,
    propose_predicates: Callable[[], list[str]] = list,
) -> list[str]:
    """Lines that name the cause and the change to make. Smaller changes are tried first.

    `propose_predicates` returns the advice to declare new predicates, if it finds any.
    """
    hypothesis, observations = error.hypothesis, error.observations
    if features := _find_missing_features(error, omitted_features):
        return format_omission_advice(hypothesis, features)
    if cause := _find_wrong_restriction(hypothesis, observations):
        return format_block_advice(cause, hypothesis)
    lines = _build_effect_advice(hypothesis, observations)
    if proposal := propose_predicates():
        return proposal + ([f"or else {lines[0]}", *lines[1:]] if lines else [])
    if len(error.conflict) > 1 and len({each.signature for each in error.conflict}) == 1:
        listing = " and list it in the hypothesis" * (hypothesis.origin != "fallback")
        lines.append(
            f"{'or else ' * bool(lines)}a predicate is missing:"
            f" declare one that tells these steps apart{listing}"
        )
    return lines or [f"declare an effect type that makes these changes to {hypothesis.attribute}"]


def format_omission_advice(hypothesis: Hypothesis, features: Sequence[Feature]) -> list[str]:
    """A block that adds `features`, which the file already has, to `hypothesis`."""
    names = [feature.name for feature in features]
    return format_block_advice(f"the hypothesis omits {', '.join(names)}", hypothesis, "", names)


def build_hidden_state_advice(is_reward: bool, is_certain: bool) -> list[str]:
    """For an outcome that the objects may not determine."""
    subject = "reward" if is_reward else "effect"
    cause = f"the {subject} is random, or depends on something that the objects omit"
    lines = [f"{'' if is_certain else 'or else '}{cause}, such as the step count:"]
    lines.append("  add that to the objects, with a predicate that tests it")
    if is_reward:
        lines.append(
            f"  or pass {format_learn_rewards(False)} to learn the effects only;"
            " plans then use the file's rewards, or -1 a step"
        )
    return lines


def format_learn_rewards(value: bool) -> str:
    parameter = format_parameter("learn_rewards")
    if is_command_line():
        return parameter if value else parameter.replace("--", "--no-", 1)
    return f"{parameter}{value}"


def format_block_advice(
    cause: str, hypothesis: Hypothesis, effects: str = "", added_names: Sequence[str] = ()
) -> list[str]:
    """A block for this pair alone, which overrides wider blocks. It sets no restriction."""
    types = hypothesis.effect_types
    # Inferred types need no line, and an open one cannot be written.
    if not effects and hypothesis.origin == "declared" and not any(t.is_open for t in types):
        effects = ", ".join(t.name for t in types)
    lines = [f"effects {effects}"] if effects and hypothesis.attribute else []
    if added_names or hypothesis.origin == "declared" or not lines:
        lines.insert(0, f"predicates {format_features(hypothesis.features, added_names)}")
    replacing = ", replacing any block for this pair alone" * (hypothesis.origin == "declared")
    return [f"{cause}; add this{replacing}:", f"  hypothesis {hypothesis} {{ {'; '.join(lines)} }}"]


def format_features(features: Sequence[Feature], added_names: Sequence[str] = ()) -> str:
    names = [feature.name for feature in features]
    if len(names) > MAX_LISTED_PREDICATES:
        names = [_get_family_name(name) for name in names]
    return ", ".join(dict.fromkeys([*names, *added_names])) or "none"


def _get_family_name(name: str) -> str:
    family = name.partition("(")[0]
    is_instance = family.isidentifier() and name.endswith(")") and " " not in name.replace(", ", "")
    return family if is_instance else name


def remove_restrictions(hypothesis: Hypothesis) -> Hypothesis:
    """Without `entries`, `conjunctive` and `rewards`."""
    is_reward = hypothesis.attribute is None
    types = (
        t._replace(conjunctive=frozenset(), is_open=t.is_open or is_reward)
        for t in hypothesis.effect_types
    )
    return replace(hypothesis, effect_types=tuple(types), max_entries=None)


def _find_wrong_restriction(hypothesis: Hypothesis, observations: Sequence[Observation]) -> str:
    if not is_consistent(remove_restrictions(hypothesis), observations):
        return ""
    if is_consistent(replace(hypothesis, max_entries=None), observations):
        return f"`entries {hypothesis.max_entries}` is too low"
    if not hypothesis.attribute and not is_consistent(hypothesis, observations[-1:]):
        return "the reward is not among the listed values"
    return "an effect that is marked conjunctive has more than one cause"


def _find_missing_features(error: RefutedError, omitted: FeatureValues) -> list[Feature]:
    """A minimal set of omitted predicates that separates the observations, or an empty list."""
    relaxed = remove_restrictions(error.hypothesis)
    known = [each for each in error.observations if all(each in v for v in omitted.values())]
    if not set(error.conflict) <= set(known) or is_consistent(relaxed, known):
        return []

    def is_sufficient(features: Sequence[Feature]) -> bool:
        def extend_signature(observation: Observation) -> Observation:
            bits = sum(
                omitted[feature][observation] << index for index, feature in enumerate(features)
            )
            return observation._replace(
                signature=observation.signature | bits << len(relaxed.features)
            )

        extended = replace(relaxed, features=(*relaxed.features, *features))
        return is_consistent(extended, [extend_signature(observation) for observation in known])

    features = [feature for feature, values in omitted.items() if len(set(values.values())) > 1]
    if not is_sufficient(features):
        return []
    for feature in features[::-1]:
        if is_sufficient(remaining := [other for other in features if other != feature]):
            features = remaining
    return features


def _build_effect_advice(hypothesis: Hypothesis, observations: Sequence[Observation]) -> list[str]:
    """Extend an effect type with constant assignments, or else with constant increments."""
    if not (attribute := hypothesis.attribute):
        return []
    changes: dict[int, list[tuple[int, int]]] = {}
    for observation in observations:
        changes.setdefault(observation.signature, []).append((observation.old, observation.new))
    unexplained = {
        effect_type: _find_unexplained(effect_type, list(changes.values()))
        for effect_type in hypothesis.effect_types
        if not effect_type.is_open
    }
    cause = "an effect is missing"
    for effect_type, groups in unexplained.items():
        values, increments = set(), set()
        for group in groups:
            targets, deltas = {new for _, new in group}, {new - old for old, new in group}
            if len(targets) == 1:
                values |= targets
            elif len(deltas) == 1 and attribute.type.kind != "bool":
                increments |= deltas
            elif attribute.type.kind == "bool" and all(old != new for old, new in group):
                increments.add(1)
            else:
                break
        else:
            names = [effect_type.name, *_format_assignments(attribute, sorted(values))]
            declarations = []
            if increments and attribute.type.kind == "bool":
                names.append("Flip")
            elif increments:
                name = f"Add{attribute.class_name}{attribute.name.title()}"
                bounds = f"{min(increments)}..{max(increments)}"
                name += bounds.replace("-", "Minus").replace("..", "To")
                kind = attribute.type.kind
                declarations = [f"  effect {name}(i in {bounds}) on v: {kind} = v + i"]
                names.append(name)
            return format_block_advice(cause, hypothesis, " or ".join(names)) + declarations
    return []


def _find_unexplained(
    effect_type: EffectType, groups: Sequence[list[tuple[int, int]]]
) -> list[list[tuple[int, int]]]:
    """The groups of (old, new) values that no single effect of the type explains."""
    return [
        group
        for group in groups
        if not any(all(e.apply(old) == new for old, new in group) for e in effect_type.effects)
    ]


def _format_assignments(attribute: Attribute, values: Sequence[int]) -> list[str]:
    if len(values) <= MAX_LISTED_VALUES:
        return [f"Set({attribute.type.format_value(value)})" for value in values]
    return [f"Set({values[0]}..{values[-1]})" if attribute.type.kind == "int" else "Set"]
