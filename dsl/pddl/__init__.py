"""The PDDL front end: from a domain and its problems to the same IR as a `.doo` file."""
