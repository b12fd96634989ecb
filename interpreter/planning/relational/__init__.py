"""Search in relational domains: the action index, the delete relaxation, and lazy search."""
