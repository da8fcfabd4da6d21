"""The built-in `sum`, which rounds as the running Python does.

From 3.12 on, CPython keeps what each addition of floats rounds away and adds it at the end.
It does so only while the total goes from `int` to `float` to (from 3.14 on) `complex`. After any
other kind of term, such as a NumPy scalar, the rest is added plainly.
"""

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition, rule, without_unions
from anfir.library.abstract.staging import Raises, call
from anfir.library.abstract.values import FALSE, NONE, Value, lift, python_type, tuple_of

_COMPENSATES = sys.version_info >= (3, 12)
_COMPENSATES_ALL = sys.version_info >= (3, 14)  # ints among floats too, and complex numbers
_STAGES = (int, float, complex) if _COMPENSATES_ALL else (int, float)
Lost = tuple[float, float]  # what rounding has taken from the real and the imaginary part


@definition(sum)
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    require_no_text(start)
    if not _COMPENSATES:
        for item in items:
            start = start + item
        return start
    lost, is_tracked = (0.0, 0.0), True
    for item in items:
        start, lost, is_tracked = add_term(start, lost, is_tracked, item)
    return corrected(start, lost)


def require_no_text(start: object) -> None:
    """For `_sum`."""


@rule(require_no_text)
def _check_start(start: Value) -> Value:
    if issubclass(python_type(start), str | bytes | bytearray):
        raise Raises(TypeError(f"sum() can't sum {python_type(start).__name__} objects"))
    return NONE


def add_term(total: Any, lost: Lost, is_tracked: bool, term: Any) -> tuple[Any, Lost, bool]:
    """The new total, what it has lost, and whether losses are still kept."""
    return total + term, lost, is_tracked


@rule(add_term)
def _add_by_type(total: Value, lost: Value, is_tracked: Value, term: Value) -> Value:
    kind, other = python_type(total), python_type(term)
    if kind is float and (other is float or (issubclass(other, int) and _COMPENSATES_ALL)):
        return call(_add_float, total, lost, is_tracked, term)
    if (
        kind is complex
        and _COMPENSATES_ALL
        and (other is complex or issubclass(other, int | float))
    ):
        return call(_add_complex, total, lost, is_tracked, term, other is complex)
    if (kind is int and other in (int, bool)) or (kind is float and issubclass(other, int)):
        return tuple_of([call(operator.add, total, term), lost, is_tracked])

    def begun_again(totals: Sequence[Value]) -> Value:
        later = _STAGES[_STAGES.index(kind) + 1 :] if kind in _STAGES else ()
        goes_on = is_tracked if python_type(totals[0]) in later else FALSE
        return tuple_of([totals[0], lift((0.0, 0.0)), goes_on])

    return without_unions([call(operator.add, _correct_by_type(total, lost), term)], begun_again)


@definition()
def _rounding_error(a: float, b: float) -> float:
    """Of `a + b`, exactly. It has no part in the derivative."""
    a, b = stop_gradient(a), stop_gradient(b)
    return (a - (a + b)) + b if abs(a) >= abs(b) else (b - (a + b)) + a


@definition()
def _add_float(total: float, lost: Lost, is_tracked: bool, term: float) -> Any:
    error = _rounding_error(total, float(term)) if is_tracked else 0.0
    return total + term, (lost[0] + error, 0.0), is_tracked


@definition()
def _add_complex(total: complex, lost: Lost, is_tracked: bool, term: Any, has_imag: bool) -> Any:
    if not is_tracked:
        return total + term, lost, is_tracked
    real, imag, lost_imag = term.real if has_imag else float(term), total.imag, lost[1]
    if has_imag:
        imag, lost_imag = imag + term.imag, lost_imag + _rounding_error(imag, term.imag)
    lost = lost[0] + _rounding_error(total.real, real), lost_imag
    return complex(total.real + real, imag), lost, is_tracked


def corrected(total: Any, lost: Lost) -> Any:
    """The total, with what it has lost."""
    return total


@rule(corrected)
def _correct_by_type(total: Value, lost: Value) -> Value:
    if python_type(total) is complex and _COMPENSATES_ALL:
        return call(_corrected_complex, total, lost)
    if python_type(total) is float:
        return call(_corrected_float, total, call(operator.getitem, lost, 0))
    return total


@definition()
def _corrected_float(total: float, lost: float) -> float:
    """Adding a zero would lose the sign of `-0.0`, and the loss of an overflow is NaN."""
    return total + lost if lost != 0 and math.isfinite(lost) else total


@definition()
def _corrected_complex(total: complex, lost: Lost) -> complex:
    return complex(_corrected_float(total.real, lost[0]), _corrected_float(total.imag, lost[1]))
