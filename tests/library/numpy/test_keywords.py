"""NumPy's keywords: `out`, `overwrite_input`, `copy`, `casting`, and those still refused."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, refusal_message
from exact import agrees

import anfir
from anfir import loading
from anfir.library.abstract.registry import DEFINITIONS, RULES
from anfir.library.numpy import outputs
from anfir.library.numpy.keywords import refused_keywords

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="functions in C have no signatures"
)

# This list may only shrink. `like` and the options of the ufuncs' machinery are left out.
STILL_REFUSED = """
accumulate.out argpartition.kind argpartition.order argsort.order array.ndmax
bitwise_count.casting bitwise_count.dtype bitwise_count.where corrcoef.dtype cov.dtype
divmod.casting divmod.dtype divmod.out divmod.where dtype.align dtype.copy fft2.out fftn.out
frexp.casting frexp.dtype frexp.out frexp.where gcd.casting gcd.dtype gcd.where geomspace.axis
geomspace.dtype hfft.out ifft2.out ifftn.out ihfft.out irfft2.out irfftn.out isin.kind lcm.casting
lcm.dtype lcm.where ldexp.casting ldexp.dtype ldexp.where matmul.casting matmul.dtype
matrix_rank.hermitian modf.casting modf.dtype modf.out modf.where multi_dot.arrays multi_dot.out
nanpercentile.weights nanquantile.weights nanstd.correction nanstd.dtype nanstd.mean nanstd.where
nanvar.correction nanvar.dtype nanvar.mean nanvar.where ndarray.buffer ndarray.offset
ndarray.strides nextafter.casting nextafter.dtype nextafter.where partition.kind partition.order
percentile.weights pinv.hermitian poly1d.variable
polyfit.full polyfit.rcond polyint.k quantile.weights
reduceat.dtype reduceat.out rfft2.out rfftn.out sliding_window_view.writeable sort.order
spacing.casting spacing.dtype spacing.where std.correction std.mean svd.hermitian unique.sorted
unravel_index.order var.correction var.mean vecdot.casting vecdot.dtype vectorize.cache
vectorize.doc vectorize.excluded vectorize.signature
"""
SQUARE = normal(3, 3)
GAPS = np.where(np.eye(3), np.nan, SQUARE)


@pytest.mark.skipif(not np.__version__.startswith("2.4."), reason="each release has its own")
def test_the_keywords_that_are_still_refused():
    loading.load_rules()
    found = set()
    for function in [*RULES, *DEFINITIONS]:
        left_out = {"like"}
        if isinstance(function, np.ufunc):
            left_out = {"order", "signature", "axes", "axis", "keepdims"}
        names = set(refused_keywords(function)) - left_out
        found |= {f"{function.__name__}.{name}" for name in names}
    assert found == set(STILL_REFUSED.split())


def operands(function, a):
    name = function.__name__
    special = {
        "einsum": ("ij,jk", a, a),
        "concatenate": ([a, a],),
        "stack": ([a, a],),
        "take": (a, [2, 0], 1),
        "choose": ([0, 1, 1], [a, a.T]),
        "compress": ([True, False, True], a, 0),
        "trace": (a[:, :, None] * a[0],),
        "ldexp": (a, 2),
        **dict.fromkeys(["dot", "matmul", "vecdot", "outer", "nextafter"], (a, a.T)),
        **dict.fromkeys(["gcd", "lcm"], ((9 * a).astype(int), 6)),
        "bitwise_count": ((9 * a).astype(int),),
    }
    if name.endswith("ile"):
        return a, 0.3, 1
    takes_one = name.endswith(("fft", "inf", "fix", "spacing"))
    return special.get(name, (a,) if takes_one else (a, 1))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("function", sorted(outputs.FUNCTIONS, key=repr), ids=lambda f: f.__name__)
def test_the_result_is_out(function):
    def f(out, *args):
        return function(*args, out=out)

    args = operands(function, SQUARE)
    wanted = function(*args)
    out = np.ones(wanted.shape, wanted.dtype)
    assert anfir.compile(f, backend="numpy")(out, *args) is out
    np.testing.assert_allclose(out, wanted, 1e-12, 1e-14)


def viewed(array, a):
    """Shows by a write whether the two share memory."""
    array[...] = 7
    return array.copy("K"), a


CALLS = {
    "out by position": lambda a: (a.sum(0, None, a[0], False) + 0, a.dot(a, a) + 0),
    "out overlaps": lambda a: (np.matmul(a, a, out=a) + 0, np.cumsum(a, 0, out=a[::-1]) + 0),
    "out is wider": lambda a: np.sum((90 * a).astype(np.int8), 0, out=np.ones(3)),
    "out is narrower": lambda a: np.stack([a[0], a[1]], out=np.ones((2, 3), np.float32)),
    "out has no axis": lambda a: np.max(a, out=np.ones(())),
    "out in a tuple": lambda a: np.add(a, 1, out=(a,)) + np.matmul(a, a, out=(a * 0,)),
    "out has the wrong shape": lambda a: np.sum(a, 0, out=np.ones(4)),
    "out has the wrong order": lambda a: np.dot(a, a, out=np.ones((3, 3)).T),
    "out has the wrong dtype": lambda a: np.dot(a, a, out=np.ones((3, 3), np.float32)),
    "methods of ufuncs": lambda a: (
        np.add.reduce(a, out=a[0]) + np.subtract.outer(a[0], a[1], out=a),
        np.add.accumulate(a > 0, dtype=float),
    ),
    "defaults": lambda a: (
        np.sum(a, 0, None, None, True),
        np.sort(a, order=None),
        np.zeros(2, like=None, device="cpu"),
        np.exp(a, order="K", subok=False),
    ),
    "reshape copies": lambda a: viewed(a.reshape(9, 1, order="F", copy=True), a),
    "reshape views": lambda a: viewed(np.reshape(a, -1, copy=False), a),
    "reshape cannot view": lambda a: a.T.reshape(-1, copy=False),
    "asarray copies": lambda a: viewed(np.asarray(a.T, copy=True), a),
    "asarray views": lambda a: viewed(np.asarray(a.T, order="F", copy=False), a),
    "asarray cannot view": lambda a: np.asarray(a.T, order="C", copy=False),
    "a list has no view": lambda a: np.array([a], copy=False),
    "casting": lambda a: (
        np.multiply(a, 9.5, out=np.ones((3, 3), int), casting="unsafe"),
        np.hstack([a, a], dtype=int, casting="unsafe"),
        np.vstack([a, a], dtype=np.float32),
        a.astype(np.float32, casting="same_kind"),
        np.copyto(a, a > 0, "safe"),
    ),
    "an unsafe astype": lambda a: a.astype(int, casting="safe"),
    "an unsafe ufunc": lambda a: np.add(a, a > 0, casting="no"),
    "where": lambda a: (np.var(a, 0, where=a < 0.5), a.std(ddof=1, where=a > 0)),
    "the order of a mask": lambda a: np.sum((a[:, :, None] * a).T, 1, where=a[:, :, None] > a),
    "gaps": lambda a: (
        np.nansum(a + GAPS, 0, np.float32, initial=2, where=~(a > 0.5)),
        np.nanmean(a + GAPS, 1, float, where=a < 0.5),
        np.nanprod(a + GAPS, initial=2, where=a > 0),
    ),
    "extremes with gaps": lambda a: (
        np.nanmax(a + GAPS, 0, initial=-9, where=a < 0.5),
        np.nanmin(a + GAPS, initial=0.1),
    ),
    "tolerances": lambda a: (np.linalg.matrix_rank(a, rtol=0.5), np.linalg.pinv(a, rtol=0.5)),
    "modes": lambda a: (a.put([-1, 11], a[1] * 2, "clip"), np.put(a, [-2, 13], 5, mode="wrap")),
    "logspace": lambda a: np.logspace(a[0], a[1], 4, axis=1),
    "covariance": lambda a: (
        np.polyfit(a.ravel(), a.T.ravel(), 2, cov=True),
        np.polyfit(a[0], a, 1, w=a[1], cov=True),
        np.polyfit(a[0], a, 1, cov="unscaled"),
        np.polyfit(a[0], a[1], 2, cov="unscaled"),
    ),
    "too few points for a covariance": lambda a: np.polyfit(a[0], a[1], 2, cov=True),
    "dtype and order": lambda a: (a.trace(dtype=np.float32), np.eye(2, 3, order="F")),
    "ndarray": lambda a: viewed(np.ndarray((2, 3), dtype=np.int32, order="F"), a),
}


@pytest.mark.parametrize("name", CALLS)
def test_keywords_have_numpys_meaning(name, backend):
    agrees(CALLS[name], backend, SQUARE, rtol=1e-12)


def test_an_overwritten_input_is_left_as_numpy_leaves_it(backend):
    def f(a, b, c):
        return (
            np.median(a, overwrite_input=True),
            np.percentile(b, [10, 70], 0, overwrite_input=True),
            np.nanmedian(c, 1, None, True),
        )

    agrees(f, backend, *(np.round(normal(9, 30, seed=k), 1) for k in range(3)), rtol=1e-12)


def test_gradients_through_what_is_overwritten(backend):
    def f(a):
        work = np.require(np.zeros((3, 3)), requirements="C")
        np.dot(a, a, out=work)
        np.matmul(work.copy(), a, out=work)
        flat = np.array(work, subok=True).reshape(-1, copy=True)
        middle = np.median(flat, overwrite_input=True)
        middle += np.polyfit(a.ravel(), flat, 1, cov=True)[1].sum()
        return middle + flat @ np.arange(9.0) + np.var(a, where=SQUARE > 0)

    gradient_agrees(f, SQUARE, backend=backend)


def test_transforms_of_a_join_into_out(backend):
    def f(x):
        both = np.empty(6)
        np.concatenate([x, x * x], out=both)
        return np.einsum("i,i->i", both, both, out=np.empty(6)).sum()

    gradient_agrees(f, SQUARE[0], backend=backend)
    found = anfir.compile(anfir.vmap(f), backend=backend)(SQUARE)
    np.testing.assert_allclose(found, list(map(f, SQUARE)))


REFUSED = {
    "shares memory": lambda a: np.concatenate([a[1:], a[:1]], out=a),
    "shares memory with": lambda a: np.stack([row for row in a if row[0] < 9], out=a[::-1]),
    "`out` of float32": lambda a: np.sum(a, 0, out=np.ones(3, np.float32)),
    "another shape": lambda a: np.outer(a[0], a[1], out=np.ones((2, 3, 3))),
    "not C-contiguous": lambda a: np.median(a[:, 0], overwrite_input=True),
    "holds NaN": lambda a: np.nanmedian(a + GAPS, overwrite_input=True),
    "too many positional": lambda a: np.zeros(3, int).choose(a, a[0]),
    "`like`": lambda a: np.zeros(3, like=a),
    "`device`": lambda a: np.zeros(3, device="gpu"),
    "`buffer`": lambda a: np.ndarray(3, float, a),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_could_differ_is_refused(words):
    assert words in refusal_message(REFUSED[words], SQUARE.copy())
