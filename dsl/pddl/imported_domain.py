"""The class of a domain that was loaded from PDDL. Importing it loads no PDDL code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Domain

if TYPE_CHECKING:
    from doo.dsl.pddl.translation import Translation


@dataclass(eq=False, repr=False)
class ImportedDomain(Domain):
    """Its `sources` hold the `.doo` translation."""

    translation: Translation = field(kw_only=True)
