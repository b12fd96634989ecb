"""Export to PDDL."""
