"""The source of what IPython's `%time` runs, which only its history keeps."""

import re
import sys
from collections.abc import Iterator

_FILES = ("<timed exec>", "<timed eval>")


def timed_texts(filename: str) -> Iterator[str]:
    """The cell texts that this file may hold, newest first. IPython gives them all one name."""
    ipython = sys.modules.get("IPython") if filename in _FILES else None
    shell = ipython and ipython.get_ipython()
    if not shell:
        return
    for cell in reversed(shell.history_manager.input_hist_raw):
        whole = re.findall(r"(?s)\A\s*%%time\b[^\n]*\n(.*)", cell)
        yield from map(shell.transform_cell, whole or re.findall(r"%time\s+(.*)", cell))
