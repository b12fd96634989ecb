"""The steps of a relational domain as plain data, for model files, traces and `doo.Agent`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from doo.dsl.ir.domain import Domain
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.pddl.imported_domain import ImportedDomain
from doo.interpreter.formats.model_format import ModelFileError, StoredLiftedModel, StoredStep
from doo.interpreter.formats.plain_data import FieldError
from doo.interpreter.formats.relational_data import (
    NAME_KEY,
    encode_relational_objects,
    parse_ground_action,
    parse_relational_state,
)
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.learning.lifted.hypothesis_space import SpaceOptions
from doo.interpreter.learning.lifted.model import LiftedModel, LiftedStep, get_space_options
from doo.interpreter.learning.model import Model


def parse_successor(
    domain: Domain, before: RelationalObjects, raw_value: object, field: str, defaults: bool = True
) -> RelationalObjects:
    """A whole state with the objects of `before`, in any order. It gets their ids and goal."""
    after = parse_relational_state(domain, raw_value, field, defaults)
    ids = {name: object_id for object_id, name in enumerate(before.names)}
    if list(after.names) != list(before.names) and set(after.names) == set(ids):
        data = encode_relational_objects(domain, after)
        for name in domain.classes:
            data[name].sort(key=lambda item: ids[item[NAME_KEY]])
        after = parse_relational_state(domain, data, field)
    if list(after.names) != list(before.names) or any(
        len(after[name]) != len(before[name]) for name in domain.classes
    ):
        message = (
            "a step cannot add, remove or rename an object, or change its class;"
            " for an object that appears or disappears, add an attribute like `present: bool`"
        )
        raise FieldError(message, field)
    return RelationalObjects(after, before.names, before.goal)


def apply_changes(
    domain: Domain, before: RelationalObjects, changes: object, field: str
) -> RelationalObjects:
    """The successor in which each class or relation that `changes` lists is replaced."""
    if isinstance(changes, Mapping):
        changes = encode_relational_objects(domain, before) | dict(changes)
    return parse_successor(domain, before, changes, field, defaults=False)


def encode_changes(
    domain: Domain, before: RelationalObjects, after: RelationalObjects
) -> dict[str, Any]:
    data = encode_relational_objects(domain, after)
    return {name: items for name, items in data.items() if before[name] != after[name]}


def store_lifted_model(model: Model) -> StoredLiftedModel:
    assert isinstance(model, LiftedModel)
    stored_steps, previous = [], None
    for before, action, after, is_applicable, source in model.steps:
        is_continued = previous == (before, before.names)
        state = None if is_continued else encode_relational_objects(model.domain, before)
        changes = encode_changes(model.domain, before, after)
        stored_steps.append(StoredStep(state, action.name, changes, is_applicable, source))
        previous = after, after.names
    return StoredLiftedModel(*model.options, stored_steps)


def restore_lifted_model(domain: Domain, stored: StoredLiftedModel) -> LiftedModel:
    """Raises ValueError if a step does not fit `domain` or its hypothesis space."""
    if not domain.is_relational:
        raise ValueError("the model is lifted, and the domain is not relational")
    options = SpaceOptions(stored.allows_negation, stored.allows_equality, stored.is_boolean)
    model = LiftedModel(domain, options)
    try:
        for step in _parse_steps(domain, stored.steps):
            model.observe_step(step)
    except (FieldError, RefutedError) as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    return model


def adapt_lifted_model(model: Model, domain: Domain, name: str) -> Model:
    """Observe the model's steps again, in the hypothesis space of `domain`."""
    try:
        if not model.is_lifted:
            raise ValueError("the domain is relational, and the model is not lifted")
        stored = store_lifted_model(model)
        if isinstance(domain, ImportedDomain):
            stored = StoredLiftedModel(*get_space_options(domain), stored.steps)
        return restore_lifted_model(domain, stored)
    except ValueError as error:
        raise ModelFileError(
            f"{name} does not fit {domain.file}: {error}; learn it again"
        ) from None


def _parse_steps(domain: Domain, stored_steps: Iterable[StoredStep]) -> Iterator[LiftedStep]:
    before = None
    for stored in stored_steps:
        if stored.state is not None:
            before = parse_relational_state(domain, stored.state, "steps")
        if before is None:
            raise FieldError("the first step has no state", "steps")
        after = apply_changes(domain, before, stored.changes, "steps")
        action = parse_ground_action(domain, before, stored.action_name)
        yield LiftedStep(before, action, after, stored.is_applicable, stored.source)
        before = after
