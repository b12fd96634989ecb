"""Seeded random PDDL tasks that use every supported construct."""

from itertools import product
from random import Random

OBJECTS = {"site": ["hub", "m-1", "l-1"], "object": ["hub", "m-1", "l-1", "t1"]}
TYPES = "(:types small medium large - site site tool)"
EITHER_TYPE = "(either small medium)"
# Some names are `.doo` keywords or built-in effects, or collide with a type or an action.
PREDICATES = {"set": [], "tool": ["site"], "is-on": ["object"], "link": ["site", "site"]}
PARAMETER_TYPES = {"site": "site", "small": "site", EITHER_TYPE: "site", "object": "object"}
# It makes most goals reachable, at a cost that the random actions may reduce.
FALLBACK_ACTION = """
(:action toggle :parameters (?s - site ?o) :effect (and (increase (total-cost) 20)
  (when (and (= ?s ?o) (tool ?s)) (not (tool ?s))) (when (and (= ?s ?o) (not (tool ?s))) (tool ?s))
  (when (is-on ?o) (not (is-on ?o))) (when (not (is-on ?o)) (is-on ?o))))"""


class _Generator:
    def __init__(self, seed):
        self.rng = Random(seed)

    def declare_variable(self, scope):
        name = self.rng.choice(["?count", "?x", "?to", "?if"])  # may shadow another
        type_text = self.rng.choice(list(PARAMETER_TYPES))
        return f"{name} - {type_text}", scope | {name: PARAMETER_TYPES[type_text]}

    def generate_atom(self, scope):
        name = self.rng.choice([*PREDICATES, "tool", "is-on"])
        terms = [
            self.rng.choice([v for v in scope if expected in ("object", scope[v])] * 4 + ["hub"])
            for expected in PREDICATES[name]
        ]
        return f"({' '.join([name, *terms])})"

    def generate_condition(self, scope, depth):
        kinds = ["and", "or", "not", "imply", "exists", "forall", "atom"]
        kind = self.rng.choice(kinds if depth else ["atom", "atom", "atom", "="])
        if kind == "atom":
            return self.generate_atom(scope)
        if kind == "=":
            return "(= {} {})".format(*self.rng.choices([*scope, "hub"], k=2))
        if kind in ("exists", "forall"):
            declaration, scope = self.declare_variable(scope)
            return f"({kind} ({declaration}) {self.generate_condition(scope, depth - 1)})"
        parts = [self.generate_condition(scope, depth - 1) for _ in range(1 + (kind != "not"))]
        return f"({kind} {' '.join(parts)})"

    def generate_effect(self, scope):
        kind = self.rng.choice(["plain", "plain", "when", "forall"])
        if kind == "forall":
            declaration, scope = self.declare_variable(scope)
        literal = self.rng.choice(["{}", "(not {})"]).format(self.generate_atom(scope))
        if kind != "plain":
            literal = f"(when {self.generate_condition(scope, 1)} {literal})"
        return f"(forall ({declaration}) {literal})" if kind == "forall" else literal

    def generate_action(self, name):
        declaration, scope = self.declare_variable({"?from": "site"})
        effects = " ".join(self.generate_effect(scope) for _ in range(3))
        cost = self.rng.choice(["0", "1", "3", "(toll ?from)"])
        return (
            f"(:action {name} :parameters (?from - site {declaration})\n"
            f" :precondition {self.generate_condition(scope, self.rng.randint(0, 2))}\n"
            f" :effect (and {effects} (increase (total-cost) {cost})))"
        )


def generate_pddl_task(seed):
    """The texts of a domain and a problem."""
    generator = _Generator(seed)
    rng = generator.rng
    signatures = " ".join(
        f"({name} {' '.join(f'?a{i} - {t}' for i, t in enumerate(types))})"
        for name, types in PREDICATES.items()
    )
    actions = "\n".join(map(generator.generate_action, ["flip", "link", "go-on", "go_on"]))
    domain = f"""(define (domain random) (:requirements :adl :action-costs)
        {TYPES} (:constants hub - small) (:predicates {signatures})
        (:functions (total-cost) - number (toll ?s - site) - number)\n{actions}{FALLBACK_ACTION})"""
    atoms = [
        f"({' '.join([name, *row])})"
        for name, types in PREDICATES.items()
        for row in product(*(OBJECTS[type_name] for type_name in types))
    ]
    facts = [atom for atom in atoms if rng.random() < 0.5]
    tolls = [f"(= (toll {site}) {rng.randint(0, 5)})" for site in OBJECTS["site"]]
    goals = [f"(not {a})" if a in facts else a for a in rng.sample(atoms[1:8], 3)]
    goals += [generator.generate_condition({}, 2)] * (seed % 2)
    problem = f"""(define (problem random-1) (:domain random)
        (:objects m-1 - medium l-1 - large t1 - tool) (:init {" ".join(facts + tolls)})
        (:goal (and {" ".join(goals)})) (:metric minimize (total-cost)))"""
    return domain, problem


def remove_either(text):
    """An equivalent text for Fast Downward, which accepts `either` only in predicates."""
    types = "(:types small medium - compact compact large - site site tool)"
    return text.replace(TYPES, types).replace(EITHER_TYPE, "compact")
