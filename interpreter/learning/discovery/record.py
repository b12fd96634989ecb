"""What a discovered model keeps besides its observations."""

from __future__ import annotations

from typing import NamedTuple

from doo.dsl.ir.domain import Objects


class RecordedTransition(NamedTuple):
    objects: Objects
    action_index: int
    next_objects: Objects
    amount: int | None  # the reward in REWARD_UNITs, if one was observed
    source: str


class DiscoveryRecord(NamedTuple):
    text: str  # the generated declarations and hypothesis blocks
    transitions: tuple[RecordedTransition, ...]  # observing these again resumes discovery
