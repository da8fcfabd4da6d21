"""Functions whose source is in a notebook's cell."""

import sys
import types

import anfir


def test_a_function_that_was_defined_under_the_time_magic(monkeypatch):
    old, new = (f"def f(x):\n    return x**{power}\n" for power in (2, 3))
    cells = [f"%%time\n{old}", "y = 1", f"%%time\n{new}", "%time g = lambda x: 5 * x"]
    history = types.SimpleNamespace(input_hist_raw=cells)
    shell = types.SimpleNamespace(history_manager=history, transform_cell=str)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    for text, name, slope in ((old, "f", 4), (new, "f", 12), ("g = lambda x: 5 * x", "g", 5)):
        exec(compile(text, "<timed exec>", "exec"), namespace := {})
        assert anfir.grad(namespace[name])(2.0) == slope
