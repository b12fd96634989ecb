"""doo: write a domain as deictic rules, learn it on small problems, and solve large ones.

Each name is imported when it is first used, which keeps start-up short.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from doo.dsl.support.version import __version__ as __version__

if TYPE_CHECKING:
    from doo.dsl.semantics.loading import load as load
    from doo.dsl.semantics.loading import load_text as load_text
    from doo.dsl.support.errors import DooError as DooError
    from doo.interpreter.api.agent import Agent as Agent
    from doo.interpreter.api.experiment import experiment as experiment
    from doo.interpreter.api.inspection import inspect_model as inspect_model
    from doo.interpreter.api.learn import learn as learn
    from doo.interpreter.api.make_env import make_env as make_env
    from doo.interpreter.api.make_env import make_vec_env as make_vec_env
    from doo.interpreter.api.plan import plan as plan
    from doo.interpreter.api.predict import predict as predict
    from doo.interpreter.api.render import render as render
    from doo.interpreter.api.transition_table import (
        build_transition_table as build_transition_table,
    )
    from doo.interpreter.api.validate import validate as validate
    from doo.interpreter.formats.model_files import load_model as load_model
    from doo.interpreter.formats.model_files import save_model as save_model

_EXPORT_MODULES = {
    "Agent": "interpreter.api.agent",
    "DooError": "dsl.support.errors",
    "build_transition_table": "interpreter.api.transition_table",
    "experiment": "interpreter.api.experiment",
    "inspect_model": "interpreter.api.inspection",
    "learn": "interpreter.api.learn",
    "load": "dsl.semantics.loading",
    "load_model": "interpreter.formats.model_files",
    "load_text": "dsl.semantics.loading",
    "make_env": "interpreter.api.make_env",
    "make_vec_env": "interpreter.api.make_env",
    "plan": "interpreter.api.plan",
    "predict": "interpreter.api.predict",
    "render": "interpreter.api.render",
    "save_model": "interpreter.formats.model_files",
    "validate": "interpreter.api.validate",
}
__all__ = list(_EXPORT_MODULES)

# Importing Gymnasium is slow, so register only if it is loaded. `import doo.envs` always does.
if sys.modules.get("gymnasium"):
    import_module(".envs", __name__)

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _EXPORT_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_EXPORT_MODULES[name]}", __name__), name)

    def __dir__():
        return [*__all__, "__version__"]
