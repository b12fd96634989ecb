"""Enumerates a problem's initial states, and bounds the work of one step in them."""
