"""The passes from a syntax tree to a domain."""
