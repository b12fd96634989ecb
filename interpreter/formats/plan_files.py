"""Plans as text: action names, LURD, and the output of `doo plan` or of a PDDL planner."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Domain, Objects, Rule
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath, read_text
from doo.dsl.support.messages import format_count, format_suggestion
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.interpreter.formats.pddl.plans import InvalidStepError, PddlStepCodec
from doo.interpreter.formats.run_lengths import RunLengthError, expand_run_lengths

LURD_LETTERS = {(-1, 0): "l", (0, 1): "u", (1, 0): "r", (0, -1): "d"}
LURD_PATTERN = re.compile(r"[0-9(]*+[lurd][lurd0-9()]*+", re.I)
ACTION_NAME_PATTERN = re.compile(r"\w+\s*\([^()]*\)(?=[\s,]|$)|[^\s,]+")
OPERATOR_PATTERN = re.compile(r"\s*+(?:[0-9.]++\s*+:\s*+)?\(\s*+(\w[\w.\s-]*+)\)\s*+(?:\[.*\]\s*)?")
WORD_PATTERN = re.compile(r"\S+")
COMMENT_PATTERN = re.compile(r"[;#].*")
FF_STEP = re.compile(r"\s*+(?:step\s++)?[0-9]++:\s*+(\w[\w.\s-]*+)", re.I)
FF_START = re.compile(r"\s*+ff: (?:found legal plan|goal can be simplified to TRUE)")
FF_END = re.compile(r"\s*+(?:time spent|plan cost):")
# The lines that `doo plan` prints before each plan, and after the last.
RESULT_HEADING = re.compile(
    r"([^\s;#].*?): (?:(solved|feasible) in [0-9,]++ steps?, reward "
    r"|(unsolvable|unknown|limit|unbounded): )"
)
RESULT_TOTALS = re.compile(r"[0-9,]++ [a-z]++(?:, [0-9,]++ [a-z]++)*+\s*")
PlanStep = tuple[Action, SourceSpan]


def find_lurd_actions(domain: Domain) -> dict[str, Action]:
    """The action for each of l, u, r and d. A letter that several actions fit has none."""
    by_letter: dict[str, list[Action]] = {}
    # Rules shared by all actions (`action any`) do not determine an action's direction.
    spans = [{rule.span for rule in action.rules} for action in domain.actions]
    shared_spans = (
        set.intersection(*spans) if len({a.family for a in domain.actions}) > 1 else set()
    )
    for action in (action for action in domain.actions if not action.parameters):
        specific_rules = [
            rule
            for rule in action.rules
            if rule.span not in shared_spans and rule.attribute.name and not rule.effect.is_term
        ]
        if letter := LURD_LETTERS.get(action.offset or _infer_displacement(domain, specific_rules)):
            by_letter.setdefault(letter, []).append(action)
    return {letter: actions[0] for letter, actions in by_letter.items() if len(actions) == 1}


def _infer_displacement(domain: Domain, rules: Sequence[Rule]) -> tuple[int, int]:
    """The unique (dx, dy) by which `rules` change a position, or (0, 0)."""
    displacements: tuple[set[int], set[int]] = (set(), set())
    for attribute, effect, *_ in rules:
        position = domain.classes[attribute.class_name].position or ()
        if attribute in position and not effect.is_identity:
            samples = range(max(attribute.type.low, 1), min(attribute.type.high, 3) + 1)
            displacements[position.index(attribute)].update(effect.apply(v) - v for v in samples)
    if any(len(found) > 1 for found in displacements):
        return 0, 0
    return sum(displacements[0]), sum(displacements[1])


def format_lurd(domain: Domain, states: Sequence[Objects], actions: Sequence[Action]) -> str:
    """A plan's letters, in upper case where more than one object moved.

    `states` holds the initial state and each successor state, all in the same object order.
    """
    letters = {action.index: letter for letter, action in find_lurd_actions(domain).items()}
    output_letters = []
    for action, before, after in zip(actions, states[:-1], states[1:], strict=True):
        if action.index not in letters:
            raise DooError(
                f"LURD has no letter for {action.name}: it writes only the one action that "
                "steps left, up, right or down"
            )
        is_push = _count_moved_objects(domain, before, after) > 1
        output_letters.append(letters[action.index].upper() if is_push else letters[action.index])
    return "".join(output_letters)


def _count_moved_objects(domain: Domain, before: Objects, after: Objects) -> int:
    return sum(
        any(old[attribute.column] != new[attribute.column] for attribute in cls.position)
        for name, cls in domain.classes.items()
        if cls.position and before[name] != after[name]
        for old, new in zip(before[name], after[name], strict=True)
    )


class PlanEntry(NamedTuple):
    """One plan in a file. Its actions are resolved only if it is selected."""

    problem: str | None  # None if the format does not name it
    status: str
    span: SourceSpan
    lines: list[SourceSpan]
    json_record: Mapping[str, object] | None = None

    def parse_steps(self, domain: Domain, objects: Objects | None = None) -> list[PlanStep]:
        """A relational domain needs the problem's `objects`."""
        if self.status not in ("solved", "feasible"):
            raise _build_plan_error(
                self.span, f"this line has no plan: its status is {self.status}"
            )
        parser = _PlanParser(domain, objects)
        if self.json_record is not None:
            return list(parser.parse_json_actions(self.span, self.json_record.get("actions")))
        return [step for line in self.lines for step in parser.parse_line(line)]


def read_plan(
    path: FilePath, domain: Domain, problem: str | None = None, objects: Objects | None = None
) -> list[PlanStep]:
    """The actions of a plan file, with their source spans. `problem` selects among plans."""
    return select_plan_entry(read_plan_entries(path), problem).parse_steps(domain, objects)


def parse_plan_line(
    line: SourceSpan, domain: Domain, objects: Objects | None = None
) -> list[PlanStep]:
    """Parse the actions on one line, in any supported plan format."""
    return _split_entries([line], line)[0].parse_steps(domain, objects)


def read_plan_entries(path: FilePath) -> list[PlanEntry]:
    """The plans in a file: at least one, which may be empty."""
    file = os.fspath(path)
    lines = [
        SourceSpan(file, number, 1, len(line), line)
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip()
    ]
    return _split_entries(lines, SourceSpan(file, 1, 1))


def select_plan_entry(entries: Sequence[PlanEntry], problem: str | None) -> PlanEntry:
    matches = [entry for entry in entries if len(entries) == 1 or entry.problem == problem]
    if len(matches) != 1:
        found = format_count(len(matches if problem else entries), "plan")
        found += f" for {problem}" if problem else ""
        file = entries[0].span.file
        raise UsageError(f"{file} has {found}; choose a problem that has exactly one")
    return matches[0]


def _split_entries(lines: list[SourceSpan], start: SourceSpan) -> list[PlanEntry]:
    if lines and lines[0].source_line.lstrip().startswith("{"):
        return [_parse_json_entry(line) for line in lines]
    for index, line in enumerate(lines):
        if FF_START.match(line.source_line):  # the plan is inside a log
            body = takewhile(lambda later: not FF_END.match(later.source_line), lines[index + 1 :])
            return [PlanEntry(None, "solved", line, list(body))]
    entries = [PlanEntry(None, "solved", start, [])]
    for line in lines:
        if heading := RESULT_HEADING.match(line.source_line):
            entries.append(PlanEntry(heading[1], heading[2] or heading[3], line, []))
        elif len(entries) > 1 and RESULT_TOTALS.fullmatch(line.source_line):
            continue
        elif COMMENT_PATTERN.sub("", line.source_line).strip():
            entries[-1].lines.append(line)
    return entries if entries[0].lines or len(entries) == 1 else entries[1:]


def _build_plan_error(span: SourceSpan, message: str, hint: str = "") -> InvalidFileError:
    return InvalidFileError([Diagnostic(span, "error", "bad-plan", message, hint)])


def _parse_json_entry(line: SourceSpan) -> PlanEntry:
    try:
        record = json.loads(line.source_line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise _build_plan_error(
            line, "this line is not one JSON object, as `doo plan --json` writes"
        )
    problem = record["problem"] if isinstance(record.get("problem"), str) else None
    return PlanEntry(problem, str(record.get("status", "solved")), line, [], record)


class _PlanParser:
    def __init__(self, domain: Domain, objects: Objects | None) -> None:
        self.domain, self.ground_parser = domain, None
        if domain.is_relational:
            from doo.interpreter.formats.relational_data import GroundActionParser

            if objects is None:
                raise UsageError(f"a plan for {domain.file} can be read only with its problem")
            self.ground_parser = GroundActionParser(domain, objects)
        self.actions_by_name = {action.name.replace(" ", ""): action for action in domain.actions}
        self.codec = PddlStepCodec(domain, objects)
        self.actions_by_letter = find_lurd_actions(domain)
        self.letter_count = 0

    def parse_json_actions(self, line: SourceSpan, names: object) -> Iterator[PlanStep]:
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise _build_plan_error(line, 'this line has no list of names under "actions"')
        position = line.source_line.find('"actions"') + 1
        for name in names:
            quoted = json.dumps(name)
            if (start := line.source_line.find(quoted, position)) >= 0:
                position = start + len(quoted)
            span = line._replace(column=max(start, 0) + 1, length=len(quoted))
            yield self._find_action(name.replace(" ", ""), span), span

    def parse_line(self, line: SourceSpan) -> Iterator[PlanStep]:
        text = COMMENT_PATTERN.sub("", line.source_line)
        operator = OPERATOR_PATTERN.fullmatch(text) or FF_STEP.fullmatch(text)
        if operator and not (self.actions_by_letter and LURD_PATTERN.fullmatch(text.strip())):
            if operator[1].strip().lower() != "reach-goal":  # FF's own step for a disjunctive goal
                yield self._parse_operator(line, operator)
            return
        for word in ACTION_NAME_PATTERN.finditer(text):
            span = line._replace(column=word.start() + 1, length=len(word[0]))
            name = "".join(word[0].split())
            if (
                name not in self.actions_by_name
                and self.actions_by_letter
                and LURD_PATTERN.fullmatch(name)
            ):
                yield from self._parse_lurd(name, span)
            else:
                yield self._find_action(name, span), span

    def _parse_operator(self, line: SourceSpan, operator: re.Match[str]) -> PlanStep:
        words = list(WORD_PATTERN.finditer(operator.string, *operator.span(1)))
        spans = [line._replace(column=word.start() + 1, length=len(word[0])) for word in words]
        try:
            return self.codec.parse_step([word[0] for word in words]), spans[0]
        except InvalidStepError as error:
            raise _build_plan_error(spans[error.word_index], str(error), error.hint) from None

    def _parse_lurd(self, word: str, span: SourceSpan) -> Iterator[PlanStep]:
        try:
            letters = expand_run_lengths(word, limits.PLAN_STEPS, self.letter_count)
        except RunLengthError as error:
            raise _build_plan_error(_get_character_span(span, error.index), error.cause) from None
        self.letter_count += len(letters)
        is_literal = letters == word
        for index, letter in enumerate(letters.lower()):
            letter_span = _get_character_span(span, index) if is_literal else span
            if letter not in self.actions_by_letter:
                raise _build_plan_error(
                    letter_span, f"no single action of {self.domain.name} stands for `{letter}`"
                )
            yield (
                self._find_action(self.actions_by_letter[letter].name.replace(" ", ""), span),
                letter_span,
            )

    def _find_action(self, name: str, span: SourceSpan) -> Action:
        if self.ground_parser:
            from doo.interpreter.formats.plain_data import FieldError

            try:
                return self.ground_parser.parse_action(name)
            except FieldError as error:
                raise _build_plan_error(span, error.message) from None
        if name not in self.actions_by_name:
            message = f"{self.domain.name} has no action {name[:80]}"
            raise _build_plan_error(span, message, _suggest_action(name[:80], self.actions_by_name))
        return self.actions_by_name[name]


def _suggest_action(word: str, actions: Mapping[str, Action]) -> str:
    """A bare `East` or `Move` is most likely a part of `Move(East)`."""
    matches = (name for name in actions if word.lower() in re.findall(r"\w+", name.lower()))
    return (
        f"did you mean {name}?" if (name := next(matches, "")) else format_suggestion(word, actions)
    )


def _get_character_span(span: SourceSpan, index: int) -> SourceSpan:
    return span._replace(column=span.column + index, length=1)
