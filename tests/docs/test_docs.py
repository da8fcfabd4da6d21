"""Follows each page as a reader would: saves its files, types its commands, compares the output."""

import doctest
import os
import re
import shlex
import subprocess
import sys

import pytest
from checks import EXAMPLE_PLUGIN, ROOT, install_plugin

from anfir import ir, loading
from anfir.cli import main
from anfir.ir.nodes import OPERATORS

DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    DOCS / "guide.md",
    DOCS / "loops.md",
    DOCS / "transforms.md",
    DOCS / "python.md",
    DOCS / "scipy.md",
    DOCS / "what-compiles.md",
    DOCS / "coming-from-jax-or-numba.md",
    DOCS / "networks.md",
    DOCS / "writing-passes.md",
    DOCS / "larger-passes.md",
    DOCS / "ir.md",
    DOCS / "command-line.md",
    EXAMPLE_PLUGIN / "README.md",
]
PRELUDE = f"""
    python() {{ {shlex.quote(sys.executable)} "$@"; }}
    anfir() {{ python -m anfir "$@"; }}
"""


class Reader:
    def __init__(self, folder, path):
        self.folder, self.variables = folder, {**os.environ, "PYTHONPATH": path, "PYTHONUTF8": "1"}

    def type(self, command):
        """The status, and what appears. Paths are shown as from the reader's folder."""
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", PRELUDE + command],
            cwd=self.folder,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
        )
        return done.returncode, done.stdout.replace(f"{self.folder}{os.sep}", "")

    def follow(self, transcript):
        for part in re.split(r"(?m)^\$ ", transcript)[1:]:
            command, _, shown = part.partition("\n")
            status, output = self.type(command)
            is_as_shown = doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS)
            assert is_as_shown, f"$ {command}\n{output}"
            fails = shown.startswith(("Error: ", "the pass `")) or "<root>" in shown
            assert status == fails, f"$ {command}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_works_as_written(page, tmp_path):
    path = [ROOT]
    if page.parent == EXAMPLE_PLUGIN:
        path.append(install_plugin(EXAMPLE_PLUGIN, tmp_path / "site"))
    reader = Reader(tmp_path, os.pathsep.join(map(str, path)))
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    typed = "\n".join(text for language, text in blocks if language in ("console", "pycon"))
    assert typed
    for language, text in blocks:
        if language == "python":
            name = re.match(r"# (\w+)\.py\n", text)[1]
            assert re.search(rf"\b{name}\b", typed), f"nothing runs {name}.py"
            (tmp_path / f"{name}.py").write_text(text, encoding="utf-8")
        elif language == "console":
            reader.follow(text)
        elif language != "pycon":
            assert language == "toml" or text.startswith(("pip install", "make ")), (
                f"nothing runs {text}"
            )
    if session := "\n".join(text for language, text in blocks if language == "pycon"):
        (tmp_path / "session.txt").write_text(session, encoding="utf-8")
        status, output = reader.type("python -m doctest -o ELLIPSIS session.txt")
        assert status == 0, output


def test_references_are_complete():
    loading.load_everything()
    loading.load_scipy_rules()
    reference, commands = (
        (DOCS / name).read_text("utf-8") for name in ("ir.md", "command-line.md")
    )
    names = [name for name, operator in OPERATORS.items() if operator.is_primitive]
    names += [name for name in ir.__all__ if name.startswith("Trace")]
    assert [name for name in names if not re.search(rf"`(with )?{name}[`(]", reference)] == []
    assert [name for name in main.commands if f"| `anfir {name}" not in commands] == []


def test_contributing_quotes_the_source():
    page = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    quotes = re.findall(r"(?ms)^```python\n# (\S+)\n(.*?)^```", page)
    assert len(quotes) == page.count("```python") > 0
    for path, text in quotes:
        assert text in (ROOT / path).read_text("utf-8")
