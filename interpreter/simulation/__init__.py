"""States, transition models, single steps and plan replay."""
