"""The Lark grammar, and highlighting for editors."""
