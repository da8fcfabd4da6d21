"""examples/onnx_backend: onnxruntime gives what anfir gives, or the export is refused."""

import json
import runpy
import sys

import numpy as np
import pytest
from checks import ROOT, normal

import anfir

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
sys.path.insert(0, str(ROOT / "examples" / "onnx_backend"))
import anfir_onnx  # noqa: E402


def in_onnx(function):
    return anfir.compile(function, backend="onnx", plugins=[anfir_onnx])


def assert_same(found, expected, rtol=1e-10):
    if isinstance(expected, dict):
        found, expected = [*found.values()], [*expected.values()]
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol, rtol / 100, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def assert_agrees(function, *args, rtol=1e-10):
    expected = anfir.compile(function, backend="numpy")(*args)
    assert_same(in_onnx(function)(*args), expected, rtol)


def dense(w, x):
    h = np.tanh(x @ w / 3)
    return np.log1p(h * h).mean() + np.abs(h).max() + np.std(x) + (w**3).sum()


def recurrent(w, x):
    h = np.zeros(3)
    for row in x:
        h = np.tanh(w @ h + row)
    return h @ h


def growing(w, x):
    h = np.abs(w[0]) + 0.1
    while h.sum() < 50:
        h = h * h if h[0] > 1 else h + np.sqrt(h)
    return np.log(h).sum()


def nested_loops(w, x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            if total > 5:
                break
            total = np.sin(total) + x[i] @ w @ x[j]
    return total


def views(w, x):
    y = np.zeros((4, 3))
    column = y[::-1, 1]
    for i in range(4):
        y[i] = x[i] * w[0]
        column[i] += y[i, 0] * w[1, 1]
    copied, viewed = y.T.reshape(-1), y.reshape(-1)
    copied[1], viewed[2] = 5.0, w[2, 2]
    return (np.concatenate([copied, y.ravel(), np.diagonal(w)]) ** 2).sum()


def swapped_buffers(w, x):
    old, new = w[0].copy(), np.zeros(3)
    for row in x:
        new[1:] = old[:-1] * row[1:]
        new[0] = np.cos(old[2])
        old, new = new, old
    return old @ new


def listed(w, x):
    states = [w[0] * 1]
    for row in x:
        if row[0] > -1:
            states.append(np.sin(states[-1]) * row)
    return states.pop().sum() + np.stack(states).sum()


def indexed(w, x):
    y = np.cumsum(x @ w, axis=0)
    y[y > 1] = 0.5
    return (y[np.array([0, 2, 2])] ** 2).sum() + y[y < 0].sum() + np.roll(y, 1, 0)[0, y[1].argmax()]


def discarded_pole(w, x):
    return np.where(w > 0, np.sqrt(np.maximum(w, 0)), 0.0).sum()


@pytest.mark.parametrize("transform", [lambda f: f, anfir.grad], ids=["value", "gradient"])
@pytest.mark.parametrize(
    "function",
    [
        dense,
        recurrent,
        growing,
        nested_loops,
        views,
        swapped_buffers,
        listed,
        indexed,
        discarded_pole,
    ],
)
def test_agrees(function, transform):
    assert_agrees(transform(function), normal(3, 3), normal(4, 3, seed=1))


def test_other_sizes_and_layouts():
    gradient = in_onnx(anfir.grad(recurrent))
    for x in (normal(4, 3), normal(6, 3), normal(3, 5).T, normal(0, 3)):
        expected = anfir.compile(anfir.grad(recurrent), backend="numpy")(normal(3, 3), x)
        assert_same(gradient(normal(3, 3), x), expected)


@pytest.mark.parametrize("dtype, rtol", [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_special_floats(dtype, rtol):
    def f(x, y):
        pairs = x // y, x % y, np.maximum(x, y), np.logaddexp(x, y), x**y
        singles = np.sign(x), np.expm1(x), np.log1p(x), np.sinh(x), np.cosh(x), np.tan(x)
        return pairs, singles, 1 / np.where(y > 0, x, y), x.max(0), x.min(1), x.argmax(0)

    values = np.array([0.0, -0.0, 1e-20, -1, 0.3, 7.5, -50, np.inf, -np.inf, np.nan], dtype)
    assert_agrees(f, *np.meshgrid(values, values), rtol=rtol)


def test_large_ints():
    def f(x, y):
        return x // y, x % y, np.maximum(x, y), x.sum(0), x.max(1), y.min(0), y.argmax(0), x @ y

    values = np.array([0, -1, 7, -3, 2**31 + 5, 2**53 + 1, 2**63 - 1, -(2**63)])
    assert_agrees(f, *np.meshgrid(values, values))


def chase(x, i):
    while x[i] != 0:
        i = int(x[i])
    if i == 2:
        raise ValueError("ends at {2}")
    return x[i:] * (i * 2**62)


@pytest.mark.parametrize(
    "i, error, message",
    [
        (1, IndexError, "index 9 is out of bounds for axis 0 with size 4"),
        (2, ValueError, "ends at {2}"),
        (3, OverflowError, ""),
    ],
)
def test_failed_check_raises(i, error, message):
    compiled, x = in_onnx(chase), np.array([0.0, 9, 0, 0])
    assert_same(compiled(x, 0), chase(x, 0))
    with pytest.raises(error) as caught:
        compiled(x, i)
    assert message in str(caught.value)


def sorts(x):
    return np.sort(x)


def writes(x):
    x[0] = 1


def prints(x):
    print(x)


def arctan(x):
    return np.arctan(x)


@pytest.mark.parametrize(
    "function, primitive", [(sorts, "sort"), (writes, "set"), (prints, "print"), (arctan, "arctan")]
)
def test_refusal_names_primitive_and_line(function, primitive):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(anfir.CompileError, match=rf"(?s)export `{primitive}`.*backend.py:{line}"):
        in_onnx(function)(normal(3))


def test_saved_model_runs_alone(tmp_path):
    model = anfir_onnx.export(chase, np.zeros(4), 0, path=tmp_path / "chase.onnx")
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "chase.onnx")
    x = np.array([0.0, 9, 0, 0])
    assert_same(session.run(None, {"x": x, "i": np.array(0)}), [chase(x, 0), np.array([0])])
    number, *details = session.run(["status"], {"x": x, "i": np.array(1)})[0]
    error, (message,), _ = json.loads(model.metadata_props[0].value)[number - 1]
    assert error == "IndexError" and message.format(*details).startswith("index 9 is out")


@pytest.mark.parametrize("dtype, rtol", [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_digits(dtype, rtol):
    digits = runpy.run_path(str(ROOT / "examples" / "digits.py"))
    model = {k: v.astype(dtype) for k, v in digits["initial"](anfir.random.key(0)).items()}
    images, labels = normal(5, 1, 8, 8).astype(dtype), np.array([3, 0, 9, 3, 7])
    assert_agrees(anfir.grad(digits["loss"]), model, images, labels, rtol=rtol)
