"""Models that predict ratings. The two papers' models can also learn lists."""
