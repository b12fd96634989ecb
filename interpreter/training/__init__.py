"""Training loops over a domain's problems, traces and external Gymnasium environments."""
