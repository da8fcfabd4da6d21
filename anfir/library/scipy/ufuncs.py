"""How a function of SciPy becomes a primitive, and how library code stands in for a ufunc."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from anfir import ops
from anfir.calling.transforms import stop_gradient
from anfir.errors import Unsupported
from anfir.ir.types import has_few_elements
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import Array, Value, tuple_of
from anfir.library.emit import arrays, orders
from anfir.library.emit.slopes import differentiated_as, of_terms
from anfir.library.numpy.long_tail import call_pure
from anfir.ops.base import NoDerivative, Term
from anfir.ops.elementwise import Element

MODULE = "scipy.special"
OF_COMPLEX: dict[str, Callable[..., Any]] = {}  # by name, what computes on arrays of complex128
F = TypeVar("F", bound=Callable[..., Any])
Slope = Callable[..., Term] | None  # `(out, *operands) -> slope`, or None for no derivative


@functools.cache
def scipy_special() -> Any:
    return importlib.import_module(MODULE)


def with_slopes(
    name: str,
    evaluate: Callable[..., Any],
    *slopes: Slope,
    native: Callable[..., Element] | None = None,
    is_complex: bool = False,
) -> ops.Elementwise:
    """A costly primitive, with a slope for each operand."""

    def unknown(*terms: Term) -> NoReturn:
        raise NoDerivative(name)

    def jvp(slope: Callable[..., Term], tangent: Term, *terms: Term) -> Term:
        return tangent * slope(*terms)

    rules = [functools.partial(jvp, slope or unknown) for slope in slopes]
    return ops.Elementwise(name, evaluate, native, jvp=rules, costly=True, takes_complex=is_complex)


def special_primitive(
    name: str,
    *slopes: Slope,
    native: Callable[..., Element] | None = None,
    is_complex: bool = False,
    has_degree: bool = False,
    part: int | None = None,
) -> ops.Elementwise:
    """SciPy computes it, unless native code has the scalar form `native`.

    is_complex: the operands are. A first one without a slope is an order, which is real.
    has_degree: the first operand is whole, and SciPy gets it as an int.
    part: which of several results it is.
    """

    def evaluate(*operands: Any) -> Any:
        if is_complex and len(slopes) > 1 and slopes[0] is None:
            operands = operands[0].real, *operands[1:]
        if has_degree:
            operands = operands[0].astype(np.int64), *operands[1:]
        result = getattr(scipy_special(), name)(*operands)
        return result if part is None else result[part]

    label = f"special_complex_{name}" if is_complex else f"special_{name}"
    label += "_of_int" if has_degree else "" if part is None else f"_{part}"
    return with_slopes(label, evaluate, *slopes, native=native, is_complex=is_complex)


def stand_in_for_ufunc(
    name: str,
    function: Callable[..., Any] | Sequence[Callable[..., Any]],
    samples: Sequence[str] = (),
    *,
    widens: bool = True,
    has_degree: bool = False,
) -> None:
    """`function` gets arrays of float64, or unless it `widens`, of the dtype of SciPy's result.

    A ufunc with several results has a function for each.
    """

    def compile_it(*operands: Value) -> Value:
        values, ufunc = list(map(arrays.numeric, operands)), getattr(sys.modules[MODULE], name)
        if len(values) > ufunc.nin:
            raise Unsupported(f"`out` is not supported in `{name}`")
        model = ask(ufunc, *map(example, values))
        dtype = (model if callable(function) else model[0]).dtype
        is_complex = dtype.kind == "c"  # `function` is for the real line
        if is_complex and name not in OF_COMPLEX:
            raise Unsupported(f"`{name}` of complex values is not supported")
        if has_degree and np.result_type(example(values[0])).kind not in "iu":
            if not current.stage.serves_derivative:
                return call_pure(ufunc, values, {})
            raise Unsupported(f"`{name}` is supported for a degree that is an int")
        is_long = any(isinstance(x, Array) and not has_few_elements(x.type) for x in values)
        if is_long and not callable(function) and not current.stage.serves_derivative:
            return call_pure(ufunc, values, {})  # a primitive for each result would repeat the work
        given = [call(np.asarray, value, dtype) for value in values]
        if widens or is_complex:
            given = [call(np.asarray, x, np.promote_types(dtype, np.float64)) for x in given]

        def result(one: Callable[..., Any]) -> Value:
            found = call(OF_COMPLEX[name] if is_complex else one, *given)
            order = orders.of_ufunc([value for value in values if isinstance(value, Array)])
            return arrays.result(arrays.contents(found, dtype), order)

        return result(function) if callable(function) else tuple_of(map(result, function))

    STAND_INS[MODULE, name] = rule(compile_it, samples=samples)(compile_it)


def by_scipy(
    name: str, *slopes: Slope, sample: str = "", has_degree: bool = False
) -> ops.Elementwise:
    """Stand in for a ufunc that SciPy computes, and whose slopes have closed forms."""
    prim = special_primitive(name, *slopes, has_degree=has_degree)
    samples = [sample] if sample else [] if all(slopes) else ["f(1.5, vector)"]
    stand_in_for_ufunc(name, of_terms(prim), samples, has_degree=has_degree)
    return prim


def parts_by_scipy(name: str, *slopes: Sequence[Slope], sample: str = "") -> list[ops.Elementwise]:
    """`by_scipy` for a ufunc with several results, each with its slopes."""
    parts = [special_primitive(name, *each, part=k) for k, each in enumerate(slopes)]
    stand_in_for_ufunc(name, [of_terms(part) for part in parts], [sample] if sample else [])
    return parts


def twin_of_ufunc(sample: str) -> Callable[[F], F]:
    """SciPy computes the ufunc of this definition's name, and the definition gives derivatives."""

    def register(twin: F) -> F:
        count = twin.__code__.co_argcount
        value = of_terms(special_primitive(twin.__name__, *[None] * count))

        def compile_it(*operands: Value) -> Value:
            if not current.stage.derivative_order:
                return call(value, *operands)
            found = call(value, *(call(stop_gradient, x) for x in operands))
            return call(differentiated_as, found, call(twin, *operands))

        stand_in_for_ufunc(twin.__name__, rule(compile_it)(compile_it), [sample])
        return definition()(twin)

    return register
