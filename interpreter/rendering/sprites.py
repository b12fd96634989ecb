"""Shapes as polygons within -1..1, with y up, and their sprites, antialiased by supersampling."""

from __future__ import annotations

from functools import lru_cache
from math import atan2, cos, pi, sin
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from doo.interpreter.rendering.styles import Appearance, Colour

Points = list[tuple[float, float]]

WHITE: Colour = (255, 255, 255)
INK: Colour = (38, 44, 56)
SUPERSAMPLING = 4
MIN_SHAPE_PIXELS = 4  # pixels a side, below which a shape fills its square
MIN_DETAIL_PIXELS = 12  # pixels a side, below which a shape has no label, dots or arrow


class Polygon(NamedTuple):
    outline: Points
    tone: str = "main"  # the object's colour, or dark, light, ink, white or clear
    border_tone: str = ""


def rotate_points(points: Points, angle: float) -> Points:
    return [(x * cos(angle) - y * sin(angle), x * sin(angle) + y * cos(angle)) for x, y in points]


def make_disc(radius: float, x: float = 0, y: float = 0) -> Points:
    return make_rectangle(x - radius, y - radius, x + radius, y + radius, radius)


def make_rectangle(
    left: float,
    bottom: float,
    right: float,
    top: float,
    top_radius: float,
    bottom_radius: float | None = None,
) -> Points:
    """A rounded rectangle. `bottom_radius` defaults to `top_radius`."""
    lower_radius = top_radius if bottom_radius is None else bottom_radius
    corners = [
        (right - top_radius, top - top_radius, top_radius),
        (left + top_radius, top - top_radius, top_radius),
        (left + lower_radius, bottom + lower_radius, lower_radius),
        (right - lower_radius, bottom + lower_radius, lower_radius),
    ]
    return [
        (x + radius * cos(angle), y + radius * sin(angle))
        for quarter, (x, y, radius) in enumerate(corners)
        for angle in ((quarter + step / 12) * pi / 2 for step in range(13))
    ]


def _make_outlined(outline: Points) -> Polygon:
    return Polygon(outline, border_tone="dark")


_STAR = [rotate_points([(0, 0.36 if i % 2 else 0.78)], i * pi / 5)[0] for i in range(10)]
_CROSS_ARM = [(0.22, 0.22), (0.22, 0.66), (-0.22, 0.66)]
_CRATE_BRACE = make_rectangle(-0.7, -0.07, 0.7, 0.07, 0)
_CAR_BODY = [(-0.86, -0.36), (-0.86, 0.04), (-0.6, 0.12), (-0.4, 0.52), (0.28, 0.52), (0.54, 0.12)]
ARROW = [(0.36, 0.0), (-0.26, 0.3), (-0.12, 0.0), (-0.26, -0.3)]

SHAPES: dict[str, list[Polygon]] = {
    "none": [],
    "block": [Polygon(make_rectangle(-1.2, -1.2, 1.2, 1.2, 0))],
    "square": [_make_outlined(make_rectangle(-0.75, -0.75, 0.75, 0.75, 0.2))],
    "circle": [_make_outlined(make_disc(0.66))],
    "ring": [Polygon(make_disc(0.56)), Polygon(make_disc(0.36), "clear")],
    "diamond": [_make_outlined([(0, 0.72), (-0.62, 0), (0, -0.72), (0.62, 0)])],
    "triangle": [_make_outlined([(0, 0.64), (-0.66, -0.54), (0.66, -0.54)])],
    "star": [_make_outlined([(x, y - 0.06) for x, y in _STAR])],
    "cross": [
        _make_outlined([point for i in range(4) for point in rotate_points(_CROSS_ARM, i * pi / 2)])
    ],
    "person": [
        _make_outlined(make_rectangle(-0.52, -0.72, 0.52, 0, 0.46, 0.08)),
        _make_outlined(make_disc(0.32, 0, 0.42)),
    ],
    "car": [
        _make_outlined([*_CAR_BODY, (0.86, 0.02), (0.86, -0.36)]),
        Polygon([(-0.45, 0.12), (-0.31, 0.41), (-0.1, 0.41), (-0.1, 0.12)], "light"),
        Polygon([(0, 0.12), (0, 0.41), (0.21, 0.41), (0.4, 0.12)], "light"),
        *(Polygon(make_disc(0.22, x, -0.38), "ink") for x in (-0.48, 0.48)),
        *(Polygon(make_disc(0.08, x, -0.38), "white") for x in (-0.48, 0.48)),
    ],
    "crate": [
        _make_outlined(make_rectangle(-0.78, -0.78, 0.78, 0.78, 0.12)),
        _make_outlined(make_rectangle(-0.54, -0.54, 0.54, 0.54, 0)),
        *(Polygon(rotate_points(_CRATE_BRACE, angle), "dark") for angle in (pi / 4, -pi / 4)),
    ],
    "door": [
        _make_outlined(make_rectangle(-0.6, -0.84, 0.6, 0.84, 0.58, 0)),
        Polygon(make_disc(0.11, 0.3, -0.14), "light"),
    ],
    "key": [
        Polygon(make_disc(0.38, -0.42, 0)),
        Polygon(make_rectangle(-0.2, -0.1, 0.8, 0.1, 0.04)),
        *(Polygon(make_rectangle(x, -0.38, x + 0.17, 0, 0.03)) for x in (0.33, 0.63)),
        Polygon(make_disc(0.16, -0.42, 0), "clear"),
    ],
    "flag": [
        _make_outlined([(-0.4, 0.72), (0.66, 0.34), (-0.4, -0.04)]),
        Polygon(make_rectangle(-0.5, -0.76, -0.36, 0.78, 0.06), "ink"),
    ],
}


def blend_colours(colour: Colour, other: Colour, weight: float) -> Colour:
    """Interpolate linearly from `colour` to `other` by `weight`."""
    red, green, blue = (round(a + (b - a) * weight) for a, b in zip(colour, other, strict=True))
    return red, green, blue


@lru_cache(maxsize=64)
def load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(1, size))


@lru_cache(maxsize=1024)
def draw_sprite(appearance: Appearance, size: int, halo: Colour | None = None) -> Image.Image:
    """A square RGBA image. `halo` is the colour of an outline that separates it from below."""
    canvas = _SpriteCanvas(size * SUPERSAMPLING, appearance.colour)
    for polygon in SHAPES[
        appearance.shape if size >= MIN_SHAPE_PIXELS or appearance.shape == "none" else "block"
    ]:
        canvas.draw_polygon(polygon)
    if size < MIN_DETAIL_PIXELS or appearance.shape == "none":
        return canvas.image.reduce(SUPERSAMPLING)
    is_plain = appearance.shape in ("square", "circle", "block")
    canvas.draw_label(appearance.label, is_plain)
    if appearance.facing:
        canvas.draw_arrow(
            atan2(appearance.facing[1], appearance.facing[0]),
            is_at_edge=bool(appearance.label) or not is_plain,
        )
    canvas.draw_flags(appearance.flags)
    image = canvas.image.reduce(SUPERSAMPLING)
    if halo is None:
        return image
    halo_image = Image.new("RGBA", image.size, halo)
    halo_image.putalpha(image.getchannel("A").filter(ImageFilter.MaxFilter(3)))
    return Image.alpha_composite(halo_image, image)


class _SpriteCanvas:
    def __init__(self, side: int, colour: Colour) -> None:
        self.half_side, self.line_width = side / 2, max(1, side // 30)
        self.image = Image.new("RGBA", (side, side))
        self.draw = ImageDraw.Draw(self.image)
        self.tones: dict[str, tuple[int, ...]] = {
            "main": colour,
            "dark": blend_colours(colour, INK, 0.3),
            "light": blend_colours(colour, WHITE, 0.75),
            "ink": INK,
            "white": WHITE,
            "clear": (0, 0, 0, 0),
        }
        red, green, blue = colour
        self.contrast = "ink" if 0.3 * red + 0.59 * green + 0.11 * blue > 165 else "white"

    def convert_to_pixels(self, points: Points) -> Points:
        return [(self.half_side * (1 + x) - 0.5, self.half_side * (1 - y) - 0.5) for x, y in points]

    def draw_polygon(self, polygon: Polygon) -> None:
        corners = self.convert_to_pixels(polygon.outline)
        self.draw.polygon(corners, self.tones[polygon.tone])
        if polygon.border_tone:
            self.draw.line(
                [*corners, *corners[:2]], self.tones[polygon.border_tone], self.line_width, "curve"
            )

    def draw_arrow(self, angle: float, is_at_edge: bool) -> None:
        outline = [(0.72 + x * 0.6, y * 0.6) for x, y in ARROW] if is_at_edge else ARROW
        tone, border_tone = ("ink", "white") if is_at_edge else (self.contrast, "")
        self.draw_polygon(Polygon(rotate_points(outline, angle), tone, border_tone))

    def draw_label(self, text: str, is_plain: bool) -> None:
        """In the middle of a plain shape, or else on a tag in the bottom left corner."""
        if not text:
            return
        size = self.half_side * (0.8 if is_plain else 0.62)
        size *= min(
            1,
            self.half_side
            * (1.2 if is_plain else 1.6)
            / load_font(round(size)).getlength(f"{text}."),
        )
        font, weight = load_font(round(size)), round(size / 48)
        x, y, tone = 0.0, 0.0, self.contrast
        if not is_plain:
            half_width = max(0.32, font.getlength(text) / self.half_side / 2 + 0.12)
            x, y, tone = half_width - 0.96, -0.64, "white"
            self.draw_polygon(
                Polygon(
                    make_rectangle(x - half_width, y - 0.32, x + half_width, y + 0.32, 0.3), "ink"
                )
            )
        (centre,) = self.convert_to_pixels([(x, y)])
        self.draw.text(centre, text, self.tones[tone], font, "mm", stroke_width=weight)

    def draw_flags(self, flags: tuple[bool, ...]) -> None:
        """Draw a dot for each true flag, at a fixed position along the top edge."""
        gap = min(0.42, 1.5 / max(1, len(flags) - 1))
        for index, flag in enumerate(flags):
            if flag:
                self.draw_polygon(
                    Polygon(make_disc(0.18, 0.74 - gap * index, 0.74), "ink", "white")
                )
