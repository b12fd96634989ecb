"""Learning from recorded transitions.

Nearly every line of a long trace is a step that the model already predicts. Native code confirms
those, and defers to Python the lines that update the model or are invalid.
"""

from __future__ import annotations

from array import array

from doo.dsl.ir.domain import Objects
from doo.dsl.support.files import FilePath
from doo.interpreter.formats.plain_data import FieldError
from doo.interpreter.formats.trace_format import (
    TraceHeader,
    build_missing_header_error,
    decode_line,
    locate_error,
    read_line_blocks,
)
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.training import trace_replay_native as native
from doo.interpreter.training.checked_agent import ValidatingAgent, check_object_counts
from doo.interpreter.training.trace_packing import TracePacker, TraceStep

DEFERRED_STATE_COUNT = 100  # states decoded in Python, as candidates for `Model.initial_states`
SIMULATOR_CACHE_BYTES = 32_000_000
SIMULATOR_OVERHEAD_BYTES = 4_000


def learn_from_trace(agent: ValidatingAgent, path: FilePath, detects_rewards: bool) -> None:
    """With `detects_rewards`, the model starts to learn rewards at the first step that has one."""
    learner = TraceLearner(agent, str(path), detects_rewards)
    step_count = agent.statistics.step_count
    for lines in read_line_blocks(path):
        learner.process_lines(lines)
    if agent.statistics.step_count == step_count:
        error = FieldError("the trace has no steps")
        error = error if learner.has_header else build_missing_header_error()
        raise locate_error(error, str(path), max(1, learner.line_number), b"")


class TraceLearner:
    def __init__(self, agent: ValidatingAgent, file: str, detects_rewards: bool) -> None:
        self.agent, self.statistics, self.model = agent, agent.statistics, agent.model
        self.file, self.detects_rewards = file, detects_rewards
        self.line_number = 0  # of the last line processed
        self.has_header = False
        self._packer = TracePacker(self.model.compiled_domain)
        self._cursor = native.ReplayCursor(class_count=len(self.model.domain.classes))
        self._state_count = 0
        self._simulator: Simulator | None = None  # in the state that the next step starts from
        self._simulators: dict[bytes, Simulator] = {}  # by the object count of each class
        self._simulator_bytes = 0

    def process_lines(self, lines: list[bytes]) -> None:
        cursor, words = self._cursor, memoryview(self._packer.pack_lines(lines)).cast("q")
        cursor.words, cursor.offset, cursor.end, cursor.line_count = words, 0, len(words), 0
        first_number = self.line_number + 1
        while (index := self._replay_records(words)) < len(lines):
            self.line_number = first_number + index
            try:
                self._process_line(lines[index])
            except FieldError as error:
                raise locate_error(error, self.file, self.line_number, lines[index]) from None
            record = words[cursor.offset :]
            cursor.offset += (
                native.HEADER_SIZE + record[native.STATE_SIZE] + record[native.NEXT_SIZE]
            )
            cursor.line_count += 1
        self.line_number = first_number + len(lines) - 1

    def _replay_records(self, words: memoryview) -> int:
        """Run native code as far as it confirms records. Return the index of the next line."""
        cursor = self._cursor
        # Discovery needs the predicted steps too: they constrain its later selections.
        if self._simulator is None or self.agent.discovers_predicates:
            return cursor.line_count
        cursor.reward_mode = self._get_reward_mode()
        cursor.defers_states = self._state_count < DEFERRED_STATE_COUNT
        cursor.step_count = cursor.episode_count = 0
        while (
            self._simulator.run_native(native.replay_records, cursor.address) == native.OTHER_COUNTS
        ):
            start = cursor.offset + native.HEADER_SIZE
            simulator = self._simulators.get(words[start : start + cursor.class_count].tobytes())
            if simulator is None:
                break
            self._simulator, cursor.context, cursor.is_in_episode = simulator, simulator.context, 0
        self.statistics.step_count += cursor.step_count
        self.statistics.episode_count += cursor.episode_count
        return cursor.line_count

    def _get_reward_mode(self) -> int:
        if self.model.learns_rewards or self.agent.checks_rewards:
            return native.CHECK_REWARD
        return native.DEFER_REWARD if self.detects_rewards else native.IGNORE_REWARD

    def _process_line(self, line: bytes) -> None:
        if (record := decode_line(line)) is None:
            return
        if isinstance(record, TraceHeader):  # it recurs in concatenated traces
            self.has_header, self._simulator = True, None
            return
        if not self.has_header:
            raise build_missing_header_error()
        state, step = self._packer.decode_record(record)
        if state is not None:
            self._state_count += 1
            if not (step and self._simulator and self._simulator.state.get_objects() == state):
                self._start_episode(state)
        if step:
            self._process_step(step)

    def _start_episode(self, objects: Objects) -> None:
        self.statistics.episode_count += 1
        self.agent.record_initial_state(objects)
        self._create_simulator(State(self.model.compiled_domain, objects))

    def _create_simulator(self, state: State) -> Simulator:
        self._simulator = simulator = Simulator(self.model.live_transition_model, state)
        self._cursor.context, self._cursor.is_in_episode = simulator.context, 1
        counts = array("q", map(len, state.rows.values())).tobytes()
        context = simulator.context
        arrays = state.cells, context.changes, context.rules, context.rewards
        self._simulator_bytes += SIMULATOR_OVERHEAD_BYTES + sum(
            memoryview(a).nbytes for a in arrays
        )
        if self._simulator_bytes > SIMULATOR_CACHE_BYTES:
            self._simulators, self._simulator_bytes = {}, 0
        self._simulators[counts] = simulator
        return simulator

    def _process_step(self, step: TraceStep) -> None:
        if (simulator := self._simulator) is None:
            raise FieldError("it is missing, and no earlier line gives one", "state")
        check_object_counts(simulator.state, step.changed, "next")
        if step.amount is not None and self._get_reward_mode() == native.DEFER_REWARD:
            self.model.enable_reward_learning()
            self._simulators.clear()
            simulator = self._create_simulator(simulator.state)
        after, location = simulator.state.copy(), f"{self.file}:{self.line_number}"
        after.assign_objects(step.changed)
        self.agent.observe_transition(simulator, step.action, after, step.amount, lambda: location)
        if step.terminated is not None:
            self.agent.check_termination(after, step.terminated, location)
