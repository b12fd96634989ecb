"""Locates the case of a domain's rules that leaves a step unknown."""

from __future__ import annotations

from doo.dsl.ir.domain import UnknownCase
from doo.dsl.ir.expressions import TRUE
from doo.dsl.ir.signatures import collect_features, substitute_feature
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.simulation.simulator import Simulator, format_object


def find_unknown_case(simulator: Simulator) -> UnknownCase:
    """Return the case of the domain's own rules at which the simulator's last step stopped."""
    action, attribute, index = simulator.get_failure_location()
    before = simulator.state
    after = before if attribute else simulator.compute_successor(action)
    owner = attribute.class_name if attribute else None
    for case in action.unknown_cases:
        if case.attribute is attribute:
            condition = case.condition
            for feature in collect_features([condition]):
                values = (after if feature.after else before).evaluate_condition(owner, feature)
                condition = substitute_feature(condition, feature, values[index])
            if condition == TRUE:
                return case
    raise AssertionError(f"no unknown case of {action.name} holds")


def build_unknown_step_error(simulator: Simulator, context: str) -> InvalidFileError:
    """Describe the simulator's last step, which the domain's own rules leave unknown."""
    action, attribute, index = simulator.get_failure_location()
    subject = f"the reward of {action.name}"
    if attribute:
        cls = simulator.domain.classes[attribute.class_name]
        target = format_object(cls, simulator.state.get_object(cls, index))
        subject = f"the effect of {action.name} on {attribute.name} of {target}"
    message = f"{subject} is unknown, so the step cannot be simulated {context}"
    hint = "replace this case with a rule, or learn from traces or an environment"
    span = find_unknown_case(simulator).span
    return InvalidFileError([Diagnostic(span, "error", "unknown-step", message, hint)])
