"""Users' names as PDDL names, which are ASCII and ignore case.

A slug has no underscore, and an operator's name is a slug and a number. So that name is no keyword,
and it identifies its action.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from doo.dsl.ir.domain import Domain
from doo.dsl.pddl.imported_domain import ImportedDomain


def make_slug(name: str) -> str:
    """`Move(North)` becomes `move-north`, and `Add(-1)` `add-minus-1`."""
    ascii_name = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", ascii_name.lower().replace("-", " minus "))
    return "-".join(words if words and words[0][0].isalpha() else ["n", *words])


def make_unique_slugs(names: Iterable[str]) -> dict[str, str]:
    """A slug for each name. Colliding slugs get the suffixes `--2`, `--3` and so on."""
    use_counts: Counter[str] = Counter()
    slugs = {}
    for name in names:
        use_counts[base := make_slug(name)] += 1
        slugs[name] = base if use_counts[base] == 1 else f"{base}--{use_counts[base]}"
    return slugs


def make_action_names(domain: Domain) -> dict[str, str]:
    """By action name, the name in PDDL. An imported action has its original name."""
    if isinstance(domain, ImportedDomain):
        return {action: name for name, action in domain.translation.actions.items()}
    return make_unique_slugs(action.name for action in domain.actions)


def make_object_names(domain: Domain, names: Sequence[str]) -> list[str]:
    """By object id, the name in PDDL."""
    if isinstance(domain, ImportedDomain):
        return list(map(domain.translation.decode_object_name, names))
    slugs = make_unique_slugs(names[1:])
    return [names[0], *(slugs[name] for name in names[1:])]


def format_operator_name(action_slug: str, number: int) -> str:
    return f"{action_slug}_{number}"
