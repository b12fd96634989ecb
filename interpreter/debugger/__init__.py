"""Interactive play, with undo and an explanation of each step."""
