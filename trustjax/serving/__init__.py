"""A fitted `Model`, the scorers behind it, and its file. Nothing here needs JAX."""
