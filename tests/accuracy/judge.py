"""Judge compiled numerical code against the original routine, with mpmath as the arbiter.

A `reference` is the same function written for mpmath. It gets the arguments with every float
as an `mpf` (`mpc` if complex) and every float array as an object array of them. It returns
numbers, object arrays, `mpmath.matrix`es or a tuple of these. `each` makes one from a function
of scalars.
"""

import itertools

import mpmath
import numpy as np
from exact import compiled, outcome

import anfir

DIGITS = 120
# Results that agree to this many ulps need no arbiter.
ULPS = 8
# Otherwise our error may be this multiple of the original's, plus ULPS.
SLACK = 4


def each(reference):
    """The reference for an element-wise function, from one for scalars. It is NaN at a pole."""

    def total(*args):
        try:
            return reference(*args)
        except (ArithmeticError, ValueError):
            return mpmath.nan

    return lambda *args: np.frompyfunc(total, len(args), 1)(*args)


def judge(function, args, reference=None, *, backend, normwise=False, ulps=ULPS, digits=DIGITS):
    """Assert that `function(*args)` is as good compiled as it is in CPython.

    Types, dtypes, shapes, exception types, infinities and NaN must be the same, and so must the
    signs of zeros unless `normwise`. Without a `reference`, finite values must agree to `ulps`.
    With `normwise`, errors are measured against the largest element of each result.
    """
    found, _ = outcome(compiled(function, backend), args)
    wanted, _ = outcome(function, args)
    assert type(found) is type(wanted), f"{found!r}, not {wanted!r}"
    if isinstance(wanted, type):
        assert found is wanted, f"{found}, not {wanted}"
        return
    for k, (ours, theirs) in enumerate(zip(_results(found), _results(wanted), strict=True)):
        assert type(ours) is type(theirs), f"result {k}: {ours!r}, not {theirs!r}"
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"result {k}: {ours!r}"
        if theirs.dtype.kind not in "fc":
            np.testing.assert_array_equal(ours, theirs, f"result {k}")
            continue
        _fail(_special_values_differ(ours, theirs, not normwise), args, ours, theirs)
        finite = np.isfinite(theirs)
        a, b = np.where(finite, ours, 0), np.where(finite, theirs, 0)
        with np.errstate(over="ignore"):
            apart = abs(a - b) > ulps * _ulp(b, normwise)
        if apart.any() and reference is not None:
            with mpmath.workdps(digits):
                truth = _as_array(_results(reference(*map(_exact, args)))[k]).reshape(b.shape)
                our_error, their_error = (_error(x, truth, finite) for x in (a, b))
            if normwise:
                their_error = their_error.max()
            apart &= ~(our_error <= SLACK * their_error + ulps * _ulp(b, normwise))
        _fail(apart, args, ours, theirs)


def judge_derivative(
    function,
    args,
    reference,
    *,
    backend,
    wrt=0,
    order=1,
    side=0,
    rtol=1e-11,
    elementwise=False,
    normwise=False,
    digits=DIGITS,
):
    """Assert that a derivative of the real `function` by argument `wrt` is mpmath's.

    `order` 1 checks the Jacobian, and 2 the Jacobian of that. For an `elementwise` function only
    the diagonal is computed, the first in both forward and reverse mode. `side` is 1 or -1, or
    an array of 1, 0 and -1, for a derivative from one side. Where the true value is not a
    finite float, ours must not be finite either.
    """

    def estimate(digits):
        with mpmath.workdps(digits):
            return _differences(reference, args, wrt, order, side, elementwise)

    truth = estimate(digits)
    assert not np.isnan(truth).any(), "the reference has no value here"
    for derivative in _derivatives(function, wrt, order, elementwise):
        ours = np.asarray(anfir.compile(derivative, backend=backend)(*args)).reshape(truth.shape)
        if np.any((ours == 0) & (truth != 0)):
            # Where the derivative is 0, the estimate is all error, and shrinks with more digits.
            truth = np.where(abs(estimate(digits + 30)) < abs(truth) / 100, 0, truth)
        finite = np.isfinite(truth)
        size = abs(np.where(finite, truth, 0))
        allowed = rtol * (size.max() if normwise else size) + np.finfo(ours.dtype).tiny
        with np.errstate(all="ignore"):
            wrong = np.where(finite, ~(abs(ours - truth) <= allowed), np.isfinite(ours))
        _fail(wrong, args, ours, truth)


def _derivatives(function, wrt, order, elementwise):
    def forward(*args):
        def of_one(x):
            return function(*args[:wrt], x, *args[wrt + 1 :])

        return anfir.jvp(of_one, (args[wrt],), (np.ones_like(args[wrt]),))[1]

    def reverse(inner):
        if not elementwise:
            return anfir.jacobian(inner, wrt)
        return anfir.grad(lambda *args: np.sum(inner(*args)), wrt)

    if order == 2:
        return [reverse(reverse(function))]
    return [reverse(function), forward] if elementwise else [reverse(function)]


def _differences(reference, args, wrt, order, side, elementwise):
    """Finite differences, with steps so small that only the working precision limits them."""
    exact = [_exact(x) for x in args]
    point = np.asarray(exact[wrt], object)
    relative_step = mpmath.mpf(10) ** -(mpmath.mp.dps // 6)
    steps = each(lambda x: relative_step * (abs(x) or 1))(point) * np.ones(point.shape, object)
    steps, side = np.asarray(steps, object), np.broadcast_to(side, point.shape).astype(object)

    def along(masks):
        total = 0
        for signs in itertools.product((1, -1), repeat=order):
            moved = point + sum(
                m * steps * (s + 2 * side) for m, s in zip(masks, signs, strict=True)
            )
            value = _as_array(reference(*exact[:wrt], moved, *exact[wrt + 1 :]))
            total = total + value * int(np.prod(signs))
        for mask in masks:
            total = total / (2 * (steps if elementwise else np.sum(mask * steps)))
        return np.asarray(each(lambda x: float(mpmath.re(x)))(total), float)

    if elementwise:
        return along([1] * order)
    units = np.eye(point.size, dtype=int).astype(object).reshape(point.size, *point.shape)
    columns = np.stack([along(masks) for masks in itertools.product(units, repeat=order)], -1)
    return columns.reshape(columns.shape[:-1] + point.shape * order)


def _results(value):
    return list(value) if isinstance(value, tuple | list) else [value]


def _exact(x):
    if isinstance(x, float | complex | np.inexact | np.ndarray):
        x = np.asarray(x)
        if x.dtype.kind in "fc":
            return each(mpmath.mpmathify)(x.astype(object))
        return x.astype(object)
    return x


def _as_array(value):
    return np.array(value.tolist() if isinstance(value, mpmath.matrix) else value, object)


def _error(values, truth, finite):
    distance = each(lambda x, true: float(abs(mpmath.mpmathify(x) - true)))
    return np.where(finite, np.asarray(distance(values.astype(object), truth), float), 0)


def _ulp(values, normwise):
    size = np.maximum(abs(values.real), abs(values.imag))
    limits = np.finfo(values.dtype)
    size = size.max(initial=0) if normwise else size
    return np.maximum(size * limits.eps, limits.smallest_subnormal)


def _special_values_differ(ours, theirs, signed_zeros):
    differ = np.zeros(theirs.shape, bool)
    for a, b in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
        differ |= (np.isnan(a) != np.isnan(b)) | ((np.isinf(a) | np.isinf(b)) & (a != b))
        if signed_zeros:
            differ |= (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b))
    return differ


def _fail(wrong, args, ours, wanted):
    lines = []
    for index in map(tuple, np.argwhere(wrong)[:8]):
        inputs = [np.asarray(x)[index].item() for x in args if np.shape(x) == wrong.shape]
        lines.append(f"{list(map(int, index))} at {inputs}: {ours[index]!r}, not {wanted[index]!r}")
    assert not lines, "\n".join([f"{np.count_nonzero(wrong)} of {wrong.size} are wrong:", *lines])
