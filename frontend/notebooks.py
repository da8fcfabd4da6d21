"""The source of what IPython's `%time` runs, which only its history keeps."""

import re
import sys
from collections.abc import Iterator

_FILES = ("<timed exec>", "<timed eval>")


def timed_texts(filename: str) -> Iterator[str]:
    """Each text that may be this file, newest first. They all have the same name."""
    ipython = sys.modules.get("IPython") if filename in _FILES else None
    shell = ipython and ipython.get_ipython()
    if not shell:
        return
    for cell in reversed(shell.history_manager.input_hist_raw):
        whole = re.findall(r"(?s)\A\s*%%time\b[^\n]*\n(.*)", cell)
        yield from map(shell.transform_cell, whole or re.findall(r"%time\s+(.*)", cell))
