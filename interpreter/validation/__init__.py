"""The semantic checks of `doo validate`, and the audit of learned models."""
