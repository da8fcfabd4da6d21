"""Complex numbers, against CPython and NumPy."""

import cmath
import dataclasses
import itertools
import math
import operator

import numpy as np
import pytest
import scipy.special
from checks import always_refused, gradient_agrees, needs_python, normal, same_as_cpython
from exact import outcome

import anfir
from anfir.ops.base import STANDS_FOR

EDGES = [0.0, -0.0, 1.0, -2.5, 1e-310, 710.0, 1.5e308, -1.5e308, math.inf, -math.inf, math.nan]
GRID = [complex(x, y) for x, y in itertools.product(EDGES, EDGES)]
FEW = [0j, 1 + 0j, -2 + 0j, 3 + 0j, 0.5 - 2j, -3j, 1e300 + 1e300j, 1e-300j, complex(math.inf, 1)]


def waves(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 9)


def assert_close(found, wanted, where, signs=True):
    """Part by part, so that an inf, a NaN or the sign of a zero cannot hide."""
    assert type(found) is type(wanted), f"{where}: {found!r}, not {wanted!r}"
    if isinstance(wanted, type):
        assert found is wanted, where
        return
    for part in (np.real, np.imag):
        a, b = np.asarray(part(found), float), np.asarray(part(wanted), float)
        np.testing.assert_allclose(a, b, 1e-12, 1e-320, err_msg=str(where))
        if signs and np.isfinite(wanted):
            assert np.signbit(a) == np.signbit(b), f"{where}: {found!r}, not {wanted!r}"


def agrees_on(function, jit, cases, signs=True):
    compiled = jit(lambda *args: function(*args))
    for args in cases:
        assert_close(outcome(compiled, args)[0], outcome(function, args)[0], args, signs)


@pytest.mark.parametrize(
    "function", [np.exp, np.log, np.sqrt, np.sin, np.cos, np.abs, np.angle, np.sign]
)
def test_numpy_functions_at_the_edges(function, jit):
    agrees_on(function, jit, [(np.complex128(z),) for z in GRID])


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "sin", "cos"])
def test_cmath_functions_at_the_edges(name, jit):
    agrees_on(getattr(cmath, name), jit, [(z,) for z in GRID if cmath.isfinite(z)])


@pytest.mark.parametrize("function", [abs, bool, cmath.phase, cmath.isfinite, operator.neg])
def test_python_queries_at_the_edges(function, jit):
    agrees_on(function, jit, [(z,) for z in GRID])


@pytest.mark.parametrize("kind", [complex, np.complex128])
def test_division_at_the_edges(kind, jit):
    agrees_on(operator.truediv, jit, [(kind(z), kind(w)) for z in FEW for w in GRID])


@pytest.mark.parametrize("kind", [complex, np.complex128])
def test_powers(kind, jit):
    bases, exponents = FEW[:6], [*FEW[:6], -100 + 0j, 0.5 + 0j]
    agrees_on(operator.pow, jit, [(kind(z), kind(w)) for z in bases for w in exponents], False)
    agrees_on(lambda z: z**-2, jit, [(kind(z),) for z in FEW])
    agrees_on(lambda z: z**3, jit, [(kind(z),) for z in FEW])


@pytest.mark.parametrize(
    "z", [1 - 2j, np.complex64(1 - 2j), waves(3).astype("F"), waves(3, 3).T], ids=range(4)
)
def test_promotion(z, backend):
    def mixed(z, others):
        return [(z + x, x * z, x / z, z == x) for x in others]

    others = True, 2, 0.5, 2j, np.float32(2), np.float64(2), np.complex64(3j), np.arange(1, 4)
    same_as_cpython(mixed, z, others, backend=backend)


def views(z):
    z[1:, ::2] += z[:-1, ::2]
    z.T[0] *= 2j
    z.real[1] = 5
    z.imag += 1
    z[0, 0], z[..., -1] = 3, [1j, 2, 3.5]
    z[z.real > 1] = -1j
    z[[0, 2], 1] /= 2
    return z[::-1], z[1, 2], z[None, :, 1], z[[2, 0]], z.real, z.imag, z.T, z[1, 1, ...], z[:0]


def shapes(z):
    facts = z.shape, z.dtype, z.ndim, z.size, len(z), isinstance(z, np.ndarray)
    return facts, z.reshape(-1, 2), z.ravel(), z.flatten(), z.copy(), np.array(z), z[0, 0].item()


def creation(z):
    made = np.zeros((2, 3), complex), np.ones(2, dtype=z.dtype), np.full(2, 1j), np.zeros_like(z)
    cast = z.astype(np.complex64), z.real.astype(complex), np.zeros_like(z, dtype=float)
    listed = np.array([[1, 2j], [z[0, 0], 0.5]]), np.array([w * 2 for w in z[0]]), np.array(2j)
    made += (np.eye(2, dtype=complex),)
    return made, cast, listed, np.complex64(z[0, 1]), np.complex128(2), np.array([1, 2], complex)


def sums(z):
    totals = z.sum(), np.sum(z, axis=0), z.mean(1, keepdims=True), sum(z[0]), np.cumsum(z)
    products = z @ z.conj().T, z.real @ z[0], np.dot(z[0], z[1]), np.outer(z[0], z[1])
    return totals, products, np.where(z.real > 0, z, 0), np.linalg.norm(z), z**0.5, 2**z, z**z


def walk(z):
    total, best = 0, None
    for row in z:
        for k, w in enumerate(row):
            total += w * k
            best = w if best is None or abs(w) > abs(best) else best
    return total, best


@pytest.mark.parametrize("function", [views, shapes, creation, sums, walk])
@pytest.mark.parametrize("z", [waves(3, 4), waves(4, 3).T.astype("F")], ids=["c128", "c64"])
def test_arrays(function, z, backend):
    same_as_cpython(function, z, backend=backend)


def test_an_argument_is_shared_and_not_copied(jit):
    def touch(z, w):
        z[0] = 7j
        return z, z.real, z[1:], w[0]

    base, compiled = waves(8), jit(touch)
    for z, w in [(base[::-2], waves(2)), (base, base), (base[1:5], base.imag)]:
        whole, real, rest, first = compiled(z, w)
        assert whole is z and z[0] == 7j and first == w[0]
        assert real.dtype == float and np.shares_memory(real, z) and np.shares_memory(rest, z)


def test_other_dtypes_and_read_only_arrays_are_guarded(jit):
    def double(z):
        z *= 2
        return z

    compiled = jit(double)
    for z in (np.ones(2, complex), np.ones(2, "F"), np.ones((2, 2)), np.ones((), complex)):
        assert compiled(z) is z and np.all(z == 2)
    with pytest.raises(ValueError, match="read-only"):
        compiled(np.broadcast_to(1j, 2))


@dataclasses.dataclass
class Phasor:
    value: complex

    def __mul__(self, other):
        return Phasor(self.value * other)


def test_containers_and_text(backend, capsys):
    def orbit(c, start, n):
        z, seen, named = 0, [], {"c": c}
        while len(seen) < n and abs(z) < 2:
            z = z * z + c
            seen.append(z)
        start.value += 1j
        named["last"] = seen[-1]
        print(z, np.array([c]), f"{c:.2f} {c!r}", "%s" % c)
        tests = isinstance(z, complex), z is None, c == "c", not c, c == 2**53 + 1
        return seen, named, start * c, tests, complex(c, c), complex("1+2j"), c.conjugate()

    same_as_cpython(orbit, 0.25 - 0.5j, Phasor(2j), 5, backend=backend)
    ours, theirs = capsys.readouterr().out.splitlines()
    assert ours == theirs


def test_cmath(backend):
    def polar(z):
        return cmath.rect(*cmath.polar(z)), cmath.log(z, 2), cmath.pi, cmath.infj, cmath.sqrt(-4)

    same_as_cpython(polar, -3 + 4j, backend=backend)


@pytest.mark.parametrize(
    "function",
    [
        lambda z, x: z < 1,
        lambda z, x: z // 2,
        lambda z, x: float(z),
        lambda z, x: len(z),
        lambda z, x: [1, 2][z],
        lambda z, x: operator.iadd(x, z),
        lambda z, x: operator.setitem(x * z, 0, x),
        lambda z, x: np.isposinf(x * z),
    ],
)
def test_type_errors(function, jit):
    for run in (function, jit(function)):
        with pytest.raises(TypeError):
            run(1j, np.ones(2))


@pytest.mark.parametrize(
    "function",
    [
        lambda z: (z < 1, z >= z[::-1], 1j < z[0].real, sorted(z), max(z), z.argmin()),
        lambda z: np.max(z if z[0] else 1.0),
        lambda z: np.array([w if w.real > 0 else 0.0 for w in z]),
        lambda z: operator.iadd([1.0], z),
        lambda z: (np.identity(2, complex), np.arange(3, dtype="F"), np.linspace(z[0], 1, 3)),
        lambda z: (np.geomspace(1j, z[0], 4), np.r_[z, 0 : 1 : np.complex64(3j)]),
        lambda z: np.interp(z.real, [0, 1], z[:2], left=1j, right=2),
        lambda z: np.histogram(z.real, 3, weights=z),
        lambda z: np.add.reduceat(z, [0, 18]),
        lambda z: scipy.special.logsumexp(9 * z.reshape(10, 2), 1),
        lambda z: np.vectorize(cmath.sqrt)(z),
        lambda z: {w.item(): k for k, w in enumerate(np.round(z))},
    ],
)
def test_same_as_numpy(function, backend):
    same_as_cpython(function, waves(20), backend=backend)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        lambda z: (np.nan_to_num(z), np.isclose(z, z), np.nanprod(z[:2]), np.nanvar(z[:3])),
        lambda z: (np.nanmax(z), np.nanmin(z[:1]), np.median(z), np.sort(z), np.unique(z)),
        lambda z: (np.vander(z, 2), np.gradient(z[1:])[:2], np.round(z, 1)),
        lambda z: (z < 2, z[0] < 2, z[1] >= z[0], np.complex64(z[0]) < np.float64(2)),
    ],
)
def test_one_part_is_not_finite(function, jit):
    z = np.array([complex(1, math.nan), 2 - 1j, 0.25j, complex(math.inf, 1)])
    for found, wanted in zip(jit(function)(z), function(z), strict=True):
        assert_close(found, wanted, "", signs=False)


def test_complex_keys_of_an_argument(jit):
    keys = jit(lambda table: [key * value for key, value in table.items()])
    assert keys({1j: 2}) == [2j] and keys({2j: 2}) == [4j]


@pytest.mark.parametrize(
    "function",
    [
        lambda z: np.poly(z[:3]),
        lambda z: int(z[0]),
        lambda z: complex(1, np.complex64(z[0])),
        lambda z: operator.setitem(np.arange(2), 0, z[0]),
        lambda z: z.astype(float),
        lambda z: float(z[0]),
        lambda z: math.sin(z[0]),
        lambda z: operator.setitem(z.real, 0, z[1]),
        lambda z: z == None,  # noqa: E711
        lambda z: np.zeros(2, np.clongdouble).dtype,
    ],
)
def test_what_needs_python(function, backend):
    needs_python(function, waves(20), backend=backend)


def test_cmath_of_an_infinity_is_refused(backend):
    always_refused(lambda z: cmath.exp(z[0] * math.inf), waves(20), backend=backend)


def spectrum(x, k):
    z = np.zeros(len(x), complex)
    for i in range(len(x)):
        z[i] = np.sum(x * np.exp(-1j * k * i * np.arange(len(x))))
    z[1:] *= z[:-1]
    return np.abs(z @ z) + np.angle(z[1])


def on_the_axes(x, k):
    z = np.array([x[0] * 1j + (k - 2), x[1] ** 2 + (k - 2) * 1j, 1 + (k - 2) * 1j])
    w = np.sqrt(z) + np.log(z) + np.exp(z) + np.sin(z) * np.cos(z) + 1 / z + z**k
    return w.real.sum() + 2 * w.imag.sum()


def in_python(x, k):
    z = complex(x[0], x[1])
    w = z**k + z ** (k / 3) + k**z + cmath.sqrt(z) / cmath.rect(k, x[2])
    return abs(w) + cmath.phase(w)


@pytest.mark.parametrize("function", [spectrum, on_the_axes, in_python])
def test_gradients(function, backend):
    gradient_agrees(function, normal(4), 2.0, backend=backend, wrt=(0, 1))


UFUNCS = [x for x in STANDS_FOR if isinstance(x, np.ufunc) and "D" * x.nin + "->D" in x.types]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_that_is_a_primitive(ufunc):
    count = ufunc.nin

    def score(x):
        z = ufunc(*(x[0] + 1j * x[1], x[2] - 1j * x[3])[:count])
        return np.sum(z.real + 2 * z.imag)

    same_as_cpython(score, normal(4, 9), backend="native")
    gradient_agrees(score, normal(4, 9), backend="numpy")


def recursive(z, depth):
    return z if depth == 0 else recursive(z * z[::-1], depth - 1) + z


def caught(z):
    try:
        z[0] *= z[1]
        z[len(z)] = 1
    except IndexError:
        z[1] = z[0]
    return z


def in_a_table(z):
    table = {}
    for k, w in enumerate(z):
        table[k] = w * table.get(k - 1, 1j)
    return np.array(list(table.values()))


@pytest.mark.parametrize(
    "function",
    [
        caught,
        in_a_table,
        lambda z: recursive(z, len(z) // 2),
        lambda z: anfir.vmap(lambda w: np.tanh(w) if w.real > 0 else w * w)(z),
        lambda z: anfir.checkpoint(lambda w: np.sort(w) * w)(z),
        lambda z: anfir.shard(lambda w: np.sum(w * w), out_axes="sum")(z),
        lambda z: anfir.shard(lambda w: np.sum(np.abs(w)), out_axes="sum")(z),
    ],
    ids=range(7),
)
def test_gradient_through_a_construct(function, backend):
    def score(x):
        z = function(x[0] + 1j * x[1])
        return np.sum(np.sin(z.real + 2 * z.imag))

    gradient_agrees(score, normal(2, 4), backend=backend)


def test_stop_gradient(jit):
    def score(x):
        return (anfir.stop_gradient(x * 1j) * x).imag

    assert jit(anfir.grad(score))(3.0) == 3.0


@pytest.mark.parametrize("shape", [(3,), (40, 5), (0,)])
def test_a_new_array_owns_its_data(shape):
    def twice(x):
        z = x * 1j
        return z, z

    x = np.ones(shape, np.float32)
    z, same = anfir.compile(twice)(x)
    assert z is same and z.flags.owndata and z.base is None
    del same
    np.testing.assert_array_equal(z, x * 1j, strict=True)
    z.resize(500, refcheck=False)
    assert z.sum() == x.size * 1j
