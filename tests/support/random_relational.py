"""Seeded random relational domains, each with a problem `small`. They use every construct."""

from random import Random

DECLARATIONS = """\
enum Tone { Low, Mid, High }
class Thing { lit: bool = false, link: Thing? }
class Site: Thing { x, y: 0..2, next: Site }
class Mover: Thing { site: Site, fuel: 1..3 = 2, tone: Tone = Low }
class Truck: Mover { load: Thing? }
class Ghost: Thing {}
const home: Site(x = 0, y = 0, next = home)
relation Ready
relation Seen(a: Thing)
relation Holds(a: Mover, b: Thing)
relation Road(a: Site, b: Site)
relation Open(a: Site): bool = true
relation Toll(a: Site, b: Mover): 0..3 = 1
predicate Free(me: Thing) = not exists t: Truck where t.load == me
predicate Near(a: Mover, b: Site) = a.site == b or Road(a.site, b)
"""
ANCESTORS = {
    "Thing": ["Thing"],
    "Site": ["Site", "Thing"],
    "Mover": ["Mover", "Thing"],
    "Truck": ["Truck", "Mover", "Thing"],
    "Ghost": ["Ghost", "Thing"],
}
REFERENCES = [("Thing", "link", "Thing"), ("Site", "next", "Site"), ("Mover", "site", "Site")]
REFERENCES += [("Truck", "load", "Thing")]


def generate_relational_domain(seed):
    generator = _RelationalGenerator(Random(seed))
    actions = [generator.generate_action(name) for name in ("A", "B", "C")]
    rewards = "reward {\n  5 if goal\n  -Toll(home, p0) - 1 on A if not after Ready\n  -1\n}"
    shared = f"action any {{\n{generator.generate_rule({})}\n}}" * (seed % 3 == 0)
    return "\n".join([DECLARATIONS, *actions, shared, rewards, generator.generate_problem()])


class _RelationalGenerator:
    """A scope maps each name to its class."""

    def __init__(self, rng):
        self.rng = rng

    def generate_term(self, scope, cls, may_be_constant=True):
        terms = {**scope, "home": "Site"} if may_be_constant else dict(scope)
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            terms |= {
                f"{term}.{name}": target
                for term, actual in terms.items()
                for owner, name, target in REFERENCES
                if owner in ANCESTORS[actual]
            }
        options = [term for term, actual in terms.items() if cls in ANCESTORS[actual]]
        return self.rng.choice(options) if options else None

    def fill_template(self, templates, scope):
        """Choose a template for which `scope` has terms. T, S and M stand for their classes."""
        while True:
            template = self.rng.choice(templates)
            classes = {"T": "Thing", "U": "Thing", "S": "Site", "R": "Site", "M": "Mover"}
            terms = {key: self.generate_term(scope, cls) for key, cls in classes.items()}
            if all(term or f"{{{key}}}" not in template for key, term in terms.items()):
                return template.format(**terms)

    def generate_test(self, scope, depth=2):
        rng, choice = self.rng, self.rng.random() if depth else 1
        if choice < 0.3:
            operands = [self.generate_test(scope, depth - 1) for _ in range(2)]
            return f"({rng.choice([' and ', ' or ']).join(operands)})"
        if choice < 0.45:
            name, cls = f"v{depth}", rng.choice(list(ANCESTORS))
            at = f" at {self.generate_term(scope, 'Site')}" * (cls == "Site" and rng.random() < 0.5)
            body = self.generate_test({**scope, name: cls}, depth - 1)
            forms = ["(exists {} where {})", "(forall {} holds {})", "(count {} where {}) == 1"]
            return rng.choice(forms).format(f"{name}: {cls}{at}", body)
        templates = ["{T}.lit", "Ready", "Seen({T})", "Holds({M}, {T})", "Road({S}, {R})"]
        templates += ["Open({S})", "Toll({S}, {M}) == 2", "Toll({S}, {M}) < 2", "Free({T})"]
        templates += ["Near({M}, {S})", "{T}.link == {U}", "{T}.link != none", "{M}.site == {S}"]
        templates += ["{S} != {R}", "{M}.fuel > 1", "{M}.tone == Mid", "{S}.x <= {R}.y"]
        return rng.choice(["", "", "not "]) + self.fill_template(templates, scope)

    def generate_rule(self, scope):
        rng, scope, suffix = self.rng, dict(scope), ""
        for name in ("f", "g")[: rng.choice([0, 0, 0, 1, 1, 2])]:
            scope[name] = rng.choice(list(ANCESTORS))
            suffix += f"{', ' if suffix else ' for '}{name}: {scope[name]}"
        if rng.random() < 0.2:
            scope["me"] = "Mover"
            templates = ["Mover.lit <- Flip(1)", "Mover.site <- Set({S})", "Mover.fuel <- Set(3)"]
        else:
            truth = rng.choice(["true", "true", "false"])
            atoms = ["{T}.lit", "Ready", "Seen({T})", "Holds({M}, {T})", "Open({S})"]
            templates = [f"{atom} <- Set({truth})" for atom in atoms]
            templates += ["Seen({T}) <- Flip(1)", "{T}.lit <- Keep", "{T}.lit <- Set(Seen({U}))"]
            templates += ["{T}.link <- Set({U})", "{T}.link <- Set(none)", "{M}.site <- Set({S})"]
            templates += ["{M}.fuel <- Rel(-1)", "{M}.tone <- Turn(1)", "{S}.x <- Set({R}.y)"]
            templates += ["Toll({S}, {M}) <- Set(2)", "Toll({S}, {M}) <- Set({M}.fuel)"]
            templates += ["{T}.link <- Set(if Ready then {U} else none)"]
            templates += ["Seen({T}) <- Unknown"] * (rng.random() < 0.3)
        assignment = self.fill_template(templates, scope)
        condition = f" if {self.generate_test(scope, 1)}" * (rng.random() < 0.5)
        return f"  {assignment}{condition}{suffix}"

    def generate_action(self, name):
        rng = self.rng
        classes = rng.choices(["Thing", "Site", "Mover", "Truck"], k=rng.randint(0, 2))
        scope = {f"p{i}": cls for i, cls in enumerate(["Mover"] * (name == "A") + classes)}
        parameters = [f"{parameter}: {cls}" for parameter, cls in scope.items()]
        parameters[1:1] = ["flag: bool"] * (name == "B")
        lines = [f"  requires {self.generate_test(scope)}" for _ in range(rng.randint(0, 2))]
        lines += [self.generate_rule(scope) for _ in range(rng.randint(1, 4))]
        return "\n".join([f"action {name}({', '.join(parameters)}) {{", *lines, "}"])

    def generate_problem(self):
        rng = self.rng
        scope = {"s1": "Site", "s2": "Site", "m": "Mover", "t": "Truck"}
        facts = ["Ready", "Seen(m)", "Holds(t, s1)", "Road(home, s1)", "Road(s1, s2)"]
        facts += ["Road(s2, s2)", "Open(s1) = false", "Toll(home, t) = 2", "Toll(s2, m) = 0"]
        lines = [
            "s(i): Site(x = i, y = random(0..2), next = random(home, s1, s2)) for i in 1..2",
            "m: Mover(site = random(home, s1), link = random(none, t), lit = random(bool))",
            "t: Truck(site = s2, load = random(none, m, s1))",
            *["Thing"] * rng.randint(0, 1),
            *(fact for fact in facts if rng.random() < 0.6),
            *(f"goal {self.generate_test(scope, rng.randint(0, 1))}" for _ in range(2)),
        ]
        return "\n".join(["test small {", *(f"  {line}" for line in lines), "}"])
