"""The `doo-model` wire format, as specified in `docs/guides/learning.md`."""

from __future__ import annotations

import json
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters
from doo.interpreter.formats.plain_data import format_json_value

FORMAT = "doo-model"
# Version 2 adds the keys `discovery` and `lifted`. A model with neither is written as version 1, so
# that older releases read it, and refuse only the models that they would misread.
STRICT_VERSION, EXTENDED_VERSION = VERSIONS = 1, 2
StoredObjects = dict[str, list[tuple[int, ...]]]


class ModelFileError(DooError):
    def __init__(self, message: str) -> None:
        super().__init__(replace_control_characters(message))


class StoredObservation(Struct, array_like=True, forbid_unknown_fields=True):
    signature: Annotated[str, Meta(pattern=r"\A[01]*\Z")]
    old: int
    new: int
    source: str


class StoredEffectLearner(Struct, omit_defaults=True):
    hypothesis_name: str = field(name="pair")
    predicate_names: list[str] = field(name="predicates")
    unknown_count: Annotated[int, Meta(ge=0)] = field(name="unknowns")
    observations: list[StoredObservation] = field(name="observations")
    has_extension_types: bool = field(name="extended", default=False)


class StoredTransition(Struct, array_like=True, forbid_unknown_fields=True):
    objects: StoredObjects
    action_name: str
    changed_objects: StoredObjects  # only the classes whose rows the step changed
    amount: int | None
    source: str


class StoredDiscovery(Struct):
    text: str = field(name="text")
    transitions: list[StoredTransition] = field(name="transitions")


class StoredStep(Struct, array_like=True, forbid_unknown_fields=True):
    state: dict[str, Any] | None  # None: the state after the previous step
    action_name: str
    changes: dict[str, Any]  # only the classes and relations that the step changed
    is_applicable: bool | None
    source: str


class StoredLiftedModel(Struct):
    allows_negation: bool = field(name="negation")
    allows_equality: bool = field(name="equality")
    is_boolean: bool = field(name="boolean")
    steps: list[StoredStep] = field(name="steps")


class StoredModel(Struct, omit_defaults=True):
    format_name: str = field(name="format")
    version: int = field(name="version")
    predictor: str = field(name="predictor")
    learns_rewards: bool = field(name="learns_rewards")
    domain_file: str = field(name="file")
    domain_text: str = field(name="text")
    imports: dict[str, str] = field(name="imports")
    initial_states: list[StoredObjects] = field(name="starts")
    effect_learners: list[StoredEffectLearner] = field(name="pairs")
    discovery: StoredDiscovery | None = field(name="discovery", default=None)
    lifted: StoredLiftedModel | None = field(name="lifted", default=None)


def encode_model(stored: StoredModel) -> str:
    """JSON with one line per key and per effect learner, so that two files can be diffed."""
    data = msgspec.to_builtins(stored)
    data["checksum"] = compute_checksum(data)
    learner_lines = ",\n".join(map(json.dumps, data.pop("pairs")))
    lines = [f"{json.dumps(key)}: {json.dumps(value)}," for key, value in data.items()]
    return "\n".join(["{", *lines, '"pairs": [', learner_lines, "]", "}\n"])


def decode_model(text: str, name: str) -> StoredModel:
    """Check the format, version, checksum and types. `name` is the file's, for errors."""
    try:
        # Not msgspec's parser: that refuses the surrogate escapes of a non-UTF-8 file name.
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it is a trace" if '"doo-trace"' in text[:100] else f"it is not valid JSON: {error}"
        raise ModelFileError(f"{name} is not a doo model, or is damaged: {cause}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ModelFileError(f'{name} is not a doo model: it lacks "format": "{FORMAT}"')
    if data.get("version") not in VERSIONS:
        version = format_json_value(data.get("version"))
        supported = " and ".join(map(str, VERSIONS))
        raise ModelFileError(
            f"{name} is a model of format {version}, and this doo reads {supported}"
        )
    try:
        if data.get("checksum") != compute_checksum(data):
            raise ValueError("its checksum does not match its content")
        return msgspec.convert(data, StoredModel)
    except (msgspec.ValidationError, RecursionError, ValueError) as error:
        raise ModelFileError(f"{name} is damaged: {error}") from None


def compute_checksum(data: dict[str, Any]) -> str:
    """Hash the content, independent of JSON formatting, to detect well-formed corruption."""
    content = {key: value for key, value in data.items() if key != "checksum"}
    return sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
