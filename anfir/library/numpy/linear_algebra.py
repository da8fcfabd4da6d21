"""The solvers and factorisations of `np.linalg`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT, is_complex, part_dtype
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import Raises, call, current, known, require
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Known,
    Record,
    Value,
    python_number,
    tuple_of,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.contraction import stand_in
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.products import with_common_stack
from anfir.ops.factorisations import (
    ROUTINES,
    decompose,
    factor,
    lapack_fails,
    lapack_rejects,
    pseudo_inverse,
)
from anfir.ops.matrix_products import flipped
from anfir.ops.solving import linear_solve, solve_by, solve_fails

# By a part of the routine's name. The other routines cannot fail.
_FAILURES = {
    "pinv": "SVD did not converge",
    "inv": "Singular matrix",
    "cholesky": "Matrix is not positive definite",
    "pencil": "The second matrix is not positive definite, or eigenvalues did not converge",
    "eig": "Eigenvalues did not converge",
    "svd": "SVD did not converge",
    **dict.fromkeys(["lstsq", "polyfit"], "SVD did not converge in Linear Least Squares"),
}


def inexact(array: Array) -> Node:
    return arrays.contents(array, array.dtype if array.dtype.kind in "fc" else FLOAT.dtype)


def require_square(node: Node) -> None:
    message = "Last 2 dimensions of the array must be square"
    require(arrays.same_size(*ops.shape(node)[-2:]), np.linalg.LinAlgError, message)


def require_unless(
    result: Node, fails: Callable[[], Node], error: type[Exception], message: str
) -> None:
    """A failure leaves NaNs, so only with those, or with no elements, is LAPACK asked again."""
    has_nan = ops.reduce_max(ops.isnan(result), arrays.c_order(result.numeric.ndim))
    doubtful = ops.bitwise_or(has_nan, ops.equal(arrays.product(ops.shape(result)), 0))
    (failed,) = ops.branch(doubtful, lambda: [fails()], lambda: [ops.constant(False)])
    require(ops.invert(failed), error, message)


def _require_success(a: Node, routine: str, result: Node, *more: Node) -> None:
    message = next((text for part, text in _FAILURES.items() if part in routine), None)
    if message is None:
        return
    require_unless(result, lambda: lapack_fails(a, routine, *more), np.linalg.LinAlgError, message)
    if routine.startswith("scipy"):
        message = "the matrix has an illegal value"
        require_unless(result, lambda: lapack_rejects(a, routine, *more), ValueError, message)


def factors(a: Node, routine: str, *more: Node) -> list[Node]:
    packed = decompose(a, routine, *more)
    _require_success(a, routine, packed, *more)
    return [factor(a, packed, routine, k, *more) for k in range(len(ROUTINES[routine].shapes))]


@intrinsic
def by_routine(routine: Value, *operands: Value) -> Value:
    """The tuple of a routine's results, for library code. Its matrices have one inexact dtype."""
    a, *more = map(arrays.contents, operands)
    return tuple_of(map(arrays.result, factors(a, str(known(routine, "a routine")), *more)))


@intrinsic
def by_method(method: Value, a: Value, b: Value) -> Value:
    """Solves a system, for library code. The arrays have one inexact dtype and fitting shapes."""
    name, is_vector = str(known(method, "a method")), arrays.as_array(b).ndim == 1
    x, y = arrays.contents(a), arrays.contents(b)
    y = ops.expand_dims(y, 1) if is_vector else y
    solution = solve_by(x, y, name)
    message = _FAILURES["cholesky" if "pos" in name else "inv"]
    require_unless(solution, lambda: solve_fails(x, y, name), np.linalg.LinAlgError, message)
    return arrays.result(ops.squeeze(solution, 1) if is_vector else solution)


def _nth_result(function: Callable[..., Any], position: int, *args: Any, **options: Any) -> Any:
    results = function(*args, **options)
    return results[position] if isinstance(results, tuple) else results


class Call:
    """A call of a function of `np.linalg`. Making it raises what the types alone decide."""

    def __init__(self, function: Callable[..., Any], *operands: Value, **options: Any) -> None:
        self._function, self._options = function, options
        self.operands = list(map(arrays.as_array, operands))
        self.model = ask(function, *map(stand_in, self.operands), **options)

    def matrix(self) -> Node:
        return inexact(self.operands[0])

    def square(self) -> Node:
        require_square(self.operands[0].node)
        return self.matrix()

    def result(self, node: Node, position: int = 0) -> Value:
        """Only a stack has a say in the memory order."""
        if node.numeric.ndim < 2 or all(array.ndim <= 2 for array in self.operands):
            return arrays.result(node)
        given = self._function, position, *self.operands
        return arrays.result(node, orders.of_result(_nth_result, *given, **self._options))

    def results(self, nodes: Sequence[Node]) -> Value:
        """In NumPy's form: one array, or a named tuple."""
        items = tuple(self.result(node, k) for k, node in enumerate(nodes))
        return Record(type(self.model), items) if isinstance(self.model, tuple) else items[0]


@rule(np.linalg.inv)
def _inv(a: Value) -> Value:
    made = Call(np.linalg.inv, a)
    return made.results(factors(made.square(), "inv"))


@rule(np.linalg.slogdet)
def _slogdet(a: Value) -> Value:
    made = Call(np.linalg.slogdet, a)
    return made.results(factors(made.square(), "slogdet"))


@rule(np.linalg.cholesky, samples=["f(definite)", "f(definite, upper=True)"])
def _cholesky(a: Value, /, *, upper: Value = FALSE) -> Value:
    made = Call(np.linalg.cholesky, a)
    if known(upper, "`upper`"):
        return made.result(flipped(factors(flipped(made.square()), "cholesky")[0]))
    return made.results(factors(made.square(), "cholesky"))


def _hermitian(routine: str, a: Value, triangle: Value) -> Value:
    side: Any = known(triangle, "`UPLO`")
    if not isinstance(side, str):
        raise Unsupported("`UPLO` must be a string")
    made = Call(ROUTINES[routine].compute, a, UPLO=side)
    if side.upper() == "U":  # LAPACK's signs depend on the triangle, so it is a routine apart
        routine += "_upper"
    return made.results(factors(made.square(), routine))


@rule(np.linalg.eigh, samples=["f(definite)", "f(square, 'U')"])
def _eigh(a: Value, UPLO: Value = Known("L")) -> Value:
    return _hermitian("eigh", a, UPLO)


@rule(np.linalg.eigvalsh)
def _eigvalsh(a: Value, UPLO: Value = Known("L")) -> Value:
    return _hermitian("eigvalsh", a, UPLO)


@rule(np.linalg.solve, samples=["f(square, matrix)", "f(stack[..., :3], vector)"])
def _solve(a: Value, b: Value) -> Value:
    made = Call(np.linalg.solve, a, b)
    matrix, sides = made.operands
    require_square(matrix.node)
    x, y = arrays.contents(matrix, made.model.dtype), arrays.contents(sides, made.model.dtype)
    y = ops.expand_dims(y, 1) if sides.ndim == 1 else y
    sizes = ops.shape(x)[-1], ops.shape(y)[-2]
    message = "solve: mismatch in the core dimension (size {1} is different from {0})"
    require(arrays.same_size(*sizes), ValueError, message, *sizes)
    x, y = with_common_stack(x, y)
    solution = linear_solve(x, y)
    _require_success(x, "inv", solution)
    return made.result(ops.squeeze(solution, made.model.ndim) if sides.ndim == 1 else solution)


@rule(
    np.linalg.svd,
    samples=["f(matrix, full_matrices=False)", "f(square)", "f(stack, compute_uv=False)"],
)
def _svd(a: Value, full_matrices: Value = TRUE, compute_uv: Value = TRUE) -> Value:
    full, vectors = known(full_matrices, "`full_matrices`"), known(compute_uv, "`compute_uv`")
    made = Call(np.linalg.svd, a, full_matrices=bool(full), compute_uv=bool(vectors))
    routine = "svdvals" if not vectors else "full_svd" if full else "svd"
    return made.results(factors(made.matrix(), routine))


@rule(np.linalg.svdvals)
def _svdvals(x: Value, /) -> Value:
    return _svd(x, compute_uv=FALSE)


@rule(np.linalg.qr, samples=["f(matrix.T)", "f(square, 'r')"])
def _qr(a: Value, mode: Value = Known("reduced")) -> Value:
    form = known(mode, "`mode`")
    if form not in ("reduced", "r"):
        raise Unsupported(f"`qr` with the mode {form!r} is not supported")
    made = Call(np.linalg.qr, a, mode=form)
    return made.results(factors(made.matrix(), "qr")[form == "r" :])


def _tolerance(value: Value) -> Node:
    node = arrays.contents(arrays.numeric(value))
    if node.numeric.ndim or is_complex(node.type):
        raise Unsupported("a tolerance must be one real number")
    return ops.cast(node, FLOAT.dtype)


def _count_above(values: Node, limit: Node) -> Node:
    above = ops.greater(*arrays.broadcast([ops.cast(values, limit.numeric.dtype), limit]))
    return ops.reduce_sum(ops.cast(above, INT.dtype), (values.numeric.ndim - 1,))


def _rank(values: Node, rcond: Node) -> Node:
    """How many singular values exceed a fraction of the largest."""
    last = values.numeric.ndim - 1
    limit = ops.multiply(ops.cast(ops.reduce_max(values, (last,)), rcond.numeric.dtype), rcond)
    return _count_above(values, ops.expand_dims(limit, last) if last else limit)


def _rounding_level(a: Node) -> Node:
    dtype = part_dtype(a.numeric.dtype)
    return ops.multiply(
        ops.cast(ops.maximum(*ops.shape(a)[-2:]), dtype), np.finfo(dtype).eps.item()
    )


@rule(np.linalg.matrix_rank, samples=["f(stack)", "f(matrix, tol=number)"])
def _matrix_rank(A: Value, tol: Value = NONE, *, rtol: Value = NONE) -> Value:
    if NONE not in (tol, rtol):
        raise Raises(ValueError("`tol` and `rtol` can't be both set."))
    array = arrays.as_array(A)
    if array.ndim < 2:
        raise Unsupported("`matrix_rank` is only supported on matrices")
    node = inexact(array)
    (values,) = factors(node, "svdvals")
    order = orders.of_result(np.linalg.matrix_rank, array)
    if tol == NONE:
        share = _rounding_level(node) if rtol == NONE else _tolerance(rtol)
        return arrays.result(_rank(values, share), order)
    return arrays.result(_count_above(values, _tolerance(tol)), order)


@rule(np.linalg.pinv)
def _pinv(a: Value, rcond: Value = NONE, *, rtol: Value | None = None) -> Value:
    if rtol is not None:
        if rcond != NONE:
            raise Raises(ValueError("`rtol` and `rcond` can't be both set."))
        if rtol == NONE:
            raise Unsupported("`rtol=None` is not supported", "give a number")
        rcond = rtol
    made = Call(np.linalg.pinv, a)
    node = made.matrix()
    cutoff, are_full = _tolerance(Known(1e-15) if rcond == NONE else rcond), ops.constant(False)
    if current.stage.serves_derivative:
        values = factor(node, decompose(node, "svdvals"), "svdvals", 0)
        is_full = ops.equal(_rank(values, cutoff), ops.shape(values)[-1])
        are_full = ops.reduce_min(is_full, arrays.c_order(is_full.numeric.ndim))
    inverse = pseudo_inverse(node, cutoff, are_full)
    _require_success(node, "svd", inverse)
    return made.result(inverse)


@rule(np.linalg.lstsq, samples=["f(matrix.T, line)", "f(square, matrix, rcond=1e-9)"])
def _lstsq(a: Value, b: Value, rcond: Value = NONE) -> Value:
    made = Call(np.linalg.lstsq, a, b)
    (matrix, sides), dtype = made.operands, made.model[0].dtype
    double, real = np.promote_types(dtype, FLOAT.dtype), part_dtype(dtype)
    x, y = arrays.contents(matrix, double), arrays.contents(sides, double)
    y = ops.expand_dims(y, 1) if sides.ndim == 1 else y
    m, n = ops.shape(x)
    require(arrays.same_size(m, ops.size(y, 0)), np.linalg.LinAlgError, "Incompatible dimensions")
    cutoff = _rounding_level(x) if rcond == NONE else _tolerance(rcond)
    solution, sums, rank, values = factors(x, "lstsq", y, cutoff)
    rank, squares = ops.cast(rank, INT.dtype), arrays.allocate(ops.cast(sums, real))
    count = ops.select(ops.bitwise_and(ops.equal(rank, n), ops.greater(m, n)), ops.size(y, 1), 0)
    residuals = ops.load(ops.slice_(squares.node, 0, 0, count, 1))
    solution = ops.squeeze(solution, 1) if sides.ndim == 1 else solution
    rank = ops.cast(rank, np.dtype(np.int32))
    results = ops.cast(solution, dtype), residuals, rank, ops.cast(values, real)
    return tuple_of(map(arrays.result, results))


@rule(np.linalg.matrix_power, samples=["f(square, -2)", "f(square, 3)"])
def _matrix_power(a: Value, n: Value) -> Value:
    array = arrays.as_array(a)
    ask(np.linalg.matrix_power, stand_in(array), 1)
    require_square(array.node)
    return call(_power, array, python_number(index_node(n)))


@definition()
def _power(a: Any, n: int) -> Any:
    if n == 0:
        identity = np.empty_like(a)
        identity[...] = np.eye(a.shape[-1], dtype=a.dtype)
        return identity
    square, left = np.linalg.inv(a) if n < 0 else a, abs(n)
    if left == 3:  # NumPy's grouping, which shows where a product overflows or cancels
        return square @ square @ square
    while left % 2 == 0:
        square, left = square @ square, left // 2
    result = square
    while left > 1:
        square, left = square @ square, left // 2
        if left % 2:
            result = result @ square
    return result
