"""Writes a state as a PNG file, or the states of a plan as a GIF file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from PIL import Image

from doo.dsl.ir.domain import Action
from doo.dsl.support import file_types, limits
from doo.dsl.support.arguments import format_parameter
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import FilePath, write_atomically
from doo.interpreter.rendering.images import ImageRenderer, build_palette
from doo.interpreter.rendering.styles import build_class_styles
from doo.interpreter.rendering.viewport import (
    Viewport,
    expand_area,
    list_grid_styles,
    select_viewport,
)
from doo.interpreter.simulation.replay import replay_actions
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

FIRST_FRAME_MS, LAST_FRAME_MS = 800, 2000
MAX_PALETTE_SAMPLES = 16


def write_picture(
    path: FilePath, state: State, area: Viewport, square: int | None
) -> tuple[int, int]:
    """Write a PNG, and return its width and height."""
    image = _build_renderer(state, area, square).draw(state)
    with write_atomically(path, file_types.PNG) as file:
        image.save(file, "PNG")
    return image.size


def write_animation(
    path: FilePath,
    start: State,
    area: Viewport,
    square: int | None,
    transition_model: TransitionModel,
    actions: Sequence[Action],
    speed: float,
) -> tuple[int, int]:
    """Write a GIF with a frame for each state of `actions`, and return its width and height."""
    iterate_states = partial(_iterate_states, transition_model, start, actions)
    renderer = _build_renderer(start, reduce(expand_area, iterate_states(), area), square)
    suffixes = ["", *(f"   {action.name}" for action in actions)]
    captions = [f"{n} / {len(actions)}{suffix}" for n, suffix in enumerate(suffixes)]
    width, height = renderer.draw(start, "").size
    if width * height * len(captions) > limits.ANIMATION_PIXELS:
        raise DooError(
            f"{len(captions):,} frames of {width} x {height} are past the limit of"
            f" {limits.ANIMATION_PIXELS:,} pixels; make the squares smaller with"
            f" {format_parameter('square')}"
        )
    palette = _sample_palette(renderer, iterate_states(), captions[-1])
    frames = (
        renderer.draw(state, caption).quantize(palette=palette, dither=Image.Dither.NONE)
        for state, caption in zip(iterate_states(), captions, strict=True)
    )
    durations = [10 * round(100 / speed)] * len(captions)
    durations[0], durations[-1] = (
        max(FIRST_FRAME_MS, durations[0]),
        max(LAST_FRAME_MS, durations[0]),
    )
    with write_atomically(path, file_types.GIF) as file:
        next(frames).save(
            file, "GIF", save_all=True, append_images=frames, duration=durations, loop=0
        )
    return width, height


def _sample_palette(renderer: ImageRenderer, states: Iterator[State], caption: str) -> Image.Image:
    """One palette for all frames, from the frames that introduce a colour."""
    samples: list[Image.Image] = []
    seen_colours: set[object] = set()
    for state in states:
        colours = {
            (appearance.colour, appearance.shape, appearance.flags)
            for class_style in build_class_styles(state.compiled_domain.domain)
            if class_style.mutable_attributes or class_style.styles
            for appearance in class_style.list_appearances(state)
        }
        if not samples or (not colours <= seen_colours and len(samples) < MAX_PALETTE_SAMPLES):
            samples.append(renderer.draw(state, caption))
            seen_colours |= colours
    return build_palette(samples)


def _iterate_states(
    transition_model: TransitionModel, start: State, actions: Sequence[Action]
) -> Iterator[State]:
    """Yields one mutable state: at the start, and after each action."""
    simulator = Simulator(transition_model, start.copy())
    yield simulator.state
    for step in replay_actions(simulator, actions):
        if step.outcome is None:
            raise DooError(f"cannot animate step {step.number}, {step.action.name}: it is unknown")
        yield step.state


def _build_renderer(start: State, area: Viewport, square: int | None) -> ImageRenderer:
    if square is not None and list_grid_styles(start):
        viewport = select_viewport(start, area)
        max_square = min(
            limits.SQUARE_PIXELS, limits.PICTURE_SIDE // max(viewport.width, viewport.height)
        )
        if not 1 <= square <= max_square:
            raise UsageError(
                f"a square of this problem can have from 1 to {max_square:,} pixels a side"
            )
    return ImageRenderer(area, square)
