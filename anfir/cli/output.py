"""Writing to the terminal, a pipe or a file. There is colour only on a terminal."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from anfir.ir.dump import RESERVED

_STYLES = {
    rf"%[^{RESERVED}]+": "cyan",
    rf"@[^{RESERVED}]+": "magenta",
    r"(?m)^subgraph|^  Return|(?<= = )\w+": "bold",
    r"(?m)^ +: .*": "green",
    r"(?m)^ *#.*": "dim",
}


def write(text: str, path: Path | None = None, is_ir: bool = False) -> None:
    if path is not None:
        path.write_text(text, encoding="utf-8")
    elif is_ir and sys.stdout.isatty():
        styled = Text(text, end="")
        for pattern, style in _STYLES.items():
            styled.highlight_regex(pattern, style)
        Console(soft_wrap=True).print(styled)
    else:
        click.echo(text.encode(errors="replace"), nl=False)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
