"""Invalid sources with their exact diagnostics, and input that must never crash the checker."""

import os
import random
import re
from pathlib import Path

import pytest

from doo.dsl.semantics.declarations import PRELUDE
from doo.dsl.semantics.loading import check_text, load, load_text
from doo.dsl.support import limits
from doo.dsl.support.errors import DooError
from doo.dsl.syntax.diagnostics import InvalidFileError
from doo.dsl.syntax.lexemes import iter_lexemes
from support.manual import read_code_blocks, read_page
from support.random_texts import mutate_text, read_manual_examples, read_shipped_texts

# Each case is a source, then a `>` line for each diagnostic. BASE_DOMAIN follows it, unless it
# starts with `!`.
CASES = Path(__file__).with_name("diagnostics.txt").read_text(encoding="utf-8").split("---\n")
BASE_DOMAIN = """
enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }
class Car { x, y: int, fuel: 0..14 = 14 }
class Wall { x, y: int }
class Lamp { on: bool = false }
predicate Lit = exists l: Lamp where l.on
predicate Full(me: Car) = me.fuel == 14
predicate Near(me: Car, d: Dir, i in 1..2) = exists Wall at me + i * d
action Go(d: Dir) { Car.x, Car.y <- Rel(d.dx), Rel(d.dy) if Lit and Full and not Near(d, 1) }
"""


def get_case_source(case):
    source = re.sub(r"^> .*\n", "", case, flags=re.M)
    return source[1:] if source.startswith("!") else source + BASE_DOMAIN


def format_diagnostics(text):
    return [
        f"{d.span.line}:{d.span.column}+{d.span.length} {d.severity}[{d.code}] {d.message}"
        + "".join(f" | {line}" for line in d.help.splitlines())
        for d in check_text(text, "case.doo").diagnostics
    ]


def list_codes(text):
    return [diagnostic.code for diagnostic in check_text(text).diagnostics]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition("\n")[0][:50])
def test_exact_diagnostics(case):
    expected = re.findall(r"^> (.*)", case, flags=re.M)
    assert expected
    assert format_diagnostics(get_case_source(case)) == expected


def test_the_base_domain_has_no_diagnostics():
    assert format_diagnostics(BASE_DOMAIN) == []


def test_an_error_shows_its_line_and_a_caret():
    with pytest.raises(InvalidFileError) as raised:
        load_text("class Lamp { on: bool }\n\tgoal exists Lamb\n", "lamps.doo")
    assert str(raised.value).splitlines() == [
        "lamps.doo:2:14: error[unknown-name]: unknown class or enum Lamb",
        "    2 |  goal exists Lamb",
        "      |              ^^^^",
        "      = did you mean Lamp?",
    ]


def test_bom_crlf_tabs_and_comments_change_no_diagnostic():
    for case in CASES[::3]:
        text = get_case_source(case)
        assert format_diagnostics("\ufeff" + text.replace("\n", "\r\n")) == format_diagnostics(text)
        if '"' not in text and "define" not in text:
            assert format_diagnostics(
                text.replace(" ", "\t").replace("\n", "\t# é中🚕\n")
            ) == format_diagnostics(text)


def test_a_long_list_of_names_in_a_message_is_truncated():
    [diagnostic] = check_text(WIDE_CLASS + "\ngoal exists w: Wide where w.height > 0").diagnostics
    assert diagnostic.help == "it has a0, a1, a2, a3, a4, a5, a6, a7, a8, a9 and 90 more"


def test_utf16_is_named_as_the_cause():
    text = BASE_DOMAIN.encode("utf-16").decode("utf-8", errors="replace")
    assert format_diagnostics(text) == [
        "1:1+1 error[not-doo] this is not UTF-8 text | save the file as UTF-8"
    ]


def test_the_cases_the_manual_and_the_source_agree_on_diagnostic_codes():
    page = read_page("reference/validation.md", "Diagnostics")
    documented = set(re.findall(r"^\| `([\w-]+)` \|", page, re.M))
    assert documented == set(re.findall(r"(?:error|warning)\[([\w-]+)\]", "".join(CASES)))
    source = "".join(path.read_text(encoding="utf-8") for path in PRELUDE.parent.glob("*.py"))
    emitted = set(re.findall(r'(?:build_error|_build_warning)\(\s*[^,"]+,\s*"([\w-]+)"', source))
    assert {"wrong-type", "unused"} <= emitted <= documented


def test_the_documented_example_has_the_documented_diagnostics():
    text, expected = read_code_blocks("reference/validation.md", "text", "Diagnostics")
    assert "\n\n".join(map(str, check_text(text, "lamps.doo").diagnostics)) + "\n" == expected


def nest_text(before, inner, after, depth):
    return before * depth + inner + after * depth


def chain_lines(line, last, depth):
    return "".join(line.format(i, i + 1) + "\n" for i in range(depth)) + last.format(depth)


RULE = "action A { Car.x <- Rel(1) if %s }"
NESTED_SOURCES = {
    "not": lambda n: "goal " + "not " * n + "Lit",
    "sum": lambda n: "goal exists c: Car where c.x" + " + c.y" * n + " > 0",
    "and": lambda n: "goal " + nest_text("(Lit and (Lit or ", "Lit", "))", n // 2),
    "rule": lambda n: RULE % nest_text("not (Lit and ", "Full", ")", n // 2),
    "test": lambda n: RULE % ("0 < " + nest_text("max(me.y, ", "me.x", ")", n)),
    "exists": lambda n: "goal " + "exists Car where " * n + "Lit",
    "values": lambda n: "goal " + chain_lines("exists i{} in 1..1 where", "Lit", n),
    "effect": lambda n: "effect E(i in 0..1) on v: int = i + " + nest_text("abs(", "v", ")", n),
    "calls down": lambda n: chain_lines("predicate P{} = P{}", "predicate P{} = Lit", n),
    "calls up": lambda n: chain_lines("predicate P{1} = P{0}", "predicate P0 = Lit", n),
    "constants": lambda n: chain_lines("const k{} = k{}", "const k{} = 1", n),
    "use": lambda n: chain_lines("problem p{} {{ use p{} }}", "problem p{} {{}}", n),
}


@pytest.mark.parametrize("shape", NESTED_SOURCES)
def test_nesting_is_allowed_below_its_limit_and_refused_past_it(shape):
    assert check_text(NESTED_SOURCES[shape](limits.NESTING - 6) + BASE_DOMAIN).domain
    assert set(list_codes(NESTED_SOURCES[shape](12 * limits.NESTING) + BASE_DOMAIN)) == {"limit"}


def test_import_depth_is_limited():
    files = {f"{i}.doo": f'import "{i + 1}.doo"' for i in range(12 * limits.NESTING)}
    with pytest.raises(InvalidFileError, match="nested more than"):
        load_text('import "0.doo"', sources=files)


WIDE_CLASS = "class Wide { " + ", ".join(f"a{i}" for i in range(100)) + ": int }"
OVERSIZED_SOURCES = {
    "calls": chain_lines("predicate P{1} = P{0} == P{0}", "predicate P0 = Lit", 40),
    "use": chain_lines("layout p{1} {{ use p{0}, p{0} }}", "layout p0 {{ Lamp }}", 40),
    "for": "train t { Wall(x = i, y = j) for i in 1..1000, j in 1..1000 }",
    "squares": "train t { place Car on (1..1000000, 1..1000000) }",
    "map side": 'train t { map """' + "." * (limits.MAP_SIDE + 1) + '""" }',
    "map objects": 'legend { "#" = Wall }\ntrain t { map """\n%s""" }' % (f"{'#' * 1001}\n" * 1000),
    "placed": "train t { place 600000 Car, 600000 Wall anywhere }",
    "pairs": "action A(i in 1..2000) { Car.x <- Rel(1) if me.x > i }\n" + WIDE_CLASS,
}


@pytest.mark.parametrize("shape", OVERSIZED_SOURCES)
def test_a_file_past_an_expansion_limit_is_rejected(shape):
    assert set(list_codes(OVERSIZED_SOURCES[shape] + BASE_DOMAIN)) == {"limit"}


@pytest.mark.parametrize("limit", ["TOKENS", "CHECK_WORK"])
def test_a_long_file_gets_one_error(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1_000)
    assert check_text(chain_lines("const k{} = {}", "", 100) + BASE_DOMAIN).domain
    assert list_codes(chain_lines("const k{} = {}", "", 1_000) + BASE_DOMAIN) == ["limit"]


def test_a_large_file_is_not_read(tmp_path):
    with open(tmp_path / "large.doo", "wb") as file:
        file.truncate(100 * limits.FILE_BYTES)
    with pytest.raises(DooError, match="larger than the limit"):
        load(tmp_path / "large.doo")


def test_an_unexpected_character_gives_one_error_on_its_line():
    rng = random.Random(0)
    for text in read_shipped_texts():
        for lexeme in rng.sample([x for x in iter_lexemes(text) if x.kind != "COMMENT"], 15):
            [found] = check_text(f"{text[: lexeme.start]}? {text[lexeme.start :]}").diagnostics
            assert found.span.line == text.count("\n", 0, lexeme.start) + 1


def test_a_mutated_file_gives_a_domain_or_errors_with_valid_spans():
    rng, sources = random.Random(0), [*read_manual_examples(), *read_shipped_texts()]
    outcomes = set()
    for _ in range(int(os.environ.get("DOO_FUZZ_RUNS", 400))):
        text = mutate_text(re.sub(r"(?m)^#.*\n", "", rng.choice(sources)), rng)
        domain, diagnostics, _ = check_text(text)
        assert (domain is None) == any(d.severity == "error" for d in diagnostics), text
        for span in (d.span for d in diagnostics if d.span.file == "<text>"):
            assert 1 <= span.column <= len(text.split("\n")[span.line - 1]) + 1, text
        for problem in domain.problems if domain else ():
            if problem.role != "layout":
                assert problem.sample_objects(rng).keys() == {*domain.classes, *domain.relations}
        outcomes |= {d.code for d in diagnostics}
    assert len(outcomes) > 12
