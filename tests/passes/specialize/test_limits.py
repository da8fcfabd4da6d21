"""Past each limit in docs/what-compiles.md comes a refusal that names it."""

import pytest
from checks import needs_python

import anfir
from anfir import compiling, ir
from anfir.ir import parse
from anfir.passes import inline
from anfir.passes.specialize import state


@pytest.mark.usefixtures("only_strict")
def test_compilations_of_one_function():
    f = anfir.compile(lambda items: len(items), backend="numpy")
    assert [f((1.0,) * n) for n in range(256)] == list(range(256))
    with pytest.raises(anfir.CompileError, match="has 256 signatures, and now"):
        f((1.0,) * 256)
    assert f((1.0,)) == 1


def test_inputs():
    table = {str(k): 1.0 for k in range(2001)}
    needs_python(lambda table: table["0"], table, backend="native", match="more than 2000 separate")


def nested(depth):
    tree = 1.0
    for _ in range(depth - 1):
        tree = 1.0, tree
    return tree


@pytest.mark.parametrize("depth", [201, 10_000])
@pytest.mark.usefixtures("fallback")
def test_an_argument_that_is_nested_too_deeply(depth):
    first, lenient = (anfir.compile(lambda tree: tree[0], strict=x) for x in (True, False))
    assert first(nested(200)) == lenient(nested(depth)) == 1.0
    with pytest.raises(anfir.CompileError, match="past 200 levels"):
        first(nested(depth))


def test_depth_of_a_tree_that_is_walked():
    def total(tree):
        return tree[0] + total(tree[1]) if isinstance(tree, tuple) else tree

    assert anfir.compile(total)(nested(64)) == 64.0
    with pytest.raises(anfir.CompileError, match="more than 64 levels"):
        anfir.compile(total)(nested(65))


def test_types_of_one_variable(load):
    def choosing(count):
        branches = "".join(f" if k == {n}: x = ({'1.0,' * n})\n" for n in range(1, count))
        return anfir.compile(load(f"def f(k):\n x = None\n{branches} return x").f)

    assert choosing(12)(2) == (1.0, 1.0)
    with pytest.raises(anfir.CompileError, match="more than 12 different types"):
        choosing(13)(2)


def test_transforms_around_one_another():
    f = lambda x: 2 * x
    for _ in range(24):
        f = anfir.grad(f)
    assert f(1.0) == 0.0
    with pytest.raises(anfir.CompileError, match="more than 24 deep"):
        anfir.grad(f)(1.0)


def test_unrolled_loops(load):
    loops = "".join(f"{' ' * k}for _ in (1, 2.0, True):\n" for k in range(1, 16))
    with pytest.raises(anfir.CompileError, match=r"100,000 operations\n.*model.py:12"):
        anfir.compile(load(f"def f(x):\n{loops}{' ' * 16}x = x * x\n return x").f)(1.0)


def test_operations_of_one_function(load, monkeypatch):
    monkeypatch.setattr(state, "MAX_NODES", 100)
    f = load("def f(x):\n" + " x = x * x\n" * 200 + " return x").f
    needs_python(f, 1.0, backend="native", match="more than 100 operations")


def chain(depth, call):
    steps = (f"def f{k + 1}(x): return {call.replace('f', f'f{k}')}\n" for k in range(depth))
    return "def f0(x): return x * 0.5 + 1\n" + "".join(steps)


def test_depth_of_calls(load, monkeypatch):
    model = load(chain(300, "f(x)"))
    assert anfir.compile(model.f300)(4.0) == 3.0
    monkeypatch.setattr(compiling, "_COMPILER_FRAMES", 100)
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
