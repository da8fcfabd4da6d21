"""A compiled function stands in for the plain one."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from checks import run_python

import anfir


def cube(x: float, scale: float = 1.0) -> float:
    """The third power."""
    return scale * x**3


@anfir.compile
def decorated(x):
    return x + 1


@anfir.compile(backend="numpy")
def decorated_with_options(x):
    return x + 2


@pytest.mark.parametrize("transform", [lambda f: f, anfir.grad, anfir.value_and_grad])
def test_name_docstring_and_signature_are_kept(transform, jit):
    f = jit(transform(cube))
    assert (f.__name__, f.__module__, f.__doc__) == ("cube", __name__, "The third power.")
    assert list(inspect.signature(f).parameters.values()) == list(
        inspect.signature(cube).parameters.values()
    )
    assert repr(f) == "<compiled cube>"


@pytest.mark.parametrize(
    ("transform", "want"),
    [(lambda f: f, 8.0), (anfir.grad, 12.0), (lambda f: anfir.value_and_grad(f, 1), (8.0, 8.0))],
    ids=["compile", "grad", "value_and_grad"],
)
def test_pickle_and_deepcopy(transform, want, jit):
    f = jit(transform(cube))
    assert f(2.0, 1.0) == want
    for twin in (pickle.loads(pickle.dumps(f)), copy.deepcopy(f)):
        assert (type(twin), twin(2.0, 1.0)) == (type(f), want)


def test_decorated_function_pickles_by_name():
    assert (decorated(1), decorated_with_options(1)) == (2, 3)
    for f in (decorated, decorated_with_options):
        assert pickle.loads(pickle.dumps(f)) is f


def test_pickle_loads_in_another_process():
    data = pickle.dumps(anfir.grad(cube))
    assert run_python("-c", f"import pickle; print(pickle.loads({data!r})(2.0))") == "12.0\n"


def test_compiled_functions_call_each_other(jit):
    assert jit(lambda x: decorated(x) * decorated_with_options(x))(1) == 6


def test_gradient_has_the_structure_of_its_argument(jit):
    def f(parameters):
        w, (b, count) = parameters
        return np.sum(w * w) * b * count

    w, (b, count) = jit(anfir.grad(f))([np.ones(2, np.float32), (3.0, 2)])
    assert (w.dtype, w.tolist(), b, count) == (np.float32, [12.0, 12.0], 4.0, None)


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected a function, not int"):
        anfir.compile(3)
    with pytest.raises(
        ValueError, match="backend must be one of 'native', 'numpy', 'cuda', not 'gpu'"
    ):
        anfir.compile(cube, backend="gpu")
    with pytest.raises(TypeError, match="argnums=2, but there are 1 positional arguments"):
        anfir.grad(cube, 2)(1.0)


def test_disable_gives_the_plain_function(monkeypatch):
    monkeypatch.setenv("ANFIR_DISABLE", "1")
    assert anfir.compile(cube) is cube
