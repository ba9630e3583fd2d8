"""Measures how far fake accounts move predictions and lists, with the defence and without, and whom the audit names."""

from trustjax.cli import studies

if __name__ == "__main__":
    studies.main(__doc__, ["spam", "spam_rare", "spam_links", "spam_ring"])
