"""Predicate discovery: learning from classes and action names, with no hypothesis space."""
