"""The observed transitions, kept so that signatures can be recomputed for other candidates."""

from __future__ import annotations

from hashlib import blake2b
from typing import NamedTuple

from doo.dsl.ir.domain import Action
from doo.interpreter.simulation.state import State

MAX_BUFFER_BYTES = 256_000_000
TRANSITION_OVERHEAD_BYTES = 1_500


class BufferedTransition(NamedTuple):
    before: State
    action: Action
    after: State
    amount: int | None
    source: str


class ReplayBuffer:
    def __init__(self) -> None:
        self.transitions: list[BufferedTransition] = []
        self._digests: set[bytes] = set()
        self._free_bytes = MAX_BUFFER_BYTES

    def add_transition(self, transition: BufferedTransition) -> bool:
        """Append a copy, unless an equal transition is stored. Return whether it was appended."""
        if (digest := _compute_digest(transition)) in self._digests:
            return False
        self._digests.add(digest)
        before, after = transition.before.copy(), transition.after.copy()
        self.transitions.append(transition._replace(before=before, after=after))
        self._free_bytes -= _estimate_bytes(transition)
        return True

    @property
    def is_full(self) -> bool:
        return self._free_bytes < 0

    def discard_last(self) -> None:
        transition = self.transitions.pop()
        self._digests.remove(_compute_digest(transition))
        self._free_bytes += _estimate_bytes(transition)


def _compute_digest(transition: BufferedTransition) -> bytes:
    before, action, after, amount, _ = transition
    content = bytes(before.cells) + bytes(after.cells) + f"{action.index} {amount}".encode()
    return blake2b(content, digest_size=16).digest()


def _estimate_bytes(transition: BufferedTransition) -> int:
    return 2 * transition.before.cells.nbytes + TRANSITION_OVERHEAD_BYTES
