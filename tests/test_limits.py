"""Past each limit in docs/what-compiles.md comes a refusal that names it."""

import pytest

import anfir
from anfir import compiled, ir
from anfir.ir import parse
from anfir.passes import inline
from anfir.passes.specialize import state


def test_compilations_of_one_function(jit, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_COMPILATIONS", 3)
    f = jit(lambda text: len(text))
    assert [f((1.0,) * n) for n in range(3)] == [0, 1, 2]
    with pytest.raises(anfir.CompileError, match="has 3 signatures, and now"):
        f((1.0,) * 3)
    assert f((1.0,)) == 1


def test_inputs():
    with pytest.raises(anfir.CompileError, match="more than 2000 separate"):
        anfir.compile(lambda table: table["0"])({str(k): 1.0 for k in range(2001)})


def test_an_argument_that_is_nested_too_deeply():
    nested = 1.0
    for _ in range(10_000):
        nested = (nested,)
    with pytest.raises(anfir.CompileError, match="nested too deeply"):
        anfir.compile(lambda x: 1)(nested)


def test_unrolled_loops(load):
    loops = "".join(f"{' ' * k}for _ in (1, 2.0, True):\n" for k in range(1, 16))
    with pytest.raises(anfir.CompileError, match=r"100,000 operations\n.*model.py:12"):
        anfir.compile(load(f"def f(x):\n{loops}{' ' * 16}x = x * x\n return x").f)(1.0)


def test_operations_of_one_function(load, monkeypatch):
    monkeypatch.setattr(state, "MAX_NODES", 100)
    with pytest.raises(anfir.CompileError, match="more than 100 operations"):
        anfir.compile(load("def f(x):\n" + " x = x * x\n" * 200 + " return x").f)(1.0)


def chain(depth, call):
    steps = (f"def f{k + 1}(x): return {call.replace('f', f'f{k}')}\n" for k in range(depth))
    return "def f0(x): return x * 0.5 + 1\n" + "".join(steps)


def test_depth_of_calls(load, monkeypatch):
    model = load(chain(300, "f(x)"))
    assert anfir.compile(model.f300)(4.0) == 3.0
    monkeypatch.setattr(compiled, "_COMPILER_FRAMES", 100)
    with pytest.raises(anfir.CompileError, match="nested too deeply"):
        anfir.compile(model.f300)(4.0)


def test_inlining_does_not_grow_exponentially(load, monkeypatch):
    monkeypatch.setattr(inline, "MAX_GROWTH", 40)
    graph = anfir.compile(load(chain(40, "f(f(x))")).f40).compilation((1.0,), ()).graph
    assert len(list(ir.statements(graph))) < 2000


def test_ir_text(monkeypatch):
    monkeypatch.setattr(parse, "MAX_TEXT", 1000)
    with pytest.raises(
        ir.ParseError, match=r"big.ir:1:1: the text is longer than 1,000 characters"
    ):
        ir.parse_ir("#" * 1001, "big.ir")


@pytest.mark.parametrize("step", ["t = t, t", "t = [t, t]", "u = []; u += t, t; t = u"])
def test_a_container_that_doubles(load, step):
    model = load("def f(t):\n" + f"    {step}\n" * 60 + "    return t")
    with pytest.raises(anfir.CompileError, match="more than 1,000,000 parts"):
        anfir.compile(model.f)(1.0)
