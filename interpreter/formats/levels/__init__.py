"""Level collections."""
