"""The one optax loop, with search, devices and checkpoints."""
