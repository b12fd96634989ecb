"""Everything that runs a domain."""
