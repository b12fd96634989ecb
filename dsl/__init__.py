"""From text to a checked, expanded domain, and back to text."""
