"""trustblend: a rating model and a ranker, each of which ends in the same small network."""
