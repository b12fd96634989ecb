"""Environments of domains with object parameters, references or relations."""
