"""Compares every model in the library, and your own."""

from trustjax.cli import studies

if __name__ == "__main__":
    studies.main(__doc__, ["all_models"])
