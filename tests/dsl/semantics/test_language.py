"""The semantics in docs/reference/language.md, run with the reference evaluator."""

import random
from collections import Counter

import pytest

from doo import learn
from doo.dsl.ir.domain import REWARD_UNIT
from doo.dsl.semantics.loading import check_text, load, load_text
from doo.dsl.support.errors import UsageError
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.dsl.syntax.formatter import format_text
from support import reference
from support.random_texts import read_manual_examples


def load_example(word):
    """Load the only documented example that contains `word`."""
    [text] = [text for text in read_manual_examples() if word in text]
    return load_text(text)


def sample_objects(domain, name, seed=0):
    return domain.get_problem(name).sample_objects(random.Random(seed))


def run_step(domain, objects, name):
    [action] = [action for action in domain.actions if action.name == name]
    after, reward, termination = reference.step(domain, objects, action)
    return after, reward / REWARD_UNIT, termination


@pytest.mark.parametrize("text", read_manual_examples(), ids=lambda text: text[:20])
def test_a_documented_example_is_formatted_and_has_no_diagnostics(text):
    assert check_text(text).diagnostics == ()
    assert format_text(text) == text


def test_the_manuals_first_example_can_be_solved():
    maze = load_example("domain maze")
    assert reference.compute_best_reward(maze, sample_objects(maze, "corridor")) == -6 * REWARD_UNIT


# Expressions

BOXES = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Box { x, y: int, n: 0..9 = 0, facing: Dir = West }
class Ghost { x, y: int }
predicate Shares(me: Box) = exists other Box at me
predicate Holds(me: Box, i in 0..9) = me.n == i
train t { Box(x = 1, y = 1, n = 3), Box(x = 1, y = 1), Box(x = 3, y = 1, n = 7, facing = North) }
"""


@pytest.mark.parametrize(
    "expression",
    [
        "1 + 2 * 3 == 7 and -7 / 2 == -4 and -7 % 3 == 2",
        "abs(-2) == 2 and min(3, 1, 2) == 1 and max(3, 1, 2) == 3",
        "0 < 1 <= 1 and not 0 < 2 < 1",
        "true or false and false",
        "West + 1 == North and North - 1 == Dir.West and East.dx == 1",
        "(1, 1) + 2 * East - North == (3, 0)",
        "(count Box) == 3 and (count Box at (1, 1)) == 2",
        "(count b: Box where Shares(b)) == 2",
        "exists b: Box where exists c: Box at b - 2 * East where c.n == 3",
        "exists b: Box where exists c: Box where b != c and (b.x, b.y) == c",
        "exists b: Box where b.facing.dy == 1 and b + b.facing == (3, 2)",
        "forall b: Box where b.x == 3 holds b.n == 7",
        "forall Ghost holds false",
        "forall b: Box holds Holds(b, b.n)",
        "(count i in 0..9 where exists b: Box where Holds(b, i)) == 3",
        "exists d: Dir where exists Box at (2, 1) + d",
        "exists b: Box where (if b.n > 5 then b.n else 0) == 7",
        "exists b: Box\n  where b.n == 3\n  and b.x<-1 + 3",
    ],
)
def test_an_expression_is_true_and_its_negation_false(expression):
    domain = load_text(f"{BOXES}goal {expression}\nterminal not ({expression})")
    objects = sample_objects(domain, "t")
    assert reference.evaluate_predicate(domain.goal, objects)
    assert not reference.evaluate_predicate(domain.terminal, objects)


def test_a_member_may_share_its_name_with_an_attribute():
    domain = load_text("""
        enum State { shut, open }
        class Door { state: State, open: bool = false }
        action Look { Door.open <- Set(true) if me.state == open }
    """)
    assert run_step(domain, {"Door": [(0, 0), (1, 0)]}, "Look")[0] == {"Door": [(0, 0), (1, 1)]}


# Rules and rewards


def test_rules_read_the_old_state_and_the_first_match_applies():
    domain = load_text("""
        class A { m, n: 0..9 }
        action Go {
          A.m <- Set(5) if me.m == 0
          A.m <- Set(6) if me.m < 2
          A.n <- Rel(1) if me.m == 0
        }
    """)
    after, reward, _ = run_step(domain, {"A": [(0, 0), (1, 0), (2, 0)]}, "Go")
    assert (after, reward) == ({"A": [(5, 1), (6, 0), (2, 0)]}, -1)


@pytest.mark.parametrize(
    ("before", "action", "after"),
    [
        ((5, 0, 0), "Drive", (3, 0, 0)),
        ((5, 1, 0), "Drive", (4, 1, 0)),
        ((1, 0, 0), "Drive", (1, 0, 0)),
        ((1, 1, 0), "Shift", (1, 0, 0)),
        ((1, 0, 0), "Switch", (1, 0, 1)),
        ((1, 0, 0), "Fill", (14, 0, 0)),
    ],
)
def test_documented_effects_give_the_expected_successor(before, action, after):
    assert run_step(load_example("Gear"), {"Car": [before]}, action)[0] == {"Car": [after]}


@pytest.mark.parametrize(
    ("n", "action", "outcome"),
    [
        (8, "Add(1)", (10, "goal")),
        (1, "Add(-1)", (-10, "terminal")),
        (6, "Add(1)", (-0.5, None)),
        (7, "Add(1)", (-2, None)),
        (7, "Add(0)", (-1, None)),
    ],
)
def test_a_step_has_the_expected_reward_and_termination(n, action, outcome):
    domain = load_example("discount")
    assert run_step(domain, {"Counter": [(n,)]}, action)[1:] == outcome
    assert domain.discount == 0.95


def test_with_no_matching_line_the_reward_is_zero():
    domain = load_text("class A {}\naction Go {}\naction Stay {}\nreward { 3 on Go }")
    assert [run_step(domain, {"A": []}, name)[1] for name in ("Go", "Stay")] == [3, 0]


JUGS = """
effect Rel(i in -9..9) on v: int = v + i
enum Colour { Red, Blue }
class Jug { size: 1..9, water: 0..9, full: bool = false
  colour: Colour = Red, paint: Colour = Blue }
action Fill { Jug.water <- Set(me.size) }
action Sip { Jug.water <- Rel(-min(me.water, 2)) if me.size > 3; Jug.water <- Set(9) }
action Look { Jug.full <- Set(me.water == me.size); Jug.colour <- Set(me.paint) }
action Count { Jug.water <- Set(min(9, count other j: Jug where j.water > me.water)) }
"""


def test_an_effects_argument_reads_the_state():
    domain = load_text(JUGS)
    jugs = [(size, water, 0, 0, water % 2) for size in range(1, 10) for water in range(size + 1)]

    def get_column_after(action, column):
        return [row[column] for row in run_step(domain, {"Jug": jugs}, action)[0]["Jug"]]

    assert get_column_after("Fill", 1) == [size for size, *_ in jugs]
    assert get_column_after("Sip", 1) == [
        max(water - 2, 0) if size > 3 else 9 for size, water, *_ in jugs
    ]
    assert get_column_after("Look", 2) == [size == water for size, water, *_ in jugs]
    assert get_column_after("Look", 3) == [paint for *_, paint in jugs]
    assert get_column_after("Count", 1) == [
        min(9, sum(j[1] > jug[1] for j in jugs)) for jug in jugs
    ]


def test_rules_of_action_any_apply_under_every_action():
    domain = load_example("train beat")
    objects, squares = sample_objects(domain, "beat"), []
    for action in ["Wait"] * 4 + ["Freeze", "Wait", "Freeze", "Wait", "Wait"]:
        objects = run_step(domain, objects, action)[0]
        squares.append(objects["Guard"][0][0])
    assert squares == [2, 3, 3, 2, 1, 1, 1, 2, 3]
    assert learn(domain).wrong == 0


def test_an_actions_own_rules_come_before_those_of_any():
    domain = load_text("""
        class Ball { y: int }
        action any { Ball.y <- Rel(-1) }
        action Hold { Ball.y <- Keep }
        action Lift { Ball.y <- Rel(1) if me.y < 5 }
    """)
    heights = [
        run_step(domain, {"Ball": [(y,)]}, action)[0]["Ball"][0][0]
        for action, y in [("Hold", 3), ("Lift", 3), ("Lift", 5)]
    ]
    assert heights == [3, 4, 4]
    assert repr((domain, domain.actions)) == "(<Domain text>, (<Action Hold>, <Action Lift>))"


def test_a_hanoi_model_transfers_from_three_disks_to_eight():
    [plan] = learn(load_example("class Disk")).tests
    assert (plan.status, len(plan.steps)) == ("solved", 2**8 - 1)


# Maps and generators

GRID = """
class Wall { x, y: int }
class Box { x, y: int, n: 0..9 = 0 }
legend { "#" = Wall; "*" = Wall, Box; "{n}" = Box(n = n) for n in 1..3 }
"""


def test_map_coordinates_start_at_the_bottom_left():
    domain = load_text(GRID + 'train t { map """\n      2\n\n    *  3\n  """ }')
    assert sample_objects(domain, "t") == {
        "Wall": [(1, 1)],
        "Box": [(3, 3, 2), (1, 1, 0), (4, 1, 3)],
    }


def test_a_problem_legend_is_local_to_its_problem():
    domain = load_text(
        GRID + 'train t { legend { "#" = Box }; map """#1""" }\ntest u { map """#""" }'
    )
    assert sample_objects(domain, "t") == {"Wall": [], "Box": [(1, 1, 0), (2, 1, 1)]}
    assert sample_objects(domain, "u") == {"Wall": [(1, 1)], "Box": []}


def test_a_wall_between_squares_belongs_to_both():
    domain = load_example("Fence")
    objects = sample_objects(domain, "pen")
    assert (objects["Mouse"], objects["Cheese"]) == ([(1, 2)], [(3, 2)])
    sides = Counter("NESW"[side] + f"{x}{y}" for x, y, side in objects["Fence"])
    border = "N12 N22 N32 S11 S21 S31 W11 W12 E31 E32"
    assert sides == Counter(f"{border} E12 W22 S32 N31".split())


def test_a_generator_is_seeded_and_uses_distinct_free_squares():
    domain = load_example("stock")
    samples = [sample_objects(domain, "stock(5)", seed) for seed in range(30)]
    assert samples[7] == sample_objects(domain, "stock(5)", 7) != samples[8]
    assert {len(objects["Wall"]) for objects in samples} == {16, 20}
    for objects in samples:
        squares = [row[:2] for rows in objects.values() for row in rows]
        assert (len(objects["Box"]), len(set(squares))) == (5, len(squares))
    assert {row[2] for objects in samples for row in objects["Box"]} == {0, 1}


@pytest.mark.parametrize(
    ("where", "squares"),
    [
        ("anywhere", {1, 2, 3, 4}),
        ("on empty", {2, 3}),
        ("on Wall", {1, 4}),
        ("on (2..3, 1), (3, 1), (9, 1)", {2, 3, 9}),
    ],
)
def test_every_placement_is_equally_likely(where, squares):
    domain = load_text(GRID + f'train t {{ map """#  #"""; place 2 Box {where} }}')
    count, found = len(squares), Counter()
    for first in range(count):
        for second in range(count - 1):
            choices = {count: first, count - 1: second}
            found[
                tuple(box[0] for box in domain.problems[0].build_objects(choices.get)["Box"])
            ] += 1
    assert found == Counter((a, b) for a in squares for b in squares if a != b)


def test_each_problem_instance_has_its_role():
    domain = load_example("stock")
    roles = {p.name: p.role for p in domain.problems if p.role != "layout"}
    spare = {f"stock({n})": "spare" for n in (3, 4, 5)}
    assert roles == {"stock(1)": "train", "stock(2)": "train", "large": "test"} | spare
    with pytest.raises(UsageError, match="did you mean large"):
        domain.get_problem("larg")


# Imports

BASE = """
class A { x, y: int }
action Go { A.x <- Rel(1) }
goal exists A at (3, 1)
legend { "a" = A }
train old { map \"""a\""" }
test older { use old }
"""


def test_an_importing_file_overrides_goal_and_roles(tmp_path):
    (tmp_path / "base.doo").write_text(BASE)
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "left.doo").write_text('import "../base.doo"\nlayout l { use old }')
    (tmp_path / "top.doo").write_text("""
        import "more/left.doo"
        import "base.doo"
        goal exists A at (6, 1)
        test new { use l }
    """)
    domain = load(tmp_path / "top.doo")
    roles = {problem.name: problem.role for problem in domain.problems}
    assert roles == {"old": "train", "older": "spare", "l": "layout", "new": "test"}
    assert reference.compute_best_reward(domain, sample_objects(domain, "new")) == -5 * REWARD_UNIT

    (tmp_path / "base.doo").unlink()  # a domain stores its sources, as a model file does
    reloaded = load_text(domain.sources[domain.file], domain.file, domain.sources)
    assert sample_objects(reloaded, "new") == sample_objects(domain, "new")


def test_a_sibling_file_shadows_a_shipped_domain_and_is_named_in_errors(tmp_path):
    (tmp_path / "top.doo").write_text('import "taxi.doo"\ntest t { Taxi(x = 1, y = 1) }')
    assert "Passenger" in load(tmp_path / "top.doo").classes
    (tmp_path / "taxi.doo").write_text("\nclass Taxi { x, y: int")
    with pytest.raises(InvalidFileError) as raised:
        load(tmp_path / "top.doo")
    assert [d.span[:2] for d in raised.value.diagnostics] == [(str(tmp_path / "taxi.doo"), 2)]


# Hypotheses

LAMPS = """
class Lamp { on: bool, level: 0..3 }
class Fuse { blown: bool }
predicate Lit(me: Lamp) = me.on
predicate Above(me: Lamp, i in 0..1) = me.level > i
predicate Blown = exists f: Fuse where f.blown
"""
RULES = """
action Press { Lamp.on <- Flip(1) if not Blown and Above(0) }
action Dim { Lamp.level <- Rel(-1) if Above(0) and (Lit or Blown) }
"""


def summarize_hypotheses(text):
    """For each hypothesis: its origin, predicates, and each effect type's conjunctive effects."""
    domain = load_text(text)
    return {
        str(h): (
            h.origin,
            [feature.name for feature in h.features],
            {t.name: sorted(effect.name for effect in t.conjunctive) for t in h.effect_types},
        )
        for h in (*domain.hypotheses, *domain.reward_hypotheses)
    }


def test_a_hypothesis_without_a_block_is_inferred_from_the_rules():
    found = summarize_hypotheses(LAMPS + RULES)
    assert found["Press: Lamp.on"] == ("rules", ["Blown", "Above(0)"], {"Flip": ["Flip(1)"]})
    assert found["Press: Fuse.blown"] == ("rules", [], {"Flip": ["Flip(0)", "Flip(1)"]})
    # The conditions of Rel(-1) and Rel(0) are disjunctive. Rel(1) never occurs.
    assert found["Dim: Lamp.level"] == ("rules", ["Above(0)", "Lit", "Blown"], {"Rel": ["Rel(1)"]})


def test_without_rules_a_hypothesis_has_all_applicable_predicates_and_effects():
    found = summarize_hypotheses(LAMPS + "action Press")
    all_predicates = ["Lit", "Above(0)", "Above(1)", "Blown"]
    assert found["Press: Lamp.level"] == (
        "fallback",
        all_predicates,
        {"Rel": [], "Set or Keep": []},
    )
    assert found["Press: Fuse.blown"] == ("fallback", ["Blown"], {"Flip": [], "Set or Keep": []})


def test_the_most_specific_block_is_selected_without_inapplicable_entries():
    blocks = """
        hypothesis default { predicates none }
        hypothesis Press { predicates Above, Blown; effects Flip, Rel(0..1); conjunctive 1 }
        hypothesis Press: Lamp.on { predicates me.level == i for i in 1..2; effects Set or Keep }
    """
    assert {
        key: space[1:] for key, space in summarize_hypotheses(LAMPS + RULES + blocks).items()
    } == {
        "Press: Lamp.on": (["me.level == 1", "me.level == 2"], {"Set or Keep": []}),
        "Press: Lamp.level": (["Above(0)", "Above(1)", "Blown"], {"Rel(0..1)": ["Rel(1)"]}),
        "Press: Fuse.blown": (["Blown"], {"Flip": ["Flip(1)"]}),
        "Dim: Lamp.on": ([], {"Flip": []}),
        "Dim: Lamp.level": ([], {"Rel": []}),
        "Dim: Fuse.blown": ([], {"Flip": []}),
        "Press: reward": ([], {"rewards": ["-1"]}),
        "Dim: reward": ([], {"rewards": ["-1"]}),
    }


def test_a_block_binds_the_parameters_of_its_action():
    found = summarize_hypotheses('import "sokoban.doo"')
    predicates = ["PersonBehind(West)", "WallAhead(West, 1)", "BoxAhead(West, 1)"]
    assert found["Move(West): Box.x"] == ("declared", predicates, {"Rel": ["Rel(-1)"]})
    assert found["Move(West): Box.y"] == ("declared", [], {"Rel": []})


def test_a_block_of_the_importing_file_overrides_a_more_specific_one():
    found = summarize_hypotheses(
        'import "sokoban.doo"\nhypothesis any { predicates ResetActivated }'
    )
    assert found["Move(West): Box.x"][1] == ["ResetActivated"]


def test_style_settings_are_text_or_attribute_references():
    domain = load_text(
        'class A { n: int }\nstyle { A(label = n, colour = "Gold") if me.n > 0; A(label = "") }'
    )
    assert [style.settings for style in domain.styles] == [
        {"label": "@n", "colour": "Gold"},
        {"label": ""},
    ]
