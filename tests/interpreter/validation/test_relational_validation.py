"""The reachability checks of `doo validate` on domains with object parameters."""

import doo

SOURCE = """class Room { visits: 0..2 = 0, exit: Room? = none }
class Robot { at: Room }
relation Alarm
action Leave(robot: Robot) {
  requires REQUIREMENT
  robot.at <- Set(robot.at.exit)
  Alarm <- Set(true) if robot.at.visits == 2
}
test house { hall: Room(exit = yard); yard, cellar: Room; r: Robot(at = hall); goal r.at == GOAL }
"""


def list_diagnostics(tmp_path, requirement, goal):
    (path := tmp_path / "house.doo").write_text(
        SOURCE.replace("REQUIREMENT", requirement).replace("GOAL", goal)
    )
    return doo.validate(path).to_json()["diagnostics"]


def test_an_unreachable_goal_and_a_rule_that_never_fires_are_reported(tmp_path):
    diagnostics = list_diagnostics(tmp_path, "robot.at.exit != none", "cellar")
    assert [(d["code"], d["line"]) for d in diagnostics] == [
        ("never-fires", 7),
        ("goal-unreachable", 9),
    ]


def test_a_required_reference_that_becomes_none_has_a_shortest_witness(tmp_path):
    diagnostics = list_diagnostics(tmp_path, "true", "cellar")
    (violation,) = (d for d in diagnostics if d["code"] == "leaves-range")
    assert violation["line"] == 6
    assert violation["witnesses"][0]["actions"] == ["Leave(r)", "Leave(r)"]


def test_a_shared_rule_with_variables_is_searched_in_an_action_with_fewer_parameters():
    domain = doo.load_text("""class Lamp { lit: bool = false }
    relation Seen(lamp: Lamp)
    action Light(lamp: Lamp) { lamp.lit <- Set(true) }
    action Wait {}
    action any { Seen(each) <- Set(true) if each.lit for each: Lamp }
    test pair { a, b: Lamp; goal Seen(a) and not b.lit }""")
    assert doo.validate(domain).ok
    assert doo.plan(domain)[0].length == 2
