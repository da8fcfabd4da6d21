"""Creating, rearranging, joining and picking from arrays, against NumPy."""

import numpy as np
import pytest
from checks import always_refused, gradient_agrees, needs_python, normal, same_as_cpython
from exact import agrees

import anfir

CUBE = normal(3, 4, 5)
LAYOUTS = [CUBE, (CUBE.T * 3).astype(np.int8), CUBE.transpose(1, 0, 2).astype(np.float32)]


def axes(a):
    views = np.expand_dims(a, (0, -1)), a[:, :1].squeeze(1), np.squeeze(a[None]), a.swapaxes(0, 2)
    turned = (
        np.moveaxis(a, (0, 1), (2, 0)),
        a.mT,
        np.flip(a, 1),
        np.rot90(a),
        np.rot90(a, -1, (2, 0)),
    )
    a += 1
    return views, turned, np.atleast_3d(a[0, 0], 2.0), np.fliplr(a), np.ascontiguousarray(a)


def orders(a):
    made = np.ones((2, 3), order="F"), a.copy("F"), np.array(a, copy=True, order="C", ndmin=4)
    read = a.reshape(2, -1, order="F"), a.ravel("F"), a.flatten("F"), np.asfortranarray(a)
    a.astype(a.dtype, copy=False).put([1, -1, 7], [5, 6])
    return made, read


def joins(a):
    v = a[0, 0]
    flat = np.hstack([v, 1, v]), np.append(a, 2), np.hstack([v[:k] for k in range(len(v))])
    stacks = np.column_stack([v, a[0].T]), np.dstack([v, v]), np.hstack(a), np.hstack((a, a))
    return flat, stacks, np.block([[a[0]], [v]]), np.r_[0, v, 1:3], np.c_[v, v], np.r_[0:1:3j]


def splits(a):
    parts = np.array_split(a, 3, -1), np.split(a, [1, -1], 1), np.vsplit(a, len(a))
    a += 1
    return parts, np.split(a, np.arange(len(a)), 2), np.hsplit(a[0, 0], 1)


def copies(a):
    tiles = np.tile(a, 2), np.tile(a[0], (2, 1, 3)), np.tile(a, 1), np.tile(1.5, 2)
    return tiles, np.roll(a, 7), np.roll(a, (1, -9), (0, 2)), np.resize(a, (2, 40))


def edits(a):
    shorter = np.delete(a, -1, 1), np.delete(a, [0, 2], 2), np.delete(a, slice(1, None, 2), 0)
    return shorter, np.insert(a, 1, 7, 1), np.insert(a, [3, 0, 3], [1, 2, 3]), np.delete(a, 2)


def pads(a):
    m = a[0]
    constant = np.pad(a, 1), np.pad(m, ((0, 1), (2, 0)), constant_values=((1, 2), (3, 4)))
    mirrored = np.pad(m, (9, 2), "reflect"), np.pad(m, (1, 11), "symmetric")
    return constant, mirrored, np.pad(m, 2, "edge"), np.pad(m, (7, 12), "wrap")


def grids(a):
    n, v = len(a), a[0, 0]
    meshes = np.meshgrid(v, a[0, :, 0]), np.meshgrid(v, [1, 2], v, indexing="ij", sparse=True)
    ranges = np.mgrid[0:n, 1:2:0.3], np.ogrid[:n, -1:1:4j], np.mgrid[1:n], np.indices((n, 2))
    return meshes, ranges, a[np.ix_([0, 2], a[0, :, 0] > 0)], a[np.s_[1:, ::2]]


def triangles(a):
    m = a[0].copy()
    np.fill_diagonal(m, [1, 2])
    m[np.diag_indices(2)] += 1
    at = np.triu_indices_from(m, 1), np.tril_indices(len(a))
    return np.triu(a, 1), np.tril(a[0]), m.diagonal(1), np.trace(a > 0, -1), m, at


def picks(a):
    order = np.argsort(a, 1, kind="stable")[:, :2]
    taken = np.take(a, [[0, -1]], 1), a.take(7), a.take([-9, 99], mode="wrap")
    np.put_along_axis(a, order[:, :1], 0, 1)
    chosen = np.select([a > 1, a < 0], [a, 2], -1), np.extract(a > 0, a), a.compress([0, 1], 2)
    return taken, np.take_along_axis(a, order, 1), chosen


def positions(a):
    m = a > 0
    counts = np.count_nonzero(a), np.count_nonzero(m, 1)
    places = np.unravel_index(a.argmax(), a.shape), np.unravel_index([1, 7], a.shape)
    return m.nonzero(), np.where(a), np.argwhere(m), np.flatnonzero(m), counts, places


def queries(a):
    limit = np.finfo(a.dtype).tiny if np.issubdtype(a.dtype, np.floating) else np.iinfo(a.dtype).min
    kinds = np.isscalar(a), np.isscalar(a.sum()), np.iterable(a), np.can_cast(a.dtype, "f4")
    return limit, kinds, a.nbytes, a.tolist(), a.dtype == np.dtype("int8")


FUNCTIONS = [axes, orders, joins, splits, copies, edits, pads, grids, triangles, picks, positions]


@pytest.mark.parametrize("function", [*FUNCTIONS, queries])
def test_same_as_numpy(function, backend):
    for a in LAYOUTS if backend == "numpy" else LAYOUTS[:1]:  # the layouts matter before lowering
        agrees(function, backend, a)


FAILING = {
    "squeeze": lambda a, n: a.squeeze(n),
    "swapaxes": lambda a, n: np.swapaxes(a, 0, 9),
    "split": lambda a, n: np.split(a, n + 1),
    "tile": lambda a, n: np.tile(a, -n),
    "pad": lambda a, n: np.pad(a[:0], n, "edge"),
    "insert": lambda a, n: np.insert(a, 9 * n, 0, 0),
    "take": lambda a, n: a.take(99 * n),
    "broadcast": lambda a, n: np.broadcast_shapes(a.shape, n + 1),
}


@pytest.mark.parametrize("name", FAILING)
def test_errors_are_those_of_numpy(name, backend):
    agrees(FAILING[name], backend, CUBE, 1)


def test_gradients(backend):
    def f(a):
        top, bottom = np.vsplit(np.pad(np.tile(a, (2, 1)), 1, "reflect"), 2)
        x, y = np.meshgrid(np.append(a[0], [1.0, 2.0]), np.r_[a[:, 1], 0.5])
        mixed = np.roll(top, 1, 1) * np.flip(bottom) + np.triu(x * y)
        return np.sum(np.sin(np.delete(mixed, 1, 0))) + np.trace(a) * a.take(5)

    gradient_agrees(f, normal(3, 4), backend=backend)


NOT_NATIVE = {
    "mode": lambda a: np.pad(a, 1, "empty")[1:-1, 1:-1, 1:-1],
    "keyword": lambda a: np.pad(a, 1, "reflect", reflect_type="odd"),
    "directive": lambda a: np.r_["0,2", a, a],
}


@pytest.mark.parametrize("name", NOT_NATIVE)
def test_what_is_not_implemented_needs_python(name, backend):
    needs_python(NOT_NATIVE[name], CUBE, backend=backend)


def test_a_rank_that_depends_on_the_data_is_refused(backend):
    always_refused(lambda a: np.squeeze(a[a == a.max()]), CUBE, backend=backend)


def test_gradient_through_elements_of_a_broadcast(backend):
    def f(x):
        wide = np.broadcast_to(x, (3, 2))
        return sum(wide[i, 1] ** (i + 1) for i in range(len(wide))) + wide.ravel()[2]

    gradient = anfir.compile(anfir.grad(f), backend=backend)(np.array([5.0, 2.0]))
    assert gradient.tolist() == [1.0, 17.0]


def test_diagonals_of_views(backend):
    def diagonals(a):
        return np.diag(a[1:, 1:]), np.stack([a, a]).diagonal(0, 0, 2)

    same_as_cpython(diagonals, np.arange(12.0).reshape(3, 4), backend=backend)


def test_tiny_array_that_is_filled_out_of_order(backend):
    def shifted(a):
        return np.sum(np.sin(np.roll(a, (1, 2), (0, 1))) * a)

    gradient_agrees(shifted, np.arange(12.0).reshape(3, 4), backend=backend)


@pytest.mark.parametrize(
    "use", [lambda v: v + np.ones(3), lambda v: v.reshape(3, 1), lambda v: np.eye(3) @ v]
)
def test_extents_that_turn_out_to_clash_while_compiling(use, jit):
    def total(x, n):
        s = 0.0
        for _ in range(n):
            for i in range(2):
                s += use(x[: 3 + i]).sum()
        return s

    compiled = jit(total)
    assert compiled(np.ones(5), 0) == 0
    with pytest.raises(ValueError):
        compiled(np.ones(5), 1)


def test_choose():
    def f(index, a):
        return np.choose(index, (a, 2)), index.choose([1, a], mode="clip"), np.choose(1, [a[0], 5])

    for index in ([[1], [0]], [[2], [0]], [[0], [-1]], [[True], [False]]):
        agrees(f, "numpy", np.array(index), normal(3).astype(np.float32))
