"""`doo play` on a terminal: key bindings and screen layout."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits
from textwrap import wrap

from rich.console import Console

from doo.cli import terminal
from doo.dsl.ir.domain import Action, Domain
from doo.dsl.ir.relational import bind_action
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import replace_control_characters
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.debugger.session import PlaySession, StepReport
from doo.interpreter.formats.plan_files import LURD_LETTERS, find_lurd_actions
from doo.interpreter.rendering.styles import Colour
from doo.interpreter.rendering.text import FAINT, arrange_blocks, clip_line, colour_text, draw_text
from doo.interpreter.rendering.viewport import list_grid_styles
from doo.interpreter.simulation.state import State

UNDO_KEY, RESTART_KEY, QUIT_KEY, PROMPT_KEY = "u", "r", "q", ":"
ACTION_KEYS = ascii_lowercase + digits + ascii_uppercase
ARROW_BY_LETTER = {"u": "↑", "r": "→", "d": "↓", "l": "←"}
SUCCESS_COLOUR, FAILURE_COLOUR, WARNING_COLOUR = (46, 158, 91), (226, 87, 76), (217, 146, 46)
STATUS_COLOURS = {
    "fired": SUCCESS_COLOUR,
    "stopped": WARNING_COLOUR,
    "right": SUCCESS_COLOUR,
    "wrong": FAILURE_COLOUR,
    "unknown": WARNING_COLOUR,
}
STEP_REPORT_HEIGHT, MIN_MAP_HEIGHT = 4, 6
MAX_CELL_WIDTH, MIN_PANEL_WIDTH, UNLIMITED_WIDTH = 4, 38, 10**6  # columns


def build_key_bindings(domain: Domain) -> dict[str, Action]:
    """Bind arrows to moves, and an unused character, preferably of its name, to other actions."""
    actions = [action for action in domain.actions if not action.parameters]
    moves = {LURD_LETTERS[a.offset]: a for a in reversed(actions) if a.offset in LURD_LETTERS}
    moves |= find_lurd_actions(domain)
    keys = {arrow: moves[letter] for letter, arrow in ARROW_BY_LETTER.items() if letter in moves}
    unbound_keys = set(ACTION_KEYS) - {UNDO_KEY, RESTART_KEY, QUIT_KEY}
    for action in actions:
        if unbound_keys and action not in moves.values():
            name = action.name.removeprefix(action.family) + action.family
            if len(action.arguments) > 1:  # no letter identifies these, so bind in order
                name = ""
            key = next(key for key in name.lower() + ACTION_KEYS if key in unbound_keys)
            unbound_keys.remove(key)
            keys[key] = action
    return keys


def bind_applicable_actions(session: PlaySession) -> dict[str, Action]:
    """Add a key for each applicable action that has object parameters, while keys remain."""
    keys = build_key_bindings(session.domain)
    if not session.domain.is_relational:
        return keys
    keys = {key: bind_action(action, (), session.state.names) for key, action in keys.items()}
    actions = (action for action in session.list_applicable_actions() if action.parameters)
    first_actions = [*islice(actions, len(ACTION_KEYS))]
    # Such an action gets an arrow if it is the only applicable one in its direction.
    for arrow, offset in ((ARROW_BY_LETTER[letter], o) for o, letter in LURD_LETTERS.items()):
        matching = [action for action in first_actions if action.offset == offset]
        if arrow not in keys and len(matching) == 1:
            keys[arrow] = first_actions.pop(first_actions.index(matching[0]))
    used_keys = {*keys, UNDO_KEY, RESTART_KEY, QUIT_KEY}
    unbound_keys = (key for key in digits[1:] + ascii_letters if key not in used_keys)
    return keys | dict(zip(unbound_keys, first_actions, strict=False))


class PlayScreen:
    def __init__(self, create_session: Callable[[], PlaySession]) -> None:
        self.create_session, self.session = create_session, create_session()
        self.key_bindings = bind_applicable_actions(self.session)
        self.console = Console()
        self.uses_colour = not self.console.no_color
        self.last_event: StepReport | str = ""  # the last step, or a message
        self.prompt_text: str | None = None  # not None after PROMPT_KEY
        self.has_misprediction = False

    def run_event_loop(self) -> None:
        with terminal.open_full_screen(self.console) as key_batches:
            terminal.draw_lines(self.console, self.render_lines(*self.console.size))
            for batch in key_batches:
                for key in batch:
                    if key == terminal.END_OF_INPUT or (
                        key == QUIT_KEY and self.prompt_text is None
                    ):
                        return
                    self.handle_key(key)
                terminal.draw_lines(self.console, self.render_lines(*self.console.size))

    def handle_key(self, key: str) -> None:
        try:
            if self.prompt_text is not None:
                self._handle_prompt_key(self.prompt_text, key)
            elif key in self.key_bindings:
                self._apply_action(self.key_bindings[key])
            elif key == UNDO_KEY or key in terminal.ERASE:
                self.last_event = self.session.undo_step()
            elif key == RESTART_KEY:
                self._restart_session()
            elif key == PROMPT_KEY:
                self.prompt_text = ""
        except DooError as error:
            self.last_event = str(error)
        if self.prompt_text is None:
            self.key_bindings = bind_applicable_actions(self.session)

    def _handle_prompt_key(self, prompt_text: str, key: str) -> None:
        if key in terminal.ENTER:
            self.prompt_text = None
            line = SourceSpan("typed", 1, 1, len(prompt_text), prompt_text)
            for action, _ in self.session.parse_actions(line):
                self._apply_action(action)
        elif key == terminal.ESCAPE:
            self.prompt_text = None
        elif key in terminal.ERASE:
            self.prompt_text = prompt_text[:-1]
        elif key.isprintable():
            self.prompt_text = prompt_text + key

    def _apply_action(self, action: Action) -> None:
        if not self.session.ending:
            self.last_event = self.session.take_step(action)
            self.has_misprediction |= self.last_event.prediction_status == "wrong"

    def _restart_session(self) -> None:
        """Reload the domain file, so that edits take effect."""
        previous_session, self.session = self.session, self.create_session()
        edited = previous_session.domain.sources != self.session.domain.sources
        self.last_event = "restarted, with the file as it is now" if edited else "restarted"

    def render_lines(self, width: int, height: int) -> list[str]:
        session = self.session
        status = replace_control_characters(f"{session.domain.name}, {session.format_status()}")
        if session.ending:
            status = self._apply_colour(
                status, SUCCESS_COLOUR if session.ending == "goal" else FAILURE_COLOUR
            )
        keys, step_report = self._render_key_help(width, height), self._render_step_report(width)
        available_height = height - len(keys) - 3
        map_width = MAX_CELL_WIDTH * session.area.width + 1
        fits_side_panel = (
            list_grid_styles(session.state)
            and width - map_width >= MIN_PANEL_WIDTH
            and not session.has_comparison
        )
        if (
            fits_side_panel
            and len(self._render_states(width, height)) > available_height - STEP_REPORT_HEIGHT
        ):
            panel_width = width - map_width - 2  # a tall map gets a side panel
            body = [status, "", *self._render_step_report(panel_width)]
            panel = _stack_lines(
                body, self._render_key_help(panel_width, height), panel_width, height
            )
            left = self._render_states(map_width, height)
            return arrange_blocks(
                [[left[0].ljust(map_width), *left[1:]], panel], UNLIMITED_WIDTH, gap=2
            )
        available_height = max(
            MIN_MAP_HEIGHT, available_height - max(len(step_report), STEP_REPORT_HEIGHT)
        )
        body = [status, "", *self._render_states(width, available_height), "", *step_report]
        return _stack_lines(body, keys, width, height)

    def _render_states(self, width: int, available_height: int) -> list[str]:
        def render_state(state: State, width: int, available_height: int) -> list[str]:
            text = draw_text(
                state, self.uses_colour, area=self.session.area, max_size=(width, available_height)
            )
            lines = text.split("\n")
            return (
                lines if len(lines) <= available_height else [*lines[: available_height - 1], "..."]
            )

        if not self.session.has_comparison:
            return render_state(self.session.state, width, available_height)
        half_width = (width - 4) // 2
        height = available_height - 1
        actual_lines = [
            "truth".ljust(half_width),
            *render_state(self.session.state, half_width, height),
        ]
        predicted_lines = ["model"]
        if isinstance(report := self.last_event, StepReport) and (
            status := report.prediction_status
        ):
            predicted_lines = [f"model: {self._apply_colour(status, STATUS_COLOURS[status])}"]
            predicted_lines += (
                render_state(report.predicted, half_width, height) if report.predicted else []
            )
        return arrange_blocks([actual_lines, predicted_lines], UNLIMITED_WIDTH)

    def _render_step_report(self, width: int) -> list[str]:
        if not isinstance(report := self.last_event, StepReport):
            return replace_control_characters(report).split("\n")
        lines = wrap(replace_control_characters(report.headline), width)
        indent = " " * (11 if width > 60 else 4)
        for annotation in report.annotations:
            kind, text = annotation.kind, replace_control_characters(f"  {annotation}")
            first, *rest = wrap(text, width, subsequent_indent=indent)
            status = (report.prediction_status or "") if kind == "model" else kind
            coloured_kind = self._apply_colour(kind, STATUS_COLOURS.get(status, FAINT))
            lines += [first.replace(kind, coloured_kind, 1), *rest]
        return lines

    def _render_key_help(self, width: int, height: int) -> list[str]:
        if self.prompt_text is not None:
            return [f"action: {self.prompt_text}█"]
        actions = (
            [] if self.session.ending else [(key, a.name) for key, a in self.key_bindings.items()]
        )
        controls = [
            (UNDO_KEY, "undo"),
            (RESTART_KEY, "restart"),
            (PROMPT_KEY, "type an action"),
            (QUIT_KEY, "quit"),
        ]

        def format_entries(entries: list[tuple[str, str]]) -> list[str]:
            blocks = [
                [f"{key} {self._apply_colour(replace_control_characters(name), FAINT)}"]
                for key, name in entries
            ]
            return list(filter(None, arrange_blocks(blocks, width, gap=3)))

        return format_entries(actions)[: max(1, height // 6)] + format_entries(controls)

    def _apply_colour(self, text: str, colour: Colour) -> str:
        return colour_text(text, colour) if self.uses_colour else text


def _stack_lines(body: list[str], footer: list[str], width: int, height: int) -> list[str]:
    lines = (body + [""] * height)[: max(1, height - len(footer))] + footer
    return [clip_line(line, width) for line in lines]
