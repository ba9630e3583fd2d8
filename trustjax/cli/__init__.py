"""The `trustjax` command: flags in, a library call, a table out."""
