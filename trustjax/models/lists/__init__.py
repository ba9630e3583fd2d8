"""Models that learn lists."""
