"""Random relational domains whose rules lie in the default lifted hypothesis space."""

from random import Random

DECLARATIONS = """
class Item { link: Item? = none, level: 0..2 = 0, lit: bool = false }
class Tool: Item {}
relation Ready
relation Marked(a: Item)
relation Edge(a: Item, b: Item)
"""


def generate_domain_texts(seed):
    """The domain with its rules, and without them."""
    rng = Random(seed)
    actions = [_generate_action(rng, f"Act{index}") for index in range(3)]
    signatures = [action.partition(" {")[0] for action in actions]
    return DECLARATIONS + "\n".join(actions), DECLARATIONS + "\n".join(signatures)


def generate_strips_text(seed):
    """One action with a positive precondition, whose adds win over its deletes."""
    rng = Random(seed)
    atoms = [f"Marked({a})" for a in "abc"] + [f"Edge({a}, {b})" for a in "abc" for b in "abc"]
    adds, deletes = (", ".join(rng.sample(atoms, 3)) for _ in range(2))
    body = f"requires {rng.choice(atoms)}\n{adds} <- Set(true)\n{deletes} <- Set(false)"
    return f"{DECLARATIONS}action Act(a: Item, b: Item, c: Item) {{\n{body}\n}}"


def generate_state(rng, object_count):
    names = [f"o{index}" for index in range(object_count)]
    rows = [
        {
            "$name": name,
            "link": rng.choice([None, *names]),
            "level": rng.randrange(3),
            "lit": rng.random() < 0.5,
        }
        for name in names
    ]
    return {
        "Item": rows[:-1],
        "Tool": rows[-1:],
        "Ready": [[]] * rng.randrange(2),
        "Marked": [[a] for a in names if rng.random() < 0.5],
        "Edge": [[a, b] for a in names for b in names if rng.random() < 0.5],
    }


def _generate_action(rng, name):
    parameters = "abc"[: rng.randint(1, 3)]

    def draw_atom(terms):
        first, second = rng.choice(terms), rng.choice(terms)
        return rng.choice(["Ready", f"Marked({first})", f"Edge({first}, {second})", f"{first}.lit"])

    def draw_test(terms):
        first, second = rng.choice(terms), rng.choice(terms)
        tests = [f"{first}.link == {second}", f"{first}.level != 0", f"{first}.link != none"]
        if first != second:
            tests.append(f"{first} != {second}")
        atom = draw_atom(terms)
        return rng.choice([atom, atom, f"not {atom}", rng.choice(tests)])

    lines = [f"requires {draw_test(parameters)}" for _ in range(rng.randint(0, 2))]
    for value in "true", "false":
        lines += [f"{draw_atom(parameters)} <- Set({value})" for _ in range(rng.randint(0, 2))]
    for owner in parameters:
        other = rng.choice(parameters)
        values = ["none", other] + [f"{other}.link"] * (other != owner)
        if rng.random() < 0.3:
            lines.append(f"{owner}.link <- Set({rng.choice(values)})")
        if rng.random() < 0.3 and other != owner:
            lines.append(f"{owner}.level <- Set({rng.choice(['1', f'{other}.level'])})")
    declared = ", ".join(f"{parameter}: Item" for parameter in parameters)
    body = "".join(f"\n  {line}" for line in lines or ["Ready <- Set(true)"])
    return f"action {name}({declared}) {{{body}\n}}"
