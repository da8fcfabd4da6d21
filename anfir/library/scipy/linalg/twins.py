"""The parts from which a function gets SciPy's value and the derivatives of a twin.

See Note [Solvers]. Nothing here raises, so a twin that no derivative needs is removed.
"""

import sys
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.asking import rarely
from anfir.library.abstract.examples import example
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import FALSE, Known, Value, tuple_of
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import complex_from, intrinsic
from anfir.ops.factorisations import ROUTINES, decompose, factor
from anfir.ops.solving import linear_solve, solve_by
from anfir.ops.sylvester import sylvester


@intrinsic
def by_scipy(name: Value, *args: Value, **kwargs: Value) -> Value:
    """What SciPy's function gives, as an object from which `array_from` takes constants."""
    function = getattr(sys.modules["scipy.linalg"], str(known(name, "a name")))
    return python_call(function, args, kwargs, like=object(), acts=False)


def _part(found: Any, position: int | None) -> Any:
    return found if position is None else found[position]


def _is_complex(found: Any, position: int | None) -> bool:
    return np.iscomplexobj(_part(found, position))


@intrinsic
def array_from(found: Value, dtype: Value, ndim: Value, position: Value = Known(None)) -> Value:
    count: Any = known(ndim, "a number of axes")
    like = np.zeros((1,) * count, example(dtype))[()]
    return python_call(_part, [found, position], like=like, keeps_order=True, acts=False)


@intrinsic
def came_out_complex(found: Value, position: Value = Known(None)) -> Value:
    """Of a result that is usually real. Under `strict`, `array_from` refuses a complex one."""
    if current.stage.facts.profile.is_strict:
        return FALSE
    return call(rarely, python_call(_is_complex, [found, position], like=True, acts=False))


@definition()
def complex_dtype(dtype: Any) -> Any:
    return np.result_type(dtype, np.complex64)


@definition()
def twinned(value: Any, twin: Any) -> Any:
    """A new array like `value`, with the derivatives of `twin`."""
    result = np.empty_like(value)
    if value.dtype.kind == "c":
        real = differentiated_as(value.real, twin.real)
        result[...] = complex_from(real, differentiated_as(value.imag, twin.imag))
    else:
        result[...] = differentiated_as(value, twin.real)
    return result


@definition()
def constant(array: Any) -> Any:
    return stop_gradient(array).copy()


@intrinsic
def quietly(routine: Value, *operands: Value) -> Value:
    """As `by_routine`, but a failure gives NaNs."""
    name, (a, *more) = str(known(routine, "a routine")), map(arrays.contents, operands)
    packed, count = decompose(a, name, *more), len(ROUTINES[name].shapes)
    return tuple_of(arrays.result(factor(a, packed, name, k, *more)) for k in range(count))


@intrinsic
def solved(a: Value, b: Value, method: Value = Known(None)) -> Value:
    """For two matrices of one inexact dtype."""
    system, name = (arrays.contents(a), arrays.contents(b)), known(method, "a method")
    return arrays.result(linear_solve(*system) if name is None else solve_by(*system, name))


@intrinsic
def solved_sylvester(a: Value, b: Value, q: Value) -> Value:
    """The `x` with `a @ x + x @ b = q`, for matrices of one inexact dtype."""
    return arrays.result(sylvester(*map(arrays.contents, (a, b, q))))
