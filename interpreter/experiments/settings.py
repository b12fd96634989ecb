"""The settings of an experiment, as plain data that can be sent to workers."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

from doo.dsl.ir.domain import Domain


class CodeReference(Struct, frozen=True):
    """A user's class or function. `user_code.py` creates and resolves these."""

    path: str = field(name="path")  # module:name
    directory: str = field(name="directory", default="")  # searched first for the module
    digest: str = field(name="source_digest", default="")  # of the module's file


class AgentSettings(Struct, frozen=True):
    name: str = field(name="name")
    # "deictic", "propositional" or "tabular".
    representation: str = field(name="representation", default="deictic")
    predictor: str = field(name="predictor", default="exact")
    # Whether the agent keeps its model from one stage to the next.
    transfer: bool = field(name="transfer", default=False)
    learn_rewards: bool = field(name="learn_rewards", default=False)
    discover: bool = field(name="discover", default=False)  # it selects its own predicates
    # A user's agent, and the keyword arguments that create it.
    factory: CodeReference | None = field(name="factory", default=None)
    options: dict[str, Any] = field(name="options", default_factory=dict)


class ExperimentStage(Struct, frozen=True):
    """Training and test problems, with their settings. A stage is one panel of a figure."""

    name: str = field(name="name")
    train: tuple[str, ...] = field(name="train", default=())  # empty: the domain's own
    test: tuple[str, ...] = field(name="test", default=())  # likewise
    episodes: int = field(name="episodes", default=100)
    tests: int = field(name="tests", default=10)  # draws of each test problem that is random
    train_steps: int = field(name="train_steps", default=500)
    test_steps: int = field(name="test_steps", default=500)
    training: str = field(name="training", default="pursue")  # or explore
    test_after: str = field(name="test_after", default="episode")  # or change
    stop_when_optimal: bool = field(name="stop_when_optimal", default=False)
    search_memory_limit_mb: int = field(name="search_megabytes", default=256)
    # The `Domain.sources` of a domain that replaces the experiment's in this stage.
    domain_sources: tuple[tuple[str, str], ...] = field(name="domain", default=())
    # An external environment, which replaces `train` and `test`: a Gymnasium id or a factory.
    env: str | CodeReference | None = field(name="env", default=None)
    env_options: dict[str, Any] | None = field(name="env_options", default=None)
    to_objects: CodeReference | None = field(name="to_objects", default=None)
    actions: dict[str, Any] | None = field(name="actions", default=None)


class PublishedResult(Struct, frozen=True):
    """A published count of training steps, plotted beside the measured ones."""

    name: str = field(name="name")
    step_count: int = field(name="steps")


class ExperimentDefinition(NamedTuple):
    name: str
    title: str
    domain: Domain
    runs: int
    seed: int
    agents: tuple[AgentSettings, ...]
    stages: tuple[ExperimentStage, ...]
    published: tuple[PublishedResult, ...] = ()


@cache
def get_wire_keys(struct_type: type[Struct]) -> tuple[str, ...]:
    return tuple(field.encode_name for field in structs.fields(struct_type))


def convert_to_row(record: Struct) -> dict[str, Any]:
    return dict(zip(get_wire_keys(type(record)), structs.astuple(record), strict=True))
