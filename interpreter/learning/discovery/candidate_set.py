"""Compiles the candidates, and computes their signatures in native code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace

from doo.dsl.ir.domain import Action, Attribute, Domain, EffectType, Predicate
from doo.interpreter.compiler.compiled_domain import CompiledDomain, compile_domain
from doo.interpreter.learning.discovery.candidates import (
    ENDINGS,
    Candidate,
    CandidateGenerator,
    LanguageOptions,
    group_action_families,
)
from doo.interpreter.learning.discovery.derived_domain import NameTable, extend_domain
from doo.interpreter.simulation.state import PredicateSet, State

MAX_CANDIDATE_COUNT = 1_000  # for one action family and class; the cheapest are kept
MAX_CACHED_CHUNKS = 100_000
CHUNK_BITS = 48
USUAL_EFFECT_TYPES = ("Rel", "Flip", "Turn")


def iterate_bits(mask: int) -> Iterator[int]:
    """The indices of the set bits, in ascending order."""
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class SignatureEncoder:
    """Permutes valuations into one action's signatures, in memoized chunks."""

    def __init__(self, bits: Mapping[int, int], identity_bit: int) -> None:
        """`bits` has the signature bits for each index of a valuation."""
        self.bits, self.identity_bit = bits, identity_bit
        starts = range(0, max(bits, default=0) + 1, CHUNK_BITS)
        self._chunk_masks = [(1 << CHUNK_BITS) - 1 << start for start in starts]
        self._chunks: dict[int, int] = {}

    def encode_valuation(self, valuation: int) -> int:
        signature, chunks = self.identity_bit, self._chunks
        for mask in self._chunk_masks:
            if (bits := chunks.get(chunk := valuation & mask)) is None:
                if len(chunks) > MAX_CACHED_CHUNKS:
                    chunks.clear()
                bits = chunks[chunk] = sum(self.bits.get(i, 0) for i in iterate_bits(chunk))
            signature |= bits
        return signature

    def decode_mask(self, mask: int) -> int:
        """The bits of a valuation that determine the signature bits in `mask`."""
        return sum(1 << index for index, bits in self.bits.items() if bits & mask)


class CandidateSet:
    """An owner is a class name, or None for the reward.

    A *valuation* has a bit for each distinct ground predicate of an owner, whatever the action.
    A *signature* has a bit for each candidate of an action's family, so that equal signatures
    mean the same situation relative to each action's arguments. Above those, one more bit
    identifies the action within its family.
    """

    def __init__(self, domain: Domain, names: NameTable, options: LanguageOptions) -> None:
        self.domain, self.options = domain, options
        self.families = group_action_families(domain)
        self.candidates: dict[tuple[str, str | None], list[Candidate]] = {}  # cheapest first
        # For each owner, the index of each ground predicate's text. None holds the propositions.
        self._indices: dict[str | None, dict[str, int]] = {name: {} for name in domain.classes}
        self._indices[None] = {ending: index for index, ending in enumerate(ENDINGS)}
        self._generate_candidates(" ".join(map(names.find_unused_name, "os")))
        self._compile_candidates(names)
        self.encoders: dict[tuple[Action, str | None], SignatureEncoder] = {}
        for family in self.families:
            for owner in [*domain.classes, *[None] * options.includes_rewards]:
                candidates = self.get_candidates(family[0], owner)
                for position, action in enumerate(family):
                    bits: dict[int, int] = {}
                    for index, candidate in enumerate(candidates):
                        source = self._get_valuation_index(candidate, position, owner)
                        bits[source] = bits.get(source, 0) | 1 << index
                    identity_bit = (len(family) > 1) << len(candidates) + position
                    self.encoders[action, owner] = SignatureEncoder(bits, identity_bit)

    def _generate_candidates(self, variables: str) -> None:
        for family in self.families:
            generator = CandidateGenerator(self.domain, family, self.options, variables)
            lists: dict[str | None, list[Candidate]] = {
                name: generator.list_effect_candidates(cls)
                for name, cls in self.domain.classes.items()
            }
            if self.options.includes_rewards:
                lists[None] = generator.list_reward_candidates()
            for owner, candidates in lists.items():
                distinct: dict[object, Candidate] = {}
                for each in sorted(candidates, key=lambda candidate: candidate.term.cost):
                    distinct.setdefault((each.term.instances, each.owner, each.after), each)
                kept = list(distinct.values())[:MAX_CANDIDATE_COUNT]
                self.candidates[family[0].family, owner] = kept
                for candidate in kept:
                    indices = self._indices[candidate.owner]
                    for text in candidate.term.instances:
                        indices.setdefault(text, len(indices))

    def _compile_candidates(self, names: NameTable) -> None:
        prefix, keep = names.find_unused_name("Candidate"), names.find_unused_name("Identity")
        owners_by_text: dict[tuple[str, bool], list[str]] = {}
        for owner, indices in self._indices.items():
            for text in indices.keys() - ENDINGS:
                owners_by_text.setdefault((text, bool(owner)), []).extend(filter(None, [owner]))
        texts: dict[str, str] = {}
        lines = [f"effect {keep} on v: any = v"]
        for (text, _), owners in sorted(owners_by_text.items()):
            texts[name := names.find_unused_name(f"{prefix}{len(texts)}")] = text
            subject = f"(me: {' | '.join(owners)})" if owners else ""
            lines.append(f"predicate {name}{subject} = {text}")
        # `keep` fits every attribute, so that no effect type is inferred from the rules.
        effects = ", ".join(dict.fromkeys([*USUAL_EFFECT_TYPES, *names.effect_names, keep]))
        lines.append(f"hypothesis default {{ predicates none; effects {effects} }}")
        derived = extend_domain(self.domain, "\n".join(lines))
        self._predicates: dict[tuple[str | None, str], Predicate] = {
            (each.subjects[0].name if each.subjects else None, texts[each.name]): each
            for each in derived.declared_predicates
            if each.name in texts
        }
        self._predicates |= {(None, "goal"): derived.goal, (None, "terminal"): derived.terminal}
        self.effect_types: dict[Attribute, list[EffectType]] = {
            attribute: [each for each in hypothesis.effect_types if each.name != keep]
            for attribute, hypothesis in zip(self.domain.attributes, derived.hypotheses)  # noqa: B905
        }
        # The state layout depends only on the classes, so the candidates run on `domain`'s states.
        self.compiled_domain = merged = copy(compile_domain(self.domain))
        # Without the rules' predicates, the cached code stays valid while the author edits them.
        compiled = CompiledDomain(replace(derived, actions=(), reward_hypotheses=(), styles=()))
        merged.predicate_addresses = merged.predicate_addresses | compiled.predicate_addresses
        merged.effect_addresses = merged.effect_addresses | compiled.effect_addresses
        self._predicate_sets = {
            owner: PredicateSet(merged, [self._predicates[owner, text] for text in indices])
            for owner, indices in self._indices.items()
        }

    def _get_valuation_index(self, candidate: Candidate, position: int, owner: str | None) -> int:
        """The owner's own predicates come first. For a reward, those are the ones before."""
        index = self._indices[candidate.owner][candidate.term.instances[position]]
        is_own = candidate.owner == owner and not candidate.after
        return index if is_own else index + len(self._indices[owner])

    def get_candidates(self, action: Action, owner: str | None) -> list[Candidate]:
        return self.candidates[action.family, owner]

    def get_predicate(self, candidate: Candidate, position: int) -> Predicate:
        """The instance of `candidate` for the action at `position` in its family."""
        return self._predicates[candidate.owner, candidate.term.instances[position]]

    def evaluate_propositions(self, state: State) -> int:
        return state.compute_signatures(None, self._predicate_sets[None])[0]

    def evaluate_objects(self, state: State, class_name: str, propositions: int) -> list[int]:
        """The valuation of each object of a class."""
        shared = propositions << len(self._indices[class_name])
        own = state.compute_signatures(class_name, self._predicate_sets[class_name])
        return [bits | shared for bits in own]

    def join_propositions(self, before: int, after: int) -> int:
        """The valuation for a reward."""
        return before | after << len(self._indices[None])
