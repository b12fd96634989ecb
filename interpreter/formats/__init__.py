"""Model, trace, level, plan and PDDL files."""
