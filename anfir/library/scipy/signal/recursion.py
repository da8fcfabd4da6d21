"""Recursive filters: a convolution with `b`, and then the inverse of one with `a`."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import one_axis, refuse
from anfir.library.scipy.filtering import convolved_last, deconvolved, on_axis
from anfir.library.scipy.signal.arguments import MODULE, as_floats
from anfir.library.scipy.twins import twin_of

_twin = twin_of(MODULE)


@definition()
def _filtered(b: Any, a: Any, x: Any, state: Any) -> Any:
    """Along the last axis. The state is what earlier samples add to the next few."""
    driven = convolved_last(x, b, 0, x.shape[-1])
    if state is not None:
        driven = driven + convolved_last(state, a[:1], 0, x.shape[-1])
    return deconvolved(driven, on_axis(a, -1, x.ndim))


@definition()
def _state_after(b: Any, a: Any, x: Any, y: Any, state: Any) -> Any:
    span = x.shape[-1], state.shape[-1]
    return (
        convolved_last(x, b, *span)
        - convolved_last(y, a, *span)
        + convolved_last(state, a[:1], *span)
    ) / a[0]


@_twin
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    own, dtype = one_axis(axis, x.ndim), np.result_type(b.dtype, a.dtype, x.dtype)
    lines = x.swapaxes(own, -1)
    if zi is None:
        return _filtered(b, a, lines, None).swapaxes(own, -1).astype(dtype)
    state = np.asarray(zi).swapaxes(own, -1)
    state = np.broadcast_to(state, (*lines.shape[:-1], max(len(a), len(b)) - 1))
    y, dtype = _filtered(b, a, lines, state), np.result_type(dtype, state.dtype)
    final = _state_after(b, a, lines, y, state)
    return y.swapaxes(own, -1).astype(dtype), final.swapaxes(own, -1).astype(dtype)


@_twin
def lfilter_zi(b: Any, a: Any) -> Any:
    """The state for an input that has always been 1."""
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    count = max(len(a), len(b))
    terms = (
        convolved_last(b, (1.0,), 0, count)
        - convolved_last(a, (1.0,), 0, count) * (b.sum() / a.sum())
    ) / a[0]
    return np.cumsum(terms[:0:-1])[::-1].astype(np.result_type(b.dtype, a.dtype, 1.0))


@definition()
def _padded(x: Any, padtype: Any, edge: int) -> Any:
    if padtype == "constant":
        return x[..., np.clip(np.arange(-edge, x.shape[-1] + edge), 0, x.shape[-1] - 1)]
    before, after = x[..., edge:0:-1], x[..., ::-1][..., 1 : edge + 1]
    if padtype == "odd":
        before, after = 2 * x[..., :1] - before, 2 * x[..., -1:] - after
    return np.concatenate((before, x, after), -1)


@definition()
def _both_ways(run: Any, x: Any, axis: int, padtype: Any, edge: int) -> Any:
    """`run` filters a signal that has always had its first value."""
    own, edge = one_axis(axis, x.ndim), 0 if padtype is None else edge
    y = run(run(_padded(x.swapaxes(own, -1), padtype, edge))[..., ::-1])[..., ::-1]
    return y[..., edge : edge + x.shape[own]].swapaxes(own, -1)


@definition()
def _settled(b: Any, a: Any, x: Any) -> Any:
    first = x[..., :1]
    return _filtered(b, a, x - first, None) + first * (b.sum() / a.sum())


@_twin
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: Any = "odd",
    padlen: Any = None,
    method: str = "pad",
    irlen: Any = None,
) -> Any:
    if method != "pad":
        refuse("only the method 'pad' of `filtfilt` is supported")
    top, bottom, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    edge = 3 * max(len(top), len(bottom)) if padlen is None else padlen
    y = _both_ways(lambda line: _settled(top, bottom, line), x, axis, padtype, edge)
    return y.astype(np.result_type(top.dtype, bottom.dtype, x.dtype, 1.0))


@definition()
def _widened(x: Any, *dtypes: Any) -> Any:
    return x.astype(np.result_type(np.float64, x.dtype, *dtypes), order="C")


@_twin
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sections, x = np.atleast_2d(sos), np.asarray(x)
    own, dtype = one_axis(axis, x.ndim), np.result_type(sections.dtype, x.dtype)
    if zi is None:
        y = _widened(x.swapaxes(own, -1), dtype)
        for section in sections:
            y = _filtered(section[:3], section[3:], y, None)
        return y.swapaxes(own, -1).astype(dtype)
    states = np.asarray(zi).swapaxes(own + 1, -1)
    dtype = np.result_type(dtype, states.dtype)
    y, final = _widened(x.swapaxes(own, -1), dtype), np.zeros(states.shape, dtype)
    for k in range(len(sections)):
        b, a, lines = sections[k, :3], sections[k, 3:], y
        y = _filtered(b, a, lines, states[k])
        final[k] = _state_after(b, a, lines, y, states[k])
    return y.swapaxes(own, -1).astype(dtype), final.swapaxes(own + 1, -1)


@_twin
def sosfilt_zi(sos: Any) -> Any:
    sections = as_floats(sos)
    states, level = np.zeros((len(sections), 2), sections.dtype), sections.dtype.type(1)
    for k in range(len(sections)):
        b, a = sections[k, :3], sections[k, 3:]
        states[k] = level * lfilter_zi(b, a)
        level = level * b.sum() / a.sum()
    return states


@_twin
def sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sections, x = as_floats(np.atleast_2d(sos)), np.asarray(x)
    unused = min(np.count_nonzero(sections[:, 2] == 0), np.count_nonzero(sections[:, 5] == 0))
    edge = 3 * (2 * len(sections) + 1 - int(unused)) if padlen is None else padlen

    def run(line: Any) -> Any:
        y = _widened(line, sections.dtype)
        for section in sections:
            y = _settled(section[:3], section[3:], y)
        return y

    return _both_ways(run, x, axis, padtype, edge).astype(np.result_type(sections.dtype, x.dtype))
