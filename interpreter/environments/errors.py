"""The errors of environments: DooErrors that also subclass Gymnasium's equivalents."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gymnasium import error

from doo.dsl.ir.domain import Action
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.simulation.simulator import Simulator, format_object
from doo.interpreter.simulation.step_native import OUT_OF_RANGE, UNKNOWN

if TYPE_CHECKING:
    from doo.interpreter.environments.configuration import BaseTemplate

MAX_LISTED_ACTIONS = 12


class InvalidActionError(UsageError, error.InvalidAction, ValueError):
    """An action outside the action space. No environment has stepped."""


class ResetNeededError(UsageError, error.ResetNeeded):
    """No episode is in progress."""


class UnknownStepError(DooError):
    """A learned model, or a rule marked unknown, does not determine a step."""


class UnobservableStateError(DooError):
    """A grid observation would be the same for this state as for a different one."""


def build_invalid_action_error(
    template: BaseTemplate, action: object, location: str = ""
) -> InvalidActionError:
    labels = [f"{index} {name}" for index, name in enumerate(template.action_names)]
    if len(labels) > MAX_LISTED_ACTIONS:
        labels[MAX_LISTED_ACTIONS - 2 : -1] = ["..."]
    return InvalidActionError(
        f"{action!r}{location} is not an action of {template.domain.name}; give the index of one:"
        f" {', '.join(labels)}"
    )


def build_step_error(simulator: Simulator, action: Action, location: str) -> DooError:
    """The error of a failed step, found by repeating it in a separate `simulator`."""
    try:
        simulator.step(action)
    except InvalidFileError:
        return build_failed_step_error(simulator, OUT_OF_RANGE, location)
    return build_failed_step_error(simulator, UNKNOWN, location)


def build_failed_step_error(simulator: Simulator, result: int, location: str) -> DooError:
    """The error of the last step of `simulator`, which gave `result`."""
    if result == OUT_OF_RANGE:
        return simulator.build_range_error(location.strip())
    action, attribute, index = simulator.get_failure_location()
    is_reward = not simulator.context.failed_tree
    if not is_reward and simulator.domain.is_relational:
        description = (
            f"what {action.name} does to {simulator.describe_failed_target()}"
            if attribute
            else f"whether {action.name} is applicable here"
        )
    elif attribute:
        cls = simulator.domain.classes[attribute.class_name]
        description = f"what {action.name} does to {attribute} of "
        description += format_object(cls, simulator.state.get_object(cls, index))
    else:
        description = f"the reward for {action.name} here"
    rules, rewards = simulator.transition_model
    if not (rewards if is_reward else rules).is_learned:
        return UnknownStepError(f"the rules leave unknown {description}{location}")
    return UnknownStepError(
        f"the model does not know {description}{location};"
        " learn on a problem where such a step can be taken"
    )


def build_placement_error(span: SourceSpan) -> InvalidFileError:
    message = "this draw leaves too few squares for the objects"
    return InvalidFileError([Diagnostic(span, "error", "cannot-place", message)])
