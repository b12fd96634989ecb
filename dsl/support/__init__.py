"""Infrastructure for every layer: errors, limits, argument checks, files and the cache."""
