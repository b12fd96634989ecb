"""Model files: the domain's source text, and every observation that changed a version space.

Replaying the observations restores the complete learner state, for either predictor.
"""

from __future__ import annotations

import re
from pathlib import PurePath

from doo.dsl.ir.domain import REWARD_UNIT, Domain, Hypothesis, Objects
from doo.dsl.semantics.loading import load, load_text
from doo.dsl.support import file_types, limits
from doo.dsl.support.arguments import check_path, check_type, is_command_line
from doo.dsl.support.errors import UsageError
from doo.dsl.support.files import FilePath, read_text, write_text
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.formats.model_format import (
    EXTENDED_VERSION,
    FORMAT,
    STRICT_VERSION,
    ModelFileError,
    StoredDiscovery,
    StoredEffectLearner,
    StoredModel,
    StoredObservation,
    StoredTransition,
    decode_model,
    encode_model,
)
from doo.interpreter.formats.model_migration import inline_legend_overrides, split_repeated_targets
from doo.interpreter.formats.plain_data import encode_objects, parse_action, parse_state
from doo.interpreter.learning.compatibility import find_first_difference
from doo.interpreter.learning.discovery.derived_domain import NameTable, extend_domain
from doo.interpreter.learning.discovery.record import DiscoveryRecord, RecordedTransition
from doo.interpreter.learning.effect_learner import EffectLearner, Observation, replay_observations
from doo.interpreter.learning.model import Model
from doo.interpreter.learning.predictors import PREDICTORS


def save_model(model: Model, path: FilePath) -> None:
    check_type("model", model, Model, "a model, such as `doo.learn(...).model`")
    check_path("path", path)
    write_text(path, serialize_model(model), file_types.MODEL)


def load_model(path: FilePath, domain: Domain | FilePath | None = None) -> Model:
    """Load a model for its embedded domain, or for a `domain` with equal hypothesis spaces."""
    check_path("path", path)
    if domain is not None and not isinstance(domain, Domain):
        check_path("domain", domain)
        domain = load(domain)
    text = read_text(path, limits.MODEL_BYTES)
    if PurePath(path).suffix == ".doo" and not text.lstrip().startswith("{"):
        call = f"doo learn {path} --out MODEL" if is_command_line() else "doo.learn(..., out=)"
        raise ModelFileError(f"{path} is a domain, not a doo model; `{call}` saves one")
    return deserialize_model(text, str(path), domain)


def serialize_model(model: Model) -> str:
    (file, text), *imports = model.domain.sources.items()
    stored = StoredModel(
        format_name=FORMAT,
        version=EXTENDED_VERSION if model.discovery or model.is_lifted else STRICT_VERSION,
        predictor=model.predictor,
        learns_rewards=model.learns_rewards,
        domain_file=PurePath(file).name,
        domain_text=text,
        imports=dict(imports),
        initial_states=[
            {name: list(objects[name]) for name in objects} for objects in model.initial_states
        ],
        effect_learners=[
            _store_effect_learner(learner)
            for learner in model.effect_learners + model.reward_learners
        ],
        discovery=_store_discovery(model.discovery, model.domain) if model.discovery else None,
    )
    if model.is_lifted:
        from doo.interpreter.formats.lifted_steps import store_lifted_model

        stored.lifted = store_lifted_model(model)
    return encode_model(stored)


def deserialize_model(text: str, name: str, domain: Domain | None = None) -> Model:
    stored = decode_model(text, name)
    try:
        model = _restore_model(stored, domain)
    except InvalidFileError as error:
        cause = error.diagnostics[0].message
        raise ModelFileError(f"{name} is damaged: its domain does not load: {cause}") from None
    except (UsageError, ValueError) as error:
        raise ModelFileError(f"{name} is damaged: {error}") from None
    return model if domain is None or domain == model.domain else adapt_model(model, domain, name)


def adapt_model(model: Model, domain: Domain, name: str = "the model") -> Model:
    """A copy of a model for another domain, which must have the same hypothesis spaces.

    A discovered model brings its own spaces, so its copy is for an extension of `domain`.
    """
    if domain.is_relational or model.is_lifted:
        from doo.interpreter.formats.lifted_steps import adapt_lifted_model

        return adapt_lifted_model(model, domain, name)
    file = domain.file
    difference = find_first_difference(model.domain, domain, model.learns_rewards)
    if difference and model.discovery:
        try:
            domain = extend_domain(domain, _omit_declared_names(model.discovery.text, domain))
            difference = find_first_difference(model.domain, domain, model.learns_rewards)
        except InvalidFileError as error:
            difference = f"in its discovered declarations, {error.diagnostics[0].message}"
    if difference:
        raise ModelFileError(f"{name} does not fit {file}: {difference}; learn it again")
    stored_learners = [
        _store_effect_learner(learner) for learner in model.effect_learners + model.reward_learners
    ]
    adapted_model = _restore_effect_learners(
        Model(domain, model.predictor, model.learns_rewards), stored_learners
    )
    adapted_model.initial_states = [
        _reorder_attributes(domain, model.domain, objects) for objects in model.initial_states
    ]
    if model.discovery:
        adapted_model.discovery = _adapt_discovery(model.discovery, domain, model.domain)
    return adapted_model


def _omit_declared_names(text: str, domain: Domain) -> str:
    """Drop the generated declarations that were pasted into `domain`. Each has one line."""
    names = NameTable(domain).names
    return re.sub(
        r"(?m)^(?:predicate|effect) (\w+).*\n",
        lambda match: "" if match[1] in names else match[0],
        text,
    )


def _adapt_discovery(record: DiscoveryRecord, new: Domain, old: Domain) -> DiscoveryRecord:
    transitions = (
        transition._replace(
            objects=_reorder_attributes(new, old, transition.objects),
            action_index=parse_action(new, old.actions[transition.action_index].name).index,
            next_objects=_reorder_attributes(new, old, transition.next_objects),
        )
        for transition in record.transitions
    )
    return record._replace(transitions=tuple(transitions))


def _store_discovery(record: DiscoveryRecord, domain: Domain) -> StoredDiscovery:
    transitions = [
        StoredTransition(
            objects,
            domain.actions[action_index].name,
            {name: rows for name, rows in next_objects.items() if rows != objects[name]},
            amount,
            source,
        )
        for objects, action_index, next_objects, amount, source in record.transitions
    ]
    return StoredDiscovery(record.text, transitions)


def _restore_discovery(stored: StoredDiscovery, domain: Domain) -> DiscoveryRecord:
    transitions = []
    for entry in stored.transitions:
        objects = parse_state(domain, entry.objects, "discovery.transitions")
        next_objects = parse_state(domain, objects | entry.changed_objects, "discovery.transitions")
        if any(len(rows) != len(next_objects[name]) for name, rows in objects.items()):
            raise ValueError("a step in discovery.transitions changes the number of objects")
        action_index = parse_action(domain, entry.action_name).index
        transitions.append(
            RecordedTransition(objects, action_index, next_objects, entry.amount, entry.source)
        )
    return DiscoveryRecord(stored.text, tuple(transitions))


def _reorder_attributes(new: Domain, old: Domain, objects: Objects) -> Objects:
    """Convert `objects` from the attribute order of `old` to that of `new`."""
    shared_objects = {name: rows for name, rows in objects.items() if name in new.classes}
    return parse_state(new, encode_objects(old, shared_objects), "starts")


def _store_effect_learner(learner: EffectLearner) -> StoredEffectLearner:
    features = learner.hypothesis.features
    observations = [
        StoredObservation(
            "".join(str(signature >> i & 1) for i in range(len(features))), old, new, source
        )
        for signature, old, new, source in learner.observations
    ]
    return StoredEffectLearner(
        hypothesis_name=str(learner.hypothesis),
        predicate_names=[feature.name for feature in features],
        unknown_count=learner.unknown_count,
        observations=observations,
        has_extension_types=any(space.type.is_extension for space in learner.consistent_spaces),
    )


def _load_embedded_domain(stored: StoredModel) -> Domain:
    text, file = split_repeated_targets(stored.domain_text), stored.domain_file
    imports = {path: split_repeated_targets(source) for path, source in stored.imports.items()}
    try:
        return load_text(text, file, imports)
    except InvalidFileError:  # an imported map may be valid only under the importer's legend
        return load_text(text, file, inline_legend_overrides(text, file, imports))


def _restore_model(stored: StoredModel, domain: Domain | None) -> Model:
    texts = [stored.domain_text, *stored.imports.values()]
    if domain is None or list(domain.sources.values()) != texts:
        domain = _load_embedded_domain(stored)
    if stored.lifted:
        from doo.interpreter.formats.lifted_steps import restore_lifted_model

        return restore_lifted_model(domain, stored.lifted)
    if stored.predictor not in PREDICTORS:
        raise ValueError(f"there is no predictor {stored.predictor!r}")
    model = Model(domain, stored.predictor, stored.learns_rewards)
    model.initial_states = [
        parse_state(domain, objects, "starts") for objects in stored.initial_states
    ]
    if stored.discovery:
        model.discovery = _restore_discovery(stored.discovery, domain)
    return _restore_effect_learners(model, stored.effect_learners)


def _restore_effect_learners(model: Model, stored: list[StoredEffectLearner]) -> Model:
    by_name = {entry.hypothesis_name: entry for entry in stored}
    return model.replace_learners(lambda h: _restore_effect_learner(h, by_name.get(str(h))))


def _restore_effect_learner(
    hypothesis: Hypothesis, stored: StoredEffectLearner | None
) -> EffectLearner:
    if stored is None:
        raise ValueError(f"the entry for {hypothesis} is missing")
    bit_by_name = {feature.name: 1 << index for index, feature in enumerate(hypothesis.features)}
    names = stored.predicate_names
    if sorted(names) != sorted(bit_by_name):
        raise ValueError(f"the predicates of {hypothesis} are not those of its domain")
    max_amount = limits.INTEGER * REWARD_UNIT
    low, high = (
        hypothesis.attribute.type[2:4] if hypothesis.attribute else (-max_amount, max_amount)
    )
    observations = []
    for observation in stored.observations:
        if len(observation.signature) != len(names) or not (
            low <= observation.old <= high and low <= observation.new <= high
        ):
            raise ValueError(f"an observation of {hypothesis} is malformed")
        signature = sum(
            bit_by_name[n] * int(d) for n, d in zip(names, observation.signature, strict=True)
        )
        observations.append(
            Observation(signature, observation.old, observation.new, observation.source)
        )
    learner = replay_observations(hypothesis, observations, stored.unknown_count)
    if not learner.consistent_spaces:
        raise ValueError(f"the observations of {hypothesis} contradict each other")
    # A file may predate the extension types, and then lack the observations that refute them.
    learner.consistent_spaces = [
        space
        for space in learner.consistent_spaces
        if not space.type.is_extension or stored.has_extension_types
    ] or learner.consistent_spaces
    return learner
