"""Pictures of states and plans."""

from importlib.util import find_spec

from doo.dsl.support.errors import DooError


def require_pillow() -> None:
    """Call this before importing a module that draws images."""
    if find_spec("PIL") is None:
        raise DooError("pictures need Pillow: install doo with its `pictures` extra")
