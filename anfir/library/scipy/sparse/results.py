"""Makes SciPy's call for the value of an operation, and joins the twin to it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from scipy import sparse

from anfir.calling.replay.profile import is_native_dtype
from anfir.errors import Unsupported
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import NONE, Known, Record, Value, lift, tuple_of
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import differentiated_as
from anfir.library.scipy.sparse import records, tables
from anfir.library.scipy.sparse.dense import DenseMatrix
from anfir.library.scipy.sparse.operands import class_like
from anfir.library.scipy.sparse.runtime import matrices, plans
from anfir.library.scipy.sparse.runtime.matrices import Operand, Real
from anfir.library.scipy.sparse.twins import Twin, blank, class_of, mapped, plan_from, tiny

Kind: TypeAlias = tuple[bool, int, str]  # whether it is of the array classes, its rank and dtype


def predicted(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """SciPy's result for small examples. If it has none, Python can find out why."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            like = function(*args, **kwargs)
    except Exception as error:
        raise Unsupported(f"this sparse operation is not supported: {error}") from None
    if not (hasattr(like, "dtype") and is_native_dtype(like.dtype) and like.ndim <= 2):
        raise Unsupported("the result of this sparse operation is not supported")
    return like


@definition()
def _with_derivatives(value: Any, pattern: Any, entries: Any) -> Any:
    elements = mapped(plan_from(plans.spreading, pattern), entries.astype(value.dtype))
    return differentiated_as(value, elements.reshape(value.shape))


@attrs.frozen
class Call:
    """The program's call, on operands."""

    function: Callable[..., Any]
    args: Sequence[Value]
    kwargs: Mapping[str, Value]

    def like(self) -> Any:
        """For a call whose arguments may all be small."""
        named = {name: tiny(x) for name, x in self.kwargs.items()}
        return predicted(self.function, *map(tiny, self.args), **named)

    def operand(self, kind: Kind, twin: Twin) -> Value:
        is_array, ndim, dtype = kind
        args = [self.function, kind, *self.args]
        real = python_call(matrices.made, args, self.kwargs, like=blank(Real))
        shape = tuple_of(python_call(matrices.extent, [real, k], like=0) for k in range(ndim))
        pattern, entries = twin(real, shape)
        cls = Known(sparse.csr_array if is_array else sparse.csr_matrix)
        return Record(Operand, (real, pattern, call(np.asarray, entries, dtype), shape, cls))

    def value(self, like: Any) -> Value:
        like = np.asarray(like) if isinstance(like, np.matrix) else like
        return python_call(matrices.computed, [self.function, *self.args], self.kwargs, like=like)

    def result(self, twin: Twin, like: Any = None, format_: Value = NONE) -> Value:
        """A new matrix, or a dense result."""
        like = self.like() if like is None else like
        if sparse.issparse(like):
            return in_format(self.operand(matrices.kind_of(like), twin), format_)
        value = self.value(like)
        if like.dtype.kind in "fc":
            value = call(_with_derivatives, value, *twin(NONE, lift(call(np.shape, value))))
        return call(DenseMatrix, value) if isinstance(like, np.matrix) else value


def in_format(operand: Value, format_: Value) -> Value:
    name = known(format_, "a format")
    if name in ("lil", "dok"):
        return call(tables.from_operand, class_like(class_of(operand), str(name)), operand)
    return call(records.new, operand)
