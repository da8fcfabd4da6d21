"""Arrays that are on the device already are used in place, and results stay there."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import normal
from device_arrays import DeviceArray, has_gpu

import anfir


def on_gpu(fn):
    return anfir.compile(fn, backend="cuda")


@dataclasses.dataclass
class Layer:
    weights: object


def test_nothing_moves(traffic):
    def f(layers, x):
        return {"out": [np.tanh(x @ layers[0].weights) + bias]}

    w, x, b = normal(30, 80), normal(30, 40).T, normal(400)[::5]
    bias, args = DeviceArray.of(b), ([Layer(DeviceArray.of(w))], DeviceArray.of(x))
    traffic.clear()
    (out,) = on_gpu(f)(*args)["out"]
    assert (traffic["up"], traffic["down"], traffic["live"]) == (0, 0, 1)
    np.testing.assert_allclose(out.get(), np.tanh(x @ w) + b)


def test_a_dropped_result_is_freed(device, traffic):
    x, double = DeviceArray.of(normal(500)), on_gpu(lambda x: x * 2)
    for _ in range(10):
        double(x)
    with device.in_use():
        assert traffic["live"] == 1


@pytest.mark.parametrize("count", [3, 500, 200_000])
def test_writes_from_kernels_and_from_the_host(count):
    def f(x, serially):
        x *= 2
        for i in range(len(x) if serially else 1):
            x[i] += i + 1
        return x, x[::-2], np.array([1.0, x[0]])

    for serially in False, True:
        given = DeviceArray.of(plain := normal(count))
        (same, view, small), (_, *wanted) = on_gpu(f)(given, serially), f(plain, serially)
        assert same is given and view.view.may_overlap(given.view)
        assert all(map(np.array_equal, (given.get(), view.get(), small.get()), (plain, *wanted)))


def test_gradients_with_host_arrays_beside():
    f, x, y = lambda x, y: np.sum(np.sin(x) * y), normal(300), normal(300, seed=1)
    value, gradients = anfir.value_and_grad(on_gpu(f), (0, 1))(DeviceArray.of(x), y)
    assert value == pytest.approx(f(x, y))
    np.testing.assert_allclose([g.get() for g in gradients], [np.cos(x) * y, np.sin(x)])


def test_a_callback_gets_the_elements_and_may_call_the_device():
    x, inner, seen = DeviceArray.of(np.ones(300)), on_gpu(lambda x: (x * 3).sum()), []

    def look(y):
        seen.append((inner(y), inner(x)))

    def f(x):
        anfir.callback(look, x + 1, like=None)
        return x * 5

    assert (on_gpu(f)(x).get() == 5).all() and seen == [(1800, 900)]


@pytest.mark.parametrize("count", [100, 200_000])
def test_a_callback_shares_a_device_array_with_the_call(count):
    x = DeviceArray.of(np.ones(count))

    @on_gpu
    def double(x):
        x *= 2

    def meddle():
        double(x)

    def f(x):
        for _ in range(3):
            x[5] += 1
            anfir.callback(meddle, like=None)

    on_gpu(f)(x)
    assert (x.get()[4], x.get()[5]) == (8, 22)


def test_arrays_with_no_axes_or_no_elements():
    one, none = DeviceArray.of(np.array(2.0)), DeviceArray.of(np.ones((0, 3)))
    total, product = on_gpu(lambda a, b: (a + b.sum(0), a * b))(one, none)
    assert (total.get().tolist(), product.get().shape) == ([2, 2, 2], (0, 3))


def test_an_array_that_its_library_will_not_share():
    class Guarded(DeviceArray):
        def __dlpack__(self, **_):
            raise BufferError("it requires a gradient")

    with pytest.raises(anfir.CompileError, match="this Guarded: it requires a gradient"):
        on_gpu(lambda x: x * 2)(Guarded.of(np.ones(3)))


def test_threads_keep_their_calls_apart():
    f = on_gpu(lambda x, k: (np.cos(x * 0) * k).sum())
    x = DeviceArray.of(normal(5000))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(f, [x] * 200, range(200))) == list(range(0, 200 * 5000, 5000))


def test_writes_that_cannot_be_made():
    def add(a, b):
        a += b

    x = DeviceArray.of(normal(300))
    with pytest.raises(anfir.CompileError, match="device arrays that share memory"):
        on_gpu(add)(x[1:], x[:-1])
    with pytest.raises(ValueError, match="read-only"):
        on_gpu(add)(DeviceArray.of(normal(300), writeable=False), x)
    on_gpu(add)(x[:150], x[150:])
    assert (x.get()[:150] == normal(2, 150).sum(0)).all()


def test_what_would_read_a_stand_in_is_refused():
    f, x = on_gpu(lambda x: x * 2), DeviceArray.of(normal(300))
    f(x)
    with pytest.raises(anfir.CompileError, match="debug_nans"), anfir.debug_nans():
        f(x)
    with pytest.raises(anfir.CompileError, match="vjp"):
        anfir.vjp(f, x)
    assert "on the GPU" in f.explain(x)


LIBRARIES = {  # how to get an array there, and back
    "cupy": (lambda cupy, x: cupy.asarray(x), lambda x: x.get()),
    "torch": (lambda torch, x: torch.tensor(x, device="cuda"), lambda x: x.cpu().numpy()),
    "jax.numpy": (lambda jnp, x: jnp.asarray(x), np.asarray),
}


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
@pytest.mark.parametrize("name", LIBRARIES)
def test_other_libraries(name, monkeypatch):
    def f(x):
        y = x * 2
        return y, y.T, y[::-1, 1:], y[3], x[:0] + 1, x > 0

    def double(x):
        x *= 2

    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library, (there, back), x = (
        pytest.importorskip(name),
        LIBRARIES[name],
        normal(50, 61).astype("f4"),
    )
    given = there(library, x)
    for ours, theirs in zip(on_gpu(f)(given), f(x), strict=True):
        assert type(ours) is type(given) and np.array_equal(back(ours), theirs)
    if name == "jax.numpy":
        with pytest.raises(ValueError, match="read-only"):
            on_gpu(double)(given)
    else:
        on_gpu(double)(given)
        assert np.array_equal(back(given), 2 * x)


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_work_on_the_callers_stream_is_awaited():
    torch, total = pytest.importorskip("torch"), on_gpu(lambda x: x.sum())
    with torch.cuda.stream(torch.cuda.Stream()):
        total(x := torch.zeros(1 << 24, device="cuda", dtype=torch.float64))
        for _ in range(500):
            x += 1
        assert total(x) == 500 << 24
