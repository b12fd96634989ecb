"""Proposes candidate predicates that repair a refuted hypothesis of the strict learner."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from doo.dsl.ir.domain import Action, Hypothesis
from doo.interpreter.learning.advice import format_block_advice, remove_restrictions
from doo.interpreter.learning.discovery.candidate_set import CandidateSet, iterate_bits
from doo.interpreter.learning.discovery.candidates import (
    ENDINGS,
    Candidate,
    LanguageOptions,
    format_arguments,
    format_call,
)
from doo.interpreter.learning.discovery.derived_domain import NameTable
from doo.interpreter.learning.discovery.model_builder import format_parameters
from doo.interpreter.learning.discovery.selection import ConflictSelector
from doo.interpreter.learning.discovery.tables import PREDICATE_WEIGHT
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.version_space import build_version_spaces
from doo.interpreter.simulation.state import State

MAX_PROPOSAL_WEIGHT = 4 * PREDICATE_WEIGHT  # about three predicates
Transition = tuple[State, Action, State, int | None]
# A signature with the hypothesis's features first and then the candidates, an old and a new value.
Change = tuple[int, int, int]


def propose_predicates(
    model: Model, hypothesis: Hypothesis, transitions: Iterable[Transition]
) -> list[str]:
    """Advice to add the simplest candidates with which `transitions` fit, or an empty list."""
    names, feature_count = NameTable(model.domain), len(hypothesis.features)
    owner = hypothesis.attribute.class_name if hypothesis.attribute else None
    candidate_set = CandidateSet(model.domain, names, LanguageOptions(owner is None))
    candidates = candidate_set.get_candidates(hypothesis.action, owner)
    changes = [
        change
        for transition in transitions
        if transition[1] is hypothesis.action
        for change in _extract_changes(model, hypothesis, candidate_set, transition)
    ]
    weights = [1] * feature_count + [PREDICATE_WEIGHT + each.term.cost for each in candidates]
    selections = []
    for space in build_version_spaces(remove_restrictions(hypothesis)):
        selector = ConflictSelector(weights)
        selector.samples = {
            (signature, sum(1 << index for index in space.find_consistent_effects(old, new))): None
            for signature, old, new in changes
        }
        if all(labels for _, labels in selector.samples) and (
            mask := selector.select_candidates(feature_count + MAX_PROPOSAL_WEIGHT)
        ):
            selections.append(mask)
    mask = min(selections, key=lambda mask: selector.compute_weight(mask), default=0)
    selected = [candidates[index] for index in iterate_bits(mask >> feature_count)]
    return _format_proposal(hypothesis, selected, names) if selected else []


def _extract_changes(
    model: Model, hypothesis: Hypothesis, candidate_set: CandidateSet, transition: Transition
) -> Iterator[Change]:
    before, action, after, amount = transition
    propositions = candidate_set.evaluate_propositions(before)
    if attribute := hypothesis.attribute:
        owner: str | None = attribute.class_name
        valuations = candidate_set.evaluate_objects(before, attribute.class_name, propositions)
        old, new = before.get_column(attribute).tolist(), after.get_column(attribute).tolist()
    elif amount is None:
        return
    else:
        later = candidate_set.evaluate_propositions(after)
        owner, old, new = None, [0], [amount]
        valuations = [candidate_set.join_propositions(propositions, later)]
    for index, signature in enumerate(model.compute_signatures(hypothesis, before, after)):
        extension = candidate_set.encoders[action, owner].encode_valuation(valuations[index])
        yield signature | extension << len(hypothesis.features), old[index], new[index]


def _format_proposal(
    hypothesis: Hypothesis, selected: Sequence[Candidate], names: NameTable
) -> list[str]:
    parameters, arguments = (
        format_parameters(hypothesis.action),
        format_arguments(hypothesis.action),
    )
    declarations, calls = [], []
    for term, owner, after in selected:
        name = term.name
        if not term.is_declared:
            names.names.add(name := names.find_unused_name(name))
            signature = [f"me: {owner}"] * bool(owner) + [parameters[a] for a in term.arguments]
            declarations.append(f"  predicate {format_call(name, signature)} = {term.text}")
        call = format_call(name, (arguments.get(each, each) for each in term.arguments))
        calls.append(f"after {call}" if after and name not in ENDINGS else call)
    cause = "a predicate is missing, and this is the simplest that fits the steps so far"
    heading, block = format_block_advice(cause, hypothesis, added_names=calls)
    # A pair with no block gets every declared predicate, including those of later proposals.
    needs_block = hypothesis.origin != "fallback" or len(declarations) < len(calls)
    return [heading, *declarations, *[block] * needs_block]
