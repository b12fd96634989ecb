"""Our tokenizer and source offsets against Lark's own, and the cached grammar."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from lark import Lark, UnexpectedInput

import doo
from doo.dsl.syntax import grammar
from doo.dsl.syntax.parser import parse_declarations
from doo.dsl.syntax.tree import SourceFile
from support.random_domains import generate_domain
from support.random_texts import mutate_text, read_manual_examples, read_shipped_texts

GRAMMAR = grammar.GRAMMAR_PATH.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def lark():
    return Lark(GRAMMAR, parser="lalr", lexer="contextual", propagate_positions=True)


def normalize_tree(node, start):
    if node is None:
        return None
    if isinstance(node, str):
        return node.type, str(node), getattr(node, start)
    meta = getattr(node, "meta", node)
    span = getattr(meta, start, None), getattr(meta, start.replace("start", "end"), None)
    return str(node.data), span, [normalize_tree(child, start) for child in node.children]


def parse_with_both_lexers(lark, text):
    source = SourceFile("f", text)
    declarations, errors, _ = parse_declarations(source)
    actual = None if errors else [normalize_tree(tree, "start") for tree in declarations]
    try:
        return actual, normalize_tree(lark.parse(source.text), "start_pos")[2]
    except UnexpectedInput:
        return actual, None


def test_trees_equal_those_of_the_contextual_lexer(lark):
    for text in [*read_shipped_texts(), *read_manual_examples(), *map(generate_domain, range(4))]:
        actual, expected = parse_with_both_lexers(lark, text)
        assert actual
        assert actual == expected


def test_text_that_lark_rejects_is_rejected(lark):
    rng, texts, rejected_count = random.Random(0), read_manual_examples(), 0
    for _ in range(150):
        text = mutate_text(rng.choice(texts), rng)
        actual, expected = parse_with_both_lexers(lark, text)
        assert actual in (expected, None), text  # Lark would also read `notA` as `not A`
        rejected_count += expected is None
    assert 30 < rejected_count < 120


def test_threads_parse_independently():
    def parse_trees(text):
        return [
            normalize_tree(tree, "start") for tree in parse_declarations(SourceFile("f", text))[0]
        ]

    texts = list(read_shipped_texts())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(parse_trees, texts * 4)) == list(map(parse_trees, texts)) * 4


@pytest.fixture
def load_keywords(tmp_path, monkeypatch):
    """Loads a one-keyword grammar, which is quick to analyse, through an empty cache."""
    monkeypatch.setenv("DOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(grammar, "GRAMMAR_PATH", tmp_path / "small.lark")

    def load_literals(keyword):
        rule = f'start: "{keyword}" NAME NUMBER MAP STRING _END\n'
        grammar.GRAMMAR_PATH.write_text(rule + GRAMMAR[GRAMMAR.index("\nNAME:") :])
        return list(grammar.load_grammar.__wrapped__().literals)

    return load_literals


def test_the_cache_is_reused_until_the_grammar_changes(load_keywords, monkeypatch):
    assert load_keywords("alpha") == ["alpha"]
    assert load_keywords("beta") == ["beta"]
    monkeypatch.setattr(Lark, "__init__", lambda *_, **__: pytest.fail("analysed again"))
    assert load_keywords("alpha") == ["alpha"]


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"", lambda data: data[:-99], lambda data: data.replace(b"alpha", b"gamma")],
)
def test_a_corrupt_cache_entry_is_rebuilt(load_keywords, tmp_path, corrupt):
    load_keywords("alpha")
    [entry] = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    entry.write_bytes(corrupted := corrupt(entry.read_bytes()))
    assert load_keywords("alpha") == ["alpha"]
    assert entry.read_bytes() != corrupted


def test_an_unwritable_cache_is_silent(load_keywords, tmp_path, capfd):
    (tmp_path / "cache").write_text("not a directory")
    assert load_keywords("alpha") == ["alpha"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("function", "arguments", "name"),
    [
        (doo.load, [None], "file"),
        (doo.load, ["a\0.doo"], "file"),
        (doo.load_text, [b"domain a"], "text"),
        (doo.load_text, ["domain a", 3], "file"),
        (doo.load_text, ["domain a", "a.doo", ["b.doo"]], "sources"),
        (doo.load_text, ["domain a", "a.doo", {"b.doo": None}], "sources"),
    ],
)
def test_an_invalid_argument_is_named(function, arguments, name):
    with pytest.raises(doo.DooError, match=f"^{name} must be"):
        function(*arguments)


def test_loading_imports_nothing_heavy():
    program = "import sys, doo; doo.load('taxi.doo'); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert {"numpy", "llvmlite", "difflib"}.isdisjoint(output.split())
