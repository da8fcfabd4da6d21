"""What `solve_ivp` returns."""

from typing import Any

import numpy as np
from scipy import integrate
from scipy.integrate._ivp import ivp, rk

from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, library_class
from anfir.library.emit.slopes import differentiated_as
from anfir.library.scipy.integrate.explicit import ENDED_BY_EVENT, FINISHED
from anfir.library.scipy.integrate.pieces import NESTED_TERMS, at_times
from anfir.library.scipy.optimize.results import Outcome, floats

_FINISHED, _ENDED = ivp.MESSAGES[FINISHED], ivp.MESSAGES[ENDED_BY_EVENT]
_TOO_SMALL = integrate.OdeSolver.TOO_SMALL_STEP


@usually_gives(floats(2))
def _dense_in_scipy(outcome: Outcome, times: Any) -> Any:
    return np.array(outcome.result.sol(times).T, order="C")


@library_class(integrate.OdeSolution)
class Dense:
    """`source_` is the pieces of a native solution, or the outcome of SciPy's."""

    def __init__(self, ts: Any, source: Any, twin: Any) -> None:
        self.ts = ts
        self.source_ = source
        self.twin_ = twin

    def __call__(self, t: Any) -> Any:
        if np.ndim(t) > 1:
            raise ValueError("`t` must be a float or a 1-D array")
        times = np.asarray(t, dtype=float).ravel()
        if len(times) == 0:
            raise ValueError("there must be a time to evaluate the solution at")
        if isinstance(self.source_, tuple):
            states = at_times(self.source_, times)
        else:
            states = _dense_in_scipy(self.source_, times)
        if self.twin_ is not None:
            states = differentiated_as(states, at_times(self.twin_, times))
        return states.T if np.ndim(t) else states[0]

    def other_attribute(self, name: str) -> Any:
        refuse_if(name not in ("t_min", "t_max"), "this attribute of a solution is not supported")
        return min(self.ts[0], self.ts[-1]) if name == "t_min" else max(self.ts[0], self.ts[-1])

    @staticmethod
    def rebuild(ts: Any, source: Any, twin: Any) -> Any:
        if isinstance(source, Outcome):
            return source.result.sol
        edges, states, terms = source
        steps = zip(edges, edges[1:], states, terms, strict=False)
        if terms.shape[1] == NESTED_TERMS:
            pieces = [rk.Dop853DenseOutput(a, b, y, (b - a) * q) for a, b, y, q in steps]
        else:
            pieces = [rk.RkDenseOutput(a, b, y, q.T) for a, b, y, q in steps]
        return integrate.OdeSolution(ts, pieces)


@definition()
def _rows_or_nothing(rows: Any) -> Any:
    return rows if len(rows) else np.empty(0)


@definition()
def _states_by_event(events: Any) -> Any:
    count, which, _, states = events
    return [_rows_or_nothing(states[which == k]) for k in range(count)]


@library_class(ivp.OdeResult)
class Solution:
    """`events_` is their number, then for each that has happened, which, when and where."""

    def __init__(
        self, t: Any, y: Any, sol: Any, events: Any, counts: Any, status: int, message: Any
    ) -> None:
        self.t = t
        self.y_ = y
        self.sol = sol
        self.events_ = events
        self.nfev, self.njev, self.nlu = counts
        self.status = status
        self.message_ = message
        self.success = status >= 0

    def other_attribute(self, name: str) -> Any:
        if name == "y":
            refuse_if(len(self.t) == 0, "`y` of a solution that has no output is not supported")
            return self.y_
        if name == "message":
            return _message(self.status) if self.message_ is None else self.message_
        if name not in ("t_events", "y_events"):
            raise AttributeError(name)
        if self.events_ is None:
            return None
        count, which, times, _ = self.events_
        return (
            _states_by_event(self.events_)
            if name == "y_events"
            else [times[which == k] for k in range(count)]
        )

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @staticmethod
    def rebuild(t: Any, y: Any, sol: Any, events: Any, *rest: Any) -> Any:
        nfev, njev, nlu, status, message, success = rest
        return ivp.OdeResult(
            t=t if len(t) else [],
            y=y if len(t) else [],
            sol=sol,
            t_events=events and [events[2][events[1] == k] for k in range(events[0])],
            y_events=events and _states_by_event(events),
            nfev=nfev,
            njev=njev,
            nlu=nlu,
            status=status,
            message=message or _message(status),
            success=success,
        )


@definition()
def _message(status: int) -> str:
    return _FINISHED if status == FINISHED else _ENDED if status == ENDED_BY_EVENT else _TOO_SMALL  # type: ignore[no-any-return]
