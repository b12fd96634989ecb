"""Random domains with small finite state spaces, composed of common puzzle mechanics."""

from typing import NamedTuple

from support.random_unbounded import format_block

DIRECTIONS = {"North": (0, 1), "East": (1, 0), "South": (0, -1), "West": (-1, 0)}


class Change(NamedTuple):
    """The only rule of `action` for the attribute `target`."""

    action: str
    target: str
    effect: str
    argument: object
    clauses: list  # a conjunction of disjunctions of "P" or "not P"


class FiniteDomain:
    def __init__(self, rng, grid):
        self.rng = rng
        self.declarations, self.changes, self.goals, self.terminals = [], [], [], []
        self.predicates_by_class = {"": []}  # "" has the propositions
        self.object_generators = []  # each maps `large` to the object lines of a problem
        if self.flip_coin(0.65) if grid is None else grid:
            self.build_grid_domain()
        else:
            self.build_panel_domain()

    def generate_text(self, hypotheses):
        """Hypotheses are sampled last, so the rules of a seed do not depend on `hypotheses`."""
        actions = {change.action: [] for change in self.changes}
        for change in self.changes:
            actions[change.action].append(format_rule(change))
        parts = ["domain finite", *self.declarations]
        parts += [format_block(f"action {name}", rules) for name, rules in actions.items()]
        parts.append("goal " + " and ".join(f"({goal})" for goal in self.goals))
        if self.terminals:
            parts.append("terminal " + " or ".join(self.terminals))
        parts.append(self.generate_rewards(list(actions)))
        for head, large in ("train small", False), ("test large", True):
            parts.append(
                format_block(
                    head, [line for generate in self.object_generators for line in generate(large)]
                )
            )
        if hypotheses != "none":
            parts += self.generate_hypotheses({"inside": False, "outside": True}[hypotheses])
        return "\n".join(parts) + "\n"

    def flip_coin(self, probability):
        return self.rng.random() < probability

    def add_predicate(self, owner, name, body):
        head = f"{name}(me: {owner})" if owner else name
        self.declarations.append(f"predicate {head} = {body}")
        self.predicates_by_class.setdefault(owner, []).append(name)
        return name

    def add_change(self, action, target, effect, argument, *clauses):
        clauses = [[clause] if isinstance(clause, str) else clause for clause in clauses]
        self.changes.append(Change(action, target, effect, argument, clauses))

    # Grid domains

    def build_grid_domain(self):
        self.boxes = self.rng.choice([None, None, "pushed", "pushed", "magnetic"])
        self.coins = self.flip_coin(0.3 if self.boxes else 0.8)
        self.has_two_agents = not self.boxes and self.flip_coin(0.3)
        self.door, self.pit, self.fuel = (self.flip_coin(p) for p in (0.25, 0.3, 0.2))
        self.fuel &= not self.boxes and not self.has_two_agents
        self.declarations += [
            f"class Agent {{ x, y: int{', fuel: 0..7 = 7' if self.fuel else ''} }}",
            "class Wall { x, y: int }",
            "class Spot { x, y: int }",
        ]
        self.add_predicate("", "AgentOnSpot", "exists a: Agent where exists Spot at a")
        self.add_predicate("Agent", "MeOnSpot", "exists Spot at me")
        self.add_optional_classes()
        if self.boxes:
            self.declarations.append("class Box { x, y: int }")
            self.goals.append(self.rng.choice(BOX_GOALS))
        if not self.goals or self.flip_coin(0.15):
            self.goals.append(self.rng.choice(AGENT_GOALS))
        for name, step in DIRECTIONS.items():
            if name in ("North", "East") or self.flip_coin(0.93):
                self.add_move_action(name, *step)
        self.object_generators.append(self.generate_grid_objects)

    def add_optional_classes(self):
        if self.coins:
            self.declarations.append("class Coin { x, y: int, taken: bool = false }")
            self.add_predicate("Coin", "Reached", "exists Agent at me")
            self.add_predicate("Coin", "Taken", "me.taken")
            self.add_predicate("", "AnyTaken", "exists c: Coin where c.taken")
            self.goals.append(self.rng.choice(COIN_GOALS))
            self.has_take_action = self.flip_coin(0.5)
            if self.has_take_action:
                once = ["not Taken"] if self.flip_coin(0.7) else []
                self.add_change("Take", "Coin.taken", "Flip", 1, "Reached", *once)
        if self.door:
            self.declarations.append("class Door { x, y: int, open: bool = false }")
            self.add_predicate("", "AnyOpen", "exists d: Door where d.open")
            guard = ["AgentOnSpot"] if self.flip_coin(0.4) else []
            self.add_change("Switch", "Door.open", "Flip", 1, *guard)
        if self.pit:
            self.declarations.append("class Pit { x, y: int }")
            fell = self.add_predicate("", "Fell", "exists a: Agent where exists Pit at a")
            self.terminals.append(fell)
        if self.fuel:
            self.add_predicate("Agent", "HasFuel", "me.fuel > 0")
            self.add_change("Fill", "Agent.fuel", "Set", 7, "MeOnSpot")
            if self.flip_coin(0.6):
                dry = self.add_predicate("", "Dry", "exists a: Agent where a.fuel == 0")
                self.terminals.append(dry)

    def add_move_action(self, name, dx, dy):
        def add_offset_predicate(owner, class_name, distance, where=""):
            binder = f"o: {class_name}" if where else class_name
            body = f"exists {binder} at me + ({distance * dx}, {distance * dy}){where}"
            label = f"{owner}Sees{class_name}{name}{distance if distance > 0 else 'Back'}"
            return self.add_predicate(owner, label, body)

        axis, sign = ("x", dx) if dx else ("y", dy)
        agent_guards = [f"not {add_offset_predicate('Agent', 'Wall', 1)}"]
        if self.door:
            agent_guards.append(
                f"not {add_offset_predicate('Agent', 'Door', 1, ' where not o.open')}"
            )
        if self.has_two_agents and self.flip_coin(0.5):
            agent_guards.append(f"not {add_offset_predicate('Agent', 'Agent', 1)}")
        if self.fuel:
            agent_guards.append("HasFuel")
            self.add_change(name, "Agent.fuel", "Rel", -1, "HasFuel")
        if self.boxes:
            box_guards = [
                f"not {add_offset_predicate('Box', 'Wall', 1)}",
                f"not {add_offset_predicate('Box', 'Box', 1)}",
            ]
            if self.boxes == "pushed":
                free = f"not {add_offset_predicate('Agent', 'Box', 1)}"
                agent_guards += [
                    [free, f"not {add_offset_predicate('Agent', class_name, 2)}"]
                    for class_name in ("Wall", "Box")
                ]
                box_guards.append(add_offset_predicate("Box", "Agent", -1))
            elif self.flip_coin(0.4):
                box_guards.append("not AgentOnSpot")
            self.add_change(name, f"Box.{axis}", "Rel", sign, *box_guards)
        if self.coins and not self.has_take_action:
            self.add_change(
                name,
                "Coin.taken",
                "Flip",
                1,
                add_offset_predicate("Coin", "Agent", -1),
                "not Taken",
            )
        self.add_change(name, f"Agent.{axis}", "Rel", sign, *agent_guards)

    def generate_grid_objects(self, large):
        crowded = self.boxes and (self.coins or self.door)
        sizes = [(4, 3), (3, 4)] if large or self.boxes == "pushed" else [(3, 3), (4, 2)]
        width, height = self.rng.choice(sizes)
        left, bottom = self.rng.choice([(1, 1), (1, 1), (-2, -1)])
        inside = [(x, y) for x in range(width) for y in range(height)]
        border = [(x, y) for x in range(width) for y in (-1, height)]
        border += [(x, y) for y in range(height) for x in (-1, width)]
        boxes = 0 if not self.boxes else 1 if crowded else self.rng.randint(1 + large, 2)
        middle = [(x, y) for x, y in inside if 0 < x < width - 1 and 0 < y < height - 1]
        placed = [("Wall", square) for square in border]
        for square in self.rng.sample(middle if len(middle) >= boxes else inside, boxes):
            inside.remove(square)
            placed.append(("Box", square))
        counts = {
            "Agent": 1 + self.has_two_agents,
            "Spot": max(boxes, 1 + self.has_two_agents),
            "Coin": self.coins * (1 if crowded else self.rng.randint(1 + large, 2 + large)),
            "Door": self.door,
            "Pit": self.pit,
            "Wall": self.rng.randint(0, 1 if self.boxes else 2),
        }
        self.rng.shuffle(inside)
        names = [name for name, count in counts.items() for _ in range(count)]
        placed += zip(names, inside, strict=False)
        return [f"{name}(x = {x + left}, y = {y + bottom})" for name, (x, y) in placed]

    # Domains without positions

    def build_panel_domain(self):
        self.top = top = self.rng.randint(2, 3)
        self.declarations += [
            "enum Mode { idle, warm, hot }",
            f"class Dial {{ notch: 0..{top}, mode: Mode = idle }}",
            f"class Lamp {{ channel: 0..{top}, lit: bool }}",
            "class Tank { level: 0..2 }",
        ]
        self.add_predicate("Dial", "AtTop", f"me.notch == {top}")
        self.add_predicate("Dial", "AtBottom", "me.notch == 0")
        self.add_predicate("Lamp", "Lit", "me.lit")
        self.add_predicate("Lamp", "Chosen", "exists d: Dial where d.notch == me.channel")
        self.add_predicate("Lamp", "Beside", "exists d: Dial where abs(d.notch - me.channel) == 1")
        self.add_predicate("Tank", "Full", "me.level == 2")
        self.add_predicate("Tank", "Lowest", "forall other t: Tank holds t.level >= me.level")
        self.add_predicate("", "Warm", "exists d: Dial where d.mode == warm")
        self.add_predicate("", "AnyLit", "exists l: Lamp where l.lit")
        self.add_predicate("", "ManyLit", "(count l: Lamp where l.lit) >= 2")
        self.add_change("Up", "Dial.notch", "Rel", 1, "not AtTop")
        if self.flip_coin(0.6):
            self.add_change("Down", "Dial.notch", "Rel", -1, "not AtBottom")
        else:
            self.add_change("Home", "Dial.notch", "Set", 0, *self.sample_clauses("AtTop", "AnyLit"))
        reach = self.rng.choice(["Chosen", "Chosen", ["Chosen", "Beside"]])
        self.add_change("Toggle", "Lamp.lit", "Flip", 1, reach, *self.sample_clauses("not Lit"))
        self.goals.append(self.rng.choice(LAMP_GOALS))
        if self.flip_coin(0.5):
            self.add_change("Heat", "Dial.mode", "Turn", 1, *self.sample_clauses("AtBottom"))
            self.add_change("Flash", "Lamp.lit", "Set", "true", "Warm", "Beside")
            if self.flip_coin(0.5):
                burnt = self.add_predicate("", "Burnt", "exists d: Dial where d.mode == hot")
                self.terminals.append(burnt)
        self.tanks = self.flip_coin(0.5)
        if self.tanks:
            action = self.rng.choice(["Pump", "Toggle", "Up"])
            guards = self.sample_clauses("Lowest", "AnyLit", ["Warm", "not ManyLit"])
            self.add_change(action, "Tank.level", "Rel", 1, "not Full", *guards)
            self.goals.append("forall t: Tank holds Full(t)")
        self.object_generators.append(self.generate_panel_objects)

    def sample_clauses(self, *clauses):
        return [clause for clause in clauses if self.flip_coin(0.35)]

    def generate_panel_objects(self, large):
        lines = [f"Dial(notch = {self.rng.randint(0, self.top)})"]
        for _ in range(self.rng.randint(2 + large, 3 + large)):
            lit = "true" if self.flip_coin(0.15) else "false"
            lines.append(f"Lamp(channel = {self.rng.randint(0, self.top)}, lit = {lit})")
        tanks = self.tanks * (1 + large)
        return lines + [f"Tank(level = {self.rng.randint(0, 1)})" for _ in range(tanks)]

    # Rewards and hypotheses

    def generate_rewards(self, actions):
        lines = []
        if self.flip_coin(0.6):
            lines.append(f"{self.rng.choice([0, 0, 20, 300, -3])} if goal")
        if self.terminals and self.flip_coin(0.5):
            lines.append("-20 if terminal")
        for action in self.rng.sample(actions, self.rng.randint(0, 2)):
            test = self.rng.choice(self.predicates_by_class[""])
            when = self.rng.choice(["", f" if {test}", f" if not {test}", f" if after {test}"])
            lines.append(f"{self.rng.choice([0, -2, -3, -10, -0.5])} on {action}{when}")
        return format_block("reward", [*lines, str(self.rng.choice([-1, -1, -1, -2]))])

    def generate_hypotheses(self, has_defect):
        guarded = [change for change in self.changes if change.clauses]
        defective = self.rng.choice(guarded) if has_defect else None
        blocks = [self.generate_hypothesis(change, change is defective) for change in self.changes]
        default_predicates = self.rng.choice(
            ["none", self.rng.choice(self.predicates_by_class[""])]
        )
        return [*blocks, f"hypothesis default {{ predicates {default_predicates} }}"]

    def generate_hypothesis(self, change, has_defect):
        literals = [literal for clause in change.clauses for literal in clause]
        required = list(dict.fromkeys(literal.removeprefix("not ") for literal in literals))
        unused = self.predicates_by_class[""] + self.predicates_by_class.get(
            change.target.split(".")[0], []
        )
        unused = [name for name in unused if name not in required]
        distractors = self.rng.sample(unused, min(len(unused), self.rng.randint(0, 2)))
        true_type, wrong_type = select_effect_types(change)
        one_leaf = all(len(clause) == 1 for clause in change.clauses)
        if one_leaf and change.effect != "Set" and self.flip_coin(0.7):
            true_type += f" conjunctive {change.argument}"
        types = [true_type, wrong_type] if self.flip_coin(0.4) else [true_type]
        comment = ""
        if has_defect:
            marks = ["mark"] if len(required) > 1 and change.effect != "Set" else []
            kind = self.rng.choice(["predicate", "type", *marks])
            comment = f"# defect: {kind} in {change.action}: {change.target}\n"
            if kind == "predicate":
                required.remove(self.rng.choice(required))
            else:  # with two or more predicates, "no change" occurs at several leaves
                types = [wrong_type if kind == "type" else f"{change.effect} conjunctive all"]
        predicates = required + distractors
        self.rng.shuffle(predicates)
        self.rng.shuffle(types)
        lines = [f"predicates {', '.join(predicates) or 'none'}", f"effects {', '.join(types)}"]
        return comment + format_block(f"hypothesis {change.action}: {change.target}", lines)


def select_effect_types(change):
    """Return an effect type that contains the effect of `change`, and one that does not."""
    if change.effect == "Set":
        return f"Set({change.argument}) or Keep", "Flip" if change.argument == "true" else "Rel"
    value = {"Rel": "1", "Flip": "false", "Turn": "warm"}[change.effect]
    return change.effect, f"Set({value}) or Keep"


def format_rule(change):
    condition = " and ".join(
        clause[0] if len(clause) == 1 else f"({' or '.join(clause)})" for clause in change.clauses
    )
    effect = f"{change.target} <- {change.effect}({change.argument})"
    return f"{effect} if {condition}" if condition else effect


BOX_GOALS = [
    "forall b: Box holds exists Spot at b",
    "forall s: Spot holds exists Box at s",
    "exists b: Box where exists Spot at b",
]
AGENT_GOALS = ["AgentOnSpot", "forall a: Agent holds exists Spot at a"]
COIN_GOALS = ["forall c: Coin holds c.taken"] * 3 + ["(count c: Coin where not c.taken) <= 1"]
LAMP_GOALS = ["forall l: Lamp holds l.lit"] * 2 + [
    "(count l: Lamp where l.lit) == 2",
    "forall l: Lamp holds l.lit == (l.channel % 2 == 0)",
]
