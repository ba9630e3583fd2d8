"""Ids, readers, writers, public and synthetic data, and splits. Everything here runs on the host."""
