import random
import re
from textwrap import dedent

import pytest
from click.testing import CliRunner

from doo.cli.fmt import format_files
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.dsl.syntax.formatter import format_text
from doo.dsl.syntax.parser import parse_source
from doo.dsl.syntax.tree import SourceFile, SyntaxTree
from support.random_domains import generate_domain

SHIPPED = [
    *sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo")),
    SHIPPED_DOMAINS_DIRECTORY.parent / "dsl" / "semantics" / "prelude.doo",
]
LEXEME_PATTERN = re.compile(
    r'""".*?"""|"[^"\n]*"|#[^\n]*|[0-9]+\.[0-9]+|\w+|<-|[<>=!]=|\.\.|\S|\n', re.S
)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_files_are_formatted(path):
    assert format_text(path.read_text()) == path.read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("\n\n# only\n\n\n", "# only\n"),
        ("\ufeffdomain   a\r\n\r\n\r\n\r\ngoal true", "domain a\n\ngoal true\n"),
        ("class A{x,y:int=- 1,n:-2 .. 3}", "class A { x, y: int = -1, n: -2..3 }\n"),
        ("goal a . x<-1 and not(b-1>- -c)", "goal a.x < -1 and not (b - 1 > --c)\n"),
        ("goal P (1)or(2)#why  ", "goal P(1) or (2)  #why\n"),
        ("action A{ }", "action A {}\n"),
        ("action A{B.x<-Rel(1);B.on<-Keep}", "action A { B.x <- Rel(1); B.on <- Keep }\n"),
        ("reward{\n\n\t0 if goal\n- 1\n# end\n\n}", "reward {\n  0 if goal\n  -1\n  # end\n}\n"),
        ("goal a\n# b\nand(b\nor(c\nor d)\n)", "goal a\n  # b\n  and (b\n  or (c\n    or d)\n)\n"),
        ("train t{A(x=random (1..2))}", "train t { A(x = random(1..2)) }\n"),
        ("train t{place(n+1)A on(1,1)}", "train t { place (n + 1) A on (1, 1) }\n"),
        ('legend{"#""a"=A}', 'legend { "#" "a" = A }\n'),
        (
            'test t{\nmap"""\n\t ## \n\t#,#\n"""\n}',
            'test t {\n  map """\n     ##\n    #,#\n  """\n}\n',
        ),
        ('test t{map """#  #\n #"""}', 'test t { map """#  #\n #""" }\n'),
    ],
)
def test_whitespace_is_normalized(text, expected):
    assert format_text(text) == expected


def randomize_whitespace(text, rng):
    """The same tokens and line breaks, with random whitespace."""
    lexemes = LEXEME_PATTERN.findall(text)
    gaps = ["", "", " ", "   ", "\t"]
    output = []
    for lexeme, following in zip(lexemes, [*lexemes[1:], ""], strict=True):
        safe_to_join = lexeme in "(),{}:\n" or following in "(),{}:\n"
        output += [lexeme, rng.choice(gaps if safe_to_join else gaps[2:])]
    return "".join(output)


def insert_comments(text, rng):
    """With comments, blank lines and line breaks wherever the language allows them."""
    output = []
    for lexeme in LEXEME_PATTERN.findall(text):
        if lexeme in ("\n", "and", "or", "then", ")") and rng.random() < 0.2:
            output.append(rng.choice(["\n", "\n\n\n", f'# note {rng.random()} "{{(\n']))
        output.append(lexeme)
    return " ".join(output)


def parse_trees(text):
    return [normalize_tree(tree) for tree in parse_source(SourceFile("f", text))]


def normalize_tree(node):
    if isinstance(node, SyntaxTree):
        return node.data, [normalize_tree(child) for child in node.children]
    return dedent(node[3:-3].rstrip()) if node and node.type == "MAP" else node


def list_comments(text):
    return [lexeme.rstrip() for lexeme in LEXEME_PATTERN.findall(text) if lexeme.startswith("#")]


@pytest.mark.parametrize("seed", range(12))
def test_formatting_is_canonical_and_preserves_trees_and_comments(seed):
    rng = random.Random(seed)
    sources = [generate_domain(seed), generate_domain(seed, finite=True, hypotheses="inside")]
    text = insert_comments([*sources, rng.choice(SHIPPED).read_text()][seed % 3], rng)
    formatted = format_text(text)
    assert format_text(formatted) == formatted
    assert format_text(randomize_whitespace(text, rng)) == formatted
    assert parse_trees(formatted) == parse_trees(text)
    assert list_comments(formatted) == list_comments(text)


def run_fmt(*arguments):
    return CliRunner().invoke(format_files, [str(argument) for argument in arguments])


def test_check_changes_nothing_and_fmt_rewrites(tmp_path):
    path = tmp_path / "a.doo"
    path.write_text("domain   a")
    checked = run_fmt("--check", path)
    assert (checked.exit_code, checked.stdout) == (1, f"would reformat {path}\n")
    assert path.read_text() == "domain   a"
    assert run_fmt(path).exit_code == 0
    assert path.read_text() == "domain a\n"
    assert run_fmt("--check", path).exit_code == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"domain   a\nclass {", "bad.doo:2:7: error"),
        (b"# caf\xe9\ndomain   a", "save it as UTF-8"),
    ],
)
def test_an_invalid_file_is_unchanged_and_the_next_is_formatted(tmp_path, content, cause):
    bad, good = tmp_path / "bad.doo", tmp_path / "good.doo"
    bad.write_bytes(content)
    good.write_text("domain   a")
    result = run_fmt(bad, good)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert (bad.read_bytes(), good.read_text()) == (content, "domain a\n")


def test_line_endings_are_preserved(tmp_path):
    path = tmp_path / "a.doo"
    path.write_bytes(b"domain   a\r\ngoal true")
    assert run_fmt(path).exit_code == 0
    assert path.read_bytes() == b"domain a\r\ngoal true\r\n"
    assert run_fmt("--check", path).exit_code == 0


def test_a_missing_file_is_a_usage_error(tmp_path):
    assert run_fmt(tmp_path / "taxi.doo").exit_code == 2
