"""`datetime` and `time`."""

import datetime
import time

from exact import agrees

import anfir


def test_clock_is_read_on_each_call(backend):
    def f():
        return time.perf_counter()

    compiled = anfir.compile(f, backend=backend)
    assert compiled() < f() < compiled()


def test_dates(backend):
    def day_numbers(year, month, day):
        try:
            date = datetime.date(year, month, day)
        except ValueError:
            return None
        later = datetime.date.fromordinal(date.toordinal() + 100)
        return date.timetuple().tm_yday, later.month, later, datetime.datetime.now().year > 2000

    for year in (2023, 2024):
        agrees(day_numbers, backend, year, 2, 29)
