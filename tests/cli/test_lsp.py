"""The language server, driven by pygls's client over stdio, and the TextMate grammar."""

import asyncio
import json
import re
import subprocess
import sys
from collections import defaultdict

import pytest
from click.testing import CliRunner
from lsprotocol import types
from markdown_it import MarkdownIt
from pygls.lsp.client import LanguageClient

from doo.cli.lsp import run_language_server
from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from doo.dsl.syntax.grammar import load_grammar

SOKOBAN = (SHIPPED_DOMAINS_DIRECTORY / "sokoban.doo").read_text()
NON_BMP = "\U00020000"  # a letter of two UTF-16 units


class EditorClient:
    """One server process. A `§` in a text marks the cursor."""

    def __init__(self, directory, runner):
        self.directory, self.runner, self.document_count = directory, runner, 0
        self.published = defaultdict(asyncio.Queue)
        self.client = LanguageClient("test", "1")

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def store_diagnostics(params):
            self.published[params.uri].put_nowait(params.diagnostics)

    def wait_for_result(self, coroutine):
        return self.runner.run(asyncio.wait_for(coroutine, 30))

    def send_notification(self, method, params):
        async def call_client():
            getattr(self.client, method)(params)

        self.wait_for_result(call_client())

    def open_document(self, text, uri=None):
        self.document_count += 1
        self.uri = uri or (self.directory / f"my domain {self.document_count}.doo").as_uri()
        self.document = types.TextDocumentIdentifier(self.uri)
        before = text.partition("§")[0].split("\n")
        self.cursor = types.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)
        item = types.TextDocumentItem(self.uri, "doo", 1, text.replace("§", ""))
        self.send_notification("text_document_did_open", types.DidOpenTextDocumentParams(item))
        return self.wait_for_diagnostics()

    def wait_for_diagnostics(self):
        return self.wait_for_result(self.published[self.uri].get())

    def send_request(self, request, params_class, **options):
        method = getattr(self.client, f"text_document_{request}_async")
        return self.wait_for_result(method(params_class(text_document=self.document, **options)))

    def request_at_cursor(self, text, request, params_class, **options):
        self.open_document(text)
        return self.send_request(request, params_class, position=self.cursor, **options)


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    with asyncio.Runner() as runner:
        editor = EditorClient(tmp_path_factory.mktemp("lsp"), runner)
        editor.wait_for_result(
            editor.client.start_io(sys.executable, "-m", "doo", "lsp", "--stdio")
        )
        start = types.InitializeParams(capabilities=types.ClientCapabilities())
        editor.wait_for_result(editor.client.initialize_async(start))
        editor.send_notification("initialized", types.InitializedParams())
        yield editor
        editor.wait_for_result(editor.client.shutdown_async(None))
        editor.send_notification("exit", None)
        editor.wait_for_result(editor.client.stop())


def get_range(item):
    return item.range.start.line, item.range.start.character, item.range.end.character


def test_diagnostics_follow_the_text(editor):
    [result] = editor.open_document(
        f"class {NON_BMP} {{ n: int }}\r\n\fgoal exists {NON_BMP} or exists Bax\r\n"
    )
    assert (get_range(result), result.severity) == ((1, 26, 29), types.DiagnosticSeverity.Error)
    assert "Bax" in result.message
    change = types.DidChangeTextDocumentParams(
        types.VersionedTextDocumentIdentifier(version=2, uri=editor.uri),
        [types.TextDocumentContentChangeWholeDocument(SOKOBAN)],
    )
    editor.send_notification("text_document_did_change", change)
    assert not editor.wait_for_diagnostics()


def test_closing_clears_diagnostics_of_a_text_with_no_file(editor):
    assert editor.open_document("class {", "untitled:Untitled-1")
    editor.send_notification(
        "text_document_did_close", types.DidCloseTextDocumentParams(editor.document)
    )
    assert not editor.wait_for_diagnostics()


def test_an_error_in_an_import_is_reported_at_the_import_until_it_is_saved(editor):
    imported = editor.directory / "other.doo"
    imported.write_text("domain w\nclass {")
    [result] = editor.open_document('# mine\nimport "other.doo"\n')
    assert (get_range(result), result.message[:12]) == ((1, 0, 18), "other.doo:2:")
    assert result.related_information[0].location.uri == imported.resolve().as_uri()
    imported.write_text(SOKOBAN)
    saved = types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(imported.as_uri()))
    editor.send_notification("text_document_did_save", saved)
    assert not editor.wait_for_diagnostics()


def test_hover_gives_the_declaration_and_its_comment(editor):
    text = SOKOBAN.replace("if not WallAhead", "if not Wall§Ahead")
    markdown = editor.request_at_cursor(text, "hover", types.HoverParams).contents.value
    assert "predicate WallAhead(me: Person | Box, d: Dir, i in 1..2) = exists" in markdown
    assert "# WallAhead(North, 1) is the paper's" in markdown
    assert editor.request_at_cursor("dom§ain a", "hover", types.HoverParams) is None


@pytest.mark.parametrize("comment", ["plain", "``` <b>*x*</b> [a](b)", "````\f```"])
def test_hover_is_one_markdown_code_block(editor, comment):
    text = f"# {comment}\nconst §k = 2 * 3 * 4"
    markdown = editor.request_at_cursor(text, "hover", types.HoverParams).contents.value
    [block] = MarkdownIt().parse(markdown + "\n\nafter")[:-3]
    expected = f"# {comment}\nconst k = 2 * 3 * 4\n".replace("\f", "\n# ")
    assert (block.type, block.info, block.content) == ("fence", "doo", expected)


@pytest.mark.parametrize("host", ["localhost", "LocalHost"])
def test_a_localhost_uri_resolves_imports(editor, host):
    (editor.directory / "base.doo").write_text(SOKOBAN)
    uri = (editor.directory / f"on {host}.doo").as_uri().replace("file://", f"file://{host}")
    assert not editor.open_document('import "base.doo"', uri)


def test_a_normal_shutdown_exits_0(tmp_path):
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0"} | message) for message in messages]
    stdin = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode()
    command = [sys.executable, "-m", "doo", "lsp"]
    result = subprocess.run(command, input=stdin, capture_output=True, timeout=60, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.count(b'"result"') == 2


def test_definitions_and_references_count_utf16_units(editor):
    name = NON_BMP * 6
    text = f"enum {name} {{ a }}; class B {{ n: int }}\nconst {name}k = 1; goal exists §B"
    result = editor.request_at_cursor(text, "definition", types.DefinitionParams)
    assert (result.uri, get_range(result)) == (editor.uri, (0, 31, 32))
    context = types.ReferenceContext(include_declaration=False)
    [use] = editor.request_at_cursor(text, "references", types.ReferenceParams, context=context)
    assert get_range(use) == (1, 37, 38)


@pytest.mark.parametrize(
    ("text", "file"),
    [
        (SOKOBAN.replace("<- Flip", "<- Fl§ip"), "dsl/semantics/prelude.doo"),
        ('import "sokoban.doo"\ntest t { B§ox(x = 1, y = 1) }', "domains/sokoban.doo"),
    ],
    ids=["prelude", "shipped"],
)
def test_definitions_in_other_files(editor, text, file):
    result = editor.request_at_cursor(text, "definition", types.DefinitionParams)
    assert result.uri == (SHIPPED_DOMAINS_DIRECTORY.parent / file).resolve().as_uri()


@pytest.mark.parametrize(
    ("prefix", "included", "excluded"),
    [
        ("action A { Person.§", "x y reset", "Box if"),
        ("action A { Box.x <- R§", "Rel Set", "Box"),
        ("action A { Box.x <- Rel(1) if me.§ }", "x y", "reset"),
        ("action A(d: Dir) { Box.x <- Rel(d.§", "dx dy", "x"),
        ("predicate P = exists p: Person where p.re§", "reset", "dx"),
        ("predicate P(e: Dir) = §", "e exists WallAhead North Box", "d"),
        ("test t { Person(x = 1, §", "reset", "dx"),
        ("# Box.§", "", "x Box"),
        ('test t { map """\n #.§#\n""" }', "", "x Box"),
    ],
)
def test_completion_in_an_incomplete_line(editor, prefix, included, excluded):
    items = editor.request_at_cursor(SOKOBAN + prefix, "completion", types.CompletionParams)
    labels = {item.label for item in items}
    assert labels >= set(included.split())
    assert labels.isdisjoint(excluded.split())


def test_document_symbols_are_in_source_order(editor):
    editor.open_document("class A { n: int }\naction Go")
    symbols = editor.send_request("document_symbol", types.DocumentSymbolParams)
    assert [symbol.name for symbol in symbols] == ["A", "A.n", "Go"]


@pytest.mark.parametrize(
    ("text", "edits"),
    [("domain  a\r\ngoal(true)", ["domain a\r\ngoal (true)\r\n"]), (SOKOBAN, []), ("class  {", [])],
    ids=["unformatted", "formatted", "invalid"],
)
def test_formatting(editor, text, edits):
    editor.open_document(text)
    options = types.FormattingOptions(tab_size=4, insert_spaces=True)
    result = editor.send_request("formatting", types.DocumentFormattingParams, options=options)
    assert [edit.new_text for edit in result] == edits
    assert all(edit.range.end.line > text.count("\n") for edit in result)


def test_without_pygls_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert "`lsp` extra" in str(CliRunner().invoke(run_language_server).exception)


def test_highlighting_covers_every_keyword():
    rules = json.loads(
        (SHIPPED_DOMAINS_DIRECTORY.parent / "grammars/doo.tmLanguage.json").read_text()
    )["patterns"]
    for word in filter(str.isalpha, load_grammar().literals):
        rule = next(r for r in rules if re.match(r.get("match") or r["begin"], f"{word} x"))
        scope = rule.get("name") or rule["captures"]["1"]["name"]
        assert scope.startswith(("keyword", "storage")), word
