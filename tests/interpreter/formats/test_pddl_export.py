"""The export, solved by Fast Downward and replayed on the reference evaluator."""

import os
import random
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner

from doo.cli.export import export_problem
from doo.dsl.ir.domain import REWARD_UNIT, UnknownCase
from doo.dsl.ir.expressions import FALSE, TRUE, Feature, list_features
from doo.dsl.semantics.loading import load, load_text
from doo.dsl.support.errors import DooError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.interpreter.formats.pddl.exporting import build_pddl_export
from doo.interpreter.formats.pddl.formulas import ALWAYS, NEVER, restrict_formula
from doo.interpreter.formats.pddl.grounding import UnboundedAttributeError
from doo.interpreter.formats.pddl.predicate_grounding import (
    GroundClass,
    GroundingWorkLimit,
    InexpressibleError,
    SymbolicState,
)
from doo.interpreter.simulation.transition_model import build_true_model
from doo.interpreter.validation.value_ranges import compute_attribute_ranges
from support import reference
from support.fast_downward import compute_planner_reward
from support.manual import read_page
from support.paths import list_grid_domain_files
from support.random_domains import generate_domain

SEEDS = range(int(os.environ.get("DOO_PDDL_SEEDS", 5)))
# Sokoban's optima are known, and slow to find with the reference, so it has tests of its own.
SHIPPED = sorted(path for path in list_grid_domain_files() if path.stem != "sokoban")


def sample_objects(domain, name=None):
    problem = domain.get_problem(name) if name else domain.problems[0]
    return problem.sample_objects(random.Random(0))


def build_range_finder(domain, objects):
    return lambda: compute_attribute_ranges(build_true_model(domain), objects)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_every_shipped_domain_exports_with_the_optimal_reward(tmp_path, path):
    domain = load(path)
    if domain.goal.body == FALSE:
        pytest.skip("the domain has no goal")
    objects = next(p for p in domain.problems if p.role == "train").sample_objects(random.Random(1))
    actual = compute_planner_reward(
        tmp_path, domain, objects, find_attribute_values=build_range_finder(domain, objects)
    )
    assert actual is not None
    assert actual == reference.compute_best_reward(domain, objects)


@pytest.mark.parametrize("path", list_grid_domain_files(), ids=lambda path: path.stem)
def test_shipped_grid_domains_export_in_the_form_that_the_manual_lists(path):
    domain = load(path)
    objects = next(p for p in domain.problems if p.role == "train").sample_objects(random.Random(1))
    exported = build_pddl_export(
        domain, objects, find_attribute_values=build_range_finder(domain, objects)
    )
    declared = set(re.search(r":requirements([^)]*)", exported.domain)[1].split())
    is_strips = declared <= {":strips", ":typing", ":action-costs"}
    assert is_strips == (not re.search(r"\((or|when|forall|exists|=) ", exported.domain))
    form = "Ground" if "is ground" in exported.domain else "STRIPS" if is_strips else "ADL"
    row = re.search(rf"(?m)^\| {form} \|.*\|(.*)\|", read_page("guides/pddl.md"))
    assert path.stem in row[1].replace(",", " ").split()


@pytest.mark.parametrize(
    ("file", "problem", "reward"),
    [("sokoban.doo", "microcosmos9", 300 - 208), ("taxi.doo", "large", -98)],
)
def test_the_papers_large_problems_have_the_expected_reward(tmp_path, file, problem, reward):
    domain = load(SHIPPED_DOMAINS_DIRECTORY / file)
    assert (
        compute_planner_reward(tmp_path, domain, sample_objects(domain, problem))
        == reward * REWARD_UNIT
    )


def test_sokoban_has_interchangeable_boxes_and_suits_lmcut(tmp_path):
    domain = load(SHIPPED_DOMAINS_DIRECTORY / "sokoban.doo")
    text = build_pddl_export(domain, sample_objects(domain)).domain
    assert "(box ?person-x ?person-y-plus-1)" in text
    assert text == build_pddl_export(domain, sample_objects(domain, "microcosmos9")).domain
    assert not any(word in text for word in ("storage", "(when", ":derived", "(or "))
    assert (
        compute_planner_reward(tmp_path, domain, sample_objects(domain), "astar(lmcut())")
        == 283 * REWARD_UNIT
    )


def disable_lifting(monkeypatch):
    def refuse(*arguments):
        raise InexpressibleError("a test of the ground export")

    monkeypatch.setattr("doo.interpreter.formats.pddl.exporting.build_lifted_task", refuse)


@pytest.mark.parametrize("is_lifted", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_domains_export_with_the_optimal_reward(tmp_path, monkeypatch, seed, is_lifted):
    if not is_lifted:
        disable_lifting(monkeypatch)
    if seed % 3 == 2:  # never split, to cover conditional effects
        monkeypatch.setattr("doo.interpreter.formats.pddl.lifted.schemas.MAX_CASE_COUNT", 0)
        monkeypatch.setattr("doo.interpreter.formats.pddl.operators.BASE_CASE_LIMIT", 0)
        monkeypatch.setattr("doo.interpreter.formats.pddl.operators.CASES_PER_TRANSITION", 0)
    domain = load_text(generate_domain(seed, finite=True))
    objects = sample_objects(domain, "small")
    assert compute_planner_reward(tmp_path, domain, objects) == reference.compute_best_reward(
        domain, objects
    )


@pytest.mark.parametrize("seed", range(3 * len(SEEDS)))
def test_formulas_agree_with_the_reference_on_every_form_of_expression(seed):
    domain, rng = load_text(generate_domain(seed)), random.Random(seed)
    rows_by_class = sample_objects(domain, "large")
    ground_classes = {
        name: GroundClass(
            cls, [{row, rng.choice(rows_by_class[name])} for row in rows_by_class[name][:3]], False
        )
        for name, cls in domain.classes.items()
    }
    symbolic_state = SymbolicState(ground_classes, GroundingWorkLimit())
    for _ in range(8):
        chosen = {}
        for name, ground_class in ground_classes.items():
            shuffled = rng.sample(ground_class.candidates, len(ground_class.candidates))
            chosen[name] = list({candidate.variable: candidate for candidate in shuffled}.values())
        objects = {
            name: [candidate.row for candidate in candidates] for name, candidates in chosen.items()
        }
        assignment = {c.variable: c.value for candidates in chosen.values() for c in candidates}
        tested = [f for a in domain.actions for r in a.rules for f in list_features(r.condition)]
        for predicate in [*domain.declared_predicates, domain.goal, *(f.predicate for f in tested)]:
            subjects = chosen[predicate.subjects[0].name] if predicate.subjects else [None]
            for index, me in enumerate(subjects):
                expected = (
                    ALWAYS if reference.evaluate_predicate(predicate, objects, index) else NEVER
                )
                assert (
                    restrict_formula(symbolic_state.ground_predicate(predicate, me), assignment)
                    is expected
                )


COUNTER = """
domain counter
class Count { n: %(type)s }
effect Add(i in 1..3) on v: int = v + i
predicate AtTwo(me: Count) = me.n == 2
action One { Count.n <- Add(1) }
action Three { Count.n <- Add(3) }
goal exists c: Count where c.n == %(goal)s
reward { %(reward)s }
%(more)s
train t { Count(n = 0) }
"""


def load_counter(**parts):
    defaults = {"type": "0..9", "goal": 5, "reward": "-1", "more": ""}
    return load_text(COUNTER % (defaults | parts))


@pytest.mark.parametrize(
    ("parts", "reward"),
    [
        ({}, -3),
        ({"goal": 0, "reward": "7 if goal; -1"}, 0),
        ({"goal": 12}, None),  # the goal is out of range
        ({"reward": "-0.25 on One; -2"}, -1.25),
        ({"reward": "-9 on One if goal; 5 if goal; -1"}, 3),
        ({"reward": "4 if after exists c: Count where c.n == 5; -1"}, 2),
        ({"more": "terminal exists c: Count where c.n == 1 or c.n == 3"}, None),
        ({"more": "terminal exists c: Count where c.n >= 5"}, -3),
        ({"more": "terminal exists c: Count where c.n == 0"}, None),
    ],
)
def test_rewards_and_terminal_states_are_exported(tmp_path, parts, reward):
    domain = load_counter(**parts)
    assert compute_planner_reward(tmp_path, domain, sample_objects(domain)) == (
        reward and reward * REWARD_UNIT
    )


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"more": "discount 0.9"}, "a discount"),
        ({"reward": "2 on Three; -1"}, "positive reward before the goal.*Three may earn 2"),
        ({"type": "int"}, "unbounded values.*Count.n"),
        ({"reward": "-0.000000001 on One; -5"}, "Three would cost 5,000,000,000"),
    ],
)
def test_refusals_name_their_cause(monkeypatch, parts, cause):
    monkeypatch.setattr("doo.dsl.support.limits.PDDL_VALUES", 50)
    domain = load_counter(**parts)
    with pytest.raises(InexpressibleError, match=cause):
        build_pddl_export(domain, sample_objects(domain))


CARRIER = """
class Me { x, y: int }
class Key { x, y: int, held: bool = false }
class Wall { x, y: int }
predicate Free(i in -1..1) = forall m: Me holds not exists Wall at m + (i, 0)
action Go(i in -1..1) {
  Me.x <- Rel(i) if Free(i)
  Key.x <- Rel(i) if Free(i) and me.held
}
action Take { Key.held <- Set(true) if exists Me at me }
goal exists k: Key where k.x == 2
layout open { Wall(x = 1, y = 1), Me(x = 2, y = 1), Key(x = 4, y = 1) }
train closed { use open; Wall(x = 6, y = 1) }
"""


def test_a_search_bounds_what_the_rules_alone_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr("doo.dsl.support.limits.PDDL_VALUES", 50)
    monkeypatch.setattr("doo.dsl.support.limits.PDDL_STATES", 500)
    domain = load_text(CARRIER)
    closed, unbounded = sample_objects(domain, "closed"), sample_objects(domain, "open")
    with pytest.raises(UnboundedAttributeError, match=r"Key\.x"):
        build_pddl_export(domain, closed)
    actual = compute_planner_reward(
        tmp_path, domain, closed, find_attribute_values=build_range_finder(domain, closed)
    )
    assert actual == reference.compute_best_reward(domain, closed) == -5 * REWARD_UNIT
    with pytest.raises(UnboundedAttributeError):
        build_pddl_export(
            domain, unbounded, find_attribute_values=build_range_finder(domain, unbounded)
        )


@pytest.mark.parametrize(
    ("limit", "cause"), [("PDDL_ROWS", "states of all objects"), ("PDDL_WORK", "too large")]
)
def test_a_large_export_is_refused(monkeypatch, limit, cause):
    monkeypatch.setattr("doo.dsl.support.limits.PDDL_FACTS", 5)
    monkeypatch.setattr(f"doo.dsl.support.limits.{limit}", 5)
    domain = load_counter()
    with pytest.raises(InexpressibleError, match=cause):
        build_pddl_export(domain, sample_objects(domain))


def test_unknown_cases_are_inapplicable(tmp_path):
    domain = load_counter()
    one, three = domain.actions
    n, at_two = domain.attributes[0], Feature(domain.declared_predicates[0])

    def solve_export(*actions):
        actual = compute_planner_reward(tmp_path, domain, sample_objects(domain), actions=actions)
        return actual and actual / REWARD_UNIT

    def add_unknown_case(action, attribute, condition):
        return replace(action, unknown_cases=(UnknownCase(attribute, condition, action.span),))

    assert solve_export(one, replace(three, rules=())) == -5
    assert solve_export(one, add_unknown_case(three, None, TRUE)) == -5
    assert solve_export(add_unknown_case(one, n, at_two), add_unknown_case(three, n, TRUE)) is None


def test_objects_that_move_at_once_are_exported_ground(tmp_path):
    domain = load_text("""
        class Ball { x, y: 0..5 }
        class Wall { x, y: int }
        action Right { Ball.x <- Rel(1) if me.x < 5 and not exists Wall at me + (1, 0) }
        action Up { Ball.y <- Rel(1) if me.y < 5 and not exists Wall at me + (0, 1) }
        goal forall b: Ball holds b.x == 5 and b.y == 5
        train t { Ball(x = 0, y = 0), Ball(x = 2, y = 1), Wall(x = 3, y = 1) }
    """)
    objects = sample_objects(domain)
    assert "is ground" in build_pddl_export(domain, objects).domain
    assert compute_planner_reward(tmp_path, domain, objects) == -10 * REWARD_UNIT


def test_colliding_and_reserved_names_are_escaped(tmp_path):
    domain = load_text("""
        domain define
        enum E { cost, Cost, é, 中 }
        class object { total: E, Total: bool = false }
        class Object { n: -2..0 = 0 }
        action go { object.total <- Set(Cost) if me.total == cost }
        action Go { object.total <- Set(é) if me.total == Cost }
        action 走 { object.total <- Set(中) if me.total == é; object.Total <- Flip(1) }
        action when_1(i in -1..1) { Object.n <- Rel(i) if me.n + i <= 0 and me.n + i >= -2 }
        goal (exists o: object where o.total == 中) and exists o: Object where o.n == -2
        reward { -1 }
        train t { object(total = cost), Object }
    """)
    assert compute_planner_reward(tmp_path, domain, sample_objects(domain)) == -5 * REWARD_UNIT


def test_the_command_writes_the_same_two_files_every_time(tmp_path):
    texts = []
    for directory in tmp_path / "a", tmp_path / "b" / "c":
        arguments = ["pddl", str(SHIPPED_DOMAINS_DIRECTORY / "taxi.doo"), "--problem", "small(2)"]
        result = CliRunner().invoke(export_problem, [*arguments, "--out", str(directory)])
        assert result.exit_code == 0, result.output
        texts.append([(directory / name).read_text() for name in ("domain.pddl", "problem.pddl")])
    assert texts[0] == texts[1]
    assert "(define (problem small-2-problem)" in texts[0][1]


def test_only_an_earlier_export_is_overwritten(tmp_path):
    domain = load_counter()
    exported = build_pddl_export(domain, sample_objects(domain))
    assert exported.write_files(tmp_path) == exported.write_files(tmp_path)
    (tmp_path / "problem.pddl").write_text("; mine")
    with pytest.raises(DooError, match="not an export"):
        exported.write_files(tmp_path)
    assert (tmp_path / "problem.pddl").read_text() == "; mine"
