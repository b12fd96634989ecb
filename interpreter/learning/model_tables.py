"""Selects the transition model to simulate or plan with: the true one, or a learned one."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from doo.dsl.ir.domain import Domain
from doo.interpreter.simulation.transition_model import TransitionModel, build_true_model

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model

# Each entry holds the `Model.version` that it was built from.
_transition_models: WeakKeyDictionary[Model, tuple[int, TransitionModel]] = WeakKeyDictionary()


def get_transition_model(domain: Domain, model: Model | None) -> TransitionModel:
    if model is None:
        return build_true_model(domain)
    cached = _transition_models.get(model)
    if cached is None or cached[0] != model.version:
        cached = _transition_models[model] = model.version, model.build_transition_model()
    return cached[1]
