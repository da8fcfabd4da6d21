"""The HTML page: the source and every stage of one compilation, side by side."""

from anfir.cli.page.recorder import Page

__all__ = ["Page"]
