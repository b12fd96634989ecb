"""The Gymnasium ids and entry points of domains."""

from __future__ import annotations

from numbers import Integral
from os import PathLike, fspath
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY

STEP_LIMIT = 1_000
ENTRY_POINTS: dict[str, Any] = {
    "entry_point": "doo:make_env",
    "vector_entry_point": "doo:make_vec_env",
    # Each environment makes these checks itself, and a wrapper for them would slow every step.
    "order_enforce": False,
    "disable_env_checker": True,
}


def format_env_id(name: str) -> str:
    """doo/FuelTaxi-v0 for fuel-taxi."""
    words = "".join(letter if letter.isalnum() else " " for letter in name).split()
    return f"doo/{''.join(word[0].upper() + word[1:] for word in words) or 'Domain'}-v0"


def register_shipped_domains() -> None:
    for path in sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo")):
        if (name := format_env_id(path.stem)) not in gymnasium.registry:
            kwargs = {"file": str(path)}
            gymnasium.register(name, max_episode_steps=STEP_LIMIT, kwargs=kwargs, **ENTRY_POINTS)


def _convert_to_json(value: object) -> object:
    """Paths and NumPy integers as `EnvSpec.to_json` needs them."""
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json, value))
    if isinstance(value, PathLike):
        return fspath(value)
    return int(value) if isinstance(value, Integral) else value


def build_spec(domain_name: str, options: dict[str, object], step_limit: int | None) -> EnvSpec:
    """The spec from which `gymnasium.make` builds an equal environment."""
    kwargs = {
        name: _convert_to_json(value)
        for name, value in options.items()
        if value is not None and name != "max_episode_steps"
    }
    return EnvSpec(
        format_env_id(domain_name), max_episode_steps=step_limit, kwargs=kwargs, **ENTRY_POINTS
    )
