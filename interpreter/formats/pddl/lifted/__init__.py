"""The lifted PDDL export: action schemas whose size does not depend on the problem."""
