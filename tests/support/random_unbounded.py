"""Random domains with unbounded state spaces, which use every form of expression."""

HEADER = """\
domain wild
const K = 2
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
enum Tint(weight) { red(3), green(-1), blue(0) }
effect Scale(k in 1..3) on v: int = 2 * v - k
effect Halve on v: int = v / 2
effect Cycle(i in 0..2) on v: int = (v + i) % 3
effect Toward(c in -1..1) on v: int = c + (if v < 0 then v + 1 else if v > 0 then v - 1 else v)"""

MEMBERS = {"Dir": ["North", "East", "South", "West"], "Tint": ["red", "green", "blue"]}
FIELDS = {"Dir": ["dx", "dy"], "Tint": ["weight"]}
TYPES = {"n": "int", "level": "-2..3", "lit": "bool", "ok": "bool", "tint": "Tint", "face": "Dir"}
NUMBERS = ("int", "-2..3")
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]


class UnboundedDomain:
    """A scope maps each variable's name to its class, or to "Dir" or "int" for a parameter."""

    def __init__(self, rng):
        self.rng = rng
        self.classes = {f"C{i}": self.generate_attributes(i) for i in range(rng.randint(2, 4))}
        self.predicates = []  # name, and the kinds of its parameters
        self.variable_count = 0

    def generate_text(self):
        parts = [HEADER]
        for name, attributes in self.classes.items():
            fields = ", ".join(f"{attribute}: {kind}" for attribute, kind in attributes.items())
            parts.append(f"class {name} {{ {fields} }}")
        parts += [self.generate_predicate(f"P{i}") for i in range(self.rng.randint(3, 7))]
        parts.append(self.generate_action("Go(d: Dir)", {"d": "Dir"}))
        parts += [self.generate_action(f"Act{i}", {}) for i in range(self.rng.randint(1, 3))]
        parts.append(f"goal {self.generate_condition({}, 2)}")
        if self.flip_coin(0.6):
            parts.append(f"terminal {self.generate_condition({}, 2)}")
        parts += [
            self.generate_rewards(),
            self.generate_problem("train small", 3),
            self.generate_problem("test large", 7),
        ]
        return "\n".join(parts) + "\n"

    def flip_coin(self, probability):
        return self.rng.random() < probability

    def choose(self, choices):
        return self.rng.choice(list(choices))

    # Declarations

    def generate_attributes(self, index):
        position = {"x": "int", "y": "int"} if index == 0 or self.flip_coin(0.7) else {}
        names = self.rng.sample(list(TYPES), self.rng.randint(0 if position else 1, 3))
        pairs = [*position.items(), *((name, TYPES[name]) for name in names)]
        self.rng.shuffle(pairs)
        return dict(pairs)

    def generate_predicate(self, name):
        scope = {}
        if self.flip_coin(0.7):
            scope["me"] = self.choose(self.classes)
            if self.flip_coin(0.2):
                scope["it"] = self.choose(self.classes)
        if self.flip_coin(0.3):
            scope["e"] = "Dir"
        if self.flip_coin(0.2):
            scope["i"] = "int"
        listed = ", ".join(f"{n} in 1..2" if k == "int" else f"{n}: {k}" for n, k in scope.items())
        body = self.generate_condition(scope, self.rng.randint(1, 3))
        self.predicates.append((name, list(scope.values())))
        return f"predicate {name}({listed}) = {body}" if scope else f"predicate {name} = {body}"

    def generate_action(self, head, scope):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            owner = self.choose(self.classes)
            attribute, kind = self.choose(self.classes[owner].items())
            for _ in range(self.choose([1, 1, 2, 3])):
                change = f"{owner}.{attribute} <- {self.generate_effect(kind)}"
                if scope and "x" in self.classes[owner] and self.flip_coin(0.4):
                    change = f"{owner}.x, {owner}.y <- Rel(d.dx), Rel(d.dy)"
                if self.flip_coin(0.1):
                    lines.append(change)
                    break
                lines.append(f"{change} if {self.generate_condition(scope | {'me': owner}, 2)}")
        return format_block(f"action {head}", lines)

    def generate_effect(self, kind):
        if kind == "bool":
            return self.choose(["Flip(1)", "Flip(1)", "Flip(0)", "Set(true)", "Set(false)", "Keep"])
        if kind in MEMBERS:
            return self.choose(
                ["Turn(1)", "Turn(-1)", f"Set({self.choose(MEMBERS[kind])})", "Keep"]
            )
        sign, small = self.choose([-1, 1]), self.rng.randint(1, 2)
        plain = [f"Rel({sign})", f"Rel({sign})", f"Set({sign * small})", "Keep"]
        defined = [f"Scale({small})", "Halve", f"Cycle({small})", f"Toward({sign})"]
        return self.choose(plain + defined)

    def generate_rewards(self):
        lines = ["20 if goal"] if self.flip_coin(0.5) else []
        for _ in range(self.rng.randint(0, 3)):
            amount = self.choose(["-10", "-2", "0", "3", "-0.5", "1.25"])
            scope = self.choose(["", "", " on Go", " on Go(North)", " on Act0"])
            before, after = (
                f"({self.generate_condition({}, 1)})",
                f"after ({self.generate_condition({}, 1)})",
            )
            tests = [before, after, f"{before} and not {after}", f"{after} or {before}"]
            lines.append(f"{amount}{scope} if {self.choose(tests)}")
        return format_block("reward", [*lines, "-1"])

    def generate_problem(self, head, max_count):
        lines = []
        for index, (name, attributes) in enumerate(self.classes.items()):
            for _ in range(self.rng.randint(0 if index else 1, max_count)):
                values = (f"{a} = {self.generate_literal(kind)}" for a, kind in attributes.items())
                lines.append(f"{name}({', '.join(values)})")
        return format_block(head, lines)

    def generate_literal(self, kind):
        if kind in NUMBERS:
            return str(self.rng.randint(-1, 1) if self.flip_coin(0.8) else self.rng.randint(-2, 3))
        return self.choose(MEMBERS.get(kind, ["true", "false"]))

    # Expressions. Each method returns one operand, parenthesised where necessary.

    def list_reads(self, scope, kinds):
        return [
            f"{name}.{attribute}"
            for name, owner in scope.items()
            for attribute, kind in self.classes.get(owner, {}).items()
            if kind in kinds
        ]

    def make_variable(self):
        self.variable_count += 1
        return f"v{self.variable_count}"

    def generate_condition(self, scope, depth):
        if not any(kind in self.classes for kind in scope.values()):
            return (self.flip_coin(0.3) and self.generate_call(scope)) or self.generate_quantifier(
                scope, depth
            )
        forms = [
            self.generate_comparison,
            self.generate_bool_read,
            self.generate_enum_equality,
            self.generate_object_equality,
            self.generate_call,
        ]
        if depth > 0:
            forms += (
                [self.generate_quantifier] * 4
                + [self.generate_connective] * 3
                + [self.generate_value_quantifier]
            )
        while not (text := self.choose(forms)(scope, depth)):
            pass
        return text

    def generate_comparison(self, scope, depth):
        left, right = self.generate_number(scope, depth), self.generate_number(scope, depth - 1)
        if self.flip_coin(0.1):
            return f"(-1 <= {left} < {right})"
        return f"({left} {self.choose(COMPARISONS)} {right})"

    def generate_bool_read(self, scope, _):
        flags = self.list_reads(scope, ["bool"])
        return flags and self.choose(flags)

    def generate_enum_equality(self, scope, _):
        kind = self.choose(MEMBERS)
        reads = self.list_reads(scope, [kind])
        sign = self.choose(["==", "!="])
        return reads and f"({self.choose(reads)} {sign} {self.choose(reads + MEMBERS[kind])})"

    def generate_object_equality(self, scope, _):
        objects = [name for name, kind in scope.items() if kind in self.classes]
        pairs = [(a, b) for a in objects for b in objects if a < b and scope[a] == scope[b]]
        return pairs and "({} {op} {})".format(*self.choose(pairs), op=self.choose(["==", "!="]))

    def generate_call(self, scope, _=0):
        known = {*scope.values(), "Dir", "int"}
        usable = [(name, kinds) for name, kinds in self.predicates if known.issuperset(kinds)]
        if not usable:
            return None
        name, kinds = self.choose(usable)
        constants = {"Dir": MEMBERS["Dir"], "int": ["1", "2", "K"]}
        arguments = [
            self.choose([n for n in scope if scope[n] == kind] + constants.get(kind, []))
            for kind in kinds
        ]
        if arguments[:1] == ["me"] and sum(k in self.classes for k in kinds) == 1:
            arguments = arguments[self.rng.randint(0, 1) :]
        return f"{name}({', '.join(arguments)})" if arguments else name

    def generate_connective(self, scope, depth):
        form = self.choose(
            [
                "({} and {})",
                "({} or {})",
                "(not {})",
                "({} and not {} or {})",
                "(if {} then {} else {})",
                "({} == {})",
            ]
        )
        return form.format(
            *(self.generate_condition(scope, depth - 1) for _ in range(form.count("{}")))
        )

    def generate_value_quantifier(self, scope, depth):
        name, kind = self.make_variable(), self.choose(["Dir", "int"])
        binder = f"{name}: Dir" if kind == "Dir" else f"{name} in 1..2"
        body = self.generate_quantifier(scope | {name: kind}, depth - 1)
        return self.choose([f"(exists {binder} where {body})", f"(forall {binder} holds {body})"])

    def generate_quantifier(self, scope, depth, keyword=None):
        keyword = keyword or self.choose(["exists", "exists", "forall", "count compared"])
        if keyword == "count compared":
            count = self.generate_quantifier(scope, depth, "count")
            return f"({count} {self.choose(COMPARISONS)} {self.rng.randint(1, 2)})"
        owner, name = self.choose(self.classes), self.make_variable()
        other = "other " if scope.get("me") == owner and self.flip_coin(0.5) else ""
        on_grid = "x" in self.classes[owner] and self.flip_coin(0.6)
        at = f" at {self.generate_position(scope, depth - 1)}" if on_grid else ""
        if keyword != "forall" and self.flip_coin(0.3 if at else 0.05):
            return f"({keyword} {other}{owner}{at})"
        inner = scope | {name: owner}
        separator = "holds" if keyword == "forall" else "where"
        tail = f"{separator} {self.generate_condition(inner, depth - 1)}"
        if keyword == "forall" and self.flip_coin(0.3):
            tail = f"where {self.generate_condition(inner, 0)} {tail}"
        return f"({keyword} {other}{name}: {owner}{at} {tail})"

    def generate_position(self, scope, depth):
        positioned = [name for name, kind in scope.items() if "x" in self.classes.get(kind, {})]
        if not positioned or self.flip_coin(0.2):
            return f"({self.generate_number(scope, depth - 1)}, {self.generate_number(scope, 0)})"
        directions = [name for name in scope if scope[name] == "Dir"] * 3 + MEMBERS["Dir"]
        direction = self.choose(directions + self.list_reads(scope, ["Dir"]) * 3)
        offsets = [f" + {direction}", f" - {direction}", f" + 2 * {direction}", " + (1, -1)"]
        return self.choose(positioned) + self.choose(["", "", *offsets])

    def generate_number(self, scope, depth):
        if depth <= 0 or self.flip_coin(0.3):
            leaves = self.list_reads(scope, NUMBERS) * 2 + [n for n in scope if scope[n] == "int"]
            for kind, fields in FIELDS.items():
                members = self.list_reads(scope, [kind]) + [n for n in scope if scope[n] == kind]
                leaves += [f"{member}.{self.choose(fields)}" for member in members]
            constant = self.choose(["0", "1", "K", "(-1)", "3"])
            return self.choose(leaves) if leaves and self.flip_coin(0.8) else constant
        if self.flip_coin(0.15):
            return self.generate_quantifier(scope, depth - 1, "count")
        a, b = self.generate_number(scope, depth - 1), self.generate_number(scope, depth - 1)
        if self.flip_coin(0.1):
            return f"(if {self.generate_condition(scope, depth - 1)} then {a} else {b})"
        divisor = self.choose(["2", "3", "(-2)", f"(abs({b}) + 1)", f"min({b}, -1)"])
        product = f"({self.generate_number(scope, 0)} * {self.generate_number(scope, 0)})"
        sums = [f"({a} + {b})", f"({a} - {b})", f"(-{a})", f"(2 * {a})"]
        functions = [f"abs({a})", f"min({a}, {b})", f"max({a}, {b})"]
        if depth == 1:  # deeper products could pass the limit on intermediate results
            sums.append(f"({product} % 5)")
        return self.choose([*sums, *functions, f"({a} / {divisor})", f"({a} % {divisor})"])


def format_block(head, lines):
    return "\n".join([f"{head} {{", *(f"  {line}" for line in lines), "}"])
