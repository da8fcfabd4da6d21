"""Eigenvalues and eigenvectors."""

from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Record, Value, tuple_of
from anfir.library.emit import arrays
from anfir.library.emit.slopes import nan_unless
from anfir.library.numpy.intrinsics import complex_from, intrinsic
from anfir.library.numpy.linear_algebra import by_routine, factors
from anfir.library.scipy.linalg.arguments import (
    SCALED,
    as_pencil,
    as_square,
    checked,
    common_dtype,
    dagger,
    hermitian,
    inexact,
    ordered_as,
    stands_in,
    under_derivatives,
)
from anfir.library.scipy.linalg.structured_systems import all_bands
from anfir.library.scipy.linalg.twins import (
    array_from,
    by_scipy,
    came_out_complex,
    complex_dtype,
    constant,
    quietly,
    solved,
    twinned,
)
from anfir.ops.selected_eigenpairs import Request

_SELECTIONS = {
    "a": "a",
    "all": "a",
    0: "a",
    "v": "v",
    "value": "v",
    1: "v",
    "i": "i",
    "index": "i",
    2: "i",
}
_DENSE_OPTIONS: dict[str, Any] = {
    "with_derivative": ["subset_by_index", "subset_by_value", "driver"]
}


@intrinsic
def _selected(request: Value, ends: Value, eigvals_only: Value, *matrices: Value) -> Value:
    """`request` has the fields of a `Request`."""
    fields: Any = known(request, "the options of an eigenproblem")
    asked = Request(*fields)
    asked = asked._replace(select=_SELECTIONS[asked.select], is_lower=bool(asked.is_lower))
    is_alone = known(eigvals_only, "`eigvals_only`")
    a, *metric = map(arrays.contents, matrices)
    routine = "scipy_eigvalsh_selected" if is_alone else "scipy_eigh_selected"
    assert isinstance(ends, Record)
    more = *metric, *map(arrays.contents, ends.items), ops.constant(tuple(asked))
    return tuple_of(
        map(arrays.result, factors(a, routine + "_pencil" if metric else routine, *more))
    )


@definition()
def _eigenpairs(request: Any, ends: Any, eigvals_only: bool, *matrices: Any) -> Any:
    low, high = (0, 0) if ends is None else ends
    results = _selected(request, (low, high), eigvals_only, *matrices)
    return results[0] if eigvals_only else (results[0], ordered_as(request[0], results[1], 1))


@definition()
def _dense_selection(
    a: Any,
    b: Any,
    lower: bool,
    eigvals_only: bool,
    check_finite: bool,
    by_index: Any,
    by_value: Any,
    driver: Any,
) -> Any:
    if by_index is not None and by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    select = "i" if by_index is not None else "a" if by_value is None else "v"
    request, ends = ("eigh", select, lower, driver), by_value if by_index is None else by_index
    if b is None:
        matrix = hermitian(inexact(as_square(a, check_finite)), lower)
        return _eigenpairs(request, ends, eigvals_only, matrix)
    matrix, metric = as_pencil(a, b, check_finite)
    return _eigenpairs(
        request, ends, eigvals_only, hermitian(matrix, lower), hermitian(metric, lower)
    )


@stands_in("f(definite, lower=False)", "f(square, definite)", **_DENSE_OPTIONS)
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    if subset_by_index is not None or subset_by_value is not None or driver is not None:
        return _dense_selection(
            a, b, lower, True, check_finite, subset_by_index, subset_by_value, driver
        )
    if b is None:
        matrix = inexact(as_square(a, check_finite))
        if lower:
            return by_routine("scipy_eigvalsh", matrix)[0]
        return by_routine("scipy_eigvalsh_upper", dagger(matrix))[0]
    matrix, metric = as_pencil(a, b, check_finite)
    if lower:
        return by_routine("scipy_eigvalsh_pencil", matrix, metric)[0]
    return by_routine("scipy_eigvalsh_pencil_upper", dagger(matrix), dagger(metric))[0]


@stands_in(
    "f(definite)[1] ** 2",
    "f(definite, eigvals_only=True)",
    "f(square, definite)[1] ** 2",
    **_DENSE_OPTIONS,
)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    if subset_by_index is not None or subset_by_value is not None or driver is not None:
        return _dense_selection(
            a, b, lower, eigvals_only, check_finite, subset_by_index, subset_by_value, driver
        )
    if eigvals_only:
        return eigvalsh(a, b, lower=lower, check_finite=check_finite)
    if b is None:
        matrix = inexact(as_square(a, check_finite))
        if lower:
            values, vectors = by_routine("scipy_eigh", matrix)
        else:
            values, vectors = by_routine("scipy_eigh_upper", dagger(matrix))
    else:
        matrix, metric = as_pencil(a, b, check_finite)
        if lower:
            values, vectors = by_routine("scipy_eigh_pencil", matrix, metric)
        else:
            values, vectors = by_routine("scipy_eigh_pencil_upper", dagger(matrix), dagger(metric))
    return values, ordered_as("eigh", vectors, 1)


_BANDED_OPTIONS: dict[str, Any] = {"select": [*_SELECTIONS], "overwrite_a_band": [False]}
_TRIDIAGONAL_OPTIONS: dict[str, Any] = {"select": [*_SELECTIONS], "vectors": ["d", "e"]}


@under_derivatives(f"f({SCALED}, select='i', select_range=(0, 0))[1] ** 2", **_BANDED_OPTIONS)
def eig_banded(
    a_band: Any,
    lower: bool = False,
    eigvals_only: bool = False,
    overwrite_a_band: bool = False,
    select: Any = "a",
    select_range: Any = None,
    *,
    check_finite: bool = True,
) -> Any:
    half = inexact(checked(a_band, check_finite))
    if half.ndim != 2:
        raise ValueError("expected a 2-D array")
    request = "eig_banded", select, lower, None, True
    return _eigenpairs(request, select_range, eigvals_only, all_bands(half, lower))


@under_derivatives(f"f({SCALED}, True)", **_BANDED_OPTIONS)
def eigvals_banded(
    a_band: Any,
    lower: bool = False,
    overwrite_a_band: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
) -> Any:
    return eig_banded(a_band, lower, True, False, select, select_range, check_finite=check_finite)


@under_derivatives("f(np.array([number.real, 2]), np.ones(1))[1] ** 2", **_TRIDIAGONAL_OPTIONS)
def eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
    *,
    lapack_driver: str = "auto",
) -> Any:
    main, beside = checked(d, check_finite), checked(e, check_finite)
    if main.dtype.kind == "c" or beside.dtype.kind == "c":
        raise TypeError("Only real arrays currently supported")
    if len(main) != len(beside) + 1:
        raise ValueError("d must have one more element than e")
    bands = np.zeros((3, len(main)), inexact(main, beside).dtype)
    bands[0, 1:], bands[1], bands[2, :-1] = beside, main, beside
    request = "eigh_tridiagonal", select, True, lapack_driver, True
    return _eigenpairs(request, select_range, eigvals_only, bands)


@under_derivatives("f(np.array([number.real, 2]), np.ones(1), 'i', (0, 0))", **_TRIDIAGONAL_OPTIONS)
def eigvalsh_tridiagonal(
    d: Any,
    e: Any,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
    *,
    lapack_driver: str = "auto",
) -> Any:
    return eigh_tridiagonal(
        d, e, True, select, select_range, check_finite, lapack_driver=lapack_driver
    )


@definition()
def _general_twins(a: Any, b: Any, values: Any) -> Any:
    """NumPy's eigenvalues and vectors, in the order of `values`."""
    dtype = common_dtype(a, 0.0 if b is None else b)
    matrix = np.asarray(a, dtype)
    if b is not None:
        matrix = solved(np.asarray(b, dtype), matrix)
    parts = quietly("eig_in_order", matrix, values)
    return complex_from(parts[0], parts[1]), complex_from(parts[2], parts[3])


@under_derivatives(f"f(np.tri(2), {SCALED})")
def eigvals(a: Any, b: Any = None, *, check_finite: bool = True) -> Any:
    found = by_scipy("eigvals", a, b, check_finite=check_finite)
    values = array_from(found, complex_dtype(common_dtype(a, 0.0 if b is None else b)), 1)
    return twinned(values, _general_twins(a, b, values)[0])


@definition()
def _with_vector_derivatives(vectors: Any, twins: Any, is_pencil: bool) -> Any:
    """LAPACK fixes the phase of a complex vector as NumPy does, except in a pencil."""
    phases = constant(np.sum(np.conj(twins) * vectors, axis=0))
    is_alike = np.abs(np.abs(phases.real) - 1) < np.sqrt(np.finfo(phases.real.dtype).eps)
    is_alike &= np.abs(phases.imag) < np.sqrt(np.finfo(phases.real.dtype).eps)
    if is_pencil:
        is_alike &= np.all(vectors.imag == 0, axis=0)
    signs = nan_unless(is_alike, np.sign(phases.real)).astype(phases.real.dtype)
    return twinned(vectors, complex_from(twins.real * signs, twins.imag * signs))


@under_derivatives(f"f({SCALED})", left=[False])
def eig(
    a: Any, b: Any = None, left: bool = False, right: bool = True, *, check_finite: bool = True
) -> Any:
    if not fixed(right, "`right`"):
        return eigvals(a, b, check_finite=check_finite)
    found = by_scipy("eig", a, b, check_finite=check_finite)
    dtype = common_dtype(a, 0.0 if b is None else b)
    values = array_from(found, complex_dtype(dtype), 1, 0)
    value_twins, twins = _general_twins(a, b, values)
    values, is_pencil = twinned(values, value_twins), b is not None
    if dtype.kind != "c" and came_out_complex(found, 1):
        vectors = array_from(found, complex_dtype(dtype), 2, 1)
        return values, _with_vector_derivatives(vectors, twins, is_pencil)
    return values, _with_vector_derivatives(array_from(found, dtype, 2, 1), twins, is_pencil)
