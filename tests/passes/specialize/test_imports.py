"""`import` inside a compiled function."""

import sys
import types
from unittest import mock

import pytest

import anfir


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "own").mkdir()
    (folder / "__init__.py").write_text("")
    (folder / "plain.py").write_text("SCALE = 2.0\n")
    (folder / "loud.py").write_text("print('loaded')\nSCALE = 3.0\n")
    (folder / "broken.py").write_text("SCALE = 1 / 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "own"]:
        del sys.modules[name]


def test_a_submodule_is_loaded(jit, package):
    def f(x):
        if x > 0:
            from own import plain

            return plain.SCALE * x
        return x

    assert jit(f)(2.0) == 4.0


def test_a_module_with_effects_is_not_loaded_for_a_branch(jit, package, capsys):
    def f(x):
        if x > 0:
            from own.loud import SCALE

            return SCALE * x
        return x

    compiled = jit(f)
    assert compiled(-1.0) == -1.0
    assert capsys.readouterr().out == ""
    with pytest.raises(anfir.CompileError, match="import it before the call"):
        compiled(1.0)
    assert compiled(1.0) == 3.0


def test_a_module_with_effects_is_loaded_by_a_first_statement(jit, package, capsys):
    def f(x):
        import own.loud

        print("after")
        return own.loud.SCALE * x

    assert jit(f)(1.0) == 3.0
    assert capsys.readouterr().out == "loaded\nafter\n"


def test_failed_imports_reach_their_handlers(jit, package):
    def f(x):
        try:
            from own.absent import SCALE
        except ModuleNotFoundError:
            SCALE = 5.0
        try:
            from math import absent  # noqa: F401
        except ImportError:
            x += 1
        try:
            import own.broken  # noqa: F401
        except ZeroDivisionError:
            x += 10
        return SCALE * x

    compiled = jit(f)
    assert compiled(1.0) == f(1.0) == 60.0
    (late := types.ModuleType("own.absent")).SCALE = 7.0
    with mock.patch.dict(sys.modules, {"own.absent": late}):
        assert compiled(1.0) == f(1.0) == 84.0
