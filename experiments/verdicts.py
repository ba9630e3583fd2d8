"""Judges the claims of both papers, on your data and on planted data. --values picks claims by number."""

from trustjax.cli import studies

if __name__ == "__main__":
    studies.main(__doc__, ["verdicts", "list_verdicts", "planted_verdicts", "planted_list_verdicts", "presets"])
