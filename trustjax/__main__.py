"""`python -m trustjax` is the `trustjax` command."""

from trustjax.cli.main import main

main()
