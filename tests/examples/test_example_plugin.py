"""examples/log1p_plugin: its rule, its counts, and its entry point."""

import runpy

import numpy as np
import pytest
from checks import EXAMPLE_PLUGIN, ROOT, install_plugin, normal, run_python, write_script

import anfir
from anfir.testing import assert_rewrites

EXAMPLE = runpy.run_path(str(EXAMPLE_PLUGIN / "anfir_log1p.py"))
SCRIPT = """
    import anfir, numpy as np

    def growth(x):
        return np.log(1 + x)

    try:
        print(*(anfir.compile(growth, backend=b)(1e-20) for b in ("native", "numpy")))
    except anfir.PassError as error:
        print(error)
"""


def test_entry_point_changes_what_runs(tmp_path):
    script, site = write_script(tmp_path, SCRIPT), install_plugin(EXAMPLE_PLUGIN, tmp_path / "site")
    assert run_python(script) == "0.0 0.0\n"
    assert run_python(script, PYTHONPATH=f"{ROOT}:{site}") == "1e-20 1e-20\n"
    (site / "anfir_log1p.py").write_text("1 / 0")
    message = run_python(script, PYTHONPATH=f"{ROOT}:{site}")
    assert "the installed plugin `log1p` (anfir_log1p) raised ZeroDivisionError" in message


@pytest.mark.parametrize("operands, fires", [("1, %x", True), ("%x, 1", True), ("%x, 2", False)])
def test_rule(operands, fires):
    before = f"subgraph @f(%x: f32[n]) {{\n%0 = add({operands})\n%1 = log(%0)\nReturn(%1)\n}}"
    after = "subgraph @f(%x: f32[n]) {\n%0 = log1p(%x)\nReturn(%0)\n}"
    assert_rewrites(EXAMPLE["use_log1p"], before=before, after=after if fires else before)


def layers(x, w, n):
    h = np.tanh(x @ w)
    for i in range(100):
        h = h * 0.5
    for i in range(n):
        h = h + 1
    return h.sum()


def test_flops_by_line():
    graph = anfir.compile(layers).stages(normal(2, 3), normal(3, 4), 7)["simplify"]
    counts = EXAMPLE["flops_by_line"](graph)
    by_offset = {line - layers.__code__.co_firstlineno: n for (_, line), n in counts.items()}
    assert by_offset == {1: str(2 * 2 * 3 * 4 + 8), 3: "800", 5: "8*?", 6: "8"}
