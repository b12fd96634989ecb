"""Plans in the format of the planning competitions: `(stack a b)`, one action on each line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from doo.dsl.ir.domain import Action, Domain, Objects
from doo.dsl.ir.relational import GroundAction, RelationalObjects, bind_action, compute_id_ranges
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import format_count, format_suggestion
from doo.interpreter.formats.pddl.names import make_action_names, make_object_names

CASE_SUFFIX_PATTERN = re.compile(r"(?:_[0-9]+)$")


class InvalidStepError(DooError):
    def __init__(self, word_index: int, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.word_index, self.hint = word_index, hint


class PddlStepCodec:
    """Converts between the actions of one problem and their words in PDDL."""

    def __init__(self, domain: Domain, objects: Objects | None) -> None:
        self.domain, self.action_names = domain, make_action_names(domain)
        self.actions = {self.action_names[action.name]: action for action in domain.actions}
        self.names: Sequence[str] = ()
        self.pddl_names: list[str] = []
        self.id_ranges: dict[str, range] = {}
        if isinstance(objects, RelationalObjects):
            self.names, self.pddl_names = objects.names, make_object_names(domain, objects.names)
            self.id_ranges = compute_id_ranges(domain.classes, lambda name: len(objects[name]))
        self.ids = {name: object_id for object_id, name in enumerate(self.pddl_names) if object_id}

    def format_step(self, action: Action) -> str:
        schema, ids = (
            (action.schema, action.objects) if isinstance(action, GroundAction) else (action, ())
        )
        return f"({' '.join([self.action_names[schema.name], *(self.pddl_names[i] for i in ids)])})"

    def parse_step(self, words: Sequence[str]) -> Action:
        """An export's numbered case of an action may have more arguments, which are ignored."""
        name, *arguments = (word.lower() for word in words)
        action = self.actions.get(name) or self.actions.get(CASE_SUFFIX_PATTERN.sub("", name))
        if action is None:
            message = f"{self.domain.name} has no action {name[:80]}"
            raise InvalidStepError(0, message, format_suggestion(name[:80], self.actions))
        count = len(action.parameters)
        if len(arguments) < count or (len(arguments) > count and name in self.actions):
            message = f"{name} takes {format_count(count, 'argument')}, not {len(arguments)}"
            raise InvalidStepError(0, message)
        if not self.domain.is_relational:
            return action
        for index, (parameter, word) in enumerate(
            zip(action.parameters, arguments, strict=False), 1
        ):
            if word not in self.ids:
                message = f"the problem has no object {word[:80]}"
                raise InvalidStepError(index, message, format_suggestion(word[:80], self.ids))
            if self.ids[word] not in self.id_ranges[class_name := parameter.object_class.name]:
                message = (
                    f"argument {index} of {name} has the type {class_name}, and {word} does not"
                )
                raise InvalidStepError(index, message)
        return bind_action(action, [self.ids[word] for word in arguments[:count]], self.names)
