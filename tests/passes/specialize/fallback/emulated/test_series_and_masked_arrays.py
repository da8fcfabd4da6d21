"""Under a derivative, Series and masked arrays keep their library's values and have gradients."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_same, gradient_agrees, run_python
from scipy import special, stats

import anfir

pytestmark = pytest.mark.filterwarnings("ignore::anfir.FallbackWarning", "ignore::RuntimeWarning")
TABLE = pd.DataFrame(
    {"t": [0.1, 0.2, 0.4, 0.8, 0.9], "y": [1.0, np.nan, 0.6, -0.3, 0.2], "n": [1, 0, 2, 1, 0]},
    index=[3, 1, 4, 0, 7],
)
T, Y, N = TABLE["t"], TABLE["y"], TABLE["n"]
OTHER = pd.Series([1.0, 2.0, 3.0], index=[4, 9, 3], name="t")
REPEATED, NULLABLE = pd.Series([1.0, 2.0], index=[4, 4]), T.astype("Float64")
V = np.array([1.0, 2.0, 0.0, -1.0, 3.0])
M = np.ma.array([0.5, -2.0, 0.0, 3.0, 0.25], mask=[0, 0, 0, 1, 0])
INTS = np.ma.array([1, 2, 3, 4, 5], mask=[1, 0, 0, 0, 0], fill_value=7)
UNMASKED = np.ma.array([0.5, 0.7, 0.1, 0.3, 2.0])
GRID = np.ma.array(np.arange(1.0, 7).reshape(2, 3) ** 1.5, mask=[[0, 1, 0], [0, 1, 1]])
RECORDS = np.array([(1.0, 2, 3), (2.0, 3, 4)], dtype=[("t", "f8"), ("y", "f4"), ("n", "i4")])


def assert_like(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_like(*pair)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_index_type=True, rtol=1e-6)
    elif isinstance(expected, np.ma.MaskedArray) and expected is not np.ma.masked:
        assert_same((found.data, found.mask), (expected.data, expected.mask))
        assert found.fill_value == expected.fill_value
    elif expected is not np.ma.masked:
        assert_same(found, expected)


def total(results):
    """One float that depends on every number that counts."""
    found = 0.0
    for result in results:
        numbers = np.asarray(result.filled(0) if isinstance(result, np.ma.MaskedArray) else result)
        found += np.sum(np.sin(np.where(np.isfinite(numbers), numbers, 0.0)))
    return found


def values_and_slope_agree(fn, backend):
    def with_results(a):
        results = fn(a)
        return total(results), results

    slope, results = anfir.compile(anfir.grad(with_results, has_aux=True), backend=backend)(0.7)
    assert_like(results, fn(0.7))
    assert slope == pytest.approx((total(fn(0.7 + 1e-6)) - total(fn(0.7 - 1e-6))) / 2e-6, rel=1e-6)


def values_agree(fn, backend="numpy"):
    compiled = anfir.compile(anfir.grad(lambda a: (a, fn(a)), has_aux=True), backend=backend)
    for _ in range(2):
        assert_like(compiled(0.7)[1], fn(0.7))


def least_squares(a):
    return (((TABLE["y"] - a * np.exp(-a * TABLE["t"])) ** 2).mean(),)


def series_arithmetic(a):
    r = a * Y
    return V * a - r, r / (a * V), np.power(-r, 2) % 0.3, special.expit(r), Y.sub(r).abs()


def alignment(a):
    return a * T - OTHER, OTHER / (a * Y)


def series_reductions(a):
    r = a * Y
    spread = np.std(r), r.std(), r.var(ddof=2)
    return *spread, np.sum(r), r.sum(skipna=False), r.min(), np.max(r), r[r > 9].mean(), len(r)


def series_selection(a):
    r = a * Y
    return r[(r > 0.2) | ~(r < 0.5)], r.dropna(), r.iloc[2], r[4], r.iloc[1:], r.cumsum(), r.diff()


def series_conversion(a):
    r = (a * Y).fillna(a)
    arrays = r.values, r.to_numpy(), np.where(r > 0.2, r, 0), stats.norm.logpdf(r), (a * V)[N]
    return *arrays, r.dot(r), np.dot(r, V), sum(r), r.clip(0.2, 0.6), TABLE[["t"]] @ (a * V[:1])


def series_in_place(a):
    r = a * Y
    same, before = r, r.values
    for _ in range(int(5 * a)):
        r *= a
    return same, before


def recurrence(a):
    level, reading = T, M
    for _ in range(int(5 * a)):
        level, reading = level * a + 1, reading * a
    return level.sum(), reading.mean()


def masked_operators(a):
    r = a * M
    return a - r, a / r, r**0.5, a * V + r, r % 0.3, a * UNMASKED / V


def masked_ufuncs(a):
    r = a * M
    return np.log(r), np.arcsin(r), np.exp(-r), np.divide(a, r), np.ma.log(r), np.ma.exp(r)


def masked_reductions(a):
    r = a * M
    return r.sum(), np.mean(r), np.std(r), r.var(ddof=1), np.min(r), np.ma.max(r), r.cumsum()


def masked_axes(a):
    r = a * GRID
    return r.mean(axis=0), r.std(axis=1, ddof=1), r.min(0), r.dot(V[:3]), r.compressed()


def masked_conversion(a):
    r = a * INTS
    ignoring = np.asarray(r), np.where(r > 2, r, 0), np.dot(r, V)
    return *ignoring, r.filled(), r.filled(a), r[r > 2], r[1:] - r[:-1], r[1]


def masked_from_arrays(a):
    x = a * V
    made = np.ma.masked_invalid(1 / x), np.ma.masked_where(V > 1, x), np.ma.array(x, mask=V < 0)
    return *made, np.ma.where(V > 0, x, made[0])


def masked_in_place(a):
    r = a * UNMASKED
    same = r
    r += a * M
    r *= r
    return (same,)


def record_fields(a):
    return (RECORDS["y"] - a * RECORDS["t"]) ** 2 * RECORDS["n"], a * RECORDS[0]["t"]


@pytest.mark.parametrize(
    "fn",
    [
        *(least_squares, series_arithmetic, alignment, series_reductions, series_selection),
        *(series_conversion, series_in_place, masked_operators, masked_ufuncs, masked_reductions),
        recurrence,
        *(masked_axes, masked_conversion, masked_from_arrays, masked_in_place, record_fields),
    ],
)
def test_values_and_slopes(fn, backend):
    values_and_slope_agree(fn, backend)


def test_pandas_keeps_float32_and_a_masked_array_widens_it():
    single, masked = T.astype(np.float32), M.astype(np.float32)
    values_agree(lambda a: (np.float64(a) * single, (a * single).std(), a * masked))


def doubtful_operands(a):
    return a * T + REPEATED, a * NULLABLE, (a * Y).rolling(2).mean(), (a * M)[3:4].sum()


def series_changed_by_python(a):
    r, s = a * Y, a * T
    r.iloc[0] = 5.0
    s.name = "renamed"
    return r, s


def masked_view_changed_by_python(a):
    r = a * M
    r[1:][0] = 3.0
    return (r,)


@pytest.mark.parametrize(
    "fn", [doubtful_operands, series_changed_by_python, masked_view_changed_by_python]
)
def test_what_is_not_modelled_keeps_its_value_and_loses_only_its_gradient(fn):
    values_agree(fn)
    with pytest.raises(anfir.CompileError, match="gradient would have to pass through"):
        anfir.compile(anfir.grad(lambda a: fn(a)[0].sum()), backend="numpy")(0.7)


@pytest.mark.parametrize(
    ("fn", "error"),
    [
        (lambda a: (a * T)[99], KeyError),
        (lambda a: (a * T < OTHER).sum() * a, ValueError),
        (lambda a: (a * T + V[:3]).sum(), ValueError),
    ],
)
def test_errors_are_the_librarys(fn, error):
    with pytest.raises(error):
        fn(0.7)
    with pytest.raises(error):
        anfir.compile(anfir.grad(lambda a: (a, fn(a)), has_aux=True), backend="numpy")(0.7)


def test_looking_at_labels_masks_or_a_copy_costs_no_gradient(capsys):
    def fn(x):
        r = x[0] * Y
        print(r)
        kept = r[r > 0.3] * r.index[0] * (r.median() > 0)
        return kept.sum() + (x[1] * TABLE["t"]).sum() + (x[2] * M).sum() / (x[2] * M).count()

    gradient_agrees(fn, np.array([0.7, 1.1, 0.4]), backend="numpy")
    assert str(0.7 * Y) in capsys.readouterr().out


def test_a_loop_that_may_leave_a_series_as_it_was():
    def fn(a, trips):
        level = T
        for _ in range(trips):
            level = level * a
        return level.sum()

    slope = anfir.compile(anfir.grad(fn), backend="numpy")
    for trips in (2, 0, 3):
        assert slope(0.5, trips) == pytest.approx(trips * 0.5 ** (trips - 1) * T.sum())


def test_other_data_in_a_later_call():
    slope = anfir.compile(anfir.grad(lambda a, x, y: (a * x * y).sum()), backend="numpy")
    for x, y in [(T, Y), (N, T), (T, OTHER), (T[:0], Y[:0])]:
        assert slope(0.7, x, y) == pytest.approx((x * y).sum())


def test_derivatives_of_a_result_that_is_a_series_or_is_masked():
    value, tangent = anfir.jvp(lambda a: a * a * T, (3.0,), (1.0,))
    assert_like(value, 9.0 * T)
    np.testing.assert_allclose(tangent, 6 * T)
    np.testing.assert_allclose(anfir.jacobian(lambda a: a * M)(3.0), M.filled(0))
    assert anfir.grad(lambda a: (a * M).dot(V))(3.0) == pytest.approx(M.filled(0) @ V)
    with pytest.raises(anfir.CompileError, match="Series that Python has made"):
        anfir.jacobian(lambda a: pd.Series(a * V))(3.0)


def test_stop_gradient():
    def fn(a):
        return (a * anfir.stop_gradient(a * T)).sum() + (a * anfir.stop_gradient(a * M)).sum()

    assert anfir.grad(fn)(2.0) == pytest.approx(2 * T.sum() + 2 * M.sum())


def test_an_array_takes_a_series_as_its_index(jit):
    assert_same(jit(lambda x: x[N])(V), V[N])


def test_pandas_is_not_imported(tmp_path):
    script = tmp_path / "masked.py"
    script.write_text(
        "import sys, anfir, numpy as np\n"
        "m = np.ma.array([1.0, 2.0], mask=[0, 1])\n"
        "slope = anfir.compile(anfir.grad(lambda a: (a * m).sum()), backend='numpy')\n"
        "print(slope(1.0), 'pandas' in sys.modules)\n"
    )
    assert run_python(script).split() == ["1.0", "False"]
