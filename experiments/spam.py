"""Measures how far fake accounts that nobody trusts move each model's predictions."""

from trustjax.cli import studies

if __name__ == "__main__":
    studies.main(__doc__, ["spam"])
