"""Turns the tables into an ordinary model, over a domain with the selected predicates declared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from doo.dsl.ir.domain import KEEP, Action, Attribute, Effect, Hypothesis, ValueType
from doo.interpreter.learning.discovery.candidate_set import iterate_bits
from doo.interpreter.learning.discovery.candidates import (
    ENDINGS,
    Candidate,
    format_arguments,
    format_call,
)
from doo.interpreter.learning.discovery.derived_domain import NameTable, extend_domain
from doo.interpreter.learning.discovery.record import DiscoveryRecord, RecordedTransition
from doo.interpreter.learning.discovery.tables import EffectTable, Origin
from doo.interpreter.learning.discovery.theory import Theory
from doo.interpreter.learning.effect_learner import EffectLearner, Observation
from doo.interpreter.learning.model import Model

MAX_UNLISTED_SET_SIZE = 32  # for a type with more values, `Set` lists those observed
BUILTIN_EFFECTS = {
    "Set": "(c: any) on v: any = c",
    "Keep": " on v: any = v",
    "Add": "(i: int) on v: int = v + i",
}


class ModelBuilder:
    def __init__(self, theory: Theory, names: NameTable) -> None:
        self.theory, self.names, self.domain = theory, names, theory.candidate_set.domain
        self.tables = [t for f in theory.family_tables for g in f.groups for t in g.tables]
        # By parameter list and body, each generated predicate's name and classes.
        self._predicates: dict[tuple[bool, tuple[str, ...], str], tuple[str, list[str]]] = {}
        self._effect_declarations: dict[str, None] = {}

    def build_model(self, predictor: str) -> Model:
        text = self._format_text()
        derived = extend_domain(self.domain, text)
        model = Model(derived, predictor, self.theory.candidate_set.options.includes_rewards)
        model.discovery = DiscoveryRecord(text, tuple(self._list_transitions()))
        model.version = 1
        return model.replace_learners(self._create_learner)

    def _format_text(self) -> str:
        blocks = [self._format_block(table) for table in self.tables]
        static_attributes: dict[str, list[str]] = {}
        for attribute in self.domain.attributes if self.domain.actions else ():
            effect_type = next(iter(self.theory.candidate_set.effect_types[attribute]), None)
            keep = not effect_type or not any(e.is_identity for e in effect_type.effects)
            parts = [effect_type.name] if effect_type else []
            effects = " or ".join(parts + ([self._declare_effect("Keep")] if keep else []))
            static_attributes.setdefault(effects, []).append(str(attribute))
        blocks += [
            f"hypothesis any: {', '.join(attributes)} {{ predicates none; effects {effects} }}"
            for effects, attributes in static_attributes.items()
        ]
        if not self.theory.candidate_set.options.includes_rewards and any(
            hypothesis.discovers_predicates for hypothesis in self.domain.reward_hypotheses
        ):
            blocks.append("hypothesis any: reward { predicates all }")
        declarations = list(self._effect_declarations)
        for (_, parameters, body), (name, owners) in self._predicates.items():
            subject = [f"me: {' | '.join(owners)}"] if owners else []
            declarations.append(f"predicate {format_call(name, [*subject, *parameters])} = {body}")
        return "\n\n".join(filter(None, map("\n".join, [declarations, blocks]))) + "\n"

    def _format_block(self, table: EffectTable) -> str:
        action = table.actions[0]
        is_shared = len(table.actions) > 1
        pattern = action.name
        if is_shared:
            pattern = format_call(action.family, format_parameters(action).values())
        bindings = {} if is_shared else format_arguments(action)
        calls = [self._format_feature(c, action, bindings) for c in _list_selected(table)]
        lines = [f"predicates {', '.join(calls) or 'none'}"]
        if table.attributes:
            lines.append(f"effects {self._format_effects(table)}")
        subjects = ", ".join(map(str, table.attributes)) or "reward"
        return f"hypothesis {pattern}: {subjects} {{ {'; '.join(lines)} }}"

    def _format_feature(
        self, candidate: Candidate, action: Action, bindings: dict[str, str]
    ) -> str:
        """A call of `candidate`, which is declared if it is new."""
        term, owner, after = candidate
        name = term.name
        if not term.is_declared:
            parameters = tuple(map(format_parameters(action).__getitem__, term.arguments))
            used_names = frozenset(name for name, _ in self._predicates.values())
            name, owners = self._predicates.setdefault(
                (owner is None, parameters, term.text),
                (self.names.find_unused_name(name, used_names), []),
            )
            if owner and owner not in owners:
                owners.append(owner)
        call = format_call(name, (bindings.get(each, each) for each in term.arguments))
        return f"after {call}" if after and name not in ENDINGS else call

    def _format_effects(self, table: EffectTable) -> str:
        kind, value_type = table.space.kind, table.attributes[0].type
        listed = kind.effect_type.effects if kind.effect_type else ()
        parts = [kind.effect_type.name] if kind.effect_type else []
        is_small = value_type.high - value_type.low < MAX_UNLISTED_SET_SIZE
        for cell in table.cells:
            for action in table.actions:
                for effect in table.get_effects(cell, action):
                    if effect not in listed and not effect.is_identity:
                        family, _, arguments = effect.name.partition("(")
                        is_whole = family == "Set" and is_small and not listed
                        parts.append(
                            self._declare_effect(family) + f"({arguments}" * (not is_whole)
                        )
        if not any(effect.is_identity for effect in listed):
            parts.append(self._declare_effect("Keep"))
        return " or ".join(dict.fromkeys(parts))

    def _declare_effect(self, family: str) -> str:
        """The name of a built-in family, which is declared again if the domain redefines it."""
        name = self.names.find_unused_name(family)
        if name != family or family == "Add":
            self._effect_declarations[f"effect {name}{BUILTIN_EFFECTS[family]}"] = None
        return name

    def _create_learner(self, hypothesis: Hypothesis) -> EffectLearner:
        learner, action = EffectLearner(hypothesis), self.domain.actions[hypothesis.action.index]
        attribute = None
        if hypothesis.attribute:
            cls = self.domain.classes[hypothesis.attribute.class_name]
            attribute = cls.by_name[hypothesis.attribute.name]
        for signature, effect, old, origin in self._list_entries(hypothesis, action, attribute):
            transition = self.theory.buffer.transitions[origin.transition_index]
            source = f"generalized from {transition.source}"
            # Effects of a union can agree on one value, so further values identify `effect`.
            for value in _list_sample_values(attribute.type, effect, old) if attribute else [0]:
                if learner.consistent_spaces[0].get_effect(signature) is None:
                    observation = Observation(signature, value, effect.apply(value), source)
                    learner.add_observation(observation)
        return learner

    def _list_entries(
        self, hypothesis: Hypothesis, action: Action, attribute: Attribute | None
    ) -> Iterator[tuple[int, Effect, int, Origin]]:
        """For each observed cell: its signature, its effect, an old value and a source."""
        for table in self.theory.iterate_tables(action):
            if attribute in table.attributes or not (attribute or table.attributes):
                column = table.attributes.index(attribute) if attribute else 0
                yield from self._list_table_entries(hypothesis, action, table, column)
                return
        assert attribute
        for tables in self.theory.tables_by_action[action]:
            if tables.owner == attribute.class_name and (origin := tables.first_origin):
                state = self.theory.buffer.transitions[origin.transition_index].before
                yield 0, KEEP, state.get_column(attribute)[0], origin

    def _list_table_entries(
        self, hypothesis: Hypothesis, action: Action, table: EffectTable, column: int
    ) -> Iterator[tuple[int, Effect, int, Origin]]:
        bit_by_name = {feature.name: 1 << i for i, feature in enumerate(hypothesis.features)}
        bits = {
            index: bit_by_name[self._format_feature(candidate, action, format_arguments(action))]
            for index, candidate in zip(
                iterate_bits(table.mask), _list_selected(table), strict=True
            )
        }
        examples = {change.signature & table.mask: change for change in reversed(table.changes)}
        for cell, change in reversed(examples.items()):
            true_bits = {bits[index] for index in iterate_bits(cell)}
            # Two candidates can be one predicate for this action, which then has only one value.
            if true_bits.isdisjoint(bits[index] for index in iterate_bits(table.mask & ~cell)):
                effect = table.get_effects(cell, action)[column]
                yield sum(true_bits), effect, change.old[column], table.changes[change]

    def _list_transitions(self) -> Iterator[RecordedTransition]:
        origins = [tables.first_origin for tables in self.theory.family_tables]
        for tables in self.theory.family_tables:
            for group in tables.groups:
                for table in dict.fromkeys([group.shared_table, *group.tables]):
                    origins += table.list_essential_origins()
        for index in sorted({origin.transition_index for origin in origins if origin}):
            before, action, after, amount, source = self.theory.buffer.transitions[index]
            yield RecordedTransition(
                before.get_objects(), action.index, after.get_objects(), amount, source
            )


def _list_selected(table: EffectTable) -> list[Candidate]:
    return [table.candidates[index] for index in iterate_bits(table.mask)]


def format_parameters(action: Action) -> dict[str, str]:
    """The declaration of each parameter, by its name."""
    return {
        name: f"{name} in {value_type.low}..{value_type.high}"
        if value_type.kind == "int"
        else f"{name}: {value_type.name}"
        for name, value_type, _ in action.arguments
    }


def _list_sample_values(value_type: ValueType, effect: Effect, old: int) -> Sequence[int]:
    """Values near `old` that `effect` keeps within the type."""
    values = range(value_type.low, value_type.high + 1)
    nearby = [old + sign * distance for distance in range(8) for sign in (1, -1)]
    nearby += [value_type.low, value_type.high]
    return [v for v in dict.fromkeys(nearby) if v in values and effect.apply(v) in values]
