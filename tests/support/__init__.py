"""Reference implementations and input generators for the tests."""
