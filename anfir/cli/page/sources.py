"""The source files that the page shows, and the provenance that links nodes to their lines."""

import contextlib
import linecache
import re
import tokenize
from typing import Any

from anfir.ir import DebugInfo

_MAX_WHOLE = 400  # lines; of a longer file, only the parts around the compiled functions show
_MARGIN = 3
_BETWEEN_STATEMENTS = tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT
# A place and its excerpt, as `compile_error` writes them.
_ERROR_PLACE = re.compile(r"^  (.+):(\d{1,9}), in .*\n    (.+)$", re.MULTILINE)


class Sources:
    def __init__(self) -> None:
        self._used_lines: dict[str, set[int]] = {}
        self._numbers: dict[DebugInfo, int] = {}
        self.infos: list[list[Any]] = []  # `model.js` names the fields

    def _place(self, file: str, line: int, end_line: int) -> list[int]:
        self._used_lines.setdefault(file, set()).update(range(line, end_line + 1))
        return [list(self._used_lines).index(file), line, end_line]

    def number(self, newest: DebugInfo) -> int:
        """The index in `infos`. Origins and call sites come before what derives from them."""
        pending = [] if newest in self._numbers else [newest]
        while pending:
            info, link = pending[-1], pending[-1].trace_info
            parents = [link.debug_info, link.call_site] if link else [None, None]
            if unknown := [x for x in parents if x is not None and x not in self._numbers]:
                pending += unknown
            elif pending.pop() not in self._numbers:
                self._numbers[info] = len(self.infos)
                numbers = [-1 if x is None else self._numbers[x] for x in parents]
                at = info.location
                place = self._place(at.file, at.line, at.end_line) if at else [-1, 0, 0]
                kind = type(link).__name__ if link else ""
                self.infos.append([*numbers, kind, info.rule, *place])
        return self._numbers[newest]

    def place_of_error(self, message: str) -> list[int] | None:
        """The file's index and the line that an error message points at."""
        for file, number, excerpt in _ERROR_PLACE.findall(message):
            # A message may quote a user's string, which must not pull any file into the page.
            if linecache.getline(file, int(number)).strip() == excerpt:
                return self._place(file, int(number), int(number))[:2]
        return None

    def files(self) -> list[dict[str, Any]]:
        return [_file(name, used) for name, used in self._used_lines.items()]


def _file(name: str, used: set[int]) -> dict[str, Any]:
    """Each line is its number, its text, and the first line of its statement."""
    lines = linecache.getlines(name)
    starts = _statement_starts(lines)
    shown = {number + step for number in used for step in range(-_MARGIN, _MARGIN + 1)}
    return {
        "name": name,
        "lines": [
            (number, text.rstrip(), starts.get(number, number))
            for number, text in enumerate(lines, 1)
            if len(lines) <= _MAX_WHOLE or number in shown
        ],
    }


def _statement_starts(lines: list[str]) -> dict[int, int]:
    """Map each line to the start of its logical line: a simple statement or a block's header."""
    starts: dict[int, int] = {}
    first = 0
    with contextlib.suppress(tokenize.TokenError, SyntaxError):  # the file may have been edited
        for token in tokenize.generate_tokens(iter(lines).__next__):
            if token.type == tokenize.NEWLINE and first:
                starts.update(dict.fromkeys(range(first, token.start[0] + 1), first))
                first = 0
            elif not first and token.type not in _BETWEEN_STATEMENTS:
                first = token.start[0]
    return starts
