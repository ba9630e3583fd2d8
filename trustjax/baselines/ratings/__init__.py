"""Baselines that predict ratings."""
