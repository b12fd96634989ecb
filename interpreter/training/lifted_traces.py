"""Learning a relational domain from a `doo-trace` file or a PDDL trajectory."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.support.files import FilePath
from doo.interpreter.formats.lifted_steps import apply_changes
from doo.interpreter.formats.plain_data import FieldError, parse_reward
from doo.interpreter.formats.relational_data import parse_ground_action, parse_relational_state
from doo.interpreter.formats.trace_format import (
    TraceHeader,
    TraceRecord,
    build_missing_header_error,
    check_step_fields,
    decode_line,
    decode_value,
    is_state_only,
    locate_error,
    read_line_blocks,
)
from doo.interpreter.learning.agent import RMaxAgent
from doo.interpreter.learning.lifted.model import LiftedStep
from doo.interpreter.training.lifted_agent import LiftedAgent


def learn_from_relational_trace(agent: RMaxAgent, path: FilePath) -> None:
    """The file is read once, since it may be a pipe. Its first character tells the format."""
    assert isinstance(agent, LiftedAgent)
    lines, leading_lines = chain.from_iterable(read_line_blocks(path)), []
    for line in lines:
        leading_lines.append(line)
        if content := line.decode("utf-8-sig", errors="replace").strip():
            if content[0] in "(;":
                text = b"\n".join(chain(leading_lines, lines)).decode("utf-8-sig", errors="replace")
                return _learn_from_trajectory(agent, path, text)
            break
    _TraceReader(agent, str(path)).process_lines(chain(leading_lines, lines))


def _learn_from_trajectory(agent: LiftedAgent, path: FilePath, text: str) -> None:
    """Every step of a trajectory succeeded."""
    from doo.dsl.pddl.loading import load_trajectory

    states, actions, spans = load_trajectory(agent.model.domain, path, text)
    agent.statistics.episode_count += 1
    for index, (action, span) in enumerate(zip(actions, spans, strict=True)):
        source = f"{span.file}:{span.line}"
        agent.observe_external_step(
            LiftedStep(states[index], action, states[index + 1], True, source)
        )


class _TraceReader:
    def __init__(self, agent: LiftedAgent, file: str) -> None:
        self.agent, self.domain, self.file = agent, agent.model.domain, file
        self.has_header = False
        self.objects: RelationalObjects | None = None  # the state that the next step starts from

    def process_lines(self, lines: Iterable[bytes]) -> None:
        number, step_count = 1, self.agent.statistics.step_count
        for number, line in enumerate(lines, 1):
            try:
                if isinstance(record := decode_line(line), TraceHeader):
                    self.has_header, self.objects = True, None
                elif record is not None:
                    self._process_record(record, f"{self.file}:{number}")
            except FieldError as error:
                raise locate_error(error, self.file, number, line) from None
        if self.agent.statistics.step_count == step_count:
            has_header = self.has_header
            cause = (
                FieldError("the trace has no steps") if has_header else build_missing_header_error()
            )
            raise locate_error(cause, self.file, number, b"")

    def _process_record(self, record: TraceRecord, source: str) -> None:
        if not self.has_header:
            raise build_missing_header_error()
        has_step = not is_state_only(record)
        if record.state:
            objects = parse_relational_state(
                self.domain, decode_value(bytes(record.state)), "state"
            )
            self.agent.statistics.episode_count += not has_step or objects != self.objects
            self.objects = objects
        if not has_step:
            return
        check_step_fields(record)
        if (before := self.objects) is None:
            raise FieldError("it is missing, and no earlier line gives one", "state")
        action = parse_ground_action(self.domain, before, decode_value(bytes(record.action)))
        after = apply_changes(self.domain, before, decode_value(bytes(record.next_state)), "next")
        amount = parse_reward(decode_value(bytes(record.reward))) if record.reward else None
        terminated = bool(record.terminated) if record.terminated in (0, 1) else None
        self.agent.observe_external_step(
            LiftedStep(before, action, after, None, source), amount, terminated
        )
        self.objects = after
