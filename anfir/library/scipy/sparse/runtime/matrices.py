"""Real matrices that only compiled code can reach, and the calls of SciPy on them."""

import copy
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anfir.calling.replay.log import current_log
from anfir.calling.replay.profile import Private, is_native_dtype
from anfir.errors import CompileError
from anfir.library.scipy.sparse.runtime.patterns import Plan, Shape, times_dense

_PARTS = {  # the arrays of the formats that consist of arrays
    **dict.fromkeys(["csr", "csc", "bsr"], ("data", "indices", "indptr")),
    "coo": ("data", "row", "col"),
    "dia": ("data", "offsets"),
}


class Real(Private):
    """A matrix whose elements never change.

    is_shared: in the plain function it shares its data with an operand, or is that operand.
    """

    def __init__(self, matrix: Any, is_shared: bool = False) -> None:
        self.matrix, self.is_shared = matrix, is_shared
        self.last_copy: Real | None = None  # see `with_data`

    @functools.cached_property
    def _for_products(self) -> Any:
        return self.matrix if self.matrix.format in _PARTS else self.matrix.tocsr()

    @functools.cached_property
    def _transposed(self) -> Any:
        return self._for_products.T

    def apply(self, x: Any, is_transposed: bool) -> Any:
        return times_dense(self._transposed if is_transposed else self._for_products, x)


class Operand(NamedTuple):
    """A sparse matrix at one moment. `cls` is its class, or `csr` stands for an unknown format."""

    real: Real
    pattern: Plan
    entries: Any
    shape: Shape
    cls: type


def _arrays_of(matrix: Any) -> list[Any]:
    return [getattr(matrix, name) for name in _PARTS.get(matrix.format, ())]


def unwrapped(found: Any) -> Any:
    if type(found) is Operand:
        return found.real.matrix
    is_nested = type(found) in (list, tuple) and any(isinstance(x, list | tuple) for x in found)
    return type(found)(map(unwrapped, found)) if is_nested else found


def _within(found: Any) -> Iterator[Any]:
    if type(found) is tuple:
        yield from (part for item in found for part in _within(item))
    elif isinstance(found, np.ndarray) or sparse.issparse(found):
        yield found


def _overlap(a: Any, b: Any) -> bool:
    if sparse.issparse(b):
        return any(np.may_share_memory(a, part) for part in _arrays_of(b))
    return bool(np.may_share_memory(a, b))


def computed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A dense result, with no `np.matrix`."""
    result = function(*unwrapped(args), **{name: unwrapped(x) for name, x in kwargs.items()})
    return np.asarray(result) if isinstance(result, np.matrix) else result


def made(function: Callable[..., Any], like: Any, /, *args: Any, **kwargs: Any) -> Real:
    """A sparse result. `like` has the family, rank and dtype for which the caller was compiled."""
    result, given = computed(function, *args, **kwargs), list(_within(unwrapped(args)))
    if not sparse.issparse(result) or kind_of(result) != like:
        raise CompileError(f"this sparse operation gave {result!r}, and was not compiled for that")
    parts = _arrays_of(result)
    is_shared = any(result is x or (parts and _overlap(parts[0], x)) for x in given)
    if any(_overlap(part, x) for part in parts for x in given if isinstance(x, np.ndarray)):
        result = result.copy()  # compiled code may write to its own arrays
    return Real(result, is_shared)


def kind_of(matrix: Any) -> tuple[bool, int, str]:
    return isinstance(matrix, sparse.sparray), matrix.ndim, matrix.dtype.name


def attribute_or_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = getattr(owner, name)
    return found(*args, **kwargs) if callable(found) else found


def changed(function: Callable[..., Any], matrix: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A copy, after an operation in place."""
    function(result := matrix.copy(), *args, **kwargs)
    return result


def attribute(real: Real, name: str) -> Any:
    found = getattr(real.matrix, name)
    return found if isinstance(found, str) else int(found)


def extent(real: Real, axis: int) -> int:
    return int(real.matrix.shape[axis])


def is_instance(real: Real, classes: Any) -> bool:
    return isinstance(real.matrix, classes)


def is_shared(real: Real) -> bool:
    return real.is_shared


def has_flat_data(real: Real) -> bool:
    return real.matrix.format in ("csr", "csc", "coo")


def on_data(matrix: Any, data: Any) -> Any:
    if matrix.format not in _PARTS or data.shape != matrix.data.shape:
        raise CompileError("giving a sparse matrix `data` of another shape is not supported")
    result = copy.copy(matrix)
    result.data = data
    return result


def with_data(real: Real, data: Any) -> Real:
    """A copy that has what the program's array holds now. SciPy may sort a matrix that it gets."""
    last, wanted = real.last_copy, [data, *_arrays_of(real.matrix)[1:]]
    if last is None or not all(map(_are_equal, _arrays_of(last.matrix), wanted)):
        last = real.last_copy = Real(on_data(real.matrix, data).copy())
    return last


def _are_equal(a: Any, b: Any) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()


def copied(real: Real) -> Real:
    return Real(real.matrix.copy())


def from_entries(cls: type, shape: Shape, keys: Any, entries: Any) -> Any:
    """A `lil` or a `dok` matrix, which store no zeros."""
    is_stored = entries != 0
    coordinates = np.divmod(keys[is_stored], max(shape[1], 1))
    return cls(sparse.coo_matrix((entries[is_stored], coordinates), shape))


# The matrices that Python holds


class Snapshot(Real):
    """A copy of one, which serves again while the original is unchanged."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.copy())
        self._kind = type(matrix), matrix.shape, matrix.dtype
        parts = _arrays_of(matrix)
        self._parts = [bytearray(part.tobytes()) for part in parts]
        current_log().spend(2 * sum(part.nbytes for part in parts))

    def is_copy_of(self, matrix: Any) -> bool:
        # A `bytearray` compares itself with any buffer, as bytes.
        is_alike = self._kind == (type(matrix), matrix.shape, matrix.dtype)
        return is_alike and all(
            mine.__eq__(theirs) is True
            for mine, theirs in zip(self._parts, _arrays_of(matrix), strict=True)
        )


_SNAPSHOTS: weakref.WeakValueDictionary[object, Snapshot] = weakref.WeakValueDictionary()


def snapshot(matrix: Any) -> Snapshot | None:
    """The log of the call keeps it alive."""
    if (found := _SNAPSHOTS.get(id(matrix))) and found.is_copy_of(matrix):
        return found
    if matrix.ndim != 2 or not is_native_dtype(matrix.dtype):
        return None
    if matrix.format not in _PARTS:
        return Snapshot(matrix)
    # Each evaluation of `A.T` gives another object, on the same data.
    place = type(matrix), matrix.data.ctypes.data
    if not ((found := _SNAPSHOTS.get(place)) and found.is_copy_of(matrix)):
        found = _SNAPSHOTS[place] = _SNAPSHOTS[id(matrix)] = Snapshot(matrix)
    return found


def sample(real: Real) -> Any:
    """A number of the matrix's dtype."""
    return real.matrix.dtype.type(0)
