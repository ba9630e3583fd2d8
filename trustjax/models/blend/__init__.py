"""trustblend: Bayesian factors and evidence feed a rating network, and walks feed a list network."""
