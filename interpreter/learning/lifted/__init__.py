"""Learning in relational domains: hypotheses speak of parameters, never of objects."""
