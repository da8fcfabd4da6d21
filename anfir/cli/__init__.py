"""The `anfir` command."""

from anfir.cli.commands import main

__all__ = ["main"]
