"""Lifts a ground step: evaluates an action's literals and targets under its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from doo.dsl.ir.domain import Attribute, Domain, Effect, Objects
from doo.dsl.ir.expressions import Argument, Expr, reads_state
from doo.dsl.ir.relational import compute_id_ranges
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.learning.lifted.hypothesis_space import LiftedHypothesis, Target
from doo.interpreter.learning.lifted.version_space import SlotChange, Writer
from doo.interpreter.simulation.state import PredicateSet, State

Slot = tuple[Attribute, tuple[int, ...]]  # the declaring attribute, and the objects' ids


class Valuation:
    """The value of each attribute and atom of a state."""

    def __init__(self, domain: Domain, objects: Objects) -> None:
        self.id_ranges = compute_id_ranges(domain.classes, lambda name: len(objects[name]))
        self.values: dict[Slot, int] = {
            (relation.attribute, row[:-1]): row[-1]
            for name, relation in domain.relations.items()
            for row in objects[name]
        }
        for name, cls in domain.classes.items():
            for object_id, row in enumerate(objects[name], self.id_ranges[name].start):
                self.values |= {(a.origin, (object_id,)): row[a.column] for a in cls.attributes}

    def get_value(self, slot: Slot) -> int:
        return self.values.get(slot, slot[0].default or 0)

    def list_differences(self, other: Valuation) -> list[Slot]:
        slots = {slot for slot, _ in self.values.items() ^ other.values.items()}
        return sorted(slots, key=lambda slot: (str(slot[0]), slot[1]))


class StepLifter:
    def __init__(self, compiled_domain: CompiledDomain, hypothesis: LiftedHypothesis) -> None:
        self.hypothesis, self.domain = hypothesis, compiled_domain.domain
        self.precondition_predicates = PredicateSet(
            compiled_domain, [feature.predicate for feature in hypothesis.conditions]
        )
        self._target_predicates = {
            target: PredicateSet(compiled_domain, [f.predicate for f in target.features])
            for target in hypothesis.targets
            if target.features
        }

    def compute_violated_literals(self, state: State, arguments: Sequence[int]) -> int:
        state.set_arguments(arguments)
        (signature,) = state.compute_signatures(None, self.precondition_predicates)
        return self.hypothesis.compute_violated_literals(signature)

    def compute_changes(
        self, state: State, arguments: Sequence[int], before: Valuation, after: Valuation
    ) -> dict[Slot, SlotChange]:
        """The change of each slot that some target denotes. `before` is that of `state`."""
        writers: dict[Slot, list[Writer]] = {}
        for target in self.hypothesis.targets:
            for slot, row, signature in self._iter_slots(
                state, target, arguments, before.id_ranges
            ):
                old = before.get_value(slot)
                values = tuple(_apply_effect(state, effect, row, old) for effect in target.effects)
                writers.setdefault(slot, []).append(Writer((target, signature), values))
        return {
            slot: SlotChange(
                tuple(dict.fromkeys(group)), before.get_value(slot), after.get_value(slot)
            )
            for slot, group in writers.items()
        }

    def _iter_slots(
        self, state: State, target: Target, arguments: Sequence[int], id_ranges: Mapping[str, range]
    ) -> Iterator[tuple[Slot, int, int]]:
        """Each slot, with the row of `me` and the signature. The state's arguments stay bound."""
        attribute, terms, _ = target.location
        predicates = self._target_predicates.get(target)
        # The variables of `action any` follow the parameters of the action that has the most.
        padding = [0] * (target.variables[0].index - len(arguments)) if target.variables else []
        for variable_ids in product(*(id_ranges[v.object_class.name] for v in target.variables)):
            state.set_arguments(bound_ids := (*arguments, *padding, *variable_ids))
            if terms is None:
                owner = attribute.class_name
                signatures = state.compute_signatures(owner, predicates) if predicates else None
                for index, row in enumerate(state.rows[owner]):
                    slot = attribute.origin, (id_ranges[owner][index],)
                    yield slot, row, signatures[index] if signatures else 0
                continue
            ids = tuple(_evaluate_object(state, term, bound_ids) for term in terms)
            relation = self.domain.relations.get(attribute.class_name)
            names = (
                [cls.name for cls in relation.parameters] if relation else [attribute.class_name]
            )
            if all(i in id_ranges[name] for i, name in zip(ids, names, strict=True)):
                signature = state.compute_signatures(None, predicates)[0] if predicates else 0
                yield (attribute.origin, ids), 0, signature


def _evaluate_object(state: State, term: Expr, arguments: Sequence[int]) -> int:
    return arguments[term.index] if isinstance(term, Argument) else state.evaluate_term(term, 0, 0)


def _apply_effect(state: State, effect: Effect | None, row: int, old: int) -> int | None:
    if effect is None:
        return None
    return (
        state.evaluate_term(effect.body, row, old)
        if reads_state(effect.body)
        else effect.apply(old)
    )
