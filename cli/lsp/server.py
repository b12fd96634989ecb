"""Translates Language Server Protocol requests into `DocumentAnalysis` queries."""

from __future__ import annotations

import asyncio
import re
from bisect import bisect_left
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from doo.cli.lsp.analysis import DocumentAnalysis
from doo.dsl.semantics.symbols import Symbol
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError, SourceSpan
from doo.dsl.syntax.formatter import format_text

DEBOUNCE_SECONDS = 0.1  # idle time before a changed document is checked
SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
# Member names of CompletionItemKind. SymbolKind has the same ones, except Keyword.
LSP_KIND_NAMES = {
    "class": "Class",
    "attribute": "Field",
    "enum": "Enum",
    "member": "EnumMember",
    "constant": "Constant",
    "predicate": "Function",
    "relation": "Interface",
    "object": "Constant",
    "effect": "Operator",
    "action": "Method",
    "problem": "Module",
    "variable": "Variable",
    "keyword": "Keyword",
}


class DooLanguageServer(LanguageServer):
    def __init__(self) -> None:
        # Full sync, because pygls counts a form feed as a line break when it applies an edit.
        sync_kind = types.TextDocumentSyncKind.Full
        super().__init__("doo", "", text_document_sync_kind=sync_kind)
        self.analyses: dict[str, DocumentAnalysis] = {}
        self.timers: dict[str, asyncio.TimerHandle] = {}

    def get_analysis(self, uri: str) -> DocumentAnalysis:
        source = self.workspace.get_text_document(uri).source
        if uri not in self.analyses or self.analyses[uri].source != source:
            # RFC 8089: the host `localhost` means no host. pygls would make it a UNC path.
            local_uri = re.sub(r"(?i)^file://localhost/", "file:///", uri)
            path = to_fs_path(local_uri)
            self.analyses[uri] = DocumentAnalysis(source, Path(path or "untitled.doo").absolute())
        return self.analyses[uri]

    def convert_position(self, uri: str, position: types.Position) -> tuple[int, int]:
        """A position as line and column. The client counts UTF-16 units by default."""
        lines = self.get_analysis(uri).lines
        line = min(position.line, len(lines) - 1)
        units = accumulate(
            map(self.workspace.position_codec.client_num_units, lines[line]), initial=0
        )
        return line + 1, min(bisect_left(list(units), position.character), len(lines[line])) + 1

    def convert_span(self, span: SourceSpan) -> types.Range:
        def build_position(column: int) -> types.Position:
            prefix = span.source_line[: column - 1].ljust(column - 1)
            return types.Position(
                span.line - 1, self.workspace.position_codec.client_num_units(prefix)
            )

        return types.Range(build_position(span.column), build_position(span.column + span.length))

    def build_location(self, uri: str, span: SourceSpan) -> types.Location:
        analysis = self.get_analysis(uri)
        target = (
            uri if span.file == analysis.file else analysis.resolve_path(span).resolve().as_uri()
        )
        return types.Location(target, self.convert_span(span))

    def find_symbol(self, uri: str, position: types.Position) -> tuple[Symbol, SourceSpan] | None:
        return self.get_analysis(uri).find_symbol(*self.convert_position(uri, position))

    def schedule_check(self, uri: str) -> None:
        self.cancel_check(uri)
        self.timers[uri] = asyncio.get_running_loop().call_later(
            DEBOUNCE_SECONDS, self.check_document, uri
        )

    def cancel_check(self, uri: str) -> None:
        if timer := self.timers.pop(uri, None):
            timer.cancel()

    def check_document(self, uri: str) -> None:
        diagnostics = [
            self._convert_diagnostic(uri, item) for item in self.get_analysis(uri).diagnostics
        ]
        version = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )

    def _convert_diagnostic(self, uri: str, diagnostic: Diagnostic) -> types.Diagnostic:
        display_span = self.get_analysis(uri).get_display_span(diagnostic)
        message, related = f"{diagnostic.message}\n{diagnostic.help}".strip(), None
        if display_span != diagnostic.span:
            origin = self.build_location(uri, diagnostic.span)
            related = [types.DiagnosticRelatedInformation(origin, diagnostic.message)]
            message = f"{Path(diagnostic.span.file).name}:{diagnostic.span.line}: {message}"
        return types.Diagnostic(
            range=self.convert_span(display_span),
            message=message,
            severity=SEVERITIES[diagnostic.severity],
            code=diagnostic.code,
            source="doo",
            related_information=related,
        )


server = DooLanguageServer()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def handle_did_open(params: types.DidOpenTextDocumentParams) -> None:
    server.check_document(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def handle_did_change(params: types.DidChangeTextDocumentParams) -> None:
    server.schedule_check(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def handle_did_save(params: types.DidSaveTextDocumentParams) -> None:
    """Any open document may import the saved one."""
    server.analyses.clear()
    for document in server.workspace.text_documents.values():
        server.schedule_check(document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def handle_did_close(params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.cancel_check(uri)
    server.analyses.pop(uri, None)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


@server.feature(types.TEXT_DOCUMENT_HOVER)
def handle_hover(params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    if not (match := server.find_symbol(uri, params.position)):
        return None
    symbol, span = match
    comment = server.get_analysis(uri).get_doc_comment(symbol).splitlines()
    text = "\n".join([*(f"# {line}" for line in comment), symbol.signature])
    content = types.MarkupContent(types.MarkupKind.Markdown, _format_code_block(text))
    return types.Hover(content, server.convert_span(span))


def _format_code_block(text: str) -> str:
    """Markdown that shows `text` literally: the fence is longer than any backtick run in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}doo\n{text}\n{fence}"


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def handle_definition(params: types.DefinitionParams) -> types.Location | None:
    match = server.find_symbol(params.text_document.uri, params.position)
    return server.build_location(params.text_document.uri, match[0].span) if match else None


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def handle_references(params: types.ReferenceParams) -> list[types.Location]:
    uri = params.text_document.uri
    if not (match := server.find_symbol(uri, params.position)):
        return []
    declaration = [match[0].span] if params.context.include_declaration else []
    return [server.build_location(uri, span) for span in (*declaration, *match[0].references)]


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def handle_document_symbol(params: types.DocumentSymbolParams) -> list[types.SymbolInformation]:
    uri = params.text_document.uri
    analysis = server.get_analysis(uri)
    return [
        types.SymbolInformation(
            name=symbol.name,
            kind=types.SymbolKind[LSP_KIND_NAMES[symbol.kind]],
            location=server.build_location(uri, symbol.span),
        )
        for symbol in analysis.symbols
        if symbol.span.file == analysis.file
    ]


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
def handle_completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    uri = params.text_document.uri
    line, column = server.convert_position(uri, params.position)
    candidates = server.get_analysis(uri).list_completions(line, column)
    return [
        types.CompletionItem(
            label, kind=types.CompletionItemKind[LSP_KIND_NAMES[kind]], detail=detail
        )
        for label, kind, detail in candidates
    ]


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def handle_formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    analysis = server.get_analysis(params.text_document.uri)
    try:
        formatted = format_text(analysis.source)
    except InvalidFileError:  # its diagnostics are already published
        return []
    if "\r\n" in analysis.source:
        formatted = formatted.replace("\n", "\r\n")
    if formatted == analysis.source:
        return []
    full_range = types.Range(types.Position(0, 0), types.Position(len(analysis.lines), 0))
    return [types.TextEdit(full_range, formatted)]
