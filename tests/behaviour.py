"""A comparison with CPython that also sees what is printed, and which objects are the same one."""

import contextlib
import enum
import io

import numpy as np

import anfir


def vector():
    return np.array([0.5, -1.5, 2.0, 0.25])


def described(value, seen):
    """Types, contents, and which mutable objects are the same one."""
    if isinstance(value, float | np.floating):
        return type(value), f"{value:.10g}"
    if isinstance(value, tuple):
        return type(value), [described(item, seen) for item in value]
    if isinstance(value, int | str | np.generic | enum.Enum | None):
        return type(value), value
    if isinstance(value, BaseException):
        return type(value)
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, [described(item, seen) for item in value.flat]
    if isinstance(value, list | set):
        return type(value), [described(item, seen) for item in value]
    parts = value if isinstance(value, dict) else vars(value)
    return type(value), [described(pair, seen) for pair in parts.items()]


def observed(function, args):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            result = function(*args)
        except anfir.CompileError:
            raise
        except Exception as error:
            result = error
    return described((result, args, output.getvalue()), {})


def behaves_alike(function, backend, make_args):
    compiled = anfir.compile(function, backend=backend)
    assert observed(compiled, make_args()) == observed(function, make_args())
