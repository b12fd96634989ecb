"""`doo.predict`: one transition from caller-supplied objects."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.semantics.loading import load
from doo.dsl.support.arguments import check_path
from doo.dsl.support.files import FilePath
from doo.interpreter.formats.goal_data import encode_objects_with_goal
from doo.interpreter.formats.model_files import load_model
from doo.interpreter.formats.plain_data import (
    PlainObjects,
    parse_action,
    parse_state,
)
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.simulator import Ending, Simulator
from doo.interpreter.simulation.transition_model import TransitionModel, build_true_model


class Prediction(NamedTuple):
    objects: PlainObjects  # in input order
    reward: float
    ending: Ending | None


def predict(
    model: Model | Domain | FilePath, objects: Mapping[str, object], action: Action | str | int
) -> Prediction | None:
    """Predict `action` with a learned model or a domain's rules. None if the step is unknown."""
    transition_model = resolve_transition_model(model)
    domain = transition_model.domain
    simulator = Simulator(transition_model, start := parse_state(domain, objects, "objects"))
    outcome = simulator.step(parse_action(domain, action, start))
    if outcome is None:
        return None
    return Prediction(
        encode_objects_with_goal(domain, simulator.state.get_objects()),
        outcome.reward,
        outcome.ending,
    )


def resolve_transition_model(model: Model | Domain | FilePath) -> TransitionModel:
    if not isinstance(model, Model | Domain):
        check_path("model", model, expected="a model, a domain, or the path of either")
        is_domain = PurePath(model).suffix.lower() in (".doo", ".pddl")
        model = load(model) if is_domain else load_model(model)
    return model.live_transition_model if isinstance(model, Model) else build_true_model(model)
