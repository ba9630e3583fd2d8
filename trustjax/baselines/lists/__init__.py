"""Baselines that learn lists."""
