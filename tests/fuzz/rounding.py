"""Runs a program in CPython with noise wherever anfir may round differently.

What such runs agree on, anfir must give too. What they do not, as after a near tie in a branch or
a cancellation, says nothing about the compiler.
"""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_ACCUMULATING = set(
    "sum mean var cumsum cumprod dot matmul fft solve det inv cholesky pinv qr svd eigh "
    "eigvalsh".split()
)
_TRANSCENDENTAL = set(
    "exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh "
    "arccosh arctanh cbrt hypot arctan2 logaddexp pow erf erfc gamma lgamma expit "
    "logit angle".split()
)
# Which of 0.0 and -0.0 these give depends on how NumPy was vectorised.
_ORDERING = {"max", "min", "maximum", "minimum", "clip", "sort"}
_OPERATORS = {ast.MatMult: "matmul", ast.Pow: "pow"}
_ULPS = 4


class _Instrument(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute):
            node.func, node.args = _method("call"), [node.func, *node.args]
        return ast.Call(_method("watch"), [node], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if name := _OPERATORS.get(type(node.op)):
            return ast.Call(_method("call"), [_method(name), node.left, node.right], [])
        return ast.Call(_method("watch"), [node], [])

    def visit_UnaryOp(self, node: ast.expr) -> ast.expr:
        return ast.Call(_method("watch"), [self.generic_visit(node)], [])

    visit_Compare = visit_UnaryOp

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(_method("watch"), [node], []) if isinstance(node.ctx, ast.Load) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        watch = ast.parse(f"noise.watch({ast.unparse(node.target)})").body
        is_plain = not any(isinstance(part, ast.Call) for part in ast.walk(node.target))
        return [self.generic_visit(node), *watch * is_plain]


def _method(name: str) -> ast.expr:
    return ast.Attribute(ast.Name("noise", ast.Load()), name, ast.Load())


def instrumented(source: str) -> Any:
    """Code that needs a `Noise` as its global `noise`."""
    tree = ast.fix_missing_locations(_Instrument().visit(ast.parse(source)))
    return compile(tree, "<noisy>", "exec")


class Noise:
    matmul, pow = staticmethod(operator.matmul), staticmethod(operator.pow)

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self.has_rounded = self.has_wide_int = False

    def watch(self, value: Any) -> Any:
        self.has_wide_int |= type(value) is int and not -(2**63) <= value < 2**63
        return value

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        name, ulps = getattr(function, "__name__", ""), _ULPS
        if name in _ACCUMULATING:
            if isinstance(owner := getattr(function, "__self__", None), np.ndarray):
                function, args = getattr(np, name), (owner, *args)
            args = tuple(self._shaken(x, ulps) for x in args)
        if name in ("signbit", "copysign"):
            args = (*args[:-1], self._changed(args[-1], self._flip_nans))
        result = function(*args, **kwargs)
        if name == "absolute" and np.iscomplexobj(args[0]):
            name = "hypot"
        if name == "empty":
            result[...] = self._random.integers(0, 2, result.shape)
        if name in _ACCUMULATING and not isinstance(result, tuple):
            ulps += math.sqrt(np.size(args[0]) / max(np.size(result), 1))
        if name in ("matmul", "dot") and all(np.isfinite(x).all() for x in args):
            result = self._changed(result, self._swap_overflows)
        if name in _ACCUMULATING or name in _TRANSCENDENTAL:
            result = self._shaken(result, ulps)
        if (name in _ACCUMULATING or name in _ORDERING) and "out" not in kwargs:
            result = self._changed(result, self._flip_zeros)
        elif name in _ORDERING:
            self._flip_zeros(result)
        return result

    def _shaken(self, value: Any, ulps: float) -> Any:
        def shake(array: np.ndarray) -> None:
            self.has_rounded = True
            limits = np.finfo(array.dtype)
            steps = ulps * self._random.uniform(-1, 1, array.shape)
            spacing = np.maximum(np.abs(array) * limits.eps, limits.smallest_subnormal)
            np.add(array, steps * spacing, out=array, where=np.isfinite(array) & (array != 0))

        return self._changed(value, shake)

    def _flip_zeros(self, array: np.ndarray) -> None:
        if array.dtype.kind == "f" and self._random.random() < 0.5:
            np.negative(array, out=array, where=array == 0)

    def _flip_nans(self, array: np.ndarray) -> None:
        """IEEE 754 leaves the sign of a computed NaN open."""
        if self._random.random() < 0.5:
            np.negative(array, out=array, where=np.isnan(array))

    def _swap_overflows(self, array: np.ndarray) -> None:
        """Terms that overflow both ways sum to NaN, unless BLAS fuses one with the addition."""
        if self._random.random() < 0.5:
            np.copyto(array, np.where(np.isnan(array), np.inf, np.nan), where=~np.isfinite(array))

    def _changed(self, value: Any, change: Callable[[np.ndarray], None]) -> Any:
        if isinstance(value, tuple):
            return tuple(self._changed(part, change) for part in value)
        if np.asarray(value).dtype.kind not in "fc":
            return value
        array = np.array(value)
        for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
            change(part)
        return array if isinstance(value, np.ndarray) else type(value)(array)
