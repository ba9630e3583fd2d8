"""Metrics, cross-validation, significance and reports."""
