"""The commands: thin wrappers around the Python API."""
