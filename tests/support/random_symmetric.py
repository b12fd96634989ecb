"""Random finite domains whose actions have an enum parameter, for tests of lifting."""

from random import Random

DIRECTIONS = ["North(0, 1)", "East(1, 0)", "South(0, -1)", "West(-1, 0)"]
FEATURES = ["Sees(d)", "Behind(d)", "Facing(d)", "me.lit", "(exists Spot at me + d)"]


def generate_symmetric_domain(seed, claims_lifting, has_exception=False):
    """With `has_exception`, Move(West) has one more condition than the other directions."""
    rng = Random(seed)
    directions = rng.sample(DIRECTIONS, 4)

    def sample_condition():
        literals = [rng.choice(["", "not "]) + f for f in rng.sample(FEATURES, rng.randint(1, 2))]
        return f"({rng.choice([' and ', ' or ']).join(literals)})"

    def format_problem(head, width, height):
        squares = [(x, y) for x in range(1, width + 1) for y in range(1, height + 1)]
        (agent, goal, *spots) = rng.sample(squares, 4)
        walls = [(x, y) for x in (0, width + 1) for y in range(1, height + 1)]
        walls += [(x, y) for y in (0, height + 1) for x in range(1, width + 1)]
        objects = [("Agent", agent), ("Exit", goal)]
        objects += [("Spot", s) for s in spots] + [("Wall", w) for w in walls]
        return f"{head} {{ {'; '.join(f'{n}(x = {x}, y = {y})' for n, (x, y) in objects)} }}"

    exception = " and (d != West or me.lit)" * has_exception
    lines = [
        f"enum Dir(dx, dy) {{ {', '.join(directions)} }}",
        "enum Colour { Red, Green, Blue }",
        "class Agent { x: 0..5, y: 0..4, facing: Dir = North,",
        "  colour: Colour = Red, lit: bool = false }",
        "class Wall { x, y: int }; class Spot { x, y: int }; class Exit { x, y: int }",
        "predicate Sees(me: Agent, d: Dir) = exists Wall at me + d",
        "predicate Behind(me: Agent, d: Dir) = exists Wall at me - d",
        "predicate Facing(me: Agent, d: Dir) = me.facing == d",
        "predicate Has(me: Agent, c: Colour) = me.colour == c",
        "action Move(d: Dir) {",
        "  Agent.x, Agent.y <- Rel(d.dx), Rel(d.dy)",
        f"    if not Sees(d) and ({sample_condition()} or Facing(d)){exception}",
        f"  Agent.facing <- Set(d) if {rng.choice(['true', sample_condition()])}",
        "}",
        "action Paint(c: Colour) {",
        f"  Agent.colour <- Set(c) if {rng.choice(['me.lit', 'not me.lit', 'true'])}",
        "  Agent.lit <- Flip(1) if Has(c)",
        "}",
        "goal exists a: Agent where exists Exit at a",
        "reward { -2 on Move(d: Dir) if exists a: Agent where Sees(a, d); -1 }",
        format_problem("train small", 3, 2),
        format_problem("test large", 4, 3),
    ]
    if claims_lifting:
        features = rng.sample([*FEATURES, *rng.choice([[], ["Facing"]])], k=len(FEATURES))
        features = ", ".join(dict.fromkeys([*features, *FEATURES]))
        lines += [
            f"hypothesis Move(d: Dir): Agent {{ predicates {features}; lifted Dir }}",
            "hypothesis Paint: Agent { predicates Has, me.lit; lifted Colour }",
        ]
    return "\n".join(lines) + "\n"
