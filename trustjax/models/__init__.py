"""A frozen config for each named model, the fitted `Model`, and its file."""
