"""Writes a trace of an agent's steps. `docs/guides/learning.md` has the format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.support import file_types
from doo.dsl.support.errors import DooError
from doo.dsl.support.files import FilePath, choose_partial_path, write_atomically
from doo.interpreter.formats.plain_data import encode_objects
from doo.interpreter.formats.trace_format import HEADER_LINE, encode_state, encode_step
from doo.interpreter.learning.agent import RMaxAgent
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.state import State


class RecordingError(DooError):
    """The trace could not be written. `model` holds what was learned."""

    def __init__(self, message: str, model: Model) -> None:
        super().__init__(message)
        self.model = model


class TraceRecorder:
    def __init__(self, agent: RMaxAgent, file: BinaryIO) -> None:
        self.statistics, self.domain, self.file = agent.statistics, agent.model.domain, file
        self.episode: int | None = None  # the episode number of the last step written
        self.write_error: OSError | None = None
        self._write_line(HEADER_LINE)

    def __call__(self, before: State, action: Action, after: State, amount: int) -> None:
        if self.write_error:
            return
        if self.episode != self.statistics.episode_count:
            self._write_line(encode_state(self.domain, before.get_objects()))
        changed = _encode_changes(self.domain, before, after)
        self._write_line(encode_step(action, changed, amount))
        self.episode = self.statistics.episode_count

    def _write_line(self, line: bytes) -> None:
        try:
            self.file.write(line)
        except OSError as error:  # raised after training, so that the model is saved first
            self.write_error = error


def _encode_changes(domain: Domain, before: State, after: State) -> Mapping[str, object]:
    if domain.is_relational:
        from doo.interpreter.formats.lifted_steps import encode_changes

        old, new = before.get_objects(), after.get_objects()
        assert isinstance(old, RelationalObjects) and isinstance(new, RelationalObjects)
        return encode_changes(domain, old, new)
    changed = {
        name: after.get_class_objects(cls)
        for name, cls in domain.classes.items()
        if any(before.get_column(a) != after.get_column(a) for a in cls.attributes)
    }
    return encode_objects(domain, changed)


@contextmanager
def record_trace(agent: RMaxAgent, path: FilePath) -> Iterator[None]:
    """Write the trace even if the run fails. An interrupted one replaces no earlier trace."""
    run_error: BaseException | None = None
    final_path = path
    try:
        with write_atomically(path, file_types.TRACE, lambda: final_path) as file:
            agent.listeners.append(recorder := TraceRecorder(agent, file))
            try:
                yield
            except BaseException as error:
                run_error = error
                if recorder.episode is None:
                    raise
                if not isinstance(error, DooError):
                    final_path = choose_partial_path(path)
            finally:
                agent.listeners.remove(recorder)
            if recorder.write_error:
                raise recorder.write_error
    except DooError as error:
        if run_error is None:
            raise RecordingError(str(error), agent.get_learned_model()) from None
        if recorder.episode is not None:
            run_error.add_note(str(error))
    else:
        if run_error and final_path != path:
            run_error.add_note(f"saved the partial trace as {final_path}")
    if run_error:
        raise run_error
