"""Best-reward plans."""
