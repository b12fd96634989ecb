"""Text and pictures, checked against the map reader and against the pixels of known squares."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from random import Random

import pytest
from PIL import Image, ImageChops, ImageColor, ImageSequence

from doo import load, load_text, plan
from doo.dsl.ir.colours import NAMED
from doo.dsl.semantics.objects import SHAPES as SHAPE_NAMES
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.api.render import render
from doo.interpreter.compiler.compiled_domain import compile_domain
from doo.interpreter.rendering.images import FLOOR, MARGIN, ImageRenderer, draw_picture
from doo.interpreter.rendering.sprites import SHAPES
from doo.interpreter.rendering.styles import build_class_styles, parse_colour
from doo.interpreter.rendering.text import ESCAPE, draw_text, get_text_width
from doo.interpreter.rendering.viewport import Viewport
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from support import reference
from support.paths import list_grid_domain_files
from support.random_domains import generate_domain

SHIPPED = sorted(path.stem for path in list_grid_domain_files())
FIELD = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
enum Paint { Red, Teal }
class Rock { x, y: int }
class Ant { x, y: int }
class Nest { x, y: int }
class Lamp { x, y: int, lit: bool = false, paint: Paint = Red, watts: int = 1, way: Dir = North }
action Move(d: Dir) { Ant.x, Ant.y <- Rel(d.dx), Rel(d.dy) if not exists Rock at me + d }
goal exists a: Ant where exists Nest at a
"""
load_shipped = cache(load)


@cache
def load_field_domain(extra_text=""):
    return load_text(FIELD + extra_text)


def build_state(domain, **objects):
    return State(compile_domain(domain), {name: objects.get(name, []) for name in domain.classes})


def iterate_random_states(domain, steps, seed=0):
    """Yields one mutable state: initially, and after each random step."""
    rng = Random(seed)
    problem = next((p for p in domain.problems if p.role == "test"), domain.problems[-1])
    simulator = Simulator(build_true_model(domain), problem.sample_objects(rng))
    for _ in range(steps):
        yield simulator.state
        simulator.step(rng.choice([a for a in domain.actions if a.name != "Reset"]))
        if simulator.check_termination():
            return


def get_pixel(state, x, y, square=20):
    """The colour at grid coordinates (x, y). Integers are the centres of squares."""
    area = Viewport(*state.bounds)
    picture = ImageRenderer(area, square).draw(state)
    left = (picture.width - square * area.width) // 2
    across, down = (x - area.left + 0.5) * square, (area.top - y + 0.5) * square
    return picture.getpixel((left + across, MARGIN + down))


def draw_map(state):
    """The drawing without the tables beside it."""
    lines = draw_text(state).split("\n")
    return [line[: len(lines[0].split("    ")[0])] for line in lines]


@pytest.mark.parametrize("name", ["sokoban", "taxi", "doors"])
def test_the_map_reader_reads_a_drawing_back(name):
    domain = load_shipped(name)
    for state in iterate_random_states(domain, 1 if name != "sokoban" else 200):
        read = domain.legend.read_map(draw_map(state), lambda row: SourceSpan("", row, 1)).objects
        assert {k: sorted(v) for k, v in read.items()} == {
            k: sorted(v) for k, v in state.get_objects().items()
        }


def test_objects_that_share_a_square_get_their_joint_symbol():
    state = build_state(
        load_shipped("sokoban"), Person=[(1, 1, 0)], Box=[(2, 1), (3, 1)], Storage=[(1, 1), (2, 1)]
    )
    assert draw_map(state)[0] == "+*$"


@pytest.mark.parametrize("name", SHIPPED)
def test_every_state_has_one_size_and_no_stale_background(name):
    sizes = set()
    for step, state in enumerate(iterate_random_states(load_shipped(name), 60)):
        picture = draw_picture(state)
        sizes.add((picture.size, picture.mode))
        assert "\x1b" not in draw_text(state)
        assert "\x1b" in draw_text(state, colour=True)
        if step % 20 == 19:
            assert picture == ImageRenderer(Viewport(*state.bounds)).draw(state)
    assert [mode for _, mode in sizes] == ["RGB"]


@pytest.mark.parametrize("seed", range(12))
def test_random_domains_can_be_drawn(seed):
    domain = load_text(generate_domain(seed))
    state = State(compile_domain(domain), domain.get_problem("large").sample_objects(Random(seed)))
    assert max(map(get_text_width, draw_text(state, True, max_size=(200, 50)).split("\n"))) <= 200
    assert len(draw_picture(state).getcolors(10**6)) > 2


def test_roles_come_from_the_rules_and_not_from_names():
    roles = {
        class_style.cls.name: class_style.role
        for class_style in build_class_styles(load_field_domain())
    }
    assert roles == {"Rock": "obstacle", "Ant": "agent", "Nest": "target", "Lamp": "other"}
    state = build_state(load_field_domain(), Rock=[(1, 2)], Ant=[(2, 1)], Nest=[(3, 2)])
    assert draw_text(state) == "# N\n A"
    assert len({get_pixel(state, *position) for position in [(1, 2), (2, 1), (3, 2), (1, 1)]}) == 4
    assert get_pixel(state, 1, 1) == FLOOR


def test_by_default_each_attribute_shows():
    rows = [(1, 1, 0, 0, 1, 0), (1, 1, 1, 0, 1, 0), (1, 1, 0, 1, 1, 0), (1, 1, 0, 0, 2, 0)]
    rows.append((1, 1, 0, 0, 1, 1))
    assert len(
        {draw_picture(build_state(load_field_domain(), Lamp=[row])).tobytes() for row in rows}
    ) == len(rows)


def test_each_setting_comes_from_the_first_style_that_matches():
    domain = load_field_domain(
        """style {
          Ant(colour = "Crimson", symbol = "!") if exists Nest at me
          Ant(colour = "#010203", shape = "block")
          Rock(shape = "none")
        }"""
    )
    state = build_state(domain, Ant=[(1, 1), (2, 1)], Nest=[(1, 1)], Rock=[(3, 1)])
    colours = [get_pixel(state, x + 0.4, 1.4) for x in (1, 2, 3)]
    assert colours == [ImageColor.getrgb("crimson"), (1, 2, 3), FLOOR]
    assert draw_text(state) == "!A"


def test_a_wall_between_squares_lies_on_its_edge():
    state = build_state(
        load_shipped("taxi"), Wall=[(1, 1, 1), (2, 2, 2)]
    )  # east of one, south of one
    wall_edges = [
        position
        for position in [(1.5, 1), (1.5, 2), (1, 1.5), (2, 1.5)]
        if sum(get_pixel(state, *position)) < 400
    ]
    assert wall_edges == [(1.5, 1), (2, 1.5)]
    assert draw_text(state).split("\n") == ["+ + +", " . .", "+ +-+", " .|.", "+ + +"]


def test_all_names_of_shapes_and_colours_can_be_drawn():
    assert set(SHAPES) == set(SHAPE_NAMES)
    assert all(parse_colour(name) == ImageColor.getrgb(name) for name in NAMED)


def test_wide_symbols_keep_columns_aligned():
    domain = load_field_domain('style { Ant(symbol = "🐜") }')
    state = build_state(domain, Ant=[(1, 1)], Rock=[(2, 1), (2, 2)])
    assert draw_text(state) == "  #\n🐜#"
    assert {get_text_width(line) for line in draw_text(state, colour=True).split("\n")} == {4}


def test_a_sparse_grid_is_cropped_around_the_agent():
    max_coordinate = 10**9
    state = build_state(
        load_field_domain(),
        Ant=[(5, 5)],
        Rock=[(6, 5), (max_coordinate, -max_coordinate), (-max_coordinate, max_coordinate)],
    )
    text = draw_text(state)
    assert "A#" in text
    assert text.endswith("x -7..16, y -7..16; 2 out of view")
    assert max(draw_picture(state).size) < 600


def test_an_agent_that_leaves_the_area_stays_in_view():
    simulator = Simulator(
        build_true_model(load_field_domain()),
        build_state(load_field_domain(), Ant=[(1, 1)], Nest=[(3, 3)]),
    )
    size = draw_picture(simulator.state).size
    for _ in range(5):
        simulator.step(load_field_domain().actions[3])
    assert draw_picture(simulator.state).size == size
    assert draw_text(simulator.state).endswith("A..\nx -4..-2, y 1..3; 1 out of view")


def test_large_and_empty_states():
    rocks = [(n, n) for n in range(1, 1001)]
    assert max(draw_picture(build_state(load_field_domain(), Rock=rocks)).size) <= 2100
    assert draw_text(build_state(load_field_domain())) == "no objects"
    assert draw_picture(build_state(load_field_domain())).height > 0
    lights = build_state(load_shipped("lights"), Light=[(3, 1)] * 5000)
    assert draw_text(lights).endswith("and 4,952 more objects")
    assert max(draw_picture(lights).size) < 2000


def test_colour_changes_no_table():
    state = next(iterate_random_states(load_shipped("lights"), 1))
    assert ESCAPE.sub("", draw_text(state, colour=True)) == draw_text(state)


def test_an_animation_has_each_state_of_the_plan(tmp_path):
    domain = load_shipped("sliding-puzzle")
    (best,) = plan(domain)
    assert render(domain, tmp_path / "plan.gif", square=24).steps == 31
    objects = domain.get_problem("hardest").sample_objects(Random(0))
    with Image.open(tmp_path / "plan.gif") as animation:
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(animation)]
    for frame, action in zip(frames, [*best.steps, best.steps[0]], strict=True):
        state = State(compile_domain(domain), objects)
        still_image = ImageRenderer(Viewport(*state.bounds), 24).draw(state)
        area = (0, 0, still_image.width, still_image.height - MARGIN)
        difference = ImageChops.difference(frame.crop(area), still_image.crop(area))
        assert max(high for _, high in difference.getextrema()) < 40
        assert all(
            frame.getpixel(position) == still_image.getpixel(position)
            for position in [(0, 0), (85, 19)]
        )
        objects, _, _ = reference.step(domain, objects, action)


def test_the_command_draws_levels_and_plan_files(doo):
    Path("one.xsb").write_text("#####\n#@$.#\n#####\n")
    Path("plan.txt").write_text("l")
    assert doo("render", "sokoban", "--levels", "one.xsb", "--out", "a b.PNG").status == 0
    result = doo("render", "sokoban", "--levels", "one.xsb", "--plan", "plan.txt", "--out", "x.gif")
    assert result.out.startswith("Drew 1 step of")
    with Image.open("a b.PNG") as still_image, Image.open("x.gif") as animation:
        assert (still_image.format, animation.n_frames) == ("PNG", 2)


def test_a_map_keeps_its_empty_border(tmp_path):
    domain = load_field_domain(
        'legend { "A" = Ant; "." = nothing }\ntest t { map """\n.....\n..A..\n""" }'
    )
    assert render(domain, tmp_path / "x.png", square=50)[1:3] == (
        250 + 2 * MARGIN,
        100 + 2 * MARGIN,
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--out x.jpg", 2, "must end in .png"),
        ("--out x.png --plan plan.txt", 2, "write a .gif"),
        ("--out x.png --square 0", 2, "from 1 to 512 pixels"),
        ("--out x.gif --speed nan", 2, "speed must be"),
        ("--out x.gif --square 500", 1, "past the limit"),
        ("--out x.gif --plan plan.txt", 1, "step 1, Reset, ends in a terminal state"),
        ("--out missing/x.png", 2, "cannot write missing/x.png"),
    ],
)
def test_an_error_leaves_no_output_file(doo, arguments, status, message):
    Path("plan.txt").write_text("Reset Reset")
    result = doo("render", "sokoban", *arguments.split())
    assert (result.status, message in result.err) == (status, True), result.err
    assert list(Path().iterdir()) == [Path("plan.txt")]


def test_without_pillow_the_message_names_the_extra(tmp_path):
    code = "import sys; sys.modules['PIL'] = None; from doo.cli.main import main; main()"
    arguments = [sys.executable, "-c", code, "render", "doors", "--out", "x.png"]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "`pictures` extra" in result.stderr) == (1, True)
    assert "Traceback" not in result.stderr
