"""trustblend's lists: signals propose candidates and describe them, and a network orders them."""
