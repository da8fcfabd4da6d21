"""Errors speak about the user's program."""

import os
import textwrap
import traceback

import numpy as np
import pytest
from checks import normal, refusal_message, same_with_fallback

import anfir


@pytest.fixture
def refusal(jit, tmp_path):
    def refusal(fn, *args):
        with pytest.raises(anfir.CompileError) as caught:
            jit(fn)(*args)
        return str(caught.value).replace(f"{tmp_path}{os.sep}", "")

    return refusal


def text(block):
    return textwrap.dedent(block).strip()


def test_unsupported_statement(load, refusal):
    model = load("""
        def f(x):
            y = x + 1
            async def g(): pass
            return y
    """)
    assert refusal(model.f, 1.0) == text("""
        `async def` is not supported
          model.py:3, in f
            async def g(): pass
            ^^^^^^^^^^^^^^^^^^^
    """)


@pytest.mark.usefixtures("only_strict")
def test_unsupported_call_names_the_calls_that_led_to_it(load, refusal, backend):
    model = load("""
        import numpy as np

        def inner(x):
            return 1 + np.busday_count(x, x)

        def middle(x):
            return inner(x)

        def f(x):
            return middle(x) * 2
    """)
    assert refusal(model.f, np.ones(3)) == text("""
        calling `numpy.busday_count` is not supported
          model.py:4, in inner
            return 1 + np.busday_count(x, x)
                       ^^^^^^^^^^^^^^^^^^^^^
          called from middle, model.py:7
          called from f, model.py:10
        hint: `anfir ops` lists what compiles, and `anfir.callback` calls any other Python
    """)
    same_with_fallback(model.f, np.ones(3), backend=backend)


def test_gradient_of_an_array_result(load, refusal):
    model = load("""
        def f(x):
            return x * 2
    """)
    assert refusal(anfir.grad(model.f), np.ones(3)) == text("""
        a gradient needs a function that returns one float, not float64[:]
          model.py:1, in f
            def f(x):
            ^^^^^^^^^
        hint: reduce the result, for example with `np.sum`, or use `anfir.jacobian`
    """)


def test_gradient_by_an_argument_with_no_float(load, refusal):
    model = load("""
        def f(n):
            return n * 2.0
    """)
    assert refusal(anfir.grad(model.f), True) == text("""
        argument 0 has no gradient: it is a bool with no float
          model.py:1, in f
            def f(n):
            ^^^^^^^^^
        hint: pass 2.0 rather than 2, or choose another `argnums`
    """)


def test_rank_that_grows_in_a_loop(load, refusal):
    model = load("""
        def f(x, n):
            for _ in range(n):
                x = x[None] * 2
            return x
    """)
    cause = "`x` has a different number of dimensions on each pass through this loop"
    assert refusal(model.f, np.ones(3), 2) == text(f"""
        {cause}, starting from float64[:]
          model.py:2, in f
            for _ in range(n):
            ^^^^^^^^^^^^^^^^^^
        hint: sizes may change in a loop, but not ndim or a tuple's length; append to a list
    """)


@pytest.mark.usefixtures("only_strict")
def test_subclass_of_ndarray(load, refusal, backend):
    model = load("""
        def f(x):
            return x.sum()
    """)
    assert refusal(model.f, np.ma.ones(3)) == text("""
        `x` is a MaskedArray; array subclasses are not supported
          model.py:1, in f
            def f(x):
            ^^^^^^^^^
        hint: pass `np.asarray` of it if its own behaviour does not matter
    """)
    same_with_fallback(model.f, np.ma.masked_array([1.0, 2.0], [True, False]), backend=backend)


@pytest.mark.parametrize("edited", ["def f(x):\n    return x + 100\n", "def f(x:\n", "\n"])
def test_edited_source(edited, load, refusal, tmp_path):
    model = load("def f(x):\n    return x + 1\n")
    (tmp_path / "model.py").write_text(edited)
    lines = refusal(model.f, 1.0).splitlines()
    assert lines[:2] == [
        "the file that defines `f` has changed since it was imported",
        "  model.py:1, in f",
    ]
    assert lines[-1] == "hint: reload the module or restart Python"


def test_edit_elsewhere_in_the_file_is_harmless(load, jit, tmp_path):
    source = "def f(x):\n    return x + 1\n"
    model = load(source)
    (tmp_path / "model.py").write_text(source + "OTHER = 2\n")
    assert jit(model.f)(1.0) == 2.0


def test_a_function_that_an_edit_has_moved_is_found(load, jit, refusal, tmp_path):
    source = (
        "def f(x):\n    return [x * k for k in {8, 0, 16}]\ndef g(x):\n    async def h(): pass\n"
    )
    model = load(source)
    (tmp_path / "model.py").write_text("OTHER = 2\n\n" + source)
    assert jit(model.f)(1.0) == model.f(1.0)
    assert "model.py:6, in g" in refusal(model.g, 1.0)


def test_deleted_source(load, refusal, tmp_path):
    model = load("def f(x):\n    return x + 1\n")
    (tmp_path / "model.py").unlink()
    assert refusal(model.f, 1.0) == text("""
        the source of `f` is not available
          model.py:1, in f
        hint: its file is not there; restore it, or install the package with its `.py` files
    """)


def test_function_made_by_eval(refusal):
    assert refusal(eval("lambda x: x"), 1.0) == text("""
        the source of `<lambda>` is not available
          <string>:1, in <lambda>
        hint: Python keeps no source for `eval` and `exec`; define it in a file or a notebook cell
    """)


@pytest.mark.usefixtures("only_strict")
def test_function_works_after_a_refusal(jit):
    f = jit(lambda x: x.sum())
    with pytest.raises(anfir.CompileError):
        f(np.ma.ones(3))
    assert (f(np.ones(3)), f.compilations) == (3.0, 1)


RAISING = """
    import math

    def pick(x, i):
        return x[i] * 2.0

    def inlined(x, i):
        total = 0.0
        for k in range(i + 1):
            total += pick(x, k)
        return total

    def recursive(x, i):
        if i == 0:
            return pick(x, len(x))
        return x[0] * recursive(x, i - 1)

    def divides(x, i):
        return x[0] + 1.0 / (i - 3)

    def domain(x, i):
        return math.sqrt(x[0] - i)

    def raises(x, i):
        if i > 2:
            raise KeyError(f"step {i} is too late")
        return x[0]

    def asserts(x, i):
        assert i < 0, "must be negative"
        return x[0]
"""


def failure(fn, *args):
    with pytest.raises(Exception) as caught:
        fn(*args)
    frames = traceback.extract_tb(caught.tb)
    ours = [(f.name, f.lineno, f.colno, f.end_colno) for f in frames if "model.py" in f.filename]
    return caught.type, str(caught.value), ours


@pytest.mark.parametrize("transform", [lambda f: f, anfir.grad], ids=["value", "gradient"])
@pytest.mark.parametrize("name", ["inlined", "recursive", "divides", "domain", "raises"])
def test_exception_and_traceback_are_cpythons(name, transform, load, jit):
    fn = getattr(load(RAISING), name)
    want, compiled = failure(fn, np.ones(3), 3), jit(transform(fn))
    assert want[2][0][0] == name
    for _ in range(2):
        assert failure(compiled, np.ones(3), 3) == want


def test_failed_assert(load, jit):
    # Which columns of an `assert` CPython marks depends on its version.
    kind, message, frames = failure(jit(load(RAISING).asserts), np.ones(3), 3)
    assert (kind, message) == (AssertionError, "must be negative")
    assert [frame[:2] for frame in frames] == [("asserts", 29)]


def test_traceback_through_a_second_derivative(load, jit):
    model = load("""
        import anfir

        def f(x, n):
            return x**3 * (1 // n)

        def slope(x, n):
            return anfir.grad(f)(x, n)
    """)
    kind, _, frames = failure(jit(anfir.grad(model.slope)), 1.0, 0)
    assert (kind, [frame[:2] for frame in frames]) == (ZeroDivisionError, [("slope", 7), ("f", 4)])


def test_effects_before_an_exception_have_happened(jit, capsys):
    @jit
    def f(a, n):
        for i in range(n):
            print(i)
            a[i] = 1.0

    a = np.zeros(2)
    with pytest.raises(IndexError):
        f(a, 5)
    assert (a.tolist(), capsys.readouterr().out) == ([1.0, 1.0], "0\n1\n2\n")


def test_endless_recursion(jit):
    def down(n):
        return 0 if n == 0 else 1 + down(n - 1)

    f = jit(down)
    with pytest.raises(RecursionError):
        f(-1)
    assert f(50) == 50


def test_python_int_never_wraps(jit):
    f = jit(lambda n: n * n)
    assert f(2**31) == 2**62
    with pytest.raises(OverflowError):
        f(2**32)


def test_refusals_say_what_to_do():
    def grow(items):
        items.append(1.0)
        return items[0]

    assert "anfir.callback" in refusal_message(lambda: np.load("x.npy"))
    assert "this transform cannot" in refusal_message(anfir.vmap(grow), [normal(2)])
