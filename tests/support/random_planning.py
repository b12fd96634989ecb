"""Random relational planning problems, and their best rewards by brute force."""

from heapq import heappop, heappush
from itertools import product

from doo.dsl.ir.relational import Goal, GoalLiteral, RelationalObjects, bind_action
from doo.interpreter.simulation.simulator import Simulator

HEADER = """
class Thing { lit: bool = false, next: Thing? = none, level: 0..2 = 0, weight: 0..3 = 1 }
class Crate: Thing {}
relation Link(a: Thing, b: Thing)
relation Mark(a: Thing)
relation Sealed(a: Crate): bool = true
relation Free
relation Road(a: Thing, b: Thing)
predicate Top(me: Thing) = not exists t: Thing where t.next == me
"""
TESTS = [
    *["{a}.lit", "Mark({a})", "Free", "Link({a}, {b})", "Sealed({a})"] * 2,
    *["Road({a}, {b})", "{a} != {b}", "{a}.next == {b}", "{a}.next == none", "{a}.next.lit"],
    *["Top({a})", "Top({a}.next)", "{a}.level > {b}.level", "{a}.level == 1", "Mark({a}.next)"],
    *["(exists t: Thing where Link({a}, t) and t.lit)", "(forall t: Crate holds t.level < 2)"],
]
RULES = [
    *["{a}.lit <- Set({value})", "Mark({a}) <- Set({value})", "Free <- Set({value})"] * 3,
    *["Link({a}, {b}) <- Set({value})", "Sealed({a}) <- Set({value})", "{a}.next <- Set({b})"],
    *["{a}.next <- Set(none)", "{a}.next <- Set({b}.next)", "{a}.next.lit <- Set({value})"],
    *["{a}.level <- Rel(1) if {a}.level < 2", "{a}.level <- Set({b}.level)", "{a}.lit <- Flip(1)"],
    *["Mark(t) <- Set({value}) if Link({a}, t) for t: Thing", "Crate.lit <- Set({value}) if Top"],
]
REWARDS = [
    "-1",
    "-1",
    "-3 on A0; -2 on A1; -1",
    "0 on A0; -1",
    "-x.weight on A0; -y.level on A1; -2",
    "10 if goal; -4 on A2 if Free; -1",
    "5 on A1 if goal; -2",
]
NAMES = ["a", "b", "c"]


def generate_planning_domain(rng, problem_count):
    def fill_template(template, names):
        a, b = rng.sample(names, 2)
        return template.format(a=a, b=b, value=rng.choice(["true", "true", "false"]))

    def generate_test(names):
        if rng.random() < 0.15:
            return f"({generate_test(names)} or {generate_test(names)})"
        return f"{rng.choice(['', '', 'not '])}({fill_template(rng.choice(TESTS), names)})"

    lines = [HEADER, f"reward {{ {rng.choice(REWARDS)} }}"]
    for number in range(4):
        lines.append(f"action A{number}(x: Thing, y: {rng.choice(['Thing', 'Crate'])}) {{")
        lines += [f"requires {generate_test(['x', 'y'])}" for _ in range(rng.randint(1, 2))]
        for template in rng.sample(sorted(set(RULES)) if number % 2 else RULES, rng.randint(1, 2)):
            is_conditional = " if " not in template and rng.random() < 0.2
            condition = f" if {generate_test(['x', 'y'])}" if is_conditional else ""
            lines.append(fill_template(template, ["x", "y"]) + condition)
        if rng.random() < 0.1:
            lines.append(f"y.level <- Unknown if {generate_test(['x', 'y'])}")
        lines.append("}")
    if rng.random() < 0.2:
        lines.append("terminal Free and exists t: Crate where t.lit")
    for number in range(problem_count):
        lines.append(f"test p{number} {{")
        for name, cls in zip(NAMES, ["Thing", "Crate", "Crate"], strict=True):
            following, lit = rng.choice([*NAMES, "none", "none"]), rng.choice(["true", "false"])
            values = f"lit = {lit}, level = {rng.randrange(3)}, weight = {rng.randrange(4)}"
            lines.append(f"{name}: {cls}(next = {following}, {values})")
        atoms = [f"{name}({a}, {b})" for name in ("Road", "Link") for a in NAMES for b in NAMES]
        lines += rng.sample([*atoms, "Free", *(f"Mark({name})" for name in NAMES)], 8)
        lines += [f"goal {generate_test(NAMES)}" for _ in range(rng.randint(1, 3))]
        lines.append("}")
    return "\n".join(lines)


def sample_literal_goal(rng, transition_model, objects):
    """Return `objects` with a goal of values that a random walk has changed."""
    simulator = Simulator(transition_model, objects)
    domain, before = transition_model.domain, simulator.state.copy()
    for action in rng.choices(list_all_actions(before), k=rng.choice([30, 200])):
        simulator.step(action)
    id_ranges, literals = before.layout.id_ranges, []
    variables = [(a, (i,)) for a in domain.classes["Thing"].attributes for i in id_ranges["Thing"]]
    for relation in domain.relations.values():
        atoms = product(*(id_ranges[cls.name] for cls in relation.parameters))
        variables += [(relation.attribute, ids) for ids in atoms]
    for attribute, ids in variables:
        slot = before.get_slot(attribute, ids)
        old, new = before.cells[slot], simulator.state.cells[slot]
        if rng.random() < (0.05 if old == new else 0.8):
            is_equal = old == new or rng.random() < 0.8
            literals.append(GoalLiteral(attribute, ids, new if is_equal else old, is_equal))
    return RelationalObjects(objects, objects.names, Goal(tuple(literals)))


def list_all_actions(state):
    """Every well-typed ground action, with no grounding."""
    id_ranges = state.layout.id_ranges
    return [
        bind_action(schema, ids, state.names)
        for schema in state.compiled_domain.domain.actions
        for ids in product(*(id_ranges[p.object_class.name] for p in schema.parameters))
    ]


def explore_states(transition_model, start, max_state_count):
    """Return the reachable states and each one's (action, outcome, target), or None if too many."""
    simulator, actions = Simulator(transition_model, start.copy()), list_all_actions(start)
    states, numbers, edges = [start], {repr(start.get_objects()): 0}, []
    for state in states:
        if len(states) > max_state_count:
            return None
        edges.append([])
        simulator.state.restore(state)
        for action in [] if simulator.check_termination() else actions:
            outcome = simulator.step(action)
            if simulator.context.is_applicable:
                target = numbers.setdefault(repr(simulator.state.get_objects()), len(states))
                if target == len(states):
                    states.append(simulator.state.copy())
                edges[-1].append((action, outcome, target))
                simulator.state.restore(state)
    return states, edges


def reaches_unknown_step(edges, source):
    reached = [source]
    for state in reached:
        reached += {target for _, _, target in edges[state]}.difference(reached)
    return any(outcome is None for state in reached for _, outcome, _ in edges[state])


def find_best_reward(edges, source=0):
    """Dijkstra's algorithm: only a step into the goal may have a positive reward."""
    closed, rewards = set(), []
    queue = [(0, source)]
    while queue:
        loss, state = heappop(queue)
        if state not in closed:
            closed.add(state)
            for _, outcome, target in edges[state]:
                if outcome and outcome.ending == "goal":
                    rewards.append(outcome.reward - loss)
                elif outcome:
                    heappush(queue, (loss - outcome.reward, target))
    return max(rewards, default=None)
