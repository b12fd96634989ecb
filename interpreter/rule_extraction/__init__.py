"""From a learned model to rules."""
