"""An extent of 1 has no say in a result's memory order, also when only the run shows it."""

import itertools

import numpy as np
import pytest
import scipy.signal
from checks import gradient_agrees, normal, same_as_cpython
from conformance.compare import assert_same
from scipy import special

import anfir
from anfir import ir
from anfir.ir.memory_order import code_of_array


def assert_same_layout(got, want):
    assert_same(got, want)
    long_axes = [axis for axis, size in enumerate(want.shape) if size > 1]
    assert [got.strides[axis] for axis in long_axes] == [want.strides[axis] for axis in long_axes]


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, j, k: a[:, :, :k] * a.T,
        lambda a, j, k: a[:j, 0, :k] * a.T[:, 1],
        lambda a, j, k: a.T[:j, 0] + a.T[:, 0, :k],
        lambda a, j, k: (a[:, :, :k] * a.T) - a.transpose(1, 2, 0)[:j],
        lambda a, j, k: np.where(a[:j] > 0, a.T[:, :k], a.transpose(1, 0, 2)),
        lambda a, j, k: np.clip(a.T, a[:j, 0, :k], 1.0),
        lambda a, j, k: np.concatenate([a.T[:j, 0], a.T[:k, 1]]),
        lambda a, j, k: np.concatenate([a.T, a[:, :, :k]], axis=2),
        lambda a, j, k: np.stack([a, a + 1, a - 1])[:j] @ np.stack([a, a, a], -1).T[:, :k],
        lambda a, j, k: a[:j, 0] * (1j * a.T[0]),
        lambda a, j, k: a[:j, 0] == (1j * a.T[0]),
    ],
)
def test_computed_extents(fn, jit):
    compiled, a = jit(fn), normal(3, 3, 3)
    for j, k in itertools.product([3, 1], repeat=2):
        assert_same_layout(compiled(a, j, k), fn(a, j, k))


def test_extents_of_arguments(jit):
    compiled = jit(lambda a, b: a * b)
    for rows in (2, 3, 4, 1, 5, 1):
        a, b = normal(rows, 3), np.asfortranarray(normal(max(rows, 7 * (rows == 1)), 3))
        assert_same_layout(compiled(a, b), a * b)
    assert compiled.compilations <= 4


def test_the_order_decides_whether_a_reshape_is_a_view(jit):
    def fn(a, k):
        product = a[:k] * a.T
        product.reshape(-1)[0] = 7.0
        return product[0, 0]

    assert [jit(fn)(np.ones((3, 3)), k) for k in (3, 1)] == [7.0, 1.0]


@pytest.mark.parametrize("k", [3, 1])
def test_gradient(backend, k):
    gradient_agrees(lambda a, k: np.sin(a[:k] * a.T).sum(), normal(3, 3), k, backend=backend)


def without_row(a, i):
    return np.concatenate([a[:i], a[i + 1 :]])


def smoothed(a, n):
    x, y = np.stack([a, a, a])[:n, :n, :n], np.stack([a, a, a]).T[:n, :n, :n]
    for _ in range(n):
        x = x * 0.5 + y * x
    return x


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, n: np.stack([without_row(a, i) for i in range(n)]),
        lambda a, n: anfir.vmap(lambda row: np.sum(row * row))(without_row(a, n)),
        lambda a, n: (without_row(a, n).flat[2], sum(without_row(a, n).flat)),
        lambda a, n: np.concatenate([without_row(a, n - k) for k in (0, 1, 2, 3, 0, 1, 2, 3)]),
        smoothed,
    ],
)
def test_open_orders_never_stand_in_the_way(fn, backend):
    same_as_cpython(fn, np.asfortranarray(normal(4, 4)), 3, backend=backend, rtol=1e-12)


@pytest.mark.parametrize("flag", [True, False])
def test_mapping_an_array_of_either_order(flag, jit):
    def fn(a, flag):
        return anfir.shard(anfir.vmap(lambda row: row @ row), parts=2)(a if flag else a.T)

    a = normal(4, 4)
    np.testing.assert_allclose(jit(fn)(a, flag), (a * a).sum(int(flag)))


@pytest.mark.parametrize("part", [":1", "-1:", "1:2", "i : i + 1", ":2"])
def test_a_slice_of_one_item_has_no_say(part, load):
    source = f"def f(a, b, i): return np.concatenate([a[:, 1:], b[:, {part}]], axis=1)"
    f = load(f"import numpy as np\n{source}").f
    compiled = anfir.compile(f, backend="numpy")
    for n in (3, 4, 5):  # the extents become run-time values
        arguments = np.ones((n, n)).T, np.ones((n, n)), n - 2
        assert compiled(*arguments).strides == f(*arguments).strides


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: np.round(a, 1),
        lambda a: np.round(a),
        lambda a: np.round(a * 1j + a, 1),
        lambda a: np.round((50 * a).astype(int)[::-1], -1),
        lambda a: a.imag,
        lambda a: a.copy("K"),
        pytest.param(lambda a: np.fft.irfft(np.fft.rfft(a, axis=0), axis=1), id="real_fft"),
    ],
)
def test_arrays_that_are_not_contiguous(fn, jit):
    compiled, a = jit(fn), normal(4, 3, 4)
    for given in (a.T, a.T[::-1], a.T[::2], a.transpose(1, 2, 0)):
        assert_same_layout(compiled(given), fn(given))


def test_a_rounded_array_is_reshaped_as_a_view_when_numpy_does_so(jit):
    def fn(a):
        rounded = np.round(a, 1)
        rounded.reshape(-1)[0] = 7.0
        return rounded[0, 0]

    a = np.ones((3, 3), order="F")
    assert [jit(fn)(x) for x in (a, a[::-1])] == [fn(a), fn(a[::-1])] == [1.0, 7.0]


def test_an_empty_argument_does_not_take_the_order_of_earlier_ones(jit):
    compiled, whole = jit(lambda a: a.sum(axis=-1)), np.ones((2, 3, 4), order="F")
    earlier = np.ones((3, 4, 5), order="F"), whole, np.ones((4, 5, 6), order="F")[::2]
    for a in (*earlier, np.ones((2, 3, 0), order="F"), whole[..., :0]):
        assert_same_layout(compiled(a), a.sum(axis=-1))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * 2,
        lambda x: np.sin(x)[:, ::-1] + 1,
        lambda x: x + np.ones(x.shape),
        lambda x: np.zeros_like(x),
        lambda x: x.astype(np.float32),
        lambda x: x.sum(1),
        lambda x: np.sort(x, 1),
        lambda x: x[:, [0, 0, 1]],
        lambda x: np.concatenate([x, x], 1),
        lambda x: np.round(x, 1),
        lambda x: np.kron(x[0], x[0]),
        lambda x: np.einsum("ijk,ijk->ik", x, x),
        lambda x: x.reshape(len(x), -1) * 2,
    ],
)
def test_an_order_that_a_branch_chooses(fn, jit):
    def chosen(a, k):
        row = np.broadcast_to(a[0], a.shape)
        return fn(a if k == 0 else a.T if k == 1 else a.transpose(1, 2, 0) if k == 2 else row)

    compiled, a = jit(chosen), normal(5, 5, 5)
    for k in range(4):
        got, want = compiled(a, k), chosen(a, k)
        np.testing.assert_allclose(got, want, 1e-6)
        assert got.strides == want.strides
    assert compiled.compilations == 1


@pytest.mark.parametrize("join", [np.concatenate, np.vstack, np.stack, np.column_stack, np.dstack])
def test_every_part_of_a_growing_list_has_a_say(join, jit):
    def fn(a, odd):
        return join([a if k == odd else a.T for k in range(len(a) + odd % 2)])

    compiled, a = jit(fn), normal(3, 3)
    for odd in (1, 4):
        assert_same_layout(compiled(a, odd), fn(a, odd))


def test_the_ends_of_a_growing_list_have_one_row(jit):
    def fn(a, counts):
        return np.concatenate([a[:count] for count in counts])

    compiled, a = jit(fn), normal(3, 3).T
    for counts in np.array([[1, 2, 1], [1, 1, 1]]):
        assert_same_layout(compiled(a, counts), fn(a, counts))


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: np.lib.stride_tricks.sliding_window_view(a[0, 0], 3)[:, ::2] * 2,
        lambda a: np.lib.stride_tricks.sliding_window_view(a[0, 0], 3).T * 2,
        lambda a: np.random.default_rng(0).random(out=a[0].copy("K")),
        lambda a: np.random.default_rng(0).permuted(a, axis=1),
        lambda a: anfir.callback(np.sin, a, like=a),
        lambda a: np.einsum("iji->ij", a) * 2,
        lambda a: np.median(a, 1),
        lambda a: np.nanmedian(np.concatenate([a] * 120, 1), 1),
        lambda a: np.subtract.reduce(a),
        lambda a: np.add.reduceat(a, [0, 1], 1),
    ],
    ids=range(10),
)
def test_windows_and_results_from_python(fn, jit):
    def chosen(a, flag):
        return fn(a.T if flag else a)

    compiled, a = jit(chosen), normal(5, 5, 5)
    for flag in (True, False):
        assert_same_layout(compiled(a, flag), chosen(a, flag))


@pytest.mark.usefixtures("fallback")
def test_the_result_of_a_function_without_a_rule(jit):
    test_windows_and_results_from_python(special.spence, jit)


@pytest.mark.usefixtures("fallback")
def test_no_gradient_through_a_matrix_from_python():
    with pytest.raises(anfir.CompileError, match="call of Python"):
        anfir.grad(lambda a: special.spence(a).sum())(normal(2, 2))


def test_a_copy_of_a_broadcast_array(jit):
    copy, row = jit(lambda a: np.array(a)), normal(4)
    for a in (normal(3, 4), np.broadcast_to(row, (3, 4)), np.broadcast_to(row[:3, None], (3, 4))):
        assert_same_layout(copy(a), np.array(a))
    inside = lambda row: np.broadcast_to(row, (3, 4)).astype(float)
    assert_same_layout(jit(inside)(row), inside(row))


def test_a_reduction_over_the_empty_axis_of_a_new_array(jit):
    def fn(n):
        return np.ones((2, 3, n), order="F").sum(-1)

    compiled = jit(fn)
    for n in (4, 0):
        assert_same_layout(compiled(n), fn(n))


def doubled(a):
    return a * 2.0


def named(a, b):
    kept = a.T * 2.0
    return kept + b


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b: a.T * 2.0 + b,
        lambda a, b: b + a.T * 2.0,
        lambda a, b: b - a.T * 2.0,
        lambda a, b: doubled(a.T) / b,
        lambda a, b: np.add(a.T * 2.0, b),
        lambda a, b: (a.T * 2.0) * b[:1],
        named,
    ],
)
def test_a_large_temporary_keeps_its_order(fn, jit):
    compiled = jit(fn)
    for n in (200, 20, 210, 30):  # the extents are constants at first
        a, b = normal(n, n), normal(n, n, seed=1)
        assert_same_layout(compiled(a, b), fn(a, b))


def test_a_write_through_the_ravel_of_a_reused_temporary(backend):
    def fn(a, b):
        c = a.T * 2.0 + b
        c.ravel()[:: len(c) + 1] = 0.0
        return np.trace(c)

    same_as_cpython(fn, np.ones((200, 200)), np.ones((200, 200)), backend=backend)


def test_a_fortran_argument_adds_little_to_the_graph():
    def loss(w, x, mask):
        h = np.tanh(x[mask] @ w) * x[mask]
        z = np.where(h > 0, h, 0.1 * h) + w[: len(h)]
        z = np.concatenate([z, w]) ** 2
        z = z / (1 + z.sum(0))
        return np.sum(z[: len(w)] * w)

    def sizes(w):
        stages = anfir.grad(loss).stages(w, normal(20, 20), np.arange(20) > 4)
        return np.array([len(list(ir.statements(stages[x]))) for x in ("specialize", "fuse")])

    assert (sizes(np.asfortranarray(normal(20, 20))) < 1.5 * sizes(normal(20, 20))).all()


def arrangements():
    a = normal(3, 4, 5)
    yield from (a, a.copy("F"), a.copy("F")[::-1], np.moveaxis(np.moveaxis(a, 0, 2).copy(), 2, 0))
    yield np.broadcast_to(a.copy("F")[:, :1], a.shape)


def assert_same_memory(got, want):
    """Everything that decides between a view and a copy, where the strides need not be equal."""
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-6, 1e-12)
        assert not theirs.size or code_of_array(ours) == code_of_array(theirs)


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, k: (np.fft.fft(a[:, :k], 4, 1), np.fft.rfftn(a[:k, :, ::2], (3, 3), (0, 1))),
        lambda a, k: (
            np.ones_like(a[:, :k], shape=(2, 3, 4)),
            np.ones_like(a[:k, 0], shape=(2, 3)),
        ),
        lambda a, k: (np.ones_like(a[:, 0, 0, None], shape=(2, 3)),),
    ],
    ids=["fft", "like", "new_axis"],
)
def test_an_axis_of_one_item_that_grows(fn, jit):
    compiled = jit(fn)
    for a, k in itertools.product(arrangements(), (1, 2)):
        assert_same_memory(compiled(a, k), fn(a, k))


def written_through_views(y):
    y.ravel()[0] = 7.0
    y.reshape(-1, y.shape[-1])[-1] = 8.0
    return y, y * 2


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: written_through_views(scipy.signal.lfilter([1.0, 2.0], [1.0], a)),
        lambda a: written_through_views(
            scipy.signal.filtfilt([1.0], [1.0, 0.5], a[0, 0], padlen=2)
        ),
        lambda a: written_through_views(anfir.callback(np.flipud, a * 2, like=a)),
        lambda a: written_through_views(anfir.callback(np.sin, a[:0], like=a).sum(0)),
        lambda a: (anfir.callback(np.flipud, a[:, :0], like=a).sum(1),),
        lambda a: (anfir.callback(np.sin, a, like=a), anfir.callback(np.copy, a, like=a)),
    ],
    ids=["gaps", "reversed", "callback", "empty", "empty_view", "argument"],
)
@pytest.mark.usefixtures("fallback")
def test_strides_pass_to_and_from_python(fn, jit):
    compiled = jit(fn)
    for a in arrangements():
        assert_same_memory(compiled(a), fn(a))


def test_a_callback_cannot_write_to_a_broadcast_array(jit):
    def fn(row):
        return anfir.callback(np.ndarray.fill, np.broadcast_to(row, (2, 3)), 0.0, like=None)

    with pytest.raises(ValueError, match="read-only"):
        jit(fn)(normal(3))


def read_in_order(a, k, order):
    x = a * 2 if k else a.T * 2
    x.ravel(order)[1] = 7.0
    x[::2].ravel(order)[2] = 8.0
    return x, a.ravel(order), a[:k].flatten(order), x[::-1].flatten(order)


@pytest.mark.parametrize("order", ["K", "A"])
def test_reading_in_the_order_of_memory(order, jit):
    compiled = jit(read_in_order)
    for a, k in itertools.product(arrangements(), range(3)):
        assert_same_memory(compiled(a, k, order), read_in_order(a, k, order))


@pytest.mark.parametrize("flag", [True, False])
def test_gradient_of_reading_in_the_order_of_memory(flag, backend):
    def fn(a, flag):
        x = a if flag else a.T
        return np.sum(np.arange(9) * (x.ravel("K") * x.reshape(-1, order="A") + x.flatten("K")))

    gradient_agrees(fn, normal(3, 3), flag, backend=backend)


def test_an_unknown_order_of_many_axes_is_refused(jit):
    compiled = jit(lambda a, flag: (a if flag else a.swapaxes(0, 1)).ravel("K"))
    a = np.moveaxis(normal(2, 2, 2, 2, 2), 0, 3)
    assert_same(compiled(a, False), a.ravel("K"))
    with pytest.raises(anfir.CompileError, match="order 'K'"):
        compiled(a, True)


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: (a.reshape(6, 10, order="A"), a.ravel(None)),
        lambda a: (np.array(a, order="A"), np.array(a, np.float32, order="A"), np.copy(a, None)),
        lambda a: (a.astype(np.float32, "C"), a.astype(float, "A", copy=False)),
        lambda a: (np.ones_like(a, order="A"), np.array(a, copy=None, order="f", ndmin=4)),
        lambda a: (np.require(a), np.require(a, float, "F"), np.require(a, None, ["W"])),
    ],
    ids=range(5),
)
def test_order_arguments(fn):
    compiled = anfir.compile(fn, backend="numpy")
    for a in arrangements():
        assert_same_memory(compiled(a), fn(a))


def test_an_order_that_numpy_rejects(jit):
    with pytest.raises(ValueError, match="order"):
        jit(lambda a: a.reshape(-1, order="K"))(normal(2, 3))


@pytest.mark.parametrize("grow", [lambda a: np.insert(a, 0, 1.0, 1), lambda a: np.pad(a, 1)])
def test_a_fortran_array_that_grows_along_an_axis_of_one_item(grow, jit):
    a = normal(3, 1, 5).copy("F")
    assert_same_layout(jit(grow)(a), grow(a))


def test_windows_as_an_argument(jit):
    def fn(a):
        return a * 2, a.T * 2, a.ravel("K")

    compiled, windows = jit(fn), np.lib.stride_tricks.sliding_window_view(normal(7), 4)
    plain = np.broadcast_to(normal(4, 8)[:, ::2], (4, 4))  # read-only, as the windows are
    for a in (plain, plain.T, plain, plain.T, windows, windows[::-1], windows[:, ::2].T):
        assert_same_memory(compiled(a), fn(a))


def test_a_broadcast_vector_as_an_argument(jit):
    def fn(v):
        return v.reshape(2, 2) * np.ones((2, 2), order="F")

    compiled = jit(fn)
    for v in (normal(8)[::2], normal(8)[::2], 1.0):
        given = np.broadcast_to(v, 4)
        assert_same_layout(compiled(given), fn(given))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, k: (np.linalg.norm(x, axis=1), np.std(x, 1), np.nansum(x, 1), x.sum(1)),
        lambda x, k: ((x * 2)[::-1].sum(1), (x.T * 2).T.sum(1), (x * x[:1].copy()).sum(1)),
        lambda x, k: ((x * 2 if k else x).sum(1), x[:, np.arange(x.shape[1])].sum(1)),
    ],
    ids=["temporaries", "views", "branch"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_new_empty_array_has_no_order_but_an_empty_view_has(fn, jit):
    def sliced(a, n, k):
        return fn(a[:, :n], k)

    compiled = jit(sliced)
    for a, n, k in itertools.product(list(arrangements())[1:3], (0, 2), (0, 1)):
        assert_same_memory(compiled(a, n, k), sliced(a, n, k))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.tile(x, (1, 2, 1)).sum(1),
        lambda x: np.tile(x.T, (1, 3, 1)).T.sum(1),
        lambda x: x.T.reshape((2, 0, 3), order="F").sum(1),
        lambda x: x.ravel().reshape(2, 0, 3).T.sum(1),
    ],
)
def test_an_empty_array_that_is_reshaped_has_an_order(fn, jit):
    for order in "CF":
        x = np.zeros((3, 3, 3), order=order)[:2, :0]
        assert_same_layout(jit(fn)(x), fn(x))


def test_lengthening_an_added_axis_of_an_array_with_gaps_is_refused(jit):
    def fn(x):
        return np.zeros_like(np.expand_dims(x, 1), shape=(4, 5, 3))

    x = normal(4, 6)
    assert_same_layout(jit(fn)(x), fn(x))
    with pytest.raises(anfir.CompileError, match="stride of an axis of length 1"):
        jit(fn)(x[:, ::2])
