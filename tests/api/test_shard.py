"""`shard` on threads, and on a local Dask cluster."""

import collections
import os
import signal

import numpy as np
import pytest
from checks import last_stage, normal
from numpy.testing import assert_allclose, assert_array_equal

import anfir
from anfir import ir

X, Y, W = normal(11, 3), normal(11, seed=1), normal(3, seed=2)
Data = collections.namedtuple("Data", "x y")


def close(got, want):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, rtol=1e-10, atol=1e-12)


def predict(w, x):
    return np.tanh(x @ w)


def loss(w, x, y):
    total = 0.0
    for error in predict(w, x) - y:
        total += error**2 if abs(error) < 1 else 2 * abs(error) - 1
    return total


def summed(f, parts=None):
    return anfir.shard(f, (None, 0, 0), "sum", parts)


def is_parallel(f, *args):
    return any(node.is_parallel for node in ir.statements(last_stage(f, *args)))


@pytest.mark.parametrize("parts", [1, 3, 50])
def test_parts_are_those_of_array_split(parts, jit):
    def f(x):
        return x[x > 0] - x.mean(), np.array([len(x)])

    each = [f(part) for part in np.array_split(Y, min(parts, len(Y)))]
    for got, want in zip(anfir.shard(jit(f), parts=parts)(Y), zip(*each), strict=True):
        close(got, np.concatenate(want))


def test_an_empty_axis_is_one_part(jit):
    f = anfir.shard(jit(lambda x: (2 * x, x.sum())), out_axes=(0, "sum"))
    doubled, total = f(np.zeros((0, 3)))
    assert (doubled.shape, total) == ((0, 3), 0)


def test_axes_trees_and_keywords(jit):
    def f(data, p, *, scale):
        return {"rows": data.x * data.y * scale, "sum": data.x.sum(1) * p["w"], "n": len(scale)}

    out_axes = {"rows": -1, "sum": "sum", "n": "sum"}
    got = anfir.shard(jit(f), ((1, 0), None), out_axes, 4)(Data(X.T, Y), {"w": W}, scale=Y)
    close(got["rows"], X.T * Y * Y)
    close(got["sum"], X.sum(0) * W)
    assert got["n"] == 11


def test_dtypes_are_kept(jit):
    f = anfir.shard(jit(lambda x: (x * 1j, x.sum(), x[0] > -9)), 0, (0, "sum", "sum"), 3)
    turned, total, count = f(Y.astype(np.float32))
    assert (turned.dtype, type(total), count) == (np.complex64, np.float32, 3)


def test_a_part_may_write_to_its_own_rows(jit):
    def f(x, out):
        out[:] = x.cumsum()

    out = np.zeros(6)
    assert anfir.shard(jit(f), parts=2)(np.ones(6), out) is None
    assert out.tolist() == [1, 2, 3, 1, 2, 3]


def test_a_write_to_what_parts_share_is_refused(jit):
    total, seen = np.zeros(1), []

    def to_an_argument(x, total):
        total += x.sum()

    for f in (to_an_argument, lambda x, _: to_an_argument(x, total), lambda x, _: seen.append(1)):
        with pytest.raises(anfir.CompileError, match=r"(?s)all parts share.*test_shard.py:\d+"):
            anfir.shard(jit(f), (0, None))(Y, total)
    with pytest.raises(anfir.CompileError, match="share memory"):
        anfir.shard(jit(lambda x, y: np.add(x, y[0], out=x)), (0, None))(*[Y.copy()] * 2)


def test_parts_are_parallel_unless_they_do_io(jit, capsys):
    def noisy(x):
        print(len(x))
        return x

    assert is_parallel(summed(loss), W, X, Y) and is_parallel(anfir.grad(summed(loss)), W, X, Y)
    assert not is_parallel(anfir.shard(noisy), Y)
    assert_array_equal(anfir.shard(jit(noisy), parts=3)(Y), Y)
    assert capsys.readouterr().out == "4\n4\n3\n"


def test_errors(jit):
    with pytest.raises(IndexError, match="index 7"):
        anfir.shard(jit(lambda k: W[k]), parts=4)(np.array([0, 7, 1, 9]))
    with pytest.raises(ValueError, match="11 and 3"):
        summed(jit(loss))(W, X, W)
    with pytest.raises(ValueError, match="differ in an extent"):
        anfir.shard(jit(lambda x: x), 0, "sum", 2)(Y)
    with pytest.raises(ValueError, match="sum"):
        anfir.shard(jit(lambda x: x.sum()))(Y)
    with pytest.raises(ValueError, match="at least 1"):
        anfir.shard(predict, parts=0)


NESTINGS = {
    "grad": lambda f: anfir.grad(f, 1),
    "hessian": anfir.hessian,
    "jvp": lambda f: lambda w, x, y: anfir.jvp(f, (w, x, y), (w, x, None))[1],
    "vmap": lambda f: lambda w, x, y: anfir.vmap(anfir.grad(f), (0, None, None))(x[:2], x, y),
}


@pytest.mark.parametrize("how", NESTINGS)
def test_transforms_of_a_sum(how, jit):
    close(jit(NESTINGS[how](summed(loss, 3)))(W, X, Y), NESTINGS[how](loss)(W, X, Y))


def test_derivatives_of_a_concatenation(jit):
    sharded = anfir.shard(jit(predict), (None, 0), parts=4)
    close(anfir.jacobian(sharded, 1)(W, X), anfir.jacobian(predict, 1)(W, X))
    close(anfir.vjp(sharded, W, X)[1](Y)[0], (Y * (1 - predict(W, X) ** 2)) @ X)


def test_shard_of_transforms(jit):
    want = anfir.grad(loss)(W, X, Y)
    close(summed(anfir.grad(jit(loss)), 2)(W, X, Y), want)
    close(anfir.grad(summed(summed(jit(loss), 2), 3))(W, X, Y), want)
    close(anfir.shard(anfir.vmap(jit(predict), (None, 0)), (None, 0))(W, X), predict(W, X))


# Dask


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("dask.distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        with distributed.Client(cluster) as client:
            yield client


@pytest.fixture
def chunked(client):
    import dask.array

    return lambda array, chunks=2: dask.array.from_array(array, chunks)


def compilations(client):
    def count():
        import anfir.api.dask_tasks

        return anfir.api.dask_tasks.compiled_part.cache_info().misses

    return client.run(count)


def test_each_worker_compiles_once_and_scipy_can_call_the_gradient(client, chunked):
    minimize = pytest.importorskip("scipy.optimize").minimize
    x, y = client.persist([chunked(X, (2, 3)), chunked(Y)])
    sharded, local = anfir.value_and_grad(summed(loss)), anfir.value_and_grad(loss)
    before = compilations(client)
    for got, want in zip(sharded(W, x, y), local(W, X, Y), strict=True):
        close(got, want)
    fits = [minimize(f, W, data, jac=True) for f, data in ((sharded, (x, y)), (local, (X, Y)))]
    assert_allclose(fits[0].x, fits[1].x, rtol=1e-5)
    assert [count - before[worker] for worker, count in compilations(client).items()] == [1, 1]


def test_chunks_of_any_layout_beside_numpy_arrays(chunked, jit):
    f = anfir.shard(jit(lambda x, y, z: x * y + z), (1, 0, 0), 1)
    got = f(chunked(X.T, (2, 4)), chunked(Y, 3), Y)
    assert type(got) is np.ndarray
    close(got, X.T * Y + Y)


def test_higher_derivatives_inside_compiled_code(chunked):
    def mean_loss(w, x, y):
        return summed(loss)(w, x, y) / len(y) + w @ w

    got = anfir.hessian(mean_loss)(W, chunked(X, 6), chunked(Y, 6))
    close(got, anfir.hessian(loss)(W, X, Y) / 11 + 2 * np.eye(3))


def test_parts_that_call_python_under_a_checkpoint_and_a_pullback(chunked):
    def f(w, x):
        return np.sum(anfir.callback(np.cos, x, like=x) @ w)

    total, want = anfir.shard(f, (None, 0), "sum"), np.cos(X).sum(0)
    close(anfir.grad(anfir.checkpoint(total))(W, chunked(X)), want)
    close(anfir.vjp(total, W, chunked(X))[1](1.0)[0], want)


def test_workers_need_no_source(chunked, load):
    model = load("""
        import numpy as np
        SCALE = np.array([1.0, 2.0, 3.0])

        def energy(w, x):
            if x.max() > 100:
                raise OverflowError("too large")
            return np.sum(np.sin(x * w) * SCALE)
    """)
    gradient = anfir.grad(anfir.shard(model.energy, (None, 0), "sum"))
    close(gradient(W, chunked(X)), (np.cos(X * W) * X).sum(0) * model.SCALE)
    os.remove(model.__file__)
    with pytest.raises(OverflowError, match="too large"):
        gradient(W, chunked(X + 200))


def test_refusals_on_dask(chunked):
    def doubling(x):
        x *= 2

    with pytest.raises(anfir.CompileError, match="Dask array"):
        anfir.shard(doubling)(chunked(Y))
    with pytest.raises(anfir.CompileError, match="in_axes"):
        anfir.shard(predict, (None, 0))(chunked(W), chunked(X))
    with pytest.raises(anfir.CompileError, match="by which there is no gradient"):
        anfir.grad(summed(loss), 1)(W, chunked(X), Y)
    with pytest.raises(anfir.CompileError, match=r"shard\(vmap"):
        anfir.vmap(doubling)(chunked(X))
    with pytest.raises(ValueError, match="different lengths"):
        summed(loss)(W, chunked(X), chunked(W))


def test_random_numbers_on_dask_come_from_keys(chunked):
    for draw in (np.random.default_rng(0).normal, np.random.normal):
        with pytest.raises(TypeError, match="copy of one random generator"):
            anfir.shard(lambda x: x + draw(size=len(x)))(chunked(Y))
    keys = anfir.random.split(anfir.random.key(0), 11)
    noisy = anfir.vmap(lambda x, key: x + anfir.random.normal(key))
    close(anfir.shard(noisy)(chunked(Y), keys), noisy(Y, keys))


def test_gradient_survives_the_death_of_a_worker(client, chunked, tmp_path):
    """The worker that first meets the last chunk is killed, with what it has computed."""
    victim, workers = tmp_path / "victim", set(client.run(os.getpid).values())

    def fatal(block, block_id=None):
        if block_id == (5,) and os.getpid() in workers and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    y = chunked(Y).map_blocks(fatal, meta=Y[:0])
    _, got = anfir.value_and_grad(summed(loss))(W, chunked(X), y)
    close(got, anfir.grad(loss)(W, X, Y))
    assert int(victim.read_text()) in workers
