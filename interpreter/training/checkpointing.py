"""Checks a training run's output paths, and writes its outputs however the run ends."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from doo.dsl.ir.domain import Domain
from doo.dsl.support import file_types
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath, check_output_path, choose_partial_path, is_stream
from doo.interpreter.learning.agent import RMaxAgent
from doo.interpreter.learning.effect_learner import replay_observations


def check_outputs(
    domain: Domain,
    out: FilePath | None,
    record: FilePath | None,
    model: object,
    inputs: Iterable[FilePath | None],
) -> None:
    """Raise UsageError before training if `out` or `record` cannot or must not be written."""
    _, *import_paths = domain.sources
    input_paths = [domain.file, *(path for path in inputs if path is not None)]
    input_paths += [os.path.join(os.path.dirname(domain.file), path) for path in import_paths]
    model_paths = [path for path in (out, model) if isinstance(path, str | os.PathLike)]
    for parameter, path, file_type, protected_paths in (
        ("out", out, file_types.MODEL, input_paths),
        ("record", record, file_types.TRACE, input_paths + model_paths),
    ):
        if path is None or is_stream(path):
            continue
        if os.path.realpath(path) in map(os.path.realpath, protected_paths):
            label = format_parameter(parameter)
            raise UsageError(f"{label} would write over {path}, which this run needs")
        check_output_path(path, file_type)


def record_steps(agent: RMaxAgent, record: FilePath | None) -> AbstractContextManager[None]:
    """Write the agent's steps to `record`, if given. Only then is the trace encoder imported."""
    if record is None:
        return nullcontext()
    from doo.interpreter.training.recording import record_trace

    return record_trace(agent, record)


@contextmanager
def save_on_exit(agent: RMaxAgent, out: FilePath | None) -> Iterator[None]:
    """Save the model as `out`. After an interrupt or a crash, an existing `out` is kept as well.

    A model file holds observations, so an interrupted update only omits the last of them.
    """
    if out is None:
        yield
        return
    from doo.interpreter.formats.model_files import save_model

    try:
        yield
        save_model(agent.get_learned_model(), out)
    except DooError:  # the model or its data is invalid
        raise
    except BaseException as error:
        model = agent.get_learned_model()
        learners = model.effect_learners + model.reward_learners
        is_refuted = not all(
            replay_observations(learner.hypothesis, learner.observations).consistent_spaces
            for learner in learners
        )
        if model.version and not is_refuted:
            save_model(model, path := choose_partial_path(out))
            error.add_note(f"saved the partial model as {path}")
        raise
