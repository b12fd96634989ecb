"""`doo play` and `doo render` on domains with object parameters."""

import pytest
from PIL import Image

import doo
from doo.cli.play_screen import PlayScreen
from doo.dsl.syntax.diagnostics import SourceSpan
from doo.interpreter.debugger.session import PlaySession
from doo.interpreter.rendering.images import draw_picture
from doo.interpreter.rendering.text import draw_text

LAMPS = """
class Lamp {}
relation Lit(lamp: Lamp)
relation Powered
action LightAll {
  requires Powered
  Lit(lamp) <- Set(true) for lamp: Lamp
}
action Connect { Powered <- Set(true) }
test row { lamp(i): Lamp for i in 1..200; goal Lit(lamp1) and not Powered }
"""


def create_session(file, problem):
    domain = doo.load(file)
    return PlaySession(domain, domain.get_problem(problem))


def take_step(session, text):
    ((action, _),) = session.parse_actions(SourceSpan("typed", 1, 1, len(text), text))
    return [
        (note.kind, note.text.split(", ", 1)[1]) for note in session.take_step(action).annotations
    ]


def test_a_step_names_its_false_precondition_or_its_changes():
    session = create_session("blocks.doo", "sussman")
    assert take_step(session, "PickUp(a)") == [("stopped", "requires: Clear(block) is false")]
    assert take_step(session, "Unstack(c, a)") == [
        ("fired", "Block.held, Block.on <- Set(true), Set(none): c.held = true, c.on = none")
    ]
    assert draw_text(session.state).split("\n")[3:] == [
        "c      none  true",
        "",
        "goal a.on == b and b.on == c",
    ]


def test_keys_are_bound_to_the_applicable_actions():
    screen = PlayScreen(lambda: create_session("blocks.doo", "sussman"))

    def get_bindings():
        return {key: action.name for key, action in screen.key_bindings.items()}

    assert get_bindings() == {"1": "PickUp(b)", "2": "Unstack(c, a)"}
    screen.handle_key("1")
    assert get_bindings() == {"1": "PutDown(b)", "2": "Stack(b, c)"}
    screen.uses_colour = False
    assert "2 Stack(b, c)" in "".join(screen.render_lines(80, 24))


def test_arrows_move_in_a_relational_grid():
    screen = PlayScreen(lambda: create_session("ice.doo", "pond"))
    for key in "↓↓1↑↑":
        screen.handle_key(key)
    assert screen.session.ending == "goal"


def test_many_facts_are_counted_and_leave_the_picture_size_unchanged(tmp_path):
    (path := tmp_path / "lamps.doo").write_text(LAMPS)
    session = create_session(path, "row")
    size = draw_picture(session.state).size
    take_step(session, "Connect")
    assert take_step(session, "LightAll")[0][1].endswith("Lit(lamp4), and 196 more")
    text = draw_text(session.state)
    assert (
        f"({200 - text.count('Lit(') + 1} more)\nPowered\ngoal Lit(lamp1) and not Powered" in text
    )
    assert draw_picture(session.state).size == size


@pytest.mark.parametrize(("name", "problem"), [("logistics", "town"), ("ice", "pond")])
def test_a_plan_file_is_animated(name, problem, tmp_path):
    (plan,) = doo.plan(f"{name}.doo", problem)
    (tmp_path / "plan.txt").write_text("\n".join(plan.actions))
    doo.render(f"{name}.doo", tmp_path / "plan.gif", problem, plan=tmp_path / "plan.txt")
    with Image.open(tmp_path / "plan.gif") as animation:
        assert animation.n_frames == plan.length + 1
