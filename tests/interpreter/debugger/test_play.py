"""`doo play`: its step reports against the reference, a pipe, and a pseudo-terminal."""

import io
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from itertools import product
from pathlib import Path
from random import Random

import pytest

from doo import learn, load, load_text
from doo.cli.play_screen import PlayScreen, build_key_bindings
from doo.dsl.ir.expressions import FALSE
from doo.dsl.ir.signatures import substitute_feature
from doo.interpreter.debugger.session import PlaySession
from doo.interpreter.debugger.step_explanation import evaluate_rules
from doo.interpreter.learning.model import Model
from doo.interpreter.rendering.text import ESCAPE, get_text_width
from support import reference
from support.paths import list_grid_domain_files
from support.random_domains import generate_domain

LAMP_DOMAIN = """
domain lamp
class Lamp { on: bool = false }
predicate Lit(me: Lamp) = me.on
action Press { Lamp.on <- Flip(1) if not Lit }
train single { Lamp }
"""


@pytest.fixture
def play(doo, monkeypatch):
    def run_play(text, *arguments):
        data = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return doo("play", *arguments)

    return run_play


def create_screen(file, problem, model=None):
    def create_session():
        domain = load(file)
        return PlaySession(domain, domain.get_problem(problem), model=model)

    return PlayScreen(create_session)


@pytest.mark.parametrize("seed", range(15))
def test_rule_evaluations_agree_with_the_reference(seed):
    domain, rng = load_text(generate_domain(seed, finite=True)), Random(seed)
    session = PlaySession(domain, domain.get_problem("large"))
    for _ in range(25):
        action, objects = rng.choice(domain.actions), session.state.get_objects()
        first_match = {}
        for rule in action.rules:
            for index in range(len(objects[rule.attribute.class_name])):
                if reference.is_satisfied(rule.condition, objects, None, index):
                    first_match.setdefault((rule.attribute, index), rule)
        reported = {}
        for rules, fired, blocking_features, nearest, _ in evaluate_rules(session.state, action):
            for rule, index in product(rules, fired):
                reported.setdefault((rule.attribute, index), rule)
            residual = rules[0].condition
            for feature, value in blocking_features.items():
                assert reference.is_satisfied(feature, objects, None, nearest or 0) == value
                residual = substitute_feature(residual, feature, value)
            assert fired or residual == FALSE  # these features alone falsify the condition
        assert reported == first_match
        session.take_step(action)
        assert session.state.get_objects() == reference.step(domain, objects, action)[0]
        if rng.random() < 0.3:
            session.undo_step()
            assert session.state.get_objects() == objects


BELT_DOMAIN = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Box { x, y: int, facing: Dir, stuck: bool = false }
class Bot { x, y: int }
action Left { Bot.x <- Rel(-1) }
action Stick { Box.stuck <- Set(true) }
action Swap(a in 1..2, b in 1..2) {}
action any { Box.x, Box.y <- Rel(d.dx), Rel(d.dy) if me.facing == d and not me.stuck for d: Dir }
train belt { Bot(x = 1, y = 1), Box(x = 1, y = 1, facing = South) }
"""


def test_a_rule_with_cases_gets_one_line():
    domain = load_text(BELT_DOMAIN)
    session, stick = PlaySession(domain, domain.get_problem("belt")), domain.actions[1]
    rule = "line 8, Box.x, Box.y <- Rel(0), Rel(-1)"
    assert session.take_step(stick).annotations[1:] == [("fired", f"{rule}: Box gets y = 0")]
    stopped = f"{rule}: me.stuck is true (the nearest of 4 cases)"
    assert session.take_step(stick).annotations[1:] == [("stopped", stopped)]


def test_keys_ignore_shared_rules_and_go_in_order_for_several_arguments():
    keys = {key: action.name for key, action in build_key_bindings(load_text(BELT_DOMAIN)).items()}
    swaps = ["Swap(1, 1)", "Swap(1, 2)", "Swap(2, 1)", "Swap(2, 2)"]
    assert keys == {"←": "Left", "s": "Stick", **dict(zip("abcd", swaps, strict=True))}


def test_a_bare_argument_suggests_its_action(play):
    assert "did you mean Move(East)?" in play("east", "sokoban").err


def test_a_blocked_push_names_the_wall_and_the_box(play):
    out = play("Move(East)", "sokoban", "--problem", "toy").out
    assert "1. Move(East): nothing changed, reward -1" in out
    assert "Person.x <- Rel(1): BoxAhead(East, 1) is true and WallAhead(East, 2) is true\n" in out
    assert "Box.x <- Rel(1): WallAhead(East, 1) is true for Box at (4, 3)\n" in out


@pytest.mark.parametrize("name", sorted(path.name for path in list_grid_domain_files()))
def test_a_plan_from_a_pipe_solves_its_problem(doo, play, name):
    if name in ("qora-doors.doo", "qora-walls.doo"):
        pytest.skip("the domain has no goal")
    first = doo("plan", name, "--json").out.splitlines()[0]
    result = play(first, name)
    assert (result.status, ": solved in " in result.out.splitlines()[-1]) == (0, True)


def test_undo_and_restart_from_a_pipe_with_a_bom_and_crlf(play):
    initial_output = play("", "doors").out
    assert play("\ufeffr r\r\n\r\nundo\r\nundo\r\nundo\r\n", "doors").out.endswith(initial_output)
    assert play("Switch  # a comment\nrestart", "doors").out.endswith(
        f"restarted\n{initial_output}"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"r\nSwich", "<stdin>:2:1: error[bad-plan]: doors has no action Swich"),
        (b"\xff\x1b[2J", "has no action \ufffd\ufffd[2J"),
        (b"uurrr", "Move(East) comes after the end: hall: solved in 4 steps"),
    ],
)
def test_invalid_input_is_reported_with_its_location(play, text, message):
    result = play(text, "doors", "--problem", "hall")
    assert (result.status, message in result.err) == (1, True), result.err


def test_model_predictions_are_right_or_unknown(doo, play):
    doo("learn", "doors", "--train", "hall", "--out", "hall.json")
    result = play("Switch r r r", "doors", "--model", "hall.json")
    statuses = [line.split()[1] for line in result.out.splitlines() if line.startswith("  model")]
    assert (result.status, statuses) == (0, ["right:", "right:", "right:", "unknown:"])


def test_a_wrong_prediction_is_shown_and_exits_1(doo, play):
    text = LAMP_DOMAIN + "hypothesis Press { predicates Lit }"
    Path("other.doo").write_text(text.replace(" if not Lit", ""))
    Path("lamp.doo").write_text(text)
    assert doo("learn", "other.doo", "--out", "lamp.json").status == 0
    result = play("Press Press", "lamp.doo", "--model", "lamp.json")
    assert (result.status, "wrong: Lamp gets on = false" in result.out) == (1, True), result


def test_a_model_drives_a_domain_that_has_no_rules():
    domain = load_text("class Lamp { on: bool = false }\naction Press\ntest single { Lamp }")
    session = PlaySession(domain, domain.problems[0], model=Model(domain))
    report = session.take_step(domain.actions[0])
    assert (report.headline, report.prediction_status, session.history) == (
        "Press is not taken",
        "unknown",
        [],
    )


def test_keys_are_arrows_and_free_letters():
    keys = {key: action.name for key, action in build_key_bindings(load("fuel-taxi")).items()}
    moves = dict(
        zip("↑→↓←", ["Move(North)", "Move(East)", "Move(South)", "Move(West)"], strict=True)
    )
    assert keys == moves | {"e": "Refuel", "p": "Pickup", "d": "Dropoff"}


def test_an_action_with_no_key_can_be_typed(tmp_path):
    text = "class D { n: 0..99 = 0 }\naction Dial(i in 0..99) { D.n <- Set(i) }\ntest t { D }"
    (tmp_path / "dial.doo").write_text(text)
    screen = create_screen(tmp_path / "dial.doo", "t")
    for key in ":Dial(98\x7f9)\n":
        screen.handle_key(key)
    assert screen.session.state.get_objects() == {"D": [(99,)]}


def test_restart_reloads_the_file_and_reports_its_errors(tmp_path):
    (file := tmp_path / "lamp.doo").write_text(LAMP_DOMAIN)
    screen = create_screen(file, "single")
    file.write_text(LAMP_DOMAIN.replace("not Lit", "not Litt"))
    screen.handle_key("r")
    assert "did you mean Lit?" in "\n".join(screen.render_lines(100, 24))
    file.write_text(LAMP_DOMAIN.replace("{ Lamp }", "{ Lamp, Lamp }"))
    screen.handle_key("r")
    assert len(screen.session.state.get_objects()["Lamp"]) == 2


@pytest.mark.parametrize("size", [(80, 24), (40, 16), (200, 60)])
def test_the_screen_fits_the_window_and_shows_the_agent(size):
    screen = create_screen("taxi", "large", learn("taxi").model)
    screen.handle_key("→")
    lines = screen.render_lines(*size)
    assert len(lines) == size[1]
    assert max(map(get_text_width, lines)) <= size[0]
    assert any(ESCAPE.sub("", line).count(" T ") == 2 for line in lines)


def test_keys_are_read_with_click_where_termios_is_missing():
    code = (
        "import sys, click; sys.modules['termios'] = sys.modules['tty'] = None\n"
        "click.getchar = iter(['\\xe0H', '\\0H', 'q']).__next__\n"
        "sys.stdin.isatty = sys.stdout.isatty = lambda: True\n"
        "from doo.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "play", "doors", "--problem", "hall"]
    result = subprocess.run(command, cwd="/", input=b"", capture_output=True, timeout=60)
    assert result.returncode == 0, result.stderr
    assert result.stdout.endswith(b"Move(North) Move(North)\n")


@pytest.mark.parametrize(
    ("ending", "status"), [("q", 0), (signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_terminal_reads_keys_and_its_settings_are_restored(ending, status):
    master_fd, slave_fd = pty.openpty()
    settings, output = termios.tcgetattr(slave_fd), b""

    def wait_for(text):
        nonlocal output
        while text.encode() not in output:
            assert select.select([master_fd], [], [], 60)[0], output
            output += os.read(master_fd, 65536)

    arguments = [sys.executable, "-m", "doo", "play", "doors", "--problem", "hall"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave_fd)
    process = subprocess.Popen(
        arguments, cwd="/", env=os.environ | {"NO_COLOR": "1", "TERM": "xterm"}, **streams
    )
    try:
        wait_for("q quit")
        os.write(master_fd, b"\x1b[A\x1bOAsu\x1b[C\x1b[C")
        wait_for("solved in 4 steps")
        os.write(master_fd, b"q") if ending == "q" else process.send_signal(ending)
        wait_for("\x1b[?1049l")
        assert process.wait(60) == status
        assert termios.tcgetattr(slave_fd) == settings
        assert not ESCAPE.search(output.decode())
    finally:
        process.kill()
        os.close(master_fd)
        os.close(slave_fd)


def test_headline_reports_a_terminal_state():
    domain = load_text(BELT_DOMAIN + "terminal exists b: Box where b.stuck")
    report = PlaySession(domain, domain.get_problem("belt")).take_step(domain.actions[1])
    assert report.headline == "1. Stick: reward -1, a terminal state"
