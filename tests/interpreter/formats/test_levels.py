import random
import re
from collections import Counter

import pytest

from doo.dsl.semantics.loading import load, load_text
from doo.dsl.support.errors import DooError, UsageError
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.interpreter.formats.levels.reader import parse_levels, read_levels
from doo.interpreter.formats.plan_files import find_lurd_actions, format_lurd
from doo.interpreter.formats.run_lengths import expand_run_lengths
from support import reference
from support.manual import read_code_blocks

A = "#######\n#@ $ .#\n#  *  #\n#######"
B = "  #####\n###  +#\n# $   #\n#######"
C = "#####\n#.$@#\n#####"
CLASSES_BY_SYMBOL = {"#": ["Wall"], "@": ["Person"], "$": ["Box"], ".": ["Storage"], " ": []}
CLASSES_BY_SYMBOL |= {"*": ["Box", "Storage"], "+": ["Person", "Storage"]}


@pytest.fixture(scope="module")
def sokoban():
    return load(SHIPPED_DOMAINS_DIRECTORY / "sokoban.doo")


def count_board_objects(board):
    rows = [row.rstrip() for row in board.strip("\n").split("\n")]
    return Counter(
        (name, x, len(rows) - y)
        for y, row in enumerate(rows)
        for x, symbol in enumerate(row, 1)
        for name in CLASSES_BY_SYMBOL[symbol]
    )


def sample_objects(problem):
    return problem.sample_objects(random.Random(0))


def count_problem_objects(problem):
    return Counter(
        (name, *row[:2]) for name, rows in sample_objects(problem).items() for row in rows
    )


def encode_run_lengths(board, separator="|"):
    runs = re.sub(r"(.)\1+", lambda run: f"{len(run[0])}{run[1]}", board.replace(" ", "-"))
    return runs.replace("\n", separator)


def build_xml(*boards):
    levels = [
        f'<Level Id="Caf&#233; &amp; {number}">\n<L>' + "</L>\n<L>".join(board.split("\n")) + "</L>"
        for number, board in enumerate(boards, 1)
    ]
    return '<SokobanLevels xmlns="urn:x">\n' + "</Level>\n".join([*levels, "</SokobanLevels>"])


LAYOUTS = {
    "bare": (f"{A}\n\n{B}", "1", "2"),
    "numbered comments": (f"; Set\n; by me\n;\n; 1\n\n{A}\n\n; 2 'Duh!'\n\n{B}", "1", "2 (Duh!)"),
    "from zero": (f"; 0\n{A}\n\n; 1\n{B}\n", "1 (0)", "2 (1)"),
    "bare numbers": (f"1\n{A}\n2\n{B}", "1", "2"),
    "numbers in the legend's signs": (f"1.\n{A}\n\n#2\n{B}", "1", "2"),
    "plain titles": (f"Bob\n{A}\nBig one\n{B}", "1 (Bob)", "2 (Big one)"),
    "titles after": (f"Title: Set\n\n{A}\nTitle: x\nAuthor: y\n\n{B}\nTitle: z", "1 (x)", "2 (z)"),
    "titles after a gap": (f"{A}\n\nTitle: x\n\n{B}\n\nTitle: z", "1 (x)", "2 (z)"),
    "titles before": (f"Title: x\n{A}\n\nTitle: z\nAuthor: y\n\n{B}", "1 (x)", "2 (z)"),
    "comments after": (f"{A}\n; 1 x\n\n{B}\n; 2 z\n", "1 (x)", "2 (z)"),
    "slashes": (f"// Level 1\n{A}\n// Level 2: z\n{B}", "1", "2 (z)"),
    "comment block": (f"{A}\nComment:\n{C}\n\n{C}\nComment-End:\n\n{B}\nComment: ok", "1", "2"),
    "solutions": (f"{A}\nSolution\nrRR\n\n2\n{B}\n\nSolution/Moves\n3(ld)2R", "1", "2"),
    "banner": (
        f"#########\n# A set #\n#########\n\n{A}\n\n-----\n\n*****\n\n1.5\n\n{B}",
        "1",
        "2 (1.5)",
    ),
    "other floors": (f"{A.replace(' ', '-')}\n\n{B.replace(' ', '_')}", "1", "2"),
    "letters": (f"{A}\n\n{B}".translate(str.maketrans("@+$*", "pPbB")), "1", "2"),
    "run lengths": (f"{encode_run_lengths(A)}\n\n{encode_run_lengths(B, chr(10))}", "1", "2"),
    "wrapped runs": (
        f"{encode_run_lengths(A, '|' + chr(10))}\n\n{encode_run_lengths(B)}|",
        "1",
        "2",
    ),
    "sok header": (f"::::::::\n:: #@$. # ::\n::  5#|#@#\n::\n\nOne\n\n{A}\n\n{B}", "1 (One)", "2"),
    "titles in legend symbols": (f"b2\n\n{A}\n\n$5 *\n\n{B}", "1 (b2)", "2 ($5 *)"),
    "titles with counts": (f"#9 (3)\n\n{A}\n\nP\n\n{B}", "1 (#9 (3))", "2 (P)"),
    "titles that touch": (f"P\n{A}\n#9 (3)\n{B}", "1 (P)", "2 (#9 (3))"),
    "title in move letters": (f"Lull\n\n{A}\n\nrrRuul\n\n{B}", "1 (Lull)", "2"),
    "best solutions": (f"{A}\n\nBest Solution 3/2\nr[ud]R*R\n\n{B}\nBest Solution\nl", "1", "2"),
    "one encoded row": (
        A.replace("#######", "7#", 1) + "\n\n" + B.replace("   #", "3-#"),
        "1",
        "2",
    ),
    "xml": (build_xml(A, B), "1 (Caf\xe9 & 1)", "2 (Caf\xe9 & 2)"),
    "indented": (re.sub("(?m)^", "\t", f"{A}\n   \n{B}  "), "1", "2"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_each_file_layout_is_parsed(tmp_path, sokoban, layout, ending):
    text, *names = LAYOUTS[layout]
    path = tmp_path / "levels.sok"
    path.write_bytes(text.replace("\n", ending).encode().replace(b"me\r", b"m\xe9\r"))
    problems = read_levels(path, sokoban)
    assert [count_problem_objects(problem) for problem in problems] == [
        count_board_objects(A),
        count_board_objects(B),
    ]
    assert [problem.name for problem in problems] == names
    [second] = read_levels(path, sokoban, number=2)
    assert (second.name, count_problem_objects(second)) == (names[1], count_board_objects(B))


def test_the_documented_example_is_parsed(sokoban):
    levels = parse_levels(
        read_code_blocks("reference/planning.md", "text", "Level files")[0], sokoban
    )
    assert [level.name for level in levels] == ["1 (First steps)", "2 (Packed)"]
    assert count_problem_objects(levels[0]) == count_problem_objects(levels[1])


def test_nested_run_lengths_expand():
    assert expand_run_lengths("2(3(#-)#)", 100) == "#-#-#-##-#-#-#"


@pytest.mark.parametrize(
    ("board", "location", "cause"),
    [
        ("#####\n#@x.#\n#####", "6:3", "`x` is not in the legend"),
        ("####o\n#@$.#\n#####", "5:5", "`o` is not in the legend"),
        ("#####\n#@$.#\n;   #\n#####", "7:1", "`;` is not in the legend"),
        ("#####\n#@4.#\n#####", "5:1", "can walk off(?s:.*)read as run lengths"),
        ("#####\n#@$\t.#\n#####", "6:4", "a tab"),
        ("#####\n# $.#\n#####", "5:1", "no Person"),
        ("#####\n#   #\n#####", "5:1", "no Person"),
        (f"{C}\n{C}", "5:1", "2 objects of class Person"),
        ("#####\n#@$.\n#####", "6:5", "can walk off the map"),
        ("#####\n#@$.#\n\n#####", "6:2", "can walk off the map"),
        ("5#|#@x.#|5#", "5:6", "`x` is not in the legend"),
        ("5#|#@$.#|5(#", "5:11", "never closed"),
        ("5#|#@$.#)|5#", "5:9", "has no matching"),
        ("5#|#@$.#|0#", "5:10", "length 0"),
        ("5#|#@$.#|#5", "5:11", "count 5 is not followed by a symbol"),
        ("=====\n#@$.#\n#####", "5:1", "`=` is not in the legend"),
        ("#####\n#@$.#\nXXXXX", "7:1", "`X` is not in the legend"),
        ("#####\n#@.$\n#####", "6:5", "can walk off the map"),
        ("######\n#@*$.\n######", "6:6", "can walk off the map"),
        ("3000#|#@$.#|5#", "5:1", "at most 2,000 squares"),
        ("9999(9999(9999#))|@", "5:16", "limit"),
        ("9" * 5000 + "#|@", "5:1", "limit"),
        ("(" * 200 + "#@" + ")" * 200, "5:101", "nest at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_level_is_named(sokoban, board, location, cause):
    with pytest.raises(InvalidFileError, match=f"f:{location}: .*level 2: .*{cause}"):
        parse_levels(f"{C}\n\n{board}\n\n{C}", sokoban, "f")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{A}\nComment:\nfine\n\n{B}", "f:5:1: .*no `Comment-End:`"),
        (f"{A}\nComment:\n\n{B}\nComment:\nComment-End:", "f:5:1: .*no `Comment-End:`"),
        (f"{A}\nComent:\nComment-End:", "f:6:1: .*no `Comment:`"),
        ("900#|#@898#|897(900#|)\n\n" * 30, "f:39:22: .*level 20: .*limit of 16,000,000"),
        ("Only prose.", "f has no level"),
        ("\0".join(A), "UTF-16"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_file_is_rejected(sokoban, text, cause):
    with pytest.raises(DooError, match=cause):
        parse_levels(text, sokoban, "f")


@pytest.mark.parametrize(
    "malformed",
    [
        A.replace("$", "S"),
        A.replace("@", " "),
        A.replace("*", "@"),
        A.replace("\n#  ", "\n\n#  "),
        "9999(9999(9999#))|@",
    ],
)
def test_a_malformed_board_blocks_only_its_own_number(sokoban, malformed):
    text = f"{C}\n\n{malformed}\n\n{B}"
    for number, board in (1, C), (3, B):
        assert count_problem_objects(
            parse_levels(text, sokoban, number=number)[0]
        ) == count_board_objects(board)
    with pytest.raises(InvalidFileError, match="level 2"):
        parse_levels(text, sokoban, number=2)


def test_a_solved_box_may_replace_the_outer_wall(sokoban):
    board = "##*##\n#@$.*\n######"
    [level] = parse_levels(board, sokoban)
    assert count_problem_objects(level) == count_board_objects(board) + Counter(
        [("Wall", 3, 4), ("Wall", 6, 2)]
    )


def test_xml_is_decoded_as_it_declares(tmp_path, sokoban):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + build_xml(C).replace("&#233;", "\xe8")
    (tmp_path / "set.slc").write_text(text, encoding="latin-1")
    assert read_levels(tmp_path / "set.slc", sokoban)[0].name == "1 (Caf\xe8 & 1)"
    (tmp_path / "set.slc").write_text(text.replace("ISO-8859-1", "none"), encoding="latin-1")
    with pytest.raises(InvalidFileError, match=r"slc:1:.*encoding"):
        read_levels(tmp_path / "set.slc", sokoban)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (build_xml(C.replace("$", "x")), "f:4:6: .*level 1: `x` is not in the legend"),
        (build_xml(C).replace("</L>", "</M>", 1), "f:3:11: .*mismatched tag"),
        (build_xml(C)[:-5], "f:6:1: .*malformed XML"),
        ('<!DOCTYPE a [<!ENTITY w "#">]>' + build_xml(C), "f:1:.*entity w is not expanded"),
        ('<!DOCTYPE a SYSTEM "a.dtd">' + build_xml("&w;"), "f:3:.*entity w is not expanded"),
        ("<SokobanLevels>\n<Level/></SokobanLevels>", "f:2:1: .*level 1: .*no rows"),
        ("<SokobanLevels><L>#</L></SokobanLevels>", "f:1:.*directly inside <Level>"),
        ("<SokobanLevels>" + "<a>" * 200, "nest at most"),
        ("<SokobanLevels/>", "no <Level> element"),
    ],
)
def test_malformed_xml_is_located(sokoban, text, expected):
    with pytest.raises(DooError, match=expected):
        parse_levels(text, sokoban, "f")


def test_a_level_number_must_be_in_range(sokoban):
    for number in 0, 3:
        with pytest.raises(UsageError, match="from 1 to 2"):
            parse_levels(f"{A}\n\n{B}", sokoban, number=number)


def test_no_single_character_edit_renumbers_or_drops_a_level(sokoban):
    """Either the file is rejected, or the edit gives another valid board at the same index."""
    for index in range(len(B)):
        for edit in "", "\n", "\n\n", *"x;/:3|( \t#@é":
            for board in B[:index] + edit + B[index + 1 :], B[:index] + edit + B[index:]:
                try:
                    first, second, third = parse_levels(f"{A}\n\n{board}\n\n{C}", sokoban)
                except InvalidFileError:
                    continue
                assert (count_problem_objects(first), count_problem_objects(third)) == (
                    count_board_objects(A),
                    count_board_objects(C),
                )
                expected_board = board.removesuffix("\n\n#")  # an isolated `#` is a decoration
                expected_board = (
                    re.sub(r"3(.)", r"\1\1\1", expected_board)
                    .replace("|\n", "\n")
                    .replace("|", "\n")
                )
                assert count_problem_objects(second) == count_board_objects(expected_board), board


def test_random_text_is_read_or_refused(sokoban):
    rng = random.Random(0)
    fragments = [
        *"#@$.*+ -|()239;\n\n\tx",
        A,
        C,
        "\nComment:",
        "\nComment-End:",
        "\nTitle: t",
        "\n\n",
    ]
    outcomes = Counter()
    for _ in range(500):
        try:
            levels = parse_levels("".join(rng.choices(fragments, k=rng.randint(1, 12))), sokoban)
            assert all(len(sample_objects(level)["Person"]) == 1 for level in levels)
            outcomes["read"] += 1
        except DooError:
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 5


def test_maps_with_edges_are_parsed():
    taxi = load(SHIPPED_DOMAINS_DIRECTORY / "taxi.doo")
    large = taxi.sources[taxi.file].split('"""')[1]
    small = "+-+-+-+\n|T|P D|\n+ + + +\n|. . .|\n+-+-+-+"
    first, second = parse_levels(f"; town\n{large}\n; 2\n{small}", taxi)
    assert (first.name, sample_objects(first)) == (
        "1 (town)",
        sample_objects(taxi.get_problem("large")),
    )
    assert sample_objects(second)["Passenger"] == [(2, 2, 0, 0)]
    with pytest.raises(InvalidFileError, match=r":4:6: .*Taxi can walk off"):
        parse_levels(small.replace(". .|", ". ."), taxi)


TILES = """
domain tiles
class Tile { x, y: int, n: 1..3 }
class Clock { ticks: 0..9 = 0 }
action Tick { Clock.ticks <- Set(1) }
goal exists c: Clock where c.ticks == 1
legend { "1" = Tile(n = 1); "2" = Tile(n = 2); "3" = Tile(n = 3); "." = nothing }
train t { Clock; Tile(x = 1, y = 1, n = 1) }
"""


def test_digits_of_a_legend_are_no_run_lengths():
    tiles = load_text(TILES)
    [level] = parse_levels("1\n\n23\n.1", tiles)
    assert sample_objects(level) == {"Tile": [(1, 2, 2), (2, 2, 3), (2, 1, 1)], "Clock": [(0,)]}
    with pytest.raises(InvalidFileError, match="a title or a row"):
        parse_levels("1\n23\n.1", tiles)
    with pytest.raises(InvalidFileError, match=r":2:1: .*`x` is not in the legend"):
        parse_levels("23\nxx\n.1", tiles)


@pytest.mark.parametrize("row", ["xx", "xy", "%", " ~~~", "//", "::"])
def test_an_outer_row_of_unknown_symbols_is_reported(row):
    tiles = load_text(TILES)
    for text, line in (f"{row}\n23\n.1", 1), (f"23\n.1\n{row}", 3):
        with pytest.raises(InvalidFileError, match=f":{line}:.*is not in the legend"):
            parse_levels(text, tiles)
    [level] = parse_levels(f"{row}\n\nFirst\n23\n.1\n; end", tiles)
    assert (level.name, len(sample_objects(level)["Tile"])) == ("1 (First)", 3)


def test_lurd_marks_pushes(sokoban):
    letters = find_lurd_actions(sokoban)
    actions = [letters[letter] for letter in "durrrl"]
    states = [sample_objects(parse_levels(A, sokoban)[0])]
    for action in actions:
        states.append(reference.step(sokoban, states[-1], action)[0])
    assert format_lurd(sokoban, states, actions) == "durRRl"
    with pytest.raises(DooError, match="no letter for Reset"):
        format_lurd(sokoban, states[:2], [sokoban.actions[-1]])


def test_letters_follow_from_the_rules_where_actions_have_no_direction():
    domain = load_text("""
        domain walk
        class Me { x, y: int }
        action Ahead { Me.y <- Rel(1) }
        action Port { Me.x <- Rel(-1) }
        action Slant { Me.x, Me.y <- Rel(1) }
        action Home { Me.x <- Set(2) }
    """)
    assert {k: action.name for k, action in find_lurd_actions(domain).items()} == {
        "u": "Ahead",
        "l": "Port",
    }
