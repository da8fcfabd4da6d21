"""The syntax of Python 3.12 and later compiles or is refused, and so does any that is to come."""

import ast
import sys

import pytest

import anfir


def since(minor):
    return pytest.mark.skipif(sys.version_info < (3, minor), reason=f"needs Python 3.{minor}")


@since(15)
@pytest.mark.parametrize(
    "expression",
    [
        "[*range(k) for k in range(n) if k != 2]",
        "sum(*(k, n) for k in range(n))",
        "sorted({*(k, k + 1) for k in range(n)})",
        "{**d for d in ({'a': n, 'b': 1}, {'c': 2, 'a': -n})}",
        "[*[*row for row in ((k, 1), (n,))] for k in range(2)]",
    ],
)
def test_unpacking_in_comprehensions(jit, load, expression):
    f = load(f"def f(n):\n    return {expression}").f
    assert jit(f)(4) == f(4)


@since(15)
def test_lazy_imports(jit, load):
    model = load("""
        lazy import math
        lazy import numpy as np
        lazy from operator import neg
        lazy import absent

        def f(x):
            return neg(math.sqrt(x)) + np.exp(x - x)

        def g(x):
            return absent.f(x)
    """)
    assert jit(model.f)(4.0) == -1.0
    with pytest.raises(anfir.CompileError, match="lazy import of `absent` fails"):
        jit(model.g)(4.0)


@since(14)
def test_except_without_brackets_and_deferred_annotations(jit, load):
    f = load("""
        def f(x: Later) -> Later:
            def inverse(y: Undefined, label: t"{x}" = 0):
                z: Undefined = 1 / y
                return z
            try:
                return inverse(x)
            except KeyError, ZeroDivisionError:
                return -1.0
    """).f
    assert [jit(f)(x) for x in (0.0, 2.0)] == [-1.0, 0.5]


@since(12)
def test_type_parameters(jit, load):
    f = load("""
        type Number = float

        class Box[T]:
            def __init__(self, item: T):
                self.__item = item

            def get[U](self, scale: U) -> T:
                return self.__item * scale

        def f[T](x: Number) -> T:
            def twice[U](y: U) -> U:
                return 2 * y
            return twice(Box(x).get(3))
    """).f
    assert jit(f)(1.5) == 9.0


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        pytest.param("def g[x](): return x", "type parameter", marks=since(12)),
        pytest.param("type x = int", "`type` statement", marks=since(12)),
        pytest.param("y = t'{x}'", "template string", marks=since(14)),
        ("y = sum(k async for k in x)", "`async for`"),
        ("return abs(x); abs = lambda: 0\n    class abs: pass", "class definition"),
    ],
)
def test_refused_syntax(load, statement, cause):
    with pytest.raises(anfir.CompileError, match=cause):
        anfir.compile(load(f"def f(x):\n    {statement}").f)((1, 2))


def test_a_coroutine_is_refused(load):
    with pytest.raises(anfir.CompileError, match="`async def`"):
        anfir.compile(load("async def f(x):\n    return x").f)(1)


def test_a_field_of_a_later_python_is_refused(load, monkeypatch):
    f = load("def f(x):\n    return x  # with a new field").f
    monkeypatch.setattr(ast.Return, "_fields", ("value", "is_tail"))
    monkeypatch.setattr(ast.Return, "is_tail", 1, raising=False)
    with pytest.raises(anfir.CompileError, match=r"ast\.Return\.is_tail"):
        anfir.compile(f)(1)
