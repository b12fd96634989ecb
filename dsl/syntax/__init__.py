"""Text to syntax trees: the parser, source spans, diagnostics and the formatter."""
