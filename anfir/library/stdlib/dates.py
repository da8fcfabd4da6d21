"""`datetime` and clocks. A date stays a Python object; the numbers read from it are native."""

import datetime
import functools
import operator
import time
from typing import Any

from anfir.library.abstract.registry import METHODS, PROPERTIES, rule
from anfir.library.abstract.values import Value
from anfir.library.emit.python_calls import python_call

_DATE = datetime.date.min
_RESULTS = {"toordinal": 0, "weekday": 0, "isoweekday": 0, "timetuple": _DATE.timetuple()}
_FIELDS: dict[type, str] = {
    datetime.date: "year month day",
    datetime.datetime: "hour minute second microsecond",
    time.struct_time: "tm_year tm_mon tm_mday tm_wday tm_yday",
}


def _ask_python(function: Any, like: Any, /, *args: Value, **kwargs: Value) -> Value:
    return python_call(function, args, kwargs, like=like, acts=True)


def _compiled(function: Any, like: Any) -> Any:
    rule(function, takes_unions=True)(functools.partial(_ask_python, function, like))
    return function


for _maker in (datetime.date, datetime.date.fromordinal, datetime.date.today):
    _compiled(_maker, _DATE)
for _name in ("now", "utcnow"):
    _compiled(getattr(datetime.datetime, _name), datetime.datetime.min)
for _clock in (time.time, time.perf_counter, time.monotonic, time.process_time):
    _compiled(_clock, 0.0)
_compiled(datetime.datetime, datetime.datetime.min)
for _name, _like in _RESULTS.items():  # by name, since a subclass may have its own
    METHODS[datetime.date, _name] = _compiled(operator.methodcaller(_name), _like)
for _kind, _names in _FIELDS.items():
    for _name in _names.split():
        PROPERTIES[_kind, _name] = _compiled(operator.attrgetter(_name), 0)
