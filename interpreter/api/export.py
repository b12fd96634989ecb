"""One problem as PDDL, under the true rules or a learned model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Domain, Objects
from doo.dsl.support.files import FilePath
from doo.interpreter.formats.pddl.exporting import PddlExport, build_pddl_export
from doo.interpreter.formats.pddl.grounding import AttributeValues

if TYPE_CHECKING:
    from doo.interpreter.learning.model import Model


def export_pddl(
    domain: Domain, objects: Objects, name: str = "problem", model: Model | FilePath | None = None
) -> PddlExport:
    """The simulator is imported only for `model`, or to search for attribute ranges."""
    learned = None

    def find_attribute_ranges() -> AttributeValues | None:
        from doo.interpreter.learning.model_tables import get_transition_model
        from doo.interpreter.validation.value_ranges import compute_attribute_ranges

        return compute_attribute_ranges(get_transition_model(domain, learned), objects)

    if model is None:
        return build_pddl_export(domain, objects, name, find_attribute_values=find_attribute_ranges)
    from doo.interpreter.api.inputs import check_model, resolve_model
    from doo.interpreter.grounding.problem_sampling import build_fixed_problem
    from doo.interpreter.learning.lifted.model import LiftedModel
    from doo.interpreter.rule_extraction.learned_rules import extract_actions

    learned = resolve_model(model, domain)
    check_model(learned, [build_fixed_problem(domain, name, objects)])
    if isinstance(learned, LiftedModel):
        actions = learned.extract_actions(getattr(objects, "goal", None))
    else:
        actions = extract_actions(learned)
    # The rules of a discovered model refer to `learned.domain`, an extension of `domain`.
    return build_pddl_export(
        learned.domain,
        objects,
        name,
        actions=actions,
        find_attribute_values=find_attribute_ranges,
    )
