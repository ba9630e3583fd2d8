"""What a model is declared with: its hyperparameters, its task, and how a loss becomes a scorer."""
