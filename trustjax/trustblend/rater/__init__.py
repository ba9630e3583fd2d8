"""trustblend's rating model: Bayesian factors give a distribution over the levels, and a network corrects it."""
