"""Domain texts that scale along one axis each. A `factor` of 1 is the usual size."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from math import isqrt

HERD = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Sheep { x, y: int }
class Wall { x, y: int }
predicate Blocked(me: Sheep, d: Dir) = exists Wall at me + d
action Blow(d: Dir) { Sheep.x, Sheep.y <- Rel(d.dx), Rel(d.dy) if not Blocked(d) }
goal forall s: Sheep holds Blocked(s, East)
layout field {
  Wall(x = i, y = 7 * j), Wall(x = 7 * j, y = i) for i in 1..6, j in 0..1
}
"""


def scale_map_area(factor: int) -> str:
    """A Taxi map of 100 squares, with a dividing wall that has one gap, and two passengers."""
    side = isqrt(100 * factor)
    return f"""import "taxi.doo"
layout town {{
  Wall(x = i, y = 1, side = South), Wall(x = i, y = {side}, side = North) for i in 1..{side}
  Wall(x = 1, y = i, side = West), Wall(x = {side}, y = i, side = East) for i in 1..{side}
  Wall(x = 4, y = i, side = East), Wall(x = 5, y = i, side = West) for i in 2..{side}
  Taxi(x = 1, y = 1), Destination(x = {side}, y = {side})
  Passenger(x = 1, y = {side}), Passenger(x = 2, y = 3)
}}
train home {{ use town }}
test away {{ use town }}
"""


def scale_moving_objects(factor: int) -> str:
    """Ten sheep that all move at every step, in training as well."""
    field = f"use field; Sheep(x = random(1..6), y = random(1..6)) for i in 1..{10 * factor}"
    return f"{HERD}train home {{ {field} }}\ntest away {{ {field} }}\n"


def scale_classes(factor: int) -> str:
    """Four classes of lamps, which one action lights in turn."""
    names = [f"Lamp{index}" for index in range(4 * factor)]
    lines = [f"class {name} {{ lit: bool = false }}" for name in names]
    lines += ["action Wait {}", "action Light {", f"{names[0]}.lit <- Set(true)"]
    lines += [
        f"{name}.lit <- Set(true) if exists l: {last} where l.lit" for last, name in pairwise(names)
    ]
    lines += ["}", f"goal exists l: {names[-1]} where l.lit"]
    return "\n".join(lines + [f"{role} {{ {', '.join(names)} }}" for role in _ROLES])


def scale_predicates(factor: int) -> str:
    """Ten predicates in every hypothesis, of which two matter."""
    count = 10 * factor
    return f"""class Dial {{ turn: 0..40 = 0, open: bool = false }}
predicate Mark(me: Dial, n in 1..{count}) = (me.turn * n + n / 3) % 7 < 3
predicate Top(me: Dial) = me.turn == 40
action Up {{ Dial.turn <- Rel(1) if not Top }}
action Try {{ Dial.open <- Flip(1) if Top and not Mark(1) }}
goal forall d: Dial holds d.open
hypothesis any: Dial.turn {{ predicates all; effects Rel conjunctive all }}
hypothesis any: Dial.open {{ predicates all; effects Flip conjunctive 1 }}
train home {{ Dial }}
test away {{ Dial(turn = 3) }}
"""


def scale_actions(factor: int) -> str:
    """Six actions, each of which sets a dial, and one that lights the lamps on that channel."""
    count = 6 * factor
    return f"""class Dial {{ channel: 1..{count} = 1 }}
class Lamp {{ channel: 1..{count}, lit: bool = false }}
action Select(c in 1..{count}) {{ Dial.channel <- Set(c) }}
action Light {{ Lamp.lit <- Set(true) if exists d: Dial where d.channel == me.channel }}
goal forall l: Lamp holds l.lit
train home {{ Dial, Lamp(channel = 1), Lamp(channel = 2) }}
test away {{ Dial; Lamp(channel = c) for c in {count - 4}..{count} }}
"""


def scale_problems(factor: int) -> str:
    """Ten test problems."""
    return f'import "taxi.doo"\ntest trip(n in 1..{10 * factor}) {{ use small(2) }}\n'


_ROLES = "train home", "test away"
AXES: dict[str, Callable[[int], str]] = {
    "map area": scale_map_area,
    "moving objects": scale_moving_objects,
    "classes": scale_classes,
    "predicates": scale_predicates,
    "actions": scale_actions,
    "problems": scale_problems,
}
