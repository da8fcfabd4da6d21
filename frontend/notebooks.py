"""Source that is in no file: what was typed at a prompt, on the command line or after a magic."""

import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

TIMEIT_FILE = "<magic-timeit>"  # its statements are compiled inside a function
# The magics whose code IPython compiles under each name. Only its history keeps their text.
_MAGICS = {
    "<timed exec>": "time",
    "<timed eval>": "time",
    TIMEIT_FILE: "timeit",
    "<string>": "l?prun",
}


def ipython_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def typed_texts(code: CodeType) -> Iterator[str]:
    """The texts that `code` may come from, the likeliest first."""
    if kept_lines := getattr(linecache, "_getlines_from_code", None):  # from Python 3.13
        yield "".join(kept_lines(code))
    if code.co_filename == "<string>":
        yield from filter(_defines_function, sys.orig_argv[1:])  # one of them follows `-c`
    if code.co_filename in _MAGICS and (shell := ipython_shell()):
        for cell in filter(_defines_function, reversed(shell.history_manager.input_hist_raw)):
            texts = _after_magics(_MAGICS[code.co_filename], cell)
            yield from map(shell.transform_cell, filter(_defines_function, texts))


def _defines_function(text: str) -> bool:
    return "def" in text or "lambda" in text


def _after_magics(names: str, cell: str) -> Iterator[str]:
    """Each magic has its own options, so the code on its line may start at any word."""
    yield from re.findall(rf"(?s)\A\s*%%(?:{names})\b[^\n]*\n(.*)", cell)
    for line in re.findall(rf"(?m)(?:%|^\s*)(?:{names})\b(.*)", cell):
        yield from (line[word.start() :] for word in re.finditer(r"\S+", line))
