"""A comparison with CPython that also sees types, memory order, signs of zero and errors."""

import copy
import functools
import warnings

import numpy as np

import anfir


def outcome(function, args):
    """The result or the type of the error, and the arguments afterwards."""
    args = [x if is_read_only(x) else copy.deepcopy(x) for x in args]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*args), args
    except (anfir.CompileError, anfir.InternalError):
        raise
    except Exception as error:
        return type(error), args


def is_read_only(x):
    return isinstance(x, np.ndarray) and not x.flags.writeable


def strides(array):
    return [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]


def assert_identical(found, wanted, rtol, where):
    assert type(found) is type(wanted), f"{where}: {found!r}, not {wanted!r}"
    if isinstance(wanted, tuple | list):
        for k, pair in enumerate(zip(found, wanted, strict=True)):
            assert_identical(*pair, rtol, f"{where}[{k}]")
        return
    if isinstance(wanted, np.ndarray):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), where
        assert not wanted.size or strides(found) == strides(wanted), where
    if np.asarray(wanted).dtype.kind != "f":
        np.testing.assert_equal(found, wanted, where)
    elif rtol:
        tolerance = max(rtol, 16 * np.finfo(np.asarray(wanted).dtype).eps)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=where)
    else:
        np.testing.assert_equal(found, wanted, where)
        signs = (np.signbit(x) & ~np.isnan(x) for x in (found, wanted))
        np.testing.assert_equal(*signs, where)


@functools.cache
def compiled(function, backend):
    return anfir.compile(function, backend=backend)


def agrees(function, backend, *args, rtol=0):
    found, wanted = outcome(compiled(function, backend), args), outcome(function, args)
    assert_identical(found, wanted, rtol, f"with {args}, outcome")
