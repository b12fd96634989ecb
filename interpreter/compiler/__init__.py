"""Compiles a domain's IR, and a subset of Python, to native code."""
